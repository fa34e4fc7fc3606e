/* The tables of elements and attributes. */
#include "targets/target_schema.h"

#include "support/chip_group.h"
#include "targets/simt_isa.h"

#define MEMBER(type, member) offsetof(type, member), sizeof(((type *)0)->member)
#define AT(member) MEMBER(Target, member)
#define NUMBER(quantity, low, high) FIELD_NUMBER, QUANTITY_##quantity, (low), (high)
#define CHOICE(list) FIELD_CHOICE, .choices = (list)
#define WORD(list) FIELD_WORD, .choices = (list)
#define PER_EVENT NUMBER(ENERGY, 0, 1e-6)
#define PER_BYTE NUMBER(BYTE_ENERGY, 0, 1e-6)
#define REQUIRED NULL
#define SYSTOLIC .families = 1 << FAMILY_SYSTOLIC
#define SIMT .families = 1 << FAMILY_SIMT
#define WAFER .families = 1 << FAMILY_WAFER
#define NOT_SYSTOLIC .families = 1 << FAMILY_SIMT | 1 << FAMILY_WAFER
#define NOT_WAFER .families = 1 << FAMILY_SYSTOLIC | 1 << FAMILY_SIMT

#define KIB 0x1p10
#define GIB 0x1p30

static const char *const families[] = {[FAMILY_SYSTOLIC - 1] = "systolic",
                                       [FAMILY_SIMT - 1] = "simt",
                                       [FAMILY_WAFER - 1] = "wafer",
                                       NULL};
static const char *const syncs[] = {[SYNC_DATAFLOW - 1] = "dataflow", [SYNC_BSP - 1] = "bsp", NULL};
static const char *const dataflows[] = {[DATAFLOW_WS - 1] = "ws",
                                        [DATAFLOW_OS - 1] = "os",
                                        [DATAFLOW_IS - 1] = "is",
                                        [DATAFLOW_RS - 1] = "rs",
                                        NULL};
static const char *const topologies[] = {
    [TOPOLOGY_GRID - 1] = "grid", [TOPOLOGY_ALL_TO_ALL - 1] = "all-to-all", NULL};
#define NETWORKS                                                                                 \
    [LINKS_SWITCH - 1] = "switch", [LINKS_RING - 1] = "ring", [LINKS_TORUS_2D - 1] = "torus-2d", \
                    [LINKS_TORUS_3D - 1] = "torus-3d"
static const char *const networks[] = {NETWORKS, NULL};
static const char *const node_links[] = {NETWORKS, [LINKS_FULL - 1] = "full", NULL};
static const char *const preloads[] = {
    [PRELOAD_OVERLAPPED - 1] = "overlapped", [PRELOAD_SERIAL - 1] = "serial", NULL};
static const char *const answers[] = {[FLOATS_YES - 1] = "yes", [FLOATS_NO - 1] = "no", NULL};
static const char *const overflows[] = {
    [OVERFLOW_WRAP - 1] = "wrap", [OVERFLOW_SATURATE - 1] = "saturate", NULL};
static const char *const roundings[] = {[ROUNDING_HALF_UP - 1] = "half-up",
                                        [ROUNDING_HALF_EVEN - 1] = "half-even",
                                        [ROUNDING_HALF_AWAY - 1] = "half-away",
                                        [ROUNDING_FLOOR - 1] = "floor",
                                        [ROUNDING_TRUNCATE - 1] = "truncate",
                                        [ROUNDING_DOUBLE - 1] = "double",
                                        NULL};
static const char *const formats[] = {"f64",   "f32",   "tf32", "bf16", "f16", "f8",  "mxfp8",
                                      "mxfp4", "nvfp4", "i8",   "i16",  "i32", "i64", NULL};

/* The instruction set fixes the type of the sums. The formats that are not element types are
 * narrow floats. */
static const char *accumulator_of(const char *format)
{
    DType input = dtype_from_name(format, strlen(format));
    return dtype_name(input == DTYPE_NONE ? DTYPE_F32 : dtype_accumulator(input));
}

/* Each row: number, name, default, meaning, member, values, family. Numbers leave room in each
 * element. */
