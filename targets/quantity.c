/* A number is held as decimal digits and a power of ten. A unit's prefix only moves that power, so
 * "400 ns" and "0.4 us" round once and to the same double, and the C library never sees a decimal
 * point, which it would read by the locale. */
#include "targets/quantity.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    int tens, twos; /* it is 10^tens * 2^twos base units */
    bool is_printed;
} Unit;

/* The printed units of each list ascend. Capacities count in 1024s however they are spelt, as
 * memory data sheets do; rates count in 1000s. */
// clang-format off
static const Unit no_units[] = {{"", 0, 0, true}, {0}};
static const Unit cycle_units[] = {{"cycles", 0, 0, true}, {"cycle"}, {""}, {0}};
static const Unit size_units[] = {
    {"B", 0, 0, true}, {"KiB", 0, 10, true}, {"MiB", 0, 20, true}, {"GiB", 0, 30, true},
    {"TiB", 0, 40, true}, {"KB", 0, 10}, {"MB", 0, 20}, {"GB", 0, 30}, {"TB", 0, 40},
    {"bytes"}, {""}, {0}};
static const Unit width_units[] = {
    {"bit", 0, 0, true}, {"bits"}, {"B", 0, 3}, {"byte", 0, 3}, {"bytes", 0, 3}, {0}};
static const Unit frequency_units[] = {
    {"Hz", 0, 0, true}, {"kHz", 3, 0, true}, {"MHz", 6, 0, true}, {"GHz", 9, 0, true}, {0}};
static const Unit time_units[] = {
    {"ps", -12, 0, true}, {"ns", -9, 0, true}, {"us", -6, 0, true}, {"ms", -3, 0, true},
    {"s", 0, 0, true}, {"\u00b5s", -6}, {"\u03bcs", -6}, {0}};
static const Unit bandwidth_units[] = {
    {"B/s", 0, 0, true}, {"kB/s", 3, 0, true}, {"MB/s", 6, 0, true}, {"GB/s", 9, 0, true},
    {"TB/s", 12, 0, true}, {"KiB/s", 0, 10}, {"MiB/s", 0, 20}, {"GiB/s", 0, 30}, {"TiB/s", 0, 40},
    {"bit/s", 0, -3}, {"kbit/s", 3, -3}, {"Mbit/s", 6, -3}, {"Gbit/s", 9, -3}, {"Tbit/s", 12, -3},
    {0}};
static const Unit energy_units[] = {
    {"fJ", -15, 0, true}, {"pJ", -12, 0, true}, {"nJ", -9, 0, true}, {"J", 0, 0, true},
    {"uJ", -6}, {"\u00b5J", -6}, {"\u03bcJ", -6}, {0}};
static const Unit byte_energy_units[] = {
    {"fJ/B", -15, 0, true}, {"pJ/B", -12, 0, true}, {"nJ/B", -9, 0, true}, {"J/B", 0, 0, true},
    {"fJ/byte", -15}, {"pJ/byte", -12}, {"nJ/byte", -9}, {"fJ/bit", -15, 3}, {"pJ/bit", -12, 3},
    {"nJ/bit", -9, 3}, {0}};
static const Unit power_units[] = {
    {"mW", -3, 0, true}, {"W", 0, 0, true}, {"kW", 3, 0, true}, {"uW", -6}, {"\u00b5W", -6},
    {"\u03bcW", -6}, {0}};
static const Unit length_units[] = {
    {"nm", -9, 0, true}, {"m", 0, 0, true}, {"um", -6}, {"\u00b5m", -6}, {"\u03bcm", -6}, {0}};
// clang-format on

static const struct {
    const Unit *units;
    const char *base_unit;
    bool is_integer;
} quantities[] = {
    [QUANTITY_COUNT] = {no_units, "", true},   [QUANTITY_CYCLES] = {cycle_units, "cycles", true},
    [QUANTITY_SIZE] = {size_units, "B", true}, [QUANTITY_WIDTH] = {width_units, "bit", true},
    [QUANTITY_RATIO] = {no_units, ""},         [QUANTITY_FREQUENCY] = {frequency_units, "Hz"},
    [QUANTITY_TIME] = {time_units, "s"},       [QUANTITY_BANDWIDTH] = {bandwidth_units, "B/s"},
    [QUANTITY_ENERGY] = {energy_units, "J"},   [QUANTITY_BYTE_ENERGY] = {byte_energy_units, "J/B"},
    [QUANTITY_POWER] = {power_units, "W"},     [QUANTITY_LENGTH] = {length_units, "m"},
};

bool quantity_is_integer(Quantity quantity)
{
    return quantities[quantity].is_integer;
}

const char *quantity_base_unit(Quantity quantity)
{
    return quantities[quantity].base_unit;
}

enum { MAX_DIGITS = 60, MAX_EXPONENT = 9999 };

