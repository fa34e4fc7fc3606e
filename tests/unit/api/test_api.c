/* The public API, used as its header describes. */
#include <stdlib.h>

#include "tests/unit/api/calls.h"

START_TEST(a_program_runs_before_and_after_a_trip_through_a_file)
{
    kiln_options *options = systolic_options();
    assert_succeeds(kiln_options_set_level(options, _i));
    kiln_program *program = compile_affine(options);
    assert_is_affine(program);
    assert_succeeds(kiln_program_save(program, test_path("a.kiln"), NULL));
    kiln_program_destroy(program);
    assert_succeeds(kiln_program_load(test_path("a.kiln"), &program));
    assert_is_affine(program);
    kiln_program_destroy(program);
}
END_TEST

START_TEST(a_machine_that_traps_names_the_node_and_stays_usable)
{
    kiln_program *program = compile_affine(systolic_options());
    kiln_machine *machine;
    float x[6] = {3e38f, 3e38f};
    kiln_tensor input = {KILN_F32, 2, {2, 3}, x}, output;
    machine = machine_with(program, kiln_run_options_trap_nan);
    assert_refused(kiln_machine_run(machine, NULL, &input, 1, &output, 1), KILN_ERROR_EXECUTION,
                   "node \"product\" gives infinity");
    x[0] = x[1] = 1;
    assert_succeeds(kiln_machine_run(machine, NULL, &input, 1, &output, 1));
    ck_assert_float_eq(((const float *)output.data)[0], 4.5f);
    kiln_machine_destroy(machine);
    kiln_program_destroy(program);
}
END_TEST

START_TEST(a_program_describes_its_signature)
{
    kiln_program *program = compile_affine(systolic_options());
    ck_assert_str_eq(kiln_program_target_name(program), "systolic");
    ck_assert_str_eq(kiln_program_entry_name(program, 0), "main");
    ck_assert_int_eq(kiln_program_input_count(program, "main"), 1);
    ck_assert_int_eq(kiln_program_output_count(program, NULL), 1);
    kiln_tensor x;
    ck_assert_str_eq(kiln_program_input(program, NULL, 0, &x), "x");
    ck_assert(x.dtype == KILN_F32 && x.rank == 2 && x.dims[0] == 2 && x.dims[1] == 3 && !x.data);
    ck_assert_str_eq(kiln_program_output(program, "main", 0, NULL), "y");
    kiln_program_destroy(program);
}
END_TEST

START_TEST(a_model_is_cut_at_named_values)
{
    kiln_options *options = systolic_options();
    const char *first = "/0/Conv_output_0", *last = "/3/MaxPool_output_0";
    assert_succeeds(kiln_options_cut_input(options, first));
    assert_succeeds(kiln_options_cut_output(options, last));
    assert_succeeds(kiln_options_bind_dim(options, "batch", 3));
    kiln_program *program = compile_path(DEMO_MODEL, options);
    kiln_tensor x, y;
    ck_assert_int_eq(kiln_program_input_count(program, NULL), 1);
    ck_assert_str_eq(kiln_program_input(program, NULL, 0, &x), first);
    ck_assert_str_eq(kiln_program_output(program, NULL, 0, &y), last);
    ck_assert(x.dims[0] == 3 && x.dims[3] == 28 && y.dims[0] == 3 && y.dims[3] == 14);
    kiln_program_destroy(program);
}
END_TEST

