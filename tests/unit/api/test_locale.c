/* A program that embeds Kiln may choose a locale whose decimal point is a comma. */
#include <locale.h>
#include <stdlib.h>

#include "support/file.h"
#include "tests/unit/api/calls.h"

static void use_decimal_comma(void)
{
    setenv("LOCPATH", KILN_LOCALE_DIR, 1);
    ck_assert_ptr_nonnull(setlocale(LC_ALL, "de_DE"));
    ck_assert_str_eq(localeconv()->decimal_point, ",");
}

static kiln_program *compile_with_fractions(const char *dump_directory)
{
    kiln_options *options = systolic_options();
    assert_succeeds(kiln_options_set_attribute(options, "clock.frequency=1.5GHz"));
    assert_succeeds(kiln_options_set_attribute(options, "scratchpad.size=0.5MiB"));
    assert_succeeds(kiln_options_set_dump_directory(options, dump_directory));
    return compile_affine(options);
}

static void assert_same_file(const char *first, const char *second)
{
    Error error = {0};
    MappedFile a, b;
    ASSERT_OK(file_map(&a, test_path(first), &error), &error);
    ASSERT_OK(file_map(&b, test_path(second), &error), &error);
    ck_assert_uint_eq(a.size, b.size);
    ck_assert_mem_eq(a.data, b.data, a.size);
    file_unmap(&a);
    file_unmap(&b);
}

START_TEST(programs_and_dumps_do_not_depend_on_the_locale)
{
    kiln_program *plain = compile_with_fractions(test_path("plain"));
    assert_succeeds(kiln_program_save(plain, test_path("plain.kiln"), NULL));
    use_decimal_comma();
    kiln_program *comma = compile_with_fractions(test_path("comma"));
    assert_succeeds(kiln_program_save(comma, test_path("comma.kiln"), NULL));
    assert_is_affine(comma);
    assert_same_file("plain.kiln", "comma.kiln");
    assert_same_file("plain/00-import.kir", "comma/00-import.kir");
    ck_assert_str_eq(localeconv()->decimal_point, ",");
    kiln_program_destroy(plain);
    kiln_program_destroy(comma);
}
END_TEST

START_TEST(a_fraction_in_a_setting_keeps_its_value)
{
    use_decimal_comma();
    kiln_program *program = compile_with_fractions(NULL);
    kiln_profile *profile;
    assert_succeeds(kiln_profile_create(program, NULL, NULL, &profile));
    double cycles = (double)kiln_profile_counter(profile, KILN_WHOLE_ENTRY, KILN_CYCLES);
    ck_assert_double_eq_tol(cycles / kiln_profile_seconds(profile), 1.5e9, 1);
    kiln_profile_destroy(profile);
    kiln_program_destroy(program);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, programs_and_dumps_do_not_depend_on_the_locale);
    tcase_add_test(tests, a_fraction_in_a_setting_keeps_its_value);
}
