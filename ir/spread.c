#include "ir/spread.h"

#include <string.h>

/* Beyond any machine, and small enough that no product below overflows. */
enum { MOST_THREADS = 1 << 16, MOST_VALUES = 1 << 12 };

const char *const spread_kind_names[] = {"none", "lanes", "fragments", NULL};

static bool is_power_of_two(int64_t number)
{
    return number > 0 && number <= MOST_THREADS && (number & (number - 1)) == 0;
}

static const char *lanes_problem(const Spread *spread)
{
    int64_t threads = 1;
    for (int d = 0; d < spread->shape.rank; d++) {
        if (!is_power_of_two(spread->threads[d]) || !is_power_of_two(spread->runs[d]) ||
            spread->runs[d] > spread->shape.dims[d])
            return "threads and runs are powers of two, and a run fits the shape";
        threads *= spread->threads[d];
        if (threads > MOST_THREADS)
            return "it has too many threads";
    }
    return NULL;
}

static const char *fragments_problem(const Spread *spread)
{
    for (int side = 0, dim = 0; side < SIDE_COUNT; side++) {
        if (spread->ranks[side] < 0 || spread->ranks[side] > spread->shape.rank - dim)
            return "the rows and columns have more dimensions than the shape";
        if (spread->warps[side] < 1 || spread->warps[side] > MOST_VALUES ||
            spread->fragment[side] < 1 || spread->fragment[side] > MOST_VALUES)
            return "the warps or the fragment have an impossible size";
        int64_t length = 1;
        for (int i = 0; i < spread->ranks[side]; i++)
            length *= spread->shape.dims[dim++];
        if (length > spread->warps[side] * spread->fragment[side])
            return "the fragments do not cover the shape";
    }
    int64_t depth = 1;
    for (uint32_t dims = spread_sides(spread).depth; dims; dims &= dims - 1)
        depth *= spread->shape.dims[__builtin_ctz(dims)];
    for (int side = 0; side < SIDE_COUNT && spread_has_operands(spread); side++) {
        if (spread->depths[side] < 1 || spread->depths[side] > MOST_VALUES ||
            depth > spread->warps[!side] * spread->depths[side])
            return "the depths do not cover the summed dimensions, or are too large";
    }
    return NULL;
}

const char *spread_problem(const Spread *spread)
{
    if (spread->kind == SPREAD_NONE)
        return NULL;
    bool is_sound = shape_is_valid(&spread->shape);
    for (int d = 0; d < spread->shape.rank && is_sound; d++)
        is_sound = spread->shape.dims[d] > 1;
    if (!is_sound)
        return "its shape has a size below 2, or is too large";
    return spread->kind == SPREAD_LANES ? lanes_problem(spread) : fragments_problem(spread);
}

MatrixDims spread_sides(const Spread *spread)
{
    uint32_t rows = (1u << spread->ranks[SIDE_ROWS]) - 1;
    uint32_t both = (1u << (spread->ranks[SIDE_ROWS] + spread->ranks[SIDE_COLUMNS])) - 1;
    return (MatrixDims){rows, both & ~rows, ((1u << spread->shape.rank) - 1) & ~both};
}

MatrixSide spread_operand(const Spread *spread, uint32_t dims)
{
    MatrixDims sides = spread_sides(spread);
    return !(dims & sides.depth) ? SIDE_COUNT : dims & sides.columns ? SIDE_COLUMNS : SIDE_ROWS;
}

void spread_fragment(const Spread *spread, MatrixSide operand, int64_t *sizes)
{
    memcpy(sizes, spread->fragment, sizeof spread->fragment);
    if (operand != SIDE_COUNT)
        sizes[!operand] = spread->depths[operand];
}

/* Fragments are never repeated. */
bool spread_holds(const Spread *spread, const Shape *shape)
{
    bool holds = spread->kind != SPREAD_NONE && shape->rank == spread->shape.rank;
    uint32_t dims = 0;
    for (int d = 0; d < shape->rank && holds; d++) {
        holds = shape->dims[d] == spread->shape.dims[d] || shape->dims[d] == 1;
        dims |= (uint32_t)(shape->dims[d] > 1) << d;
    }
    if (!holds || spread->kind == SPREAD_LANES)
        return holds;
    MatrixDims sides = spread_sides(spread);
    return dims == (sides.rows | sides.columns) ||
           (sides.depth && spread_has_operands(spread) &&
            (dims == (sides.rows | sides.depth) || dims == (sides.depth | sides.columns)));
}

int64_t spread_threads(const Spread *spread, int64_t warp)
{
    if (spread->kind == SPREAD_FRAGMENTS)
        return spread->warps[SIDE_ROWS] * spread->warps[SIDE_COLUMNS] * warp;
    return (int64_t)spread_thread_bits(spread, ~0u) + 1;
}

int64_t spread_values(const Spread *spread, uint32_t dims, int64_t warp)
{
    if (spread->kind == SPREAD_FRAGMENTS) {
        int64_t sizes[SIDE_COUNT];
        spread_fragment(spread, spread_operand(spread, dims), sizes);
        return ceil_div(sizes[SIDE_ROWS] * sizes[SIDE_COLUMNS], warp);
    }
    int64_t values = 1;
    for (int d = 0; d < spread->shape.rank; d++)
        values *= dims >> d & 1 ? spread_values_along(spread, d) : 1;
    return values;
}

uint32_t spread_thread_bits(const Spread *spread, uint32_t dims)
{
    uint32_t bits = 0, below = 1;
    for (int d = spread->shape.rank - 1; d >= 0; d--) {
        bits |= dims >> d & 1 ? below * (uint32_t)(spread->threads[d] - 1) : 0;
        below *= (uint32_t)spread->threads[d];
    }
    return bits;
}
