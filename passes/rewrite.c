#include "passes/rewrite.h"

#include <stdlib.h>

#include "ir/regions.h"
#include "ir/taps.h"
#include "support/table.h"

struct Rewriter {
    const RuleSet *set;
    IrBuilder builder;
    Arena scratch;
    ARRAY(int) uses; /* of the new values; one that a rule made on the way counts none */
    Table known;     /* from a node's key to its value */
    Text key;
    IrValue old_value;
    bool changed;
};

void *rewrite_context(const Rewriter *rewriter)
{
    return (void *)rewriter->set->context;
}

IrValue rewrite_old_value(const Rewriter *rewriter)
{
    return rewriter->old_value;
}

int rewrite_use_count(const Rewriter *rewriter, IrValue value)
{
    return value < rewriter->uses.count ? rewriter->uses.items[value] : 0;
}

bool rewrite_is_shared(const Rewriter *rewriter, IrValue value)
{
    return rewrite_use_count(rewriter, value) > 1;
}

IrValue *rewrite_copy_inputs(IrBuilder *b, const IrNode *node)
{
    IrValue *inputs =
        arena_copy(&b->graph->arena, node->inputs, (size_t)node->input_count, sizeof *inputs);
    if (!inputs)
        error_no_memory(b->error);
    return inputs;
}

IrValue rewrite_with_inputs(IrBuilder *b, const IrNode *node, const IrValue *inputs)
{
    IrNode copy = *node;
    copy.inputs = inputs;
    return ir_emit(b, &copy);
}

IrValue rewrite_transpose(IrBuilder *b, IrValue x, const int64_t *order)
{
    const IrNode *inner = ir_match(b, x, IR_TRANSPOSE);
    if (!inner)
        return ir_transpose(b, x, order);
    int64_t merged[MAX_RANK];
    for (int d = 0; d < inner->type.shape.rank; d++)
        merged[d] = inner->attributes[0].items[order[d]];
    return ir_transpose(b, inner->inputs[0], merged);
}

IrValue rewrite_merge_transposes(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    if (!ir_match(b, node->inputs[0], IR_TRANSPOSE))
        return IR_NONE;
    return rewrite_transpose(b, node->inputs[0], node->attributes[0].items);
}

IrValue rewrite_reciprocal(IrBuilder *b, IrValue x)
{
    return ir_binary(b, IR_DIV, ir_number(b, ir_dtype(b, x), 1), x);
}

Shape rewrite_with_tail(Shape shape, int kept, Shape tail)
{
    shape.rank = kept;
    for (int d = 0; d < tail.rank; d++)
        shape.dims[shape.rank++] = tail.dims[d];
    return shape;
}

IrWindow rewrite_conv_window(const IrBuilder *b, const IrNode *conv)
{
    IrWindow window = {conv->type.shape.rank - 2};
    for (int i = 0; i < window.rank; i++) {
        window.sizes[i] = ir_dim(b, conv->inputs[1], i);
        window.strides[i] = conv->attributes[IR_CONV_STRIDES].items[i];
        window.dilations[i] = conv->attributes[IR_CONV_DILATIONS].items[i];
        window.before[i] = conv->attributes[IR_CONV_BEFORE].items[i];
        window.after[i] = conv->attributes[IR_CONV_AFTER].items[i];
    }
    return window;
}

/* Equal keys mean equal values. Large constants are told apart by address, to leave them unread. */
static void make_key(Text *key, const IrNode *node)
{
    enum { COMPARED_BYTES = 256 };
    const IrType *type = &node->type;
    int head[] = {node->op, type->dtype, type->shape.rank, node->input_count};
    key->length = 0;
    text_append(key, head, sizeof head);
    text_append(key, type->shape.dims, (size_t)type->shape.rank * sizeof(int64_t));
    text_append(key, node->inputs, (size_t)node->input_count * sizeof(IrValue));
    for (const IrInts *list = node->attributes; list < node->attributes + IR_MAX_ATTRIBUTES;
         list++) {
        text_append(key, &list->count, sizeof list->count);
        text_append(key, list->items, (size_t)list->count * sizeof(int64_t));
    }
    if (node->op == IR_CONSTANT && ir_type_bytes(type) <= COMPARED_BYTES)
        text_append(key, node->data, (size_t)ir_type_bytes(type));
    else
        text_append(key, &node->data, sizeof node->data);
}

/* Each layer of a decoder works out the same positions from the lengths. A mask of floats belongs
 * to the one sum that reads it. */
static bool may_share(const IrNode *node)
{
    if (ir_reads_length(node))
        return node->op != IR_UPDATE && !dtype_is_float(node->type.dtype);
    return ir_may_be_constant(node) && (node->op != IR_CONSTANT || node->data);
}

