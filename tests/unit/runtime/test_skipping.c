/* Skipping through loops changes no figure and no fault. */
#include "tests/unit/runtime/running.h"
#include "tests/unit/runtime/stepping.h"

/* A burst a cycle with a latency of 20, and 16 lanes. */
#define MACHINE                                                                              \
    ".set \"dram.bandwidth=64GB/s\"  .set \"dram.latency=20ns\"  .set \"vector.lanes=16\"\n" \
    ".set \"matrix.rows=8\"  .set \"matrix.cols=4\"  .set \"scratchpad.size=64KiB\"\n"       \
    ".set \"sram.size=64KiB\"  .set \"sram.bandwidth=100GB/s\"  .set \"cores.count=4\"\n"

#define LOOP(turns, body) ".loop:\n" body "\nadd r3, r3, 1  branch.lt r3, " #turns ", .loop\n"
#define LOAD_FROM_R4 "dma.load spad.f32[0: 1], dram.f32[r4: 1], [150]\n"
#define ADD "vec.add acc.f32[0: 1], acc.f32[0: 1], f32(1), [800]\n"

/* Each has something that changes late, or only now and then. */
static const struct {
    const char *code;
    bool fails;
} cases[] = {
    {LOOP(2000, "madd r4, r3, 64, 16384\n" LOAD_FROM_R4)},
    /* It takes 16 turns to come back to a place in a burst. */
    {LOOP(2000, "madd r4, r3, 4, 16384\n" LOAD_FROM_R4)},
    /* Out of the sram, into it, and out of each end of the memory. */
    {LOOP(2000, "madd r4, r3, 8, 0\n" LOAD_FROM_R4)},
    {LOOP(2000, "madd r4, r3, -8, 16000\n" LOAD_FROM_R4)},
    {LOOP(2000, "madd r4, r3, 640, 16384\n" LOAD_FROM_R4), true},
    {LOOP(2000, "madd r4, r3, -64, 100000\n" LOAD_FROM_R4), true},
    {LOOP(2000, "madd r4, r3, -7, 13990  min r4, r4, 160  max r4, r4, 0\n"
                "vec.exp acc.f32[0: 1], acc.f32[0: 1], [r4]")},
    {LOOP(2000, "branch.ne r3, 1234, .on\n" ADD ".on:\n" ADD)},
    {LOOP(2000,
          "sub r4, 1500, r3  vec.reduce.add acc.f32[0: 1, 0], spad.f32[0: 32, 1], [5, 32], r4")},
    {LOOP(2000, "madd r4, r3, -8, 20  madd r5, r3, -8, 15000\n"
                "dma.load.pad spad.f32[0: 1], dram.f32[16384: 1], [160], [r4], [r5], f32(0)")},
    /* What the inner loop adds up depends on the outer one's turn. */
    {LOOP(100, "set r4, 0  set r5, 0\n.inner: add r5, r5, r3\n" ADD
               "add r4, r4, 1  branch.lt r4, 200, .inner\n"
               "branch.lt r5, 12000, .on\n" ADD ".on: set r5, 0")},
    /* The waits use up what one signal gave, and then need each other's. */
    {"signal load, s0, 1500\n" LOOP(2000, "wait vector, s0, 1\n" ADD), true},
    {"signal load, s0, 1500\n" LOOP(2000, "wait vector, s0, 2\n" ADD "signal store, s0, 1"), true},
    {LOOP(2000, "signal vector, s0, 3\n" ADD) "wait load, s0, 6000"},
    {LOOP(2000, "signal vector, s0, 3\n" ADD) "wait load, s0, 6001", true},
    /* A register wraps, and so changes its sign. */
    {LOOP(4200, "add r4, r4, 0x8000000000000  branch.lt r4, 0, .on\n" ADD ".on:\n" ADD)},
};

