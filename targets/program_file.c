/* Saving and loading programs: what each section of the container holds. Every part has a writer
 * and a reader side by side. Readers allocate only for bytes that they have read, so a count in a
 * damaged file costs no memory. */
#include <limits.h>

#include "targets/encoding.h"
#include "targets/program_parts.h"

static void write_target(Text *out, const Program *program)
{
    target_encode(out, &program->target);
}

/* The target is validated at once, because it chooses the table that decodes the code. */
static void read_target(RecordReader *in, Program *program)
{
    if (target_decode(in, &program->target))
        target_validate(&program->target, in->error);
}

static void write_memory(Text *out, const Program *program)
{
    record_put_u64(out, (uint64_t)program->dram_bytes);
    record_put_u64(out, (uint64_t)program->state_bytes);
}

static void read_memory(RecordReader *in, Program *program)
{
    program->dram_bytes = (int64_t)record_u64(in);
    program->state_bytes = (int64_t)record_u64(in);
}

static bool uses_sram(const Program *program)
{
    return program->sram_bytes > 0;
}

static void write_sram(Text *out, const Program *program)
{
    record_put_u64(out, (uint64_t)program->sram_bytes);
}

static void read_sram(RecordReader *in, Program *program)
{
    program->sram_bytes = (int64_t)record_u64(in);
}

static void write_tensor(Text *out, const ProgramTensor *tensor)
{
    record_put_string(out, tensor->name);
    record_put_u32(out, tensor->dtype);
    record_put_u64(out, (uint64_t)tensor->address);
    record_put_u32(out, (uint32_t)tensor->shape.rank);
    for (int d = 0; d < tensor->shape.rank; d++) {
        record_put_u64(out, (uint64_t)tensor->shape.dims[d]);
        record_put_u32(out, tensor->lengths[d]);
    }
    record_put_u32(out, tensor->by.real);
    record_put_u32(out, (uint32_t)scalar_from_double(DTYPE_F32, tensor->by.scale).bits);
    record_put_u32(out, (uint32_t)tensor->by.zero);
}

static void write_tensors(Text *out, const ProgramTensor *tensors, int count)
{
    record_put_u32(out, (uint32_t)count);
    for (int i = 0; i < count; i++)
        write_tensor(out, &tensors[i]);
}

static ProgramTensor read_tensor(RecordReader *in, Arena *arena)
{
    ProgramTensor tensor = {.name = record_string(in, arena)};
    tensor.dtype = (DType)record_int(in, UINT16_MAX, "an element type");
    tensor.address = (int64_t)record_u64(in);
    tensor.shape.rank = record_int(in, MAX_RANK, "a rank");
    for (int d = 0; d < tensor.shape.rank; d++) {
        tensor.shape.dims[d] = (int64_t)record_u64(in);
        tensor.lengths[d] = (uint8_t)record_int(in, UINT8_MAX, "the number of a length");
    }
    tensor.by.real = (DType)record_int(in, UINT16_MAX, "an element type");
    tensor.by.scale = (float)scalar_to_double((Scalar){DTYPE_F32, record_u32(in)});
    tensor.by.zero = (int32_t)record_u32(in);
    return tensor;
}

static void write_length(Text *out, const Length *length)
{
    record_put_string(out, length->name);
    record_put_u32(out, length->kind);
    record_put_u64(out, (uint64_t)length->least);
    record_put_u64(out, (uint64_t)length->most);
    for (int i = 0; i < LENGTH_OPERANDS && length->kind == LENGTH_DERIVED; i++) {
        record_put_u32(out, length->operands[i].length);
        if (!length->operands[i].length)
            record_put_u64(out, (uint64_t)length->operands[i].number);
    }
    if (length->kind == LENGTH_FOUND)
        record_put_u64(out, (uint64_t)length->address);
}

