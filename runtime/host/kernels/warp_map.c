/* Arithmetic and exchanges on lane registers: one loop for each operation and type of 32 bits. */
#include "runtime/host/kernels/warp_lanes.h"

typedef double Doubles __attribute__((vector_size(8 * VEC_LANES)));

/* Doubles divide integers of 32 bits exactly. */
ALWAYS_INLINE VecBits quotient(bool is_signed, VecBits a, VecBits b)
{
    VecBits a_sign = is_signed ? (VecBits)((VecInt)a >> 31) : (VecBits){0};
    VecBits b_sign = is_signed ? (VecBits)((VecInt)b >> 31) : (VecBits){0};
    VecBits by_zero = (VecBits)(b == 0), sign = a_sign ^ b_sign;
    Doubles ratio = __builtin_convertvector((a ^ a_sign) - a_sign, Doubles) /
                    __builtin_convertvector(((b ^ b_sign) - b_sign) | by_zero, Doubles);
    return ((__builtin_convertvector(ratio, VecBits) ^ sign) - sign) & ~by_zero;
}

ALWAYS_INLINE VecBits compute_integer(int op, bool is_signed, VecBits a, VecBits b, VecBits c)
{
    VecInt less = is_signed ? (VecInt)a < (VecInt)b : a < b;
    VecBits sign = is_signed ? (VecBits)((VecInt)a >> 31) : (VecBits){0};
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
    case SCALAR_MAX: return (VecBits)vec_select(less, (Vec)b, (Vec)a);
    case SCALAR_MIN: return (VecBits)vec_select(less, (Vec)a, (Vec)b);
    case SCALAR_NEG: return -a;
    case SCALAR_ABS: return (a ^ sign) - sign;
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
    default: return a;
    }
}

ALWAYS_INLINE VecInt saturate(Vec a)
{
    VecInt too_large = a >= 0x1p31f;
    Vec inside = vec_select(too_large | (a != a), (Vec){0}, vec_greater(a, vec_splat(-0x1p31f)));
    return __builtin_convertvector(inside, VecInt) | (too_large & INT32_MAX);
}

ALWAYS_INLINE Vec compute_float(int op, Vec a, Vec b, Vec c)
{
    switch (op) {
    case SCALAR_CAST: return (Vec)saturate(a);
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
    VecHalves halves;
    if (type != WORD_F16)
        return type == WORD_BF16 ? vec_from_bf16((VecBits)word) : word;
    vec_store_halves(&halves, (VecBits)word & UINT16_MAX);
    return vec_load_f16(&halves);
}

ALWAYS_INLINE Vec round_to_word(WordType type, Vec value)
{
    VecHalves halves;
    if (type != WORD_F16)
        return type == WORD_BF16 ? (Vec)vec_to_bf16(value) : vec_to_tf32(value);
    vec_store_f16(&halves, value);
    return (Vec)vec_load_halves(&halves);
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
} Sources;

ALWAYS_INLINE Vec compute(WordType type, int op, int count, const Sources *sources, int64_t word)
{
    Vec x[SCALAR_MAX_OPERANDS] = {{0}};
    UNROLLED
    for (int i = 0; i < count; i++)
        x[i] = vec_load(sources->rows[i] + (word & sources->wraps[i]));
    if (type == WORD_F32)
        return compute_float(op, x[0], x[1], x[2]);
    if (type != WORD_I32 && type != WORD_U32)
        return compute_narrow(type, op, x[0], x[1], x[2]);
    return (Vec)compute_integer(op, type == WORD_I32, (VecBits)x[0], (VecBits)x[1], (VecBits)x[2]);
}

ALWAYS_INLINE void map_warps(WordType type, int op, const Warps *warps, const uint64_t *masks,
                             const WarpMap *map, const uint32_t *uniform)
{
    const int count = op == WARP_ROUND        ? 1
                      : op == WARP_ACCUMULATE ? 3
                                              : operand_count((ScalarOp)op);
    const Warps w = *warps;
    const int64_t words = map->words;
    Vec repeated[SCALAR_MAX_OPERANDS];
    Sources sources;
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
/* Those that tell signed integers from unsigned ones, and those that do not. */
#define ORDERED_OPS(X) X(CAST) X(DIV) X(REM) X(MAX) X(MIN) X(ABS) X(LT) X(LE) X(SHR)
#define WRAPPING_OPS(X) \
    X(ADD) X(SUB) X(MUL) X(NEG) X(EQ) X(NE) X(AND) X(OR) X(XOR) X(NOT) X(SHL) X(MULADD)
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
FLOAT_OPS(AS_F32_LOOP)
ORDERED_OPS(AS_I32_LOOP)
ORDERED_OPS(AS_U32_LOOP)
WRAPPING_OPS(AS_U32_LOOP)
MOVING_OPS(AS_U32_LOOP)
NARROW_OPS(DEFINE_LOOP, F16)
NARROW_OPS(DEFINE_LOOP, BF16)
NARROW_OPS(DEFINE_LOOP, TF32)

#define AS_F32(id) [SCALAR_##id] = loop_F32_##id,
#define AS_I32(id) [SCALAR_##id] = loop_I32_##id,
#define AS_U32(id) [SCALAR_##id] = loop_U32_##id,
#define AS_NARROW(type, id) [SCALAR_##id] = loop_##type##_##id,
WarpLoop *const SIMD_NAME(warp_loops)[WORD_TYPE_COUNT][WARP_OP_COUNT] = {
    [WORD_F32] = {FLOAT_OPS(AS_F32) MOVING_OPS(AS_U32)},
    [WORD_I32] = {ORDERED_OPS(AS_I32) WRAPPING_OPS(AS_U32) MOVING_OPS(AS_U32)},
    [WORD_U32] = {ORDERED_OPS(AS_U32) WRAPPING_OPS(AS_U32) MOVING_OPS(AS_U32)},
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

ALWAYS_INLINE Vec permute(Vec value, VecInt from)
{
#if defined(VEC_X86) && VEC_LANES == 16
    return _mm512_permutexvar_ps((__m512i)from, value);
#elif defined(VEC_X86) && VEC_LANES == 8
    return _mm256_permutevar8x32_ps(value, (__m256i)from);
#else
    VecBits result;
    for (int i = 0; i < VEC_LANES; i++)
        result[i] = ((VecBits)value)[from[i]];
    return (Vec)result;
#endif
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
