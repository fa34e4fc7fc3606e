/* The elementwise operations: worked examples, and the functions against the C library. */
#include <float.h>
#include <math.h>

#include "support/scalar.h"
#include "tests/unit/testing.h"

typedef struct {
    ScalarOp op;
    DType dtype;
    const char *a, *b, *expected;
    DType cast_to;
} Example;

// clang-format off
#define UNARY(op, type, a, expected) {SCALAR_##op, DTYPE_##type, a, a, expected}
#define BINARY(op, type, a, b, expected) {SCALAR_##op, DTYPE_##type, a, b, expected}
#define CAST(type, a, to, expected) {SCALAR_CAST, DTYPE_##type, a, a, expected, DTYPE_##to}
#define SATURATE(type, a, to, expected) {SCALAR_SATURATE, DTYPE_##type, a, a, expected, DTYPE_##to}

static const Example examples[] = {
    UNARY(COPY, F32, "0xff800001", "0xff800001"), CAST(F32, "0xff800001", F32, "nan"),
    CAST(F32, "-2.9", I8, "-2"), CAST(F32, "300", I8, "127"), CAST(F32, "-inf", I32, "-2147483648"),
    CAST(F32, "nan", I64, "0"), CAST(F64, "-1", U16, "0"), CAST(F16, "nan", BOOL, "true"),
    CAST(F64, "9223372036854775808", I64, "9223372036854775807"),
    CAST(F64, "9223372036854775808", U64, "9223372036854775808"), CAST(F32, "-0", BOOL, "false"),
    CAST(I32, "-1", U8, "255"), CAST(I8, "-1", U64, "18446744073709551615"),
    CAST(I32, "256", BOOL, "true"), CAST(BOOL, "true", BF16, "1"), CAST(I32, "65520", F16, "inf"),
    /* Just above a tie, by less than f64 or f32 can hold. */
    CAST(I64, "1152921573326323713", F32, "0x5d800001"), CAST(I32, "16842753", BF16, "0x4b81"),
    CAST(U64, "18446744073709551615", F64, "18446744073709551616"),
    CAST(I64, "9007199254740993", F64, "9007199254740992"),

    SATURATE(F32, "2.5", I8, "2"), SATURATE(F32, "-3.5", I8, "-4"), SATURATE(F32, "nan", U8, "0"),
    SATURATE(F32, "127.5", I8, "127"), SATURATE(F16, "-inf", I4, "-8"), SATURATE(F32, "3e9", I32, "2147483647"),
    SATURATE(I32, "-1", U8, "0"), SATURATE(I32, "256", U8, "255"), SATURATE(I64, "-32769", I16, "-32768"),
    SATURATE(U64, "18446744073709551615", I64, "9223372036854775807"), SATURATE(I8, "-1", U64, "0"),
    SATURATE(U32, "4294967295", I8, "127"), SATURATE(I32, "65520", F16, "65504"),
    SATURATE(F32, "-inf", F32, "0xff7fffff"), SATURATE(F32, "inf", BF16, "0x7f7f"), SATURATE(F64, "1e300", TF32, "0x7f7fe000"),
    SATURATE(F32, "465", F8E4M3FN, "448"), SATURATE(F32, "nan", F8E4M3FN, "nan"), SATURATE(F32, "-inf", F8E5M2, "-57344"),
    SATURATE(F32, "nan", F4E2M1, "0"), SATURATE(F32, "-1", F8E8M0, "0x00"), SATURATE(F32, "inf", F8E8M0, "0xfe"),

    BINARY(ADD, F16, "2048", "1", "2048"), BINARY(ADD, F32, "inf", "-inf", "nan"),
    BINARY(ADD, I8, "127", "1", "-128"), BINARY(SUB, U8, "0", "1", "255"),
    BINARY(SUB, F64, "1", "0.25", "0.75"), BINARY(MUL, F32, "0x00000004", "0.5", "0x00000002"),
    BINARY(MUL, U16, "65535", "65535", "1"), BINARY(MUL, F64, "0", "inf", "nan"),
    BINARY(DIV, F32, "1", "-0", "-inf"), BINARY(DIV, I32, "-7", "2", "-3"), BINARY(DIV, I32, "7", "0", "0"),
    BINARY(DIV, I64, "-9223372036854775808", "-1", "-9223372036854775808"),
    BINARY(DIV, U64, "7", "18446744073709551615", "0"), BINARY(REM, I32, "-7", "2", "-1"),
    BINARY(REM, I64, "-9223372036854775808", "-1", "0"), BINARY(REM, U8, "7", "0", "0"),
    BINARY(REM, F32, "-7.5", "2", "-1.5"), BINARY(POW, F32, "-2", "3", "-8"),
    BINARY(POW, F32, "-2", "0.5", "nan"), BINARY(POW, F64, "nan", "0", "1"),
    BINARY(POW, I32, "3", "4", "81"), BINARY(POW, I32, "2", "-1", "0"), BINARY(POW, I8, "-1", "-3", "-1"),
    BINARY(MAX, F32, "nan", "1", "nan"), BINARY(MAX, F32, "1", "0xffc00001", "nan"),
    BINARY(MAX, F32, "0", "-0", "-0"), BINARY(MIN, F32, "-0", "0", "0"), BINARY(MIN, F64, "nan", "1", "nan"),
    BINARY(MIN, F16, "-1", "2", "-1"), BINARY(MAX, I8, "-1", "1", "1"), BINARY(MIN, BOOL, "true", "false", "false"),
    UNARY(NEG, F32, "0", "-0"), UNARY(NEG, F32, "nan", "nan"), UNARY(NEG, U8, "1", "255"),
    UNARY(ABS, I8, "-128", "-128"), UNARY(ABS, I16, "-5", "5"), UNARY(ABS, BF16, "-2", "2"),
    BINARY(EQ, F32, "0", "-0", "true"), BINARY(NE, F32, "nan", "nan", "true"), BINARY(LE, F32, "nan", "1", "false"),
    BINARY(LT, I8, "-1", "0", "true"), BINARY(LT, U64, "18446744073709551615", "0", "false"),
    BINARY(LE, I32, "3", "3", "true"), BINARY(AND, U8, "12", "10", "8"), BINARY(OR, U8, "12", "10", "14"),
    BINARY(XOR, BOOL, "true", "true", "false"), UNARY(NOT, BOOL, "true", "false"), UNARY(NOT, I8, "0", "-1"),
    BINARY(SHL, U8, "3", "7", "128"), BINARY(SHL, U64, "1", "64", "0"), BINARY(SHL, I8, "1", "-1", "0"),
    BINARY(SHR, I8, "-128", "2", "-32"), BINARY(SHR, I64, "-1", "100", "-1"), BINARY(SHR, U8, "128", "8", "0"),
    UNARY(FLOOR, F32, "-0.5", "-1"), UNARY(CEIL, F32, "-0.5", "-0"), UNARY(ROUND, F32, "2.5", "2"),
    UNARY(ROUND, F16, "3.5", "4"), UNARY(SQRT, F32, "-1", "nan"), UNARY(SQRT, F64, "2.25", "1.5"),

    UNARY(EXP, F32, "0", "1"), UNARY(EXP, F32, "-inf", "0"), UNARY(EXP, F32, "-3.4e38", "0"),
    UNARY(EXP, F32, "88.8", "inf"), UNARY(EXP, F32, "inf", "inf"), UNARY(EXP, F32, "-103.9", "0x00000001"),
    UNARY(TANH, F32, "-0", "-0"), UNARY(TANH, F32, "-inf", "-1"), UNARY(TANH, F32, "1e-40", "1e-40"),
    UNARY(ERF, F32, "-0", "-0"), UNARY(ERF, F32, "inf", "1"), UNARY(ERF, F32, "-4", "-1"),
    UNARY(LOG, F32, "0", "-inf"), UNARY(LOG1P, F64, "inf", "inf"), UNARY(SIN, F32, "inf", "nan"),
};
// clang-format on

