/* The definition of every elementwise operation.
 *
 * A row goes through in chunks, which are widened, operated on and narrowed, so an operation is
 * written for each domain and not for each type. There are three domains: vectors of f32, for the
 * operations of vector_math.h on the types that compute in f32; f64, for every other use of a
 * float; and 64-bit integers. The conversions of vector_convert.h need no widening. */
#include <sleef.h>

#include "support/vector_convert.h"

enum { CHUNK = 256 };

typedef union {
    Vec vectors[CHUNK / VEC_LANES];
    float singles[CHUNK];
    double doubles[CHUNK];
    uint64_t integers[CHUNK]; /* signed types are sign-extended */
} Chunk;

static char *element_at(ScalarRow row, int64_t index)
{
    return (char *)row.data + index * row.stride * dtype_size(row.dtype);
}

ALWAYS_INLINE void copy_sized(int64_t size, int64_t count, ScalarRow to, ScalarRow from)
{
    for (int64_t i = 0; i < count; i++)
        memmove((char *)to.data + i * to.stride * size, (char *)from.data + i * from.stride * size,
                (size_t)size);
}

/* A scale is often the same along a whole row. */
static void fill_words(int64_t count, char *to, const void *word)
{
    Vec words = vec_broadcast(word);
    int64_t i = 0;
    for (; i + VEC_LANES <= count; i += VEC_LANES)
        vec_store(to + i * 4, words);
    for (; i < count; i++)
        memcpy(to + i * 4, &words, 4);
}

static void copy_row(int64_t count, ScalarRow to, ScalarRow from)
{
    int64_t size = dtype_size(to.dtype);
    if (to.stride == 1 && from.stride == 1)
        memmove(to.data, from.data, (size_t)(count * size));
    else if (size == 4 && to.stride == 1 && from.stride == 0)
        fill_words(count, to.data, from.data);
    else if (size == 4)
        copy_sized(4, count, to, from);
    else if (size == 2)
        copy_sized(2, count, to, from);
    else if (size == 1)
        copy_sized(1, count, to, from);
    else
        copy_sized(8, count, to, from);
}

/* Vectors of f32. */

static void load_singles(Chunk *chunk, int64_t count, ScalarRow row)
{
    int64_t vectors = ceil_div(count, VEC_LANES);
    if (dtype_reads_as_f32(row.dtype)) {
        chunk->vectors[vectors - 1] = (Vec){0};
        copy_row(count, (ScalarRow){chunk, row.dtype, 1}, row);
        return;
    }
    VecHalves halves[CHUNK / VEC_LANES];
    halves[vectors - 1] = (VecHalves){0};
    copy_row(count, (ScalarRow){halves, row.dtype, 1}, row);
    for (int64_t i = 0; i < vectors; i++)
        chunk->vectors[i] = vec_load_as(row.dtype, &halves[i]);
}

/* The last vector must be filled. */
static void store_singles(const Chunk *chunk, int64_t count, ScalarRow row)
{
    Chunk narrow;
    int64_t step = VEC_LANES * dtype_size(row.dtype);
    for (int64_t i = 0; i * VEC_LANES < count; i++)
        vec_store_as(row.dtype, (char *)&narrow + i * step, chunk->vectors[i]);
    copy_row(count, row, (ScalarRow){&narrow, row.dtype, 1});
}

static void apply_singles(ScalarOp op, int64_t count, Chunk *a, const Chunk *b)
{
#define AS_CASE(id)                                                               \
    case SCALAR_##id:                                                             \
        for (int64_t i = 0; i * VEC_LANES < count; i++)                           \
            a->vectors[i] = vec_apply(SCALAR_##id, a->vectors[i], b->vectors[i]); \
        break;
    switch (op) {
        VEC_OPS(AS_CASE)
    default: break;
    }
}

static void convert_chunk(const Conversion *conversion, int64_t count, ScalarRow result,
                          ScalarRow row)
{
    if (result.stride == 1 && row.stride == 1 && count >= VEC_LANES) {
        vec_convert_row(conversion, count, result.data, row.data);
        return;
    }
    Chunk from, to;
    from.vectors[0] = (Vec){0};
    copy_row(count, (ScalarRow){&from, row.dtype, 1}, row);
    vec_convert_row(conversion, max_i64(count, VEC_LANES), &to, &from);
    copy_row(count, result, (ScalarRow){&to, result.dtype, 1});
}

/* 64-bit integers. */

/* The low bytes of a chunk's integers, as a row of `dtype`. */
static ScalarRow low_bytes(Chunk *chunk, DType dtype)
{
    return (ScalarRow){chunk, dtype, 8 / dtype_size(dtype)};
}

ALWAYS_INLINE void load_sized(int64_t size, Chunk *chunk, int64_t count, ScalarRow row)
{
    uint64_t mask = low_bits(dtype_bits(row.dtype));
    uint64_t sign = dtype_is_signed(row.dtype) ? mask / 2 + 1 : 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = 0;
        memcpy(&bits, (char *)row.data + i * row.stride * size, (size_t)size);
        chunk->integers[i] = ((bits & mask) ^ sign) - sign;
    }
}

