/* The public face of the functional engine. */
#include <stdlib.h>

#include "runtime/api.h"

kiln_error *kiln_machine_create(const kiln_program *program, const kiln_run_options *options,
                                kiln_machine **machine)
{
    if (machine)
        *machine = NULL;
    if (!program || !machine)
        return api_null_argument(__func__);
    Error error = {0};
    MachineOptions chosen = options ? options->machine : (MachineOptions){0};
    chosen.simd_cap = chosen.simd_cap ? chosen.simd_cap : getenv("KILN_SIMD");
    if (!api_hold_constants(program, chosen.limits.monitor, &error))
        return api_result(&error);
    Machine *inner = machine_create(api_program(program), &chosen, &error);
    *machine = inner ? malloc(sizeof **machine) : NULL;
    if (*machine) {
        **machine = (kiln_machine){api_program(program), chosen.limits, inner};
    } else {
        machine_destroy(inner);
        error_no_memory(&error);
    }
    return api_result(&error);
}

void kiln_machine_destroy(kiln_machine *machine)
{
    if (machine)
        machine_destroy(machine->machine);
    free(machine);
}

int kiln_machine_thread_count(const kiln_machine *machine)
{
    return machine_thread_count(machine->machine);
}

const char *kiln_machine_simd_name(const kiln_machine *machine)
{
    return machine_simd_name(machine->machine);
}

const char *kiln_machine_device_name(const kiln_machine *machine)
{
    const char *name = machine_device_name(machine->machine);
    return name ? name : "host";
}

static bool run_entry(Machine *machine, const ProgramEntry *entry, const kiln_tensor *inputs,
                      kiln_tensor *outputs, Error *error)
{
    Tensor *tensors =
        calloc((size_t)entry->inputs.count + (size_t)entry->outputs.count + 1, sizeof *tensors);
    if (!tensors)
        return error_no_memory(error);
    Tensor *results = tensors + entry->inputs.count;
    bool ok = true;
    for (int i = 0; i < entry->inputs.count && ok; i++)
        ok = api_private_tensor(&inputs[i], &tensors[i], error) ||
             error_prefix(error, "input %d", i);
    ok = ok && machine_run(machine, entry, tensors, results, error);
    for (int i = 0; i < entry->outputs.count && ok; i++)
        outputs[i] = api_public_tensor(&results[i]);
    free(tensors);
    return ok;
}

kiln_error *kiln_machine_run(kiln_machine *machine, const char *entry, const kiln_tensor *inputs,
                             int input_count, kiln_tensor *outputs, int output_count)
{
    if (!machine || (input_count > 0 && !inputs) || (output_count > 0 && !outputs))
        return api_null_argument(__func__);
    Error error = {0};
    const ProgramEntry *found = program_entry(machine->program, entry, &error);
    if (found && (input_count != found->inputs.count || output_count != found->outputs.count))
        error_set(&error, ERROR_INPUT,
                  "the entry's inputs and outputs number %d and %d, but %d and %d were given",
                  found->inputs.count, found->outputs.count, input_count, output_count);
    else if (found)
        machine->last_run =
            run_entry(machine->machine, found, inputs, outputs, &error) ? found : NULL;
    if (error_failed(&error)) /* another chip may have met only the silence of a cancelled one */
        monitor_check(machine->limits.monitor, &error);
    return api_result(&error);
}
