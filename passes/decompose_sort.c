/* Sorts without moving anything by index. A short row counts, for each element, those that come
 * before it. A long one goes through Batcher's bitonic network, whose stages are maps over views;
 * for the first k of n it takes about n log^2 k comparisons (Shanbhag, Pirk and Madden, 2018). */
#include <math.h>

#include "passes/decompose.h"

/* Keys, and the coordinates that they started at. The sorted axis is the first. */
typedef struct {
    IrValue keys, places;
} Items;

typedef struct {
    IrBuilder *b;
    bool descending;
} Sorter;

/* No two items tie, since their places differ. */
static IrValue comes_before(Sorter s, Items x, Items y)
{
    IrValue low = s.descending ? y.keys : x.keys, high = s.descending ? x.keys : y.keys;
    IrValue is_less = ir_binary(s.b, IR_LT, low, high), is_equal = ir_binary(s.b, IR_EQ, low, high);
    return ir_select(s.b, is_equal, ir_binary(s.b, IR_LT, x.places, y.places), is_less);
}

static Items choose(IrBuilder *b, IrValue condition, Items x, Items y)
{
    IrValue keys = ir_select(b, condition, x.keys, y.keys);
    return (Items){keys, ir_select(b, condition, x.places, y.places)};
}

static Items reshape(IrBuilder *b, Items x, Shape shape)
{
    IrValue keys = ir_reshape(b, x.keys, shape);
    return (Items){keys, ir_reshape(b, x.places, shape)};
}

static Items slice(IrBuilder *b, Items x, int axis, int64_t start, int64_t count, int64_t step)
{
    IrValue keys = ir_slice_axis(b, x.keys, axis, start, count, step);
    return (Items){keys, ir_slice_axis(b, x.places, axis, start, count, step)};
}

static Items reverse(IrBuilder *b, Items x, int axis)
{
    int64_t size = ir_dim(b, x.keys, axis);
    return slice(b, x, axis, size - 1, size, -1);
}

/* `keys` is [size, rows]. */
static IrValue sort_by_counting(Sorter s, IrValue keys, int64_t count)
{
    IrBuilder *b = s.b;
    int64_t size = ir_dim(b, keys, 0), rows = ir_dim(b, keys, 1);
    Items each = {ir_reshape(b, keys, SHAPE(1, size, rows))};
    Items others = {ir_reshape(b, keys, SHAPE(size, 1, rows))};
    each.places = ir_coordinate(b, size, 1, 3);
    others.places = ir_coordinate(b, size, 0, 3);
    IrValue ranks = ir_reduce(b, IR_ADD, ir_cast(b, comes_before(s, others, each), DTYPE_I32), 1);
    ranks = ir_cast(b, ir_reshape(b, ranks, SHAPE(size, 1, rows)), DTYPE_I64);
    IrValue is_there = ir_binary(b, IR_EQ, ranks, ir_coordinate(b, count, 1, 3));
    IrValue found = ir_select(b, is_there, others.places, ir_number(b, DTYPE_I64, 0));
    return ir_reduce(b, IR_MAX, found, 1);
}

static IrValue find_first(Sorter s, IrValue keys)
{
    IrBuilder *b = s.b;
    IrValue best = ir_reduce(b, s.descending ? IR_MAX : IR_MIN, keys, 1);
    IrValue is_best = ir_binary(b, IR_EQ, keys, best);
    IrValue places = ir_coordinate(b, ir_dim(b, keys, 0), 0, 2);
    return ir_reduce(b, IR_MIN,
                     ir_select(b, is_best, places, ir_scalar(b, scalar_highest(DTYPE_I64))), 1);
}

/* Orders each item with the one `distance` away, or with its mirror image in a run of twice that.
 */
