/* Chooses how a model is spread over chips, by compiling and timing each way that is left open. */
#include "compiler/compile_steps.h"

#include <inttypes.h>

#include "compiler/backend.h"
#include "runtime/timing.h"
#include "targets/topology.h"

typedef struct {
    const char *path;
    CompileOptions options;
    Text account; /* of those that were tried */
    Program *best;
    Parallelism chosen;
    TimingCounts counts;
} Contest;

/* Where both are open, tensor parallelism takes one chip, a node or all that data leaves. */
static bool is_worth_trying(const Parallelism *request, const Parallelism *way, int node_chips)
{
    int tensor = way->ways[PARALLEL_TENSOR];
    return request->ways[PARALLEL_TENSOR] != WAYS_ANY || way->ways[PARALLEL_PIPELINE] == 1 ||
           tensor == 1 || tensor == node_chips;
}

/* Gives up to `room` of them, and returns how many there are. */
static int list_ways(const CompileOptions *options, Parallelism *ways, int room)
{
    const Parallelism *request = &options->parallelism;
    int chips = request->chips, count = 0;
    int node_chips = topology_of(options->target, chips).node_chips;
    for (int data = chips; data >= 1; data--) {
        for (int tensor = chips / data; tensor >= 1 && chips % data == 0; tensor--) {
            Parallelism way = {chips,
                               {[PARALLEL_TENSOR] = tensor,
                                [PARALLEL_PIPELINE] = chips / data / tensor,
                                [PARALLEL_DATA] = data}};
            if (parallelism_allows(request, &way) && is_worth_trying(request, &way, node_chips) &&
                count++ < room)
                ways[count - 1] = way;
        }
    }
    return count;
}

/* Of the last entry, which for a language model is the step that it repeats. */
static bool time_last_entry(const Program *program, const Monitor *monitor, TimingCounts *counts,
                            Error *error)
{
    Arena arena = {0};
    Timing timing;
    const ProgramEntry *entry = program_named_entry(program, program_named_count(program) - 1);
    bool ok = timing_simulate(program, entry, (RunLimits){0, monitor}, &arena, &timing, error);
    *counts = ok ? timing.total : (TimingCounts){0};
    arena_free(&arena);
    return ok;
}

static const char *without_path(const char *message, const char *path)
{
    size_t length = strlen(path);
    return strncmp(message, path, length) == 0 && strncmp(message + length, ": ", 2) == 0
               ? message + length + 2
               : message;
}

/* Stages take turns, so one chip at a time reads what the best so far reads on several. */
static bool is_hopeless(const Contest *c, Parallelism way)
{
    const double margin = 2;
    const int *best = c->chosen.ways;
    return c->best && way.ways[PARALLEL_DATA] == best[PARALLEL_DATA] &&
           (double)c->counts.dram_busy_cycles * best[PARALLEL_TENSOR] / way.ways[PARALLEL_TENSOR] >
               margin * (double)c->counts.cycles;
}

/* Only what a way cannot do is held against it; any other failure ends the contest. */
static bool try_way(Contest *c, Parallelism way, Error *error)
{
    text_add(&c->account, "\n  ");
    parallelism_print(&c->account, &way);
    if (is_hopeless(c, way)) {
        text_add(&c->account, ": not compiled, since reading its weights would take far longer");
        return true;
    }
    OnnxOmissions listed_again;
    CompileOptions quiet = compile_quietly(c->options, &listed_again);
    quiet.parallelism = way;
    TimingCounts counts = {0};
    Program *program = compile_entries(c->path, quiet, error);
    bool ok = program && time_last_entry(program, quiet.monitor, &counts, error);
    if (ok)
        text_format(&c->account, ": %" PRId64 " cycles", counts.cycles);
    if (ok && (!c->best || counts.cycles < c->counts.cycles)) {
        program_destroy(c->best);
        c->best = program, c->chosen = way, c->counts = counts;
        return true;
    }
    program_destroy(program);
    if (error->code == ERROR_UNSUPPORTED) {
        text_format(&c->account, ": %s", without_path(error_message(error), c->path));
        error_clear(error);
    }
    return !error_failed(error);
}

static bool finish(Contest *c, Error *error)
{
    if (!c->best)
        return error_set(error, ERROR_UNSUPPORTED, "%s: no way to spread it over %d chips works:%s",
                         c->path, c->options.parallelism.chips, text_string(&c->account));
    if (c->options.explanation || dump_is_wanted(&c->options.dump) ||
        c->options.bindings.omissions) {
        program_destroy(c->best);
        c->options.parallelism = c->chosen;
        if (!(c->best = compile_entries(c->path, c->options, error)))
            return false;
    }
    Text name = {0};
    parallelism_print(&name, &c->chosen);
    bool ok = backend_note(c->best, error,
                           "--parallel %s has the least simulated latency of those tried:%s",
                           text_string(&name), text_string(&c->account));
    text_free(&name);
    return ok;
}

Program *compile_for_chips(const char *path, CompileOptions options, Error *error)
{
    enum { MOST_WAYS = 64 };
    Parallelism ways[MOST_WAYS];
    options.parallelism.chips = (int)max_i64(options.parallelism.chips, 1);
    int chips = options.parallelism.chips, count = list_ways(&options, ways, MOST_WAYS);
    if (!count)
        error_set(error, ERROR_INPUT,
                  "--parallel does not suit %d chip%s: the numbers of its kinds multiply to "
                  "--chips, and one that is left out is at least 2",
                  chips, chips == 1 ? "" : "s");
    else if (count > MOST_WAYS)
        error_set(error, ERROR_INPUT, "there are %d ways to use %d chips; give --parallel numbers",
                  count, chips);
    else if (chips > 1 && compile_reads_file(&options) &&
             !compile_can_read_again(path, options.bindings.libraries))
        error_set(error, ERROR_INPUT,
                  "%s: --chips reads a model more than once, so not from a pipe", path);
    if (error_failed(error))
        return NULL;
    if (count == 1) {
        options.parallelism = ways[0];
        return compile_entries(path, options, error);
    }
    Contest c = {path, options};
    bool ok = true;
    for (int i = 0; i < count && ok; i++)
        ok = try_way(&c, ways[i], error);
    ok = ok && finish(&c, error);
    text_free(&c.account);
    if (ok)
        return c.best;
    program_destroy(c.best);
    return NULL;
}
