/* The timing engine: simulated cycles and traffic, from a program's instructions alone. It touches
 * no tensor data, so the constants need not be held. */
#ifndef KILN_RUNTIME_TIMING_H
#define KILN_RUNTIME_TIMING_H

#include "targets/program.h"

typedef struct {
    int64_t cycles;
    int64_t macs; /* useful multiply-adds, on any unit */
    int64_t macs_by_type[DTYPE_LIMIT];
    int64_t dram_bytes;
    int64_t matrix_busy_cycles; /* with preload, fill and drain */
    int64_t vector_busy_cycles;
    int64_t dram_busy_cycles;
    int64_t instructions; /* issued */
    double peak_cycles;   /* that the multiply-adds would take at the dense peak for their format */
} TimingCounts;

typedef struct {
    TimingCounts total;
    TimingCounts *kernels; /* one for each kernel of the program */
    double seconds;
    double mfu; /* useful multiply-adds over the dense peak for their format */
    ARRAY(const char *) assumptions;
} Timing;

/* Times one run of an entry of a validated program, from cold. The results live in `arena`.
 * `max_steps` is as in MachineOptions. */
bool timing_simulate(const Program *program, const ProgramEntry *entry, int64_t max_steps,
                     Arena *arena, Timing *timing, Error *error);

#endif
