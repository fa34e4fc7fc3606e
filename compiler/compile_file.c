/* Compiles a model's file. Where rough estimates share the work among several cores, the program is
 * timed, and one that leaves them mostly idle is set against a program for a single core. Likewise
 * a mesh's program whose products were split into terms is set against one that keeps them whole.
 */
#include <stdlib.h>

#include "compiler/backend.h"
#include "compiler/compile_steps.h"
#include "ir/text.h"
#include "passes/family.h"
#include "runtime/timing.h"
#include "support/file.h"

/* A longer program is not timed. */
enum { MOST_TIMED_STEPS = 1 << 22 };
/* More than 1, since one core may have larger tiles and so less to do. */
static const double most_busy_cores = 1.5;

bool compile_read(IrModule *module, const char *path, const OnnxBindings *bindings, Error *error)
{
    *module = (IrModule){0};
    if (!file_has_extension(path, ".kir")) {
        module->graph = onnx_import(path, bindings, error);
        return module->graph != NULL;
    }
    if (bindings->dim_count || bindings->shape_count || bindings->constant_count ||
        bindings->state_count)
        return error_set(error, ERROR_INPUT, "%s: IR text has no dimensions or inputs left to bind",
                         path);
    if (bindings->libraries.count || bindings->inputs.count || bindings->outputs.count ||
        bindings->omissions)
        return error_set(
            error, ERROR_INPUT,
            "%s: only an ONNX model can be cut, have nodes left out or use an operator library",
            path);
    if (bindings->taps_values)
        return error_set(error, ERROR_INPUT,
                         "%s: IR text does not name the model's values; give the ONNX model", path);
    return ir_parse_file(module, path, error);
}

/* The dumps would replace the text that is being compiled, or its side file. */
static bool check_dump_directory(const char *path, const char *directory, Error *error)
{
    if (!directory || !file_has_extension(path, ".kir"))
        return true;
    char *home = file_beside(path, ".");
    if (!home)
        error_no_memory(error);
    else if (file_is_same(home, directory))
        error_set(error, ERROR_INPUT,
                  "%s lies in %s, which the dumps would overwrite; dump into another directory",
                  path, directory);
    free(home);
    return !error_failed(error);
}

static bool start_module(IrModule *module, const char *path, const CompileOptions *options,
                         Error *error)
{
    if (compile_reads_file(options))
        return compile_read(module, path, &options->bindings, error);
    *module = (IrModule){options->gemm         ? gemm_graph(options->gemm, error)
                         : options->collective ? collective_graph(options->collective, error)
                                               : ir_graph_copy(options->imported, error)};
    return module->graph != NULL;
}

static Program *compile_once(const char *path, const CompileOptions *options, Error *error)
{
    IrModule module;
    if (!monitor_report(options->monitor, "import", 0, error) ||
        !start_module(&module, path, options, error))
        return NULL;
    Program *program = compile_module(module, options, error);
    if (!program && error->code != ERROR_FILE)
        error_prefix(error, "%s", path);
    return program;
}

bool compile_can_read_again(const char *path, OnnxNames libraries)
{
    bool can = file_is_regular(path);
    for (int i = 0; i < libraries.count; i++)
        can &= file_is_regular(libraries.items[i]);
    return can;
}

/* With 0 cycles if it cannot be timed. */
static TimingCounts time_program(const Program *program, const Monitor *monitor)
{
    Arena arena = {0};
    Error failure = {0};
    Timing timing;
    bool ok = program &&
              timing_simulate(program, program->entries.items,
                              (RunLimits){MOST_TIMED_STEPS, monitor}, &arena, &timing, &failure);
    error_clear(&failure);
    arena_free(&arena);
    return ok ? timing.total : (TimingCounts){0};
}

