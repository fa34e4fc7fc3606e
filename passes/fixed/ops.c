/* The fixed-point form of each op that reads or gives floats. */
#include <math.h>

#include "ir/types.h"
#include "passes/fixed/arithmetic.h"
#include "passes/fixed/lowering.h"
#include "passes/fixed/tables.h"

static IrOp fold_of(const IrNode *node)
{
    return (IrOp)node->attributes[0].items[0];
}

static const char *why_product_has_floats(const FixedLowering *l, const IrNode *node)
{
    if (node->op == IR_MATMUL && ir_read_type(l->r.b.graph, node))
        return "only its weights are quantized; start from the float model";
    return precision_of_node(&l->context->precision, node) == PRECISION_F32
               ? "it is a product of floats"
               : "it is a product of f64, which is never quantized";
}

const char *fixed_find_obstacle(const FixedLowering *l, const IrNode *node)
{
    for (int i = 0; i <= node->input_count; i++) {
        const IrNode *value = i < node->input_count ? fixed_input_of(l, node, i) : node;
        if (ir_reads_length(value))
            return "it has a run-time length";
        if (value->is_absent)
            return "its constants are absent, and fixed point needs their ranges";
        if (fixed_is_real(value) && dtype_is_storage(value->type.dtype) && !value->is_constant)
            return "it works on floats of 8 bits or fewer";
    }
    const Shape *left = node->input_count ? &fixed_input_of(l, node, 0)->type.shape : NULL;
    switch (node->op) {
    case IR_MATMUL:
        if (node->input_count == 2 && left->dims[left->rank - 1] == 1 &&
            fixed_input_of(l, node, 0)->type.dtype == fixed_input_of(l, node, 1)->type.dtype)
            return NULL;
        return why_product_has_floats(l, node);
    case IR_CONV: return why_product_has_floats(l, node);
    case IR_ATTENTION: return "it is a product of floats";
    case IR_BITCAST: return "it needs the bits of a float";
    case IR_POW:
        return match_number(&l->r.b, node->inputs[0], &(double){0}) ||
                       match_number(&l->r.b, node->inputs[1], &(double){0})
                   ? NULL
                   : "neither its base nor its exponent is a single number";
    case IR_NORM: return fixed_input_of(l, node, 1)->is_constant ? NULL : "its epsilon varies";
    case IR_REDUCE:
    case IR_SCAN:
    case IR_SCATTER: return fold_of(node) == IR_MUL ? "it multiplies along an axis" : NULL;
    default: return NULL;
    }
}

static Interval union_of_operands(FixedLowering *l, const IrNode *node)
{
    Interval interval = {INFINITY, -INFINITY};
    for (int i = 0; i < node->input_count; i++) {
        if (fixed_is_real(fixed_input_of(l, node, i)))
            interval = interval_union(interval, fixed_operand(l, node->inputs[i]).interval);
    }
    return interval;
}

/* Ops that work on integers as they do on reals, once those have one step. */

static IrValue on_one_step(FixedLowering *l, IrValue old, Interval *result, double *step)
{
    IrBuilder *b = &l->r.b;
    const IrNode *node = l->r.old[old];
    IrValue *inputs = rewrite_copy_inputs(b, node);
    Interval reach = fixed_is_real(node) ? *result : (Interval){0};
    bool is_logit = l->exactness[old].is_logit;
    reach = interval_union(reach, union_of_operands(l, node));
    *step = is_logit ? FIXED_LOGIT_STEP : interval_step(reach, FIXED_BITS);
    for (int i = 0; inputs && i < node->input_count; i++) {
        bool is_real = fixed_is_real(fixed_input_of(l, node, i));
        inputs[i] = is_real ? fixed_operand_at(l, node->inputs[i], *step)
                            : rebuild_value(&l->r, node->inputs[i]);
        if (is_real && is_logit && node->op != IR_SELECT && ir_has_trait(node, IR_ELEMENTWISE))
            inputs[i] =
                fixed_clamp(b, inputs[i], FIXED_LEAST_LOGIT / *step, -FIXED_LEAST_LOGIT / *step);
    }
    return rewrite_with_inputs(b, node, inputs);
}

static Fixed real_on_one_step(FixedLowering *l, IrValue old, Interval bound)
{
    double step;
    Interval interval = fixed_interval(l, old, bound);
    IrValue q = on_one_step(l, old, &interval, &step);
    return fixed_of(&l->r.b, q, step, 0, interval);
}

static Interval times_number(Interval x, double number)
{
    return interval_product(x, (Interval){number, number});
}

