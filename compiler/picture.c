#include "compiler/picture.h"

#include "ir/dot.h"
#include "passes/family.h"
#include "passes/kernel_writer.h"

enum { SHARED = -1 };

typedef struct {
    const IrGraph *graph;
    Arena arena;
    DotGroup *groups;
    int count;
} Grouper;

/* A view that several kernels read through belongs to none. */
static bool claim_members(void *context, const Kernel *kernel, Error *error)
{
    Grouper *g = context;
    if (kernel->mark.kind)
        return true;
    DotGroup own = {++g->count, kernel_name(&g->arena, g->graph, kernel)};
    for (int i = 0; i < kernel->member_count; i++) {
        DotGroup *group = &g->groups[kernel->members[i]];
        if (kernel_computes(ir_graph_node(g->graph, kernel->members[i])))
            *group = group->number && group->number != own.number ? (DotGroup){SHARED} : own;
    }
    return own.name || error_no_memory(error);
}

/* For a graph that cannot be split into kernels yet, or not without its target. */
static void follow_marks(Grouper *g)
{
    memset(g->groups, 0, (size_t)g->graph->nodes.count * sizeof *g->groups);
    for (IrValue v = 0; v < g->graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(g->graph, v);
        DotGroup *root = &g->groups[node->fused_into];
        if (!node->fused_into)
            continue;
        if (!root->number)
            *root = (DotGroup){node->fused_into, ir_node_label(node)};
        g->groups[v] = *root;
    }
}

static bool find_groups(Grouper *g, const Target *target, Error *error)
{
    Error failure = {0};
    if (!kernels_visit(g->graph, pass_kernel_rules(target), claim_members, g, &failure))
        follow_marks(g);
    for (IrValue v = 0; v < g->graph->nodes.count; v++)
        g->groups[v].number = g->groups[v].number == SHARED ? 0 : g->groups[v].number;
    bool ok = failure.code != ERROR_MEMORY || error_no_memory(error);
    error_clear(&failure);
    return ok;
}

bool picture_draw(Text *text, const IrModule *module, const Target *target, bool is_final,
                  Error *error)
{
    if (module->tiles)
        return dot_print_tiles(text, module, error);
    Grouper g = {module->graph};
    bool has_kernels = is_final;
    for (IrValue v = 0; v < g.graph->nodes.count; v++)
        has_kernels |= ir_graph_node(g.graph, v)->fused_into != 0;
    g.groups = ARENA_NEW(&g.arena, DotGroup, g.graph->nodes.count);
    bool ok = g.groups ? (!has_kernels || find_groups(&g, target, error)) &&
                             dot_print_graph(text, g.graph, g.groups, error)
                       : error_no_memory(error);
    arena_free(&g.arena);
    return ok;
}
