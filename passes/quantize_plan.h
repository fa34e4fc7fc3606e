/* Decides which activations are quantized for a scaled precision, and how.
 *
 * Quantizing commutes with the ops that only carry elements: views, concats and max pools. So the
 * values that those connect share one grid, and are quantized where they are computed. */
#ifndef KILN_PASSES_QUANTIZE_PLAN_H
#define KILN_PASSES_QUANTIZE_PLAN_H

#include "passes/quantize_grid.h"

typedef struct {
    bool is_product;   /* one of those that are quantized */
    bool is_per_token; /* its first operand has a scale for each row, found as it runs */
    bool may_overflow; /* so its operands get no more bits than its sums leave room for */
    const Grid *operands[2];
    const ValueRange *input; /* that of the first, if its channels are known */

    bool is_exact;    /* its other readers must not get it from the quantized form */
    bool is_carrier;  /* its op may as well work on quantized elements */
    const Grid *grid; /* NULL unless it is to be quantized */
} QuantizedValue;

/* The inputs that hold a carrier's elements. */
static inline int quantize_carried_count(const IrNode *node)
{
    return node->op == IR_CONCAT ? node->input_count : 1;
}

/* One for each value, in `arena`; or NULL. The graph has no dead values. */
QuantizedValue *quantize_plan(const IrGraph *graph, Precision precision, const PassContext *context,
                              Arena *arena, Error *error);

#endif
