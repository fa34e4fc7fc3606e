/* Bad arguments give errors, and leave every object usable. */
#include "tests/unit/api/calls.h"

static const kiln_tensor invalid_tensors[] = {
    {(kiln_dtype)8, 1, {1}, ""}, /* ONNX's strings */
    {(kiln_dtype)-1, 1, {1}, ""},
    {KILN_U8, -1, {1}, ""},
    {KILN_U8, KILN_MAX_RANK + 1, {1}, ""},
    {KILN_U8, 1, {-1}, ""},
    {KILN_U8, 2, {INT64_MAX, INT64_MAX}, ""},
};

START_TEST(an_invalid_tensor_is_refused)
{
    const kiln_tensor *tensor = &invalid_tensors[_i];
    ck_assert_int_eq(kiln_tensor_bytes(tensor), -1);
    kiln_options *options = systolic_options();
    assert_refused(kiln_options_bind_constant(options, "x", tensor), KILN_ERROR_INPUT, "not valid");
    kiln_program *program = compile_affine(options);
    kiln_machine *machine;
    kiln_tensor y;
    assert_succeeds(kiln_machine_create(program, NULL, &machine));
    assert_refused(kiln_machine_run(machine, NULL, tensor, 1, &y, 1), KILN_ERROR_INPUT, "input 0");
    kiln_machine_destroy(machine);
    kiln_program_destroy(program);
}
END_TEST

START_TEST(refused_options_change_nothing)
{
    kiln_options *options = systolic_options();
    const int64_t dims[KILN_MAX_RANK + 1] = {-1};
    assert_refused(kiln_options_set_level(options, 3), KILN_ERROR_INPUT, "0 to 2");
    assert_refused(kiln_options_set_level(options, -1), KILN_ERROR_INPUT, "0 to 2");
    assert_refused(kiln_options_disable_pass(options, "tile"), KILN_ERROR_INPUT, "tile-search");
    assert_refused(kiln_options_set_arrangement(options, "turns"), KILN_ERROR_INPUT, "in-turns");
    assert_refused(kiln_options_set_attribute(options, "matrix.row=4"), KILN_ERROR_INPUT, "rows");
    assert_refused(kiln_options_bind_shape(options, "x", 1, dims), KILN_ERROR_INPUT, "negative");
    assert_refused(kiln_options_bind_shape(options, "x", -1, dims), KILN_ERROR_INPUT, "shape");
    assert_refused(kiln_options_bind_shape(options, "x", KILN_MAX_RANK + 1, dims), KILN_ERROR_INPUT,
                   "at most 16");
    kiln_program *program = compile_affine(options);
    assert_is_affine(program);
    kiln_program_destroy(program);
}
END_TEST

START_TEST(a_failure_gives_a_null_handle)
{
    kiln_options *options = systolic_options(), *other = options;
    assert_refused(kiln_options_create("sistolic", &other), KILN_ERROR_INPUT, "systolic");
    ck_assert_ptr_null(other);
    kiln_program *program = (kiln_program *)options;
    assert_refused(kiln_compile(test_path("no.onnx"), options, &program), KILN_ERROR_FILE,
                   "no.onnx");
    ck_assert_ptr_null(program);
    assert_refused(kiln_compile(DEMO_MODEL, options, &program), KILN_ERROR_INPUT, "batch");
    assert_succeeds(kiln_options_bind_dim(options, "batch", -2));
    assert_refused(kiln_compile(DEMO_MODEL, options, &program), KILN_ERROR_INPUT, "batch");
    program = (kiln_program *)options;
    assert_refused(kiln_program_load(DEMO_MODEL, &program), KILN_ERROR_INPUT, "model.onnx");
    ck_assert_ptr_null(program);
    kiln_options_destroy(options);
}
END_TEST

