/* Nodes are ordered by a depth-first walk with its own stack, since a chain may be very long. The
 * scan has bounded the depth of subgraphs. */
#include "compiler/onnx/body.h"

#include "compiler/onnx/scan.h"

typedef enum { UNSEEN, OPEN, PLACED } NodeState;

typedef struct {
    int node, next_read;
} Visit;

typedef struct {
    OnnxModel *model;
    OnnxBody *body;
    Table captured;
    NodeState *states;
    Visit *stack;
    Error *error;
} Resolver;

int onnx_find_value(const OnnxBody *body, const char *name)
{
    return *name ? (int)table_get_name(&body->indices, name) : TABLE_MISSING;
}

static const char *node_text(const Resolver *resolver, int index)
{
    return onnx_node_text(resolver->model, resolver->body->steps[index].proto, index);
}

static bool blame(const Resolver *resolver, int index)
{
    return error_prefix(resolver->error, "%s", node_text(resolver, index));
}

/* Values. */

static bool fail_defined_twice(const Resolver *resolver, const OnnxValue *earlier)
{
    const char *name = onnx_quote(resolver->model, earlier->name);
    if (earlier->producer == ONNX_NO_PRODUCER)
        return error_set(resolver->error, ERROR_INPUT,
                         "%s is already defined, as an input or initializer", name);
    return error_set(resolver->error, ERROR_INPUT, "%s is already defined, by %s", name,
                     node_text(resolver, earlier->producer));
}

static bool define(Resolver *resolver, OnnxValue value)
{
    OnnxBody *body = resolver->body;
    Arena *arena = &resolver->model->arena;
    int earlier = onnx_find_value(body, value.name);
    if (earlier != TABLE_MISSING)
        return fail_defined_twice(resolver, &body->values.items[earlier]);
    return (table_put_name(&body->indices, arena, value.name, body->values.count) &&
            ARRAY_PUSH(arena, &body->values, value)) ||
           error_no_memory(resolver->error);
}

static bool define_input(Resolver *resolver, const char *name)
{
    resolver->body->input_count++;
    return define(resolver, (OnnxValue){name, ONNX_NO_PRODUCER});
}

/* An input of the same name has it as its default. */
static bool define_initializer(Resolver *resolver, OnnxInitializer initializer)
{
    OnnxModel *model = resolver->model;
    if (!initializer.span)
        return error_set(resolver->error, ERROR_INPUT, "a sparse initializer has no values");
    WireTensor tensor;
    Text text = {0};
    bool is_intact = onnx_parse_tensor(model, initializer.span, &tensor, resolver->error);
    onnx_put_string(&text, tensor.name);
    const char *name = onnx_keep_text(model, &text);
    if (!is_intact)
        return error_prefix(resolver->error, "initializer %s at byte %zu", onnx_quote(model, name),
                            (size_t)initializer.span->offset);
    OnnxInitializer *kept = arena_copy(&model->arena, &initializer, 1, sizeof initializer);
    int index = onnx_find_value(resolver->body, name);
    if (!kept)
        return error_no_memory(resolver->error);
    if (index == TABLE_MISSING)
        return define(resolver, (OnnxValue){name, ONNX_NO_PRODUCER, kept});
    if (resolver->body->values.items[index].initializer)
        return error_set(resolver->error, ERROR_INPUT, "two initializers are named %s",
                         onnx_quote(model, name));
    resolver->body->values.items[index].initializer = kept;
    return true;
}

static bool define_step(Resolver *resolver, const Onnx__Node *node, int index)
{
    OnnxStep *step = &resolver->body->steps[index];
    *step = (OnnxStep){node, onnx_find_function(resolver->model, node)};
    if (!step->function)
        step->op = onnx_operator_of(node);
    for (size_t i = 0; i < node->n_output; i++) {
        if (*node->output[i] && !define(resolver, (OnnxValue){node->output[i], index}))
            return blame(resolver, index);
    }
    return true;
}

/* Captures. */

static bool is_new_capture(const Resolver *resolver, const char *name)
{
    return *name && onnx_find_value(resolver->body, name) == TABLE_MISSING &&
           table_get_name(&resolver->captured, name) == TABLE_MISSING;
}

static bool capture(Resolver *resolver, const char *name, const char *reader)
{
    Arena *arena = &resolver->model->arena;
    return (table_put_name(&resolver->captured, arena, name, 0) &&
            ARRAY_PUSH(arena, &resolver->body->captures, (OnnxCapture){name, reader})) ||
           error_no_memory(resolver->error);
}

