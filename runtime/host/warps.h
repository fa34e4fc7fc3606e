/* Kernels for the SIMT engine, whose instructions are too small to plan one by one. They work on a
 * block's lane registers and on tiles whose offsets were worked out beforehand. Each runs on the
 * calling thread, and gives the bits that host.h and scalar.h define. */
#ifndef KILN_RUNTIME_HOST_WARPS_H
#define KILN_RUNTIME_HOST_WARPS_H

#include "runtime/host/host.h"
#include "runtime/host/kernels.h"
#include "support/conversion.h"

/* An origin from which offsets count need not lie in its memory, where pointers may not go. */
static inline char *displaced(const void *origin, int64_t offset)
{
    return (char *)((uintptr_t)origin + (uintptr_t)offset);
}

/* Registers of 32 bits, laid out [warp][register][lane]. A row is a register's offset in words from
 * the start of its warp. The width is a multiple of the table's lanes. */
typedef struct {
    uint32_t *words;
    int64_t warp_words;
    int count, width;
    uint64_t whole; /* the mask of every lane of a warp */
} Warps;

typedef enum {
    WORD_F32,
    WORD_I32,
    WORD_U32,
    WORD_SHORT, /* an integer of 8 or 16 bits */
    WORD_F16,
    WORD_BF16,
    WORD_TF32,
    WORD_TYPE_COUNT
} WordType;

/* The operations are those of ScalarOp, with a * b + c for integers too. A cast takes an f32 to i32
 * and an integer to f32. A bool is written as 0 or 1, and read from the low bit.
 *
 * The narrow floats have only these: max, a cast to f32, a rounding from f32, and a * b + c with c
 * and the result in f32. Short integers have no cast, and their c and result are i32. */
enum { WARP_ROUND = SCALAR_OP_COUNT, WARP_ACCUMULATE, WARP_OP_COUNT };
enum { WARP_SHORT_FORMATS = 3 }; /* a loop of WORD_SHORT has those of the result, a and b */

/* Word i of the result comes from word (i & wrap) of each operand. So `wrap` is -1 for a range and
 * the width less one for a single register. If it is zero, the operand is a uniform value. */
typedef struct {
    int32_t result, words;
    int32_t rows[SCALAR_MAX_OPERANDS], wraps[SCALAR_MAX_OPERANDS];
    IntegerFormat formats[WARP_SHORT_FORMATS];
} WarpMap;

/* Here and below, only the lanes in masks[warp] take part. */
typedef void WarpLoop(const Warps *warps, const uint64_t *masks, const WarpMap *map,
                      const uint32_t *uniform);

/* Each lane moves `count` elements of 1, 2 or 4 bytes, and at most 16 bytes, between the registers
 * from `row` and the address `base` + its i32 in `offsets`. That i32 must lie from `low` to `high`,
 * and a whole number of accesses from `low`. */
typedef struct {
    uintptr_t base;
    int32_t row, offsets, count, element_bytes;
    int32_t low, high;
} WarpAccess;

enum { WARP_MOST_LANES = 64, PATTERN_WINDOWS = 6, PATTERN_SLACK_BYTES = 16384 };

/* What a kernel has learnt of one warp's offsets, which serves for as long as they stay the same.
 * A vector of lanes is picked out of a few windows, each a vector of adjacent words. Starts zeroed.
 */
typedef struct {
    bool is_learnt;
    int32_t lowest, highest;
    uint32_t distances; /* from one another, ored together */
    uint32_t offsets[WARP_MOST_LANES], picks[WARP_MOST_LANES];
    struct PatternWindows {
        int count; /* 0 if it would take too many */
        int32_t starts[PATTERN_WINDOWS];
        uint16_t lanes[PATTERN_WINDOWS];
    } windows[WARP_MOST_LANES / 4];
} WarpPattern;

/* A load of one or four words from `memory`, which no other thread writes, and after which
 * PATTERN_SLACK_BYTES may be read. The result does not overlap the offsets. */
