/* Cycle counts worked out by hand from docs/timing-simt.md, on the machine of timed.h. Each launch
 * adds 100. Times in comments count from a block's start, and its `end` takes a cycle to issue. */
#include "tests/unit/runtime/timed.h"

#define SET(setting) ".set \"" setting "\"\n"
#define ONE_WARP "launch [1], 32, 64, 16384\n"
#define END "\nend\n"

/* Issued at 0 and 4, so that v0 is ready at 8. */
#define SPREAD(bytes) "thread.id v0  mul.i32 v0, v0, " #bytes "\n"
/* So many cycles of issue and of the lanes, for one warp. */
#define WORK_10(first, last) "copy.i32 v[" #first ":" #last "], 0\n"
#define WORK_50 "copy.i32 v[10:59], 0\n"

/* One sector, which arrives at 101 from DRAM or 51 from the L2. */
#define LOAD_ONE "ld.i32 v0, global[0]\n"
/* 16 sectors, issued at 8. The store is done at 24, and the load at 124 or, if it hits, at 74. */
#define STORE_512(space, at) ONE_WARP SPREAD(16) "st.f32 " #space "[v0 + " #at "], v[4:7]" END
#define LOAD_512(at) ONE_WARP SPREAD(16) "ld.f32 v[4:7], global[v0 + " #at "]" END

/* The condition is ready at 8, when the `if` issues. */
#define BRANCH(threads, below)                                                   \
    "launch [1], " #threads ", 64, 0  thread.id v0  lt.i32 p0, v0, " #below "\n" \
    "if p0\n" WORK_10(1, 10) "else\n" WORK_10(11, 20) END END

/* 1 + 100 x 2 + 1 instructions. */
#define COUNT_TO_100 "for r2, 0, 100, 1  u.add r3, r3, 1" END END

/* One issue slot and 16 sectors: it arrives 116 cycles after the port takes it. */
#define COPY(from) "cp.async shared.f32[0: 1], global.f32[" #from ": 1], [128]  cp.commit\n"
#define USE(newest) "cp.wait " #newest "  bar\n" WORK_50
#define UNPIPELINED(blocks) \
    "launch [" #blocks "], 32, 64, 512  for r2, 0, 2048, 512\n" COPY(r2) USE(0) END END

/* 32 x 32 x 64 takes 256 cycles on a unit, and reads 64 pieces. One warp issues it at 4. */
#define MMA(threads, a, b, rows, depth)                                                        \
    "launch [1], " #threads ", 64, 32768  copy.i32 v[0:1], 0\n"                                \
    "mma frag.f32(v[4:35], 32x32, v0, v1), shared.bf16[0: " a "], shared.bf16[16384: " b "], " \
    "[" #rows "], [32], [" #depth "], 0" END

/* Four values, each a warp's access to four rows of eight. It issues at 4. */
#define FRAGMENT_LOAD(tensor)       \
    ONE_WARP "copy.i32 v[0:1], 0\n" \
             "frag.ld frag.f32(v[4:7], 16x8, v0, v1), " tensor ", [16], [8]" END

