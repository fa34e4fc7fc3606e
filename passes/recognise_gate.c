/* GELU and SiLU. Each is k x (1 + curve(p(x))), for erf or tanh of an odd polynomial p, and becomes
 *
 *     h = k x;  muladd(h, curve(q(h)), h)
 *
 * The constants are the model's own. Only h reads x, so a bias before it can take in the k.
 *
 * The logistic function is (1 + tanh(x / 2)) / 2, which needs one slow operation and not two. But
 * the tail of that is exact only to 2^-24 of x, so it is for a lowered precision. */
#include <math.h>

#include "passes/pass.h"
#include "passes/recognise.h"

enum { TERMS = 4, MAX_DEPTH = 6 };

/* The constant term comes first. */
typedef struct {
    double terms[TERMS];
} Cubic;

typedef struct {
    double factor;
    int count;
    struct {
        IrValue value;
        bool divides;
        bool is_less_one; /* the part is 1 + value */
    } parts[2];
} Product;

typedef struct {
    IrOp curve;
    double factor;
    Cubic argument;
} Gate;

static Cubic combine(Cubic x, double weight, Cubic y)
{
    for (int i = 0; i < TERMS; i++)
        x.terms[i] += weight * y.terms[i];
    return x;
}

static bool multiply(Cubic x, Cubic y, Cubic *product)
{
    *product = (Cubic){{0}};
    for (int i = 0; i < TERMS; i++) {
        for (int j = 0; j < TERMS; j++) {
            if (i + j < TERMS)
                product->terms[i + j] += x.terms[i] * y.terms[j];
            else if (x.terms[i] != 0 && y.terms[j] != 0)
                return false;
        }
    }
    return true;
}

static bool is_arithmetic(IrOp op)
{
    return op == IR_ADD || op == IR_SUB || op == IR_MUL || op == IR_DIV || op == IR_NEG ||
           op == IR_MULADD;
}

/* `value` as a polynomial in `x`. */
static bool expand(const IrBuilder *b, IrValue value, IrValue x, int depth, Cubic *result)
{
    const IrNode *node = ir_node(b, value);
    *result = (Cubic){{0, value == x}};
    if (value == x || match_number(b, value, &result->terms[0]))
        return true;
    Cubic in[SCALAR_MAX_OPERANDS] = {{{0}}};
    bool ok = depth > 0 && is_arithmetic(node->op);
    for (int i = 0; i < node->input_count && ok; i++)
        ok = expand(b, node->inputs[i], x, depth - 1, &in[i]);
    if (!ok)
        return false;
    double factor = -1;
    if (node->op == IR_ADD || node->op == IR_SUB) {
        *result = combine(in[0], node->op == IR_ADD ? 1 : -1, in[1]);
    } else if (node->op == IR_NEG || node->op == IR_DIV) {
        ok = node->op == IR_NEG || match_scaled(b, node, &factor) != IR_NONE;
        *result = combine(*result, factor, in[0]);
    } else {
        ok = multiply(in[0], in[1], result);
        *result = combine(*result, 1, in[2]);
    }
    return ok;
}

/* Follows arithmetic with numbers down to the one other value. */
static IrValue find_variable(const IrBuilder *b, IrValue value)
{
    for (int depth = 0; depth < MAX_DEPTH && is_arithmetic(ir_node(b, value)->op); depth++) {
        const IrNode *node = ir_node(b, value);
        value = node->inputs[node->input_count > 1 && ir_is_constant(b, node->inputs[0])];
    }
    return value;
}

static bool add_part(Product *p, IrValue value, bool divides, bool is_less_one)
{
    if (p->count == COUNT_OF(p->parts))
        return false;
    p->parts[p->count].value = value;
    p->parts[p->count].divides = divides;
    p->parts[p->count++].is_less_one = is_less_one;
    return true;
}

/* x stays whole even if it is a product, because the curve shares it. A gate that has been
 * rewritten may yet be followed by its factor. */
