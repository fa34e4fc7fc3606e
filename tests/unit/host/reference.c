#include "tests/unit/host/reference.h"

#include <float.h>
#include <math.h>

#include "support/minifloat.h"

static Scalar load(const View *view, const Shape *shape, const int64_t *index)
{
    return scalar_load(view->dtype, view->data, strided_offset(view->strides, shape->rank, index));
}

static void store(Scalar value, const View *view, const Shape *shape, const int64_t *index)
{
    scalar_store(value, view->data, strided_offset(view->strides, shape->rank, index));
}

static Scalar apply(ScalarOp op, Scalar a, Scalar b)
{
    ScalarRow rows[] = {{&a.bits, a.dtype, 1}, {&b.bits, b.dtype, 1}};
    scalar_apply(op, 1, rows[0], rows);
    return a;
}

/* The shape with one index left in the dimensions that are kept, or in those that are reduced. */
static Shape only(bool reduced, const Shape *shape, const View *result)
{
    Shape part = *shape;
    for (int d = 0; d < shape->rank; d++)
        if ((result->strides[d] == 0) != reduced)
            part.dims[d] = 1;
    return part;
}

static Scalar fold_row(ScalarOp op, const View *source, int64_t offset, int64_t stride,
                       int64_t count)
{
    Scalar partials[16];
    for (int j = 0; j < 16; j++)
        partials[j] = scalar_identity(op, source->dtype);
    for (int64_t i = 0; i < count; i++)
        partials[i % 16] = apply(op, partials[i % 16],
                                 scalar_load(source->dtype, source->data, offset + i * stride));
    for (int w = 8; w > 0; w /= 2)
        for (int j = 0; j < w; j++)
            partials[j] = apply(op, partials[j], partials[j + w]);
    return partials[0];
}

void reference_reduce(ScalarOp op, const Shape *shape, const View *result, const View *source,
                      bool accumulate)
{
    Shape kept = only(false, shape, result), walked = *shape;
    if (!accumulate) {
        FOR_EACH_INDEX (index, &kept)
            store(scalar_identity(op, result->dtype), result, shape, index);
    }
    int last = shape->rank - 1;
    bool folds = last >= 0 && result->strides[last] == 0 && shape->dims[last] > 0;
    walked.rank -= folds;
    FOR_EACH_INDEX (index, &walked) {
        Scalar x = load(source, shape, index);
        if (folds)
            x = fold_row(op, source, strided_offset(source->strides, last, index),
                         source->strides[last], shape->dims[last]);
        store(apply(op, load(result, shape, index), x), result, shape, index);
    }
}

static float to_single(Scalar value)
{
    float single;
    memcpy(&single, &value.bits, sizeof single);
    if (dtype_reads_as_f32(value.dtype))
        return single;
    if (dtype_is_minifloat(value.dtype))
        return (float)minifloat_decode(value.dtype, (uint8_t)value.bits);
    return (value.dtype == DTYPE_F16 ? f16_to_f32 : bf16_to_f32)((uint16_t)value.bits);
}

static float flushed(float value)
{
    return fabsf(value) < FLT_MIN ? copysignf(0, value) : value;
}

/* Twice a sum that is nearly normal has all 24 bits. */
static float flushing_fma(float x, float y, float z)
{
    float sum = fmaf(x, y, z);
    return fabsf(fmaf(2 * x, y, 2 * z)) < 2 * FLT_MIN ? copysignf(0, sum) : sum;
}

static int64_t wrapped(int64_t value, int bits)
{
    return (int64_t)((uint64_t)value << (64 - bits)) >> (64 - bits);
}

/* Much quicker than scalar_to_int. */
static int64_t to_integer(Scalar value)
{
    int64_t bits = (int64_t)value.bits;
    return dtype_is_signed(value.dtype) ? wrapped(bits, dtype_bits(value.dtype)) : bits;
}

static Scalar limited(int64_t sum, HostSums sums)
{
    int64_t half = (int64_t)1 << (sums.bits - 1);
    sum = sums.saturates ? min_i64(max_i64(sum, -half), half - 1) : wrapped(sum, sums.bits);
    return (Scalar){DTYPE_I32, (uint32_t)sum};
}

static Scalar multiply_add(Scalar a, Scalar b, Scalar sum, HostSums sums)
{
    if (sum.dtype == DTYPE_I32 && a.dtype != DTYPE_I32)
        return limited(to_integer(a) * to_integer(b) + to_integer(sum), sums);
    if (sum.dtype == DTYPE_F64)
        return scalar_from_double(
            DTYPE_F64, fma(scalar_to_double(a), scalar_to_double(b), scalar_to_double(sum)));
    if (sum.dtype != DTYPE_F32) {
        sum.bits += (uint64_t)to_integer(a) * (uint64_t)to_integer(b);
        return sum;
    }
    float x = to_single(a), y = to_single(b), z = to_single(sum);
    z = a.dtype == DTYPE_BF16 ? flushing_fma(flushed(x), flushed(y), flushed(z)) : fmaf(x, y, z);
    memcpy(&sum.bits, &z, sizeof z);
    return isnan(z) ? (Scalar){DTYPE_F32, 0x7fc00000} : sum;
}

static Scalar dot(const Shape *depth, const View *a, const View *b, Scalar sum, HostSums sums)
{
    Scalar even[2] = {{0}};
    bool waiting = false;
    FOR_EACH_INDEX (k, depth) {
        Scalar x = load(a, depth, k), y = load(b, depth, k);
        if (a->dtype == DTYPE_BF16 && !waiting) {
            even[0] = x, even[1] = y;
            waiting = true;
            continue;
        }
        sum = multiply_add(x, y, sum, sums);
        if (waiting)
            sum = multiply_add(even[0], even[1], sum, sums);
        waiting = false;
    }
    Scalar zero = {DTYPE_BF16, 0};
    return waiting ? multiply_add(even[0], even[1], multiply_add(zero, zero, sum, sums), sums)
                   : sum;
}

void reference_contract(const Shape *shape, const View *result, const View *a, const View *b,
                        bool accumulate, HostSums sums)
{
    Shape kept = only(false, shape, result), depth = only(true, shape, result);
    FOR_EACH_INDEX (index, &kept) {
        View x = *a, y = *b;
        x.data = view_at(a, strided_offset(a->strides, shape->rank, index));
        y.data = view_at(b, strided_offset(b->strides, shape->rank, index));
        Scalar start = accumulate ? load(result, shape, index) : (Scalar){result->dtype, 0};
        store(dot(&depth, &x, &y, start, sums), result, shape, index);
    }
}
