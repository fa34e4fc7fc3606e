#include "ir/fates.h"

#include <stdlib.h>

enum { IN_CONSTANT = 1, IN_VIEW = 2, IN_WORK = 4 };

static bool index_nodes(IrGraph *graph)
{
    bool ok = true;
    for (int i = (int)graph->model_indices.count; i < graph->model.nodes.count && ok; i++)
        ok = table_put_name(&graph->model_indices, &graph->arena, graph->model.nodes.items[i].name,
                            i);
    return ok;
}

static void mark(const IrGraph *graph, IrOrigins origins, uint8_t *marks, uint8_t where)
{
    for (int i = 0; i < origins.count; i++) {
        int64_t index = table_get_name(&graph->model_indices, origins.names[i]);
        if (index != TABLE_MISSING)
            marks[index] |= where;
    }
}

static void update(ModelNode *node, uint8_t marks, const char *pass)
{
    if (marks > IN_CONSTANT) {
        node->fate = marks & IN_WORK ? FATE_KEPT : FATE_VIEW;
        node->pass = "";
    } else if (!*node->pass) {
        node->fate = node->fate == FATE_VIEW ? FATE_VIEW : marks ? FATE_FOLDED : FATE_REMOVED;
        node->pass = pass;
    }
}

bool fates_update(const IrModule *module, const char *pass)
{
    IrGraph *graph = module->graph;
    if (!graph->model.nodes.count)
        return true;
    uint8_t *marks = index_nodes(graph) ? calloc((size_t)graph->model.nodes.count, 1) : NULL;
    if (!marks)
        return false;
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        mark(graph, node->origins, marks,
             node->is_constant             ? IN_CONSTANT
             : ir_has_trait(node, IR_VIEW) ? IN_VIEW
                                           : IN_WORK);
    }
    for (int k = 0; module->tiles && k < module->tiles->kernels.count; k++)
        mark(graph, module->tiles->kernels.items[k].origins, marks, IN_WORK);
    for (int i = 0; i < graph->model.nodes.count; i++)
        update(&graph->model.nodes.items[i], marks[i], pass);
    free(marks);
    return true;
}
