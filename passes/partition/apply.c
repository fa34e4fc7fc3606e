/* Builds the graph that one chip of a group runs, with a collective wherever a value is wanted in
 * another form than it has. */
#include "ir/ports.h"
#include "passes/partition/partition.h"
#include "passes/rewrite.h"

/* What has been made of an old value. */
typedef struct {
    IrValue own; /* as its plan gives it */
    IrValue whole, part;
    Split split; /* of `part`, the last that a reader has wanted */
    bool is_wanted_whole;
} Forms;

typedef struct {
    IrBuilder b;
    ChipGroup group;
    IrNode **old;
    const NodePlan *plans;
    Forms *forms;
} Applier;

static Shape local_shape(const Applier *a, Shape shape, Split split)
{
    if (split.sections)
        shape.dims[split.dim] /= a->group.size;
    return shape;
}

static IrValue swap_first_axes(IrBuilder *b, IrValue x, int64_t first, int64_t second)
{
    x = ir_reshape(b, x, SHAPE(first, second, ir_elements(b, x) / max_i64(first * second, 1)));
    return ir_transpose(b, x, (int64_t[]){1, 0, 2});
}

/* Puts each chip's shares together, along a new first axis. */
static IrValue sort_by_chip(Applier *a, IrValue x, Split split)
{
    Shape shape = ir_shape(&a->b, x);
    return swap_first_axes(&a->b, x, split_runs(&shape, split), a->group.size);
}

/* The reverse, for the chips' parts end to end, which make up `shape`. */
static IrValue interleave(Applier *a, IrValue parts, Shape shape, Split split)
{
    return ir_reshape(
        &a->b, swap_first_axes(&a->b, parts, a->group.size, split_runs(&shape, split)), shape);
}

static IrValue across(Applier *a, IrOp op, IrValue x)
{
    return ir_collective(&a->b, op, x, a->group, ALGORITHM_AUTO);
}

static IrValue whole_of(Applier *a, IrValue value)
{
    Forms *forms = &a->forms[value];
    const NodePlan *plan = &a->plans[value];
    if (forms->whole != IR_NONE)
        return forms->whole;
    if (plan->is_partial)
        return forms->whole = across(a, IR_ALL_REDUCE, forms->own);
    IrValue parts = across(a, IR_ALL_GATHER, forms->own);
    return forms->whole = interleave(a, parts, a->old[value]->type.shape, plan->result);
}

static IrValue make_part(Applier *a, IrValue value, Split split)
{
    IrBuilder *b = &a->b;
    const Forms *forms = &a->forms[value];
    const NodePlan *plan = &a->plans[value];
    Shape shape = local_shape(a, a->old[value]->type.shape, split);
    if (forms->whole == IR_NONE && plan->is_partial)
        return ir_reshape(b, across(a, IR_REDUCE_SCATTER, sort_by_chip(a, forms->own, split)),
                          shape);
    if (forms->whole == IR_NONE && plan->result.dim != split.dim)
        return interleave(a, across(a, IR_ALL_TO_ALL, sort_by_chip(a, forms->own, split)), shape,
                          plan->result);
    return ir_reshape(b, ir_own_part(b, sort_by_chip(a, whole_of(a, value), split), a->group),
                      shape);
}

/* What that takes is put down to the node that gave the value. */
static IrValue form_of(Applier *a, IrValue value, Split split)
{
    Forms *forms = &a->forms[value];
    if (a->old[value]->origins.count)
        a->b.origins = a->old[value]->origins;
    if (!split.sections)
        return whole_of(a, value);
    if (split_equal(split, a->plans[value].result))
        return forms->own;
    if (!split_equal(split, forms->split))
        forms->part = make_part(a, value, split);
    forms->split = split;
    return forms->part;
}

static IrValue emit_own(Applier *a, IrValue value)
{
    IrBuilder *b = &a->b;
    const NodePlan *plan = &a->plans[value];
    IrNode node = *a->old[value];
    IrValue *inputs = rewrite_copy_inputs(b, &node);
    for (int i = 0; inputs && i < node.input_count; i++) {
        b->origins = node.origins;
        inputs[i] = form_of(a, inputs[i], plan->operands[i]);
    }
    if (!inputs)
        return IR_NONE;
    node.inputs = inputs;
    node.type.shape = local_shape(a, node.type.shape, plan->result);
    int64_t list[MAX_RANK];
    if (node.op == IR_SLICE && plan->result.sections) {
        memcpy(list, node.attributes[IR_SLICE_STARTS].items,
               (size_t)node.type.shape.rank * sizeof *list);
        list[plan->result.dim] /= a->group.size;
        node.attributes[IR_SLICE_STARTS].items = list;
    }
    if (node.op == IR_CONV && plan->result.dim) {
        list[0] = max_i64(node.attributes[IR_CONV_GROUPS].items[0] / a->group.size, 1);
        node.attributes[IR_CONV_GROUPS].items = list;
    }
    if (node.op == IR_INPUT && plan->result.sections)
        ir_split_port(b, node.name, false, (ChipSplit){a->group, plan->result.dim});
    b->origins = node.origins;
    return ir_emit(b, &node);
}

/* The split in which each output is given. It needs the old graph. */
static void plan_outputs(const Applier *a, Split *splits)
{
    const IrGraph *graph = a->b.graph;
    for (int i = 0; i < graph->outputs.count; i++) {
        IrOutput output = graph->outputs.items[i];
        int state = ir_port(graph, output.name, true)->state;
        IrValue input = state ? ir_state_input(graph, state) : IR_NONE;
        splits[i] = a->plans[input == IR_NONE ? output.value : input].result;
        if (!partition_suits_host(graph, output.name, true, splits[i]))
            splits[i] = (Split){0};
        a->forms[output.value].is_wanted_whole |= !splits[i].sections;
    }
}

/* A value is made whole straight away: outside any region that reads it, and early enough for
 * other work to overlap the messages. */
static void emit_nodes(Applier *a, int count)
{
    for (IrValue v = 0; v < count; v++) {
        for (int i = 0; i < a->old[v]->input_count; i++)
            a->forms[a->old[v]->inputs[i]].is_wanted_whole |= !a->plans[v].operands[i].sections;
    }
    for (IrValue v = 0; v < count && !error_failed(a->b.error); v++) {
        Forms *forms = &a->forms[v];
        forms->own = emit_own(a, v);
        forms->whole = plan_is_split(&a->plans[v]) ? IR_NONE : forms->own;
        if (forms->is_wanted_whole)
            whole_of(a, v);
        if (error_failed(a->b.error))
            ir_blame_node(a->old[v], a->b.error);
    }
}

bool partition_apply(IrGraph *graph, const NodePlan *plans, ChipGroup group, Error *error)
{
    Arena arena = {0};
    int count = graph->nodes.count;
    Applier a = {{graph, error}, group, graph->nodes.items, plans, ARENA_NEW(&arena, Forms, count)};
    Split *splits = ARENA_NEW(&arena, Split, graph->outputs.count);
    if (a.forms && splits) {
        plan_outputs(&a, splits);
        memset(&graph->nodes, 0, sizeof graph->nodes);
        emit_nodes(&a, count);
    } else {
        error_no_memory(error);
    }
    for (int i = 0; splits && i < graph->outputs.count && !error_failed(error); i++) {
        IrOutput *output = &graph->outputs.items[i];
        output->value = form_of(&a, output->value, splits[i]);
        if (splits[i].sections && !ir_port(graph, output->name, true)->state)
            ir_split_port(&a.b, output->name, true, (ChipSplit){group});
    }
    arena_free(&arena);
    return !error_failed(error);
}
