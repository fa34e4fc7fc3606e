/* Types, the 16-bit formats against their definitions, and values as text. */
#include <math.h>

#include "support/dtype.h"
#include "tests/unit/testing.h"

static const struct {
    DType dtype;
    int fraction_bits, bias;
    uint16_t infinity, nan;
    float (*widen)(uint16_t);
    uint16_t (*narrow)(float);
} formats[] = {
    {DTYPE_F16, 10, 15, 0x7c00, 0x7e00, f16_to_f32, f32_to_f16},
    {DTYPE_BF16, 7, 127, 0x7f80, 0x7fc0, bf16_to_f32, f32_to_bf16},
};

/* IEEE 754's value of positive bits. Infinity comes out as the power of two that it stands for. */
static double value_of(int format, int bits)
{
    int shift = formats[format].fraction_bits, exponent = bits >> shift;
    int significand = bits % (1 << shift) + (exponent ? 1 << shift : 0);
    return ldexp(significand, (exponent ? exponent : 1) - formats[format].bias - shift);
}

START_TEST(widens_every_value)
{
    int wrong = 0;
    for (int bits = 0; bits <= UINT16_MAX; bits++) {
        int size = bits & 0x7fff;
        float wide = formats[_i].widen((uint16_t)bits);
        double expected = size < formats[_i].infinity ? value_of(_i, size) : INFINITY;
        if (size > formats[_i].infinity)
            wrong += !isnan(wide) || formats[_i].narrow(wide) != formats[_i].nan;
        else
            wrong += fabsf(wide) != expected || !!signbit(wide) != bits >> 15 ||
                     formats[_i].narrow(wide) != bits;
    }
    ck_assert_int_eq(wrong, 0);
}
END_TEST

START_TEST(narrows_around_every_tie)
{
    uint16_t (*narrow)(float) = formats[_i].narrow;
    int wrong = 0;
    for (int bits = 0; bits < formats[_i].infinity; bits++) {
        double tie = (value_of(_i, bits) + value_of(_i, bits + 1)) / 2;
        wrong += narrow((float)tie) != bits + bits % 2;
        wrong += narrow(nextafterf((float)tie, 0)) != bits;
        wrong += narrow(-nextafterf((float)tie, INFINITY)) != 0x8000 + bits + 1;
        /* These are ties once they are f32, so they show a cast that rounds twice. */
        wrong += (int)scalar_from_double(formats[_i].dtype, nextafter(tie, 0)).bits != bits;
        wrong +=
            (int)scalar_from_double(formats[_i].dtype, nextafter(tie, INFINITY)).bits != bits + 1;
    }
    ck_assert_int_eq(wrong, 0);
    ck_assert_uint_eq(narrow(3.4e38f), formats[_i].infinity);
}
END_TEST

START_TEST(describes_types)
{
    ck_assert_int_eq(dtype_from_name("bf16x", 4), DTYPE_BF16);
    ck_assert_int_eq(dtype_from_name("f3", 2), DTYPE_NONE);
    ck_assert(!dtype_is_valid(8) && !dtype_is_valid(-1) && !dtype_is_valid(DTYPE_LIMIT));
    ck_assert_int_eq(dtype_accumulator(DTYPE_F16), DTYPE_F32);
    ck_assert_int_eq(dtype_accumulator(DTYPE_U8), DTYPE_I32);
    ck_assert_int_eq(dtype_accumulator(DTYPE_U32), DTYPE_U32);
    ck_assert_int_eq(scalar_to_int(scalar_lowest(DTYPE_I16)), INT16_MIN);
    ck_assert_int_eq(scalar_to_int(scalar_highest(DTYPE_I64)), INT64_MAX);
    ck_assert_uint_eq(scalar_highest(DTYPE_U64).bits, UINT64_MAX);
    ck_assert_uint_eq(scalar_highest(DTYPE_BOOL).bits, 1);
    ck_assert_uint_eq(scalar_lowest(DTYPE_F16).bits, 0xfc00);
}
END_TEST