static void load_integers(Chunk *chunk, int64_t count, ScalarRow row)
{
    switch (dtype_size(row.dtype)) {
    case 1: load_sized(1, chunk, count, row); break;
    case 2: load_sized(2, chunk, count, row); break;
    case 4: load_sized(4, chunk, count, row); break;
    default: copy_row(count, (ScalarRow){chunk, row.dtype, 1}, row);
    }
    for (int64_t i = 0; i < count && row.dtype == DTYPE_BOOL; i++)
        chunk->integers[i] = chunk->integers[i] != 0;
}

static void store_integers(Chunk *chunk, int64_t count, ScalarRow row)
{
    for (int64_t i = 0; i < count && row.dtype == DTYPE_BOOL; i++)
        chunk->integers[i] = chunk->integers[i] != 0;
    for (int64_t i = 0; i < count && dtype_bits(row.dtype) < 8; i++)
        chunk->integers[i] &= low_bits(dtype_bits(row.dtype));
    copy_row(count, row, low_bytes(chunk, row.dtype));
}

static uint64_t integer_power(uint64_t base, uint64_t exponent, bool is_signed)
{
    /* A reciprocal truncates to zero, except that of 1 or -1, which is itself. */
    if (is_signed && (int64_t)exponent < 0 && base != 1 && base != UINT64_MAX)
        return 0;
    uint64_t power = 1;
    for (; exponent; exponent >>= 1, base *= base)
        if (exponent & 1)
            power *= base;
    return power;
}

static uint64_t integer_quotient(uint64_t a, uint64_t b, bool is_signed)
{
    if (b == 0)
        return 0;
    if (!is_signed)
        return a / b;
    return b == UINT64_MAX ? 0 - a : (uint64_t)((int64_t)a / (int64_t)b);
}

ALWAYS_INLINE uint64_t integer_result(ScalarOp op, DType dtype, uint64_t a, uint64_t b)
{
    bool is_signed = dtype_is_signed(dtype);
    bool less = is_signed ? (int64_t)a < (int64_t)b : a < b;
    uint64_t sign_fill = is_signed && (int64_t)a < 0 ? UINT64_MAX : 0;
    switch (op) {
    case SCALAR_ADD: return a + b;
    case SCALAR_SUB: return a - b;
    case SCALAR_MUL: return a * b;
    case SCALAR_DIV: return integer_quotient(a, b, is_signed);
    case SCALAR_REM: return b ? a - integer_quotient(a, b, is_signed) * b : 0;
    case SCALAR_POW: return integer_power(a, b, is_signed);
    case SCALAR_MAX: return less ? b : a;
    case SCALAR_MIN: return less ? a : b;
    case SCALAR_NEG: return 0 - a;
    case SCALAR_ABS: return sign_fill ? 0 - a : a;
    case SCALAR_EQ: return a == b;
    case SCALAR_NE: return a != b;
    case SCALAR_LT: return less;
    case SCALAR_LE: return less || a == b;
    case SCALAR_AND: return a & b;
    case SCALAR_OR: return a | b;
    case SCALAR_XOR: return a ^ b;
    case SCALAR_NOT: return dtype == DTYPE_BOOL ? !a : ~a;
    case SCALAR_SHL: return b < 64 ? a << b : 0;
    case SCALAR_SHR: return sign_fill ^ (b < 64 ? (a ^ sign_fill) >> b : 0);
    default: return a;
    }
}

/* The common operations have loops of their own. */
static void apply_integers(ScalarOp op, DType dtype, int64_t count, Chunk *a, const Chunk *b)
{
#define LOOP(op)                                                                    \
    for (int64_t i = 0; i < count; i++)                                             \
        a->integers[i] = integer_result(op, dtype, a->integers[i], b->integers[i]); \
    break
    switch (op) {
    case SCALAR_CAST: break;
    case SCALAR_ADD: LOOP(SCALAR_ADD);
    case SCALAR_SUB: LOOP(SCALAR_SUB);
    case SCALAR_MUL: LOOP(SCALAR_MUL);
    case SCALAR_MAX: LOOP(SCALAR_MAX);
    case SCALAR_MIN: LOOP(SCALAR_MIN);
    default: LOOP(op);
    }
}

