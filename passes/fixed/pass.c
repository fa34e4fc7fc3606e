/* Fixed point: for a machine without floats, rewrites all float arithmetic on integers. */
#include <math.h>

#include "ir/types.h"
#include "passes/fixed/lowering.h"
#include "passes/quantize.h"

enum { MOST_LISTED = 20 };

Fixed fixed_operand(FixedLowering *l, IrValue old)
{
    if (ir_has_trait(l->r.old[old], IR_CONTROL))
        return fixed_control_number(l, old);
    return l->r.old[old]->is_constant ? fixed_constant(&l->r.b, rebuild_value(&l->r, old))
                                      : l->values[old].number;
}

Interval fixed_interval(const FixedLowering *l, IrValue old, Interval bound)
{
    const ValueRange *range = ranges_of_node(l->context->ranges, l->r.old[old]);
    if (!range)
        return bound;
    Interval seen = {range->low, range->high};
    Interval both = {fmax(bound.low, seen.low), fmin(bound.high, seen.high)};
    return !bound.is_guess && interval_peak(bound) < interval_peak(seen) && both.low <= both.high &&
                   interval_peak(both) > 0
               ? both
               : seen;
}

void fixed_require_interval(FixedLowering *l, IrValue old, Interval interval)
{
    if (interval.is_guess)
        ranges_require(l->context->ranges, l->r.old[old], l->r.b.error);
}

IrValue fixed_operand_at(FixedLowering *l, IrValue old, double step)
{
    IrValue q = fixed_at(&l->f, fixed_operand(l, old), step);
    return ir_broadcast(&l->r.b, q, l->r.old[old]->type.shape);
}

static bool has_floats(IrNode *const *nodes, const IrNode *node)
{
    bool has = fixed_is_real(node);
    for (int i = 0; i < node->input_count; i++)
        has |= fixed_is_real(nodes[node->inputs[i]]);
    return has && !node->is_constant;
}

static bool needs_lowering(const IrGraph *graph)
{
    bool does = false;
    for (IrValue v = 0; v < graph->nodes.count; v++)
        does |= has_floats(graph->nodes.items, ir_graph_node(graph, v));
    for (int i = 0; i < graph->outputs.count; i++)
        does |= fixed_is_real(ir_graph_node(graph, graph->outputs.items[i].value));
    return does;
}

/* Lists every node at once. */
static bool check_nodes(const FixedLowering *l, const IrGraph *graph, Error *error)
{
    Text list = {0};
    int count = 0;
    bool has_product = false;
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        const char *why =
            has_floats(graph->nodes.items, node) ? fixed_find_obstacle(l, node) : NULL;
        has_product |= why && quantize_is_candidate(graph, node) &&
                       precision_of_node(&l->context->precision, node) == PRECISION_F32;
        if (why && count++ < MOST_LISTED) {
            text_add(&list, "\n  node ");
            text_quote(&list, ir_node_label(node));
            text_format(&list, ": %s", why);
        }
    }
    if (count > MOST_LISTED)
        text_format(&list, "\n  and %d more", count - MOST_LISTED);
    if (count)
        error_set(error, ERROR_UNSUPPORTED, "the machine has no floats%s:%s",
                  has_product
                      ? "; quantize the model with --precision int8 or int16, and --calibrate DIR"
                      : ", and these have no form in integers",
                  text_string(&list));
    text_free(&list);
    return !count;
}

static void lower_node(FixedLowering *l, IrValue v)
{
    const IrNode *node = l->r.old[v];
    l->r.b.origins = node->origins;
    l->values[v].source = v;
    if (ir_has_trait(node, IR_ACROSS) && dtype_is_float(node->type.dtype))
        ir_fail(&l->r.b, "floats cannot be made integers across chips; split the graph afterwards");
    else if (ir_has_trait(node, IR_CONTROL))
        fixed_lower_control(l, v);
    else if (!has_floats(l->r.old, node))
        rebuild_copy(&l->r, v);
    else
        (node->op == IR_INPUT ? fixed_lower_input : fixed_lower_op)(l, v);
    if (error_failed(l->r.b.error))
        ir_blame_node(node, l->r.b.error);
}

static bool lower_graph(FixedLowering *l, IrGraph *graph, Arena *arena, Error *error)
{
    l->r.b = (IrBuilder){graph, error};
    if (!quantize_widen(graph, error) || !users_find(&l->users, graph, arena, error) ||
        !check_nodes(l, graph, error))
        return false;
    l->exactness = exactness_find(graph, arena);
    l->values = ARENA_NEW(arena, FixedValue, graph->nodes.count);
    if (!l->exactness || !l->values)
        return error_no_memory(error);
    if (!rebuild_start(&l->r, graph, error))
        return false;
    l->f = (FixedBuilder){&l->r.b, l->context->target->arithmetic.rounding};
    for (IrValue v = 0; v < l->r.old_count && !error_failed(error); v++)
        lower_node(l, v);
    if (!error_failed(error))
        fixed_lower_outputs(l);
    return rebuild_finish(&l->r);
}

bool pass_fixed_point(IrModule *module, const PassContext *context, Error *error)
{
    if (pass_has_floats(context) || !needs_lowering(module->graph))
        return true;
    Arena arena = {0};
    FixedLowering lowering = {.context = context};
    bool ok = lower_graph(&lowering, module->graph, &arena, error);
    arena_free(&arena);
    return ok;
}
