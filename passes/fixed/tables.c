#include "passes/fixed/tables.h"

#include <math.h>

#include "passes/fixed/arithmetic.h"

/* An entry has a value in its upper half, and the rise to the next value in its lower. */
enum { HALF_BITS = 16, FRACTION_BITS = 15, POSITION_BITS = 24, NARROWINGS = 3 };
_Static_assert(1 << POSITION_BITS == TABLE_SEGMENTS << FRACTION_BITS, "a table's positions");

static IrValue gather_entries(IrBuilder *b, const int32_t *entries, int64_t count, IrValue indices,
                              bool is_copied)
{
    IrValue table = ir_constant(b, DTYPE_I32, SHAPE(count), entries);
    int rank = (int)max_i64(ir_rank(b, indices), 1);
    table = is_copied ? ir_unary(b, IR_COPY, table) : table;
    table = ir_raise_rank(b, table, rank);
    IrValue found = ir_gather(b, table, ir_raise_rank(b, indices, rank), rank - 1);
    return ir_reshape(b, found, ir_shape(b, indices));
}

/* Results that are not finite, as outside a function's domain, become their nearest finite one. */
static Interval sample(TableFunction function, double first, double spacing, int count,
                       double *values)
{
    for (int i = 0; i < TABLE_POINTS; i++)
        values[i] = first + spacing * (double)min_i64(i, count - 1);
    function.apply(function.context, values);
    for (int i = 1; i < count; i++)
        values[i] = isfinite(values[i]) ? values[i] : values[i - 1];
    Interval interval = {INFINITY, -INFINITY};
    for (int i = count - 1; i >= 0; i--) {
        values[i] = isfinite(values[i]) ? values[i] : i + 1 < count ? values[i + 1] : 0;
        interval = interval_union(interval, (Interval){values[i], values[i]});
    }
    return interval;
}

static Fixed look_up_byte(FixedBuilder *f, Fixed x, double scale, double offset,
                          TableFunction function)
{
    enum { COUNT = UINT8_MAX + 1 };
    IrBuilder *b = f->b;
    double values[TABLE_POINTS], lowest = scalar_to_double(scalar_lowest(ir_dtype(b, x.q)));
    Interval interval = sample(function, lowest * scale + offset, scale, COUNT, values);
    double step = interval_step(interval, FIXED_BITS);
    int32_t entries[COUNT];
    for (int i = 0; i < COUNT; i++)
        entries[i] =
            (int32_t)scalar_to_int(scalar_from_double(DTYPE_I32, nearbyint(values[i] / step)));
    IrValue indices = ir_cast(b, x.q, DTYPE_I32);
    indices = lowest != 0 ? ir_binary_number(b, IR_SUB, indices, lowest) : indices;
    return fixed_of(b, gather_entries(b, entries, COUNT, indices, function.is_copied), step, 0,
                    interval);
}

static int32_t in_half(double value)
{
    return (int32_t)fmax(fmin(nearbyint(value), INT16_MAX), -INT16_MAX);
}

/* `position` counts from the start of the domain, with FRACTION_BITS for each segment. Indices are
 * stored for a gather, so `again` may be the same position worked out for that gather's kernel. */
static Fixed interpolate(FixedBuilder *f, IrValue position, IrValue again, Interval domain,
                         TableFunction function)
{
    IrBuilder *b = f->b;
    double values[TABLE_POINTS];
    Interval interval = sample(function, domain.low, (domain.high - domain.low) / TABLE_SEGMENTS,
                               TABLE_POINTS, values);
    double peak = interval_peak(interval), step = (peak > 0x1p-90 ? peak : 1) / INT16_MAX;
    int32_t entries[TABLE_SEGMENTS];
    for (int i = 0; i < TABLE_SEGMENTS; i++) {
        int32_t value = in_half(values[i] / step),
                rise = in_half(in_half(values[i + 1] / step) - value);
        entries[i] = value * (1 << HALF_BITS) + (uint16_t)rise;
    }
    const double last = (TABLE_SEGMENTS << FRACTION_BITS) - 1;
    position = fixed_clamp(b, position, 0, last);
    IrValue indices = ir_binary_number(b, IR_SHR, position, FRACTION_BITS);
    IrValue entry = gather_entries(b, entries, TABLE_SEGMENTS, indices, function.is_copied);
    IrValue rise =
        ir_binary_number(b, IR_SHR, ir_binary_number(b, IR_SHL, entry, HALF_BITS), HALF_BITS);
    IrValue fraction = ir_binary_number(b, IR_AND, fixed_clamp(b, again, 0, last),
                                        (double)low_bits(FRACTION_BITS));
    IrValue value =
        ir_binary_number(b, IR_SHL, ir_binary_number(b, IR_SHR, entry, HALF_BITS), FRACTION_BITS);
    IrValue sum = ir_binary(b, IR_ADD, value, ir_binary(b, IR_MUL, rise, fraction));
    return fixed_of(b, sum, ldexp(step, -FRACTION_BITS), 0, interval);
}