static void clamp_integers(Chunk *chunk, int64_t count, DType from, DType to)
{
    uint64_t highest = scalar_highest(to).bits;
    int64_t lowest = (int64_t)(0 - scalar_lowest(to).bits);
    for (int64_t i = 0; i < count; i++) {
        uint64_t x = chunk->integers[i];
        if (dtype_is_signed(from) && (int64_t)x < 0)
            chunk->integers[i] = (uint64_t)max_i64((int64_t)x, lowest);
        else
            chunk->integers[i] = x < highest ? x : highest;
    }
}

/* x / 2^shift. The remainder decides, since x plus half of 2^63 may not fit. */
static int64_t shift_rounding(int64_t x, int shift, Rounding rounding)
{
    uint64_t whole = (uint64_t)1 << shift, twice_rest = 2 * ((uint64_t)x & (whole - 1));
    int64_t below = x >> shift;
    switch (rounding) {
    case ROUNDING_HALF_EVEN: return below + (twice_rest + (below & 1) > whole);
    case ROUNDING_HALF_AWAY: return below + (twice_rest + (x >= 0) > whole);
    case ROUNDING_FLOOR: return below;
    case ROUNDING_TRUNCATE: return below + (x < 0 && twice_rest);
    default: return below + (twice_rest >= whole);
    }
}

static int64_t rescale(int64_t product, uint32_t control)
{
    int shift = (int)(control % 64);
    Rounding rounding = (Rounding)(1 + control / 64);
    if (rounding == ROUNDING_DOUBLE && shift > 31) {
        product = min_i64(shift_rounding(product, 31, ROUNDING_HALF_UP), INT32_MAX);
        return shift_rounding(product, shift - 31, ROUNDING_HALF_AWAY);
    }
    return max_i64(min_i64(shift_rounding(product, shift, rounding), INT32_MAX), INT32_MIN);
}

static void rescale_chunk(int64_t count, ScalarRow result, const ScalarRow *rows)
{
    Chunk x[3];
    for (int i = 0; i < 3; i++)
        load_integers(&x[i], count, rows[i]);
    for (int64_t i = 0; i < count; i++)
        x[0].integers[i] = (uint64_t)rescale((int64_t)(x[0].integers[i] * x[1].integers[i]),
                                             (uint32_t)x[2].integers[i]);
    store_integers(&x[0], count, result);
}

/* f64. */

/* Rounding to odd keeps the fact that bits were lost, so that a later rounding to a type at least
 * two bits narrower is as good as a single one (Boldo and Melquiond). */
static float round_to_odd_single(double value)
{
    float nearest = (float)value;
    if (nearest == value || isnan(value))
        return nearest;
    uint32_t bits;
    memcpy(&bits, &nearest, sizeof bits);
    bits = (bits - (fabsf(nearest) > fabs(value))) | 1;
    memcpy(&nearest, &bits, sizeof bits);
    return nearest;
}

/* The f64 from which a further cast to `to` gives the integer rounded once. */
static double integer_to_double(uint64_t bits, DType from, DType to)
{
    bool negative = dtype_is_signed(from) && (int64_t)bits < 0;
    uint64_t size = negative ? 0 - bits : bits;
    if (to != DTYPE_F64 && size >> 53 && size & 0x7ff)
        size = (size & ~(uint64_t)0x7ff) | 0x800;
    return negative ? -(double)size : (double)size;
}

static void load_doubles(Chunk *chunk, int64_t count, ScalarRow row, DType result)
{
    Chunk narrow;
    if (row.dtype == DTYPE_F64) {
        copy_row(count, (ScalarRow){chunk, DTYPE_F64, 1}, row);
    } else if (dtype_is_minifloat(row.dtype)) {
        for (int64_t i = 0; i < count; i++)
            chunk->doubles[i] = minifloat_decode(row.dtype, *(uint8_t *)element_at(row, i));
    } else if (dtype_is_float(row.dtype)) {
        load_singles(&narrow, count, row);
        for (int64_t i = 0; i < count; i++)
            chunk->doubles[i] = narrow.singles[i];
    } else {
        load_integers(&narrow, count, row);
        for (int64_t i = 0; i < count; i++)
            chunk->doubles[i] = integer_to_double(narrow.integers[i], row.dtype, result);
    }
}

