/* Vectors of f32 at the widest size that the translation unit is compiled for.
 *
 * Every function works lane by lane with IEEE arithmetic, so code written on them gives the same
 * bits at any width. Defining VEC_LANES beforehand gives another width in portable code, for
 * tests. A mask has all bits of a lane set or clear, as comparisons give. */
#ifndef KILN_SUPPORT_SIMD_H
#define KILN_SUPPORT_SIMD_H

#include <math.h>
#include <string.h>

#include "support/base.h"

/* For code that is only fast once its constant arguments are folded in. Specialising vectors that
 * the processor lacks, or instrumented code, would take minutes to compile. */
#ifdef VEC_LANES
#define ALWAYS_INLINE static inline
#else
#define ALWAYS_INLINE static inline __attribute__((always_inline))
#endif

/* For a loop of which there are dozens of instances. Instrumented code has just one. */
#if defined(__SANITIZE_ADDRESS__) || defined(KILN_FUZZ)
#define LOOP_TEMPLATE static __attribute__((noinline))
#else
#define LOOP_TEMPLATE ALWAYS_INLINE
#endif

#if defined(VEC_LANES) || defined(__SANITIZE_ADDRESS__) || defined(KILN_FUZZ)
#define UNROLLED
#elif defined(__clang__)
/* Given a count, Clang unrolls before the constants arrive and leaves arrays in memory. */
#define UNROLLED _Pragma("clang loop unroll(full)")
#pragma clang diagnostic ignored "-Wpass-failed"
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

#if defined(VEC_LANES)
#elif defined(__AVX512F__)
#include <immintrin.h>
#define VEC_LANES 16
#define VEC_X86(name) _mm512_##name
#elif defined(__AVX2__)
#include <immintrin.h>
#define VEC_LANES 8
#define VEC_X86(name) _mm256_##name
#elif defined(__SSE2__)
#include <emmintrin.h>
#define VEC_LANES 4
#define VEC_X86(name) _mm_##name
#elif defined(__aarch64__)
#include <arm_neon.h>
#define VEC_LANES 4
#define VEC_NEON
#else
#define VEC_LANES 4
#endif

typedef float Vec __attribute__((vector_size(4 * VEC_LANES)));
typedef int32_t VecInt __attribute__((vector_size(4 * VEC_LANES)));
typedef uint32_t VecBits __attribute__((vector_size(4 * VEC_LANES)));
typedef uint16_t VecHalves __attribute__((vector_size(2 * VEC_LANES)));
/* What x86's integer intrinsics take. */
typedef long long VecNative __attribute__((vector_size(4 * VEC_LANES)));

#define F32_SIGN 0x80000000u
#define F32_INFINITY 0x7f800000u
#define F32_NAN 0x7fc00000u
#define F32_SMALLEST_NORMAL 0x00800000u

ALWAYS_INLINE Vec vec_load(const void *data)
{
    Vec value;
    memcpy(&value, data, sizeof value);
    return value;
}

ALWAYS_INLINE void vec_store(void *data, Vec value)
{
    memcpy(data, &value, sizeof value);
}

ALWAYS_INLINE Vec vec_from_bits(uint32_t bits)
{
    return (Vec)((VecBits){0} + bits);
}

ALWAYS_INLINE Vec vec_broadcast(const void *element)
{
    uint32_t bits;
    memcpy(&bits, element, sizeof bits);
    return vec_from_bits(bits);
}

ALWAYS_INLINE Vec vec_splat(float value)
{
    return vec_broadcast(&value);
}

ALWAYS_INLINE Vec vec_select(VecInt mask, Vec a, Vec b)
{
    return (Vec)((mask & (VecInt)a) | (~mask & (VecInt)b));
}

ALWAYS_INLINE bool vec_any(VecInt mask)
{
#if defined(VEC_X86) && VEC_LANES < 16
    return VEC_X86(movemask_ps)((Vec)mask);
#elif defined(VEC_X86)
    return _mm512_movepi32_mask((__m512i)mask);
#else
    int32_t any = 0;
    for (int i = 0; i < VEC_LANES; i++)
        any |= mask[i];
    return any;
#endif
}

/* a > b ? a : b, so b if either is a NaN. */
ALWAYS_INLINE Vec vec_greater(Vec a, Vec b)
{
#ifdef VEC_X86
    return VEC_X86(max_ps)(a, b);
#else
    return vec_select(a > b, a, b);
#endif
}

