/* Precision: products of f32 take their operands in a narrower format, and still sum in f32.
 *
 * A cast in front of a product would be a kernel of its own. So it moves up through the ops that
 * only carry elements (views, concat, gather, max and min), with which rounding commutes, until it
 * ends the kernel that computes them. Only the narrow tensor is then stored. Its other users widen
 * it again, each with a cast of its own below any views, because fusion would store a shared one.
 *
 * A value that has to be stored wide anyway, such as an input or an output, stays exact for those
 * other users. So does one that goes into a softmax, where exp turns an absolute error into a
 * relative one, and a mask such as -FLT_MAX would become infinite; one that is sensitive; and
 * one of which products read only a part. */
#include "passes/precision.h"

#include "ir/regions.h"
#include "passes/pass.h"
#include "passes/precision_constants.h"
#include "passes/sensitivity.h"

/* What is known of a value before the graph is rewritten. */
typedef struct {
    bool is_stored_wide; /* or a view of such a value */
    bool is_logit;       /* a softmax reads it, perhaps through sums, choices and views */
    bool is_carrier;     /* its op may as well work on narrow elements */
    bool is_wanted;      /* a product reads it, perhaps through carriers */
    bool is_picked,
        is_read_wide; /* by a wanted slice or gather, and by what wants nothing narrow */
} Plan;

/* The narrow form of a value of the new graph. */
typedef struct {
    IrValue value;
    bool is_only_form; /* the wide value is just a cast of it */
} Twin;

typedef struct {
    DType format;
    Plan *plans;
    Arena arena;
    ARRAY(Twin) twins;
} Lowering;

/* How many of its first inputs hold the elements of a product or a carrier. */
static int operand_count(const IrNode *node)
{
    return node->op == IR_GATHER ? 1 : node->input_count;
}

/* A fill that rounding would change must not be rounded for the users that are not products. */
static bool has_exact_fill(const IrGraph *graph, const IrNode *pad, DType format)
{
    Scalar fill;
    if (!ir_is_uniform(&(IrBuilder){(IrGraph *)graph}, pad->inputs[1], &fill))
        return false;
    double value = scalar_to_double(fill);
    return scalar_to_double(scalar_from_double(format, value)) == value;
}

/* What picks a part of a wide tensor comes before the cast, which then has less to do. */
static bool is_carrier(const Lowering *l, const IrGraph *graph, const IrNode *node)
{
    if (node->type.dtype != DTYPE_F32 || node->is_constant || !node->input_count)
        return false;
    bool may_pick = !l->plans[node->inputs[0]].is_stored_wide;
    switch (node->op) {
    case IR_SLICE:
    case IR_GATHER: return may_pick;
    case IR_REDUCE: {
        int64_t op = node->attributes[IR_REDUCE_OP].items[0];
        return may_pick && (op == IR_MAX || op == IR_MIN);
    }
    case IR_PAD: return has_exact_fill(graph, node, l->format);
    default: return node->op == IR_CONCAT || ir_has_trait(node, IR_VIEW);
    }
}

static void mark_stored_wide(Plan *plans, const IrGraph *graph)
{
    for (int i = 0; i < graph->outputs.count; i++)
        plans[graph->outputs.items[i].value].is_stored_wide = true;
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        plans[v].is_stored_wide |= node->op == IR_INPUT || ir_has_trait(node, IR_CONTROL);
        for (int i = 0; i < node->input_count && ir_has_trait(node, IR_CONTROL); i++)
            plans[node->inputs[i]].is_stored_wide = true;
    }
}

static void mark_logits(Plan *plans, const IrGraph *graph)
{
    for (IrValue v = graph->nodes.count - 1; v >= 0; v--) {
        const IrNode *node = ir_graph_node(graph, v);
        bool passes_on = node->op == IR_ADD || node->op == IR_SUB || node->op == IR_MUL ||
                         node->op == IR_SELECT || ir_has_trait(node, IR_VIEW);
        for (int i = 0; i < node->input_count; i++)
            plans[node->inputs[i]].is_logit |=
                node->op == IR_SOFTMAX || (passes_on && plans[v].is_logit);
        plans[v].is_stored_wide |= plans[v].is_logit;
    }
}