static Fixed look_up_in(FixedBuilder *f, Fixed x, Interval domain, TableFunction function)
{
    double step = ldexp((domain.high - domain.low) / TABLE_SEGMENTS, -FRACTION_BITS);
    x.least = fmax(x.least, domain.low), x.most = fmin(x.most, domain.high);
    x = fixed_plus(f, x, fixed_number(f->b, -domain.low));
    x.least = x.least > 0 ? x.least : -INFINITY;
    x.most = x.most < domain.high - domain.low ? x.most : INFINITY;
    IrValue position = fixed_at(f, x, step);
    return interpolate(f, position, fixed_at(f, x, step), domain, function);
}

static Interval without_flat_ends(Interval domain, TableFunction function)
{
    double values[TABLE_POINTS], spacing = (domain.high - domain.low) / TABLE_SEGMENTS;
    double peak = interval_peak(sample(function, domain.low, spacing, TABLE_POINTS, values));
    double unseen = ldexp(peak, -HALF_BITS - 1);
    int first = 0, last = TABLE_SEGMENTS;
    while (first + 1 < last && fabs(values[first + 1] - values[0]) <= unseen)
        first++;
    while (last - 1 > first && fabs(values[last - 1] - values[TABLE_SEGMENTS]) <= unseen)
        last--;
    return (Interval){domain.low + first * spacing, domain.low + last * spacing};
}

/* A function that grows as fast as exp would spend all the bits of its entries on the spare part of
 * the domain, so it gets less of that. */
static Interval with_room(Interval expected, TableFunction function)
{
    double values[TABLE_POINTS], span = expected.high - expected.low;
    double peak =
        interval_peak(sample(function, expected.low, span / TABLE_SEGMENTS, TABLE_POINTS, values));
    for (int halvings = 0; halvings < 8; halvings++) {
        double factor = 1 + ldexp(1, -halvings);
        Interval wider = {expected.low * factor, expected.high * factor};
        Interval results =
            sample(function, wider.low, span * factor / TABLE_SEGMENTS, TABLE_POINTS, values);
        if (fmax(-results.low, results.high) <= 4 * peak)
            return wider;
    }
    return expected;
}

Fixed fixed_look_up(FixedBuilder *f, Fixed x, TableFunction function)
{
    enum { MASKED_REACH = 32 };
    double scale, offset, peak = interval_peak(x.interval);
    if (fixed_is_uniform(f->b, x, &scale, &offset) && dtype_bits(ir_dtype(f->b, x.q)) == 8)
        return look_up_byte(f, x, scale, offset, function);
    Interval domain = {fmax(fmin(x.interval.low, 0), -peak), fmin(fmax(x.interval.high, 0), peak)};
    /* A mask hides how low the other arguments go. */
    domain.low = interval_is_masked(x.interval) ? -fmax(peak, MASKED_REACH) : domain.low;

    domain = with_room(domain.high - domain.low > 0x1p-60 ? domain : (Interval){-1, 1}, function);
    for (int i = 0; i < NARROWINGS; i++)
        domain = without_flat_ends(domain, function);
    return look_up_in(f, x, domain, function);
}

static void apply_op(const void *op, double *values)
{
    ScalarRow row = {values, DTYPE_F64, 1};
    scalar_apply(*(const ScalarOp *)op, TABLE_POINTS, row, &row);
}

/* Below the domain exp is 0 in 16 bits, as a masked score needs. */
Fixed fixed_softmax(FixedBuilder *f, Fixed x, uint32_t axes, bool copies_table)
{
    enum { LOWEST = -16, POWER_BITS = 30, SUM_BITS = 59 };
    static const ScalarOp op = SCALAR_EXP;
    IrBuilder *b = f->b;
    double step = ldexp((double)-LOWEST / TABLE_SEGMENTS, -FRACTION_BITS);
    x.least = fmax(x.least, FIXED_LEAST_LOGIT), x.most = fmin(x.most, -FIXED_LEAST_LOGIT);
    IrValue q = fixed_at(f, x, FIXED_LOGIT_STEP);
    q = ir_binary(b, IR_SUB, q, ir_reduce(b, IR_MAX, q, axes));
    Fixed shifted = fixed_of(b, q, FIXED_LOGIT_STEP, -LOWEST, (Interval){0, -LOWEST});
    IrValue position = fixed_at(f, shifted, step);
    IrValue powers = interpolate(f, position, position, (Interval){LOWEST, 0},
                                 (TableFunction){apply_op, &op, copies_table})
                         .q;
    IrValue sum = ir_reduce(b, IR_ADD, ir_cast(b, powers, DTYPE_I64), axes);
    IrValue inverse = ir_binary(b, IR_DIV, ir_number(b, DTYPE_I64, ldexp(1, SUM_BITS)), sum);
    q = fixed_rescale(f, powers, ir_cast(b, inverse, DTYPE_I32), SUM_BITS - POWER_BITS);
    return fixed_of(b, q, ldexp(1, -POWER_BITS), 0, (Interval){0, 1});
}

