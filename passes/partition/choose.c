/* Chooses the plans. Splits start at seeds and go forwards for as long as the ops allow. They are
 * then pulled back from the readers that want them, as far as the weights and the state. */
#include <inttypes.h>

#include "ir/ports.h"
#include "passes/partition/partition.h"
#include "targets/program.h"

/* Smaller weights are not worth the messages. Large ones are even if their result is gathered at
 * once, since they take so much room. */
enum { LEAST_WEIGHTS = 1024, LEAST_COLUMNS = 4, LEAST_GATHERED = 1 << 22 };
/* How far a seed is followed, and how many sections are tried for it. */
enum { LOOKAHEAD = 256, MOST_SECTIONS = 6 };

typedef struct {
    const IrGraph *graph;
    int64_t ways;
    const PassContext *context;
    NodePlan *plans;
    const bool *is_weight;
    NodePlan trial; /* with room for the operands of any node */
} Chooser;

static const IrNode *node_of(const Chooser *c, IrValue value)
{
    return ir_graph_node(c->graph, value);
}

static bool try_plan(Chooser *c, IrValue value, int slot, Split split)
{
    return partition_relate(c->graph, node_of(c, value), c->ways, slot, split, &c->trial);
}

static bool adopt(Chooser *c, IrValue value, int slot, Split split)
{
    return try_plan(c, value, slot, split) &&
           partition_relate(c->graph, node_of(c, value), c->ways, slot, split, &c->plans[value]);
}

/* What follows soon after a value that is split in some way. */
typedef struct {
    bool cuts_heads;       /* it feeds attention, but does not get there as whole heads */
    int64_t blocked_bytes; /* that would have to be gathered */
} Prospect;

static bool is_better(Prospect a, Prospect b)
{
    return a.cuts_heads == b.cuts_heads ? a.blocked_bytes < b.blocked_bytes : b.cuts_heads;
}

static Prospect look_ahead(Chooser *c, IrValue seed, Split split)
{
    Split splits[LOOKAHEAD] = {split};
    bool is_fed[LOOKAHEAD] = {true}; /* by the seed, with no product between */
    Prospect prospect = {0};
    for (IrValue v = seed + 1; v < min_i64(seed + LOOKAHEAD, c->graph->nodes.count); v++) {
        const IrNode *node = node_of(c, v);
        for (int i = 0; i < node->input_count; i++) {
            IrValue input = node->inputs[i];
            if (input < seed)
                continue;
            is_fed[v - seed] |= is_fed[input - seed] && !partition_is_product(node);
            prospect.cuts_heads |= is_fed[input - seed] &&
                                   partition_is_attention(c->graph, c->is_weight, node) &&
                                   !split_keeps_heads(splits[input - seed], node);
            if (!splits[input - seed].sections)
                continue;
            if (try_plan(c, v, i, splits[input - seed]))
                splits[v - seed] = c->trial.result;
            else
                prospect.blocked_bytes += ir_type_bytes(&node_of(c, input)->type);
        }
    }
    return prospect;
}

/* Along the channels that the weights give. Attention never gets parts of heads, since the chips
 * would then have to add up its scores. */
static void seed_product(Chooser *c, IrValue value)
{
    const IrNode *node = node_of(c, value);
    int side = c->is_weight[node->inputs[1]];
    int dim = node->type.shape.rank - (side || node->op == IR_CONV ? 1 : 2);
    int64_t weights = shape_elements(&node_of(c, node->inputs[side])->type.shape);
    if (!c->is_weight[node->inputs[side]] || c->is_weight[value] || weights < LEAST_WEIGHTS ||
        node->type.shape.dims[dim] < LEAST_COLUMNS * c->ways)
        return;
    Prospect best = {true, INT64_MAX};
    Split chosen = {0};
    for (Split split = {1, dim}; split.sections <= MOST_SECTIONS && is_better((Prospect){0}, best);
         split.sections++) {
        Prospect prospect =
            try_plan(c, value, SLOT_RESULT, split) ? look_ahead(c, value, split) : best;
        if (is_better(prospect, best))
            best = prospect, chosen = split;
    }
    if (!best.cuts_heads)
        adopt(c, value, SLOT_RESULT, chosen);
    else if (weights >= LEAST_GATHERED)
        c->plans[value].is_gathered = adopt(c, value, SLOT_RESULT, (Split){1, dim});
    else if (chosen.sections)
        pass_remark(c->context, node, "%" PRId64 " chips cannot share its heads, so each has all",
                    c->ways);
}

/* A table of vectors is split along those. A stack of matrices, as of experts, is left to the
 * product that reads it. */
static void seed_table(Chooser *c, IrValue value)
{
    const IrNode *node = node_of(c, value);
    const Shape *table = &node_of(c, node->inputs[0])->type.shape;
    int last = table->rank - 1;
    if (shape_elements(table) >= LEAST_GATHERED &&
        shape_elements(table) == table->dims[node->attributes[0].items[0]] * table->dims[last])
        c->plans[value].is_gathered = adopt(c, value, 0, (Split){1, last});
}

/* Takes the split of the largest operand that allows a plan. The others are then made whole. */
static bool follow(Chooser *c, IrValue value)
{
    const IrNode *node = node_of(c, value);
    int64_t largest = 0;
    for (int i = 0; i < node->input_count; i++) {
        const NodePlan *from = &c->plans[node->inputs[i]];
        int64_t bytes = ir_type_bytes(&node_of(c, node->inputs[i])->type);
        if (from->result.sections && !from->is_gathered && bytes > largest &&
            adopt(c, value, i, from->result))
            largest = bytes;
    }
    for (int i = 0; i < node->input_count && !largest; i++) {
        NodePlan *from = &c->plans[node->inputs[i]];
        if (from->result.sections && !from->is_gathered)
            pass_remark(c->context, node, "it cannot work on a part of %s, so that is gathered",
                        ir_node_label(node_of(c, node->inputs[i])));
        from->is_gathered = true;
    }
    return largest > 0;
}

