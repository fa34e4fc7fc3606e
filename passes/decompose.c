/* Decompose: leaves only the ops that kernels are made of. Composites are expanded, and nothing
 * that runs has an empty operand. Constants stay as they are, since the interpreter knows them. */
#include "passes/decompose.h"

#include "ir/regions.h"
#include "passes/family.h"
#include "passes/rewrite.h"

static bool is_empty(const IrBuilder *b, IrValue x)
{
    return ir_elements(b, x) == 0;
}

static IrValue drop_empty_parts(IrBuilder *b, const IrNode *node)
{
    IrValue *parts = ARENA_NEW(&b->graph->arena, IrValue, node->input_count);
    int count = 0;
    if (!parts) {
        error_no_memory(b->error);
        return IR_NONE;
    }
    for (int i = 0; i < node->input_count; i++) {
        if (!is_empty(b, node->inputs[i]))
            parts[count++] = node->inputs[i];
    }
    return ir_concat(b, parts, count, (int)node->attributes[0].items[0]);
}

/* An op on an empty operand gives one value throughout, if anything. */
static IrValue remove_empty(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    const IrType *type = &node->type;
    if (ir_has_trait(node, IR_CONTROL) && node->op != IR_ROW)
        return IR_NONE;
    if (node->input_count && shape_elements(&type->shape) == 0)
        return ir_constant(b, type->dtype, type->shape, NULL);
    bool found = false;
    for (int i = 0; i < node->input_count; i++)
        found |= is_empty(b, node->inputs[i]);
    if (!found)
        return IR_NONE;
    if (node->op == IR_CONCAT)
        return drop_empty_parts(b, node);
    if (node->op == IR_SCATTER)
        return node->inputs[0];
    if (node->op == IR_GATHER)
        return ir_fail(b, "every index is out of range, because the tensor is empty");
    if (node->op == IR_PAD)
        return ir_broadcast(b, node->inputs[1], type->shape);
    Scalar value = {type->dtype, 0};
    if (node->op == IR_REDUCE)
        value = scalar_identity((ScalarOp)node->attributes[IR_REDUCE_OP].items[0], type->dtype);
    return ir_broadcast(b, ir_scalar(b, value), type->shape);
}

/* Division is slow on the lanes, so a row is multiplied by one reciprocal. */
static IrValue divide_rows(IrBuilder *b, IrValue x, IrValue divisors)
{
    return ir_binary(b, IR_MUL, x, rewrite_reciprocal(b, divisors));
}

/* Shifting by the peak keeps exp from overflowing. */
static IrValue expand_softmax(IrBuilder *b, IrValue x, uint32_t axes, DType dtype)
{
    IrValue wide = ir_widen(b, x);
    x = ir_unary(b, IR_EXP, ir_binary(b, IR_SUB, wide, ir_reduce(b, IR_MAX, wide, axes)));
    x = decompose_mask_again(b, x, wide, axes);
    return ir_cast(b, divide_rows(b, x, ir_reduce(b, IR_ADD, x, axes)), dtype);
}

static IrValue expand_attention(IrBuilder *b, const IrNode *node, const PassContext *context)
{
    IrValue scores = node->inputs[0], values = node->inputs[1];
    if (!pass_decline_attention(context, ir_node(b, scores), ir_node(b, values)))
        return IR_NONE;
    uint32_t keys = 1u << (ir_rank(b, scores) - 1);
    IrValue weights = expand_softmax(b, scores, keys, ir_dtype(b, values));
    return ir_matmul(b, decompose_mask_again(b, weights, scores, keys), values);
}

static IrValue mean(IrBuilder *b, IrValue x, uint32_t axes)
{
    int64_t count = 1;
    for (int d = 0; d < ir_rank(b, x); d++)
        count *= axes >> d & 1 ? ir_dim(b, x, d) : 1;
    return ir_binary_number(b, IR_DIV, ir_reduce(b, IR_ADD, x, axes), (double)count);
}

static IrValue expand_norm(IrBuilder *b, const IrNode *node)
{
    uint32_t axes = ir_axis_mask(node->attributes[IR_NORM_AXES]);
    IrValue x = ir_widen(b, node->inputs[0]);
    if (node->attributes[IR_NORM_CENTRED].items[0])
        x = ir_binary(b, IR_SUB, x, mean(b, x, axes));
    IrValue spread =
        ir_binary(b, IR_ADD, mean(b, ir_binary(b, IR_MUL, x, x), axes), node->inputs[1]);
    return ir_cast(b, divide_rows(b, x, ir_unary(b, IR_SQRT, spread)), node->type.dtype);
}

