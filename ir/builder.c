/* The core of the builder: adding nodes, and asking about values. Conveniences are in ops.c. */
#include "ir/builder.h"

#include "ir/interpreter.h"
#include "ir/regions.h"
#include "ir/types.h"

static const uint64_t zero;
static const IrNode poison = {.op = IR_CONSTANT, .type = {DTYPE_F32}, .data = &zero};

IrValue ir_no_memory(IrBuilder *b)
{
    error_no_memory(b->error);
    return IR_NONE;
}

void ir_set_origin(IrBuilder *b, const char *name)
{
    const char **names = ARENA_NEW(&b->graph->arena, const char *, 1);
    if (names)
        names[0] = arena_string(&b->graph->arena, name);
    if (names && names[0])
        b->origins = (IrOrigins){1, names};
    else
        ir_no_memory(b);
}

void ir_add_origins(IrBuilder *b, IrOrigins origins)
{
    if (!ir_merge_origins(&b->graph->arena, &b->origins, origins))
        ir_no_memory(b);
}

IrValue ir_fail(IrBuilder *b, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    error_set_va(b->error, ERROR_INPUT, format, arguments);
    va_end(arguments);
    return IR_NONE;
}

void ir_note(IrBuilder *b, const char *format, ...)
{
    Text text = {0};
    va_list arguments;
    va_start(arguments, format);
    text_format_va(&text, format, arguments);
    va_end(arguments);
    IrGraph *graph = b->graph;
    if (!ir_has_origin((IrOrigins){graph->notes.count, graph->notes.items}, text_string(&text))) {
        const char *note = text_keep(&text, &graph->arena);
        if (!note || !ARRAY_PUSH(&graph->arena, &graph->notes, note))
            ir_no_memory(b);
    }
    text_free(&text);
}

static IrNode *copy_node(Arena *arena, const IrNode *node)
{
    IrNode *copy = arena_copy(arena, node, 1, sizeof *node);
    if (!copy)
        return NULL;
    copy->inputs = arena_copy(arena, node->inputs, (size_t)node->input_count, sizeof(IrValue));
    for (int i = 0; i < IR_MAX_ATTRIBUTES; i++) {
        IrInts *list = &copy->attributes[i];
        if (list->count)
            list->items = arena_copy(arena, list->items, (size_t)list->count, sizeof(int64_t));
        if (list->count && !list->items)
            return NULL;
    }
    return copy->inputs ? copy : NULL;
}

/* Adds a node that lives in the graph's arena and has its type. */
static IrValue append(IrBuilder *b, IrNode *node)
{
    IrGraph *graph = b->graph;
    int depth;
    if (!ir_scope_admit(&graph->scope, graph, node, graph->nodes.count, &depth, b->error))
        return IR_NONE;
    bool is_absent = node->op == IR_CONSTANT && !node->data;
    bool is_own = node->op == IR_SHARD;
    node->is_constant = ir_may_be_constant(node);
    for (int i = 0; i < node->input_count; i++) {
        node->is_constant &= ir_is_constant(b, node->inputs[i]);
        is_absent |= ir_node(b, node->inputs[i])->is_absent;
        is_own |= ir_node(b, node->inputs[i])->is_own;
    }
    node->origins = b->origins;
    node->is_absent = node->is_constant && (is_absent || is_own);
    node->is_own = node->is_constant && is_own;
    node->depth = node->is_constant ? 0 : (uint8_t)depth;
    node->fused_into = 0;
    return ARRAY_PUSH(&graph->arena, &graph->nodes, node) ? graph->nodes.count - 1
                                                          : ir_no_memory(b);
}

IrValue ir_emit(IrBuilder *b, const IrNode *node)
{
    if (error_failed(b->error))
        return IR_NONE;
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i] < 0 || node->inputs[i] >= b->graph->nodes.count)
            return ir_fail(b, "%s lacks input %d", ir_op_info[node->op].name, i);
    }
    if (b->interceptor)
        return b->interceptor->emit(b, node);
    IrType type;
    if (!ir_infer_type(b->graph, node, &type, b->error))
        return IR_NONE;
    IrNode *copy = copy_node(&b->graph->arena, node);
    if (!copy)
        return ir_no_memory(b);
    copy->type = type;
    return append(b, copy);
}

IrValue ir_emit_again(IrBuilder *b, IrNode *node)
{
    return error_failed(b->error) ? IR_NONE : append(b, node);
}

const IrNode *ir_node(const IrBuilder *b, IrValue x)
{
    return x >= 0 && x < b->graph->nodes.count ? ir_graph_node(b->graph, x) : &poison;
}

DType ir_dtype(const IrBuilder *b, IrValue x)
{
    return ir_node(b, x)->type.dtype;
}

