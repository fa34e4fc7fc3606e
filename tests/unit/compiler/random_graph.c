/* Each step draws from a seed of its own, so that leaving one out changes the others little.
 * Integer graphs must be exact; float ones avoid the ops that would turn a rounding into a
 * different answer. */
#include "tests/unit/compiler/random_graph.h"

#include <stdio.h>

enum { MAX_VALUES = 80, LARGEST_TENSOR = 6000, DEEPEST = 3 };

typedef struct {
    IrBuilder b;
    const RandomCase *plan;
    uint64_t seed;
    DType dtype;
    int input_count, value_count;
    IrValue values[MAX_VALUES];
} Maker;

static int64_t below(Maker *m, int64_t limit)
{
    return random_below(&m->seed, limit);
}

static int64_t some_size(Maker *m)
{
    static const int64_t sizes[] = {1, 1, 2, 2, 3, 4, 4, 5, 6, 7, 8, 12, 17, 40};
    return below(m, 150) ? min_i64(sizes[below(m, COUNT_OF(sizes))], m->plan->largest_size) : 0;
}

static IrValue fresh(Maker *m, DType dtype, Shape shape)
{
    if (shape_elements(&shape) > LARGEST_TENSOR)
        return ir_fail(&m->b, "too large");
    if (m->input_count > 20 || m->b.graph->scope.depth || below(m, 3) == 0)
        return trial_constant(&m->b, dtype, shape, &m->seed);
    char name[16];
    snprintf(name, sizeof name, "x%d", m->input_count++);
    return ir_input(&m->b, name, dtype, shape);
}

static IrValue recent(Maker *m)
{
    return m->values[m->value_count - 1 - (below(m, 4) ? 0 : below(m, m->value_count))];
}

/* An earlier value that broadcasts to the shape, or else a new one. */
static IrValue partner(Maker *m, Shape shape)
{
    for (int attempt = 0; attempt < 6; attempt++) {
        IrValue y = m->values[below(m, m->value_count)];
        bool fits = ir_rank(&m->b, y) == shape.rank;
        for (int d = 0; d < shape.rank; d++)
            fits &= ir_dim(&m->b, y, d) == shape.dims[d] || ir_dim(&m->b, y, d) == 1;
        if (fits)
            return y;
    }
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = below(m, 3) ? shape.dims[d] : 1;
    return fresh(m, m->dtype, shape);
}

static uint32_t some_axes(Maker *m, IrValue x)
{
    return (uint32_t)below(m, (int64_t)1 << ir_rank(&m->b, x));
}

static IrValue make_elementwise(Maker *m, IrValue x)
{
    static const IrOp ops[] = {IR_ADD, IR_SUB, IR_MUL, IR_MAX, IR_MIN};
    static const IrOp exact_ops[] = {IR_DIV, IR_REM, IR_AND, IR_OR, IR_XOR, IR_SHL, IR_SHR, IR_POW};
    IrOp op = dtype_is_float(m->dtype) || below(m, 3) ? ops[below(m, COUNT_OF(ops))]
                                                      : exact_ops[below(m, COUNT_OF(exact_ops))];
    if (below(m, 4) == 0)
        return ir_binary_number(&m->b, op, x, (double)below(m, 3));
    IrValue y = partner(m, ir_shape(&m->b, x));
    if (dtype_is_float(m->dtype) || below(m, 4))
        return below(m, 2) ? ir_binary(&m->b, op, x, y) : ir_binary(&m->b, op, y, x);
    return ir_select(&m->b, ir_binary(&m->b, IR_LT, x, y), x, y);
}

static IrValue make_reshape(Maker *m, IrValue x)
{
    int64_t left = shape_elements(&ir_node(&m->b, x)->type.shape);
    Shape shape = {(int)below(m, 4)};
    for (int d = 0; d < shape.rank; d++) {
        for (shape.dims[d] = 1 + below(m, 12); left % shape.dims[d];)
            shape.dims[d]--;
        left /= shape.dims[d];
    }
    shape.dims[shape.rank++] = left;
    return ir_reshape(&m->b, x, shape);
}

