/* The systolic family's part of passes/estimate.h. */
#include <math.h>

#include "passes/estimate.h"
#include "passes/residents.h"
#include "passes/systolic/systolic.h"
#include "targets/systolic_cost.h"

double systolic_product_cycles(const Target *target, const TargetFormat *format,
                               const int64_t *sizes)
{
    const int64_t swapped[] = {sizes[ROLE_BATCH], sizes[ROLE_N], sizes[ROLE_M], sizes[ROLE_K]};
    return fmin(systolic_matrix_cycles(target, format, sizes).occupied,
                systolic_matrix_cycles(target, format, swapped).occupied);
}

/* The last results have to cross the array. */
static double drain_cycles(const Target *target)
{
    return (double)(2 * target->matrix.rows + target->matrix.cols);
}

static double matrix_cycles(const Target *target, const TargetFormat *format,
                            const Product *product)
{
    return systolic_product_cycles(target, format, product->sizes) / (double)target->cores.count +
           drain_cycles(target);
}

/* The handing over of the last tile of the kernel before. */
static double start_cycles(const Target *target)
{
    return (double)target->matrix.rows;
}

static double hidden_cycles(const Target *target)
{
    return start_cycles(target) + drain_cycles(target);
}

/* Several cores keep only what no other core needs, which is not known until there are kernels. */
static int64_t chip_bytes(const Target *target)
{
    return target->cores.count > 1 ? 0 : residents_capacity(target);
}

const Estimator systolic_estimator = {matrix_cycles, start_cycles, chip_bytes,
                                      .hidden_cycles = hidden_cycles};
