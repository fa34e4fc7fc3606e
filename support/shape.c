#include "support/shape.h"

#include <inttypes.h>

bool shape_is_valid(const Shape *shape)
{
    if (shape->rank < 0 || shape->rank > MAX_RANK)
        return false;
    int64_t product = 1;
    for (int d = 0; d < shape->rank; d++) {
        int64_t size = max_i64(shape->dims[d], 1);
        if (shape->dims[d] < 0 || size > MAX_ELEMENTS / product)
            return false;
        product *= size;
    }
    return true;
}

int64_t shape_elements(const Shape *shape)
{
    int64_t product = 1;
    for (int d = 0; d < shape->rank; d++)
        product *= shape->dims[d];
    return product;
}

bool shape_equal(const Shape *a, const Shape *b)
{
    return a->rank == b->rank && memcmp(a->dims, b->dims, (size_t)a->rank * sizeof(int64_t)) == 0;
}

void shape_strides(const Shape *shape, int64_t *strides)
{
    int64_t stride = 1;
    for (int d = shape->rank - 1; d >= 0; d--) {
        strides[d] = stride;
        stride *= shape->dims[d];
    }
}

bool shape_next(const Shape *shape, int rank, int64_t *index)
{
    for (int d = rank - 1; d >= 0; d--) {
        if (++index[d] < shape->dims[d])
            return true;
        index[d] = 0;
    }
    return false;
}

void shape_print(Text *text, const Shape *shape)
{
    text_add(text, "[");
    for (int d = 0; d < shape->rank; d++)
        text_format(text, "%s%" PRId64, d ? "," : "", shape->dims[d]);
    text_add(text, "]");
}

View tensor_view(const Tensor *tensor)
{
    View view = {.data = tensor->data, .dtype = tensor->dtype};
    shape_strides(&tensor->shape, view.strides);
    return view;
}

void views_coalesce(Shape *shape, View *views, int count)
{
    int rank = 0;
    for (int d = 0; d < shape->rank; d++) {
        int64_t size = shape->dims[d];
        if (size == 1)
            continue;
        bool joins = rank > 0;
        for (int v = 0; v < count && joins; v++)
            joins = views[v].strides[rank - 1] == views[v].strides[d] * size;
        if (joins)
            shape->dims[rank - 1] *= size;
        else
            shape->dims[rank++] = size;
        for (int v = 0; v < count; v++)
            views[v].strides[rank - 1] = views[v].strides[d];
    }
    if (rank == 0) {
        shape->dims[rank++] = 1;
        for (int v = 0; v < count; v++)
            views[v].strides[0] = 0;
    }
    shape->rank = rank;
}