START_TEST(each_change_is_met)
{
    Program *program =
        program_of(MACHINE ".dram 1000000  .sram 8192  .kernel \"k\"\n%s", cases[_i].code);
    Skipped run = assert_skipping_changes_nothing(program, 0, cases[_i].code);
    ck_assert_int_eq(run.has_failed, cases[_i].fails);
    ck_assert_int_gt(run.skipped, run.instructions / 10);
    ck_assert(assert_skipping_changes_nothing(program, 3001, cases[_i].code).has_failed);
    program_destroy(program);
}
END_TEST

/* 10^12 additions of 50 cycles each follow one another, from the second instruction on. */
START_TEST(nested_loops_take_no_time)
{
    Program *program = program_of(MACHINE ".kernel \"k\"\n.outer: set r4, 0\n.inner:\n" ADD
                                          "add r4, r4, 1  branch.lt r4, 1000000, .inner  add r3, "
                                          "r3, 1  branch.lt r3, 1000000, .outer");
    Arena arena = {0};
    Error error = {0};
    Timing timing;
    ASSERT_OK(
        timing_simulate(program, program->entries.items, (RunLimits){0}, &arena, &timing, &error),
        &error);
    ck_assert_int_eq(timing.total.cycles, 2 + 50000000000000);
    ck_assert_int_eq(timing.total.instructions, 3000003000000 + 1);
    ck_assert_double_eq(timing.total.events.operations[DTYPE_F32], 800e12);
    arena_free(&arena);
    program_destroy(program);
}
END_TEST

typedef struct {
    Text text;
    uint64_t seed;
    int labels, depth;
} Writer;

static int pick(Writer *w, int count)
{
    return (int)(random_next(&w->seed) % (uint64_t)count);
}

/* Loop d counts in r(10 + d). */
static int some_index(Writer *w)
{
    return 10 + pick(w, w->depth);
}

/* Sets r4 to an address that moves with the loops and the core. */
static void write_address(Writer *w)
{
    static const int strides[] = {0, 64, 64, 128, 256, -64, 32, 16, 4};
    text_format(&w->text, "madd r4, r1, 1024, %d\n", 30000 + 4 * pick(w, 1000));
    for (int d = 0; d < w->depth; d++)
        text_format(&w->text, "madd r4, r%d, %d, r4\n", 10 + d,
                    strides[pick(w, COUNT_OF(strides))]);
}

/* Sets r5 to a size that may shrink towards the end of a loop. */
static void write_size(Writer *w)
{
    int size = 1 + pick(w, 200), index = some_index(w);
    text_format(&w->text, "madd r5, r%d, %d, %d  min r5, r5, %d  max r5, r5, 0\n", index, -size,
                size * (20 + pick(w, 90)) + 3, size);
}

/* A load hands one of a few buffers to a product, which hands it back. */
static void write_handover(Writer *w, int semaphore)
{
    int copies = 2 + pick(w, 3), base = 20 + semaphore / 2, label = w->labels++;
    text_format(&w->text, "add r%d, r%d, 1024  branch.lt r%d, %d, .l%d  set r%d, 0\n.l%d:\n", base,
                base, base, 1024 * copies, label, base, label);
    text_format(
        &w->text,
        "wait load, s%d, 1  dma.load spad.f32[r%d: 1], dram.f32[r4: 1], [r5]  signal load, s%d, 1\n"
        "wait matrix, s%d, 1\n"
        "mat.mul acc.f32[0: 8, 1, 0], spad.f32[r%d: 16, 0, 1], spad.f32[0: 0, 1, 8], [r5, 4, 8], "
        "r%d\n"
        "signal matrix, s%d, 1\n",
        semaphore, base, semaphore + 1, semaphore + 1, base, some_index(w), semaphore);
}

