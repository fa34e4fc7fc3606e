/* Programs that are wrong or hostile fault alike in every engine, and never reach the host's own
 * memory. */
#include <inttypes.h>

#include "support/random.h"
#include "tests/unit/runtime/running.h"

#define SMALL_MACHINE                                                                         \
    ".set \"scratchpad.size=4KiB\"  .set \"accumulator.size=4KiB\"  .set \"cores.queue=2\"\n" \
    ".dram 4096  .state 4096  .zero 4096\n"

static const struct {
    const char *code, *message;
} faults[] = {
    {".kernel \"k\"  set r3, 4093  dma.load spad.f32[r3], dram.f32[0], []",
     "result reaches addresses 4093 to 4096, outside the 4096 bytes of spad\n"
     "  instruction 1 of kernel \"k\": dma.load spad.f32[r3], dram.f32[0], []"},
    {"dma.load spad.f32[0: 1], const.f32[4: -1], [3]", "source reaches addresses -4 to 7"},
    {"dma.store state.i8[1: 1], spad.i8[0: 1], [4096]", "4096 bytes of state"},
    {"mat.mul acc.f32[0: 0], spad.f32[0: 0], spad.f32[0: 1], [1025], 1", "b reaches"},
    {"mat.mul acc.f32[0: 1, 0], spad.f32[0: 0, 0], spad.f32[0: 0, 0], [1025, 0], 0",
     "result reaches"},
    {"vec.copy spad.i64[0: 0x2000000000000000], i64(0), [2]", "addresses of result overflow"},
    {"vec.copy spad.i8[0: 0x4000000000000000], i8(0), [5]", "overflow"},
    {"vec.copy spad.i64[0x7ffffffffffffffc], i64(0), []", "overflow"},
    {"set r3, -1  vec.copy spad.i8[0: 1], i8(0), [r3]", "the shape [-1] has a negative size"},
    {"vec.copy spad.i8[0: 0, 0], i8(0), [0x100000000, 0x100000000]", "more than 1099511627776"},
    {"dma.load.pad spad.i8[0: 1], dram.i8[-2: 1], [4], [1], [4], i8(0)", "addresses -1 to 1"},
    {"dma.load.pad spad.i8[0: 1], dram.i8[0: 0x4000000000000000], [5], [4], [5], i8(0)",
     "overflow"},
    {"dma.gather spad.i8[0], dram.i8[0], [], acc.i32[0], 2, 2049", "addresses 0 to 4096"},
    {"dma.gather spad.i8[0], dram.i8[0], [], acc.i32[0], -1, 2", "addresses -1 to 0"},
    {"set r3, -1  dma.gather spad.i8[0], dram.i8[0], [], acc.i32[0], 1, r3",
     "limit -1 is negative"},
    {"set r3, -1  wait load, s0, r3", "the count -1 is negative"},
    {"signal load, s4, 0x7fffffffffffffff  signal load, s4, 1", "s4 overflows"},
    {".loop: jump .loop", "has not halted within its limit of 100000 steps"},
    {"wait matrix, s7, 2  signal load, s7, 1",
     "deadlock: the matrix unit waits for 2 of s7, which holds 1; the sequencer waits for the "
     "units to finish\n  instruction 0: wait matrix, s7, 2\n  instruction 2: halt"},
    {"wait load, s0, 1  signal load, s1, 1  wait store, s1, 1  signal store, s0, 1",
     "the load unit waits for 1 of s0, which holds 0; the store unit waits for 1 of s1"},
    {"wait load, s0, 1  fence  signal store, s0, 1", "instruction 1: fence"},
    {"wait load, s0, 1  signal load, s1, 1  signal load, s1, 1  signal store, s0, 1",
     "full queue (cores.queue is 2)"},
};

START_TEST(each_fault)
{
    for (Engine engine = PLAIN; engine < ENGINE_COUNT; engine++)
        expect_fault(program_of(SMALL_MACHINE "%s", faults[_i].code), engine, faults[_i].message);
}
END_TEST

static const char *const near_misses[] = {
    "vec.copy spad.i8[0: 1], i8(0), [4096]  vec.copy acc.f32[4092: -1], spad.f32[0: 1], [1024]",
    "vec.copy spad.i64[0: 0x7fffffffffffffff, 1], i64(0), [1, 2]",
    "vec.copy spad.i64[-8: 0x7fffffffffffffff, 1], acc.i64[99999: 1, 1], [9, 0]",
    "dma.gather spad.i8[0: 1], dram.i8[-1: 1], [0], acc.i32[0: 1], 0x7fffffffffffffff, 9",
    "wait load, s0, 1  signal load, s1, 1  signal store, s0, 1",
};

START_TEST(each_near_miss)
{
    for (Engine engine = PLAIN; engine < ENGINE_COUNT; engine++)
        expect_pass(program_of(SMALL_MACHINE "%s", near_misses[_i]), engine);
}
END_TEST

