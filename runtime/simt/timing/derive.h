/* Gives results their terms, and sets the conditions under which those hold. Each function looks at
 * the block's next instruction, before that runs. */
#ifndef KILN_RUNTIME_SIMT_TIMING_DERIVE_H
#define KILN_RUNTIME_SIMT_TIMING_DERIVE_H

#include "runtime/simt/timing/values.h"

/* Two values within this can be subtracted. */
#define TAME ((int64_t)1 << 61)

/* For u.*, and for `for` and `if.lt`, which must go the same way in every block of the kind. */
void derive_uniform(Values *values);

/* For an instruction with a result in lanes, which have been chosen. False if the result is wholly
 * unknown, so that there is no need to compute it. */
bool derive_lanes(Values *values);

#endif
