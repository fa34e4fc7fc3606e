/* Threads that share a program, and work that another thread cancels. */
#include <pthread.h>
#include <unistd.h>

#include "runtime/api.h"
#include "targets/assembly.h"
#include "tests/unit/api/calls.h"

enum { THREADS = 3, BATCH = 4, PIXELS = BATCH * 28 * 28, LOGITS = BATCH * 10 };

static const char *const families[] = {"systolic", "simt", "wafer"};

/* Check's assertions are for one thread, so the others only note what they get. */
typedef struct {
    const char *family, *path;
    const kiln_program *program; /* or NULL for one of its own */
    const kiln_run_options *options;
    kiln_error *error;
    float logits[LOGITS];
    int64_t cycles;
} Work;

static kiln_error *compile_demo(const char *family, kiln_program **program)
{
    kiln_options *options;
    kiln_error *error = kiln_options_create(family, &options);
    error = error ? error : kiln_options_bind_dim(options, "batch", BATCH);
    error = error ? error : kiln_compile(DEMO_MODEL, options, program);
    kiln_options_destroy(options);
    return error;
}

static void *do_everything(void *context)
{
    Work *work = context;
    float pixels[PIXELS];
    for (int i = 0; i < PIXELS; i++)
        pixels[i] = (float)(i * 7 % 31) / 31;
    kiln_tensor image = {KILN_F32, 4, {BATCH, 1, 28, 28}, pixels}, logits;
    kiln_program *own = NULL;
    kiln_machine *machine = NULL;
    kiln_profile *profile = NULL;
    kiln_error *error = work->program ? NULL : compile_demo(work->family, &own);
    const kiln_program *program = own ? own : work->program;
    error = error || !work->path ? error : kiln_program_save(program, work->path, NULL);
    error = error ? error : kiln_machine_create(program, work->options, &machine);
    error = error ? error : kiln_profile_create(program, NULL, work->options, &profile);
    for (int i = 0; i < 2 && !error; i++)
        error = kiln_machine_run(machine, NULL, &image, 1, &logits, 1);
    if (!(work->error = error)) {
        memcpy(work->logits, logits.data, sizeof work->logits);
        work->cycles = kiln_profile_counter(profile, KILN_WHOLE_ENTRY, KILN_CYCLES);
    }
    kiln_profile_destroy(profile);
    kiln_machine_destroy(machine);
    kiln_program_destroy(own);
    return NULL;
}

static void assert_threads_agree_with_one(const char *family, const kiln_program *shared)
{
    kiln_run_options *options = run_options();
    assert_succeeds(kiln_run_options_set_threads(options, 2));
    Work works[THREADS], alone = {family};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        works[i] = (Work){family, i ? NULL : test_path("saved.kiln"), shared, options};
        ck_assert_int_eq(pthread_create(&threads[i], NULL, do_everything, &works[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    do_everything(&alone);
    assert_succeeds(alone.error);
    for (int i = 0; i < THREADS; i++) {
        assert_succeeds(works[i].error);
        ck_assert_mem_eq(works[i].logits, alone.logits, sizeof alone.logits);
        ck_assert_int_eq(works[i].cycles, alone.cycles);
    }
    kiln_run_options_destroy(options);
}

START_TEST(threads_share_a_program_whose_weights_are_still_to_be_made)
{
    kiln_program *program;
    assert_succeeds(compile_demo(families[_i], &program));
    assert_threads_agree_with_one(families[_i], program);
    kiln_program_destroy(program);
    assert_succeeds(kiln_program_load(test_path("saved.kiln"), &program));
    assert_threads_agree_with_one(families[_i], program);
    kiln_program_destroy(program);
}
END_TEST

START_TEST(threads_compile_side_by_side)
{
    assert_threads_agree_with_one(families[_i], NULL);
}
END_TEST

static const char *const endless[] = {
    ".target \"systolic\"\n.entry \"main\"\n.loop: jump .loop\n",
    (".target \"simt\"\n.entry \"main\"\n"
     "launch [64], 32, 8, 0\n copy.bool p0, false\n loop\n break p0\n end\n end\n halt\n"),
    ".target \"wafer\"\n.entry \"main\"\n.loop: jump .loop\n halt\n",
};

static void *cancel_soon(void *monitor)
{
    usleep(20000);
    kiln_monitor_cancel(monitor);
    return NULL;
}

START_TEST(another_thread_ends_a_run_that_never_would)
{
    Error error = {0};
    kiln_program *program =
        api_adopt_program(assembly_load(test_file("a.kasm", endless[_i]), NULL, &error), &error);
    ASSERT_OK(program, &error);
    kiln_monitor *monitor;
    kiln_machine *machine;
    kiln_profile *profile;
    kiln_run_options *options = run_options();
    assert_succeeds(kiln_monitor_create(NULL, NULL, &monitor));
    kiln_run_options_set_monitor(options, monitor);
    assert_succeeds(kiln_machine_create(program, options, &machine));
    pthread_t thread;
    ck_assert_int_eq(pthread_create(&thread, NULL, cancel_soon, monitor), 0);
    assert_refused(kiln_machine_run(machine, NULL, NULL, 0, NULL, 0), KILN_ERROR_CANCELLED,
                   "cancelled");
    pthread_join(thread, NULL);
    assert_refused(kiln_profile_create(program, NULL, options, &profile), KILN_ERROR_CANCELLED,
                   "cancelled");
    kiln_monitor_reset(monitor);
    assert_succeeds(kiln_run_options_set_max_steps(options, 500));
    assert_refused(kiln_profile_create(program, NULL, options, &profile), KILN_ERROR_EXECUTION,
                   "500 steps");
    kiln_machine_destroy(machine);
    kiln_run_options_destroy(options);
    kiln_monitor_destroy(monitor);
    kiln_program_destroy(program);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, threads_share_a_program_whose_weights_are_still_to_be_made, 0,
                        COUNT_OF(families));
    tcase_add_loop_test(tests, threads_compile_side_by_side, 0, COUNT_OF(families));
    tcase_add_loop_test(tests, another_thread_ends_a_run_that_never_would, 0, COUNT_OF(endless));
}
