/* What ends a wafer program's run, and how the message names the cores. */
#include "tests/unit/runtime/running.h"

#define FILL "buffer 0, 64, 1\n vec.iota spad.f32[0: 1], [16], 0, [1]\n"
#define CORE(place, body) "cores " place ", 1, []\n" body "\nend\n"
#define ROW(body) "cores 2, 3, 4, [4]\n" body "\nend\n"
#define SEND(count, rounds, channel) \
    "send msg.f32[0: 1], spad.f32[0: 1], [" #count "], " #rounds ", " #channel "\n"
#define TAKE(count, channel) \
    "buffer 64, 64, 1\nrecv spad.f32[64: 1], msg.f32[0: 1], [" #count "], 0, " #channel "\n"
#define STATE ".state 256\n"
#define HOLD(address) "state 0, 16\nhold spad.f32[0: 1], state.f32[" #address ": 1], [4]\n"
#define PORTS ".input \"x\" f32[16] at 0\n.output \"y\" f32[16] at 64\n"

static const char *const in_every_engine[][2] = {
    /* The code is 5 + 4 + 1 words. */
    {CORE("7, 9", "buffer 0, 49113, 1"), "the memory of core (7, 9) overflows: it needs 49113 "
                                         "bytes for buffers and 40 for code, and has 49152"},
    {CORE("7, 9", "buffer 0, 16384, 3"), "core (7, 9) overflows: it needs 49152 bytes"},
    /* Another program's code counts where they share a core. */
    {ROW("buffer 0, 49108, 1") CORE("4, 3", ""),
     "core (4, 3) overflows: it needs 49108 bytes for buffers and 68 for code"},
    {ROW("resident 0, 8") CORE("5, 3", "buffer 4, 8, 1"), "a buffer overlaps a resident one"},
    {ROW("resident 0, 8\nresident 4, 8"),
     "overlaps a resident one, on the 4 cores from (2, 3) to (5, 3)"},

    {CORE("1, 2", TAKE(4, 6)), "an unmatched message: a receive on channel 6 waits on core (1, 2), "
                               "but no program sends on it"},
    {CORE("1, 2", FILL SEND(4, 1, 6)), "a send on channel 6 has 1 of its 1 rounds left on core (1, "
                                       "2), but no program receives on it"},
    {CORE("1, 2", FILL SEND(4, 3, 6)) ROW(TAKE(4, 6)),
     "has 2 of its 3 rounds left on core (1, 2), but the program of the 4 cores from (2, 3) to (5, "
     "3) has ended"},
    {CORE("1, 2", FILL SEND(4, 1, 6)) CORE("9, 9", TAKE(4, 6) TAKE(4, 6)),
     "waits on core (9, 9), but the program of core (1, 2) has ended"},
    {CORE("1, 2", FILL SEND(4, 1, 6)) CORE("9, 9", TAKE(5, 6)),
     "no core sends address 16 on channel 6, but it is wanted, on core (9, 9)"},
    {CORE("1, 2", FILL SEND(4, 1, 6))
         CORE("9, 9", "buffer 0, 4, 1\nrecv spad.i32[0], msg.i32[0], [], 0, 6"),
     "channel 6 carries f32, but i32 is wanted"},

    {CORE("0, 0", FILL TAKE(4, 1) SEND(4, 1, 0)) CORE("5, 0", FILL TAKE(4, 0) SEND(4, 1, 1)),
     "deadlock: the program of core (0, 0) waits for a send on channel 1 by core (5, 0); the "
     "program of core (5, 0) waits for a send on channel 0 by core (0, 0)"},
    /* The fabric stores nothing, so a buffer cannot be used again before its send is received. */
    {CORE("0, 0", FILL SEND(4, 1, 0) FILL SEND(4, 1, 1)) CORE("5, 0", TAKE(4, 1) TAKE(4, 0)),
     "deadlock: the program of core (0, 0) waits for a receive on channel 0 by core (5, 0)"},
    {CORE("3, 3", TAKE(4, 0)) CORE("3, 3", FILL SEND(4, 1, 0)),
     "core (3, 3) waits for an earlier program to leave those cores"},
    {CORE("0, 0", FILL SEND(4, 1, 0) "vec.copy spad.f32[12], f32(1), []") CORE("5, 0", TAKE(4, 0)),
     "a race: memory that a send still reads is written, on core (0, 0)"},

    /* The host is no memory for temporaries. */
    {PORTS CORE("0, 0", FILL "out host.f32[0: 1], spad.f32[0: 1], [4], 0"),
     "do not lie within one output"},
    {PORTS CORE("0, 0", FILL "in spad.f32[0: 1], host.f32[64: 1], [4], 0"),
     "do not lie within one input"},
    {".input \"x\" f32[4] at 0\n.output \"y\" f32[4] at 8\n",
     "input 0 and output 0 overlap in the host"},
    /* A state lasts, so only the same rectangle may claim its memory. */
    {ROW("state 0, 8") CORE("5, 3", "buffer 4, 8, 1"), "a buffer overlaps a state one"},
    {ROW("state 0, 8") CORE("5, 3", "state 0, 8"), "a buffer overlaps a state one"},
    {CORE("7, 9", "state 0, 49152"), "core (7, 9) overflows: it needs 49152 bytes"},
    {STATE CORE("0, 0", FILL "hold spad.f32[0], state.f32[0], []"), "a hold names nothing else"},
    {STATE CORE("0, 0", "state 0, 4\nvec.copy spad.f32[0], f32(1), []"),
     "is first named by one hold"},
    /* Nor is a preload a free transfer. */
    {".zero 8\n" CORE("0, 0", "buffer 0, 8, 1\npreload spad.f32[0], const.f32[0], []"),
     "a preload writes nothing else"},
    {".zero 8\n" CORE("0, 0",
                      "resident 0, 8\n.again:\npreload spad.f32[0], const.f32[0], []\njump .again"),
     "written by one preload"},
    {CORE("0, 0", "resident 0, 8\nvec.copy spad.f32[0], f32(1), []"), "written by one preload"},

    {ROW(FILL "madd r2, r1, 20, 0\nvec.copy spad.f32[r2: 1], f32(1), [2]"),
     "result reaches addresses 0 to 67, which do not lie within one buffer"},
    {ROW(FILL "sub r2, 1, r1\nvec.copy spad.f32[0: 1], f32(1), [r2]"),
     "the shape [-1] has a negative size or more than 1099511627776 points, on core (4, 3)"},
    {ROW(FILL "vec.copy spad.f32[0: r1], f32(1), [2]"), "r1 in result differs between cores"},
    {ROW(FILL "vec.copy spad.f32[0: 1, 1], f32(1), [2, 2]"), "the strides of result overlap"},
    {ROW("branch.lt r1, 2, .out\n.out:"), "the operands of a branch differ between cores"},
    {ROW(FILL "reduce.add spad.f32[0: 1], [r1], 0"), "the operands differ along the dimension"},
    {ROW(FILL "multicast spad.f32[0: 1], [4], 4, 0"),
     "the root is not among the cores that take part"},
    {"cores 0, 0, 2, [2, 2]\nmin r2, r1, 2\nend", "differ along more than one dimension"},
    {CORE("0, 0", ".again:\njump .again"), "has not halted within its limit"},
};