static Items exchange(Sorter s, Items x, int64_t distance, bool mirrors)
{
    IrBuilder *b = s.b;
    Shape shape = ir_shape(b, x.keys);
    x = reshape(b, x, SHAPE(shape.dims[0] / (2 * distance), 2, distance, shape.dims[1]));
    Items partner = reverse(b, mirrors ? reverse(b, x, 2) : x, 1);
    IrValue is_second = ir_cast(b, ir_coordinate(b, 2, 1, 4), DTYPE_BOOL);
    IrValue swaps = ir_binary(b, IR_NE, comes_before(s, partner, x), is_second);
    return reshape(b, choose(b, swaps, partner, x), shape);
}

static Items sort_bitonic_runs(Sorter s, Items x, int64_t length)
{
    for (int64_t distance = length / 2; distance; distance /= 2)
        x = exchange(s, x, distance, false);
    return x;
}

/* Each column is sorted. The better of each item in one half and its mirror image in the other are
 * the best of both, and rise and then fall. */
static Items keep_better_half(Sorter s, Items x)
{
    int64_t half = ir_dim(s.b, x.keys, 1) / 2;
    Items first = slice(s.b, x, 1, 0, half, 1);
    Items second = reverse(s.b, slice(s.b, x, 1, half, half, 1), 0);
    x = choose(s.b, comes_before(s, first, second), first, second);
    return sort_bitonic_runs(s, x, ir_dim(s.b, x.keys, 0));
}

static int64_t next_power_of_two(int64_t number)
{
    int64_t power = 1;
    while (power < number)
        power *= 2;
    return power;
}

/* Rows are cut into columns as long as the result, which keeps every stage's accesses long. */
static IrValue sort_by_network(Sorter s, IrValue keys, int64_t count)
{
    IrBuilder *b = s.b;
    int64_t size = ir_dim(b, keys, 0), rows = ir_dim(b, keys, 1);
    int64_t padded = next_power_of_two(size), length = next_power_of_two(count);
    Scalar worst = (s.descending ? scalar_lowest : scalar_highest)(ir_dtype(b, keys));
    Items x = {ir_pad(b, keys, (int64_t[]){0, 0}, (int64_t[]){padded - size, 0}, worst)};
    x.places =
        ir_cast(b, ir_coordinate(b, padded, 0, 2), padded > INT32_MAX ? DTYPE_I64 : DTYPE_I32);
    x.places = ir_broadcast(b, x.places, SHAPE(padded, rows));
    x = reshape(b, x, SHAPE(length, padded / length * rows));
    for (int64_t run = 1; run < length; run *= 2)
        x = sort_bitonic_runs(s, exchange(s, x, run, true), run);
    for (int64_t columns = padded / length; columns > 1; columns /= 2)
        x = keep_better_half(s, x);
    return ir_cast(b, ir_slice_axis(b, x.places, 0, 0, count, 1), DTYPE_I64);
}

IrValue decompose_sorted(IrBuilder *b, IrValue x, int axis, int64_t count, bool descending,
                         FewPairs few_pairs)
{
    if (ir_is_constant(b, x))
        return ir_sort(b, x, axis, count, descending);
    x = ir_move_axis(b, x, axis, 0);
    if (dtype_is_float(ir_dtype(b, x))) {
        IrValue is_nan = ir_binary(b, IR_NE, x, x);
        x = ir_select(b, is_nan, ir_number(b, ir_dtype(b, x), INFINITY), x);
    }
    Shape shape = ir_shape(b, x);
    int64_t size = ir_dim(b, x, 0), elements = shape_elements(&shape);
    x = ir_reshape(b, x, SHAPE(size, elements / size));
    bool is_short = decompose_pairs_are_few(few_pairs, size, elements);
    Sorter s = {b, descending};
    x = count == 1 ? find_first(s, x)
                   : (is_short ? sort_by_counting : sort_by_network)(s, x, count);
    shape.dims[0] = count;
    return ir_move_axis(b, ir_reshape(b, x, shape), 0, axis);
}

IrValue decompose_sort(IrBuilder *b, const IrNode *node, FewPairs few_pairs)
{
    int axis = (int)node->attributes[IR_SORT_AXIS].items[0];
    return decompose_sorted(b, node->inputs[0], axis, node->type.shape.dims[axis],
                            node->attributes[IR_SORT_DESCENDING].items[0], few_pairs);
}