static Fixed add(FixedLowering *l, Fixed x, Fixed y, IrValue old)
{
    if (x.q == IR_NONE || y.q == IR_NONE)
        return x.q == IR_NONE ? fixed_plus(&l->f, y, x) : fixed_plus(&l->f, x, y);
    Interval sum = fixed_interval(l, old,
                                  (Interval){x.interval.low + y.interval.low,
                                             x.interval.high + y.interval.high,
                                             x.interval.is_guess || y.interval.is_guess});
    double step =
        interval_step(interval_union(sum, interval_union(x.interval, y.interval)), FIXED_BITS);
    Fixed *sides[] = {&x, &y};
    bool is_logit = l->exactness[old].is_logit;
    step = is_logit ? FIXED_LOGIT_STEP : step;
    for (int i = 0; i < 2; i++) {
        if (is_logit || interval_is_masked(sides[i]->interval))
            sides[i]->least = fmax(sides[i]->least, FIXED_LEAST_LOGIT / FIXED_LOGIT_STEP * step);
    }
    IrValue left = fixed_at(&l->f, x, step), right = fixed_at(&l->f, y, step);
    return fixed_of(&l->r.b, ir_binary(&l->r.b, IR_ADD, left, right), step, 0, sum);
}

static Fixed negate(FixedLowering *l, Fixed x)
{
    return fixed_times(&l->f, x, fixed_number(&l->r.b, -1));
}

/* Only the product itself has the node's range, and not the first half of a muladd. */
static Fixed multiply(FixedLowering *l, Fixed x, Fixed y, IrValue old)
{
    if (x.q == IR_NONE || y.q == IR_NONE)
        return x.q == IR_NONE ? fixed_times(&l->f, y, x) : fixed_times(&l->f, x, y);
    Interval product = interval_product(x.interval, y.interval);
    if (l->r.old[old]->op != IR_MULADD)
        product = fixed_interval(l, old, product);
    fixed_require_interval(l, old, product);
    return fixed_multiply(&l->f, x, y, product);
}

static Fixed divide(FixedLowering *l, IrValue old, Fixed x, Fixed y)
{
    IrBuilder *b = &l->r.b;
    if (y.q == IR_NONE)
        return fixed_times(&l->f, x, fixed_constant(b, rewrite_reciprocal(b, y.offset)));
    bool is_bounded = y.interval.low > 0 || y.interval.high < 0;
    Interval inverse = {1 / y.interval.high, 1 / y.interval.low,
                        y.interval.is_guess || !is_bounded};
    Interval quotient = fixed_interval(l, old, interval_product(x.interval, inverse));
    fixed_require_interval(l, old, quotient);
    return fixed_divide(&l->f, x, y, quotient);
}

static Fixed clip(FixedLowering *l, IrValue old)
{
    const IrNode *node = l->r.old[old];
    int side = fixed_input_of(l, node, 1)->is_constant;
    double bound;
    if (!fixed_is_number(l, node->inputs[side], &bound))
        return real_on_one_step(l, old, union_of_operands(l, node));
    return fixed_clip(fixed_operand(l, node->inputs[!side]), node->op, bound);
}

/* Ops that only move or order elements work on the integers as they are. */
static Fixed carry(FixedLowering *l, IrValue old)
{
    IrBuilder *b = &l->r.b;
    const IrNode *node = l->r.old[old];
    double scale, offset, fill = 0;
    Fixed x = fixed_operand(l, node->inputs[0]);
    if (l->exactness[old].is_logit && !fixed_is_uniform(b, x, &scale, &offset))
        x = fixed_of(b, fixed_at(&l->f, x, FIXED_LOGIT_STEP), FIXED_LOGIT_STEP, 0, x.interval);
    int64_t zero;
    x = fixed_make_uniform(&l->f, x, &scale, &zero);
    IrValue inputs[] = {ir_broadcast(b, x.q, fixed_input_of(l, node, 0)->type.shape), IR_NONE};
    if (node->input_count > 1)
        inputs[1] = rebuild_value(&l->r, node->inputs[1]);
    if (node->op == IR_PAD && fixed_is_number(l, node->inputs[1], &fill)) {
        if (isfinite(fill) && fill != 0)
            return real_on_one_step(l, old, union_of_operands(l, node));
        double q = fill / scale + (double)zero;
        if (fill == 0 && scalar_to_double(scalar_from_double(ir_dtype(b, x.q), q)) != q)
            inputs[0] = ir_cast(b, inputs[0], DTYPE_I32);
        inputs[1] = ir_number(b, ir_dtype(b, inputs[0]), q);
    }
    x.q = rewrite_with_inputs(b, node, inputs);
    return x;
}

