#include "ir/reference.h"
#include "support/index.h"

#include <inttypes.h>

enum { MAX_VIEWS = 1 + SCALAR_MAX_OPERANDS, TRANSPOSED_COLUMNS = 64 };

/* Works on one innermost row of each view; the result's comes first. */
typedef void RowFunction(ScalarOp op, int64_t count, const ScalarRow *rows);

static void for_each_row(RowFunction *function, ScalarOp op, Shape shape, View *views, int count)
{
    if (shape_elements(&shape) == 0)
        return;
    views_coalesce(&shape, views, count);
    int last = shape.rank - 1;
    int64_t index[MAX_RANK] = {0};
    do {
        ScalarRow rows[MAX_VIEWS];
        for (int v = 0; v < count; v++) {
            void *first = view_at(&views[v], strided_offset(views[v].strides, last, index));
            rows[v] = (ScalarRow){first, views[v].dtype, views[v].strides[last]};
        }
        function(op, shape.dims[last], rows);
    } while (shape_next(&shape, last, index));
}

static ScalarRow row_from(ScalarRow row, int64_t index)
{
    row.data = (char *)row.data + index * row.stride * dtype_size(row.dtype);
    return row;
}

static void map_row(ScalarOp op, int64_t count, const ScalarRow *rows)
{
    scalar_apply(op, count, rows[0], rows + 1);
}

void reference_map(ScalarOp op, const Shape *shape, const View *result, const View *operands)
{
    View views[MAX_VIEWS] = {*result};
    int count = scalar_op_info[op].operand_count;
    memcpy(views + 1, operands, (size_t)count * sizeof(View));
    int last = shape->rank - 1;
    bool transposes =
        op == SCALAR_COPY && last > 0 && operands->strides[last] > 1 && shape_elements(shape) > 0;
    if (!transposes) {
        for_each_row(map_row, op, *shape, views, 1 + count);
        return;
    }
    /* Each element of a row is on a line of its own, so only short rows find theirs still cached.
     */
    for (int64_t first = 0; first < shape->dims[last]; first += TRANSPOSED_COLUMNS) {
        Shape strip = *shape;
        View parts[] = {*result, *operands};
        strip.dims[last] = min_i64(TRANSPOSED_COLUMNS, shape->dims[last] - first);
        for (int v = 0; v < COUNT_OF(parts); v++)
            parts[v].data = view_at(&parts[v], first * parts[v].strides[last]);
        for_each_row(map_row, op, strip, parts, COUNT_OF(parts));
    }
}

void reference_fill(const Shape *shape, const View *result, Scalar value)
{
    reference_map(SCALAR_COPY, shape, result, &(View){&value.bits, value.dtype});
}

void reference_iota(const Shape *shape, const View *result, int64_t start, const int64_t *steps)
{
    int64_t index[MAX_RANK] = {0};
    for (int64_t left = shape_elements(shape); left > 0; left--) {
        int64_t value = start + strided_offset(steps, shape->rank, index);
        scalar_store(scalar_from_int(result->dtype, value), result->data,
                     strided_offset(result->strides, shape->rank, index));
        shape_next(shape, shape->rank, index);
    }
}

static void start_results(Shape shape, const View *result, Scalar identity)
{
    for (int d = 0; d < shape.rank; d++) {
        if (result->strides[d] == 0)
            shape.dims[d] = 1;
    }
    reference_fill(&shape, result, identity);
}

static void reduce_row(ScalarOp op, int64_t count, const ScalarRow *rows)
{
    int64_t step = rows[0].stride ? count : 1;
    for (int64_t i = 0; i < count; i += step)
        scalar_apply(op, step, rows[0], (ScalarRow[]){rows[0], row_from(rows[1], i)});
}

void reference_reduce(ScalarOp op, const Shape *shape, const View *result, const View *source,
                      bool accumulate)
{
    if (!accumulate)
        start_results(*shape, result, scalar_identity(op, result->dtype));
    for_each_row(reduce_row, op, *shape, (View[]){*result, *source}, 2);
}

typedef float UnalignedFloat __attribute__((aligned(1)));

static void contract_row_f32(ScalarOp op, int64_t count, const ScalarRow *rows)
{
    (void)op;
    UnalignedFloat *sums = rows[0].data;
    const UnalignedFloat *a = rows[1].data, *b = rows[2].data;
    if (rows[0].stride == 1 && rows[1].stride == 0 && rows[2].stride == 1) {
        float factor = *a;
        for (int64_t i = 0; i < count; i++)
            sums[i] += factor * b[i];
        return;
    }
    for (int64_t i = 0; i < count; i++)
        sums[i * rows[0].stride] += a[i * rows[1].stride] * b[i * rows[2].stride];
}

