#include "tests/unit/host/cases.h"

#include "tests/unit/host/operands.h"
#include "tests/unit/host/reference.h"

static Shape case_shape(uint64_t *seed, int number)
{
    if (case_is_large(number))
        return random_shape(seed, random_chance(seed, 3) ? 20011 : random_between(seed, 1, 1100),
                            60000);
    return random_shape(seed, 1 + number % 70, 600);
}

static unsigned random_mask(uint64_t *seed)
{
    return (unsigned)random_between(seed, 0, 255);
}

static Operand random_operand(uint64_t *seed, DType dtype, const Shape *shape, unsigned still)
{
    View layout = random_layout(seed, dtype, shape, still);
    return operand_create(seed, shape, layout,
                          random_chance(seed, 2) ? VALUES_SPECIAL : VALUES_ORDINARY);
}

static Operand random_input(uint64_t *seed, DType dtype, const Shape *shape)
{
    return random_operand(seed, dtype, shape, random_chance(seed, 3) ? random_mask(seed) : 0);
}

/* Chooses operand types that suit `op`, and returns the result's. */
static DType choose_types(uint64_t *seed, ScalarOp op, DType *types)
{
    DType result = DTYPE_NONE;
    while (!result) {
        types[0] = types[1] = types[2] = random_dtype(seed);
        if (op == SCALAR_SELECT)
            types[0] = DTYPE_BOOL;
        result = scalar_result_type(op, types, random_dtype(seed));
    }
    return result;
}

static bool map_with(Host *host, ScalarOp op, int number, uint64_t *hash)
{
    uint64_t seed = (uint64_t)number;
    Shape shape = case_shape(&seed, number);
    DType types[SCALAR_MAX_OPERANDS], dtype = choose_types(&seed, op, types);
    Operand actual = random_operand(&seed, dtype, &shape, 0), expected = operand_clone(&actual);
    int count = scalar_op_info[op].operand_count;
    Operand operands[SCALAR_MAX_OPERANDS];
    View views[SCALAR_MAX_OPERANDS];
    for (int i = 0; i < count; i++) {
        bool in_place = types[i] == dtype && random_chance(&seed, 4);
        operands[i] = in_place ? operand_clone(&actual) : random_input(&seed, types[i], &shape);
        views[i] = in_place ? actual.view : operands[i].view;
    }
    FOR_EACH_INDEX (index, &shape) {
        ScalarRow rows[SCALAR_MAX_OPERANDS];
        for (int i = 0; i < count; i++)
            rows[i] = (ScalarRow){operand_at(&operands[i], &shape, index), types[i], 1};
        scalar_apply(op, 1, (ScalarRow){operand_at(&expected, &shape, index), dtype, 1}, rows);
    }
    host_map(host, op, &shape, &actual.view, views);
    for (int i = 0; i < count; i++)
        operand_destroy(&operands[i]);
    return operands_match(&actual, &expected, hash);
}

static bool case_map(Host *host, int number, uint64_t *hash)
{
    return map_with(host, (ScalarOp)(number / 70 % SCALAR_OP_COUNT), number, hash);
}

static bool case_copy(Host *host, int number, uint64_t *hash)
{
    return map_with(host, SCALAR_COPY, number, hash);
}

static bool case_padded(Host *host, int number, uint64_t *hash)
{
    uint64_t seed = (uint64_t)number;
    Shape shape = case_shape(&seed, number), inner = shape;
    int64_t low[MAX_RANK], high[MAX_RANK];
    for (int d = 0; d < shape.rank; d++) {
        low[d] = random_between(&seed, 0, shape.dims[d] / 2);
        high[d] =
            random_chance(&seed, 2) ? shape.dims[d] : random_between(&seed, low[d], shape.dims[d]);
        inner.dims[d] = high[d] - low[d];
    }
    Scalar fill = scalar_from_int(random_dtype(&seed), -12345);
    Operand actual = random_operand(&seed, fill.dtype, &shape, 0),
            expected = operand_clone(&actual);
    Operand source = random_input(&seed, fill.dtype, &inner);
    FOR_EACH_INDEX (index, &shape)
        scalar_store(fill, operand_at(&expected, &shape, index), 0);
    FOR_EACH_INDEX (index, &inner)
        scalar_store(scalar_load(fill.dtype, operand_at(&source, &inner, index), 0),
                     operand_at(&expected, &shape, index),
                     strided_offset(expected.view.strides, shape.rank, low));
    host_copy_padded(host, &shape, &actual.view, &source.view, low, high, fill);
    operand_destroy(&source);
    return operands_match(&actual, &expected, hash);
}

