#include "cli/runner.h"

#include "cli/inputs.h"
#include "runtime/host/host.h"

bool runner_start(Invocation *call, Runner *runner, bool may_invent, bool check)
{
    int64_t threads = 0;
    if (!call_count(call, OPTION_THREADS, 1, HOST_MAX_THREADS, &threads))
        return false;
    *runner = (Runner){inputs_open_program(call, may_invent)};
    if (!runner->inputs)
        return false;
    runner->input_count = kiln_program_input_count(call->program, NULL);
    runner->output_count = kiln_program_output_count(call->program, NULL);
    runner->outputs = ARENA_NEW(&call->arena, kiln_tensor, runner->output_count);
    if (!runner->outputs)
        return error_no_memory(&call->error);
    return api_succeeded(kiln_machine_create(call->program, (int)threads,
                                             check ? KILN_MACHINE_CHECK : 0, &call->machine),
                         &call->error);
}

bool runner_run(Invocation *call, const Runner *runner)
{
    return api_succeeded(kiln_machine_run(call->machine, NULL, runner->inputs, runner->input_count,
                                          runner->outputs, runner->output_count),
                         &call->error) ||
           error_prefix(&call->error, "%s", call->operand);
}