static void doubles_to_integers(Chunk *chunk, int64_t count, DType dtype)
{
    uint64_t highest = scalar_highest(dtype).bits, lowest = 0 - scalar_lowest(dtype).bits;
    for (int64_t i = 0; i < count; i++) {
        double value = chunk->doubles[i];
        if (dtype == DTYPE_BOOL)
            chunk->integers[i] = value != 0;
        else if (isnan(value))
            chunk->integers[i] = 0;
        else if (value >= 0)
            chunk->integers[i] = value >= (double)highest ? highest : (uint64_t)value;
        else
            chunk->integers[i] =
                value <= (double)(int64_t)lowest ? lowest : (uint64_t)(int64_t)value;
    }
}

/* A cast rounds straight to the row's type; other operations give an f32 on the way. */
static void store_doubles(Chunk *chunk, int64_t count, ScalarRow row, ScalarOp op)
{
    if (row.dtype == DTYPE_F64) {
        for (int64_t i = 0; i < count; i++)
            if (isnan(chunk->doubles[i]))
                chunk->integers[i] = 0x7ff8000000000000u;
        copy_row(count, row, (ScalarRow){chunk, DTYPE_F64, 1});
    } else if (dtype_is_minifloat(row.dtype)) {
        for (int64_t i = 0; i < count; i++)
            *(uint8_t *)element_at(row, i) = minifloat_encode(row.dtype, chunk->doubles[i]);
    } else if (dtype_is_float(row.dtype)) {
        Chunk narrow;
        bool odd = op == SCALAR_CAST && row.dtype != DTYPE_F32;
        narrow.vectors[(count - 1) / VEC_LANES] = (Vec){0};
        for (int64_t i = 0; i < count; i++)
            narrow.singles[i] =
                odd ? round_to_odd_single(chunk->doubles[i]) : (float)chunk->doubles[i];
        store_singles(&narrow, count, row);
    } else {
        doubles_to_integers(chunk, count, row.dtype);
        store_integers(chunk, count, row);
    }
}

/* SLEEF's `cinz` functions give the same bits on every host, without FMA hardware. */
#define SLEEF(name) Sleef_cinz_##name##d1_u10purec

ALWAYS_INLINE double double_result(ScalarOp op, double a, double b)
{
    switch (op) {
    case SCALAR_ADD: return a + b;
    case SCALAR_SUB: return a - b;
    case SCALAR_MUL: return a * b;
    case SCALAR_DIV: return a / b;
    case SCALAR_REM: return fmod(a, b); /* exact, so the same in every C library */
    case SCALAR_POW: return SLEEF(pow)(a, b);
    case SCALAR_MAX: return a > b || isnan(a) ? a : b;
    case SCALAR_MIN: return a < b || isnan(a) ? a : b;
    case SCALAR_NEG: return -a;
    case SCALAR_ABS: return fabs(a);
    case SCALAR_EQ: return a == b;
    case SCALAR_NE: return a != b;
    case SCALAR_LT: return a < b;
    case SCALAR_LE: return a <= b;
    case SCALAR_FLOOR: return floor(a);
    case SCALAR_CEIL: return ceil(a);
    case SCALAR_ROUND: return nearbyint(a);
    case SCALAR_SQRT: return sqrt(a);
    case SCALAR_EXP: return SLEEF(exp)(a);
    case SCALAR_LOG: return SLEEF(log)(a);
    case SCALAR_TANH: return SLEEF(tanh)(a);
    case SCALAR_ERF: return SLEEF(erf)(a);
    case SCALAR_SIN: return SLEEF(sin)(a);
    case SCALAR_COS: return SLEEF(cos)(a);
    case SCALAR_ASIN: return SLEEF(asin)(a);
    case SCALAR_ACOS: return SLEEF(acos)(a);
    case SCALAR_ATAN: return SLEEF(atan)(a);
    case SCALAR_EXPM1: return SLEEF(expm1)(a);
    case SCALAR_LOG1P: return a > 1e300 ? SLEEF(log)(a) : SLEEF(log1p)(a); /* which overflows */
    default: return a;
    }
}

/* `rows` holds one operand or two; `last` is the index of the last. */
static void apply_chunk(ScalarOp op, int64_t count, ScalarRow result, const ScalarRow *rows,
                        int last)
{
    Chunk chunks[2], *a = &chunks[0], *b = &chunks[last];
    DType dtype = rows[0].dtype;
    if (vec_holds(dtype) && vec_holds(result.dtype) && vec_defines(op)) {
        for (int i = 0; i <= last; i++)
            load_singles(&chunks[i], count, rows[i]);
        apply_singles(op, count, a, b);
        store_singles(a, count, result);
    } else if (dtype_is_float(dtype) || dtype_is_float(result.dtype)) {
        for (int i = 0; i <= last; i++)
            load_doubles(&chunks[i], count, rows[i], result.dtype);
        for (int64_t i = 0; i < count; i++)
            a->doubles[i] = double_result(op, a->doubles[i], b->doubles[i]);
        store_doubles(a, count, result, op);
    } else {
        for (int i = 0; i <= last; i++)
            load_integers(&chunks[i], count, rows[i]);
        apply_integers(op, dtype, count, a, b);
        store_integers(a, count, result);
    }
}