static const struct {
    const char *code;
    int64_t cycles, dram_bytes, conflicts_on_both_cores;
} cases[] = {
    {"", 1},
    {ONE_WARP END, 100 + 1},
    {"launch [0], 32, 1, 0" END, 100},
    {"for r2, 0, 3, 1\n" ONE_WARP END END, 3 * 101},
    /* The stream's for, 500 ends and halt hide the last launch. */
    {ONE_WARP END "for r2, 0, 500, 1" END, 1 + 500 + 1},

    /* Dependent operations are 4 apart. Ten slow ones take 40, and five of 64 bits take 10. */
    {ONE_WARP SPREAD(4) "add.i32 v0, v0, 1" END, 100 + 12},
    {ONE_WARP WORK_10(0, 9) "exp.f32 v[0:9], v[0:9]" END, 100 + 10 + 40},
    {ONE_WARP WORK_10(0, 9) "add.f64 v[0:9], v[0:9], 1" END, 100 + 10 + 10},
    {ONE_WARP "thread.id v0  shfl.xor.i32 v1, v0, 1" END, 100 + 4 + 1 + 20},

    /* Coalesced against strided: 4, 8 and 32 sectors, and one for a broadcast. */
    {ONE_WARP SPREAD(4) "ld.f32 v1, global[v0]" END, 100 + 8 + 4 + 100, 128},
    {ONE_WARP SPREAD(4) "ld.f32 v1, global[v0 + 4]" END, 100 + 8 + 5 + 100, 160},
    {ONE_WARP SPREAD(8) "ld.f32 v1, global[v0]" END, 100 + 8 + 8 + 100, 256},
    {ONE_WARP SPREAD(128) "ld.f32 v1, global[v0]" END, 100 + 8 + 32 + 100, 1024},
    {ONE_WARP SPREAD(0) "ld.f32 v1, global[v0]" END, 100 + 8 + 1 + 100, 32},
    /* With DRAM at a byte a cycle, its latency and its time outlast the path. */
    {SET("dram.bandwidth=1GB/s") ONE_WARP SPREAD(4) "ld.f32 v1, global[v0]" END, 100 + 228, 128},
    /* A ramp as long as DRAM's 128 cycles adds half of itself. One that the path hides, nothing. */
    {SET("dram.bandwidth=1GB/s") SET("dram.ramp=128ns")
         ONE_WARP SPREAD(4) "ld.f32 v1, global[v0]" END,
     100 + 228 + 64, 128},
    {SET("dram.ramp=1ms") ONE_WARP SPREAD(4) "ld.f32 v1, global[v0]" END, 100 + 8 + 4 + 100, 128},
    /* 32 rounds of one sector. From cold, DRAM's latency and that sector outlast them. */
    {STORE_512(global, 0) ONE_WARP "atom.add.i32 global[0], 1" END, 124 + 100 + 32},
    {ONE_WARP "atom.add.i32 global[0], 1" END, 100 + 101, 32},
    /* Each core's port takes 8 x 32 rounds, and the one sector those of both. */
    {"launch [2], 256, 1, 0  atom.add.i32 global[0], 1" END, 100 + 512, 32},
    /* Loads return in order, so the second does not overtake the miss that fetches its sector. */
    {ONE_WARP LOAD_ONE "ld.i32 v1, global[0]  add.i32 v1, v1, 1" END, 100 + 101 + 4, 32},

    /* No bank conflict against a 2-way and a 32-way one; a broadcast; a padded row; four phases. */
    {ONE_WARP SPREAD(4) "ld.f32 v1, shared[v0]" END, 100 + 8 + 1 + 20},
    {ONE_WARP SPREAD(8) "ld.f32 v1, shared[v0]" END, 100 + 8 + 2 + 20, 0, 1},
    {ONE_WARP SPREAD(128) "ld.f32 v1, shared[v0]" END, 100 + 8 + 32 + 20, 0, 31},
    {ONE_WARP SPREAD(0) "ld.f32 v1, shared[v0]" END, 100 + 8 + 1 + 20},
    {ONE_WARP SPREAD(132) "ld.f32 v1, shared[v0]" END, 100 + 8 + 1 + 20},
    {ONE_WARP SPREAD(16) "ld.f32 v[4:7], shared[v0]" END, 100 + 8 + 4 + 20},
    {ONE_WARP "atom.add.i32 shared[0], 1" END, 100 + 32 + 20, 0, 31},
    /* The barrier issues when the store is complete, at 29. */
    {ONE_WARP SPREAD(4) "st.i32 shared[v0], 1  bar" END, 100 + 29 + 1 + 1},

    /* Uniform: if, 10, else, end. Divergent: if, 10, else, 10, end, end. */
    {BRANCH(32, 32), 100 + 8 + 13},
    {BRANCH(32, 16), 100 + 8 + 24},
    /* Two warps go different ways side by side, in 21 cycles. But the lanes have 2 + 2 + 20 to do,
     * and a block ends 2 after their last. */
    {BRANCH(64, 32), 100 + 24 + 2},

    /* A core holds one block, which takes 51. The third makes a second wave. */
    {"launch [2], 32, 64, 100000\n" WORK_50 END, 100 + 51},
    {"launch [3], 32, 64, 100000\n" WORK_50 END, 100 + 2 * 51},
    /* Registers for two blocks: the port takes 64, and a block ends 101 - 32 after its last sector.
     * With one register more there are two waves, of which the second hits. */
    {"launch [4], 1024, 32, 0\n" LOAD_ONE END, 100 + 64 + 69, 32},
    {"launch [4], 1024, 33, 0\n" LOAD_ONE END, 100 + 101 + 51, 32},
    /* Likewise for shared memory. */
    {"launch [4], 32, 1, 83968\n" LOAD_ONE END, 100 + 2 + 100, 32},
    {"launch [4], 32, 1, 83969\n" LOAD_ONE END, 100 + 101 + 51, 32},

    /* A warp issues one instruction a cycle and a core four, from one block or from several. */
    {"launch [1], 32, 1, 0\n" COUNT_TO_100, 100 + 202},
    {"launch [1], 128, 1, 0\n" COUNT_TO_100, 100 + 202},
    {"launch [1], 256, 1, 0\n" COUNT_TO_100, 100 + 404},
    {"launch [16], 32, 1, 0\n" COUNT_TO_100, 100 + 404},

    /* Each turn waits 116 for its copy, and then issues wait, bar, 50 and end. */
    {UNPIPELINED(1), 100 + 1 + 4 * (116 + 53) + 1, 2048},
    /* Three blocks on a core cover each other's waits, but for the first: data comes at 117, the
     * lanes then have 3 x 200 to do, and a block ends 2 after their last. */
    {UNPIPELINED(6), 100 + 117 + 600 + 2, 2048},
    /* With two stages the copies issue at 0, 3, 169 and 224, and arrive at 116, 132, 285 and 340.
     * After the last come wait, bar, 50 and end. */
    {ONE_WARP COPY(0) "for r2, 512, 2048, 512\n" COPY(r2) USE(1) END USE(0) END, 100 + 340 + 53,
     2048},
    /* A transposing copy moves single elements, in 32 slots that each meet in one bank. Its 128
     * sectors come sooner than those 1024 cycles and their latency. With padded rows they do not.
     */
    {ONE_WARP "cp.async shared.f32[0: 1, 32], global.f32[0: 32, 1], [32, 32]" END, 100 + 1024 + 20,
     4096, 992},
    {ONE_WARP "cp.async shared.f32[0: 1, 33], global.f32[0: 32, 1], [32, 32]" END, 100 + 128 + 100,
     4096},
    /* A copy that repeats its source fetches it each time: 8 x 16 sectors. */
    {ONE_WARP "cp.async shared.f32[0: 128, 1], global.f32[0: 0, 1], [8, 128]" END, 100 + 128 + 100,
     512},
    /* Windows of 4 sectors that start a sector apart. */
    {ONE_WARP "cp.async shared.f32[0: 32, 1], global.f32[0: 8, 1], [13, 32]" END, 100 + 52 + 100,
     512},
    /* Padding is written, in 4 phases, but not read. */
    {ONE_WARP "cp.async.pad shared.f32[0: 1], global.f32[0: 1], [128], [0], [64], f32(0)" END,
     100 + 8 + 100, 256},
    {ONE_WARP "cp.async.pad shared.f32[0: 1], global.f32[0: 1], [128], [0], [0], f32(0)" END,
     100 + 4 + 20},

    /* Lines 144 or 80 bytes apart have no conflicts. At 128 bytes a piece takes 8 cycles. */
    {MMA(32, "72, 1", "1, 72", 32, 64), 100 + 4 + 256 + 20 + 1},
    {MMA(32, "1, 40", "40, 1", 32, 64), 100 + 4 + 256 + 20 + 1},
    {MMA(32, "64, 1", "1, 64", 32, 64), 100 + 4 + 512 + 20 + 1, 0, 448},
    /* A load of one sector at a sixteenth of a byte a cycle, beside 256 cycles of one of the chip's
     * eight units: half of those 32 are not hidden. */
    {SET("dram.bandwidth=62.5MB/s")
         SET("cores.overlap=0.5") "launch [1], 32, 64, 32768\n"
                                  "copy.i32 v[0:1], 0  ld.i32 v2, global[0]  mma frag.f32(v[4:35], "
                                  "32x32, v0, v1), "
                                  "shared.bf16[0: 72, 1], shared.bf16[16384: 1, 72], [32], [32], "
                                  "[64], 0" END,
     100 + 100 + 512 + 16, 32},
    /* Four steps along K, whose latency the other tiles' work hides or does not. */
    {SET("matrix.latency=64") MMA(32, "72, 1", "1, 72", 32, 64), 100 + 4 + 256 + 20 + 1},
    {SET("matrix.latency=100") MMA(32, "72, 1", "1, 72", 32, 64), 100 + 4 + 400 + 20 + 1},
    /* A ragged tile costs as much as a whole one. */
    {MMA(32, "72, 1", "1, 72", 20, 50), 100 + 4 + 256 + 20 + 1},
    /* Four warps have a unit each, and a fifth must wait. They issue it at 8 and 10, and `end`
     * takes five warps 1.25. */
    {MMA(128, "72, 1", "1, 72", 32, 64), 100 + 8 + 256 + 20 + 1},
    {MMA(160, "72, 1", "1, 72", 32, 64), 100 + 10 + 512 + 20 + 2},

    /* Rows of 8 are a sector each, and columns of 4 half of one. In shared memory, rows 32 apart
     * meet in their banks. */
    {FRAGMENT_LOAD("global.f32[0: 64, 1]"), 100 + 4 + 4 * 4 + 100, 512},
    {FRAGMENT_LOAD("global.f32[0: 1, 64]"), 100 + 4 + 4 * 8 + 100, 512},
    {FRAGMENT_LOAD("shared.f32[0: 40, 1]"), 100 + 4 + 4 + 20},
    {FRAGMENT_LOAD("shared.f32[0: 32, 1]"), 100 + 4 + 4 * 4 + 20, 0, 12},

    /* What an earlier kernel read or wrote hits. Only outputs and state must reach DRAM, once. */
    {LOAD_512(0) LOAD_512(0), 224 + 174, 512},
    {STORE_512(global, 0) LOAD_512(0), 124 + 174, 0},
    {".entry \"main\"  .output \"y\" f32[64] at 256\n" STORE_512(global, 0) STORE_512(global, 0),
     2 * 124, 256},
    {".state 512\n" STORE_512(state, 0), 124, 512},
    /* The cache holds two of these. The third evicts the oldest, which goes to DRAM and comes back;
     * unless it has been used since. */
    {SET("cache.size=1KiB") STORE_512(global, 0) LOAD_512(4096) LOAD_512(8192) LOAD_512(0),
     124 + 3 * 224, 4 * 512},
    {SET("cache.size=1KiB") STORE_512(global, 0) LOAD_512(4096) LOAD_512(0) LOAD_512(8192)
         LOAD_512(0),
     124 + 2 * 224 + 2 * 174, 2 * 512},
    /* Without a cache every byte goes to DRAM. */
    {SET("cache.size=0") STORE_512(global, 0) LOAD_512(0) LOAD_512(0), 124 + 2 * 224, 3 * 512},
    /* A wide port leaves a lone block all of the L2's two sectors a cycle, and two blocks one each.
     */
    {SET("cores.port=128") STORE_512(global, 0), 100 + 8 + 8},
    {SET("cores.port=128") "launch [2], 32, 8, 0\n" SPREAD(16) "st.f32 global[v0], v[4:7]" END,
     100 + 8 + 16},

    /* A warp of 64 takes two phases, eight sectors, and two cycles of the lanes: its branches keep
     * them busy from 9 to 49. */
    {SET("cores.warp=64") "launch [1], 64, 2, 256\n" SPREAD(4) "ld.f32 v1, shared[v0]" END,
     100 + 8 + 2 + 20},
    {SET("cores.warp=64") "launch [1], 64, 2, 0\n" SPREAD(4) "ld.f32 v1, global[v0]" END,
     100 + 8 + 8 + 100, 256},
    {SET("cores.warp=64") BRANCH(64, 32), 100 + 49},
};

