/* Copies of a block: dense rows, fills, transposes, and any other strides. */
#include "runtime/host/kernels/lanes.h"

enum {
    PREFETCH_BYTES = 2048, /* covers the latency of DRAM at one core's bandwidth */
    STREAMS = 4,
    LEAST_STREAMED_BYTES = 96 * 1024,
    TRANSPOSE_TILE = 32,
};

/* Rows of bytes, in `streams` runs of `count` that are copied side by side. */
typedef struct {
    char *to;
    const char *from;
    int64_t bytes, count, to_step, step;
} Rows;

ALWAYS_INLINE void copy_lines(Rows rows, int streams, int64_t ahead)
{
    int64_t i = 0, to_gap = rows.count * rows.to_step, gap = rows.count * rows.step;
    for (; i + CACHE_LINE <= rows.bytes; i += CACHE_LINE) {
        UNROLLED
        for (int s = 0; s < streams; s++) {
            prefetch(rows.from + s * gap + i, ahead);
            UNROLLED
            for (int j = 0; j < CACHE_LINE; j += VEC_BYTES)
                vec_store(rows.to + s * to_gap + i + j, vec_load(rows.from + s * gap + i + j));
        }
    }
    for (int s = 0; s < streams; s++) {
        int64_t at = i;
        for (; at + VEC_BYTES <= rows.bytes; at += VEC_BYTES)
            vec_store(rows.to + s * to_gap + at, vec_load(rows.from + s * gap + at));
        if (at < rows.bytes)
            memmove(rows.to + s * to_gap + at, rows.from + s * gap + at, (size_t)(rows.bytes - at));
    }
}

/* The processor's own prefetcher starts afresh at each row and page, so this runs ahead of it. */
ALWAYS_INLINE void copy_rows(Rows rows, int streams)
{
    int64_t distance = streams > 1 ? PREFETCH_BYTES / 2 : PREFETCH_BYTES;
    int64_t head = max_i64(rows.bytes - distance, 0) & -CACHE_LINE;
    int64_t ahead =
        head ? rows.step - head
             : rows.step * (int64_t)((unsigned)(distance - 1) / (unsigned)rows.bytes + 1);
    for (int64_t row = 0; row < rows.count; row++) {
        Rows part = rows;
        part.to += row * rows.to_step, part.from += row * rows.step, part.bytes = head;
        copy_lines(part, streams, distance);
        part.to += head, part.from += head, part.bytes = rows.bytes - head;
        copy_lines(part, streams, ahead);
    }
}

/* Whether no row is written over another, or over any that is read. */
static bool may_reorder(Rows rows)
{
    uintptr_t to = (uintptr_t)rows.to, from = (uintptr_t)rows.from;
    return rows.step > 0 && rows.to_step >= rows.bytes &&
           (to >= from + (uintptr_t)(rows.count * rows.step + rows.bytes) ||
            from >= to + (uintptr_t)(rows.count * rows.to_step));
}

/* A large block probably comes from DRAM, which delivers several streams faster than one. A lone
 * row is cut into as many. */
static void copy_dense_rows(const Block *block, int64_t size)
{
    const Plane to = block->planes[0], from = block->planes[1];
    int64_t bytes = block->columns * size, piece = bytes / STREAMS & -CACHE_LINE;
    Rows rest = {
        to.data, from.data, bytes, block->rows, to.row_stride * size, from.row_stride * size};
    Rows rows = block->rows > 1 ? rest : (Rows){to.data, from.data, piece, STREAMS, piece, piece};
    if (bytes * block->rows >= LEAST_STREAMED_BYTES && may_reorder(rows)) {
        rows.count /= STREAMS;
        copy_rows(rows, STREAMS);
        if (block->rows == 1)
            rest.bytes -= STREAMS * piece;
        else
            rest.count -= STREAMS * rows.count;
        if (!rest.bytes || !rest.count)
            return;
        rest.to += STREAMS * rows.count * rows.to_step;
        rest.from += STREAMS * rows.count * rows.step;
    }
    copy_rows(rest, 1);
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

/* Each row goes as two parts, which may overlap. */
ALWAYS_INLINE void copy_in_two(const Block *block, int64_t size, size_t part)
{
    const Plane to = block->planes[0], from = block->planes[1];
    const int64_t second = block->columns * size - (int64_t)part, rows = block->rows;
    for (int64_t row = 0; row < rows; row++) {
        char *target = to.data + row * to.row_stride * size, parts[2][CACHE_LINE / 2];
        const char *source = from.data + row * from.row_stride * size;
        memcpy(parts[0], source, part);
        memcpy(parts[1], source + second, part);
        memcpy(target, parts[0], part);
        memcpy(target + second, parts[1], part);
    }
}

/* Dense rows of at least 8 bytes, and less than a vector. */
static void copy_short_rows(const Block *block, int64_t size)
{
    if (block->columns * size >= 32)
        copy_in_two(block, size, 32);
    else if (block->columns * size >= 16)
        copy_in_two(block, size, 16);
    else
        copy_in_two(block, size, 8);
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
    else if (to->stride == 1 && from->stride == 1 && block->columns * size >= 8)
        copy_short_rows(block, size);
    else if (block->rows > 1 && abs_i64(from->row_stride) < abs_i64(from->stride))
        copy_tiles(block, size);
    else
        copy_elements(block, 0, 0, block->rows, block->columns);
}
