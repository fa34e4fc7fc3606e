/* Checks a program as untrusted input: target, memory sizes, kernels, code, then entries, so that
 * each step may rely on those before it. */
#include <inttypes.h>

#include "support/table.h"
#include "targets/program_chips.h"

static bool check_memory(const Program *program, Error *error)
{
    int64_t most = min_i64(program->target.sram.size_bytes, max_i64(program->dram_bytes, 0));
    if (program->sram_bytes < 0 || program->sram_bytes > most)
        return error_set(error, ERROR_INPUT,
                         "%" PRId64 " bytes of its tensors lie in the sram, expected 0 to %" PRId64,
                         program->sram_bytes, most);
    const int64_t sizes[] = {program_working_bytes(program), program_chip_constant_bytes(program),
                             program->state_bytes};
    const char *const uses[] = {" for tensors, ", " for constants and ", " for state"};
    int64_t left = target_off_chip_bytes(&program->target);
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        if (sizes[i] < 0)
            return error_set(error, ERROR_INPUT, "the size of a memory is negative");
        left = sizes[i] <= left ? left - sizes[i] : -1;
    }
    if (left >= 0)
        return true;
    Text text = {0};
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        text_bytes(&text, sizes[i]);
        text_add(&text, uses[i]);
    }
    text_format(&text, ", but %s has ", program->target.name);
    text_bytes(&text, target_off_chip_bytes(&program->target));
    error_set(error, ERROR_UNSUPPORTED, "the program needs %s of DRAM; raise dram.size",
              text_string(&text));
    text_free(&text);
    return false;
}

static bool check_tasks(const Target *target, const ProgramKernel *kernel, Error *error)
{
    const ProgramTasks *tasks = &kernel->tasks;
    const int64_t *staging = tasks->staging_bytes;
    if (!isa_of_target(target)->has_tasks)
        return error_set(error, ERROR_INPUT, "it marks tasks, which the %s family does not have",
                         target_family_name(target->family));
    if (tasks->count < 0 || tasks->count > MAX_ELEMENTS || tasks->start < kernel->start ||
        tasks->end <= tasks->start || tasks->end > kernel->end)
        return error_set(error, ERROR_INPUT,
                         "its tasks need a count of at most 2^40, and some of its own code");
    if (staging[SPACE_SCRATCHPAD] < 0 ||
        staging[SPACE_SCRATCHPAD] > target->scratchpad.size_bytes ||
        staging[SPACE_ACCUMULATOR] < 0 ||
        staging[SPACE_ACCUMULATOR] > target->accumulator.size_bytes)
        return error_set(error, ERROR_INPUT,
                         "its tasks' staging memory is larger than the machine's");
    return true;
}

static bool check_kernels(const Program *program, Error *error)
{
    for (int i = 0, free_from = 0; i < program->kernels.count; i++) {
        const ProgramKernel *kernel = &program->kernels.items[i];
        if (kernel->start < free_from || kernel->end < kernel->start ||
            kernel->end > program->code.count) {
            error_set(error, ERROR_INPUT, "it spans %d to %d, expected a range within %d to %d",
                      kernel->start, kernel->end, free_from, program->code.count);
            return error_blame(error, "kernel", kernel->name);
        }
        if (kernel->tasks.count && !check_tasks(&program->target, kernel, error))
            return error_blame(error, "kernel", kernel->name);
        Share useful = kernel->useful;
        if ((useful.part || useful.whole) && (useful.part < 1 || useful.part > useful.whole)) {
            error_set(error, ERROR_INPUT, "its useful share must be a positive part of a whole");
            return error_blame(error, "kernel", kernel->name);
        }
        free_from = kernel->end;
    }
    return true;
}

static bool check_starts(const Program *program, int *culprit, Error *error)
{
    Arena arena = {0};
    int *depths = ARENA_NEW(&arena, int, program->code.count + 1);
    if (!depths)
        return error_no_memory(error);
    for (int i = 0; i < program->code.count; i++)
        depths[i + 1] = depths[i] + isa_depth_change(program->code.items[i].opcode);
    for (int i = 0; i < program->entries.count && !error_failed(error); i++) {
        const ProgramEntry *entry = &program->entries.items[i];
        if (entry->start < 0 || entry->start >= program->code.count || !depths[entry->start])
            continue;
        *culprit = entry->start;
        error_set(error, ERROR_INPUT, "it starts inside a region");
        error_blame(error, "entry", entry->name);
    }
    arena_free(&arena);
    return !error_failed(error);
}