START_TEST(each_case)
{
    TimingCounts counts = counts_of(cases[_i].code);
    ck_assert_int_eq(counts.cycles, cases[_i].cycles);
    ck_assert_int_eq(counts.dram_bytes, cases[_i].dram_bytes);
    ck_assert_int_eq(counts.grid.bank_conflict_cycles,
                     ceil_div(cases[_i].conflicts_on_both_cores, 2));
    int64_t blamed = 0;
    for (int bound = 0; bound < BOUND_COUNT; bound++)
        blamed += counts.grid.bound_cycles[bound];
    ck_assert_int_eq(blamed, counts.cycles);
}
END_TEST

/* Each block reads the same 64 KiB, in 64 turns, `passes` times over. */
static int64_t dram_kib(const char *cache_size, int blocks, int passes)
{
    Text code = {0};
    text_format(
        &code,
        SET("cache.size=%s") "launch [%d], 32, 1, 1024  for r2, 0, %d, 1  for r3, 0, 65536, 1024\n"
                             "cp.async shared.f32[0: 1], global.f32[r3: 1], [256]  cp.commit  "
                             "cp.wait 0" END END END,
        cache_size, blocks, passes);
    int64_t bytes = counts_of(text_string(&code)).dram_bytes;
    text_free(&code);
    return bytes / 1024;
}

