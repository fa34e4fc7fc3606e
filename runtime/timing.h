/* The timing engine: simulated cycles and traffic, from a program's instructions alone. It touches
 * no tensor data, so the constants need not be held. */
#ifndef KILN_RUNTIME_TIMING_H
#define KILN_RUNTIME_TIMING_H

#include "runtime/steps.h"
#include "targets/core_list.h"
#include "targets/format.h"
#include "targets/program.h"
#include "targets/simt_isa.h"
#include "targets/simt_occupancy.h"

/* No count reaches this, so a few can be added without overflow. */
#define TIMING_LIMIT ((int64_t)1 << 60)

/* What time goes to. A SIMT machine has those up to the launch, and each of its cores has its own
 * of those before DRAM. */
// clang-format off
#define BOUNDS(X) \
    X(ISSUE, "issue") X(VECTOR, "vector") X(MATRIX, "matrix") X(SHARED, "shared") X(L2, "l2") \
    X(DRAM, "dram") X(LATENCY, "latency") X(LAUNCH, "launch") \
    X(SRAM, "sram") X(DMA, "dma") X(MESH, "mesh") X(IO, "io") X(SYNC, "sync") \
    X(IMBALANCE, "imbalance") X(INTERCONNECT, "interconnect")
// clang-format on

#define AS_ENUM(id, name) BOUND_##id,
typedef enum { BOUNDS(AS_ENUM) BOUND_COUNT, CORE_UNIT_COUNT = BOUND_DRAM } Bound;
#undef AS_ENUM

extern const char *const bound_names[BOUND_COUNT];

typedef struct {
    int64_t cycles;
    int64_t grid[SIMT_GRID_RANK];
    BlockNeeds needs;
    Occupancy occupancy;
} TimedLaunch;

/* The counts that only SIMT machines have. */
typedef struct {
    int64_t launches, blocks, waves;
    int64_t bound_cycles[BOUND_COUNT]; /* they add up to the cycles */
    int64_t issue_busy_cycles, shared_busy_cycles, l2_busy_cycles;
    int64_t bank_conflict_cycles;   /* a part of the shared memory's */
    int64_t l2_bytes, wanted_bytes; /* between the cores and the L2, and what lanes asked for */
    int64_t l2_read_bytes, dram_read_bytes;
    TimedLaunch longest;
} GridCounts;

/* A place outside the mesh is the host. */
typedef struct {
    CorePlace from, to;
    int64_t cycles; /* for which one input holds it */
} MeshLink;

/* The counts that only wafers have. A kernel's are those of the programs that start in it. */
typedef struct {
    int64_t cores;
    CorePlace first, last; /* the corners of the least rectangle around them */
    CorePlace fullest_core;
    int64_t fullest_bytes;
    MeshLink busiest;
    int64_t link_bytes; /* each byte once for every link that it crosses */
    int64_t io_bytes, io_busy_cycles;
    double lane_cycles, matrix_cycles; /* of all cores together */
    /* Between successive inputs. For a kernel it is the least that its own work allows. */
    int64_t interval_cycles;
} MeshCounts;

/* What costs energy and is not among the other counts. Each is a sum over all cores. */
typedef struct {
    /* By format, padding included. The ledger adds `macs_by_type`, so a family gives only the
     * difference, such as the half that a sparse product skips. */
    double macs[FORMAT_LIMIT];
    double operations[DTYPE_LIMIT]; /* the lanes' others; a slow one counts `vector.slow` times */
    double instructions;            /* wafer: each counts for every core that runs it */
    double register_bytes, accumulator_bytes, scratchpad_bytes; /* read and written */
    double tier_bytes[TARGET_MAX_TIERS];                        /* which `io_bytes` leaves out */
    double sent_bytes, sent_joules; /* to other chips; the energy is that of their whole routes */
} EventCounts;

/* Where there are several cores, a core's unit is busy for the mean of their cycles. */
typedef struct {
    int64_t cycles;
    int64_t macs;                       /* useful multiply-adds, on any unit */
    int64_t macs_by_type[FORMAT_LIMIT]; /* by format */
    int64_t dram_bytes;
    int64_t matrix_busy_cycles; /* with preload, fill and drain */
    int64_t vector_busy_cycles;
    int64_t dram_busy_cycles;
    int64_t sram_bytes, sram_busy_cycles;
    int64_t instructions; /* issued */
    double peak_cycles;   /* that the multiply-adds would take at the dense peak for their format */
    GridCounts grid;
    MeshCounts mesh;
    EventCounts events;
} TimingCounts;

void timing_add_counts(TimingCounts *sum, const TimingCounts *counts);
void timing_add_macs(TimingCounts *counts, const Target *target, int format, int64_t macs,
                     bool on_matrix_unit);

/* From one run to the next, when they are repeated without end. Only on a mesh do they overlap. */
static inline int64_t timing_interval_cycles(const TimingCounts *total)
{
    return total->mesh.cores ? total->mesh.interval_cycles : total->cycles;
}

/* Of all the chips that run a program together. */
typedef struct {
    int kinds;      /* of chip, each of which was timed once */
    int shown_chip; /* the last to finish, which the other counts are of */
    double macs, dram_bytes, joules;
    double messages, sent_bytes;
    double link_bytes; /* each byte once for every hop */
    int64_t busiest_link_cycles;
    int64_t interval_cycles; /* between the inputs of a pipeline that has no state; otherwise 0 */
} SystemCounts;

typedef struct {
    TimingCounts total;
    TimingCounts *kernels; /* one for each kernel of the program */
    double seconds;
    double mfu;             /* useful multiply-adds over the dense peak for their format */
    const int64_t *lengths; /* that it was timed at */
    ARRAY(const char *) assumptions;
    SystemCounts system; /* zero on one chip */
} Timing;

/* Times one run of an entry of a validated program, from cold. The results live in `arena`. */
bool timing_simulate(const Program *program, const ProgramEntry *entry, RunLimits limits,
                     Arena *arena, Timing *timing, Error *error);

typedef struct Recording Recording;

/* Starts zeroed, for a run like the one above. */
typedef struct {
    RunLimits limits;
    const Text *flags; /* the machine_flags of a real run, whose branches and turns it follows */
    Recording *recording;
    /* Of SIMT launches, or of the stretches between a wafer's branches, which are slow to time; 0
     * for no limit. */
    int64_t max_launches;
    const int64_t *lengths; /* as lengths_complete takes them; NULL if none is given */
} TimingRequest;

bool timing_run(const Program *program, const ProgramEntry *entry, TimingRequest request,
                Arena *arena, Timing *timing, Error *error);

#endif
