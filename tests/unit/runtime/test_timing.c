/* Cycle counts worked out by hand from docs/timing.md. */
#include "targets/assembly.h"
#include "tests/unit/runtime/running.h"

/* A burst of 16 f32 a cycle, 100 cycles of latency, an 8 x 4 array and 16 lanes. */
#define MACHINE                                                                               \
    ".set \"dram.bandwidth=64GB/s\"  .set \"dram.latency=100ns\"  .set \"vector.lanes=16\"\n" \
    ".set \"matrix.rows=8\"  .set \"matrix.cols=4\"  .set \"matrix.format[f32].rate=1\"\n"

/* Each transfer keeps DRAM busy for 10 cycles, and ADD takes 50. */
#define WARMUP ".set \"cores.warmup=500ns\"\n"
#define LOAD "dma.load spad.f32[0: 1], dram.f32[0: 1], [160]\n"
#define STORE "dma.store dram.f32[0: 1], spad.f32[0: 1], [160]\n"
#define ADD "vec.add acc.f32[0: 1], acc.f32[0: 1], f32(1), [800]\n"
/* Alone, a tile with M rows takes 8 + M + 8 + 4 - 2 cycles. */
#define MULTIPLY(m, n, k)                                                                    \
    "mat.mul acc.f32[0: 8, 1, 0], spad.f32[0: 16, 0, 1], spad.f32[0: 0, 1, 8], [" #m ", " #n \
    ", " #k "], 0\n"
#define SERIAL ".set \"matrix.preload=serial\"\n"

static Timing time_program(Program *program, Arena *arena)
{
    Error error = {0};
    Timing timing;
    ASSERT_OK(
        timing_simulate(program, program->entries.items, (RunLimits){0}, arena, &timing, &error),
        &error);
    program_destroy(program);
    return timing;
}

static Timing time_code(const char *code, Arena *arena)
{
    return time_program(program_of(MACHINE "%s\n.dram 65536", code), arena);
}

