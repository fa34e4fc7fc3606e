/* Whether a program is better off on one core. Several share the arithmetic, but every tensor then
 * goes through DRAM, and every kernel starts cold after a barrier. */
#include "passes/estimate.h"
#include "passes/family.h"
#include "passes/pins.h"
#include "passes/residents.h"
#include "passes/systolic/systolic.h"
#include "targets/cost.h"

typedef struct {
    const IrGraph *graph;
    Target targets[2]; /* with one core, and with all */
    double cycles[2];
} Comparison;

static bool add_kernel(void *context, const Kernel *kernel, Error *error)
{
    (void)error;
    Comparison *c = context;
    for (int i = 0; i < 2 && !kernel->mark.kind; i++) {
        const Target *target = &c->targets[i];
        Work work = estimate_kernel(kernel, c->graph, target);
        estimate_add_tensor(&work, target, estimate_stored_bytes(kernel));
        c->cycles[i] += estimate_cycles(target, &work);
        /* The first tiles of all cores come, and their last go, with nothing to overlap. */
        if (target->cores.count > 1)
            c->cycles[i] += 2 * cost_dram_latency_cycles(target) +
                            (double)target->cores.barrier_cycles +
                            work.dram_bytes / cost_dram_bytes_per_cycle(target) / 4;
    }
    return true;
}

bool systolic_limit_cores(Target *target, const IrGraph *graph, const PassContext *context,
                          Error *error)
{
    bool has_choice = target->cores.count > 1 && context->keeps_on_chip;
    for (int p = 0; p < context->pin_count; p++)
        has_choice &= !context->pins[p].rest.dealt;
    if (!has_choice)
        return true;
    Comparison c = {graph, {*target, *target}};
    c.targets[0].cores.count = 1;
    if (!residents_capacity(&c.targets[0]))
        return true;
    if (!kernels_visit(graph, systolic_passes.kernel_rules, add_kernel, &c, error))
        return false;
    *target = c.targets[c.cycles[1] < c.cycles[0]];
    return true;
}
