/* `cast` and `saturate` on vectors, for the types that fit a 32-bit lane. scalar_apply and the
 * host's kernels both compile these, each at its own width. They give the bits of the way through
 * f64 that scalar_apply takes for the other types.
 *
 * A word is a lane with an element's bits at its low end. What lies above them is ignored when it
 * is read, and written as zeros. */
#ifndef KILN_SUPPORT_VECTOR_CONVERT_H
#define KILN_SUPPORT_VECTOR_CONVERT_H

#include "support/conversion.h"
#include "support/vector_math.h"

typedef uint8_t VecBytes __attribute__((vector_size(VEC_LANES)));

/* Loads VEC_LANES elements of 1, 2 or 4 bytes. */
ALWAYS_INLINE VecBits vec_load_words(int64_t size, const void *data)
{
    if (size != 1)
        return size == 2 ? vec_load_halves(data) : (VecBits)vec_load(data);
#if defined(VEC_X86) && VEC_LANES == 16
    return (VecBits)_mm512_cvtepu8_epi32(_mm_loadu_si128(data));
#elif defined(VEC_X86) && VEC_LANES == 8
    return (VecBits)_mm256_cvtepu8_epi32(_mm_loadl_epi64(data));
#elif defined(VEC_X86)
    int32_t bytes;
    memcpy(&bytes, data, sizeof bytes);
    __m128i zero = _mm_setzero_si128();
    return (VecBits)_mm_unpacklo_epi16(_mm_unpacklo_epi8(_mm_cvtsi32_si128(bytes), zero), zero);
#else
    VecBytes bytes;
    memcpy(&bytes, data, sizeof bytes);
    return __builtin_convertvector(__builtin_convertvector(bytes, VecHalves), VecBits);
#endif
}

/* The words have zeros above their elements. */
ALWAYS_INLINE void vec_store_words(int64_t size, void *data, VecBits words)
{
    if (size == 4) {
        vec_store(data, (Vec)words);
    } else if (size == 2) {
        vec_store_halves(data, words);
    } else {
#if defined(VEC_X86) && VEC_LANES == 16
        __m128i bytes = _mm512_cvtepi32_epi8((__m512i)words);
#elif defined(VEC_X86) && VEC_LANES == 8
        __m128i halves = _mm_packus_epi32(_mm256_castsi256_si128((__m256i)words),
                                          _mm256_extracti128_si256((__m256i)words, 1));
        __m128i bytes = _mm_packus_epi16(halves, halves);
#elif defined(VEC_X86)
        __m128i halves = _mm_packs_epi32((__m128i)words, (__m128i)words);
        __m128i bytes = _mm_packus_epi16(halves, halves);
#else
        VecBytes bytes =
            __builtin_convertvector(__builtin_convertvector(words, VecHalves), VecBytes);
#endif
        memcpy(data, &bytes, VEC_LANES);
    }
}

ALWAYS_INLINE VecInt vec_from_integer(IntegerFormat format, VecBits words)
{
    return (VecInt)(((words & format.mask) ^ format.sign) - format.sign);
}

/* 2^exponent, which is a normal f32. */
ALWAYS_INLINE Vec vec_two_to(int exponent)
{
    return vec_from_bits((uint32_t)(127 + exponent) << 23);
}

/* A NaN in the result still needs vec_canonical. */
ALWAYS_INLINE Vec vec_from_minifloat(MinifloatFormat f, VecBits words)
{
    VecInt code = (VecInt)words & ((f.sign - 1) & 0xff);
    Vec normal = (Vec)((code << (23 - f.fraction_bits)) + ((127 - f.bias) << 23));
    /* Without a fraction, the lowest code is the power of two that f32 holds as a denormal. */
    Vec denormal = f.fraction_bits ? __builtin_convertvector(code, Vec) *
                                         vec_two_to(1 - f.bias - f.fraction_bits)
                                   : vec_from_bits(F32_SMALLEST_NORMAL / 2);
    Vec size = vec_select(code < 1 << f.fraction_bits, denormal, normal);
    if (f.overflow != f.nan && f.overflow > f.largest)
        size = vec_select(code == f.overflow, vec_from_bits(F32_INFINITY), size);
    VecInt is_nan = f.nan == f.sign ? ((VecInt)words & 0xff) == f.nan
                                    : code > (f.overflow == f.nan ? f.largest : f.overflow);
    VecBits sign = (VecBits)(((VecInt)words & f.sign) != 0) & F32_SIGN;
    return vec_or(size, (Vec)((VecBits)is_nan | sign));
}

/* For a format that has a sign. */
ALWAYS_INLINE VecBits vec_to_minifloat(MinifloatFormat f, Vec a)
{
    const int dropped = 23 - f.fraction_bits;
    Vec size = vec_abs(a);
    VecBits bits = (VecBits)size - ((uint32_t)(127 - f.bias) << 23);
    VecBits normal = (bits + ((1u << (dropped - 1)) - 1) + (bits >> dropped & 1)) >> dropped;
    /* Beside this number, an f32 has the spacing of the format's denormals. */
    Vec rounder = vec_two_to(dropped + 1 - f.bias);
    VecBits denormal = (VecBits)(size + rounder) - (VecBits)rounder;
    VecInt code = (VecInt)vec_select(size < vec_two_to(1 - f.bias), (Vec)denormal, (Vec)normal);
    code = vec_lesser_int(code, (VecInt){0} + f.overflow);
    VecInt has_sign = (VecInt)a >> 31;
    if (f.nan == f.sign)
        has_sign &= code != 0;
    else if (f.nan == f.overflow)
        has_sign &= code != f.nan;
    return (VecBits)vec_select(a != a, vec_from_bits((uint32_t)f.nan),
                               (Vec)(code | (has_sign & f.sign)));
}

