/* Follows a model's arithmetic on shapes, element by element. What comes out as numbers is a
 * constant again, so it can be used wherever one is needed. */
#include "compiler/onnx/sized.h"

static bool is_listable(const IrNode *node)
{
    DType dtype = node->type.dtype;
    return (dtype == DTYPE_I64 || dtype == DTYPE_I32 || dtype == DTYPE_BOOL) &&
           shape_elements(&node->type.shape) <= SIZED_MAX_ELEMENTS;
}

static Size *new_list(IrBuilder *b, const IrNode *node)
{
    Size *list = ARENA_NEW(sizes_of(b)->arena, Size, shape_elements(&node->type.shape));
    if (!list)
        error_no_memory(b->error);
    return list;
}

/* The elements of a small constant of integers, or of a value that has them noted; or NULL. */
static const Size *list_of(IrBuilder *b, IrValue x)
{
    const IrNode *node = ir_node(b, x);
    if (!node->is_constant || node->is_absent || !is_listable(node) || sized_axes(b, x))
        return sized_note(b, x)->elements;
    const void *data = ir_constant_data(b, x);
    Size *list = data ? new_list(b, node) : NULL;
    for (int64_t i = 0; list && i < shape_elements(&node->type.shape); i++)
        list[i] = size_number(scalar_to_int(scalar_load(node->type.dtype, data, i)));
    return list;
}

IrValue sized_tensor_of(IrBuilder *b, DType dtype, Shape shape, const Size *elements)
{
    IrBuilder plain = sizes_ignored(b);
    int count = (int)shape_elements(&shape);
    int64_t numbers[SIZED_MAX_ELEMENTS] = {0};
    bool are_numbers = true;
    for (int i = 0; i < count; i++)
        are_numbers &= size_is_number(elements[i], &numbers[i]);
    if (are_numbers)
        return ir_cast(&plain, ir_constant(&plain, DTYPE_I64, shape, numbers), dtype);
    IrValue parts[SIZED_MAX_ELEMENTS];
    for (int i = 0; i < count; i++)
        parts[i] = ir_reshape(&plain, size_value(b, elements[i]), SHAPE(1));
    IrValue x =
        ir_cast(&plain, ir_reshape(&plain, ir_concat(&plain, parts, count, 0), shape), dtype);
    const Size *kept = arena_copy(sizes_of(b)->arena, elements, (size_t)count, sizeof *elements);
    if (!kept)
        error_no_memory(b->error);
    return sized_remember(b, sized_label(b, x, (SizedDims){0}), (SizeNote){.elements = kept});
}

typedef struct {
    IrBuilder *b;
    const IrNode *node;
    const Size *lists[SIZED_MAX_ELEMENTS];
} Arithmetic;

/* Sizes of 1 repeat. */
static Size element(const Arithmetic *a, int input, const int64_t *index)
{
    const Shape *shape = &ir_node(a->b, a->node->inputs[input])->type.shape;
    int64_t at = 0;
    for (int d = 0; d < shape->rank; d++)
        at = at * shape->dims[d] + (shape->dims[d] > 1 ? index[d] : 0);
    return a->lists[input][at];
}

static bool is_moderate(const IrBuilder *b, Size x)
{
    SizeRange range = size_range(b, x);
    return range.least >= -MAX_ELEMENTS && range.most <= MAX_ELEMENTS;
}

static bool apply(IrBuilder *b, IrOp op, Size x, Size y, Size *result)
{
    bool is_known = op == IR_ADD || op == IR_SUB || op == IR_MUL || op == IR_DIV || op == IR_MIN ||
                    op == IR_MAX || op == IR_EQ || op == IR_LT || op == IR_LE;
    if (!is_known || !is_moderate(b, x) || !is_moderate(b, y))
        return false;
    *result = size_apply(b, op, x, y);
    return true;
}

static bool negate(IrBuilder *b, Size *truth)
{
    return apply(b, IR_SUB, size_number(1), *truth, truth);
}

