/* Reads a product's factor into dense rows, a strip of lines at a time. Its rows hold an element in
 * each 32-bit lane, and stay in the nearest cache. */
#include "runtime/host/decode.h"
#include "runtime/host/kernels/lanes.h"

enum { STRIP = 256, VECTORS = STRIP / VEC_LANES };

typedef struct {
    VecBits at[VECTORS];
} Row;

/* One part of the factor along the strip. It keeps the row that it read last. */
typedef struct {
    const DecodedPart *part;
    const int64_t *lines;
    int64_t count, vectors;
    bool is_dense, has_row;
    int64_t offset;
    Conversion conversion; /* to f32 */
    Row row;
} Reader;

static void start_reader(Reader *r, const DecodedPart *part, int64_t first, int64_t count)
{
    r->part = part;
    r->count = count;
    r->vectors = ceil_div(count, VEC_LANES);
    r->has_row = false;
    if (!part->data)
        return;
    if (!conversion_plan(&r->conversion, SCALAR_CAST, DTYPE_F32, dtype_element(part->dtype)))
        r->conversion = (Conversion){.from = ENCODING_F32};
    r->lines = part->lines + first;
    r->is_dense = offsets_are_dense(r->lines, count, dtype_size(part->dtype));
    r->row.at[r->vectors - 1] = (VecBits){0};
}

ALWAYS_INLINE void load_row(Reader *r, int64_t size)
{
    const char *data = r->part->data + r->offset;
    int64_t done = 0;
    for (; r->is_dense && done + VEC_LANES <= r->count; done += VEC_LANES)
        r->row.at[done / VEC_LANES] = vec_load_words(size, data + r->lines[0] + done * size);
    for (; done < r->count; done++) {
        uint32_t bits = 0;
        memcpy(&bits, data + r->lines[done], (size_t)size);
        memcpy((char *)&r->row + done * 4, &bits, sizeof bits);
    }
}

/* Whether the reader lacks the row at k, which it is then to load. */
ALWAYS_INLINE bool move_to(Reader *r, int64_t k)
{
    if (r->has_row && r->offset == r->part->depth[k])
        return false;
    r->has_row = true;
    r->offset = r->part->depth[k];
    return true;
}

static void load_bits(Reader *r)
{
    switch (dtype_size(r->part->dtype)) {
    case 1: load_row(r, 1); break;
    case 2: load_row(r, 2); break;
    default: load_row(r, 4);
    }
}

ALWAYS_INLINE void widen_row(Encoding encoding, Reader *r)
{
    Conversion conversion = r->conversion;
    for (int64_t v = 0; v < r->vectors; v++)
        r->row.at[v] = (VecBits)vec_decode(encoding, &conversion, r->row.at[v]);
}

static void load_floats(Reader *r)
{
    load_bits(r);
    switch (r->conversion.from) {
    case ENCODING_F16: widen_row(ENCODING_F16, r); break;
    case ENCODING_BF16: widen_row(ENCODING_BF16, r); break;
    case ENCODING_MINIFLOAT: widen_row(ENCODING_MINIFLOAT, r); break;
    case ENCODING_INT8: widen_row(ENCODING_INT8, r); break;
    default: break;
    }
}

/* Lets the stored value at k take its place among the four rows of its group. */
static void place_value(Row *group, Reader *readers, int64_t k)
{
    Reader *values = &readers[FACTOR_VALUES], *positions = &readers[FACTOR_POSITIONS];
    if (move_to(values, k))
        load_bits(values);
    if (move_to(positions, k))
        load_bits(positions);
    int shift = (int)(k % SPARSE_RUN);
    for (int64_t v = 0; v < values->vectors; v++) {
        VecBits place = positions->row.at[v] >> shift & (SPARSE_GROUP - 1);
        UNROLLED
        for (uint32_t i = 0; i < SPARSE_GROUP; i++)
            group[i].at[v] =
                (VecBits)vec_select(place == i, (Vec)values->row.at[v], (Vec)group[i].at[v]);
    }
}

static void expand_group(Row *group, Reader *readers, int64_t first, int64_t depth)
{
    for (int i = 0; i < SPARSE_GROUP; i++)
        memset(&group[i], 0, (size_t)readers->vectors * VEC_BYTES);
    if (first + SPARSE_KEPT < depth)
        place_value(group, readers, first + SPARSE_KEPT);
    place_value(group, readers, first);
}