static bool flatten(const IrBuilder *b, const Rewriter *rewriter, const IrNode *node, int depth,
                    Product *p)
{
    if (node->op == IR_MULADD)
        return node->inputs[0] == node->inputs[2] && add_part(p, node->inputs[0], false, false) &&
               add_part(p, node->inputs[1], false, true);
    bool ok = true;
    for (int i = 0; i < 2 && ok; i++) {
        IrValue value = node->inputs[i];
        const IrNode *inner = ir_node(b, value);
        bool divides = node->op == IR_DIV && i == 1;
        bool is_product = inner->op == IR_MUL || inner->op == IR_DIV || inner->op == IR_MULADD;
        double number;
        if (match_number(b, value, &number))
            p->factor *= divides ? 1 / number : number;
        else if (is_product && depth > 0 && !divides && !rewrite_is_shared(rewriter, value))
            ok = flatten(b, rewriter, inner, depth - 1, p);
        else
            ok = add_part(p, value, divides, false);
    }
    return ok;
}

/* Far from 1, the new constants could overflow where the model's steps do not. */
static bool is_moderate(double number)
{
    return fabs(number) >= 0x1p-12 && fabs(number) <= 0x1p12;
}

static bool is_usable(const Gate *gate)
{
    const double *p = gate->argument.terms;
    return is_moderate(gate->factor) && fabs(gate->factor) <= 1 && p[0] == 0 && p[2] == 0 &&
           is_moderate(p[1]) && (p[3] == 0 || (is_moderate(p[3]) && p[1] * p[3] > 0));
}

/* Whether part `side` of a product is x, and the other its gate. */
static bool match_gate(const IrBuilder *b, const Product *p, int side, Gate *gate)
{
    IrValue value = p->parts[1 - side].value, variable = find_variable(b, value);
    const IrNode *curve = ir_node(b, variable);
    bool divides = p->parts[1 - side].divides;
    Cubic line, argument;
    if (p->parts[side].divides || p->parts[side].is_less_one ||
        !(divides ? curve->op == IR_EXP : curve->op == IR_ERF || curve->op == IR_TANH) ||
        !expand(b, value, variable, MAX_DEPTH, &line) ||
        !expand(b, curve->inputs[0], p->parts[side].value, MAX_DEPTH, &argument))
        return false;
    double level = line.terms[0] + p->parts[1 - side].is_less_one, slope = line.terms[1];
    if (line.terms[2] != 0 || line.terms[3] != 0 || level == 0 ||
        (slope != level && (divides || slope != -level)))
        return false;
    /* Both curves are odd, so 1 - curve(u) is 1 + curve(-u). */
    *gate = (Gate){divides ? IR_TANH : curve->op, p->factor * (divides ? 0.5 / level : level),
                   combine((Cubic){{0}}, divides ? -0.5 : slope / level, argument)};
    return is_usable(gate);
}

static IrValue scale(IrBuilder *b, IrValue x, double factor)
{
    return factor == 1 ? x : ir_binary_number(b, IR_MUL, x, factor);
}

static IrValue emit_gate(IrBuilder *b, IrValue x, const Gate *gate)
{
    double k = gate->factor, linear = gate->argument.terms[1] / k;
    double cubic = gate->argument.terms[3] / (k * k * k);
    IrValue h = scale(b, x, k), argument;
    if (cubic == 0) {
        argument = scale(b, h, linear);
    } else {
        IrValue operands[3] = {ir_binary(b, IR_MUL, h, h)};
        operands[1] = ir_number(b, ir_dtype(b, x), cubic);
        operands[2] = ir_number(b, ir_dtype(b, x), linear);
        argument = ir_binary(b, IR_MUL, h, ir_elementwise(b, IR_MULADD, operands));
    }
    return ir_elementwise(b, IR_MULADD, (IrValue[]){h, ir_unary(b, gate->curve, argument), h});
}

IrValue recognise_gate(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    const PassContext *context = rewrite_context(rewriter);
    bool is_lowered = precision_is_lowered(&context->precision) && node->type.dtype == DTYPE_F32;
    Product product = {.factor = 1};
    if (!match_is_wide_float(node->type.dtype) || !flatten(b, rewriter, node, 2, &product) ||
        product.count != 2)
        return IR_NONE;
    for (int side = 0; side < 2; side++) {
        Gate gate;
        IrValue x = product.parts[side].value;
        if ((is_lowered || !product.parts[1 - side].divides) &&
            match_gate(b, &product, side, &gate) && MATCH_CLAIM(b, node, rewriter, x))
            return emit_gate(b, x, &gate);
    }
    return IR_NONE;
}
