#include "passes/fixed/number.h"

#include <math.h>

#include "ir/masks.h"

enum { MULTIPLIER_BITS = 31, MOST_SHIFT = 62 };
/* Scales come of f32 constants, so what is this close to a whole number is meant as one. */
static const double closeness = 0x1p-21;
static const double largest_offset = 0x1p30;

static bool is_whole(double x)
{
    return fabs(x - nearbyint(x)) <= closeness * fmax(fabs(x), 1);
}

/* Constants are worked out at once, since the next step looks at them. */
static IrValue settled(IrBuilder *b, IrValue x)
{
    ir_constant_data(b, x);
    return x;
}

static double element(IrBuilder *b, IrValue x, int64_t index)
{
    const char *data = ir_constant_data(b, x);
    double value = 0;
    if (data)
        memcpy(&value, data + index * (int64_t)sizeof value, sizeof value);
    return value;
}

/* One value stands for many that are equal. */
static IrValue simplest(IrBuilder *b, IrValue x)
{
    int64_t count = ir_elements(b, settled(b, x)), i = 1;
    while (i < count && element(b, x, i) == element(b, x, 0))
        i++;
    return i >= count && ir_rank(b, x) ? ir_number(b, DTYPE_F64, count ? element(b, x, 0) : 0) : x;
}

static bool is_number(const IrBuilder *b, IrValue x, double *number)
{
    Scalar value = {DTYPE_F64};
    bool is = ir_rank(b, x) == 0 && ir_is_uniform(b, x, &value);
    *number = scalar_to_double(value);
    return is;
}

Fixed fixed_of(IrBuilder *b, IrValue q, double scale, double offset, Interval interval)
{
    Fixed x = {q, ir_number(b, DTYPE_F64, scale), .least = -INFINITY, INFINITY, interval};
    x.offset = ir_number(b, DTYPE_F64, offset);
    return x;
}

Fixed fixed_constant(IrBuilder *b, IrValue x)
{
    while (ir_match(b, x, IR_BROADCAST))
        x = ir_node(b, x)->inputs[0];
    Fixed constant = fixed_of(b, IR_NONE, 0, 0, (Interval){INFINITY, -INFINITY});
    constant.offset = simplest(b, ir_cast(b, x, DTYPE_F64));
    for (int64_t i = ir_elements(b, constant.offset) - 1; i >= 0; i--) {
        double value = element(b, constant.offset, i);
        constant.interval.low = fmin(constant.interval.low, value);
        constant.interval.high = fmax(constant.interval.high, value);
    }
    return constant;
}

Fixed fixed_number(IrBuilder *b, double number)
{
    return fixed_constant(b, ir_number(b, DTYPE_F64, number));
}

bool interval_is_masked(Interval x)
{
    return ir_is_mask_fill(x.low, x.high);
}

double interval_peak(Interval x)
{
    return fmax(interval_is_masked(x) || !(x.low < IR_MASK_SIZE) ? 0 : fabs(x.low),
                fabs(x.high) < IR_MASK_SIZE ? fabs(x.high) : 0);
}

Interval interval_union(Interval x, Interval y)
{
    return (Interval){fmin(x.low, y.low), fmax(x.high, y.high), x.is_guess || y.is_guess};
}

Interval interval_product(Interval x, Interval y)
{
    double ends[] = {x.low * y.low, x.low * y.high, x.high * y.low, x.high * y.high};
    return (Interval){fmin(fmin(ends[0], ends[1]), fmin(ends[2], ends[3])),
                      fmax(fmax(ends[0], ends[1]), fmax(ends[2], ends[3])),
                      x.is_guess || y.is_guess};
}

/* What was always zero is treated as if it had reached 1. */
double interval_step(Interval interval, int bits)
{
    int exponent;
    double peak = interval_peak(interval);
    frexp(peak > 0 ? fmax(peak, 0x1p-90) : 1, &exponent);
    return ldexp(1, exponent - bits);
}

static bool is_clipped(Fixed x)
{
    return isfinite(x.least) || isfinite(x.most);
}

static Fixed evaluated(FixedBuilder *f, Fixed x)
{
    double step = interval_step(x.interval, FIXED_BITS);
    return fixed_of(f->b, fixed_at(f, x, step), step, 0, x.interval);
}