/* Cores that share a table join their rows by a maximum, which a storage type does not have. Its
 * elements take a byte each, so they go as bytes. */
static IrValue gather_as_bytes(IrBuilder *b, const IrNode *node)
{
    DType dtype = node->type.dtype;
    DType byte = dtype_bits(dtype) == 8 ? dtype : dtype_is_float(dtype) ? DTYPE_F8E4M3FN : DTYPE_I8;
    IrValue indices = node->inputs[1];
    int axis = (int)node->attributes[0].items[0];
    IrValue table = ir_bitcast(b, ir_cast(b, node->inputs[0], byte), DTYPE_I8);
    return ir_cast(b, ir_bitcast(b, ir_gather(b, table, indices, axis), byte), dtype);
}

/* Pairs that are compared within one kernel take no memory, and 64 cost no more than a search. */
static const FewPairs few_fused_pairs = {64, 1 << 22}, few_stored_pairs = {4, 1 << 12};

static IrValue expand(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    const PassContext *context = rewrite_context(rewriter);
    FewPairs few_pairs = context->stores_every_value ? few_stored_pairs : few_fused_pairs;
    if (node->is_constant)
        return IR_NONE;
    switch (node->op) {
    case IR_CONV: return decompose_conv(b, node, (Share){0});
    case IR_SCATTER: return decompose_scatter(b, node, few_pairs);
    case IR_GATHER:
        return dtype_is_storage(node->type.dtype) &&
                       pass_kernel_rules(context->target) & KERNELS_LONE_GATHERS
                   ? gather_as_bytes(b, node)
                   : IR_NONE;
    case IR_SCAN: return decompose_scan(b, node);
    case IR_SORT: return decompose_sort(b, node, few_pairs);
    case IR_SOFTMAX:
        return expand_softmax(b, node->inputs[0], ir_axis_mask(node->attributes[0]),
                              node->type.dtype);
    case IR_ATTENTION: return expand_attention(b, node, context);
    case IR_NORM: return expand_norm(b, node);
    default: return IR_NONE;
    }
}

static IrValue replace_row(IrBuilder *b, IrValue stack, IrValue row, IrValue loop)
{
    IrValue rows = ir_coordinate(b, ir_dim(b, stack, 0), 0, ir_rank(b, stack));
    return ir_select(b, ir_binary(b, IR_EQ, rows, ir_turn(b, loop)), row, stack);
}

/* Carried values are replaced one after another, so one that is the next of another is copied
 * first. Where a row cannot be stored alone, the whole stack is. */
static IrValue prepare_end(IrBuilder *b, const IrNode *end, const Rewriter *rewriter)
{
    const PassContext *context = rewrite_context(rewriter);
    bool stores_whole = pass_kernel_rules(context->target) & KERNELS_WHOLE_STORES;
    if (!ir_ends_loop(b->graph, end))
        return IR_NONE;
    IrValue loop = end->inputs[IR_END_LOOP];
    IrValue *inputs = rewrite_copy_inputs(b, end);
    if (!inputs)
        return IR_NONE;
    for (int i = IR_END_CONDITION; i < end->input_count; i += 2) {
        bool is_pair = i > IR_END_CONDITION;
        if (is_empty(b, inputs[i]) ||
            (is_pair && (is_empty(b, inputs[i - 1]) || inputs[i] == inputs[i - 1])))
            continue;
        if (is_pair && stores_whole && ir_is_stacked(b->graph, end, i - 1))
            inputs[i] = replace_row(b, inputs[i - 1], inputs[i], loop);
        else if (kernel_views_carried(b->graph, inputs[i], loop))
            inputs[i] = ir_unary(b, IR_COPY, inputs[i]);
    }
    return rewrite_with_inputs(b, end, inputs);
}

bool pass_decompose(IrModule *module, const PassContext *context, Error *error)
{
    static const Rule rules[] = {
        {RULE_ANY_OP, remove_empty}, {RULE_ANY_OP, expand}, {IR_END, prepare_end}};
    return rewrite_once(module->graph, rules, COUNT_OF(rules), context, error) &&
           decompose_factors(module->graph, context->target, error) &&
           decompose_links(module->graph, context, error) &&
           decompose_lengths(module->graph, context->target, error);
}
