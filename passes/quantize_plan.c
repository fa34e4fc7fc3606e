#include "passes/quantize_plan.h"

#include "passes/exactness.h"
#include "passes/match.h"
#include "passes/quantize.h"

/* What a value's readers make of it, directly or through carriers. */
typedef struct {
    bool is_wanted, is_read_by_matmul, is_read_wide;
    bool needs_fill;      /* something other than a max would see a padding of -infinity */
    bool reaches_product; /* a quantized one depends on it */
    IrValue conv;         /* 1 + the quantized conv whose elementwise epilogue it is in, or 0 */
    IrValue parent;       /* in the tree of those that share its grid */
} Wishes;

typedef struct {
    const IrGraph *graph;
    const PassContext *context;
    Precision precision;
    QuantizedValue *values;
    Wishes *demands;
} Planner;

/* Quantizing all of a tensor for the sake of a smaller part is a waste, and costs that its range.
 */
enum { LEAST_CARRIED_SHARE = 4 };

static const IrNode *node_of(const Planner *p, IrValue value)
{
    return ir_graph_node(p->graph, value);
}

static bool is_attention(const Planner *p, IrValue product, const Exactness *exactness)
{
    const IrNode *node = node_of(p, product), *left = node_of(p, node->inputs[0]);
    if (left->is_constant || node_of(p, node->inputs[1])->is_constant)
        return false;
    while (ir_has_trait(left, IR_VIEW) || left->op == IR_SELECT)
        left = node_of(p, left->inputs[left->op == IR_SELECT ? 2 : 0]);
    return exactness[product].is_logit || left->op == IR_SOFTMAX;
}

/* Attention is left in floats, where it is one kernel, unless an override names it. */
static void choose_product(Planner *p, IrValue v, const Exactness *exactness)
{
    const IrNode *node = node_of(p, v);
    const PrecisionRequest *request = &p->context->precision;
    bool has_floats = pass_has_floats(p->context);
    p->values[v].is_product =
        quantize_is_candidate(p->graph, node) && precision_of_node(request, node) == p->precision &&
        (!has_floats || precision_override(request, node) || !is_attention(p, v, exactness));
    if (p->values[v].is_product)
        p->values[v].input = ranges_of_channels(p->context->ranges, p->graph, node->inputs[0]);
    p->values[v].may_overflow =
        p->values[v].is_product && grid_may_overflow(p->graph, node, p->precision, p->context);
    /* Without calibrated sums, only weights bound them. */
    p->values[v].is_per_token =
        p->values[v].is_product && node->op == IR_MATMUL &&
        request->outliers == OUTLIERS_PER_TOKEN && p->precision != PRECISION_INT16 &&
        !node_of(p, node->inputs[0])->is_constant &&
        (!p->values[v].may_overflow || node_of(p, node->inputs[1])->is_constant);
}

static bool is_carrier(const Planner *p, IrValue v)
{
    const IrNode *node = node_of(p, v);
    if (node->type.dtype != DTYPE_F32 || node->is_constant || !node->input_count)
        return false;
    bool is_ordered = dtype_is_integer(precision_info[p->precision].elements), is_varying = true;
    const IrBuilder b = {(IrGraph *)p->graph};
    double fill;
    switch (node->op) {
    case IR_SLICE:
        return ir_elements(&b, v) * LEAST_CARRIED_SHARE >= ir_elements(&b, node->inputs[0]);
    case IR_PAD:
        return match_number(&b, node->inputs[1], &fill) &&
               (fill == 0 || (is_ordered && fill < -0x1p127 && !p->demands[v].needs_fill));
    case IR_CONCAT:
        for (int i = 0; i < node->input_count; i++)
            is_varying &= !node_of(p, node->inputs[i])->is_constant;
        return is_varying && !p->values[v].is_exact;
    case IR_REDUCE: return is_ordered && ir_reduces_by(node, IR_MAX) && !p->values[v].is_exact;
    default: return ir_has_trait(node, IR_VIEW);
    }
}

static void pass_demand_on(Planner *p, IrValue v, int index)
{
    const IrNode *node = node_of(p, v);
    const QuantizedValue *value = &p->values[v];
    Wishes own = p->demands[v], *input = &p->demands[node->inputs[index]];
    bool carries = value->is_carrier && index < quantize_carried_count(node);
    bool multiplies = value->is_product && !(value->is_per_token && index == 0);
    input->is_wanted |= multiplies || (carries && own.is_wanted);
    input->is_read_by_matmul |=
        (multiplies && node->op == IR_MATMUL) || (carries && own.is_read_by_matmul);
    input->is_read_wide |= carries ? own.is_read_wide : !multiplies;
    input->needs_fill |=
        ir_has_trait(node, IR_VIEW) ? own.needs_fill : !ir_reduces_by(node, IR_MAX);
    input->reaches_product |= value->is_product || own.reaches_product;
    p->values[node->inputs[index]].is_exact |=
        (ir_has_trait(node, IR_VIEW) && value->is_exact) ||
        (!multiplies && (node->op == IR_MATMUL || node->op == IR_CONV));
}

/* The input of a matmul that something else reads too is a transformer's residual stream, which
 * would gather the noise of every layer. */
