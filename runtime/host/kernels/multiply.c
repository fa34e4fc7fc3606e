/* The microkernel of contractions.
 *
 * One body computes a tile of up to STRIP_ROWS rows by TILE_VECTORS vectors with its sums in
 * registers. It is instantiated for each shape of the common kinds of strip, and once, for a
 * single row, with its kind read at run time. A lane is one result, so the order of a sum does not
 * depend on the width. */
#include "runtime/host/kernels/multiply_add.h"

typedef struct {
    int rows;
    SumKind sum;
    bool depthwise;
    DType a_dtype;   /* if depthwise */
    int32_t ceiling; /* if saturating */
} TileKind;

/* `last_lanes` is how many lanes of the tile's last vector are in use. */
typedef struct {
    int64_t column;
    int vectors;
    int64_t last_lanes;
    bool ragged;
} TileSpan;

ALWAYS_INLINE int64_t lanes_of(TileSpan span, int v)
{
    return span.ragged && v == span.vectors - 1 ? span.last_lanes : VEC_LANES;
}

ALWAYS_INLINE void tile_step(TileKind kind, TileSpan span, Vec sums[][TILE_VECTORS],
                             const char *const *a_rows, int64_t offset, const float *b)
{
    int64_t size = element_size(kind.a_dtype);
    Vec b_row[TILE_VECTORS];
    UNROLLED
    for (int v = 0; v < span.vectors; v++) {
        b_row[v] = vec_load(b + v * VEC_LANES);
        if (kind.depthwise &&
            kind.sum == SUM_PAIRS) /* the second of each pair counts for nothing */
            b_row[v] = (Vec)((VecBits)b_row[v] & UINT16_MAX);
    }
    UNROLLED
    for (int r = 0; r < kind.rows; r++) {
        UNROLLED
        for (int v = 0; v < span.vectors; v++) {
            Vec a;
            if (kind.depthwise)
                a = load_some_lanes(kind.a_dtype,
                                    a_rows[r] + (offset + (span.column + v * VEC_LANES) * size),
                                    lanes_of(span, v));
            else
                a = vec_broadcast(a_rows[r] + offset);
            sums[r][v] = multiply_add(kind.sum, a, b_row[v], sums[r][v], kind.ceiling);
        }
    }
}

ALWAYS_INLINE void tile_load(TileKind kind, TileSpan span, Vec sums[][TILE_VECTORS],
                             const Strip *strip)
{
    UNROLLED
    for (int r = 0; r < kind.rows; r++) {
        const char *result = strip->results[r] + span.column * 4;
        UNROLLED
        for (int v = 0; v < span.vectors; v++) {
            if (v * VEC_BYTES % CACHE_LINE == 0)
                prefetch(result, PANEL_WIDTH * 4 + v * VEC_BYTES);
            sums[r][v] = strip->accumulate
                             ? load_some_lanes(DTYPE_F32, result + v * VEC_BYTES, lanes_of(span, v))
                             : (Vec){0};
            if (sum_group(kind.sum) == 4)
                sums[r][v] = (Vec)((VecBits)sums[r][v] +
                                   (VecBits)vec_load(strip->starts + span.column + v * VEC_LANES));
        }
    }
}

ALWAYS_INLINE void tile_store(TileKind kind, TileSpan span, Vec sums[][TILE_VECTORS],
                              const Strip *strip)
{
    UNROLLED
    for (int r = 0; r < kind.rows; r++) {
        char *result = strip->results[r] + span.column * 4;
        UNROLLED
        for (int v = 0; v < span.vectors; v++) {
            store_first(result + v * VEC_BYTES, finish_sum(kind.sum, sums[r][v]),
                        lanes_of(span, v));
        }
    }
}

/* Into L2 only, since the tile needs all of L1. */
ALWAYS_INLINE void fetch_some(Fetch *fetch)
{
    int64_t count = min_i64(fetch->lines_a_turn, fetch->lines_left);
    for (fetch->lines_left -= count; count > 0; count--) {
        if (fetch->done_bytes >= fetch->row_bytes) {
            fetch->row += fetch->step_bytes;
            fetch->done_bytes = 0;
        }
        __builtin_prefetch(fetch->row + fetch->done_bytes, 0, 2);
        fetch->done_bytes += CACHE_LINE;
    }
}

