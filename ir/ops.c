/* The builder's function for each op. */
#include "ir/builder.h"

/* Emits a node that has one input. */
static IrValue emit_on(IrBuilder *b, IrValue x, IrNode node)
{
    node.input_count = 1;
    node.inputs = &x;
    return ir_emit(b, &node);
}

static IrValue emit_on_pair(IrBuilder *b, IrValue x, IrValue y, IrNode node)
{
    node.input_count = 2;
    node.inputs = (IrValue[]){x, y};
    return ir_emit(b, &node);
}

static bool has_shape(const IrBuilder *b, IrValue x, const Shape *shape)
{
    return shape_equal(&ir_node(b, x)->type.shape, shape);
}

static bool check_axis(IrBuilder *b, IrValue x, int axis)
{
    if (axis < 0 || axis >= ir_rank(b, x))
        ir_fail(b, "axis %d is out of range for rank %d", axis, ir_rank(b, x));
    return !error_failed(b->error);
}

static IrInts list_axes(uint32_t mask, int64_t items[32])
{
    IrInts axes = {0, items};
    for (int d = 0; d < 32; d++) {
        if (mask >> d & 1)
            items[axes.count++] = d;
    }
    return axes;
}

IrValue ir_iota(IrBuilder *b, int64_t count)
{
    return ir_emit(b, &(IrNode){IR_IOTA, {DTYPE_I64, SHAPE(count)}});
}

IrValue ir_coordinate(IrBuilder *b, int64_t count, int axis, int rank)
{
    if (axis < 0 || axis >= rank || rank > MAX_RANK)
        return ir_fail(b, "axis %d is out of range for rank %d", axis, rank);
    Shape shape = {rank};
    for (int d = 0; d < rank; d++)
        shape.dims[d] = d == axis ? count : 1;
    return ir_reshape(b, ir_iota(b, count), shape);
}

IrValue ir_elementwise(IrBuilder *b, IrOp op, const IrValue *operands)
{
    int count = ir_op_info[op].input_count, rank = 0;
    IrValue raised[SCALAR_MAX_OPERANDS];
    for (int i = 0; i < count; i++)
        rank = (int)max_i64(rank, ir_rank(b, operands[i]));
    for (int i = 0; i < count; i++)
        raised[i] = ir_rank(b, operands[i]) ? ir_raise_rank(b, operands[i], rank) : operands[i];
    return ir_emit(b, &(IrNode){op, .input_count = count, .inputs = raised});
}

IrValue ir_unary(IrBuilder *b, IrOp op, IrValue x)
{
    return emit_on(b, x, (IrNode){op});
}

IrValue ir_binary(IrBuilder *b, IrOp op, IrValue x, IrValue y)
{
    return ir_elementwise(b, op, (IrValue[]){x, y, IR_NONE});
}

IrValue ir_binary_number(IrBuilder *b, IrOp op, IrValue x, double number)
{
    return ir_binary(b, op, x, ir_number(b, ir_dtype(b, x), number));
}

IrValue ir_select(IrBuilder *b, IrValue condition, IrValue x, IrValue y)
{
    return ir_elementwise(b, IR_SELECT, (IrValue[]){condition, x, y});
}

IrValue ir_cast(IrBuilder *b, IrValue x, DType dtype)
{
    return ir_dtype(b, x) == dtype ? x : emit_on(b, x, (IrNode){IR_CAST, {dtype}});
}

IrValue ir_saturate(IrBuilder *b, IrValue x, DType dtype)
{
    bool is_unchanged = ir_dtype(b, x) == dtype && dtype_is_integer(dtype);
    return is_unchanged ? x : emit_on(b, x, (IrNode){IR_SATURATE, {dtype}});
}

IrValue ir_bitcast(IrBuilder *b, IrValue x, DType dtype)
{
    return ir_dtype(b, x) == dtype ? x : emit_on(b, x, (IrNode){IR_BITCAST, {dtype}});
}

IrValue ir_widen(IrBuilder *b, IrValue x)
{
    DType dtype = ir_dtype(b, x);
    return dtype_is_float(dtype) ? ir_cast(b, x, dtype_accumulator(dtype)) : x;
}

IrValue ir_reshape(IrBuilder *b, IrValue x, Shape shape)
{
    const IrNode *inner = ir_match(b, x, IR_RESHAPE);
    if (inner && !has_shape(b, x, &shape))
        x = inner->inputs[0];
    return has_shape(b, x, &shape) ? x : emit_on(b, x, (IrNode){IR_RESHAPE, {.shape = shape}});
}

