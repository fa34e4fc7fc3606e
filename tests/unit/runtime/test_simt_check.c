/* What a checked SIMT run refuses, and the similar programs that it must accept. */
#include "tests/unit/runtime/running.h"

/* Each case has `broken` and then `mended` in place of the %s of its code. */
typedef struct {
    const char *code, *broken, *mended, *message;
} Twins;

/* v0 is the thread, v1 its offset in an array of words, v2 zero, v3 the offset of its neighbour,
 * and p0 holds in thread 0. The first 1024 bytes of global memory are written. */
#define START                                                          \
    "thread.id v0  mul.i32 v1, v0, 4  copy.i32 v2, 0  block.id r2, 0 " \
    "xor.i32 v3, v1, 4  eq.i32 p0, v0, 0\n"
#define GRID(blocks, threads) "launch [" #blocks "], " #threads ", 32, 2048 " START
#define BLOCK GRID(1, 64)

#define COPY(to) " cp.async shared.f32[" #to ": 1], global.f32[0: 1], [64] "
#define READ(from) " ld.f32 v4, shared[v1 + " #from "] "
#define SINK " st.f32 global[v1 + 1024], v4 "
#define TILE "frag.f32(v[8:11], 16x8, v2, v2)"
#define WARP_TILE "frag.f32(v[8:11], 16x8, v5, v2)"
#define WARP_ROW " warp.id v5  mul.i32 v5, v5, 16 "
#define FILLED " cp.async shared.f32[0: 1], global.f32[0: 1], [256]  cp.commit  cp.wait 0  bar "

