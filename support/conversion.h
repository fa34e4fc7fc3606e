/* A `cast` or `saturate` between types that fit a 32-bit lane, as the numbers that
 * vector_convert.h needs. */
#ifndef KILN_SUPPORT_CONVERSION_H
#define KILN_SUPPORT_CONVERSION_H

#include "support/minifloat.h"
#include "support/scalar.h"

/* The integers go by the bytes that they take, whatever their sign and bits. */
typedef enum {
    ENCODING_F32,
    ENCODING_F16,
    ENCODING_BF16,
    ENCODING_MINIFLOAT,
    ENCODING_INT8,
    ENCODING_INT16,
    ENCODING_INT32,
    ENCODING_COUNT
} Encoding;

static inline bool encoding_is_integer(Encoding encoding)
{
    return encoding >= ENCODING_INT8;
}

static inline int64_t encoding_size(Encoding encoding)
{
    if (encoding == ENCODING_F32 || encoding == ENCODING_INT32)
        return 4;
    return encoding == ENCODING_MINIFLOAT || encoding == ENCODING_INT8 ? 1 : 2;
}

/* The bits of an integer of at most 32, and its sign bit if it has one. */
typedef struct {
    uint32_t mask, sign;
} IntegerFormat;

static inline IntegerFormat integer_format(DType dtype)
{
    uint32_t mask = (uint32_t)low_bits(dtype_bits(dtype));
    return (IntegerFormat){mask, dtype_is_signed(dtype) ? mask / 2 + 1 : 0};
}

typedef struct {
    Encoding to, from;
    bool saturates;
    IntegerFormat from_integer;
    MinifloatFormat from_minifloat, to_minifloat;
    /* An integer result is clamped to this range, and then cut to its bits. */
    int32_t low, high;
    uint32_t to_mask;
    float largest; /* of a float result that saturates */
} Conversion;

/* False for any other operation, and for types that f32 and i32 lanes cannot convert exactly. */
bool conversion_plan(Conversion *conversion, ScalarOp op, DType to, DType from);

#endif
