/* The table of element types, and single values. Conversions go through scalar_apply and
 * vector_math.h, so that each rounding rule is written once. */
#include "support/dtype.h"

#include "support/minifloat.h"
#include "support/vector_math.h"

#define AS_INFO(id, number, text, bits, kind) \
    [DTYPE_##id] = {text, bits, ((bits) + 7) / 8, DTYPE_KIND_##kind},
#define AS_PACKED_INFO(id, number, text, element) \
    [DTYPE_##id] = {text, 8, 1, DTYPE_KIND_UNSIGNED, DTYPE_##element},
const DTypeInfo dtype_info[DTYPE_LIMIT] = {DTYPES(AS_INFO) PACKED_DTYPES(AS_PACKED_INFO)};

DType dtype_packed(DType element)
{
    for (DType dtype = 0; dtype < DTYPE_LIMIT; dtype++) {
        if (dtype_info[dtype].element == element)
            return dtype;
    }
    return element;
}

DType dtype_from_name(const char *name, size_t length)
{
    for (int number = 0; number < DTYPE_LIMIT; number++) {
        const char *known = dtype_info[number].name;
        if (known && strlen(known) == length && memcmp(known, name, length) == 0)
            return (DType)number;
    }
    return DTYPE_NONE;
}

DType dtype_accumulator(DType dtype)
{
    if (dtype_size(dtype) >= 4 && dtype != DTYPE_TF32)
        return dtype;
    return dtype_is_float(dtype) ? DTYPE_F32 : dtype_is_integer(dtype) ? DTYPE_I32 : dtype;
}

float f16_to_f32(uint16_t bits)
{
    return vec_from_f16((VecBits){bits})[0];
}

uint16_t f32_to_f16(float value)
{
    return (uint16_t)vec_to_f16((Vec){value})[0];
}

float bf16_to_f32(uint16_t bits)
{
    return vec_from_bf16((VecBits){bits})[0];
}

uint16_t f32_to_bf16(float value)
{
    return (uint16_t)vec_to_bf16((Vec){value})[0];
}

/* Copies of a known size are single moves, which the interpreters do for every element. */
Scalar scalar_load(DType dtype, const void *data, int64_t index)
{
    const uint8_t *element = (const uint8_t *)data + index * dtype_size(dtype);
    uint16_t half;
    uint32_t word;
    uint64_t bits;
    switch (dtype_size(dtype)) {
    case 1: return (Scalar){dtype, *element};
    case 2: memcpy(&half, element, sizeof half); return (Scalar){dtype, half};
    case 4: memcpy(&word, element, sizeof word); return (Scalar){dtype, word};
    case 8: memcpy(&bits, element, sizeof bits); return (Scalar){dtype, bits};
    default: return (Scalar){dtype, 0};
    }
}

void scalar_store(Scalar value, void *data, int64_t index)
{
    int64_t size = dtype_size(value.dtype);
    memcpy((char *)data + index * size, &value.bits, (size_t)size);
}

static Scalar cast(DType to, DType from, void *element)
{
    Scalar value = {to, 0};
    scalar_apply(SCALAR_CAST, 1, (ScalarRow){&value.bits, to, 1}, &(ScalarRow){element, from, 1});
    return value;
}

Scalar scalar_from_double(DType dtype, double value)
{
    return cast(dtype, DTYPE_F64, &value);
}

Scalar scalar_from_int(DType dtype, int64_t value)
{
    return cast(dtype, DTYPE_I64, &value);
}

double scalar_to_double(Scalar value)
{
    uint64_t bits = cast(DTYPE_F64, value.dtype, &value.bits).bits;
    double result;
    memcpy(&result, &bits, sizeof result);
    return result;
}

int64_t scalar_to_int(Scalar value)
{
    if (value.dtype == DTYPE_I32) /* the usual index */
        return (int32_t)value.bits;
    return (int64_t)cast(DTYPE_I64, value.dtype, &value.bits).bits;
}

Scalar scalar_highest(DType dtype)
{
    if (dtype_is_float(dtype))
        return scalar_from_double(dtype,
                                  dtype_is_storage(dtype) ? minifloat_largest(dtype) : INFINITY);
    int64_t width = dtype == DTYPE_BOOL ? 1 : dtype_bits(dtype) - dtype_is_signed(dtype);
    return (Scalar){dtype, UINT64_MAX >> (64 - width)};
}

Scalar scalar_lowest(DType dtype)
{
    if (dtype_is_float(dtype) && dtype != DTYPE_F8E8M0)
        return scalar_from_double(dtype, -scalar_to_double(scalar_highest(dtype)));
    return (Scalar){dtype, dtype_is_signed(dtype) ? scalar_highest(dtype).bits + 1 : 0};
}
