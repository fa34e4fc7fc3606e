/* Finds the values whose last bit may decide much more than the last bit of a result. */
#ifndef KILN_PASSES_SENSITIVITY_H
#define KILN_PASSES_SENSITIVITY_H

#include "passes/rewrite.h"

/* Takes a zeroed flag for each value. */
void sensitivity_find(const IrGraph *graph, bool *is_sensitive);

/* Applies rules that change rounding, once, to the f32 and f64 nodes that are neither constant nor
 * sensitive. */
bool sensitivity_rewrite(IrGraph *graph, const Rule *rules, int rule_count, Error *error);

#endif
