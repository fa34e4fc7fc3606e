/* The public face of run-time lengths and state. */
#include <stdlib.h>

#include "runtime/api.h"
#include "targets/program_chips.h"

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
    return program_state_count(api_program(program), NULL);
}

const char *kiln_program_state(const kiln_program *program, int index, kiln_tensor *tensor)
{
    const ProgramState *state = program_find_state(api_program(program), NULL, index).state;
    if (state && tensor)
        *tensor = api_public_tensor(
            &(Tensor){state->before.dtype, program_state_shape(state, state->before.shape)});
    return state ? state->before.name : NULL;
}

void kiln_machine_reset_state(kiln_machine *machine)
{
    for (int i = 0; machine_state(machine->machine, i); i++)
        state_reset(machine_state(machine->machine, i));
}

kiln_error *kiln_machine_get_state(kiln_machine *machine, int index, kiln_tensor *tensor)
{
    if (!machine || !tensor)
        return api_null_argument(__func__);
    Error error = {0};
    int count = program_state_count(machine->program, NULL);
    Tensor held;
    if (index < 0 || index >= count)
        error_set(&error, ERROR_INPUT, "there is no state %d; the program has %d", index, count);
    else if (machine_get_state(machine->machine, index, &held, &error))
        *tensor = api_public_tensor(&held);
    return api_result(&error);
}

kiln_error *kiln_machine_set_state(kiln_machine *machine, const kiln_tensor *tensors, int count)
{
    if (!machine || (count > 0 && !tensors))
        return api_null_argument(__func__);
    Error error = {0};
    int expected = program_state_count(machine->program, NULL);
    Tensor *given = calloc((size_t)expected + 1, sizeof *given);
    bool ok = given || error_no_memory(&error);
    if (count != expected)
        ok = error_set(&error, ERROR_INPUT, "the program has %d states, but %d were given",
                       expected, count);
    for (int i = 0; i < count && ok && given; i++)
        ok = api_private_tensor(&tensors[i], &given[i], &error) ||
             error_prefix(&error, "state %d", i);
    if (ok)
        machine_set_state(machine->machine, given, &error);
    free(given);
    return api_result(&error);
}