static const struct {
    Scalar value;
    const char *text;
} spellings[] = {
    {{DTYPE_F32, 0x40400000}, "3"},
    {{DTYPE_F32, 0xbf000000}, "-0.5"},
    {{DTYPE_F32, 0x3727c5ac}, "1e-05"},
    {{DTYPE_F32, 0x42c80000}, "100"},
    {{DTYPE_F32, 0x7f7fffff}, "3.4028235e+38"},
    {{DTYPE_F32, 0x80000000}, "-0"},
    {{DTYPE_F32, 0xff800000}, "-inf"},
    {{DTYPE_F32, 0x7fc00000}, "nan"},
    {{DTYPE_F32, 0xffc00000}, "0xffc00000"},
    {{DTYPE_F16, 0x7bff}, "65504"},
    {{DTYPE_F64, 0x3fb999999999999a}, "0.1"},
    {{DTYPE_F64, 1}, "5e-324"},
    {{DTYPE_I8, 0x80}, "-128"},
    {{DTYPE_I64, 0x8000000000000000}, "-9223372036854775808"},
    {{DTYPE_U64, UINT64_MAX}, "18446744073709551615"},
    {{DTYPE_BOOL, 1}, "true"},
    {{DTYPE_BOOL, 0}, "false"},
};

static bool reads_back(Scalar value, const char *expected)
{
    Text text = {0};
    Scalar back;
    scalar_print(&text, value);
    if (expected)
        ck_assert_str_eq(text_string(&text), expected);
    bool same = scalar_parse(value.dtype, text.data, text.length, &back) && back.bits == value.bits;
    text_free(&text);
    return same;
}

START_TEST(prints_and_parses)
{
    for (int i = 0; i < COUNT_OF(spellings); i++)
        ck_assert(reads_back(spellings[i].value, spellings[i].text));
    uint64_t seed = 1;
    int wrong = 0;
    for (uint64_t bits = 0; bits <= UINT16_MAX; bits++)
        wrong += !reads_back((Scalar){DTYPE_F16, bits}, NULL) +
                 !reads_back((Scalar){DTYPE_BF16, bits}, NULL);
    for (int i = 0; i < 5000; i++) {
        uint64_t bits = random_next(&seed);
        wrong += !reads_back((Scalar){DTYPE_F64, bits}, NULL) +
                 !reads_back((Scalar){DTYPE_F32, bits >> 32}, NULL);
    }
    ck_assert_int_eq(wrong, 0);
}
END_TEST

START_TEST(refuses_bad_text)
{
    static const struct {
        DType dtype;
        const char *text;
    } bad[] = {{DTYPE_F32, ""},        {DTYPE_F32, " 1"},    {DTYPE_F32, "1e"},
               {DTYPE_F32, "1,5"},     {DTYPE_F32, "1e39"},  {DTYPE_F32, "0x"},
               {DTYPE_F16, "0x10000"}, {DTYPE_F16, "65520"}, {DTYPE_I8, "128"},
               {DTYPE_I8, "-129"},     {DTYPE_U8, "-1"},     {DTYPE_I32, "1.0"},
               {DTYPE_I32, "-"},       {DTYPE_BOOL, "2"},    {DTYPE_U64, "18446744073709551616"}};
    Scalar value;
    for (int i = 0; i < COUNT_OF(bad); i++)
        ck_assert_msg(!scalar_parse(bad[i].dtype, bad[i].text, strlen(bad[i].text), &value), "%s",
                      bad[i].text);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, widens_every_value, 0, COUNT_OF(formats));
    tcase_add_loop_test(tests, narrows_around_every_tie, 0, COUNT_OF(formats));
    tcase_add_test(tests, describes_types);
    tcase_add_test(tests, prints_and_parses);
    tcase_add_test(tests, refuses_bad_text);
}
