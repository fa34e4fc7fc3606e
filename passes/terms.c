/* Terms: a product of a type that the matrix unit lacks becomes one of a type that it has, where
 * that is estimated to beat the lanes. An operand is cast to a type that holds it exactly, or else
 * taken apart as terms_form.h says.
 *
 * The products of all the terms are one larger product, which says what share of its multiply-adds
 * are the model's own. */
#include <math.h>

#include "ir/regions.h"
#include "passes/decompose.h"
#include "passes/estimate.h"
#include "passes/rewrite.h"
#include "passes/terms_cost.h"
#include "support/table.h"
#include "targets/format.h"

/* The estimates are rough, and the terms take more memory. */
static const double least_gain = 0.1;

typedef struct {
    const PassContext *context;
    Arena arena;
    Table known;        /* the terms of operands, which several products may share */
    double spare_bytes; /* for constants to grow by */
} Splitter;

static bool lacks_type(const Target *target, const IrGraph *graph, const IrNode *node)
{
    if ((node->op != IR_MATMUL && node->op != IR_CONV) || node->is_constant ||
        node->input_count != 2 || ir_useful_share(node).whole)
        return false;
    const IrType *left = &ir_graph_node(graph, node->inputs[0])->type;
    const IrType *right = &ir_graph_node(graph, node->inputs[1])->type;
    return dtype_product(left->dtype, right->dtype) && shape_elements(&left->shape) &&
           shape_elements(&right->shape) && !target_matrix_format(target, left->dtype);
}

/* How many bytes the constant operands gain. */
static double growth(const IrBuilder *b, const IrNode *node, TermsPlan plan)
{
    double elements = 0;
    for (int side = 0; side < 2; side++) {
        IrValue x = node->inputs[side];
        elements += ir_is_constant(b, x) ? (double)ir_elements(b, x) : 0;
    }
    return elements *
           (double)(terms_copies(plan) * dtype_size(plan.form->to) - dtype_size(plan.form->from));
}

/* The kernel's loops must stay within MAX_RANK, and its tensors within MAX_ELEMENTS. */
static bool is_possible(const Splitter *s, const IrBuilder *b, const IrNode *node, TermsPlan plan)
{
    enum { MOST_RANK = 5 };
    Product product = estimate_product_of(b->graph->nodes.items, node);
    const int64_t *sizes = product.sizes;
    double largest = estimate_macs(&product) /
                     (double)min_i64(min_i64(sizes[ROLE_M], sizes[ROLE_N]), sizes[ROLE_K]);
    bool is_conv = node->op == IR_CONV;
    return !(plan.is_crossed && (plan.form->terms == 1 || (is_conv && sizes[ROLE_BATCH] > 1))) &&
           node->type.shape.rank <= (is_conv ? MOST_RANK : 2 * MOST_RANK) &&
           largest * terms_multiples(plan) < (double)MAX_ELEMENTS &&
           growth(b, node, plan) <= s->spare_bytes;
}

/* Of those that ask least of the matrix unit, the most accurate. NULL if there is none. */
static const TermsForm *choose_form(const Target *target, DType dtype)
{
    const TermsForm *best = NULL, *form;
    double least = INFINITY;
    for (int i = 0; (form = terms_form_at(i)); i++) {
        const TargetFormat *format = target_matrix_format(target, form->to);
        if (format && format_of_type(dtype) == (int)form->from &&
            form->products / format->rate < least)
            best = form, least = form->products / format->rate;
    }
    return best;
}

/* Without a form if the product stays as it is. */
static TermsPlan choose(const Splitter *s, const IrBuilder *b, const IrNode *node)
{
    const Target *target = s->context->target;
    const TermsForm *form = choose_form(target, ir_dtype(b, node->inputs[0]));
    TermsPlan best = {0};
    double least = INFINITY;
    for (int is_crossed = 0; form && is_crossed < 2; is_crossed++) {
        TermsPlan plan = {form, is_crossed};
        double cycles =
            is_possible(s, b, node, plan) ? terms_cycles(target, b->graph, node, plan) : INFINITY;
        if (cycles < least)
            best = plan, least = cycles;
    }
    if (!best.form)
        return best;
    double whole = terms_cycles(target, b->graph, node, (TermsPlan){0});
    bool pays = least < whole * (1 - least_gain);
    pass_remark(s->context, node,
                "%s as %d product%s of %s, for an estimated %.0f cycles against %.0f on the lanes",
                pays ? "runs" : "does not run", terms_multiples(best),
                terms_multiples(best) > 1 ? "s" : "", dtype_name(form->to), least, whole);
    return pays ? best : (TermsPlan){0};
}

/* An operand with its copies along a new `axis`. */
static IrValue copies_of(Splitter *s, IrBuilder *b, const IrNode *node, TermsPlan plan, int side,
                         int axis)
{
    IrValue x = node->inputs[side];
    const int key[] = {x, side, axis, plan.is_crossed};
    IrValue terms = (IrValue)table_get(&s->known, key, sizeof key);
    if (terms != TABLE_MISSING && ir_scope_sees(&b->graph->scope, b->graph, terms))
        return terms;
    terms = terms_of(b, plan, side, x, axis);
    if (terms != IR_NONE && !table_put(&s->known, &s->arena, key, sizeof key, terms))
        error_no_memory(b->error);
    return terms;
}

