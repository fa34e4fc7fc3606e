/* Functions in fixed point, by lookup tables. */
#ifndef KILN_PASSES_FIXED_TABLES_H
#define KILN_PASSES_FIXED_TABLES_H

#include "passes/fixed/number.h"

enum { TABLE_SEGMENTS = 512, TABLE_POINTS = TABLE_SEGMENTS + 1 };

typedef struct {
    /* Replaces each of TABLE_POINTS arguments by its result. */
    void (*apply)(const void *context, double *values);
    const void *context;
    bool is_copied; /* to the scratchpad first, so that lookups need no DRAM */
} TableFunction;

/* An 8-bit number has an entry for each value. Any other is interpolated between entries of 16
 * bits, over twice its interval but for the ends at which the function is flat. */
Fixed fixed_look_up(FixedBuilder *f, Fixed x, TableFunction function);

/* The step of the scores of a softmax, and the least that a masked one counts as. */
#define FIXED_LOGIT_STEP 0x1p-16
#define FIXED_LEAST_LOGIT (-0x1p13)

Fixed fixed_softmax(FixedBuilder *f, Fixed x, uint32_t axes, bool copies_table);
/* Accurate at any magnitude, since the table is that of the mantissa. */
Fixed fixed_log(FixedBuilder *f, Fixed x, bool copies_table);
/* A function with a period of 2 pi. The table is that of the phase. */
Fixed fixed_periodic(FixedBuilder *f, Fixed x, ScalarOp op, bool copies_table);
/* As exp(exponent * log |x|), with the sign of x if the exponent is odd. */
Fixed fixed_negative_power(FixedBuilder *f, Fixed x, double exponent, Interval result,
                           bool copies_table);

#endif
