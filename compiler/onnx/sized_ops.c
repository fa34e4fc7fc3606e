/* What each op of the IR does to sizes that vary. A rule makes its operands' padding agree, masks
 * what the op would read of it, and notes the sizes of the result. */
#include "compiler/onnx/compose.h"
#include "compiler/onnx/sized.h"

/* A node that is being emitted, with inputs that may be replaced. */
typedef struct {
    IrBuilder *b, plain;
    IrNode node;
    IrValue *inputs;
    SizedDims dims; /* of the result */
} Op;

static IrValue refuse(const Op *op, const char *what)
{
    return onnx_unsupported(op->b, "it would need %s along an axis whose size varies", what);
}

static IrValue finish(Op *op)
{
    return sized_remember(op->b, ir_emit(&op->plain, &op->node), (SizeNote){.dims = op->dims});
}

static const SizedDim *dim_of(const Op *op, int input, int axis)
{
    return sized_note(op->b, op->inputs[input])->dims.at[axis];
}

static int first_attribute(const Op *op, int index)
{
    IrInts list = op->node.attributes[index];
    return list.count && list.items[0] >= 0 && list.items[0] < MAX_RANK ? (int)list.items[0] : 0;
}

static void compact(Op *op, int input, int axis)
{
    op->inputs[input] = sized_compact(op->b, op->inputs[input], axis);
}

static bool lie_alike(const SizedDim *x, const SizedDim *y)
{
    bool are_alike = x && y && x->count == y->count;
    for (int i = 0; are_alike && i < x->count; i++)
        are_alike = x->parts[i].step == y->parts[i].step && x->parts[i].room == y->parts[i].room &&
                    size_equal(x->parts[i].size, y->parts[i].size);
    return are_alike;
}

/* Of two sizes that the model takes to be equal, the one that is known sooner. */
static Size equate(IrBuilder *b, Size x, Size y)
{
    if (size_is_derived(b, x) && size_is_derived(b, y))
        size_require(b, size_apply(b, IR_SUB, x, y), (SizeRange){0, 0});
    return size_is_derived(b, y) && !size_is_derived(b, x) ? y : x;
}

/* Gives a dimension of some inputs one size and one room: `axis` of the first, and `other` of the
 * rest. A size of 1 repeats. A fixed one that has the same room is taken for padded, since that is
 * what a lowering makes to go with an operand. */
static const SizedDim *align(Op *op, int first, int end, int axis, int other)
{
    const SizedDim *found = NULL;
    int64_t room = INT64_MAX, fixed = -1;
    bool agree = true;
    Size size = {0};
    for (int i = first; i < end; i++) {
        int d = i == first ? axis : other;
        int64_t own = ir_dim(op->b, op->inputs[i], d);
        const SizedDim *dim = dim_of(op, i, d);
        if (!dim) {
            fixed = own == 1 ? fixed : own;
            continue;
        }
        agree &= !found || (lie_alike(found, dim) && own == room);
        size = found ? equate(op->b, size, sized_size(op->b, op->inputs[i], d))
                     : sized_size(op->b, op->inputs[i], d);
        found = found ? found : dim;
        room = min_i64(room, own);
    }
    if (!found || (agree && (fixed < 0 || (fixed == room && found->parts[0].room == room))))
        return found;
    if (fixed >= 0 && fixed != room) {
        size_require(op->b, size, (SizeRange){fixed, fixed});
        size = size_number(fixed);
    }
    for (int i = first; i < end; i++) {
        int d = i == first ? axis : other;
        if (dim_of(op, i, d)) {
            compact(op, i, d);
            op->inputs[i] = sized_refit(op->b, op->inputs[i], d, size, room);
            found = dim_of(op, i, d);
        }
    }
    return found;
}

/* All dimensions of the first `count` inputs, but for the `spared` ones. */
static void align_all(Op *op, int count, uint32_t spared)
{
    for (int d = 0; d < MAX_RANK; d++)
        op->dims.at[d] = spared >> d & 1 ? NULL : align(op, 0, count, d, d);
}

