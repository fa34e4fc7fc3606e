/* The public options that quantize, and programs that hold floats as integers. */
#include <math.h>

#include "tests/unit/api/calls.h"

static const char affine_ranges[] = "{\"version\": 1, \"ranges\": {"
                                    "\"x\": {\"min\": -4, \"max\": 4},"
                                    "\"product:matmul\": {\"min\": -50, \"max\": 50},"
                                    "\"bias:add\": {\"min\": -50, \"max\": 50}}}";

static kiln_options *int8_options(const char *target)
{
    kiln_options *options;
    assert_succeeds(kiln_options_create(target, &options));
    assert_succeeds(kiln_options_set_precision(options, "int8"));
    return options;
}

static int64_t macs_of(const kiln_program *program, kiln_dtype dtype)
{
    kiln_profile *profile;
    assert_succeeds(kiln_profile_create(program, NULL, NULL, &profile));
    int64_t macs = kiln_profile_macs_of_format(profile, KILN_WHOLE_ENTRY, kiln_dtype_name(dtype));
    kiln_profile_destroy(profile);
    return macs;
}

START_TEST(saved_ranges_serve_a_mixed_program)
{
    kiln_options *options = int8_options("systolic");
    assert_succeeds(kiln_options_bind_dim(options, "batch", 1));
    assert_succeeds(kiln_options_set_calibration(options, DEMO_IMAGES));
    assert_succeeds(kiln_options_set_range_method(options, "percentile=99.9"));
    assert_succeeds(kiln_options_save_ranges(options, test_path("ranges.json")));
    kiln_program *whole = compile_path(DEMO_MODEL, options);

    options = int8_options("systolic");
    assert_succeeds(kiln_options_bind_dim(options, "batch", 1));
    assert_succeeds(kiln_options_load_ranges(options, test_path("ranges.json")));
    assert_succeeds(kiln_options_set_node_precision(options, "*Gemm", "bf16"));
    kiln_program *mixed = compile_path(DEMO_MODEL, options);
    ck_assert_int_eq(macs_of(whole, KILN_BF16), 0);
    ck_assert_int_gt(macs_of(mixed, KILN_BF16), 0);
    ck_assert_int_eq(macs_of(mixed, KILN_BF16) + macs_of(mixed, KILN_I8), macs_of(whole, KILN_I8));
    kiln_program_destroy(whole);
    kiln_program_destroy(mixed);
}
END_TEST

START_TEST(raw_integers_stand_for_the_floats)
{
    kiln_options *options = int8_options("integer");
    assert_succeeds(kiln_options_load_ranges(options, test_file("ranges.json", affine_ranges)));
    kiln_program *program = compile_affine(options);
    kiln_scale in, out;
    ck_assert(kiln_program_input_scale(program, NULL, 0, &in));
    ck_assert(kiln_program_output_scale(program, NULL, 0, &out));
    ck_assert(!kiln_program_output_scale(program, NULL, 1, &out));
    ck_assert(in.dtype == KILN_U8 && out.dtype == KILN_I32);
    ck_assert_float_eq_tol(in.scale, 8.0f / 255, 1e-3f);

    static const float reals[] = {1, 0, -1, 2, 3, 3.5f}, expected[] = {-3.5f, -3.5f, 29, 37.5f};
    uint8_t integers[COUNT_OF(reals)];
    for (int i = 0; i < COUNT_OF(reals); i++)
        integers[i] = (uint8_t)(lrintf(reals[i] / in.scale) + in.zero_point);
    kiln_machine *machine;
    kiln_tensor x = {KILN_U8, 2, {2, 3}, integers}, y;
    machine = machine_with(program, kiln_run_options_keep_raw);
    assert_succeeds(kiln_machine_run(machine, NULL, &x, 1, &y, 1));
    ck_assert_int_eq(y.dtype, KILN_I32);
    /* Half a step of each input and of each weight is at most 0.39. */
    for (int i = 0; i < COUNT_OF(expected); i++)
        ck_assert_float_eq_tol((float)(((const int32_t *)y.data)[i] - out.zero_point) * out.scale,
                               expected[i], 0.39f);
    kiln_machine_destroy(machine);
    kiln_program_destroy(program);
}
END_TEST

START_TEST(refused_options_change_nothing)
{
    kiln_options *options = systolic_options();
    assert_refused(kiln_options_set_precision(options, "int7"), KILN_ERROR_INPUT, "int8");
    assert_refused(kiln_options_set_node_precision(options, "*", "w3"), KILN_ERROR_INPUT, "w4");
    assert_refused(kiln_options_set_group_size(options, -1), KILN_ERROR_INPUT, "group size");
    assert_refused(kiln_options_set_outliers(options, "token"), KILN_ERROR_INPUT, "per-token");
    assert_refused(kiln_options_set_pruning(options, "1:4"), KILN_ERROR_INPUT, "2:4");
    assert_refused(kiln_options_set_range_method(options, "kl"), KILN_ERROR_INPUT, "mse");
    assert_refused(kiln_options_set_max_error(options, NAN), KILN_ERROR_INPUT, "finite");
    assert_refused(kiln_options_set_calibration(options, ""), KILN_ERROR_INPUT, "empty");
    assert_refused(kiln_options_set_node_precision(options, NULL, "w4"), KILN_ERROR_INPUT, "NULL");
    assert_refused(kiln_options_set_outliers(options, NULL), KILN_ERROR_INPUT, "NULL");
    assert_refused(kiln_options_save_ranges(NULL, "ranges.json"), KILN_ERROR_INPUT, "NULL");
    assert_succeeds(kiln_options_load_ranges(options, "missing.json"));
    assert_succeeds(kiln_options_load_ranges(options, NULL));
    kiln_program *program = compile_affine(options);
    kiln_scale scale;
    ck_assert(!kiln_program_input_scale(program, NULL, 0, &scale));
    assert_is_affine(program);
    kiln_program_destroy(program);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, saved_ranges_serve_a_mixed_program);
    tcase_add_test(tests, raw_integers_stand_for_the_floats);
    tcase_add_test(tests, refused_options_change_nothing);
}
