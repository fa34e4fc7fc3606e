/* Finds the kernels that each pin is for. */
#include "passes/family.h"
#include "passes/pins.h"

/* A node may be lowered to several kernels. Its product has the best claim, then its reduction, its
 * other work and its views. Of equals, it is a kernel that is named after the node, and then one
 * whose axes suit the pin. 0 if the kernel lacks the node. */
static int claim_of(const IrGraph *graph, const Kernel *kernel, const TilePin *pin)
{
    const char *name = pin->node;
    int claim = 0;
    for (int m = 0; m < kernel->member_count; m++) {
        const IrNode *node = ir_graph_node(graph, kernel->members[m]);
        int own = 1 + !ir_has_trait(node, IR_VIEW);
        if (kernel->members[m] == kernel->anchor)
            own += 1 + (kernel->contraction >= 0) + (kernel->reduced != 0);
        claim = own > claim && ir_has_origin(node->origins, name) ? own : claim;
    }
    if (!claim)
        return 0;
    bool is_named = strcmp(ir_node_label(ir_graph_node(graph, kernel->anchor)), name) == 0;
    return 4 * claim + 2 * is_named + (pin_unsuited_class(pin, kernel) == ROLE_COUNT);
}

typedef struct {
    const IrGraph *graph;
    const PassContext *context;
    int *claims;
    Kernel *kernel; /* the one at hand, laid out as it will be when it is pinned */
} PinFinder;

static bool raise_claims(void *context, const Kernel *found, Error *error)
{
    (void)error;
    PinFinder *finder = context;
    const PassFamily *family = pass_family(finder->context->target);
    Kernel *kernel = finder->kernel;
    *kernel = *found;
    if (family->lay_out && !kernel->mark.kind)
        family->lay_out(kernel);
    for (int p = 0; p < finder->context->pin_count; p++)
        finder->claims[p] = (int)max_i64(
            finder->claims[p], claim_of(finder->graph, kernel, &finder->context->pins[p]));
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
    nearest_suggest(&text, &nearest);
    error_set(error, ERROR_INPUT, "a tile is pinned for %s", text_string(&text));
    text_free(&text);
}

const int *pins_find_claims(const IrGraph *graph, const PassContext *context, Arena *arena,
                            Error *error)
{
    PinFinder finder = {graph, context, ARENA_NEW(arena, int, context->pin_count),
                        ARENA_NEW(arena, Kernel, context->pin_count > 0)};
    if (!finder.claims || !finder.kernel)
        error_no_memory(error);
    else if (context->pin_count)
        kernels_visit(graph, pass_kernel_rules(context->target), raise_claims, &finder, error);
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
        if (claim_of(graph, kernel, &context->pins[p]) != claims[p])
            continue;
        if (kernel->pin.is_set)
            return error_set(error, ERROR_INPUT,
                             "two tiles are pinned for the same kernel; keep one");
        if (!pin_apply(&context->pins[p], kernel, context->target, error))
            return false;
    }
    return true;
}
