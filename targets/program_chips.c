#include "targets/program_chips.h"

#include <inttypes.h>
#include <limits.h>

#include "targets/program_parts.h"

Program program_on_chip(const Program *program, int chip)
{
    Program own = *program;
    own.images = (ChipGroup){0};
    own.own_stage = program_stage_of(program, chip);
    own.constants.size_bytes = program_chip_constant_bytes(program);
    if (program->images.size && own.constants.bytes)
        own.constants.bytes += group_rank(program->images, chip, 0) * own.constants.size_bytes;
    return own;
}

Shape program_host_shape(const ProgramTensor *port, Shape shape)
{
    if (port->split.size)
        shape.dims[0] *= port->split.size;
    return shape;
}

Shape program_state_shape(const ProgramState *state, Shape shape)
{
    for (const ChipSplit *split = state->splits; split < state->splits + PROGRAM_STATE_SPLITS;
         split++)
        shape.dims[split->axis] *= max_i64(split->group.size, 1);
    return shape;
}

bool program_splits_alike(const ProgramState *a, const ProgramState *b)
{
    bool are_alike = true;
    for (int s = 0; s < PROGRAM_STATE_SPLITS; s++)
        are_alike &= a->splits[s].axis == b->splits[s].axis &&
                     group_equal(a->splits[s].group, b->splits[s].group);
    return are_alike;
}

/* In the entry that keeps them, which may differ from stage to stage. */
static const ProgramEntry *stage_entry(const Program *program, const ProgramEntry *named, int stage)
{
    Program own = *program;
    own.own_stage = stage;
    return named ? named + stage : program_entry_with_states(&own);
}

StatePlace program_find_state(const Program *program, const ProgramEntry *entry, int index)
{
    for (int stage = program_stage_count(program) - 1; stage >= 0 && index >= 0; stage--) {
        const ProgramEntry *own = stage_entry(program, entry, stage);
        if (own && index < own->states.count)
            return (StatePlace){&own->states.items[index], stage, index};
        index -= own ? own->states.count : 0;
    }
    return (StatePlace){0};
}

int program_state_count(const Program *program, const ProgramEntry *entry)
{
    int count = 0;
    for (int stage = 0; stage < program_stage_count(program); stage++) {
        const ProgramEntry *own = stage_entry(program, entry, stage);
        count += own ? own->states.count : 0;
    }
    return count;
}

static bool check_group(const Program *program, ChipGroup group, const char *what, Error *error)
{
    return (!group.stride && !group.size) ||
           (program->chips > 1 && group_divides(group, program->chips)) ||
           error_set(error, ERROR_INPUT,
                     "%s split over groups of %" PRId64 " chips that are %" PRId64
                     " apart, but the program's %d do not divide into such",
                     what, group.size, group.stride, (int)max_i64(program->chips, 1));
}

static bool check_ports(const Program *program, const ProgramTensor *ports, int count,
                        const char *what, Error *error)
{
    for (const ProgramTensor *port = ports; port < ports + count; port++) {
        if (!check_group(program, port->split, what, error))
            return false;
        Shape whole = program_host_shape(port, port->shape);
        if (port->split.size && (!whole.rank || !shape_is_valid(&whole)))
            return error_set(error, ERROR_INPUT, "%s split, but is a scalar or too large", what);
    }
    return true;
}

/* Whether a chip's rank in one group says nothing of its rank in the other. */
static bool are_apart(ChipGroup a, ChipGroup b)
{
    return !a.size || !b.size || a.stride % (b.stride * b.size) == 0 ||
           b.stride % (a.stride * a.size) == 0;
}

static bool check_state(const Program *program, const ProgramState *state, Error *error)
{
    Shape shape = state->before.shape;
    for (const ChipSplit *split = state->splits; split < state->splits + PROGRAM_STATE_SPLITS;
         split++) {
        if (!check_group(program, split->group, "a state is", error))
            return false;
        bool is_sound =
            split->group.size
                ? split->axis < shape.rank && !state->before.lengths[split->axis] &&
                      shape_is_valid(&shape) && are_apart(split->group, program->stages) &&
                      (split == state->splits ||
                       (split[-1].group.size && are_apart(split->group, split[-1].group)))
                : !split->axis;
        if (is_sound && split->group.size)
            is_sound = !__builtin_mul_overflow(shape.dims[split->axis], split->group.size,
                                               &shape.dims[split->axis]) &&
                       shape_is_valid(&shape);
        if (!is_sound)
            return error_set(error, ERROR_INPUT,
                             "a state is split along an axis of fixed size, over other chips than "
                             "its other split and the stages are, and is not too large as a whole");
    }
    return true;
}