/* A table of embeddings keeps 16 bits. */
static Fixed gather_constant(FixedLowering *l, const IrNode *node)
{
    IrBuilder *b = &l->r.b;
    IrValue table = ir_cast(b, rebuild_value(&l->r, node->inputs[0]), DTYPE_F32);
    IrValue sizes = ir_unary(b, IR_ABS, table);
    IrValue is_finite = ir_binary_number(b, IR_LT, sizes, INFINITY);
    sizes = ir_select(b, is_finite, sizes, ir_number(b, DTYPE_F32, 0));
    for (int d = 0; d < ir_rank(b, sizes); d++)
        sizes = ir_reduce(b, IR_MAX, sizes, 1u << d);
    double peak = interval_peak(fixed_constant(b, sizes).interval);
    double step = interval_step((Interval){0, peak}, 15);
    table = ir_saturate(b, ir_binary_number(b, IR_MUL, table, 1 / step), DTYPE_I16);
    IrValue q =
        rewrite_with_inputs(b, node, (IrValue[]){table, rebuild_value(&l->r, node->inputs[1])});
    return fixed_of(b, q, step, 0, (Interval){-peak, peak});
}

static Fixed from_integer(FixedLowering *l, IrValue q)
{
    IrBuilder *b = &l->r.b;
    DType dtype = ir_dtype(b, q);
    Interval interval = {-0x1p23, 0x1p23, true};
    if (dtype_size(dtype) <= 2)
        interval = (Interval){scalar_to_double(scalar_lowest(dtype)),
                              scalar_to_double(scalar_highest(dtype))};
    if (dtype == DTYPE_BOOL || dtype_is_storage(dtype))
        q = ir_cast(b, q, DTYPE_I8);
    return fixed_of(b, dtype_size(dtype) > 2 ? ir_saturate(b, q, DTYPE_I32) : q, 1, 0, interval);
}

/* A step that is a power of two holds whole numbers exactly. */
static Fixed round_by(FixedLowering *l, Fixed x, Rounding rounding)
{
    double scale, offset, step = fmin(interval_step(x.interval, FIXED_BITS), 1);
    FixedBuilder own = {&l->r.b, rounding};
    if (!fixed_is_uniform(own.b, x, &scale, &offset) || scale != 1 || offset != nearbyint(offset))
        x = fixed_of(own.b, fixed_at(&l->f, x, step), step, 0, x.interval);
    return fixed_round(&own, x);
}

static Fixed lower_elementwise(FixedLowering *l, IrValue old)
{
    const IrNode *node = l->r.old[old];
    const FixedValue *own = &l->values[old];
    if (!fixed_is_real(fixed_input_of(l, node, node->input_count - 1)))
        return from_integer(l, rebuild_value(&l->r, node->inputs[0]));
    bool follows_table =
        own->source != old && l->values[node->inputs[node->input_count - 1]].is_transcendental;
    if (fixed_is_slow(node) && node->op != IR_REM &&
        (follows_table || (node->op != IR_DIV && node->op != IR_SQRT && node->op != IR_LOG)))
        return fixed_lower_function(l, old);
    if (node->op == IR_SELECT || node->op == IR_REM)
        return real_on_one_step(l, old, union_of_operands(l, node));
    if (node->op == IR_MAX || node->op == IR_MIN)
        return clip(l, old);
    Fixed x = fixed_operand(l, node->inputs[0]);
    Fixed y = node->input_count > 1 ? fixed_operand(l, node->inputs[1]) : x;
    switch (node->op) {
    case IR_ADD: return add(l, x, y, old);
    case IR_SUB: return add(l, x, negate(l, y), old);
    case IR_NEG: return negate(l, x);
    case IR_MUL: return multiply(l, x, y, old);
    case IR_MULADD:
        x = multiply(l, x, y, old);
        return add(l, x, fixed_operand(l, node->inputs[2]), old);
    case IR_DIV: return divide(l, old, x, y);
    case IR_ABS:
        return real_on_one_step(l, old, interval_union(x.interval, times_number(x.interval, -1)));
    case IR_ROUND: return fixed_round(&l->f, x);
    case IR_FLOOR: return round_by(l, x, ROUNDING_FLOOR);
    case IR_CEIL: return negate(l, round_by(l, negate(l, x), ROUNDING_FLOOR));
    case IR_SQRT: return fixed_sqrt(&l->f, x);
    case IR_LOG: return fixed_log(&l->f, x, fixed_copies_tables(l));
    case IR_COPY: return x.q == IR_NONE ? real_on_one_step(l, old, x.interval) : carry(l, old);
    default: return x; /* between floats */
    }
}

