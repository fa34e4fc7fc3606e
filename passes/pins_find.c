/* Finds the kernel that each pin is for. */
#include "passes/family.h"
#include "passes/pins.h"

typedef struct {
    const IrGraph *graph;
    const PassContext *context;
    int visit, *places, *claims; /* a claim is 0 until a kernel has the pin's node */
    Nearest *nearest;
} PinFinder;

/* A node may be lowered to several kernels. A pin is for its product, or else its reduction. */
static bool claim_pins(void *context, const Kernel *kernel, Error *error)
{
    (void)error;
    PinFinder *finder = context;
    for (int m = 0; m < kernel->member_count; m++) {
        const IrNode *node = ir_graph_node(finder->graph, kernel->members[m]);
        int claim = 1 + !ir_has_trait(node, IR_VIEW) +
                    (kernel->members[m] == kernel->anchor) *
                        (1 + (kernel->contraction >= 0) + (kernel->reduced != 0));
        for (int p = 0; p < finder->context->pin_count; p++) {
            if (claim >= finder->claims[p] &&
                ir_has_origin(node->origins, finder->context->pins[p].node))
                finder->claims[p] = claim, finder->places[p] = finder->visit;
            for (int i = 0; i < node->origins.count && !finder->claims[p]; i++)
                nearest_offer(&finder->nearest[p], node->origins.names[i]);
        }
    }
    finder->visit += !kernel->mark.kind;
    return true;
}

static bool check_pin(const PinFinder *finder, int p, Error *error)
{
    const TilePin *pins = finder->context->pins;
    Text text = {0};
    int twin = 0;
    while (finder->places[twin] != finder->places[p])
        twin++;
    if (!finder->claims[p]) {
        text_add(&text, "a tile is pinned for ");
        text_quote(&text, pins[p].node);
        text_add(&text, ", but no kernel has such a node");
        if (finder->nearest[p].best) {
            text_add(&text, "; did you mean ");
            text_quote(&text, finder->nearest[p].best);
            text_add(&text, "?");
        }
    } else if (twin < p) {
        text_add(&text, "the tiles pinned for ");
        text_quote(&text, pins[twin].node);
        text_add(&text, " and ");
        text_quote(&text, pins[p].node);
        text_add(&text, " are for the same kernel; keep one");
    }
    if (text.length || text.failed)
        error_set(error, ERROR_INPUT, "%s", text_string(&text));
    text_free(&text);
    return !error_failed(error);
}

const int *pins_find_kernels(const IrGraph *graph, const PassContext *context, Arena *arena,
                             Error *error)
{
    int count = context->pin_count;
    PinFinder finder = {graph,
                        context,
                        0,
                        ARENA_NEW(arena, int, count),
                        ARENA_NEW(arena, int, count),
                        ARENA_NEW(arena, Nearest, count)};
    if (!finder.places || !finder.claims || !finder.nearest) {
        error_no_memory(error);
        return NULL;
    }
    for (int p = 0; p < count; p++)
        finder.nearest[p].word = context->pins[p].node;
    bool ok = (!count || kernels_visit(graph, pass_family(context->target)->kernel_rules,
                                       claim_pins, &finder, error));
    for (int p = 0; p < count && ok; p++)
        ok = check_pin(&finder, p, error);
    return ok ? finder.places : NULL;
}
