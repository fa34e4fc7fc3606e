/* The single-threaded kernels, of which there is one table for each instruction set.
 *
 * The files in kernels/ are compiled once for each, with SIMD_LEVEL naming it. The rest of this
 * directory is compiled for the baseline, and cuts loop nests into the pieces described here. */
#ifndef KILN_RUNTIME_HOST_KERNELS_H
#define KILN_RUNTIME_HOST_KERNELS_H

#include "support/scalar.h"

enum {
    CACHE_LINE = 64,
    STRIP_ROWS = 6,
    MAX_LANES = 16,
    MAX_PACKED_COLUMNS = 1024,
    FOLD_PARTIALS = 16, /* fixed by the definition of host_reduce */
};

/* A two-dimensional view. Strides are in elements. */
typedef struct {
    char *data;
    DType dtype;
    int64_t row_stride, stride;
} Plane;

static inline char *plane_at(const Plane *plane, int64_t row, int64_t column)
{
    int64_t offset = row * plane->row_stride + column * plane->stride;
    return plane->data + offset * dtype_size(plane->dtype);
}

static inline ScalarRow plane_row(const Plane *plane, int64_t row)
{
    return (ScalarRow){plane_at(plane, row, 0), plane->dtype, plane->stride};
}

/* Rows are worked in order, so one may read what an earlier one wrote. */
typedef struct {
    int64_t rows, columns;
    Plane planes[1 + SCALAR_MAX_OPERANDS]; /* the result, then the operands */
} Block;

static inline bool offsets_are_dense(const int64_t *offsets, int64_t count, int64_t size)
{
    int64_t difference = 0;
    for (int64_t i = 1; i < count; i++)
        difference |= offsets[i] - offsets[i - 1] - size;
    return difference == 0;
}

/* Widens a matrix of elements of at most four bytes to f32 or i32. Element (r, c) comes from
 * `source` + row_offsets[r] + column_offsets[c] bytes. With w as the table's `panel_width`, it goes
 * to packed[r * row_step + c / w * panel_step + c % w]. Zeros fill each row's last vector. */
typedef struct {
    const char *source;
    DType dtype;
    int64_t rows, columns;
    const int64_t *row_offsets, *column_offsets;
    float *packed;
    int64_t row_step, panel_step;
} Packing;

typedef enum {
    SUM_FLOAT,
    /* These flush denormals, and add +0 before the last step of an odd depth. */
    SUM_BF16, /* where Kernels.pack found no tiny operand */
    SUM_BF16_FLUSHING,
    SUM_INTEGER,
} SumKind;

/* A few rows of a contraction: results[r][c] += a(r, k) * b(k, c) in ascending k, on dense rows of
 * f32 or i32. a(r, k) is at a_rows[r] + a_offsets[k] bytes. `b` is packed in panels of `depth`
 * rows. Entries beyond `rows` repeat the last row. */
typedef struct {
    int rows;
    int64_t depth, columns;
    char *results[STRIP_ROWS];
    const char *a_rows[STRIP_ROWS];
    const int64_t *a_offsets;
    const float *b;
    SumKind sum;
    bool accumulate;
    /* If set, a(r, k) is the first of a dense row of `a_dtype`, with an element for each column,
     * as in a depthwise convolution. Otherwise it is one f32 or i32. */
    bool depthwise;
    DType a_dtype;
} Strip;

typedef struct {
    int lanes, panel_width;
    void (*copy)(const Block *block);
    /* These two return false, having done nothing, for what they have no kernel for. `fold`
     * reduces each row of the second operand into the result's one column. */
    bool (*map)(ScalarOp op, const Block *block);
    bool (*fold)(ScalarOp op, const Block *block);
    /* Returns whether a bf16 element is tiny enough to lead to a denormal sum. A level that
     * flushes in hardware need not look. */
    bool (*pack)(const Packing *packing);
    void (*multiply)(const Strip *strip);
    const struct WarpKernels *warps; /* in warps.h */
} Kernels;

extern const Kernels kernels_scalar, kernels_neon, kernels_avx2, kernels_avx512;

#endif