// clang-format off
static const TargetField root_fields[] = {
    {1, "name", "custom", "What reports call the machine; a file's name stands in for it",
     AT(name), WORD(NULL)},
    {2, "family", REQUIRED, "The kind of machine, and so its instruction set",
     AT(family), CHOICE(families)},
};
static const TargetField clock_fields[] = {
    {100, "frequency", REQUIRED, "Cycles a second",
     AT(clock.frequency_hz), NUMBER(FREQUENCY, 1e3, 1e11)},
};
static const TargetField cores_fields[] = {
    {200, "count", "1", "Cores on the chip",
     AT(cores.count), NUMBER(COUNT, 1, 65536), NOT_WAFER},
    {201, "queue", "64", "Instructions that each unit's queue holds",
     AT(cores.queue), NUMBER(COUNT, 1, 65536), SYSTOLIC},
    {202, "barrier", "50 cycles", "From the last of several cores reaching a barrier until they all go on",
     AT(cores.barrier_cycles), NUMBER(CYCLES, 0, 65536), SYSTOLIC},
    {213, "launch", "0 s", "The time that starting a run takes",
     AT(cores.launch_seconds), NUMBER(TIME, 0, 0.1), SYSTOLIC},
    {203, "warmup", "0 s", "The time after the launch in which only the load unit works",
     AT(cores.warmup_seconds), NUMBER(TIME, 0, 0.1), SYSTOLIC},
    {210, "warp", "32", "Lanes in a warp: a power of two",
     AT(cores.warp), NUMBER(COUNT, 4, SIMT_MAX_WARP), SIMT},
    {211, "warps", "64", "Warps that a core holds at once",
     AT(cores.warps), NUMBER(COUNT, 1, 4096), SIMT},
    {212, "registers", "256 KiB", "A core's lane registers: at least 64 for each lane of one warp",
     AT(cores.register_bytes), NUMBER(SIZE, KIB, GIB), SIMT},
    {213, "launch", "2 us", "The time that starting a launch takes",
     AT(cores.launch_seconds), NUMBER(TIME, 0, 0.1), SIMT},
    {214, "threads", "1024", "The most threads in a block: at least one warp",
     AT(cores.threads), NUMBER(COUNT, 4, SIMT_MAX_THREADS), SIMT},
    {215, "blocks", "32", "Blocks that a core holds at once",
     AT(cores.blocks), NUMBER(COUNT, 1, 4096), SIMT},
    {216, "issue", "4", "Instructions that a core issues in a cycle, each for another warp",
     AT(cores.issue), NUMBER(COUNT, 1, 4096), SIMT},
    {217, "port", "64 B", "The most that a core moves to or from global memory in a cycle",
     AT(cores.port_bytes), NUMBER(SIZE, 1, GIB), SIMT},
    {218, "overlap", "1", "The most of the shorter of a launch's DRAM time and matrix time that the longer [hides](timing-simt.md#occupancy-and-waves)",
     AT(cores.overlap), NUMBER(RATIO, 0, 1), SIMT},
};
static const TargetField matrix_fields[] = {
    {300, "count", "1", "Matrix units in a core",
     AT(matrix.count), NUMBER(COUNT, 1, 1024), SYSTOLIC},
    {300, "count", "1", "Matrix units in a core; with 0, or without a format, there is none",
     AT(matrix.count), NUMBER(COUNT, 0, 1024), NOT_SYSTOLIC},
    {301, "rows", REQUIRED, "Rows of the array",
     AT(matrix.rows), NUMBER(COUNT, 1, 16384), SYSTOLIC},
    {302, "cols", REQUIRED, "Columns of the array",
     AT(matrix.cols), NUMBER(COUNT, 1, 16384), SYSTOLIC},
    {303, "dataflow", "ws", "What stays in the array: weights, outputs, inputs or the rows of a filter",
     AT(matrix.dataflow), CHOICE(dataflows), SYSTOLIC},
    {304, "preload", "overlapped", "Whether the next tile is loaded while this one computes",
     AT(matrix.preload), CHOICE(preloads), SYSTOLIC},
    {307, "feed", "1", "The rows of a held tile that move into the array, or out of it, in a cycle",
     AT(matrix.feed), NUMBER(RATIO, 0.001, 16384), SYSTOLIC},
    {305, "sparse", "1", "Scales a format's `rate` where an operand is [2:4 sparse](sparsity.md)",
     AT(matrix.sparse), NUMBER(RATIO, 1, 2)},
    {306, "sustained", "1", "The fraction of a format's `rate` that products reach; the peak stays",
     AT(matrix.sustained), NUMBER(RATIO, 0.001, 1)},
    {310, "macs", "256", "A unit's multiply-adds a cycle",
     AT(matrix.macs), NUMBER(COUNT, 1, 1048576), NOT_SYSTOLIC},
    {311, "shape", "16x8x16", "The M, N and K of one step; M x N is a multiple of `cores.warp`",
     AT(matrix.shape), FIELD_SHAPE, .low = 1, .high = 256, SIMT},
    {311, "shape", "1x1x1", "The M, N and K of one step; a ragged step costs as much as a whole one",
     AT(matrix.shape), FIELD_SHAPE, .low = 1, .high = 16384, WAFER},
    {312, "group", "1", "Warps that share one read of an operand from shared memory",
     AT(matrix.group), NUMBER(COUNT, 1, 64), SIMT},
    {313, "latency", "0 cycles", "From a step to the next one that adds to the same sums",
     AT(matrix.latency_cycles), NUMBER(CYCLES, 0, 4096), SIMT},
    {314, "alignment", "1 B", "The compiler cuts an operand's rows only into multiples or divisors of this. It changes no instruction's cost",
     AT(matrix.alignment_bytes), NUMBER(SIZE, 1, KIB), SIMT},
};
static const TargetField format_fields[] = {
    {400, "input", REQUIRED, "The format of the operands; `i8` serves for `u8` too",
     MEMBER(TargetFormat, input), WORD(formats)},
    {401, "accumulate", NULL, "The type of the sums: `f32` or `i32`, or a 64-bit input's own",
     MEMBER(TargetFormat, accumulate), WORD(NULL), .implied = accumulator_of},
    {402, "rate", "1", "Scales the multiply-adds a cycle: one for each cell, or `matrix.macs`",
     MEMBER(TargetFormat, rate), NUMBER(RATIO, 0.0001, 1024)},
};
static const TargetField vector_fields[] = {
    {500, "lanes", REQUIRED, "Operations a cycle",
     AT(vector.lanes), NUMBER(COUNT, 1, 1048576)},
    {501, "slow", "8 cycles", "A lane's time for a division or a transcendental function",
     AT(vector.slow_cycles), NUMBER(CYCLES, 1, 4096)},
    {510, "latency", "4 cycles", "From an operation to one that can use its result",
     AT(vector.latency_cycles), NUMBER(CYCLES, 1, 4096), SIMT},
};
static const TargetField arithmetic_fields[] = {
    {1300, "floats", "yes", "Whether a program may hold floats; without them, float matrix formats count as absent",
     AT(arithmetic.floats), CHOICE(answers)},
    {1301, "sum", "32 bit", "The width of a sum of products of 8- or 16-bit integers",
     AT(arithmetic.sum_bits), NUMBER(WIDTH, 8, 32)},
    {1302, "overflow", "wrap", "What such a sum does when a multiply-add takes it past that width",
     AT(arithmetic.overflow), CHOICE(overflows)},
    {1303, "rounding", "half-up", "How the compiler has `rescale` round",
     AT(arithmetic.rounding), CHOICE(roundings)},
};
static const TargetField accumulator_fields[] = {
    {600, "size", REQUIRED, "A core's memory for the matrix unit's results",
     AT(accumulator.size_bytes), NUMBER(SIZE, TARGET_MIN_ACCUMULATOR_BYTES, 64 * GIB), SYSTOLIC},
};
static const TargetField scratchpad_fields[] = {
    {700, "size", REQUIRED, "A core's memory for operands; on `simt`, its shared memory; on `wafer`, all that it has, for code too",
     AT(scratchpad.size_bytes), NUMBER(SIZE, TARGET_MIN_SCRATCHPAD_BYTES, 64 * GIB)},
    {710, "banks", "32", "Banks, each of which delivers 4 bytes a cycle",
     AT(scratchpad.banks), NUMBER(COUNT, 1, 1024), SIMT},
    {711, "latency", "24 cycles", "From a load to its value",
     AT(scratchpad.latency_cycles), NUMBER(CYCLES, 1, 4096), SIMT},
};
static const TargetField cache_fields[] = {
    {900, "size", "0 B", "The L2 cache that all cores share; with 0 there is none",
     AT(cache.size_bytes), NUMBER(SIZE, 0, 64 * GIB), SIMT},
    {901, "bandwidth", "0 B/s", "Its peak, for all cores together; a cache needs at least 1 kB/s",
     AT(cache.bytes_per_second), NUMBER(BANDWIDTH, 0, 1e17), SIMT},
    {902, "latency", "200 cycles", "From a load that hits to its value",
     AT(cache.latency_cycles), NUMBER(CYCLES, 1, 65536), SIMT},
};
static const TargetField sram_fields[] = {
    {1400, "size", "0 B", "On-chip memory that all cores share, for the tensors between kernels; with 0 there is none",
     AT(sram.size_bytes), NUMBER(SIZE, 0, 64 * GIB), SYSTOLIC},
    {1401, "bandwidth", "0 B/s", "Its peak, for all cores together; it needs at least 1 kB/s",
     AT(sram.bytes_per_second), NUMBER(BANDWIDTH, 0, 1e17), SYSTOLIC},
    {1402, "latency", "50 cycles", "From a request to its first byte",
     AT(sram.latency_cycles), NUMBER(CYCLES, 0, 65536), SYSTOLIC},
};
static const TargetField dram_fields[] = {
    {800, "size", REQUIRED, "Memory for inputs, outputs, temporaries, constants and state",
     AT(dram.size_bytes), NUMBER(SIZE, KIB, 65536 * GIB), NOT_WAFER},
    {801, "bandwidth", REQUIRED, "The peak, shared by reads and writes",
     AT(dram.bytes_per_second), NUMBER(BANDWIDTH, 1e3, 1e17), NOT_WAFER},
    {802, "sustained", "1", "The fraction of the peak that transfers reach",
     AT(dram.sustained), NUMBER(RATIO, 0.001, 1), NOT_WAFER},
    {803, "latency", "100 ns", "From a request to its first byte",
     AT(dram.latency_seconds), NUMBER(TIME, 0, 0.1), NOT_WAFER},
    {805, "ramp", "0 s", "The time that a long launch loses while its traffic [comes up to speed](timing-simt.md#occupancy-and-waves)",
     AT(dram.ramp_seconds), NUMBER(TIME, 0, 0.1), SIMT},
    {804, "burst", "64 B", "The aligned block in which data moves",
     AT(dram.burst_bytes), NUMBER(SIZE, 1, 64 * KIB), NOT_WAFER},
};
static const TargetField mesh_fields[] = {
    {1000, "rows", REQUIRED, "Rows of cores",
     AT(mesh.rows), NUMBER(COUNT, 1, TARGET_MAX_MESH_SIDE), WAFER},
    {1001, "cols", REQUIRED, "Cores in a row",
     AT(mesh.cols), NUMBER(COUNT, 1, TARGET_MAX_MESH_SIDE), WAFER},
    {1002, "link", "32 bit", "What a link between neighbours carries in a cycle, each way",
     AT(mesh.link_bits), NUMBER(WIDTH, 1, 1048576), WAFER},
    {1003, "hop", "1 cycle", "The time that a word takes from one core to the next",
     AT(mesh.hop_cycles), NUMBER(CYCLES, 0, 4096), WAFER},
    {1004, "sync", "dataflow", "Whether data sets off work, or all cores compute and exchange in turn",
     AT(mesh.sync), CHOICE(syncs), WAFER},
    {1005, "topology", "grid", "Whether words go from neighbour to neighbour, or through an exchange that joins every pair of cores",
     AT(mesh.topology), CHOICE(topologies), WAFER},
};
static const TargetField defects_fields[] = {
    {1100, "rate", "0", "The chance that a core is dead",
     AT(defects.rate), NUMBER(RATIO, 0, 1), WAFER},
    {1101, "seed", "1", "Chooses which cores those are",
     AT(defects.seed), NUMBER(COUNT, 0, 0x1p53), WAFER},
    {1102, "dead", "", "More dead cores, each a column and a row from 0, as in `3,0 17,200`",
     AT(defects.dead), FIELD_CORES, WAFER},
};
static const TargetField io_fields[] = {
    {1200, "bandwidth", REQUIRED, "Between the host and the mesh's edge, shared by both directions",
     AT(io.bytes_per_second), NUMBER(BANDWIDTH, 1e3, 1e17), WAFER},
};
static const TargetField tier_fields[] = {
    {1500, "name", REQUIRED, "A memory beside the mesh from which constants are streamed, such as `hbm`",
     MEMBER(TargetTier, name), WORD(NULL), WAFER},
    {1501, "size", REQUIRED, "What it holds",
     MEMBER(TargetTier, size_bytes), NUMBER(SIZE, KIB, 65536 * GIB), WAFER},
    {1502, "bandwidth", REQUIRED, "The sustained rate from it to the mesh's edge",
     MEMBER(TargetTier, bytes_per_second), NUMBER(BANDWIDTH, 1e3, 1e17), WAFER},
    {1503, "latency", "100 ns", "From a request to its first byte",
     MEMBER(TargetTier, latency_seconds), NUMBER(TIME, 0, 0.1), WAFER},
    {1504, "energy", "40 pJ/B", "For each byte that it delivers",
     MEMBER(TargetTier, joules_per_byte), PER_BYTE, WAFER},
};
#define LINK_FIELDS(first, level, bandwidth, latency, gap, energy) \
    {(first) + 2, "wrap", "1", "The least length of a ring or of a torus's side whose ends are joined", \
     AT(level.wrap), NUMBER(COUNT, 1, 2 * MAX_CHIPS)}, \
    {(first) + 3, "bandwidth", bandwidth, "The peak of one link, or of a chip's port to a switch, each way", \
     AT(level.bytes_per_second), NUMBER(BANDWIDTH, 1e3, 1e17)}, \
    {(first) + 4, "sustained", "0.85", "The fraction of that which data reaches", \
     AT(level.sustained), NUMBER(RATIO, 0.001, 1)}, \
    {(first) + 5, "pair", "1", "The fraction of that which one message reaches alone", \
     AT(level.pair), NUMBER(RATIO, 0.001, 1)}, \
    {(first) + 6, "latency", latency, "Of each hop", \
     AT(level.latency_seconds), NUMBER(TIME, 0, 0.1)}, \
    {(first) + 7, "gap", gap, "What a chip takes to start a message, one after another", \
     AT(level.gap_seconds), NUMBER(TIME, 0, 0.1)}, \
    {(first) + 8, "handshake", "0 s", "What a message waits before it may go at the sustained rate", \
     AT(level.handshake_seconds), NUMBER(TIME, 0, 0.1)}, \
    {(first) + 9, "eager", "0.5", "The fraction of that rate at which one goes without a handshake", \
     AT(level.eager), NUMBER(RATIO, 0.001, 1)}, \
    {(first) + 10, "energy", energy, "For each byte and hop", \
     AT(level.joules_per_byte), PER_BYTE},
