/* The conversions of vector_convert.h on a block. Rows that are short or not dense are staged, many
 * at a time, as one dense row. */
#include "runtime/host/kernels/lanes.h"

enum { STAGED = 1024 };

static void convert_staged(const Conversion *conversion, const Block *block, int64_t row,
                           int64_t column, int64_t rows, int64_t columns)
{
    uint32_t dense[2][STAGED];
    Plane homes[2], stages[2];
    for (int i = 0; i < 2; i++) {
        homes[i] = block->planes[i];
        homes[i].data = plane_at(&homes[i], row, column);
        stages[i] = (Plane){(char *)dense[i], homes[i].dtype, columns, 1};
    }
    vec_store(dense[1], (Vec){0});
    SIMD_NAME(kernel_copy)(&(Block){rows, columns, {stages[1], homes[1]}});
    vec_convert_row(conversion, max_i64(rows * columns, VEC_LANES), dense[0], dense[1]);
    SIMD_NAME(kernel_copy)(&(Block){rows, columns, {homes[0], stages[0]}});
}

bool SIMD_NAME(kernel_convert)(ScalarOp op, const Block *block)
{
    const Plane *to = &block->planes[0], *from = &block->planes[1];
    Conversion conversion;
    if (!conversion_plan(&conversion, op, to->dtype, from->dtype))
        return false;
    if (to->stride == 1 && from->stride == 1 && block->columns >= VEC_LANES) {
        vec_convert_rows(&conversion,
                         &(ConvertedRows){to->data, from->data, block->columns, block->rows,
                                          to->row_stride * dtype_size(to->dtype),
                                          from->row_stride * dtype_size(from->dtype)});
        return true;
    }
    int64_t columns = min_i64(block->columns, STAGED), rows = STAGED / columns;
    for (int64_t row = 0; row < block->rows; row += rows)
        for (int64_t column = 0; column < block->columns; column += columns)
            convert_staged(&conversion, block, row, column, min_i64(rows, block->rows - row),
                           min_i64(columns, block->columns - column));
    return true;
}
