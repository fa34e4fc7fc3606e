/* What each op means: one node, computed from dense inputs. Composites are written out here
 * directly, so that their decompositions have something independent to be tested against. */
#include <math.h>
#include <stdlib.h>

#include "ir/collective.h"
#include "ir/factors.h"
#include "ir/interpreter.h"
#include "ir/ports.h"
#include "ir/reference.h"
#include "ir/types.h"

typedef struct {
    const IrGraph *graph;
    const IrNode *node;
    const void *const *data;
    Tensor result;
    Arena scratch;
    const IrHooks *hooks;
    Error *error;
} Evaluation;

static Tensor input(const Evaluation *e, int index)
{
    const IrType *type = &ir_graph_node(e->graph, e->node->inputs[index])->type;
    return (Tensor){type->dtype, type->shape, (void *)e->data[index]};
}

static const int64_t *attribute(const Evaluation *e, int index)
{
    return e->node->attributes[index].items;
}

/* Its data is NULL, with an error, when memory runs out. */
static Tensor temporary(Evaluation *e, DType dtype, Shape shape)
{
    Tensor tensor = {dtype, shape};
    if (shape_is_valid(&shape))
        tensor.data = arena_alloc(&e->scratch, (size_t)tensor_bytes(&tensor), 1);
    if (!tensor.data)
        error_no_memory(e->error);
    return tensor;
}

/* A view in which sizes of 1 repeat. */
static View repeating(Tensor tensor)
{
    View view = tensor_view(&tensor);
    for (int d = 0; d < tensor.shape.rank; d++)
        view.strides[d] = tensor.shape.dims[d] == 1 ? 0 : view.strides[d];
    return view;
}

static void map(const Evaluation *e, ScalarOp op, const Shape *shape, const View *result,
                const View *operands)
{
    if (e->hooks)
        e->hooks->map(e->hooks->kernels, op, shape, result, operands);
    else
        reference_map(op, shape, result, operands);
}

static void contract(const Evaluation *e, const Shape *shape, const View *result, const View *a,
                     const View *b)
{
    if (e->hooks)
        e->hooks->contract(e->hooks->kernels, shape, result, a, b);
    else
        reference_contract(shape, result, a, b, false);
}

/* In which a softmax or a norm is computed. */
static DType working_type(const Evaluation *e)
{
    return e->hooks && e->result.dtype != DTYPE_F64 ? DTYPE_F32 : DTYPE_F64;
}

static void apply(Evaluation *e, ScalarOp op, Tensor result, Tensor x, Tensor y)
{
    View out = tensor_view(&result);
    if (!error_failed(e->error))
        map(e, op, &result.shape, &out, (View[]){repeating(x), repeating(y)});
}

static Tensor converted(Evaluation *e, Tensor x, DType dtype)
{
    Tensor copy = temporary(e, dtype, x.shape);
    apply(e, SCALAR_CAST, copy, x, x);
    return copy;
}

static void fold(Evaluation *e, ScalarOp op, Tensor result, Tensor x)
{
    if (error_failed(e->error))
        return;
    View out = tensor_view(&result), source = tensor_view(&x);
    reference_fill(&result.shape, &out, scalar_identity(op, x.dtype));
    out = repeating(result);
    if (e->hooks)
        e->hooks->reduce(e->hooks->kernels, op, &x.shape, &out, &source);
    else
        reference_reduce(op, &x.shape, &out, &source, true);
}

static Tensor folded(Evaluation *e, ScalarOp op, Tensor x, IrInts axes)
{
    Shape shape = x.shape;
    for (int i = 0; i < axes.count; i++)
        shape.dims[axes.items[i]] = 1;
    Tensor result = temporary(e, x.dtype, shape);
    fold(e, op, result, x);
    return result;
}

/* Copies `part` into `whole`, with its first element at the index `corner`. */
static void place(Tensor whole, Tensor part, const int64_t *corner)
{
    View out = tensor_view(&whole), source = tensor_view(&part);
    out.data = view_at(&out, strided_offset(out.strides, whole.shape.rank, corner));
    reference_map(SCALAR_COPY, &part.shape, &out, &source);
}