static void mask(Op *op, int input, IrOp fold, uint32_t axes, SizedDims dims)
{
    for (int d = 0; d < MAX_RANK; d++) {
        if (axes >> d & 1)
            op->inputs[input] = sized_mask(op->b, fold, op->inputs[input], d, dims.at[d]);
    }
}

/* Views. */

static IrValue emit_reshape(Op *op)
{
    return sized_regroup(op->b, op->inputs[0], &op->node.type.shape, &op->dims)
               ? finish(op)
               : refuse(op, "blocks");
}

static IrValue emit_transpose(Op *op)
{
    IrInts order = op->node.attributes[0];
    for (int d = 0; d < order.count; d++)
        op->dims.at[d] = dim_of(op, 0, (int)(order.items[d] & (MAX_RANK - 1)));
    return finish(op);
}

static IrValue emit_slice(Op *op)
{
    IrBuilder *b = op->b;
    for (int d = 0; d < op->node.type.shape.rank; d++) {
        int64_t start = op->node.attributes[IR_SLICE_STARTS].items[d];
        int64_t step = op->node.attributes[IR_SLICE_STEPS].items[d];
        int64_t count = op->node.type.shape.dims[d];
        if (!op->dims.at[d] || (step == 1 && count == ir_dim(b, op->inputs[0], d)))
            continue;
        if (step < 0)
            return refuse(op, "a reversal");
        compact(op, 0, d);
        Size size = size_with(b, IR_ADD, sized_size(b, op->inputs[0], d), step - 1 - start);
        size = size_with(b, IR_DIV, size_with(b, IR_MAX, size, 0), step);
        size = size_with(b, IR_MIN, size, count);
        op->dims.at[d] = count < 2 || size_equal(size, size_number(count))
                             ? NULL
                             : sized_compact_dim(b, size, count);
    }
    return finish(op);
}

static IrValue emit_pad(Op *op)
{
    IrBuilder *b = op->b;
    Scalar fill;
    ir_is_uniform(b, op->inputs[1], &fill);
    for (int d = 0; d < ir_rank(b, op->inputs[0]); d++) {
        int64_t added = op->node.attributes[IR_PAD_BEFORE].items[d] +
                        op->node.attributes[IR_PAD_AFTER].items[d];
        if (!op->dims.at[d] || !added)
            continue;
        compact(op, 0, d);
        IrValue x = op->inputs[0];
        Size size = sized_size(b, x, d);
        if (op->node.attributes[IR_PAD_AFTER].items[d])
            op->inputs[0] =
                sized_label(b, ir_fill_from(&op->plain, x, d, size_value(b, size), fill),
                            sized_note(b, x)->dims);
        op->dims.at[d] =
            sized_compact_dim(b, size_with(b, IR_ADD, size, added), ir_dim(b, x, d) + added);
    }
    return finish(op);
}

/* Puts `part` straight after what counts of `x`. */
static IrValue append(Op *op, IrValue x, Size size, IrValue part, int axis)
{
    IrBuilder *b = op->b, *plain = &op->plain;
    int64_t room = ir_dim(b, x, axis);
    if (size_equal(size, size_number(room)))
        return ir_concat(plain, (IrValue[]){x, part}, 2, axis);
    size_require(b, size, (SizeRange){0, room});
    int64_t start = size_length(b, size), count = size_length(b, sized_size(b, part, axis));
    x = onnx_fit_axis(plain, x, axis, room + ir_dim(b, part, axis), 0);
    if (start < 0)
        return ir_place_from(plain, x, part, axis, size_value(b, size));
    return ir_emit(plain,
                   &(IrNode){IR_UPDATE, .input_count = 2, .inputs = (IrValue[]){x, part},
                             .attributes = {IR_INTS(axis), {1, &start}, {count >= 0, &count}}});
}

