/* Compiles and times one point as `kiln profile` would, but from a model that is imported once and
 * with what calibration has found for other points. */
#include <stdlib.h>
#include <xxhash.h>

#include "cli/conditions.h"
#include "cli/profile_generation.h"
#include "cli/sweep.h"
#include "runtime/api_profile.h"
#include "targets/area.h"
#include "targets/encoding.h"

/* Once it is settled, compiling only reads it. */
typedef struct {
    uint64_t key;
    pthread_mutex_t lock;
    Calibration calibration;
} Lesson;

struct SweepWorkload {
    pthread_mutex_t lock;
    bool is_read;
    Arena arena;
    OnnxBindings bindings;
    OnnxOmissions omissions;
    IrModule module;
    Error error; /* of the import */
    ARRAY(Lesson *) lessons;
};

SweepWorkload *sweep_workload_create(void)
{
    SweepWorkload *workload = malloc(sizeof *workload);
    if (workload)
        *workload = (SweepWorkload){.lock = PTHREAD_MUTEX_INITIALIZER};
    return workload;
}

void sweep_workload_destroy(SweepWorkload *workload)
{
    for (int i = 0; i < workload->lessons.count; i++)
        calibration_free(&workload->lessons.items[i]->calibration);
    ir_graph_destroy(workload->module.graph);
    error_clear(&workload->error);
    arena_free(&workload->arena);
    free(workload);
}

static const char *model_path(const Sweep *sweep, const SweepPoint *point)
{
    return sweep->models.items[point->at[SWEEP_MODEL]];
}

static bool import_once(const Sweep *sweep, SweepWorkload *w, const SweepPoint *point, Error *error)
{
    pthread_mutex_lock(&w->lock);
    if (!w->is_read && sweep_point_bindings(sweep, point, &w->arena, &w->bindings, &w->error)) {
        w->omissions.arena = &w->arena;
        w->bindings.omissions = w->bindings.omissions ? &w->omissions : NULL;
        compile_read(&w->module, model_path(sweep, point), &w->bindings, &w->error);
    }
    w->is_read = true;
    pthread_mutex_unlock(&w->lock);
    return !error_failed(&w->error) || error_copy(error, &w->error);
}

static void describe_graph(const IrGraph *graph, Text *key)
{
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        text_format(key, " %d", node->op);
        shape_print(key, &node->type.shape);
        for (int i = 0; i < node->input_count; i++)
            text_format(key, ",%d", node->inputs[i]);
    }
}

/* Which layers stay wide depends on a machine's formats and sums, and in fixed point on more. */
static void describe_arithmetic(const Target *target, Text *key)
{
    if (!target_has_floats(target)) {
        target_encode(key, target);
        return;
    }
    text_format(key, " %d %d", target->family, target_has_matrix_unit(target));
    text_append(key, &target->arithmetic, sizeof target->arithmetic);
    for (int i = 0; i < target->matrix.format_count; i++)
        text_format(key, " %s", target->matrix.formats[i].input);
}

/* A hash of what calibration depends on. The passes before it are quick, and seldom tell one
 * machine from another. */
static bool find_lesson_key(const CompileOptions *options, uint64_t *hash, Error *error)
{
    IrModule module = {ir_graph_copy(options->imported, error)};
    Text key = {0};
    if (module.graph && compile_until_ranges(&module, options, error)) {
        text_format(&key, "%d %d", options->precision.usual, target_has_floats(options->target));
        describe_graph(module.graph, &key);
        if (options->calibration.max_error > 0)
            describe_arithmetic(options->target, &key);
    }
    if (key.failed)
        error_no_memory(error);
    *hash = XXH3_64bits(key.data, key.length);
    text_free(&key);
    ir_graph_destroy(module.graph);
    return !error_failed(error);
}

static Lesson *find_lesson(SweepWorkload *w, uint64_t key)
{
    Lesson *lesson = NULL;
    pthread_mutex_lock(&w->lock);
    for (int i = 0; i < w->lessons.count; i++)
        lesson = w->lessons.items[i]->key == key ? w->lessons.items[i] : lesson;
    if (!lesson) {
        lesson =
            arena_copy(&w->arena, &(Lesson){key, PTHREAD_MUTEX_INITIALIZER}, 1, sizeof *lesson);
        lesson = lesson && ARRAY_PUSH(&w->arena, &w->lessons, lesson) ? lesson : NULL;
    }
    pthread_mutex_unlock(&w->lock);
    return lesson;
}

/* The others wait for the point that calibrates, which uses every processor. */
static Program *compile_with_samples(SweepWorkload *w, const char *path, CompileOptions options,
                                     Error *error)
{
    uint64_t key;
    if (!find_lesson_key(&options, &key, error))
        return NULL;
    Lesson *lesson = find_lesson(w, key);
    if (!lesson)
        return error_no_memory(error), NULL;
    options.learnt = &lesson->calibration;
    pthread_mutex_lock(&lesson->lock);
    bool teaches = !lesson->calibration.is_settled;
    Program *program = teaches ? compile_file(path, &options, error) : NULL;
    pthread_mutex_unlock(&lesson->lock);
    return teaches ? program : compile_file(path, &options, error);
}

