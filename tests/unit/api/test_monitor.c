/* Cancelling at each point at which progress is reported. */
#include <unistd.h>

#include "tests/unit/api/calls.h"

typedef struct {
    kiln_monitor *monitor;
    int reports, cancels_at;
} Canceller;

static void count_down(void *context, const char *stage, double fraction)
{
    Canceller *c = context;
    ck_assert(*stage && fraction >= 0 && fraction <= 1);
    ck_assert_int_lt(c->reports, c->cancels_at);
    if (++c->reports == c->cancels_at)
        kiln_monitor_cancel(c->monitor);
}

static const struct {
    const char *target, *precision;
    int chips;
} cases[] = {{"systolic", "f32", 1},
             {"simt", "bf16", 1},
             {"wafer", "f32", 1},
             {"systolic", "int8", 1},
             {"systolic", "f32", 2}};

START_TEST(a_compilation_stops_at_any_stage)
{
    Canceller c = {0};
    kiln_options *options;
    assert_succeeds(kiln_monitor_create(count_down, &c, &c.monitor));
    assert_succeeds(kiln_options_create(cases[_i].target, &options));
    assert_succeeds(kiln_options_set_level(options, 1));
    assert_succeeds(kiln_options_bind_dim(options, "batch", 2));
    assert_succeeds(kiln_options_set_chips(options, cases[_i].chips, NULL));
    assert_succeeds(kiln_options_set_precision(options, cases[_i].precision));
    if (strcmp(cases[_i].precision, "int8") == 0)
        assert_succeeds(kiln_options_set_calibration(options, DEMO_IMAGES));
    kiln_options_set_monitor(options, c.monitor);
    kiln_program *program = NULL;
    for (c.cancels_at = 1; !program; c.cancels_at++) {
        c.reports = 0;
        kiln_monitor_reset(c.monitor);
        kiln_error *error = kiln_compile(DEMO_MODEL, options, &program);
        if (c.reports == c.cancels_at)
            assert_refused(error, KILN_ERROR_CANCELLED, "cancelled");
        else
            assert_succeeds(error);
    }
    ck_assert_int_gt(c.reports, 10);
    kiln_program_destroy(program);
    kiln_options_destroy(options);
    kiln_monitor_destroy(c.monitor);
}
END_TEST

START_TEST(cancelled_weights_leave_no_file_and_a_program_that_works)
{
    Canceller c = {.cancels_at = 1};
    kiln_program *program = compile_affine(systolic_options());
    kiln_run_options *options = run_options();
    kiln_machine *machine;
    assert_succeeds(kiln_monitor_create(count_down, &c, &c.monitor));
    assert_refused(kiln_program_save(program, test_path("a.kiln"), c.monitor), KILN_ERROR_CANCELLED,
                   "cancelled");
    ck_assert_int_ne(access(test_path("a.kiln"), F_OK), 0);
    kiln_run_options_set_monitor(options, c.monitor);
    assert_refused(kiln_machine_create(program, options, &machine), KILN_ERROR_CANCELLED,
                   "cancelled");
    assert_is_affine(program);
    kiln_run_options_destroy(options);
    kiln_monitor_destroy(c.monitor);
    kiln_program_destroy(program);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_compilation_stops_at_any_stage, 0, COUNT_OF(cases));
    tcase_add_test(tests, cancelled_weights_leave_no_file_and_a_program_that_works);
}
