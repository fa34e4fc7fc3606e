/* Gives each chip its part of the inputs, and puts the outputs together. */
#include <inttypes.h>
#include <stdlib.h>

#include "runtime/links/chips.h"
#include "runtime/signature.h"
#include "targets/program_chips.h"

static bool share_chips(System *system, Error *error)
{
    const Peers *peers = system->peers;
    int chips = (int)max_i64(system->program->chips, 1), processes = peers ? peers->count : 1;
    if (chips % processes)
        return error_set(error, ERROR_INPUT, "%d processes cannot share %d chip%s equally",
                         processes, chips, chips == 1 ? "" : "s");
    system->count = chips / processes;
    system->first = peers ? peers->index * system->count : 0;
    system->chips = calloc((size_t)system->count, sizeof(Chip));
    system->outboxes = calloc((size_t)processes, sizeof(Text));
    return (system->chips && system->outboxes) || error_no_memory(error);
}

System *system_create(const Program *program, const MachineOptions *options, struct Host *host,
                      Error *error)
{
    System *system = malloc(sizeof *system);
    if (!system)
        return error_no_memory(error), NULL;
    *system = (System){program, options->peers};
    bool ok = share_chips(system, error);
    for (int i = 0; i < system->count && ok; i++) {
        Chip *chip = &system->chips[i];
        chip->port = (LinkPort){system->first + i, turns_carry_out};
        chip->system = system;
        chip->program = program_on_chip(program, system->first + i);
        MachineOptions own = *options;
        own.port = &chip->port;
        own.host = host;
        ok = (chip->machine = machine_create(&chip->program, &own, error)) != NULL;
    }
    if (ok)
        return system;
    system_destroy(system);
    return NULL;
}

void system_destroy(System *system)
{
    if (!system)
        return;
    for (int i = 0; system->chips && i < system->count; i++)
        machine_destroy(system->chips[i].machine);
    arena_free(&system->arena);
    free(system->state);
    free(system->chips);
    free(system->outboxes);
    free(system);
}

Machine *system_machine(const System *system, int index)
{
    return index < system->count ? system->chips[index].machine : NULL;
}

static bool cut_input(const ProgramTensor *port, Tensor *tensor, Error *error)
{
    if (!port->split.size)
        return true;
    if (tensor->shape.rank > 0 && tensor->shape.dims[0] % port->split.size == 0) {
        tensor->shape.dims[0] /= port->split.size;
        return true;
    }
    Text name = {0};
    text_quote(&name, port->name);
    error_set(error, ERROR_INPUT, "input %s needs a first axis that %" PRId64 " chips can share",
              text_string(&name), port->split.size);
    text_free(&name);
    return false;
}

/* An input may be the last run's output, which one chip would overwrite before the next has read
 * it. So they are copied. */
static bool deal_inputs(System *system, const Tensor *inputs, Arena *arena, Error *error)
{
    const ProgramEntry *entry = system->entry;
    int count = entry->inputs.count;
    Tensor *parts = arena_copy(arena, inputs, (size_t)count, sizeof *inputs);
    if (!parts)
        return error_no_memory(error);
    bool has_splits = false;
    for (int i = 0; i < count; i++) {
        has_splits |= entry->inputs.items[i].split.size > 0;
        if (!cut_input(&entry->inputs.items[i], &parts[i], error))
            return false;
    }
    for (const Chip *chip = system->chips; chip < system->chips + system->count; chip++) {
        const State *state = machine_state(chip->machine, 0);
        if (!signature_bind(entry + chip->program.own_stage, parts,
                            state->is_new ? NULL : state->shapes, (int64_t[LENGTHS_MAX]){0}, error))
            return has_splits && error_prefix(error, "each chip's part");
    }
    for (int i = 0; i < count; i++) {
        if (!(parts[i].data =
                  arena_copy(arena, inputs[i].data, (size_t)tensor_bytes(&inputs[i]), 1)))
            return error_no_memory(error);
    }
    for (Chip *chip = system->chips; chip < system->chips + system->count; chip++) {
        chip->inputs = arena_copy(arena, parts, (size_t)count, sizeof *parts);
        chip->outputs = ARENA_NEW(arena, Tensor, entry->outputs.count);
        if (!chip->inputs || !chip->outputs)
            return error_no_memory(error);
        for (int i = 0; i < count; i++) {
            ChipGroup split = entry->inputs.items[i].split;
            int64_t rank = split.size ? group_rank(split, chip->port.chip, 0) : 0;
            chip->inputs[i].data = (char *)parts[i].data + rank * tensor_bytes(&parts[i]);
        }
    }
    return true;
}

/* The parts come from the group that chip 0 is in. */
static bool join_output(System *system, int index, Tensor *output, Error *error)
{
    const ProgramTensor *port = &system->entry->outputs.items[index];
    *output = system->chips->outputs[index];
    if (!port->split.size && !system->peers)
        return true;
    int64_t part_bytes = tensor_bytes(output);
    output->shape = program_host_shape(port, output->shape);
    if (!(output->data = arena_alloc(&system->arena, (size_t)tensor_bytes(output), 1)))
        return error_no_memory(error);
    for (int64_t rank = 0; rank < max_i64(port->split.size, 1); rank++) {
        int owner = (int)(rank * port->split.stride);
        char *part = (char *)output->data + rank * part_bytes;
        if (system_chip(system, owner))
            memcpy(part, system_chip(system, owner)->outputs[index].data, (size_t)part_bytes);
        if (system->peers && !remote_broadcast(system, owner, part, part_bytes, error))
            return false;
    }
    return true;
}

const Text *system_flags(const System *system)
{
    return system->flags;
}

static bool collect_flags(System *system, Error *error)
{
    const Program *program = system->program;
    system->flags = ARENA_NEW(&system->arena, Text, program_stage_count(program));
    for (int stage = 0; system->flags && stage < program_stage_count(program); stage++) {
        const Chip *chip = system_chip(system, stage * (int)program->stages.stride);
        system->flags[stage] = chip ? *machine_flags(chip->machine) : (Text){0};
    }
    return system->flags || error_no_memory(error);
}

bool system_run(System *system, const ProgramEntry *entry, const Tensor *inputs, Tensor *outputs,
                Error *error)
{
    Arena fresh = {0};
    system->entry = entry;
    system->flags = NULL;
    deal_inputs(system, inputs, &fresh, error);
    arena_free(&system->arena);
    system->arena = fresh;
    bool ok = turns_run(system, error) && collect_flags(system, error);
    for (int i = 0; i < entry->outputs.count && ok; i++)
        ok = join_output(system, i, &outputs[i], error);
    return ok;
}
