/* The conversions of vector_convert.h on lane registers. */
#include "runtime/host/kernels/warp_lanes.h"

LOOP_TEMPLATE void convert_warps(Encoding to, Encoding from, const Conversion *conversion,
                                 const Warps *warps, const uint64_t *masks, const WarpMap *map,
                                 uint32_t uniform)
{
    const Conversion c = *conversion;
    const Warps w = *warps;
    const int64_t words = map->words, wrap = map->wraps[0];
    const Vec repeated = vec_from_bits(uniform);
    for (int warp = 0; warp < w.count; warp++) {
        uint32_t *registers = w.words + warp * w.warp_words, *result = registers + map->result;
        const uint32_t *operand = wrap ? registers + map->rows[0] : (const uint32_t *)&repeated;
        const uint64_t mask = masks[warp];
        for (int64_t word = 0; mask && word < words; word += VEC_LANES) {
            Vec value = (Vec)vec_convert(to, from, &c, (VecBits)vec_load(operand + (word & wrap)));
            if (mask == w.whole)
                vec_store(result + word, value);
            else
                store_blended(result + word, value, mask >> (word & (w.width - 1)));
        }
    }
}

void SIMD_NAME(warp_convert)(const Conversion *c, const Warps *warps, const uint64_t *masks,
                             const WarpMap *map, uint32_t uniform)
{
#define AS_CASE(to, from)                                                             \
    case ENCODING_PAIR(ENCODING_##to, ENCODING_##from):                               \
        convert_warps(ENCODING_##to, ENCODING_##from, c, warps, masks, map, uniform); \
        break;
    switch (ENCODING_PAIR(c->to, c->from)) {
        COMMON_CONVERSIONS(AS_CASE)
    default: convert_warps(c->to, c->from, c, warps, masks, map, uniform);
    }
}