typedef struct {
    const char *memory;
    int64_t size_bytes, address;
    int32_t row, offsets, count;
    WarpPattern *patterns; /* one for each warp of a block */
    /* The warps may be those of several blocks, whose memories lie so far apart. */
    int block_warps;
    int64_t block_bytes;
} PatternLoad;

/* A tile copy, cut into pieces of one size: a power of two, up to CACHE_LINE bytes. */
typedef struct {
    int32_t to, from;
} Piece;

typedef struct {
    const Piece *items;
    int count, bytes;
} Pieces;

/* Rows of a dense tile, and their places in memory. `bytes` is a multiple of four. */
typedef struct {
    char *tile, *memory;
    int64_t tile_step, count, bytes;
    const int64_t *offsets;
} TileRows;

/* The offsets, in bytes, that go with one row, one step of depth or one vector of columns. */
typedef struct {
    int32_t a, result;
} ProductRow;

typedef struct {
    int32_t a, b;
} ProductStep;

typedef struct {
    int32_t b, halves[2]; /* the two halves of a vector of results may lie apart, or coincide */
} ProductVector;

/* result(r, v) += a(r, k) * b(k, v) for ascending k, on f32 or on groups. Nothing is empty. Where
 * two halves coincide, the first is kept. */
typedef struct {
    const ProductRow *rows;
    const ProductStep *steps;
    const ProductVector *vectors;
    int row_count, depth, vector_count;
    SumKind sum;   /* SUM_FLOAT, SUM_BF16 if the table `can_flush`, or a sum of groups */
    bool is_split; /* whether any vector's halves are not adjacent */
} Product;

/* Sources of copies that are still to be done, which a product fetches into the cache as it goes.
 */
typedef struct {
    const char *source;
    const Piece *next, *end;
} Lookahead;

typedef struct {
    char *result;
    const char *a, *b;
    bool accumulate;
    Lookahead *lookaheads;
    int lookahead_count;
    const int32_t *starts; /* as in Packing, at the offsets of the vectors in `b` */
} ProductData;

typedef struct WarpKernels {
    WarpLoop *const (*loops)[WARP_OP_COUNT]; /* by type; NULL where there is none */
    void (*convert)(const Conversion *conversion, const Warps *warps, const uint64_t *masks,
                    const WarpMap *map, uint32_t uniform);
    /* Between a bit for each lane and a row of bools. `gather_bits` writes only masked bits. */
    void (*spread_bits)(const Warps *warps, const uint64_t *bits, int32_t row);
    void (*gather_bits)(const Warps *warps, const uint64_t *masks, int32_t row, uint64_t *bits);
    /* SCALAR_LT on i32 and then `gather_bits`, which is how every bound is tested. */
    void (*find_lesser)(const Warps *warps, const uint64_t *masks, const WarpMap *map,
                        const uint32_t *uniform, uint64_t *bits);
    /* Each lane reads the first operand, which has registers, in lane (its own ^ uniform[1]). */
    WarpLoop *exchange;
    /* a * b + c on dense arrays of f64, or of 64-bit integers. */
    void (*multiply_add_wide)(bool is_float, int64_t count, void *result, void *const *operands);
    /* These return false, having done nothing, if an offset breaks the rule. */
    bool (*load)(const Warps *warps, const uint64_t *masks, const WarpAccess *access);
    bool (*store)(const Warps *warps, const uint64_t *masks, const WarpAccess *access);
    /* False if any lane is misaligned or out of bounds, but one that takes no part may lie in the
     * slack. */
    bool (*load_by_pattern)(const Warps *warps, const uint64_t *masks, const PatternLoad *load);
    void (*copy_pieces)(const Pieces *pieces, char *to, const char *from);
    void (*load_rows)(const TileRows *rows);
    void (*store_rows)(const TileRows *rows);
    void (*multiply)(const Product *product, const ProductData *data);
    bool can_flush;
} WarpKernels;

/* How the host's own table best sums products whose second operand has the type `b`. */
SumKind host_sum_kind(const Host *host, DType b);

/* The host's best table that has no more lanes than `width`, which is at least four. */
const Kernels *host_kernels_within(const Host *host, int width);

#endif