static IrValue make_transpose(Maker *m, IrValue x)
{
    int from = (int)below(m, ir_rank(&m->b, x));
    return ir_move_axis(&m->b, x, from, (int)below(m, ir_rank(&m->b, x)));
}

static IrValue make_slice(Maker *m, IrValue x)
{
    int axis = (int)below(m, ir_rank(&m->b, x));
    int64_t size = ir_dim(&m->b, x, axis), start = below(m, size), step = 1 + below(m, 3);
    bool backwards = below(m, 3) == 0;
    int64_t most = (backwards ? start : size - 1 - start) / step + 1;
    return ir_slice_axis(&m->b, x, axis, start, below(m, 2) ? most : 1 + below(m, most),
                         backwards ? -step : step);
}

static IrValue make_broadcast(Maker *m, IrValue x)
{
    x = ir_raise_rank(&m->b, x, ir_rank(&m->b, x) + (ir_rank(&m->b, x) < 4 && below(m, 2)));
    Shape shape = ir_shape(&m->b, x);
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = shape.dims[d] == 1 ? some_size(m) : shape.dims[d];
    return ir_broadcast(&m->b, x, shape);
}

static IrValue make_pad(Maker *m, IrValue x)
{
    int64_t amounts[2][MAX_RANK];
    for (int d = 0; d < 2 * MAX_RANK; d++)
        amounts[d % 2][d / 2] = below(m, 3) ? 0 : below(m, 4);
    return ir_pad(&m->b, x, amounts[0], amounts[1], scalar_from_int(m->dtype, below(m, 2)));
}

static IrWindow some_window(Maker *m, int rank)
{
    IrWindow window = {rank};
    for (int i = 0; i < rank; i++) {
        window.sizes[i] = 1 + below(m, 3);
        window.strides[i] = 1 + below(m, 2) * below(m, 4);
        window.dilations[i] = 1 + below(m, 2) * below(m, 3);
        window.before[i] = below(m, 3);
        window.after[i] = below(m, 3);
    }
    return window;
}

static IrValue make_reduce_over(Maker *m, IrValue x, uint32_t axes)
{
    static const IrOp ops[] = {IR_ADD, IR_ADD, IR_MAX, IR_MIN};
    return ir_reduce(&m->b, ops[below(m, COUNT_OF(ops))], x, axes);
}

static IrValue make_window(Maker *m, IrValue x)
{
    int rank = ir_rank(&m->b, x), first = (int)below(m, rank);
    IrWindow window = some_window(m, 1 + (int)below(m, min_i64(rank - first, 2)));
    x = ir_window(&m->b, x, first, &window, scalar_from_int(m->dtype, below(m, 2)));
    return below(m, 3) ? make_reduce_over(m, x, ((1u << window.rank) - 1) << rank) : x;
}

static IrValue make_concat(Maker *m, IrValue x)
{
    int axis = (int)below(m, ir_rank(&m->b, x));
    Shape shape = ir_shape(&m->b, x);
    IrValue same = ir_broadcast(&m->b, partner(m, shape), shape);
    shape.dims[axis] = some_size(m);
    IrValue parts[] = {x, same, fresh(m, m->dtype, shape)};
    return ir_concat(&m->b, parts, 2 + (int)below(m, 2), axis);
}

IrScaled random_narrow_operand(IrBuilder *b, Shape shape, int axis, uint64_t *seed)
{
    static const DType values[] = {DTYPE_I8, DTYPE_U8,       DTYPE_I4,     DTYPE_U4,    DTYPE_I2,
                                   DTYPE_U2, DTYPE_F8E4M3FN, DTYPE_F8E5M2, DTYPE_F4E2M1};
    static const DType scales[] = {DTYPE_F32, DTYPE_BF16, DTYPE_F16, DTYPE_F8E4M3FN};
    static const int64_t blocks[] = {1, 2, 3, 4, 8, 16, 32, 100};
    DType dtype = values[random_below(seed, COUNT_OF(values))];
    IrScaled x = ir_unscaled(trial_constant(b, dtype, shape, seed));
    x.block = blocks[random_below(seed, COUNT_OF(blocks))];
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = d == axis ? ceil_div(shape.dims[d], x.block)
                                  : (random_below(seed, 4) ? shape.dims[d] : 1);
    DType scale = scales[random_below(seed, COUNT_OF(scales))];
    x.scale = random_below(seed, 4) ? trial_constant(b, scale, shape, seed) : IR_NONE;
    x.zero = random_below(seed, 3) ? IR_NONE : trial_constant(b, dtype, shape, seed);
    return x;
}