static void pad(Tensor result, Tensor x, const int64_t *before, Scalar fill)
{
    View out = tensor_view(&result);
    reference_fill(&result.shape, &out, fill);
    place(result, x, before);
}

static void evaluate_elementwise(Evaluation *e)
{
    View out = tensor_view(&e->result), operands[SCALAR_MAX_OPERANDS];
    for (int i = 0; i < e->node->input_count; i++)
        operands[i] = repeating(input(e, i));
    map(e, (ScalarOp)e->node->op, &e->result.shape, &out, operands);
}

static void evaluate_view(Evaluation *e)
{
    View out = tensor_view(&e->result), x = repeating(input(e, 0)), view = x;
    int rank = input(e, 0).shape.rank;
    if (e->node->op == IR_RESHAPE)
        memcpy(view.strides, out.strides, sizeof view.strides);
    for (int d = 0; d < rank && e->node->op == IR_TRANSPOSE; d++)
        view.strides[d] = x.strides[attribute(e, 0)[d]];
    for (int d = 0; d < rank && e->node->op == IR_SLICE; d++) {
        view.data = view_at(&view, attribute(e, IR_SLICE_STARTS)[d] * x.strides[d]);
        view.strides[d] *= e->result.shape.dims[d] > 1 ? attribute(e, IR_SLICE_STEPS)[d] : 0;
    }
    for (int i = 0; e->node->op == IR_WINDOW && i < e->node->attributes[0].count; i++) {
        int64_t axis = attribute(e, IR_WINDOW_AXES)[i];
        const int64_t *sizes = e->result.shape.dims;
        view.strides[axis] *= sizes[axis] > 1 ? attribute(e, IR_WINDOW_STRIDES)[i] : 0;
        view.strides[rank + i] =
            sizes[rank + i] > 1 ? x.strides[axis] * attribute(e, IR_WINDOW_DILATIONS)[i] : 0;
    }
    map(e, SCALAR_COPY, &e->result.shape, &out, &view);
}

static void evaluate_concat(Evaluation *e)
{
    int64_t corner[MAX_RANK] = {0}, axis = attribute(e, 0)[0];
    for (int i = 0; i < e->node->input_count; i++) {
        place(e->result, input(e, i), corner);
        corner[axis] += input(e, i).shape.dims[axis];
    }
}

static int64_t length_of(const Evaluation *e, int index)
{
    return ir_length_value(e->graph, (int)attribute(e, index)[0]);
}

static void evaluate_mask(Evaluation *e)
{
    int64_t axis = attribute(e, IR_MASK_AXIS)[0], room = e->result.shape.dims[axis];
    int64_t kept = min_i64(length_of(e, IR_MASK_LENGTH), room);
    Scalar fill = scalar_identity((ScalarOp)attribute(e, IR_MASK_OP)[0], e->result.dtype);
    place(e->result, input(e, 0), (int64_t[MAX_RANK]){0});
    Shape rest = e->result.shape;
    rest.dims[axis] = room - kept;
    View to = tensor_view(&e->result);
    to.data = view_at(&to, kept * to.strides[axis]);
    if (kept < room)
        reference_map(SCALAR_COPY, &rest, &to, &(View){&fill.bits, fill.dtype});
}

static void evaluate_update(Evaluation *e)
{
    int64_t corner[MAX_RANK] = {0};
    place(e->result, input(e, 0), corner);
    corner[attribute(e, IR_UPDATE_AXIS)[0]] = length_of(e, IR_UPDATE_START);
    place(e->result, input(e, 1), corner);
}

/* Applies one scale or zero point to `x`, a block at a time. */
static void apply_scale(Tensor x, Tensor scale, const int64_t *fields)
{
    ScalarOp op = fields[IR_SCALE_KIND] ? SCALAR_SUB : SCALAR_MUL;
    int64_t axis = fields[IR_SCALE_AXIS], block = fields[IR_SCALE_BLOCK];
    for (int64_t i = 0; i < scale.shape.dims[axis]; i++) {
        View views[] = {tensor_view(&x), repeating(scale)};
        views[0].data = view_at(&views[0], i * block * views[0].strides[axis]);
        views[1].data = view_at(&views[1], i * views[1].strides[axis]);
        views[1].strides[axis] = 0;
        Shape shape = x.shape;
        shape.dims[axis] = min_i64(block, x.shape.dims[axis] - i * block);
        reference_map(op, &shape, &views[0], views);
    }
}