static const struct {
    const char *code;
    int64_t cycles, dram_bytes, matrix_busy;
} cases[] = {
    {"", 1},
    {".loop: add r3, r3, 1  branch.lt r3, 10, .loop  fence", 20 + 1 + 1},

    {LOAD, 1 + 10 + 100, 640},
    {".set \"cores.launch=2us\"\n" LOAD "barrier\n" LOAD, 2000 + 2 * 111, 1280},
    {STORE, 1 + 10 + 100, 640},
    {LOAD LOAD LOAD, 1 + 30 + 100, 1920},
    {LOAD "fence\n" LOAD, 2 * 111, 1280},
    {LOAD STORE LOAD STORE, 1 + 40 + 100, 2560},
    /* The load is issued first, but the store is ready first and takes DRAM from 5 to 15. */
    {"wait load, s0, 1\n" LOAD "set r3, 0  set r3, 0\n" STORE "signal vector, s0, 1\n"
     "signal store, s1, 1  wait vector, s1, 1\n" ADD,
     15 + 100 + 50, 1280},
    {"dma.load spad.f32[0: 1], dram.f32[60: 1], [2]", 1 + 2 + 100, 128},
    {"dma.load spad.f32[0: 1], dram.f32[0: 32], [20]", 1 + 20 + 100, 1280},
    {"dma.load spad.f32[0: 1], dram.f32[0: 0], [320]", 1 + 20 + 100, 64},
    {"dma.load.pad spad.f32[0: 1], dram.f32[-64: 1], [160], [16], [48], f32(0)", 1 + 10 + 100, 128},
    {"dma.load.pad spad.f32[0: 1], dram.f32[0: 1], [160], [0], [0], f32(0)", 1 + 10},
    /* Five aligned rows of two bursts; then five rows of 40 bytes that may each straddle two. */
    {LOAD "dma.gather acc.f32[0: 32, 1], dram.f32[0: 0, 1], [5, 32], spad.i32[0: 1, 0], 32, 99",
     111 + 10 + 100, 1280},
    {"dma.gather acc.f32[0: 10, 1], dram.f32[0: 0, 1], [5, 10], spad.i32[0: 1, 0], 10, 99", 111,
     640},
    /* Within the chip: 16 elements a cycle whatever their size, and no DRAM or latency. */
    {"dma.load spad.f64[4096: 1], spad.f64[0: 1], [161]", 1 + 11},
    {"dma.load.pad acc.i8[0: 1], spad.i8[0: 1], [160], [16], [48], i8(0)", 1 + 10},
    {"dma.gather acc.f32[0: 32, 1], spad.f32[0: 0, 1], [5, 32], acc.i32[800: 1, 0], 32, 9", 1 + 10},
    {LOAD "dma.store spad.f32[4096: 1], acc.f32[0: 1], [1760]", 2 + 110, 640},

    {MULTIPLY(20, 4, 8), 1 + 38, 0, 38},
    /* The warm-up follows the launch, holds every unit but the load unit, and is paid once. */
    {WARMUP LOAD, 1 + 10 + 100, 640},
    {WARMUP STORE "barrier\n" STORE, 500 + 110 + 111, 1280},
    {WARMUP MULTIPLY(20, 4, 8), 500 + 38, 0, 38},
    {WARMUP ".set \"cores.launch=2us\"\n" STORE, 2000 + 500 + 110, 640},
    {WARMUP LOAD "signal load, s0, 1  wait store, s0, 1\n" STORE, 500 + 110, 1280},
    {MULTIPLY(20, 5, 9), 1 + 3 * 20 + 38, 0, 98},
    {MULTIPLY(20, 4, 8) MULTIPLY(20, 4, 8), 1 + 20 + 38, 0, 58},
    {MULTIPLY(2, 4, 8) MULTIPLY(2, 4, 8), 1 + 8 + 20, 0, 28},
    {MULTIPLY(20, 4, 8) "fence\n" MULTIPLY(20, 4, 8), 2 * 39, 0, 76},
    {SERIAL MULTIPLY(20, 5, 9) MULTIPLY(2, 4, 8), 1 + 4 * 38 + 20, 0, 172},
    /* 2 sets of 3 taps and 4 rows take the 6 filters of 3 x 2 turns, for rows of 5. */
    {".set \"matrix.dataflow=rs\"\nmat.mul acc.f32[0: 30, 6, 1, 0, 0, 0], spad.f32[0: 14, 2, 0, "
     "14, 2, 1], "
     "spad.f32[0: 0, 0, 1, 36, 12, 6], [4, 5, 6, 3, 3, 2], 0",
     1 + 18 * 5 + 10, 0, 100},
    {MULTIPLY(20, 4, 0), 1 + 38, 0, 38},
    {MULTIPLY(0, 4, 8), 1 + 1, 0, 1},

    {ADD ADD, 1 + 100},
    {"vec.exp acc.f32[0: 1], acc.f32[0: 1], [17]", 1 + 2 * 8},
    {"vec.reduce.add acc.f32[0: 1, 0], spad.f32[0: 32, 1], [5, 32], 0", 1 + 10 + 4},
    {"vec.dot acc.f32[0: 1, 0], spad.f32[0: 32, 1], spad.f32[0: 0, 1], [5, 32], 0", 1 + 10},
    /* Each of the 32 weights is shifted or not, converted and scaled, for all 5 rows. */
    {"vec.dot acc.f32[0: 1, 0, 0], spad.f32[0: 32, 2, 1], spad.i4x2[0: 0, 1, 0], [5, 16, 2], 0, "
     "b.scale=spad.f32[0: 0, 0, 0]",
     1 + (5 * 32 + 16 + 32 + 32) / 16},
    /* One tile, through which 40 rows stream at twice the rate. */
    {"mat.mul acc.f32[0: 1, 0, 0], spad.f32[0: 8, 2, 1], spad.f32[0: 0, 1, 0], [40, 4, 2], 0, "
     "b.positions=spad.u2x4[0: 0, 0, 0]",
     1 + 8 + 20 + 10, 0, 38},
    {"vec.iota acc.f32[0: 1], [33], 0, [1]", 1 + 3},

    /* A signal waits for the first load to land, without holding up the second. */
    {LOAD "signal load, s0, 1\n" LOAD "signal load, s0, 1  wait vector, s0, 1\n" ADD
          "wait vector, s0, 1\n" ADD,
     111 + 100, 1280},
    {LOAD "fence\n" ADD "fence\n" LOAD "fence\n" ADD, 2 * (111 + 51), 1280},
    /* With room for one, the third add is issued when the second starts, at 51. */
    {ADD ADD ADD LOAD, 1 + 150, 640},
    {".set \"cores.queue=1\"\n" ADD ADD ADD LOAD, 51 + 1 + 111, 640},
};

START_TEST(each_case)
{
    Arena arena = {0};
    TimingCounts total = time_code(cases[_i].code, &arena).total;
    ck_assert_int_eq(total.cycles, cases[_i].cycles);
    ck_assert_int_eq(total.dram_bytes, cases[_i].dram_bytes);
    ck_assert_int_eq(total.dram_busy_cycles, cases[_i].dram_bytes / 64);
    ck_assert_int_eq(total.matrix_busy_cycles, cases[_i].matrix_busy);
    arena_free(&arena);
}
END_TEST

