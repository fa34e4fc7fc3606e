/* Growing strings, and how users' names are shown. */
#include <stdlib.h>

#include "support/text.h"
#include "tests/unit/testing.h"

static void assert_text(Text *text, const char *expected)
{
    ck_assert_str_eq(text_string(text), expected);
    ck_assert_uint_eq(text->length, strlen(expected));
    text_free(text);
}

START_TEST(text_grows_a_piece_at_a_time)
{
    Text text = {0};
    ck_assert_str_eq(text_string(&text), "");
    for (int i = 0; i < 1000; i++)
        text_format(&text, "%03d", i);
    text_append(&text, "endless", 3);
    ck_assert_uint_eq(text.length, 3003);
    ck_assert_str_eq(text.data + 2994, "998999end");
    free(text_take(&text));
    char *empty = text_take(&text);
    ck_assert_str_eq(empty, "");
    free(empty);
}
END_TEST

START_TEST(a_failure_sticks)
{
    Text text = {0};
    text_add(&text, "kept");
    text.failed = true;
    text_add(&text, "lost");
    ck_assert_str_eq(text_string(&text), "kept");
    ck_assert_ptr_null(text_take(&text));
}
END_TEST

static const struct {
    const char *string, *escaped, *shell_word;
} names[] = {
    {"/0/Conv:1", "/0/Conv:1", "/0/Conv:1"},
    {"", "", "''"},
    {"a b$(c)", "a b$(c)", "'a b$(c)'"},
    {"it's", "it's", "$'it\\'s'"},
    {"a\\b", "a\\\\b", "'a\\b'"},
    {"\n\x1b[2J\x7f", "\\x0a\\x1b[2J\\x7f", "$'\\x0a\\x1b[2J\\x7f'"},
    {"é窯🔥", "é窯🔥", "'é窯🔥'"},
    {"\xc2\x9b", "\\xc2\\x9b", "$'\\xc2\\x9b'"},                             /* a C1 control */
    {"\xc0\xaf", "\\xc0\\xaf", "$'\\xc0\\xaf'"},                             /* overlong */
    {"\xed\xa0\x80", "\\xed\\xa0\\x80", "$'\\xed\\xa0\\x80'"},               /* a surrogate */
    {"\xe7\xaa", "\\xe7\\xaa", "$'\\xe7\\xaa'"},                             /* cut short */
    {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80", "$'\\xf4\\x90\\x80\\x80'"}, /* past U+10FFFF */
};

START_TEST(names_stay_plain_text)
{
    Text text = {0};
    text_escape(&text, names[_i].string);
    assert_text(&text, names[_i].escaped);
    text_shell_word(&text, names[_i].string);
    assert_text(&text, names[_i].shell_word);
}
END_TEST

START_TEST(quotes_are_escaped_only_between_quotes)
{
    Text text = {0};
    text_escape(&text, "\"");
    text_quote(&text, "a\"b");
    assert_text(&text, "\"\"a\\\"b\"");
}
END_TEST

START_TEST(padding_counts_from_the_last_line)
{
    Text text = {0};
    text_add(&text, "a long line\nab");
    text_pad_to(&text, 4);
    text_pad_to(&text, 1);
    assert_text(&text, "a long line\nab  ");
}
END_TEST

START_TEST(sizes_take_the_largest_unit_that_fits)
{
    Text text = {0};
    static const int64_t sizes[] = {0, 1023, 1024, 1536, 3 << 20, INT64_MAX};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        text_bytes(&text, sizes[i]);
        text_add(&text, ";");
    }
    assert_text(&text, "0 B;1023 B;1 KiB;1.5 KiB;3 MiB;8.0 EiB;");
}
END_TEST

START_TEST(the_nearest_name_is_the_first_of_least_edit_distance)
{
    Nearest nearest = {.word = "KITTEN"};
    nearest_offer(&nearest, "sitting");
    ck_assert_int_eq(nearest.distance, 3);
    nearest_offer(&nearest, "mitten");
    nearest_offer(&nearest, "kittens");
    nearest_offer(&nearest, "");
    ck_assert_str_eq(nearest.best, "mitten");

    char endless[500] = {0};
    memset(endless, 'k', sizeof endless - 1);
    nearest = (Nearest){.word = endless};
    nearest_offer(&nearest, endless);
    ck_assert_int_eq(nearest.distance, 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, text_grows_a_piece_at_a_time);
    tcase_add_test(tests, a_failure_sticks);
    tcase_add_loop_test(tests, names_stay_plain_text, 0, COUNT_OF(names));
    tcase_add_test(tests, quotes_are_escaped_only_between_quotes);
    tcase_add_test(tests, padding_counts_from_the_last_line);
    tcase_add_test(tests, sizes_take_the_largest_unit_that_fits);
    tcase_add_test(tests, the_nearest_name_is_the_first_of_least_edit_distance);
}