Fixed fixed_times(FixedBuilder *f, Fixed x, Fixed factor)
{
    IrBuilder *b = f->b;
    double number = 0;
    if (is_clipped(x) && (!is_number(b, factor.offset, &number) || number == 0)) {
        x = evaluated(f, x);
    } else if (is_clipped(x)) {
        double ends[] = {x.least * number, x.most * number};
        x.least = ends[number < 0], x.most = ends[number > 0];
    }
    x.scale = simplest(b, ir_binary(b, IR_MUL, x.scale, factor.offset));
    x.offset = simplest(b, ir_binary(b, IR_MUL, x.offset, factor.offset));
    x.interval = interval_product(x.interval, factor.interval);
    return x;
}

Fixed fixed_plus(FixedBuilder *f, Fixed x, Fixed term)
{
    double number;
    if (is_number(f->b, term.offset, &number) && isfinite(number))
        x.least += number, x.most += number;
    else if (is_clipped(x))
        x = evaluated(f, x);
    x.offset = simplest(f->b, ir_binary(f->b, IR_ADD, x.offset, term.offset));
    x.interval.low += term.interval.low, x.interval.high += term.interval.high;
    return x;
}

Fixed fixed_clip(Fixed x, IrOp op, double bound)
{
    double (*choose)(double, double) = op == IR_MAX ? fmax : fmin;
    x.least = choose(x.least, bound), x.most = choose(x.most, bound);
    x.interval.low = choose(x.interval.low, bound),
    x.interval.high = choose(x.interval.high, bound);
    x.interval.is_guess &= !(isfinite(x.least) && isfinite(x.most));
    return x;
}

IrValue fixed_rescale(FixedBuilder *f, IrValue x, IrValue factor, int shift)
{
    IrValue control = ir_number(f->b, DTYPE_I32, scalar_rescale_control(shift, f->rounding));
    return ir_elementwise(f->b, IR_RESCALE, (IrValue[]){x, factor, control});
}

IrValue fixed_clamp(IrBuilder *b, IrValue x, double least, double most)
{
    if (least > scalar_to_double(scalar_lowest(ir_dtype(b, x))))
        x = ir_binary_number(b, IR_MAX, x, least);
    if (most < scalar_to_double(scalar_highest(ir_dtype(b, x))))
        x = ir_binary_number(b, IR_MIN, x, most);
    return x;
}

/* A list of i32 that is filled in element by element. */
typedef struct {
    Shape shape;
    int32_t *items;
} Integers;

static Integers new_integers(IrBuilder *b, IrValue like)
{
    Integers list = {ir_shape(b, like), ARENA_NEW(&b->graph->arena, int32_t, ir_elements(b, like))};
    if (!list.items)
        error_no_memory(b->error);
    return list;
}

static IrValue emit_integers(IrBuilder *b, Integers list)
{
    int64_t count = shape_elements(&list.shape), i = 1;
    while (list.items && i < count && list.items[i] == list.items[0])
        i++;
    return ir_borrowed_constant(b, DTYPE_I32, i == count ? (Shape){0} : list.shape, list.items);
}

static IrValue add_integers(IrBuilder *b, IrValue x, Integers list)
{
    Scalar value;
    IrValue term = emit_integers(b, list);
    return ir_is_uniform(b, term, &value) && !value.bits ? x : ir_binary(b, IR_ADD, x, term);
}

/* Each ratio is a multiplier from 2^30 to 2^31 and a shift. */
static IrValue multiply(FixedBuilder *f, IrValue x, IrValue scale, double step)
{
    IrBuilder *b = f->b;
    Integers multipliers = new_integers(b, scale), controls = new_integers(b, scale);
    bool is_needed = false;
    for (int64_t i = 0; i < ir_elements(b, scale) && !error_failed(b->error); i++) {
        double ratio = element(b, scale, i) / step;
        int exponent;
        ratio = isnan(ratio) ? 0 : fmax(fmin(ratio, INT32_MAX), -INT32_MAX);
        frexp(ratio, &exponent);
        int shift = (int)min_i64(MULTIPLIER_BITS - exponent, MOST_SHIFT);
        shift -= fabs(round(ldexp(ratio, shift))) > INT32_MAX;
        multipliers.items[i] = (int32_t)round(ldexp(ratio, shift));
        controls.items[i] = scalar_rescale_control(shift, f->rounding);
        is_needed |= fabs(ratio - 1) > closeness;
    }
    IrValue operands[] = {x, emit_integers(b, multipliers), IR_NONE};
    operands[2] = emit_integers(b, controls);
    return is_needed ? ir_elementwise(b, IR_RESCALE, operands) : x;
}

