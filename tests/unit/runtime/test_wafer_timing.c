/* Cycle counts on a wafer, each worked by hand from docs/timing-wafer.md. */
#include "tests/unit/runtime/running.h"

/* With its `cores`, filling a tile takes 6 cycles. A tile is 16 words. */
#define FILL "buffer 0, 64, 1\n vec.iota spad.f32[0: 1], [16], 0, [1]\n"
#define TILE "spad.f32[0: 1]"
#define SENDER(place, channel) \
    "cores " place ", 1, []\n" FILL "send msg.f32[0: 1], " TILE ", [16], 1, " #channel "\nend\n"
#define RECEIVERS(rectangle, route, channel)  \
    "cores " rectangle "\n buffer 0, 64, 1\n" \
    "recv " TILE ", msg.f32[0: 1], [16], " #route ", " #channel "\nend\n"
#define RECEIVER(place, channel) RECEIVERS(place ", 1, []", 0, channel)
#define MESSAGE SENDER("0, 0", 0) RECEIVER("10, 0", 0)
#define SET(setting) ".set \"" setting "\"\n"

#define ONE_CORE(body) "cores 0, 0, 1, []\nbuffer 0, 4096, 1\n" body "\nend\n"

/* A step takes 2 x 4 x 4 / 8 = 4 cycles. */
#define UNIT SET("matrix.format[f32].rate=1") SET("matrix.macs=8") SET("matrix.shape=2x4x4")
#define FACTORS "spad.f32[0: 8, 1, 0], spad.f32[1024: 9, 0, 1], spad.f32[2048: 0, 1, 8], "
#define MULTIPLY(sizes) ONE_CORE("mat.mul " FACTORS sizes ", 0")

#define EXCHANGE SET("mesh.topology=all-to-all") SET("mesh.hop=5")

/* The slow tier is described first and filled second. They give 1 and 2 bytes a cycle. */
#define TIER(name, bandwidth, latency) \
    SET("io.tier[" name "].size=1KiB") \
    SET("io.tier[" name "].bandwidth=" bandwidth) SET("io.tier[" name "].latency=" latency)
#define TIERS TIER("slow", "1GB/s", "50ns") TIER("fast", "2GB/s", "20ns")
#define FETCHER(row, address)                                                     \
    "cores 0, " #row ", 1, []\nbuffer 0, 64, 1\nin " TILE ", const.f32[" #address \
    ": 1], [16], 0\nend\n"
#define STORED TIERS ".zero 4096\n"

static TimingCounts counts_of(const char *code)
{
    Program *program = program_for("wafer", "%s", code);
    Arena arena = {0};
    Error error = {0};
    Timing timing;
    ASSERT_OK(
        timing_simulate(program, program->entries.items, (RunLimits){0}, &arena, &timing, &error),
        &error);
    arena_free(&arena);
    program_destroy(program);
    return timing.total;
}