static bool capture_for_subgraph(Resolver *resolver, int index, const Onnx__Attribute *attribute)
{
    OnnxModel *model = resolver->model;
    const OnnxBody *inner = onnx_graph_body(model, attribute->g, resolver->error);
    const char *place = onnx_format(model, "%s: its subgraph %s", node_text(resolver, index),
                                    onnx_quote(model, attribute->name));
    if (!inner)
        return error_prefix(resolver->error, "%s", place);
    for (int i = 0; i < inner->captures.count; i++) {
        OnnxCapture found = inner->captures.items[i];
        if (!ARRAY_PUSH(&model->arena, &resolver->body->steps[index].captures, found.name))
            return error_no_memory(resolver->error);
        if (is_new_capture(resolver, found.name) &&
            !capture(resolver, found.name, onnx_format(model, "%s: %s", place, found.reader)))
            return false;
    }
    return true;
}

static bool capture_for_step(Resolver *resolver, int index)
{
    const Onnx__Node *node = resolver->body->steps[index].proto;
    bool ok = true;
    for (size_t i = 0; i < node->n_input && ok; i++)
        ok = !is_new_capture(resolver, node->input[i]) ||
             capture(resolver, node->input[i],
                     onnx_format(resolver->model, "%s: its input", node_text(resolver, index)));
    for (size_t i = 0; i < node->n_attribute && ok; i++)
        ok = !node->attribute[i]->g || capture_for_subgraph(resolver, index, node->attribute[i]);
    return ok;
}

static bool add_output(Resolver *resolver, const char *name)
{
    if (!*name)
        return error_set(resolver->error, ERROR_INPUT, "output %d has no name",
                         resolver->body->outputs.count);
    if (!ARRAY_PUSH(&resolver->model->arena, &resolver->body->outputs, name))
        return error_no_memory(resolver->error);
    return !is_new_capture(resolver, name) || capture(resolver, name, "the output");
}

static bool check_closed(const Resolver *resolver)
{
    const OnnxCapture *first = resolver->body->captures.items;
    return !first || error_set(resolver->error, ERROR_INPUT,
                               "%s %s is not defined by any node, input or initializer",
                               first->reader, onnx_quote(resolver->model, first->name));
}

/* The order. */

/* Finds the node that must be placed before one that reads `name`, if there is any. */
static bool find_unplaced_producer(const Resolver *resolver, const char *name, int *producer)
{
    int index = onnx_find_value(resolver->body, name);
    *producer =
        index == TABLE_MISSING ? ONNX_NO_PRODUCER : resolver->body->values.items[index].producer;
    if (*producer != ONNX_NO_PRODUCER && resolver->states[*producer] == PLACED)
        *producer = ONNX_NO_PRODUCER;
    return *producer == ONNX_NO_PRODUCER || resolver->states[*producer] == UNSEEN ||
           error_set(resolver->error, ERROR_INPUT,
                     "the graph has a cycle: the node's input %s depends on the node itself",
                     onnx_quote(resolver->model, name));
}

static bool place(Resolver *resolver, int root)
{
    resolver->stack[0] = (Visit){root};
    for (int depth = 0, producer; depth >= 0;) {
        Visit *visit = &resolver->stack[depth];
        const OnnxStep *step = &resolver->body->steps[visit->node];
        bool is_ready = visit->next_read == onnx_read_count(step);
        resolver->states[visit->node] = is_ready ? PLACED : OPEN;
        if (is_ready) {
            if (!ARRAY_PUSH(&resolver->model->arena, &resolver->body->order, visit->node))
                return error_no_memory(resolver->error);
            depth--;
        } else if (!find_unplaced_producer(resolver, onnx_read_name(step, visit->next_read++),
                                           &producer)) {
            return blame(resolver, visit->node);
        } else if (producer != ONNX_NO_PRODUCER) {
            resolver->stack[++depth] = (Visit){producer};
        }
    }
    return true;
}

static bool add_nodes(Resolver *resolver, Onnx__Node *const *nodes, int count)
{
    Arena *arena = &resolver->model->arena;
    resolver->body->step_count = count;
    resolver->body->steps = ARENA_NEW(arena, OnnxStep, count);
    resolver->states = ARENA_NEW(arena, NodeState, count);
    resolver->stack = ARENA_NEW(arena, Visit, count);
    if (!resolver->body->steps || !resolver->states || !resolver->stack)
        return error_no_memory(resolver->error);
    bool ok = true;
    for (int i = 0; i < count && ok; i++)
        ok = define_step(resolver, nodes[i], i);
    for (int i = 0; i < count && ok; i++)
        ok = capture_for_step(resolver, i);
    for (int i = 0; i < count && ok; i++)
        ok = resolver->states[i] == PLACED || place(resolver, i);
    return ok;
}