/* digits * 10^exponent */
typedef struct {
    char digits[MAX_DIGITS + 1];
    int count, exponent;
} Decimal;

static bool is_upper(char c)
{
    return c >= 'A' && c <= 'Z';
}

static double decimal_value(const Decimal *decimal, int tens)
{
    char plain[MAX_DIGITS + 16];
    snprintf(plain, sizeof plain, "%se%d", decimal->digits, decimal->exponent + tens);
    return strtod(plain, NULL);
}

static const char *scan_exponent(const char *at, Decimal *decimal)
{
    if ((*at != 'e' && *at != 'E') || !is_digit(at[1 + (at[1] == '-' || at[1] == '+')]))
        return at;
    char *end;
    long exponent = strtol(at + 1, &end, 10);
    decimal->exponent += (int)max_i64(-MAX_EXPONENT, min_i64(exponent, MAX_EXPONENT));
    return end;
}

/* Returns the end of an unsigned number, or NULL if there is none. */
static const char *scan_decimal(const char *at, Decimal *decimal)
{
    *decimal = (Decimal){0};
    for (bool in_fraction = false; is_digit(*at) || (*at == '.' && !in_fraction); at++) {
        if (*at == '.') {
            in_fraction = true;
            continue;
        }
        if (decimal->count == MAX_DIGITS)
            return NULL;
        decimal->digits[decimal->count++] = *at;
        decimal->exponent -= in_fraction;
    }
    return decimal->count ? scan_exponent(at, decimal) : NULL;
}

static const Unit *find_unit(Quantity quantity, const char *name)
{
    for (const Unit *unit = quantities[quantity].units; unit->name; unit++) {
        const char *a = unit->name, *b = name;
        while (*a && (is_upper(*a) ? *a | 0x20 : *a) == (is_upper(*b) ? *b | 0x20 : *b))
            a++, b++;
        if (!*a && !*b)
            return unit;
    }
    return NULL;
}

/* Whether a unit of bytes is spelt as bits often are: "Gb/s" and "pJ/b", but neither "GB/s" nor
 * "gb/s". */
static bool might_mean_bits(const Unit *unit, const char *written)
{
    const char *byte = strchr(unit->name, 'B');
    return byte && written[byte - unit->name] == 'b' &&
           (is_upper(written[0]) || strchr(unit->name, 'J'));
}

static bool wrong_unit(Quantity quantity, const char *written, Error *error)
{
    if (is_digit(written[*written == '_' || *written == '\'']))
        return error_set(error, ERROR_INPUT, "do not group digits");
    if (quantity == QUANTITY_RATIO && *written == '%')
        return error_set(error, ERROR_INPUT, "expected a fraction, as 0.85 for 85%%");
    if (quantities[quantity].units == no_units)
        return error_set(error, ERROR_INPUT, "expected a number without a unit");
    Text names = {0};
    for (const Unit *unit = quantities[quantity].units; unit->name; unit++)
        if (unit->is_printed)
            text_format(&names, "%s%s", names.length ? ", " : "", unit->name);
    error_set(error, ERROR_INPUT, "the unit is %s; use %s%s", *written ? "unknown" : "missing",
              strchr(text_string(&names), ',') ? "one of " : "", text_string(&names));
    text_free(&names);
    return false;
}

static const Unit *read_unit(Quantity quantity, const char *written, Error *error)
{
    while (*written == ' ' || *written == '\t' || strncmp(written, "\u00a0", 2) == 0)
        written += *written == ' ' || *written == '\t' ? 1 : 2;
    const Unit *unit = find_unit(quantity, written);
    if (!unit) {
        wrong_unit(quantity, written, error);
    } else if (quantity == QUANTITY_POWER && written[0] == 'M') {
        error_set(error, ERROR_INPUT, "%s could mean milliwatts or megawatts; write mW or kW",
                  written);
        return NULL;
    } else if (might_mean_bits(unit, written) ||
               (quantity == QUANTITY_WIDTH && strcmp(written, "b") == 0)) {
        error_set(error, ERROR_INPUT, "%s could mean bits or bytes; write %s for bytes%s", written,
                  unit->name,
                  quantity == QUANTITY_BANDWIDTH     ? ", or Gbit/s for bits"
                  : quantity == QUANTITY_BYTE_ENERGY ? ", or pJ/bit for bits"
                  : quantity == QUANTITY_WIDTH       ? ", or bit for bits"
                                                     : "");
        return NULL;
    }
    return unit;
}

