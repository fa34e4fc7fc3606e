/* A rule starts from the type of the first input and changes it into the result's. It returns NULL,
 * or what is wrong; the caller adds the op and the operands' types to the message. Rules trust
 * nothing, because models and IR text reach them unchecked. */
#include "ir/types.h"

#include "ir/collective.h"
#include "ir/factors.h"
#include "ir/regions.h"

typedef struct {
    const IrGraph *graph;
    const IrNode *node;
    IrType *type;
} Inference;

static const IrType *input(const Inference *in, int index)
{
    return &ir_graph_node(in->graph, in->node->inputs[index])->type;
}

/* Whether an attribute has `count` elements, each from `low` to `high`. */
static bool ints_within(IrInts list, int count, int64_t low, int64_t high)
{
    for (int i = 0; i < list.count; i++) {
        if (list.items[i] < low || list.items[i] > high)
            return false;
    }
    return list.count == count;
}

static bool are_axes(IrInts axes, int rank)
{
    return ints_within(axes, axes.count, 0, rank - 1) &&
           __builtin_popcount(ir_axis_mask(axes)) == axes.count;
}

/* Joins dimension d of `other` into `type`, where a size of 1 repeats. */
static bool join_dimension(IrType *type, const IrType *other, int d)
{
    if (type->shape.dims[d] == 1)
        type->shape.dims[d] = other->shape.dims[d];
    return other->shape.dims[d] == 1 || other->shape.dims[d] == type->shape.dims[d];
}

static const char *infer_elementwise(const Inference *in)
{
    DType dtypes[SCALAR_MAX_OPERANDS];
    for (int i = 0; i < in->node->input_count; i++) {
        const IrType *operand = input(in, i);
        dtypes[i] = operand->dtype;
        if (in->type->shape.rank == 0)
            *in->type = *operand;
        if (operand->shape.rank != 0 && operand->shape.rank != in->type->shape.rank)
            return "the ranks differ";
        for (int d = 0; d < operand->shape.rank; d++) {
            if (!join_dimension(in->type, operand, d))
                return "the shapes do not broadcast";
        }
    }
    in->type->dtype = scalar_result_type((ScalarOp)in->node->op, dtypes, in->node->type.dtype);
    return in->type->dtype == DTYPE_NONE ? "the element types do not suit the op" : NULL;
}

static const char *infer_given(const Inference *in)
{
    *in->type = in->node->type;
    return NULL;
}

static const char *infer_iota(const Inference *in)
{
    *in->type = (IrType){DTYPE_I64, in->node->type.shape};
    return in->type->shape.rank == 1 ? NULL : "the result must have rank 1";
}

static const char *infer_reshape(const Inference *in)
{
    const Shape *shape = &in->node->type.shape;
    bool fits = shape_is_valid(shape) && shape_elements(shape) == shape_elements(&in->type->shape);
    in->type->shape = *shape;
    return fits ? NULL : "the new shape has another number of elements";
}

static const char *infer_transpose(const Inference *in)
{
    IrInts order = in->node->attributes[0];
    const IrType *x = input(in, 0);
    if (order.count != x->shape.rank || !are_axes(order, order.count))
        return "the order is not a permutation of the axes";
    for (int d = 0; d < order.count; d++)
        in->type->shape.dims[d] = x->shape.dims[order.items[d]];
    return NULL;
}

static const char *infer_slice(const Inference *in)
{
    IrInts starts = in->node->attributes[IR_SLICE_STARTS];
    IrInts steps = in->node->attributes[IR_SLICE_STEPS];
    const Shape *x = &input(in, 0)->shape, *shape = &in->node->type.shape;
    if (shape->rank != x->rank || !shape_is_valid(shape) ||
        !ints_within(starts, x->rank, 0, MAX_ELEMENTS) ||
        !ints_within(steps, x->rank, -MAX_ELEMENTS, MAX_ELEMENTS))
        return "each dimension needs a start, a step and a size in range";
    for (int d = 0; d < x->rank; d++) {
        int64_t start = starts.items[d], step = steps.items[d];
        if (step == 0)
            return "a step is zero";
        int64_t room = step > 0 ? x->dims[d] - 1 - start : start;
        if (shape->dims[d] && (start >= x->dims[d] || shape->dims[d] - 1 > room / abs_i64(step)))
            return "the slice leaves the input";
    }
    in->type->shape = *shape;
    return NULL;
}

