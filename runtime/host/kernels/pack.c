/* Packs an operand of a contraction into panels of 32-bit lanes, whatever its layout and type. */
#include "runtime/host/kernels/lanes.h"

/* Rows that are packed together, so that each panel is written a few cache lines at a time. */
enum { ROW_GROUP = 4, PREFETCH_ROWS = 2 * ROW_GROUP };

ALWAYS_INLINE Vec gather_lanes(DType dtype, const char *row, const int64_t *offsets, int64_t count)
{
    char elements[VEC_BYTES] = {0};
    int64_t size = element_size(dtype);
    for (int64_t i = 0; i < count; i++) {
        if (size == 4)
            memcpy(elements + i * 4, row + offsets[i], 4);
        else if (size == 2)
            memcpy(elements + i * 2, row + offsets[i], 2);
        else
            elements[i] = row[offsets[i]];
    }
    return load_lanes(dtype, elements);
}

ALWAYS_INLINE VecInt find_tiny(DType dtype, Vec value)
{
    return dtype == DTYPE_BF16 && !HAS_FLUSHING_MODE ? lanes_tiny(value) : (VecInt){0};
}

/* Packs the rows from `first_row` and the columns from `first_column`, a multiple of VEC_LANES. */
ALWAYS_INLINE bool pack_vectors(DType dtype, const Packing *packing, int64_t first_row,
                                int64_t first_column)
{
    const Packing p = *packing;
    bool dense[MAX_PACKED_COLUMNS / VEC_LANES];
    for (int64_t c = first_column; c < p.columns; c += VEC_LANES)
        dense[c / VEC_LANES] = offsets_are_dense(
            &p.column_offsets[c], min_i64(VEC_LANES, p.columns - c), element_size(dtype));
    VecInt tiny = {0};
    for (int64_t group = first_row; group < p.rows; group += ROW_GROUP) {
        int64_t end = min_i64(group + ROW_GROUP, p.rows);
        int64_t ahead =
            p.row_offsets[min_i64(group + PREFETCH_ROWS, p.rows - 1)] - p.row_offsets[group];
        for (int64_t c = first_column; c < p.columns; c += VEC_LANES) {
            int64_t count = min_i64(VEC_LANES, p.columns - c), offset = p.column_offsets[c];
            for (int64_t r = group; r < end; r++) {
                const char *row = p.source + p.row_offsets[r];
                prefetch(row + offset, ahead);
                Vec value = dense[c / VEC_LANES]
                                ? load_some_lanes(dtype, row + offset, count)
                                : gather_lanes(dtype, row, &p.column_offsets[c], count);
                tiny |= find_tiny(dtype, value);
                vec_store(packed_at(&p, r, c), value);
            }
        }
    }
    return vec_any(tiny);
}

/* The usual case: whole panels of 32-bit elements, from dense rows. */
static void pack_dense_panels(const Packing *packing, int64_t columns)
{
    const Packing p = *packing;
    const char *source = p.source + p.column_offsets[0];
    for (int64_t r = 0; r < p.rows; r++) {
        const char *from = source + p.row_offsets[r];
        int64_t ahead = p.row_offsets[min_i64(r + PREFETCH_ROWS, p.rows - 1)] - p.row_offsets[r];
        float *to = p.packed + r * p.row_step;
        for (const char *end = from + columns * 4; from < end; from += PANEL_WIDTH * 4) {
            UNROLLED
            for (int v = 0; v < TILE_VECTORS; v++) {
                if (v * VEC_BYTES % CACHE_LINE == 0)
                    prefetch(from + v * VEC_BYTES, ahead);
                vec_store(to + v * VEC_LANES, vec_load(from + v * VEC_BYTES));
            }
            to += p.panel_step;
        }
    }
}

/* 32-bit elements from dense columns, for multiples of four rows and columns. A square of a cache
 * line's side is finished at a time, so that neither side comes back to a line. */
static void pack_transposed(const Packing *packing, int64_t rows, int64_t columns)
{
    enum { SIDE = CACHE_LINE / 4 };
    const Packing p = *packing;
    for (int64_t left = 0; left < columns; left += SIDE) {
        for (int64_t top = 0; top < rows; top += SIDE) {
            for (int64_t c = left; c < min_i64(left + SIDE, columns); c += 4) {
                const char *from[4];
                UNROLLED
                for (int i = 0; i < 4; i++) {
                    from[i] = p.source + (p.row_offsets[top] + p.column_offsets[c + i]);
                    prefetch(from[i], 2 * CACHE_LINE);
                }
                float *to = packed_at(&p, top, c);
                for (int64_t r = 0; r < min_i64(SIDE, rows - top); r += 4)
                    transpose_quads((char *)(to + r * p.row_step), p.row_step * 4, from, r * 4);
            }
        }
    }
}

static void pack_words(const Packing *p)
{
    int64_t rows = p->rows, columns = 0; /* that a fast path has packed */
    if (offsets_are_dense(p->column_offsets, p->columns, 4)) {
        columns = p->columns & -PANEL_WIDTH;
        if (columns)
            pack_dense_panels(p, columns);
    } else if (offsets_are_dense(p->row_offsets, p->rows, 4)) {
        rows = p->rows & -4;
        columns = p->columns & -VEC_LANES;
        pack_transposed(p, rows, columns);
    }
    if (columns < p->columns)
        pack_vectors(DTYPE_F32, p, 0, columns);
    if (rows < p->rows)
        pack_vectors(DTYPE_F32, p, rows, 0);
}