static void find_demands(Planner *p)
{
    for (IrValue v = p->graph->nodes.count - 1; v >= 0; v--) {
        const Wishes *demand = &p->demands[v];
        p->values[v].is_exact |= demand->is_read_by_matmul && demand->is_read_wide;
        p->values[v].is_carrier = is_carrier(p, v);
        for (int i = 0; i < node_of(p, v)->input_count; i++)
            pass_demand_on(p, v, i);
    }
}

static void want_stored(Planner *p, IrValue v)
{
    p->demands[v].is_wanted |= p->demands[v].reaches_product && !p->values[v].is_exact;
}

/* A conv's epilogue also ends at a pool, and where it meets a later conv's, as a shortcut does. */
static void want_stored_epilogues(Planner *p)
{
    for (IrValue v = 0; v < p->graph->nodes.count; v++) {
        const IrNode *node = node_of(p, v);
        IrValue latest = p->values[v].is_product && node->op == IR_CONV ? 1 + v : 0;
        bool is_elementwise = ir_has_trait(node, IR_ELEMENTWISE) && node->type.dtype == DTYPE_F32;
        for (int i = 0; i < node->input_count && is_elementwise; i++) {
            const Wishes *input = &p->demands[node->inputs[i]];
            if (!input->is_wanted && input->conv > latest &&
                shape_equal(&node->type.shape, &node_of(p, node->inputs[i])->type.shape))
                latest = input->conv;
        }
        p->demands[v].conv = latest;
        for (int i = 0; i < node->input_count; i++) {
            IrValue input = node->inputs[i];
            if (p->demands[input].conv && p->demands[input].conv != latest &&
                shape_elements(&node_of(p, input)->type.shape) >= shape_elements(&node->type.shape))
                want_stored(p, input);
        }
    }
}

static IrValue root_of(const Planner *p, IrValue v)
{
    while (p->demands[v].parent != v)
        v = p->demands[v].parent = p->demands[p->demands[v].parent].parent;
    return v;
}

static bool is_quantized(const Planner *p, IrValue v)
{
    return p->demands[v].is_wanted && !node_of(p, v)->is_constant;
}

static void join_carried(Planner *p)
{
    for (IrValue v = 0; v < p->graph->nodes.count; v++) {
        const IrNode *node = node_of(p, v);
        p->demands[v].parent = v;
        for (int i = 0;
             is_quantized(p, v) && p->values[v].is_carrier && i < quantize_carried_count(node); i++)
            p->demands[root_of(p, v)].parent = root_of(p, node->inputs[i]);
    }
}

static bool gather_needs(Planner *p, GridNeeds *needs, IrValue v, Arena *arena, Error *error)
{
    const IrNode *node = node_of(p, v);
    QuantizedValue *value = &p->values[v];
    if (is_quantized(p, v)) {
        GridNeeds *own = &needs[root_of(p, v)];
        value->grid = &own->grid;
        if (value->is_carrier)
            own->mixes_channels |= !ranges_keeps_channels(p->graph, node);
        else if (!grid_add_source(own, node, p->precision, p->context, error))
            return ir_blame_node(node, error);
    }
    for (int i = value->is_per_token; i < 2 && value->is_product; i++) {
        if (!is_quantized(p, node->inputs[i]))
            continue;
        GridNeeds *operand = &needs[root_of(p, node->inputs[i])];
        value->operands[i] = &operand->grid;
        if (!grid_add_reader(operand, p->graph, node, i, arena, error) ||
            (value->may_overflow &&
             !grid_share_room(operand, p->graph, node, i, p->precision, p->context, error)))
            return false;
    }
    return true;
}

static bool choose_grids(Planner *p, Arena *arena, Error *error)
{
    int count = p->graph->nodes.count;
    GridNeeds *needs = ARENA_NEW(arena, GridNeeds, count);
    bool ok = needs || error_no_memory(error);
    for (IrValue v = 0; v < count && ok; v++)
        ok = gather_needs(p, needs, v, arena, error);
    for (IrValue v = 0; v < count && ok; v++) {
        if (is_quantized(p, v) && root_of(p, v) == v)
            ok = grid_choose(&needs[v], p->graph, p->precision, p->context, arena, error);
    }
    for (IrValue v = 0; v < count && ok; v++) {
        const QuantizedValue *value = &p->values[v];
        if (value->may_overflow && value->operands[0] && value->operands[1])
            ok = grid_make_room_for_sums((Grid *)value->operands[0], (Grid *)value->operands[1],
                                         node_of(p, v), p->context, error);
    }
    return ok;
}

QuantizedValue *quantize_plan(const IrGraph *graph, Precision precision, const PassContext *context,
                              Arena *arena, Error *error)
{
    Planner p = {graph, context, precision, ARENA_NEW(arena, QuantizedValue, graph->nodes.count),
                 ARENA_NEW(arena, Wishes, graph->nodes.count)};
    const Exactness *exactness = exactness_find(graph, arena);
    if (!p.values || !p.demands || !exactness)
        return error_no_memory(error), NULL;
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        p.values[v].is_exact = exactness[v].is_exact;
        choose_product(&p, v, exactness);
    }
    for (int i = 0; i < graph->outputs.count; i++)
        p.demands[graph->outputs.items[i].value].needs_fill = true;
    find_demands(&p);
    want_stored_epilogues(&p);
    join_carried(&p);
    return choose_grids(&p, arena, error) ? p.values : NULL;
}
