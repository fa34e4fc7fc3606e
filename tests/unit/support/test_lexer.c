/* Tokens, the values that they spell, and where errors point. */
#include "support/lexer.h"
#include "tests/unit/testing.h"

static Lexer start(const char *text, Error *error)
{
    Lexer lexer;
    lexer_start(&lexer, "f", text, strlen(text), error);
    return lexer;
}

START_TEST(tokens_have_kinds_and_places)
{
    static const struct {
        TokenKind kind;
        const char *text;
        int line, column;
    } expected[] = {
        {TOKEN_WORD, "dma.load", 1, 1}, {TOKEN_MARK, "-", 2, 2},
        {TOKEN_NUMBER, "1.5e-3", 2, 3}, {TOKEN_STRING, "\"a\\\"//\"", 2, 10},
        {TOKEN_NUMBER, "0x1e", 3, 3},   {TOKEN_MARK, "+", 3, 7},
        {TOKEN_WORD, "_2", 3, 8},       {TOKEN_END, "", 3, 10},
    };
    Error error = {0};
    Lexer lexer = start("\xef\xbb\xbf"
                        "dma.load // \"\r\n\t-1.5e-3 \"a\\\"//\"\r\n\xc2\xa0"
                        "0x1e+_2",
                        &error);
    for (int i = 0; i < COUNT_OF(expected); i++) {
        Token token = lexer_next(&lexer);
        ck_assert_msg(token_is(token, expected[i].text), "expected %s", expected[i].text);
        ck_assert_int_eq(token.kind, expected[i].kind);
        ck_assert_int_eq(token.line, expected[i].line);
        ck_assert_int_eq(token.column, expected[i].column);
    }
    ASSERT_OK(!error_failed(&error), &error);
}
END_TEST

START_TEST(values_are_read)
{
    Error error = {0};
    Arena arena = {0};
    Lexer lexer = start("9223372036854775807 -9223372036854775808 0xfF bf16 [] [2, 0] -2.5 "
                        "\"\\x41\\\\\\\"\"",
                        &error);
    ck_assert_int_eq(lexer_integer(&lexer), INT64_MAX);
    ck_assert_int_eq(lexer_integer(&lexer), INT64_MIN);
    ck_assert_int_eq(lexer_integer_in(&lexer, 255, 255, "it"), 255);
    ck_assert_int_eq(lexer_dtype(&lexer), DTYPE_BF16);
    ck_assert_int_eq(lexer_shape(&lexer).rank, 0);
    Shape shape = lexer_shape(&lexer);
    ck_assert(shape_equal(&shape, &SHAPE(2, 0)));
    ck_assert_uint_eq(lexer_scalar(&lexer, DTYPE_F32).bits, 0xc0200000);
    ck_assert_str_eq(lexer_string(&lexer, &arena), "A\\\"");
    ASSERT_OK(!error_failed(&error), &error);
    arena_free(&arena);
}
END_TEST

START_TEST(every_byte_survives_quoting)
{
    char string[256] = {0};
    for (int i = 0; i < 255; i++)
        string[i] = (char)(i + 1);
    Text text = {0};
    text_quote(&text, string);
    Error error = {0};
    Arena arena = {0};
    Lexer lexer = start(text.data, &error);
    ck_assert_str_eq(lexer_string(&lexer, &arena), string);
    arena_free(&arena);
    text_free(&text);
}
END_TEST

/* Each should be a string and then a shape. */
static const char *const refusals[][2] = {
    {"", "f:1:1: expected a string in double quotes, found the end of the file"},
    {"\"open\n\"", "f:1:1: the string has no closing quote"},
    {"\"open\\", "f:1:1: the string has no closing quote"},
    {"\"\\n\"", "f:1:1: unknown escape"},
    {"\"\\x4\"", "f:1:1: unknown escape"},
    {"\xff\xfe\"", "UTF-16"},
    {"\"\"\n \x1b", "f:2:2: expected \"[\", found \"\\x1b\""},
    {"\"\" [1 2]", "f:1:7: expected \"]\", found \"2\""},
    {"\"\" [1,", "f:1:7: expected an integer"},
    {"\"\" [1.5]", "expected an integer"},
    {"\"\" [9223372036854775808]", "at most 64 bits"},
    {"\"\" [99999999999999999999]", "at most 64 bits"},
    {"\"\" [-1]", "f:1:5: a size is -1, expected 0 to"},
    {"\"\" [1048576, 1048577]", "f:1:4: the shape has more than"},
    {"\"\" [1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]", "at most 16 dimensions"},
};

START_TEST(the_first_error_is_located_and_ends_the_tokens)
{
    Error error = {0};
    Arena arena = {0};
    Lexer lexer = start(refusals[_i][0], &error);
    lexer_string(&lexer, &arena);
    lexer_shape(&lexer);
    ck_assert_int_eq(lexer_next(&lexer).kind, TOKEN_END);
    ASSERT_FAILS(lexer_expect(&lexer, "more"), &error, refusals[_i][1]);
    arena_free(&arena);
}
END_TEST

START_TEST(the_size_ends_the_text_and_a_nul_does_not)
{
    Error error = {0};
    Lexer lexer;
    lexer_start(&lexer, "f", "1234", 2, &error);
    ck_assert_int_eq(lexer_integer(&lexer), 12);
    lexer_start(&lexer, "f", "\0a", 2, &error);
    ASSERT_FAILS(lexer_expect(&lexer, "a"), &error, "found a NUL byte");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, tokens_have_kinds_and_places);
    tcase_add_test(tests, values_are_read);
    tcase_add_test(tests, every_byte_survives_quoting);
    tcase_add_loop_test(tests, the_first_error_is_located_and_ends_the_tokens, 0,
                        COUNT_OF(refusals));
    tcase_add_test(tests, the_size_ends_the_text_and_a_nul_does_not);
}
