/* Keep weights: where a product's operand or a gather's table is a constant that is made from
 * bytes, such as weights of 8 or 4 bits with their scales, the program holds the bytes and the
 * device does the rest.
 *
 * A copy is never a constant, so one between the bytes and their recipe ends the folding there. */
#include "passes/pass.h"
#include "passes/rewrite.h"

/* A smaller tensor is not worth a kernel. */
enum { MIN_BYTES = 4096 };

/* Whether a value is bytes that are stored as they are: neither widened nor unpacked. */
static bool is_plain_bytes(const IrBuilder *b, IrValue x)
{
    const IrNode *node = ir_node(b, x);
    if (dtype_size(node->type.dtype) != 1 || node->type.dtype == DTYPE_BOOL)
        return false;
    while (ir_has_trait(node, IR_VIEW) && node->op != IR_BROADCAST)
        node = ir_node(b, node->inputs[0]);
    return node->op == IR_CONSTANT || node->op == IR_CAST;
}

/* Returns `x` if no such bytes go into it. */
static IrValue compute_on_device(IrBuilder *b, IrValue x, int *steps)
{
    const IrNode *node = ir_node(b, x);
    if (!node->is_constant || ir_type_bytes(&node->type) < MIN_BYTES || --*steps < 0)
        return x;
    if (is_plain_bytes(b, x))
        return ir_unary(b, IR_COPY, x);
    if (!ir_has_trait(node, IR_VIEW | IR_ELEMENTWISE) && node->op != IR_GATHER)
        return x;
    IrValue inputs[SCALAR_MAX_OPERANDS];
    bool has_changed = false;
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = compute_on_device(b, node->inputs[i], steps);
        has_changed |= inputs[i] != node->inputs[i];
    }
    return has_changed ? rewrite_with_inputs(b, node, inputs) : x;
}

static IrValue keep_operands(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    if (node->is_constant || node->input_count != 2 ||
        dtype_size(ir_dtype(b, node->inputs[0])) == 1)
        return IR_NONE;
    IrValue inputs[2];
    for (int i = 0; i < 2; i++)
        inputs[i] = compute_on_device(b, node->inputs[i], &(int){PASS_MAX_KEPT_STEPS});
    bool has_changed = inputs[0] != node->inputs[0] || inputs[1] != node->inputs[1];
    return has_changed ? rewrite_with_inputs(b, node, inputs) : IR_NONE;
}

/* Gathers from the bytes that `table` is made of, and then does to them what made it. That works
 * for a chain of ops whose other operands are single values. Otherwise gives IR_NONE. */
static IrValue gather_first(IrBuilder *b, const IrNode *gather, IrValue table, int steps)
{
    const IrNode *node = ir_node(b, table);
    if (is_plain_bytes(b, table)) {
        table = ir_reshape(b, table, ir_shape(b, gather->inputs[0]));
        return rewrite_with_inputs(b, gather, (IrValue[]){table, gather->inputs[1]});
    }
    if (steps == 0 || (node->op != IR_RESHAPE && !ir_has_trait(node, IR_ELEMENTWISE)))
        return IR_NONE;
    IrValue inputs[SCALAR_MAX_OPERANDS] = {IR_NONE};
    for (int i = 1; i < node->input_count; i++) {
        if (ir_elements(b, node->inputs[i]) != 1)
            return IR_NONE;
        inputs[i] = ir_reshape(b, node->inputs[i], (Shape){0});
    }
    inputs[0] = gather_first(b, gather, node->inputs[0], steps - 1);
    return inputs[0] == IR_NONE || node->op == IR_RESHAPE ? inputs[0]
                                                          : rewrite_with_inputs(b, node, inputs);
}

static IrValue keep_table(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    IrValue table = node->inputs[0];
    bool is_widened = ir_is_constant(b, table) && dtype_size(node->type.dtype) > 1;
    return is_widened && !node->is_constant && ir_elements(b, table) >= MIN_BYTES
               ? gather_first(b, node, table, PASS_MAX_KEPT_STEPS)
               : IR_NONE;
}

static const Rule rules[] = {
    {IR_MATMUL, keep_operands}, {IR_CONV, keep_operands}, {IR_GATHER, keep_table}};

bool pass_keep_weights(IrModule *module, const PassContext *context, Error *error)
{
    (void)context;
    return rewrite_graph(module->graph, &(RuleSet){rules, COUNT_OF(rules), .max_rounds = 1}, error);
}