IrValue ir_raise_rank(IrBuilder *b, IrValue x, int rank)
{
    int added = rank - ir_rank(b, x);
    if (added < 0 || rank > MAX_RANK)
        return ir_fail(b, "a tensor of rank %d cannot take rank %d", ir_rank(b, x), rank);
    Shape shape = {rank};
    for (int d = 0; d < rank; d++)
        shape.dims[d] = ir_dim(b, x, d - added);
    return ir_reshape(b, x, shape);
}

IrValue ir_transpose(IrBuilder *b, IrValue x, const int64_t *order)
{
    int rank = ir_rank(b, x);
    for (int d = 0; d < rank; d++) {
        if (order[d] != d)
            return emit_on(b, x, (IrNode){IR_TRANSPOSE, .attributes = {{rank, order}}});
    }
    return x;
}

IrValue ir_move_axis(IrBuilder *b, IrValue x, int from, int to)
{
    if (!check_axis(b, x, from) || !check_axis(b, x, to))
        return IR_NONE;
    int64_t order[MAX_RANK] = {0};
    for (int d = 0, next = 0; d < ir_rank(b, x); d++) {
        next += next == from;
        order[d] = d == to ? from : next++;
    }
    return ir_transpose(b, x, order);
}

IrValue ir_slice(IrBuilder *b, IrValue x, const int64_t *starts, const int64_t *steps, Shape shape)
{
    int rank = ir_rank(b, x);
    int64_t first[MAX_RANK], step[MAX_RANK];
    bool is_whole = has_shape(b, x, &shape);
    for (int d = 0; d < rank; d++) { /* what cannot matter takes one spelling */
        first[d] = shape.dims[d] > 0 ? starts[d] : 0;
        step[d] = shape.dims[d] > 1 ? steps[d] : 1;
        is_whole &= first[d] == 0 && step[d] == 1;
    }
    IrNode node = {IR_SLICE, {.shape = shape}, .attributes = {{rank, first}, {rank, step}}};
    return is_whole ? x : emit_on(b, x, node);
}

IrValue ir_slice_axis(IrBuilder *b, IrValue x, int axis, int64_t start, int64_t count, int64_t step)
{
    if (!check_axis(b, x, axis))
        return IR_NONE;
    Shape shape = ir_shape(b, x);
    int64_t starts[MAX_RANK] = {0}, steps[MAX_RANK];
    for (int d = 0; d < MAX_RANK; d++)
        steps[d] = 1;
    starts[axis] = start;
    steps[axis] = step;
    shape.dims[axis] = count;
    return ir_slice(b, x, starts, steps, shape);
}

IrValue ir_broadcast(IrBuilder *b, IrValue x, Shape shape)
{
    x = ir_raise_rank(b, x, shape.rank);
    return has_shape(b, x, &shape) ? x : emit_on(b, x, (IrNode){IR_BROADCAST, {.shape = shape}});
}

IrValue ir_pad(IrBuilder *b, IrValue x, const int64_t *before, const int64_t *after, Scalar fill)
{
    int rank = ir_rank(b, x);
    IrNode node = {IR_PAD, .attributes = {{rank, before}, {rank, after}}};
    for (int d = 0; d < rank; d++) {
        if (before[d] || after[d])
            return emit_on_pair(b, x, ir_scalar(b, fill), node);
    }
    return x;
}

IrValue ir_pad_axis(IrBuilder *b, IrValue x, int axis, int64_t before, int64_t after, Scalar fill)
{
    int64_t befores[MAX_RANK] = {0}, afters[MAX_RANK] = {0};
    befores[axis] = before;
    afters[axis] = after;
    return ir_pad(b, x, befores, afters, fill);
}

IrValue ir_shift(IrBuilder *b, IrValue x, int axis, int64_t distance, Scalar fill)
{
    x = ir_slice_axis(b, x, axis, 0, ir_dim(b, x, axis) - distance, 1);
    return ir_pad_axis(b, x, axis, distance, 0, fill);
}

IrValue ir_concat(IrBuilder *b, const IrValue *parts, int count, int axis)
{
    IrNode node = {IR_CONCAT, .input_count = count, .inputs = parts, .attributes = {IR_INTS(axis)}};
    return count == 1 ? parts[0] : ir_emit(b, &node);
}

IrValue ir_window(IrBuilder *b, IrValue x, int first_axis, const IrWindow *window, Scalar fill)
{
    int count = window->rank;
    if (count == 0)
        return x;
    if (!check_axis(b, x, first_axis) || !check_axis(b, x, first_axis + count - 1))
        return IR_NONE;
    int64_t axes[MAX_RANK], before[MAX_RANK] = {0}, after[MAX_RANK] = {0};
    for (int i = 0; i < count; i++) {
        axes[i] = first_axis + i;
        before[first_axis + i] = window->before[i];
        after[first_axis + i] = window->after[i];
    }
    IrNode node = {IR_WINDOW, .attributes = {[IR_WINDOW_AXES] = {count, axes},
                                             [IR_WINDOW_SIZES] = {count, window->sizes},
                                             [IR_WINDOW_STRIDES] = {count, window->strides},
                                             [IR_WINDOW_DILATIONS] = {count, window->dilations}}};
    return emit_on(b, ir_pad(b, x, before, after, fill), node);
}

