/* A first walk orders the functions so that callers come first. The second then knows how often
 * each is called by the time it counts that function's nodes. */
#include "compiler/onnx/census.h"

#include <stdlib.h>

typedef enum { UNSEEN, OPEN, DONE } FunctionState;

typedef struct {
    FunctionState state;
    int64_t calls;
} Callee;

typedef struct {
    OnnxModel *model;
    OnnxCensus *census;
    Callee *callees;  /* one for each function */
    ARRAY(int) order; /* callees come first */
    Table indices;    /* of the operators, by name */
    Error *error;
} Counter;

static bool order_calls(Counter *counter, Onnx__Node *const *nodes, size_t count, int depth);

static bool order_function(Counter *counter, const OnnxFunction *function, int depth)
{
    OnnxModel *model = counter->model;
    int index = (int)(function - model->functions.items);
    Callee *callee = &counter->callees[index];
    if (callee->state == DONE)
        return true;
    if (callee->state == OPEN)
        return error_set(counter->error, ERROR_INPUT,
                         "the function %s calls itself, directly or through others",
                         onnx_quote(model, function->name));
    callee->state = OPEN;
    if (!order_calls(counter, function->proto->node, function->proto->n_node, depth))
        return false;
    callee->state = DONE;
    return ARRAY_PUSH(&model->arena, &counter->order, index) || error_no_memory(counter->error);
}

static bool order_calls(Counter *counter, Onnx__Node *const *nodes, size_t count, int depth)
{
    if (depth > ONNX_MAX_NESTING)
        return error_set(counter->error, ERROR_UNSUPPORTED,
                         "subgraphs and calls are nested more than %d deep", ONNX_MAX_NESTING);
    counter->census->written_count += (int64_t)count;
    bool ok = true;
    for (size_t i = 0; i < count && ok; i++) {
        const OnnxFunction *function = onnx_find_function(counter->model, nodes[i]);
        ok = !function || order_function(counter, function, depth + 1);
        for (size_t a = 0; a < nodes[i]->n_attribute && ok; a++) {
            const Onnx__Graph *graph = nodes[i]->attribute[a]->g;
            ok = !graph || order_calls(counter, graph->node, graph->n_node, depth + 1);
        }
        if (!ok && depth == 0)
            error_prefix(counter->error, "%s", onnx_node_text(counter->model, nodes[i], (int)i));
    }
    return ok;
}

static bool count_node(Counter *counter, const Onnx__Node *node, int64_t times)
{
    OnnxModel *model = counter->model;
    OnnxCensus *census = counter->census;
    const OnnxFunction *function = onnx_find_function(model, node);
    const char *name = onnx_full_name(model, node->domain, node->op_type);
    int64_t index = table_get_name(&counter->indices, name);
    if (index == TABLE_MISSING) {
        const OnnxOperator *op = onnx_operator_of(node);
        OnnxOperatorUse use = {name, 0, function || (op && !op->refusal), function != NULL};
        index = census->operators.count;
        if (!table_put_name(&counter->indices, &model->arena, name, index) ||
            !ARRAY_PUSH(&model->arena, &census->operators, use))
            return error_no_memory(counter->error);
    }
    if (function)
        counter->callees[function - model->functions.items].calls += times;
    census->operators.items[index].count += times;
    census->node_count += times;
    return census->node_count - census->written_count <= ONNX_MAX_EXPANSION ||
           error_set(counter->error, ERROR_UNSUPPORTED,
                     "expanding its functions would add more than %d nodes", ONNX_MAX_EXPANSION);
}

static bool count_nodes(Counter *counter, Onnx__Node *const *nodes, size_t count, int64_t times)
{
    bool ok = true;
    for (size_t i = 0; i < count && ok; i++) {
        ok = count_node(counter, nodes[i], times);
        for (size_t a = 0; a < nodes[i]->n_attribute && ok; a++) {
            const Onnx__Graph *graph = nodes[i]->attribute[a]->g;
            ok = !graph || count_nodes(counter, graph->node, graph->n_node, times);
        }
    }
    return ok;
}

static int compare_uses(const void *a, const void *b)
{
    return strcmp(((const OnnxOperatorUse *)a)->name, ((const OnnxOperatorUse *)b)->name);
}

bool onnx_take_census(OnnxModel *model, OnnxCensus *census, Error *error)
{
    const Onnx__Graph *graph = model->graph;
    Counter counter = {model, census, ARENA_NEW(&model->arena, Callee, model->functions.count),
                       .error = error};
    if (!counter.callees)
        return error_no_memory(error);
    bool ok = order_calls(&counter, graph->node, graph->n_node, 0) &&
              count_nodes(&counter, graph->node, graph->n_node, 1);
    for (int at = counter.order.count - 1; at >= 0 && ok; at--) {
        int index = counter.order.items[at];
        const Onnx__Function *function = model->functions.items[index].proto;
        ok = count_nodes(&counter, function->node, function->n_node, counter.callees[index].calls);
    }
    if (census->operators.count)
        qsort(census->operators.items, (size_t)census->operators.count, sizeof(OnnxOperatorUse),
              compare_uses);
    return ok;
}