static void write_work(Writer *w)
{
    Text *text = &w->text;
    write_address(w);
    write_size(w);
    int index = some_index(w), label = w->labels++, number = pick(w, 60);
    switch (pick(w, 12)) {
    case 0: text_add(text, "dma.store dram.f32[r4: 1], acc.f32[0: 1], [r5]\n"); break;
    case 1: text_add(text, "dma.load spad.f32[0: 3, 1], dram.f32[r4: 25, 1], [r5, 3]\n"); break;
    case 2: text_add(text, "vec.tanh acc.f32[0: 1], acc.f32[0: 1], [r5]\n"); break;
    case 3: text_add(text, "vec.iota acc.f32[0: 1], [r5], r4, [r4]  fence\n"); break;
    case 4:
        text_format(text, "madd r6, r%d, -5, 7  add r7, r6, %d\n", index, 10 * number);
        text_add(text, "dma.load.pad spad.f32[0: 1], dram.f32[r4: 1], [r5], [r6], [r7], f32(0)\n");
        break;
    case 5:
        text_format(text, "branch.ne r%d, %d, .l%d\n" ADD ".l%d:\n", index, number, label, label);
        break;
    case 6: /* across a diagonal of two loops */
        text_format(text, "sub r6, r%d, r%d  branch.lt r6, %d, .l%d\n" ADD ".l%d:\n", index,
                    some_index(w), number, label, label);
        break;
    case 7:
        text_format(text, "madd r6, r%d, r%d, 0  branch.lt r6, %d, .l%d\n" ADD ".l%d:\n", index,
                    some_index(w), 40 * number, label, label);
        break;
    case 8:
        text_add(text, "wait load, s9, 1  dma.gather acc.f32[0: 1], dram.f32[r4: 0], [r5], "
                       "spad.i32[0: 1], 1, 9\n");
        break;
    default: write_handover(w, 2 * pick(w, 3));
    }
}

static void write_loop(Writer *w, int levels, int most_turns)
{
    int index = 10 + w->depth++, label = w->labels++;
    text_format(&w->text, "set r%d, 0\n.l%d:\n", index, label);
    if (pick(w, 2))
        write_work(w);
    if (levels > 1)
        write_loop(w, levels - 1, most_turns);
    if (levels == 1 || pick(w, 2))
        write_work(w);
    text_format(&w->text, "add r%d, r%d, 1  branch.%s r%d, %d, .l%d\n", index, index,
                pick(w, 4) ? "lt" : "ne", index, most_turns - pick(w, 8), label);
    w->depth--;
}

static void write_program(Writer *w)
{
    static const int queues[] = {1, 2, 4, 8, 64}, turns[] = {300, 44, 16};
    int cores = pick(w, 2) ? 1 : 2 + pick(w, 3), queue = queues[pick(w, COUNT_OF(queues))];
    text_format(&w->text, MACHINE ".set \"cores.warmup=%dus\"\n", pick(w, 4) ? 0 : 5);
    text_format(&w->text, ".set \"cores.queue=%d\"\n.dram %d", queue, pick(w, 8) ? 200000 : 45000);
    text_format(&w->text, "  .sram %d\n.entry \"main\"  .cores %d\n", 36000 * pick(w, 2), cores);
    text_format(&w->text, ".kernel \"start\"  signal load, s9, %d\n", pick(w, 8) ? 100000 : 200);
    for (int semaphore = 0; semaphore < 6; semaphore += 2)
        text_format(&w->text, "signal load, s%d, %d\n", semaphore, 1 + pick(w, 4));
    for (int k = 1 + pick(w, 2); k > 0; k--) {
        int levels = 1 + pick(w, COUNT_OF(turns));
        text_format(&w->text, ".kernel \"k%d\"\n%s", k, pick(w, 3) ? "" : "barrier\n");
        write_loop(w, levels, turns[levels - 1]);
    }
}

START_TEST(random_loops)
{
    enum { PROGRAMS = 30 };
    int skipping = 0;
    for (int i = 0; i < PROGRAMS; i++) {
        Writer w = {.seed = (uint64_t)_i * PROGRAMS + (uint64_t)i};
        write_program(&w);
        Program *program = program_of("%s", text_string(&w.text));
        Skipped run = assert_skipping_changes_nothing(program, 0, text_string(&w.text));
        skipping += run.skipped > run.instructions / 4;
        program_destroy(program);
        text_free(&w.text);
    }
    ck_assert_int_gt(skipping, PROGRAMS / 3);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_change_is_met, 0, COUNT_OF(cases));
    tcase_add_test(tests, nested_loops_take_no_time);
    tcase_add_loop_test(tests, random_loops, 0, 6);
}
