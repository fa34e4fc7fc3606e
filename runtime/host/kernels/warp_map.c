/* Arithmetic and exchanges on lane registers: one loop for each operation and WordType. */
#include "runtime/host/kernels/integer_lanes.h"
#include "runtime/host/kernels/warp_lanes.h"

ALWAYS_INLINE Vec compute_float(int op, Vec a, Vec b, Vec c)
{
    switch (op) {
    case SCALAR_CAST: return (Vec)vec_to_integer(a, false, INT32_MIN, INT32_MAX);
    case SCALAR_EQ: return (Vec)((a == b) & 1);
    case SCALAR_NE: return (Vec)((a != b) & 1);
    case SCALAR_LT: return (Vec)((a < b) & 1);
    case SCALAR_LE: return (Vec)((a <= b) & 1);
    case SCALAR_MULADD: return vec_canonical(vec_fma(a, b, c));
    default: return vec_canonical(vec_apply((ScalarOp)op, a, b));
    }
}

/* A 16-bit float lies in the low half of its word. */
ALWAYS_INLINE Vec widen_word(WordType type, Vec word)
{
    if (type == WORD_F16)
        return vec_from_f16_words((VecBits)word);
    return type == WORD_BF16 ? vec_from_bf16((VecBits)word) : word;
}

ALWAYS_INLINE Vec round_to_word(WordType type, Vec value)
{
    if (type == WORD_F16)
        return (Vec)vec_to_f16_words(value);
    return type == WORD_BF16 ? (Vec)vec_to_bf16(value) : vec_to_tf32(value);
}

ALWAYS_INLINE Vec compute_narrow(WordType type, int op, Vec a, Vec b, Vec c)
{
    if (op == WARP_ROUND)
        return round_to_word(type, a);
    a = widen_word(type, a), b = widen_word(type, b);
    if (op == SCALAR_MAX)
        return round_to_word(type, vec_apply(SCALAR_MAX, a, b));
    return vec_canonical(op == WARP_ACCUMULATE ? vec_fma(a, b, c) : a);
}

/* Where a loop reads its operands. A uniform one is spread over a vector in memory, which saves a
 * loop for each combination of operands. */
typedef struct {
    const uint32_t *rows[SCALAR_MAX_OPERANDS];
    int64_t wraps[SCALAR_MAX_OPERANDS];
    IntegerFormat formats[WARP_SHORT_FORMATS];
} Sources;

ALWAYS_INLINE VecBits compute_short(int op, const IntegerFormat *formats, const Vec *x)
{
    VecBits a = (VecBits)vec_from_integer(formats[1], (VecBits)x[0]);
    VecBits b = (VecBits)vec_from_integer(formats[2], (VecBits)x[1]);
    if (op == WARP_ACCUMULATE)
        return a * b + (VecBits)x[2];
    return compute_integer(op, true, a, b, b) & formats[0].mask;
}

ALWAYS_INLINE Vec compute(WordType type, int op, int count, const Sources *sources, int64_t word)
{
    Vec x[SCALAR_MAX_OPERANDS] = {{0}};
    UNROLLED
    for (int i = 0; i < count; i++)
        x[i] = vec_load(sources->rows[i] + (word & sources->wraps[i]));
    if (type == WORD_F32)
        return compute_float(op, x[0], x[1], x[2]);
    if (type == WORD_SHORT)
        return (Vec)compute_short(op, sources->formats, x);
    if (type != WORD_I32 && type != WORD_U32)
        return compute_narrow(type, op, x[0], x[1], x[2]);
    return (Vec)compute_integer(op, type == WORD_I32, (VecBits)x[0], (VecBits)x[1], (VecBits)x[2]);
}