static const struct {
    const char *code;
    int64_t cycles;
} latencies[] = {
    /* One message: the sender's 7, then the words, the hops and the receiver's `end`. */
    {MESSAGE, 7 + 16 + 10 + 1},
    {SENDER("0, 0", 0) RECEIVER("1, 0", 0), 7 + 16 + 1 + 1},
    {SENDER("0, 0", 0) RECEIVER("6, 4", 0), 7 + 16 + 10 + 1},
    {SENDER("511, 511", 0) RECEIVER("0, 0", 0), 7 + 16 + 1022 + 1},
    {SET("mesh.hop=3") MESSAGE, 7 + 16 + 30 + 1},
    {SET("mesh.link=8 bit") MESSAGE, 7 + 64 + 10 + 1},
    {SET("mesh.link=1024 bit") MESSAGE, 7 + 4 + 10 + 1}, /* the receiver's four lanes */
    {SET("defects.dead=5,0") MESSAGE, 7 + 16 + 11 + 1},
    {SET("defects.dead=5,1") MESSAGE, 7 + 16 + 10 + 1},
    /* Down a column that steps aside in row 1, and back. */
    {SET("defects.dead=0,1") SENDER("0, 0", 0) RECEIVER("0, 2", 0), 7 + 16 + 4 + 1},

    /* A release ends a send of any number of rounds, in a cycle. */
    {"cores 0, 0, 1, []\n" FILL "send msg.f32[0: 1], " TILE ", [16], 99, 0\nend\n"
     "cores 10, 0, 1, []\nbuffer 0, 64, 1\nrecv " TILE
     ", msg.f32[0: 1], [16], 0, 0\nrelease 0\nend\n",
     7 + 16 + 10 + 1 + 1},
    /* A state is where it was left, and a division is slow. */
    {".state 64\ncores 0, 0, 1, []\nstate 0, 64\nhold " TILE ", state.f32[0: 1], [16]\nend\n", 4},
    {SET("vector.slow=9") ONE_CORE("div.up r2, 7, 2"), 2 + 9 + 1},

    /* Two streams: apart, in opposite directions, and sharing links. */
    {MESSAGE SENDER("0, 1", 1) RECEIVER("10, 1", 1), 7 + 16 + 10 + 1},
    {MESSAGE SENDER("11, 0", 1) RECEIVER("1, 0", 1), 7 + 16 + 10 + 1},
    {MESSAGE SENDER("1, 0", 1) RECEIVER("11, 0", 1), 7 + 16 + 16 + 10 + 1},
    /* The second shares the first's row only if it goes along that first. */
    {MESSAGE SENDER("1, 0", 1) RECEIVERS("10, 1, 1, []", 0, 1), 7 + 16 + 16 + 10 + 1},
    {MESSAGE SENDER("1, 0", 1) RECEIVERS("10, 1, 1, []", 1, 1), 7 + 16 + 10 + 1},
    /* Two that leave one core share its port. */
    {"cores 5, 0, 1, []\n" FILL "send msg.f32[0: 1], " TILE ", [16], 1, 0\n"
     "send msg.f32[0: 1], " TILE ", [16], 1, 1\nend\n" RECEIVER("0, 0", 0) RECEIVER("10, 0", 1),
     7 + 16 + 16 + 5 + 1},

    /* A reduction along a row of 8, down a column, and along each of three rows at once. */
    {"cores 0, 0, 8, [8]\n" FILL "reduce.add " TILE ", [16], 0\nend", 7 + 16 + 7 + 7 + 1},
    {"cores 0, 0, 1, [8]\n" FILL "reduce.max " TILE ", [16], 0\nend", 7 + 16 + 7 + 7 + 1},
    {"cores 0, 0, 8, [3, 8]\n" FILL "reduce.add " TILE ", [16], 1\nend", 7 + 16 + 7 + 7 + 1},
    /* Three that are interleaved in one row share its links. */
    {"cores 0, 0, 24, [8, 3]\n" FILL "reduce.add " TILE ", [16], 0\nend", 7 + 48 + 21 + 7 + 1},

    /* A multicast holds each link once. */
    {"cores 0, 0, 8, [8]\n" FILL "multicast " TILE ", [16], 2, 0\nend", 7 + 16 + 5 + 1},
    {SENDER("0, 0", 0) RECEIVERS("10, 0, 5, [4, 5]", 0, 0), 7 + 16 + 10 + (4 + 3) + 1},

    /* The host is one hop beyond the nearer edge, and gives 150 bytes a cycle in all. */
    {".input \"x\" f32[16] at 0\ncores 3, 9, 1, []\nbuffer 0, 64, 1\nin " TILE
     ", host.f32[0: 1], [16], 0\nend",
     3 + 16 + 4 + 1},
    {".input \"x\" f32[16] at 0\ncores 3, 509, 1, []\nbuffer 0, 64, 1\nin " TILE
     ", host.f32[0: 1], [16], 1\nend",
     3 + 16 + 3 + 1},
    {".output \"y\" f32[300, 16] at 0\ncores 0, 0, 1, [300]\n" FILL
     "madd r2, r1, 64, 0\nout host.f32[r2: 1], " TILE ", [16], 0\nend",
     8 + 128 + 1 + 1},
    /* Four tiles, each for two cores that lie between another two, come down four columns. */
    {".input \"x\" f32[2, 2, 16] at 0\ncores 0, 100, 4, [2, 2, 2]\nbuffer 0, 64, 1\n"
     "coord r2, 0\ncoord r3, 2\nmadd r4, r2, 2, r3\nmadd r4, r4, 64, 0\n"
     "in " TILE ", host.f32[r4: 1], [16], 1\nend",
     7 + 16 + 102 + 2 + 1},
    /* Streamed code is 6 + 1 words, which go to (0, 0) and on along the row. */
    {"cores.streamed 0, 0, 4, [4]\nend", 1 + 7 + 1 + 3 + 1},
    /* A preload is only issued. */
    {".zero 4096\ncores 0, 0, 1, []\nresident 0, 4096\npreload " TILE
     ", const.f32[0: 1], [1024]\nend",
     4},

    /* The slowest core sets the pace: the last has 7 elements, each of which takes a lane 8 cycles.
     */
    {"cores 0, 0, 8, [8]\n" FILL "vec.exp " TILE ", " TILE ", [r1]\nend", 6 + 16 + 1},

    /* The sender ends at 8, and the barrier goes 512 hops and back. */
    {SET("mesh.sync=bsp") MESSAGE, 8 + 1025 + 16 + 10 + 1},
    /* A core with 25 cycles more of work holds up the exchange, though it takes no part. */
    {SET("mesh.sync=bsp") SET("mesh.rows=2") SET("mesh.cols=12") MESSAGE
     "cores 0, 1, 1, []\nbuffer 0, 400, 1\nvec.iota " TILE ", [100], 0, [1]\nend",
     28 + 15 + 16 + 10 + 1},

    /* Ragged steps are whole ones. Four units take six tiles of results in two rounds, and cannot
     * share one. */
    {UNIT MULTIPLY("[5, 6, 9]"), 2 + 3 * 2 * 3 * 4 + 1},
    {UNIT MULTIPLY("[8, 2, 4]"), 2 + 4 * 4 + 1},
    {UNIT MULTIPLY("[2, 8, 4]"), 2 + 2 * 4 + 1},
    {UNIT SET("matrix.format[f32].rate=0.5") MULTIPLY("[5, 6, 9]"), 2 + 3 * 2 * 3 * 8 + 1},
    {UNIT SET("matrix.count=4") MULTIPLY("[5, 6, 9]"), 2 + 2 * 3 * 4 + 1},
    {UNIT SET("matrix.count=4") MULTIPLY("[1, 1, 9]"), 2 + 3 * 4 + 1},
    {UNIT SET("matrix.sparse=2")
         ONE_CORE("mat.mul " FACTORS "[4, 4, 8], 0, b.positions=spad.u2x4[3072: 0, 1, 8]"),
     2 + 2 * 2 * 2 + 1},
    {UNIT ONE_CORE("vec.dot " FACTORS "[5, 6, 9], 0"), 2 + 68 + 1},

    /* Through an exchange every core is one hop away, and streams meet only at ports. */
    {EXCHANGE MESSAGE, 7 + 16 + 5 + 1},
    {EXCHANGE SENDER("511, 511", 0) RECEIVER("0, 0", 0), 7 + 16 + 5 + 1},
    {EXCHANGE SET("defects.dead=5,0") MESSAGE, 7 + 16 + 5 + 1},
    {EXCHANGE MESSAGE SENDER("1, 0", 1) RECEIVER("11, 0", 1), 7 + 16 + 5 + 1},
    {EXCHANGE "cores 5, 0, 1, []\n" FILL "send msg.f32[0: 1], " TILE ", [16], 1, 0\n"
              "send msg.f32[0: 1], " TILE ", [16], 1, 1\nend\n" RECEIVER("0, 0", 0)
                  RECEIVER("10, 0", 1),
     7 + 16 + 16 + 5 + 1},
    /* Four senders' tiles enter one core in turn. */
    {EXCHANGE "cores 0, 0, 4, [4]\n" FILL "madd r2, r1, 64, 0\nsend msg.f32[r2: 1], " TILE
              ", [16], 1, 0\nend\ncores 9, 9, 1, []\nbuffer 0, 256, 1\nrecv " TILE
              ", msg.f32[0: 1], [64], 0, 0\nend",
     8 + 64 + 5 + 1},
    {EXCHANGE SENDER("0, 0", 0) RECEIVERS("10, 0, 5, [4, 5]", 0, 0), 7 + 16 + 5 + 1},
    {EXCHANGE "cores 0, 0, 8, [8]\n" FILL "multicast " TILE ", [16], 2, 0\nend", 7 + 16 + 5 + 1},
    {EXCHANGE "cores 0, 0, 24, [8, 3]\n" FILL "reduce.add " TILE ", [16], 0\nend",
     7 + 16 + 7 * 5 + 7 + 1},
    {EXCHANGE SET("mesh.sync=bsp") MESSAGE, 8 + 11 + 16 + 5 + 1},
    {EXCHANGE ".zero 64\n" FETCHER(200, 0), 3 + 16 + 5 + 1},
    {EXCHANGE ".output \"y\" f32[16] at 0\ncores 99, 99, 1, []\n" FILL "out host.f32[0: 1], " TILE
              ", [16], 0\nend",
     7 + 16 + 5 + 1},

    /* From the fast tier, the slow one, the host, and half from each tier. */
    {STORED FETCHER(0, 0), 3 + 32 + 20 + 1 + 1},
    {STORED FETCHER(0, 1024), 3 + 64 + 50 + 1 + 1},
    {STORED FETCHER(0, 2048), 3 + 16 + 1 + 1},
    {STORED FETCHER(0, 992), 3 + 32 + 50 + 1 + 1},
    /* A tier serves one transfer at a time, and beside the others. */
    {STORED FETCHER(0, 0) FETCHER(1, 64), 3 + 32 + 32 + 20 + 1 + 1},
    {STORED FETCHER(0, 0) FETCHER(1, 1024), 3 + 64 + 50 + 1 + 1},
    /* The 28 bytes of code lie after the constants. */
    {TIERS "cores.streamed 0, 0, 4, [4]\nend", 1 + 14 + 20 + 1 + 3 + 1},
    {TIERS ".zero 1024\ncores.streamed 0, 0, 4, [4]\nend", 1 + 28 + 50 + 1 + 3 + 1},
};