static IrValue emit_or_share(Rewriter *r, IrNode *node)
{
    IrBuilder *b = &r->builder;
    if (!r->set->shares_equal_values || !may_share(node))
        return ir_emit_again(b, node);
    make_key(&r->key, node);
    if (r->key.failed) {
        error_no_memory(b->error);
        return IR_NONE;
    }
    IrValue value = (IrValue)table_get(&r->known, r->key.data, r->key.length);
    bool ok;
    if (value == TABLE_MISSING || !ir_scope_sees(&b->graph->scope, b->graph, value)) {
        value = ir_emit_again(b, node);
        ok = table_put(&r->known, &r->scratch, r->key.data, r->key.length, value);
    } else {
        IrNode *twin = b->graph->nodes.items[value];
        ok = twin->is_constant || ir_merge_origins(&b->graph->arena, &twin->origins, node->origins);
    }
    if (!ok)
        error_no_memory(b->error);
    return value;
}

static bool applies(const Rule *rule, const IrNode *node)
{
    if (rule->op == RULE_ELEMENTWISE)
        return ir_has_trait(node, IR_ELEMENTWISE);
    return rule->op == RULE_ANY_OP || rule->op == (int)node->op;
}

IrValue rewrite_try_rules(IrBuilder *b, const IrNode *node, const Rewriter *rewriter,
                          const Rule *rules, int rule_count)
{
    IrValue value = IR_NONE;
    for (const Rule *rule = rules; rule < rules + rule_count && value == IR_NONE; rule++) {
        b->origins = node->origins;
        value = applies(rule, node) ? rule->apply(b, node, rewriter) : IR_NONE;
    }
    return value;
}

static IrValue rewrite_node(Rewriter *r, IrNode *node)
{
    IrBuilder *b = &r->builder;
    IrValue value = rewrite_try_rules(b, node, r, r->set->rules, r->set->rule_count);
    if (value != IR_NONE) {
        r->changed = true;
        return value;
    }
    b->origins = node->origins;
    return emit_or_share(r, node);
}

static bool add_uses(Rewriter *r, IrValue value, int count)
{
    while (r->uses.count <= value) {
        if (!ARRAY_PUSH(&r->scratch, &r->uses, 0))
            return error_no_memory(r->builder.error);
    }
    r->uses.items[value] += count;
    return true;
}

/* The old nodes are dropped afterwards, so their inputs may be overwritten. */
static void renumber_inputs(const IrNode *node, const IrValue *numbers)
{
    for (int i = 0; i < node->input_count; i++)
        ((IrValue *)node->inputs)[i] = numbers[node->inputs[i]];
}

bool rewrite_renumber_outputs(IrGraph *graph, const IrValue *numbers, Error *error)
{
    for (int i = 0; i < graph->outputs.count; i++)
        graph->outputs.items[i].value = numbers[graph->outputs.items[i].value];
    return ir_taps_renumber(graph, numbers) || error_no_memory(error);
}

/* As ir_count_uses, for a caller that drops the values which have none. */
static int *find_live_values(IrGraph *graph, Error *error)
{
    int *uses = ir_count_uses(graph, error);
    if (!uses || ir_taps_release(graph, uses))
        return uses;
    free(uses);
    error_no_memory(error);
    return NULL;
}

/* `table` comes in with each old value's uses, and goes out with its new value. */
static bool rebuild(Rewriter *r, int *table)
{
    IrGraph *graph = r->builder.graph;
    IrNode **old = graph->nodes.items;
    int count = graph->nodes.count;
    memset(&graph->nodes, 0, sizeof graph->nodes);
    for (IrValue v = 0; v < count; v++) {
        if (!table[v] && old[v]->op != IR_INPUT)
            continue;
        renumber_inputs(old[v], table);
        r->old_value = v;
        IrValue value = rewrite_node(r, old[v]);
        if (error_failed(r->builder.error))
            return ir_blame_node(old[v], r->builder.error);
        if (!add_uses(r, value, table[v]))
            return false;
        table[v] = value;
    }
    return rewrite_renumber_outputs(graph, table, r->builder.error);
}

bool rewrite_graph(IrGraph *graph, const RuleSet *set, Error *error)
{
    bool again = true;
    for (int round = 0; round < set->max_rounds && again; round++) {
        Rewriter rewriter = {set, {graph, error}};
        int *table = find_live_values(graph, error);
        again = table && rebuild(&rewriter, table) && rewriter.changed;
        free(table);
        text_free(&rewriter.key);
        arena_free(&rewriter.scratch);
    }
    return !error_failed(error) && rewrite_drop_dead(graph, true, error);
}

bool rewrite_once(IrGraph *graph, const Rule *rules, int rule_count, const void *context,
                  Error *error)
{
    return rewrite_graph(graph, &(RuleSet){rules, rule_count, 1, .context = context}, error);
}

bool rewrite_drop_dead(IrGraph *graph, bool keep_inputs, Error *error)
{
    int *table = find_live_values(graph, error), kept = 0;
    if (!table)
        return false;
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        IrNode *node = graph->nodes.items[v];
        if (!table[v] && !(keep_inputs && node->op == IR_INPUT))
            continue;
        renumber_inputs(node, table);
        node->fused_into = 0;
        table[v] = kept;
        graph->nodes.items[kept++] = node;
    }
    graph->nodes.count = kept;
    bool ok = rewrite_renumber_outputs(graph, table, error);
    free(table);
    return ok;
}
