#include "passes/ranges.h"

#include <inttypes.h>
#include <math.h>
#include <xxhash.h>

#include "ir/builder.h"
#include "passes/match.h"

/* Counts that start here never fall to TABLE_MISSING. */
enum { EVEN_BALANCE = INT32_MAX };

static bool has_range(const IrNode *node)
{
    DType dtype = node->type.dtype;
    if (node->is_constant || !dtype_is_float(dtype) || dtype_is_storage(dtype))
        return false;
    if (ir_has_trait(node, IR_CONTROL))
        return node->op == IR_CARRIED || node->op == IR_ROW || node->op == IR_RESULT;
    return !ir_has_trait(node, IR_VIEW) || node->op == IR_SLICE || node->op == IR_PAD;
}

/* An input's name, or NODE:OP, and then #2 and so on where that would repeat. */
static const char *name_value(const IrNode *node, Table *counts, Arena *arena)
{
    Text text = {0};
    text_escape(&text, node->op == IR_INPUT ? node->name : ir_node_label(node));
    if (node->op != IR_INPUT)
        text_format(&text, ":%s", ir_op_info[node->op].name);
    int64_t earlier = max_i64(table_get_name(counts, text_string(&text)), 0);
    bool ok = table_put_name(counts, arena, text_string(&text), earlier + 1);
    if (earlier)
        text_format(&text, "#%" PRId64, earlier + 1);
    const char *name = text_keep(&text, arena);
    return ok ? name : NULL;
}

const char **ranges_name_values(const IrGraph *graph, Arena *arena)
{
    const char **names = ARENA_NEW(arena, const char *, graph->nodes.count);
    Table counts = {0};
    for (IrValue v = 0; names && v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        if (has_range(node) && !(names[v] = name_value(node, &counts, arena)))
            return NULL;
    }
    return names;
}

uint32_t ranges_fingerprint(const char *const *names, int count)
{
    uint32_t sum = 0;
    for (int i = 0; i < count; i++)
        sum += names[i] ? XXH32(names[i], strlen(names[i]), 0) : 0;
    return sum ? sum : 1;
}

bool ranges_keeps_channels(const IrGraph *graph, const IrNode *view)
{
    const Shape *to = &view->type.shape, *from = &ir_graph_node(graph, view->inputs[0])->type.shape;
    if (!to->rank || !from->rank || to->dims[to->rank - 1] != from->dims[from->rank - 1])
        return false;
    switch (view->op) {
    case IR_TRANSPOSE: return view->attributes[0].items[to->rank - 1] == to->rank - 1;
    case IR_SLICE: return view->attributes[IR_SLICE_STEPS].items[to->rank - 1] == 1;
    default: return view->op == IR_RESHAPE || view->op == IR_BROADCAST;
    }
}

/* A pool's result has the axes of its window after its channels, each of size 1. */
static int64_t innermost_size(const IrNode *node)
{
    int axis = node->type.shape.rank - 1;
    while (node->op == IR_REDUCE && axis > 0 && node->type.shape.dims[axis] == 1)
        axis--;
    return axis < 0 ? 0 : node->type.shape.dims[axis];
}

/* Whether a view's channels have the same elements as those of its input. */
static bool shares_channels(const IrGraph *graph, const IrNode *view)
{
    return ranges_keeps_channels(graph, view) ||
           (view->op == IR_RESHAPE &&
            innermost_size(view) == innermost_size(ir_graph_node(graph, view->inputs[0])));
}

RangeChannels *ranges_find_channels(const IrGraph *graph, Arena *arena)
{
    RangeChannels *all = ARENA_NEW(arena, RangeChannels, graph->nodes.count);
    for (IrValue v = graph->nodes.count - 1; all && v >= 0; v--) {
        const IrNode *node = ir_graph_node(graph, v);
        bool has_weights = (node->op == IR_MATMUL || node->op == IR_CONV) &&
                           ir_graph_node(graph, node->inputs[1])->is_constant;
        if (!has_weights &&
            !(all[v].count && ir_has_trait(node, IR_VIEW) && shares_channels(graph, node)))
            continue;
        const Shape *shape = &ir_graph_node(graph, node->inputs[0])->type.shape;
        RangeChannels *input = &all[node->inputs[0]];
        input->count = has_weights ? shape->dims[shape->rank - 1] : all[v].count;
        input->meets_matmul |= has_weights ? node->op == IR_MATMUL : all[v].meets_matmul;
    }
    return all;
}

