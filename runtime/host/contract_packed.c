/* One thread's share of a contraction, blocked for the caches.
 *
 * A block of `b` is packed into panels that stay in L2. Strips of a few rows of `a`, which stay in
 * L1, then sweep across it. `a` is read where it lies, through a pointer for each row and an offset
 * for each k, so a convolution's window costs no copy and no special case. A strip of a type that
 * is narrower than a lane is packed first. */
#include "runtime/host/contract.h"

enum {
    BLOCK_ELEMENTS = 48 * 1024,
    BLOCK_COLUMNS = 128, /* at the least, unless the part has fewer */
    BLOCK_DEPTH = MAX_PACKED_DEPTH,
    ROW_RUN = 32 * STRIP_ROWS,
    MOST_FETCHED_LINES = 32, /* in a turn; more would only wait for each other */
};

typedef struct {
    float b[BLOCK_ELEMENTS];
    float a[STRIP_ROWS][BLOCK_DEPTH + MAX_LANES];
    float results[STRIP_ROWS][MAX_PACKED_COLUMNS];
    /* Offsets in bytes, named by view and axis. */
    int64_t a_depth[BLOCK_DEPTH], b_depth[BLOCK_DEPTH], packed_a_depth[BLOCK_DEPTH];
    int64_t b_columns[MAX_PACKED_COLUMNS], result_columns[MAX_PACKED_COLUMNS];
    int64_t a_rows[ROW_RUN], result_rows[ROW_RUN];
    /* For a sum of groups, as in Packing. */
    int32_t a_run_ends[BLOCK_DEPTH], b_run_ends[BLOCK_DEPTH], starts[MAX_PACKED_COLUMNS];
} Workspace;

_Static_assert(sizeof(Workspace) <= HOST_WORKSPACE_BYTES, "a thread's workspace is too small");

/* The block being worked on. */
typedef struct {
    const Kernels *kernels;
    const Contraction *contraction;
    const ContractionPart *part;
    Workspace *space;
    bool packs_a, dense_result;
    const char *a;
    SumKind sum;
    int64_t depth; /* in elements, where the strip's is in lanes */
    Strip strip;
    Fetch fetch;
} Sweep;

/* Moves a strip's results between their places and dense rows. They are probably transposed. */
static void stage_results(const Sweep *sweep, const int64_t *rows, bool inwards)
{
    Workspace *space = sweep->space;
    char *result = sweep->part->data[0];
    int64_t row_count = sweep->strip.rows, column_count = sweep->strip.columns;
    for (int64_t i = 0; i < column_count; i++) {
        for (int64_t r = 0; r < row_count; r++) {
            void *home = result + (rows[r] + space->result_columns[i]);
            void *staged = &space->results[r][i];
            memcpy(inwards ? staged : home, inwards ? home : staged, sizeof(float));
        }
    }
}

static void pack_a(Sweep *sweep, const int64_t *rows)
{
    Workspace *space = sweep->space;
    Packing packing = {.source = sweep->a,
                       .dtype = sweep->strip.a_dtype,
                       .rows = sweep->strip.rows,
                       .columns = sweep->depth,
                       .row_offsets = rows,
                       .column_offsets = space->a_depth,
                       .packed = space->a[0],
                       .row_step = COUNT_OF(space->a[0]),
                       .panel_step = sweep->kernels->panel_width,
                       .sum = sweep->sum,
                       .run_ends = space->a_run_ends};
    if (sum_group(sweep->sum) > 1)
        sweep->kernels->pack_a_groups(&packing);
    else
        sweep->strip.sum = sweep->kernels->pack(&packing) ? SUM_BF16_FLUSHING : sweep->sum;
}