/* The first 1,024 bytes lie in an sram that moves 128 bytes a cycle, with a latency of 7. */
#define SRAM                                                                              \
    ".set \"sram.size=4KiB\"  .set \"sram.bandwidth=128GB/s\"  .set \"sram.latency=7\"\n" \
    ".set \"vector.lanes=64\"  .sram 1024\n"
#define LOAD_AT(address) "dma.load spad.f32[0: 1], dram.f32[" #address ": 1], [160]\n"

static const struct {
    const char *code;
    int cycles, sram_bytes, sram_busy, dram_bytes;
} shared[] = {
    {SRAM LOAD, 1 + 5 + 7, 640, 5},
    {SRAM LOAD STORE, 1 + 2 * 5 + 7, 1280, 10},
    {SRAM LOAD_AT(384), 1 + 5 + 7, 640, 5},
    /* One that is not all in it goes to DRAM, and so do constants. */
    {SRAM LOAD_AT(388), 1 + 11 + 100, 0, 0, 704},
    {SRAM ".zero 640  dma.load spad.f32[0: 1], const.f32[0: 1], [160]", 111, 0, 0, 640},
    /* It has no bursts. */
    {SRAM "dma.load spad.f32[0: 1], dram.f32[4: 8], [20]", 1 + 1 + 7, 80, 1},
    /* The store does not wait for DRAM's channel, and ends at 2 + 5 + 7. */
    {SRAM LOAD_AT(1024) STORE "signal store, s0, 1  wait vector, s0, 1\n"
                              "vec.add acc.f32[0: 1], acc.f32[0: 1], f32(1), [6400]",
     14 + 100, 640, 5, 640},
    {".set \"cores.count=3\"\n" SRAM ".entry \"main\"  .cores 3\n" LOAD, 1 + 3 * 5 + 7, 1920, 15},
};

START_TEST(the_sram_has_a_channel_of_its_own)
{
    Arena arena = {0};
    TimingCounts total = time_code(shared[_i].code, &arena).total;
    ck_assert_int_eq(total.cycles, shared[_i].cycles);
    ck_assert_int_eq(total.sram_bytes, shared[_i].sram_bytes);
    ck_assert_int_eq(total.sram_busy_cycles, shared[_i].sram_busy);
    ck_assert_int_eq(total.dram_bytes, shared[_i].dram_bytes);
    arena_free(&arena);
}
END_TEST

START_TEST(the_sram_is_kept_in_a_file_and_holds_no_input)
{
    Error error = {0};
    Program *program = program_of(MACHINE SRAM ".input \"x\" f32[4] at 1024");
    const char *path = test_file("shared.kiln", "");
    ASSERT_OK(program_save(program, path, NULL, &error), &error);
    Program *loaded = program_load(path, &error);
    ASSERT_OK(loaded, &error);
    ck_assert_int_eq(loaded->sram_bytes, 1024);
    program_destroy(loaded);
    program->sram_bytes = 1025;
    ASSERT_FAILS(program_validate(program, &error), &error, "starts and ends in DRAM");
    program->dram_bytes = program->sram_bytes = 4097;
    ASSERT_FAILS(program_validate(program, &error), &error, "expected 0 to 4096");
    program_destroy(program);
}
END_TEST

#define DATAFLOW(name) ".set \"matrix.dataflow=" #name "\"\n"
#define SPARSE_PRODUCT                                                                         \
    "mat.mul acc.f32[0: 1, 0, 0], spad.f32[0: 8, 2, 1], spad.f32[0: 0, 1, 0], [40, 4, 2], 0, " \
    "b.positions=spad.u2x4[0: 0, 0, 0]"

