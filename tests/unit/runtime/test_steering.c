/* Data that steers a run between kernels, in assembly for each family. Cycles are worked by hand
 * from the pages on timing. */
#include "tests/unit/runtime/running.h"

#define DRAM ".set \"dram.bandwidth=64GB/s\"  .set \"dram.latency=100ns\"\n"
#define FLAG ".input \"flag\" bool[] at 0\n"
#define PEEK "peek r3, -1, dram.bool[0]\n"
#define STEP "set r9, 0\n"

#define PROGRAM_AT(x, code) "cores " #x ", 0, 1, []\n buffer 0, 8, 1\n" code "end\n"
/* These take 5 cycles on a wafer. */
#define KEEP(x, type, value, channel)                                                        \
    PROGRAM_AT(x, "vec.copy spad." type "[0], " type "(" value "), []\n send.kept msg." type \
                  "[0], spad." type "[0], [], 1, " #channel "\n")
#define RECEIVE(channel) "recv spad.i32[0], msg.i32[0], [], 0, " #channel "\n"
#define SHOW(channel) PROGRAM_AT(9, RECEIVE(channel) "out host.i32[0], spad.i32[0], [], 0\n")
#define OUTPUT ".output \"y\" i32[] at 0\n"

static const struct {
    const char *target, *code;
    int64_t cycles;
    const char *assumption;
} timed[] = {
    /* Its own cycle, a burst and the latency; then the halt. */
    {"systolic", DRAM FLAG PEEK, 1 + 1 + 100 + 1, "the longer side"},
    /* Either side may be the longer, and so may the inner branch of the shorter. */
    {"systolic", DRAM FLAG PEEK "branch.lt r3, 1, .b\n" STEP STEP STEP ".b:", 102 + 1 + 3 + 1},
    {"systolic", DRAM FLAG PEEK "branch.ne r3, 0, .b\n" STEP STEP STEP ".b:", 102 + 1 + 3 + 1},
    {"systolic",
     DRAM FLAG PEEK "branch.lt r3, 1, .second\n set r5, 0\n .l: add r5, r5, 1\n"
                    "branch.lt r5, 53, .l\n jump .end\n"
                    ".second:" PEEK "branch.ne r3, 0, .end\n" STEP STEP STEP STEP STEP STEP ".end:",
     102 + 1 + (102 + 1 + 6) + 1},
    /* Eight turns, and a ninth test. */
    {"systolic",
     DRAM FLAG ".top: peek r3, r2, dram.bool[0]\n branch.lt r3, 1, .end\n add r2, r2, 1\n"
               "jump .top\n .end:",
     9 * 103 + 8 * 2 + 1, "8 turns"},

    /* The cores in use are one, so they meet in a cycle; ten in a row take ten hops more. */
    {"wafer", KEEP(0, "bool", "true", 0) "peek r3, -1, 0", 5 + 1 + 1, "the longer side"},
    {"wafer", KEEP(9, "bool", "true", 0) "peek r3, -1, 0", 5 + 11 + 1},
    {"wafer", ".top:" KEEP(9, "bool", "true", 0) "add r2, r2, 1\n branch.lt r2, 3, .top",
     3 * (5 + 11 + 2)},
    /* A kept word travels in each stretch that receives it: 3 cycles, a word, 9 hops and `end`. */
    {"wafer",
     KEEP(0, "i32", "7", 0) ".top:" PROGRAM_AT(9,
                                               RECEIVE(0)) "add r2, r2, 1\n branch.lt r2, 2, .top",
     5 + 11 + 2 * (3 + 1 + 9 + 1 + 11 + 2)},
};

static Timing time_program(Program *program, const Text *flags, Arena *arena)
{
    Error error = {0};
    Timing timing;
    const ProgramEntry *entry = program->entries.items;
    ASSERT_OK(timing_run(program, entry, (TimingRequest){.flags = flags}, arena, &timing, &error),
              &error);
    program_destroy(program);
    return timing;
}

START_TEST(cycles_without_data)
{
    Arena arena = {0};
    Timing timing = time_program(program_for(timed[_i].target, "%s", timed[_i].code), NULL, &arena);
    ck_assert_int_eq(timing.total.cycles, timed[_i].cycles);
    if (timed[_i].assumption)
        ck_assert_ptr_nonnull(strstr(timing.assumptions.items[0], timed[_i].assumption));
    if (timing.total.mesh.cores)
        ck_assert_int_eq(timing.total.mesh.interval_cycles, timing.total.cycles);
    arena_free(&arena);
}

/* Each test costs the latency, and each launch its own 100 cycles. */
START_TEST(a_replay_follows_its_flags_and_assumes_nothing)
{
    const char *code = DRAM ".set \"clock.frequency=1GHz\" .set \"cache.latency=50\"\n"
                            ".set \"cores.launch=100ns\"\n" FLAG
                            "for r2, 0, 50, 1\n peek r3, r2, global.bool[0]\n while r3\n"
                            "launch [0], 32, 1, 0 end\n end";
    Arena arena = {0};
    Text flags = {0};
    text_append(&flags, (bool[]){true, true, false}, 3);
    Timing timing = time_program(simt_program_of("%s", code), &flags, &arena);
    ck_assert_int_eq(timing.total.grid.launches, 2);
    ck_assert_int_eq(timing.total.cycles, 3 * 100 + 2 * 100);
    ck_assert_int_eq(timing.assumptions.count, 0);
    ck_assert_int_eq(time_program(simt_program_of("%s", code), NULL, &arena).total.grid.launches,
                     8);
    text_free(&flags);
    arena_free(&arena);
}

static const struct {
    const char *code;
    double value;
} kept[] = {
    {KEEP(0, "i32", "7", 0) STEP SHOW(0), 7},
    /* A later stretch replaces the message, but not for its own programs. */
    {KEEP(0, "i32", "7", 0) STEP KEEP(1, "i32", "8", 0) STEP SHOW(0), 8},
    {KEEP(0, "i32", "7", 0) STEP KEEP(1, "i32", "8", 0) SHOW(0), 7},
    {KEEP(0, "i32", "7", 0)
         KEEP(2, "bool", "false",
              1) "peek r3, -1, 1\n branch.lt r3, 1, .end\n" KEEP(1, "i32", "8", 0) ".end:" SHOW(0),
     7},
    /* 1, doubled and raised by the turn, four times over. */
    {KEEP(0, "i32", "1",
          0) ".top:" PROGRAM_AT(1, RECEIVE(0) "vec.iota spad.i32[4], [], r2, []\n"
                                              "vec.mul spad.i32[0], spad.i32[0], i32(2), []\n"
                                              "vec.add spad.i32[0], spad.i32[0], spad.i32[4], []\n"
                                              "send msg.i32[0], spad.i32[0], [], 1, 1\n")
         PROGRAM_AT(
             2, RECEIVE(
                    1) "send.kept msg.i32[0], spad.i32[0], [], 1, 0\n"
                       "send.kept msg.i32[0], spad.i32[0], [], 1, 2\n") "add r2, r2, 1\n branch.lt "
                                                                        "r2, 4, .top\n" SHOW(2),
     (((1 * 2 + 0) * 2 + 1) * 2 + 2) * 2 + 3},
};

START_TEST(messages_are_kept_between_stretches)
{
    EXPECT_VALUES(program_for("wafer", OUTPUT "%s", kept[_i].code), kept[_i].value);
}

static const struct {
    const char *target, *code, *message;
} faults[] = {
    {"systolic", FLAG "set r4, 1 peek r3, 0, dram.bool[r4]", "dram address 1 is out of bounds"},
    {"simt", "peek r3, 0, const.bool[-1]", "const address -1 is out of bounds"},
    {"systolic", FLAG "wait load, s0, 1\n" PEEK, "the sequencer waits for the units to finish"},
    {"wafer", "peek r3, 0, 0", "channel 0 does not keep one bool"},
    {"wafer", KEEP(0, "i32", "7", 0) "peek r3, 0, 0", "channel 0 does not keep one bool"},
    {"wafer", ".top: jump .top", "has not halted within its limit"},
    /* It is not yet offered; its memory has been claimed; it is not kept. */
    {"wafer", OUTPUT KEEP(0, "i32", "7", 0) SHOW(0), "an unmatched message"},
    {"wafer", OUTPUT KEEP(0, "i32", "7", 0) PROGRAM_AT(0, "") STEP SHOW(0), "an unmatched message"},
    {"wafer",
     OUTPUT PROGRAM_AT(0, "vec.copy spad.i32[0], i32(1), []\n"
                          "send msg.i32[0], spad.i32[0], [], 1, 0\n") STEP SHOW(0),
     "has 1 of its 1 rounds left"},
    {"wafer", KEEP(0, "i32", "7", 0) PROGRAM_AT(1, "send msg.i32[0], spad.i32[0], [], 1, 0\n"),
     "sends that are kept and sends that are not"},
    {"wafer",
     PROGRAM_AT(0, "vec.copy spad.i32[0], i32(1), []\n"
                   "send.kept msg.i32[0], spad.i32[0], [], 1, 0\n"
                   "vec.copy spad.i32[0], i32(2), []\n"),
     "a race"},
};

START_TEST(each_fault)
{
    for (Engine engine = PLAIN; engine < ENGINE_COUNT; engine++)
        expect_fault(program_for(faults[_i].target, "%s", faults[_i].code), engine,
                     faults[_i].message);
}

START_TEST(a_checked_run_finds_an_unwritten_flag)
{
    expect_fault(program_of(".dram 8\n" PEEK), CHECKED, "dram address 0 is unwritten");
    expect_fault(simt_program_of(".dram 8\n peek r3, 0, global.bool[4]"), CHECKED, "is unwritten");
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, cycles_without_data, 0, COUNT_OF(timed));
    tcase_add_test(tests, a_replay_follows_its_flags_and_assumes_nothing);
    tcase_add_loop_test(tests, messages_are_kept_between_stretches, 0, COUNT_OF(kept));
    tcase_add_loop_test(tests, each_fault, 0, COUNT_OF(faults));
    tcase_add_test(tests, a_checked_run_finds_an_unwritten_flag);
}
