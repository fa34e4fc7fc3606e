/* Seeded random graphs of every op, on random machines at every level, against the interpreter.
 * KILN_FIRST_SEED starts the run elsewhere. Integer graphs must be exact; float ones avoid the ops
 * that would turn a rounding into a different answer. */
#include <stdio.h>
#include <stdlib.h>

#include "tests/unit/compiler/trial.h"

enum { BATCHES = 20, GRAPHS_PER_BATCH = 50, MAX_VALUES = 40, LARGEST_TENSOR = 6000 };

typedef struct {
    IrBuilder b;
    uint64_t seed;
    DType dtype;
    int input_count, value_count;
    IrValue values[MAX_VALUES];
} Maker;

static int64_t below(Maker *m, int64_t limit)
{
    return limit > 0 ? (int64_t)(random_next(&m->seed) % (uint64_t)limit) : 0;
}

static int64_t some_size(Maker *m)
{
    static const int64_t sizes[] = {1, 1, 2, 2, 3, 4, 4, 5, 6, 7, 8, 12, 17, 40};
    return below(m, 150) ? sizes[below(m, COUNT_OF(sizes))] : 0;
}

static IrValue fresh(Maker *m, DType dtype, Shape shape)
{
    if (shape_elements(&shape) > LARGEST_TENSOR)
        return ir_fail(&m->b, "too large");
    if (m->input_count > 20 || below(m, 3) == 0)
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
    IrOp op = ops[below(m, COUNT_OF(ops))];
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
    IrValue y = fresh(m, m->dtype, shape);
    return is_left ? ir_matmul(&m->b, x, y) : ir_matmul(&m->b, y, x);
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
    x = ir_conv(&m->b, x, fresh(m, m->dtype, shape), &window, groups);
    for (int64_t left = below(m, 4); left > 0; left--)
        x = ir_binary(&m->b, left % 2 ? IR_ADD : IR_MUL, x, fresh(m, m->dtype, SHAPE(outputs)));
    return ir_move_axis(&m->b, x, rank - 1, 1);
}

static IrValue make_reduce(Maker *m, IrValue x)
{
    IrValue folded = make_reduce_over(m, x, some_axes(m, x));
    return below(m, 2) ? folded : ir_binary(&m->b, IR_SUB, x, folded);
}

static IrValue make_gather(Maker *m, IrValue x)
{
    int axis = (int)below(m, ir_rank(&m->b, x));
    Shape shape = ir_shape(&m->b, x);
    int64_t size = shape.dims[axis];
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = d == axis ? some_size(m) : below(m, 3) ? 1 : shape.dims[d];
    IrValue indices = fresh(m, below(m, 2) ? DTYPE_I32 : DTYPE_I64, shape);
    return size ? ir_gather(&m->b, x, ir_binary_number(&m->b, IR_REM, indices, (double)size), axis)
                : x;
}

static IrValue make_special(Maker *m, IrValue x)
{
    int rank = ir_rank(&m->b, x);
    if (below(m, 3) == 0) {
        IrValue count = ir_iota(&m->b, ir_dim(&m->b, x, rank - 1));
        return ir_binary(&m->b, IR_ADD, x, ir_cast(&m->b, count, m->dtype));
    }
    if (!dtype_is_float(m->dtype))
        return ir_cast(&m->b, ir_cast(&m->b, x, below(m, 2) ? DTYPE_I8 : DTYPE_I64), m->dtype);
    x = ir_unary(&m->b, IR_TANH, x);
    uint32_t axes = some_axes(m, x);
    return below(m, 2) ? ir_softmax(&m->b, x, axes) : ir_norm(&m->b, x, axes, 0.5, below(m, 2));
}

/* A step that the builder refuses, or whose result is too large, is dropped. */
static void add_value(Maker *m)
{
    static IrValue (*const makers[])(Maker *, IrValue) = {
        make_elementwise, make_elementwise, make_elementwise, make_reshape,   make_reshape,
        make_transpose,   make_transpose,   make_slice,       make_broadcast, make_pad,
        make_window,      make_concat,      make_matmul,      make_conv,      make_reduce,
        make_reduce,      make_gather,      make_special};
    IrValue x = recent(m);
    x = makers[below(m, COUNT_OF(makers))](m, x);
    const Shape *shape = &ir_node(&m->b, x)->type.shape;
    if (!error_failed(m->b.error) && shape_elements(shape) <= LARGEST_TENSOR && shape->rank <= 7)
        m->values[m->value_count++] = x;
    error_clear(m->b.error);
}