/* Of zero and below it gives that of one step. */
Fixed fixed_log(FixedBuilder *f, Fixed x, bool copies_table)
{
    enum { TOP_BIT = 30, RESULT_BITS = 20 };
    static const ScalarOp op = SCALAR_LOG;
    IrBuilder *b = f->b;
    double step, logs[TABLE_POINTS] = {2}, result_step = ldexp(1, -RESULT_BITS);
    IrValue q = fixed_clamp(b, fixed_centred(f, x, &step), 1, INFINITY);
    IrValue bits = ir_cast(b, fixed_count_powers(b, ir_cast(b, q, DTYPE_I64), 1), DTYPE_I32);
    IrValue spare = ir_binary(b, IR_SUB, ir_number(b, DTYPE_I32, TOP_BIT + 1), bits);
    q = ir_binary_number(b, IR_SHR, ir_binary(b, IR_SHL, q, spare), TOP_BIT - POSITION_BITS);
    q = ir_binary_number(b, IR_SUB, q, 1 << POSITION_BITS);
    Fixed mantissa =
        interpolate(f, q, q, (Interval){1, 2}, (TableFunction){apply_op, &op, copies_table});
    logs[1] = step, logs[2] = fmax(interval_peak(x.interval), step);
    apply_op(&op, logs);
    q = fixed_at(f, mantissa, result_step);
    q = ir_binary(b, IR_ADD, q,
                  ir_binary_number(b, IR_MUL, bits, nearbyint(logs[0] / result_step)));
    return fixed_of(b, q, result_step, logs[1] - logs[0],
                    (Interval){logs[1], logs[2], x.interval.is_guess});
}

/* The turns are counted in as many bits as an i32 has to spare, and the whole ones dropped. */
Fixed fixed_periodic(FixedBuilder *f, Fixed x, ScalarOp op, bool copies_table)
{
    enum { TURN_BITS = 28 };
    IrBuilder *b = f->b;
    Fixed turns = fixed_times(f, x, fixed_number(b, 1 / (2 * M_PI)));
    int bits = (int)min_i64(-ilogb(interval_step(turns.interval, TURN_BITS)), POSITION_BITS);
    bits = (int)max_i64(bits, 1);
    IrValue positions[2];
    for (int i = 0; i < COUNT_OF(positions); i++) {
        IrValue q = fixed_at(f, turns, ldexp(1, -bits));
        q = ir_binary_number(b, IR_AND, q, (double)low_bits(bits));
        positions[i] = ir_binary_number(b, IR_SHL, q, POSITION_BITS - bits);
    }
    return interpolate(f, positions[0], positions[1], (Interval){0, 2 * M_PI},
                       (TableFunction){apply_op, &op, copies_table});
}

/* The table gives the result over its expected peak, from what is 0 in 16 bits up to e. */
Fixed fixed_negative_power(FixedBuilder *f, Fixed x, double exponent, Interval result,
                           bool copies_table)
{
    static const ScalarOp op = SCALAR_EXP, inverse = SCALAR_LOG;
    IrBuilder *b = f->b;
    double step, peak = fmax(interval_peak(result), 0x1p-90), logs[TABLE_POINTS] = {peak};
    apply_op(&inverse, logs);
    IrValue q = fixed_centred(f, x, &step);
    Fixed y = fixed_log(f, fixed_of(b, ir_unary(b, IR_ABS, q), step, 0, x.interval), copies_table);
    y = fixed_times(f, y, fixed_number(b, exponent));
    y = fixed_plus(f, y, fixed_number(b, -logs[0]));
    y = look_up_in(f, y, (Interval){-11, 1}, (TableFunction){apply_op, &op, copies_table});
    if (fmod(exponent, 2) == -1) {
        IrValue is_negative = ir_binary_number(b, IR_LT, q, 0);
        y.q = ir_select(b, is_negative, ir_unary(b, IR_NEG, y.q), y.q);
    }
    y = fixed_times(f, y, fixed_number(b, peak));
    y.interval = result;
    return y;
}
