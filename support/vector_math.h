/* The f32 operations and the 16-bit conversions that are defined on vectors. scalar_apply and the
 * host's kernels both compile these, each at its own width.
 *
 * The polynomials are minimax fits, with each coefficient rounded to f32 before the next is
 * fitted. They multiply and add separately, so that they are quick without FMA hardware too. */
#ifndef KILN_SUPPORT_VECTOR_MATH_H
#define KILN_SUPPORT_VECTOR_MATH_H

#include "support/scalar.h"
#include "support/simd.h"

/* Horner's rule; the constant term comes first. */
ALWAYS_INLINE Vec vec_polynomial(Vec x, const float *terms, int count)
{
    Vec sum = vec_splat(terms[count - 1]);
    UNROLLED
    for (int i = count - 2; i >= 0; i--)
        sum = sum * x + terms[i];
    return sum;
}

/* exp(x) = exp(r) * 2^n for the integer n nearest to x / ln 2. Returns exp(r). */
ALWAYS_INLINE Vec vec_exp_reduced(Vec x, VecBits *n)
{
    static const float terms[] = {0.49999994f, 0.16666521f, 0.041668262f, 0.008368678f,
                                  0.0013821159f};
    const float rounder = 0x1.8p23f; /* adding it leaves an integer in the low bits */
    Vec shifted = x * 1.44269504f + rounder;
    Vec whole = shifted - rounder;
    *n = (VecBits)shifted - (VecBits)vec_splat(rounder);
    /* ln 2 in two parts, the first short enough for an exact product (Cody and Waite). */
    Vec r = x - whole * 0x1.62e4p-1f - whole * 0x1.7f7d1cp-20f;
    return r * r * vec_polynomial(r, terms, COUNT_OF(terms)) + r + 1.0f;
}

ALWAYS_INLINE Vec vec_power_of_two(VecBits n)
{
    return (Vec)((n + 127) << 23);
}

ALWAYS_INLINE Vec vec_exp(Vec x)
{
    /* Lanes that give zero are kept out of the arithmetic, where underflow is slow. */
    VecInt vanishes = x < -104.0f;
    VecBits n;
    Vec fraction =
        vec_exp_reduced(vec_lesser(vec_splat(89.0f), vec_select(vanishes, (Vec){0}, x)), &n);
    /* Two factors reach the denormals and infinity, which one exponent field cannot. */
    VecBits half = (VecBits)((VecInt)n >> 1);
    Vec result = fraction * vec_power_of_two(half) * vec_power_of_two(n - half);
    return vec_select(vanishes, (Vec){0}, result);
}

/* An odd polynomial near zero, and 1 - 2 / (exp(2x) + 1) beyond. */
ALWAYS_INLINE Vec vec_tanh(Vec x)
{
    static const float terms[] = {-0.3333328f, 0.13331406f, -0.053736515f, 0.020628167f,
                                  -0.005692296f};
    Vec size = vec_lesser(vec_splat(10.0f), vec_abs(x));
    Vec square = size * size;
    Vec near = size + size * (square * vec_polynomial(square, terms, COUNT_OF(terms)));
    VecBits n;
    Vec fraction = vec_exp_reduced(size + size, &n);
    Vec far = 1.0f - 2.0f / (fraction * vec_power_of_two(n) + 1.0f);
    return vec_or(vec_select(size < 0.625f, near, far), vec_sign_bit(x));
}

/* An odd polynomial below 1. From there to 4, where erf rounds to 1, the fourth root of erfc is
 * smooth enough for a polynomial, which saves an exponential. */
ALWAYS_INLINE Vec vec_erf(Vec x)
{
    static const float near_terms[] = {0.12837917f,  -0.37612626f,   0.11283579f,  -0.026853347f,
                                       0.005187162f, -0.0007997853f, 7.806903e-05f};
    static const float far_terms[] = {0.62976956f,   -0.41548967f,   0.0043834727f,
                                      0.05050199f,   -0.0029777398f, -0.006435743f,
                                      0.0019497717f, -0.00017967957f};
    Vec size = vec_lesser(vec_splat(4.0f), vec_abs(x));
    Vec near = size + size * vec_polynomial(size * size, near_terms, COUNT_OF(near_terms));
    Vec root = vec_polynomial(size - 1.0f, far_terms, COUNT_OF(far_terms));
    root *= root;
    return vec_or(vec_select(size < 1.0f, near, 1.0f - root * root), vec_sign_bit(x));
}

/* To the nearest integer, with ties to even. From 2^23 on, every f32 is one. */
ALWAYS_INLINE Vec vec_round(Vec x)
{
    Vec size = vec_abs(x);
    return vec_or(vec_select(size < 0x1p23f, size + 0x1p23f - 0x1p23f, size), vec_sign_bit(x));
}

/* The operations that vec_apply defines. */
// clang-format off
#define VEC_OPS(X) X(CAST) X(ADD) X(SUB) X(MUL) X(DIV) X(MAX) X(MIN) X(NEG) X(ABS) X(ROUND) \
                   X(SQRT) X(EXP) X(TANH) X(ERF)
// clang-format on

static inline bool vec_defines(ScalarOp op)
{
#define AS_TEST(id) || op == SCALAR_##id
    return false VEC_OPS(AS_TEST);
#undef AS_TEST
}