static bool follow_elementwise(const Arithmetic *a, const int64_t *index, Size *result)
{
    IrBuilder *b = a->b;
    bool is_logical = a->node->type.dtype == DTYPE_BOOL;
    Size x = *result = element(a, 0, index), y = element(a, a->node->input_count > 1, index);
    int64_t number;
    switch (a->node->op) {
    case IR_CAST:
        return !is_logical || ir_dtype(b, a->node->inputs[0]) == DTYPE_BOOL ||
               (apply(b, IR_EQ, x, size_number(0), result) && negate(b, result));
    case IR_NEG: return apply(b, IR_SUB, size_number(0), x, result);
    case IR_NOT: return is_logical && negate(b, result);
    case IR_NE: return apply(b, IR_EQ, x, y, result) && negate(b, result);
    case IR_AND: return is_logical && apply(b, IR_MIN, x, y, result);
    case IR_OR: return is_logical && apply(b, IR_MAX, x, y, result);
    case IR_REM:
        return apply(b, IR_DIV, x, y, result) && apply(b, IR_MUL, *result, y, result) &&
               apply(b, IR_SUB, x, *result, result);
    case IR_SELECT: {
        Size other = element(a, 2, index);
        *result = size_is_number(x, &number) && !number ? other : y;
        return size_is_number(x, &number) ||
               (apply(b, IR_SUB, y, other, result) && apply(b, IR_MUL, *result, x, result) &&
                apply(b, IR_ADD, *result, other, result));
    }
    default: return apply(b, a->node->op, x, y, result);
    }
}

/* Only of everything. */
static bool follow_reduce(const Arithmetic *a, Size *result)
{
    int64_t count = ir_elements(a->b, a->node->inputs[0]);
    bool ok = shape_elements(&a->node->type.shape) == 1;
    *result = a->lists[0][0];
    for (int64_t i = 1; i < count && ok; i++)
        ok = apply(a->b, (IrOp)a->node->attributes[IR_REDUCE_OP].items[0], *result, a->lists[0][i],
                   result);
    return ok;
}

static bool follow(const Arithmetic *a, const int64_t *index, int64_t position, Size *result)
{
    const IrNode *node = a->node;
    const IrInts *lists = node->attributes;
    int64_t from[MAX_RANK];
    memcpy(from, index, sizeof from);
    int input = 0, axis = lists[0].count ? (int)lists[0].items[0] : 0;
    switch (node->op) {
    case IR_RESHAPE: *result = a->lists[0][position]; return true;
    case IR_REDUCE: return follow_reduce(a, result);
    case IR_BROADCAST: break;
    case IR_SLICE:
        for (int d = 0; d < node->type.shape.rank; d++)
            from[d] = lists[IR_SLICE_STARTS].items[d] + index[d] * lists[IR_SLICE_STEPS].items[d];
        break;
    case IR_CONCAT:
        for (; from[axis] >= ir_dim(a->b, node->inputs[input], axis); input++)
            from[axis] -= ir_dim(a->b, node->inputs[input], axis);
        break;
    case IR_GATHER: {
        int64_t size = ir_dim(a->b, node->inputs[0], axis);
        if (!size_is_number(element(a, 1, index), &from[axis]) || from[axis] < -size ||
            from[axis] >= size)
            return false;
        from[axis] += from[axis] < 0 ? size : 0;
        break;
    }
    default: return ir_has_trait(node, IR_ELEMENTWISE) && follow_elementwise(a, index, result);
    }
    *result = element(a, input, from);
    return true;
}

IrValue sized_follow_arithmetic(IrBuilder *b, IrValue x)
{
    Arithmetic a = {b, ir_node(b, x)};
    const IrType *type = &a.node->type;
    bool follows = false;
    for (int i = 0; i < a.node->input_count; i++)
        follows |= sized_note(b, a.node->inputs[i])->elements != NULL;
    follows &= is_listable(a.node) && shape_elements(&type->shape) &&
               a.node->input_count <= COUNT_OF(a.lists) && !ir_has_trait(a.node, IR_CONTROL);
    for (int i = 0; i < a.node->input_count && follows; i++)
        follows = (a.lists[i] = list_of(b, a.node->inputs[i])) != NULL;
    Size *list = follows ? new_list(b, a.node) : NULL;
    int64_t index[MAX_RANK] = {0};
    for (int64_t i = 0; list && i < shape_elements(&type->shape); i++) {
        if (!follow(&a, index, i, &list[i]))
            return x;
        shape_next(&type->shape, type->shape.rank, index);
    }
    return list ? sized_tensor_of(b, type->dtype, type->shape, list) : x;
}