static IrValue make_matmul(Maker *m, IrValue x)
{
    Shape shape = ir_shape(&m->b, x);
    if (shape.rank < 2)
        return x;
    if (below(m, 4) == 0)
        return ir_matmul(&m->b, x, ir_move_axis(&m->b, x, shape.rank - 1, shape.rank - 2));
    bool is_left = below(m, 3);
    shape.dims[shape.rank - 1 - is_left] = shape.dims[shape.rank - 2 + is_left];
    shape.dims[shape.rank - 2 + is_left] = some_size(m);
    for (int d = 0; d < shape.rank - 2; d++)
        shape.dims[d] = below(m, 2) ? shape.dims[d] : 1;
    if (m->dtype == DTYPE_F32 && m->plan->seed % 4 == 3) {
        IrScaled narrow = random_narrow_operand(&m->b, shape, shape.rank - 1 - is_left, &m->seed);
        return is_left ? ir_scaled_matmul(&m->b, ir_unscaled(x), narrow)
                       : ir_scaled_matmul(&m->b, narrow, ir_unscaled(x));
    }
    IrValue y = fresh(m, m->dtype, shape);
    return is_left ? ir_matmul(&m->b, x, y) : ir_matmul(&m->b, y, x);
}

/* Bounded scores, so that a rounding stays small under the exponential. */
static IrValue make_attention(Maker *m, IrValue x)
{
    if (ir_rank(&m->b, x) < 2 || !dtype_is_float(m->dtype))
        return x;
    x = ir_unary(&m->b, IR_TANH, ir_cast(&m->b, below(m, 4) ? make_matmul(m, x) : x, m->dtype));
    if (below(m, 2))
        x = ir_binary(&m->b, IR_ADD, x, ir_unary(&m->b, IR_TANH, partner(m, ir_shape(&m->b, x))));
    Shape shape = ir_shape(&m->b, x);
    if (shape.rank < 2)
        return x;
    shape.dims[shape.rank - 2] = shape.dims[shape.rank - 1];
    shape.dims[shape.rank - 1] = some_size(m);
    for (int d = 0; d < shape.rank - 2; d++)
        shape.dims[d] = below(m, 2) ? shape.dims[d] : 1;
    x = ir_softmax(&m->b, x, 1u << (shape.rank - 1));
    return ir_matmul(&m->b, x, fresh(m, m->dtype, shape));
}

/* As the importer writes one: between transposes, with a bias and perhaps a batch norm. */
static IrValue make_conv(Maker *m, IrValue x)
{
    int rank = ir_rank(&m->b, x);
    if (rank < 3 || rank > 5)
        return x;
    int64_t channels = ir_dim(&m->b, x, 1), groups = below(m, 2) ? 1 : 1 + below(m, channels);
    while (channels % groups)
        groups--;
    IrWindow window = some_window(m, rank - 2);
    Shape shape = {rank};
    memcpy(shape.dims, window.sizes, sizeof shape.dims);
    shape.dims[rank - 2] = channels / groups;
    int64_t outputs = shape.dims[rank - 1] = groups * (1 + below(m, 5));
    x = ir_move_axis(&m->b, x, 1, rank - 1);
    x = ir_cast(&m->b, ir_conv(&m->b, x, fresh(m, m->dtype, shape), &window, groups), m->dtype);
    for (int64_t left = below(m, 4); left > 0; left--)
        x = ir_binary(&m->b, left % 2 ? IR_ADD : IR_MUL, x, fresh(m, m->dtype, SHAPE(outputs)));
    return ir_move_axis(&m->b, x, rank - 1, 1);
}