static Length read_length(RecordReader *in, Arena *arena)
{
    Length length = {.name = record_string(in, arena)};
    length.kind = (LengthKind)record_int(in, LENGTH_FOUND, "a kind of length");
    length.least = (int64_t)record_u64(in);
    length.most = (int64_t)record_u64(in);
    for (int i = 0; i < LENGTH_OPERANDS && length.kind == LENGTH_DERIVED; i++) {
        length.operands[i].length = (LengthId)record_int(in, LENGTHS_MAX, "the number of a length");
        if (!length.operands[i].length)
            length.operands[i].number = (int64_t)record_u64(in);
    }
    length.address = length.kind == LENGTH_FOUND ? (int64_t)record_u64(in) : 0;
    return length;
}

static void write_entries(Text *out, const Program *program)
{
    record_put_u32(out, (uint32_t)program->entries.count);
    for (int i = 0; i < program->entries.count; i++) {
        const ProgramEntry *entry = &program->entries.items[i];
        record_put_string(out, entry->name);
        record_put_u32(out, (uint32_t)entry->start);
        record_put_u32(out, (uint32_t)entry->lengths.count);
        for (int l = 0; l < entry->lengths.count; l++)
            write_length(out, &entry->lengths.items[l]);
        write_tensors(out, entry->inputs.items, entry->inputs.count);
        write_tensors(out, entry->outputs.items, entry->outputs.count);
    }
}

static ProgramEntry read_entry(RecordReader *in, Arena *arena)
{
    ProgramEntry entry = {.name = record_string(in, arena)};
    entry.start = record_int(in, INT_MAX, "an entry's start");
    READ_LIST(in, arena, &entry.lengths, read_length);
    READ_LIST(in, arena, &entry.inputs, read_tensor);
    READ_LIST(in, arena, &entry.outputs, read_tensor);
    return entry;
}

static void read_entries(RecordReader *in, Program *program)
{
    READ_LIST(in, &program->arena, &program->entries, read_entry);
}

static bool has_states(const Program *program)
{
    bool has = false;
    for (int i = 0; i < program->entries.count; i++)
        has |= program->entries.items[i].states.count > 0;
    return has;
}

static void write_states(Text *out, const Program *program)
{
    for (int i = 0; i < program->entries.count; i++) {
        const ProgramEntry *entry = &program->entries.items[i];
        record_put_u32(out, (uint32_t)entry->states.count);
        for (int s = 0; s < entry->states.count; s++) {
            record_put_u64(out, (uint64_t)entry->states.items[s].address);
            write_tensor(out, &entry->states.items[s].before);
            write_tensor(out, &entry->states.items[s].after);
        }
    }
}

static ProgramState read_state(RecordReader *in, Arena *arena)
{
    ProgramState state = {(int64_t)record_u64(in)};
    state.before = read_tensor(in, arena);
    state.after = read_tensor(in, arena);
    return state;
}

static void read_states(RecordReader *in, Program *program)
{
    for (int i = 0; i < program->entries.count; i++)
        READ_LIST(in, &program->arena, &program->entries.items[i].states, read_state);
}

static bool has_several_cores(const Program *program)
{
    return program_most_cores(program) > 1;
}

static void write_cores(Text *out, const Program *program)
{
    for (int i = 0; i < program->entries.count; i++)
        record_put_u32(out, (uint32_t)program_entry_cores(&program->entries.items[i]));
}

static void read_cores(RecordReader *in, Program *program)
{
    for (int i = 0; i < program->entries.count; i++)
        if (!(program->entries.items[i].cores = record_int(in, INT_MAX, "a number of cores")))
            error_set(in->error, ERROR_INPUT, "an entry has no cores");
}

static void write_tasks(Text *out, const ProgramTasks *tasks)
{
    record_put_u64(out, (uint64_t)tasks->count);
    if (!tasks->count)
        return;
    record_put_u32(out, (uint32_t)tasks->start);
    record_put_u32(out, (uint32_t)tasks->end);
    record_put_u64(out, (uint64_t)tasks->staging_bytes[SPACE_SCRATCHPAD]);
    record_put_u64(out, (uint64_t)tasks->staging_bytes[SPACE_ACCUMULATOR]);
}

