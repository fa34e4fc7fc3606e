/* A row of f32 times a matrix. Each element of the matrix is used once, so it is read where it lies
 * and not packed. */
#include "runtime/host/kernels/multiply_add.h"

/* Enough sums to cover the latency of a multiply-add. */
enum { ROW_VECTORS = 8 };

/* `lanes` of each vector are in use. */
LOOP_TEMPLATE void row_tile(const RowProduct *product, int64_t column, int vectors, int64_t lanes)
{
    char *result = product->result + column * 4;
    const char *a = product->a, *b = product->b + column * 4;
    Vec sums[ROW_VECTORS];
    UNROLLED
    for (int v = 0; v < vectors; v++)
        sums[v] = product->accumulate ? load_some_lanes(DTYPE_F32, result + v * VEC_BYTES, lanes)
                                      : (Vec){0};
    for (int64_t k = 0; k < product->depth; k++) {
        Vec factor = vec_broadcast(a + k * product->a_step);
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            Vec row = load_some_lanes(DTYPE_F32, b + k * product->b_step + v * VEC_BYTES, lanes);
            sums[v] = multiply_add(SUM_FLOAT, factor, row, sums[v], 0);
        }
    }
    UNROLLED
    for (int v = 0; v < vectors; v++)
        store_first(result + v * VEC_BYTES, finish_sum(SUM_FLOAT, sums[v]), lanes);
}

void SIMD_NAME(kernel_multiply_row)(const RowProduct *product)
{
    int64_t column = 0, columns = product->columns;
    for (; column + ROW_VECTORS * VEC_LANES <= columns; column += ROW_VECTORS * VEC_LANES)
        row_tile(product, column, ROW_VECTORS, VEC_LANES);
    for (; column + 2 * VEC_LANES <= columns; column += 2 * VEC_LANES)
        row_tile(product, column, 2, VEC_LANES);
    for (; column < columns; column += VEC_LANES)
        row_tile(product, column, 1, min_i64(columns - column, VEC_LANES));
}
