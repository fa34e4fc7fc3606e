/* Fuse: marks each op that can be computed inside a later value's kernel. The marks are all that
 * tiling needs to form the same kernels again; without them every op is a kernel of its own. Views
 * need no mark, since kernels always read through them. */
#include "passes/family.h"

typedef struct {
    IrGraph *graph;
    Explanation *explanation;
} Fuser;

static bool mark_members(void *context, const Kernel *kernel, Error *error)
{
    (void)error;
    const Fuser *fuser = context;
    if (fuser->explanation && !kernel->mark.kind)
        explanation_note_cuts(fuser->explanation, kernel);
    for (int i = 0; i < kernel->member_count; i++) {
        IrNode *node = fuser->graph->nodes.items[kernel->members[i]];
        if (kernel->members[i] != kernel->root && !ir_has_trait(node, IR_VIEW))
            node->fused_into = kernel->root;
    }
    return true;
}

bool pass_fuse(IrModule *module, const PassContext *context, Error *error)
{
    unsigned rules = context->target ? pass_family(context->target)->kernel_rules : 0;
    for (IrValue v = 0; v < module->graph->nodes.count; v++)
        module->graph->nodes.items[v]->fused_into = 0;
    return kernels_visit(module->graph, rules | KERNELS_CHOOSE, mark_members,
                         &(Fuser){module->graph, context->explanation}, error);
}
