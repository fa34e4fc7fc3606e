/* Systolic entries on several cores: values, races, deadlocks, and cycles worked out by hand. */
#include "targets/assembly.h"
#include "tests/unit/runtime/running.h"

#define CORES(n) ".set \"cores.count=4\"  .cores " #n "\n"
/* Each core puts its index, plus one, in its scratchpad, and has r4 = 4 * its index. */
#define OWN_VALUE "madd r4, r1, 4, 0  add r5, r1, 1  vec.copy spad.i32[0], i32(r5), []  fence\n"
#define WRITE_OWN "dma.store dram.i32[r4], spad.i32[0], []\n"
#define READ_ALL "dma.load spad.i32[16: 1], dram.i32[0: 1], [3]\n"
#define ON_CORE_0(code) "branch.ne r1, 0, .others\n" code ".others:\n"

/* The cores swap values through DRAM, and each multiplies their sum by the one that it kept. */
START_TEST(cores_share_dram_and_nothing_else)
{
    EXPECT_VALUES(program_of(CORES(3) ".output \"y\" i32[3] at 64\n" OWN_VALUE WRITE_OWN
                                      "barrier\n" READ_ALL "fence\n"
                                      "vec.reduce.add acc.i32[0: 0], spad.i32[16: 1], [3], 0\n"
                                      "vec.mul acc.i32[0], acc.i32[0], spad.i32[0], []  fence\n"
                                      "add r4, r4, 64  dma.store dram.i32[r4], acc.i32[0], []"),
                  6, 12, 18);
}
END_TEST

/* Core 1 sets the flag, and nothing but the peek orders that before core 0's reading it. */
START_TEST(every_core_gets_the_flag)
{
    EXPECT_VALUES(program_of(CORES(2) ".output \"y\" i32[2] at 0  .dram 128\n"
                                      "branch.ne r1, 1, .skip\n"
                                      "vec.copy spad.bool[0], bool(true), []  fence\n"
                                      "dma.store dram.bool[64], spad.bool[0], []\n"
                                      ".skip: peek r5, -1, dram.bool[64]\n"
                                      "madd r5, r5, 10, r1  madd r4, r1, 4, 0\n"
                                      "vec.copy spad.i32[0], i32(r5), []  fence\n" WRITE_OWN),
                  10, 11);
}
END_TEST

/* A NULL message means that the program is correct. */
static const struct {
    const char *code, *message;
} races[] = {
    {WRITE_OWN "fence\n" READ_ALL,
     "core 0: the load unit reads unwritten memory at dram address 4"},
    {WRITE_OWN "barrier\n" READ_ALL, NULL},
    {"dma.store dram.i32[0], spad.i32[0], []  fence",
     "a race at dram address 0: core 0 writes it and core 1 writes it, with no barrier"},
    {WRITE_OWN "fence  dma.load spad.i32[4], dram.i32[0], []",
     "core 0 writes it and core 1 reads it"},
    {WRITE_OWN "barrier\n" READ_ALL "fence\n" WRITE_OWN, "core 0 writes it and core 1 reads it"},
    {WRITE_OWN "barrier\n" READ_ALL "fence  branch.ne r1, 2, .end\n" WRITE_OWN ".end:",
     "address 8: core 0 reads it and core 2 writes it"},
    {WRITE_OWN "barrier\n" READ_ALL "barrier\n" WRITE_OWN, NULL},
    {"dma.store state.i32[0], spad.i32[0], []", "a race at state address 0: core 0"},
    /* A fence still orders a core's own units, and what it has on chip is its own. */
    {WRITE_OWN "fence  dma.load spad.i32[0], dram.i32[r4], []", NULL},
    {ON_CORE_0("vec.copy acc.i32[0], i32(1), []\n") "barrier  vec.copy spad.i32[0], acc.i32[0], []",
     "core 1: the vector unit reads unwritten memory at acc address 0"},
};

START_TEST(only_a_barrier_orders_cores)
{
    Program *program = program_of(CORES(3) ".dram 64  .state 4\n" OWN_VALUE "%s", races[_i].code);
    if (races[_i].message)
        expect_fault(program, CHECKED, races[_i].message);
    else
        expect_pass(program, CHECKED);
}
END_TEST

#define PEEK "peek r5, -1, state.bool[0]\n"

static const struct {
    const char *code, *message;
} stops[] = {
    {ON_CORE_0("barrier\n"), "deadlock: cores 0 and 1 have stopped at instructions that do not "
                             "meet\n  instruction 1: barrier\n  instruction 2: halt"},
    {"branch.ne r1, 2, .end  barrier  .end:", "deadlock: cores 0 and 2"},
    {ON_CORE_0("barrier  halt\n") "barrier", NULL},
    {ON_CORE_0(PEEK "halt\n") "barrier", "do not meet"},
    {ON_CORE_0(PEEK "halt\n") PEEK, "do not meet"},
    {ON_CORE_0("signal load, s0, 1\n") "wait vector, s0, 1  barrier",
     "core 1: deadlock: the vector unit waits for 1 of s0, which holds 0; the sequencer waits for "
     "the units to finish"},
    {"dma.load spad.i8[0], state.i8[r1], []", "core 2: "},
};

