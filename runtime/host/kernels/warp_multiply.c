/* The microkernel of fragments, which reads both operands where they lie.
 *
 * A warp's tile may be one vector wide, so the tiles here are taller and narrower than those of
 * multiply.c. Rows and vectors are shared evenly among tiles, which leaves no thin remainder. */
#include "runtime/host/kernels/multiply_add.h"
#include "runtime/host/kernels/warp_lanes.h"

enum { MOST_ROWS = VEC_REGISTERS == 32 ? 8 : 6, MOST_VECTORS = VEC_REGISTERS == 32 ? 3 : 2 };

typedef float Half __attribute__((vector_size(VEC_BYTES / 2)));

ALWAYS_INLINE Vec load_halves(const char *first, const char *second)
{
#if defined(VEC_X86) && VEC_LANES == 16
    return _mm512_insertf32x8(_mm512_castps256_ps512(_mm256_loadu_ps((const void *)first)),
                              _mm256_loadu_ps((const void *)second), 1);
#elif defined(VEC_X86) && VEC_LANES == 8
    return _mm256_loadu2_m128((const void *)second, (const void *)first);
#else
    Vec value;
    memcpy(&value, first, sizeof(Half));
    memcpy((char *)&value + sizeof(Half), second, sizeof(Half));
    return value;
#endif
}

ALWAYS_INLINE void store_halves(char *first, char *second, Vec value)
{
#if defined(VEC_X86) && VEC_LANES == 16
    _mm256_storeu_ps((void *)second, _mm512_extractf32x8_ps(value, 1));
#else
    memcpy(second, (char *)&value + sizeof(Half), sizeof(Half));
#endif
    memcpy(first, &value, sizeof(Half));
}

typedef struct {
    SumKind sum;
    const Product *product;
    const ProductData *data;
    const ProductRow *rows;
    const ProductVector *vectors;
    const Lookahead *ahead; /* with at most one piece for each step */
} Tile;

ALWAYS_INLINE void move_sums(bool stores, bool is_split, int rows, int vectors,
                             Vec sums[][MOST_VECTORS], Tile tile)
{
    char *result = tile.data->result;
    ProductVector places[MOST_VECTORS];
    UNROLLED
    for (int v = 0; v < vectors; v++)
        places[v] = tile.vectors[v];
    UNROLLED
    for (int r = 0; r < rows; r++) {
        char *row = result + tile.rows[r].result;
        UNROLLED
        for (int v = 0; v < vectors; v++) {
            char *first = row + places[v].halves[0], *second = row + places[v].halves[1];
            if (!stores)
                sums[r][v] = is_split ? load_halves(first, second) : vec_load(first);
            else if (is_split)
                store_halves(first, second, finish_sum(tile.sum, sums[r][v]));
            else
                vec_store(first, finish_sum(tile.sum, sums[r][v]));
        }
    }
}

/* Into L2 only: the rows of a tile often lie a multiple of a page apart, and share a set of L1. */
ALWAYS_INLINE void fetch(const char *source, const Piece *piece)
{
    __builtin_prefetch(source + piece->from, 0, 2);
}

/* The vectors of a tile are adjacent in `b`. */
ALWAYS_INLINE void add_step(SumKind sum, int rows, int vectors, Vec sums[][MOST_VECTORS],
                            const char *const *a, const char *b, const ProductStep *step)
{
    Vec b_row[MOST_VECTORS];
    UNROLLED
    for (int v = 0; v < vectors; v++)
        b_row[v] = vec_load(b + step->b + v * VEC_BYTES);
    UNROLLED
    for (int r = 0; r < rows; r++) {
        Vec element = vec_broadcast(a[r] + step->a);
        UNROLLED
        for (int v = 0; v < vectors; v++)
            sums[r][v] = multiply_add(sum, element, b_row[v], sums[r][v], 0);
    }
}

ALWAYS_INLINE void add_products(int rows, int vectors, Vec sums[][MOST_VECTORS], Tile tile)
{
    const char *a[MOST_ROWS], *b = tile.data->b + tile.vectors[0].b;
    UNROLLED
    for (int r = 0; r < rows; r++)
        a[r] = tile.data->a + tile.rows[r].a;
    const ProductStep *step = tile.product->steps, *end = step + tile.product->depth;
    for (const Piece *piece = tile.ahead->next; piece < tile.ahead->end; piece++, step++) {
        fetch(tile.ahead->source, piece);
        add_step(tile.sum, rows, vectors, sums, a, b, step);
    }
    for (; step < end; step++)
        add_step(tile.sum, rows, vectors, sums, a, b, step);
}

ALWAYS_INLINE void add_starts(int rows, int vectors, Vec sums[][MOST_VECTORS], Tile tile)
{
    const char *starts = (const char *)tile.data->starts + tile.vectors[0].b;
    UNROLLED
    for (int r = 0; r < rows; r++) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            sums[r][v] = (Vec)((VecBits)sums[r][v] + (VecBits)vec_load(starts + v * VEC_BYTES));
    }
}