START_TEST(a_profile_counts_the_work_and_names_the_nodes)
{
    kiln_program *program = compile_affine(systolic_options());
    kiln_profile *profile;
    assert_succeeds(kiln_profile_create(program, "main", NULL, &profile));
    ck_assert_int_eq(kiln_profile_counter(profile, KILN_WHOLE_ENTRY, KILN_MACS), 12);
    ck_assert_int_eq(kiln_profile_macs_of_format(profile, 0, "f32"), 12);
    ck_assert_str_eq(kiln_profile_format(profile, 0, 0, NULL), "f32");
    ck_assert_ptr_null(kiln_profile_format(profile, 0, 1, NULL));
    ck_assert_int_eq(kiln_profile_macs_of_format(profile, 0, "i8"), 0);
    ck_assert_int_eq(kiln_profile_kernel_count(profile), 1);
    ck_assert_str_eq(kiln_profile_kernel_name(profile, 0), "product");
    ck_assert_str_eq(kiln_profile_kernel_node(profile, 0, 1), "bias");

    /* The target has a 1 GHz clock, 400 ns of DRAM latency, and a quarter rate for f32. */
    double cycles = (double)kiln_profile_counter(profile, KILN_WHOLE_ENTRY, KILN_CYCLES);
    ck_assert_double_gt(cycles, 400);
    ck_assert_double_eq_tol(kiln_profile_seconds(profile), cycles * 1e-9, 1e-15);
    ck_assert_double_eq_tol(kiln_profile_mfu(profile), 12 / (cycles * 128 * 128 / 4), 1e-15);
    ck_assert_double_eq(kiln_profile_clock_hz(profile), 1e9);
    double joules = 0;
    ck_assert_str_eq(kiln_profile_energy_part(profile, KILN_WHOLE_ENTRY, 0, &joules), "static");
    ck_assert_double_eq_tol(joules, 15 * cycles * 1e-9, 1e-15);
    ck_assert_double_gt(kiln_profile_joules(profile, KILN_WHOLE_ENTRY), joules);
    ck_assert_ptr_null(kiln_profile_energy_part(profile, 1, 0, NULL));
    ck_assert_ptr_null(kiln_profile_energy_part(profile, 0, -1, NULL));
    kiln_profile_destroy(profile);
    kiln_program_destroy(program);
}
END_TEST

START_TEST(a_simt_profile_describes_its_launch)
{
    kiln_options *options;
    assert_succeeds(kiln_options_create("simt", &options));
    kiln_program *program = compile_affine(options);
    assert_is_affine(program);
    kiln_profile *profile;
    assert_succeeds(kiln_profile_create(program, NULL, NULL, &profile));
    kiln_launch launch;
    ck_assert(kiln_profile_launch(profile, 0, &launch));
    int64_t blocks = launch.grid[0] * launch.grid[1] * launch.grid[2], cycles;
    ck_assert_int_eq(kiln_profile_counter(profile, 0, KILN_BLOCKS), blocks);
    ck_assert_str_eq(launch.occupancy_limit, "blocks");
    /* 2 us at 1.4 GHz outlasts twelve multiply-adds. */
    ck_assert_str_eq(kiln_profile_bound(profile, KILN_WHOLE_ENTRY, 0, &cycles), "launch");
    ck_assert_int_eq(cycles, 2800);
    for (int index = -2; index < 1000; index += 1000) {
        ck_assert(!kiln_profile_launch(profile, index, &launch));
        ck_assert_ptr_null(kiln_profile_bound(profile, index, 0, NULL));
        ck_assert_ptr_null(kiln_profile_bound(profile, 0, index, NULL));
        ck_assert_double_nan(kiln_profile_coalescing(profile, index));
        ck_assert_double_nan(kiln_profile_l2_hit_rate(profile, index));
    }
    kiln_profile_destroy(profile);
    kiln_program_destroy(program);
}
END_TEST

START_TEST(options_copy_what_they_are_given)
{
    char name[] = "image";
    int64_t dims[] = {3, 1, 28, 28};
    kiln_options *options = systolic_options();
    assert_succeeds(kiln_options_bind_shape(options, name, 4, dims));
    name[0] = '?';
    dims[0] = 5;
    kiln_program *program = compile_path(DEMO_MODEL, options);
    kiln_tensor logits;
    ck_assert_str_eq(kiln_program_output(program, NULL, 0, &logits), "logits");
    ck_assert(logits.rank == 2 && logits.dims[0] == 3 && logits.dims[1] == 10);
    kiln_program_destroy(program);
}
END_TEST