bool partition_suits_host(const IrGraph *graph, const char *name, bool is_output, Split split)
{
    const IrPort *port = ir_port(graph, name, is_output);
    if (split.sections != 1 || port->lengths[split.dim])
        return false;
    int last_allowed = port->state ? PROGRAM_STATE_SPLITS - 1 : 0;
    return (port->state || !split.dim) &&
           !ir_port_split(graph, name, is_output, last_allowed).group.size;
}

/* Its first dimension is summed over, even if that has the size of the batch. */
static bool is_right_factor(const Chooser *c, IrValue input)
{
    bool is = false;
    for (IrValue v = input; v < c->graph->nodes.count; v++) {
        const IrNode *node = node_of(c, v);
        is |= node->op == IR_MATMUL && node->type.shape.rank == 2 && node->inputs[1] == input &&
              node->inputs[0] != input;
    }
    return is;
}

/* The batch is the first dimension of the first input that has one. */
static bool seed_inputs(Chooser *c, Error *error)
{
    const Split rows = {1, 0};
    int64_t batch = 0;
    for (IrValue v = 0; v < c->graph->nodes.count; v++) {
        const IrNode *node = node_of(c, v);
        if (node->op != IR_INPUT || !node->type.shape.rank)
            continue;
        bool suits = partition_suits_host(c->graph, node->name, false, rows);
        if (!batch && !suits)
            return error_set(error, ERROR_UNSUPPORTED, "data parallelism needs a fixed batch");
        batch = batch ? batch : node->type.shape.dims[0];
        if (suits && node->type.shape.dims[0] == batch && shape_elements(&node->type.shape) &&
            !is_right_factor(c, v))
            c->plans[v].result = rows;
    }
    return (batch && batch % c->ways == 0) ||
           error_set(error, ERROR_UNSUPPORTED,
                     "%" PRId64 " chips cannot share a batch of %" PRId64 " equally", c->ways,
                     max_i64(batch, 1));
}

typedef struct {
    Split split;
    bool is_read, is_disputed;
} Wish;

static void add_wish(Wish *wish, Split split)
{
    wish->is_disputed |= wish->is_read && !split_equal(wish->split, split);
    wish->split = split;
    wish->is_read = true;
}

/* A constant is cut at the end of its recipe, but one that only repeats is not stored at all. */
static void grant(Chooser *c, IrValue value, Split split)
{
    const IrNode *node = node_of(c, value);
    if (node->op == IR_INPUT && partition_suits_host(c->graph, node->name, false, split))
        c->plans[value].result = split;
    else if (!node->is_constant || node->op == IR_BROADCAST)
        adopt(c, value, SLOT_RESULT, split);
}

/* The output of a state takes whatever form its input gets. */
static void pull_back(Chooser *c, Wish *wishes)
{
    const IrGraph *graph = c->graph;
    for (int i = 0; i < graph->outputs.count; i++) {
        if (!ir_port(graph, graph->outputs.items[i].name, true)->state)
            add_wish(&wishes[graph->outputs.items[i].value], (Split){0});
    }
    for (IrValue v = graph->nodes.count - 1; v >= 0; v--) {
        if (wishes[v].split.sections && !wishes[v].is_disputed && !plan_is_split(&c->plans[v]))
            grant(c, v, wishes[v].split);
        for (int i = 0; i < node_of(c, v)->input_count; i++)
            add_wish(&wishes[node_of(c, v)->inputs[i]], c->plans[v].operands[i]);
    }
}

static bool start(Chooser *c, Arena *arena)
{
    int most_operands = 0;
    c->plans = ARENA_NEW(arena, NodePlan, c->graph->nodes.count);
    bool ok = c->plans && (c->is_weight = partition_find_weights(c->graph, arena));
    for (IrValue v = 0; v < c->graph->nodes.count && ok; v++) {
        most_operands = (int)max_i64(most_operands, node_of(c, v)->input_count);
        ok = (c->plans[v].operands = ARENA_NEW(arena, Split, node_of(c, v)->input_count)) != NULL;
    }
    return ok && (c->trial.operands = ARENA_NEW(arena, Split, most_operands));
}

static void seed_chosen_weights(Chooser *c, IrValue value)
{
    const IrNode *node = node_of(c, value);
    if (node->op == IR_MATMUL && partition_is_looked_up(c->graph, c->is_weight, node->inputs[1]) &&
        !plan_is_split(&c->plans[value]))
        adopt(c, value, SLOT_RESULT, (Split){1, node->type.shape.rank - 1});
}

NodePlan *partition_choose(const IrGraph *graph, ParallelKind kind, int64_t ways,
                           const PassContext *context, Arena *arena, Error *error)
{
    Chooser c = {graph, ways, context};
    Wish *wishes = ARENA_NEW(arena, Wish, graph->nodes.count);
    if (!wishes || !start(&c, arena))
        return error_no_memory(error), NULL;
    if (kind == PARALLEL_DATA && !seed_inputs(&c, error))
        return NULL;
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = node_of(&c, v);
        if (follow(&c, v) || kind != PARALLEL_TENSOR)
            continue;
        if (partition_is_product(node)) {
            seed_product(&c, v);
            seed_chosen_weights(&c, v);
        } else if (node->op == IR_GATHER && c.is_weight[node->inputs[0]] && !c.is_weight[v]) {
            seed_table(&c, v);
        }
    }
    pull_back(&c, wishes);
    return c.plans;
}