static bool wants_narrow(const Lowering *l, const IrGraph *graph, IrValue value)
{
    return precision_lowers(graph, ir_graph_node(graph, value)) ||
           (l->plans[value].is_carrier && l->plans[value].is_wanted);
}

static void mark_wanted(Lowering *l, const IrGraph *graph)
{
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        Plan *plan = &l->plans[v];
        bool is_view = ir_has_trait(node, IR_VIEW);
        plan->is_carrier = is_carrier(l, graph, node) && (is_view || !plan->is_stored_wide);
        plan->is_stored_wide |= is_view && l->plans[node->inputs[0]].is_stored_wide;
        plan->is_wanted = false;
    }
    for (IrValue v = graph->nodes.count - 1; v >= 0; v--) {
        const IrNode *node = ir_graph_node(graph, v);
        for (int i = 0; i < operand_count(node) && wants_narrow(l, graph, v); i++)
            l->plans[node->inputs[i]].is_wanted = true;
    }
}

static void mark_partly_wanted(Lowering *l, const IrGraph *graph)
{
    for (IrValue v = graph->nodes.count - 1; v >= 0; v--) {
        const IrNode *node = ir_graph_node(graph, v);
        Plan *plan = &l->plans[v];
        bool wants = wants_narrow(l, graph, v),
             picks = node->op == IR_SLICE || node->op == IR_GATHER;
        bool passes_on = ir_has_trait(node, IR_VIEW) && (!picks || plan->is_picked);
        plan->is_stored_wide |=
            plan->is_picked && plan->is_read_wide && !ir_has_trait(node, IR_VIEW);
        for (int i = 0; i < operand_count(node); i++) {
            Plan *input = &l->plans[node->inputs[i]];
            input->is_picked |= wants && (picks || (passes_on && plan->is_picked));
            input->is_read_wide |= !wants || (passes_on && plan->is_read_wide);
        }
    }
}

/* False when memory runs out. */
static bool make_plans(Lowering *l, const IrGraph *graph)
{
    bool *is_sensitive = ARENA_NEW(&l->arena, bool, graph->nodes.count);
    l->plans = ARENA_NEW(&l->arena, Plan, graph->nodes.count + 1);
    if (!is_sensitive || !l->plans)
        return false;
    sensitivity_find(graph, is_sensitive);
    for (IrValue v = 0; v < graph->nodes.count; v++)
        l->plans[v].is_stored_wide = is_sensitive[v];
    mark_stored_wide(l->plans, graph);
    mark_logits(l->plans, graph);
    mark_wanted(l, graph);
    mark_partly_wanted(l, graph);
    mark_wanted(l, graph);
    return true;
}

static Twin twin_of(const Lowering *l, IrValue wide)
{
    return wide >= 0 && wide < l->twins.count ? l->twins.items[wide] : (Twin){IR_NONE};
}

static void set_twin(Lowering *l, IrBuilder *b, IrValue wide, Twin twin)
{
    while (l->twins.count <= wide && !error_failed(b->error)) {
        if (!ARRAY_PUSH(&l->arena, &l->twins, (Twin){IR_NONE}))
            error_no_memory(b->error);
    }
    if (!error_failed(b->error))
        l->twins.items[wide] = twin;
}

static IrValue narrowed(Lowering *l, IrBuilder *b, IrValue x)
{
    IrValue narrow = twin_of(l, x).value;
    if (narrow != IR_NONE && ir_scope_sees(&b->graph->scope, b->graph, narrow))
        return narrow;
    const IrNode *cast = ir_match(b, x, IR_CAST);
    if (ir_is_constant(b, x)) {
        narrow = precision_narrow_constant(b, x, l->format);
    } else if (cast && ir_dtype(b, cast->inputs[0]) == l->format) {
        narrow = cast->inputs[0];
    } else {
        precision_check_kept(b, x, l->format);
        narrow = ir_cast(b, x, l->format);
    }
    set_twin(l, b, x, (Twin){narrow});
    return narrow;
}