static void multiply_strip(Sweep *sweep, const int64_t *a_rows, const int64_t *result_rows)
{
    Workspace *space = sweep->space;
    Strip *strip = &sweep->strip;
    char *result = sweep->part->data[0] + space->result_columns[0];
    for (int i = 0; i < STRIP_ROWS; i++) {
        int64_t r = min_i64(i, strip->rows - 1);
        strip->a_rows[i] = sweep->packs_a ? (char *)space->a[r] : sweep->a + a_rows[r];
        strip->results[i] =
            sweep->dense_result ? result + result_rows[r] : (char *)space->results[r];
    }
    if (sweep->packs_a)
        pack_a(sweep, a_rows);
    if (!sweep->dense_result && strip->accumulate)
        stage_results(sweep, result_rows, true);
    sweep->kernels->multiply(strip);
    if (!sweep->dense_result)
        stage_results(sweep, result_rows, false);
}

static void sweep_rows(Sweep *sweep)
{
    const Contraction *c = sweep->contraction;
    Workspace *space = sweep->space;
    for (int64_t first = sweep->part->row_begin; first < sweep->part->row_end; first += ROW_RUN) {
        int64_t count = min_i64(ROW_RUN, sweep->part->row_end - first);
        nest_offsets(c->rows, c->a, first, count, space->a_rows);
        nest_offsets(c->rows, 0, first, count, space->result_rows);
        for (int64_t r = 0; r < count; r += sweep->strip.rows) {
            /* The last two strips share their rows, since a short one waits on its own sums. */
            int64_t left = count - r;
            sweep->strip.rows =
                (int)min_i64(STRIP_ROWS, left <= STRIP_ROWS ? left : (left + 1) / 2);
            multiply_strip(sweep, &space->a_rows[r], &space->result_rows[r]);
        }
    }
}

/* Puts the odd element of each whole pair first. */
static void swap_pairs(int64_t *offsets, int64_t count)
{
    for (int64_t k = 0; k + 1 < count; k += 2) {
        int64_t even = offsets[k];
        offsets[k] = offsets[k + 1];
        offsets[k + 1] = even;
    }
}

static void pack_b(Sweep *sweep)
{
    Workspace *space = sweep->space;
    int b = sweep->contraction->b;
    int64_t width = sweep->kernels->panel_width;
    Packing packing = {.source = sweep->part->data[b],
                       .dtype = sweep->contraction->depth->views[b].dtype,
                       .rows = sweep->depth,
                       .columns = sweep->strip.columns,
                       .row_offsets = space->b_depth,
                       .column_offsets = space->b_columns,
                       .packed = space->b,
                       .row_step = width,
                       .panel_step = width * sweep->strip.depth,
                       .sum = sweep->contraction->sum,
                       .run_ends = space->b_run_ends,
                       .a_dtype = sweep->strip.a_dtype,
                       .starts = space->starts};
    sweep->sum = packing.sum;
    if (sum_group(packing.sum) > 1)
        sweep->kernels->pack_b_groups(&packing);
    /* A depthwise `a` is not packed, so nothing has looked at it. */
    else if (sweep->kernels->pack(&packing) || (packing.sum == SUM_BF16 && sweep->strip.depthwise))
        sweep->sum = SUM_BF16_FLUSHING;
    sweep->strip.sum = sweep->sum;
}

static void set_depth(Sweep *sweep, int64_t first, int64_t count)
{
    const Contraction *c = sweep->contraction;
    Workspace *space = sweep->space;
    sweep->depth = count;
    sweep->strip.depth = ceil_div(count, sum_group(c->sum));
    sweep->strip.accumulate = c->accumulate || first > 0;
    sweep->strip.a_offsets = sweep->packs_a ? space->packed_a_depth : space->a_depth;
    nest_offsets(c->depth, c->a, first, count, space->a_depth);
    nest_offsets(c->depth, c->b, first, count, space->b_depth);
    for (int64_t k = 0; k < sweep->strip.depth && sweep->packs_a; k++)
        space->packed_a_depth[k] = k * (int64_t)sizeof(float);
    if (sum_group(c->sum) > 1) {
        int64_t size = dtype_size(sweep->strip.a_dtype);
        offsets_find_runs(space->a_depth, count, size, space->a_run_ends);
        offsets_find_runs(space->b_depth, count, size, space->b_run_ends);
    } else if (c->sum == SUM_BF16) {
        swap_pairs(sweep->packs_a ? space->packed_a_depth : space->a_depth, count);
        swap_pairs(space->b_depth, count);
    }
}

