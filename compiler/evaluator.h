/* Runs a graph many times over, on the host's kernels. Like those it gives the same bits
 * everywhere, so that what calibration finds is the same too. */
#ifndef KILN_COMPILER_EVALUATOR_H
#define KILN_COMPILER_EVALUATOR_H

#include "ir/interpreter.h"
#include "runtime/host/host.h"

/* Hooks that compute on `host`, and observe nothing. */
IrHooks evaluator_hooks(Host *host);

/* A copy of a graph that borrows its constants, and has the same numbers for its values. */
IrGraph *evaluator_copy(const IrGraph *graph, Error *error);
/* Evaluates the recipes of the constants now, and not on each run. */
bool evaluator_settle_constants(IrGraph *graph, Error *error);

#endif
