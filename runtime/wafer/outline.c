/* An address or a stride is split into the outer outline's indices, the largest stride first. One
 * tensor then lies within another if no index leaves its range. That misses some that do, such as a
 * matrix read as one row, and those take the slower way of contents.c. */
#include "runtime/wafer/outline.h"

/* Grows `patch` by `other` if the two make one box. */
static bool join(Patch *patch, const Patch *other)
{
    CoreBox hull;
    for (int d = 0; d < GRID_RANK; d++) {
        hull.low[d] = (int)min_i64(patch->box.low[d], other->box.low[d]);
        hull.high[d] = (int)max_i64(patch->box.high[d], other->box.high[d]);
    }
    bool joins = box_cores(&hull) == box_cores(&patch->box) + box_cores(&other->box) &&
                 shape_equal(&patch->shape, &other->shape);
    patch->box = joins ? hull : patch->box;
    return joins;
}

static bool add_patch(Outline *outline, Patch patch)
{
    for (int i = outline->patch_count - 1; i >= 0; i--) {
        if (join(&patch, &outline->patches[i])) {
            outline->patches[i] = outline->patches[--outline->patch_count];
            i = outline->patch_count;
        }
    }
    if (outline->patch_count == OUTLINE_MAX_PATCHES)
        return false;
    outline->patches[outline->patch_count++] = patch;
    return true;
}

bool outline_of_tensor(Outline *outline, const Order *order, int tensor)
{
    const OrderTensor *source = &order->tensors[tensor];
    outline->dtype = source->dtype;
    outline->address = source->address.first;
    outline->most = source->most;
    outline->patch_count = 0;
    memcpy(outline->strides, source->strides, sizeof outline->strides);
    for (int p = 0; p < order->piece_count && !source->dims; p++) {
        Patch patch = {order->pieces[p].box, piece_reach(order, &order->pieces[p], tensor)};
        if (shape_elements(&patch.shape) > 0 && !add_patch(outline, patch))
            return false;
    }
    return !source->dims;
}

/* `order` has the dimensions in which an outline moves, by falling stride. */
typedef struct {
    const Outline *outline;
    int count, order[MAX_RANK];
} Radix;

static Radix radix_of(const Outline *outline)
{
    Radix radix = {outline};
    for (int d = 0; d < outline->most.rank; d++) {
        if (outline->most.dims[d] < 2)
            continue;
        int at = radix.count++;
        for (; at && abs_i64(outline->strides[radix.order[at - 1]]) < abs_i64(outline->strides[d]);
             at--)
            radix.order[at] = radix.order[at - 1];
        radix.order[at] = d;
    }
    return radix;
}

static bool split(const Radix *radix, int64_t elements, int64_t *indices)
{
    memset(indices, 0, (size_t)radix->outline->most.rank * sizeof *indices);
    for (int i = 0; i < radix->count && elements; i++) {
        int64_t stride = radix->outline->strides[radix->order[i]];
        indices[radix->order[i]] = elements / stride;
        elements %= stride;
    }
    return elements == 0;
}

static bool holds_patch(const Outline *outer, const Patch *patch, const Embedding *embedding)
{
    int64_t highest[MAX_RANK], cores = 0;
    for (int j = 0; j < outer->most.rank; j++) {
        int64_t lowest = highest[j] = embedding->first[j];
        for (int d = 0; d < patch->shape.rank; d++) {
            int64_t reach = (patch->shape.dims[d] - 1) * embedding->steps[d][j];
            *(reach < 0 ? &lowest : &highest[j]) += reach;
        }
        if (lowest < 0)
            return false;
    }
    for (const Patch *held = outer->patches; held < outer->patches + outer->patch_count; held++) {
        bool is_large_enough = true;
        for (int j = 0; j < outer->most.rank; j++)
            is_large_enough &= highest[j] < held->shape.dims[j];
        cores += is_large_enough ? box_overlap(&held->box, &patch->box) : 0;
    }
    return cores == box_cores(&patch->box);
}

bool outline_holds(const Outline *outer, const Outline *inner, Embedding *embedding)
{
    Radix radix = radix_of(outer);
    int64_t distance = inner->address - outer->address, size = dtype_size(outer->dtype);
    bool holds = inner->dtype == outer->dtype && distance % size == 0 &&
                 split(&radix, distance / size, embedding->first);
    for (int d = 0; d < inner->most.rank && holds; d++)
        holds = split(&radix, inner->most.dims[d] > 1 ? inner->strides[d] : 0, embedding->steps[d]);
    for (int p = 0; p < inner->patch_count && holds; p++)
        holds = holds_patch(outer, &inner->patches[p], embedding);
    return holds;
}
