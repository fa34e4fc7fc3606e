/* Finds the kernels that each pin is for. */
#include "passes/family.h"
#include "passes/pins.h"

/* A node may be lowered to several kernels. Its product has the best claim, then its reduction, its
 * other work and its views. 0 if the kernel lacks the node. */
static int claim_of(const IrGraph *graph, const Kernel *kernel, const char *name)
{
    int claim = 0;
    for (int m = 0; m < kernel->member_count; m++) {
        const IrNode *node = ir_graph_node(graph, kernel->members[m]);
        int own = 1 + !ir_has_trait(node, IR_VIEW);
        if (kernel->members[m] == kernel->anchor)
            own += 1 + (kernel->contraction >= 0) + (kernel->reduced != 0);
        claim = own > claim && ir_has_origin(node->origins, name) ? own : claim;
    }
    return claim;
}

typedef struct {
    const IrGraph *graph;
    const PassContext *context;
    int *claims;
} PinFinder;

static bool raise_claims(void *context, const Kernel *kernel, Error *error)
{
    (void)error;
    PinFinder *finder = context;
    for (int p = 0; p < finder->context->pin_count; p++)
        finder->claims[p] = (int)max_i64(
            finder->claims[p], claim_of(finder->graph, kernel, finder->context->pins[p].node));
    return true;
}

static void refuse_name(const IrGraph *graph, const char *name, Error *error)
{
    Nearest nearest = {.word = name};
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        for (int i = 0; i < node->origins.count && !node->is_constant; i++) {
            if (strcmp(node->origins.names[i], name) != 0)
                nearest_offer(&nearest, node->origins.names[i]);
        }
    }
    Text text = {0};
    text_quote(&text, name);
    text_add(&text, ", but no kernel has such a node");
    if (nearest.best) {
        text_add(&text, "; did you mean ");
        text_quote(&text, nearest.best);
        text_add(&text, "?");
    }
    error_set(error, ERROR_INPUT, "a tile is pinned for %s", text_string(&text));
    text_free(&text);
}

const int *pins_find_claims(const IrGraph *graph, const PassContext *context, Arena *arena,
                            Error *error)
{
    PinFinder finder = {graph, context, ARENA_NEW(arena, int, context->pin_count)};
    if (!finder.claims)
        error_no_memory(error);
    else if (context->pin_count)
        kernels_visit(graph, pass_family(context->target)->kernel_rules, raise_claims, &finder,
                      error);
    for (int p = 0; p < context->pin_count && finder.claims && !error_failed(error); p++) {
        if (!finder.claims[p])
            refuse_name(graph, context->pins[p].node, error);
    }
    return error_failed(error) ? NULL : finder.claims;
}

bool pins_apply(Kernel *kernel, const IrGraph *graph, const int *claims, const PassContext *context,
                Error *error)
{
    for (int p = 0; p < context->pin_count; p++) {
        if (claim_of(graph, kernel, context->pins[p].node) != claims[p])
            continue;
        if (kernel->pin.is_set)
            return error_set(error, ERROR_INPUT,
                             "two tiles are pinned for the same kernel; keep one");
        if (!pin_apply(&context->pins[p], kernel, context->target, error))
            return false;
    }
    return true;
}
