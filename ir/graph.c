#include "ir/graph.h"

#include <stdlib.h>

#define AS_SCALAR_INFO(id, number, text, operands, traits, meaning) \
    [IR_##id] = {text, operands, IR_ELEMENTWISE, {0}, meaning},
#define AS_INFO(id, text, inputs, traits, rule, attributes, meaning) \
    [IR_##id] = {text, inputs, traits, {UNPACK attributes}, meaning},
const IrOpInfo ir_op_info[IR_OP_COUNT] = {SCALAR_OPS(AS_SCALAR_INFO) IR_OPS(AS_INFO)};

IrGraph *ir_graph_create(Error *error)
{
    IrGraph *graph = calloc(1, sizeof *graph);
    if (graph)
        graph->name = "main";
    else
        error_no_memory(error);
    return graph;
}

void ir_graph_destroy(IrGraph *graph)
{
    if (!graph)
        return;
    for (int i = 0; i < graph->files.count; i++)
        file_unmap(&graph->files.items[i]);
    arena_free(&graph->arena);
    free(graph);
}

bool ir_graph_map_file(IrGraph *graph, const char *path, MappedFile *file, Error *error)
{
    if (!file_map(file, path, error))
        return false;
    if (ARRAY_PUSH(&graph->arena, &graph->files, *file))
        return true;
    file_unmap(file);
    return error_no_memory(error);
}

uint32_t ir_axis_mask(IrInts axes)
{
    uint32_t mask = 0;
    for (int i = 0; i < axes.count; i++)
        mask |= 1u << axes.items[i];
    return mask;
}

int *ir_count_uses(const IrGraph *graph, Error *error)
{
    int *uses = calloc((size_t)graph->nodes.count + 1, sizeof *uses);
    if (!uses) {
        error_no_memory(error);
        return NULL;
    }
    for (int i = 0; i < graph->outputs.count; i++)
        uses[graph->outputs.items[i].value]++;
    for (IrValue v = graph->nodes.count - 1; v >= 0; v--) {
        const IrNode *node = ir_graph_node(graph, v);
        for (int i = 0; i < node->input_count && uses[v]; i++)
            uses[node->inputs[i]]++;
    }
    return uses;
}

bool ir_has_origin(IrOrigins origins, const char *name)
{
    for (int i = 0; i < origins.count; i++) {
        if (origins.names[i] == name || strcmp(origins.names[i], name) == 0)
            return true;
    }
    return false;
}

bool ir_merge_origins(Arena *arena, IrOrigins *first, IrOrigins second)
{
    int fresh = 0;
    for (int i = 0; i < second.count && first->count + fresh < IR_MAX_MERGED_ORIGINS; i++)
        fresh += !ir_has_origin(*first, second.names[i]);
    if (!fresh)
        return true;
    const char **names = ARENA_NEW(arena, const char *, first->count + fresh);
    if (!names)
        return false;
    IrOrigins merged = {first->count, names};
    for (int i = 0; i < first->count; i++)
        names[i] = first->names[i];
    for (int i = 0; i < second.count && merged.count < first->count + fresh; i++) {
        if (!ir_has_origin(merged, second.names[i]))
            names[merged.count++] = second.names[i];
    }
    *first = merged;
    return true;
}

bool ir_blame_node(const IrNode *node, Error *error)
{
    return node->origins.count && error_blame(error, "node", node->origins.names[0]);
}

RealScale ir_port_scale(const IrGraph *graph, const char *name, bool is_output)
{
    for (int i = 0; i < graph->scales.count; i++) {
        const IrPortScale *port = &graph->scales.items[i];
        if (port->is_output == is_output && strcmp(port->name, name) == 0)
            return port->by;
    }
    return (RealScale){DTYPE_NONE};
}