static IrValue emit_concat(Op *op)
{
    IrBuilder *b = op->b;
    int axis = first_attribute(op, 0), count = op->node.input_count;
    align_all(op, count, 1u << axis);
    bool varies = false;
    for (int i = 0; i < count; i++) {
        compact(op, i, axis);
        varies |= dim_of(op, i, axis) != NULL;
    }
    if (!varies)
        return finish(op);
    IrValue x = op->inputs[0];
    Size size = sized_size(b, x, axis);
    for (int i = 1; i < count && !onnx_failed(b); i++) {
        x = ir_dim(b, op->inputs[i], axis) ? append(op, x, size, op->inputs[i], axis) : x;
        size = size_apply(b, IR_ADD, size, sized_size(b, op->inputs[i], axis));
    }
    op->dims.at[axis] = sized_compact_dim(b, size, ir_dim(b, x, axis));
    return sized_label(b, x, op->dims);
}

/* Sums. */

static IrValue emit_matmul(Op *op)
{
    int last = (int)max_i64(ir_rank(op->b, op->inputs[0]) - 1, 1);
    align_all(op, 2, 3u << (last - 1));
    const SizedDim *inner = align(op, 0, 2, last, last - 1);
    op->dims.at[last - 1] = dim_of(op, 0, last - 1);
    op->dims.at[last] = dim_of(op, 1, last);
    if (inner && op->node.input_count > 2)
        return refuse(op, "blocks");
    for (int i = 0; i < 2; i++)
        op->inputs[i] = sized_mask(op->b, IR_ADD, op->inputs[i], last - i, inner);
    return finish(op);
}

static IrValue emit_reduce(Op *op)
{
    uint32_t axes = ir_axis_mask(op->node.attributes[IR_REDUCE_AXES]);
    mask(op, 0, (IrOp)op->node.attributes[IR_REDUCE_OP].items[0], axes, op->dims);
    for (int d = 0; d < MAX_RANK; d++)
        op->dims.at[d] = axes >> d & 1 ? NULL : op->dims.at[d];
    return finish(op);
}

/* The sort is stable, so the padding comes after all that equals it. */
static IrValue emit_sort(Op *op)
{
    int axis = first_attribute(op, IR_SORT_AXIS);
    compact(op, 0, axis);
    const SizedDim *dim = dim_of(op, 0, axis);
    bool is_whole = op->node.type.shape.dims[axis] == ir_dim(op->b, op->inputs[0], axis);
    op->inputs[0] = sized_mask(op->b, first_attribute(op, IR_SORT_DESCENDING) ? IR_MAX : IR_MIN,
                               op->inputs[0], axis, dim);
    op->dims.at[axis] = is_whole ? dim : NULL;
    return finish(op);
}

/* Lookups. */

/* Makes them count from the size, and not from the room. One that is out of range becomes `beyond`,
 * so that it still fails. */
static void wrap_indices(Op *op, int axis, int64_t beyond)
{
    IrBuilder *b = op->b;
    IrValue size = size_value(b, sized_size(b, op->inputs[0], axis));
    IrValue indices = ir_cast(b, op->inputs[1], DTYPE_I64);
    IrValue is_negative = ir_binary_number(b, IR_LT, indices, 0);
    indices = ir_select(b, is_negative, ir_binary(b, IR_ADD, indices, size), indices);
    IrValue is_within = ir_binary(b, IR_LT, indices, size);
    is_within =
        ir_binary(b, IR_AND, is_within, ir_binary(b, IR_LE, ir_number(b, DTYPE_I64, 0), indices));
    op->inputs[1] = onnx_keep_where(b, is_within, indices, (double)beyond);
}

static IrValue emit_gather(Op *op)
{
    int axis = first_attribute(op, 0);
    compact(op, 0, axis);
    align_all(op, 2, 1u << axis);
    const SizedDim *rows = dim_of(op, 0, axis);
    if (rows)
        wrap_indices(op, axis, ir_dim(op->b, op->inputs[0], axis));
    op->dims.at[axis] = dim_of(op, 1, axis);
    mask(op, 1, IR_ADD, ~0u, sized_note(op->b, op->inputs[1])->dims);
    /* That tells how much of the table is needed. */
    if (rows && size_is_derived(op->b, rows->parts[0].size) &&
        !dtype_is_storage(ir_dtype(op->b, op->inputs[0])))
        op->inputs[0] = sized_mask(op->b, IR_MAX, op->inputs[0], axis, rows);
    return finish(op);
}

