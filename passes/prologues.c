#include "passes/prologues.h"

#include <math.h>

#include "passes/family.h"
#include "targets/cost.h"

static void note_operands(PrologueReader *readers, const Kernel *kernel, const Target *target)
{
    for (int i = 0; i < 2; i++) {
        const KernelStep *operand = &kernel->steps[kernel->steps[kernel->contraction].inputs[i]];
        if (operand->kind == STEP_LOAD && operand->cut == CUT_OPERAND)
            readers[operand->access.tensor] = (PrologueReader){
                estimate_arithmetic(kernel, target), i, kernel->step_count,
                dtype_size(kernel->steps[kernel->contraction].dtype), kernel->root};
    }
}

KernelCut prologue_decide(PrologueReader *readers, const Kernel *kernel, const IrGraph *graph,
                          const Target *target)
{
    if (kernel->contraction >= 0 && !kernel_is_attention(kernel))
        note_operands(readers, kernel, target);
    const PrologueReader *reader = &readers[kernel->root];
    if (!reader->step_count || !ir_has_trait(ir_graph_node(graph, kernel->root), IR_ELEMENTWISE))
        return CUT_OPERAND;
    Prologue prologue = {estimate_kernel(kernel, graph, target),
                         .elements = kernel_points(kernel, kernel_access_axes(&kernel->store)),
                         .reader = reader->work, reader->operand, reader->sum_bytes};
    for (int s = 0; s < kernel->step_count; s++) {
        KernelStepKind kind = kernel->steps[s].kind;
        if (kind != STEP_LOAD && kind != STEP_IMMEDIATE && kind != STEP_MAP)
            return CUT_OPERAND;
        if (kind != STEP_LOAD)
            continue;
        prologue.loads++;
        prologue.loaded_bytes += estimate_loaded_bytes(
            kernel, &kernel->steps[s], ir_graph_node(graph, kernel->steps[s].access.tensor));
    }
    estimate_add_tensor(&prologue.result, target, estimate_stored_bytes(kernel));
    Work alone = prologue.own;
    alone.dram_bytes += prologue.result.dram_bytes;
    alone.chip_bytes += prologue.result.chip_bytes;
    double reading = prologue.result.dram_bytes / cost_dram_bytes_per_cycle(target);
    double apart =
        estimate_cycles(target, &alone) + fmax(reading - estimate_cycles(target, &reader->work), 0);
    bool pays = pass_family(target)->estimator->prologue_cycles(target, &prologue) < apart;
    return pays && reader->step_count + kernel->step_count <= KERNEL_MAX_LOADS * 2 ? CUT_NONE
                                                                                   : CUT_PROLOGUE;
}