IrValue ir_scaled_matmul(IrBuilder *b, IrScaled x, IrScaled y)
{
    IrValue inputs[6] = {x.values, y.values};
    int64_t fields[4][IR_SCALE_FIELDS];
    int count = 2, rank = (int)max_i64(ir_rank(b, x.values), ir_rank(b, y.values));
    for (int i = 0; i < 4; i++) {
        int operand = i / 2, is_zero_point = i % 2;
        const IrScaled *side = operand ? &y : &x;
        inputs[count] = is_zero_point ? side->zero : side->scale;
        int64_t described[] = {operand, is_zero_point, rank - 1 - operand, side->block};
        memcpy(fields[count - 2], described, sizeof described);
        count += inputs[count] != IR_NONE;
    }
    bool are_matrices = ir_rank(b, x.values) >= 2 && ir_rank(b, y.values) >= 2;
    for (int i = 0; i < count && are_matrices; i++)
        inputs[i] = ir_raise_rank(b, inputs[i], rank);
    IrInts scales = {IR_SCALE_FIELDS * (count - 2), (const int64_t *)fields};
    return ir_emit(b, &(IrNode){IR_MATMUL, .input_count = count, .inputs = inputs,
                                .attributes[IR_MATMUL_SCALES] = scales});
}

IrValue ir_matmul(IrBuilder *b, IrValue x, IrValue y)
{
    return ir_scaled_matmul(b, ir_unscaled(x), ir_unscaled(y));
}

IrValue ir_conv(IrBuilder *b, IrValue x, IrValue weights, const IrWindow *window, int64_t groups)
{
    int count = window->rank;
    IrNode node = {IR_CONV, .attributes = {[IR_CONV_STRIDES] = {count, window->strides},
                                           [IR_CONV_DILATIONS] = {count, window->dilations},
                                           [IR_CONV_BEFORE] = {count, window->before},
                                           [IR_CONV_AFTER] = {count, window->after},
                                           [IR_CONV_GROUPS] = {1, &groups}}};
    return emit_on_pair(b, x, weights, node);
}

IrValue ir_reduce(IrBuilder *b, IrOp op, IrValue x, uint32_t axes)
{
    int64_t items[32];
    IrNode node = {IR_REDUCE, .attributes = {IR_INTS(op), list_axes(axes, items)}};
    return axes ? emit_on(b, x, node) : x;
}

IrValue ir_softmax(IrBuilder *b, IrValue x, uint32_t axes)
{
    int64_t items[32];
    return emit_on(b, x, (IrNode){IR_SOFTMAX, .attributes = {list_axes(axes, items)}});
}

IrValue ir_norm(IrBuilder *b, IrValue x, uint32_t axes, double epsilon, bool centred)
{
    int64_t items[32];
    IrNode node = {IR_NORM, .attributes = {list_axes(axes, items), IR_INTS(centred)}};
    return emit_on_pair(b, x, ir_number(b, dtype_accumulator(ir_dtype(b, x)), epsilon), node);
}

IrValue ir_scatter(IrBuilder *b, IrOp op, IrValue x, IrValue indices, IrValue updates, int axis)
{
    return ir_emit(b, &(IrNode){IR_SCATTER, .input_count = 3,
                                .inputs = (IrValue[]){x, indices, updates},
                                .attributes = {IR_INTS(op), IR_INTS(axis)}});
}

IrValue ir_scan(IrBuilder *b, IrOp op, IrValue x, int axis)
{
    return emit_on(b, x, (IrNode){IR_SCAN, .attributes = {IR_INTS(op), IR_INTS(axis)}});
}

IrValue ir_sort(IrBuilder *b, IrValue x, int axis, int64_t count, bool descending)
{
    if (!check_axis(b, x, axis))
        return IR_NONE;
    IrNode node = {
        IR_SORT, {.shape = ir_shape(b, x)}, .attributes = {IR_INTS(axis), IR_INTS(descending)}};
    node.type.shape.dims[axis] = count;
    return emit_on(b, x, node);
}

IrValue ir_gather(IrBuilder *b, IrValue x, IrValue indices, int axis)
{
    return emit_on_pair(b, x, indices, (IrNode){IR_GATHER, .attributes = {IR_INTS(axis)}});
}