static const TargetField links_fields[] = {
    {2200, "topology", "switch", "What [joins the chips](links.md#descriptions) of a node; `full` has a link for each pair, of at most 64 chips",
     AT(links.topology), CHOICE(node_links)},
    {2201, "chips", "8", "The most chips in a node",
     AT(node_chips), NUMBER(COUNT, 1, MAX_CHIPS)},
    LINK_FIELDS(2200, links, "100 GB/s", "1 us", "0.5 us", "80 pJ/B")
};
static const TargetField network_fields[] = {
    {2300, "topology", "switch", "What joins the nodes; every chip has links of its own to it",
     AT(network.topology), CHOICE(networks)},
    LINK_FIELDS(2300, network, "25 GB/s", "5 us", "1 us", "320 pJ/B")
};
static const TargetField energy_fields[] = {
    {1600, "scale", "1", "Multiplies all that is spent on the chip, as for another process or voltage; not `dram`, `io` or a tier",
     AT(energy.scale), NUMBER(RATIO, 0.001, 1000)},
    {1601, "instruction", "10 pJ", "Fetching and issuing one instruction, for a core or a warp",
     AT(energy.instruction), PER_EVENT},
    {1609, "registers", "0.3 pJ/B", "A byte read from or written to the lanes' registers",
     AT(energy.registers), PER_BYTE, SIMT},
    {1602, "accumulator", "1.1 pJ/B", "A byte read from or written to the accumulators",
     AT(energy.accumulator), PER_BYTE, SYSTOLIC},
    {1603, "scratchpad", "1.75 pJ/B", "A byte read from or written to a core's memory",
     AT(energy.scratchpad), PER_BYTE, SYSTOLIC},
    {1603, "scratchpad", "1.1 pJ/B", "A byte read from or written to a core's memory",
     AT(energy.scratchpad), PER_BYTE, NOT_SYSTOLIC},
    {1604, "sram", "6 pJ/B", "A byte between a core and `sram`",
     AT(energy.sram), PER_BYTE, SYSTOLIC},
    {1605, "cache", "6 pJ/B", "A byte through a core's port",
     AT(energy.cache), PER_BYTE, SIMT},
    {1606, "dram", "40 pJ/B", "A byte to or from DRAM; about 160 pJ/B for DDR",
     AT(energy.dram), PER_BYTE, NOT_WAFER},
    {1607, "mesh", "0.8 pJ/B", "A byte across one link of the mesh",
     AT(energy.mesh), PER_BYTE, WAFER},
    {1608, "io", "80 pJ/B", "A byte to or from the host",
     AT(energy.io), PER_BYTE, WAFER},
};
static const TargetField mac_fields[] = {
    {1700, "i8", "0.1 pJ", "A multiply-add of integers of up to 8 bits", AT(energy.macs[PRICED_I8]), PER_EVENT},
    {1701, "i16", "0.4 pJ", "The same of 16 bits", AT(energy.macs[PRICED_I16]), PER_EVENT},
    {1702, "i32", "1.5 pJ", "The same of 32 bits", AT(energy.macs[PRICED_I32]), PER_EVENT},
    {1703, "i64", "6 pJ", "The same of 64 bits", AT(energy.macs[PRICED_I64]), PER_EVENT},
    {1704, "f4", "0.15 pJ", "A multiply-add in `mxfp4` or `nvfp4`", AT(energy.macs[PRICED_F4]), PER_EVENT},
    {1705, "f8", "0.3 pJ", "The same in `f8` or `mxfp8`", AT(energy.macs[PRICED_F8]), PER_EVENT},
    {1706, "bf16", "0.59 pJ", "The same in bf16", AT(energy.macs[PRICED_BF16]), PER_EVENT},
    {1707, "f16", "0.72 pJ", "The same in f16", AT(energy.macs[PRICED_F16]), PER_EVENT},
    {1708, "tf32", "0.8 pJ", "The same in tf32", AT(energy.macs[PRICED_TF32]), PER_EVENT},
    {1709, "f32", "1.69 pJ", "The same in f32", AT(energy.macs[PRICED_F32]), PER_EVENT},
    {1710, "f64", "6.5 pJ", "The same in f64", AT(energy.macs[PRICED_F64]), PER_EVENT},
};
static const TargetField operation_fields[] = {
    {1800, "i8", "0.04 pJ", "Any other operation of a lane, on integers of up to 8 bits", AT(energy.operations[PRICED_I8]), PER_EVENT},
    {1801, "i16", "0.08 pJ", "The same on 16 bits", AT(energy.operations[PRICED_I16]), PER_EVENT},
    {1802, "i32", "0.2 pJ", "The same on 32 bits", AT(energy.operations[PRICED_I32]), PER_EVENT},
    {1803, "i64", "0.5 pJ", "The same on 64 bits", AT(energy.operations[PRICED_I64]), PER_EVENT},
    {1804, "bf16", "0.16 pJ", "The same on bf16 and narrower floats", AT(energy.operations[PRICED_BF16]), PER_EVENT},
    {1805, "f16", "0.25 pJ", "The same on f16", AT(energy.operations[PRICED_F16]), PER_EVENT},
    {1806, "f32", "0.85 pJ", "The same on f32", AT(energy.operations[PRICED_F32]), PER_EVENT},
    {1807, "f64", "3.2 pJ", "The same on f64", AT(energy.operations[PRICED_F64]), PER_EVENT},
};
static const TargetField power_fields[] = {
    {1900, "static", "0 W", "What the chip and its memories draw while nothing happens",
     AT(power.static_watts), NUMBER(POWER, 0, 1e6)},
    {1901, "cap", "0 W", "The mean power above which [the clock is lowered](energy.md#the-power-cap); with 0 there is none",
     AT(power.cap_watts), NUMBER(POWER, 0, 1e6)},
};
static const TargetField process_fields[] = {
    {2000, "node", "7 nm", "For the [area estimate](energy.md#area) alone",
     AT(process.node_metres), NUMBER(LENGTH, 1e-9, 1e-6)},
};
static const TargetField validation_fields[] = {
    {2100, "points", "0", "Measurements of the real chip that [the fit](validation.md) did not see; `extends`, `--set` and a printed copy reset it",
     AT(validation.points), NUMBER(COUNT, 0, 1e9)},
    {2101, "error", "0", "The mean relative error of the time on those, as a fraction",
     AT(validation.error), NUMBER(RATIO, 0, 100)},
};
// clang-format on