/* K becomes [runs, stored elements in one, elements that each stands for]. */
static View along_runs(Tensor x, int axis, int64_t stored)
{
    View view = repeating(x);
    int64_t step = tensor_view(&x).strides[axis];
    view.strides[axis] = stored * step;
    view.strides[x.shape.rank] = stored > 1 ? step : 0;
    view.strides[x.shape.rank + 1] = 0;
    return view;
}

/* With an element for each k. */
static Tensor expanded_operand(Evaluation *e, int operand)
{
    Tensor x = input(e, operand), positions = {0};
    for (int i = 2; i < e->node->input_count; i++) {
        if (ir_input_side(e->node, i) == operand && ir_input_part(e->node, i) == FACTOR_POSITIONS)
            positions = input(e, i);
    }
    if (!positions.dtype && !dtype_is_packed(x.dtype))
        return x;
    Shape nest = ir_operand_shape(e->graph->nodes.items, e->node, operand);
    Tensor whole = temporary(e, dtype_element(x.dtype), nest);
    if (nest.rank + 2 > MAX_RANK)
        error_set(e->error, ERROR_UNSUPPORTED, "a packed or sparse operand has too high a rank");
    if (error_failed(e->error) || !shape_elements(&nest))
        return whole;
    int rank = nest.rank, axis = rank - 1 - operand;
    int64_t stored = positions.dtype ? SPARSE_GROUP : 1;
    int64_t span = nest.dims[axis] / x.shape.dims[axis];
    View out = along_runs(whole, axis, stored * span), values = along_runs(x, axis, stored);
    out.strides[rank + 1] = out.strides[rank];
    out.strides[rank] *= span;
    nest.dims[axis] /= stored * span;
    nest.dims[nest.rank++] = stored;
    nest.dims[nest.rank++] = span;
    View places = positions.dtype ? along_runs(positions, axis, 1) : (View){0};
    reference_expand(&nest, 1u << axis | 3u << rank, &out, &values, &places);
    return whole;
}

/* The type in which a product reads an operand. Hooks get short integers as they are, since they
 * may sum those in a shorter accumulator. */
static DType factor_type(const Evaluation *e, int operand)
{
    DType own = input(e, operand).dtype, other = input(e, !operand).dtype;
    bool are_bytes =
        (own == DTYPE_I8 || own == DTYPE_U8) && (other == DTYPE_I8 || other == DTYPE_U8);
    bool are_short = are_bytes || (own == DTYPE_I16 && other == DTYPE_I16);
    return e->hooks && are_short && e->result.dtype == DTYPE_I32 ? own : e->result.dtype;
}

static Tensor matmul_operand(Evaluation *e, int operand)
{
    Tensor x = expanded_operand(e, operand);
    if (x.dtype != factor_type(e, operand) || e->node->input_count > 2)
        x = converted(e, x, factor_type(e, operand));
    for (FactorPart part = FACTOR_ZERO; part >= FACTOR_SCALE; part--) {
        for (int i = 2; i < e->node->input_count; i++) {
            if (ir_input_side(e->node, i) != operand || ir_input_part(e->node, i) != part)
                continue;
            Tensor scale = converted(e, input(e, i), DTYPE_F32);
            if (!error_failed(e->error))
                apply_scale(x, scale, ir_scale_fields(e->node, i));
        }
    }
    DType read = ir_read_type(e->graph, e->node);
    if (read && read != x.dtype && (read != input(e, operand).dtype || e->node->input_count > 2))
        x = converted(e, converted(e, x, read), x.dtype);
    return x;
}

