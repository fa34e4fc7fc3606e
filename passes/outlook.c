#include "passes/outlook.h"

#include "passes/estimate.h"
#include "passes/family.h"
#include "passes/pins.h"
#include "targets/cost.h"

/* A crowded kernel gets back one part in so many of the scratchpad in each round. */
enum { EVICTED_PARTS = 4 };
/* Of its cost. The search that finds it is coarse. */
static const double bearable_loss = 0.03;

bool outlook_arrange(Outlook *o, const Kernel *found, Error *error)
{
    const PassContext *context = o->context;
    Kernel *kernel = o->kernel;
    *kernel = *found;
    if (pass_family(context->target)->lay_out)
        pass_family(context->target)->lay_out(kernel);
    if (!pins_apply(kernel, o->graph, o->claims, context, error))
        return ir_blame_node(ir_graph_node(o->graph, found->anchor), error);
    if (o->residents.values)
        residents_mark(&o->residents, o->graph, context->target, o->visit, kernel);
    for (KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count; step++)
        step->access.is_packable = context->will_cut_panels && step->kind == STEP_LOAD &&
                                   ir_graph_node(o->graph, step->access.tensor)->is_constant &&
                                   !step->access.offset && !kernel_access_is_padded(&step->access);
    o->visit++;
    return true;
}

static bool visit_all(Outlook *o, KernelVisitor *visit, void *context, Error *error)
{
    bool ok = kernels_visit(o->graph, pass_kernel_rules(o->context->target), visit, context, error);
    o->kernel_count = o->visit;
    o->visit = 0;
    return ok;
}

typedef struct {
    Outlook *outlook;
    bool has_evicted;
} Review;

static void evict(KernelAccess *access, const Target *target)
{
    access->is_shared |= access->is_resident && residents_shared_capacity(target);
    access->is_resident = false;
}

/* Residents leave a product smaller tiles, so it may load its operands far more often. Where that
 * costs more than their own way to DRAM would, they are allowed less. Beyond a few times the
 * accumulators, more room buys no larger tile. */
static bool review_kernel(void *context, const Kernel *found, Error *error)
{
    Review *r = context;
    Outlook *o = r->outlook;
    if (found->mark.kind || !outlook_arrange(o, found, error))
        return found->mark.kind;
    const Target *target = o->context->target;
    Kernel *kernel = o->kernel;
    int64_t taken = kernel->taken_bytes, size = target->scratchpad.size_bytes;
    if (kernel->contraction < 0 || !taken || size - taken >= 3 * target->accumulator.size_bytes)
        return true;
    double crowded = tile_least_cost(&o->costs, kernel, o->context, error);
    kernel->taken_bytes = 0;
    evict(&kernel->store, target);
    for (KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count; step++)
        evict(&step->access, target);
    double alone = tile_least_cost(&o->costs, kernel, o->context, error);
    if (crowded > alone * (1 + bearable_loss) + estimate_spilled_bytes(target, (double)taken) /
                                                    cost_dram_bytes_per_cycle(target)) {
        o->residents.allowed_bytes[o->visit - 1] = max_i64(taken - size / EVICTED_PARTS, 0);
        r->has_evicted = true;
    }
    return !error_failed(error);
}

static bool choose_residents(Outlook *o, Arena *arena, Error *error)
{
    Review review = {o, .has_evicted = true};
    bool ok = true;
    for (int round = 0; ok && review.has_evicted; round++) {
        review.has_evicted = false;
        ok = residents_choose(&o->residents, o->graph, o->context, o->claims, arena, error) &&
             (round == EVICTED_PARTS || !o->context->search_tiles ||
              visit_all(o, review_kernel, &review, error));
    }
    return ok;
}

static bool expect_kernel(void *context, const Kernel *found, Error *error)
{
    Outlook *o = context;
    if (found->mark.kind || !outlook_arrange(o, found, error))
        return found->mark.kind;
    const Target *target = o->context->target;
    Work work = estimate_kernel(found, o->graph, target);
    estimate_add_tensor(&work, target, estimate_stored_bytes(found));
    Sections sections;
    bool ok = sections_choose(&sections, o->kernel, &o->costs, o->context, error);
    double cycles = estimate_cycles(target, &work) / sections_count(&sections);
    for (int i = 0; i < sections_count(&sections) && ok; i++) {
        sections_take(o->section, o->kernel, &sections, i);
        ok = tile_expect(&o->chooser, o->section, cycles, error);
    }
    return ok;
}

bool outlook_take(Outlook *o, const IrGraph *graph, const PassContext *context, Arena *arena,
                  Error *error)
{
    const PassFamily *family = pass_family(context->target);
    *o = (Outlook){graph,
                   context,
                   .chooser = {arena},
                   {arena},
                   ARENA_NEW(arena, Kernel, 1),
                   ARENA_NEW(arena, Kernel, 1)};
    /* Neither a core's portion of a tensor nor a staged copy can follow a length, and the stages of
     * a pipeline must agree on where the sram ends. */
    bool is_shared = context->target->cores.count > 1 || context->target->sram.size_bytes;
    bool may_keep = context->keeps_on_chip &&
                    !((graph->lengths.count || graph->system.stages.size) && is_shared);
    return ((o->kernel && o->section) || error_no_memory(error)) &&
           (o->claims = pins_find_claims(graph, context, arena, error)) &&
           (!may_keep ||
            !(residents_capacity(context->target) || residents_shared_capacity(context->target)) ||
            choose_residents(o, arena, error)) &&
           (!context->search_tiles || !family->trial_effort ||
            visit_all(o, expect_kernel, o, error));
}

void outlook_free(Outlook *o)
{
    tile_chooser_free(&o->chooser);
    tile_chooser_free(&o->costs);
}
