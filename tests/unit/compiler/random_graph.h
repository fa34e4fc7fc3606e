/* Seeded random graphs of every op and type, and machines to run them on. */
#ifndef KILN_TESTS_COMPILER_RANDOM_GRAPH_H
#define KILN_TESTS_COMPILER_RANDOM_GRAPH_H

#include "tests/unit/compiler/trial.h"

enum { RANDOM_STEP_CLASSES = 64, RANDOM_ANY_SIZE = 64 };

/* All but the seed are ways to make the seed's graph smaller. */
typedef struct {
    uint64_t seed;
    int64_t largest_size; /* of the dimensions that are made up */
    uint64_t skipped;     /* each step falls in a class, which has a bit here */
    bool has_one_output;
} RandomCase;

static inline int64_t random_below(uint64_t *seed, int64_t limit)
{
    return limit > 0 ? (int64_t)(random_next(seed) % (uint64_t)limit) : 0;
}

IrBuilder random_graph(const RandomCase *plan, Error *error);
Target random_target(Family family, uint64_t *seed);

/* A constant of some narrow type, perhaps with scales and zero points in blocks along `axis`. */
IrScaled random_narrow_operand(IrBuilder *b, Shape shape, int axis, uint64_t *seed);

#endif