START_TEST(every_engine_finds_cores_that_do_not_meet)
{
    for (Engine engine = PLAIN; engine < ENGINE_COUNT; engine++) {
        Program *program = program_of(CORES(3) ".state 2\n%s", stops[_i].code);
        if (stops[_i].message)
            expect_fault(program, engine, stops[_i].message);
        else
            expect_pass(program, engine);
    }
}
END_TEST

/* Each of two cores has eight tasks, which multiply a value that the other core left in DRAM. */
START_TEST(threads_share_each_cores_tasks)
{
    Program *program = program_of(
        CORES(2) ".output \"y\" i32[16] at 64\n" OWN_VALUE WRITE_OWN ".kernel \"k\"  barrier\n"
                 "sub r4, 4, r4  dma.load spad.i32[0], dram.i32[r4], []  madd r7, r1, 32, 64\n"
                 ".tasks 8 staging 8, 0  .turn:  fence\n"
                 "vec.mul spad.i32[4], spad.i32[0], i32(r6), []  fence\n"
                 "dma.store dram.i32[r7], spad.i32[4], []\n"
                 "add r7, r7, 4  add r6, r6, 1  branch.lt r6, 8, .turn  .endtasks  barrier");
    for (int threads = 1; threads <= 3; threads++) {
        Error error = {0};
        MachineOptions options = {.threads = threads, .check = threads == 1};
        Machine *machine = machine_create(program, &options, &error);
        Tensor y;
        ASSERT_OK(machine && machine_run(machine, program->entries.items, NULL, &y, &error),
                  &error);
        for (int i = 0; i < 16; i++)
            ck_assert_int_eq(((int32_t *)y.data)[i], i < 8 ? 2 * i : i - 8);
        machine_destroy(machine);
    }
    program_destroy(program);
    expect_fault(program_of(CORES(2) ".kernel \"k\" .tasks 1 staging 0, 0  barrier  .endtasks"),
                 PLAIN, "a task cannot hold a barrier");
}
END_TEST

/* As in test_timing.c: LOAD keeps DRAM busy for 10 cycles and lands 100 later, and ADD takes 50. */
#define MACHINE                                                                               \
    ".set \"dram.bandwidth=64GB/s\"  .set \"dram.latency=100ns\"  .set \"vector.lanes=16\"\n" \
    ".set \"matrix.rows=8\"  .set \"matrix.cols=4\"  .set \"matrix.format[f32].rate=1\"\n"    \
    ".set \"cores.barrier=7\"\n"
#define LOAD "dma.load spad.f32[0: 1], dram.f32[0: 1], [160]\n"
#define ADD "vec.add acc.f32[0: 1], acc.f32[0: 1], f32(1), [800]\n"

static Timing time_code(const char *code, Arena *arena)
{
    Program *program = program_of(MACHINE "%s\n.dram 65536", code);
    Error error = {0};
    Timing timing;
    ASSERT_OK(
        timing_simulate(program, program->entries.items, (RunLimits){0}, arena, &timing, &error),
        &error);
    program_destroy(program);
    return timing;
}

static const struct {
    const char *code;
    int64_t cycles, dram_bytes, vector_busy;
} times[] = {
    {CORES(4) ADD, 1 + 50, 0, 50},
    {CORES(3) LOAD, 1 + 30 + 100, 3 * 640},
    {CORES(4) LOAD LOAD, 1 + 80 + 100, 8 * 640},
    {CORES(1) ADD "barrier\n" ADD, 2 * 51, 0, 100},
    {CORES(2) ADD "barrier\n" ADD, 51 + 7 + 51, 0, 100},
    {CORES(2) ON_CORE_0(ADD ADD) "barrier\n" ADD, 102 + 7 + 51, 0, 100},
    /* Core 0's load lands at 111 and core 1's at 121. A fence does not wait for the other. */
    {CORES(2) LOAD "fence\n" ON_CORE_0(ADD), 111 + 2 + 50, 1280, 25},
    /* Core 1 is ready first, at 2, and takes DRAM until 12, although core 0 asks for it at 4. */
    {CORES(2) ON_CORE_0("set r3, 0  set r3, 0\n" LOAD "fence\n" ADD "halt\n") LOAD, 12 + 110 + 51,
     1280, 25},
    /* The cores take turns, so core 0's second load is the third. */
    {CORES(2) LOAD LOAD "fence\n" ON_CORE_0(ADD), 131 + 2 + 50, 2560, 25},
    {CORES(2) ADD "peek r5, 99, dram.bool[0]", 51 + 7 + 1 + 101 + 1, 64, 50},
};

