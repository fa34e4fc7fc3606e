/* Small definitions that every layer uses. */
#ifndef KILN_SUPPORT_BASE_H
#define KILN_SUPPORT_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))
/* `UNPACK list` takes the brackets off a list that was passed as one macro argument. */
#define UNPACK(...) __VA_ARGS__
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* In any locale. */
static inline bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static inline int64_t min_i64(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t max_i64(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* For hot loops, in which fmin and fmax would be calls. Unlike those, these pass on a NaN in `b`.
 */
static inline double min_f64(double a, double b)
{
    return a < b ? a : b;
}

static inline double max_f64(double a, double b)
{
    return a > b ? a : b;
}

/* For a mask with few bits. Without an instruction for it, the compiler's builtin is a call. */
static inline int count_bits(uint32_t mask)
{
    int count = 0;
    for (; mask; mask &= mask - 1)
        count++;
    return count;
}

static inline int64_t abs_i64(int64_t a)
{
    return a < 0 ? -a : a;
}

/* Rounds towards plus infinity; `b` is positive. */
static inline int64_t ceil_div(int64_t a, int64_t b)
{
    return a / b + (a % b > 0);
}

/* Rounds towards minus infinity; `b` is positive. */
static inline int64_t floor_div(int64_t a, int64_t b)
{
    return a / b - (a % b < 0);
}

/* Not negative. */
static inline int64_t gcd_i64(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return abs_i64(a);
}

/* Of positive numbers. */
static inline int64_t lcm_i64(int64_t a, int64_t b)
{
    return a * (b / gcd_i64(a, b));
}

/* A mask of the lowest 1 to 64 bits. */
static inline uint64_t low_bits(int64_t count)
{
    return UINT64_MAX >> (64 - count);
}

static inline int64_t round_up(int64_t a, int64_t multiple)
{
    return ceil_div(a, multiple) * multiple;
}

#endif
