/* Order does not matter to a footprint, so dimensions are turned upwards, sorted by stride and
 * merged. A broadcast dimension vanishes, and a window's dimension only lengthens the image's. */
#include "runtime/footprint.h"

#include <string.h>

typedef struct {
    int64_t count, step;
} Axis;

/* Gives the dimensions that move, by ascending step, and lowers the address to the first byte. */
static int sort_axes(Footprint *footprint, const View *view, const Shape *shape, Axis *axes)
{
    int count = 0;
    for (int d = 0; d < shape->rank; d++) {
        if (shape->dims[d] == 1)
            continue;
        int64_t step = view->strides[d] * dtype_size(view->dtype);
        if (step == 0) {
            footprint->has_repeats = true;
            continue;
        }
        footprint->address += min_i64(step, 0) * (shape->dims[d] - 1);
        int at = count++;
        for (; at > 0 && axes[at - 1].step > abs_i64(step); at--)
            axes[at] = axes[at - 1];
        axes[at] = (Axis){shape->dims[d], abs_i64(step)};
    }
    return count;
}

/* Lengthens `line` by `axis`, if that only steps along it without leaving a gap. */
static bool absorb(Footprint *footprint, Axis *line, Axis axis)
{
    int64_t length = line->count * line->step;
    if (axis.step > length || axis.step % line->step != 0)
        return false;
    footprint->has_repeats |= axis.step < length;
    line->count += (axis.count - 1) * (axis.step / line->step);
    return true;
}

void footprint_find(Footprint *footprint, int64_t address, const View *view, const Shape *shape)
{
    footprint->address = address;
    footprint->has_repeats = false;
    Axis axes[MAX_RANK], lines[1 + MAX_RANK];
    int count = sort_axes(footprint, view, shape, axes), last = 0;
    lines[0] = (Axis){dtype_size(view->dtype), 1}; /* the bytes of a run */
    for (int i = 0; i < count; i++)
        if (!absorb(footprint, &lines[last], axes[i]))
            lines[++last] = axes[i];
    footprint->run_bytes = lines[0].count;
    footprint->runs.rank = last;
    for (int d = 0; d < last; d++) {
        footprint->runs.dims[d] = lines[last - d].count;
        footprint->steps[d] = lines[last - d].step;
    }
}

int64_t footprint_end(const Footprint *footprint)
{
    int64_t end = footprint->address + footprint->run_bytes;
    for (int d = 0; d < footprint->runs.rank; d++)
        end += (footprint->runs.dims[d] - 1) * footprint->steps[d];
    return end;
}

bool footprints_step_alike(const Footprint *a, const Footprint *b)
{
    return shape_equal(&a->runs, &b->runs) &&
           memcmp(a->steps, b->steps, (size_t)a->runs.rank * sizeof *a->steps) == 0;
}
