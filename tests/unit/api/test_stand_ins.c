/* Products and collectives that are compiled in place of a model. */
#include "tests/unit/api/calls.h"

static void assert_gives(kiln_program *program, const kiln_tensor *inputs, int count,
                         const void *expected, int64_t bytes)
{
    kiln_machine *machine = machine_with(program, kiln_run_options_check);
    kiln_tensor result;
    assert_succeeds(kiln_machine_run(machine, NULL, inputs, count, &result, 1));
    ck_assert_int_eq(kiln_tensor_bytes(&result), bytes);
    ck_assert_mem_eq(result.data, expected, (size_t)bytes);
    kiln_machine_destroy(machine);
}

START_TEST(a_product_of_bytes_gives_their_sums)
{
    kiln_options *options = systolic_options();
    kiln_program *program;
    assert_refused(kiln_compile_gemm(0, 2, 3, KILN_I8, options, &program), KILN_ERROR_INPUT,
                   "from 1");
    assert_refused(kiln_compile_gemm(1 << 21, 1 << 21, 3, KILN_I8, options, &program),
                   KILN_ERROR_INPUT, "2^40");
    assert_refused(kiln_compile_gemm(1, 2, 3, (kiln_dtype)8, options, &program), KILN_ERROR_INPUT,
                   "8 is not");
    assert_succeeds(kiln_compile_gemm(1, 2, 3, KILN_I8, options, &program));
    kiln_options_destroy(options);
    kiln_tensor inputs[] = {{KILN_I8, 2, {1, 3}, (int8_t[]){100, -2, 3}},
                            {KILN_I8, 2, {3, 2}, (int8_t[]){10, 1, 20, 2, 30, 3}}};
    assert_gives(program, inputs, 2, (int32_t[]){1050, 105}, 8);
    kiln_program_destroy(program);
}
END_TEST

START_TEST(an_all_reduce_gives_each_chip_the_sum)
{
    kiln_options *options = systolic_options();
    kiln_program *program;
    kiln_profile *profile;
    kiln_system system;
    assert_refused(kiln_compile_collective("all-reduce", 8, KILN_F32, options, &program),
                   KILN_ERROR_INPUT, "two chips");
    assert_succeeds(kiln_options_set_chips(options, 2, NULL));
    assert_refused(kiln_compile_collective("sum", 8, KILN_F32, options, &program), KILN_ERROR_INPUT,
                   "all-gather");
    assert_refused(kiln_compile_collective("all-reduce", 6, KILN_F32, options, &program),
                   KILN_ERROR_INPUT, "multiple of 4");
    assert_succeeds(kiln_compile_collective("all-reduce:ring", 8, KILN_F32, options, &program));
    kiln_options_destroy(options);
    ck_assert_int_eq(kiln_program_chip_count(program), 2);
    assert_gives(program, &(kiln_tensor){KILN_F32, 1, {4}, (float[]){1, 2, 10, 20}}, 1,
                 (float[]){11, 22, 11, 22}, 16);
    assert_succeeds(kiln_profile_create(program, NULL, NULL, &profile));
    ck_assert(kiln_profile_system(profile, &system));
    ck_assert(system.sent_bytes == 16); /* each of the two sends a half, twice */
    kiln_profile_destroy(profile);
    kiln_program_destroy(program);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_product_of_bytes_gives_their_sums);
    tcase_add_test(tests, an_all_reduce_gives_each_chip_the_sum);
}
