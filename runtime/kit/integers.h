/* Integer operations that are defined for every value, as Kiln's instructions are: they wrap, a
 * division by zero gives zero, and a long shift moves every bit out. This is C, CUDA and OpenCL at
 * once. It needs FUNCTION, and the types from i32 to u64. */

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
/* A program may set a register that it never reads. */
#define REGISTER __attribute__((unused))

FUNCTION i64 wrap_add(i64 a, i64 b)
{
    return (i64)((u64)a + (u64)b);
}

FUNCTION i64 wrap_sub(i64 a, i64 b)
{
    return (i64)((u64)a - (u64)b);
}

FUNCTION i64 wrap_mul(i64 a, i64 b)
{
    return (i64)((u64)a * (u64)b);
}

/* The counter of a loop, which is below `end`, after one more turn. */
FUNCTION i64 next_turn(i64 turn, i64 end, i64 step)
{
    return (u64)end - (u64)turn > (u64)step ? turn + step : end;
}

/* A negative power truncates to zero, except one of 1 or -1. */
#define INTEGER_FUNCTIONS(T, Unsigned, is_signed)                                  \
    FUNCTION T min_##T(T a, T b)                                                   \
    {                                                                              \
        return MIN(a, b);                                                          \
    }                                                                              \
    FUNCTION T max_##T(T a, T b)                                                   \
    {                                                                              \
        return MAX(a, b);                                                          \
    }                                                                              \
    FUNCTION T div_##T(T a, T b)                                                   \
    {                                                                              \
        return !b ? 0 : is_signed && !~b ? (T)(0 - (Unsigned)a) : a / b;           \
    }                                                                              \
    FUNCTION T rem_##T(T a, T b)                                                   \
    {                                                                              \
        return !b || (is_signed && !~b) ? 0 : a % b;                               \
    }                                                                              \
    FUNCTION T shl_##T(T a, T b)                                                   \
    {                                                                              \
        return (Unsigned)b < 8 * sizeof a ? (T)((Unsigned)a << b) : 0;             \
    }                                                                              \
    FUNCTION T shr_##T(T a, T b)                                                   \
    {                                                                              \
        return (Unsigned)b < 8 * sizeof a ? a >> b : a >> (8 * sizeof a - 1) >> 1; \
    }                                                                              \
    FUNCTION T pow_##T(T a, T b)                                                   \
    {                                                                              \
        if (is_signed && b >> (8 * sizeof b - 1) && a != 1 && ~a)                  \
            return 0;                                                              \
        Unsigned power = 1, base = (Unsigned)a;                                    \
        for (Unsigned left = (Unsigned)b; left; left >>= 1, base *= base)          \
            power *= left & 1 ? base : 1;                                          \
        return (T)power;                                                           \
    }

INTEGER_FUNCTIONS(i32, u32, true)
INTEGER_FUNCTIONS(u32, u32, false)
INTEGER_FUNCTIONS(i64, u64, true)
INTEGER_FUNCTIONS(u64, u64, false)