START_TEST(latencies_are_those_worked_by_hand)
{
    ck_assert_int_eq(counts_of(latencies[_i].code).cycles, latencies[_i].cycles);
}

START_TEST(traffic_is_counted)
{
    TimingCounts counts = counts_of(MESSAGE SENDER("8, 0", 1) RECEIVER("9, 3", 1));
    MeshCounts mesh = counts.mesh;
    ck_assert_int_eq(mesh.link_bytes, 64 * (10 + 4));
    ck_assert(mesh.busiest.cycles == 32 && mesh.busiest.from.x == 8 && mesh.busiest.to.x == 9);
    ck_assert(mesh.cores == 4 && mesh.last.x == 10 && mesh.last.y == 3);
    ck_assert(counts.dram_bytes == 0 && mesh.io_bytes == 0 && counts.instructions == 5 + 4 + 5 + 4);
    /* The sender's code is 5 + 4 + 9 + 11 + 1 words. */
    ck_assert_int_eq(mesh.fullest_bytes, 64 + 4 * 30);
}

START_TEST(an_exchange_carries_a_byte_once_to_each_other_core)
{
    MeshCounts mesh =
        counts_of(EXCHANGE SENDER("0, 0", 0) RECEIVERS("10, 0, 5, [4, 5]", 0, 0)).mesh;
    ck_assert_int_eq(mesh.link_bytes, 20 * 64);
    mesh =
        counts_of(EXCHANGE SENDER("0, 0", 0) "cores 0, 0, 3, [3]\nbuffer 64, 64, 1\n"
                                             "recv spad.f32[64: 1], msg.f32[0: 1], [16], 0, 0\nend")
            .mesh;
    ck_assert_int_eq(mesh.link_bytes, 2 * 64);
    mesh = counts_of(EXCHANGE SENDER("0, 0", 0)
                         SENDER("1, 0", 1) "cores 7, 3, 1, []\n"
                                           "buffer 0, 64, 1\nrecv " TILE
                                           ", msg.f32[0: 1], [16], 0, 0\n"
                                           "recv " TILE ", msg.f32[0: 1], [16], 0, 1\nend")
               .mesh;
    MeshLink link = mesh.busiest;
    ck_assert(link.cycles == 32 && link.from.x == 7 && link.to.x == 7 && link.to.y == 3);
}

