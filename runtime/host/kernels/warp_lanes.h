/* What the kernels of warps.h share: their names, and masks that have a bit for each lane. */
#ifndef KILN_RUNTIME_HOST_KERNELS_WARP_LANES_H
#define KILN_RUNTIME_HOST_KERNELS_WARP_LANES_H

#include "runtime/host/kernels/lanes.h"
#include "runtime/host/warps.h"

extern WarpLoop *const SIMD_NAME(warp_loops)[WORD_TYPE_COUNT][WARP_OP_COUNT];
WarpLoop SIMD_NAME(warp_exchange);
void SIMD_NAME(warp_convert)(const Conversion *conversion, const Warps *warps,
                             const uint64_t *masks, const WarpMap *map, uint32_t uniform);
void SIMD_NAME(warp_multiply_add_wide)(bool is_float, int64_t count, void *result,
                                       void *const *operands);
void SIMD_NAME(warp_spread_bits)(const Warps *warps, const uint64_t *bits, int32_t row);
void SIMD_NAME(warp_gather_bits)(const Warps *warps, const uint64_t *masks, int32_t row,
                                 uint64_t *bits);
bool SIMD_NAME(warp_load)(const Warps *warps, const uint64_t *masks, const WarpAccess *access);
bool SIMD_NAME(warp_store)(const Warps *warps, const uint64_t *masks, const WarpAccess *access);
bool SIMD_NAME(warp_load_by_pattern)(const Warps *warps, const uint64_t *masks,
                                     const PatternLoad *load);
void SIMD_NAME(warp_find_lesser)(const Warps *warps, const uint64_t *masks, const WarpMap *map,
                                 const uint32_t *uniform, uint64_t *bits);
void SIMD_NAME(warp_copy_pieces)(const Pieces *pieces, char *to, const char *from);
void SIMD_NAME(warp_load_rows)(const TileRows *rows);
void SIMD_NAME(warp_store_rows)(const TileRows *rows);
void SIMD_NAME(warp_multiply)(const Product *product, const ProductData *data);

enum { ALL_LANES = (1 << VEC_LANES) - 1 };

/* The lanes whose bit is set among the low VEC_LANES. */
ALWAYS_INLINE VecInt lanes_of_bits(uint64_t bits)
{
#if defined(VEC_X86) && VEC_LANES == 16
    return (VecInt)_mm512_movm_epi32((__mmask16)bits);
#else
    return ((((VecInt){0} + 1) << lane_numbers()) & (int32_t)(bits & ALL_LANES)) != 0;
#endif
}

ALWAYS_INLINE uint64_t bits_of_lanes(VecInt mask)
{
#if defined(VEC_X86) && VEC_LANES == 16
    return _mm512_movepi32_mask((__m512i)mask);
#elif defined(VEC_X86)
    return (uint64_t)VEC_X86(movemask_ps)((Vec)mask);
#else
    uint64_t bits = 0;
    for (int i = 0; i < VEC_LANES; i++)
        bits |= (uint64_t)(mask[i] & 1) << i;
    return bits;
#endif
}

/* These two spare AVX-512 a round trip from a mask to a vector. */
ALWAYS_INLINE bool any_bit_is_set(VecBits value)
{
#if defined(VEC_X86) && VEC_LANES == 16
    return _mm512_test_epi32_mask((__m512i)value, (__m512i)value);
#else
    return bits_of_lanes(value != 0);
#endif
}

ALWAYS_INLINE uint64_t bits_of_lesser(VecInt a, VecInt b)
{
#if defined(VEC_X86) && VEC_LANES == 16
    return _mm512_cmplt_epi32_mask((__m512i)a, (__m512i)b);
#else
    return bits_of_lanes(a < b);
#endif
}

/* The lanes of `value` whose bit is set, and the others of `rest`. */
ALWAYS_INLINE Vec blend_by_bits(uint64_t bits, Vec value, Vec rest)
{
#if defined(VEC_X86) && VEC_LANES == 16
    return _mm512_mask_mov_ps(rest, (__mmask16)bits, value);
#else
    return vec_select(lanes_of_bits(bits), value, rest);
#endif
}

/* Writes the lanes whose bit is set, and writes the others back as they were. */
ALWAYS_INLINE void store_blended(void *data, Vec value, uint64_t bits)
{
    vec_store(data, blend_by_bits(bits, value, vec_load(data)));
}

#endif
