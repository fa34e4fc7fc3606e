/* Einsum as a chain of matmuls, from left to right.
 *
 * A term is a value with a label for each axis. Axes of size 1 are dropped at once, which takes
 * care of broadcasting, and a repeated label becomes a diagonal. Two terms are then arranged as
 * [batch..., M, K] and [batch..., K, N], where K holds the shared labels that nothing later needs.
 */
#include "compiler/onnx/einsum.h"
#include "compiler/onnx/sized.h"

#include <inttypes.h>

#include "compiler/onnx/compose.h"

/* An ellipsis stands for the labels below FIRST_LETTER, aligned at the right. A letter's label is
 * its code, so that the order of labels is the order of an implicit output. */
enum { FIRST_LETTER = MAX_RANK, LABEL_COUNT = 128 };

typedef struct {
    IrValue value;
    int rank;
    uint8_t labels[MAX_RANK];
} Term;

typedef struct {
    IrBuilder *builder;
    const char *next; /* in the equation */
    int64_t sizes[LABEL_COUNT];
    int uses[LABEL_COUNT]; /* by the output, and by the operands that are still to come */
    int ellipsis_rank;
} Einsum;

static bool accept(Einsum *einsum, const char *text)
{
    einsum->next += strspn(einsum->next, " ");
    bool matches = strncmp(einsum->next, text, strlen(text)) == 0;
    einsum->next += matches ? strlen(text) : 0;
    return matches;
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

static void add_label(IrBuilder *b, Term *term, int label)
{
    if (term->rank == MAX_RANK)
        onnx_unsupported(b, "the equation needs more than %d dimensions", MAX_RANK);
    else
        term->labels[term->rank++] = (uint8_t)label;
}

static int find_label(const Term *term, int label)
{
    const uint8_t *found = memchr(term->labels, label, (size_t)term->rank);
    return found ? (int)(found - term->labels) : -1;
}

static Term parse_term(Einsum *einsum, int ellipsis_rank)
{
    Term term = {IR_NONE};
    for (bool has_ellipsis = false;;) {
        if (!has_ellipsis && accept(einsum, "...")) {
            has_ellipsis = true;
            for (int i = ellipsis_rank; i > 0; i--)
                add_label(einsum->builder, &term, FIRST_LETTER - i);
        } else if (accept(einsum, "") && is_letter(*einsum->next)) {
            add_label(einsum->builder, &term, *einsum->next++);
        } else {
            return term;
        }
    }
}

static void note_size(Einsum *einsum, int label, int64_t size)
{
    int64_t *known = &einsum->sizes[label];
    if (einsum->uses[label]++ == 0 || *known == 1)
        *known = size;
    if (size != 1 && size != *known)
        ir_fail(einsum->builder, "a label has the sizes %" PRId64 " and %" PRId64, *known, size);
}

static Term parse_operand(Einsum *einsum, IrValue x)
{
    IrBuilder *b = einsum->builder;
    Einsum lookahead = {b, einsum->next};
    int ellipsis_rank = ir_rank(b, x) - parse_term(&lookahead, 0).rank;
    Term term = parse_term(einsum, ellipsis_rank);
    if (term.rank != ir_rank(b, x))
        ir_fail(b, "a term has %d labels, but its input has rank %d", term.rank, ir_rank(b, x));
    einsum->ellipsis_rank = (int)max_i64(einsum->ellipsis_rank, ellipsis_rank);
    for (int d = 0; d < term.rank; d++)
        note_size(einsum, term.labels[d], ir_dim(b, x, d));
    term.value = x;
    return term;
}

static Term parse_output(Einsum *einsum)
{
    Term output = {IR_NONE};
    if (accept(einsum, "->")) {
        output = parse_term(einsum, einsum->ellipsis_rank);
    } else {
        for (int label = 0; label < LABEL_COUNT; label++) {
            if (label < FIRST_LETTER ? einsum->uses[label] > 0 : einsum->uses[label] == 1)
                add_label(einsum->builder, &output, label);
        }
    }
    for (int d = 0; d < output.rank; d++) {
        int label = output.labels[d];
        if (einsum->uses[label]++ == 0 || find_label(&output, label) != d)
            ir_fail(einsum->builder, "the output's label %c is repeated or in no input", label);
    }
    return output;
}

/* Transposes a term into the order of `wanted`, whose labels that it lacks become sizes of 1. */
static IrValue arrange(IrBuilder *b, const Term *term, const Term *wanted)
{
    int64_t order[MAX_RANK] = {0};
    Shape shape = {wanted->rank};
    for (int d = 0, placed = 0; d < wanted->rank; d++) {
        int axis = find_label(term, wanted->labels[d]);
        shape.dims[d] = ir_dim(b, term->value, axis);
        if (axis >= 0)
            order[placed++] = axis;
    }
    return ir_reshape(b, ir_transpose(b, term->value, order), shape);
}

static void remove_axis(Term *term, int axis)
{
    term->rank--;
    memmove(term->labels + axis, term->labels + axis + 1, (size_t)(term->rank - axis));
}

/* Keeps the elements whose coordinates along `axis` and `later` are equal. */
static IrValue diagonal(IrBuilder *b, IrValue x, int axis, int later)
{
    if (b->interceptor && sized_axes(b, x) & (1u << axis | 1u << later))
        return onnx_unsupported(
            b, "a diagonal needs a fixed size, but this one varies as the model runs");
    int64_t size = ir_dim(b, x, axis);
    x = onnx_merge_axes(b, ir_move_axis(b, x, later, axis + 1), axis, 2);
    return ir_slice_axis(b, x, axis, 0, size, size + 1);
}

/* Takes an operand's turn: leaves it with distinct labels, and no axis of size 1. */
static Term take_operand(Einsum *einsum, Term term)
{
    IrBuilder *b = einsum->builder;
    for (int d = term.rank - 1; d >= 0; d--) {
        einsum->uses[term.labels[d]]--;
        if (ir_dim(b, term.value, d) == 1) {
            term.value = onnx_drop_axes(b, term.value, 1u << d);
            remove_axis(&term, d);
        }
    }
    for (int d = term.rank - 1; d >= 0; d--) {
        int first = find_label(&term, term.labels[d]);
        if (first < d) {
            term.value = diagonal(b, term.value, first, d);
            remove_axis(&term, d);
        }
    }
    return term;
}

/* Sums over the labels that neither `other` nor anything later has. */
static Term sum_unneeded(const Einsum *einsum, Term term, const Term *other)
{
    IrBuilder *b = einsum->builder;
    uint32_t axes = 0;
    for (int d = term.rank - 1; d >= 0; d--) {
        if (!einsum->uses[term.labels[d]] && find_label(other, term.labels[d]) < 0) {
            axes |= 1u << d;
            remove_axis(&term, d);
        }
    }
    if (axes)
        term.value = onnx_drop_axes(b, ir_reduce(b, IR_ADD, ir_widen(b, term.value), axes), axes);
    return term;
}

static Term join(IrBuilder *b, Term term, const Term *second, const Term *third)
{
    for (int d = 0; d < second->rank; d++)
        add_label(b, &term, second->labels[d]);
    for (int d = 0; d < third->rank; d++)
        add_label(b, &term, third->labels[d]);
    return term;
}

static IrValue as_matrices(IrBuilder *b, const Term *term, const Term *batch, const Term *rows,
                           const Term *columns)
{
    Term order = join(b, *batch, rows, columns);
    IrValue x = arrange(b, term, &order);
    x = onnx_merge_axes(b, x, batch->rank + rows->rank, columns->rank);
    return onnx_merge_axes(b, x, batch->rank, rows->rank);
}

static Shape shape_of(const Einsum *einsum, const Term *term)
{
    Shape shape = {term->rank};
    for (int d = 0; d < term->rank; d++)
        shape.dims[d] = einsum->sizes[term->labels[d]];
    return shape;
}

static void sort_into_roles(const Einsum *einsum, const Term *x, const Term *y, Term *roles)
{
    for (int d = 0; d < x->rank; d++) {
        int label = x->labels[d];
        ContractionRole shared = einsum->uses[label] ? ROLE_BATCH : ROLE_K;
        add_label(einsum->builder, &roles[find_label(y, label) < 0 ? ROLE_M : shared], label);
    }
    for (int d = 0; d < y->rank; d++) {
        if (find_label(x, y->labels[d]) < 0)
            add_label(einsum->builder, &roles[ROLE_N], y->labels[d]);
    }
}

static Term contract(const Einsum *einsum, Term x, Term y)
{
    IrBuilder *b = einsum->builder;
    Term roles[ROLE_COUNT] = {0};
    sort_into_roles(einsum, &x, &y, roles);
    if (!roles[ROLE_K].rank || ir_dtype(b, x.value) != ir_dtype(b, y.value)) {
        x.value = ir_cast(b, x.value, dtype_accumulator(ir_dtype(b, x.value)));
        y.value = ir_cast(b, y.value, dtype_accumulator(ir_dtype(b, y.value)));
    }
    Term result = join(b, roles[ROLE_BATCH], &roles[ROLE_M], &roles[ROLE_N]);
    if (!roles[ROLE_K].rank) {
        IrValue left = arrange(b, &x, &result);
        result.value = ir_binary(b, IR_MUL, left, arrange(b, &y, &result));
        return result;
    }
    IrValue left = as_matrices(b, &x, &roles[ROLE_BATCH], &roles[ROLE_M], &roles[ROLE_K]);
    IrValue right = as_matrices(b, &y, &roles[ROLE_BATCH], &roles[ROLE_K], &roles[ROLE_N]);
    result.value = ir_reshape(b, ir_matmul(b, left, right), shape_of(einsum, &result));
    return result;
}

static bool parse_equation(Einsum *einsum, const OnnxNode *node, Term *operands, Term *output)
{
    IrBuilder *b = einsum->builder;
    const char *equation = einsum->next;
    for (int i = 0; i < node->input_count; i++) {
        if (i && !accept(einsum, ","))
            ir_fail(b, "it has fewer terms than there are inputs");
        operands[i] = parse_operand(einsum, node->inputs[i]);
    }
    *output = parse_output(einsum);
    if (accept(einsum, "") && *einsum->next)
        ir_fail(b, "it should end before %s", onnx_quote(node->model, einsum->next));
    return !onnx_failed(b) ||
           error_prefix(b->error, "the equation %s", onnx_quote(node->model, equation));
}

IrValue onnx_lower_einsum(IrBuilder *b, const OnnxNode *node)
{
    Einsum einsum = {b, onnx_string(b, node, "equation")};
    Term output, *operands = onnx_alloc(b, node, node->input_count, sizeof(Term));
    if (onnx_failed(b) || !parse_equation(&einsum, node, operands, &output))
        return IR_NONE;
    Term result = take_operand(&einsum, operands[0]);
    for (int i = 1; i < node->input_count; i++) {
        Term next = take_operand(&einsum, operands[i]);
        result = sum_unneeded(&einsum, result, &next);
        result = contract(&einsum, result, sum_unneeded(&einsum, next, &result));
    }
    result = sum_unneeded(&einsum, result, &output);
    result.value = ir_cast(b, result.value, ir_dtype(b, node->inputs[0]));
    return arrange(b, &result, &output);
}
