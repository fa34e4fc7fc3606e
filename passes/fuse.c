/* Fuse: marks each op that can be computed inside a later value's kernel. The marks are all that
 * tiling needs to form the same kernels again; without them every op is a kernel of its own. Views
 * need no mark, since kernels always read through them. */
#include <stdlib.h>

#include "passes/family.h"
#include "passes/prologues.h"

typedef struct {
    IrGraph *graph;
    const PassContext *context;
    PrologueReader *readers; /* NULL if no prologue is to be chosen */
    bool has_prologues;
} Fuser;

static bool mark_members(void *context, const Kernel *kernel, Error *error)
{
    (void)error;
    Fuser *fuser = context;
    IrNode **nodes = fuser->graph->nodes.items;
    if (kernel->mark.kind)
        return true;
    if (fuser->context->explanation)
        explanation_note_cuts(fuser->context->explanation, kernel);
    for (int i = 0; i < kernel->member_count; i++) {
        IrNode *node = nodes[kernel->members[i]];
        node->fused_into =
            kernel->members[i] == kernel->root || ir_has_trait(node, IR_VIEW) ? 0 : kernel->root;
    }
    KernelCut cut = fuser->readers ? prologue_decide(fuser->readers, kernel, fuser->graph,
                                                     fuser->context->target)
                                   : CUT_OPERAND;
    if (cut == CUT_PROLOGUE && fuser->context->explanation)
        explanation_revise_cut(fuser->context->explanation, kernel->root, cut);
    if (cut == CUT_NONE) {
        nodes[kernel->root]->fused_into = fuser->readers[kernel->root].root;
        fuser->has_prologues = true;
    }
    return true;
}

/* A prologue is chosen once its own kernel is known, after its product's. So they are then formed
 * again, by the marks. */
bool pass_fuse(IrModule *module, const PassContext *context, Error *error)
{
    IrGraph *graph = module->graph;
    unsigned rules = pass_kernel_rules(context->target);
    for (IrValue v = 0; v < graph->nodes.count; v++)
        graph->nodes.items[v]->fused_into = 0;
    Fuser fuser = {graph, context};
    if (rules & KERNELS_PROLOGUES &&
        !(fuser.readers = calloc((size_t)graph->nodes.count + 1, sizeof *fuser.readers)))
        return error_no_memory(error);
    bool ok = kernels_visit(graph, rules | KERNELS_CHOOSE, mark_members, &fuser, error);
    free(fuser.readers);
    fuser.readers = NULL;
    return ok && (!fuser.has_prologues || kernels_visit(graph, rules, mark_members, &fuser, error));
}