static const char *infer_broadcast(const Inference *in)
{
    const Shape *x = &input(in, 0)->shape;
    in->type->shape = in->node->type.shape;
    if (in->type->shape.rank != x->rank)
        return "the new shape has another rank";
    for (int d = 0; d < x->rank; d++) {
        if (x->dims[d] != 1 && x->dims[d] != in->type->shape.dims[d])
            return "only a size of 1 can repeat";
    }
    return NULL;
}

static const char *infer_pad(const Inference *in)
{
    IrInts before = in->node->attributes[IR_PAD_BEFORE], after = in->node->attributes[IR_PAD_AFTER];
    const IrNode *fill = ir_graph_node(in->graph, in->node->inputs[1]);
    Shape *shape = &in->type->shape;
    if (!fill->data || fill->type.shape.rank || fill->type.dtype != in->type->dtype)
        return "the fill must be a scalar constant of the input's type";
    if (!ints_within(before, shape->rank, 0, MAX_ELEMENTS) ||
        !ints_within(after, shape->rank, 0, MAX_ELEMENTS))
        return "each dimension needs two amounts of zero or more";
    for (int d = 0; d < shape->rank; d++)
        shape->dims[d] += before.items[d] + after.items[d];
    return NULL;
}

/* Turns `*size` into the number of positions at which a window fits. */
static const char *slide(int64_t *size, int64_t taps, int64_t stride, int64_t dilation)
{
    if (taps < 1 || *size < 1 || taps - 1 > (*size - 1) / dilation)
        return "the window is empty, or larger than the padded input";
    *size = (*size - 1 - (taps - 1) * dilation) / stride + 1;
    return NULL;
}

static const char *infer_window(const Inference *in)
{
    const IrInts *lists = in->node->attributes;
    IrInts axes = lists[IR_WINDOW_AXES];
    Shape *shape = &in->type->shape;
    if (!are_axes(axes, shape->rank) || shape->rank + axes.count > MAX_RANK)
        return "the axes are out of range, or too many";
    for (int i = IR_WINDOW_SIZES; i <= IR_WINDOW_DILATIONS; i++) {
        if (!ints_within(lists[i], axes.count, 1, MAX_ELEMENTS))
            return "each axis needs a positive size, stride and dilation";
    }
    const char *problem = NULL;
    for (int i = 0; i < axes.count && !problem; i++) {
        shape->dims[shape->rank++] = lists[IR_WINDOW_SIZES].items[i];
        problem = slide(&shape->dims[axes.items[i]], lists[IR_WINDOW_SIZES].items[i],
                        lists[IR_WINDOW_STRIDES].items[i], lists[IR_WINDOW_DILATIONS].items[i]);
    }
    return problem;
}

static const char *infer_concat(const Inference *in)
{
    Shape *shape = &in->type->shape;
    if (in->node->input_count < 1 || !ints_within(in->node->attributes[0], 1, 0, shape->rank - 1))
        return "the axis is out of range";
    int64_t axis = in->node->attributes[0].items[0];
    for (int i = 1; i < in->node->input_count && shape->dims[axis] <= MAX_ELEMENTS; i++) {
        IrType part = *input(in, i);
        shape->dims[axis] += part.shape.dims[axis];
        part.shape.dims[axis] = shape->dims[axis];
        if (part.dtype != in->type->dtype || !shape_equal(&part.shape, shape))
            return "the parts may differ only along the axis";
    }
    return NULL;
}

static const char *infer_product_type(const Inference *in)
{
    Factors factors = ir_factors(in->graph->nodes.items, in->node);
    bool may_convert = in->node->op == IR_MATMUL || !factors_read_type(&factors);
    in->type->dtype = may_convert ? factors_sum_type(&factors) : DTYPE_NONE;
    return in->type->dtype == DTYPE_NONE ? "the operands must be numbers of one type" : NULL;
}

static const char *check_scale(const Inference *in, int index)
{
    const int64_t *scale = ir_scale_fields(in->node, index);
    int side = ir_input_side(in->node, index);
    Shape x = ir_operand_shape(in->graph->nodes.items, in->node, side);
    const Shape *shape = &input(in, index)->shape;
    int64_t axis = scale[IR_SCALE_AXIS], block = scale[IR_SCALE_BLOCK];
    if (shape->rank != x.rank || axis < 0 || axis >= x.rank || block < 1 || block > MAX_ELEMENTS)
        return "a scale needs its operand's rank, an axis and a positive block size";
    for (int d = 0; d < x.rank; d++) {
        if (d == axis ? shape->dims[d] != ceil_div(x.dims[d], block)
                      : shape->dims[d] != 1 && shape->dims[d] != x.dims[d])
            return "a scale's shape does not suit its operand";
    }
    if (ir_input_part(in->node, index) != FACTOR_POSITIONS)
        return NULL;
    return input(in, index)->dtype == DTYPE_U2X4 && !dtype_is_packed(input(in, side)->dtype) &&
                   axis == x.rank - 1 - side && block == SPARSE_RUN && x.dims[axis] % block == 0
               ? NULL
               : "positions are a u2x4 for each eight along K, of values that are not packed";
}

