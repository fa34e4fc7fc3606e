/* Times SIMT programs written in assembly, on a machine with round figures. */
#ifndef KILN_TESTS_RUNTIME_TIMED_H
#define KILN_TESTS_RUNTIME_TIMED_H

#include "runtime/timing.h"
#include "tests/unit/testing.h"

/* The machine is `simt`, but with two cores and a launch of 100 cycles. A core's lanes take a cycle
 * for a warp, its port a cycle for a sector, and DRAM two sectors a cycle. The latency is 20 cycles
 * for shared memory, 50 for the L2 and 100 for DRAM. `code` may start with `.set` lines. */
bool try_timing(const char *code, int64_t max_steps, Arena *arena, Timing *timing, Error *error);
/* It must succeed. */
TimingCounts counts_of(const char *code);

#endif
