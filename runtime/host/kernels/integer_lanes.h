/* The operations of scalar.h on lanes of 32-bit integers. A narrower integer, extended to an i32,
 * gives a result whose low bits are right. */
#ifndef KILN_RUNTIME_HOST_KERNELS_INTEGER_LANES_H
#define KILN_RUNTIME_HOST_KERNELS_INTEGER_LANES_H

#include "runtime/host/kernels/lanes.h"

/* The operations that tell signed integers from unsigned ones, and those that do not. */
#define ORDERED_OPS(X) X(DIV) X(REM) X(MAX) X(MIN) X(ABS) X(LT) X(LE) X(SHR)
#define WRAPPING_OPS(X) X(ADD) X(SUB) X(MUL) X(NEG) X(EQ) X(NE) X(AND) X(OR) X(XOR) X(NOT) X(SHL)

typedef double Doubles __attribute__((vector_size(8 * VEC_LANES)));
/* Half as many lanes of 64 bits, each of which covers an even lane and the odd one above it. */
typedef uint64_t Longs __attribute__((vector_size(VEC_BYTES)));

/* `sign` is a mask. */
ALWAYS_INLINE VecBits negate_where(VecBits sign, VecBits a)
{
    return (a ^ sign) - sign;
}

ALWAYS_INLINE VecBits sign_of(VecBits a)
{
    return (VecBits)((VecInt)a >> 31);
}

/* Doubles divide integers of 32 bits exactly. */
ALWAYS_INLINE VecBits quotient(bool is_signed, VecBits a, VecBits b)
{
    VecBits a_sign = is_signed ? sign_of(a) : (VecBits){0};
    VecBits b_sign = is_signed ? sign_of(b) : (VecBits){0};
    VecBits by_zero = (VecBits)(b == 0);
    Doubles ratio = __builtin_convertvector(negate_where(a_sign, a), Doubles) /
                    __builtin_convertvector(negate_where(b_sign, b) | by_zero, Doubles);
    return negate_where(a_sign ^ b_sign, __builtin_convertvector(ratio, VecBits)) & ~by_zero;
}

/* The even lanes, or the odd ones, without a sign. */
ALWAYS_INLINE Longs longs_of(bool odd, VecBits a)
{
    return odd ? (Longs)a >> 32 : (Longs)a & UINT32_MAX;
}

ALWAYS_INLINE Longs multiply_long(bool odd, VecBits a, VecBits b)
{
#ifdef VEC_X86
    return (Longs)VEC_X86(mul_epu32)((VecNative)((Longs)a >> (odd ? 32 : 0)),
                                     (VecNative)((Longs)b >> (odd ? 32 : 0)));
#else
    return longs_of(odd, a) * longs_of(odd, b);
#endif
}

/* size / 2^shift. Each rounding is a number to add before the bits are dropped, which depends on
 * whether the size is that of a negative number. `negative` is 0 or 1. */
ALWAYS_INLINE Longs shift_size(Rounding rounding, Longs size, Longs negative, Longs shift)
{
    Longs whole = ((Longs){0} + 1) << shift;
    switch (rounding) {
    case ROUNDING_HALF_EVEN: return (size + ((whole - 1 + (size >> shift & 1)) >> 1)) >> shift;
    case ROUNDING_HALF_AWAY: return (size + (whole >> 1)) >> shift;
    case ROUNDING_FLOOR: return (size + ((whole - 1) & -negative)) >> shift;
    case ROUNDING_TRUNCATE: return size >> shift;
    case ROUNDING_DOUBLE: {
        /* Both roundings come before one shift. The first saturates at the one size of 2^62. */
        Longs first = (1 << 30) - negative - (size >> 62 << 31), is_twice = -(shift >> 5);
        return (size + ((first + (whole >> 1)) & is_twice) +
                ((whole - negative) >> 1 & ~is_twice)) >>
               shift;
    }
    default: return (size + ((whole - negative) >> 1)) >> shift;
    }
}

ALWAYS_INLINE VecBits rescale_as(Rounding rounding, VecBits a, VecBits b, VecBits c)
{
    VecBits a_size = negate_where(sign_of(a), a), b_size = negate_where(sign_of(b), b);
    VecBits sign = sign_of(a ^ b);
    Longs sizes[2];
    UNROLLED
    for (int odd = 0; odd < 2; odd++)
        sizes[odd] = shift_size(rounding, multiply_long(odd, a_size, b_size),
                                longs_of(odd, sign & 1), longs_of(odd, c & 63));
    VecBits low = (VecBits)((sizes[0] & UINT32_MAX) | sizes[1] << 32);
    VecBits high = (VecBits)(sizes[0] >> 32 | (sizes[1] & ~(uint64_t)UINT32_MAX));
    return negate_where(sign, vec_lesser_bits(low | (VecBits)(high != 0), INT32_MAX - sign));
}

