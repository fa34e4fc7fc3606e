/* The systolic family's costs in closed form. docs/targets.md states them for users, with what
 * they leave out. */
#include "targets/systolic_cost.h"

#include <math.h>

/* How a dataflow lays a product on the array. */
typedef struct {
    ContractionRole along_rows, along_cols, streamed;
    bool holds_operand; /* otherwise it holds results, which start at zero without a preload */
} Mapping;

static const Mapping mappings[] = {
    [DATAFLOW_WS] = {ROLE_K, ROLE_N, ROLE_M, true},
    [DATAFLOW_OS] = {ROLE_M, ROLE_N, ROLE_K, false},
    [DATAFLOW_IS] = {ROLE_K, ROLE_M, ROLE_N, true},
};

/* One array's time for `tiles` tiles, through each of which `streamed` vectors pass.
 *
 * A tile on its own is preloaded a row a cycle, streams its vectors, and ends when the last has
 * crossed the array; a ragged tile costs as much as a full one. With serial preload that is
 * SCALE-Sim's model. With overlapped preload a tile follows the one before as soon as that has
 * streamed and the held values have been exchanged, which also takes a cycle a row. */
static UnitCycles array_cycles(const Target *target, const TargetFormat *format, double tiles,
                               int64_t streamed)
{
    int64_t rows = target->matrix.rows, cols = target->matrix.cols;
    int64_t preload = mappings[target->matrix.dataflow].holds_operand ? rows : 0;
    double stream = fmax(1, (double)streamed / format->rate);
    double alone = stream + (double)(preload + rows + cols - 2);
    double interval = target->matrix.preload == PRELOAD_SERIAL ? alone : fmax(stream, (double)rows);
    double occupied = tiles * interval;
    return (UnitCycles){occupied, occupied + (alone - interval)};
}

/* A core's arrays work on one instruction together, and never on the same sum, whose order the ISA
 * fixes. They form teams, which take the tiles of results in turn. The arrays of a team each
 * preload the same tile and stream a share of its vectors. The best size of team is taken. */
UnitCycles systolic_matrix_cycles(const Target *target, const TargetFormat *format,
                                  const int64_t sizes[ROLE_COUNT])
{
    const Mapping *mapping = &mappings[target->matrix.dataflow];
    double down = (double)ceil_div(sizes[mapping->along_rows], target->matrix.rows);
    double across = (double)sizes[ROLE_BATCH] *
                    (double)ceil_div(sizes[mapping->along_cols], target->matrix.cols);
    int64_t arrays = target->matrix.count, streamed = sizes[mapping->streamed];
    if (down * across == 0 || streamed == 0)
        return (UnitCycles){0};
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

double systolic_copy_cycles(const Target *target, int64_t elements)
{
    return cost_vector_cycles(target, elements, false);
}

double systolic_port_cycles(const Target *target, DType dtype, int64_t elements)
{
    double bytes = (double)elements * (double)dtype_size(dtype);
    return fmin(systolic_copy_cycles(target, elements), bytes / cost_dram_bytes_per_cycle(target));
}
