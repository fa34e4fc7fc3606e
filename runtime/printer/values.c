/* Literals, encodings and conversions. They follow support/scalar_apply.c. */
#include "runtime/printer/values.h"

#include <inttypes.h>
#include <math.h>

#include "runtime/target_host.h"

const char *value_class(DType dtype)
{
    bool is_wide = dtype_size(dtype) == 8;
    if (dtype_is_float(dtype))
        return is_wide ? "f64" : "f32";
    return dtype_is_signed(dtype) ? is_wide ? "i64" : "i32" : is_wide ? "u64" : "u32";
}

static const char *float_literal(Printer *p, Scalar scalar)
{
    double value = scalar_to_double(scalar);
    DType dtype = scalar.dtype == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
    scalar = dtype == scalar.dtype ? scalar : scalar_from_double(dtype, value);
    if (!isfinite(value))
        return SAY(p, "%s_value(0x%" PRIx64 "u)", dtype_name(dtype), scalar.bits);
    Text digits = {0};
    scalar_print(&digits, scalar);
    const char *literal =
        SAY(p, "%s%s%s", text_string(&digits), strpbrk(text_string(&digits), ".e") ? "" : ".0",
            dtype == DTYPE_F32 ? "f" : "");
    p->w.text.failed |= digits.failed;
    text_free(&digits);
    return signbit(value) ? SAY(p, "(%s)", literal) : literal;
}

const char *value_literal(Printer *p, Scalar scalar)
{
    DType dtype = scalar.dtype;
    p->listing->uses[dtype] = true;
    if (dtype_is_float(dtype))
        return float_literal(p, scalar);
    const char *cast = dtype_size(dtype) == 8 ? SAY(p, "(%s)", value_class(dtype)) : "";
    if (!dtype_is_signed(dtype))
        return SAY(p, "%s%" PRIu64 "u", cast, scalar.bits);
    int64_t number = scalar_to_int(scalar);
    if (number == INT32_MIN && !cast[0])
        return "(-2147483647 - 1)";
    return SAY(p, "%s%s", cast, writer_group(&p->w, term_text(&p->w, term_number(number))));
}

const char *value_of_bits(Printer *p, DType dtype, const char *bits)
{
    p->listing->uses[dtype] = true;
    if (dtype_is_float(dtype))
        return SAY(p, "%s_value(%s)", dtype_reads_as_f32(dtype) ? "f32" : dtype_name(dtype), bits);
    bits = writer_group(&p->w, bits);
    if (dtype_bits(dtype) < 8)
        return dtype_is_signed(dtype) ? SAY(p, "signed_field(%s, %d)", bits, dtype_bits(dtype))
                                      : SAY(p, "(%s & %du)", bits, (1 << dtype_bits(dtype)) - 1);
    return dtype_is_signed(dtype) ? SAY(p, "(%s)%s", dtype_name(dtype), bits) : bits;
}

const char *value_to_bits(Printer *p, DType dtype, const char *value)
{
    p->listing->uses[dtype] = true;
    if (dtype_is_float(dtype))
        return SAY(p, "%s_bits(%s)", dtype_name(dtype), value);
    value = writer_group(&p->w, value);
    if (dtype == DTYPE_BOOL || dtype_bits(dtype) < 8)
        return SAY(p, "(%s & %d)", value, dtype == DTYPE_BOOL ? 1 : (1 << dtype_bits(dtype)) - 1);
    return SAY(p, "(u%d)%s", dtype_bits(dtype), value);
}

/* A float that will be rounded again is first rounded to odd, so that it is rounded once in
 * effect. */
static const char *to_float(Printer *p, DType to, DType from, const char *value)
{
    bool is_exact = dtype_is_float(from) ? from != DTYPE_F64 : dtype_size(from) < 4;
    if (strcmp(value_class(to), value_class(from)) == 0)
        return value;
    if (to == DTYPE_F64 || to == DTYPE_F32 || is_exact)
        return SAY(p, "(%s)%s", value_class(to), value);
    return SAY(p, "odd_of_%s(%s)",
               dtype_is_float(from)    ? "f64"
               : dtype_is_signed(from) ? "i64"
                                       : "u64",
               value);
}

static const char *clamp_float(Printer *p, DType to, const char *value)
{
    DType held = to == DTYPE_F64 ? DTYPE_F64 : DTYPE_F32;
    double high = scalar_largest_finite(to), low = to == DTYPE_F8E8M0 ? 1 / high : -high;
    return SAY(p, "clamp_%s(%s, %s, %s)", dtype_name(held), value,
               value_literal(p, scalar_from_double(held, low)),
               value_literal(p, scalar_from_double(held, high)));
}

static const char *clamp_integer(Printer *p, DType to, DType from, const char *value)
{
    Scalar low = scalar_lowest(to), high = scalar_highest(to);
    if (dtype_is_signed(from) && scalar_to_int(low) > scalar_to_int(scalar_lowest(from)))
        value = SAY(p, "max_%s(%s, %s)", value_class(from), value,
                    value_literal(p, scalar_from_int(from, scalar_to_int(low))));
    if (high.bits < scalar_highest(from).bits)
        value = SAY(p, "min_%s(%s, %s)", value_class(from), value,
                    value_literal(p, (Scalar){from, high.bits}));
    return value;
}

const char *value_convert(Printer *p, ScalarOp op, DType to, DType from, const char *value)
{
    bool saturates = op == SCALAR_SATURATE;
    if (to == DTYPE_BOOL)
        return SAY(p, "(%s != 0)", value);
    if (dtype_is_float(to)) {
        value = to_float(p, to, from, value);
        return saturates ? clamp_float(p, to, value) : value;
    }
    if (dtype_is_float(from)) {
        DType held = dtype_from_name(value_class(to), 3);
        value = SAY(p, "%s_of_%s(%s)", dtype_name(held), value_class(from),
                    saturates ? SAY(p, "rint(%s)", value) : value);
        return clamp_integer(p, to, held, value);
    }
    value = saturates ? clamp_integer(p, to, from, value) : value;
    return SAY(p, "(%s)%s", value_class(to), value);
}

bool value_sums_are_limited(const Printer *p, DType factors)
{
    return host_sums_are_limited(target_host_sums(&p->code->program->target), factors);
}

const char *value_multiply_add(Printer *p, DType factors, DType sums, const char *a, const char *b,
                               const char *c)
{
    const Target *target = &p->code->program->target;
    if (dtype_is_float(sums))
        return SAY(p, "fma(%s, %s, %s)", a, b, c);
    if (value_sums_are_limited(p, factors))
        return SAY(p, "%s_sum((i64)%s * %s + %s, %d)",
                   target->arithmetic.overflow == OVERFLOW_SATURATE ? "saturate" : "wrap", a, b, c,
                   (int)target->arithmetic.sum_bits);
    int bits = dtype_bits(sums);
    return SAY(p, "((u%d)%s * (u%d)%s + (u%d)%s)", bits, a, bits, b, bits, c);
}