static ProgramTasks read_tasks(RecordReader *in)
{
    ProgramTasks tasks = {(int64_t)record_u64(in)};
    if (!tasks.count)
        return tasks;
    tasks.start = record_int(in, INT_MAX, "a task's start");
    tasks.end = record_int(in, INT_MAX, "a task's end");
    tasks.staging_bytes[SPACE_SCRATCHPAD] = (int64_t)record_u64(in);
    tasks.staging_bytes[SPACE_ACCUMULATOR] = (int64_t)record_u64(in);
    return tasks;
}

static void write_kernels(Text *out, const Program *program)
{
    record_put_u32(out, (uint32_t)program->kernels.count);
    for (int i = 0; i < program->kernels.count; i++) {
        const ProgramKernel *kernel = &program->kernels.items[i];
        record_put_string(out, kernel->name);
        record_put_u32(out, (uint32_t)kernel->start);
        record_put_u32(out, (uint32_t)kernel->end);
        part_put_strings(out, kernel->nodes.items, kernel->nodes.count);
        write_tasks(out, &kernel->tasks);
    }
}

static ProgramKernel read_kernel(RecordReader *in, Arena *arena)
{
    ProgramKernel kernel = {.name = record_string(in, arena)};
    kernel.start = record_int(in, INT_MAX, "a kernel's start");
    kernel.end = record_int(in, INT_MAX, "a kernel's end");
    READ_LIST(in, arena, &kernel.nodes, record_string);
    kernel.tasks = read_tasks(in);
    return kernel;
}

static void read_kernels(RecordReader *in, Program *program)
{
    READ_LIST(in, &program->arena, &program->kernels, read_kernel);
}

static void write_notes(Text *out, const Program *program)
{
    part_put_strings(out, program->notes.items, program->notes.count);
}

static void read_notes(RecordReader *in, Program *program)
{
    READ_LIST(in, &program->arena, &program->notes, record_string);
}

static bool stream_constants(const void *program, const Sink *sink, Error *error)
{
    return program_lacks_constants(program) || program_write_constants(program, sink, error);
}

static void write_absence(Text *out, const Program *program)
{
    record_put_u64(out, (uint64_t)program->constants.size_bytes);
}

static void read_absence(RecordReader *in, Program *program)
{
    program->constants.size_bytes = (int64_t)record_u64(in);
}

static void read_constants(RecordReader *in, Program *program)
{
    if (program_lacks_constants(program))
        return;
    program->constants.size_bytes = (int64_t)in->left;
    program->constants.bytes = record_bytes(in, in->left);
}

/* In the order of writing and of reading. */
static const Part *const parts[] = {
    &(const Part){"TRGT", 0, write_target, read_target},
    &(const Part){"MEMS", 0, write_memory, read_memory},
    &(const Part){"SRAM", 0, write_sram, read_sram, uses_sram},
    &(const Part){"ENTR", 0, write_entries, read_entries},
    &(const Part){"STAT", 0, write_states, read_states, has_states},
    &(const Part){"CORE", 0, write_cores, read_cores, has_several_cores},
    &part_chips,
    &part_code,
    &(const Part){"KERN", 0, write_kernels, read_kernels},
    &(const Part){"NOTE", 0, write_notes, read_notes},
    &part_useful_shares,
    &part_values,
    &part_watches,
    &part_model,
    &part_tiles,
    &(const Part){"ABSN", 0, write_absence, read_absence, program_lacks_constants},
    &(const Part){"CNST", SECTION_MAPPED, NULL, read_constants},
};

static Section make_section(const Part *part, const Program *program, Text *contents)
{
    Section section = {.flags = part->flags};
    memcpy(section.tag, part->tag, sizeof section.tag);
    if (part->write) {
        part->write(contents, program);
        section.bytes = (const uint8_t *)contents->data;
        section.size = contents->length;
    } else {
        section.stream = stream_constants;
        section.context = program;
        section.size =
            program_lacks_constants(program) ? 0 : (uint64_t)program->constants.size_bytes;
    }
    return section;
}