static const char *check_matmul_attributes(const IrNode *node)
{
    int scales = node->input_count - 2;
    if (scales < 0 || node->attributes[0].count != IR_SCALE_FIELDS * scales)
        return "it takes two operands, and four integers for each scale";
    for (int i = 2; i < node->input_count; i++) {
        const int64_t *scale = ir_scale_fields(node, i);
        if (!ints_within((IrInts){1, &scale[IR_SCALE_OPERAND]}, 1, 0, 1) ||
            !ints_within((IrInts){1, &scale[IR_SCALE_KIND]}, 1, 0, FACTOR_EXTRAS - 1))
            return "a scale's operand is 0 or 1, and its kind 0, 1 or 2";
    }
    IrInts useful = node->attributes[IR_MATMUL_USEFUL];
    if (useful.count &&
        (!ints_within(useful, 2, 1, MAX_ELEMENTS) || useful.items[0] > useful.items[1]))
        return "its useful share must be a positive part of a whole";
    return NULL;
}

static const char *infer_matmul(const Inference *in)
{
    const char *problem = check_matmul_attributes(in->node);
    if (problem)
        return problem;
    const IrType *x = input(in, 0), *y = input(in, 1);
    int rank = x->shape.rank;
    if (rank < 2 || y->shape.rank != rank)
        return "the operands need one rank, of 2 or more";
    Factors factors = ir_factors(in->graph->nodes.items, in->node);
    if (x->shape.dims[rank - 1] * ir_operand_span(&factors, 0) !=
        y->shape.dims[rank - 2] * ir_operand_span(&factors, 1))
        return "the inner sizes differ";
    for (int d = 0; d < rank - 2; d++) {
        if (!join_dimension(in->type, y, d))
            return "the batch sizes do not broadcast";
    }
    in->type->shape.dims[rank - 1] = y->shape.dims[rank - 1];
    for (int i = 2; i < in->node->input_count && !problem; i++)
        problem = check_scale(in, i);
    return problem ? problem : infer_product_type(in);
}

static const char *infer_conv(const Inference *in)
{
    const IrInts *lists = in->node->attributes;
    const Shape *weights = &input(in, 1)->shape;
    Shape *shape = &in->type->shape;
    int space = shape->rank - 2;
    if (space < 1 || 2 * space + 4 > MAX_RANK || weights->rank != shape->rank)
        return "the operands need one rank, from 3 to 8";
    for (int i = IR_CONV_STRIDES; i <= IR_CONV_AFTER; i++) {
        if (!ints_within(lists[i], space, i < IR_CONV_BEFORE, MAX_ELEMENTS))
            return "strides and dilations must be positive, and padding not negative";
    }
    if (!ints_within(lists[IR_CONV_GROUPS], 1, 1, MAX_ELEMENTS))
        return "the number of groups must be positive";
    int64_t groups = lists[IR_CONV_GROUPS].items[0], channels = shape->dims[space + 1];
    if (channels % groups || channels / groups != weights->dims[space] ||
        weights->dims[space + 1] % groups)
        return "the channels do not match the weights and the groups";
    shape->dims[space + 1] = weights->dims[space + 1];
    const char *problem = infer_product_type(in);
    for (int i = 0; i < space && !problem; i++) {
        shape->dims[1 + i] += lists[IR_CONV_BEFORE].items[i] + lists[IR_CONV_AFTER].items[i];
        problem = slide(&shape->dims[1 + i], weights->dims[i], lists[IR_CONV_STRIDES].items[i],
                        lists[IR_CONV_DILATIONS].items[i]);
    }
    return problem;
}

static bool can_fold(IrInts op, DType dtype)
{
    return ints_within(op, 1, 0, SCALAR_OP_COUNT - 1) &&
           (scalar_op_info[op.items[0]].traits & SCALAR_REDUCES) &&
           scalar_result_type((ScalarOp)op.items[0], (DType[]){dtype, dtype}, DTYPE_NONE);
}

