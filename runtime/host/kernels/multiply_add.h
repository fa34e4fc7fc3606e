/* One step of each kind of sum, for the microkernels of multiply.c and warp_multiply.c.
 *
 * The instructions that only some processors of a level have are written in assembly, so that the
 * level is compiled once and the compiler cannot use them anywhere else. */
#ifndef KILN_RUNTIME_HOST_KERNELS_MULTIPLY_ADD_H
#define KILN_RUNTIME_HOST_KERNELS_MULTIPLY_ADD_H

#include "runtime/host/kernels/lanes.h"

/* GROUPED_SUMS lists the kinds of sum of groups that this level has kernels for. An instruction for
 * quads takes `a` without a sign or with one, according to whether `b` has one. */
#if defined(VEC_X86) && VEC_LANES == 16
#define GROUPED_SUMS(X) X(PAIRS) X(FUSED_PAIRS) X(SIGNED_QUADS) X(UNSIGNED_QUADS) X(BF16_PAIRS)
#define DOT(name, sum, a, b) __asm__(name " %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b))
#elif defined(VEC_X86) && VEC_LANES == 8
#define GROUPED_SUMS(X) X(PAIRS) X(FUSED_PAIRS) X(SIGNED_QUADS) X(UNSIGNED_QUADS)
#define DOT(name, sum, a, b) __asm__("%{vex%} " name " %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b))
#elif defined(VEC_X86)
#define GROUPED_SUMS(X) X(PAIRS)
#else
#define GROUPED_SUMS(X) X(PAIRS) X(SIGNED_QUADS) X(UNSIGNED_QUADS)
#endif

#ifdef VEC_NEON
enum { QUADS_MIX_SIGNS = false };
/* Assemblers know SDOT and UDOT only where the whole file may use them, so they are encoded here,
 * with a symbol for the number of each register. */
__asm__(
    ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31\n"
    ".set .Lnumber_of_v\\n, \\n\n"
    ".endr");
#define NEON_DOT(opcode, sum, a, b)                                                              \
    __asm__(".inst " opcode " | .Lnumber_of_%0 | (.Lnumber_of_%1 << 5) | (.Lnumber_of_%2 << 16)" \
            : "+w"(sum)                                                                          \
            : "w"(a), "w"(b))
#else
enum { QUADS_MIX_SIGNS = true };
#endif

/* Element `index` of each lane's group of `count`. */
ALWAYS_INLINE VecBits group_element(Vec groups, int count, int index, bool is_signed)
{
    const int bits = 32 / count;
    VecBits top = (VecBits)groups << (32 - bits * (index + 1));
    return is_signed ? (VecBits)((VecInt)top >> (32 - bits)) : top >> (32 - bits);
}

ALWAYS_INLINE Vec add_pairs(Vec a, Vec b, Vec sum)
{
#if defined(DOT)
    /* A tile leaves one register for the products. Given intrinsics, GCC spills the sums. */
    Vec products;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
            : "+v"(sum), "=&v"(products)
            : "v"(a), "v"(b));
    return sum;
#elif defined(VEC_X86)
    return (Vec)((VecBits)sum + (VecBits)_mm_madd_epi16((__m128i)a, (__m128i)b));
#elif defined(VEC_NEON)
    int16x8_t x = (int16x8_t)a, y = (int16x8_t)b;
    int32x4_t low = vmull_s16(vget_low_s16(x), vget_low_s16(y)), high = vmull_high_s16(x, y);
    return (Vec)((VecBits)sum + (VecBits)vpaddq_s32(low, high));
#else
    return (Vec)((VecBits)sum + group_element(a, 2, 0, true) * group_element(b, 2, 0, true) +
                 group_element(a, 2, 1, true) * group_element(b, 2, 1, true));
#endif
}

ALWAYS_INLINE Vec add_quads(bool b_is_signed, Vec a, Vec b, Vec sum)
{
#if defined(DOT)
    DOT("vpdpbusd", sum, b_is_signed ? a : b, b_is_signed ? b : a);
#elif defined(NEON_DOT)
    if (b_is_signed)
        NEON_DOT("0x4e809400", sum, a, b);
    else
        NEON_DOT("0x6e809400", sum, a, b);
#else
    for (int i = 0; i < 4; i++)
        sum = (Vec)((VecBits)sum +
                    group_element(a, 4, i, !b_is_signed) * group_element(b, 4, i, b_is_signed));
#endif
    return sum;
}

/* The size of a product fits 32 bits without a sign. It is cut to the room that the sum has on that
 * side, so the addition cannot wrap. */
ALWAYS_INLINE VecInt add_saturating(VecInt a, VecInt b, VecInt sum, int32_t ceiling)
{
    VecBits sign = (VecBits)((a ^ b) >> 31), size = ((VecBits)a * (VecBits)b ^ sign) - sign;
    size = vec_lesser_bits(size, (INT32_MAX - (VecBits)sum) ^ sign);
    return vec_clamp((VecInt)((VecBits)sum + ((size ^ sign) - sign)), ~ceiling, ceiling);
}

/* Twice a sum that is nearly normal has all 24 bits. */
ALWAYS_INLINE Vec add_flushing(Vec a, Vec b, Vec sum)
{
    a = vec_flush(a), b = vec_flush(b), sum = vec_flush(sum);
    Vec result = vec_fma(a, b, sum), twice = vec_fma(a + a, b, sum + sum);
    return vec_select(vec_abs(twice) < 0x1p-125f, vec_sign_bit(result), result);
}

/* Only a saturating sum reads `ceiling`. */
ALWAYS_INLINE Vec multiply_add(SumKind kind, Vec a, Vec b, Vec sum, int32_t ceiling)
{
    switch (kind) {
    case SUM_BF16_FLUSHING: return add_flushing(a, b, sum);
    case SUM_INTEGER: return (Vec)((VecBits)a * (VecBits)b + (VecBits)sum);
    case SUM_SATURATING: return (Vec)add_saturating((VecInt)a, (VecInt)b, (VecInt)sum, ceiling);
    case SUM_PAIRS: return add_pairs(a, b, sum);
    case SUM_SIGNED_QUADS: return add_quads(true, a, b, sum);
    case SUM_UNSIGNED_QUADS: return add_quads(false, a, b, sum);
#ifdef DOT
    case SUM_FUSED_PAIRS: DOT("vpdpwssd", sum, a, b); return sum;
#if VEC_LANES == 16
    case SUM_BF16_PAIRS: DOT("vdpbf16ps", sum, a, b); return sum;
#endif
#endif
    default: return vec_fma(a, b, sum);
    }
}

/* A sum as it is stored. */
ALWAYS_INLINE Vec finish_sum(SumKind kind, Vec sum)
{
    return kind < SUM_INTEGER || kind == SUM_BF16_PAIRS ? vec_canonical(sum) : sum;
}

#endif
