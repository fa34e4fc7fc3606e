/* The part of decompose that deals with run-time lengths. An update stays only where it changes the
 * state in place. A mask becomes a limit if no reader comes to what it would fill, and otherwise a
 * selection. */
#include <stdlib.h>

#include "ir/collective.h"
#include "ir/ports.h"
#include "passes/decompose.h"
#include "passes/demand.h"
#include "passes/family.h"
#include "passes/rewrite.h"

static int attribute(const IrNode *node, int index)
{
    return (int)node->attributes[index].items[0];
}

IrValue decompose_mask_again(IrBuilder *b, IrValue x, IrValue masked, uint32_t axes)
{
    for (const IrNode *node = ir_node(b, masked); node->op == IR_MASK || node->op == IR_CAST;
         node = ir_node(b, node->inputs[0])) {
        if (node->op == IR_CAST ? !dtype_is_float(ir_dtype(b, node->inputs[0]))
                                : attribute(node, IR_MASK_OP) != IR_MAX)
            break;
        if (node->op == IR_MASK && axes >> attribute(node, IR_MASK_AXIS) & 1)
            x = ir_mask(b, IR_ADD, x, attribute(node, IR_MASK_AXIS),
                        attribute(node, IR_MASK_LENGTH));
    }
    return x;
}

static IrValue expand_update(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    const bool *is_in_place = rewrite_context(rewriter);
    if (is_in_place[rewrite_old_value(rewriter)])
        return IR_NONE;
    return ir_place_from(b, node->inputs[0], node->inputs[1], attribute(node, IR_UPDATE_AXIS),
                         ir_length(b, attribute(node, IR_UPDATE_START)));
}

/* An update is computed into the first output that it is. */
static bool expand_updates(IrGraph *graph, Error *error)
{
    static const Rule rule = {IR_UPDATE, expand_update};
    bool *is_in_place = calloc((size_t)graph->nodes.count + 1, sizeof *is_in_place);
    if (!is_in_place)
        return error_no_memory(error);
    for (int i = graph->outputs.count - 1; i >= 0; i--)
        is_in_place[graph->outputs.items[i].value] =
            ir_updates_state(graph, &graph->outputs.items[i]);
    bool ok = rewrite_once(graph, &rule, 1, is_in_place, error);
    free(is_in_place);
    return ok;
}

/* States are replaced one after another, at the end. So no output may be read from one. */
static bool copy_outputs(IrGraph *graph, bool has_keepers, Error *error)
{
    IrBuilder b = {graph, error};
    for (int i = 0; i < graph->outputs.count && !error_failed(error); i++) {
        IrValue *value = &graph->outputs.items[i].value;
        const IrNode *input = ir_match(&b, ir_behind_views(graph, *value), IR_INPUT);
        b.origins = ir_node(&b, *value)->origins;
        bool is_kept = has_keepers && ir_port(graph, graph->outputs.items[i].name, true)->state;
        if (((input && ir_port(graph, input->name, false)->state) ||
             (is_kept && !kernel_computes(ir_node(&b, *value)))) &&
            ir_elements(&b, *value))
            *value = ir_unary(&b, IR_COPY, *value);
    }
    return !error_failed(error);
}

static bool is_state(IrBuilder *b, IrValue value)
{
    const IrNode *node = ir_node(b, value);
    return node->op == IR_UPDATE ||
           (node->op == IR_INPUT && ir_port(b->graph, node->name, false)->state);
}

/* A keeper takes in what a kernel has computed, and only a kernel can read what it holds. */
static IrValue copy_last_input(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    IrValue inputs[] = {node->inputs[0], node->inputs[node->input_count - 1]};
    IrValue *last = &inputs[node->input_count - 1];
    if (node->op == IR_UPDATE ? kernel_computes(ir_node(b, *last))
                              : !is_state(b, ir_exchange_source(b->graph, node)))
        return IR_NONE;
    IrNode changed = *node;
    *last = ir_unary(b, IR_COPY, *last);
    changed.inputs = inputs;
    return ir_emit(b, &changed);
}

static bool copy_for_keepers(IrGraph *graph, Error *error)
{
    static const Rule rules[] = {{IR_UPDATE, copy_last_input}, {IR_EXCHANGE, copy_last_input}};
    return rewrite_once(graph, rules, COUNT_OF(rules), NULL, error);
}

typedef struct {
    const Demand *demands;
    bool has_selected;
} Masks;

static IrValue resolve_mask(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    Masks *masks = rewrite_context(rewriter);
    if (demand_spares_mask(b->graph, node, &masks->demands[rewrite_old_value(rewriter)])) {
        IrNode limit = *node;
        limit.op = IR_LIMIT;
        return ir_emit(b, &limit);
    }
    masks->has_selected = true;
    Scalar fill = scalar_identity((ScalarOp)attribute(node, IR_MASK_OP), node->type.dtype);
    return ir_fill_from(b, node->inputs[0], attribute(node, IR_MASK_AXIS),
                        ir_length(b, attribute(node, IR_MASK_LENGTH)), fill);
}

/* A selection hides its length from the sums that follow, so their other masks are tried again. */
static bool resolve_masks(IrGraph *graph, Error *error)
{
    static const Rule rules[] = {{IR_MASK, resolve_mask}, {IR_LIMIT, resolve_mask}};
    for (Masks masks = {.has_selected = true}; masks.has_selected && !error_failed(error);) {
        Demand *demands = demand_of_values(graph, error);
        masks = (Masks){demands};
        if (!error_failed(error))
            rewrite_once(graph, rules, COUNT_OF(rules), &masks, error);
        free(demands);
    }
    return !error_failed(error);
}

bool decompose_lengths(IrGraph *graph, const Target *target, Error *error)
{
    bool has_keepers = pass_kernel_rules(target) & KERNELS_KEEPERS && ir_state_count(graph);
    return (!graph->lengths.count ||
            (expand_updates(graph, error) && resolve_masks(graph, error))) &&
           (!has_keepers || copy_for_keepers(graph, error)) &&
           copy_outputs(graph, has_keepers, error);
}
