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
    MAX_PACKED_DEPTH = 1024, /* of a sum of groups, in elements */
    FOLD_PARTIALS = 16,      /* fixed by the definition of host_reduce */
};

/* Whether `dtype` is an integer with arithmetic, all of whose values an i32 has. */
static inline bool lanes_hold_integer(DType dtype)
{
    return dtype == DTYPE_I32 || dtype == DTYPE_I8 || dtype == DTYPE_U8 || dtype == DTYPE_I16 ||
           dtype == DTYPE_U16;
}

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

/* Cuts offsets into runs of adjacent elements, and gives the index at which each ends. */
static inline void offsets_find_runs(const int64_t *offsets, int64_t count, int64_t size,
                                     int32_t *ends)
{
    for (int32_t i = 1; i <= count; i++)
        if (i == count || offsets[i] - offsets[i - 1] != size)
            *ends++ = i;
}

typedef enum {
    SUM_FLOAT,
    /* These flush denormals, and add +0 before the last step of an odd depth. */
    SUM_BF16, /* where Kernels.pack found no tiny operand */
    SUM_BF16_FLUSHING,
    SUM_INTEGER,
    SUM_SATURATING, /* of integers of at most 16 bits */
    /* In the sums of groups, a lane holds several elements along K, and a step adds all of their
     * products. All but the first need an extension of the level. */
    SUM_PAIRS, /* of i16, or of bytes widened to that */
    SUM_FUSED_PAIRS,
    SUM_BF16_PAIRS,
    SUM_SIGNED_QUADS, /* of bytes, named for those of `b` */
    SUM_UNSIGNED_QUADS,
    SUM_KIND_COUNT
} SumKind;

/* The elements in a lane. */
static inline int sum_group(SumKind sum)
{
    return sum < SUM_PAIRS ? 1 : sum < SUM_SIGNED_QUADS ? 2 : 4;
}

/* Widens a matrix of elements of at most four bytes to f32 or i32. Element (r, c) comes from
 * `source` + row_offsets[r] + column_offsets[c] bytes. With w as the table's `panel_width`, it goes
 * to packed[r * row_step + c / w * panel_step + c % w]. Zeros fill each row's last vector.
 *
 * For a sum of groups, the columns of `a` and the rows of `b` go into lanes by groups, of which
 * zeros fill the last. Each row of `a` is dense, and ends with that lane. */
typedef struct {
    const char *source;
    DType dtype;
    int64_t rows, columns;
    const int64_t *row_offsets, *column_offsets;
    float *packed;
    int64_t row_step, panel_step;
    /* Only for a sum of groups. */
    SumKind sum;
    const int32_t *run_ends; /* of the offsets along K */
    DType a_dtype;
    int32_t *starts; /* packing `b` writes what a sum of quads must add to each column */
} Packing;

enum { FETCH_STEPS = 32 };

/* Rows that a contraction brings into the cache, a few lines in each FETCH_STEPS along K. */
typedef struct {
    const char *row;
    int64_t done_bytes, row_bytes, step_bytes;
    int64_t lines_left, lines_a_turn;
} Fetch;

/* A few rows of a contraction: results[r][c] += a(r, k) * b(k, c) in ascending k, on dense rows of
 * f32 or i32. a(r, k) is at a_rows[r] + a_offsets[k] bytes. `b` is packed in panels of `depth`
 * rows. Entries beyond `rows` repeat the last row. For a sum of groups, k counts those. */
typedef struct {
    int rows;
    int64_t depth, columns;
    char *results[STRIP_ROWS];
    const char *a_rows[STRIP_ROWS];
    const int64_t *a_offsets;
    const float *b;
    const int32_t *starts; /* as in Packing */
    SumKind sum;
    int32_t ceiling; /* of a saturating sum, whose floor is the complement */
    bool accumulate;
    /* If set, a(r, k) is the first of a dense row of `a_dtype`, with an element for each column,
     * as in a depthwise convolution. Otherwise it is one f32 or i32. */
    bool depthwise;
    DType a_dtype;
    Fetch *fetch;
} Strip;

/* result[c] += a[k] * b[k][c] in ascending k, in f32. The steps along k are in bytes, and the rows
 * of `b` and the result are dense. */
typedef struct {
    char *result;
    const char *a, *b;
    int64_t depth, columns, a_step, b_step;
    bool accumulate;
} RowProduct;

/* result[i] = table[indices[i] * step], for dense i32 indices and dense elements of `size` bytes.
 * A negative index counts back from `limit`, which is positive. */
typedef struct {
    char *result;
    const char *table, *indices;
    int64_t count, size, step;
    int32_t limit;
} LookUp;

struct Decoding; /* in decode.h */

typedef struct {
    int lanes, panel_width;
    void (*copy)(const Block *block);
    /* These two return false, having done nothing, for what they have no kernel for. `fold`
     * reduces each row of the second operand into the result's one column. */
    bool (*map)(ScalarOp op, const Block *block);
    bool (*fold)(ScalarOp op, const Block *block);
    /* Returns how many elements it did. It stops somewhere before an index that is out of range. */
    int64_t (*look_up)(const LookUp *row);
    /* Returns whether a bf16 element is tiny enough to lead to a denormal sum. A level that
     * flushes in hardware need not look. */
    bool (*pack)(const Packing *packing);
    void (*pack_a_groups)(const Packing *packing);
    void (*pack_b_groups)(const Packing *packing);
    void (*multiply)(const Strip *strip);
    void (*multiply_row)(const RowProduct *product);
    void (*decode)(const struct Decoding *decoding);
    const struct WarpKernels *warps; /* in warps.h */
} Kernels;

extern const Kernels kernels_scalar, kernels_neon, kernels_avx2, kernels_avx512;

#endif