static json_t *describe(const Program *program, const kiln_profile *profile, json_t *assumptions)
{
    double seconds = kiln_profile_seconds(profile), rate = kiln_profile_throughput(profile);
    const SystemCounts *system = &profile->timing.system;
    double joules = api_profile_total_joules(profile);
    int64_t dram_bytes = system->kinds
                             ? (int64_t)min_f64(system->dram_bytes, (double)TIMING_LIMIT)
                             : kiln_profile_counter(profile, KILN_WHOLE_ENTRY, KILN_DRAM_BYTES);
    int64_t batch = conditions_batch(program);
    json_t *result = json_pack("{ss}", "status", "ok");
    report_set(result, "cycles",
               json_integer(kiln_profile_counter(profile, KILN_WHOLE_ENTRY, KILN_CYCLES)));
    report_set(result, "seconds", report_real(seconds));
    report_set(result, "inputs_per_second", report_real(rate));
    report_set(result, "samples_per_second",
               batch ? report_real(rate * (double)batch) : json_null());
    report_set(result, "energy_joules", report_real(joules));
    report_set(result, "watts", report_real(seconds > 0 ? joules / seconds : 0));
    report_set(result, "area_mm2",
               report_real(area_estimate(&program->target) * (double)max_i64(program->chips, 1)));
    report_set(result, "mfu", report_real(kiln_profile_mfu(profile)));
    report_set(result, "dram_bytes", json_integer(dram_bytes));
    report_set(result, "bound",
               json_pack("s?", kiln_profile_bound(profile, KILN_WHOLE_ENTRY, 0, NULL)));
    report_set(result, "assumptions", assumptions);
    report_set(result, "reason", json_null());
    return result;
}

/* The row names the model, and its result serves the same model under another name. */
static json_t *describe_failure(const char *path, const Error *error)
{
    const char *reason = error_message(error);
    size_t length = strlen(path);
    if (strncmp(reason, path, length) == 0 && strncmp(reason + length, ": ", 2) == 0)
        reason += length + 2;
    return json_pack("{ssso}", "status", "failed", "reason", report_string(reason));
}

static kiln_profile *time_point(const Sweep *sweep, const SweepPoint *point, const Program *program,
                                Error *error)
{
    const ProgramEntry *entry =
        program_entry(program, call_option(sweep->call, OPTION_ENTRY), error);
    Arena arena = {0};
    GivenLengths given = {0};
    int64_t lengths[LENGTHS_MAX];
    bool ok = entry && sweep_point_lengths(sweep, point, &arena, &given, error) &&
              generation_choose_lengths(program, entry, given, lengths, error);
    arena_free(&arena);
    return ok ? api_profile_create(program, entry, (TimingRequest){.lengths = lengths}, 0, error)
              : NULL;
}

static json_t *compile_and_time(const Sweep *sweep, SweepWorkload *w, const SweepPoint *point,
                                const Target *target, Error *error)
{
    const char *path = model_path(sweep, point);
    Calibration own = {0};
    CompileOptions options = sweep_point_options(sweep, point);
    options.target = target;
    options.bindings = w->bindings;
    /* A model with lengths may have two entries, each of which is an import of its own. */
    options.imported = w->module.tiles || w->module.graph->lengths.count ? NULL : w->module.graph;
    Arena arena = {0};
    OnnxOmissions again = {&arena};
    if (!options.imported && options.bindings.omissions)
        options.bindings.omissions = &again;
    options.learnt = &own;
    Program *program = options.calibration.samples && options.imported
                           ? compile_with_samples(w, path, options, error)
                           : compile_file(path, &options, error);
    kiln_profile *profile = program ? time_point(sweep, point, program, error) : NULL;
    json_t *result = NULL;
    if (profile)
        result = describe(program, profile, conditions_assumptions(profile, &own, &w->omissions));
    kiln_profile_destroy(profile);
    program_destroy(program);
    calibration_free(&own);
    arena_free(&arena);
    return result;
}

void sweep_measure(const Sweep *sweep, SweepWorkload *workload, SweepPoint *point)
{
    Error error = {0};
    Target target;
    if (sweep_point_target(sweep, point, &target, &error) &&
        import_once(sweep, workload, point, &error))
        point->result = compile_and_time(sweep, workload, point, &target, &error);
    if (error_failed(&error))
        point->result = describe_failure(model_path(sweep, point), &error);
    point->is_transient = error.code == ERROR_MEMORY || error.code == ERROR_FILE;
    error_clear(&error);
}