static void multiply_add_chunk(int64_t count, ScalarRow result, const ScalarRow *rows)
{
    Chunk x[3];
    if (result.dtype == DTYPE_F64) {
        for (int i = 0; i < 3; i++)
            load_doubles(&x[i], count, rows[i], DTYPE_F64);
        for (int64_t i = 0; i < count; i++)
            x[0].doubles[i] = fma(x[0].doubles[i], x[1].doubles[i], x[2].doubles[i]);
        store_doubles(&x[0], count, result, SCALAR_MULADD);
        return;
    }
    for (int i = 0; i < 3; i++)
        load_singles(&x[i], count, rows[i]);
    for (int64_t i = 0; i * VEC_LANES < count; i++)
        x[0].vectors[i] = vec_fma(x[0].vectors[i], x[1].vectors[i], x[2].vectors[i]);
    store_singles(&x[0], count, result);
}

/* Brings each value to one of which a cast gives the result. */
static void saturate_chunk(int64_t count, ScalarRow result, ScalarRow row)
{
    Chunk x;
    if (!dtype_is_float(row.dtype) && !dtype_is_float(result.dtype)) {
        load_integers(&x, count, row);
        clamp_integers(&x, count, row.dtype, result.dtype);
        store_integers(&x, count, result);
        return;
    }
    load_doubles(&x, count, row, result.dtype);
    if (dtype_is_float(result.dtype)) {
        double high = scalar_largest_finite(result.dtype);
        double low = result.dtype == DTYPE_F8E8M0 ? 1 / high : -high;
        for (int64_t i = 0; i < count; i++)
            x.doubles[i] = x.doubles[i] > high ? high : x.doubles[i] < low ? low : x.doubles[i];
    } else {
        for (int64_t i = 0; i < count; i++)
            x.doubles[i] = nearbyint(x.doubles[i]);
    }
    store_doubles(&x, count, result, SCALAR_CAST);
}

/* Selecting moves whole bytes. */
static ScalarRow as_whole_bytes(ScalarRow row)
{
    row.dtype = dtype_is_storage(row.dtype) ? DTYPE_U8 : row.dtype;
    return row;
}

static void select_chunk(int64_t count, ScalarRow result, const ScalarRow *rows)
{
    Chunk chunks[3];
    for (int i = 0; i < 3; i++)
        load_integers(&chunks[i], count, as_whole_bytes(rows[i]));
    for (int64_t i = 0; i < count; i++)
        chunks[0].integers[i] = chunks[chunks[0].integers[i] ? 1 : 2].integers[i];
    store_integers(&chunks[0], count, as_whole_bytes(result));
}

void scalar_apply(ScalarOp op, int64_t count, ScalarRow result, const ScalarRow *operands)
{
    if ((op == SCALAR_COPY || op == SCALAR_BITCAST) && count > 0) {
        copy_row(count, result, operands[0]);
        return;
    }
    int last = scalar_op_info[op].operand_count - 1;
    Conversion conversion;
    bool converts = conversion_plan(&conversion, op, result.dtype, operands[0].dtype);
    for (int64_t start = 0; start < count; start += CHUNK) {
        ScalarRow to = {element_at(result, start), result.dtype, result.stride};
        ScalarRow rows[SCALAR_MAX_OPERANDS] = {{0}};
        for (int i = 0; i <= last; i++) {
            rows[i] = operands[i];
            rows[i].data = element_at(operands[i], start);
        }
        if (converts)
            convert_chunk(&conversion, min_i64(CHUNK, count - start), to, rows[0]);
        else if (op == SCALAR_SELECT)
            select_chunk(min_i64(CHUNK, count - start), to, rows);
        else if (op == SCALAR_MULADD)
            multiply_add_chunk(min_i64(CHUNK, count - start), to, rows);
        else if (op == SCALAR_SATURATE)
            saturate_chunk(min_i64(CHUNK, count - start), to, rows[0]);
        else if (op == SCALAR_RESCALE)
            rescale_chunk(min_i64(CHUNK, count - start), to, rows);
        else
            apply_chunk(op, min_i64(CHUNK, count - start), to, rows, last);
    }
}