static IrValue make_reduce(Maker *m, IrValue x)
{
    IrValue folded = make_reduce_over(m, x, some_axes(m, x));
    return below(m, 2) ? folded : ir_binary(&m->b, IR_SUB, x, folded);
}

/* Indices into an axis of `x`, which has some size. */
static IrValue some_indices(Maker *m, IrValue x, int axis, int64_t count)
{
    Shape shape = ir_shape(&m->b, x);
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = d == axis ? count : below(m, 3) ? 1 : shape.dims[d];
    IrValue indices = fresh(m, below(m, 2) ? DTYPE_I32 : DTYPE_I64, shape);
    if (below(m, 2)) { /* the seeded ones are small */
        IrValue places =
            ir_cast(&m->b, ir_coordinate(&m->b, count, axis, shape.rank), ir_dtype(&m->b, indices));
        indices = ir_binary(&m->b, IR_MUL, indices, places);
    }
    return ir_binary_number(&m->b, IR_REM, indices, (double)ir_dim(&m->b, x, axis));
}

static IrValue make_gather(Maker *m, IrValue x)
{
    int axis = (int)below(m, ir_rank(&m->b, x));
    if (!ir_dim(&m->b, x, axis))
        return x;
    return ir_gather(&m->b, x, some_indices(m, x, axis, some_size(m)), axis);
}

/* Now and then it is one long row, which is sorted by other means. */
static IrValue perhaps_lengthen(Maker *m, IrValue x)
{
    int64_t elements = shape_elements(&ir_node(&m->b, x)->type.shape);
    if (below(m, 40) || !elements || m->plan->largest_size < RANDOM_ANY_SIZE)
        return x;
    int64_t times = ceil_div(2100, elements);
    x = ir_broadcast(&m->b, ir_reshape(&m->b, x, SHAPE(elements)), SHAPE(times, elements));
    return ir_reshape(&m->b, x, SHAPE(times * elements));
}

static IrValue make_scatter(Maker *m, IrValue x)
{
    static const IrOp ops[] = {IR_COPY, IR_COPY, IR_ADD, IR_MAX, IR_MIN};
    x = perhaps_lengthen(m, x);
    int axis = (int)below(m, ir_rank(&m->b, x));
    Shape shape = ir_shape(&m->b, x);
    if (!shape.dims[axis])
        return x;
    shape.dims[axis] = below(m, 2) ? shape.dims[axis] : some_size(m);
    IrValue updates = ir_broadcast(&m->b, partner(m, shape), shape);
    IrValue indices = some_indices(m, x, axis, shape.dims[axis]);
    return ir_scatter(&m->b, ops[below(m, COUNT_OF(ops))], x, indices, updates, axis);
}

static IrValue make_scan(Maker *m, IrValue x)
{
    int axis = (int)below(m, ir_rank(&m->b, x));
    return ir_scan(&m->b, below(m, 2) ? IR_ADD : IR_MAX, x, axis);
}

static IrValue make_sort(Maker *m, IrValue x)
{
    x = perhaps_lengthen(m, x);
    int axis = (int)below(m, ir_rank(&m->b, x));
    IrValue keys = dtype_is_float(m->dtype) ? fresh(m, m->dtype, ir_shape(&m->b, x)) : x;
    int64_t size = ir_dim(&m->b, x, axis), count = below(m, 3) ? min_i64(some_size(m), size) : size;
    return ir_gather(&m->b, x, ir_sort(&m->b, keys, axis, count, below(m, 2)), axis);
}

/* Integers go through any type and back. In the narrow floats, an operation on the way rounds
 * alike wherever it is done. */