static const Twins races[] = {
    {BLOCK "st.f32 shared[v1], 1  %s  ld.f32 v4, shared[v3]", "", "bar",
     "a race at shared address 4: thread 1 of block (0, 0, 0) writes it and thread 0 of block "
     "(0, 0, 0) reads it, with no barrier between\n"
     "  instruction 7 of kernel \"k\": st.f32 shared[v1], 1\n"
     "  instruction 8 of kernel \"k\": ld.f32 v4, shared[v3]"},
    {BLOCK "st.f32 shared[v1], 1  ld.f32 v4, shared[%s]", "v3", "v1", "a race at shared"},
    {BLOCK FILLED "ld.f32 v4, shared[v3]  %s  st.f32 shared[v1], v4", "", "bar",
     "thread 1 of block (0, 0, 0) reads it and thread 0 of block (0, 0, 0) writes it"},
    {BLOCK "%s st.f32 shared[0], 1", "", "@p0",
     "thread 0 of block (0, 0, 0) writes it and thread 1"},
    {BLOCK "st.u8 shared[v0 + 1], 1  @p0 st.u16 shared[%s], 2", "64", "66",
     "shared address 64: thread 63"},
    {BLOCK "@p0 st.f32 shared[0], 1  %s  ld.f32 v4, shared[0]", "", "bar",
     "writes it and more than one thread of block (0, 0, 0) reads it"},
    /* Every reader counts, not only the first or the last. */
    {BLOCK FILLED "ld.f32 v4, shared[0]  @p0 ld.f32 v4, shared[0]  %s  @p0 st.f32 shared[0], 1", "",
     "bar", "more than one thread of block (0, 0, 0) reads it and thread 0"},
    {BLOCK "st.f32 global[v1], 1  %s  ld.f32 v4, global[v3]", "", "bar",
     "a race at global address 4"},
    {BLOCK "ld.f32 v4, state[v3]  %s  st.f32 state[v1], v4", "", "bar", "a race at state"},

    {GRID(2, 1) "u.madd r3, r2, 4, 0  bar  st.f32 global[%s], 1  bar", "0", "r3",
     "thread 0 of block (0, 0, 0) writes it and thread 0 of block (1, 0, 0) writes it, and blocks "
     "run in any order"},
    {GRID(3, 4) "ld.f32 v4, global[0]  bar  if.lt 1, r2  @p0 st.f32 global[%s], 1  end", "0", "4",
     "of block (0, 0, 0) reads it and thread 0 of block (2, 0, 0) writes it"},
    {"launch [%s, 3], 1, 0, 0  block.id r3, 1  if.lt 1, r3  st.i32 global[0], 1  end", "2", "1",
     "block (0, 2, 0) writes it and thread 0 of block (1, 2, 0)"},
    {GRID(1, 64) "st.f32 global[v1], 1  %s  ld.f32 v4, global[v3]", "", "end " BLOCK,
     "a race at global"},

    {GRID(2, 64) "atom.add.i32 global[0], 1  %s global[0], 1", "atom.max.i32", "atom.add.u32",
     "updates it and thread 0 of block (0, 0, 0) updates it"},
    {BLOCK "atom.min.i32 global[0], 1  %s global[0], 1", "atom.min.u32", "atom.min.i32",
     "a race at global"},
    {BLOCK "atom.add.i32 global[0], 1  atom.add.i64 global[%s], 1", "0", "8", "a race at global"},
    {BLOCK FILLED "atom.or.i32 shared[0], v0  %s  @p0 ld.i32 v4, shared[0]", "", "bar",
     "thread 1 of block (0, 0, 0) updates it"},

    {BLOCK COPY(0) "cp.commit  %s  bar" READ(0), "", "cp.wait 0",
     "a tile copy of block (0, 0, 0) writes it and thread 0 of block (0, 0, 0) reads it, before a "
     "cp.wait has finished the copy"},
    {BLOCK COPY(0) "cp.commit  bar  cp.wait 0  %s" READ(0), "", "bar",
     "with no barrier after the cp.wait"},
    {BLOCK COPY(0) "%s  cp.wait 0  bar" READ(0), "", "cp.commit", "before a cp.wait"},
    {BLOCK COPY(0) "cp.commit" COPY(256) "cp.commit  cp.wait 1  bar  ld.f32 v4, shared[%s]", "256",
     "252", "shared address 256"},
    {BLOCK COPY(0) "cp.commit  %s  cp.wait 1  bar" READ(0), "", "cp.commit", "before a cp.wait"},
    {BLOCK FILLED READ(0) "%s" COPY(0), "", "bar", "reads it and a tile copy"},
    {GRID(2, 64) COPY(0) "cp.async shared.f32[%s: 1], global.f32[0: 1], [64]", "252", "256",
     "writes it and a tile copy"},
    {BLOCK COPY(0) "cp.commit  ld.f32 v4, global[v1]  bar  cp.wait 0  %s  st.f32 global[v1], 1", "",
     "bar", "a race at global address 0: a tile copy of block (0, 0, 0) reads it"},
    {BLOCK "cp.async shared.f32[0: %s], global.f32[0: 1], [2]", "0", "1",
     "writes one element twice at shared address 0"},
    {BLOCK "cp.async shared.f32[0: 3, 2], global.f32[0: 1, 1], [3, %s]", "4", "2",
     "writes one element twice"},

    {BLOCK "copy.f32 v[8:11], 1" WARP_ROW "frag.st shared.f32[0: 8, 1], %s, [32], [8]", TILE,
     WARP_TILE, "warp 0 of block (0, 0, 0) writes it and warp 1"},
    {BLOCK "copy.f32 v[8:11], 1" WARP_ROW "frag.st shared.f32[0: 8, 1], " WARP_TILE ", [32], [8] "
           "frag.ld %s, shared.f32[0: 8, 1], [32], [8]",
     TILE, WARP_TILE, "writes it and warp 1 of block (0, 0, 0) reads it"},
    {GRID(1, 32) FILLED "@p0 st.f32 shared[v1], 1  %s  mma " TILE
                        ", shared.f32[0: 1, 0], shared.f32[0: 0, 1], [16], [8], [1], 0",
     "", "bar", "thread 0 of block (0, 0, 0) writes it and warp 0"},
    /* Rows 16 to 31 of a 6x6 window in an image 8 wide are elements 20, 21, 24 to 29, 32 to 37, 40
       and 41. */
    {GRID(1, 32) FILLED "copy.i32 v5, 16  frag.ld " WARP_TILE
                        ", shared.f32[0: 8, 1], [6, 6], []  @p0 st.f32 shared[%s], 1",
     "80", "76", "address 80"},
    {GRID(1, 32) FILLED "copy.i32 v5, 16  frag.ld " WARP_TILE
                        ", shared.f32[0: 8, 1], [6, 6], []  @p0 st.f32 shared[%s], 1",
     "148", "152", "address 148"},
    {GRID(1, 32) FILLED "copy.i32 v5, 16  frag.ld " WARP_TILE
                        ", shared.f32[0: 8, 1], [6, 6], []  @p0 st.f32 shared[%s], 1",
     "164", "168", "address 164"},
    {GRID(1, 32) FILLED
     "mma " TILE
     ", shared.f32[0: 0, 0], shared.f32[0: 16, 1], [16], [12], [4], 0  @p0 st.f32 shared[%s], 1",
     "220", "224", "address 220"},
};