static void note_clipped_scores(IrBuilder *b, const IrNode *softmax)
{
    Text name = {0};
    text_quote(&name, ir_node_label(softmax));
    ir_note(b, "the scores of node %s lie beyond %g, where fixed point clips them",
            text_string(&name), -FIXED_LEAST_LOGIT);
    text_free(&name);
}

/* The integers have the value's own shape, whatever a constant has broadcast. */
static Fixed lower_real(FixedLowering *l, IrValue old)
{
    const IrNode *node = l->r.old[old];
    if (ir_has_trait(node, IR_ELEMENTWISE))
        return lower_elementwise(l, old);
    if (node->op == IR_GATHER && fixed_input_of(l, node, 0)->is_constant)
        return gather_constant(l, node);
    if (node->op == IR_CONCAT)
        return real_on_one_step(l, old, union_of_operands(l, node));
    Fixed x = fixed_operand(l, node->inputs[0]);
    double terms =
        (double)shape_elements(&fixed_input_of(l, node, node->input_count - 1)->type.shape);
    switch (node->op) {
    case IR_MATMUL: return multiply(l, x, fixed_operand(l, node->inputs[1]), old);
    case IR_SOFTMAX:
        if (!x.interval.is_guess && fabs(x.interval.high) >= -FIXED_LEAST_LOGIT)
            note_clipped_scores(&l->r.b, node);

        return fixed_softmax(&l->f, x, ir_axis_mask(node->attributes[0]), fixed_copies_tables(l));
    case IR_NORM:
        fixed_require_interval(l, node->inputs[0], x.interval);
        return fixed_norm(&l->f, x, ir_axis_mask(node->attributes[IR_NORM_AXES]),
                          node->attributes[IR_NORM_CENTRED].items[0],
                          fixed_operand(l, node->inputs[1]).interval.high);
    case IR_REDUCE:
        if (fold_of(node) != IR_ADD)
            return carry(l, old);
        terms /= fmax((double)shape_elements(&node->type.shape), 1);
        return fixed_sum(&l->f, x, ir_axis_mask(node->attributes[IR_REDUCE_AXES]),
                         fixed_interval(l, old, times_number(x.interval, terms)));
    case IR_SCAN:
    case IR_SCATTER:
        terms = (double)fixed_input_of(l, node, node->input_count - 1)
                    ->type.shape.dims[node->attributes[IR_FOLD_AXIS].items[0]];
        return real_on_one_step(
            l, old,
            times_number(union_of_operands(l, node), fold_of(node) == IR_ADD ? terms + 1 : 1));
    default: return carry(l, old);
    }
}

static IrValue lower_to_integer(FixedLowering *l, IrValue old)
{
    const IrNode *node = l->r.old[old];
    DType dtype = node->type.dtype;
    double step;
    if (node->op != IR_CAST && node->op != IR_SATURATE)
        return on_one_step(l, old, &(Interval){0}, &step);
    Fixed x = fixed_operand(l, node->inputs[0]);
    if (dtype == DTYPE_BOOL)
        return ir_cast(&l->r.b, fixed_centred(&l->f, x, &step), dtype);
    double scale, offset;
    Fixed bare = x;
    bare.least = -INFINITY, bare.most = INFINITY;
    bool is_whole = fixed_is_uniform(&l->r.b, bare, &scale, &offset) && scale == 1 &&
                    offset == nearbyint(offset) && x.least == nearbyint(x.least) &&
                    x.most == nearbyint(x.most);
    return fixed_saturate(
        &l->f, node->op == IR_CAST && !is_whole ? round_by(l, x, ROUNDING_TRUNCATE) : x, dtype);
}

void fixed_lower_op(FixedLowering *l, IrValue old)
{
    const IrNode *node = l->r.old[old];
    if (!fixed_is_real(node)) {
        l->r.values[old] = lower_to_integer(l, old);
        return;
    }
    fixed_find_source(l, old);
    Fixed x = lower_real(l, old);
    x.q = ir_broadcast(&l->r.b, x.q, node->type.shape);
    x.interval = fixed_interval(l, old, x.interval);
    l->values[old].number = x;
    fixed_settle_source(l, old);
}