static const char *infer_reduce(const Inference *in)
{
    IrInts axes = in->node->attributes[IR_REDUCE_AXES];
    if (!can_fold(in->node->attributes[IR_REDUCE_OP], in->type->dtype))
        return "the op must be add, mul, max or min, and suit the element type";
    if (!are_axes(axes, in->type->shape.rank))
        return "an axis is out of range or repeated";
    for (int i = 0; i < axes.count; i++)
        in->type->shape.dims[axes.items[i]] = 1;
    return NULL;
}

/* Turns `type` into that of the elements which the second input names. */
static const char *look_up(const Inference *in, IrInts axis, IrType *type)
{
    const IrType *indices = input(in, 1);
    int rank = type->shape.rank;
    if (indices->dtype != DTYPE_I32 && indices->dtype != DTYPE_I64)
        return "indices must be i32 or i64";
    if (indices->shape.rank != rank || !ints_within(axis, 1, 0, rank - 1))
        return "the indices need the input's rank, and the axis must be in range";
    type->shape.dims[axis.items[0]] = 1;
    for (int d = 0; d < rank; d++) {
        if (!join_dimension(type, indices, d))
            return "the shapes do not broadcast beside the axis";
    }
    return NULL;
}

static const char *infer_gather(const Inference *in)
{
    return look_up(in, in->node->attributes[0], in->type);
}

static const char *infer_scatter(const Inference *in)
{
    IrInts op = in->node->attributes[IR_FOLD_OP], axis = in->node->attributes[IR_FOLD_AXIS];
    if (!ints_within(op, 1, SCALAR_COPY, SCALAR_COPY) && !can_fold(op, in->type->dtype))
        return "the op must be copy, add, mul, max or min, and suit the element type";
    IrType named = *in->type;
    const char *problem = look_up(in, axis, &named);
    if (problem || !ir_type_equal(&named, input(in, 2)))
        return problem ? problem : "the updates do not match the places that the indices name";
    named.shape.dims[axis.items[0]] = in->type->shape.dims[axis.items[0]];
    return ir_type_equal(&named, in->type) ? NULL : "the indices are larger than the input";
}

static const char *infer_scan(const Inference *in)
{
    return can_fold(in->node->attributes[IR_FOLD_OP], in->type->dtype) &&
                   ints_within(in->node->attributes[IR_FOLD_AXIS], 1, 0, in->type->shape.rank - 1)
               ? NULL
               : "it needs an axis, and add, mul, max or min to suit the element type";
}

static const char *infer_sort(const Inference *in)
{
    IrInts axis = in->node->attributes[IR_SORT_AXIS];
    Shape *shape = &in->type->shape;
    if (!ints_within(axis, 1, 0, shape->rank - 1) || in->node->type.shape.rank != shape->rank ||
        !ints_within(in->node->attributes[IR_SORT_DESCENDING], 1, 0, 1) ||
        !scalar_result_type(SCALAR_LT, (DType[]){in->type->dtype, in->type->dtype}, DTYPE_NONE))
        return "it needs numbers, an axis, and descending of 0 or 1";
    int64_t count = in->node->type.shape.dims[axis.items[0]], size = shape->dims[axis.items[0]];
    shape->dims[axis.items[0]] = count;
    in->type->dtype = DTYPE_I64;
    return count <= size ? NULL : "it asks for more elements than there are";
}

static const char *infer_softmax(const Inference *in)
{
    if (!dtype_is_float(in->type->dtype))
        return "the input must be a float";
    return are_axes(in->node->attributes[0], in->type->shape.rank)
               ? NULL
               : "an axis is out of range or repeated";
}

static const char *infer_attention(const Inference *in)
{
    const IrType *scores = input(in, 0), *values = input(in, 1);
    int rank = scores->shape.rank;
    if (scores->dtype != DTYPE_F32 || !dtype_is_float(values->dtype) ||
        dtype_product(values->dtype, values->dtype) != DTYPE_F32)
        return "the scores must be f32, and the values floats that are summed in f32";
    if (rank < 2 || values->shape.rank != rank ||
        values->shape.dims[rank - 2] != scores->shape.dims[rank - 1])
        return "the operands need one rank, of 2 or more, and a value for each key";
    for (int d = 0; d < rank - 2; d++) {
        if (values->shape.dims[d] != 1 && values->shape.dims[d] != scores->shape.dims[d])
            return "the values' batch sizes must be the scores' or 1";
    }
    IrInts horizon = in->node->attributes[0];
    if (horizon.count &&
        !ints_within(horizon, 1, 0, scores->shape.dims[rank - 1] - scores->shape.dims[rank - 2]))
        return "a horizon must leave the last query within the keys";
    in->type->shape.dims[rank - 1] = values->shape.dims[rank - 1];
    return NULL;
}

