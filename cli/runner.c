#include "cli/runner.h"

#include <stdlib.h>

#include "cli/inputs.h"
#include "cli/padded.h"
#include "cli/state.h"
#include "compiler/evaluator.h"
#include "runtime/opencl/engine.h"

bool runner_read_device(Invocation *call, bool *is_opencl, int *number)
{
    const char *device = call_option(call, OPTION_DEVICE);
    call->is_bad_usage = device && !opencl_parse_device(device, is_opencl, number, &call->error);
    return !call->is_bad_usage || error_prefix(&call->error, "--device");
}

static bool create_machine(Invocation *call, Runner *runner, MachineOptions chosen)
{
    runner->entry = call_option(call, OPTION_ENTRY);
    runner->input_count = kiln_program_input_count(call->program, runner->entry);
    runner->output_count = kiln_program_output_count(call->program, runner->entry);
    const Program *program = api_program(call->program);
    bool keeps_values = api_find_entry(call->program, runner->entry) == program->entries.items;
    runner->own_count = runner->output_count - (keeps_values ? program_kept_count(program) : 0);
    runner->outputs = ARENA_NEW(&call->arena, kiln_tensor, runner->output_count);
    if (!runner->outputs)
        return error_no_memory(&call->error);
    chosen.threads = (int)runner->threads;
    chosen.limits = runner->limits;
    chosen.device = call_option(call, OPTION_DEVICE);
    chosen.peers = call->job.module ? &call->job.peers : NULL;
    kiln_run_options options = {.machine = chosen};
    return api_succeeded(kiln_machine_create(call->program, &options, &call->machine),
                         &call->error);
}

bool runner_start(Invocation *call, Runner *runner, bool may_invent, bool check)
{
    *runner = (Runner){0};
    if (!call_count(call, OPTION_THREADS, 1, HOST_MAX_THREADS, &runner->threads) ||
        !call_limits(call, &runner->limits) || !runner_read_device(call, &(bool){0}, &(int){0}))
        return false;
    runner->inputs = inputs_open_program(call, may_invent, &runner->states);
    MachineOptions chosen = {.check = check,
                             .traps = call_option(call, OPTION_TRAP_NAN),
                             .is_raw = call_option(call, OPTION_RAW)};
    return runner->inputs && create_machine(call, runner, chosen) &&
           state_restore(call, runner->states);
}

bool runner_switch(Invocation *call, Runner *runner, kiln_program *program)
{
    kiln_machine_destroy(call->machine);
    kiln_program_destroy(call->program);
    call->machine = NULL;
    call->program = program;
    return create_machine(call, runner, (MachineOptions){0});
}

bool runner_run(Invocation *call, const Runner *runner)
{
    if (api_succeeded(kiln_machine_run(call->machine, runner->entry, runner->inputs,
                                       runner->input_count, runner->outputs, runner->output_count),
                      &call->error))
        return true;
    bool may_lack_state = call->error.code == ERROR_INPUT && !runner->states &&
                          kiln_program_state_count(call->program);
    return error_prefix(&call->error, "%s%s", call->operand,
                        may_lack_state ? ", from an empty state" : "");
}

static bool interpret_on_host(Invocation *call, const Runner *runner, IrHooks observing,
                              const Tensor *inputs, Tensor *outputs)
{
    Host *host = host_create((int)runner->threads, getenv("KILN_SIMD"), &call->error);
    if (!host)
        return false;
    IrHooks hooks = evaluator_hooks(host);
    hooks.observe = observing.observe;
    hooks.observer = observing.observer;
    bool ok = ir_interpret_with(call->module.graph, inputs, outputs, &hooks, &call->error);
    host_destroy(host);
    return ok;
}

/* Beside the errors of a lowered precision, the order of a sum does not matter. So the interpreter
 * may then use the host's kernels, which are far quicker. */
static bool interpret(Invocation *call, const Runner *runner, const CompileOptions *options,
                      IrHooks observing, const Tensor *inputs, Tensor *outputs)
{
    progress_update(&call->progress, "interpret", 0);
    if (call->module.tiles || call->module.graph->scales.count)
        return ir_interpret_module(&call->module, inputs, outputs, NULL, &call->error);
    if (precision_is_lowered(&options->precision))
        return interpret_on_host(call, runner, observing, inputs, outputs);
    return ir_interpret_with(call->module.graph, inputs, outputs, &observing, &call->error);
}

bool runner_interpret(Invocation *call, const Runner *runner, const CompileOptions *options,
                      IrHooks observing, Tensor *outputs)
{
    Tensor *inputs = ARENA_NEW(&call->arena, Tensor, runner->input_count), *all;
    if (!inputs || !outputs)
        return error_no_memory(&call->error);
    for (int i = 0; i < runner->input_count; i++) {
        if (!api_private_tensor(&runner->inputs[i], &inputs[i], &call->error))
            return false;
    }
    if (!call->module.graph->ports.count)
        return interpret(call, runner, options, observing, inputs, outputs);
    if (!padded_prepare(call, &inputs, &all) ||
        !interpret(call, runner, options, observing, inputs, all))
        return false;
    padded_collect(call, all, outputs);
    return !error_failed(&call->error);
}