START_TEST(faults_end_any_run)
{
    expect_fault(program_for("wafer", "%s", in_every_engine[_i / ENGINE_COUNT][0]),
                 (Engine)(_i % ENGINE_COUNT), in_every_engine[_i / ENGINE_COUNT][1]);
}

static const struct {
    const char *code, *message;
    bool ends_profile;
} when_checked[] = {
    {ROW(FILL SEND(1, 1, 6)) CORE("9, 9", TAKE(1, 6)),
     "an unmatched message: core (3, 3) sends address 0 on channel 6, which core (2, 3) sends "
     "already",
     true},
    {ROW(FILL "madd r2, r1, 8, 0\nsend msg.f32[r2], spad.f32[0], [], 1, 6")
         CORE("9, 9", TAKE(7, 6)),
     "an unmatched message: core (9, 9) wants address 4 on channel 6, which no core sends", true},
    {ROW("buffer 0, 64, 1\nvec.neg spad.f32[0], spad.f32[4], []"),
     "a, at address 4, reads memory that is unwritten, on core (2, 3)"},
    /* The last core's tile is ragged. */
    {ROW("buffer 0, 64, 1\nmadd r2, r1, -4, 15\nmin r2, r2, 4\nvec.copy spad.f32[0: 1], f32(1), "
         "[r2]\n"
         "vec.neg spad.f32[0: 1], spad.f32[0: 1], [4]"),
     "unwritten, on core (5, 3)"},
    {ROW(FILL "reduce.add spad.f32[0: 1], [16], 0\namong [2], [4]\nvec.neg spad.f32[0], "
              "spad.f32[0], []"),
     "unwritten, on core (4, 3)"},
    {ROW(FILL "buffer 0, 64, 1\nvec.neg spad.f32[0], spad.f32[0], []"), "unwritten"},
    /* Programs share no memory, even on one core. */
    {CORE("0, 0", FILL) CORE("0, 0", "buffer 0, 64, 1\nvec.neg spad.f32[0], spad.f32[0], []"),
     "unwritten"},
    {PORTS ROW(FILL "out host.f32[64: 1], spad.f32[0: 1], [16], 0"),
     "a race: an output is written twice"},
    {PORTS CORE("0, 0", FILL "out host.f32[64: 1], spad.f32[0: 1], [15], 0"),
     "output \"y\" is unwritten at halt, first in element 15"},
    /* The host's copy of the state is no way between cores. */
    {STATE ROW(HOLD(0)), "state address 0 is held twice"},
    {STATE CORE("0, 0", HOLD(0)) CORE("1, 0", HOLD(12)), "state address 12 is held twice"},
    {STATE CORE("0, 0", HOLD(0)) CORE("0, 0", HOLD(16)), "another part of the state"},
};