static int32_t offset_in_steps(double steps)
{
    return isnan(steps) ? 0
                        : (int32_t)nearbyint(fmax(fmin(steps, largest_offset), -largest_offset));
}

/* The offset goes in before the multiplier, as a bias or a zero point does, wherever the integers
 * are fine enough to hold it. */
static IrValue unclipped_at(FixedBuilder *f, Fixed x, double step)
{
    IrBuilder *b = f->b;
    IrValue counts = settled(b, ir_binary(b, IR_DIV, x.offset, x.scale));
    IrValue scales = settled(b, ir_broadcast(b, x.scale, ir_shape(b, counts)));
    IrValue offsets = settled(b, ir_broadcast(b, x.offset, ir_shape(b, counts)));
    Integers before = new_integers(b, counts), after = new_integers(b, counts);
    for (int64_t i = 0; i < ir_elements(b, counts) && !error_failed(b->error); i++) {
        double count = element(b, counts, i);
        if (fabs(count) < largest_offset &&
            (fabs(element(b, scales, i)) <= step || is_whole(count)))
            before.items[i] = offset_in_steps(count);
        else
            after.items[i] = offset_in_steps(element(b, offsets, i) / step);
    }
    if (x.q == IR_NONE)
        return emit_integers(b, after);
    IrValue q = add_integers(b, ir_cast(b, x.q, DTYPE_I32), before);
    return add_integers(b, multiply(f, q, x.scale, step), after);
}

IrValue fixed_at(FixedBuilder *f, Fixed x, double step)
{
    return fixed_clamp(f->b, unclipped_at(f, x, step), nearbyint(x.least / step),
                       nearbyint(x.most / step));
}

Fixed fixed_round(FixedBuilder *f, Fixed x)
{
    double scale, offset;
    bool is_integer = is_number(f->b, x.scale, &scale) && fabs(scale - 1) <= closeness &&
                      is_number(f->b, x.offset, &offset) && is_whole(offset);
    Fixed whole = is_integer ? fixed_of(f->b, x.q, 1, nearbyint(offset), x.interval)
                             : fixed_of(f->b, unclipped_at(f, x, 1), 1, 0, x.interval);
    whole.least = nearbyint(x.least), whole.most = nearbyint(x.most);
    return whole;
}

IrValue fixed_saturate(FixedBuilder *f, Fixed x, DType dtype)
{
    x = fixed_round(f, x);
    x.least = x.least > scalar_to_double(scalar_lowest(dtype)) ? x.least : -INFINITY;
    x.most = x.most < scalar_to_double(scalar_highest(dtype)) ? x.most : INFINITY;
    double scale, offset;
    bool is_plain = fixed_is_uniform(f->b, x, &scale, &offset) && offset == 0;
    return ir_saturate(f->b, is_plain ? x.q : fixed_at(f, x, 1), dtype);
}

bool fixed_is_uniform(const IrBuilder *b, Fixed x, double *scale, double *offset)
{
    bool has_scale = is_number(b, x.scale, scale), has_offset = is_number(b, x.offset, offset);
    return x.q != IR_NONE && !is_clipped(x) && has_scale && has_offset && *scale > 0x1p-120 &&
           *scale < IR_MASK_SIZE && fabs(*offset / *scale) < largest_offset;
}

Fixed fixed_make_uniform(FixedBuilder *f, Fixed x, double *scale, int64_t *zero)
{
    double offset;
    if (!fixed_is_uniform(f->b, x, scale, &offset) || !is_whole(offset / *scale)) {
        x = evaluated(f, x);
        *scale = interval_step(x.interval, FIXED_BITS), offset = 0;
    }
    *zero = (int64_t)nearbyint(-offset / *scale);
    return x;
}

IrValue fixed_centred(FixedBuilder *f, Fixed x, double *step)
{
    int64_t zero;
    x = fixed_make_uniform(f, x, step, &zero);
    IrValue q = ir_cast(f->b, x.q, DTYPE_I32);
    return zero ? ir_binary_number(f->b, IR_SUB, q, (double)zero) : q;
}
