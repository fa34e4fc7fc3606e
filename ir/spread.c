#include "ir/spread.h"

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

/* Fragments are never repeated, and have none of the dimensions that are summed. */
bool spread_holds(const Spread *spread, const Shape *shape)
{
    bool holds = spread->kind != SPREAD_NONE && shape->rank == spread->shape.rank;
    int64_t matrix_rank = spread->ranks[SIDE_ROWS] + spread->ranks[SIDE_COLUMNS];
    for (int d = 0; d < shape->rank && holds; d++) {
        bool is_whole = shape->dims[d] == spread->shape.dims[d];
        holds = (is_whole || shape->dims[d] == 1) &&
                (spread->kind == SPREAD_LANES || is_whole == (d < matrix_rank));
    }
    return holds;
}

int64_t spread_threads(const Spread *spread, int64_t warp)
{
    if (spread->kind == SPREAD_FRAGMENTS)
        return spread->warps[SIDE_ROWS] * spread->warps[SIDE_COLUMNS] * warp;
    return (int64_t)spread_thread_bits(spread, ~0u) + 1;
}

int64_t spread_values(const Spread *spread, uint32_t dims, int64_t warp)
{
    if (spread->kind == SPREAD_FRAGMENTS)
        return ceil_div(spread->fragment[SIDE_ROWS] * spread->fragment[SIDE_COLUMNS], warp);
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
