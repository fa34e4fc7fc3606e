/* The public face of run-time lengths and state. */
#include <stdlib.h>

#include "runtime/api.h"

const char *kiln_program_length(const kiln_program *program, const char *entry, int index,
                                kiln_range *range)
{
    const Lengths *lengths = &api_find_entry(program, entry)->lengths;
    for (int i = 0; i < lengths->count && index >= 0; i++) {
        const Length *length = &lengths->items[i];
        if (length->kind != LENGTH_GIVEN || index--)
            continue;
        if (range)
            *range = (kiln_range){length->least, length->most};
        return length->name;
    }
    return NULL;
}

int kiln_program_state_count(const kiln_program *program)
{
    const ProgramEntry *entry = program_entry_with_states(api_program(program));
    return entry ? entry->states.count : 0;
}

const char *kiln_program_state(const kiln_program *program, int index, kiln_tensor *tensor)
{
    if (index < 0 || index >= kiln_program_state_count(program))
        return NULL;
    const ProgramTensor *port =
        &program_entry_with_states(api_program(program))->states.items[index].before;
    if (tensor)
        *tensor = api_public_tensor(&(Tensor){port->dtype, port->shape});
    return port->name;
}

void kiln_machine_reset_state(kiln_machine *machine)
{
    for (int i = 0; machine_state(machine->machine, i); i++)
        state_reset(machine_state(machine->machine, i));
}

static bool check_one_chip(const kiln_machine *machine, Error *error)
{
    return machine->program->chips < 2 ||
           error_set(error, ERROR_UNSUPPORTED,
                     "each of the program's %d chips has a state of its own, which can be reset "
                     "but not read or set",
                     machine->program->chips);
}

kiln_error *kiln_machine_get_state(kiln_machine *machine, int index, kiln_tensor *tensor)
{
    if (!machine || !tensor)
        return api_null_argument(__func__);
    Error error = {0};
    if (!check_one_chip(machine, &error))
        return api_result(&error);
    State *state = machine_state(machine->machine, 0);
    Tensor held;
    if (index < 0 || index >= state_count(state))
        error_set(&error, ERROR_INPUT, "there is no state %d; the program has %d", index,
                  state_count(state));
    else if (state_get(state, index, &held, &error))
        *tensor = api_public_tensor(&held);
    return api_result(&error);
}

kiln_error *kiln_machine_set_state(kiln_machine *machine, const kiln_tensor *tensors, int count)
{
    if (!machine || (count > 0 && !tensors))
        return api_null_argument(__func__);
    Error error = {0};
    if (!check_one_chip(machine, &error))
        return api_result(&error);
    State *state = machine_state(machine->machine, 0);
    Tensor *given = calloc((size_t)state_count(state) + 1, sizeof *given);
    bool ok = given || error_no_memory(&error);
    if (count != state_count(state))
        ok = error_set(&error, ERROR_INPUT, "the program has %d states, but %d were given",
                       state_count(state), count);
    for (int i = 0; i < count && ok && given; i++)
        ok = api_private_tensor(&tensors[i], &given[i], &error) ||
             error_prefix(&error, "state %d", i);
    if (ok)
        state_set(state, given, &error);
    free(given);
    return api_result(&error);
}