START_TEST(a_machine_survives_bad_runs)
{
    kiln_program *program = compile_affine(systolic_options());
    kiln_machine *m;
    kiln_run_options *options = run_options();
    assert_refused(kiln_run_options_set_threads(options, -1), KILN_ERROR_INPUT, "threads");
    assert_refused(kiln_run_options_set_simd(options, "sse"), KILN_ERROR_INPUT, "avx2");
    assert_refused(kiln_run_options_set_device(options, "gpu"), KILN_ERROR_INPUT, "opencl");
    assert_refused(kiln_run_options_set_max_steps(options, -1), KILN_ERROR_INPUT, "-1 steps");
    assert_succeeds(kiln_machine_create(program, options, &m));
    kiln_run_options_destroy(options);
    const float zeros[6] = {0};
    kiln_tensor x = {KILN_F32, 2, {2, 3}, zeros}, turned = {KILN_F32, 2, {3, 2}, zeros},
                whole = {KILN_I32, 2, {2, 3}, zeros}, hollow = {KILN_F32, 2, {2, 3}}, y;
    assert_refused(kiln_machine_run(m, "other", &x, 1, &y, 1), KILN_ERROR_INPUT, "other");
    assert_refused(kiln_machine_run(m, NULL, &x, 0, &y, 1), KILN_ERROR_INPUT, "0 and 1");
    assert_refused(kiln_machine_run(m, NULL, &x, 1, &y, -1), KILN_ERROR_INPUT, "1 and -1");
    assert_refused(kiln_machine_run(m, NULL, &turned, 1, &y, 1), KILN_ERROR_INPUT, "f32[3,2]");
    assert_refused(kiln_machine_run(m, NULL, &whole, 1, &y, 1), KILN_ERROR_INPUT, "i32[2,3]");
    assert_refused(kiln_machine_run(m, NULL, &hollow, 1, &y, 1), KILN_ERROR_INPUT, "no data");
    assert_succeeds(kiln_machine_run(m, NULL, &x, 1, &y, 1));
    ck_assert_float_eq(*(const float *)y.data, 0.5f);
    kiln_machine_destroy(m);
    kiln_program_destroy(program);
}
END_TEST

START_TEST(an_index_out_of_range_gives_nothing)
{
    int index = _i ? 1000 : -2;
    kiln_program *program = compile_affine(systolic_options());
    ck_assert_ptr_null(kiln_program_note(program, index));
    ck_assert_ptr_null(kiln_program_entry_name(program, index));
    ck_assert_ptr_null(kiln_program_input(program, NULL, index, NULL));
    ck_assert_ptr_null(kiln_program_output(program, "other", 0, NULL));
    ck_assert_int_eq(kiln_program_input_count(program, "other"), 0);
    kiln_profile *profile;
    assert_refused(kiln_profile_create(program, "other", NULL, &profile), KILN_ERROR_INPUT,
                   "other");
    assert_succeeds(kiln_profile_create(program, NULL, NULL, &profile));
    ck_assert_int_eq(kiln_profile_counter(profile, index, KILN_CYCLES), 0);
    ck_assert_int_eq(kiln_profile_counter(profile, 0, (kiln_counter)index), 0);
    ck_assert_ptr_null(kiln_profile_format(profile, 0, index, NULL));
    ck_assert_ptr_null(kiln_profile_assumption(profile, index));
    ck_assert_ptr_null(kiln_profile_kernel_name(profile, index));
    ck_assert_ptr_null(kiln_profile_kernel_node(profile, index, 0));
    ck_assert_ptr_null(kiln_profile_kernel_node(profile, 0, index));
    kiln_profile_destroy(profile);
    kiln_program_destroy(program);
}
END_TEST

static void assert_needs_pointer(kiln_error *error)
{
    assert_refused(error, KILN_ERROR_INPUT, "was given NULL");
}