START_TEST(a_wave_reuses_only_what_the_cache_can_hold)
{
    /* A second pass misses for the share of the 64 KiB that does not fit. */
    ck_assert_int_eq(dram_kib("64KiB", 1, 2), 64);
    ck_assert_int_eq(dram_kib("16KiB", 1, 2), 64 + 48);
    /* Blocks in step need room only for a turn's 1 KiB. */
    ck_assert_int_eq(dram_kib("1KiB", 4, 1), 64);
    ck_assert_int_eq(dram_kib("512B", 4, 1), 64 + 3 * 32);
    ck_assert_int_eq(dram_kib("1B", 4, 2), 4 * 2 * 64);
    ck_assert_int_eq(dram_kib("0", 4, 2), 4 * 2 * 64);
}
END_TEST

START_TEST(pieces_that_are_not_whole_lines_are_gathered)
{
    /* Each operand is 32 pieces of 64 elements, which take a warp two loads each. */
    int64_t dense = counts_of(MMA(32, "72, 1", "1, 72", 32, 64)).instructions;
    ck_assert_int_eq(counts_of(MMA(32, "144, 2", "1, 72", 32, 64)).instructions, dense + 64);
    ck_assert_int_eq(counts_of(MMA(32, "72, 1", "1, 66", 32, 64)).instructions, dense + 64);
}
END_TEST

