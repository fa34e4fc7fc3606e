#include "ir/taps.h"

/* Of one value, that are kept aside at once. More than these is no dequantization. */
enum { MOST_STEPS = 48 };

typedef struct {
    IrGraph *graph;
    const int *uses;
    int steps_left;
    bool is_out_of_memory;
} Release;

static bool is_affine(const IrNode *node)
{
    return node->op == IR_ADD || node->op == IR_SUB || node->op == IR_MUL || node->op == IR_MULADD;
}

/* The operand of an affine op that is no scale or offset; or IR_NONE. */
static IrValue scaled_operand(const IrGraph *graph, const IrNode *node)
{
    if (node->op == IR_MULADD && !ir_graph_node(graph, node->inputs[2])->is_constant)
        return IR_NONE;
    for (int i = 0; i < (node->op == IR_SUB ? 1 : 2); i++) {
        const IrNode *other = ir_graph_node(graph, node->inputs[1 - i]);
        if (other->is_constant ||
            shape_elements(&other->type.shape) < shape_elements(&node->type.shape))
            return node->inputs[i];
    }
    return IR_NONE;
}

static bool dequantizes(const IrGraph *graph, const IrNode *node)
{
    for (int steps = 0; steps < MOST_STEPS && node->op != IR_CAST; steps++) {
        IrValue x = is_affine(node)               ? scaled_operand(graph, node)
                    : ir_has_trait(node, IR_VIEW) ? node->inputs[0]
                                                  : IR_NONE;
        if (x == IR_NONE)
            return false;
        node = ir_graph_node(graph, x);
    }
    if (node->op != IR_CAST)
        return false;
    DType from = ir_graph_node(graph, node->inputs[0])->type.dtype;
    return dtype_is_integer(from) || dtype_is_storage(from);
}

/* A sum of integers is corrected for its zero point before it is dequantized. */
static bool corrects_sum(const IrGraph *graph, const IrNode *node)
{
    IrOp op = ir_graph_node(graph, node->inputs[0])->op;
    return node->op == IR_SUB && dtype_is_integer(node->type.dtype) &&
           (op == IR_MATMUL || op == IR_CONV) && ir_graph_node(graph, node->inputs[1])->is_constant;
}

static bool may_keep_aside(const IrGraph *graph, const IrNode *node)
{
    return node->is_constant || ir_has_trait(node, IR_VIEW) || node->op == IR_CAST ||
           (is_affine(node) && (dequantizes(graph, node) || corrects_sum(graph, node)));
}

/* False if the term cannot outlast the dead values. */
static bool release(Release *r, IrTerm *term)
{
    if (!term->node) {
        const IrNode *node = ir_graph_node(r->graph, term->value);
        if (r->uses[term->value] || node->op == IR_INPUT)
            return true;
        if (--r->steps_left < 0 || !may_keep_aside(r->graph, node))
            return false;
        *term = (IrTerm){IR_NONE, node, ARENA_NEW(&r->graph->arena, IrTerm, node->input_count)};
        if (!term->inputs) {
            r->is_out_of_memory = true;
            return false;
        }
        for (int i = 0; i < node->input_count; i++)
            term->inputs[i].value = node->inputs[i];
    }
    for (int i = 0; i < term->node->input_count; i++) {
        if (!release(r, &term->inputs[i]))
            return false;
    }
    return true;
}

static bool is_followed(const IrTap *tap)
{
    return !tap->why_lost && tap->output < 0;
}

static bool lose(IrGraph *graph, IrTap *tap)
{
    Text why = {0};
    text_format(&why, "the pass %s folded it into what reads it", graph->pass);
    tap->why_lost = text_keep(&why, &graph->arena);
    return tap->why_lost != NULL;
}

bool ir_taps_release(IrGraph *graph, const int *uses)
{
    for (int t = 0; t < graph->taps.count; t++) {
        IrTap *tap = &graph->taps.items[t];
        Release r = {graph, uses, MOST_STEPS};
        if (is_followed(tap) && !release(&r, &tap->term) &&
            (r.is_out_of_memory || !lose(graph, tap)))
            return false;
    }
    return true;
}

static bool renumber(IrTerm *term, const IrValue *numbers)
{
    if (!term->node)
        return (term->value = numbers[term->value]) != IR_NONE;
    for (int i = 0; i < term->node->input_count; i++) {
        if (!renumber(&term->inputs[i], numbers))
            return false;
    }
    return true;
}

bool ir_taps_renumber(IrGraph *graph, const IrValue *numbers)
{
    for (int t = 0; t < graph->taps.count; t++) {
        IrTap *tap = &graph->taps.items[t];
        if (is_followed(tap) && !renumber(&tap->term, numbers) && !lose(graph, tap))
            return false;
    }
    return true;
}

static IrValue emit_term(IrBuilder *b, const IrTerm *term)
{
    if (!term->node)
        return term->value;
    IrNode node = *term->node;
    IrValue *inputs = ARENA_NEW(&b->graph->arena, IrValue, node.input_count);
    if (!inputs)
        return ir_no_memory(b);
    for (int i = 0; i < node.input_count; i++)
        inputs[i] = emit_term(b, &term->inputs[i]);
    node.inputs = inputs;
    b->origins = node.origins;
    return ir_emit(b, &node);
}

/* A product with a second user would no longer join its sum, and so be rounded. */
static IrValue without_sharing(IrBuilder *b, IrValue x)
{
    const IrNode *product = ir_match(b, x, IR_MUL);
    b->origins = ir_node(b, x)->origins;
    return product ? ir_emit(b, product) : x;
}

bool ir_taps_to_outputs(IrGraph *graph, Error *error)
{
    IrBuilder b = {graph, error};
    IrTap *begin = graph->taps.items;
    int count = graph->taps.count;
    for (int t = 0; t < count; t++) {
        if (is_followed(&begin[t]))
            begin[t].term = (IrTerm){emit_term(&b, &begin[t].term)};
    }
    const IrValue *quantizers = count ? ir_find_quantizers(&b) : NULL;
    for (int t = 0; t < count && !error_failed(error); t++) {
        IrTap *tap = &begin[t];
        if (is_followed(tap) && ir_is_constant(&b, tap->term.value))
            tap->why_lost = IR_TAP_IS_CONSTANT;
        if (!is_followed(tap))
            continue;
        tap->ranges = ir_quantized_ranges(&b, tap->term.value, quantizers);
        tap->output = graph->outputs.count;
        ir_output(&b, tap->name, without_sharing(&b, tap->term.value));
    }
    return !error_failed(error);
}
