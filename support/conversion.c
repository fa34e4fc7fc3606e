#include "support/conversion.h"

/* ENCODING_COUNT for a type that has none. */
static Encoding encoding_of(DType dtype)
{
    switch (dtype) {
    case DTYPE_F32: return ENCODING_F32;
    case DTYPE_F16: return ENCODING_F16;
    case DTYPE_BF16: return ENCODING_BF16;
    case DTYPE_I32: return ENCODING_INT32;
    default: break;
    }
    if (dtype_is_minifloat(dtype))
        return ENCODING_MINIFLOAT;
    if (!dtype_is_integer(dtype) || dtype_size(dtype) > 2)
        return ENCODING_COUNT;
    return dtype_size(dtype) == 1 ? ENCODING_INT8 : ENCODING_INT16;
}

static void plan_integer_result(Conversion *c, DType to)
{
    IntegerFormat format = integer_format(to);
    bool wraps = !c->saturates && encoding_is_integer(c->from);
    c->to_mask = format.mask;
    c->low = wraps ? INT32_MIN : (int32_t)(0 - format.sign);
    c->high = wraps ? INT32_MAX : (int32_t)(format.mask - format.sign);
}

bool conversion_plan(Conversion *c, ScalarOp op, DType to, DType from)
{
    if (op != SCALAR_CAST && op != SCALAR_SATURATE)
        return false;
    Encoding target = encoding_of(to), source = encoding_of(from);
    bool rounds_twice = from == DTYPE_I32 && dtype_is_float(to) && to != DTYPE_F32;
    if (target == ENCODING_COUNT || source == ENCODING_COUNT || rounds_twice || to == DTYPE_F8E8M0)
        return false;
    *c = (Conversion){target,
                      source,
                      op == SCALAR_SATURATE,
                      integer_format(from),
                      minifloat_formats[from],
                      minifloat_formats[to]};
    if (dtype_is_integer(to))
        plan_integer_result(c, to);
    else if (c->saturates)
        c->largest = (float)scalar_largest_finite(to);
    return true;
}
