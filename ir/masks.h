/* The numbers with which models hide elements from a softmax. */
#ifndef KILN_IR_MASKS_H
#define KILN_IR_MASKS_H

#include <math.h>
#include <stdbool.h>

/* No number of this size is meant as data. */
#define IR_MASK_SIZE 1e30

/* Besides the largest floats, models mask with numbers such as -1e9. Those are told from data by
 * how far they are from the highest element of their tensor. */
static inline bool ir_is_mask_fill(double x, double highest)
{
    return x <= -IR_MASK_SIZE || (x <= -1e8 && fabs(highest) < x * -0x1p-12);
}

#endif
