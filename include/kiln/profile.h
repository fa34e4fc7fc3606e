/* The cycles, traffic and energy of a program. Every figure is simulated from its instructions. */
#ifndef KILN_PROFILE_H
#define KILN_PROFILE_H

#include <kiln/runtime.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

typedef struct kiln_profile kiln_profile;

typedef enum {
    KILN_CYCLES = 0,
    KILN_MACS = 1, /* useful multiply-adds, without the array's padding */
    KILN_DRAM_BYTES = 2,
    KILN_MATRIX_BUSY_CYCLES = 3, /* with preload, fill and drain */
    KILN_VECTOR_BUSY_CYCLES = 4,
    KILN_DRAM_BUSY_CYCLES = 5,
    KILN_INSTRUCTIONS = 6,
    /* Only SIMT machines have these. There, and on a wafer, a core's unit is busy for the mean over
     * all cores. */
    KILN_LAUNCHES = 7,
    KILN_LAUNCH_CYCLES = 8,
    KILN_BLOCKS = 9,
    KILN_WAVES = 10,
    KILN_ISSUE_BUSY_CYCLES = 11,
    KILN_SHARED_BUSY_CYCLES = 12,
    KILN_BANK_CONFLICT_CYCLES = 13, /* a part of those */
    KILN_L2_BUSY_CYCLES = 14,
    KILN_L2_BYTES = 15, /* between the cores and the L2 */
    /* Only wafers have these. */
    KILN_CORES = 16,
    /* Between successive inputs in the steady state. A kernel's is the time for which one input
     * keeps its cores busy. */
    KILN_INTERVAL_CYCLES = 17,
    KILN_MESH_BYTES = 18, /* each byte once for every link that it crosses */
    KILN_IO_BYTES = 19,   /* to and from the host, without what is loaded beforehand */
    KILN_IO_BUSY_CYCLES = 20,
    /* Only systolic machines have these, for the memory that their cores share. */
    KILN_SRAM_BYTES = 21,
    KILN_SRAM_BUSY_CYCLES = 22,
    /* Every family has the rest. A kernel works from its start to its end, which are 0 if it never
     * runs. It is charged the KILN_CYCLES by which it ends later than those before it, so these add
     * up to the total; the rest of its time overlaps theirs. */
    KILN_START_CYCLE = 23,
    KILN_END_CYCLE = 24,
    KILN_OVERLAP_CYCLES = 25,
    KILN_ACTIVE_CYCLES = 26, /* the greatest of its cycles and its busy cycles */
    KILN_OPERATIONS = 27,    /* two for each multiply-add, and the lanes' others */
    KILN_COUNTER_LIMIT = 0x7fffffff
} kiln_counter;

/* In place of a kernel's index. */
#define KILN_WHOLE_ENTRY (-1)
#define KILN_OUTSIDE_KERNELS (-2) /* the code that lies in none */

/* The program must outlive the profile. */
kiln_error *kiln_profile_create(const kiln_program *program, const char *entry,
                                const kiln_run_options *options, kiln_profile **profile);
/* The same for the machine's last run, whose lengths, branches and turns of loops it follows. */
kiln_error *kiln_profile_last_run(const kiln_machine *machine, kiln_profile **profile);
void kiln_profile_destroy(kiln_profile *profile);

int64_t kiln_profile_counter(const kiln_profile *profile, int kernel, kiln_counter counter);
/* The multiply-adds whose operands have a format: the name of a type, or "f8", "mxfp8", "mxfp4" or
 * "nvfp4". */
