/* Copies of a block: dense rows, fills, transposes, and any other strides. */
#include "runtime/host/kernels/lanes.h"

enum {
    PREFETCH_BYTES = 2048, /* covers the latency of DRAM at one core's bandwidth */
    TRANSPOSE_TILE = 32,
};

ALWAYS_INLINE void copy_lines(char *to, const char *from, int64_t bytes, int64_t ahead)
{
    int64_t i = 0;
    for (; i + CACHE_LINE <= bytes; i += CACHE_LINE) {
        prefetch(from + i, ahead);
        UNROLLED
        for (int j = 0; j < CACHE_LINE; j += VEC_BYTES)
            vec_store(to + i + j, vec_load(from + i + j));
    }
    for (; i + VEC_BYTES <= bytes; i += VEC_BYTES)
        vec_store(to + i, vec_load(from + i));
    if (i < bytes)
        memmove(to + i, from + i, (size_t)(bytes - i));
}

/* The processor's own prefetcher starts afresh at each row and page, so this runs ahead of it. */
static void copy_dense_rows(const Block *block, int64_t size)
{
    const Plane to = block->planes[0], from = block->planes[1];
    int64_t bytes = block->columns * size, step = from.row_stride * size;
    int64_t head = max_i64(bytes - PREFETCH_BYTES, 0) & -CACHE_LINE;
    int64_t ahead =
        head ? step - head : step * (int64_t)((PREFETCH_BYTES - 1u) / (unsigned)bytes + 1);
    for (int64_t row = 0; row < block->rows; row++) {
        char *target = to.data + row * to.row_stride * size;
        const char *source = from.data + row * step;
        copy_lines(target, source, head, PREFETCH_BYTES);
        copy_lines(target + head, source + head, bytes - head, ahead);
    }
}

static void fill_dense_rows(const Block *block, int64_t size)
{
    typedef uint64_t Pattern __attribute__((vector_size(VEC_BYTES)));
    int64_t bytes = block->columns * size;
    for (int64_t row = 0; row < block->rows; row++) {
        uint64_t bits =
            scalar_load(block->planes[1].dtype, plane_at(&block->planes[1], row, 0), 0).bits;
        for (int64_t width = size; width < 8; width *= 2)
            bits |= bits << 8 * width;
        Vec pattern = (Vec)((Pattern){0} + bits);
        char *target = plane_at(&block->planes[0], row, 0);
        for (int64_t i = 0; i + VEC_BYTES < bytes; i += VEC_BYTES)
            vec_store(target + i, pattern);
        vec_store(target + bytes - VEC_BYTES, pattern);
    }
}

ALWAYS_INLINE void copy_sized(Plane to, Plane from, int64_t rows, int64_t columns, int64_t size)
{
    for (int64_t row = 0; row < rows; row++)
        for (int64_t i = 0; i < columns; i++)
            memmove(to.data + (row * to.row_stride + i * to.stride) * size,
                    from.data + (row * from.row_stride + i * from.stride) * size, (size_t)size);
}

/* Copies part of a block, an element at a time. */
static void copy_elements(const Block *block, int64_t row, int64_t column, int64_t rows,
                          int64_t columns)
{
    if (rows == 0 || columns == 0)
        return;
    Plane to = block->planes[0], from = block->planes[1];
    to.data = plane_at(&to, row, column);
    from.data = plane_at(&from, row, column);
    switch (dtype_size(to.dtype)) {
    case 1: copy_sized(to, from, rows, columns, 1); break;
    case 2: copy_sized(to, from, rows, columns, 2); break;
    case 4: copy_sized(to, from, rows, columns, 4); break;
    default: copy_sized(to, from, rows, columns, 8); break;
    }
}

/* Part of a block of 32-bit elements whose source is dense down its columns. */
static void transpose_tile(const Block *block, int64_t row, int64_t column, int64_t rows,
                           int64_t columns)
{
    char *to = plane_at(&block->planes[0], row, column);
    const char *from = plane_at(&block->planes[1], row, column);
    int64_t to_step = block->planes[0].row_stride * 4, step = block->planes[1].stride * 4;
    int64_t quad_rows = rows & -4, quad_columns = columns & -4;
    for (int64_t r = 0; r < quad_rows; r += 4) {
        for (int64_t c = 0; c < quad_columns; c += 4) {
            const char *first = from + r * 4 + c * step;
            transpose_quads(
                to + r * to_step + c * 4, to_step,
                (const char *[]){first, first + step, first + 2 * step, first + 3 * step}, 0);
        }
    }
    copy_elements(block, row, column + quad_columns, quad_rows, columns - quad_columns);
    copy_elements(block, row + quad_rows, column, rows - quad_rows, columns);
}

/* In tiles, so that both sides use a cache line fully before it is evicted. */
static void copy_tiles(const Block *block, int64_t size)
{
    bool quads = size == 4 && block->planes[0].stride == 1 && block->planes[1].row_stride == 1;
    for (int64_t row = 0; row < block->rows; row += TRANSPOSE_TILE) {
        for (int64_t column = 0; column < block->columns; column += TRANSPOSE_TILE) {
            int64_t rows = min_i64(TRANSPOSE_TILE, block->rows - row);
            int64_t columns = min_i64(TRANSPOSE_TILE, block->columns - column);
            (quads ? transpose_tile : copy_elements)(block, row, column, rows, columns);
        }
    }
}

void SIMD_NAME(kernel_copy)(const Block *block)
{
    const Plane *to = &block->planes[0], *from = &block->planes[1];
    int64_t size = dtype_size(to->dtype);
    bool long_rows = to->stride == 1 && block->columns * size >= VEC_BYTES;
    if (long_rows && from->stride == 1)
        copy_dense_rows(block, size);
    else if (long_rows && from->stride == 0)
        fill_dense_rows(block, size);
    else if (block->rows > 1 && abs_i64(from->row_stride) < abs_i64(from->stride))
        copy_tiles(block, size);
    else
        copy_elements(block, 0, 0, block->rows, block->columns);
}
