/* Single values as text. The C library converts the floats, under the "C" locale whatever the
 * embedding program has chosen. */
#include <errno.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/dtype.h"

enum { LONGEST_NUMBER = 400 };

/* Returns the thread's locale for leave_c_locale, or 0 if memory ran out. */
static locale_t enter_c_locale(void)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    return plain ? uselocale(plain) : (locale_t)0;
}

static void leave_c_locale(locale_t previous)
{
    freelocale(uselocale(previous));
}

static bool consists_of(const char *string, const char *characters)
{
    return *string && !string[strspn(string, characters)];
}

static bool parse_unsigned(const char *digits, int base, uint64_t limit, uint64_t *value)
{
    if (!consists_of(digits, base == 16 ? "0123456789abcdefABCDEF" : "0123456789"))
        return false;
    errno = 0;
    *value = strtoull(digits, NULL, base);
    return errno == 0 && *value <= limit;
}

static bool parse_integer(const char *string, Scalar *value)
{
    bool negative = *string == '-';
    /* The bits of the lowest value are also its magnitude. */
    Scalar end = negative ? scalar_lowest(value->dtype) : scalar_highest(value->dtype);
    uint64_t magnitude;
    if (!parse_unsigned(string + negative, 10, end.bits, &magnitude))
        return false;
    *value = scalar_from_int(value->dtype, (int64_t)(negative ? 0 - magnitude : magnitude));
    return true;
}

/* A number too large for the type is refused. */
static bool parse_float(const char *string, Scalar *value)
{
    DType dtype = value->dtype;
    if (strncmp(string, "0x", 2) == 0)
        return parse_unsigned(string + 2, 16, low_bits(dtype_bits(dtype)), &value->bits);
    bool named = !strcmp(string, "nan") || !strcmp(string + (*string == '-'), "inf");
    if (!named && !consists_of(string, "0123456789+-.eE"))
        return false;
    char *end;
    double number = dtype == DTYPE_F32 ? strtof(string, &end) : strtod(string, &end);
    *value = scalar_from_double(dtype, number);
    double held = scalar_to_double(*value);
    if (named)
        return held == number || (isnan(held) && isnan(number));
    /* f4e2m1 saturates, so its result is finite either way. */
    return !*end && isfinite(held) && fabs(number) < 2 * scalar_to_double(scalar_highest(dtype));
}

bool scalar_parse(DType dtype, const char *string, size_t length, Scalar *value)
{
    char copy[LONGEST_NUMBER + 1];
    if (length == 0 || length > LONGEST_NUMBER || memchr(string, 0, length))
        return false;
    memcpy(copy, string, length);
    copy[length] = 0;
    *value = (Scalar){dtype, 0};
    if (dtype == DTYPE_BOOL) {
        value->bits = !strcmp(copy, "true");
        return value->bits || !strcmp(copy, "false");
    }
    if (dtype_is_integer(dtype))
        return parse_integer(copy, value);
    locale_t previous = enter_c_locale();
    if (!previous)
        return false;
    bool parsed = parse_float(copy, value);
    leave_c_locale(previous);
    return parsed;
}

static void print_float(Text *text, Scalar value)
{
    double number = scalar_to_double(value);
    char digits[32];
    for (int precision = 1; precision <= 17; precision++) {
        int length = snprintf(digits, sizeof digits, "%.*g", precision, number);
        Scalar back = {value.dtype, 0};
        if (!parse_float(digits, &back) || back.bits != value.bits)
            continue;
        /* %g writes 100 as 1e+02. */
        if (strstr(digits, "e+") && snprintf(NULL, 0, "%.0f", number) <= length)
            text_format(text, "%.0f", number);
        else
            text_add(text, digits);
        return;
    }
    text_format(text, "0x%" PRIx64, value.bits);
}

void scalar_print(Text *text, Scalar value)
{
    value.bits &= low_bits(dtype_bits(value.dtype));
    if (value.dtype == DTYPE_BOOL) {
        text_add(text, value.bits ? "true" : "false");
    } else if (dtype_is_signed(value.dtype)) {
        text_format(text, "%" PRId64, scalar_to_int(value));
    } else if (dtype_is_integer(value.dtype)) {
        text_format(text, "%" PRIu64, value.bits);
    } else {
        locale_t previous = enter_c_locale();
        text->failed |= !previous;
        if (!previous)
            return;
        print_float(text, value);
        leave_c_locale(previous);
    }
}
