/* Plans an `mma`. Warps that form a grid, sharing rows one way and columns the other,
 * become one product, so that narrow tiles still fill the host's vectors and its microkernel. */
#include "runtime/simt/product.h"

enum { MAX_DEPTH = MAX_TILE_ELEMENTS / 2 };

/* The warps `first` + r * down + c * across. */
typedef struct {
    int first, rows, columns, down, across;
} WarpGrid;

typedef struct {
    Interpreter *in;
    const SimtTiles *tiles;
    DType dtype;
    int64_t tile_columns, lanes;
    Extent a, b; /* of the offsets of rows of `a`, and of columns of `b` */
    SumKind sum;
} Planner;

static SimtSpan span_of(const Planner *planner, int warp)
{
    return simt_tiles_span(&planner->in->block, planner->tiles, warp);
}

static void include(Extent *extent, const int64_t *offsets, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        extent->lowest = min_i64(extent->lowest, offsets[i]);
        extent->highest = max_i64(extent->highest, offsets[i]);
    }
}

static int32_t register_offset(const Planner *planner, int warp, int64_t word)
{
    return (int32_t)(4 * (warp * planner->in->block.warp_words + word));
}

static bool is_narrow(const Planner *planner)
{
    return dtype_size(planner->dtype) < 4;
}

/* The lanes that the depth takes. */
static int64_t step_count(const Planner *planner)
{
    return ceil_div(planner->tiles->matrices[0].columns.count, sum_group(planner->sum));
}

/* Packs `a` (side 0) or `b` (side 1) into rows of whole vectors, in a scratch tile. Returns the
 * table in which the caller puts the offsets of its `lines`: rows of `a`, or columns of `b`. */
static int64_t *plan_widening(const Planner *planner, int side, int64_t lines, Packing *packing)
{
    Interpreter *in = planner->in;
    const SimtMatrix *matrix = &planner->tiles->matrices[side];
    const SimtAxis *axis = side ? &matrix->rows : &matrix->columns;
    int64_t depth = axis->count, steps = step_count(planner);
    int64_t width = round_up(side ? lines : steps, planner->lanes);
    int64_t *offsets = plans_allocate(&in->plans, depth + lines, sizeof *offsets);
    *packing = (Packing){.dtype = matrix->dtype,
                         .rows = side ? depth : lines,
                         .columns = side ? lines : depth,
                         .packed = (float *)in->scratch->tiles[1 - side],
                         .row_step = width,
                         .panel_step = in->tile_kernels->panel_width,
                         .sum = planner->sum,
                         .a_dtype = planner->dtype};
    if (!offsets || packing->columns > MAX_PACKED_COLUMNS ||
        (side ? steps : lines) * width * 4 > SCRATCH_TILE_BYTES)
        return NULL;
    axis_offsets(axis, matrix->dtype, 0, depth, offsets);
    packing->row_offsets = side ? offsets : offsets + depth;
    packing->column_offsets = side ? offsets + depth : offsets;
    if (sum_group(planner->sum) > 1) {
        int32_t *words = plans_allocate(&in->plans, depth + side * width, sizeof *words);
        if (!words || depth > MAX_PACKED_DEPTH)
            return NULL;
        offsets_find_runs(offsets, depth, dtype_size(matrix->dtype), words);
        packing->run_ends = words;
        packing->starts = side ? words + depth : NULL;
    }
    return offsets + depth;
}

static bool plan_rows(Planner *planner, WarpGrid grid, ProductPart *part)
{
    const SimtMatrix *a = &planner->tiles->matrices[0];
    int64_t count = 0, *offsets = planner->in->scratch->rows;
    int64_t first = planner->tiles->fragment->lanes.first * planner->in->block.width;
    for (int r = 0; r < grid.rows; r++)
        count += span_of(planner, grid.first + r * grid.down).rows;
    if (is_narrow(planner) && !(offsets = plan_widening(planner, 0, count, &part->widening)))
        return false;
    ProductRow *rows = plans_allocate(&planner->in->plans, count, sizeof *rows), *row = rows;
    part->product.rows = rows;
    part->product.row_count = (int)count;
    for (int r = 0; rows && r < grid.rows; r++) {
        int warp = grid.first + r * grid.down;
        SimtSpan span = span_of(planner, warp);
        axis_offsets(&a->rows, planner->dtype, span.row, span.rows, offsets);
        include(&planner->a, offsets, span.rows);
        for (int64_t i = 0; i < span.rows; i++, row++) {
            int64_t at =
                is_narrow(planner) ? (row - rows) * part->widening.row_step * 4 : offsets[i];
            *row = (ProductRow){(int32_t)at,
                                register_offset(planner, warp, first + i * planner->tile_columns)};
        }
        offsets += is_narrow(planner) ? span.rows : 0;
    }
    return rows != NULL;
}