LOOP_TEMPLATE void map_warps(WordType type, int op, const Warps *warps, const uint64_t *masks,
                             const WarpMap *map, const uint32_t *uniform)
{
    const int count = op == WARP_ROUND        ? 1
                      : op == WARP_ACCUMULATE ? 3
                                              : operand_count((ScalarOp)op);
    const Warps w = *warps;
    const int64_t words = map->words;
    Vec repeated[SCALAR_MAX_OPERANDS];
    Sources sources;
    memcpy(sources.formats, map->formats, sizeof sources.formats);
    UNROLLED
    for (int i = 0; i < count; i++) {
        repeated[i] = vec_from_bits(uniform[i]);
        sources.wraps[i] = map->wraps[i];
        sources.rows[i] = map->wraps[i] ? w.words + map->rows[i] : (const uint32_t *)&repeated[i];
    }
    uint32_t *result = w.words + map->result;
    for (int warp = 0; warp < w.count; warp++, result += w.warp_words) {
        uint64_t mask = masks[warp];
        if (mask == w.whole) {
            for (int64_t word = 0; word < words; word += VEC_LANES)
                vec_store(result + word, compute(type, op, count, &sources, word));
        } else if (mask) {
            for (int64_t word = 0; word < words; word += VEC_LANES)
                store_blended(result + word, compute(type, op, count, &sources, word),
                              mask >> (word & (w.width - 1)));
        }
        UNROLLED
        for (int i = 0; i < count; i++)
            sources.rows[i] += sources.wraps[i] ? w.warp_words : 0;
    }
}

#define FLOAT_OPS(X) VEC_OPS(X) X(EQ) X(NE) X(LT) X(LE) X(MULADD)
#define SIGNED_OPS(X) ORDERED_OPS(X) X(CAST) X(RESCALE)
#define UNSIGNED_OPS(X) ORDERED_OPS(X) X(CAST)
#define SIGNLESS_OPS(X) WRAPPING_OPS(X) X(MULADD)
#define SHORT_OPS(X) ORDERED_OPS(X) WRAPPING_OPS(X) X(COPY) X(ACCUMULATE)
#define MOVING_OPS(X) X(COPY) X(SELECT)
#define NARROW_OPS(X, type) X(type, CAST) X(type, MAX) X(type, NARROW) X(type, ACCUMULATE)
#define SCALAR_NARROW WARP_ROUND
#define SCALAR_ACCUMULATE WARP_ACCUMULATE

