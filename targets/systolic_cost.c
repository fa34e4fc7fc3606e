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

/* A tile on its own is preloaded a row a cycle, streams its vectors, and ends when the last has
 * crossed the array; a ragged tile costs as much as a full one. With serial preload that is
 * SCALE-Sim's model. With overlapped preload a tile follows the one before as soon as that has
 * streamed and the held values have been exchanged, which also takes a cycle a row. */
UnitCycles systolic_matrix_cycles(const Target *target, const TargetFormat *format,
                                  const int64_t sizes[ROLE_COUNT])
{
    const Mapping *mapping = &mappings[target->matrix.dataflow];
    int64_t rows = target->matrix.rows, cols = target->matrix.cols;
    double tiles = (double)sizes[ROLE_BATCH] * (double)ceil_div(sizes[mapping->along_rows], rows) *
                   (double)ceil_div(sizes[mapping->along_cols], cols);
    if (tiles == 0 || sizes[mapping->streamed] == 0)
        return (UnitCycles){0};
    double stream = fmax(1, (double)sizes[mapping->streamed] / format->rate);
    double alone = stream + (double)((mapping->holds_operand ? rows : 0) + rows + cols - 2);
    double interval = target->matrix.preload == PRELOAD_SERIAL ? alone : fmax(stream, (double)rows);
    double occupied = tiles * interval;
    return (UnitCycles){occupied, occupied + (alone - interval)};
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