/* Lists the offsets in `b` of the grid's columns, and the results of each half vector of them. Only
 * the last warp may end within a half. Returns the number of columns, or 0 if that cannot be. */
static int64_t list_columns(Planner *planner, WarpGrid grid, int64_t *offsets, int32_t *halves)
{
    int64_t count = 0, half = planner->lanes / 2;
    for (int c = 0; c < grid.columns; c++) {
        SimtSpan span = span_of(planner, grid.first + c * grid.across);
        if (count % half || count + span.columns > MAX_PACKED_COLUMNS)
            return 0;
        axis_offsets(&planner->tiles->matrices[1].columns, planner->dtype, span.column,
                     span.columns, offsets + count);
        for (int64_t i = 0; i < span.columns; i += half)
            halves[(count + i) / half] = register_offset(planner, c * grid.across, i);
        count += span.columns;
    }
    include(&planner->b, offsets, count);
    return count;
}

/* `b` is packed where it is narrow, or its columns are not adjacent. */
static bool plan_packing(Planner *planner, const int64_t *offsets, int64_t columns,
                         ProductPart *part)
{
    int64_t *table = plan_widening(planner, 1, columns, &part->packing);
    if (table)
        memcpy(table, offsets, (size_t)columns * sizeof *table);
    return table != NULL;
}

static bool plan_columns(Planner *planner, WarpGrid grid, ProductPart *part)
{
    int32_t halves[MAX_PACKED_COLUMNS / 2];
    int64_t *offsets = planner->in->scratch->columns, lanes = planner->lanes;
    int64_t count = list_columns(planner, grid, offsets, halves), vectors = ceil_div(count, lanes);
    ProductVector *vector = plans_allocate(&planner->in->plans, vectors, sizeof *vector);
    if (!count || !vector)
        return false;
    part->columns = (int)count;
    part->product.vectors = vector;
    part->product.vector_count = (int)vectors;
    bool is_dense = !is_narrow(planner);
    for (int64_t c = 0; c < count; c += lanes)
        is_dense &= offsets_are_dense(offsets + c, min_i64(lanes, count - c), 4);
    for (int64_t c = 0; c < count; c += lanes, vector++) {
        const int32_t *pair = &halves[c / lanes * 2];
        *vector = (ProductVector){(int32_t)(is_dense ? offsets[c] : c * 4),
                                  {pair[0], pair[c + lanes / 2 < count]}};
        part->product.is_split |= vector->halves[1] != vector->halves[0] + lanes * 2;
    }
    return is_dense || plan_packing(planner, offsets, count, part);
}

static bool plan_steps(Planner *planner, ProductPart *part)
{
    const SimtMatrix *matrices = planner->tiles->matrices;
    int64_t depth = step_count(planner);
    int64_t *a = planner->in->scratch->depth, *b = a + depth;
    ProductStep *steps = plans_allocate(&planner->in->plans, depth, sizeof *steps);
    if (!steps)
        return false;
    axis_offsets(&matrices[0].columns, planner->dtype, 0, depth, a);
    axis_offsets(&matrices[1].rows, planner->dtype, 0, depth, b);
    for (int64_t k = 0; k < depth; k++)
        steps[planner->sum == SUM_BF16 ? k ^ 1 : k] =
            (ProductStep){(int32_t)(part->widening.rows ? k * 4 : a[k]),
                          (int32_t)(part->packing.rows ? k * part->packing.row_step * 4 : b[k])};
    part->product.sum = planner->sum;
    part->product.steps = steps;
    part->product.depth = (int)depth;
    return true;
}

static bool add_part(Planner *planner, WarpGrid grid, ProductPlan *plan)
{
    ProductPart *part = plans_allocate(&planner->in->plans, 1, sizeof *part);
    if (!part)
        return false;
    *part = (ProductPart){plan->parts};
    if (!plan_columns(planner, grid, part) || !plan_rows(planner, grid, part) ||
        !plan_steps(planner, part))
        return false;
    plan->parts = part;
    return true;
}

/* Counts the warps with work that share a row, or a column, with the grid's first, and finds the
 * distance to the nearest. */
static int count_line(const Planner *planner, int first, bool along_row, int *distance)
{
    SimtSpan corner = span_of(planner, first);
    int count = 1;
    for (int warp = first + 1; warp < planner->in->block.warps; warp++) {
        SimtSpan span = span_of(planner, warp);
        if (span.rows && (along_row ? span.row == corner.row : span.column == corner.column) &&
            count++ == 1)
            *distance = warp - first;
    }
    return count;
}