START_TEST(options_refuse_null)
{
    kiln_options *options = systolic_options(), *other = options;
    assert_needs_pointer(kiln_options_create(NULL, &other));
    ck_assert_ptr_null(other);
    assert_needs_pointer(kiln_options_create("systolic", NULL));
    assert_needs_pointer(kiln_options_set_attribute(options, NULL));
    assert_needs_pointer(kiln_options_set_level(NULL, 1));
    assert_needs_pointer(kiln_options_disable_pass(options, NULL));
    assert_needs_pointer(kiln_options_set_arrangement(options, NULL));
    assert_needs_pointer(kiln_options_set_dump_directory(NULL, "ir"));
    assert_needs_pointer(kiln_options_dump_after(NULL, "fuse"));
    assert_needs_pointer(kiln_options_set_dot_file(NULL, "a.dot"));
    assert_needs_pointer(kiln_options_bind_dim(options, NULL, 1));
    assert_needs_pointer(kiln_options_bind_shape(options, "x", 1, NULL));
    assert_needs_pointer(kiln_options_bind_constant(options, "x", NULL));
    assert_needs_pointer(kiln_options_bind_typed_shape(options, "x", KILN_F32, 1, NULL));
    assert_needs_pointer(kiln_options_cut_input(options, NULL));
    assert_needs_pointer(kiln_options_cut_output(NULL, "y"));
    assert_needs_pointer(kiln_options_add_op_library(options, NULL));
    assert_succeeds(kiln_options_bind_shape(options, "scalar", 0, NULL));
    kiln_program *program;
    assert_needs_pointer(kiln_compile(NULL, options, &program));
    assert_needs_pointer(kiln_compile(DEMO_MODEL, NULL, &program));
    assert_needs_pointer(kiln_compile(DEMO_MODEL, options, NULL));
    kiln_options_destroy(options);
}
END_TEST

START_TEST(programs_refuse_null)
{
    kiln_program *program = compile_affine(systolic_options()), *other;
    kiln_machine *machine;
    kiln_profile *profile;
    kiln_tensor tensor = {KILN_F32};
    assert_needs_pointer(kiln_program_load(NULL, &other));
    assert_needs_pointer(kiln_program_save(program, NULL, NULL));
    assert_needs_pointer(kiln_profile_create(NULL, NULL, NULL, &profile));
    assert_needs_pointer(kiln_machine_create(NULL, NULL, &machine));
    assert_needs_pointer(kiln_machine_run(NULL, NULL, &tensor, 1, &tensor, 1));
    assert_needs_pointer(kiln_profile_last_run(NULL, &profile));
    assert_succeeds(kiln_machine_create(program, NULL, &machine));
    assert_refused(kiln_profile_last_run(machine, &profile), KILN_ERROR_INPUT, "run");
    assert_needs_pointer(kiln_machine_run(machine, NULL, NULL, 1, &tensor, 1));
    assert_needs_pointer(kiln_machine_run(machine, NULL, &tensor, 1, NULL, 1));
    kiln_machine_destroy(machine);
    kiln_program_destroy(program);
}
END_TEST

START_TEST(null_is_no_error_and_may_be_destroyed)
{
    ck_assert_int_eq(kiln_error_status(NULL), KILN_OK);
    ck_assert_str_eq(kiln_error_message(NULL), "");
    kiln_error_destroy(NULL);
    kiln_options_destroy(NULL);
    kiln_program_destroy(NULL);
    kiln_machine_destroy(NULL);
    kiln_profile_destroy(NULL);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, an_invalid_tensor_is_refused, 0, COUNT_OF(invalid_tensors));
    tcase_add_test(tests, refused_options_change_nothing);
    tcase_add_test(tests, a_failure_gives_a_null_handle);
    tcase_add_test(tests, a_machine_survives_bad_runs);
    tcase_add_loop_test(tests, an_index_out_of_range_gives_nothing, 0, 2);
    tcase_add_test(tests, options_refuse_null);
    tcase_add_test(tests, programs_refuse_null);
    tcase_add_test(tests, null_is_no_error_and_may_be_destroyed);
}