bool ranges_add(Ranges *ranges, ValueRange range, Error *error)
{
    Arena *arena = &ranges->arena;
    range.name = arena_string(arena, range.name);
    bool ok = range.name;
    for (int i = 0; i < CHANNEL_LISTS; i++) {
        range.channels[i] =
            arena_copy(arena, range.channels[i], (size_t)range.channel_count, sizeof(float));
        ok &= range.channels[i] != NULL;
    }
    return (ok && table_put_name(&ranges->places, arena, range.name, ranges->all.count) &&
            ARRAY_PUSH(arena, &ranges->all, range)) ||
           error_no_memory(error);
}

/* Without the number of a repeat. */
static size_t stem_length(const char *name)
{
    const char *mark = strrchr(name, '#');
    return mark && !mark[1 + strspn(mark + 1, "0123456789")] ? (size_t)(mark - name) : strlen(name);
}

static bool add_to_stem(Table *balances, Arena *arena, const char *name, int change)
{
    int64_t balance = table_get(balances, name, stem_length(name));
    return table_put(balances, arena, name, stem_length(name),
                     (balance == TABLE_MISSING ? EVEN_BALANCE : balance) + change);
}

static bool attach(const Ranges *ranges, IrGraph *graph, bool is_other_entry, Error *error)
{
    Arena arena = {0};
    const char **names = ranges_name_values(graph, &arena);
    Table balances = {0};
    bool ok = names;
    for (int i = 0; ok && is_other_entry && i < ranges->all.count; i++)
        ok = add_to_stem(&balances, &arena, ranges->all.items[i].name, 1);
    for (IrValue v = 0; ok && is_other_entry && v < graph->nodes.count; v++)
        ok = !names[v] || add_to_stem(&balances, &arena, names[v], -1);
    for (IrValue v = 0; ok && v < graph->nodes.count; v++) {
        IrNode *node = graph->nodes.items[v];
        if (names[v] && is_other_entry &&
            table_get(&balances, names[v], stem_length(names[v])) != EVEN_BALANCE)
            node->range = 0;
        else if (names[v])
            node->range = 1 + (int)table_get_name(&ranges->places, names[v]);
        else if (ir_has_trait(node, IR_VIEW))
            node->range = ir_graph_node(graph, node->inputs[0])->range;
    }
    arena_free(&arena);
    return ok || error_no_memory(error);
}

bool ranges_attach(const Ranges *ranges, IrGraph *graph, Error *error)
{
    return attach(ranges, graph, false, error);
}

bool ranges_attach_to_other_entry(const Ranges *ranges, IrGraph *graph, Error *error)
{
    return attach(ranges, graph, true, error);
}