static void set_columns(Sweep *sweep, int64_t first, int64_t count)
{
    const Contraction *c = sweep->contraction;
    int64_t *results = sweep->space->result_columns;
    sweep->strip.columns = count;
    sweep->a =
        sweep->part->data[c->a] + (c->depthwise ? first * dtype_size(sweep->strip.a_dtype) : 0);
    nest_offsets(c->columns, c->b, first, count, sweep->space->b_columns);
    nest_offsets(c->columns, 0, first, count, results);
    sweep->dense_result = offsets_are_dense(results, count, sizeof(float));
}

/* Packing pays where `a` needs widening, or where each k is on a cache line of its own and several
 * panels would read it. */
static bool should_pack_a(const Contraction *c, int64_t panels)
{
    const View *a = &c->depth->views[c->a];
    bool scattered = abs_i64(a->strides[c->depth->shape.rank - 1]) * 4 >= CACHE_LINE;
    return !c->depthwise && (dtype_size(a->dtype) != 4 || (scattered && panels > 2));
}

/* The size of equal pieces, in whole units, that are no larger than `limit`. */
static int64_t piece_size(int64_t total, int64_t limit, int64_t unit)
{
    limit -= limit % unit;
    return total <= limit ? total : round_up(ceil_div(total, ceil_div(total, limit)), unit);
}

/* Spreads the rows that are expected over so many tiles. */
static Fetch plan_fetch(const Contraction *c, int64_t tiles)
{
    HostRows rows = c->expected;
    int64_t lines = rows.rows * ceil_div(rows.row_bytes, CACHE_LINE);
    int64_t turns = lines ? tiles * ceil_div(c->depth_count, FETCH_STEPS * sum_group(c->sum)) : 1;
    return (Fetch){rows.data,       0,     rows.row_bytes,
                   rows.step_bytes, lines, min_i64(ceil_div(lines, turns), MOST_FETCHED_LINES)};
}

void contract_packed(const Kernels *kernels, const Contraction *c, const ContractionPart *part,
                     void *workspace)
{
    int64_t width = kernels->panel_width, total = part->column_end - part->column_begin;
    int64_t panels = ceil_div(total, width);
    int64_t group = sum_group(c->sum);
    int64_t deepest =
        min_i64(BLOCK_DEPTH, group * BLOCK_ELEMENTS / min_i64(panels * width, BLOCK_COLUMNS));
    int64_t depth = piece_size(c->depth_count, deepest, MAX_LANES);
    int64_t columns = piece_size(
        total, min_i64(MAX_PACKED_COLUMNS, BLOCK_ELEMENTS / ceil_div(depth, group)), width);
    Sweep sweep = {kernels, c, part, workspace, should_pack_a(c, panels)};
    sweep.fetch = plan_fetch(c, ceil_div(part->row_end - part->row_begin, STRIP_ROWS) * panels);
    sweep.strip.fetch = &sweep.fetch;
    sweep.strip.b = sweep.space->b;
    sweep.strip.starts = sweep.space->starts;
    sweep.strip.ceiling = c->ceiling;
    sweep.strip.depthwise = c->depthwise;
    sweep.strip.a_dtype = c->depth->views[c->a].dtype;
    for (int64_t column = part->column_begin; column < part->column_end; column += columns) {
        set_columns(&sweep, column, min_i64(columns, part->column_end - column));
        for (int64_t k = 0; k < c->depth_count; k += depth) {
            set_depth(&sweep, k, min_i64(depth, c->depth_count - k));
            pack_b(&sweep);
            sweep_rows(&sweep);
        }
    }
}
