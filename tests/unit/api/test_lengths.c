/* Run-time lengths, through the public API. */
#include <limits.h>

#include "tests/unit/api/calls.h"

enum { MACS_PER_ROW = 3 * 2 };

/* Multiplies the rows of two inputs. Their sum is a length too, but no caller's to give. */
static kiln_program *compile_rows(void)
{
    return compile_path(
        test_file("rows.kir",
                  "graph \"main\" {\n"
                  "  length l0 \"a\" from 0 to 900\n"
                  "  length l1 \"b\" from 1 to 400\n"
                  "  length l2 \"rows\" from 1 to 1300 = \"b\" * 1 + \"a\"\n"
                  "  %x : f32[900,3] = input \"x\"\n"
                  "  %z : f32[400,3] = input \"z\"\n"
                  "  %zero : f32[] = constant [0]\n"
                  "  %room : f32[1300,3] = pad %x, %zero before=[0,0] after=[400,0]\n"
                  "  %all : f32[1300,3] = update %room, %z axis=[0] start=[0] count=[1]\n"
                  "  %w : f32[3,2] = constant [1, 2, 3, 4, 5, 6]\n"
                  "  %y : f32[1300,2] = matmul %all, %w\n"
                  "  output \"y\" = %y\n"
                  "  port input \"x\" axis 0 l0\n"
                  "  port input \"z\" axis 0 l1\n"
                  "  port output \"y\" axis 0 l2\n"
                  "}\n"),
        systolic_options());
}

/* Destroys the profile. */
static int64_t take_counter(kiln_profile *profile, kiln_counter counter)
{
    int64_t count = kiln_profile_counter(profile, KILN_WHOLE_ENTRY, counter);
    kiln_profile_destroy(profile);
    return count;
}

typedef struct {
    const char *name;
    int64_t value;
} Length;

static kiln_error *profile_at(const kiln_program *program, const char *entry, const Length *lengths,
                              int count, kiln_profile **profile)
{
    kiln_run_options *options = run_options();
    for (int i = 0; i < count; i++)
        assert_succeeds(kiln_run_options_set_length(options, lengths[i].name, lengths[i].value));
    kiln_error *error = kiln_profile_create(program, entry, options, profile);
    kiln_run_options_destroy(options);
    return error;
}

static int64_t count_at(const kiln_program *program, const Length *lengths, int count,
                        kiln_counter counter)
{
    kiln_profile *profile;
    assert_succeeds(profile_at(program, NULL, lengths, count, &profile));
    return take_counter(profile, counter);
}

START_TEST(a_program_lists_the_lengths_that_a_run_gives)
{
    kiln_program *program = compile_rows();
    kiln_range range;
    ck_assert_str_eq(kiln_program_length(program, NULL, 0, &range), "a");
    ck_assert(range.least == 0 && range.most == 900);
    ck_assert_str_eq(kiln_program_length(program, "main", 1, &range), "b");
    ck_assert(range.least == 1 && range.most == 400);
    ck_assert_str_eq(kiln_program_length(program, NULL, 1, NULL), "b");
    ck_assert_ptr_null(kiln_program_length(program, NULL, 2, &range));
    ck_assert_ptr_null(kiln_program_length(program, NULL, -1, &range));
    ck_assert_ptr_null(kiln_program_length(program, NULL, INT_MIN, &range));
    ck_assert_ptr_null(kiln_program_length(program, "decode", 0, &range));
    kiln_program_destroy(program);
}
END_TEST

START_TEST(a_program_of_fixed_sizes_has_no_length)
{
    kiln_program *program = compile_affine(systolic_options());
    kiln_profile *profile;
    ck_assert_ptr_null(kiln_program_length(program, NULL, 0, NULL));
    assert_refused(profile_at(program, NULL, &(Length){"a", 1}, 1, &profile), KILN_ERROR_INPUT,
                   "\"a\"");
    kiln_program_destroy(program);
}
END_TEST

START_TEST(a_length_that_is_not_given_is_at_its_most)
{
    kiln_program *program = compile_rows();
    const Length lengths[] = {{"b", 7}, {"a", 30}};
    ck_assert_int_eq(count_at(program, lengths, 2, KILN_MACS) / MACS_PER_ROW, 30 + 7);
    ck_assert_int_eq(count_at(program, lengths, 1, KILN_MACS) / MACS_PER_ROW, 900 + 7);
    ck_assert_int_eq(count_at(program, NULL, 0, KILN_MACS) / MACS_PER_ROW, 900 + 400);
    ck_assert_int_lt(count_at(program, lengths, 2, KILN_CYCLES),
                     count_at(program, NULL, 0, KILN_CYCLES));
    kiln_program_destroy(program);
}
END_TEST

START_TEST(a_profile_at_some_lengths_is_that_of_a_run_with_them)
{
    kiln_program *program = compile_rows();
    float data[5 * 3] = {0};
    kiln_tensor inputs[] = {{KILN_F32, 2, {5, 3}, data}, {KILN_F32, 2, {2, 3}, data}}, y;
    kiln_machine *machine;
    kiln_profile *profile;
    machine = machine_with(program, kiln_run_options_check);
    assert_succeeds(kiln_machine_run(machine, NULL, inputs, 2, &y, 1));
    assert_succeeds(kiln_profile_last_run(machine, &profile));
    ck_assert_int_eq(take_counter(profile, KILN_CYCLES),
                     count_at(program, (Length[]){{"a", 5}, {"b", 2}}, 2, KILN_CYCLES));
    kiln_machine_destroy(machine);
    kiln_program_destroy(program);
}
END_TEST

static const struct {
    Length length;
    const char *part;
} wrong_lengths[] = {
    {{"c", 1}, "it has \"a\", \"b\""},
    {{"rows", 5}, "it has \"a\", \"b\""},
    {{"a", -1}, "negative"},
    {{"a", 901}, "0..900"},
    {{"b", 0}, "1..400"},
};

START_TEST(a_wrong_length_gives_no_profile)
{
    kiln_program *program = compile_rows();
    kiln_profile *profile = (kiln_profile *)program;
    assert_refused(profile_at(program, NULL, &wrong_lengths[_i].length, 1, &profile),
                   KILN_ERROR_INPUT, wrong_lengths[_i].part);
    ck_assert_ptr_null(profile);
    kiln_program_destroy(program);
}
END_TEST

START_TEST(a_profile_needs_its_entry)
{
    kiln_program *program = compile_rows();
    kiln_profile *profile;
    assert_refused(profile_at(program, "decode", NULL, 0, &profile), KILN_ERROR_INPUT, "decode");
    kiln_program_destroy(program);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_program_lists_the_lengths_that_a_run_gives);
    tcase_add_test(tests, a_program_of_fixed_sizes_has_no_length);
    tcase_add_test(tests, a_length_that_is_not_given_is_at_its_most);
    tcase_add_test(tests, a_profile_at_some_lengths_is_that_of_a_run_with_them);
    tcase_add_loop_test(tests, a_wrong_length_gives_no_profile, 0, COUNT_OF(wrong_lengths));
    tcase_add_test(tests, a_profile_needs_its_entry);
}