static bool case_gather(Host *host, int number, uint64_t *hash)
{
    uint64_t seed = (uint64_t)number;
    Shape shape = case_shape(&seed, number), table = shape;
    int64_t limit = table.dims[table.rank++] = random_between(&seed, 1, 5), bad = 0;
    DType dtype = random_dtype(&seed), index_type = number % 2 ? DTYPE_I32 : DTYPE_I64;
    Operand actual = random_operand(&seed, dtype, &shape, 0), expected = operand_clone(&actual);
    bool is_table = number % 3 == 0; /* one for all elements, each of which has its own index */
    Operand source = is_table ? random_operand(&seed, dtype, &table, (1u << shape.rank) - 1)
                              : random_input(&seed, dtype, &table);
    Operand indices = random_operand(&seed, index_type, &shape, is_table ? 0 : random_mask(&seed));
    int64_t step = source.view.strides[shape.rank];
    FOR_EACH_INDEX (index, &shape)
        scalar_store(scalar_from_int(index_type, random_between(&seed, -limit, limit - 1)),
                     operand_at(&indices, &shape, index), 0);
    FOR_EACH_INDEX (index, &shape) {
        int64_t at = scalar_to_int(scalar_load(index_type, operand_at(&indices, &shape, index), 0));
        scalar_store(
            scalar_load(dtype, operand_at(&source, &shape, index), (at + limit) % limit * step),
            operand_at(&expected, &shape, index), 0);
    }
    bool done =
        host_gather(host, &shape, &actual.view, &source.view, &indices.view, step, limit, &bad);
    operand_destroy(&source);
    operand_destroy(&indices);
    return operands_match(&actual, &expected, hash) && done;
}

static bool case_iota(Host *host, int number, uint64_t *hash)
{
    uint64_t seed = (uint64_t)number;
    Shape shape = case_shape(&seed, number);
    DType dtype = random_dtype(&seed);
    Operand actual = random_operand(&seed, dtype, &shape, 0), expected = operand_clone(&actual);
    int64_t start = number % 2 ? INT64_MAX - 5 : -7, steps[MAX_RANK];
    for (int d = 0; d < shape.rank; d++)
        steps[d] = random_between(&seed, -1000, 1000);
    FOR_EACH_INDEX (index, &shape) {
        uint64_t value = (uint64_t)start + (uint64_t)strided_offset(steps, shape.rank, index);
        scalar_store(scalar_from_int(dtype, (int64_t)value), operand_at(&expected, &shape, index),
                     0);
    }
    host_iota(host, &shape, &actual.view, start, steps);
    return operands_match(&actual, &expected, hash);
}

static bool case_reduce(Host *host, int number, uint64_t *hash)
{
    static const ScalarOp ops[] = {SCALAR_ADD, SCALAR_MAX, SCALAR_MIN, SCALAR_MUL};
    uint64_t seed = (uint64_t)number;
    ScalarOp op = ops[number / 70 % COUNT_OF(ops)];
    Shape shape = case_shape(&seed, number);
    DType types[SCALAR_MAX_OPERANDS], dtype = choose_types(&seed, op, types);
    Operand actual = random_operand(&seed, dtype, &shape, random_mask(&seed));
    Operand expected = operand_clone(&actual), source = random_input(&seed, dtype, &shape);
    bool accumulate = random_chance(&seed, 2);
    reference_reduce(op, &shape, &expected.view, &source.view, accumulate);
    host_reduce(host, op, &shape, &actual.view, &source.view, accumulate);
    operand_destroy(&source);
    return operands_match(&actual, &expected, hash);
}