bool program_save(const Program *program, const char *path, const Monitor *monitor, Error *error)
{
    /* Damaged constants must not be given a fresh checksum. */
    if (!program_validate(program, error) || !program_check_constants(program, error))
        return false;
    Container container = {0};
    Text contents[COUNT_OF(parts)] = {{0}};
    for (int i = 0; i < COUNT_OF(parts); i++) {
        if (parts[i]->is_needed && !parts[i]->is_needed(program))
            continue;
        container.sections[container.count++] = make_section(parts[i], program, &contents[i]);
        if (contents[i].failed)
            error_no_memory(error);
    }
    OutputFile file;
    if (!error_failed(error) && output_open(&file, path, error)) {
        MonitoredSink monitored = {monitor, "constants", output_sink(&file)};
        for (int i = 0; i < container.count; i++)
            monitored.size_bytes += (int64_t)container.sections[i].size;
        Sink sink = monitor_sink(&monitored);
        container_write(&container, &sink, error);
        output_finish(&file, error);
    }
    for (int i = 0; i < COUNT_OF(parts); i++)
        text_free(&contents[i]);
    return !error_failed(error);
}

/* Finds the section of each part, and passes over optional ones that no part reads. */
static bool match_sections(const Container *container, const Section **found, Error *error)
{
    for (int i = 0; i < container->count; i++) {
        const Section *section = &container->sections[i];
        int part = 0;
        while (part < COUNT_OF(parts) && strcmp(parts[part]->tag, section->tag) != 0)
            part++;
        if (part == COUNT_OF(parts) && section->flags & SECTION_OPTIONAL)
            continue;
        if (part == COUNT_OF(parts) || section->flags != parts[part]->flags)
            return error_set(error, ERROR_UNSUPPORTED, "section %s needs a newer Kiln",
                             section->tag);
        if (found[part])
            return error_set(error, ERROR_INPUT, "section %s appears twice", section->tag);
        found[part] = section;
    }
    return true;
}

static bool read_parts(Program *program, const MappedFile *file, Error *error)
{
    Container container;
    const Section *found[COUNT_OF(parts)] = {0};
    if (!container_read(&container, file->data, file->size, error) ||
        !match_sections(&container, found, error))
        return false;
    for (int i = 0; i < COUNT_OF(parts); i++) {
        if (!found[i] && parts[i]->is_needed)
            continue;
        if (!found[i])
            return error_set(error, ERROR_INPUT, "section %s is missing", parts[i]->tag);
        RecordReader in = {found[i]->bytes, found[i]->size, error};
        parts[i]->read(&in, program);
        if (record_more(&in))
            error_set(error, ERROR_INPUT, "there are bytes after its last record");
        if (error_failed(error))
            return error_prefix(error, "section %s", parts[i]->tag);
        if (parts[i]->read == read_constants)
            program->storage.constants_hash = found[i]->hash;
    }
    return true;
}

Program *program_load(const char *path, Error *error)
{
    Program *program = program_create(&(Target){0}, error);
    if (program && file_map(&program->storage.file, path, error)) {
        program->storage.path = arena_string(&program->arena, path);
        if (!program->storage.path)
            error_no_memory(error);
        else if (read_parts(program, &program->storage.file, error) &&
                 program_validate(program, error))
            return program;
        error_prefix(error, "%s", path);
    }
    program_destroy(program);
    return NULL;
}

bool program_has_magic(const uint8_t *bytes, size_t size)
{
    return container_has_magic(bytes, size);
}

bool program_check_constants(const Program *program, Error *error)
{
    const ProgramConstants *constants = &program->constants;
    if (!program->storage.path || program_lacks_constants(program) ||
        container_hash(constants->bytes, (size_t)constants->size_bytes) ==
            program->storage.constants_hash)
        return true;
    return error_set(error, ERROR_INPUT,
                     "%s: the file is damaged: the constants fail their checksum",
                     program->storage.path);
}