static const char *infer_norm(const Inference *in)
{
    if (input(in, 1)->shape.rank || input(in, 1)->dtype != dtype_accumulator(in->type->dtype) ||
        !ints_within(in->node->attributes[IR_NORM_CENTRED], 1, 0, 1))
        return "it needs a scalar epsilon of the accumulator type, and centred must be 0 or 1";
    return infer_softmax(in);
}

/* The most that a length can be, or -1 unless the attribute names one that precedes the run. */
static int64_t most_of_length(const Inference *in, int attribute)
{
    IrInts index = in->node->attributes[attribute];
    const Lengths *lengths = &in->graph->lengths;
    return ints_within(index, 1, 0, lengths->count - 1) &&
                   lengths->items[index.items[0]].kind != LENGTH_FOUND
               ? lengths->items[index.items[0]].most
               : -1;
}

static const char unknown_length[] = "it needs a length that is known before the run";

static const char *infer_length(const Inference *in)
{
    *in->type = (IrType){DTYPE_I64};
    return most_of_length(in, 0) < 0 ? unknown_length : NULL;
}

static const char *infer_mask(const Inference *in)
{
    return most_of_length(in, IR_MASK_LENGTH) < 0 ? unknown_length : infer_scan(in);
}

static const char *infer_update(const Inference *in)
{
    const IrInts *lists = in->node->attributes;
    int64_t start = most_of_length(in, IR_UPDATE_START);
    if (start < 0 || (lists[IR_UPDATE_COUNT].count && most_of_length(in, IR_UPDATE_COUNT) < 0))
        return unknown_length;
    if (!ints_within(lists[IR_UPDATE_AXIS], 1, 0, in->type->shape.rank - 1))
        return "the axis is out of range";
    IrType part = *input(in, 1);
    int64_t axis = lists[IR_UPDATE_AXIS].items[0], count = part.shape.dims[axis];
    part.shape.dims[axis] = in->type->shape.dims[axis];
    return ir_type_equal(&part, in->type) && count && start + count <= part.shape.dims[axis]
               ? NULL
               : "the part may differ only along the axis, and must fit from every start";
}

static const IrType condition_type = {DTYPE_BOOL};

/* NULL unless the first input is an `op`. */
static const IrNode *region_of(const Inference *in, IrOp op)
{
    const IrNode *node =
        in->node->input_count ? ir_graph_node(in->graph, in->node->inputs[0]) : NULL;
    return node && node->op == op ? node : NULL;
}

static const char *infer_opening(const Inference *in)
{
    if (in->node->op == IR_LOOP && !ints_within(in->node->attributes[0], 1, IR_NO_LIMIT, INT64_MAX))
        return "the limit is a number of turns, or -1";
    return ir_type_equal(in->type, &condition_type) ? NULL : "the condition must be a bool scalar";
}

static const char *infer_else(const Inference *in)
{
    return region_of(in, IR_IF) ? NULL : "its first input must be an if";
}

static const char *infer_carried(const Inference *in)
{
    *in->type = *input(in, 1);
    return region_of(in, IR_LOOP) ? NULL : "its first input must be a loop";
}

static const char *infer_turn(const Inference *in)
{
    *in->type = (IrType){DTYPE_I64};
    return region_of(in, IR_LOOP) ? NULL : "its input must be a loop";
}

/* Drops the first axis of a type, if that has a row for every turn of a loop. */
static bool take_row(IrType *type, const IrNode *loop)
{
    Shape *shape = &type->shape;
    if (!shape->rank || ir_loop_limit(loop) == IR_NO_LIMIT || ir_loop_limit(loop) > shape->dims[0])
        return false;
    memmove(shape->dims, shape->dims + 1, (size_t)--shape->rank * sizeof(int64_t));
    return true;
}

static const char *infer_row(const Inference *in)
{
    const char *problem = infer_carried(in);
    return problem || take_row(in->type, region_of(in, IR_LOOP))
               ? problem
               : "the first axis needs a row for every turn that the loop may have";
}

