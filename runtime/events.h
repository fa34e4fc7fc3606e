/* What an instruction on tiles does that costs energy, apart from its multiply-adds and its traffic
 * off the core. docs/timing.md states the rules. */
#ifndef KILN_RUNTIME_EVENTS_H
#define KILN_RUNTIME_EVENTS_H

#include "runtime/timing.h"

/* An instruction with its registers read. */
typedef struct {
    const IsaInstruction *instruction;
    const Shape *shape;
    const int64_t *const *strides; /* of each tensor among its operands, the result first */
    bool accumulate;               /* of a product or a reduction */
} EventNest;

/* A product's size in each role. */
static inline void events_measure(const EventNest *nest, int64_t *sizes)
{
    factors_measure(nest->shape, nest->instruction->extras, nest->strides, nest->accumulate, sizes);
}

/* How often a product goes over each factor with its extras, and how often it writes each sum. */
typedef struct {
    double factors[2], sums;
} EventPasses;

/* Elements that are read or written. Only the scratchpad and the accumulators count. */
void events_touch(EventCounts *events, Space space, DType dtype, double elements);

/* A `vec.*` instruction that `cores` cores each do. Any opcode but those of targets/vector_rows.h
 * counts as a map. */
void events_count_vector(EventCounts *events, const Target *target, const EventNest *nest,
                         double cores);
/* The same for a product on a matrix unit. */
void events_count_matrix(EventCounts *events, const Target *target, const EventNest *nest,
                         EventPasses passes, double cores);

#endif