START_TEST(tiers_count_as_dram_and_bound_the_throughput)
{
    TimingCounts counts =
        counts_of(STORED FETCHER(0, 1008) FETCHER(1, 1024) FETCHER(2, 1088) FETCHER(3, 2048));
    ck_assert(counts.events.tier_bytes[0] == 48 + 128 && counts.events.tier_bytes[1] == 16);
    ck_assert(counts.dram_bytes == 192 && counts.mesh.io_bytes == 64);
    ck_assert_int_eq(counts.mesh.interval_cycles, 48 + 128);
}

/* One of two cores has 72 cycles' work, of which 5 x 6 x 9 / 8 are useful. */
START_TEST(the_matrix_units_work_is_a_mean_over_the_cores)
{
    TimingCounts counts =
        counts_of(UNIT SET("mesh.rows=1") SET("mesh.cols=2") MULTIPLY("[5, 6, 9]"));
    ck_assert(counts.matrix_busy_cycles == 36 && counts.vector_busy_cycles == 0);
    ck_assert(counts.macs_by_type[DTYPE_F32] == 270 && counts.peak_cycles == 270.0 / 16);
}

static const struct {
    const char *code;
    double instructions, operations, elements; /* the last two are of f32 */
} events[] = {
    /* An iota writes, and a tile is read once for all who receive it. */
    {MESSAGE, 5 + 4, 16, 16 + 16 + 16},
    {SENDER("0, 0", 0) RECEIVERS("10, 0, 5, [4, 5]", 0, 0), 5 + 20 * 4, 16, 16 + 16 + 20 * 16},
    {"cores 0, 0, 8, [8]\n" FILL "multicast " TILE ", [16], 2, 0\nend", 8 * 5, 8 * 16,
     8 * 16 + 16 + 7 * 16},
    {"cores 0, 0, 8, [8]\n" FILL "reduce.add " TILE ", [16], 0\nend", 8 * 5, (8 + 7) * 16,
     8 * 16 + 8 * 16 + 16},
    /* Three cores of eight take part in a slow operation. */
    {"cores 0, 0, 8, [8]\nbuffer 0, 64, 1\namong [1], [4]\nvec.exp " TILE ", " TILE ", [16]\nend",
     8 * 4 + 3, 3 * 16 * 8, 3 * 32},
    /* Padding is written. What is loaded with the program is no part of a run. */
    {".zero 64\n" ONE_CORE("in.pad " TILE ", const.f32[0: 1], [16], [0], [4], f32(0), 0"), 4, 0,
     16},
    {".zero 64\ncores 0, 0, 1, []\nresident 0, 64\npreload " TILE ", const.f32[0: 1], [16]\nend",
     4},
    {"cores.streamed 0, 0, 4, [4]\nend", 4 * 2, 0, 4 * 7},
    /* The unit reads a for each of 2 steps along N, and b once. Each of the 3 steps along K writes
     * the sums, and the last two read them. */
    {UNIT MULTIPLY("[5, 6, 9]"), 4, 0, 2 * 45 + 54 + (3 + 2) * 30},
    /* The lanes hold an element of a, and a sum. */
    {ONE_CORE("vec.dot " FACTORS "[5, 6, 9], 0"), 4, 0, 45 + 270 + 30},
};

