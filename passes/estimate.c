#include "passes/estimate.h"

#include <math.h>

#include "ir/factors.h"
#include "passes/family.h"
#include "passes/residents.h"
#include "targets/cost.h"

static const Estimator *estimator_of(const Target *target)
{
    return pass_family(target)->estimator;
}

bool estimate_knows(const Target *target)
{
    return target && estimator_of(target);
}

static Product start_product(Factors factors)
{
    DType read = factors_read_type(&factors);
    return (Product){
        read ? read : factors.types[1][FACTOR_VALUES], {1, 1, 1, 1}, factors_are_sparse(&factors)};
}

Product estimate_product_of(IrNode *const *nodes, const IrNode *node)
{
    Shape right = node->op == IR_MATMUL ? ir_operand_shape(nodes, node, 1)
                                        : nodes[node->inputs[1]]->type.shape;
    const Shape *result = &node->type.shape;
    Product product = start_product(ir_factors(nodes, node));
    int64_t *sizes = product.sizes;
    int last = result->rank - 1;
    if (node->op == IR_CONV)
        sizes[ROLE_BATCH] = node->attributes[IR_CONV_GROUPS].items[0];
    sizes[ROLE_N] = result->dims[last] / sizes[ROLE_BATCH];
    for (int d = 0; d < last; d++) {
        bool is_summed = node->op == IR_CONV || d == last - 1;
        sizes[!is_summed && right.dims[d] != 1 ? ROLE_BATCH : ROLE_M] *= result->dims[d];
        sizes[ROLE_K] *= is_summed ? right.dims[d] : 1;
    }
    return product;
}

double estimate_macs(const Product *product)
{
    double macs = 1;
    for (int role = 0; role < ROLE_COUNT; role++)
        macs *= (double)product->sizes[role];
    return macs;
}

static double lane_cycles(const Target *target, double operations)
{
    return operations / (double)(target->cores.count * target->vector.lanes);
}

/* Attention's two products count as one of twice the batch. */
Work estimate_arithmetic(const Kernel *kernel, const Target *target)
{
    Work work = {0};
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        bool is_slow = target && kernel_step_is_slow(step);
        if (step->kind == STEP_MAP || (kernel_step_reduces(step) && step->kind != STEP_CONTRACT))
            work.lane_operations +=
                kernel_points(kernel, step->axes | kernel_folded_axes(kernel, step)) *
                (is_slow ? (double)target->vector.slow_cycles : 1);
    }
    if (kernel->contraction < 0)
        return work;
    work.product = start_product(kernel_factors(kernel));
    work.product.sizes[ROLE_BATCH] = kernel->attention.scores ? 2 : 1;
    for (int a = 0; a < kernel->nest.rank; a++) {
        int64_t *size = &work.product.sizes[kernel_axis_role(kernel, a)];
        if (!axes_have(kernel->attention.inner, a))
            *size = min_i64(*size, MAX_ELEMENTS / kernel->nest.dims[a]) * kernel->nest.dims[a];
    }
    return work;
}

double estimate_loaded_bytes(const Kernel *kernel, const KernelStep *step, const IrNode *tensor)
{
    return fmin(kernel_points(kernel, step->axes) * (double)dtype_size(step->dtype),
                (double)ir_type_bytes(&tensor->type));
}

Work estimate_kernel(const Kernel *kernel, const IrGraph *graph, const Target *target)
{
    Work work = estimate_arithmetic(kernel, target);
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        if (!kernel_step_is_transfer(step))
            continue;
        const IrNode *tensor = ir_graph_node(graph, step->access.tensor);
        double bytes = estimate_loaded_bytes(kernel, step, tensor);
        if (kernel_computes(tensor))
            estimate_add_tensor(&work, target, bytes);
        else
            work.dram_bytes += bytes;
    }
    return work;
}

double estimate_stored_bytes(const Kernel *kernel)
{
    return kernel_points(kernel, kernel_access_axes(&kernel->store)) *
           (double)dtype_size(kernel_result_dtype(kernel));
}

void estimate_add_tensor(Work *work, const Target *target, double bytes)
{
    work->chip_bytes += bytes;
    bool stays = estimate_rooms(target) == 1 && 2 * bytes <= (double)estimate_chip_bytes(target);
    work->dram_bytes += stays ? 0 : estimate_spilled_bytes(target, bytes);
}

double estimate_spilled_bytes(const Target *target, double bytes)
{
    int64_t capacity = residents_shared_capacity(target);
    return capacity && 2 * bytes <= (double)capacity
               ? bytes * cost_dram_bytes_per_cycle(target) / cost_sram_bytes_per_cycle(target)
               : bytes;
}

double estimate_cycles(const Target *target, const Work *work)
{
    const Product *product = &work->product;
    double macs = estimate_macs(product);
    double cycles = lane_cycles(target, work->lane_operations + macs);
    const TargetFormat *format = macs > 0 ? target_matrix_format(target, product->dtype) : NULL;
    const Estimator *family = estimator_of(target);
    if (format && target_has_matrix_unit(target)) {
        TargetFormat own = format_as_reached(target, *format, product->is_sparse);
        double matrix = fmax(family->matrix_cycles(target, &own, product),
                             lane_cycles(target, work->lane_operations));
        bool has_choice = !family->suits_lanes || family->suits_lanes(target, format, product);
        cycles = has_choice ? fmin(cycles, matrix) : matrix;
    }
    if (family->chip_cycles)
        cycles = fmax(cycles, family->chip_cycles(target, work->chip_bytes));
    return fmax(cycles, work->dram_bytes / cost_dram_bytes_per_cycle(target)) +
           family->start_cycles(target);
}

double estimate_hidden_cycles(const Target *target)
{
    return estimator_of(target)->hidden_cycles ? estimator_of(target)->hidden_cycles(target) : 0;
}

int64_t estimate_chip_bytes(const Target *target)
{
    return estimator_of(target)->chip_bytes(target);
}

int64_t estimate_rooms(const Target *target)
{
    return pass_family(target)->has_residents ? target->cores.count : 1;
}