START_TEST(each_time)
{
    Arena arena = {0};
    TimingCounts total = time_code(times[_i].code, &arena).total;
    ck_assert_int_eq(total.cycles, times[_i].cycles);
    ck_assert_int_eq(total.dram_bytes, times[_i].dram_bytes);
    ck_assert_int_eq(total.vector_busy_cycles, times[_i].vector_busy);
    arena_free(&arena);
}
END_TEST

/* On each of two cores, two arrays take a tile each: 8 + 20 + 8 + 4 - 2 cycles. */
START_TEST(the_peak_is_that_of_every_array_of_every_core)
{
    Arena arena = {0};
    Timing timing = time_code(".set \"matrix.count=2\"" CORES(
                                  2) "mat.mul acc.f32[0: 8, 1, 0], "
                                     "spad.f32[0: 8, 0, 1], spad.f32[0: 0, 1, 8], [20, 8, 8], 0",
                              &arena);
    ck_assert_int_eq(timing.total.cycles, 1 + 38);
    ck_assert_int_eq(timing.total.matrix_busy_cycles, 38);
    ck_assert_int_eq(timing.total.macs, 2 * 1280);
    ck_assert_int_eq(timing.total.instructions, 4);
    ck_assert_double_eq_tol(timing.mfu, 2560.0 / (39 * 4 * 2 * 32), 1e-12);
    arena_free(&arena);
}
END_TEST

/* The wait for a slow core belongs to the kernel in which it was slow. */
START_TEST(kernels_add_up)
{
    Arena arena = {0};
    Timing timing = time_code(
        CORES(2) ".kernel \"a\"" ON_CORE_0(ADD ADD) "fence  .kernel \"b\"  barrier\n" ADD, &arena);
    ck_assert_int_eq(timing.kernels[0].cycles, 102);
    ck_assert_int_eq(timing.kernels[1].cycles, 1 + 7 + 51);
    timing =
        time_code(CORES(2) ".kernel \"a\"" ON_CORE_0(ADD ADD) "barrier  .kernel \"b\"" ADD, &arena);
    ck_assert_int_eq(timing.kernels[0].cycles, 102 + 7);
    ck_assert_int_eq(timing.kernels[1].cycles, 51);
    arena_free(&arena);
}
END_TEST

START_TEST(the_count_is_kept_in_files_and_text)
{
    Error error = {0};
    Program *program =
        program_of(".set \"cores.count=4\"  .entry \"one\"  .entry \"three\"  .cores 3");
    const char *path = test_path("cores.kiln");
    ASSERT_OK(program_save(program, path, NULL, &error), &error);
    program_destroy(program);
    ASSERT_OK(program = program_load(path, &error), &error);
    Text text = {0};
    ASSERT_OK(assembly_print(&text, program, NULL, &error), &error);
    program_destroy(program);
    ASSERT_OK(program = assembly_parse("again.kasm", text_string(&text), NULL, &error), &error);
    ck_assert_int_eq(program_entry_cores(&program->entries.items[0]), 1);
    ck_assert_int_eq(program_entry_cores(&program->entries.items[1]), 3);
    program_destroy(program);
    text_free(&text);
}
END_TEST

START_TEST(impossible_counts_are_refused)
{
    const char *const cases[][2] = {
        {".target \"systolic\" .cores 2 halt", "it asks for 2 cores, but cores.count is 1"},
        {".target \"systolic\" .cores 0 halt", "at least one core"},
        {".target \"simt\" .cores 2 halt", "in the simt family instructions do that"},
    };
    Error error = {0};
    for (int i = 0; i < COUNT_OF(cases); i++)
        ASSERT_FAILS(assembly_parse("test.kasm", cases[i][0], NULL, &error), &error, cases[i][1]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, cores_share_dram_and_nothing_else);
    tcase_add_test(tests, every_core_gets_the_flag);
    tcase_add_loop_test(tests, only_a_barrier_orders_cores, 0, COUNT_OF(races));
    tcase_add_loop_test(tests, every_engine_finds_cores_that_do_not_meet, 0, COUNT_OF(stops));
    tcase_add_test(tests, threads_share_each_cores_tasks);
    tcase_add_loop_test(tests, each_time, 0, COUNT_OF(times));
    tcase_add_test(tests, the_peak_is_that_of_every_array_of_every_core);
    tcase_add_test(tests, kernels_add_up);
    tcase_add_test(tests, the_count_is_kept_in_files_and_text);
    tcase_add_test(tests, impossible_counts_are_refused);
}