/* Rounds to nearest even or else towards zero, and saturates. A NaN gives zero. */
ALWAYS_INLINE VecInt vec_to_integer(Vec a, bool rounds, int32_t low, int32_t high)
{
    const float highest = high == INT32_MAX ? 0x1.fffffep30f : (float)high;
    Vec inside = vec_lesser(vec_greater(a, vec_splat((float)low)), vec_splat(highest));
#ifdef VEC_X86
    VecInt whole = (VecInt)(rounds ? VEC_X86(cvtps_epi32)(inside) : VEC_X86(cvttps_epi32)(inside));
#else
    VecInt whole = __builtin_convertvector(rounds ? vec_round(inside) : inside, VecInt);
#endif
    if (high == INT32_MAX)
        whole |= (a >= 0x1p31f) & INT32_MAX;
    return whole & (a == a);
}

ALWAYS_INLINE Vec vec_from_f16_words(VecBits words)
{
    VecHalves halves;
    vec_store_halves(&halves, words & UINT16_MAX);
    return vec_load_f16(&halves);
}

ALWAYS_INLINE VecBits vec_to_f16_words(Vec a)
{
    VecHalves halves;
    vec_store_f16(&halves, a);
    return vec_load_halves(&halves);
}

ALWAYS_INLINE VecInt vec_decode_integer(Encoding from, const Conversion *c, VecBits words)
{
    return from == ENCODING_INT32 ? (VecInt)words : vec_from_integer(c->from_integer, words);
}

ALWAYS_INLINE Vec vec_decode(Encoding from, const Conversion *c, VecBits words)
{
    switch (from) {
    case ENCODING_F32: return (Vec)words;
    case ENCODING_F16: return vec_from_f16_words(words);
    case ENCODING_BF16: return vec_from_bf16(words);
    case ENCODING_MINIFLOAT: return vec_from_minifloat(c->from_minifloat, words);
    default: return __builtin_convertvector(vec_decode_integer(from, c, words), Vec);
    }
}

/* `to` and `from` are those of the conversion, given apart so that they may be constants. */
ALWAYS_INLINE VecBits vec_convert(Encoding to, Encoding from, const Conversion *c, VecBits words)
{
    if (encoding_is_integer(to) && encoding_is_integer(from))
        return (VecBits)vec_clamp(vec_decode_integer(from, c, words), c->low, c->high) & c->to_mask;
    Vec a = vec_decode(from, c, words);
    if (encoding_is_integer(to))
        return (VecBits)vec_to_integer(a, c->saturates, c->low, c->high) & c->to_mask;
    if (c->saturates)
        a = vec_lesser(vec_splat(c->largest), vec_greater(vec_splat(-c->largest), a));
    switch (to) {
    case ENCODING_F16: return vec_to_f16_words(a);
    case ENCODING_BF16: return vec_to_bf16(a);
    case ENCODING_MINIFLOAT: return vec_to_minifloat(c->to_minifloat, a);
    default: return (VecBits)(encoding_is_integer(from) ? a : vec_canonical(a));
    }
}

/* The pairs of encodings that are worth a loop of their own: to, from. */
// clang-format off
#define COMMON_CONVERSIONS(X) \
    X(INT8, F32) X(INT16, F32) X(INT32, F32) X(MINIFLOAT, F32) X(INT8, INT32) X(INT16, INT32) \
    X(F32, INT8) X(F32, INT16) X(F32, INT32) X(F32, MINIFLOAT) X(INT32, INT8) X(INT32, INT16)
// clang-format on
#define ENCODING_PAIR(to, from) (ENCODING_COUNT * (to) + (from))

/* Dense rows of at least VEC_LANES elements. The steps between them are in bytes. */
typedef struct {
    char *result;
    const char *operand;
    int64_t columns, count, result_step, operand_step;
} ConvertedRows;

/* A row's last vector may overlap the one before it, so it is read first in case the result is the
 * operand. */
ALWAYS_INLINE void vec_convert_as(Encoding to, Encoding from, const Conversion *conversion,
                                  ConvertedRows rows)
{
    const Conversion c = *conversion;
    const int64_t to_size = encoding_size(to), from_size = encoding_size(from);
    const int64_t last = rows.columns - VEC_LANES;
    for (int64_t row = 0; row < rows.count; row++) {
        char *result = rows.result + row * rows.result_step;
        const char *operand = rows.operand + row * rows.operand_step;
        VecBits end = vec_load_words(from_size, operand + last * from_size);
        for (int64_t i = 0; i < last; i += VEC_LANES)
            vec_store_words(
                to_size, result + i * to_size,
                vec_convert(to, from, &c, vec_load_words(from_size, operand + i * from_size)));
        vec_store_words(to_size, result + last * to_size, vec_convert(to, from, &c, end));
    }
}

static inline void vec_convert_rows(const Conversion *c, const ConvertedRows *rows)
{
#define AS_CASE(to, from)                                         \
    case ENCODING_PAIR(ENCODING_##to, ENCODING_##from):           \
        vec_convert_as(ENCODING_##to, ENCODING_##from, c, *rows); \
        break;
    switch (ENCODING_PAIR(c->to, c->from)) {
        COMMON_CONVERSIONS(AS_CASE)
    default: vec_convert_as(c->to, c->from, c, *rows);
    }
#undef AS_CASE
}

static inline void vec_convert_row(const Conversion *c, int64_t count, void *result,
                                   const void *operand)
{
    vec_convert_rows(c, &(ConvertedRows){result, operand, count, 1});
}

#endif
