/* Compiles a graph and compares every stage with the interpreter's result for the graph as it was.
 */
#ifndef KILN_TESTS_COMPILER_TRIAL_H
#define KILN_TESTS_COMPILER_TRIAL_H

#include "compiler/compile.h"
#include "ir/builder.h"
#include "runtime/timing.h"
#include "tests/unit/testing.h"

/* A shipped machine with these settings, which end in NULL. */
Target trial_target(const char *name, const char *const *settings);

IrBuilder trial_builder(Error *error);
/* A constant of seeded values: multiples of 1/4 from -2 to 2, or of 1 from -8 to 8. */
IrValue trial_constant(IrBuilder *b, DType dtype, Shape shape, uint64_t *seed);

/* Takes over the builder's graph, and says whether roundings alone, at every step, could move its
 * float results out of the tolerance. They do where it subtracts values that are nearly equal. */
bool trial_magnifies_roundings(IrBuilder *b, uint64_t seed);

/* Takes over the builder's graph, and gives it seeded inputs like those constants. After each pass
 * the IR must verify, print and parse back unchanged, and interpret to the same values; then the
 * program must give them under --check, and the same bits on two threads. Returns what the timing
 * engine counts. */
TimingCounts trial_run(IrBuilder *b, const Target *target, int level, uint64_t seed);

#endif
