/* The systolic family's costs in closed form. docs/targets.md states them for users, with what
 * they leave out. */
#include "targets/systolic_cost.h"

#include <math.h>

/* How a dataflow other than rs lays a product on the array. */
typedef struct {
    ContractionRole along_rows, along_cols, streamed;
    bool holds_operand; /* otherwise it holds results, which start at zero without a preload */
} Mapping;

static const Mapping mappings[] = {
    [DATAFLOW_WS] = {ROLE_K, ROLE_N, ROLE_M, true},
    [DATAFLOW_OS] = {ROLE_M, ROLE_N, ROLE_K, false},
    [DATAFLOW_IS] = {ROLE_K, ROLE_M, ROLE_N, true},
};

double systolic_exchange_cycles(const Target *target)
{
    return (double)target->matrix.rows / target->matrix.feed;
}

/* One array's time for `tiles` tiles, through each of which `streamed` vectors pass.
 *
 * A tile on its own is preloaded, streams its vectors, and ends when the last has
 * crossed the array; a ragged tile costs as much as a full one. With serial preload that is
 * SCALE-Sim's model. With overlapped preload a tile follows the one before as soon as that has
 * streamed and the held values have been exchanged. */
static UnitCycles array_cycles(const Target *target, const TargetFormat *format, double tiles,
                               int64_t streamed)
{
    double exchange = systolic_exchange_cycles(target);
    double preload = mappings[target->matrix.dataflow].holds_operand ? exchange : 0;
    double stream = max_f64(1, (double)streamed / format->rate);
    double alone = stream + (preload + (double)(target->matrix.rows + target->matrix.cols - 2));
    double interval = target->matrix.preload == PRELOAD_SERIAL ? alone : max_f64(stream, exchange);
    double occupied = tiles * interval;
    return (UnitCycles){occupied, occupied + (alone - interval)};
}

/* A window is a dimension of M that steps along one of K by less than that is long. */
ArrayWindow systolic_find_window(const Shape *nest, const ContractionRole *roles,
                                 const int64_t *strides)
{
    ArrayWindow window = {0};
    int64_t outermost = 0;
    double distinct = 1;
    unsigned taken = 0;
    for (int k = 0; k < nest->rank; k++) {
        int64_t taps = nest->dims[k], tap = abs_i64(strides[k]);
        for (int m = 0; m < nest->rank && roles[k] == ROLE_K && tap; m++) {
            int64_t rows = nest->dims[m], step = abs_i64(strides[m]) / tap;
            if (roles[m] != ROLE_M || taken >> m & 1 || rows < 2 || strides[m] % tap || !step ||
                step >= taps)
                continue;
            taken |= 1u << m;
            distinct *= (double)((rows - 1) * step + taps) / ((double)rows * (double)taps);
            if (tap > outermost)
                outermost = tap, window = (ArrayWindow){rows, taps};
            window.distinct = distinct;
            break;
        }
    }
    return window;
}

/* What a row-stationary cell has room for: the sums of so many filters, and so many inputs. */
enum { CELL_FILTERS = 16, CELL_INPUTS = 12 };

/* A set is a block of cells with a filter's rows down it and a strip of output rows across it. */
typedef struct {
    double sets;    /* that fit the array */
    double strips;  /* into which the output rows are cut */
    double length;  /* of an output row, the batch included */
    double depth;   /* the turns that a set takes to go through K */
    double filters; /* of one array, in all batches */
    ArrayPasses passes;
} RowLayout;

/* The mapping of Chen, Emer and Sze (ISCA 2016). A set that is too tall or too wide is
 * folded evenly, and copies of it fill the array. They take other filters first, and so share their
 * inputs; those that are left take other parts of K, and so share their sums. */
static RowLayout lay_out_rows(const Target *target, const int64_t *sizes, ArrayWindow window)
{
    int64_t rows = window.rows ? window.rows : sizes[ROLE_M], taps = window.rows ? window.taps : 1;
    int64_t folds = ceil_div(taps, target->matrix.rows);
    int64_t strips = ceil_div(rows, target->matrix.cols);
    int64_t sets = target->matrix.rows / ceil_div(taps, folds) *
                   (target->matrix.cols / ceil_div(rows, strips));
    int64_t depth = ceil_div(sizes[ROLE_K], taps) * folds;
    int64_t groups = ceil_div(sizes[ROLE_N], CELL_FILTERS), abreast = min_i64(sets, groups);
    return (RowLayout){
        (double)sets,
        (double)strips,
        (double)ceil_div(sizes[ROLE_M], rows),
        (double)depth,
        ceil((double)sizes[ROLE_BATCH] * (double)sizes[ROLE_N] / (double)target->matrix.count),
        {(window.rows ? window.distinct : 1) * (double)ceil_div(groups, abreast), 1,
         (double)ceil_div(depth, sets / abreast * CELL_INPUTS)}};
}