START_TEST(a_bad_index_names_the_nodes)
{
    const int indices[] = {100, -101, 0}, limits[] = {100, 100, 0};
    Text message = {0};
    text_format(&message,
                "index %d is out of range for a size of %d, in nodes \"a\", \"b\"\n  instruction 2",
                indices[_i], limits[_i]);
    for (Engine engine = PLAIN; engine <= CHECKED; engine++)
        expect_fault(program_of(SMALL_MACHINE
                                ".kernel \"k\" nodes \"a\", \"b\"\n"
                                "vec.copy acc.i64[0], i64(%d), []  fence\n"
                                "dma.gather spad.i8[0], state.i8[0], [], acc.i64[0], 1, %d",
                                indices[_i], limits[_i]),
                     engine, text_string(&message));
    text_free(&message);
}
END_TEST

/* Sizes are in r3 and r4, and everything else in r5 to r15. */
static const char *const hostile_forms[] = {
    "dma.load spad.f32[r5: r6, r7], const.f32[r8: r9, r10], [r3, r4]",
    "dma.store dram.i64[r5: r6, r7], acc.i64[r8: r9, r10], [r3, r4]",
    "dma.load.pad spad.i16[r5: r6, r7], const.i16[r8: r9, r10], [r3, r4], [r11, r12], [r13, r14], "
    "i16(r15)",
    "vec.iota acc.i64[0: 1], [512], r15, [0]  fence\n"
    "dma.gather spad.f32[r5: r6, r7], const.f32[r8: r9, r10], [r3, r4], acc.i64[0: r11, r12], r13, "
    "r14",
    "mat.mul acc.f32[r5: r6, r7], spad.f32[r8: r9, r10], spad.f32[r11: r12, r13], [r3, r4], r14",
    "vec.dot spad.i32[r5: r6, r7], spad.i8[r8: r9, r10], spad.u8[r11: r12, r13], [r3, r4], r14",
    "vec.iota acc.f16[r5: r6, r7], [r3, r4], r8, [r9, r10]",
    "vec.reduce.max acc.f32[r5: r6, r7], acc.f32[r8: r9, r10], [r3, r4], r11",
    "vec.div spad.i32[r5: r6, r7], spad.i32[r8: r9, r10], i32(r11), [r3, r4]",
};

static int64_t hostile_value(uint64_t *seed, bool is_size)
{
    static const int64_t edges[] = {
        INT64_MIN, INT64_MIN + 1, INT64_MAX, INT64_MAX / 4 + 1, (int64_t)1 << 41, -1, -4096};
    static const int64_t near_the_end[] = {1023, 1024, 4088, 4092, 4095, 4096};
    uint64_t kind = random_next(seed) % 10, pick = random_next(seed);
    if (kind == 0)
        return edges[pick % COUNT_OF(edges)];
    return kind == 1 && !is_size ? near_the_end[pick % COUNT_OF(near_the_end)]
                                 : (int64_t)(pick % 5);
}

/* The sanitizers judge the accesses and the arithmetic. */
START_TEST(hostile_registers)
{
    uint64_t seed = (uint64_t)_i;
    int passes = 0, trials = 400;
    for (int trial = 0; trial < trials; trial++) {
        Text code = {0};
        for (int r = 3; r <= 15; r++)
            text_format(&code, "set r%d, %" PRId64 "\n", r, hostile_value(&seed, r <= 4));
        Program *program =
            program_of(SMALL_MACHINE "vec.copy spad.i8[0: 1], i8(0), [4096]\n"
                                     "vec.copy acc.i8[0: 1], i8(0), [4096]  fence\n%s%s",
                       text_string(&code), hostile_forms[_i]);
        for (Engine engine = PLAIN; engine < ENGINE_COUNT; engine++) {
            Error error = {0};
            passes += try_run(program, engine, &error) && engine == PLAIN;
            ck_assert(error.code == ERROR_NONE || error.code == ERROR_EXECUTION);
            error_clear(&error);
        }
        program_destroy(program);
        text_free(&code);
    }
    ck_assert(passes > trials / 10 && passes < trials);
}
END_TEST

START_TEST(a_run_too_long_to_count)
{
    expect_fault(
        program_of(".set \"matrix.format[f32].rate=0.0001\"  .loop:\n"
                   "mat.mul acc.f32[0: 0], spad.f32[0: 0], spad.f32[0: 0], [0x10000000000], 0\n"
                   "jump .loop"),
        TIMED, "too long to count");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_fault, 0, COUNT_OF(faults));
    tcase_add_loop_test(tests, each_near_miss, 0, COUNT_OF(near_misses));
    tcase_add_loop_test(tests, a_bad_index_names_the_nodes, 0, 3);
    tcase_add_loop_test(tests, hostile_registers, 0, COUNT_OF(hostile_forms));
    tcase_add_test(tests, a_run_too_long_to_count);
}
