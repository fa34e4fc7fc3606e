#include "runtime/state.h"

#include <stdlib.h>

#include "runtime/signature.h"
#include "targets/program_chips.h"

static size_t room_of(const ProgramState *kept)
{
    return (size_t)program_tensor_bytes(&kept->before);
}

static uint8_t *home_of(const State *state, const ProgramState *kept)
{
    return state->memories->bytes[SPACE_STATE] + kept->address;
}

bool state_create(State *state, const Program *program, const Memories *memories, Error *error)
{
    *state = (State){program_entry_with_states(program), memories};
    if (!(state->shapes = calloc((size_t)state_count(state) + 1, sizeof *state->shapes)))
        return error_no_memory(error);
    state_reset(state);
    return true;
}

void state_destroy(State *state)
{
    free(state->shapes);
    free(state->collected);
}

void state_reset(State *state)
{
    int64_t least[LENGTHS_MAX];
    for (int i = 0; state->entry && i < state->entry->lengths.count; i++)
        least[i] = state->entry->lengths.items[i].least;
    for (int i = 0; state->entry && i < state_count(state); i++)
        state->shapes[i] = signature_shape(&state->entry->states.items[i].before, least);
    state->is_new = true;
}

bool state_get(State *state, int index, Tensor *tensor, Error *error)
{
    const ProgramState *kept = &state->entry->states.items[index];
    *tensor = (Tensor){kept->before.dtype, state->shapes[index]};
    free(state->collected);
    if (!(tensor->data = state->collected = calloc((size_t)tensor_bytes(tensor) + 1, 1)))
        return error_no_memory(error);
    if (!state->is_new)
        lengths_collect(tensor, home_of(state, kept), &kept->before.shape);
    return true;
}

bool state_check_room(const ProgramState *kept, const Tensor *given, Error *error)
{
    const ProgramTensor *port = &kept->before;
    Shape room = program_state_shape(kept, port->shape);
    bool fits = given->dtype == port->dtype && given->shape.rank == port->shape.rank;
    for (int d = 0; d < port->shape.rank && fits; d++)
        fits = port->lengths[d] ? given->shape.dims[d] <= room.dims[d]
                                : given->shape.dims[d] == room.dims[d];
    if (fits)
        return true;
    Text text = {0};
    text_quote(&text, port->name);
    text_format(&text, " is %s", dtype_name(given->dtype));
    shape_print(&text, &given->shape);
    if (given->dtype != port->dtype) {
        text_format(&text, ", expected the type %s", dtype_name(port->dtype));
    } else {
        text_format(&text, ", but the machine has room for %s", dtype_name(port->dtype));
        shape_print(&text, &room);
    }
    error_set(error, ERROR_INPUT, "the state %s", text_string(&text));
    text_free(&text);
    return false;
}

void state_set(State *state, int index, const Tensor *part)
{
    const ProgramState *kept = &state->entry->states.items[index];
    lengths_spread(home_of(state, kept), &kept->before.shape, part);
    state->shapes[index] = part->shape;
    state->is_new = false;
}

void state_start_run(State *state, const ProgramEntry *entry, const int64_t *lengths,
                     Shadow *shadow)
{
    for (int i = 0; i < entry->states.count; i++) {
        const ProgramState *kept = &entry->states.items[i];
        Shape shape = signature_shape(&kept->before, lengths);
        if (state->is_new && shape_elements(&shape))
            memset(home_of(state, kept), 0, room_of(kept));
        if (kept->before.address == PROGRAM_IN_PLACE)
            continue;
        memcpy(state->memories->bytes[SPACE_DRAM] + kept->before.address, home_of(state, kept),
               room_of(kept));
        if (shadow)
            shadow_set_written(shadow, SPACE_DRAM, kept->before.address, (int64_t)room_of(kept));
    }
}

void state_finish_run(State *state, const ProgramEntry *entry, const int64_t *lengths)
{
    for (int i = 0; i < entry->states.count; i++) {
        const ProgramState *kept = &entry->states.items[i];
        if (kept->after.address != PROGRAM_IN_PLACE)
            memcpy(home_of(state, kept), state->memories->bytes[SPACE_DRAM] + kept->after.address,
                   room_of(kept));
        state->shapes[i] = signature_shape(&kept->after, lengths);
        state->is_new = false;
    }
}