static IrValue *copy_inputs(Lowering *l, IrBuilder *b, const IrNode *node)
{
    IrValue *inputs =
        arena_copy(&l->arena, node->inputs, (size_t)node->input_count, sizeof(IrValue));
    if (!inputs)
        error_no_memory(b->error);
    return inputs;
}

static IrValue on_narrow_operands(Lowering *l, IrBuilder *b, const IrNode *node)
{
    IrValue *inputs = copy_inputs(l, b, node);
    for (int i = 0; inputs && i < operand_count(node); i++)
        inputs[i] = narrowed(l, b, inputs[i]);
    return rewrite_with_inputs(b, node, inputs);
}

static IrValue on_wide_operands(Lowering *l, IrBuilder *b, const IrNode *node)
{
    IrValue *inputs = copy_inputs(l, b, node);
    for (int i = 0; inputs && i < node->input_count; i++) {
        Twin twin = twin_of(l, inputs[i]);
        if (i && node->inputs[i] == node->inputs[i - 1])
            inputs[i] = inputs[i - 1];
        else if (twin.is_only_form)
            inputs[i] = ir_cast(b, twin.value, DTYPE_F32);
    }
    return rewrite_with_inputs(b, node, inputs);
}

static bool has_only_narrow_operands(const Lowering *l, const IrNode *node)
{
    bool has = true;
    for (int i = 0; i < (node->op == IR_CONCAT ? node->input_count : 1); i++)
        has &= twin_of(l, node->inputs[i]).is_only_form;
    return has;
}

/* The cast stands for the value until its users have made their own, and is then dead. */
static IrValue keep_only(Lowering *l, IrBuilder *b, IrValue narrow)
{
    IrValue wide = ir_cast(b, narrow, DTYPE_F32);
    set_twin(l, b, wide, (Twin){narrow, true});
    return wide;
}

static IrValue lower_carrier(Lowering *l, IrBuilder *b, const IrNode *node, Plan plan)
{
    IrValue narrow = on_narrow_operands(l, b, node);
    if (!plan.is_stored_wide || has_only_narrow_operands(l, node))
        return keep_only(l, b, narrow);
    IrValue wide = on_wide_operands(l, b, node);
    set_twin(l, b, wide, (Twin){narrow});
    return wide;
}

/* Nothing may stand among a region's own nodes, so their users narrow them. */
static IrValue lower(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    Lowering *l = *(Lowering *const *)rewrite_context(rewriter);
    Plan plan = l->plans[rewrite_old_value(rewriter)];
    if (node->is_constant || ir_has_trait(node, IR_CONTROL))
        return IR_NONE;
    if (plan.is_carrier && (plan.is_wanted || has_only_narrow_operands(l, node)))
        return lower_carrier(l, b, node, plan);
    IrValue wide =
        (precision_lowers(b->graph, node) ? on_narrow_operands : on_wide_operands)(l, b, node);
    if (!plan.is_wanted)
        return wide;
    IrValue narrow = narrowed(l, b, wide);
    return plan.is_stored_wide ? wide : keep_only(l, b, narrow);
}

bool pass_precision(IrModule *module, const PassContext *context, Error *error)
{
    static const Rule rules[] = {{RULE_ANY_OP, lower}};
    IrGraph *graph = module->graph;
    if (!context->precision)
        return true;
    if (!rewrite_drop_dead(graph, true, error))
        return false;
    Lowering lowering = {context->precision}, *l = &lowering;
    RuleSet set = {rules, COUNT_OF(rules), .max_rounds = 1, .context = &l};
    bool ok = (make_plans(l, graph) || error_no_memory(error)) && rewrite_graph(graph, &set, error);
    arena_free(&l->arena);
    return ok;
}