/* A NaN in the result still needs vec_canonical. An operation of one operand ignores `b`. */
ALWAYS_INLINE Vec vec_apply(ScalarOp op, Vec a, Vec b)
{
    switch (op) {
    case SCALAR_ADD: return a + b;
    case SCALAR_SUB: return a - b;
    case SCALAR_MUL: return a * b;
    case SCALAR_DIV: return a / b;
    case SCALAR_MAX: return vec_or(vec_greater(a, b), (Vec)(a != a));
    case SCALAR_MIN: return vec_or(vec_lesser(a, b), (Vec)(a != a));
    case SCALAR_NEG: return -a;
    case SCALAR_ABS: return vec_abs(a);
    case SCALAR_ROUND: return vec_round(a);
    case SCALAR_SQRT: return vec_sqrt(a);
    case SCALAR_EXP: return vec_exp(a);
    case SCALAR_TANH: return vec_tanh(a);
    case SCALAR_ERF: return vec_erf(a);
    default: return a;
    }
}

/* The conversions hold a 16-bit value in the low half of each lane. */

ALWAYS_INLINE Vec vec_from_bf16(VecBits halves)
{
    return (Vec)(halves << 16);
}

ALWAYS_INLINE VecBits vec_to_bf16(Vec a)
{
    VecBits bits = (VecBits)vec_canonical(a);
    return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

#define F16_REBIAS ((127u - 15u) << 23)

ALWAYS_INLINE Vec vec_from_f16(VecBits halves)
{
    VecInt size = (VecInt)(halves & 0x7fff);
    VecBits normal = ((VecBits)size << 13) + F16_REBIAS + ((VecBits)(size >= 0x7c00) & F16_REBIAS);
    Vec denormal = __builtin_convertvector(size, Vec) * 0x1p-24f;
    return vec_or(vec_select(size < 0x400, denormal, (Vec)normal), (Vec)((halves & 0x8000) << 16));
}

ALWAYS_INLINE VecBits vec_to_f16(Vec a)
{
    Vec size = vec_lesser(vec_abs(a), vec_splat(65536.0f)); /* which becomes infinity */
    VecBits bits = (VecBits)size;
    VecBits normal = (bits - F16_REBIAS + 0xfff + (bits >> 13 & 1)) >> 13;
    /* Beside 0.5, an f32 has the spacing of the f16 denormals. */
    VecBits denormal = (VecBits)(size + 0.5f) - (VecBits)vec_splat(0.5f);
    Vec halves = vec_select(size < 0x1p-14f, (Vec)denormal, (Vec)normal);
    halves = vec_or(halves, (Vec)((VecBits)a >> 16 & 0x8000));
    return (VecBits)vec_select(a != a, vec_from_bits(0x7e00), halves);
}

enum { TF32_DROPPED_BITS = 13 };

ALWAYS_INLINE Vec vec_to_tf32(Vec a)
{
    const uint32_t dropped = (1u << TF32_DROPPED_BITS) - 1;
    VecBits bits = (VecBits)vec_canonical(a);
    return (Vec)((bits + dropped / 2 + (bits >> TF32_DROPPED_BITS & 1)) & ~dropped);
}

/* Whether `dtype` computes in f32. */
static inline bool vec_holds(DType dtype)
{
    return dtype_reads_as_f32(dtype) || dtype == DTYPE_F16 || dtype == DTYPE_BF16;
}

ALWAYS_INLINE VecBits vec_load_halves(const void *data)
{
#if defined(VEC_X86) && VEC_LANES == 8
    return (VecBits)_mm256_cvtepu16_epi32(_mm_loadu_si128(data));
#else
    VecHalves halves;
    memcpy(&halves, data, sizeof halves);
    return __builtin_convertvector(halves, VecBits);
#endif
}

/* The upper half of each lane is zero. */
ALWAYS_INLINE void vec_store_halves(void *data, VecBits bits)
{
#if defined(VEC_X86) && VEC_LANES == 8
    __m128i low = _mm256_castsi256_si128((__m256i)bits);
    _mm_storeu_si128(data, _mm_packus_epi32(low, _mm256_extracti128_si256((__m256i)bits, 1)));
#else
    VecHalves halves = __builtin_convertvector(bits, VecHalves);
    memcpy(data, &halves, sizeof halves);
#endif
}

ALWAYS_INLINE Vec vec_load_f16(const void *data)
{
#if defined(VEC_X86) && VEC_LANES == 16
    return _mm512_cvtph_ps(_mm256_loadu_si256(data));
#elif defined(VEC_X86) && VEC_LANES == 8 && defined(__F16C__)
    return _mm256_cvtph_ps(_mm_loadu_si128(data));
#else
    return vec_from_f16(vec_load_halves(data));
#endif
}

ALWAYS_INLINE void vec_store_f16(void *data, Vec value)
{
#if defined(VEC_X86) && VEC_LANES == 16
    _mm256_storeu_si256(data, _mm512_cvtps_ph(vec_canonical(value), _MM_FROUND_TO_NEAREST_INT));
#elif defined(VEC_X86) && VEC_LANES == 8 && defined(__F16C__)
    _mm_storeu_si128(data, _mm256_cvtps_ph(vec_canonical(value), _MM_FROUND_TO_NEAREST_INT));
#else
    vec_store_halves(data, vec_to_f16(value));
#endif
}

/* Loads VEC_LANES elements of a type that vec_holds. */
ALWAYS_INLINE Vec vec_load_as(DType dtype, const void *data)
{
    if (dtype_reads_as_f32(dtype))
        return vec_load(data);
    return dtype == DTYPE_F16 ? vec_load_f16(data) : vec_from_bf16(vec_load_halves(data));
}

/* Rounds and stores VEC_LANES elements of such a type, with canonical NaNs. */
ALWAYS_INLINE void vec_store_as(DType dtype, void *data, Vec value)
{
    if (dtype_reads_as_f32(dtype))
        vec_store(data, dtype == DTYPE_F32 ? vec_canonical(value) : vec_to_tf32(value));
    else if (dtype == DTYPE_F16)
        vec_store_f16(data, value);
    else
        vec_store_halves(data, vec_to_bf16(value));
}

#endif
