/* Boxes of cores, and their names in messages. */
#include "runtime/wafer/cores.h"

#include <inttypes.h>

CoreBox box_of_grid(const CoreGrid *grid)
{
    CoreBox box = {0};
    for (int d = 0; d < GRID_RANK; d++)
        box.high[d] = d < grid->rank ? grid->counts[d] : 1;
    return box;
}

int64_t box_overlap(const CoreBox *a, const CoreBox *b)
{
    int64_t cores = 1;
    for (int d = 0; d < GRID_RANK; d++)
        cores *= max_i64(min_i64(a->high[d], b->high[d]) - max_i64(a->low[d], b->low[d]), 0);
    return cores;
}

int64_t box_cores(const CoreBox *box)
{
    return box_overlap(box, box);
}

uint32_t box_wide_dims(const CoreBox *box)
{
    uint32_t dims = 0;
    for (int d = 0; d < GRID_RANK; d++)
        dims |= (uint32_t)(box_size(box, d) > 1) << d;
    return dims;
}

void print_core(Text *text, CorePlace core)
{
    text_format(text, "core (%d, %d)", core.x, core.y);
}

void print_cores(Text *text, const CoreGrid *grid, const CoreBox *box)
{
    CoreBox shown = box_cores(box) ? *box : box_of_grid(grid);
    int corner[GRID_RANK];
    for (int d = 0; d < GRID_RANK; d++)
        corner[d] = shown.high[d] - 1;
    CorePlace first = grid_core_at(grid, shown.low);
    CorePlace last = grid_core_at(grid, corner);
    if (box_cores(&shown) == 1)
        print_core(text, first);
    else
        text_format(text, "the %" PRId64 " cores from (%d, %d) to (%d, %d)", box_cores(&shown),
                    first.x, first.y, last.x, last.y);
}

void print_grid(Text *text, const CoreGrid *grid)
{
    print_cores(text, grid, &(CoreBox){0});
}