static bool is_empty(const int64_t *sizes)
{
    return !sizes[ROLE_BATCH] || !sizes[ROLE_M] || !sizes[ROLE_N] || !sizes[ROLE_K];
}

/* As under ws, an array takes in an element of a for each row, and one of b for each column. */
static UnitCycles row_stationary_cycles(const Target *target, const TargetFormat *format,
                                        const int64_t *sizes, ArrayWindow window)
{
    RowLayout layout = lay_out_rows(target, sizes, window);
    double rows = (double)target->matrix.rows, cols = (double)target->matrix.cols;
    double inputs = layout.passes.a * (double)sizes[ROLE_M] * (double)sizes[ROLE_K] *
                    (double)ceil_div(sizes[ROLE_BATCH], target->matrix.count);
    double work = ceil(layout.filters * layout.depth / layout.sets) * layout.strips * layout.length;
    double stream = max_f64(1, max_f64(work, inputs / rows) / format->rate);
    double preload = ceil(layout.filters * (double)sizes[ROLE_K] / cols) / target->matrix.feed;
    double crossing = rows + cols - 2;
    if (target->matrix.preload == PRELOAD_SERIAL)
        return (UnitCycles){preload + stream + crossing, preload + stream + crossing};
    return (UnitCycles){max_f64(preload, stream), max_f64(preload, stream) + crossing};
}

/* A core's arrays work on one instruction together, and never on the same sum, whose order the ISA
 * fixes. They form teams, which take the tiles of results in turn. The arrays of a team each
 * preload the same tile and stream a share of its vectors. The best size of team is taken. */
UnitCycles systolic_matrix_cycles(const Target *target, const TargetFormat *format,
                                  const int64_t sizes[ROLE_COUNT], ArrayWindow window)
{
    if (is_empty(sizes))
        return (UnitCycles){0};
    if (target->matrix.dataflow == DATAFLOW_RS)
        return row_stationary_cycles(target, format, sizes, window);
    const Mapping *mapping = &mappings[target->matrix.dataflow];
    double down = (double)ceil_div(sizes[mapping->along_rows], target->matrix.rows);
    double across = (double)sizes[ROLE_BATCH] *
                    (double)ceil_div(sizes[mapping->along_cols], target->matrix.cols);
    int64_t arrays = target->matrix.count, streamed = sizes[mapping->streamed];
    if (mapping->streamed == ROLE_K)
        return array_cycles(target, format, ceil(down * across / (double)arrays), streamed);
    UnitCycles best = {INFINITY, INFINITY};
    for (int64_t teams = arrays; teams > 0;) {
        int64_t members = arrays / teams;
        UnitCycles cycles = array_cycles(target, format, down * ceil(across / (double)teams),
                                         ceil_div(streamed, members));
        if (cycles.occupied < best.occupied)
            best = cycles;
        teams = arrays / (members + 1);
    }
    return best;
}

/* A tensor is gone over once for each tile along the role that it lacks. */
ArrayPasses systolic_matrix_passes(const Target *target, const int64_t sizes[ROLE_COUNT],
                                   ArrayWindow window)
{
    if (is_empty(sizes))
        return (ArrayPasses){0, 0, sizes[ROLE_K] > 0};
    if (target->matrix.dataflow == DATAFLOW_RS)
        return lay_out_rows(target, sizes, window).passes;
    const Mapping *mapping = &mappings[target->matrix.dataflow];
    double tiles[ROLE_COUNT] = {1, 1, 1, 1};
    tiles[mapping->along_rows] = (double)ceil_div(sizes[mapping->along_rows], target->matrix.rows);
    tiles[mapping->along_cols] = (double)ceil_div(sizes[mapping->along_cols], target->matrix.cols);
    return (ArrayPasses){tiles[ROLE_N], tiles[ROLE_M], tiles[ROLE_K]};
}

double systolic_copy_cycles(const Target *target, int64_t elements)
{
    return cost_vector_cycles(target, elements, false);
}

double systolic_port_cycles(const Target *target, DType dtype, int64_t elements)
{
    double bytes = (double)elements * (double)dtype_size(dtype);
    return min_f64(systolic_copy_cycles(target, elements),
                   bytes / cost_dram_bytes_per_cycle(target));
}