/* The product of operands whose `axes` are longer by their copies. */
static IrValue multiply(Splitter *s, IrBuilder *b, const IrNode *node, TermsPlan plan,
                        const int axes[2])
{
    IrValue operands[2];
    for (int side = 0; side < 2; side++) {
        Shape shape = ir_shape(b, node->inputs[side]);
        shape.dims[axes[side]] *= terms_copies(plan);
        operands[side] = ir_reshape(b, copies_of(s, b, node, plan, side, axes[side]), shape);
    }
    int64_t share[] = {1, terms_multiples(plan)};
    IrNode product = *node;
    if (node->op == IR_MATMUL && share[1] > 1)
        product.attributes[IR_MATMUL_USEFUL] = (IrInts){2, share};
    IrValue sums = rewrite_with_inputs(b, &product, operands);
    return node->op == IR_CONV && share[1] > 1 && sums != IR_NONE
               ? decompose_conv(b, ir_node(b, sums), (Share){1, share[1]})
               : sums;
}

/* A conv's terms are further images and further output channels. */
static IrValue multiply_crossed(Splitter *s, IrBuilder *b, const IrNode *node, TermsPlan plan)
{
    Shape shape = node->type.shape;
    int last = shape.rank - 1, rows = node->op == IR_CONV ? 0 : last - 1;
    IrValue sums = multiply(s, b, node, plan, (int[]){rows, last});
    shape = terms_add_axis(terms_add_axis(shape, last, plan.form->terms), rows, plan.form->terms);
    sums = terms_add_crossed(b, plan.form, ir_reshape(b, sums, shape), (int[]){rows, last + 1});
    return ir_reshape(b, sums, node->type.shape);
}

/* The products are the first axis of space, along which the window has one position. So the small
 * ones are summed first, and groups need no care. */
static IrValue convolve_along(Splitter *s, IrBuilder *b, const IrNode *node, TermsPlan plan)
{
    IrWindow old = rewrite_conv_window(b, node);
    IrWindow window = {old.rank + 1, .strides = {1}, .dilations = {1}};
    for (int d = 0; d < old.rank; d++) {
        window.strides[d + 1] = old.strides[d], window.dilations[d + 1] = old.dilations[d];
        window.before[d + 1] = old.before[d], window.after[d + 1] = old.after[d];
    }
    IrValue x = copies_of(s, b, node, plan, 0, 1);
    IrValue weights = copies_of(s, b, node, plan, 1, 0);
    x = ir_conv(b, x, weights, &window, node->attributes[IR_CONV_GROUPS].items[0]);
    if (x == IR_NONE)
        return IR_NONE;
    x = decompose_conv(b, ir_node(b, x), (Share){1, plan.form->products});
    return ir_reshape(b, x, node->type.shape);
}

static IrValue split(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    Splitter *s = rewrite_context(rewriter);
    if (!lacks_type(s->context->target, b->graph, node))
        return IR_NONE;
    TermsPlan plan = choose(s, b, node);
    if (!plan.form)
        return IR_NONE;
    s->spare_bytes -= growth(b, node, plan);
    if (s->context->has_terms)
        *s->context->has_terms = true;
    bool splits = plan.form->terms > 1;
    ir_note(b, "the matrix unit has no %s format, so where it pays, such operands are %s %s%s",
            dtype_name(plan.form->from), splits ? "split into" : "widened to",
            dtype_name(plan.form->to), splits ? " terms" : "");
    if (plan.is_crossed)
        return multiply_crossed(s, b, node, plan);
    if (node->op == IR_CONV && splits)
        return convolve_along(s, b, node, plan);
    int last = node->type.shape.rank - 1;
    return multiply(s, b, node, plan, (int[]){last, last - 1});
}

/* Half of the memory that the constants leave, since the other tensors need some too. */
static double spare_bytes(const Target *target, const IrGraph *graph)
{
    double bytes = target->dram.size_bytes
                       ? (double)target->dram.size_bytes
                       : (double)target_core_count(target) * (double)target->scratchpad.size_bytes;
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        bytes -= node->op == IR_CONSTANT ? (double)ir_type_bytes(&node->type) : 0;
    }
    return fmax(bytes / 2, 0);
}

bool pass_terms(IrModule *module, const PassContext *context, Error *error)
{
    static const Rule rule = {RULE_ANY_OP, split};
    const Target *target = context->target;
    IrGraph *graph = module->graph;
    bool is_needed = false;
    for (IrValue v = 0; target && v < graph->nodes.count && !is_needed; v++)
        is_needed = lacks_type(target, graph, ir_graph_node(graph, v));
    if (!is_needed || !target_has_matrix_unit(target))
        return true;
    Splitter splitter = {context, .spare_bytes = spare_bytes(target, graph)};
    bool ok = rewrite_once(graph, &rule, 1, &splitter, error);
    arena_free(&splitter.arena);
    return ok;
}
