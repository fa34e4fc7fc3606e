/* Folds rows of f32 in the order that host_reduce defines. The sixteen partials are one, two or
 * four vectors. Integers give the same result in any order. */
#include "runtime/host/kernels/integer_lanes.h"

enum { FOLD_VECTORS = FOLD_PARTIALS / VEC_LANES };

/* Up to FOLD_PARTIALS elements, `stride` apart. Folding the identity that follows them changes no
 * partial: a sum that starts from +0 is never -0. */
ALWAYS_INLINE void load_group(Vec *group, const char *data, int64_t stride, int64_t count,
                              float identity)
{
    float elements[FOLD_PARTIALS];
    for (int i = 0; i < FOLD_PARTIALS; i++)
        elements[i] = identity;
    for (int64_t i = 0; i < count; i++)
        memcpy(&elements[i], data + i * stride * 4, sizeof(float));
    memcpy(group, elements, sizeof elements);
}

/* The result is in the first lane. */
ALWAYS_INLINE Vec fold_partials(ScalarOp op, Vec *partials)
{
    UNROLLED
    for (int width = FOLD_VECTORS / 2; width > 0; width /= 2)
        for (int v = 0; v < width; v++)
            partials[v] = vec_apply(op, partials[v], partials[v + width]);
    Vec total = partials[0];
    UNROLLED
    for (int width = VEC_LANES / 2; width > 0; width /= 2) {
        Vec upper = total;
        UNROLLED
        for (int i = 0; i < width; i++)
            upper[i] = total[i + width];
        total = vec_apply(op, total, upper);
    }
    return total;
}

ALWAYS_INLINE Vec fold_elements(ScalarOp op, const char *data, int64_t stride, int64_t count,
                                float identity)
{
    Vec partials[FOLD_VECTORS], group[FOLD_VECTORS];
    UNROLLED
    for (int v = 0; v < FOLD_VECTORS; v++)
        partials[v] = vec_splat(identity);
    int64_t i = 0;
    for (; stride == 1 && i + FOLD_PARTIALS <= count; i += FOLD_PARTIALS) {
        UNROLLED
        for (int v = 0; v < FOLD_VECTORS; v++)
            partials[v] = vec_apply(op, partials[v], vec_load(data + i * 4 + v * VEC_BYTES));
    }
    for (; i < count; i += FOLD_PARTIALS) {
        load_group(group, data + i * stride * 4, stride, min_i64(count - i, FOLD_PARTIALS),
                   identity);
        UNROLLED
        for (int v = 0; v < FOLD_VECTORS; v++)
            partials[v] = vec_apply(op, partials[v], group[v]);
    }
    return fold_partials(op, partials);
}

ALWAYS_INLINE void fold_rows(ScalarOp op, const Block *block, float identity)
{
    const Plane *source = &block->planes[2];
    for (int64_t row = 0; row < block->rows; row++) {
        Vec total =
            fold_elements(op, plane_at(source, row, 0), source->stride, block->columns, identity);
        char *result = plane_at(&block->planes[0], row, 0);
        float value = vec_canonical(vec_apply(op, vec_broadcast(result), total))[0];
        memcpy(result, &value, sizeof value);
    }
}

ALWAYS_INLINE VecBits fold_two(ScalarOp op, VecBits a, Vec b)
{
    return compute_integer(op, true, a, (VecBits)b, a);
}

/* The rows are dense. */
ALWAYS_INLINE void fold_integer_rows(ScalarOp op, DType dtype, const Block *block, int32_t identity)
{
    const int64_t size = element_size(dtype), whole = block->columns & -VEC_LANES;
    const int64_t rest = block->columns - whole;
    const Vec nothing = vec_from_bits((uint32_t)identity);
    for (int64_t row = 0; row < block->rows; row++) {
        const char *data = plane_at(&block->planes[2], row, 0);
        char *result = plane_at(&block->planes[0], row, 0);
        VecBits total =
            (VecBits)vec_select(lanes_below(1), load_some_lanes(dtype, result, 1), nothing);
        for (int64_t i = 0; i < whole; i += VEC_LANES)
            total = fold_two(op, total, load_lanes(dtype, data + i * size));
        if (rest) {
            Vec end = load_some_lanes(dtype, data + whole * size, rest);
            total = fold_two(op, total, vec_select(lanes_below(rest), end, nothing));
        }
        UNROLLED
        for (int width = VEC_LANES / 2; width > 0; width /= 2)
            total = fold_two(op, total, permute((Vec)total, lane_numbers() ^ width));
        memcpy(result, &total, (size_t)size);
    }
}

ALWAYS_INLINE bool fold_integers(ScalarOp op, DType dtype, const Block *block)
{
    switch (op) {
    case SCALAR_ADD: fold_integer_rows(SCALAR_ADD, dtype, block, 0); return true;
    case SCALAR_MAX: fold_integer_rows(SCALAR_MAX, dtype, block, INT32_MIN); return true;
    case SCALAR_MIN: fold_integer_rows(SCALAR_MIN, dtype, block, INT32_MAX); return true;
    default: return false;
    }
}

static void sum_long_rows(const Block *block)
{
    const Plane source = block->planes[2];
    for (int64_t row = 0; row < block->rows; row++) {
        char *result = plane_at(&block->planes[0], row, 0);
        const char *data = plane_at(&source, row, 0);
        uint64_t total, term;
        memcpy(&total, result, sizeof total);
        for (int64_t i = 0; i < block->columns; i++) {
            memcpy(&term, data + i * source.stride * 8, sizeof term);
            total += term;
        }
        memcpy(result, &total, sizeof total);
    }
}

bool SIMD_NAME(kernel_fold)(ScalarOp op, const Block *block)
{
    DType dtype = block->planes[0].dtype;
    if (lanes_hold_integer(dtype) && block->planes[2].stride == 1)
        return dtype == DTYPE_I32 ? fold_integers(op, DTYPE_I32, block)
                                  : fold_integers(op, dtype, block);
    if (op == SCALAR_ADD && (dtype == DTYPE_I64 || dtype == DTYPE_U64)) {
        sum_long_rows(block);
        return true;
    }
    if (dtype != DTYPE_F32)
        return false;
    switch (op) {
    case SCALAR_ADD: fold_rows(SCALAR_ADD, block, 0); return true;
    case SCALAR_MUL: fold_rows(SCALAR_MUL, block, 1); return true;
    case SCALAR_MAX: fold_rows(SCALAR_MAX, block, -INFINITY); return true;
    case SCALAR_MIN: fold_rows(SCALAR_MIN, block, INFINITY); return true;
    default: return false;
    }
}
