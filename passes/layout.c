/* Layout: chooses the order of each tensor's dimensions in memory.
 *
 * Convolutions and pools want their channels last, so the importer puts transposes round them. This
 * pass moves each transpose past the ops that do not mind the order,
 *
 *     op(transpose(x), y) -> transpose(op(x, transpose back(y)))
 *
 * until it meets its inverse and both vanish. One that survives is a view, and costs no kernel
 * unless it reaches an output; on a constant it is applied as the program is written. */
#include "passes/pass.h"
#include "passes/rewrite.h"

/* An order, and the one that undoes it. */
typedef struct {
    int rank;
    const int64_t *forward;
    int64_t back[MAX_RANK];
} Order;

/* An operand that is cheap to transpose the other way. */
static bool follows_freely(const IrBuilder *b, const IrNode *node, int index)
{
    const IrNode *x = ir_node(b, node->inputs[index]);
    return x->is_constant || (ir_has_trait(node, IR_ELEMENTWISE) &&
                              shape_elements(&x->type.shape) < shape_elements(&node->type.shape));
}

/* Whether all the other operands are transposed in one way, and there is at least one. */
static bool find_order(const IrBuilder *b, const IrNode *node, Order *order)
{
    *order = (Order){node->type.shape.rank};
    for (int i = 0; i < node->input_count; i++) {
        if (follows_freely(b, node, i))
            continue;
        const IrNode *transpose = ir_match(b, node->inputs[i], IR_TRANSPOSE);
        if (!transpose || (order->forward && memcmp(order->forward, transpose->attributes[0].items,
                                                    (size_t)order->rank * sizeof(int64_t)) != 0))
            return false;
        order->forward = transpose->attributes[0].items;
    }
    for (int d = 0; order->forward && d < order->rank; d++)
        order->back[order->forward[d]] = d;
    return order->forward && !node->is_constant;
}

/* Puts a list that has an element for each dimension into the order before the transpose. */
static IrInts permute(const Order *order, const int64_t *items, int64_t *storage)
{
    for (int d = 0; d < order->rank; d++)
        storage[d] = items[order->back[d]];
    return (IrInts){order->rank, storage};
}

static IrInts rename_axes(const Order *order, IrInts axes, int64_t *storage)
{
    int count = 0;
    for (int d = 0; d < order->rank; d++) {
        if (ir_axis_mask(axes) >> order->back[d] & 1)
            storage[count++] = d;
    }
    return (IrInts){count, storage};
}

static IrValue sink_transpose(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    Order order;
    if (!find_order(b, node, &order))
        return IR_NONE;
    IrValue *inputs = ARENA_NEW(&b->graph->arena, IrValue, node->input_count);
    if (!inputs) {
        error_no_memory(b->error);
        return IR_NONE;
    }
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = rewrite_transpose(b, node->inputs[i], order.back);

    IrNode moved = *node;
    int64_t storage[2][MAX_RANK];
    permute(&order, node->type.shape.dims, moved.type.shape.dims);
    if (node->op == IR_SLICE || node->op == IR_PAD) {
        for (int a = 0; a < 2; a++)
            moved.attributes[a] = permute(&order, node->attributes[a].items, storage[a]);
    } else if (!ir_has_trait(node, IR_ELEMENTWISE)) {
        int a = node->op == IR_REDUCE ? IR_REDUCE_AXES : 0;
        moved.attributes[a] = rename_axes(&order, node->attributes[a], storage[0]);
    }
    return ir_transpose(b, rewrite_with_inputs(b, &moved, inputs), order.forward);
}

static const Rule rules[] = {
    {IR_TRANSPOSE, rewrite_merge_transposes},
    {RULE_ELEMENTWISE, sink_transpose},
    {IR_SLICE, sink_transpose},
    {IR_PAD, sink_transpose},
    {IR_CONCAT, sink_transpose},
    {IR_REDUCE, sink_transpose},
    {IR_GATHER, sink_transpose},
    {IR_SOFTMAX, sink_transpose},
    {IR_NORM, sink_transpose},
};

bool pass_layout(IrModule *module, const PassContext *context, Error *error)
{
    (void)context;
    return rewrite_once(module->graph, rules, COUNT_OF(rules), NULL, error);
}