static bool takes_the_same(const ProgramEntry *a, const ProgramEntry *b)
{
    bool is_same = strcmp(a->name, b->name) == 0 && a->inputs.count == b->inputs.count &&
                   a->lengths.count == b->lengths.count;
    for (int i = 0; i < a->inputs.count && is_same; i++) {
        const ProgramTensor *x = &a->inputs.items[i], *y = &b->inputs.items[i];
        is_same = x->dtype == y->dtype && shape_equal(&x->shape, &y->shape) &&
                  !memcmp(x->lengths, y->lengths, sizeof x->lengths) &&
                  group_equal(x->split, y->split);
    }
    return is_same;
}

/* Outputs are put together from chips that all have the first entry of a run. */
static bool check_stages(const Program *program, Error *error)
{
    int stages = program_stage_count(program);
    bool ok = program->entries.count % stages == 0;
    for (int i = 0; i < program->entries.count && ok; i++) {
        const ProgramEntry *entry = &program->entries.items[i];
        ok =
            i % stages == 0 || (takes_the_same(entry, entry - i % stages) && !entry->outputs.count);
        for (int o = 0; o < entry->outputs.count; o++) {
            ChipGroup split = entry->outputs.items[o].split;
            for (int64_t rank = 0; rank < split.size; rank++)
                ok &= !program_stage_of(program, (int)(rank * split.stride));
        }
    }
    return ok || error_set(error, ERROR_INPUT,
                           "with %d stages, entries come in runs of so many that have one name and "
                           "the same inputs, and only the first has outputs",
                           stages);
}

bool program_validate_chips(const Program *program, Error *error)
{
    if (program->chips < 0 || program->chips > MAX_CHIPS)
        return error_set(error, ERROR_INPUT, "it runs on %d chips, expected 1 to %d",
                         program->chips, MAX_CHIPS);
    if (!check_group(program, program->images, "the constants are", error) ||
        !check_group(program, program->stages, "the stages are", error))
        return false;
    if (program->images.size && program->constants.size_bytes % program->images.size)
        return error_set(error, ERROR_INPUT, "the constants are not %" PRId64 " equal images",
                         program->images.size);
    bool ok = true;
    for (int i = 0; i < program->entries.count && ok; i++) {
        const ProgramEntry *e = &program->entries.items[i];
        ok = (!e->inputs.count ||
              check_ports(program, e->inputs.items, e->inputs.count, "an input is", error)) &&
             (!e->outputs.count ||
              check_ports(program, e->outputs.items, e->outputs.count, "an output is", error));
        for (int s = 0; s < e->states.count && ok; s++)
            ok = check_state(program, &e->states.items[s], error);
    }
    return ok && check_stages(program, error);
}

static bool has_several_chips(const Program *program)
{
    return program->chips > 1;
}

static void put_group(Text *out, ChipGroup group)
{
    record_put_u32(out, (uint32_t)group.stride);
    record_put_u32(out, (uint32_t)group.size);
}

static ChipGroup read_group(RecordReader *in)
{
    ChipGroup group = {record_int(in, MAX_CHIPS, "a group's stride")};
    group.size = record_int(in, MAX_CHIPS, "a group's size");
    return group;
}

static void put_splits(Text *out, const ChipSplit *splits)
{
    for (int s = 0; s < PROGRAM_STATE_SPLITS; s++) {
        put_group(out, splits[s].group);
        record_put_u32(out, (uint32_t)splits[s].axis);
    }
}

static void read_splits(RecordReader *in, ChipSplit *splits)
{
    for (int s = 0; s < PROGRAM_STATE_SPLITS; s++) {
        splits[s].group = read_group(in);
        splits[s].axis = record_int(in, MAX_RANK - 1, "an axis");
    }
}

static void write_chips(Text *out, const Program *program)
{
    record_put_u32(out, (uint32_t)program->chips);
    put_group(out, program->images);
    put_group(out, program->stages);
    for (int e = 0; e < program->entries.count; e++) {
        const ProgramEntry *entry = &program->entries.items[e];
        for (int i = 0; i < entry->inputs.count; i++)
            put_group(out, entry->inputs.items[i].split);
        for (int i = 0; i < entry->outputs.count; i++)
            put_group(out, entry->outputs.items[i].split);
        for (int i = 0; i < entry->states.count; i++)
            put_splits(out, entry->states.items[i].splits);
    }
}

static void read_chips(RecordReader *in, Program *program)
{
    program->chips = record_int(in, INT_MAX, "a number of chips");
    program->images = read_group(in);
    program->stages = read_group(in);
    for (int e = 0; e < program->entries.count; e++) {
        ProgramEntry *entry = &program->entries.items[e];
        for (int i = 0; i < entry->inputs.count; i++)
            entry->inputs.items[i].split = read_group(in);
        for (int i = 0; i < entry->outputs.count; i++)
            entry->outputs.items[i].split = read_group(in);
        for (int i = 0; i < entry->states.count; i++)
            read_splits(in, entry->states.items[i].splits);
    }
}

const Part part_chips = {"CHIP", 0, write_chips, read_chips, has_several_chips};
