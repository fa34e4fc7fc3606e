#include "tests/unit/host/operands.h"

#include <math.h>
#include <stdlib.h>

#include "tests/unit/testing.h"

int64_t random_between(uint64_t *seed, int64_t low, int64_t high)
{
    return low + (int64_t)(random_next(seed) % (uint64_t)(high - low + 1));
}

bool random_chance(uint64_t *seed, int one_in)
{
    return random_between(seed, 1, one_in) == 1;
}

DType random_dtype(uint64_t *seed)
{
    static const DType common[] = {DTYPE_F32, DTYPE_F32, DTYPE_F32, DTYPE_I32, DTYPE_I8, DTYPE_U8};
    int64_t number =
        random_chance(seed, 2) ? common[random_between(seed, 0, COUNT_OF(common) - 1)] : DTYPE_NONE;
    while (!dtype_is_valid(number))
        number = random_between(seed, 1, DTYPE_LIMIT);
    return (DType)number;
}

Shape random_shape(uint64_t *seed, int64_t last_size, int64_t elements)
{
    Shape shape = {(int)random_between(seed, 0, 5)};
    for (int d = shape.rank - 1; d >= 0; d--) {
        int64_t most = max_i64(1, d ? min_i64(elements, 12) : elements);
        shape.dims[d] = d == shape.rank - 1 ? last_size : random_between(seed, 1, most);
        elements /= shape.dims[d];
        if (random_chance(seed, 100))
            shape.dims[d] = 0;
    }
    return shape;
}

View random_layout(uint64_t *seed, DType dtype, const Shape *shape, unsigned still)
{
    bool permuted = random_chance(seed, 3), irregular = random_chance(seed, 3);
    int order[MAX_RANK];
    for (int d = 0; d < shape->rank; d++) {
        int other = permuted ? (int)random_between(seed, 0, d) : d;
        order[d] = d;
        order[d] = order[other];
        order[other] = d;
    }
    View view = {.dtype = dtype};
    int64_t stride = 1;
    for (int i = shape->rank - 1; i >= 0; i--) {
        if (still >> order[i] & 1)
            continue;
        if (irregular && random_chance(seed, 3))
            stride += random_between(seed, 1, 3);
        view.strides[order[i]] = irregular && random_chance(seed, 4) ? -stride : stride;
        stride *= max_i64(shape->dims[order[i]], 1);
    }
    return view;
}

static Scalar special_value(uint64_t *seed, DType dtype)
{
    static const double values[] = {0, -0.0, 1, -1, INFINITY, -INFINITY, NAN, 1e-40, 6e-8, -3.4e38};
    if (random_chance(seed, 4))
        return (Scalar){dtype,
                        scalar_from_int(dtype, -1).bits | scalar_highest(dtype).bits |
                            !dtype_is_integer(dtype)}; /* a signalling NaN, for most floats */
    return scalar_from_double(dtype, values[random_between(seed, 0, COUNT_OF(values) - 1)]);
}

static Scalar random_value(uint64_t *seed, DType dtype, Values values)
{
    uint64_t bits = random_next(seed);
    if (values == VALUES_SPECIAL && bits % 16 == 0)
        return special_value(seed, dtype);
    if (!dtype_is_float(dtype))
        return (Scalar){dtype, dtype == DTYPE_BOOL ? bits >> 63 : bits >> (bits & 32)};
    double value = (double)(int64_t)bits * (values == VALUES_TINY ? 0x1p-126 : 0x1p-62);
    return scalar_from_double(dtype, value);
}

/* Large operands draw from a pool of values, which is much quicker than making each. */
static void fill(uint64_t *seed, DType dtype, Values values, char *data, int64_t count)
{
    enum { POOL = 512 };
    for (int64_t i = 0; i < count; i++)
        scalar_store(i < POOL ? random_value(seed, dtype, values)
                              : scalar_load(dtype, data, (int64_t)(random_next(seed) % POOL)),
                     data, i);
}

Operand operand_create(uint64_t *seed, const Shape *shape, View layout, Values values)
{
    int64_t before = 0, count = 1, size = dtype_size(layout.dtype);
    for (int d = 0; d < shape->rank; d++) {
        int64_t reach = max_i64(shape->dims[d] - 1, 0) * layout.strides[d];
        before += max_i64(-reach, 0);
        count += abs_i64(reach);
    }
    int64_t misalignment = random_chance(seed, 4);
    Operand operand = {layout, calloc(1, (size_t)(misalignment + count * size)),
                       misalignment + count * size};
    fill(seed, layout.dtype, values, operand.memory + misalignment, count);
    operand.view.data = operand.memory + misalignment + before * size;
    return operand;
}

Operand operand_clone(const Operand *operand)
{
    Operand clone = *operand;
    clone.memory = memcpy(malloc((size_t)operand->bytes), operand->memory, (size_t)operand->bytes);
    clone.view.data = clone.memory + ((char *)operand->view.data - operand->memory);
    return clone;
}

void operand_destroy(Operand *operand)
{
    free(operand->memory);
}

void *operand_at(const Operand *operand, const Shape *shape, const int64_t *index)
{
    return view_at(&operand->view, strided_offset(operand->view.strides, shape->rank, index));
}

bool operands_match(Operand *actual, Operand *expected, uint64_t *hash)
{
    bool equal = memcmp(actual->memory, expected->memory, (size_t)actual->bytes) == 0;
    for (int64_t i = 0; i < actual->bytes; i++)
        *hash = *hash * 1099511628211u + (uint8_t)actual->memory[i];
    operand_destroy(actual);
    operand_destroy(expected);
    return equal;
}