#define FIELDS(list) (list), COUNT_OF(list)

static const TargetElement elements[] = {
    {"target", FIELDS(root_fields)},
    {"clock", FIELDS(clock_fields)},
    {"cores", FIELDS(cores_fields)},
    {"mesh", FIELDS(mesh_fields)},
    {"matrix", FIELDS(matrix_fields)},
    {"matrix.format", FIELDS(format_fields), TARGET_MAX_FORMATS, offsetof(Target, matrix.formats),
     sizeof(TargetFormat), offsetof(Target, matrix.format_count)},
    {"vector", FIELDS(vector_fields)},
    {"arithmetic", FIELDS(arithmetic_fields)},
    {"accumulator", FIELDS(accumulator_fields)},
    {"scratchpad", FIELDS(scratchpad_fields)},
    {"cache", FIELDS(cache_fields)},
    {"sram", FIELDS(sram_fields)},
    {"dram", FIELDS(dram_fields)},
    {"defects", FIELDS(defects_fields)},
    {"io", FIELDS(io_fields)},
    {"io.tier", FIELDS(tier_fields), TARGET_MAX_TIERS, offsetof(Target, io.tiers),
     sizeof(TargetTier), offsetof(Target, io.tier_count)},
    {"links", FIELDS(links_fields)},
    {"network", FIELDS(network_fields)},
    {"energy", FIELDS(energy_fields)},
    {"energy.mac", FIELDS(mac_fields)},
    {"energy.operation", FIELDS(operation_fields)},
    {"power", FIELDS(power_fields)},
    {"process", FIELDS(process_fields)},
    {"validation", FIELDS(validation_fields)},
};

_Static_assert(sizeof(Family) == sizeof(int) && sizeof(Dataflow) == sizeof(int) &&
                   sizeof(Preload) == sizeof(int) && sizeof(MeshSync) == sizeof(int) &&
                   sizeof(Floats) == sizeof(int) && sizeof(Overflow) == sizeof(int) &&
                   sizeof(Rounding) == sizeof(int) && sizeof(MeshTopology) == sizeof(int) &&
                   sizeof(LinkTopology) == sizeof(int),
               "a choice is read and written as an int");

const TargetElement *schema_element(int index)
{
    return index < COUNT_OF(elements) ? &elements[index] : NULL;
}

const char *const *target_format_names(void)
{
    return formats;
}

const char *target_family_name(Family family)
{
    return families[family - 1];
}

void field_print_families(Text *text, const TargetField *field)
{
    for (int i = 0, listed = 0; families[i]; i++)
        if (field->families >> (i + 1) & 1)
            text_format(text, "%s%s", listed++ ? " and " : "", families[i]);
}