int64_t kiln_profile_macs_of_format(const kiln_profile *profile, int kernel, const char *format);
/* The formats that have any; NULL past the last. Puts how many in `macs` unless that is NULL. */
const char *kiln_profile_format(const kiln_profile *profile, int kernel, int index, int64_t *macs);
double kiln_profile_seconds(const kiln_profile *profile);
/* Useful multiply-adds over the dense peak for their format. */
double kiln_profile_mfu(const kiln_profile *profile);
/* That of the cycles. It is below the target's where the power cap has lowered it. */
double kiln_profile_clock_hz(const kiln_profile *profile);
double kiln_profile_joules(const kiln_profile *profile, int kernel);
/* What those went to, the most at index 0: "macs", "operations", "instructions", "registers",
 * "accumulator", "scratchpad", "sram", "cache", "mesh", "dram", "io", "interconnect" or "static".
 * Puts how many in `joules` unless that is NULL. */
const char *kiln_profile_energy_part(const kiln_profile *profile, int kernel, int index,
                                     double *joules);
/* What the cycles went to, the most at index 0: "matrix", "vector", "issue", "dram", "sram", "dma",
 * "shared", "l2", "mesh", "io", "interconnect", "latency", "launch", "sync" or "imbalance", which
 * never comes first beside another. Puts how many in `cycles` unless that is NULL. */
const char *kiln_profile_bound(const kiln_profile *profile, int kernel, int index, int64_t *cycles);
const char *kiln_profile_assumption(const kiln_profile *profile, int index);

int kiln_profile_kernel_count(const kiln_profile *profile);
const char *kiln_profile_kernel_name(const kiln_profile *profile, int kernel);
/* The model's nodes that a kernel computes. */
const char *kiln_profile_kernel_node(const kiln_profile *profile, int kernel, int index);

/* Of all the chips that run a program together. Every other figure is of the last chip to finish,
 * or of one in each stage of a pipeline. */
typedef struct {
    double macs, dram_bytes, joules;
    double messages, sent_bytes; /* between chips */
} kiln_system;

/* Returns zero for a program that has one chip. */
int kiln_profile_system(const kiln_profile *profile, kiln_system *system);

/* These are for SIMT machines. Like the counters, they also take KILN_WHOLE_ENTRY. */

typedef struct {
    int64_t grid[3];
    int64_t threads, registers, shared_bytes; /* of a block, of a thread, of a block */
    int64_t blocks_per_core;
    double occupancy;            /* the share of a core's warps that those blocks fill */
    const char *occupancy_limit; /* "blocks", "warps", "registers" or "shared" */
} kiln_launch;

/* Describes the longest launch, or returns zero if there is none. */
int kiln_profile_launch(const kiln_profile *profile, int kernel, kiln_launch *launch);
/* The share of KILN_L2_BYTES that lanes asked for; NaN if there are none. */
double kiln_profile_coalescing(const kiln_profile *profile, int kernel);
/* The share of the bytes read from the L2 that did not come from DRAM; NaN if none were read. */
double kiln_profile_l2_hit_rate(const kiln_profile *profile, int kernel);

/* These are for wafers. A place is a column and a row of the logical mesh. */

typedef struct {
    int64_t x, y, width, height;            /* the least rectangle around the cores */
    int64_t fullest_core[2], fullest_bytes; /* its code included */
    /* The link that one input holds for longest, if any. An end outside the mesh is the host.
     * Both ends are the same core where it joins an all-to-all exchange. */
    int64_t link_from[2], link_to[2], link_cycles;
    double lane_use;   /* the share of KILN_INTERVAL_CYCLES for which those cores' lanes work */
    double matrix_use; /* the same for their matrix units */
} kiln_placement;

/* Takes KILN_WHOLE_ENTRY too. Returns zero if there are no cores to describe. */
int kiln_profile_placement(const kiln_profile *profile, int kernel, kiln_placement *placement);
/* The name of a tier, in the order of the description; NULL past the last. Puts the bytes that it
 * delivers in `bytes` unless that is NULL. */
const char *kiln_profile_tier(const kiln_profile *profile, int kernel, int index, int64_t *bytes);
/* Inputs a second in the steady state. On other machines, one input runs at a time. */
double kiln_profile_throughput(const kiln_profile *profile);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