static const struct {
    const char *code;
    int scratchpad_bytes, accumulator_bytes, f32_operations, f32_macs;
} events[] = {
    {LOAD STORE, 2 * 640},
    {"dma.load.pad acc.i8[0: 1], spad.i8[0: 1], [160], [16], [48], i8(0)", 32, 160},
    {"dma.gather acc.f32[0: 32, 1], dram.f32[0: 0, 1], [5, 32], spad.i32[0: 1, 0], 32, 99", 20,
     640},
    {ADD, 0, 2 * 3200, 800},
    {"vec.exp acc.f32[0: 1], spad.f32[0: 1], [17]", 68, 68, 17 * 8},
    {"vec.cast spad.i8[0: 1], acc.f32[0: 1], [10]", 10, 40, 10},
    /* The row of 32 is held for all 5. */
    {"vec.mul acc.f32[0: 32, 1], acc.f32[0: 32, 1], spad.f32[0: 0, 1], [5, 32]", 128, 1280, 160},
    {"vec.reduce.add acc.f32[0: 1, 0], spad.f32[0: 32, 1], [5, 32], 0", 640, 20, 160},
    {"vec.reduce.add acc.f32[0: 1, 0], spad.f32[0: 32, 1], [5, 32], 1", 640, 40, 160},
    /* The 32 x 3 of b are held, and each of the 5 x 32 of a is read 3 times. */
    {"vec.dot acc.f32[0: 3, 1, 0], spad.f32[0: 32, 0, 1], spad.f32[0: 0, 1, 3], [5, 3, 32], 0",
     4 * (96 + 480), 60, 0, 480},
    {"vec.dot acc.f32[0: 1, 0, 0], spad.f32[0: 32, 2, 1], spad.i4x2[0: 0, 1, 0], [5, 16, 2], 0, "
     "b.scale=spad.f32[0: 0, 0, 0]",
     640 + 16 + 4, 20, 16 + 32 + 32, 160},

    /* a has 180 elements, b 45 and the sums 100. K is 2 tiles and N is 2; M is 3 down or 5 across.
     */
    {MULTIPLY(20, 5, 9), 4 * (2 * 180 + 45), 4 * 3 * 100, 0, 900},
    {DATAFLOW(os) MULTIPLY(20, 5, 9), 4 * (2 * 180 + 3 * 45), 4 * 100, 0, 900},
    {DATAFLOW(is) MULTIPLY(20, 5, 9), 4 * (180 + 5 * 45), 4 * 3 * 100, 0, 900},
    {".set \"matrix.rows=9\" .set \"matrix.cols=5\"\n" MULTIPLY(20, 5, 9), 4 * 225, 400, 0, 900},
    {MULTIPLY(20, 4, 0), 0, 320},
    /* Each of the 8 x 4 weights is converted as it is preloaded. */
    {"mat.mul acc.f32[0: 4, 1, 0], spad.f32[0: 8, 0, 1], spad.i8[0: 0, 1, 4], [20, 4, 8], 1",
     640 + 32, 2 * 320, 32, 640},
    {SPARSE_PRODUCT, 1280 + 16 + 1, 160, 0, 160},
    {".set \"matrix.sparse=1\"\n" SPARSE_PRODUCT, 1280 + 16 + 1, 160, 0, 320},
};

START_TEST(events_are_counted)
{
    Arena arena = {0};
    EventCounts counted = time_code(events[_i].code, &arena).total.events;
    ck_assert_double_eq(counted.scratchpad_bytes, events[_i].scratchpad_bytes);
    ck_assert_double_eq(counted.accumulator_bytes, events[_i].accumulator_bytes);
    ck_assert_double_eq(counted.operations[DTYPE_F32], events[_i].f32_operations);
    ck_assert_double_eq(counted.macs[DTYPE_F32], events[_i].f32_macs);
    arena_free(&arena);
}
END_TEST

/* The table in docs/timing.md. */
START_TEST(the_worked_example)
{
    Arena arena = {0};
    Timing timing =
        time_code(LOAD "signal load, s0, 1\n" LOAD "signal load, s0, 1\n"
                       "wait matrix, s0, 1\n" MULTIPLY(20, 4, 8) "wait matrix, s0, 1\n" MULTIPLY(
                           20, 4, 8) "signal matrix, s1, 1  wait store, s1, 1\n" STORE,
                  &arena);
    ck_assert_int_eq(timing.total.cycles, 279);
    ck_assert_int_eq(timing.total.instructions, 12);
    ck_assert_int_eq(timing.total.macs, 1280);
    ck_assert_int_eq(timing.total.matrix_busy_cycles, 58);
    ck_assert_double_eq_tol(timing.seconds, 279e-9, 1e-18);
    ck_assert_double_eq_tol(timing.mfu, 1280.0 / (279 * 32), 1e-12);
    ck_assert_int_eq(timing.assumptions.count, 0);
    arena_free(&arena);
}
END_TEST