START_TEST(a_constant_leaves_the_signature)
{
    kiln_options *options = systolic_options();
    float *pixels = calloc((size_t)28 * 28, sizeof *pixels);
    kiln_tensor image = {KILN_F32, 4, {1, 1, 28, 28}, pixels}, logits;
    assert_succeeds(kiln_options_bind_constant(options, "image", &image));
    free(pixels);
    kiln_program *program = compile_path(DEMO_MODEL, options);
    ck_assert_int_eq(kiln_program_input_count(program, NULL), 0);
    kiln_machine *machine;
    assert_succeeds(kiln_machine_create(program, NULL, &machine));
    assert_succeeds(kiln_machine_run(machine, NULL, NULL, 0, &logits, 1));
    ck_assert_int_eq(kiln_tensor_bytes(&logits), 40);
    kiln_machine_destroy(machine);
    kiln_program_destroy(program);
}
END_TEST

static void record_stage(void *context, const char *stage, double fraction)
{
    char *stages = context;
    ck_assert(fraction >= 0 && fraction <= 1);
    if (!strstr(stages, stage))
        strncat(stages, stage, 20);
}

START_TEST(progress_names_the_passes_that_run)
{
    char stages[500] = "";
    kiln_options *options = systolic_options();
    kiln_monitor *monitor;
    assert_succeeds(kiln_monitor_create(record_stage, stages, &monitor));
    kiln_options_set_monitor(options, monitor);
    assert_succeeds(kiln_options_disable_pass(options, "layout"));
    kiln_program_destroy(compile_affine(options));
    kiln_monitor_destroy(monitor);
    ASSERT_CONTAINS(stages, "importnarrow");
    ck_assert_ptr_null(strstr(stages, "layout"));
}
END_TEST

static void count_dumps(void *context, const char *text)
{
    for (; (text = strstr(text, "\ngraph ")); text++)
        ++*(int *)context;
}

START_TEST(chosen_dumps_go_to_the_printer)
{
    int count = 0;
    kiln_options *options = systolic_options();
    kiln_options_set_dump_printer(options, count_dumps, &count);
    assert_succeeds(kiln_options_dump_after(options, "simplify"));
    assert_succeeds(kiln_options_dump_after(options, "import"));
    kiln_program_destroy(compile_affine(options));
    ck_assert_int_eq(count, 3);
}
END_TEST

START_TEST(a_machine_obeys_its_settings)
{
    kiln_program *program = compile_affine(systolic_options());
    kiln_machine *machine;
    setenv("KILN_SIMD", "scalar", 1);
    kiln_run_options *options = run_options();
    assert_succeeds(kiln_run_options_set_threads(options, 3));
    assert_succeeds(kiln_machine_create(program, options, &machine));
    ck_assert_int_eq(kiln_machine_thread_count(machine), 3);
    ck_assert_str_eq(kiln_machine_simd_name(machine), "scalar");
    ck_assert_str_eq(kiln_machine_device_name(machine), "host");
    kiln_machine_destroy(machine);
    setenv("KILN_SIMD", "none that exists", 1);
    assert_succeeds(kiln_run_options_set_simd(options, "scalar"));
    assert_succeeds(kiln_machine_create(program, options, &machine));
    ck_assert_str_eq(kiln_machine_simd_name(machine), "scalar");
    kiln_run_options_destroy(options);
    kiln_machine_destroy(machine);
    kiln_program_destroy(program);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_program_runs_before_and_after_a_trip_through_a_file, 0, 3);
    tcase_add_test(tests, a_machine_that_traps_names_the_node_and_stays_usable);
    tcase_add_test(tests, a_program_describes_its_signature);
    tcase_add_test(tests, a_model_is_cut_at_named_values);
    tcase_add_test(tests, a_profile_counts_the_work_and_names_the_nodes);
    tcase_add_test(tests, a_simt_profile_describes_its_launch);
    tcase_add_test(tests, options_copy_what_they_are_given);
    tcase_add_test(tests, a_constant_leaves_the_signature);
    tcase_add_test(tests, progress_names_the_passes_that_run);
    tcase_add_test(tests, chosen_dumps_go_to_the_printer);
    tcase_add_test(tests, a_machine_obeys_its_settings);
}