static IrValue make_casts(Maker *m, IrValue x)
{
    DType dtype = (DType)below(m, DTYPE_LIMIT);
    if (dtype_is_float(m->dtype) || !dtype_is_valid(dtype))
        return x;
    x = ir_cast(&m->b, x, dtype);
    if (below(m, 2))
        x = below(m, 2) ? make_transpose(m, x) : ir_binary_number(&m->b, IR_MUL, x, 3);
    return ir_cast(&m->b, x, m->dtype);
}

static IrValue make_special(Maker *m, IrValue x)
{
    static const IrOp bounded[] = {IR_TANH, IR_ERF, IR_ATAN};
    int rank = ir_rank(&m->b, x);
    if (below(m, 3) == 0) {
        IrValue count = ir_iota(&m->b, ir_dim(&m->b, x, rank - 1));
        return ir_binary(&m->b, IR_ADD, x, ir_cast(&m->b, count, m->dtype));
    }
    if (!dtype_is_float(m->dtype))
        return ir_unary(&m->b, below(m, 2) ? IR_NOT : IR_ABS, x);
    x = ir_unary(&m->b, bounded[below(m, COUNT_OF(bounded))], x);
    uint32_t axes = some_axes(m, x);
    if (below(m, 2))
        return ir_softmax(&m->b, x, axes);
    /* Centring values that have all saturated would leave nothing but their roundings. */
    for (int d = 0; d < rank; d++) {
        IrValue ramp = ir_coordinate(&m->b, axes >> d & 1 ? ir_dim(&m->b, x, d) : 1, d, rank);
        x = ir_binary(&m->b, IR_ADD, x, ir_cast(&m->b, ramp, m->dtype));
    }
    return ir_norm(&m->b, x, axes, 0.5, below(m, 2));
}

static void add_values(Maker *m, int64_t count);

/* It follows the data if that is exact, and otherwise `integer`. */
static IrValue some_condition(Maker *m, IrValue integer)
{
    IrValue x = dtype_is_float(m->dtype) || below(m, 3) == 0 ? integer : recent(m);
    x = ir_reduce(&m->b, IR_ADD, x, (1u << ir_rank(&m->b, x)) - 1);
    x = ir_binary_number(&m->b, IR_AND, ir_reshape(&m->b, x, (Shape){0}), 3);
    return ir_binary_number(&m->b, IR_NE, x, (double)below(m, 4));
}

/* A value of the shape of `like`: an earlier one, or `like` changed by the latest. */
static IrValue some_outcome(Maker *m, IrValue like)
{
    Shape shape = ir_shape(&m->b, like);
    if (below(m, 2))
        return ir_broadcast(&m->b, partner(m, shape), shape);
    IrValue x = recent(m);
    x = ir_reduce(&m->b, IR_ADD, x, (1u << ir_rank(&m->b, x)) - 1);
    return ir_binary(&m->b, IR_SUB, like, ir_reshape(&m->b, x, (Shape){0}));
}

static bool can_nest(const Maker *m)
{
    return m->b.graph->scope.depth < DEEPEST && m->value_count < MAX_VALUES / 2;
}

static IrValue make_if(Maker *m, IrValue x)
{
    if (!can_nest(m))
        return x;
    IrValue likes[] = {x, recent(m)}, outcomes[2];
    IrValue region = ir_open_if(&m->b, some_condition(m, fresh(m, DTYPE_I32, SHAPE(2))));
    for (int side = 0, outside = m->value_count; side < 2; side++, m->value_count = outside) {
        add_values(m, below(m, 4));
        for (int i = 0; i < 2; i++)
            outcomes[i] = some_outcome(m, likes[i]);
        region = (side ? ir_close_if : ir_else)(&m->b, region, outcomes, 2);
    }
    m->values[m->value_count++] = ir_result(&m->b, region, 1);
    return ir_result(&m->b, region, 0);
}

