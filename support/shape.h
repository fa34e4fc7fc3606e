/* Shapes, dense tensors, and strided views of memory. */
#ifndef KILN_SUPPORT_SHAPE_H
#define KILN_SUPPORT_SHAPE_H

#include "support/dtype.h"

/* The most dimensions of a tensor, of a kernel's loop nest and of an instruction. */
enum { MAX_RANK = 16 };

/* The most elements of one tensor. Sizes in bytes then stay far from overflow. */
#define MAX_ELEMENTS ((int64_t)1 << 40)

typedef struct {
    int rank;
    int64_t dims[MAX_RANK];
} Shape;

/* SHAPE(2, 3) is a shape of rank 2; (Shape){0} is that of a scalar. */
#define SHAPE(...) ((Shape){COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

/* Whether the rank is in range, no size is negative, and the non-zero sizes multiply to at most
 * MAX_ELEMENTS. The functions below assume so. */
bool shape_is_valid(const Shape *shape);
int64_t shape_elements(const Shape *shape);
bool shape_equal(const Shape *a, const Shape *b);
/* Row-major strides, in elements. */
void shape_strides(const Shape *shape, int64_t *strides);
/* Steps `index` through the first `rank` dimensions in row-major order; false after the last. */
bool shape_next(const Shape *shape, int rank, int64_t *index);
/* Prints as [1,3,224,224]. */
void shape_print(Text *text, const Shape *shape);

/* A row-major array. The data is borrowed and may be unaligned. */
typedef struct {
    DType dtype;
    Shape shape;
    void *data;
} Tensor;

static inline int64_t tensor_bytes(const Tensor *tensor)
{
    return shape_elements(&tensor->shape) * dtype_size(tensor->dtype);
}

/* An operand of a loop nest whose shape is given beside it: the element for an index lies
 * sum(index[d] * strides[d]) elements from `data`. Strides may be zero or negative. */
typedef struct {
    void *data;
    DType dtype;
    int64_t strides[MAX_RANK];
} View;

View tensor_view(const Tensor *tensor);

static inline int64_t strided_offset(const int64_t *strides, int rank, const int64_t *index)
{
    int64_t offset = 0;
    for (int d = 0; d < rank; d++)
        offset += index[d] * strides[d];
    return offset;
}

static inline void *view_at(const View *view, int64_t offset)
{
    return (char *)view->data + offset * dtype_size(view->dtype);
}

/* Rewrites a non-empty loop nest over `count` views into one that visits the same elements in the
 * same order with the fewest dimensions, and at least one. */
void views_coalesce(Shape *shape, View *views, int count);

/* What a dimension of a contraction `result += a * b` is, told from its three strides. */
typedef enum { ROLE_BATCH, ROLE_M, ROLE_N, ROLE_K, ROLE_COUNT } ContractionRole;

static inline ContractionRole contraction_role(int64_t result, int64_t a, int64_t b)
{
    if (result == 0)
        return ROLE_K;
    if (b == 0)
        return ROLE_M;
    return a == 0 ? ROLE_N : ROLE_BATCH;
}

#endif
