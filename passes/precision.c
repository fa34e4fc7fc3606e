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
#include "passes/exactness.h"
#include "passes/match.h"
#include "passes/precision_constants.h"
#include "passes/rewrite.h"

/* What is known of a value before the graph is rewritten. */
typedef struct {
    bool is_stored_wide; /* or a view of such a value */
    bool is_lowered;     /* it is one of the products */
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
    return node->op == IR_GATHER ? 1 : node->op == IR_MATMUL ? 2 : node->input_count;
}

/* A fill that rounding would change must not be rounded for the users that are not products. */
static bool has_exact_fill(const IrGraph *graph, const IrNode *pad, DType format)
{
    double fill;
    return match_uniform(&(IrBuilder){(IrGraph *)graph}, pad->inputs[1], &fill) &&
           scalar_to_double(scalar_from_double(format, fill)) == fill;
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

static bool wants_narrow(const Lowering *l, IrValue value)
{
    return l->plans[value].is_lowered || (l->plans[value].is_carrier && l->plans[value].is_wanted);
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
        for (int i = 0; i < operand_count(node) && wants_narrow(l, v); i++)
            l->plans[node->inputs[i]].is_wanted |=
                ir_graph_node(graph, node->inputs[i])->type.dtype == DTYPE_F32;
    }
}

static void mark_partly_wanted(Lowering *l, const IrGraph *graph)
{
    for (IrValue v = graph->nodes.count - 1; v >= 0; v--) {
        const IrNode *node = ir_graph_node(graph, v);
        Plan *plan = &l->plans[v];
        bool wants = wants_narrow(l, v), picks = node->op == IR_SLICE || node->op == IR_GATHER;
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

/* A product of another format must not get its operands from this one. */
static void mark_products(Lowering *l, const IrGraph *graph, const PassContext *context)
{
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        l->plans[v].is_lowered = precision_rounding(context, graph, node) == l->format;
        for (int i = 0; i < 2 && !l->plans[v].is_lowered && precision_is_candidate(graph, node);
             i++)
            l->plans[ir_behind_views(graph, node->inputs[i])].is_stored_wide = true;
    }
}

/* False when memory runs out. */
static bool make_plans(Lowering *l, const IrGraph *graph, const PassContext *context)
{
    const Exactness *exactness = exactness_find(graph, &l->arena);
    l->plans = ARENA_NEW(&l->arena, Plan, graph->nodes.count + 1);
    if (!exactness || !l->plans)
        return false;
    for (IrValue v = 0; v < graph->nodes.count; v++)
        l->plans[v].is_stored_wide = exactness[v].is_exact;
    mark_products(l, graph, context);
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

static IrValue on_narrow_operands(Lowering *l, IrBuilder *b, const IrNode *node)
{
    if (node->op == IR_MATMUL)
        precision_check_scaled(b, node, l->format);
    IrValue *inputs = rewrite_copy_inputs(b, node);
    for (int i = 0; inputs && i < operand_count(node); i++)
        inputs[i] = ir_dtype(b, inputs[i]) == DTYPE_F32 ? narrowed(l, b, inputs[i]) : inputs[i];
    return rewrite_with_inputs(b, node, inputs);
}

static IrValue on_wide_operands(Lowering *l, IrBuilder *b, const IrNode *node)
{
    IrValue *inputs = rewrite_copy_inputs(b, node);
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
    Lowering *l = rewrite_context(rewriter);
    Plan plan = l->plans[rewrite_old_value(rewriter)];
    if (node->is_constant || ir_has_trait(node, IR_CONTROL))
        return IR_NONE;
    if (plan.is_carrier && (plan.is_wanted || has_only_narrow_operands(l, node)))
        return lower_carrier(l, b, node, plan);
    IrValue wide = (plan.is_lowered ? on_narrow_operands : on_wide_operands)(l, b, node);
    if (!plan.is_wanted)
        return wide;
    IrValue narrow = narrowed(l, b, wide);
    return plan.is_stored_wide ? wide : keep_only(l, b, narrow);
}

/* 16-bit integers are finer than any float of that size. */
DType precision_rounding(const PassContext *context, const IrGraph *graph, const IrNode *node)
{
    if (!precision_is_candidate(graph, node) || !pass_has_floats(context) ||
        (ir_graph_node(graph, node->inputs[0])->type.dtype != DTYPE_F32 &&
         ir_graph_node(graph, node->inputs[1])->type.dtype != DTYPE_F32))
        return DTYPE_NONE;
    Precision precision = precision_of_node(&context->precision, node);
    if (precision_info[precision].kind != PRECISION_ROUNDED)
        precision =
            precision == PRECISION_INT16 ? PRECISION_F32 : precision_companion(context->target);
    return precision == PRECISION_F32 ? DTYPE_NONE : precision_info[precision].elements;
}

static bool lower_to(IrGraph *graph, DType format, const PassContext *context, Error *error)
{
    static const Rule rules[] = {{RULE_ANY_OP, lower}};
    bool is_needed = false;
    for (IrValue v = 0; v < graph->nodes.count && !is_needed; v++)
        is_needed = precision_rounding(context, graph, ir_graph_node(graph, v)) == format;
    if (!is_needed)
        return true;
    Lowering lowering = {format}, *l = &lowering;
    bool ok = rewrite_drop_dead(graph, true, error) &&
              (make_plans(l, graph, context) || error_no_memory(error)) &&
              rewrite_once(graph, rules, COUNT_OF(rules), l, error);
    arena_free(&l->arena);
    return ok;
}

bool pass_precision(IrModule *module, const PassContext *context, Error *error)
{
    bool ok = true;
    for (Precision p = PRECISION_F32 + 1; precision_info[p].kind == PRECISION_ROUNDED && ok; p++)
        ok = lower_to(module->graph, precision_info[p].elements, context, error);
    return ok;
}