#define DEFINE_LOOP(type, id)                                                                     \
    static void loop_##type##_##id(const Warps *warps, const uint64_t *masks, const WarpMap *map, \
                                   const uint32_t *uniform)                                       \
    {                                                                                             \
        map_warps(WORD_##type, SCALAR_##id, warps, masks, map, uniform);                          \
    }
#define AS_F32_LOOP(id) DEFINE_LOOP(F32, id)
#define AS_I32_LOOP(id) DEFINE_LOOP(I32, id)
#define AS_U32_LOOP(id) DEFINE_LOOP(U32, id)
#define AS_SHORT_LOOP(id) DEFINE_LOOP(SHORT, id)
FLOAT_OPS(AS_F32_LOOP)
SIGNED_OPS(AS_I32_LOOP)
UNSIGNED_OPS(AS_U32_LOOP)
SIGNLESS_OPS(AS_U32_LOOP)
MOVING_OPS(AS_U32_LOOP)
SHORT_OPS(AS_SHORT_LOOP)
NARROW_OPS(DEFINE_LOOP, F16)
NARROW_OPS(DEFINE_LOOP, BF16)
NARROW_OPS(DEFINE_LOOP, TF32)

#define AS_F32(id) [SCALAR_##id] = loop_F32_##id,
#define AS_I32(id) [SCALAR_##id] = loop_I32_##id,
#define AS_U32(id) [SCALAR_##id] = loop_U32_##id,
#define AS_SHORT(id) [SCALAR_##id] = loop_SHORT_##id,
#define AS_NARROW(type, id) [SCALAR_##id] = loop_##type##_##id,
WarpLoop *const SIMD_NAME(warp_loops)[WORD_TYPE_COUNT][WARP_OP_COUNT] = {
    [WORD_F32] = {FLOAT_OPS(AS_F32) MOVING_OPS(AS_U32)},
    [WORD_I32] = {SIGNED_OPS(AS_I32) SIGNLESS_OPS(AS_U32) MOVING_OPS(AS_U32)},
    [WORD_U32] = {UNSIGNED_OPS(AS_U32) SIGNLESS_OPS(AS_U32) MOVING_OPS(AS_U32)},
    [WORD_SHORT] = {SHORT_OPS(AS_SHORT)},
    [WORD_F16] = {NARROW_OPS(AS_NARROW, F16)},
    [WORD_BF16] = {NARROW_OPS(AS_NARROW, BF16)},
    [WORD_TF32] = {NARROW_OPS(AS_NARROW, TF32)},
};

void SIMD_NAME(warp_multiply_add_wide)(bool is_float, int64_t count, void *result,
                                       void *const *operands)
{
    for (int64_t i = 0; i < count; i++) {
        union {
            uint64_t bits;
            double real;
        } x[3], sum;
        UNROLLED
        for (int v = 0; v < 3; v++)
            memcpy(&x[v], (const char *)operands[v] + i * 8, 8);
        if (is_float)
            sum.real = __builtin_fma(x[0].real, x[1].real, x[2].real);
        else
            sum.bits = x[0].bits * x[1].bits + x[2].bits;
        if (is_float && sum.real != sum.real)
            sum.real = __builtin_nan("");
        memcpy((char *)result + i * 8, &sum, 8);
    }
}

/* Vectors swap in pairs, so the result may be the operand. */
void SIMD_NAME(warp_exchange)(const Warps *warps, const uint64_t *masks, const WarpMap *map,
                              const uint32_t *uniform)
{
    const Warps w = *warps;
    const int32_t which = uniform[1] < (uint32_t)w.width ? (int32_t)uniform[1] : 0;
    const int64_t across = which & -VEC_LANES, words = map->words, wrap = map->wraps[0];
    const VecInt within = lane_numbers() ^ (which & (VEC_LANES - 1));
    for (int warp = 0; warp < w.count; warp++) {
        uint32_t *result = w.words + warp * w.warp_words + map->result;
        const uint32_t *source = w.words + warp * w.warp_words + map->rows[0];
        uint64_t mask = masks[warp];
        for (int64_t own = 0; own < words; own += VEC_LANES) {
            int64_t other = own ^ across;
            if (other < own)
                continue;
            Vec mine = permute(vec_load(source + (other & wrap)), within);
            Vec theirs = permute(vec_load(source + (own & wrap)), within);
            if (mask == w.whole) {
                vec_store(result + own, mine);
                vec_store(result + other, theirs);
            } else {
                store_blended(result + own, mine, mask >> (own & (w.width - 1)));
                store_blended(result + other, theirs, mask >> (other & (w.width - 1)));
            }
        }
    }
}

void SIMD_NAME(warp_spread_bits)(const Warps *warps, const uint64_t *bits, int32_t row)
{
    const Warps w = *warps;
    for (int warp = 0; warp < w.count; warp++)
        for (int lane = 0; lane < w.width; lane += VEC_LANES)
            vec_store(w.words + warp * w.warp_words + row + lane,
                      (Vec)(lanes_of_bits(bits[warp] >> lane) & 1));
}

void SIMD_NAME(warp_gather_bits)(const Warps *warps, const uint64_t *masks, int32_t row,
                                 uint64_t *bits)
{
    const Warps w = *warps;
    for (int warp = 0; warp < w.count; warp++) {
        uint64_t found = 0;
        for (int lane = 0; lane < w.width; lane += VEC_LANES) {
            VecInt values = (VecInt)vec_load(w.words + warp * w.warp_words + row + lane);
            found |= bits_of_lanes((values & 1) != 0) << lane;
        }
        bits[warp] = (bits[warp] & ~masks[warp]) | (found & masks[warp]);
    }
}

void SIMD_NAME(warp_find_lesser)(const Warps *warps, const uint64_t *masks, const WarpMap *map,
                                 const uint32_t *uniform, uint64_t *bits)
{
    const Warps w = *warps;
    const WarpMap m = *map;
    const Vec fixed[] = {vec_from_bits(uniform[0]), vec_from_bits(uniform[1])};
    for (int warp = 0; warp < w.count; warp++) {
        const uint32_t *own = w.words + warp * w.warp_words;
        uint64_t found = 0;
        for (int lane = 0; lane < w.width; lane += VEC_LANES) {
            Vec a = m.wraps[0] ? vec_load(own + m.rows[0] + lane) : fixed[0];
            Vec b = m.wraps[1] ? vec_load(own + m.rows[1] + lane) : fixed[1];
            found |= bits_of_lesser((VecInt)a, (VecInt)b) << lane;
        }
        bits[warp] = (bits[warp] & ~masks[warp]) | (found & masks[warp]);
    }
}
