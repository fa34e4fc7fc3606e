/* Packs an operand of a contraction into panels of 32-bit lanes, whatever its layout and type. */
#include "runtime/host/kernels/lanes.h"

/* Rows that are packed together, so that each panel is written a few cache lines at a time. */
enum { ROW_GROUP = 4, PREFETCH_ROWS = 2 * ROW_GROUP };

ALWAYS_INLINE float *packed_at(const Packing *p, int64_t row, int64_t column)
{
    return p->packed + row * p->row_step +
           (int64_t)((uint64_t)column / PANEL_WIDTH) * p->panel_step +
           (uint64_t)column % PANEL_WIDTH;
}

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
                if (dtype == DTYPE_BF16)
                    tiny |= lanes_tiny(value);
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

bool SIMD_NAME(kernel_pack)(const Packing *packing)
{
    if (dtype_size(packing->dtype) == 4) {
        pack_words(packing);
        return false;
    }
    if (packing->dtype == DTYPE_BF16)
        return pack_vectors(DTYPE_BF16, packing, 0, 0);
    return pack_vectors(packing->dtype, packing, 0, 0);
}
