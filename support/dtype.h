/* Element types and single values of them. */
#ifndef KILN_SUPPORT_DTYPE_H
#define KILN_SUPPORT_DTYPE_H

#include <string.h>

#include "support/text.h"

typedef enum {
    DTYPE_KIND_FLOAT,
    DTYPE_KIND_SIGNED,
    DTYPE_KIND_UNSIGNED,
    DTYPE_KIND_BOOL
} DTypeKind;

/* The numbers are ONNX's, and program files store them. A bool is one byte, 0 or 1. An element of
 * 4 or 2 bits lies in the low bits of a byte of its own: it is written with zeros above it, and
 * what is above it is not part of its value.
 *
 * The numbers from 48 on are Kiln's own, for types that exist only on the device. A tf32 is laid
 * out and read as an f32, but every result of that type is rounded to 10 bits of fraction. */
// clang-format off
#define DTYPES(X) /* id, number, text, bits, kind */ \
    X(F32,         1, "f32",        32, FLOAT)    \
    X(U8,          2, "u8",          8, UNSIGNED) \
    X(I8,          3, "i8",          8, SIGNED)   \
    X(U16,         4, "u16",        16, UNSIGNED) \
    X(I16,         5, "i16",        16, SIGNED)   \
    X(I32,         6, "i32",        32, SIGNED)   \
    X(I64,         7, "i64",        64, SIGNED)   \
    X(BOOL,        9, "bool",        8, BOOL)     \
    X(F16,        10, "f16",        16, FLOAT)    \
    X(F64,        11, "f64",        64, FLOAT)    \
    X(U32,        12, "u32",        32, UNSIGNED) \
    X(U64,        13, "u64",        64, UNSIGNED) \
    X(BF16,       16, "bf16",       16, FLOAT)    \
    X(F8E4M3FN,   17, "f8e4m3fn",    8, FLOAT)    \
    X(F8E4M3FNUZ, 18, "f8e4m3fnuz",  8, FLOAT)    \
    X(F8E5M2,     19, "f8e5m2",      8, FLOAT)    \
    X(F8E5M2FNUZ, 20, "f8e5m2fnuz",  8, FLOAT)    \
    X(U4,         21, "u4",          4, UNSIGNED) \
    X(I4,         22, "i4",          4, SIGNED)   \
    X(F4E2M1,     23, "f4e2m1",      4, FLOAT)    \
    X(F8E8M0,     24, "f8e8m0",      8, FLOAT)    \
    X(U2,         25, "u2",          2, UNSIGNED) \
    X(I2,         26, "i2",          2, SIGNED)   \
    X(TF32,       48, "tf32",       32, FLOAT)

/* A byte of several elements, the first in its low bits. Only a product takes it apart; to any
 * other operation it is a storage type whose value is that of the byte. */
#define PACKED_DTYPES(X) /* id, number, text, element */ \
    X(U4X2,       49, "u4x2",     U4)     \
    X(I4X2,       50, "i4x2",     I4)     \
    X(F4E2M1X2,   51, "f4e2m1x2", F4E2M1) \
    X(U2X4,       52, "u2x4",     U2)     \
    X(I2X4,       53, "i2x4",     I2)
// clang-format on

#define AS_ENUM(id, number, ...) DTYPE_##id = (number),
typedef enum { DTYPE_NONE = 0, DTYPES(AS_ENUM) PACKED_DTYPES(AS_ENUM) DTYPE_LIMIT } DType;
#undef AS_ENUM

typedef struct {
    const char *name; /* NULL where no type has the number */
    int bits, bytes;
    DTypeKind kind;
    DType element; /* of a packed type */
} DTypeInfo;

extern const DTypeInfo dtype_info[DTYPE_LIMIT];

static inline bool dtype_is_valid(int64_t number)
{
    return number > 0 && number < DTYPE_LIMIT && dtype_info[number].name;
}

/* Whether a model, a tensor file or a program's input or output may have the type. */
static inline bool dtype_is_onnx(int64_t number)
{
    return dtype_is_valid(number) && number < DTYPE_TF32;
}

static inline const char *dtype_name(DType dtype)
{
    return dtype_is_valid(dtype) ? dtype_info[dtype].name : "?";
}

static inline int64_t dtype_size(DType dtype)
{
    return dtype_info[dtype].bytes;
}

static inline int dtype_bits(DType dtype)
{
    return dtype_info[dtype].bits;
}

static inline bool dtype_is_float(DType dtype)
{
    return dtype_info[dtype].kind == DTYPE_KIND_FLOAT;
}

static inline bool dtype_is_signed(DType dtype)
{
    return dtype_info[dtype].kind == DTYPE_KIND_SIGNED;
}