/* The dimensions have the given roles. */
static bool contract_with(Host *host, uint64_t seed, const Shape *shape,
                          const ContractionRole *roles, uint64_t *hash)
{
    static const DType narrow[] = {DTYPE_BF16, DTYPE_BF16, DTYPE_I8, DTYPE_U8, DTYPE_I16};
    DType dtype = random_chance(&seed, 2) ? narrow[random_between(&seed, 0, COUNT_OF(narrow) - 1)]
                                          : DTYPE_BOOL;
    while (dtype == DTYPE_BOOL || (dtype_is_storage(dtype) && !dtype_is_float(dtype)))
        dtype = random_dtype(&seed);
    DType b_dtype = dtype;
    if (dtype_size(dtype) == 1 && random_chance(&seed, 2))
        b_dtype = dtype_is_float(dtype) ? DTYPE_F8E4M3FN : dtype == DTYPE_U8 ? DTYPE_I8 : DTYPE_U8;
    unsigned has_role[ROLE_COUNT] = {0};
    for (int d = 0; d < shape->rank; d++)
        has_role[roles[d]] |= 1u << d;
    View layouts[3];
    layouts[0] = random_layout(&seed, dtype_accumulator(dtype), shape, has_role[ROLE_K]);
    layouts[1] = random_layout(&seed, dtype, shape, has_role[ROLE_N]);
    layouts[2] = random_layout(&seed, b_dtype, shape, has_role[ROLE_M]);
    /* Now and then an operand's strides overlap, as a window's do, or broadcast. */
    if (shape->rank > 0 && random_chance(&seed, 3)) {
        int64_t *strides = layouts[random_between(&seed, 1, 2)].strides;
        strides += random_between(&seed, 0, shape->rank - 1);
        *strides /= random_between(&seed, 2, 9);
    }
    Operand operands[3];
    Values values = (Values)(random_between(&seed, 0, 3) % 3);
    for (int v = 0; v < 3; v++)
        operands[v] = operand_create(&seed, shape, layouts[v],
                                     random_chance(&seed, 4) ? VALUES_ORDINARY : values);
    Operand expected = operand_clone(&operands[0]);
    bool accumulate = random_chance(&seed, 2);
    HostSums sums = {32};
    if (random_chance(&seed, 3)) {
        sums.bits = (int)min_i64(random_between(&seed, 8, 40), 32);
        sums.saturates = random_chance(&seed, 2);
    }
    host_set_sums(host, sums);
    reference_contract(shape, &expected.view, &operands[1].view, &operands[2].view, accumulate,
                       sums);
    host_contract(host, shape, &operands[0].view, &operands[1].view, &operands[2].view, accumulate);
    operand_destroy(&operands[1]);
    operand_destroy(&operands[2]);
    return operands_match(&operands[0], &expected, hash);
}

static bool case_contract(Host *host, int number, uint64_t *hash)
{
    uint64_t seed = (uint64_t)number;
    Shape shape = random_shape(&seed, 1 + number % 70, case_is_large(number) ? 600000 : 5000);
    ContractionRole roles[MAX_RANK];
    for (int d = 0; d < shape.rank; d++)
        roles[d] = (ContractionRole)random_between(&seed, 0, ROLE_COUNT - 1);
    return contract_with(host, seed, &shape, roles, hash);
}

/* Products and depthwise convolutions of every tile shape, and then of more than one cache block
 * along each axis. */
static bool case_tiles(Host *host, int number, uint64_t *hash)
{
    static const int64_t large[][3] = {{401, 33, 40}, {7, 2101, 45}, {13, 31, 1100}, {9, 405, 261}};
    Shape shape = SHAPE(1 + number % 13, 1 + number % 11, 1 + number % 70);
    if (case_is_large(number))
        memcpy(shape.dims, large[number % COUNT_OF(large)], sizeof large[0]);
    ContractionRole roles[] = {ROLE_M, ROLE_K, number % 3 ? ROLE_N : ROLE_BATCH};
    return contract_with(host, (uint64_t)number, &shape, roles, hash);
}

const CaseFamily case_families[CASE_FAMILIES] = {
    {"map", case_map, 70 * SCALAR_OP_COUNT},
    {"copy", case_copy, 1000},
    {"padded copy", case_padded, 400},
    {"gather", case_gather, 300},
    {"iota", case_iota, 200},
    {"reduce", case_reduce, 1400},
    {"contract", case_contract, 1400, true},
    {"tiles", case_tiles, 1400, true},
};