LOOP_TEMPLATE void multiply_tile(int rows, int vectors, Tile tile)
{
    Vec sums[MOST_ROWS][MOST_VECTORS];
    UNROLLED
    for (int r = 0; r < rows; r++) {
        UNROLLED
        for (int v = 0; v < vectors; v++)
            sums[r][v] = (Vec){0};
    }
    if (tile.data->accumulate && tile.product->is_split)
        move_sums(false, true, rows, vectors, sums, tile);
    else if (tile.data->accumulate)
        move_sums(false, false, rows, vectors, sums, tile);
    if (sum_group(tile.sum) == 4)
        add_starts(rows, vectors, sums, tile);
    add_products(rows, vectors, sums, tile);
    if (tile.product->is_split)
        move_sums(true, true, rows, vectors, sums, tile);
    else
        move_sums(true, false, rows, vectors, sums, tile);
}

typedef void TileFunction(const Product *product, const ProductData *data, const ProductRow *rows,
                          const ProductVector *vectors, const Lookahead *ahead);

// clang-format off
#if VEC_REGISTERS == 32
#define EACH_WIDTH(X, sum, rows) X(sum, rows, 1) X(sum, rows, 2) X(sum, rows, 3)
#define EACH_TALL_TILE(X, sum) EACH_WIDTH(X, sum, 7) EACH_WIDTH(X, sum, 8)
#else
#define EACH_WIDTH(X, sum, rows) X(sum, rows, 1) X(sum, rows, 2)
#define EACH_TALL_TILE(X, sum)
#endif
#define EACH_TILE(X, sum) EACH_WIDTH(X, sum, 1) EACH_WIDTH(X, sum, 2) EACH_WIDTH(X, sum, 3) \
                          EACH_WIDTH(X, sum, 4) EACH_WIDTH(X, sum, 5) EACH_WIDTH(X, sum, 6) \
                          EACH_TALL_TILE(X, sum)
// clang-format on

#define AS_FUNCTION(sum, height, width)                                                       \
    static void tile_##sum##_##height##x##width(                                              \
        const Product *product, const ProductData *data, const ProductRow *rows,              \
        const ProductVector *vectors, const Lookahead *ahead)                                 \
    {                                                                                         \
        multiply_tile(height, width, (Tile){SUM_##sum, product, data, rows, vectors, ahead}); \
    }
#define AS_FUNCTIONS(sum) EACH_TILE(AS_FUNCTION, sum)
AS_FUNCTIONS(FLOAT)
GROUPED_SUMS(AS_FUNCTIONS)

#define AS_ENTRY(sum, height, width) [(height)-1][(width)-1] = tile_##sum##_##height##x##width,
#define AS_ENTRIES(sum) [SUM_##sum] = {EACH_TILE(AS_ENTRY, sum)},
static TileFunction *const tiles[SUM_KIND_COUNT][MOST_ROWS][MOST_VECTORS] = {
    [SUM_BF16] = {EACH_TILE(AS_ENTRY, FLOAT)}, AS_ENTRIES(FLOAT) GROUPED_SUMS(AS_ENTRIES)};

/* How many of the vectors from `first` on make the next tile. */
static int panel_width(const Product *product, int first)
{
    const ProductVector *vectors = product->vectors + first;
    int left = product->vector_count - first, most = left == 4 ? 2 : MOST_VECTORS, width = 1;
    while (width < left && width < most && vectors[width].b == vectors[0].b + width * VEC_BYTES)
        width++;
    return width;
}

/* Takes so many pieces, and returns some for a tile to fetch between its steps: many at once would
 * wait for each other. */
ALWAYS_INLINE Lookahead look_ahead(const ProductData *data, int64_t count, int depth)
{
    static const Piece none; /* null pointers may not be subtracted or ordered */
    Lookahead left = {NULL, &none, &none};
    for (int i = 0; i < data->lookahead_count && count > 0; i++) {
        Lookahead *ahead = &data->lookaheads[i];
        const Piece *piece = ahead->next, *end = piece + min_i64(count, ahead->end - piece);
        count -= end - piece;
        ahead->next = end;
        if (end - piece > left.end - left.next) {
            for (; left.next < left.end; left.next++)
                fetch(left.source, left.next);
            left = (Lookahead){ahead->source, end - min_i64(depth, end - piece), end};
            end = left.next;
        }
        for (; piece < end; piece++)
            fetch(ahead->source, piece);
    }
    return left;
}

void SIMD_NAME(warp_multiply)(const Product *product, const ProductData *data)
{
    const int strips = (product->row_count + MOST_ROWS - 1) / MOST_ROWS;
    const int height = product->row_count / strips, taller = product->row_count % strips;
    int64_t pieces = 0;
    for (int i = 0; i < data->lookahead_count; i++)
        pieces += data->lookaheads[i].end - data->lookaheads[i].next;
    const int64_t share = (int)pieces / (strips * product->vector_count) + 1;
    unsigned mode = product->sum == SUM_BF16 ? start_flushing() : 0;
    for (int first = 0, width; first < product->vector_count; first += width) {
        width = panel_width(product, first);
        const ProductRow *rows = product->rows;
        for (int strip = 0; strip < strips; strip++) {
            int count = height + (strip < taller);
            Lookahead ahead = look_ahead(data, share * width, product->depth);
            tiles[product->sum][count - 1][width - 1](product, data, rows, product->vectors + first,
                                                      &ahead);
            rows += count;
        }
    }
    if (product->sum == SUM_BF16)
        stop_flushing(mode);
}