static const Twins unwritten[] = {
    {BLOCK "%s" READ(0), "", "st.f32 shared[v1], 1",
     "thread 0 of block (0, 0, 0) reads unwritten memory at shared address 0"},
    {GRID(2, 64) "if.lt r2, %s  st.f32 shared[v1], 1  end" READ(0), "1", "2",
     "block (1, 0, 0) reads unwritten"},
    {BLOCK "ld.f32 v4, global[v1 + %s]", "772", "768",
     "thread 63 of block (0, 0, 0) reads unwritten memory at global address 1024"},
    {BLOCK "atom.add.i32 %s[1024], 1", "global", "state", "updates unwritten memory"},
    {BLOCK "cp.async.pad shared.f32[0: 1], global.f32[1016: 1], [8], [0], [%s], f32(0)  cp.commit  "
           "cp.wait 0  bar  ld.f32 v4, shared[28]",
     "3", "2", "a tile copy of block (0, 0, 0) reads unwritten"},
    {GRID(1, 32) FILLED "mma " TILE
                        ", shared.f32[0: 16, 1], shared.f32[0: 8, 1], [16], [8], [%s], 0",
     "17", "16", "warp 0 of block (0, 0, 0) reads unwritten memory at shared address 1024"},
    {".output \"y\" f32[65] at 1024 " GRID(1,
                                           65) "lt.i32 p1, v0, %s  @p1 st.f32 global[v1 + 1024], 1",
     "64", "65", "first in element 64 (global address 1280)"},

    {BLOCK "add.f32 v5, v6, 1  %s  mul.f32 v4, v5, 2" SINK, "", "copy.f32 v5, 1",
     "a stored value depends on v4, which is unwritten or was computed from what is\n"
     "  instruction 9 of kernel \"k\": st.f32 global[v1 + 1024], v4\n  block (0, 0, 0), thread 0"},
    {BLOCK "@p0 ld.f32 v4, global[v1]  exp.f32 v4, v4  %s" SINK, "", "@p0", "thread 1"},
    {BLOCK "if p0  copy.f32 v4, 1  %s  end" SINK, "", "else  copy.f32 v4, 2", "thread 1"},
    {GRID(2, 1) "if.lt r2, %s  copy.f32 v4, 1  end  u.madd r3, r2, 4, 0  st.f32 state[r3], v4", "1",
     "2", "block (1, 0, 0)"},
    {BLOCK "copy.i32 v[4:%s], 0  add.i64 v[8:11], v[4:7], 1  @p0 st.i64 state[0], v[8:11]", "6",
     "7", "v10"},
    {BLOCK "ld.f32 v4, global[%s]", "v9", "v1", "an address depends on v9"},
    {BLOCK "@%s copy.f32 v4, 1", "p1", "p0", "a guard depends on p1"},
    {BLOCK "lt.i32 p1, %s, 3  if p1  end", "v9", "v0", "a condition depends on p1"},
    {BLOCK "loop  break %s  break !p0  end", "p2", "p0", "a condition depends on p2"},
    {BLOCK "check.i32 v0, %s, 64", "v9", "v2", "a check depends on v9"},
    {BLOCK "atom.add.i32 state[0], %s", "v9", "v0", "a stored value depends on v9"},
    {BLOCK "select.f32 v4, p0, v9, 1  @%s" SINK, "p0", "!p0", "thread 0"},
    {BLOCK "copy.bool v5, p0  select.f32 v4, v5, 1, v9  @%s" SINK, "!p0", "p0", "thread 1"},
    {BLOCK "select.f32 v4, %s, 1, 1" SINK, "p1", "p0", "a stored value"},
    {BLOCK "and.bool p1, p2, %s  if p1  end", "p0", "false", "thread 0"},
    {BLOCK "or.bool p1, %s, p2  if p1  end", "p0", "true", "thread 1"},
    {BLOCK "@p0 copy.f32 v5, 1  shfl.idx.f32 v4, v5, %s  lt.i32 p1, v0, 32  @p1" SINK, "1", "0",
     "thread 0"},
    {BLOCK "@p0 shfl.down.i32 v4, v0, %s  @p0" SINK, "1", "0", "a stored value"},
    {GRID(1, 34) "shfl.xor.i32 v4, v0, %s" SINK, "2", "1", "thread 32"},
    {BLOCK "shfl.idx.i32 v4, v0, %s" SINK, "v9", "v0", "a stored value"},

    {BLOCK "%s copy.i32 v5, 0  frag.row v[12:15], " WARP_TILE, "@p0", "",
     "the start of a fragment depends on v5"},
    {GRID(1, 32) FILLED "mma " TILE
                        ", shared.f32[0: 1, 0], shared.f32[0: 0, 1], [16], [8], [1], %s "
                        "frag.st state.f32[0: 8, 1], " TILE ", [16], [8]",
     "1", "0", "a stored value depends on v8"},
    {GRID(1, 32) "frag.ld " TILE
                 ", global.f32[0: 8, 1], [9], [5]  frag.st state.f32[0: 8, 1], " TILE ", [9], [%s]",
     "6", "5", "thread 5"},
    /* Row 8 is the first eight lanes' third value. */
    {GRID(1, 32) "frag.ld " TILE
                 ", global.f32[0: 8, 1], [9], [8]  lt.i32 p1, v0, %s  @p1 st.f32 state[v1], v10",
     "9", "8", "thread 8"},
};