/* Updates that are padding go to a spare row. */
static IrValue emit_scatter(Op *op)
{
    IrBuilder *b = op->b, *plain = &op->plain;
    int axis = first_attribute(op, IR_FOLD_AXIS);
    compact(op, 0, axis);
    align_all(op, 3, 1u << axis);
    const SizedDim *updates = align(op, 1, 3, axis, axis);
    int64_t room = ir_dim(b, op->inputs[0], axis);
    op->dims.at[axis] = dim_of(op, 0, axis);
    wrap_indices(op, axis, room + 1);
    IrValue distances = ir_binary_number(b, IR_SUB, op->inputs[1], (double)room);
    SizedDims dims = sized_note(b, distances)->dims;
    dims.at[axis] = updates;
    op->inputs[1] = distances;
    mask(op, 1, IR_ADD, ~0u, dims);
    op->inputs[1] = ir_binary_number(plain, IR_ADD, op->inputs[1], (double)room);
    op->inputs[0] = onnx_fit_axis(plain, op->inputs[0], axis, room + 1, 0);
    return sized_label(b, ir_slice_axis(plain, ir_emit(plain, &op->node), axis, 0, room, 1),
                       op->dims);
}

static IrValue emit_sized(Op *op)
{
    const IrInts *lists = op->node.attributes;
    uint32_t axes = sized_axes(op->b, op->inputs[0]);
    switch (op->node.op) {
    case IR_RESHAPE: return emit_reshape(op);
    case IR_TRANSPOSE: return emit_transpose(op);
    case IR_SLICE: return emit_slice(op);
    case IR_BROADCAST: return finish(op);
    case IR_PAD: return emit_pad(op);
    case IR_WINDOW: return axes & ir_axis_mask(lists[0]) ? refuse(op, "a window") : finish(op);
    case IR_CONCAT: return emit_concat(op);
    case IR_MATMUL: return emit_matmul(op);
    case IR_CONV:
        return axes > 1 || sized_axes(op->b, op->inputs[1]) ? refuse(op, "a window") : finish(op);
    case IR_REDUCE: return emit_reduce(op);
    case IR_GATHER: return emit_gather(op);
    case IR_SCATTER: return emit_scatter(op);
    case IR_SCAN:
        compact(op, 0, first_attribute(op, IR_FOLD_AXIS));
        op->dims = sized_note(op->b, op->inputs[0])->dims;
        return finish(op);
    case IR_SORT: return emit_sort(op);
    case IR_SOFTMAX: mask(op, 0, IR_MAX, ir_axis_mask(lists[0]), op->dims); return finish(op);
    case IR_NORM: return axes & ir_axis_mask(lists[0]) ? refuse(op, "a norm") : finish(op);
    default: break;
    }
    if (!ir_has_trait(&op->node, IR_ELEMENTWISE))
        return onnx_unsupported(op->b,
                                "a tensor whose size varies cannot cross the edge of a loop, or of "
                                "a branch that data chooses");
    align_all(op, op->node.input_count, 0);
    return finish(op);
}

IrValue sized_emit(IrBuilder *b, const IrNode *node)
{
    Op op = {b, sizes_ignored(b), *node};
    bool varies = false;
    for (int i = 0; i < node->input_count; i++)
        varies |= sized_axes(b, node->inputs[i]) != 0;
    if (!varies)
        return sized_follow_arithmetic(b, ir_emit(&op.plain, node));
    op.node.inputs = op.inputs =
        arena_copy(sizes_of(b)->arena, node->inputs, (size_t)node->input_count, sizeof(IrValue));
    if (!op.inputs)
        return ir_no_memory(b);
    op.dims = sized_note(b, node->inputs[0])->dims;
    return emit_sized(&op);
}