/* Eight warps all multiply the same operands, of 64 pieces. The figure is the mean of two cores. */
#define EIGHT_MMAS MMA(256, "72, 1", "1, 72", 32, 64)

START_TEST(a_group_of_warps_reads_once_and_more_banks_read_faster)
{
    ck_assert_int_eq(counts_of(EIGHT_MMAS).grid.shared_busy_cycles, 8 * 64 / 2);
    ck_assert_int_eq(counts_of(SET("matrix.group=4") EIGHT_MMAS).grid.shared_busy_cycles,
                     2 * 64 / 2);
    ck_assert_int_eq(counts_of(SET("matrix.group=3") EIGHT_MMAS).grid.shared_busy_cycles,
                     3 * 64 / 2);
    ck_assert_int_eq(counts_of(SET("scratchpad.banks=64") EIGHT_MMAS).grid.shared_busy_cycles,
                     8 * 32 / 2);
    /* Two warps with rows of their own share only the 32 pieces of b. */
    TimingCounts apart = counts_of(
        SET("matrix.group=4") "launch [1], 64, 64, 32768  thread.id v0  and.i32 v0, v0, 32\n"
                              "copy.i32 v1, 0  mma frag.f32(v[4:35], 32x32, v0, v1), "
                              "shared.bf16[0: 72, 1], "
                              "shared.bf16[16384: 1, 72], [64], [32], [64], 0" END);
    ck_assert_int_eq(apart.grid.shared_busy_cycles, 3 * 32 / 2);
}
END_TEST