/* a < b ? a : b, so b if either is a NaN. */
ALWAYS_INLINE Vec vec_lesser(Vec a, Vec b)
{
#ifdef VEC_X86
    return VEC_X86(min_ps)(a, b);
#else
    return vec_select(a < b, a, b);
#endif
}

ALWAYS_INLINE VecInt vec_greater_int(VecInt a, VecInt b)
{
#if defined(VEC_X86) && VEC_LANES > 4
    return (VecInt)VEC_X86(max_epi32)((VecNative)a, (VecNative)b);
#else
    return (VecInt)vec_select(a > b, (Vec)a, (Vec)b);
#endif
}

ALWAYS_INLINE VecInt vec_lesser_int(VecInt a, VecInt b)
{
#if defined(VEC_X86) && VEC_LANES > 4
    return (VecInt)VEC_X86(min_epi32)((VecNative)a, (VecNative)b);
#else
    return (VecInt)vec_select(a < b, (Vec)a, (Vec)b);
#endif
}

ALWAYS_INLINE VecBits vec_lesser_bits(VecBits a, VecBits b)
{
#if defined(VEC_X86) && VEC_LANES > 4
    return (VecBits)VEC_X86(min_epu32)((VecNative)a, (VecNative)b);
#else
    return (VecBits)vec_select(a < b, (Vec)a, (Vec)b);
#endif
}

ALWAYS_INLINE VecInt vec_clamp(VecInt a, int32_t low, int32_t high)
{
    return vec_lesser_int(vec_greater_int(a, (VecInt){0} + low), (VecInt){0} + high);
}

ALWAYS_INLINE Vec vec_abs(Vec a)
{
    return (Vec)((VecBits)a & ~F32_SIGN);
}

ALWAYS_INLINE Vec vec_sign_bit(Vec a)
{
    return (Vec)((VecBits)a & F32_SIGN);
}

ALWAYS_INLINE Vec vec_or(Vec a, Vec b)
{
    return (Vec)((VecBits)a | (VecBits)b);
}

ALWAYS_INLINE Vec vec_canonical(Vec a)
{
    return vec_select(a != a, vec_from_bits(F32_NAN), a);
}

/* Replaces denormals by zeros of the same sign. */
ALWAYS_INLINE Vec vec_flush(Vec a)
{
    return vec_select(((VecBits)a & F32_INFINITY) == 0, vec_sign_bit(a), a);
}

ALWAYS_INLINE Vec vec_sqrt(Vec a)
{
#if defined(VEC_X86)
    return VEC_X86(sqrt_ps)(a);
#elif defined(VEC_NEON)
    return vsqrtq_f32(a);
#else
    for (int i = 0; i < VEC_LANES; i++)
        a[i] = sqrtf(a[i]);
    return a;
#endif
}

ALWAYS_INLINE Vec vec_fma_by_lanes(Vec a, Vec b, Vec c)
{
    for (int i = 0; i < VEC_LANES; i++)
        c[i] = fmaf(a[i], b[i], c[i]);
    return c;
}

/* a * b + c, rounded once. */
ALWAYS_INLINE Vec vec_fma(Vec a, Vec b, Vec c)
{
#if defined(VEC_X86) && VEC_LANES > 4
    return VEC_X86(fmadd_ps)(a, b, c);
#elif defined(VEC_NEON)
    return vfmaq_f32(c, a, b);
#elif defined(FP_FAST_FMAF)
    return vec_fma_by_lanes(a, b, c);
#else
    /* The product is exact in f64. Rounding the sum twice can only go wrong where the first
     * rounding lands half way between two f32 values, which is plain to see unless they are
     * denormal. The library takes those cases. */
    typedef double Wide __attribute__((vector_size(8 * VEC_LANES)));
    typedef uint64_t WideBits __attribute__((vector_size(8 * VEC_LANES)));
    Wide sum = __builtin_convertvector(a, Wide) * __builtin_convertvector(b, Wide) +
               __builtin_convertvector(c, Wide);
    Vec result = __builtin_convertvector(sum, Vec);
    VecInt halfway = __builtin_convertvector((WideBits)sum, VecBits) << 3 == F32_SIGN;
    VecInt denormal = (VecBits)vec_abs(result) - 1 < F32_SMALLEST_NORMAL;
    return __builtin_expect(vec_any(halfway | denormal), 0) ? vec_fma_by_lanes(a, b, c) : result;
#endif
}

#endif