/* Whether the warps that have work are just those of a grid that starts at the first of them. */
static bool find_grid(const Planner *planner, WarpGrid *grid)
{
    int warps = planner->in->block.warps, busy = 0;
    bool seen[SIMT_MAX_THREADS / 4] = {0};
    for (int warp = warps - 1; warp >= 0; warp--) {
        if (span_of(planner, warp).rows) {
            grid->first = warp;
            busy++;
        }
    }
    grid->columns = count_line(planner, grid->first, true, &grid->across);
    grid->rows = count_line(planner, grid->first, false, &grid->down);
    if (busy != grid->rows * grid->columns)
        return false;
    for (int i = 0; i < busy; i++) {
        int left = grid->first + i / grid->columns * grid->down,
            across = i % grid->columns * grid->across;
        if (left + across >= warps || seen[left + across])
            return false;
        seen[left + across] = true;
        SimtSpan span = span_of(planner, left + across);
        if (!span.rows || span.row != span_of(planner, left).row ||
            span.column != span_of(planner, grid->first + across).column)
            return false;
    }
    return true;
}

static bool add_parts(Planner *planner, ProductPlan *plan)
{
    WarpGrid grid = {0};
    if (find_grid(planner, &grid) && add_part(planner, grid, plan))
        return true;
    for (int warp = 0; warp < planner->in->block.warps; warp++)
        if (span_of(planner, warp).rows && !add_part(planner, (WarpGrid){warp, 1, 1}, plan))
            return false;
    return plan->parts != NULL;
}

/* Adds the offsets of the depth to `extent`. False if any of them does not fit 32 bits. */
static bool find_range(const Planner *planner, Extent extent, const SimtAxis *depth,
                       AddressRange *range)
{
    extent_widen_by_nest(&extent, &depth->nest, depth->strides, planner->dtype);
    *range = address_range(extent, dtype_size(planner->dtype),
                           planner->in->block.memory_bytes[SPACE_SCRATCHPAD]);
    return extent_is_near(extent);
}

bool product_has_kernel(const Interpreter *in, DType dtype)
{
    SumKind sum = host_sum_kind(in->host, dtype);
    if (sum == SUM_BF16)
        return in->tile_kernels->warps->can_flush;
    return dtype != DTYPE_F64 && (sum == SUM_FLOAT || sum_group(sum) > 1) &&
           !host_limits_sums(in->host, dtype);
}

static Span span_of_range(const Planner *planner, AddressRange range)
{
    return (Span){-range.lowest, planner->in->block.memory_bytes[SPACE_SCRATCHPAD] - range.highest};
}

static Borrower *plan_borrowing(const Planner *planner, const ProductPlan *plan)
{
    const ProductPart *part = plan->parts;
    bool is_in_place = !part->next && !part->packing.rows && !part->widening.rows;
    Borrower *borrower =
        is_in_place ? plans_allocate(&planner->in->plans, 1, sizeof *borrower) : NULL;
    if (borrower)
        *borrower = (Borrower){&part->product,
                               part->columns,
                               (int)planner->lanes,
                               {span_of_range(planner, plan->a), span_of_range(planner, plan->b)}};
    return borrower;
}

const ProductPlan *product_plan(Interpreter *in, const SimtTiles *tiles)
{
    const Extent none = {INT64_MAX, INT64_MIN};
    Planner planner = {in,
                       tiles,
                       tiles->matrices[0].dtype,
                       tiles->fragment->items[FRAGMENT_COLUMNS].number,
                       in->tile_kernels->lanes,
                       none,
                       none,
                       host_sum_kind(in->host, tiles->matrices[1].dtype)};
    ProductPlan *plan = plans_allocate(&in->plans, 1, sizeof *plan);
    int64_t depth = tiles->matrices[0].columns.count;
    *plan = (ProductPlan){.points = simt_tiles_points(&in->block, tiles)};
    bool has_whole_pairs = planner.sum != SUM_BF16 || depth % 2 == 0;
    plan->is_usable = depth > 0 && depth <= MAX_DEPTH && has_whole_pairs &&
                      planner.tile_columns % (planner.lanes / 2) == 0 &&
                      add_parts(&planner, plan) &&
                      find_range(&planner, planner.a, &tiles->matrices[0].columns, &plan->a) &&
                      find_range(&planner, planner.b, &tiles->matrices[1].rows, &plan->b);
    plan->borrower = plan->is_usable ? plan_borrowing(&planner, plan) : NULL;
    return plan;
}