static const char *check_loop_end(const Inference *in, const IrNode *loop)
{
    const IrNode *end = in->node;
    if (end->input_count % 2 || !ir_type_equal(input(in, IR_END_CONDITION), &condition_type))
        return "a loop ends with a bool scalar, and pairs of values";
    for (int i = IR_END_PAIRS; i < end->input_count; i += 2) {
        const IrNode *carried = ir_graph_node(in->graph, end->inputs[i]);
        if (carried->op != IR_CARRIED || carried->inputs[0] != end->inputs[IR_END_LOOP] ||
            (i > IR_END_PAIRS && end->inputs[i] <= end->inputs[i - 2]))
            return "the pairs must start with the loop's carried values, in their order";
        IrType type = carried->type;
        if (!ir_type_equal(&type, input(in, i + 1)) &&
            !(take_row(&type, loop) && ir_type_equal(&type, input(in, i + 1))))
            return "a carried value must keep its type and shape";
    }
    return NULL;
}

static const char *infer_end(const Inference *in)
{
    const IrNode *loop = region_of(in, IR_LOOP), *first = region_of(in, IR_ELSE);
    if (!first)
        return loop ? check_loop_end(in, loop) : "its first input must be an else or a loop";
    bool agree = first->input_count == in->node->input_count;
    for (int i = 1; i < first->input_count && agree; i++)
        agree = ir_type_equal(&ir_graph_node(in->graph, first->inputs[i])->type, input(in, i));
    return agree ? NULL : "both branches must give values of the same types and shapes";
}

static const char *infer_result(const Inference *in)
{
    const IrNode *end = region_of(in, IR_END);
    if (!end || !ints_within(in->node->attributes[0], 1, 0, ir_result_count(in->graph, end) - 1))
        return "it needs an end, and the index of one of its values";
    *in->type = ir_graph_node(in->graph, ir_result_source(in->graph, in->node))->type;
    return NULL;
}

static const char *infer_across(const Inference *in)
{
    return ir_infer_across_chips(in->graph, in->node, in->type);
}

typedef const char *Rule(const Inference *in);
#define AS_SCALAR_RULE(id, ...) [IR_##id] = infer_elementwise,
#define AS_RULE(id, text, inputs, traits, rule, ...) [IR_##id] = infer_##rule,
static Rule *const rules[IR_OP_COUNT] = {SCALAR_OPS(AS_SCALAR_RULE) IR_OPS(AS_RULE)};

static const char *apply_rule(const Inference *in)
{
    const IrNode *node = in->node;
    int wanted = ir_op_info[node->op].input_count;
    if (wanted != IR_VARIADIC && node->input_count != wanted)
        return "the number of inputs is wrong";
    *in->type = node->input_count ? *input(in, 0) : (IrType){0};
    const char *problem = rules[node->op](in);
    if (!problem && !dtype_is_valid(in->type->dtype))
        return "the element type is unknown";
    if (problem || shape_is_valid(&in->type->shape))
        return problem;
    if (in->type->shape.rank < 0 || in->type->shape.rank > MAX_RANK)
        return "a tensor may have at most 16 dimensions";
    for (int d = 0; d < in->type->shape.rank; d++) {
        if (in->type->shape.dims[d] < 0)
            return "a size is negative";
    }
    return "a tensor may have at most 2^40 elements";
}

bool ir_infer_type(const IrGraph *graph, const IrNode *node, IrType *type, Error *error)
{
    Inference in = {graph, node, type};
    const char *problem = apply_rule(&in);
    if (!problem)
        return true;
    Text text = {0};
    for (int i = 0; i < node->input_count && i < 8; i++) {
        text_add(&text, i ? ", " : " of ");
        ir_type_print(&text, input(&in, i));
    }
    if (node->input_count && node->type.shape.rank > 0 && node->type.shape.rank <= MAX_RANK) {
        text_add(&text, " to ");
        shape_print(&text, &node->type.shape);
    }
    error_set(error, ERROR_INPUT, "%s%s: %s", ir_op_info[node->op].name, text_string(&text),
              problem);
    text_free(&text);
    return false;
}

DType ir_read_type(const IrGraph *graph, const IrNode *product)
{
    Factors factors = ir_factors(graph->nodes.items, product);
    return factors_read_type(&factors);
}

bool ir_type_equal(const IrType *a, const IrType *b)
{
    return a->dtype == b->dtype && shape_equal(&a->shape, &b->shape);
}

void ir_type_print(Text *text, const IrType *type)
{
    text_add(text, dtype_name(type->dtype));
    shape_print(text, &type->shape);
}
