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

typedef struct {
    const IrGraph *graph;
    uint8_t *marks;
    int64_t last; /* the node that was found last */
} Marker;

/* Values mostly come in the model's order, which spares a long model the table's cache misses. */
static int64_t find_node(Marker *m, const char *name)
{
    const Provenance *model = &m->graph->model;
    for (int64_t i = m->last; i < min_i64(m->last + 2, model->nodes.count); i++) {
        if (strcmp(model->nodes.items[i].name, name) == 0)
            return m->last = i;
    }
    int64_t index = table_get_name(&m->graph->model_indices, name);
    m->last = max_i64(index, 0);
    return index;
}

static void mark(Marker *m, IrOrigins origins, uint8_t where)
{
    for (int i = 0; i < origins.count; i++) {
        int64_t index = find_node(m, origins.names[i]);
        if (index != TABLE_MISSING)
            m->marks[index] |= where;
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
    Marker marker = {graph, marks};
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        mark(&marker, node->origins,
             node->is_constant             ? IN_CONSTANT
             : ir_has_trait(node, IR_VIEW) ? IN_VIEW
                                           : IN_WORK);
    }
    for (int k = 0; module->tiles && k < module->tiles->kernels.count; k++)
        mark(&marker, module->tiles->kernels.items[k].origins, IN_WORK);
    for (int i = 0; i < graph->model.nodes.count; i++)
        update(&graph->model.nodes.items[i], marks[i], pass);
    free(marks);
    return true;
}