/* The cycles that one core would have to beat, or 0 if it has too much to do for that. */
static int64_t cycles_to_beat(const Program *program, const Monitor *monitor)
{
    TimingCounts counts = time_program(program, monitor);
    double busy = (double)max_i64(counts.matrix_busy_cycles, counts.vector_busy_cycles) *
                  program_entry_cores(program->entries.items);
    return busy < most_busy_cores * (double)counts.cycles ? counts.cycles : 0;
}

CompileOptions compile_quietly(CompileOptions options, OnnxOmissions *omissions)
{
    *omissions =
        (OnnxOmissions){options.bindings.omissions ? options.bindings.omissions->arena : NULL};
    options.bindings.omissions = omissions->arena ? omissions : NULL;
    options.explanation = NULL;
    options.dump = (DumpOptions){0};
    return options;
}

/* Gives the program for other options if it takes fewer cycles, and otherwise NULL. Only then are
 * its explanation and dumps made. */
static Program *compile_if_faster(const char *path, CompileOptions options, int64_t cycles,
                                  Error *error)
{
    OnnxOmissions listed_again;
    CompileOptions quiet = compile_quietly(options, &listed_again);
    options.bindings.omissions = quiet.bindings.omissions;
    Error failure = {0};
    Program *program = compile_once(path, &quiet, &failure);
    if (failure.code == ERROR_MEMORY)
        error_no_memory(error);
    error_clear(&failure);
    int64_t own = time_program(program, options.monitor).cycles;
    bool wins = own && own < cycles;
    if (wins && !options.explanation && !dump_is_wanted(&options.dump))
        return program;
    program_destroy(program);
    if (wins)
        explanation_restart(options.explanation);
    return wins ? compile_once(path, &options, error) : NULL;
}

/* The cycles that the rival of the `first` program, which may have failed, has to beat; 0 if it has
 * none. */
static int64_t find_rival(CompileOptions *rival, const Program *first, const PassContext *context,
                          const Error *error)
{
    const PassFamily *family = pass_family(rival->target);
    if (*rival->has_terms && !family->estimator) {
        rival->keeps_products_whole = true;
        return first                         ? time_program(first, rival->monitor).cycles
               : error->code == ERROR_MEMORY ? 0
                                             : INT64_MAX;
    }
    if (!family->deals_loops || rival->target->cores.count == 1 || !context->keeps_on_chip)
        return 0;
    rival->uses_one_core = true;
    /* A pin may suit only the kernels of the program for one core. */
    bool may_be_pin = rival->pin_count && error->code == ERROR_INPUT;
    return first ? cycles_to_beat(first, rival->monitor) : may_be_pin ? INT64_MAX : 0;
}

Program *compile_best(const char *path, CompileOptions options, Error *error)
{
    PassContext context;
    bool has_terms = false, *any_has_terms = options.has_terms;
    options.has_terms = &has_terms;
    if (!compile_pass_context(&options, &context, error) ||
        !check_dump_directory(path, options.dump.directory, error))
        return NULL;
    Program *first = compile_once(path, &options, error);
    if (any_has_terms)
        *any_has_terms |= has_terms;
    if (!context.search_tiles ||
        (compile_reads_file(&options) && !compile_can_read_again(path, options.bindings.libraries)))
        return first;
    int64_t cycles = find_rival(&options, first, &context, error);
    Error failure = {0};
    Program *rival = cycles ? compile_if_faster(path, options, cycles, &failure) : NULL;
    if (!rival && !error_failed(&failure))
        return first;
    program_destroy(first);
    error_clear(error);
    *error = failure;
    return rival;
}

Program *compile_file(const char *path, const CompileOptions *options, Error *error)
{
    Calibration own = {0};
    CompileOptions learning = *options;
    learning.learnt = options->learnt ? options->learnt : &own;
    learning.dump.held = &(HeldDumps){0};
    Program *program = compile_for_chips(path, learning, error);
    calibration_free(&own);
    /* A search that was cut short may have settled for another program. */
    bool has_dumped = dump_release(&learning.dump, error);
    if (monitor_check(options->monitor, error) && has_dumped)
        return program;
    program_destroy(program);
    return NULL;
}