START_TEST(events_are_counted_for_energy)
{
    EventCounts lanes =
        counts_of(ONE_WARP WORK_10(0, 9) "exp.f32 v[0:9], v[0:9]  fma.f32 v0, v1, v2, v3" END)
            .events;
    ck_assert_double_eq(lanes.operations[DTYPE_I32], 10 * 32);
    ck_assert_double_eq(lanes.operations[DTYPE_F32], 10 * 32 * 4);
    ck_assert_double_eq(lanes.macs[DTYPE_F32], 32);
    ck_assert_double_eq(lanes.register_bytes, (10 + 20 + 4) * 128);
    /* Conflicts move no more bytes. The sums are read and written. */
    EventCounts product = counts_of(MMA(32, "64, 1", "1, 64", 32, 64)).events;
    ck_assert_double_eq(product.macs[DTYPE_BF16], 32 * 32 * 64);
    ck_assert_double_eq(product.scratchpad_bytes, 2 * 32 * 64 * 2);
    ck_assert_double_eq(product.register_bytes, (2 + 2 * 32) * 128);
}
END_TEST

/* v0 comes at 101, and a condition on it at 105. */
#define ON_DATA ONE_WARP LOAD_ONE "lt.i32 p0, v0, 7\n"

static const struct {
    const char *code;
    int64_t cycles, dram_bytes;
    const char *assumption;
} doubts[] = {
    {ONE_WARP LOAD_ONE "ld.i32 v1, global[v0]" END, 100 + 101 + 132, 32 + 1024, "scattered"},
    {ONE_WARP LOAD_ONE "ld.i32 v1, shared[v0]" END, 100 + 101 + 4 + 20, 32, "scattered"},
    {ON_DATA "if p0\n" WORK_10(1, 10) "else\n" WORK_10(11, 20) END END, 100 + 105 + 24, 32, "both"},
    /* An address made within the branch is known there. It is ready at 106 + 8. */
    {ON_DATA "if p0\n" SPREAD(4) "ld.i32 v1, global[v0 + 128]" END END, 100 + 114 + 104, 160,
     "both"},
    /* Eight turns of break and end, a last break, and end. */
    {ON_DATA "loop  break p0" END END, 100 + 105 + 16 + 2, 32, "8 turns"},
    {ON_DATA "loop  break !p0" END END, 100 + 105 + 16 + 2, 32, "8 turns"},
    {ONE_WARP LOAD_ONE "frag.st shared.f32[0: 8, 1], frag.f32(v[4:7], 16x8, v0, v0), [16], [8]" END,
     100 + 101 + 4 + 20, 32, "row and column 0"},
};

