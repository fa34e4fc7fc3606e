/* Cuts a box of cores into the largest boxes in which an instruction's operands are regular. */
#ifndef KILN_RUNTIME_WAFER_CUTS_H
#define KILN_RUNTIME_WAFER_CUTS_H

#include "runtime/wafer/registers.h"

typedef struct {
    const CoreRegisters *registers;
    CoreBox whole; /* not empty */
    bool *marks;   /* one for each term of a value, set where a box begins */
    uint32_t dims; /* along which some operand differs; only their marks mean anything */
} Cuts;

/* These return the dimensions along which the value differs. In each box it is then the same
 * throughout; or the same once it is clamped to 0 and `most`; or moves in equal steps, which are
 * multiples of `unit`. */
uint32_t cuts_make_constant(Cuts *cuts, CoreValue value);
uint32_t cuts_make_clamped(Cuts *cuts, CoreValue value, CoreValue most);
uint32_t cuts_make_even(Cuts *cuts, CoreValue value, int64_t unit, bool *is_even_throughout);

/* The boxes, in row-major order. */
CoreBox cuts_first(const Cuts *cuts);
bool cuts_next(const Cuts *cuts, CoreBox *box);

/* A value at a box's first core, and its step along each dimension in multiples of `unit`. */
typedef struct {
    int64_t first, steps[GRID_RANK];
} Ramp;

Ramp cuts_ramp(const Cuts *cuts, CoreValue value, const CoreBox *box, int64_t unit);

static inline int64_t ramp_offset(const Ramp *ramp, const CoreBox *box, const int *coordinates)
{
    uint64_t offset = 0;
    for (int d = 0; d < GRID_RANK; d++)
        offset += (uint64_t)ramp->steps[d] * (uint64_t)(coordinates[d] - box->low[d]);
    return (int64_t)offset;
}

#endif
