/* Packs the operands of a sum of groups, with two or four elements along K in each lane.
 *
 * An instruction for quads takes only one mix of signs. Where `a` has the wrong one, its top bits
 * are flipped, which adds or takes away 128. The sums then start from what undoes that: minus the
 * product of `b` and a flipped row of zeros. */
#include "runtime/host/kernels/multiply_add.h"

/* What happens to an element on its way into a lane. */
typedef enum { KEEP_BYTES, KEEP_HALVES, WIDEN_BYTES } Move;

typedef struct {
    Move move;
    uint8_t flip; /* is xored with a byte, and taken away again if the byte is widened */
} Form;

ALWAYS_INLINE int64_t size_from(Move move)
{
    return move == KEEP_HALVES ? 2 : 1;
}

ALWAYS_INLINE int64_t size_to(Move move)
{
    return move == KEEP_BYTES ? 1 : 2;
}

static bool flips_a(const Packing *p, DType a)
{
    DType b = p->sum == SUM_SIGNED_QUADS ? DTYPE_I8 : DTYPE_U8;
    return sum_group(p->sum) == 4 && (a == b) == QUADS_MIX_SIGNS;
}

ALWAYS_INLINE uint32_t move_element(Form form, const char *from)
{
    uint16_t bits = 0;
    memcpy(&bits, from, (size_t)size_from(form.move));
    return (uint16_t)((bits ^ form.flip) - (form.move == WIDEN_BYTES ? form.flip : 0));
}

/* A run of adjacent elements is moved in pieces. With masks a piece may be short. Without them the
 * last one overlaps the one before it. */
#if defined(VEC_X86) && VEC_LANES == 16
enum { PIECES_ARE_WHOLE = false };

ALWAYS_INLINE int64_t piece_length(Move move)
{
    return VEC_BYTES / size_to(move);
}

ALWAYS_INLINE void move_piece(Form form, char *to, const char *from, int64_t count)
{
    typedef uint16_t Halves __attribute__((vector_size(VEC_BYTES)));
    VecBits bits = (VecBits)_mm512_maskz_loadu_epi8(low_bits(count * size_from(form.move)), from);
    __m512i value = (__m512i)(bits ^ form.flip * 0x01010101u);
    if (form.move == WIDEN_BYTES)
        value = (__m512i)((Halves)_mm512_cvtepu8_epi16(_mm512_castsi512_si256(value)) - form.flip);
    _mm512_mask_storeu_epi8(to, low_bits(count * size_to(form.move)), value);
}
#else
enum { PIECES_ARE_WHOLE = true, PIECE = 16 };

ALWAYS_INLINE int64_t piece_length(Move move)
{
    return PIECE / size_from(move);
}

ALWAYS_INLINE void move_piece(Form form, char *to, const char *from, int64_t count)
{
    typedef uint8_t Bytes __attribute__((vector_size(PIECE)));
    typedef uint16_t Halves __attribute__((vector_size(2 * PIECE)));
    (void)count;
    Bytes bytes;
    memcpy(&bytes, from, sizeof bytes);
    bytes ^= form.flip;
    if (form.move != WIDEN_BYTES) {
        memcpy(to, &bytes, sizeof bytes);
        return;
    }
#if defined(VEC_X86) && VEC_LANES == 8
    Halves halves = (Halves)_mm256_cvtepu8_epi16((__m128i)bytes) - form.flip;
#else
    Halves halves = __builtin_convertvector(bytes, Halves) - form.flip;
#endif
    memcpy(to, &halves, sizeof halves);
}
#endif

/* Lines of elements along K, each of which becomes a dense row of lanes. */
typedef struct {
    const char *source;
    int64_t count, depth;
    const int64_t *offsets, *depth_offsets;
    const int32_t *run_ends;
    char *to;
    int64_t to_step;
} Lines;

/* Moves `count` elements of each line, from the kth on: one, or a piece. */
ALWAYS_INLINE void move_across(Form form, bool is_piece, const Lines *l, int64_t k, int64_t count)
{
    char *to = l->to + k * size_to(form.move);
    const int64_t offset = l->depth_offsets[k];
    for (int64_t i = 0; i < l->count; i++, to += l->to_step) {
        const char *from = l->source + (l->offsets[i] + offset);
        if (is_piece)
            move_piece(form, to, from, count);
        else
            memcpy(to, &(uint32_t){move_element(form, from)}, (size_t)size_to(form.move));
    }
}