static const Twins faults[] = {
    {BLOCK "lt.i32 p1, v0, %s  if p1  bar  end", "32", "64", "barrier"},
    {BLOCK "lt.i32 p1, v0, %s  if p1  frag.ld " TILE ", global.f32[0], [], []  end", "33", "32",
     "only a part of warp 1"},
    {BLOCK "st.f32 shared[v1 + %s], 1", "1796", "1792", "outside the 2048 bytes of shared"},
    {BLOCK "ld.f32 v4, global[v1 - %s]", "4", "0", "bytes of global"},
    {BLOCK "ld.f32 v[4:7], global[%s]", "56", "48", "multiple of"},
    {BLOCK "cp.async shared.f32[2044: 1], global.f32[0: 1], [%s]", "2", "1", "bytes of shared"},
};

static Program *program_with(const char *code, const char *part)
{
    const char *gap = strstr(code, "%s");
    return simt_program_of(
        ".dram 2048 .state 2048 .input \"x\" f32[256] at 0 .kernel \"k\"\n%.*s%s%s\nend",
        (int)(gap - code), code, part, gap + 2);
}

static void expect_twins(const Twins *twins)
{
    expect_fault(program_with(twins->code, twins->broken), CHECKED, twins->message);
    expect_pass(program_with(twins->code, twins->mended), CHECKED);
}

START_TEST(races_are_found)
{
    expect_twins(&races[_i]);
}
END_TEST

START_TEST(unwritten_values_are_found)
{
    expect_twins(&unwritten[_i]);
}
END_TEST

START_TEST(faults_of_any_run_are_found)
{
    expect_twins(&faults[_i]);
}
END_TEST

/* Random programs on two words, judged by comparing every pair of their accesses. */

enum { LOAD, STORE, ADD, MAX, TILE_COPY, BARRIER, COMMIT, WAIT, STEPS = 12 };

typedef struct {
    int kind, word;
    int thread; /* the only one that does it; a load's 3 is all three */
    int block;  /* the only one that does it, or 2 for both */
} Step;

/* The barrier that orders a step before later ones, or STEPS. A WAIT leaves `word` groups. */
static int ordered_at(const Step *steps, int index)
{
    bool is_done = steps[index].kind != TILE_COPY;
    int commits = 0;
    for (index++; index < STEPS && !(is_done && steps[index].kind == BARRIER); index++) {
        commits += steps[index].kind == COMMIT;
        is_done |= steps[index].kind == WAIT && commits > steps[index].word;
    }
    return index;
}