static void contract_row(ScalarOp op, int64_t count, const ScalarRow *rows)
{
    enum { CHUNK = 128 };
    uint64_t storage[2][CHUNK];
    ScalarRow wide[] = {{storage[0], rows[0].dtype, 1}, {storage[1], rows[0].dtype, 1}};
    for (int64_t i = 0; i < count; i += CHUNK) {
        int64_t part = min_i64(CHUNK, count - i);
        for (int v = 0; v < 2; v++)
            scalar_apply(SCALAR_CAST, part, wide[v], (ScalarRow[]){row_from(rows[1 + v], i)});
        scalar_apply(SCALAR_MUL, part, wide[0], wide);
        reduce_row(op, part, (ScalarRow[]){row_from(rows[0], i), wide[0]});
    }
}

void reference_contract(const Shape *shape, const View *result, const View *a, const View *b,
                        bool accumulate)
{
    if (!accumulate)
        start_results(*shape, result, (Scalar){result->dtype, 0});
    RowFunction *function = dtype_reads_as_f32(a->dtype) ? contract_row_f32 : contract_row;
    for_each_row(function, SCALAR_ADD, *shape, (View[]){*result, *a, *b}, 3);
    /* Which NaN a host's arithmetic gives is its own affair; adding zero makes it canonical. */
    Shape results = *shape;
    for (int d = 0; d < results.rank; d++)
        results.dims[d] = result->strides[d] ? results.dims[d] : 1;
    uint64_t zero = 0;
    reference_map(SCALAR_ADD, &results, result, (View[]){*result, {&zero, result->dtype}});
}

/* Reads an index, and counts a negative one back from the limit. */
static bool read_index(const View *indices, int rank, const int64_t *index, int64_t limit,
                       int64_t *at, Error *error)
{
    *at = scalar_to_int(
        scalar_load(indices->dtype, indices->data, strided_offset(indices->strides, rank, index)));
    if (*at < -limit || *at >= limit)
        return error_set(error, ERROR_EXECUTION, "%s", index_message(*at, limit).text);
    *at += *at < 0 ? limit : 0;
    return true;
}

static void copy_element(const View *result, const View *source, int rank, const int64_t *index,
                         int64_t shift)
{
    scalar_store(scalar_load(source->dtype, source->data,
                             strided_offset(source->strides, rank, index) + shift),
                 result->data, strided_offset(result->strides, rank, index));
}

bool reference_gather(const Shape *shape, const View *result, const View *source,
                      const View *indices, int64_t step, int64_t limit, Error *error)
{
    int64_t index[MAX_RANK] = {0}, at;
    for (int64_t left = shape_elements(shape); left > 0; left--) {
        if (!read_index(indices, shape->rank, index, limit, &at, error))
            return false;
        copy_element(result, source, shape->rank, index, at * step);
        shape_next(shape, shape->rank, index);
    }
    return true;
}

bool reference_scatter(ScalarOp op, const Shape *shape, const View *result, const View *source,
                       const View *indices, int64_t step, int64_t limit, Error *error)
{
    int64_t index[MAX_RANK] = {0}, at;
    for (int64_t left = shape_elements(shape); left > 0; left--) {
        if (!read_index(indices, shape->rank, index, limit, &at, error))
            return false;
        ScalarRow rows[] = {
            {view_at(result, strided_offset(result->strides, shape->rank, index) + at * step),
             result->dtype},
            {view_at(source, strided_offset(source->strides, shape->rank, index)), source->dtype}};
        scalar_apply(op, 1, rows[0], op == SCALAR_COPY ? rows + 1 : rows);
        shape_next(shape, shape->rank, index);
    }
    return true;
}

bool reference_pick(const Shape *shape, const View *result, const View *table, const View *indices,
                    int64_t first, int64_t limit, Error *error)
{
    int last = shape->rank - 1;
    int64_t index[MAX_RANK] = {0}, at;
    do {
        if (!read_index(indices, last, index, limit, &at, error))
            return false;
        if (at >= first && at - first < shape->dims[last])
            copy_element(result, table, last, index, (at - first) * table->strides[last]);
    } while (shape_next(shape, last, index));
    return true;
}