bool quantity_parse(Quantity quantity, const char *string, double *value, Error *error)
{
    if (strchr(string, ','))
        return error_set(error, ERROR_INPUT,
                         "a comma is ambiguous; write a decimal point, and do not group digits");
    Decimal decimal;
    const char *rest = scan_decimal(string + (*string == '-' || *string == '+'), &decimal);
    if (!rest)
        return error_set(error, ERROR_INPUT, "expected a number");
    const Unit *unit = read_unit(quantity, rest, error);
    if (!unit)
        return false;
    double magnitude = ldexp(decimal_value(&decimal, unit->tens), unit->twos);
    if (quantity_is_integer(quantity)) {
        if (unit->twos == 0 && magnitude != floor(magnitude))
            return error_set(error, ERROR_INPUT, "expected a whole number");
        if (unit->twos == 0 && rest - string > 4 && strncmp(rest - 4, ".000", 4) == 0)
            return error_set(error, ERROR_INPUT,
                             "the point could group digits; write a whole number without one");
        magnitude = floor(magnitude);
    }
    *value = *string == '-' && magnitude != 0 ? -magnitude : magnitude;
    return true;
}

/* The fewest digits that give `value`, which is positive and finite. */
static Decimal shortest_decimal(double value)
{
    for (int precision = 0;; precision++) {
        char printed[MAX_DIGITS];
        snprintf(printed, sizeof printed, "%.*e", precision, value);
        Decimal decimal = {.exponent = -precision};
        const char *at = printed;
        for (; *at != 'e'; at++)
            if (is_digit(*at))
                decimal.digits[decimal.count++] = *at;
        scan_exponent(at, &decimal);
        if (precision == 16 || decimal_value(&decimal, 0) == value)
            return decimal;
    }
}

static void print_decimal(Text *text, const Decimal *decimal, int tens)
{
    static const char zeros[] = "0000000000000000";
    int exponent = decimal->exponent - tens, whole = decimal->count + exponent;
    if (abs(whole) >= (int)sizeof zeros)
        text_format(text, "%se%d", decimal->digits, exponent);
    else if (exponent >= 0)
        text_format(text, "%s%.*s", decimal->digits, exponent, zeros);
    else if (whole > 0)
        text_format(text, "%.*s.%s", whole, decimal->digits, decimal->digits + whole);
    else
        text_format(text, "0.%.*s%s", -whole, zeros, decimal->digits);
}

/* The largest unit that leaves at least 1 and, if it is binary, no fraction. */
static const Unit *best_unit(Quantity quantity, double value)
{
    const Decimal one = {"1", 1, 0};
    const Unit *best = quantities[quantity].units;
    for (const Unit *unit = best; unit->is_printed; unit++) {
        double size = ldexp(decimal_value(&one, unit->tens), unit->twos);
        if (value >= size && (unit->twos == 0 || fmod(value, size) == 0))
            best = unit;
    }
    return best;
}

void quantity_print(Text *text, Quantity quantity, double value)
{
    if (signbit(value))
        text_add(text, "-");
    value = fabs(value);
    const char *unit_name = quantity_base_unit(quantity);
    if (value == 0 || !isfinite(value)) {
        text_format(text, "%.0f", value);
    } else {
        const Unit *unit = best_unit(quantity, value);
        Decimal decimal = shortest_decimal(ldexp(value, -unit->twos));
        print_decimal(text, &decimal, unit->tens);
        unit_name = quantity == QUANTITY_CYCLES && value == 1 ? "cycle" : unit->name;
    }
    if (*unit_name)
        text_format(text, " %s", unit_name);
}

static bool is_unit(Quantity quantity, const char *written)
{
    Error error = {0};
    bool is = read_unit(quantity, written, &error);
    error_clear(&error);
    return is;
}

/* Such a pattern cannot ignore case, so each letter has both where the other would be read too. */
static void print_unit_pattern(Text *text, Quantity quantity, const char *name)
{
    char other[16], lower[16];
    snprintf(lower, sizeof lower, "%s", name);
    bool has_fixed_capital = false;
    for (int i = 0; name[i]; i++) {
        bool is_letter = is_upper((char)(name[i] & ~0x20));
        snprintf(other, sizeof other, "%s", name);
        other[i] ^= 0x20;
        bool is_free = is_letter && is_unit(quantity, other);
        text_format(text, is_free ? "[%c%c]" : "%c", name[i], other[i]);
        has_fixed_capital |= is_upper(name[i]) && !is_free;
        lower[i] = is_upper(name[i]) ? other[i] : name[i];
    }
    if (has_fixed_capital && is_unit(quantity, lower))
        text_format(text, "|%s", lower);
}

void quantity_print_pattern(Text *text, Quantity quantity)
{
    text_add(text, "\\+?([0-9]+\\.?[0-9]*|\\.[0-9]+)([eE][+\\-]?[0-9]+)?");
    const Unit *units = quantities[quantity].units;
    if (units == no_units)
        return;
    text_add(text, "\\p{Zs}*(");
    for (const Unit *unit = units; unit->name; unit++) {
        text_add(text, unit > units && *unit->name ? "|" : "");
        print_unit_pattern(text, quantity, unit->name);
    }
    text_add(text, find_unit(quantity, "") ? ")?" : ")");
}
