/* The shape of a block's results decides its warps, the waves and what is lost at ragged edges, and
 * the estimate is often level across shapes whose times differ. So this explores outwards from the
 * best tiling, cheapest first, and keeps one tiling for each shape. */
#include "passes/simt/simt.h"

enum { MOST_SHAPES = 24, EXPLORED_SHAPES = 12, SQUARED_SHAPES = 4 };

typedef struct {
    const Kernel *kernel;
    int count;
    RankedTiling tilings[MOST_SHAPES];
    bool is_explored[MOST_SHAPES];
} Shapes;

static bool has_same_results(const Kernel *kernel, const Tiling *a, const Tiling *b)
{
    for (int axis = 0; axis < kernel->nest.rank; axis++) {
        if (!axes_have(kernel->reduced, axis) && a->sizes[axis] != b->sizes[axis])
            return false;
    }
    return true;
}

/* A tiling competes with the one of its shape, or once there is no room with the costliest. */
static void add_tiling(void *context, const RankedTiling *ranked)
{
    Shapes *s = context;
    int place = 0, worst = 0;
    for (; place < s->count &&
           !has_same_results(s->kernel, &s->tilings[place].tiling, &ranked->tiling);
         place++)
        worst = s->tilings[place].cost > s->tilings[worst].cost ? place : worst;
    place = place < MOST_SHAPES ? place : worst;
    if (place < s->count && ranked->cost >= s->tilings[place].cost)
        return;
    s->count += place == s->count;
    s->tilings[place] = *ranked;
    s->is_explored[place] = false;
}

/* The search fills an image's rows first. A patch with shorter rows, and more of them, has less of
 * a halo to load. */
static void add_squarer_patches(Shapes *s, const Tiling *tiling, const TileSpace *space)
{
    const Kernel *kernel = s->kernel;
    for (int inner = 1; inner < kernel->nest.rank && kernel->contraction >= 0; inner++) {
        int outer = inner - 1;
        if (axes_have(kernel->reduced, inner) || kernel->pin.sizes[inner] ||
            kernel->pin.sizes[outer] || kernel_axis_role(kernel, inner) == ROLE_BATCH ||
            kernel_axis_role(kernel, inner) != kernel_axis_role(kernel, outer))
            continue;
        Tiling patch = *tiling;
        int64_t points = tiling->sizes[inner] * tiling->sizes[outer];
        for (int64_t row = 8; row < tiling->sizes[inner]; row *= 2) {
            patch.sizes[inner] = row;
            patch.sizes[outer] = min_i64(points / row, kernel->nest.dims[outer]);
            tiling_neighbours(space, &patch, add_tiling, s);
        }
    }
}

void simt_offer_shapes(Finalists *finalists, const RankedTiling *best, const TileSpace *space)
{
    Shapes s = {space->kernel, 1, {*best}};
    for (int round = 0; round < EXPLORED_SHAPES; round++) {
        int next = -1;
        for (int i = 0; i < s.count; i++) {
            if (!s.is_explored[i] && (next < 0 || s.tilings[i].cost < s.tilings[next].cost))
                next = i;
        }
        if (next < 0)
            break;
        Tiling centre = s.tilings[next].tiling;
        s.is_explored[next] = true;
        tiling_neighbours(space, &centre, add_tiling, &s);
        if (round < SQUARED_SHAPES)
            add_squarer_patches(&s, &centre, space);
    }
    for (int i = 0; i < s.count; i++)
        finalists_offer_whole(finalists, &s.tilings[i], space);
}
