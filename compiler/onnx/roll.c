#include "compiler/onnx/roll.h"

#include "ir/fates.h"

#define PASS "import"

void onnx_enrol(OnnxImporter *importer, const char *path, const Onnx__Node *node, int index)
{
    OnnxModel *model = &importer->model;
    IrGraph *graph = importer->builder.graph;
    const char *name = onnx_path_of(model, path, node, index);
    if (table_get_name(&graph->model_indices, name) != TABLE_MISSING)
        return;
    Arena *arena = &graph->arena;
    const char *op = onnx_full_name(model, node->domain, node->op_type);
    ModelNode listed = {arena_string(arena, name), arena_share(arena, op, strlen(op) + 1, 1),
                        FATE_UNUSED, PASS};
    if (!listed.name || !listed.op || !ARRAY_PUSH(arena, &graph->model.nodes, listed) ||
        !table_put_name(&graph->model_indices, arena, name, graph->model.nodes.count - 1))
        error_no_memory(importer->builder.error);
    for (size_t a = 0; a < node->n_attribute; a++) {
        const Onnx__Graph *inner = node->attribute[a]->g;
        const char *within = inner ? onnx_inner_path(model, name, node->attribute[a]->name) : NULL;
        for (size_t i = 0; inner && i < inner->n_node; i++)
            onnx_enrol(importer, within, inner->node[i], (int)i);
    }
}

static Fate fate_of(const OnnxNode *node)
{
    const OnnxImporter *importer = node->scope->importer;
    bool has_body = onnx_step_of(node)->function, is_constant = true;
    for (size_t a = 0; a < node->proto->n_attribute; a++)
        has_body |= node->proto->attribute[a]->g != NULL;
    for (int i = 0; i < node->output_count; i++) {
        if (onnx_kind(node->outputs[i]) == ONNX_BLOCKED)
            return FATE_SKIPPED;
        OnnxList parts = onnx_parts(importer, &node->outputs[i]);
        is_constant &= !parts.count || ir_is_constant(&importer->builder, parts.items[0]);
    }
    return has_body ? FATE_EXPANDED : is_constant ? FATE_FOLDED : FATE_REMOVED;
}

void onnx_note_fate(const OnnxNode *node)
{
    IrGraph *graph = node->scope->importer->builder.graph;
    int64_t index = table_get_name(&graph->model_indices, onnx_node_path(node));
    if (index != TABLE_MISSING)
        graph->model.nodes.items[index].fate = fate_of(node);
}

/* Only those that are the same in every run. */
static bool list_dims(IrGraph *graph, const OnnxInputs *inputs, const OnnxPort *port, Table *seen,
                      Arena *scratch)
{
    for (int d = 0; d < port->shape.rank; d++) {
        const char *symbol = port->symbols[d];
        const OnnxSymbol *bound = onnx_find_symbol(inputs, symbol);
        if (!symbol || (bound && (bound->slack || bound->is_loose)) || port->shape.dims[d] < 0 ||
            table_get_name(seen, symbol) != TABLE_MISSING)
            continue;
        BoundDim dim = {arena_string(&graph->arena, symbol), port->shape.dims[d]};
        if (!dim.name || !table_put_name(seen, scratch, symbol, 0) ||
            !ARRAY_PUSH(&graph->arena, &graph->model.dims, dim))
            return false;
    }
    return true;
}

bool onnx_close_roll(OnnxMainGraph *top)
{
    IrGraph *graph = top->importer.builder.graph;
    Table seen = {0};
    bool ok = fates_update(&(IrModule){graph}, PASS);
    for (int i = 0; i < top->signature.count && ok; i++)
        ok = list_dims(graph, &top->importer.inputs, &top->signature.items[i]->port, &seen,
                       &top->importer.model.arena);
    return ok || error_no_memory(top->importer.builder.error);
}