bool program_validate_code(const Program *program, int *culprit, Error *error)
{
    const IsaTable *table = isa_of_target(&program->target);
    for (*culprit = 0; *culprit < program->code.count; ++*culprit)
        if (!isa_validate(&program->target, &program->code, *culprit, error))
            return false;
    if (!table->check_structure)
        return true;
    if (!table->check_structure(&program->target, &program->code, culprit, error))
        return false;
    *culprit = 0;
    return check_starts(program, culprit, error);
}

static bool check_code(const Program *program, Error *error)
{
    int culprit;
    if (program_validate_code(program, &culprit, error))
        return true;
    const ProgramKernel *kernel = program_kernel_at(program, culprit);
    error_prefix(error, "instruction %d", culprit);
    return kernel && error_blame(error, "kernel", kernel->name);
}

static bool check_type(const Program *program, const ProgramEntry *entry,
                       const ProgramTensor *tensor, Error *error)
{
    if (!isa_check_dtype(tensor->dtype, error) ||
        !isa_check_floats(&program->target, tensor->dtype, error))
        return false;
    if (!dtype_is_onnx(tensor->dtype))
        return error_set(error, ERROR_INPUT, "%s exists only on the device; cast it from or to f32",
                         dtype_name(tensor->dtype));
    if (!real_scale_is_valid(tensor->by, tensor->dtype))
        return error_set(error, ERROR_INPUT,
                         "only integers of up to 32 bits stand for floats, by a positive scale");
    if (!shape_is_valid(&tensor->shape))
        return error_set(error, ERROR_INPUT, "its shape is negative or too large");
    for (int d = 0; d < tensor->shape.rank; d++) {
        LengthId id = tensor->lengths[d];
        if (id > entry->lengths.count)
            return error_set(error, ERROR_INPUT, "dimension %d has a length that is not declared",
                             d);
        if (id && entry->lengths.items[id - 1].most > tensor->shape.dims[d])
            return error_set(error, ERROR_INPUT, "dimension %d has no room for its length", d);
    }
    return true;
}

static bool check_range(int64_t address, int64_t size, int64_t room, const char *space,
                        Error *error)
{
    return (address >= 0 && address <= room - size) ||
           error_set(error, ERROR_INPUT,
                     "its %" PRId64 " bytes at %" PRId64 " lie outside the program's %" PRId64
                     " bytes of %s",
                     size, address, room, space);
}

static bool check_place(const Program *program, int64_t address, int64_t size, Error *error)
{
    if (size && address >= 0 && address < program->sram_bytes)
        return error_set(error, ERROR_INPUT,
                         "it lies in the sram, but a run starts and ends in DRAM");
    return check_range(address, size, program->dram_bytes, "dram", error);
}

static bool check_tensor(const Program *program, const ProgramEntry *entry,
                         const ProgramTensor *tensor, Error *error)
{
    return check_type(program, entry, tensor, error) &&
           check_place(program, tensor->address, program_tensor_bytes(tensor), error);
}

static bool is_like(const ProgramTensor *a, const ProgramTensor *b)
{
    return a->dtype == b->dtype && shape_equal(&a->shape, &b->shape) && !a->by.real && !b->by.real;
}

static bool check_state(const Program *program, const ProgramEntry *entry, int index, Error *error)
{
    const ProgramState *state = &entry->states.items[index];
    const ProgramTensor *ports[] = {&state->before, &state->after};
    for (int i = 0; i < COUNT_OF(ports); i++) {
        if (!(ports[i]->address == PROGRAM_IN_PLACE ? check_type : check_tensor)(program, entry,
                                                                                 ports[i], error))
            return false;
    }
    const ProgramEntry *first = entry;
    for (ptrdiff_t i = entry - program->entries.items; i >= 0; i -= program_stage_count(program))
        first = program->entries.items[i].states.count ? &program->entries.items[i] : first;
    if (first->states.count != entry->states.count || !is_like(ports[0], ports[1]) ||
        first->states.items[index].address != state->address ||
        !is_like(&first->states.items[index].before, ports[0]) ||
        !program_splits_alike(&first->states.items[index], state))
        return error_set(
            error, ERROR_INPUT,
            "it must have one place, type, shape and split in every entry, and no scale");
    return check_range(state->address, program_tensor_bytes(ports[0]), program->state_bytes,
                       "state", error);
}

static bool is_given(const ProgramEntry *entry, int length)
{
    int count = entry->inputs.count;
    for (int i = 0; i < count + entry->states.count; i++) {
        const ProgramTensor *input =
            i < count ? &entry->inputs.items[i] : &entry->states.items[i - count].before;
        if (memchr(input->lengths, length + 1, (size_t)input->shape.rank))
            return true;
    }
    return false;
}