/* Sparse values that keep their type. */
ALWAYS_INLINE void expand_rows(int64_t size, const Decoding *d, Reader *readers, char *to)
{
    Row group[SPARSE_GROUP];
    for (int64_t k = 0; k < d->depth; k++, to += d->pitch * size) {
        if (k % SPARSE_GROUP == 0)
            expand_group(group, readers, k, d->depth);
        for (int64_t v = 0; v < readers->vectors; v++)
            vec_store_words(size, to + v * size * VEC_LANES, group[k % SPARSE_GROUP].at[v]);
    }
}

/* Values that change their type are narrow, so each is a byte or part of one. */
ALWAYS_INLINE void convert_rows(Encoding encoding, DType dtype, const Decoding *d, Reader *readers,
                                char *to)
{
    Reader *values = &readers[FACTOR_VALUES];
    Reader *scale = &readers[FACTOR_SCALE], *zero = &readers[FACTOR_ZERO];
    Conversion conversion = values->conversion;
    DType stored = values->part->dtype;
    int64_t depth = d->depth, vectors = values->vectors, size = dtype_size(dtype);
    int64_t pitch = d->pitch * size, last_field = dtype_packing(stored) - 1;
    int bits = dtype_bits(dtype_element(stored));
    bool is_scaled = scale->part->data, has_zero = zero->part->data;
    bool is_sparse = d->parts[FACTOR_POSITIONS].data;
    Row group[SPARSE_GROUP];
    for (int64_t k = 0; k < depth; k++, to += pitch) {
        if (is_scaled && move_to(scale, k))
            load_floats(scale);
        if (has_zero && move_to(zero, k))
            load_floats(zero);
        if (is_sparse && k % SPARSE_GROUP == 0)
            expand_group(group, readers, k, depth);
        if (!is_sparse && move_to(values, k))
            load_row(values, 1);
        const Row *row = is_sparse ? &group[k % SPARSE_GROUP] : &values->row;
        int shift = (int)(k & last_field) * bits;
        for (int64_t v = 0; v < vectors; v++) {
            Vec x = (Vec)vec_decode(encoding, &conversion, row->at[v] >> shift);
            x = has_zero ? x - (Vec)zero->row.at[v] : x;
            x = is_scaled ? x * (Vec)scale->row.at[v] : x;
            vec_store_as(dtype, to + v * size * VEC_LANES, x);
        }
    }
}

ALWAYS_INLINE void convert_from(Encoding encoding, const Decoding *d, Reader *readers, char *to)
{
    switch (d->dtype) {
    case DTYPE_BF16: convert_rows(encoding, DTYPE_BF16, d, readers, to); break;
    case DTYPE_F16: convert_rows(encoding, DTYPE_F16, d, readers, to); break;
    case DTYPE_TF32: convert_rows(encoding, DTYPE_TF32, d, readers, to); break;
    default: convert_rows(encoding, DTYPE_F32, d, readers, to);
    }
}

static void decode_strip(const Decoding *d, int64_t first, int64_t count)
{
    Reader readers[FACTOR_PARTS];
    for (int part = 0; part < FACTOR_PARTS; part++)
        start_reader(&readers[part], &d->parts[part], first, count);
    int64_t size = dtype_size(d->dtype);
    char *to = d->rows + first * size;
    bool converts = d->parts[FACTOR_VALUES].dtype != d->dtype;
    if (converts && readers[FACTOR_VALUES].conversion.from == ENCODING_INT8)
        convert_from(ENCODING_INT8, d, readers, to);
    else if (converts)
        convert_from(ENCODING_MINIFLOAT, d, readers, to);
    else if (size == 1)
        expand_rows(1, d, readers, to);
    else if (size == 2)
        expand_rows(2, d, readers, to);
    else
        expand_rows(4, d, readers, to);
}

void SIMD_NAME(kernel_decode)(const Decoding *decoding)
{
    for (int64_t first = 0; first < decoding->lines; first += STRIP)
        decode_strip(decoding, first, min_i64(STRIP, decoding->lines - first));
}
