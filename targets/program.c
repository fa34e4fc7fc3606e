/* A program's life in memory: making it, reaching its constants, and looking things up in it. */
#include "targets/program.h"

#include <inttypes.h>
#include <stdlib.h>

Program *program_create(const Target *target, Error *error)
{
    Program *program = calloc(1, sizeof *program);
    if (program)
        program->target = *target;
    else
        error_no_memory(error);
    return program;
}

void program_destroy(Program *program)
{
    if (!program)
        return;
    if (program->constants.release)
        program->constants.release(program->constants.context);
    free(program->storage.held);
    file_unmap(&program->storage.file);
    arena_free(&program->arena);
    free(program);
}

/* Holds a producer to the size that it promised. */
typedef struct {
    const Sink *sink;
    uint64_t left;
} Meter;

static bool write_metered(void *context, const void *bytes, size_t size, Error *error)
{
    Meter *meter = context;
    if (size > meter->left)
        return error_set(error, ERROR_INTERNAL, "the constants are longer than declared");
    meter->left -= size;
    return sink_write(meter->sink, bytes, size, error);
}

static bool refuse_absent(Error *error)
{
    return error_set(error, ERROR_INPUT,
                     "the program's constants are absent, so it can be profiled but not run; "
                     "compile the model with its weights, and without --no-weights");
}

bool program_write_constants(const Program *program, const Sink *sink, Error *error)
{
    const ProgramConstants *constants = &program->constants;
    if (constants->bytes || constants->size_bytes == 0)
        return sink_write(sink, constants->bytes, (size_t)constants->size_bytes, error);
    if (!constants->produce)
        return refuse_absent(error);
    Meter meter = {sink, (uint64_t)constants->size_bytes};
    if (!constants->produce(constants->context, &(Sink){write_metered, &meter}, error))
        return error_set(error, ERROR_INTERNAL, "the constants could not be produced");
    if (meter.left)
        error_set(error, ERROR_INTERNAL, "the constants are %" PRIu64 " bytes short", meter.left);
    return !error_failed(error);
}

static bool write_memory(void *context, const void *bytes, size_t size, Error *error)
{
    (void)error;
    char **next = context;
    memcpy(*next, bytes, size);
    *next += size;
    return true;
}

bool program_hold_constants(Program *program, const Monitor *monitor, Error *error)
{
    enum { CACHE_LINE_BYTES = 64 };
    if (program->constants.bytes)
        return true;
    if (program_lacks_constants(program))
        return refuse_absent(error);
    void *held;
    if (posix_memalign(&held, CACHE_LINE_BYTES, (size_t)max_i64(program->constants.size_bytes, 1)))
        return error_no_memory(error);
    char *next = held;
    Sink sink = monitor_sink(&(MonitoredSink){
        monitor, "constants", {write_memory, &next}, program->constants.size_bytes});
    if (!program_write_constants(program, &sink, error)) {
        free(held);
        return false;
    }
    program->constants.bytes = program->storage.held = held;
    return true;
}

const ProgramEntry *program_entry_or_none(const Program *program, const char *name)
{
    static const ProgramEntry none;
    for (int i = 0; i < program->entries.count; i++)
        if (!name || strcmp(program->entries.items[i].name, name) == 0)
            return &program->entries.items[i];
    return &none;
}

const ProgramEntry *program_entry(const Program *program, const char *name, Error *error)
{
    const ProgramEntry *entry = program_entry_or_none(program, name);
    if (entry->name)
        return entry;
    Text text = {0};
    text_quote(&text, name ? name : "");
    for (int i = 0; i < program->entries.count; i += program_stage_count(program)) {
        text_add(&text, i ? ", " : "; it has ");
        text_quote(&text, program->entries.items[i].name);
    }
    error_set(error, ERROR_INPUT, "the program has no entry %s", text_string(&text));
    text_free(&text);
    return NULL;
}

static int compare_with_watch(const void *instruction, const void *item)
{
    const ProgramWatch *watch = item;
    return *(const int *)instruction < watch->start ? -1 : *(const int *)instruction >= watch->end;
}

const TrapWatch *program_watch_at(const Program *program, int instruction)
{
    if (!program->watches.count)
        return NULL;
    const ProgramWatch *found =
        bsearch(&instruction, program->watches.items, (size_t)program->watches.count, sizeof *found,
                compare_with_watch);
    return found ? found->watch : NULL;
}

const ProgramEntry *program_entry_with_states(const Program *program)
{
    for (int i = program->own_stage; i < program->entries.count; i += program_stage_count(program))
        if (program->entries.items[i].states.count)
            return &program->entries.items[i];
    return NULL;
}

int program_kept_count(const Program *program)
{
    int count = 0;
    for (int i = 0; i < program->values.count; i++)
        count += !*program->values.items[i].why_lost;
    return count;
}

int program_most_cores(const Program *program)
{
    int most = 1;
    for (int i = 0; i < program->entries.count; i++)
        most = (int)max_i64(most, program->entries.items[i].cores);
    return most;
}

const ProgramKernel *program_kernel_at(const Program *program, int instruction)
{
    for (int low = 0, high = program->kernels.count; low < high;) {
        int middle = low + (high - low) / 2;
        const ProgramKernel *kernel = &program->kernels.items[middle];
        if (instruction < kernel->start)
            high = middle;
        else if (instruction >= kernel->end)
            low = middle + 1;
        else
            return kernel;
    }
    return NULL;
}

void program_print_instruction(Text *text, const Program *program, int instruction)
{
    isa_print(text, isa_of_target(&program->target), &program->code.items[instruction], 0);
}