START_TEST(each_assumption)
{
    Arena arena = {0};
    Error error = {0};
    Timing timing;
    ASSERT_OK(try_timing(doubts[_i].code, 0, &arena, &timing, &error), &error);
    ck_assert_int_eq(timing.total.cycles, doubts[_i].cycles);
    ck_assert_int_eq(timing.total.dram_bytes, doubts[_i].dram_bytes);
    ck_assert_int_eq(timing.assumptions.count, 1);
    ASSERT_CONTAINS(timing.assumptions.items[0], doubts[_i].assumption);
    arena_free(&arena);
}
END_TEST

START_TEST(what_a_branch_on_data_wrote_is_unknown_after_it)
{
    TimingCounts counts = counts_of(ON_DATA "copy.i32 v1, 0  if p0  copy.i32 v1, 4  end\n"
                                            "ld.i32 v2, global[v1]" END);
    ck_assert_int_eq(counts.dram_bytes, 32 + 32 * 32);
}
END_TEST

START_TEST(a_register_that_held_data_can_hold_an_address)
{
    TimingCounts counts =
        counts_of(ONE_WARP LOAD_ONE "thread.id v1  lt.i32 p0, v1, 8\n"
                                    "@p0 mul.i32 v0, v1, 4  @!p0 copy.i32 v0, 64\n"
                                    "ld.i32 v2, global[v0]" END);
    ck_assert_int_eq(counts.dram_bytes, 2 * 32);
}
END_TEST

START_TEST(a_breaking_loop_runs_until_its_last_lane_leaves)
{
    /* Lane 31 makes 31 turns of four instructions, and then the first two. */
    TimingCounts counts = counts_of(ONE_WARP "thread.id v0  loop  le.i32 p0, v0, 0  break p0\n"
                                             "sub.i32 v0, v0, 1" END END);
    ck_assert_int_eq(counts.instructions, 1 + 2 + 31 * 4 + 2 + 1 + 1);
}
END_TEST

START_TEST(only_useful_multiply_adds_count)
{
    Arena arena = {0};
    Error error = {0};
    Timing timing;
    const char *code = ".kernel \"tiles\"\n" MMA(32, "72, 1", "1, 72", 20, 50) //
        ".kernel \"lanes\"  padding 7  launch [3], 40, 8, 0  thread.id v0  lt.i32 p0, v0, 35\n"
        "@p0 fma.u8.i8 v[4:5], v1, v2, v[4:5]" END;
    ASSERT_OK(try_timing(code, 0, &arena, &timing, &error), &error);
    ck_assert_int_eq(timing.kernels[0].macs_by_type[DTYPE_BF16], 20 * 32 * 50);
    ck_assert_int_eq(timing.kernels[1].macs_by_type[DTYPE_I8], 3 * 35 * 2 - 7);
    ck_assert_int_eq(timing.total.macs, 32000 + 203);
    ck_assert_int_eq(timing.kernels[0].cycles + timing.kernels[1].cycles, timing.total.cycles);
    /* One of eight units works for 256 cycles. Together they do 2048 of bf16 and 4096 of i8. */
    ck_assert_int_eq(timing.kernels[0].matrix_busy_cycles, 256 / 8);
    ck_assert_double_eq_tol(timing.mfu * (double)timing.total.cycles, 32000. / 2048 + 203. / 4096,
                            1e-9);
    arena_free(&arena);
}
END_TEST

START_TEST(without_a_matrix_unit_the_lanes_are_the_peak)
{
    TimingCounts counts =
        counts_of(SET("matrix.count=0") ONE_WARP "fma.f32 v[0:9], v10, v11, v[0:9]" END);
    ck_assert_double_eq(counts.peak_cycles, 320. / 64);
}
END_TEST

