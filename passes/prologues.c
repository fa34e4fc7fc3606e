#include "passes/prologues.h"

#include <math.h>

#include "passes/estimate.h"
#include "targets/cost.h"

/* An operand is gone over once for each tile of the other's free axes, whose sums must fit half the
 * accumulators at the array's width. */
static void note_operands(PrologueReader *readers, const Kernel *kernel, const Target *target)
{
    const KernelStep *product = &kernel->steps[kernel->contraction];
    Work work = estimate_arithmetic(kernel, target);
    int64_t longest = max_i64(
        target->accumulator.size_bytes / (2 * dtype_size(product->dtype) * target->matrix.cols), 1);
    for (int i = 0; i < 2; i++) {
        const KernelStep *operand = &kernel->steps[product->inputs[i]];
        int64_t other = work.product.sizes[i ? ROLE_M : ROLE_N];
        if (operand->kind == STEP_LOAD && operand->cut == CUT_OPERAND)
            readers[operand->access.tensor] =
                (PrologueReader){estimate_cycles(target, &work), (double)ceil_div(other, longest),
                                 kernel->step_count, kernel->root};
    }
}

KernelCut prologue_decide(PrologueReader *readers, const Kernel *kernel, const IrGraph *graph,
                          const Target *target)
{
    if (kernel->contraction >= 0 && !kernel_is_attention(kernel))
        note_operands(readers, kernel, target);
    const PrologueReader *reader = &readers[kernel->root];
    if (!reader->repeats || !ir_has_trait(ir_graph_node(graph, kernel->root), IR_ELEMENTWISE))
        return CUT_OPERAND;
    for (int s = 0; s < kernel->step_count; s++) {
        KernelStepKind kind = kernel->steps[s].kind;
        if (kind != STEP_LOAD && kind != STEP_IMMEDIATE && kind != STEP_MAP)
            return CUT_OPERAND;
    }
    Work own = estimate_kernel(kernel, graph, target), result = {0};
    estimate_add_tensor(&result, target, estimate_stored_bytes(kernel));
    /* About half of the product's time can hide the prologue's, but it drains before the first
     * tile. */
    double fused = reader->repeats * estimate_cycles(target, &own);
    fused += (double)(target->matrix.rows + target->matrix.cols) - fmin(fused, reader->cycles) / 2;
    own.dram_bytes += result.dram_bytes;
    double reading = result.dram_bytes / cost_dram_bytes_per_cycle(target);
    bool pays = fused < estimate_cycles(target, &own) + fmax(reading - reader->cycles, 0);
    return pays && reader->step_count + kernel->step_count <= KERNEL_MAX_LOADS * 2 ? CUT_NONE
                                                                                   : CUT_PROLOGUE;
}