START_TEST(kernels_add_up)
{
    const struct {
        const char *code;
        int64_t first, second;
    } splits[] = {
        {".kernel \"a\"" LOAD "fence  .kernel \"b\"" ADD, 111, 51},
        {".kernel \"a\"" LOAD ".kernel \"b\"  fence\n" ADD, 111, 51},
        {".kernel \"a\"" LOAD ".kernel \"b\"" ADD ADD ADD, 111, 152 - 111},
        {".kernel \"a\"" LOAD ".kernel \"b\"" ADD, 111, 0},
        {".kernel \"a\" .loop:" LOAD "fence .kernel \"b\"" ADD
         "fence  add r3, r3, 1  branch.lt r3, 3, .loop",
         3 * 111, 3 * 53 + 1},
    };
    Arena arena = {0};
    for (int i = 0; i < COUNT_OF(splits); i++) {
        Timing timing = time_code(splits[i].code, &arena);
        ck_assert_int_eq(timing.kernels[0].cycles, splits[i].first);
        ck_assert_int_eq(timing.kernels[1].cycles, splits[i].second);
        ck_assert_int_eq(timing.total.cycles, splits[i].first + splits[i].second);
        ck_assert_int_eq(timing.kernels[0].dram_bytes, timing.total.dram_bytes);
        ck_assert_int_eq(timing.kernels[1].vector_busy_cycles, timing.total.vector_busy_cycles);
    }
    arena_free(&arena);
}
END_TEST

/* 160 multiply-adds take the 16 lanes 10 cycles, where this array could do 1 a cycle. */
START_TEST(lanes_that_outrun_the_array_are_their_own_peak)
{
    Arena arena = {0};
    Timing timing = time_code(".set \"matrix.format[f32].rate=0.03125\"\n"
                              "vec.dot acc.f32[0: 0], spad.f32[0: 1], spad.f32[0: 1], [160], 0",
                              &arena);
    ck_assert_double_eq_tol(timing.mfu, 10.0 / 11, 1e-12);
    arena_free(&arena);
}
END_TEST

/* Two cores double each peak: 2 x 32 x 4 for i8 on the array, and 2 x 16 for f64 on the lanes. */
START_TEST(multiply_adds_by_type)
{
    Arena arena = {0};
    Timing timing =
        time_code(".set \"cores.count=2\"  .set \"matrix.format[i8].rate=4\"\n"
                  "mat.mul acc.i32[0: 1, 0], spad.u8[0: 8, 1], spad.i8[0: 0, 1], [64, 8], 0\n"
                  "vec.dot acc.f64[0: 0], spad.f64[0: 1], spad.f64[0: 1], [96], 0",
                  &arena);
    ck_assert_int_eq(timing.total.cycles, 1 + 8 + 16 + 10);
    ck_assert_int_eq(timing.total.macs, 608);
    ck_assert_int_eq(timing.total.macs_by_type[DTYPE_I8], 512);
    ck_assert_int_eq(timing.total.macs_by_type[DTYPE_F64], 96);
    ck_assert_int_eq(timing.total.vector_busy_cycles, 6);
    ck_assert_double_eq_tol(timing.mfu, (2.0 + 3.0) / 35, 1e-12);
    arena_free(&arena);
}
END_TEST

START_TEST(assumptions_are_listed)
{
    Arena arena = {0};
    Timing timing =
        time_code(".input \"x\" i32[\"n\" <= 7] at 0\n"
                  "dma.gather acc.f32[0: 1], dram.f32[0: 0], [r2], spad.i32[0: 1], 1, 99",
                  &arena);
    ck_assert_int_eq(timing.total.cycles, 1 + 7 + 100);
    ck_assert_int_eq(timing.assumptions.count, 2);
    ck_assert_str_eq(timing.assumptions.items[0], "length \"n\" at its maximum of 7");
    ck_assert_str_eq(timing.assumptions.items[1], "scattered indices");
    arena_free(&arena);
}
END_TEST

START_TEST(constants_need_not_be_held)
{
    Error error = {0};
    Arena arena = {0};
    const char *path =
        test_file("lazy.kasm", ".target \"systolic\"" MACHINE ".zero 640\n"
                               "dma.load spad.f32[0: 1], const.f32[0: 1], [160]  halt");
    Program *program = assembly_load(path, NULL, &error);
    ASSERT_OK(program, &error);
    ASSERT_FAILS(machine_create(program, &(MachineOptions){0}, &error), &error, "not held");
    ck_assert_int_eq(time_program(program, &arena).total.cycles, 111);
    arena_free(&arena);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_case, 0, COUNT_OF(cases));
    tcase_add_loop_test(tests, events_are_counted, 0, COUNT_OF(events));
    tcase_add_loop_test(tests, the_sram_has_a_channel_of_its_own, 0, COUNT_OF(shared));
    tcase_add_test(tests, the_sram_is_kept_in_a_file_and_holds_no_input);
    tcase_add_test(tests, the_worked_example);
    tcase_add_test(tests, kernels_add_up);
    tcase_add_test(tests, multiply_adds_by_type);
    tcase_add_test(tests, lanes_that_outrun_the_array_are_their_own_peak);
    tcase_add_test(tests, assumptions_are_listed);
    tcase_add_test(tests, constants_need_not_be_held);
}