static inline bool dtype_is_integer(DType dtype)
{
    return dtype_is_signed(dtype) || dtype_info[dtype].kind == DTYPE_KIND_UNSIGNED;
}

static inline bool dtype_reads_as_f32(DType dtype)
{
    return dtype == DTYPE_F32 || dtype == DTYPE_TF32;
}

static inline bool dtype_is_packed(DType dtype)
{
    return dtype_info[dtype].element != DTYPE_NONE;
}

/* What a packed type holds; any other type itself. */
static inline DType dtype_element(DType dtype)
{
    return dtype_is_packed(dtype) ? dtype_info[dtype].element : dtype;
}

/* How many of those it holds. */
static inline int dtype_packing(DType dtype)
{
    return dtype_is_packed(dtype) ? 8 / dtype_bits(dtype_element(dtype)) : 1;
}

/* The packed type that holds this one, or else the type itself. */
DType dtype_packed(DType element);

/* The floats of a byte, the integers of less and the packed types are for storage: they are moved,
 * converted and tested for equality, but have no arithmetic. */
static inline bool dtype_is_storage(DType dtype)
{
    return dtype_bits(dtype) < (dtype_is_float(dtype) ? 16 : 8) || dtype_is_packed(dtype);
}

/* The two 8-bit floats that products take. */
static inline bool dtype_is_f8(DType dtype)
{
    return dtype == DTYPE_F8E4M3FN || dtype == DTYPE_F8E5M2;
}

/* Whether a product can convert an operand of this type as it reads it. */
static inline bool dtype_is_narrow(DType dtype)
{
    return dtype_is_f8(dtype) || dtype == DTYPE_F4E2M1 ||
           (dtype_is_integer(dtype) && dtype_size(dtype) == 1);
}

/* Whether it is one of the floats that those are converted to. */
static inline bool dtype_is_wide(DType dtype)
{
    return dtype_reads_as_f32(dtype) || dtype == DTYPE_BF16 || dtype == DTYPE_F16;
}

/* DTYPE_NONE if no type has that name. */
DType dtype_from_name(const char *name, size_t length);

/* The type in which products of `dtype` are summed: f32 for the narrow floats, i32 for the
 * integers narrower than that, otherwise the type itself. */
DType dtype_accumulator(DType dtype);

/* The type of a sum of products of `a` and `b`, which are one number type or each i8 or u8.
 * Otherwise DTYPE_NONE. */
static inline DType dtype_product(DType a, DType b)
{
    bool are_bytes = (a == DTYPE_I8 || a == DTYPE_U8) && (b == DTYPE_I8 || b == DTYPE_U8);
    bool are_alike = a == b && a != DTYPE_BOOL && !dtype_is_storage(a);
    return are_bytes || are_alike ? dtype_accumulator(a) : DTYPE_NONE;
}

/* Widening is exact. Narrowing rounds to nearest even and gives the canonical NaN. */
float f16_to_f32(uint16_t bits);
uint16_t f32_to_f16(float value);
float bf16_to_f32(uint16_t bits);
uint16_t f32_to_bf16(float value);

/* One value. Hosts are little-endian, so `&bits` points at an element of `dtype`; the bytes above
 * it are zero. */
typedef struct {
    DType dtype;
    uint64_t bits;
} Scalar;

Scalar scalar_load(DType dtype, const void *data, int64_t index);
void scalar_store(Scalar value, void *data, int64_t index);

/* Conversions follow the `cast` operation of scalar.h. */
Scalar scalar_from_double(DType dtype, double value);
Scalar scalar_from_int(DType dtype, int64_t value);
double scalar_to_double(Scalar value);
int64_t scalar_to_int(Scalar value);

/* For loops over many elements, which are mostly f32. */
static inline double scalar_load_double(DType dtype, const void *data, int64_t index)
{
    float value;
    if (dtype != DTYPE_F32)
        return scalar_to_double(scalar_load(dtype, data, index));
    memcpy(&value, (const char *)data + index * (int64_t)sizeof value, sizeof value);
    return value;
}

/* The ends of a type's range; infinities for the floats that have arithmetic. */
Scalar scalar_lowest(DType dtype);
Scalar scalar_highest(DType dtype);

/* Prints the shortest text that scalar_parse reads back to the same bits: `3`, `-0.5`, `1e-05`,
 * `inf`, `nan`, `true`, or the bits in hexadecimal for a NaN that is not the canonical one. Neither
 * depends on the locale. */
void scalar_print(Text *text, Scalar value);
bool scalar_parse(DType dtype, const char *string, size_t length, Scalar *value);

#endif
