/* A float is watched if it leaves the model's node that computes it, or is converted to what has no
 * NaN. The steps within a node are not: a sigmoid's exp may well overflow.
 *
 * An infinity is allowed where it is a fill, and -infinity on the way to a softmax, where masks are
 * given, added up and overflow. It stays allowed through the ops that only hand it on. Any other op
 * that gives one, such as a logarithm or a product of matrices, is at fault wherever it stands. */
#include "passes/watches.h"

#include <stdlib.h>

#include "ir/builder.h"

typedef struct {
    bool is_seen;
    bool is_summed; /* a reduction adds it up, perhaps after views and casts */
    bool is_logit;
    unsigned allows;
} Finding;

/* Whether no instruction of its own computes it. */
static bool only_moves(const IrNode *node)
{
    return ir_has_trait(node, IR_VIEW | IR_CONTROL) || node->op == IR_CONCAT;
}

static bool chooses(const IrNode *node)
{
    return node->op == IR_SELECT || node->op == IR_MAX || node->op == IR_MIN ||
           node->op == IR_GATHER || node->op == IR_COPY || ir_reduces_by(node, IR_MAX) ||
           ir_reduces_by(node, IR_MIN) || only_moves(node);
}

static bool hands_on(const IrNode *node, int input)
{
    switch (node->op) {
    case IR_CAST:
    case IR_ADD:
    case IR_SUB:
    case IR_NEG:
    case IR_MUL:
    case IR_MULADD: return true;
    case IR_DIV: return input == 0;
    default: return chooses(node);
    }
}

static bool share_an_origin(const IrNode *a, const IrNode *b)
{
    for (int i = 0; i < a->origins.count; i++) {
        if (ir_has_origin(b->origins, a->origins.names[i]))
            return true;
    }
    return false;
}

static bool sees(const IrNode *user, bool is_seen, const IrNode *input)
{
    return !share_an_origin(user, input) || (only_moves(user) && is_seen) ||
           ir_has_trait(user, IR_CONTROL) || user->op == IR_SATURATE ||
           (user->op == IR_CAST && !dtype_is_float(user->type.dtype));
}

static void look_at_users(const IrGraph *graph, Finding *findings)
{
    for (int i = 0; i < graph->outputs.count; i++)
        findings[graph->outputs.items[i].value].is_seen = true;
    for (IrValue v = graph->nodes.count - 1; v >= 0; v--) {
        const IrNode *node = ir_graph_node(graph, v);
        Finding own = findings[v];
        for (int i = 0; i < node->input_count && !node->is_constant; i++) {
            Finding *input = &findings[node->inputs[i]];
            input->is_seen |= sees(node, own.is_seen, ir_graph_node(graph, node->inputs[i]));
            input->is_summed |= ir_reduces_by(node, IR_ADD) ||
                                (own.is_summed && (only_moves(node) || node->op == IR_CAST));
            input->is_logit |= (node->op == IR_EXP && own.is_summed) ||
                               (node->op == IR_ATTENTION && i == 0) ||
                               (own.is_logit && hands_on(node, i));
        }
    }
}

static unsigned with_signs_swapped(unsigned allows)
{
    return allows == 0 || allows == ALLOWS_BOTH_INFINITIES ? allows
                                                           : allows ^ ALLOWS_BOTH_INFINITIES;
}

static unsigned find_allowed(IrGraph *graph, const Finding *findings, IrValue value)
{
    const IrNode *node = ir_graph_node(graph, value);
    bool may_mask = node->op == IR_INPUT || hands_on(node, 0);
    unsigned allows = findings[value].is_logit && may_mask ? ALLOWS_MINUS_INFINITY : 0;
    for (int i = 0; i < node->input_count; i++) {
        unsigned given = hands_on(node, i) ? findings[node->inputs[i]].allows : 0;
        Scalar fill;
        if (chooses(node) && ir_is_uniform(&(IrBuilder){graph}, node->inputs[i], &fill))
            given = watch_infinity_of(scalar_to_double(fill));
        bool negates = node->op == IR_NEG || (node->op == IR_SUB && i == 1);
        allows |= negates ? with_signs_swapped(given) : given;
    }
    return allows;
}

/* A part of such a result may still be what it starts from. A mesh gathers by a maximum. */
static unsigned allow_identity(const IrNode *node)
{
    if (ir_reduces_by(node, IR_MAX) || node->op == IR_GATHER)
        return ALLOWS_MINUS_INFINITY;
    return ir_reduces_by(node, IR_MIN) ? ALLOWS_PLUS_INFINITY : 0;
}

bool watches_find(IrGraph *graph, Error *error)
{
    Finding *findings = calloc((size_t)graph->nodes.count + 1, sizeof *findings);
    if (!findings)
        return error_no_memory(error);
    look_at_users(graph, findings);
    bool ok = true;
    for (IrValue v = 0; v < graph->nodes.count && ok; v++) {
        IrNode *node = graph->nodes.items[v];
        if (node->is_constant)
            continue;
        findings[v].allows = find_allowed(graph, findings, v);
        TrapWatch watch = {node->origins.count, node->origins.names,
                           findings[v].allows | allow_identity(node)};
        if (node->op == IR_INPUT)
            watch = (TrapWatch){1, &node->name, watch.allows};
        if (findings[v].is_seen && watch.node_count && dtype_is_float(node->type.dtype))
            ok = (node->watch = arena_copy(&graph->arena, &watch, 1, sizeof watch)) != NULL;
    }
    free(findings);
    return ok || error_no_memory(error);
}
