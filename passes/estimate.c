#include "passes/estimate.h"

#include <math.h>

#include "passes/residents.h"
#include "targets/simt_cost.h"
#include "targets/systolic_cost.h"

Product estimate_product_of(IrNode *const *nodes, const IrNode *node)
{
    const IrType *right = &nodes[node->inputs[1]]->type;
    const Shape *result = &node->type.shape;
    Product product = {right->dtype, {1, 1, 1, 1}};
    int64_t *sizes = product.sizes;
    int last = result->rank - 1;
    if (node->op == IR_CONV)
        sizes[ROLE_BATCH] = node->attributes[IR_CONV_GROUPS].items[0];
    sizes[ROLE_N] = result->dims[last] / sizes[ROLE_BATCH];
    for (int d = 0; d < last; d++) {
        bool is_summed = node->op == IR_CONV || d == last - 1;
        sizes[!is_summed && right->shape.dims[d] != 1 ? ROLE_BATCH : ROLE_M] *= result->dims[d];
        sizes[ROLE_K] *= is_summed ? right->shape.dims[d] : 1;
    }
    return product;
}

/* The last results have to cross the array. */
static double drain_cycles(const Target *target)
{
    return (double)(2 * target->matrix.rows + target->matrix.cols);
}

static double systolic_cycles(const Target *target, const TargetFormat *format,
                              const int64_t *sizes)
{
    const int64_t swapped[] = {sizes[ROLE_BATCH], sizes[ROLE_N], sizes[ROLE_M], sizes[ROLE_K]};
    return fmin(systolic_matrix_cycles(target, format, sizes).occupied,
                systolic_matrix_cycles(target, format, swapped).occupied) /
               (double)target->cores.count +
           drain_cycles(target);
}

/* Each core takes a square of the results, and must bring in the rows and columns for it. So a
 * product with few results moves more bytes for each of them, and may leave cores idle. */
static double simt_cycles(const Target *target, const TargetFormat *format, const Product *product)
{
    const int64_t *sizes = product->sizes, *step = target->matrix.shape;
    double rows = (double)round_up(sizes[ROLE_M], step[0]);
    double columns = (double)round_up(sizes[ROLE_N], step[1]);
    double depth = (double)round_up(sizes[ROLE_K], step[2]);
    double results = (double)sizes[ROLE_BATCH] * rows * columns;
    double least = (double)(step[0] * step[1] * target->matrix.count);
    double share = fmax(results / (double)target->cores.count, least);
    double side = fmin(sqrt(share), fmin(rows, columns));
    double bytes = (side + share / side) * depth * (double)dtype_size(product->dtype);
    double peak = target_peak_macs_per_cycle(target, format) / (double)target->cores.count;
    return fmax(share * depth / peak, bytes / simt_port_bytes_per_cycle(target, results / share));
}

static double lane_cycles(const Target *target, double operations)
{
    return operations / (double)(target->cores.count * target->vector.lanes);
}

/* A tensor in the scratchpad is read in place; one in the L2 comes through the cores' ports. */
static double memory_cycles(const Target *target, const Work *work)
{
    double cores = (double)target->cores.count, cycles = 0;
    if (target->family == FAMILY_SIMT)
        cycles = work->chip_bytes / (cores * simt_port_bytes_per_cycle(target, cores));
    return fmax(cycles, work->dram_bytes / cost_dram_bytes_per_cycle(target));
}

/* A launch, or the handing over of the last tile of the kernel before. */
static double start_cycles(const Target *target)
{
    if (target->family == FAMILY_SIMT)
        return simt_launch_cycles(target) + 2 * simt_global_latency_cycles(target, false);
    return (double)target->matrix.rows;
}

/* Attention's two products count as one of twice the batch. */
Work estimate_arithmetic(const Kernel *kernel, const Target *target)
{
    Work work = {0};
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        bool is_slow = target && scalar_op_info[step->op].traits & SCALAR_SLOW;
        if (step->kind == STEP_MAP || (kernel_step_reduces(step) && step->kind != STEP_CONTRACT))
            work.lane_operations +=
                kernel_points(kernel, step->axes | kernel_folded_axes(kernel, step)) *
                (is_slow ? (double)target->vector.slow_cycles : 1);
    }
    if (kernel->contraction < 0)
        return work;
    DType dtype = kernel->steps[kernel->steps[kernel->contraction].inputs[0]].dtype;
    work.product = (Product){dtype, {kernel->attention.scores ? 2 : 1, 1, 1, 1}};
    for (int a = 0; a < kernel->nest.rank; a++) {
        int64_t *size = &work.product.sizes[kernel_axis_role(kernel, a)];
        if (!axes_have(kernel->attention.inner, a))
            *size = min_i64(*size, MAX_ELEMENTS / kernel->nest.dims[a]) * kernel->nest.dims[a];
    }
    return work;
}

Work estimate_kernel(const Kernel *kernel, const IrGraph *graph, const Target *target)
{
    Work work = estimate_arithmetic(kernel, target);
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        if (!kernel_step_is_transfer(step))
            continue;
        const IrNode *tensor = ir_graph_node(graph, step->access.tensor);
        double bytes = fmin(kernel_points(kernel, step->axes) * (double)dtype_size(step->dtype),
                            (double)ir_type_bytes(&tensor->type));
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
           (double)dtype_size(kernel->steps[kernel->step_count - 1].dtype);
}

void estimate_add_tensor(Work *work, const Target *target, double bytes)
{
    work->chip_bytes += bytes;
    work->dram_bytes += 2 * bytes > (double)estimate_chip_bytes(target) ? bytes : 0;
}

double estimate_cycles(const Target *target, const Work *work)
{
    const Product *product = &work->product;
    double macs = 1;
    for (int role = 0; role < ROLE_COUNT; role++)
        macs *= (double)product->sizes[role];
    double cycles = lane_cycles(target, work->lane_operations + macs);
    const TargetFormat *format = macs > 0 ? target_matrix_format(target, product->dtype) : NULL;
    if (format && target_has_matrix_unit(target)) {
        double matrix = target->family == FAMILY_SIMT
                            ? simt_cycles(target, format, product)
                            : systolic_cycles(target, format, product->sizes);
        cycles = fmin(cycles, fmax(matrix, lane_cycles(target, work->lane_operations)));
    }
    return fmax(cycles, memory_cycles(target, work)) + start_cycles(target);
}

double estimate_hidden_cycles(const Target *target)
{
    return target->family == FAMILY_SYSTOLIC ? start_cycles(target) + drain_cycles(target) : 0;
}

/* A quarter of an L2 is left for the weights that pass through it. */
int64_t estimate_chip_bytes(const Target *target)
{
    return target->family == FAMILY_SIMT ? target->cache.size_bytes / 4 * 3
                                         : residents_capacity(target);
}
