/* The part of the functional engine that the families share: memories and threads, and getting
 * tensors in and out. */
#include "runtime/machine.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/family.h"
#include "runtime/fault.h"
#include "runtime/signature.h"
#include "runtime/target_host.h"

struct Machine {
    const Program *program;
    bool check;
    int64_t max_steps;
    bool traps;
    Memories memories;
    Host *host;
    void *prepared;
    Decisions decisions; /* of the last run */
    bool is_raw;
    Arena converted; /* its inputs and outputs that have scales */
};

static bool prepare(Machine *machine, Error *error)
{
    const RuntimeFamily *family = family_of_target(&machine->program->target);
    if (!family->prepare)
        return true;
    machine->prepared = family->prepare(machine->program, machine_thread_count(machine), error);
    return machine->prepared != NULL;
}

Machine *machine_create(const Program *program, const MachineOptions *options, Error *error)
{
    if (options->check && !program_check_constants(program, error))
        return NULL;
    Machine *machine = malloc(sizeof *machine);
    if (!machine) {
        error_no_memory(error);
        return NULL;
    }
    *machine = (Machine){program, options->check, options->max_steps, options->traps,
                         .is_raw = options->is_raw};
    machine->host =
        target_host_create(&program->target, options->threads, options->simd_cap, error);
    if (machine->host &&
        memories_create(&machine->memories, program, host_thread_count(machine->host), error) &&
        prepare(machine, error))
        return machine;
    machine_destroy(machine);
    return NULL;
}

void machine_destroy(Machine *machine)
{
    if (!machine)
        return;
    if (machine->prepared)
        family_of_target(&machine->program->target)->release(machine->prepared);
    if (machine->host)
        host_destroy(machine->host);
    memories_destroy(&machine->memories, machine->program);
    text_free(&machine->decisions.flags);
    arena_free(&machine->converted);
    free(machine);
}

const char *machine_simd_name(const Machine *machine)
{
    return host_simd_name(machine->host);
}

int machine_thread_count(const Machine *machine)
{
    return host_thread_count(machine->host);
}

const Text *machine_flags(const Machine *machine)
{
    return &machine->decisions.flags;
}

static Tensor tensor_in_dram(const Machine *machine, const Launch *launch,
                             const ProgramTensor *tensor)
{
    return (Tensor){tensor->dtype, signature_shape(tensor, launch->lengths),
                    machine->memories.bytes[SPACE_DRAM] + tensor->address};
}

/* An input may be the last run's output, so what was converted for that is kept until the end. */
static bool copy_inputs(Machine *machine, const Launch *launch, const Tensor *inputs,
                        Shadow *shadow, Error *error)
{
    for (int i = 0; i < launch->entry->inputs.count; i++) {
        const ProgramTensor *input = &launch->entry->inputs.items[i];
        Tensor given = inputs[i];
        if (!real_scale_to_integers(input->by, input->dtype, &given, &machine->converted))
            return error_no_memory(error);
        int64_t size = tensor_bytes(&given);
        if (size)
            memmove(tensor_in_dram(machine, launch, input).data, given.data, (size_t)size);
        if (shadow)
            shadow_set_written(shadow, SPACE_DRAM, input->address, size);
    }
    arena_free(&machine->converted);
    return true;
}

static bool check_written(const Program *program, const Shadow *shadow, const ProgramTensor *output,
                          int64_t size_bytes, Error *error)
{
    int64_t address = shadow_find_unwritten(shadow, SPACE_DRAM, output->address, size_bytes);
    if (address < 0)
        return true;
    Text message = {0};
    text_add(&message, "output ");
    text_quote(&message, output->name);
    text_format(&message,
                " is unwritten at halt, first in element %" PRId64 " (%s address %" PRId64 ")",
                (address - output->address) / dtype_size(output->dtype),
                program_space_name(program, SPACE_DRAM), address);
    return fault_raise(&message, error);
}

static bool find_outputs(Machine *machine, const Launch *launch, const Shadow *shadow,
                         Tensor *outputs, Error *error)
{
    for (int i = 0; i < launch->entry->outputs.count; i++) {
        const ProgramTensor *output = &launch->entry->outputs.items[i];
        outputs[i] = tensor_in_dram(machine, launch, output);
        if (shadow &&
            !check_written(machine->program, shadow, output, tensor_bytes(&outputs[i]), error))
            return false;
        if (!machine->is_raw && !real_scale_to_reals(output->by, &outputs[i], &machine->converted))
            return error_no_memory(error);
    }
    return true;
}

bool machine_run(Machine *machine, const ProgramEntry *entry, const Tensor *inputs, Tensor *outputs,
                 Error *error)
{
    Trap trap = {machine->program};
    Launch launch = {machine->program,
                     entry,
                     machine->max_steps,
                     .prepared = machine->prepared,
                     .decisions = &machine->decisions,
                     .trap = machine->traps ? &trap : NULL};
    machine->decisions.flags.length = 0;
    if (!signature_bind(entry, inputs, launch.lengths, error) ||
        (launch.trap && !trap_check_inputs(entry, inputs, error)))
        return false;
    Shadow *shadow = NULL;
    if (machine->check && !(shadow = shadow_create(machine->program, error)))
        return false;
    const RuntimeFamily *family = family_of_target(&machine->program->target);
    bool has_run = copy_inputs(machine, &launch, inputs, shadow, error) &&
                   family->run(&launch, &machine->memories, machine->host, shadow, error);
    bool succeeded = trap_finish(&trap, error) && has_run &&
                     find_outputs(machine, &launch, shadow, outputs, error) &&
                     (!launch.trap || trap_check_outputs(&trap, entry, outputs, error));
    shadow_destroy(shadow);
    return succeeded;
}