static void multiply(Evaluation *e, Tensor x, Tensor y)
{
    if (error_failed(e->error))
        return;
    int batch = x.shape.rank - 2;
    int64_t m = x.shape.dims[batch], k = x.shape.dims[batch + 1], n = y.shape.dims[batch + 1];
    View out = tensor_view(&e->result), a = repeating(x), b = repeating(y);
    int64_t index[MAX_RANK] = {0};
    do {
        View c_matrix = {
            view_at(&out, strided_offset(out.strides, batch, index)), out.dtype, {n, 0, 1}};
        View a_matrix = {view_at(&a, strided_offset(a.strides, batch, index)), a.dtype, {k, 1, 0}};
        View b_matrix = {view_at(&b, strided_offset(b.strides, batch, index)), b.dtype, {0, n, 1}};
        contract(e, &SHAPE(m, k, n), &c_matrix, &a_matrix, &b_matrix);
    } while (shape_next(&e->result.shape, batch, index));
}

static void evaluate_matmul(Evaluation *e)
{
    Tensor x = matmul_operand(e, 0);
    multiply(e, x, matmul_operand(e, 1));
}

static Tensor padded_conv_input(Evaluation *e)
{
    Tensor x = converted(e, input(e, 0), factor_type(e, 0));
    Shape shape = x.shape;
    int64_t before[MAX_RANK] = {0};
    for (int i = 0; i < shape.rank - 2; i++) {
        before[1 + i] = attribute(e, IR_CONV_BEFORE)[i];
        shape.dims[1 + i] += before[1 + i] + attribute(e, IR_CONV_AFTER)[i];
    }
    Tensor padded = temporary(e, x.dtype, shape);
    if (!error_failed(e->error))
        pad(padded, x, before, (Scalar){x.dtype, 0});
    return padded;
}

/* The nest is [N, positions..., taps..., group, input channel, output channel]. */
static void evaluate_conv(Evaluation *e)
{
    Tensor x = padded_conv_input(e), weights = converted(e, input(e, 1), factor_type(e, 1));
    if (error_failed(e->error))
        return;
    View out = tensor_view(&e->result), a = tensor_view(&x), w = tensor_view(&weights);
    View b = {w.data, w.dtype};
    int space = x.shape.rank - 2, group = 1 + 2 * space;
    Shape nest = e->result.shape;
    nest.rank = group + 3;
    for (int i = 0; i < space; i++) {
        int position = 1 + i, tap = 1 + space + i;
        nest.dims[tap] = weights.shape.dims[i];
        out.strides[tap] = 0;
        int64_t dilation = nest.dims[tap] > 1 ? attribute(e, IR_CONV_DILATIONS)[i] : 0;
        a.strides[tap] = a.strides[position] * dilation;
        a.strides[position] *= nest.dims[position] > 1 ? attribute(e, IR_CONV_STRIDES)[i] : 0;
        b.strides[tap] = w.strides[i];
    }
    int64_t groups = attribute(e, IR_CONV_GROUPS)[0], inputs = weights.shape.dims[space];
    int64_t outputs = weights.shape.dims[space + 1] / groups;
    const size_t size = 3 * sizeof(int64_t);
    memcpy(nest.dims + group, (int64_t[]){groups, inputs, outputs}, size);
    memcpy(out.strides + group, (int64_t[]){outputs, 0, 1}, size);
    memcpy(a.strides + group, (int64_t[]){inputs, 1, 0}, size);
    memcpy(b.strides + group, (int64_t[]){outputs, groups * outputs, 1}, size);
    contract(e, &nest, &out, &a, &b);
}

static void evaluate_gather(Evaluation *e)
{
    View out = tensor_view(&e->result), x = repeating(input(e, 0)), at = repeating(input(e, 1));
    int64_t axis = attribute(e, 0)[0], step = x.strides[axis];
    x.strides[axis] = 0;
    reference_gather(&e->result.shape, &out, &x, &at, step, input(e, 0).shape.dims[axis], e->error);
}