static IrValue make_loop(Maker *m, IrValue x)
{
    if (!can_nest(m))
        return x;
    IrValue table = recent(m), values[] = {x, below(m, 2) ? x : recent(m), IR_NONE};
    int64_t limit = below(m, 12) ? min_i64(2 + below(m, 3), ir_dim(&m->b, table, 0)) : 0;
    IrValue first = below(m, 4) ? IR_NONE : some_condition(m, fresh(m, DTYPE_I32, SHAPE(2)));
    IrValue loop = ir_open_loop(&m->b, limit, first, values, 2);
    int outside = m->value_count;
    m->values[m->value_count++] = ir_cast(&m->b, ir_turn(&m->b, loop), m->dtype);
    for (int i = 0; i < 2; i++)
        m->values[m->value_count++] = values[i] = ir_carried(&m->b, loop, i);
    if (ir_rank(&m->b, table) && below(m, 2))
        m->values[m->value_count++] = ir_at_turn(&m->b, loop, table);
    add_values(m, below(m, 4));
    for (int i = 0; i < 2; i++)
        values[i] = some_outcome(m, values[i]);
    values[2] = recent(m);
    int count = shape_elements(&ir_node(&m->b, values[2])->type.shape) * limit > LARGEST_TENSOR ||
                        ir_rank(&m->b, values[2]) == 7
                    ? 2
                    : 3;
    IrValue again = below(m, 3) ? IR_NONE : some_condition(m, ir_turn(&m->b, loop));
    IrValue end = ir_close_loop(&m->b, loop, again, values, count);
    m->value_count = outside;
    m->values[m->value_count++] = ir_result(&m->b, end, (int)below(m, count));
    return ir_result(&m->b, end, (int)below(m, count));
}

/* A step that the builder refuses, or whose result is too large, is dropped. */
static void add_value(Maker *m)
{
    static IrValue (*const makers[])(Maker *, IrValue) = {
        make_elementwise, make_elementwise, make_elementwise, make_reshape,   make_reshape,
        make_transpose,   make_transpose,   make_slice,       make_broadcast, make_pad,
        make_window,      make_concat,      make_matmul,      make_conv,      make_reduce,
        make_reduce,      make_gather,      make_special,     make_scatter,   make_scan,
        make_sort,        make_casts,       make_if,          make_loop,      make_attention};
    bool lacks_attention = m->plan->seed % 2 == 0;
    IrValue x = recent(m);
    x = ir_cast(&m->b, makers[below(m, COUNT_OF(makers) - lacks_attention)](m, x), m->dtype);
    const Shape *shape = &ir_node(&m->b, x)->type.shape;
    if (!error_failed(m->b.error) && shape_elements(shape) <= LARGEST_TENSOR && shape->rank <= 7)
        m->values[m->value_count++] = x;
    error_clear(m->b.error);
}

static void add_values(Maker *m, int64_t count)
{
    uint64_t seeds = random_next(&m->seed), own = m->seed;
    for (; count > 0 && m->value_count < MAX_VALUES - 4; count--) {
        m->seed = random_next(&seeds);
        if (!(m->plan->skipped >> m->seed % RANDOM_STEP_CLASSES & 1))
            add_value(m);
    }
    m->seed = own;
}

IrBuilder random_graph(const RandomCase *plan, Error *error)
{
    static const DType types[] = {DTYPE_F32, DTYPE_F32, DTYPE_F32, DTYPE_F64, DTYPE_I32, DTYPE_I32,
                                  DTYPE_I64, DTYPE_I8,  DTYPE_U8,  DTYPE_I16, DTYPE_U32, DTYPE_U64};
    Maker m = {trial_builder(error), plan, plan->seed};
    m.dtype = types[below(&m, COUNT_OF(types))];
    Shape shape = {(int)below(&m, 5)};
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = min_i64(some_size(&m), shape.rank > 2 ? 8 : 40);
    m.values[m.value_count++] = ir_input(&m.b, "first", m.dtype, shape);
    add_values(&m, 1 + below(&m, 16));
    ir_output(&m.b, "last", m.values[m.value_count - 1]);
    for (int64_t left = below(&m, 3); left > 0 && !plan->has_one_output; left--)
        ir_output(&m.b, "other", m.values[below(&m, m.value_count)]);
    return m.b;
}