static Scalar parse(DType dtype, const char *text)
{
    Scalar value;
    ck_assert_msg(scalar_parse(dtype, text, strlen(text), &value), "cannot parse %s", text);
    return value;
}

START_TEST(gives_worked_examples)
{
    for (const Example *e = examples; e < examples + COUNT_OF(examples); e++) {
        Scalar a = parse(e->dtype, e->a), b = parse(e->dtype, e->b);
        Scalar result = {scalar_result_type(e->op, (DType[]){e->dtype, e->dtype}, e->cast_to)};
        scalar_apply(e->op, 1, (ScalarRow){&result.bits, result.dtype, 1},
                     (ScalarRow[]){{&a.bits, e->dtype, 1}, {&b.bits, e->dtype, 1}});
        ck_assert_msg(result.bits == parse(result.dtype, e->expected).bits,
                      "%s %s of %s and %s is %#llx", dtype_name(e->dtype),
                      scalar_op_info[e->op].name, e->a, e->b, (unsigned long long)result.bits);
    }
}
END_TEST

static const struct {
    int32_t a, b;
    int shift;
    int32_t expected[ROUNDING_DOUBLE]; /* in the order of Rounding */
} rescalings[] = {
    {5, 1, 1, {3, 2, 3, 2, 2, 3}},
    {-5, 1, 1, {-2, -2, -3, -3, -2, -2}},
    {-7, 1, 1, {-3, -4, -4, -4, -3, -3}},
    {-7, 3, 0, {-21, -21, -21, -21, -21, -21}},
    {5, 1 << 30, 33, {1, 1, 1, 0, 0, 1}},
    {3, 1 << 30, 33, {0, 0, 0, 0, 0, 1}}, /* 3/8, which the first of two roundings makes a half */
    {-4, 1 << 30, 33, {0, 0, -1, -1, 0, -1}},
    {INT32_MIN, INT32_MIN, 63, {1, 0, 1, 0, 0, 0}},
    {INT32_MIN, INT32_MIN, 31, {INT32_MAX, INT32_MAX, INT32_MAX, INT32_MAX, INT32_MAX, INT32_MAX}},
    {INT32_MIN, 3, 1, {INT32_MIN, INT32_MIN, INT32_MIN, INT32_MIN, INT32_MIN, INT32_MIN}},
};

