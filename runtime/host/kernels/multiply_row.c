/* A row of f32 times a matrix. Each element of the matrix is used once, so it is read where it lies
 * and not packed. That may be in DRAM, so a band of a few rows is read from end to end while the
 * sums wait in the result. */
#include "runtime/host/kernels/multiply_add.h"

enum { ROW_VECTORS = 4, BAND_ROWS = 8, PREFETCH_BYTES = 1024 };

typedef struct {
    RowProduct product;
    int64_t turning; /* the column from which on it prefetches for the next band */
} Band;

/* `lanes` of each vector are in use. */
LOOP_TEMPLATE void band_tile(const Band *band, int64_t column, int vectors, int64_t lanes)
{
    const RowProduct *product = &band->product;
    char *result = product->result + column * 4;
    const char *a = product->a, *b = product->b + column * 4;
    int64_t ahead =
        column < band->turning ? PREFETCH_BYTES : BAND_ROWS * product->b_step - band->turning * 4;
    Vec sums[ROW_VECTORS];
    UNROLLED
    for (int v = 0; v < vectors; v++)
        sums[v] = product->accumulate ? load_some_lanes(DTYPE_F32, result + v * VEC_BYTES, lanes)
                                      : (Vec){0};
    for (int64_t k = 0; k < product->depth; k++) {
        Vec factor = vec_broadcast(a + k * product->a_step);
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            const char *at = b + k * product->b_step + v * VEC_BYTES;
            if (v * VEC_BYTES % CACHE_LINE == 0)
                prefetch(at, ahead);
            sums[v] =
                multiply_add(SUM_FLOAT, factor, load_some_lanes(DTYPE_F32, at, lanes), sums[v], 0);
        }
    }
    UNROLLED
    for (int v = 0; v < vectors; v++)
        store_first(result + v * VEC_BYTES, finish_sum(SUM_FLOAT, sums[v]), lanes);
}

void SIMD_NAME(kernel_multiply_row)(const RowProduct *product)
{
    int64_t columns = product->columns;
    Band band = {*product, max_i64(columns - PREFETCH_BYTES / 4, 0)};
    for (int64_t k = 0; k < product->depth; k += BAND_ROWS) {
        band.product.a = product->a + k * product->a_step;
        band.product.b = product->b + k * product->b_step;
        band.product.depth = min_i64(BAND_ROWS, product->depth - k);
        band.product.accumulate |= k > 0;
        int64_t column = 0;
        for (; column + ROW_VECTORS * VEC_LANES <= columns; column += ROW_VECTORS * VEC_LANES)
            band_tile(&band, column, ROW_VECTORS, VEC_LANES);
        for (; column < columns; column += VEC_LANES)
            band_tile(&band, column, 1, min_i64(columns - column, VEC_LANES));
    }
}
