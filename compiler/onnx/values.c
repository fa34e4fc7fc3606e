/* Nodes are ordered by a depth-first walk with its own stack, since a chain may be very long. */
#include "compiler/onnx/values.h"

typedef enum { UNSEEN, OPEN, PLACED } NodeState;

typedef struct {
    int node;
    size_t next_input;
} Visit;

typedef struct {
    OnnxModel *model;
    OnnxValues *values;
    NodeState *states;
    Visit *stack;
    Error *error;
} Resolver;

OnnxValue *onnx_find_value(const OnnxValues *values, const char *name)
{
    int64_t index = *name ? table_get_name(&values->indices, name) : TABLE_MISSING;
    return index == TABLE_MISSING ? NULL : &values->all.items[index];
}

static bool fail_defined_twice(const Resolver *resolver, const OnnxValue *earlier)
{
    OnnxModel *model = resolver->model;
    const char *name = onnx_quote(model, earlier->name);
    if (earlier->producer == ONNX_NO_PRODUCER)
        return error_set(resolver->error, ERROR_INPUT,
                         "%s is already defined, as an input or initializer", name);
    const char *node =
        onnx_node_name(model, model->graph->node[earlier->producer], earlier->producer);
    return error_set(resolver->error, ERROR_INPUT, "%s is already defined, by node %s", name,
                     onnx_quote(model, node));
}

static bool fail_undefined(const Resolver *resolver, const char *role, const char *name)
{
    return error_set(resolver->error, ERROR_INPUT,
                     "%s %s is not defined by any node, input or initializer", role,
                     onnx_quote(resolver->model, name));
}

static bool define(Resolver *resolver, const char *name, int producer)
{
    OnnxValues *values = resolver->values;
    Arena *arena = &resolver->model->arena;
    const OnnxValue *earlier = onnx_find_value(values, name);
    if (earlier)
        return fail_defined_twice(resolver, earlier);
    return (table_put_name(&values->indices, arena, name, values->all.count) &&
            ARRAY_PUSH(arena, &values->all, (OnnxValue){name, producer, IR_NONE})) ||
           error_no_memory(resolver->error);
}

static bool define_given_values(Resolver *resolver, const OnnxInputs *inputs)
{
    for (int i = 0; i < inputs->count; i++) {
        if (!*inputs->items[i].port.name)
            return error_set(resolver->error, ERROR_INPUT, "input %d has no name", i);
        if (!define(resolver, inputs->items[i].port.name, ONNX_NO_PRODUCER))
            return false;
    }
    for (int i = 0; i < resolver->model->initializers.count; i++) {
        const char *name = resolver->model->initializers.items[i].name;
        bool is_replaced = onnx_find_value(resolver->values, name);
        if (!is_replaced && !define(resolver, name, ONNX_NO_PRODUCER))
            return false;
    }
    return true;
}

static bool define_outputs(Resolver *resolver, int index)
{
    const Onnx__Node *node = resolver->model->graph->node[index];
    for (size_t i = 0; i < node->n_output; i++) {
        if (!define(resolver, node->output[i], index))
            return onnx_blame_node(resolver->model, index, resolver->error);
    }
    return true;
}

/* Finds the node that must be placed before one that reads `name`, if there is any. */
static bool find_unplaced_producer(const Resolver *resolver, const char *name, int *producer)
{
    const OnnxValue *value = onnx_find_value(resolver->values, name);
    *producer = ONNX_NO_PRODUCER;
    if (!value)
        return !*name || fail_undefined(resolver, "its input", name);
    if (value->producer == ONNX_NO_PRODUCER || resolver->states[value->producer] == PLACED)
        return true;
    *producer = value->producer;
    return resolver->states[*producer] == UNSEEN ||
           error_set(resolver->error, ERROR_INPUT,
                     "the graph has a cycle: the node's input %s depends on the node itself",
                     onnx_quote(resolver->model, name));
}

static bool place(Resolver *resolver, int root)
{
    OnnxModel *model = resolver->model;
    resolver->stack[0] = (Visit){root};
    for (int depth = 0, producer; depth >= 0;) {
        Visit *visit = &resolver->stack[depth];
        const Onnx__Node *node = model->graph->node[visit->node];
        bool is_ready = visit->next_input == node->n_input;
        resolver->states[visit->node] = is_ready ? PLACED : OPEN;
        if (is_ready) {
            if (!ARRAY_PUSH(&model->arena, &resolver->values->order, visit->node))
                return error_no_memory(resolver->error);
            depth--;
        } else if (!find_unplaced_producer(resolver, node->input[visit->next_input++], &producer)) {
            return onnx_blame_node(model, visit->node, resolver->error);
        } else if (producer != ONNX_NO_PRODUCER) {
            resolver->stack[++depth] = (Visit){producer};
        }
    }
    return true;
}

bool onnx_resolve_values(OnnxModel *model, const OnnxInputs *inputs, OnnxValues *values,
                         Error *error)
{
    const Onnx__Graph *graph = model->graph;
    int count = (int)graph->n_node;
    Resolver resolver = {.model = model, .values = values, .error = error};
    resolver.states = ARENA_NEW(&model->arena, NodeState, count);
    resolver.stack = ARENA_NEW(&model->arena, Visit, count);
    if (!resolver.states || !resolver.stack)
        return error_no_memory(error);
    bool ok = define_given_values(&resolver, inputs);
    for (int i = 0; i < count && ok; i++)
        ok = define_outputs(&resolver, i);
    for (int i = 0; i < count && ok; i++)
        ok = resolver.states[i] == PLACED || place(&resolver, i);
    for (size_t i = 0; i < graph->n_output && ok; i++)
        ok = onnx_find_value(values, graph->output[i]->name) ||
             fail_undefined(&resolver, "the output", graph->output[i]->name);
    return ok;
}