static int32_t rescale(int32_t a, int32_t b, int32_t c)
{
    scalar_apply(SCALAR_RESCALE, 1, (ScalarRow){&a, DTYPE_I32, 1},
                 (ScalarRow[]){{&a, DTYPE_I32, 1}, {&b, DTYPE_I32, 1}, {&c, DTYPE_I32, 1}});
    return a;
}

START_TEST(rescales_with_each_rounding)
{
    int32_t a = rescalings[_i].a, b = rescalings[_i].b, shift = rescalings[_i].shift;
    for (Rounding rounding = ROUNDING_HALF_UP; rounding <= ROUNDING_DOUBLE; rounding++)
        ck_assert_int_eq(rescale(a, b, scalar_rescale_control(shift, rounding)),
                         rescalings[_i].expected[rounding - 1]);
    ck_assert_int_eq(rescale(a, b, shift - 64), rescalings[_i].expected[0]);
    ck_assert_int_eq(rescale(a, b, shift + 64 * 9), rescalings[_i].expected[0]);
}
END_TEST

static const struct {
    ScalarOp op;
    double (*exact)(double);
    double f32_ulps;
} functions[] = {
    {SCALAR_EXP, exp, 1.5},   {SCALAR_TANH, tanh, 2},      {SCALAR_ERF, erf, 2.5},
    {SCALAR_SQRT, sqrt, 0.5}, {SCALAR_LOG, log, 0.51},     {SCALAR_SIN, sin, 0.51},
    {SCALAR_COS, cos, 0.51},  {SCALAR_EXPM1, expm1, 0.51}, {SCALAR_LOG1P, log1p, 0.51},
};

static double error_in_ulps(double actual, double exact, int digits, int min_exponent)
{
    if (isnan(exact) || isnan(actual))
        return isnan(exact) && isnan(actual) ? 0 : INFINITY;
    if (actual == exact || (digits == FLT_MANT_DIG && actual == (float)exact))
        return 0;
    int exponent = exact == 0 ? min_exponent : (int)max_i64(ilogb(exact) + 1, min_exponent);
    return fabs(actual - exact) / ldexp(1, exponent - digits);
}

/* A million values, evenly spread over all the bit patterns. */
START_TEST(f32_functions_are_accurate)
{
    enum { RUN = 1000, STEP = 4295 };
    double worst = 0;
    for (uint32_t run = 0; run < RUN; run++) {
        float x[RUN], y[RUN];
        for (uint32_t i = 0; i < RUN; i++)
            memcpy(&x[i], &(uint32_t){(run * RUN + i) * STEP}, sizeof x[i]);
        scalar_apply(functions[_i].op, RUN, (ScalarRow){y, DTYPE_F32, 1},
                     &(ScalarRow){x, DTYPE_F32, 1});
        for (int i = 0; i < RUN; i++)
            worst = fmax(worst,
                         error_in_ulps(y[i], functions[_i].exact(x[i]), FLT_MANT_DIG, FLT_MIN_EXP));
    }
    ck_assert_double_le(worst, functions[_i].f32_ulps);
}
END_TEST

/* The bound allows for the C library's own error. */
START_TEST(f64_functions_are_accurate)
{
    uint64_t seed = 1;
    double worst = 0;
    for (int i = 0; i < 50000; i++) {
        uint64_t bits = random_next(&seed);
        double x = (double)(int64_t)bits * 0x1p-58, y;
        if (i % 2)
            memcpy(&x, &bits, sizeof x);
        scalar_apply(functions[_i].op, 1, (ScalarRow){&y, DTYPE_F64, 1},
                     &(ScalarRow){&x, DTYPE_F64, 1});
        worst = fmax(worst, error_in_ulps(y, functions[_i].exact(x), DBL_MANT_DIG, DBL_MIN_EXP));
    }
    ck_assert_double_le(worst, 3);
}
END_TEST

