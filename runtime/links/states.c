/* Deals the host's state out to the chips that keep it, and puts it together again. */
#include <stdlib.h>

#include "runtime/links/chips.h"
#include "targets/program_chips.h"

static Shape part_shape(const ProgramState *kept, Shape shape)
{
    for (const ChipSplit *split = kept->splits; split < kept->splits + PROGRAM_STATE_SPLITS;
         split++)
        shape.dims[split->axis] /= max_i64(split->group.size, 1);
    return shape;
}

/* Where a chip's part begins. */
static void *find_part(const ProgramState *kept, const Tensor *whole, int chip)
{
    View view = tensor_view(whole);
    Shape shape = whole->shape;
    int64_t offset = 0;
    for (const ChipSplit *split = kept->splits;
         split < kept->splits + PROGRAM_STATE_SPLITS && split->group.size; split++) {
        shape.dims[split->axis] /= split->group.size;
        offset +=
            group_rank(split->group, chip, 0) * shape.dims[split->axis] * view.strides[split->axis];
    }
    return tensor_bytes(whole) ? view_at(&view, offset) : whole->data;
}

bool system_set_state(System *system, const Tensor *tensors, Error *error)
{
    const Program *program = system->program;
    int count = program_state_count(program, NULL);
    int64_t most_bytes = 0;
    for (int i = 0; i < count; i++)
        most_bytes = max_i64(most_bytes, tensor_bytes(&tensors[i]));
    void *room = malloc((size_t)most_bytes + 1);
    if (!room)
        return error_no_memory(error);
    for (int i = 0; i < count; i++) {
        StatePlace place = program_find_state(program, NULL, i);
        Tensor part = {tensors[i].dtype, part_shape(place.state, tensors[i].shape), room};
        for (Chip *chip = system->chips; chip < system->chips + system->count; chip++) {
            if (chip->program.own_stage != place.stage)
                continue;
            lengths_collect(&part, find_part(place.state, &tensors[i], chip->port.chip),
                            &tensors[i].shape);
            state_set(machine_state(chip->machine, 0), place.index, &part);
        }
    }
    free(room);
    return true;
}

/* Of all the chips that have the nth part, the first. */
static int owner_of(const Program *program, StatePlace place, int64_t part)
{
    int64_t chip = place.stage * program->stages.stride;
    for (int s = 0; s < PROGRAM_STATE_SPLITS && place.state->splits[s].group.size; s++) {
        ChipGroup group = place.state->splits[s].group;
        chip += part % group.size * group.stride;
        part /= group.size;
    }
    return (int)chip;
}

/* Every process gets a chip's part in `part`, which has room for it. */
static bool fetch_part(System *system, int owner, int index, const Tensor *part, Error *error)
{
    const Chip *chip = system_chip(system, owner);
    Tensor held;
    if (chip && !state_get(machine_state(chip->machine, 0), index, &held, error))
        return false;
    if (chip && shape_equal(&held.shape, &part->shape))
        memcpy(part->data, held.data, (size_t)tensor_bytes(part));
    else if (chip)
        return error_set(error, ERROR_EXECUTION,
                         "a failed run has left the chips with states of "
                         "different lengths; reset or set them");
    return !system->peers || remote_broadcast(system, owner, part->data, tensor_bytes(part), error);
}

bool system_get_state(System *system, int index, Tensor *tensor, Error *error)
{
    StatePlace place = program_find_state(system->program, NULL, index);
    int first = owner_of(system->program, place, 0);
    Tensor part = {place.state->before.dtype};
    if (system_chip(system, first))
        part.shape = machine_state(system_chip(system, first)->machine, 0)->shapes[place.index];
    if (system->peers && !remote_broadcast(system, first, &part.shape, sizeof part.shape, error))
        return false;
    *tensor = (Tensor){part.dtype, program_state_shape(place.state, part.shape)};
    free(system->state);
    tensor->data = system->state = malloc((size_t)tensor_bytes(tensor) + 1);
    part.data = malloc((size_t)tensor_bytes(&part) + 1);
    bool ok = (tensor->data && part.data) || error_no_memory(error);
    for (int64_t i = 0; ok && part.data && i * tensor_bytes(&part) < tensor_bytes(tensor); i++) {
        int owner = owner_of(system->program, place, i);
        if ((ok = fetch_part(system, owner, place.index, &part, error)))
            lengths_spread(find_part(place.state, tensor, owner), &tensor->shape, &part);
    }
    free(part.data);
    return ok;
}
