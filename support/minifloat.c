#include "support/minifloat.h"

#include <math.h>

/* A format without a fraction has no denormals, and so no zero. */
static int lowest_exponent(const MinifloatFormat *format)
{
    return (format->fraction_bits > 0) - format->bias;
}

double minifloat_decode(DType dtype, uint8_t bits)
{
    const MinifloatFormat *format = &minifloat_formats[dtype];
    int code = bits & (format->sign - 1), one = 1 << format->fraction_bits;
    if (format->nan && bits == format->nan)
        return NAN;
    double size = code == format->overflow && code != format->nan ? INFINITY : NAN;
    if (code <= format->largest) {
        int exponent = code / one - format->bias, lowest = lowest_exponent(format);
        size = exponent < lowest ? ldexp(code, lowest) : ldexp(one + code % one, exponent);
    }
    return (bits & format->sign ? -size : size) / one;
}

uint8_t minifloat_encode(DType dtype, double value)
{
    const MinifloatFormat *format = &minifloat_formats[dtype];
    if (isnan(value) || (!format->sign && value <= 0))
        return (uint8_t)format->nan;
    double size = fmin(fabs(value), 0x1p200);
    int lowest = lowest_exponent(format), exponent = size < ldexp(1, lowest) ? lowest : ilogb(size);
    /* The steps include the leading one, and rounding may carry into the exponent. */
    int steps = (int)nearbyint(ldexp(size, format->fraction_bits - exponent));
    int code =
        (int)max_i64((exponent + format->bias - 1) * (1 << format->fraction_bits) + steps, 0);
    if (code > format->largest)
        code = format->overflow;
    bool is_signless = code == format->nan && code != 0;
    is_signless |= code == 0 && format->nan == format->sign;
    return (uint8_t)(signbit(value) && !is_signless ? code | format->sign : code);
}

double minifloat_largest(DType dtype)
{
    return minifloat_decode(dtype, (uint8_t)minifloat_formats[dtype].largest);
}
