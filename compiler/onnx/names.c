#include "compiler/onnx/names.h"

#include <stdlib.h>

#include "ir/taps.h"

typedef struct {
    OnnxMainGraph *top;
    OnnxModel *model;
    IrGraph *graph;
    int *taps; /* 1 + that of each value of the main graph, or 0 */
    int *uses;
} Namer;

static bool keep_tap(Namer *n, IrTap tap)
{
    Arena *arena = &n->graph->arena;
    tap.name = arena_string(arena, tap.name);
    tap.node = arena_string(arena, tap.node);
    tap.op = arena_string(arena, tap.op);
    tap.output = -1;
    return tap.name && tap.node && tap.op && ARRAY_PUSH(arena, &n->graph->taps, tap);
}

static bool add_tap(Namer *n, const Onnx__Node *node, int index, const char *name, IrTap tap)
{
    tap.name = name;
    tap.node = onnx_node_name(n->model, node, index);
    tap.op = onnx_full_name(n->model, node->domain, node->op_type);
    return keep_tap(n, tap);
}

static bool list_subgraphs(Namer *n, const Onnx__Node *owner)
{
    const IrTap lost = {.why_lost = "it lies inside a branch or a loop"};
    bool ok = true;
    for (size_t a = 0; a < owner->n_attribute; a++) {
        const Onnx__Graph *graph = owner->attribute[a]->g;
        for (size_t i = 0; graph && i < graph->n_node && ok; i++) {
            const Onnx__Node *node = graph->node[i];
            ok = list_subgraphs(n, node);
            for (size_t o = 0; o < node->n_output && ok; o++)
                ok = !*node->output[o] || add_tap(n, node, (int)i, node->output[o], lost);
        }
    }
    return ok;
}

static const char *why_lost(const Namer *n, int value)
{
    IrValue x = n->top->scope.values[value];
    if (!n->top->scope.is_needed[value] || x == IR_NONE)
        return "no output depends on it";
    if (onnx_kind(x) != ONNX_TENSOR)
        return "it is not a tensor";
    if (ir_graph_node(n->graph, x)->is_constant)
        return IR_TAP_IS_CONSTANT;
    return n->uses[x] ? NULL : "no output depends on more than its shape";
}

static bool tap_node(Namer *n, int index)
{
    const OnnxBody *body = n->top->scope.body;
    const OnnxStep *step = &body->steps[index];
    int *reads = ARENA_NEW(&n->graph->arena, int, onnx_read_count(step)), count = 0;
    bool ok = reads && list_subgraphs(n, step->proto);
    for (int i = 0; i < onnx_read_count(step) && ok; i++) {
        int value = onnx_find_value(body, onnx_read_name(step, i));
        if (value != TABLE_MISSING && n->taps[value])
            reads[count++] = n->taps[value] - 1;
    }
    for (size_t i = 0; i < step->proto->n_output && ok; i++) {
        int value = onnx_find_value(body, step->proto->output[i]);
        if (value == TABLE_MISSING)
            continue;
        ok = add_tap(n, step->proto, index, step->proto->output[i],
                     (IrTap){.read_count = count,
                             .reads = reads,
                             .term = {n->top->scope.values[value]},
                             .why_lost = why_lost(n, value)});
        n->taps[value] = n->graph->taps.count;
    }
    return ok;
}

static bool tap_input(Namer *n, const OnnxInput *input)
{
    const char *name = input->port.name;
    IrValue x = n->top->scope.values[input->value];
    if (why_lost(n, input->value) || !dtype_is_float(ir_graph_node(n->graph, x)->type.dtype))
        return true;
    n->taps[input->value] = n->graph->taps.count + 1;
    return keep_tap(n, (IrTap){name, name, "input", .term = {x}, .is_input = true});
}

bool onnx_tap_values(OnnxMainGraph *top)
{
    const OnnxBody *body = top->scope.body;
    OnnxModel *model = &top->importer.model;
    Namer n = {top, model, top->importer.builder.graph,
               ARENA_NEW(&model->arena, int, body->values.count)};
    bool ok = n.taps && (n.uses = ir_count_uses(n.graph, top->importer.builder.error));
    for (int i = 0; top->bindings.taps_inputs && i < top->signature.count && ok; i++)
        ok = tap_input(&n, top->signature.items[i]);
    for (int at = 0; at < body->order.count && ok; at++)
        ok = tap_node(&n, body->order.items[at]);
    free(n.uses);
    return ok || error_no_memory(top->importer.builder.error);
}