static bool is_race(const Step *steps, int first, int second)
{
    Step a = steps[first], b = steps[second];
    bool both_read =
        (a.kind == LOAD || a.kind == TILE_COPY) && (b.kind == LOAD || b.kind == TILE_COPY);
    if (a.kind > TILE_COPY || b.kind > TILE_COPY || a.word != b.word || both_read ||
        (a.kind == b.kind && a.kind != STORE))
        return false;
    if (a.block != b.block || a.block == 2)
        return true;
    bool is_one_thread =
        a.thread == b.thread && a.thread != 3 && a.kind != TILE_COPY && b.kind != TILE_COPY;
    return first != second && !is_one_thread && ordered_at(steps, first) > second;
}

static void print_step(Text *text, Step step, int index)
{
    static const char *const accesses[][2] = {
        {"ld.i32 v1,", ""}, {"st.i32", ", 1"}, {"atom.add.i32", ", 1"}, {"atom.max.i32", ", 1"}};
    if (step.kind > TILE_COPY) {
        const char *const waits[] = {"cp.wait 0\n", "cp.wait 1\n"};
        text_add(text, step.kind == BARRIER  ? "bar\n"
                       : step.kind == COMMIT ? "cp.commit\n"
                                             : waits[step.word]);
        return;
    }
    text_add(text, (const char *[]){"if.lt r2, 1 ", "if.lt 0, r2 ", "if.lt 0, 1 "}[step.block]);
    if (step.kind == TILE_COPY)
        text_format(text, "cp.async shared.i32[%d], state.i32[%d], [] end\n", 4 * index,
                    4 * step.word);
    else
        text_format(text, "%s.i32 p0, v0, %d  @p0 %s state[%d]%s end\n",
                    step.thread == 3 ? "lt" : "eq", step.thread, accesses[step.kind][0],
                    4 * step.word, accesses[step.kind][1]);
}

static Step random_step(uint64_t *seed)
{
    static const int kinds[] = {LOAD,    LOAD,    LOAD,      LOAD,    STORE,   ADD,
                                ADD,     MAX,     TILE_COPY, BARRIER, BARRIER, BARRIER,
                                BARRIER, BARRIER, COMMIT,    COMMIT,  WAIT,    WAIT};
    uint64_t bits = random_next(seed);
    int block = (int)(bits >> 32 & 63);
    int kind = kinds[bits % COUNT_OF(kinds)];
    return (Step){kind, (bits >> 8 & 3) == 0, (int)((bits >> 16) % (kind == LOAD ? 4 : 3)),
                  block < 3 ? block : 1};
}

START_TEST(verdicts_agree_with_every_pair)
{
    enum { TRIALS = 1500 };
    uint64_t seed = 11;
    int racy = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        Step steps[STEPS];
        Text code = {0};
        for (int i = 0; i < STEPS; i++)
            print_step(&code, steps[i] = random_step(&seed), i);
        bool has_race = false;
        for (int second = 0; second < STEPS; second++)
            for (int first = 0; first <= second; first++)
                has_race |= is_race(steps, first, second);
        Program *program = simt_program_of(
            ".state 8 launch [2], 3, 2, 64 thread.id v0 block.id r2, 0\n%s end", code.data);
        Error error = {0};
        bool passed = try_run(program, CHECKED, &error);
        ck_assert_msg(passed != has_race, "%s\n%s", code.data, error_message(&error));
        racy += has_race;
        error_clear(&error);
        program_destroy(program);
        text_free(&code);
    }
    ck_assert_msg(racy > TRIALS / 5 && racy < TRIALS * 4 / 5, "%d had a race", racy);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, races_are_found, 0, COUNT_OF(races));
    tcase_add_loop_test(tests, unwritten_values_are_found, 0, COUNT_OF(unwritten));
    tcase_add_loop_test(tests, faults_of_any_run_are_found, 0, COUNT_OF(faults));
    tcase_add_test(tests, verdicts_agree_with_every_pair);
}