START_TEST(follows_strides_across_chunks)
{
    enum { COUNT = 700 };
    float values[COUNT], two = 2, results[2 * COUNT] = {0};
    uint8_t odd[COUNT];
    for (int i = 0; i < COUNT; i++)
        values[i] = (float)i, odd[i] = i % 2;
    ScalarRow result = {results, DTYPE_F32, 2}, repeated = {&two, DTYPE_F32, 0};
    scalar_apply(SCALAR_MUL, COUNT, result,
                 (ScalarRow[]){{&values[COUNT - 1], DTYPE_F32, -1}, repeated});
    scalar_apply(SCALAR_SELECT, COUNT, result,
                 (ScalarRow[]){{odd, DTYPE_BOOL, 1}, result, repeated});
    for (int i = 0; i < COUNT; i++)
        ck_assert(results[2 * i] == (i % 2 ? 2 * (COUNT - 1 - i) : 2) && results[2 * i + 1] == 0);
}
END_TEST

/* Most pairs of narrow types convert on vectors. From f64, which holds their values, none does. */
START_TEST(conversions_agree_with_the_way_through_f64)
{
    enum { COUNT = 1 << 14 };
    static uint32_t x[COUNT];
    static double exact[COUNT];
    static uint64_t direct[COUNT], indirect[COUNT];
    uint64_t seed = 1;
    for (int i = 0; i < COUNT; i++) {
        uint64_t bits = random_next(&seed); /* few low bits, often, so that there are ties */
        x[i] = (uint32_t)bits & UINT32_MAX << (i % 2 ? 0 : (bits >> 32) % 24);
    }
    for (DType from = DTYPE_F32; from < DTYPE_LIMIT; from++) {
        if (!dtype_is_valid(from) || from == DTYPE_BOOL || dtype_size(from) > 4)
            continue;
        ScalarRow source = {x, from, 1}, wide = {exact, DTYPE_F64, 1};
        scalar_apply(SCALAR_CAST, COUNT, wide, &source);
        for (DType to = DTYPE_F32; to < DTYPE_LIMIT; to++) {
            ScalarOp op = _i ? SCALAR_SATURATE : SCALAR_CAST;
            if (!scalar_result_type(op, &from, to) ||
                (op == SCALAR_CAST && dtype_is_integer(from) && dtype_is_integer(to)))
                continue;
            scalar_apply(op, COUNT, (ScalarRow){direct, to, 1}, &source);
            scalar_apply(op, COUNT, (ScalarRow){indirect, to, 1}, &wide);
            ck_assert_msg(memcmp(direct, indirect, (size_t)(COUNT * dtype_size(to))) == 0,
                          "%s to %s differs", dtype_name(from), dtype_name(to));
        }
    }
}
END_TEST

START_TEST(knows_types_and_identities)
{
    DType mixed[] = {DTYPE_BOOL, DTYPE_I8, DTYPE_I8}, invalid[] = {(DType)8};
    ck_assert_int_eq(scalar_result_type(SCALAR_SELECT, mixed, DTYPE_NONE), DTYPE_I8);
    ck_assert_int_eq(scalar_result_type(SCALAR_LT, mixed + 1, DTYPE_NONE), DTYPE_BOOL);
    ck_assert_int_eq(scalar_result_type(SCALAR_EQ, mixed, DTYPE_NONE), DTYPE_NONE);
    ck_assert_int_eq(scalar_result_type(SCALAR_EXP, mixed + 1, DTYPE_NONE), DTYPE_NONE);
    ck_assert_int_eq(scalar_result_type(SCALAR_CAST, mixed, DTYPE_NONE), DTYPE_NONE);
    ck_assert_int_eq(scalar_result_type(SCALAR_COPY, invalid, DTYPE_NONE), DTYPE_NONE);
    ck_assert_uint_eq(scalar_identity(SCALAR_ADD, DTYPE_F32).bits, 0);
    ck_assert_uint_eq(scalar_identity(SCALAR_MUL, DTYPE_F16).bits, 0x3c00);
    ck_assert_uint_eq(scalar_identity(SCALAR_MAX, DTYPE_F32).bits, 0xff800000);
    ck_assert_uint_eq(scalar_identity(SCALAR_MIN, DTYPE_I8).bits, 127);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, gives_worked_examples);
    tcase_add_loop_test(tests, rescales_with_each_rounding, 0, COUNT_OF(rescalings));
    tcase_add_loop_test(tests, f32_functions_are_accurate, 0, COUNT_OF(functions));
    tcase_add_loop_test(tests, f64_functions_are_accurate, 0, COUNT_OF(functions));
    tcase_add_test(tests, follows_strides_across_chunks);
    tcase_add_loop_test(tests, conversions_agree_with_the_way_through_f64, 0, 2);
    tcase_add_test(tests, knows_types_and_identities);
}
