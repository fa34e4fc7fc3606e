#include "passes/band.h"

#include "ir/factors.h"

/* The axis of `to` that is the same as one of `from`, with as many elements before it, or -1. */
static int axis_after_reshape(const Shape *from, int axis, const Shape *to)
{
    int64_t before = 1, other = 1;
    for (int d = 0; d < axis; d++)
        before *= from->dims[d];
    for (int d = 0; d < to->rank; other *= to->dims[d++]) {
        if (other == before && to->dims[d] == from->dims[axis])
            return d;
    }
    return -1;
}

static bool through_window(const IrNode *window, const Shape *input, Band *band)
{
    const IrInts *lists = window->attributes;
    for (int i = 0; i < lists[IR_WINDOW_AXES].count; i++) {
        if (lists[IR_WINDOW_AXES].items[i] != band->axis)
            continue;
        int64_t stride = lists[IR_WINDOW_STRIDES].items[i];
        int64_t reach = (lists[IR_WINDOW_SIZES].items[i] - 1) * lists[IR_WINDOW_DILATIONS].items[i];
        *band = (Band){band->axis, band->start * stride, (band->end - 1) * stride + reach + 1};
    }
    return band->axis < input->rank;
}

static bool through_view(const IrNode *view, const Shape *input, Band *band)
{
    int axis = band->axis;
    switch (view->op) {
    case IR_RESHAPE: return (band->axis = axis_after_reshape(&view->type.shape, axis, input)) >= 0;
    case IR_TRANSPOSE: band->axis = (int)view->attributes[0].items[axis]; return true;
    case IR_WINDOW: return through_window(view, input, band);
    case IR_BROADCAST: band->axis = input->dims[axis] == 1 ? BAND_WHOLE : axis; return true;
    case IR_SLICE: {
        int64_t first = view->attributes[IR_SLICE_STARTS].items[axis];
        int64_t step = view->attributes[IR_SLICE_STEPS].items[axis];
        *band = (Band){axis, first + band->start * step, first + (band->end - 1) * step + 1};
        return step > 0;
    }
    default: {
        int64_t before = view->attributes[IR_PAD_BEFORE].items[axis];
        *band = (Band){axis, max_i64(band->start - before, 0),
                       min_i64(band->end - before, input->dims[axis])};
        return band->start < band->end;
    }
    }
}

bool band_of_input(IrNode *const *nodes, const IrNode *node, Band band, int index, Band *input)
{
    const Shape *shape = &nodes[node->inputs[index]]->type.shape;
    int last = node->type.shape.rank - 1;
    *input = band;
    if (ir_has_trait(node, IR_VIEW) && index == 0)
        return through_view(node, shape, input);
    bool is_right_operand =
        node->op == IR_MATMUL && ir_input_side(node, index) && band.axis == last - 1;
    if (shape->rank == 0 || shape->dims[band.axis] == 1 || is_right_operand)
        input->axis = BAND_WHOLE;
    switch (node->op) {
    case IR_PAD: return true;
    case IR_MATMUL: return band.axis != last;
    case IR_CONCAT: return band.axis != node->attributes[0].items[0];
    case IR_REDUCE: return !(ir_axis_mask(node->attributes[IR_REDUCE_AXES]) >> band.axis & 1);
    default: return ir_has_trait(node, IR_ELEMENTWISE);
    }
}

static IrInts with_item(IrInts list, int index, int64_t item, int64_t *storage)
{
    memcpy(storage, list.items, (size_t)list.count * sizeof(int64_t));
    storage[index] = item;
    return (IrInts){list.count, storage};
}

/* Should the numbers grow too large, the old share is near enough. */
static IrInts useful_share(const IrNode *matmul, Band band, int64_t done, int64_t *storage)
{
    Share old = ir_useful_share(matmul);
    old = old.whole ? old : (Share){1, 1};
    int64_t length = band.end - band.start;
    if (done <= band.start || old.whole > MAX_ELEMENTS / length)
        return matmul->attributes[IR_MATMUL_USEFUL];
    storage[0] = max_i64(old.part * (band.end - done), 1);
    storage[1] = old.whole * length;
    return (IrInts){2, storage};
}

IrValue band_emit(IrBuilder *b, IrNode *const *nodes, const IrNode *node, Band band, int64_t done,
                  const IrValue *inputs)
{
    IrNode part = *node;
    IrInts *lists = part.attributes;
    int64_t storage[2][MAX_RANK];
    part.inputs = inputs;
    part.type.shape.dims[band.axis] = band.end - band.start;
    if (node->op == IR_SLICE)
        lists[IR_SLICE_STARTS] = with_item(lists[IR_SLICE_STARTS], band.axis, 0, storage[0]);
    if (node->op == IR_MATMUL)
        lists[IR_MATMUL_USEFUL] = useful_share(node, band, done, storage[0]);
    if (node->op == IR_PAD) {
        int64_t first = lists[IR_PAD_BEFORE].items[band.axis];
        int64_t end = first + nodes[node->inputs[0]]->type.shape.dims[band.axis];
        lists[IR_PAD_BEFORE] =
            with_item(lists[IR_PAD_BEFORE], band.axis, max_i64(first - band.start, 0), storage[0]);
        lists[IR_PAD_AFTER] =
            with_item(lists[IR_PAD_AFTER], band.axis, max_i64(band.end - end, 0), storage[1]);
    }
    b->origins = node->origins;
    return ir_emit(b, &part);
}
