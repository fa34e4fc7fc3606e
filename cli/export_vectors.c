/* kiln export --vectors: one checked run, whose journal streams into the folder. A program that
 * passes the check writes the same values however fast each part of a machine goes. */
#include "cli/export.h"
#include "cli/report.h"
#include "cli/runner.h"
#include "cli/state.h"
#include "cli/vectors.h"

/* Within the most, a Verilog integer can count the steps and the writes. */
#define USUAL_MAX_BYTES ((int64_t)1 << 30)
#define MOST_MAX_BYTES ((int64_t)64 << 30)

enum { RECORD_CHARACTERS = 64 };

static bool read_max_size(Vectors *vectors)
{
    const char *word = call_option(vectors->call, OPTION_MAX_SIZE);
    int64_t bytes = word ? parse_size(word) : USUAL_MAX_BYTES;
    vectors->max_bytes = bytes;
    return (bytes > 0 && bytes <= MOST_MAX_BYTES) ||
           call_bad_usage(vectors->call,
                          "--max-size is \"%s\", expected a size of up to 64GiB, such as 500MiB",
                          word);
}

static bool read_which(Vectors *vectors)
{
    Invocation *call = vectors->call;
    const char *word = call_option(call, OPTION_WRITES);
    while (word && vectors->which < WRITES_COUNT &&
           strcmp(word, vectors_writes_names[vectors->which]) != 0)
        vectors->which++;
    if (vectors->which == WRITES_COUNT)
        return call_bad_usage(call, "--writes is \"%s\", expected all, memory or none", word);
    return vectors->which != WRITES_NONE || !call_option(call, OPTION_KERNEL) ||
           call_bad_usage(call, "--writes none records no kernel, so leave out --kernel");
}

static bool check_kernel_name(const Vectors *vectors, const char *name)
{
    Nearest nearest = {name};
    for (int i = 0; i < vectors->program->kernels.count; i++) {
        if (strcmp(vectors->program->kernels.items[i].name, name) == 0)
            return true;
        nearest_offer(&nearest, vectors->program->kernels.items[i].name);
    }
    Text text = {0};
    text_quote(&text, name);
    nearest_suggest(&text, &nearest);
    error_set(&vectors->call->error, ERROR_INPUT, "%s has no kernel %s", vectors->call->operand,
              text_string(&text));
    text_free(&text);
    return false;
}

static bool check_program(const Vectors *vectors)
{
    Invocation *call = vectors->call;
    if (vectors->program->chips > 1)
        return error_set(&call->error, ERROR_INPUT,
                         "%s is for %d chips, but vectors are of one; compile it without --chips",
                         call->operand, vectors->program->chips);
    const Words *names = &call->arguments.values[OPTION_KERNEL];
    for (int i = 0; i < names->count; i++)
        if (!check_kernel_name(vectors, names->items[i]))
            return false;
    return true;
}

bool vectors_records_kernel(const Vectors *vectors, const ProgramKernel *kernel)
{
    const Words *names = &vectors->call->arguments.values[OPTION_KERNEL];
    return names->count ? kernel && words_find(names, kernel->name) >= 0
                        : vectors->which != WRITES_NONE;
}

static const bool *choose_instructions(const Vectors *vectors)
{
    const Program *program = vectors->program;
    bool *chosen = ARENA_NEW(&vectors->call->arena, bool, program->code.count);
    for (int i = 0; chosen && i < program->code.count; i++)
        chosen[i] = vectors_records_kernel(vectors, program_kernel_at(program, i));
    return chosen;
}

static bool put_write(void *context, const JournalWrite *write, Error *error)
{
    Vectors *vectors = context;
    char line[RECORD_CHARACTERS], *at = line;
    at = vectors_put_hex(at, (uint64_t)write->place, 2, '_');
    at = vectors_put_hex(at, (uint64_t)write->size_bytes, 2, '_');
    at = vectors_put_hex(at, write->writer, 8, '_');
    at = vectors_put_hex(at, (uint64_t)write->address, 16, '_');
    at = vectors_put_hex(at, write->data, 16, '\n');
    vectors->write_count++;
    return vectors_put(vectors, VECTORS_WRITES, line, (size_t)(at - line), error);
}

static bool put_step(void *context, const JournalStep *step, Error *error)
{
    Vectors *vectors = context;
    char line[RECORD_CHARACTERS], *at = line;
    at = vectors_put_hex(at, (uint64_t)step->queue, 2, '_');
    at = vectors_put_hex(at, step->agent, 8, '_');
    at = vectors_put_hex(at, (uint64_t)step->instruction, 8, '_');
    at = vectors_put_hex(at, (uint64_t)vectors->first_write, 8, '_');
    at = vectors_put_hex(at, (uint64_t)(vectors->write_count - vectors->first_write), 8, '\n');
    vectors->first_write = vectors->write_count;
    vectors->step_count++;
    return vectors_put(vectors, VECTORS_STEPS, line, (size_t)(at - line), error);
}

static bool begin(void *context, const JournalView *view, Error *error)
{
    return vectors_write_images(context, view, error);
}

static bool end(void *context, const JournalView *view, Error *error)
{
    Vectors *vectors = context;
    memcpy(vectors->lengths, view->lengths, sizeof vectors->lengths);
    return vectors_write_expected(vectors, view, error);
}

static bool record_run(Vectors *vectors, const Runner *runner)
{
    static const JournalHooks hooks = {begin, put_write, put_step, end};
    Invocation *call = vectors->call;
    Journal journal = {&hooks, vectors, choose_instructions(vectors), vectors->which == WRITES_ALL};
    if (!journal.chosen)
        return error_no_memory(&call->error);
    machine_set_journal(call->machine->machine, &journal);
    bool ok = runner_run(call, runner);
    machine_set_journal(call->machine->machine, NULL);
    error_clear(&journal.error);
    return ok;
}

/* All are claimed first, so that a name that is taken does not show only after a long run. */
static bool fill_folder(Vectors *vectors, ExportFolder *folder, const Runner *runner)
{
#define AS_NAME(id, name) name,
    static const char *const names[] = {VECTORS_FILES(AS_NAME)};
    for (int i = 0; i < VECTORS_FILE_COUNT; i++)
        if (!(vectors->files[i] = export_folder_create(folder, names[i])))
            return false;
    return vectors_write_code(vectors) && record_run(vectors, runner) &&
           vectors_write_manifest(vectors) && vectors_write_header(vectors);
}

static void report_counts(const Vectors *vectors)
{
    Invocation *call = vectors->call;
    report_count(&call->text, vectors->step_count);
    text_add(&call->text, " steps with ");
    report_count(&call->text, vectors->write_count);
    text_add(&call->text, " writes\n");
    report_set(call->json, "step_count", json_integer(vectors->step_count));
    report_set(call->json, "write_count", json_integer(vectors->write_count));
}

bool export_vectors(Invocation *call, const char *directory)
{
    Vectors vectors = {call};
    ExportFolder folder;
    Runner runner;
    if (!read_which(&vectors) || !read_max_size(&vectors) ||
        !runner_start(call, &runner, call_option(call, OPTION_RANDOM_INPUTS) != NULL, true))
        return false;
    vectors.program = api_program(call->program);
    if (!check_program(&vectors) || !(vectors.entry = state_entry(call)) ||
        !export_folder_open(&folder, call, directory, "vectors"))
        return false;
    fill_folder(&vectors, &folder, &runner);
    if (!export_folder_finish(&folder))
        return false;
    report_counts(&vectors);
    return true;
}