static bool check_length(const Program *program, const ProgramEntry *entry, int index, Error *error)
{
    const Length *length = &entry->lengths.items[index];
    if (!lengths_check(&entry->lengths, index, error))
        return false;
    if (length->kind == LENGTH_GIVEN && !is_given(entry, index))
        error_set(error, ERROR_INPUT, "no input has it, so nothing gives it a value");
    if (length->kind == LENGTH_FOUND && is_given(entry, index))
        error_set(error, ERROR_INPUT, "an input has it, so the run cannot find it");
    if (length->kind == LENGTH_FOUND)
        check_place(program, length->address, sizeof(int64_t), error);
    return !error_failed(error) || error_blame(error, "length", length->name);
}

static bool check_cores(const Target *target, const ProgramEntry *entry, Error *error)
{
    int cores = program_entry_cores(entry);
    if (cores != 1 && target->family != FAMILY_SYSTOLIC)
        return error_set(error, ERROR_INPUT,
                         "it asks for %d cores, but in the %s family instructions do that", cores,
                         target_family_name(target->family));
    return (cores >= 1 && cores <= target_core_count(target)) ||
           error_set(error, ERROR_INPUT, "it asks for %d cores, but cores.count is %" PRId64, cores,
                     target_core_count(target));
}

static bool check_entry(const Program *program, const ProgramEntry *entry, Error *error)
{
    if (!check_cores(&program->target, entry, error))
        return false;
    if (entry->start < 0 || entry->start >= program->code.count)
        return error_set(error, ERROR_INPUT, "it starts at instruction %d, but the code has %d",
                         entry->start, program->code.count);
    for (int i = 0; i < entry->inputs.count; i++)
        if (!check_tensor(program, entry, &entry->inputs.items[i], error))
            return error_blame(error, "input", entry->inputs.items[i].name);
    for (int i = 0; i < entry->outputs.count; i++)
        if (!check_tensor(program, entry, &entry->outputs.items[i], error))
            return error_blame(error, "output", entry->outputs.items[i].name);
    for (int i = 0; i < entry->states.count; i++)
        if (!check_state(program, entry, i, error))
            return error_blame(error, "state", entry->states.items[i].before.name);
    for (int i = 0; i < entry->lengths.count; i++)
        if (!check_length(program, entry, i, error))
            return false;
    return true;
}

bool program_validate_entry(const Program *program, const ProgramEntry *entry, Error *error)
{
    return check_entry(program, entry, error) || error_blame(error, "entry", entry->name);
}

static bool check_entries(const Program *program, Error *error)
{
    if (program->entries.count == 0)
        return error_set(error, ERROR_INPUT, "the program has no entry");
    Arena arena = {0};
    Table names = {0};
    for (int i = 0; i < program->entries.count && !error_failed(error); i++) {
        const ProgramEntry *entry = &program->entries.items[i];
        if (i % program_stage_count(program) == 0 &&
            table_get_name(&names, entry->name) != TABLE_MISSING) {
            error_set(error, ERROR_INPUT, "it is declared twice");
            error_blame(error, "entry", entry->name);
        } else if (!table_put_name(&names, &arena, entry->name, i)) {
            error_no_memory(error);
        } else {
            program_validate_entry(program, entry, error);
        }
    }
    arena_free(&arena);
    return !error_failed(error);
}

static bool check_values(const Program *program, Error *error)
{
    int kept = program_kept_count(program), outputs = program->entries.items->outputs.count;
    return kept <= outputs ||
           error_set(error, ERROR_INPUT, "%d values are kept, but the first entry has %d outputs",
                     kept, outputs);
}

static bool check_watches(const Program *program, Error *error)
{
    for (int i = 0, free_from = 0; i < program->watches.count; i++) {
        const ProgramWatch *item = &program->watches.items[i];
        if (item->start < free_from || item->end <= item->start ||
            item->end > program->code.count || !item->watch->node_count)
            return error_set(error, ERROR_INPUT,
                             "watch %d needs a node, and a range of code within %d to %d", i,
                             free_from, program->code.count);
        free_from = item->end;
    }
    return true;
}

bool program_validate(const Program *program, Error *error)
{
    return target_validate(&program->target, error) && check_memory(program, error) &&
           check_kernels(program, error) && check_code(program, error) &&
           check_entries(program, error) && program_validate_chips(program, error) &&
           check_values(program, error) && check_watches(program, error);
}