/* What is needed. */

static void mark(const OnnxBody *body, const char *name, bool *marks, const bool *is_given)
{
    int index = onnx_find_value(body, name);
    if (index != TABLE_MISSING && !(is_given && is_given[index]))
        marks[index] = true;
}

bool onnx_makes_any(const OnnxBody *body, const OnnxStep *step, const bool *marks)
{
    for (size_t i = 0; i < step->proto->n_output; i++) {
        int index = onnx_find_value(body, step->proto->output[i]);
        if (index != TABLE_MISSING && marks[index])
            return true;
    }
    return false;
}

bool *onnx_find_needed(OnnxModel *model, const OnnxBody *body, OnnxNames roots, OnnxNames given)
{
    bool *is_needed = ARENA_NEW(&model->arena, bool, body->values.count);
    bool *is_given = ARENA_NEW(&model->arena, bool, body->values.count);
    if (!is_needed || !is_given)
        return NULL;
    for (int i = 0; i < given.count; i++)
        mark(body, given.items[i], is_given, NULL);
    for (int i = 0; i < roots.count; i++)
        mark(body, roots.items[i], is_needed, is_given);
    for (int at = body->order.count - 1; at >= 0; at--) {
        const OnnxStep *step = &body->steps[body->order.items[at]];
        int count = onnx_makes_any(body, step, is_needed) ? onnx_read_count(step) : 0;
        for (int i = 0; i < count; i++)
            mark(body, onnx_read_name(step, i), is_needed, is_given);
    }
    return is_needed;
}

/* Graphs and functions. */

static const OnnxBody *find_body(const OnnxModel *model, const void *proto)
{
    int64_t index = table_get(&model->body_indices, &proto, sizeof proto);
    return index == TABLE_MISSING ? NULL : model->bodies.items[index];
}

static const OnnxBody *keep_body(const Resolver *resolver, const void *proto)
{
    OnnxModel *model = resolver->model;
    OnnxBody *body = arena_copy(&model->arena, resolver->body, 1, sizeof *body);
    if (body)
        body->is_needed = onnx_find_needed(
            model, body, (OnnxNames){body->outputs.items, body->outputs.count}, (OnnxNames){0});
    if (body && body->is_needed &&
        table_put(&model->body_indices, &model->arena, &proto, sizeof proto, model->bodies.count) &&
        ARRAY_PUSH(&model->arena, &model->bodies, body))
        return body;
    error_no_memory(resolver->error);
    return NULL;
}

const OnnxBody *onnx_graph_body(OnnxModel *model, const Onnx__Graph *graph, Error *error)
{
    const OnnxBody *known = find_body(model, graph);
    if (known)
        return known;
    Resolver resolver = {model, &(OnnxBody){graph}, .error = error};
    bool ok = true;
    for (size_t i = 0; i < graph->n_input && ok; i++)
        ok = define_input(&resolver, graph->input[i]->name);
    for (size_t i = 0; i < graph->n_initializer && ok; i++)
        ok = define_initializer(&resolver, (OnnxInitializer){graph->initializer[i], NULL, IR_NONE});
    for (size_t i = 0; i < graph->n_sparse_initializer && ok; i++) {
        const Onnx__SparseTensor *sparse = graph->sparse_initializer[i];
        ok = define_initializer(&resolver, (OnnxInitializer){sparse->values, sparse, IR_NONE});
    }
    ok = ok && add_nodes(&resolver, graph->node, (int)graph->n_node);
    for (size_t i = 0; i < graph->n_output && ok; i++)
        ok = add_output(&resolver, graph->output[i]->name);
    ok = ok && (graph != model->graph || check_closed(&resolver));
    return ok ? keep_body(&resolver, graph) : NULL;
}

const OnnxBody *onnx_function_body(OnnxModel *model, const OnnxFunction *function, Error *error)
{
    const Onnx__Function *proto = function->proto;
    const OnnxBody *known = find_body(model, proto);
    if (known)
        return known;
    Resolver resolver = {model, &(OnnxBody){0}, .error = error};
    bool ok = true;
    for (size_t i = 0; i < proto->n_input && ok; i++)
        ok = define_input(&resolver, proto->input[i]);
    ok = ok && add_nodes(&resolver, proto->node, (int)proto->n_node);
    for (size_t i = 0; i < proto->n_output && ok; i++)
        ok = add_output(&resolver, proto->output[i]);
    if (ok && check_closed(&resolver))
        return keep_body(&resolver, proto);
    error_prefix(error, "the function %s", onnx_quote(model, function->name));
    return NULL;
}