/* The number of columns, in whole vectors, from `first` on that are adjacent elements. */
static int64_t dense_run(const Packing *p, int64_t first, int64_t size)
{
    const int64_t *offsets = p->column_offsets + first;
    int64_t count = 0;
    for (; first + count + VEC_LANES <= p->columns; count += VEC_LANES) {
        int64_t difference = 0;
        for (int64_t i = 0; i < VEC_LANES; i++)
            difference |= offsets[count + i] - offsets[0] - size * (count + i);
        if (difference)
            break;
    }
    return count;
}

ALWAYS_INLINE VecInt pack_dense_narrow(DType dtype, const Packing *packing, int64_t first,
                                       int64_t end)
{
    const Packing p = *packing;
    VecInt tiny = {0};
    for (int64_t r = 0; r < p.rows; r++) {
        const char *from = p.source + (p.row_offsets[r] + p.column_offsets[first]);
        int64_t ahead = p.row_offsets[min_i64(r + PREFETCH_ROWS, p.rows - 1)] - p.row_offsets[r];
        for (int64_t c = first; c < end; c += VEC_LANES, from += VEC_LANES * element_size(dtype)) {
            Vec value = load_lanes(dtype, from);
            prefetch(from, ahead);
            tiny |= find_tiny(dtype, value);
            vec_store(packed_at(&p, r, c), value);
        }
    }
    return tiny;
}

/* Whether the first `rows` are adjacent elements, once their numbers are xored with `flip`:
 * the pairs of bf16 come swapped. */
static bool rows_are_dense(const Packing *p, int64_t rows, int64_t size, int flip)
{
    int64_t difference = 0;
    for (int64_t r = 0; r < rows; r++)
        difference |= p->row_offsets[r ^ flip] - p->row_offsets[flip] - size * r;
    return difference == 0;
}

/* For whole vectors of rows, and a multiple of four columns. */
ALWAYS_INLINE VecInt pack_transposed_narrow(DType dtype, const Packing *packing, int64_t rows,
                                            int64_t columns, int flip)
{
    const Packing p = *packing;
    VecInt tiny = {0};
    for (int64_t c = 0; c < columns; c += 4) {
        for (int64_t top = 0; top < rows; top += VEC_LANES) {
            Vec wide[4];
            float square[4][4];
            UNROLLED
            for (int i = 0; i < 4; i++) {
                int64_t offset = p.row_offsets[top + flip] + p.column_offsets[c + i];
                wide[i] = load_lanes(dtype, p.source + offset);
                tiny |= find_tiny(dtype, wide[i]);
            }
            const char *from[] = {(char *)&wide[0], (char *)&wide[1], (char *)&wide[2],
                                  (char *)&wide[3]};
            UNROLLED
            for (int r = 0; r < VEC_LANES; r += 4) {
                transpose_quads((char *)square, sizeof square[0], from, r * 4);
                UNROLLED
                for (int i = 0; i < 4; i++)
                    memcpy(packed_at(&p, top + r + (i ^ flip), c), square[i], sizeof square[i]);
            }
        }
    }
    return tiny;
}

/* The fast paths take what they can from the left, or from the top left. */
LOOP_TEMPLATE bool pack_narrow(DType dtype, const Packing *p)
{
    int64_t rows = p->rows, columns = 0, whole_rows = p->rows & -VEC_LANES;
    VecInt tiny = {0};
    for (int64_t run; (run = dense_run(p, columns, element_size(dtype))) > 0; columns += run)
        tiny |= pack_dense_narrow(dtype, p, columns, columns + run);
    int flip = whole_rows && p->row_offsets[0] > p->row_offsets[1];
    if (!columns && whole_rows && rows_are_dense(p, whole_rows, element_size(dtype), flip)) {
        rows = whole_rows;
        columns = p->columns & -VEC_LANES;
        tiny |= pack_transposed_narrow(dtype, p, rows, columns, flip);
    }
    bool is_tiny = vec_any(tiny);
    if (columns < p->columns)
        is_tiny |= pack_vectors(dtype, p, 0, columns);
    if (rows < p->rows && columns)
        is_tiny |= pack_vectors(dtype, p, rows, 0);
    return is_tiny;
}

bool SIMD_NAME(kernel_pack)(const Packing *packing)
{
    if (dtype_size(packing->dtype) == 4) {
        pack_words(packing);
        return false;
    }
    if (packing->dtype == DTYPE_BF16)
        return pack_narrow(DTYPE_BF16, packing);
    if (packing->dtype == DTYPE_F16)
        return pack_narrow(DTYPE_F16, packing);
    if (packing->dtype == DTYPE_F8E4M3FN)
        return pack_narrow(DTYPE_F8E4M3FN, packing);
    if (packing->dtype == DTYPE_F8E5M2)
        return pack_narrow(DTYPE_F8E5M2, packing);
    return pack_narrow(packing->dtype, packing);
}