/* For shifts of 1 to 63. AVX-512 can shift and clamp signed products, which halves the work. */
ALWAYS_INLINE VecBits rescale_half_up(VecBits a, VecBits b, VecBits c)
{
#if defined(VEC_X86) && VEC_LANES == 16
    __m512i results[2];
    UNROLLED
    for (int odd = 0; odd < 2; odd++) {
        __m512i x =
            _mm512_mul_epi32((__m512i)((Longs)a >> 32 * odd), (__m512i)((Longs)b >> 32 * odd));
        x = (_mm512_srav_epi64(x, (__m512i)longs_of(odd, c - 1)) + 1) >> 1;
        results[odd] = _mm512_min_epi64(_mm512_max_epi64(x, _mm512_set1_epi64(INT32_MIN)),
                                        _mm512_set1_epi64(INT32_MAX));
    }
    return (VecBits)_mm512_mask_shuffle_epi32(results[0], 0xaaaa, results[1], _MM_PERM_CCAA);
#else
    return rescale_as(ROUNDING_HALF_UP, a, b, c);
#endif
}

/* All lanes nearly always round alike, and then one turn serves. */
static inline VecBits rescale_each_way(VecBits a, VecBits b, VecBits c)
{
    VecBits roundings = 1 + vec_lesser_bits(c >> 6, (VecBits){0} + ROUNDING_DOUBLE);
    Vec result = {0};
    for (uint32_t rounding = ROUNDING_HALF_UP; rounding <= ROUNDING_DOUBLE + 1; rounding++) {
        VecInt lanes = roundings == rounding;
        if (vec_any(lanes))
            result = vec_select(lanes, (Vec)rescale_as((Rounding)rounding, a, b, c), result);
    }
    return (VecBits)result;
}

static inline VecBits rescale(VecBits a, VecBits b, VecBits c)
{
    return vec_any(c - 1 >= 63) ? rescale_each_way(a, b, c) : rescale_half_up(a, b, c);
}

/* A cast gives an f32, `muladd` wraps, and a bool is 0 or 1. `select` reads its low bit. */
ALWAYS_INLINE VecBits compute_integer(int op, bool is_signed, VecBits a, VecBits b, VecBits c)
{
    VecInt less = is_signed ? (VecInt)a < (VecInt)b : a < b;
    VecBits sign = is_signed ? sign_of(a) : (VecBits){0};
    switch (op) {
    case SCALAR_CAST:
        return (VecBits)(is_signed ? __builtin_convertvector((VecInt)a, Vec)
                                   : __builtin_convertvector(a, Vec));
    case SCALAR_SELECT: return (VecBits)vec_select((a & 1) != 0, (Vec)b, (Vec)c);
    case SCALAR_ADD: return a + b;
    case SCALAR_SUB: return a - b;
    case SCALAR_MUL: return a * b;
    case SCALAR_DIV: return quotient(is_signed, a, b);
    case SCALAR_REM: return (a - quotient(is_signed, a, b) * b) & (VecBits)(b != 0);
    case SCALAR_MAX:
        return is_signed ? (VecBits)vec_greater_int((VecInt)a, (VecInt)b)
                         : ~vec_lesser_bits(~a, ~b);
    case SCALAR_MIN:
        return is_signed ? (VecBits)vec_lesser_int((VecInt)a, (VecInt)b) : vec_lesser_bits(a, b);
    case SCALAR_NEG: return -a;
    case SCALAR_ABS: return negate_where(sign, a);
    case SCALAR_EQ: return (VecBits)(a == b) & 1;
    case SCALAR_NE: return (VecBits)(a != b) & 1;
    case SCALAR_LT: return (VecBits)less & 1;
    case SCALAR_LE: return (VecBits)(less | (a == b)) & 1;
    case SCALAR_AND: return a & b;
    case SCALAR_OR: return a | b;
    case SCALAR_XOR: return a ^ b;
    case SCALAR_NOT: return ~a;
    case SCALAR_SHL: return a << (b & 31) & (VecBits)(b < 32);
    case SCALAR_SHR: return sign ^ ((a ^ sign) >> (b & 31) & (VecBits)(b < 32));
    case SCALAR_MULADD: return a * b + c;
    case SCALAR_RESCALE: return rescale(a, b, c);
    default: return a;
    }
}

#endif
