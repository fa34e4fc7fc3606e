#include "passes/trial.h"

#include <math.h>
#include <stdlib.h>

#include "ir/builder.h"
#include "passes/family.h"
#include "passes/kernel_writer.h"
#include "passes/reverse.h"

/* A kernel on its own, whose accesses name the tensors of its program directly. */
typedef struct {
    Kernel kernel, parts[PART_COUNT];
    int tensors[KERNEL_MAX_STEPS + 2], sources[KERNEL_MAX_STEPS + 1];
} Trial;

static bool adopt_tensor(Trial *trial, IrModule *module, const Contest *contest, int source,
                         KernelAccess *access, Error *error)
{
    int index = 0;
    while (index < module->tiles->tensors.count && trial->sources[index] != source)
        index++;
    access->tensor = trial->tensors[index] = index;
    access->turn = (TileTurn){0};
    trial->sources[index] = source;
    TileTensor tensor = contest->tensors[source];
    if (index < module->tiles->tensors.count)
        return true;
    if (tensor.kind == TILE_CONSTANT) /* its values are absent */
        tensor.value = ir_borrowed_constant(&(IrBuilder){module->graph, error}, tensor.dtype,
                                            tensor.shape, NULL);
    else if (tensor.kind != TILE_RESIDENT && tensor.kind != TILE_SHARED)
        tensor.kind = TILE_TEMPORARY;
    return !error_failed(error) &&
           ARRAY_PUSH(&module->graph->arena, &module->tiles->tensors, tensor);
}

static bool write_trial(Trial *trial, IrModule *module, const Contest *contest,
                        const KernelTiling *tiling, Error *error)
{
    Kernel *kernel = &trial->kernel;
    memset(kernel->ends, 0, sizeof kernel->ends);
    bool ok = (module->tiles = ARENA_NEW(&module->graph->arena, TileProgram, 1)) &&
              adopt_tensor(trial, module, contest, contest->destination, &kernel->store, error);
    for (KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count && ok;
         step++) {
        step->access.turn = (TileTurn){0};
        ok = !kernel_step_is_transfer(step) ||
             adopt_tensor(trial, module, contest, contest->of_values[step->access.tensor],
                          &step->access, error);
    }
    KernelWriter writer = {module->tiles,  &module->graph->arena,        contest->context->target,
                           trial->tensors, COUNT_OF(trial->tensors) - 1, trial->parts};
    ok = (ok || error_no_memory(error)) &&
         kernel_write(&writer, (TileKernel){"trial"}, kernel, tiling, 0, error);
    if (ok)
        REVERSE(module->tiles->kernels.items, module->tiles->kernels.count);
    return ok;
}

double trial_estimate_effort(const Contest *contest, const Kernel *kernel,
                             const KernelTiling *tiling)
{
    const PassFamily *family = pass_family(contest->context->target);
    return family->trial_effort && contest->context->time_module
               ? family->trial_effort(kernel, tiling)
               : INFINITY;
}

bool trial_time(const Contest *contest, const Kernel *kernel, const KernelTiling *tiling,
                int64_t *cycles, Error *error)
{
    Error failure = {0};
    /* The time of an abridged kernel is scaled up, which the warm-up must not be. */
    ModuleTimes times = {.has_warmup = contest->meets_warmup &&
                                       shape_equal(&kernel->nest, &contest->kernel->nest)};
    Trial *trial = malloc(sizeof *trial);
    IrModule module = {ir_graph_create(&failure)};
    if (trial)
        trial->kernel = *kernel;
    else
        error_no_memory(&failure);
    if (trial && module.graph && write_trial(trial, &module, contest, tiling, &failure))
        contest->context->time_module(module, contest->context, &times, &failure);
    else
        ir_graph_destroy(module.graph);
    free(trial);
    *cycles = error_failed(&failure) ? INT64_MAX : times.cycles;
    bool ok = (failure.code != ERROR_MEMORY || error_no_memory(error)) &&
              monitor_check(contest->context->monitor, error);
    error_clear(&failure);
    return ok;
}