START_TEST(events_are_those_worked_by_hand)
{
    EventCounts counted = counts_of(events[_i].code).events;
    ck_assert_double_eq(counted.instructions, events[_i].instructions);
    ck_assert_double_eq(counted.operations[DTYPE_F32], events[_i].operations);
    ck_assert_double_eq(counted.scratchpad_bytes, 4 * events[_i].elements);
}

/* Three stages of 100 cycles' work each, with a message of one word over one hop between them. */
#define WORK "vec.iota spad.f32[0: 1], [400], 0, [1]\n"
#define STAGE(x, body) "cores " #x ", 0, 1, []\n" body "end\n"
#define PASS(channel) "send msg.f32[0], spad.f32[0], [], 1, " #channel "\n"
#define TAKE(channel) "buffer 40000, 4, 1\nrecv spad.f32[40000], msg.f32[0], [], 0, " #channel "\n"
#define PIPELINE(copies, more_sent, more_taken)                      \
    STAGE(0, "buffer 0, 1600, " #copies "\n" WORK PASS(0) more_sent) \
    STAGE(1, TAKE(0) "buffer 0, 1600, 2\n" WORK PASS(1))             \
    STAGE(2, TAKE(1) more_taken "buffer 0, 1600, 2\n" WORK)

START_TEST(inputs_follow_each_other_at_the_pace_of_the_slowest_stage)
{
    TimingCounts counts = counts_of(PIPELINE(2, "", ""));
    ck_assert_int_eq(counts.cycles, 103 + (2 + 102) + (2 + 102));
    ck_assert_int_eq(counts.mesh.interval_cycles, 1 + (2 + 2) + 102 + 1); /* the middle one */
}

/* With one copy, the first stage works on nothing while its result waits for the last. */
START_TEST(a_skip_connection_needs_copies)
{
    int64_t one = counts_of(PIPELINE(1, PASS(2), TAKE(2))).mesh.interval_cycles;
    int64_t three = counts_of(PIPELINE(3, PASS(2), TAKE(2))).mesh.interval_cycles;
    ck_assert_int_eq(one, 101 + (2 + 102) + 2 + (2 + 1 + 2));
    ck_assert_int_eq(three, 1 + (2 + 2) + (2 + 3) + 101 + 1); /* the last stage */
}

START_TEST(a_shared_link_bounds_the_throughput)
{
#define LONG(x, channel)                                                           \
    "cores " #x ", 0, 1, []\nbuffer 0, 1600, 2\n" WORK "send msg.f32[0: 1], " TILE \
    ", [400], 1, " #channel "\nend\n"                                              \
    "cores 1" #x ", 0, 1, []\nbuffer 0, 1600, 1\nrecv " TILE                       \
    ", msg.f32[0: 1], [400], 0, " #channel "\nend\n"
    ck_assert_int_eq(counts_of(LONG(0, 0)).mesh.interval_cycles, 3 + 400 + 10 + 1);
    ck_assert_int_eq(counts_of(LONG(0, 0) LONG(1, 1) LONG(2, 2)).mesh.interval_cycles, 3 * 400);
}

/* The second program starts once the first has ended, and its buffer is another than the one sent.
 */
START_TEST(programs_on_the_same_cores_take_turns)
{
    TimingCounts counts = counts_of(STAGE(0, "buffer 0, 1600, 1\n" WORK PASS(0))
                                        STAGE(0, TAKE(0) "buffer 0, 1600, 1\n" WORK));
    ck_assert_int_eq(counts.cycles, 104 + (3 + 1) + 102);
    ck_assert_int_eq(counts.mesh.interval_cycles, counts.cycles);
}

/* Alone, an input has the two programs' long steps in one superstep. In a stream the shorter
 * program would run ahead, and its long steps would fall in the other's short ones. */
START_TEST(inputs_go_one_at_a_time_if_that_is_faster)
{
#define FETCH "in spad.f32[0], host.f32[0], [], 0\n"
    TimingCounts counts = counts_of(SET("mesh.sync=bsp") ".input \"x\" f32[1] at 0\n" STAGE(
        0, "buffer 0, 1600, 1\n" FETCH WORK FETCH FETCH FETCH)
                                        STAGE(1, "buffer 0, 1600, 1\n" FETCH WORK FETCH FETCH));
    ck_assert_int_eq(counts.mesh.interval_cycles, counts.cycles);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, latencies_are_those_worked_by_hand, 0, COUNT_OF(latencies));
    tcase_add_test(tests, traffic_is_counted);
    tcase_add_test(tests, an_exchange_carries_a_byte_once_to_each_other_core);
    tcase_add_test(tests, tiers_count_as_dram_and_bound_the_throughput);
    tcase_add_test(tests, the_matrix_units_work_is_a_mean_over_the_cores);
    tcase_add_loop_test(tests, events_are_those_worked_by_hand, 0, COUNT_OF(events));
    tcase_add_test(tests, inputs_follow_each_other_at_the_pace_of_the_slowest_stage);
    tcase_add_test(tests, a_skip_connection_needs_copies);
    tcase_add_test(tests, a_shared_link_bounds_the_throughput);
    tcase_add_test(tests, programs_on_the_same_cores_take_turns);
    tcase_add_test(tests, inputs_go_one_at_a_time_if_that_is_faster);
}