static void evaluate_scatter(Evaluation *e)
{
    Tensor updates = input(e, 2);
    memcpy(e->result.data, e->data[0], (size_t)tensor_bytes(&e->result));
    View out = tensor_view(&e->result), source = tensor_view(&updates), at = repeating(input(e, 1));
    int64_t axis = attribute(e, IR_FOLD_AXIS)[0], step = out.strides[axis];
    out.strides[axis] = 0;
    reference_scatter((ScalarOp)attribute(e, IR_FOLD_OP)[0], &updates.shape, &out, &source, &at,
                      step, e->result.shape.dims[axis], e->error);
}

static void evaluate_scan(Evaluation *e)
{
    memcpy(e->result.data, e->data[0], (size_t)tensor_bytes(&e->result));
    int64_t axis = attribute(e, IR_FOLD_AXIS)[0];
    Shape slab = e->result.shape;
    slab.dims[axis] = 1;
    View views[] = {tensor_view(&e->result), tensor_view(&e->result)};
    for (int64_t i = 1; i < e->result.shape.dims[axis]; i++) {
        views[0] = views[1];
        views[1].data = view_at(&views[0], views[0].strides[axis]);
        reference_map((ScalarOp)attribute(e, IR_FOLD_OP)[0], &slab, &views[1], views);
    }
}

typedef struct {
    uint64_t key;
    int64_t coordinate;
} Ranked;

static int compare_ranked(const void *first, const void *second)
{
    const Ranked *a = first, *b = second;
    return a->key != b->key ? (a->key < b->key ? -1 : 1) : (a->coordinate < b->coordinate ? -1 : 1);
}

/* Keys are ordered as their values are. */
static uint64_t sort_key(Scalar value)
{
    const uint64_t sign = (uint64_t)1 << 63;
    if (!dtype_is_float(value.dtype))
        return dtype_is_signed(value.dtype) ? (uint64_t)scalar_to_int(value) ^ sign : value.bits;
    double real = scalar_to_double(value);
    uint64_t bits = scalar_from_double(DTYPE_F64, isnan(real) ? INFINITY : real + 0.0).bits;
    return bits & sign ? ~bits : bits | sign;
}

static void evaluate_sort(Evaluation *e)
{
    Tensor x = input(e, 0);
    int64_t axis = attribute(e, IR_SORT_AXIS)[0], size = x.shape.dims[axis], index[MAX_RANK] = {0};
    uint64_t flip = attribute(e, IR_SORT_DESCENDING)[0] ? UINT64_MAX : 0;
    Ranked *row = temporary(e, DTYPE_I64, SHAPE(size, 2)).data;
    View source = tensor_view(&x), out = tensor_view(&e->result);
    x.shape.dims[axis] = 1;
    for (bool has_more = row; has_more; has_more = shape_next(&x.shape, x.shape.rank, index)) {
        int64_t from = strided_offset(source.strides, x.shape.rank, index);
        for (int64_t i = 0; i < size; i++)
            row[i] = (Ranked){
                sort_key(scalar_load(x.dtype, x.data, from + i * source.strides[axis])) ^ flip, i};
        qsort(row, (size_t)size, sizeof *row, compare_ranked);
        int64_t to = strided_offset(out.strides, x.shape.rank, index);
        for (int64_t i = 0; i < e->result.shape.dims[axis]; i++)
            scalar_store(scalar_from_int(DTYPE_I64, row[i].coordinate), out.data,
                         to + i * out.strides[axis]);
    }
}

static Tensor softmax(Evaluation *e, IrInts axes)
{
    Tensor x = converted(e, input(e, 0), working_type(e));
    apply(e, SCALAR_SUB, x, x, folded(e, SCALAR_MAX, x, axes));
    apply(e, SCALAR_EXP, x, x, x);
    apply(e, SCALAR_DIV, x, x, folded(e, SCALAR_ADD, x, axes));
    return x;
}

static void evaluate_softmax(Evaluation *e)
{
    Tensor x = softmax(e, e->node->attributes[0]);
    apply(e, SCALAR_CAST, e->result, x, x);
}

static void evaluate_attention(Evaluation *e)
{
    Tensor weights = softmax(e, IR_INTS(e->result.shape.rank - 1)), values = input(e, 1);
    multiply(e, converted(e, weights, values.dtype), values);
}