Shape ir_shape(const IrBuilder *b, IrValue x)
{
    return ir_node(b, x)->type.shape;
}

int ir_rank(const IrBuilder *b, IrValue x)
{
    return ir_node(b, x)->type.shape.rank;
}

int64_t ir_elements(const IrBuilder *b, IrValue x)
{
    Shape shape = ir_shape(b, x);
    return shape_elements(&shape);
}

int64_t ir_dim(const IrBuilder *b, IrValue x, int axis)
{
    const Shape *shape = &ir_node(b, x)->type.shape;
    return axis >= 0 && axis < shape->rank ? shape->dims[axis] : 1;
}

const IrNode *ir_match(const IrBuilder *b, IrValue x, IrOp op)
{
    const IrNode *node = ir_node(b, x);
    return node != &poison && node->op == op ? node : NULL;
}

bool ir_is_constant(const IrBuilder *b, IrValue x)
{
    return ir_node(b, x)->is_constant;
}

/* The node becomes a plain constant, so that its recipe is evaluated once. */
const void *ir_constant_data(IrBuilder *b, IrValue x)
{
    if (!ir_is_constant(b, x))
        ir_fail(b, "a value that is needed at compile time depends on an input");
    if (ir_node(b, x)->is_absent)
        ir_fail(b, "a value that is needed at compile time is absent");
    if (error_failed(b->error))
        return NULL;
    IrNode *node = b->graph->nodes.items[x];
    if (node->op == IR_CONSTANT)
        return node->data;
    void *data = arena_alloc(&b->graph->arena, (size_t)ir_type_bytes(&node->type), 1);
    if (!data)
        ir_no_memory(b);
    if (!data || !ir_evaluate_constant(b->graph, x, data, b->error))
        return NULL;
    *node = (IrNode){IR_CONSTANT, node->type, .data = data, .origins = node->origins,
                     .is_constant = true};
    return data;
}

bool ir_is_uniform(const IrBuilder *b, IrValue x, Scalar *value)
{
    const IrNode *node = ir_node(b, x);
    if (!node->is_constant)
        return false;
    while (ir_has_trait(node, IR_VIEW) && node->op != IR_PAD &&
           shape_elements(&node->type.shape) > 1) {
        x = node->inputs[0];
        node = ir_node(b, x);
    }
    if (shape_elements(&node->type.shape) != 1)
        return false;
    *value = (Scalar){node->type.dtype, 0};
    Error ignored = {0}; /* whoever needs the value meets the error again */
    bool known = ir_evaluate_constant(b->graph, x, &value->bits, &ignored);
    error_clear(&ignored);
    return known;
}

IrValue ir_input(IrBuilder *b, const char *name, DType dtype, Shape shape)
{
    name = arena_string(&b->graph->arena, name);
    return name ? ir_emit(b, &(IrNode){IR_INPUT, {dtype, shape}, .name = name}) : ir_no_memory(b);
}

void ir_output(IrBuilder *b, const char *name, IrValue x)
{
    if (ir_node(b, x) == &poison)
        ir_fail(b, "an output has no value");
    if (ir_node(b, x)->depth)
        ir_fail(b, "an output lies inside a region");
    if (error_failed(b->error))
        return;
    name = arena_string(&b->graph->arena, name);
    if (!name || !ARRAY_PUSH(&b->graph->arena, &b->graph->outputs, (IrOutput){name, x}))
        ir_no_memory(b);
}

IrValue ir_borrowed_constant(IrBuilder *b, DType dtype, Shape shape, const void *data)
{
    return ir_emit(b, &(IrNode){IR_CONSTANT, {dtype, shape}, .data = data ? data : &zero});
}

IrValue ir_constant(IrBuilder *b, DType dtype, Shape shape, const void *data)
{
    IrValue x = ir_borrowed_constant(b, dtype, shape, data);
    if (x == IR_NONE)
        return x;
    IrNode *node = b->graph->nodes.items[x];
    node->data = arena_copy(&b->graph->arena, data, (size_t)ir_type_bytes(&node->type), 1);
    return node->data ? x : ir_no_memory(b);
}

IrValue ir_absent_constant(IrBuilder *b, const char *name, DType dtype, Shape shape)
{
    name = arena_string(&b->graph->arena, name);
    return name ? ir_emit(b, &(IrNode){IR_CONSTANT, {dtype, shape}, .name = name})
                : ir_no_memory(b);
}

IrValue ir_scalar(IrBuilder *b, Scalar value)
{
    return ir_constant(b, value.dtype, (Shape){0}, &value.bits);
}

IrValue ir_number(IrBuilder *b, DType dtype, double value)
{
    return ir_scalar(b, scalar_from_double(dtype, value));
}