START_TEST(a_check_finds_more)
{
    expect_pass(program_for("wafer", "%s", when_checked[_i].code), PLAIN);
    expect_fault(program_for("wafer", "%s", when_checked[_i].code), CHECKED,
                 when_checked[_i].message);
    if (when_checked[_i].ends_profile)
        expect_fault(program_for("wafer", "%s", when_checked[_i].code), TIMED,
                     when_checked[_i].message);
}

START_TEST(a_core_may_be_exactly_full)
{
    expect_pass(program_for("wafer", CORE("7, 9", "buffer 0, 49112, 1")), (Engine)_i);
    expect_pass(
        program_for(
            "wafer",
            "cores.streamed 0, 0, 1, []\nbuffer 0, 49112, 1\nend\ncores.streamed 0, 0, 1, []\nend"),
        (Engine)_i);
}

START_TEST(an_index_is_held_to_its_limit)
{
#define PICK(index)                                                          \
    ROW(FILL "buffer 64, 8, 1\nvec.copy spad.i32[64], i32(" #index "), []\n" \
             "vec.pick spad.f32[68: 0], spad.f32[0: 1], spad.i32[64: 0], [16], 0, 0, 20")
    expect_pass(program_for("wafer", PICK(-20)), CHECKED);
    expect_fault(program_for("wafer", PICK(20)), PLAIN,
                 "index 20 is out of range for a size of 20");
}

START_TEST(a_state_buffer_has_only_what_it_holds)
{
    expect_pass(
        program_for("wafer", STATE CORE("0, 0", HOLD(0) "vec.neg spad.f32[4], spad.f32[8], []")),
        CHECKED);
    expect_fault(
        program_for("wafer", STATE CORE("0, 0", HOLD(0) "vec.copy spad.i32[0], i32(1), []")), PLAIN,
        "not a regular part of what that holds");
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, faults_end_any_run, 0, COUNT_OF(in_every_engine) * ENGINE_COUNT);
    tcase_add_loop_test(tests, a_check_finds_more, 0, COUNT_OF(when_checked));
    tcase_add_loop_test(tests, a_core_may_be_exactly_full, 0, ENGINE_COUNT);
    tcase_add_test(tests, an_index_is_held_to_its_limit);
    tcase_add_test(tests, a_state_buffer_has_only_what_it_holds);
}