ALWAYS_INLINE void pack_lines_as(Form form, const Lines *lines)
{
    const Lines l = *lines;
    const int64_t bytes = l.depth * size_to(form.move), piece = piece_length(form.move);
    for (int64_t i = 0; i < l.count && bytes % 4; i++)
        memset(l.to + i * l.to_step + (bytes & -4), 0, 4);
    const int32_t *run_end = l.run_ends;
    for (int64_t k = 0; k < l.depth; k = *run_end++) {
        const int64_t end = *run_end;
        if (end - k < (PIECES_ARE_WHOLE ? piece : 2)) {
            for (; k < end; k++)
                move_across(form, false, &l, k, 1);
        }
        for (; k < end; k += piece)
            move_across(form, true, &l, PIECES_ARE_WHOLE ? min_i64(k, end - piece) : k,
                        min_i64(piece, end - k));
    }
}

static void pack_lines(Form form, const Lines *lines)
{
    switch (form.move) {
    case KEEP_BYTES: pack_lines_as((Form){KEEP_BYTES, form.flip}, lines); break;
    case KEEP_HALVES: pack_lines_as((Form){KEEP_HALVES, 0}, lines); break;
    case WIDEN_BYTES: pack_lines_as((Form){WIDEN_BYTES, form.flip}, lines); break;
    }
}

static Form form_of(const Packing *p, bool flips)
{
    if (sum_group(p->sum) == 4)
        return (Form){KEEP_BYTES, flips ? 0x80 : 0};
    if (dtype_size(p->dtype) == 2)
        return (Form){KEEP_HALVES, 0};
    return (Form){WIDEN_BYTES, p->dtype == DTYPE_I8 ? 0x80 : 0};
}

void SIMD_NAME(kernel_pack_a_groups)(const Packing *p)
{
    pack_lines(form_of(p, flips_a(p, p->dtype)),
               &(Lines){p->source, p->rows, p->columns, p->row_offsets, p->column_offsets,
                        p->run_ends, (char *)p->packed, p->row_step * 4});
}

/* One vector of columns of `b`, whatever its layout: four columns at a time are packed as lines and
 * transposed. */
static void transpose_columns(const Packing *p, int64_t column, int64_t groups)
{
    uint32_t lines[4][MAX_PACKED_DEPTH / 2];
    const char *from[] = {(char *)lines[0], (char *)lines[1], (char *)lines[2], (char *)lines[3]};
    const int64_t whole = groups & -4, step = p->row_step;
    for (int64_t c = column; c < column + VEC_LANES; c += 4) {
        int64_t count = max_i64(min_i64(4, p->columns - c), 0);
        for (int64_t i = count; i < 4; i++)
            memset(lines[i], 0, (size_t)groups * 4);
        if (count)
            pack_lines(form_of(p, false),
                       &(Lines){p->source, count, p->rows, p->column_offsets + c, p->row_offsets,
                                p->run_ends, (char *)lines, sizeof lines[0]});
        float *to = packed_at(p, 0, c);
        for (int64_t g = 0; g < whole; g += 4)
            transpose_quads((char *)(to + g * step), step * 4, from, g * 4);
        for (int64_t g = whole; g < groups; g++)
            memcpy(to + g * step, (uint32_t[]){lines[0][g], lines[1][g], lines[2][g], lines[3][g]},
                   sizeof(Quad));
    }
}

/* A group for each of `count` adjacent columns. The first `present` of its elements are at the
 * offsets `column` + rows[i], and the others are zero. */
ALWAYS_INLINE Vec interleave(DType dtype, int group, int64_t present, const char *source,
                             int64_t column, const int64_t *rows, int64_t count)
{
#if defined(VEC_X86) && VEC_LANES == 16
    if (group == 4 && present >= 4 && count == VEC_LANES) {
        /* A row in each quarter, and then the same transposition of words and of their bytes. */
        __m512i x =
            _mm512_castsi128_si512(_mm_loadu_si128((const void *)(source + (column + rows[0]))));
        x = _mm512_inserti32x4(x, _mm_loadu_si128((const void *)(source + (column + rows[1]))), 1);
        x = _mm512_inserti32x4(x, _mm_loadu_si128((const void *)(source + (column + rows[2]))), 2);
        x = _mm512_inserti32x4(x, _mm_loadu_si128((const void *)(source + (column + rows[3]))), 3);
        __m128i order = _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
        x = _mm512_permutexvar_epi32(_mm512_cvtepu8_epi32(order), x);
        return (Vec)_mm512_shuffle_epi8(x, _mm512_broadcast_i32x4(order));
    }
#endif
    VecBits lanes = {0};
    UNROLLED
    for (int i = 0; i < group; i++) {
        if (i < present) {
            VecBits elements = (VecBits)load_some_lanes(dtype, source + (column + rows[i]), count);
            lanes |= (dtype == DTYPE_I8 ? elements & UINT16_MAX : elements) << (32 / group * i);
        }
    }
    return (Vec)lanes;
}