ALWAYS_INLINE void add_zeros(TileKind kind, TileSpan span, Vec sums[][TILE_VECTORS])
{
    UNROLLED
    for (int r = 0; r < kind.rows; r++) {
        UNROLLED
        for (int v = 0; v < span.vectors; v++)
            sums[r][v] = multiply_add(kind.sum, (Vec){0}, (Vec){0}, sums[r][v], 0);
    }
}

LOOP_TEMPLATE void tile(TileKind kind, TileSpan span, const Strip *strip)
{
    Vec sums[STRIP_ROWS][TILE_VECTORS];
    const char *a_rows[STRIP_ROWS];
    UNROLLED
    for (int r = 0; r < kind.rows; r++)
        a_rows[r] = strip->a_rows[r];
    tile_load(kind, span, sums, strip);
    const float *b = strip->b + span.column * strip->depth;
    const int64_t *offset = strip->a_offsets, *end = offset + strip->depth;
    const bool is_bf16 = kind.sum == SUM_BF16 || kind.sum == SUM_BF16_FLUSHING;
    do {
        const int64_t *pause = end;
        if (!kind.depthwise && strip->fetch->lines_left) {
            pause = offset + min_i64(end - offset, FETCH_STEPS);
            fetch_some(strip->fetch);
        }
        do {
            /* The missing half of a last bf16 pair turns a sum of -0 into +0. */
            if (is_bf16 && offset + 1 == end && strip->depth % 2)
                add_zeros(kind, span, sums);
            tile_step(kind, span, sums, a_rows, *offset, b);
            b += PANEL_WIDTH;
        } while (++offset < pause);
    } while (offset < end);
    tile_store(kind, span, sums, strip);
}

ALWAYS_INLINE void sweep_tiles(TileKind kind, const Strip *strip)
{
    int64_t column = 0;
    for (; column + PANEL_WIDTH <= strip->columns; column += PANEL_WIDTH)
        tile(kind, (TileSpan){column, TILE_VECTORS, VEC_LANES, false}, strip);
    int64_t rest = strip->columns - column, last_lanes = ((rest - 1) & (VEC_LANES - 1)) + 1;
    if (rest == 0)
        return;
    if (rest <= VEC_LANES)
        tile(kind, (TileSpan){column, 1, last_lanes, true}, strip);
    else if (rest <= 2 * VEC_LANES || TILE_VECTORS == 2)
        tile(kind, (TileSpan){column, 2, last_lanes, true}, strip);
    else if (rest <= 3 * VEC_LANES)
        tile(kind, (TileSpan){column, TILE_VECTORS - 1, last_lanes, true}, strip);
    else
        tile(kind, (TileSpan){column, TILE_VECTORS, last_lanes, true}, strip);
}

