#include "passes/fixed/arithmetic.h"

#include <math.h>

static int log2_above(double x)
{
    int exponent;
    frexp(x, &exponent);
    return exponent;
}

static int clamp_shift(int shift, int most)
{
    return (int)max_i64(min_i64(shift, most), 0);
}

static IrValue widen(IrBuilder *b, IrValue x)
{
    return ir_cast(b, x, DTYPE_I64);
}

Fixed fixed_multiply(FixedBuilder *f, Fixed x, Fixed y, Interval result)
{
    double steps[2];
    IrValue left = fixed_centred(f, x, &steps[0]), right = fixed_centred(f, y, &steps[1]);
    double step = steps[0] * steps[1];
    int shift = clamp_shift(log2_above(interval_step(result, FIXED_BITS) / step), 62);
    return fixed_of(f->b, fixed_rescale(f, left, right, shift), ldexp(step, shift), 0, result);
}

Fixed fixed_divide(FixedBuilder *f, Fixed x, Fixed y, Interval result)
{
    IrBuilder *b = f->b;
    double steps[2];
    IrValue left = fixed_centred(f, x, &steps[0]), right = fixed_centred(f, y, &steps[1]);
    double step = steps[0] / steps[1];
    int wanted = log2_above(step / interval_step(result, FIXED_BITS));
    int shift = clamp_shift(wanted, 31), loss = clamp_shift(-wanted, 31);
    left = ir_binary_number(b, IR_SHL, widen(b, left), shift);
    IrValue quotient = ir_binary(b, IR_DIV, left, widen(b, right));
    quotient = loss ? ir_binary_number(b, IR_SHR, quotient, loss) : quotient;
    return fixed_of(b, ir_saturate(b, quotient, DTYPE_I32), ldexp(step, loss - shift), 0, result);
}

static double count_along(const IrBuilder *b, IrValue x, uint32_t axes)
{
    double count = 1;
    for (int d = 0; d < ir_rank(b, x); d++)
        count *= axes >> d & 1 ? (double)ir_dim(b, x, d) : 1;
    return fmax(count, 1);
}

/* Sums of narrow integers, such as an average pool's, are exact. */
Fixed fixed_sum(FixedBuilder *f, Fixed x, uint32_t axes, Interval result)
{
    IrBuilder *b = f->b;
    double step, count = count_along(b, x.q, axes);
    int64_t zero;
    x = fixed_make_uniform(f, x, &step, &zero);
    if (log2_above(count) + dtype_bits(ir_dtype(b, x.q)) < 31) {
        IrValue sum = ir_reduce(b, IR_ADD, ir_cast(b, x.q, DTYPE_I32), axes);
        return fixed_of(b, sum, step, (double)-zero * count * step, result);
    }
    IrValue sum = ir_reduce(b, IR_ADD, widen(b, fixed_centred(f, x, &step)), axes);
    int shift = clamp_shift(log2_above(interval_step(result, FIXED_BITS) / step), 62);
    sum = ir_saturate(b, ir_binary_number(b, IR_SHR, sum, shift), DTYPE_I32);
    return fixed_of(b, sum, ldexp(step, shift), 0, result);
}

IrValue fixed_count_powers(IrBuilder *b, IrValue x, int stride)
{
    IrValue exponents = ir_binary_number(b, IR_MUL, ir_iota(b, 62 / stride + 1), stride);
    IrValue powers = ir_binary(b, IR_SHL, ir_number(b, DTYPE_I64, 1), exponents);
    IrValue column = ir_reshape(b, x, SHAPE(ir_elements(b, x), 1));
    IrValue reached = widen(b, ir_binary(b, IR_LE, powers, column));
    return ir_reshape(b, ir_reduce(b, IR_ADD, reached, 1 << 1), ir_shape(b, x));
}

/* Heron's method, from the power of two above the root. Each turn doubles the correct bits. */
static IrValue integer_root(IrBuilder *b, IrValue x)
{
    enum { TURNS = 5 };
    IrValue bits = fixed_count_powers(b, x, 2);
    IrValue root = ir_binary(b, IR_SHL, ir_number(b, DTYPE_I64, 1), bits);
    for (int turn = 0; turn < TURNS; turn++)
        root = ir_binary_number(b, IR_SHR,
                                ir_binary(b, IR_ADD, root, ir_binary(b, IR_DIV, x, root)), 1);
    return root;
}

Fixed fixed_sqrt(FixedBuilder *f, Fixed x)
{
    enum { SHIFT = 28 };
    IrBuilder *b = f->b;
    double step;
    IrValue q = fixed_clamp(b, fixed_centred(f, x, &step), 0, INFINITY);
    IrValue root = integer_root(b, ir_binary_number(b, IR_SHL, widen(b, q), SHIFT));
    Interval interval = {0, sqrt(fmax(x.interval.high, 0)), x.interval.is_guess};
    return fixed_of(b, ir_cast(b, root, DTYPE_I32), sqrt(ldexp(step, -SHIFT)), 0, interval);
}

/* Each reader makes its own, since fusion would store a shared i64. `mean` may be IR_NONE. */
static IrValue deviations(IrBuilder *b, IrValue x, IrValue mean)
{
    return mean == IR_NONE ? widen(b, x) : ir_binary(b, IR_SUB, widen(b, x), mean);
}

/* The input has few enough bits that the sum of its squares fits, with room for 16 times its peak.
 * The root has ROOT_BITS below the input's step, and its reciprocal RECIPROCAL_BITS. */
Fixed fixed_norm(FixedBuilder *f, Fixed x, uint32_t axes, bool is_centred, double epsilon)
{
    enum {
        MOST_BITS = 19,
        SQUARE_BITS = 52,
        ROOT_BITS = 7,
        RECIPROCAL_BITS = 44,
        RESULT_BITS = 16
    };
    IrBuilder *b = f->b;
    double count = count_along(b, x.q, axes);
    Interval reach = interval_union(x.interval, (Interval){0, sqrt(fmax(epsilon, 0))});
    int bits = (int)min_i64(MOST_BITS, (SQUARE_BITS - log2_above(count)) / 2);
    double step = interval_step(reach, bits), limit = ldexp(16, bits);
    IrValue stored = fixed_clamp(b, fixed_at(f, x, step), -limit, limit), mean = IR_NONE;
    if (is_centred)
        mean = ir_binary_number(b, IR_DIV, ir_reduce(b, IR_ADD, widen(b, stored), axes), count);
    IrValue q = deviations(b, stored, mean);
    IrValue squares = ir_reduce(b, IR_ADD, ir_binary(b, IR_MUL, q, q), axes);
    IrValue variance = ir_binary_number(b, IR_DIV, squares, count);
    variance = ir_binary_number(b, IR_ADD, variance, fmax(nearbyint(epsilon / (step * step)), 1));
    IrValue root = integer_root(b, ir_binary_number(b, IR_SHL, variance, 2 * ROOT_BITS));
    IrValue one = ir_number(b, DTYPE_I64, ldexp(1, RECIPROCAL_BITS + ROOT_BITS));
    IrValue inverse = ir_binary(b, IR_DIV, one, root);
    q = ir_binary(b, IR_MUL, deviations(b, stored, mean), inverse);
    q = ir_cast(b, ir_binary_number(b, IR_SHR, q, RECIPROCAL_BITS - RESULT_BITS), DTYPE_I32);
    return fixed_of(b, q, ldexp(1, -RESULT_BITS), 0, (Interval){-sqrt(count), sqrt(count)});
}