/* The vectors of columns of `b` that are dense in memory. Where there are many, a few rows are
 * finished at a time, since long rows may share a set of the cache. */
ALWAYS_INLINE void interleave_rows(DType dtype, int group, const Packing *packing,
                                   const int32_t *columns, int count)
{
    enum { FEW_ROWS = 8 };
    const Packing p = *packing;
    const int64_t band = count * VEC_LANES * element_size(dtype) > CACHE_LINE ? FEW_ROWS : p.rows;
    for (int64_t top = 0; top < p.rows; top += band) {
        const int64_t end = min_i64(top + band, p.rows);
        const int64_t ahead = p.row_offsets[min_i64(end + band, p.rows - 1)] - p.row_offsets[top];
        for (int v = 0; v < count; v++) {
            const int64_t column = p.column_offsets[columns[v]], left = p.columns - columns[v];
            float *to = packed_at(&p, top / group, columns[v]);
            const int64_t *row = p.row_offsets + top, *last = p.row_offsets + end;
            for (; left >= VEC_LANES && last - row >= group; row += group, to += p.row_step) {
                prefetch(p.source + (column + row[(unsigned)v % group]), ahead);
                vec_store(to, interleave(dtype, group, group, p.source, column, row, VEC_LANES));
            }
            for (int64_t k = row - p.row_offsets; k < end; k += group, to += p.row_step)
                vec_store(to, interleave(dtype, group, end - k, p.source, column, p.row_offsets + k,
                                         min_i64(left, VEC_LANES)));
        }
    }
}

ALWAYS_INLINE void find_starts(bool b_is_signed, const Packing *p, int64_t groups)
{
    enum { CHAINS = 4 };
    const Vec flipped_zeros = vec_from_bits(0x80808080);
    for (int64_t c = 0; c < p->columns; c += VEC_LANES) {
        const float *b = packed_at(p, 0, c);
        Vec sums[CHAINS] = {{0}};
        for (int64_t first = 0; first < groups; first += CHAINS) {
            UNROLLED
            for (int i = 0; i < CHAINS; i++)
                if (first + i < groups)
                    sums[i] = add_quads(b_is_signed, flipped_zeros,
                                        vec_load(b + (first + i) * p->row_step), sums[i]);
        }
        VecBits start = {0};
        UNROLLED
        for (int i = 0; i < CHAINS; i++)
            start -= (VecBits)sums[i];
        vec_store(p->starts + c, (Vec)start);
    }
}

void SIMD_NAME(kernel_pack_b_groups)(const Packing *p)
{
    const int64_t groups = ceil_div(p->rows, sum_group(p->sum));
    int32_t dense[MAX_PACKED_COLUMNS / VEC_LANES];
    int count = 0;
    for (int32_t c = 0; c < p->columns; c += VEC_LANES) {
        int64_t columns = min_i64(VEC_LANES, p->columns - c);
        if (columns > 1 && offsets_are_dense(&p->column_offsets[c], columns, dtype_size(p->dtype)))
            dense[count++] = c;
        else
            transpose_columns(p, c, groups);
    }
    if (sum_group(p->sum) == 4)
        interleave_rows(DTYPE_U8, 4, p, dense, count);
    else if (dtype_size(p->dtype) == 2)
        interleave_rows(DTYPE_U16, 2, p, dense, count);
    else if (p->dtype == DTYPE_I8)
        interleave_rows(DTYPE_I8, 2, p, dense, count);
    else
        interleave_rows(DTYPE_U8, 2, p, dense, count);
    if (!flips_a(p, p->a_dtype))
        memset(p->starts, 0, (size_t)round_up(p->columns, VEC_LANES) * sizeof *p->starts);
    else if (p->sum == SUM_SIGNED_QUADS)
        find_starts(true, p, groups);
    else
        find_starts(false, p, groups);
}