bool ranges_check(const Ranges *ranges, IrGraph *graph, Error *error)
{
    Arena arena = {0};
    const RangeChannels *channels = ranges_find_channels(graph, &arena);
    bool *is_used = ARENA_NEW(&arena, bool, ranges->all.count);
    const char **names = ranges_name_values(graph, &arena);
    bool ok = channels && is_used && names;
    if (!ok)
        error_no_memory(error);
    if (ok && ranges->operations &&
        ranges->operations != ranges_fingerprint(names, graph->nodes.count))
        ok = error_set(error, ERROR_INPUT,
                       "%s was saved for other operations, as of another model, -O level or "
                       "--disable, so its keys may mean other values; save it again with these "
                       "options, or delete its \"operations\" to use it as it is",
                       ranges->source);
    for (IrValue v = 0; ok && v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        const ValueRange *range = has_range(node) ? ranges_of_node(ranges, node) : NULL;
        if (!range)
            continue;
        is_used[node->range - 1] = true;
        if (range->channel_count && channels[v].count && range->channel_count != channels[v].count)
            ok = error_set(error, ERROR_INPUT,
                           "%s: the lists of \"%s\" have %" PRId64 " elements, for %" PRId64
                           " channels",
                           ranges->source, range->name, range->channel_count, channels[v].count);
    }
    int unused = 0, first = 0;
    for (int i = 0; ok && i < ranges->all.count; i++)
        first = !is_used[i] && !unused++ ? i : first;
    if (unused) {
        Text name = {0};
        text_quote(&name, ranges->all.items[first].name);
        ir_note(&(IrBuilder){graph, error},
                "in %s, %s%s no value of the model; --save-ranges writes the keys", ranges->source,
                text_string(&name), unused > 1 ? " and others name" : " names");
        text_free(&name);
    }
    arena_free(&arena);
    return !error_failed(error);
}

/* That decides whether a tensor needs a zero point, and so may change the cycles. */
static bool is_never_negative(const IrGraph *graph, const IrNode *node, const bool *known)
{
    const IrBuilder b = {(IrGraph *)graph};
    double bound;
    if (match_with_number(&b, node, IR_MAX, &bound) != IR_NONE)
        return bound >= 0;
    if (ir_has_trait(node, IR_VIEW) || node->op == IR_REDUCE ||
        match_with_number(&b, node, IR_MIN, &bound) != IR_NONE)
        return known[node->inputs[0]];
    return node->op == IR_SOFTMAX || node->op == IR_EXP;
}

bool ranges_assume(Ranges *ranges, const IrGraph *graph, Error *error)
{
    const char **names = ranges_name_values(graph, &ranges->arena);
    bool *known = ARENA_NEW(&ranges->arena, bool, graph->nodes.count);
    if (!names || !known)
        return error_no_memory(error);
    bool ok = true;
    for (IrValue v = 0; ok && v < graph->nodes.count; v++) {
        known[v] = is_never_negative(graph, ir_graph_node(graph, v), known);
        ok = !names[v] ||
             ranges_add(ranges, (ValueRange){names[v], known[v] ? 0.0f : -1.0f, 1}, error);
    }
    ranges->are_assumed = true;
    return ok;
}

const ValueRange *ranges_of_node(const Ranges *ranges, const IrNode *node)
{
    return ranges && node->range ? &ranges->all.items[node->range - 1] : NULL;
}

const ValueRange *ranges_of_channels(const Ranges *ranges, const IrGraph *graph, IrValue value)
{
    const IrNode *node = ir_graph_node(graph, value);
    for (; ir_has_trait(node, IR_VIEW) && !has_range(node);
         node = ir_graph_node(graph, node->inputs[0])) {
        if (!shares_channels(graph, node))
            return NULL;
    }
    return ranges_of_node(ranges, node);
}

const ValueRange *ranges_require(const Ranges *ranges, const IrNode *node, Error *error)
{
    const ValueRange *range = ranges_of_node(ranges, node);
    if (range)
        return range;
    if (!ranges || !ranges->source) {
        error_set(error, ERROR_INPUT,
                  "quantizing it needs the ranges of activations; add --calibrate DIR with sample "
                  "inputs, or --ranges FILE");
        return NULL;
    }
    Text name = {0};
    text_quote(&name, node->op == IR_INPUT ? node->name : ir_node_label(node));
    error_set(error, ERROR_INPUT,
              "%s has no range for the %s %s; it may be from another model or another -O level",
              ranges->source, ir_op_info[node->op].name, text_string(&name));
    text_free(&name);
    return NULL;
}

double range_channel_deviation(const ValueRange *range, int64_t channel)
{
    double rms = range->channels[CHANNEL_RMS][channel],
           mean = range->channels[CHANNEL_MEANS][channel];
    return sqrt(fmax(rms * rms - mean * mean, 0));
}