static Target some_systolic_target(Maker *m)
{
    static const int64_t scratchpads[] = {TARGET_MIN_SCRATCHPAD_BYTES, 1500, 4096, 30000, 1 << 20};
    static const int64_t accumulators[] = {TARGET_MIN_ACCUMULATOR_BYTES, 200, 4096, 1 << 20};
    Target target = trial_target("systolic", NULL);
    target.scratchpad.size_bytes = scratchpads[below(m, COUNT_OF(scratchpads))];
    target.accumulator.size_bytes = accumulators[below(m, COUNT_OF(accumulators))];
    target.matrix.rows = 1 + below(m, 9);
    target.matrix.cols = 1 + below(m, 9);
    target.matrix.dataflow = (Dataflow)(DATAFLOW_WS + below(m, 3));
    target.vector.lanes = 1 + below(m, 8);
    target.cores.queue = below(m, 2) ? 64 : 1 + below(m, 4);
    target.dram.latency_seconds = (double)below(m, 2) * 1e-7;
    return target;
}

/* Small warps, few cores and cheap launches make small tensors meet what large ones would. */
static Target some_simt_target(Maker *m)
{
    static const int64_t scratchpads[] = {TARGET_MIN_SCRATCHPAD_BYTES, 1500, 4096, 1 << 16};
    Target target = trial_target("simt", NULL);
    target.scratchpad.size_bytes = scratchpads[below(m, COUNT_OF(scratchpads))];
    target.cores.warp = (int64_t)4 << below(m, 5);
    target.cores.count = below(m, 3) ? 1 + below(m, 4) : 108;
    target.cores.register_bytes = target.cores.warp * 256 << below(m, 8);
    target.cores.launch_seconds = (double)below(m, 2) * 1e-6;
    target.matrix.count = below(m, 4);
    target.matrix.shape[0] = target.cores.warp / 4;
    target.matrix.shape[1] = 4;
    target.matrix.shape[2] = 1 + below(m, 8);
    target.vector.lanes = 1 + below(m, 8);
    target.dram.burst_bytes = (int64_t)4 << below(m, 4);
    return target;
}

/* Few cores make kernels take turns, and quick links make small tensors worth spreading. */
static Target some_wafer_target(Maker *m)
{
    Target target = trial_target("wafer", NULL);
    bool is_small = below(m, 2);
    target.mesh.rows = is_small ? 1 + below(m, 3) : 6 + below(m, 20);
    target.mesh.cols = is_small ? 2 + below(m, 3) : 6 + below(m, 20);
    target.scratchpad.size_bytes = (is_small ? 128 : 8) * 1024 << below(m, 2);
    target.defects.rate = is_small ? 0 : 0.03 * (double)below(m, 2);
    target.mesh.sync = (MeshSync)(SYNC_DATAFLOW + !below(m, 4));
    target.mesh.hop_cycles = !below(m, 4);
    target.mesh.link_bits = (int64_t)8 << below(m, 8);
    target.vector.lanes = 1 + below(m, 2);
    return target;
}

static Target (*const families[])(Maker *) = {some_systolic_target, some_simt_target,
                                              some_wafer_target};

static void try_graph(uint64_t seed, Target (*some_target)(Maker *))
{
    Error error = {0};
    Maker m = {trial_builder(&error), seed};
    static const DType types[] = {DTYPE_F32, DTYPE_F32, DTYPE_I32, DTYPE_I64, DTYPE_F64};
    m.dtype = types[below(&m, COUNT_OF(types))];
    Shape shape = {1 + (int)below(&m, 4)};
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = min_i64(some_size(&m), shape.rank > 2 ? 8 : 40);
    m.values[m.value_count++] = ir_input(&m.b, "first", m.dtype, shape);
    for (int64_t left = 1 + below(&m, 16); left > 0; left--)
        add_value(&m);
    char name[32];
    snprintf(name, sizeof name, "seed %llu", (unsigned long long)seed);
    ir_output(&m.b, name, m.values[m.value_count - 1]);
    for (int64_t left = below(&m, 3); left > 0; left--)
        ir_output(&m.b, "other", m.values[below(&m, m.value_count)]);
    Target target = some_target(&m);
    TimingCounts counts = trial_run(&m.b, &target, below(&m, 2) ? 2 : (int)below(&m, 2), seed);
    ck_assert((counts.cycles > 0) == (counts.instructions > 0));
}

START_TEST(random_graphs_match_the_interpreter)
{
    const char *first = getenv("KILN_FIRST_SEED");
    uint64_t seed =
        (first ? strtoull(first, NULL, 10) : 0) + (uint64_t)_i % BATCHES * GRAPHS_PER_BATCH;
    for (int i = 0; i < GRAPHS_PER_BATCH; i++)
        try_graph(seed + (uint64_t)i, families[_i / BATCHES]);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, random_graphs_match_the_interpreter, 0,
                        BATCHES * COUNT_OF(families));
}