static Tensor mean(Evaluation *e, Tensor x, IrInts axes)
{
    Tensor sum = folded(e, SCALAR_ADD, x, axes);
    Scalar count = scalar_from_int(x.dtype, shape_elements(&x.shape) / shape_elements(&sum.shape));
    apply(e, SCALAR_DIV, sum, sum, (Tensor){x.dtype, {0}, &count.bits});
    return sum;
}

static void evaluate_norm(Evaluation *e)
{
    IrInts axes = e->node->attributes[IR_NORM_AXES];
    Tensor x = converted(e, input(e, 0), working_type(e));
    if (attribute(e, IR_NORM_CENTRED)[0])
        apply(e, SCALAR_SUB, x, x, mean(e, x, axes));
    Tensor squares = temporary(e, x.dtype, x.shape);
    apply(e, SCALAR_MUL, squares, x, x);
    Tensor spread = mean(e, squares, axes);
    apply(e, SCALAR_ADD, spread, spread, converted(e, input(e, 1), x.dtype));
    apply(e, SCALAR_SQRT, spread, spread, spread);
    apply(e, SCALAR_DIV, x, x, spread);
    apply(e, SCALAR_CAST, e->result, x, x);
}

static void evaluate_shard(Evaluation *e)
{
    int64_t bytes = tensor_bytes(&e->result);
    int64_t rank = group_rank(ir_group(e->node->attributes), e->graph->system.chip - 1, 0);
    memcpy(e->result.data, (const char *)e->data[0] + rank * bytes, (size_t)bytes);
}

static void evaluate(Evaluation *e)
{
    const IrNode *node = e->node;
    View out = tensor_view(&e->result);
    switch (node->op) {
    case IR_INPUT: error_set(e->error, ERROR_INTERNAL, "an input has no value"); break;
    case IR_CONSTANT: memcpy(out.data, node->data, (size_t)tensor_bytes(&e->result)); break;
    case IR_IOTA: reference_iota(&e->result.shape, &out, 0, out.strides); break;
    case IR_PAD:
        pad(e->result, input(e, 0), attribute(e, IR_PAD_BEFORE),
            scalar_load(out.dtype, e->data[1], 0));
        break;
    case IR_SHARD: evaluate_shard(e); break;
    case IR_CONCAT: evaluate_concat(e); break;
    case IR_MATMUL: evaluate_matmul(e); break;
    case IR_CONV: evaluate_conv(e); break;
    case IR_REDUCE: fold(e, (ScalarOp)attribute(e, IR_REDUCE_OP)[0], e->result, input(e, 0)); break;
    case IR_GATHER: evaluate_gather(e); break;
    case IR_SCATTER: evaluate_scatter(e); break;
    case IR_SCAN: evaluate_scan(e); break;
    case IR_SORT: evaluate_sort(e); break;
    case IR_SOFTMAX: evaluate_softmax(e); break;
    case IR_ATTENTION: evaluate_attention(e); break;
    case IR_NORM: evaluate_norm(e); break;
    case IR_LENGTH: scalar_store(scalar_from_int(DTYPE_I64, length_of(e, 0)), out.data, 0); break;
    case IR_MASK:
    case IR_LIMIT: evaluate_mask(e); break;
    case IR_UPDATE: evaluate_update(e); break;
    default: (ir_has_trait(node, IR_VIEW) ? evaluate_view : evaluate_elementwise)(e);
    }
}

bool ir_evaluate_node(const IrGraph *graph, const IrNode *node, const void *const *inputs,
                      void *result, const IrHooks *hooks, Error *error)
{
    Evaluation e = {graph, node,  inputs, {node->type.dtype, node->type.shape, result},
                    {0},   hooks, error};
    if (node->is_absent && !(node->is_own && graph->system.chip))
        error_set(error, ERROR_INPUT,
                  "the values of a constant are absent, so it can only be profiled");
    else if (shape_elements(&node->type.shape) > 0)
        evaluate(&e);
    arena_free(&e.scratch);
    return !error_failed(error);
}