START_TEST(cycles_are_blamed_on_the_busiest_unit)
{
    GridCounts counts = counts_of(UNPIPELINED(6)).grid;
    ck_assert_int_eq(counts.bound_cycles[BOUND_LAUNCH], 100);
    ck_assert_int_eq(counts.bound_cycles[BOUND_VECTOR], 600);
    ck_assert_int_eq(counts.bound_cycles[BOUND_LATENCY], 119);
    ck_assert_int_eq(counts.l2_bytes, 6 * 2048);
    ck_assert_int_eq(counts.l2_busy_cycles, 3 * 64);
    ck_assert_int_eq(counts.shared_busy_cycles, 3 * 16);
    ck_assert_int_eq(counts.dram_read_bytes, 2048);
}
END_TEST

/* Each takes the launch's own slot, `end`, `halt`, and one slot for each warp's worth of copies. */
START_TEST(a_copy_is_as_wide_as_its_alignment)
{
    static const struct {
        const char *operands;
        int slots;
    } copies[] = {
        {"shared.f32[0: 32, 1], global.f32[0: 64, 1], [16, 32]", 4},
        {"shared.f32[0: 32, 1], global.f32[8: 64, 1], [16, 32]", 8},
        {"shared.f32[0: 33, 1], global.f32[0: 64, 1], [16, 32]", 16},
        {"shared.f32[0: 32, 1], global.f32[0: 64, 2], [16, 32]", 16},
        {"shared.f32[0: 1, 2], global.f32[0: 1, 2], [2, 256]", 4},
    };
    for (int i = 0; i < COUNT_OF(copies); i++) {
        Text code = {0};
        text_format(&code, ONE_WARP "cp.async %s" END, copies[i].operands);
        ck_assert_int_eq(counts_of(text_string(&code)).instructions, 3 + copies[i].slots);
        text_free(&code);
    }
}
END_TEST

START_TEST(bad_programs_fault)
{
    static const char *const faults[][2] = {
        {ONE_WARP "copy.bool p0, false  loop  break p0" END END, "limit of 1000 steps"},
        {ONE_WARP "cp.async shared.f32[0: 1], global.f32[-4: 1], [8]" END, "cp.async"},
        {ONE_WARP "thread.id v0  lt.i32 p0, v0, 3  if p0  bar" END END, "divergent barrier"},
        {SET("matrix.macs=1") SET("matrix.format[bf16].rate=0.0001")
             MMA(32, "0, 0", "0, 0", 1, 0x4000000000),
         "too long to count"},
    };
    for (int i = 0; i < COUNT_OF(faults); i++) {
        Arena arena = {0};
        Error error = {0};
        Timing timing;
        ASSERT_FAILS(try_timing(faults[i][0], 1000, &arena, &timing, &error), &error, faults[i][1]);
        arena_free(&arena);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_case, 0, COUNT_OF(cases));
    tcase_add_loop_test(tests, each_assumption, 0, COUNT_OF(doubts));
    tcase_add_test(tests, what_a_branch_on_data_wrote_is_unknown_after_it);
    tcase_add_test(tests, a_register_that_held_data_can_hold_an_address);
    tcase_add_test(tests, a_breaking_loop_runs_until_its_last_lane_leaves);
    tcase_add_test(tests, only_useful_multiply_adds_count);
    tcase_add_test(tests, without_a_matrix_unit_the_lanes_are_the_peak);
    tcase_add_test(tests, cycles_are_blamed_on_the_busiest_unit);
    tcase_add_test(tests, a_copy_is_as_wide_as_its_alignment);
    tcase_add_test(tests, a_wave_reuses_only_what_the_cache_can_hold);
    tcase_add_test(tests, a_group_of_warps_reads_once_and_more_banks_read_faster);
    tcase_add_test(tests, events_are_counted_for_energy);
    tcase_add_test(tests, pieces_that_are_not_whole_lines_are_gathered);
    tcase_add_test(tests, bad_programs_fault);
}