#define DEFINE_STRIP(name, rows, sum, depthwise, dtype)                                      \
    __attribute__((noinline)) static void name(const Strip *strip)                           \
    {                                                                                        \
        sweep_tiles((TileKind){rows, sum, depthwise, DTYPE_##dtype, strip->ceiling}, strip); \
    }

DEFINE_STRIP(strip_f32_1, 1, SUM_FLOAT, false, F32)
DEFINE_STRIP(strip_f32_2, 2, SUM_FLOAT, false, F32)
DEFINE_STRIP(strip_f32_3, 3, SUM_FLOAT, false, F32)
DEFINE_STRIP(strip_f32_4, 4, SUM_FLOAT, false, F32)
DEFINE_STRIP(strip_f32_5, 5, SUM_FLOAT, false, F32)
DEFINE_STRIP(strip_f32_6, 6, SUM_FLOAT, false, F32)
DEFINE_STRIP(strip_odd_bf16_6, 6, SUM_BF16, false, F32)
DEFINE_STRIP(strip_i32_6, 6, SUM_INTEGER, false, F32)
DEFINE_STRIP(strip_depthwise_f32_6, 6, SUM_FLOAT, true, F32)
DEFINE_STRIP(strip_depthwise_f16_6, 6, SUM_FLOAT, true, F16)
DEFINE_STRIP(strip_depthwise_bf16_6, 6, SUM_BF16, true, BF16)
DEFINE_STRIP(strip_saturating_6, 6, SUM_SATURATING, false, F32)

/* On x86 a product of 16 bits is quicker than one of 32. */
#ifdef VEC_X86
#define SUM_SHORT SUM_PAIRS
#else
#define SUM_SHORT SUM_INTEGER
#endif
DEFINE_STRIP(strip_depthwise_i8_6, 6, SUM_SHORT, true, I8)
DEFINE_STRIP(strip_depthwise_u8_6, 6, SUM_SHORT, true, U8)
DEFINE_STRIP(strip_depthwise_i16_6, 6, SUM_SHORT, true, I16)

#define AS_STRIPS(id)                                     \
    DEFINE_STRIP(strip_##id##_1, 1, SUM_##id, false, F32) \
    DEFINE_STRIP(strip_##id##_4, 4, SUM_##id, false, F32) \
    DEFINE_STRIP(strip_##id##_6, 6, SUM_##id, false, F32)
GROUPED_SUMS(AS_STRIPS)

static void multiply_groups(const Strip *strip)
{
#define AS_ENTRY(id) [SUM_##id] = {strip_##id##_1, strip_##id##_4, strip_##id##_6},
    static void (*const by_sum[SUM_KIND_COUNT][3])(const Strip *) = {GROUPED_SUMS(AS_ENTRY)};
    by_sum[strip->sum][(strip->rows > 1) + (strip->rows > 4)](strip);
}

__attribute__((noinline)) static void strip_any(const Strip *strip, SumKind sum)
{
    Strip row = *strip;
    for (int r = 0; r < strip->rows; r++) {
        row.a_rows[0] = strip->a_rows[r];
        row.results[0] = strip->results[r];
        sweep_tiles((TileKind){1, sum, strip->depthwise, strip->a_dtype, strip->ceiling}, &row);
    }
}

/* Whether a bf16 strip may need flushing although its operands are not tiny. */
static bool has_tiny_start(const Strip *strip)
{
    VecInt found = {0};
    for (int r = 0; r < strip->rows && strip->accumulate; r++) {
        for (int64_t c = 0; c < strip->columns; c += VEC_LANES) {
            Vec sum = load_first(strip->results[r] + c * 4, min_i64(VEC_LANES, strip->columns - c));
            found |= lanes_tiny(sum);
        }
    }
    return vec_any(found);
}

static void multiply_depthwise(const Strip *strip, SumKind sum)
{
    switch (strip->a_dtype) {
    case DTYPE_F32:
    case DTYPE_TF32: strip_depthwise_f32_6(strip); break;
    case DTYPE_F16: strip_depthwise_f16_6(strip); break;
    case DTYPE_BF16: strip_depthwise_bf16_6(strip); break;
    case DTYPE_I8: strip_depthwise_i8_6(strip); break;
    case DTYPE_U8: strip_depthwise_u8_6(strip); break;
    case DTYPE_I16: strip_depthwise_i16_6(strip); break;
    default: strip_any(strip, sum);
    }
}

static void multiply_as(const Strip *strip, SumKind sum)
{
    static void (*const by_rows[STRIP_ROWS])(const Strip *) = {
        strip_f32_1, strip_f32_2, strip_f32_3, strip_f32_4, strip_f32_5, strip_f32_6};
    if (!strip->depthwise && (sum == SUM_FLOAT || (sum == SUM_BF16 && strip->depth % 2 == 0)))
        by_rows[strip->rows - 1](strip);
    else if (strip->rows == 1 || sum == SUM_BF16_FLUSHING ||
             (strip->depthwise && sum == SUM_SATURATING))
        strip_any(strip, sum);
    else if (strip->depthwise)
        multiply_depthwise(strip, sum);
    else if (sum == SUM_SATURATING)
        strip_saturating_6(strip);
    else
        (sum == SUM_INTEGER ? strip_i32_6 : strip_odd_bf16_6)(strip);
}

void SIMD_NAME(kernel_multiply)(const Strip *strip)
{
    SumKind sum = strip->sum;
    if (sum_group(sum) > 1) {
        multiply_groups(strip);
    } else if (HAS_FLUSHING_MODE && (sum == SUM_BF16 || sum == SUM_BF16_FLUSHING)) {
        unsigned mode = start_flushing();
        multiply_as(strip, SUM_BF16);
        stop_flushing(mode);
    } else {
        multiply_as(strip, sum == SUM_BF16 && has_tiny_start(strip) ? SUM_BF16_FLUSHING : sum);
    }
}
