/* Each format is a row of numbers. A code is the bits below the sign, which rise with the
 * magnitude. */
#include "support/minifloat.h"

#include <math.h>

typedef struct {
    int fraction_bits, bias;
    int sign;              /* its bit, if there is one */
    int largest, overflow; /* codes: of the largest finite value, and of what is beyond it */
    int nan;               /* where it is the sign bit alone, there is no -0 */
} Format;

// clang-format off
static const Format formats[DTYPE_LIMIT] = {
    [DTYPE_F8E4M3FN]   = {3,   7, 0x80, 0x7e, 0x7f, 0x7f},
    [DTYPE_F8E4M3FNUZ] = {3,   8, 0x80, 0x7f, 0x80, 0x80},
    [DTYPE_F8E5M2]     = {2,  15, 0x80, 0x7b, 0x7c, 0x7e},
    [DTYPE_F8E5M2FNUZ] = {2,  16, 0x80, 0x7f, 0x80, 0x80},
    [DTYPE_F4E2M1]     = {1,   1, 0x08, 0x07, 0x07, 0x00},
    [DTYPE_F8E8M0]     = {0, 127, 0x00, 0xfe, 0xff, 0xff},
};
// clang-format on

/* A format without a fraction has no denormals, and so no zero. */
static int lowest_exponent(const Format *format)
{
    return (format->fraction_bits > 0) - format->bias;
}

double minifloat_decode(DType dtype, uint8_t bits)
{
    const Format *format = &formats[dtype];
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
    const Format *format = &formats[dtype];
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
    return minifloat_decode(dtype, (uint8_t)formats[dtype].largest);
}
