#include "compiler/compile.h"

#include "compiler/backend.h"
#include "passes/family.h"
#include "passes/precision.h"
#include "runtime/host/host.h"
#include "runtime/timing.h"

/* These are parts of the pass tile, and are switched off like passes. */
#define TILE_SEARCH "tile-search"
#define KEEP_ON_CHIP "keep-on-chip"
enum { TILE_PARTS_LEVEL = 2 };

static bool is_enabled(const CompileOptions *options, const char *name, int level)
{
    for (int i = 0; i < options->disabled_count; i++) {
        if (strcmp(options->disabled[i], name) == 0)
            return false;
    }
    return options->level >= level;
}

bool compile_runs_pass(const CompileOptions *options, const Pass *pass)
{
    return is_enabled(options, pass->name, pass->level) &&
           (!(pass->traits & PASS_FOR_CHIPS) || options->parallelism.chips > 1);
}

bool compile_check_stage(const CompileOptions *options, const char *name, Error *error)
{
    if (strcmp(name, DUMP_IMPORT) == 0)
        return true;
    const Pass *pass = pass_find(name, error);
    if (!pass || compile_runs_pass(options, pass))
        return pass != NULL;
    if (pass->traits & PASS_FOR_CHIPS)
        return error_set(error, ERROR_INPUT, "the pass %s runs only with --chips", name);
    if (options->level < pass->level)
        return error_set(error, ERROR_INPUT,
                         "the pass %s does not run at -O%d, so it leaves no dump; it needs -O%d",
                         name, options->level, pass->level);
    return error_set(error, ERROR_INPUT, "the pass %s is disabled, so it leaves no dump", name);
}

static bool runs_pass(const CompileOptions *options, const char *name)
{
    int i = 0;
    while (strcmp(pass_at(i)->name, name) != 0)
        i++;
    return compile_runs_pass(options, pass_at(i));
}

void compile_list_optional(Text *text, const char *separator)
{
    for (int i = 0; pass_at(i); i++) {
        int first = 0;
        while (pass_at(first) != pass_at(i))
            first++;
        if (pass_at(i)->level > 0 && first == i)
            text_format(text, "%s%s", pass_at(i)->name, separator);
    }
    text_format(text, TILE_SEARCH "%s" KEEP_ON_CHIP, separator);
}

static bool check_disabled(const char *name, Error *error)
{
    bool found = strcmp(name, TILE_SEARCH) == 0 || strcmp(name, KEEP_ON_CHIP) == 0;
    for (int i = 0; pass_at(i); i++)
        found |= pass_at(i)->level > 0 && strcmp(pass_at(i)->name, name) == 0;
    if (found)
        return true;
    Text message = {0};
    text_quote(&message, name);
    text_add(&message, " cannot be disabled; these can: ");
    compile_list_optional(&message, ", ");
    error_set(error, ERROR_INPUT, "%s", text_string(&message));
    text_free(&message);
    return false;
}

bool compile_keep_precision(CompileOptions *options)
{
    bool lowers = precision_is_lowered(&options->precision);
    options->precision = (PrecisionRequest){0};
    options->calibration = (CalibrationOptions){0};
    options->learnt = NULL;
    return lowers;
}

static bool time_module(IrModule module, const PassContext *context, ModuleTimes *times,
                        Error *error)
{
    PassContext alone = *context;
    alone.shared = NULL;
    module.graph->system.stages = (ChipGroup){0};
    if ((context->will_cut_panels && !pass_panels(&module, context, error)) ||
        (context->will_overlap && !pass_schedule(&module, context, error)) ||
        !pass_plan_memory(&module, &alone, error)) {
        ir_graph_destroy(module.graph);
        return false;
    }
    Program *program = backend_link(module, context->target, error);
    if (program && context->target->family == FAMILY_SYSTOLIC) /* it is the run's, not a kernel's */
        program->target.cores.launch_seconds = 0;
    if (program && !times->has_warmup)
        program->target.cores.warmup_seconds = 0;
    Timing timing;
    bool ok = program &&
              timing_simulate(program, program->entries.items, (RunLimits){0, context->monitor},
                              &program->arena, &timing, error);
    times->cycles = ok ? timing.total.cycles : 0;
    times->interval_cycles = ok ? timing.total.mesh.interval_cycles : 0;
    for (int k = 0, placed = 0; ok && times->busy_cycles && k < program->kernels.count; k++) {
        if (program->code.items[program->kernels.items[k].start].opcode->nesting) /* not a mark */
            times->busy_cycles[placed++] = timing.kernels[k].mesh.interval_cycles;
    }
    program_destroy(program);
    return ok;
}

bool compile_pass_context(const CompileOptions *options, PassContext *context, Error *error)
{
    if (options->level < 0 || options->level > COMPILE_MAX_LEVEL)
        return error_set(error, ERROR_INPUT, "the optimisation level is %d, expected 0 to %d",
                         options->level, COMPILE_MAX_LEVEL);
    for (int i = 0; i < options->disabled_count; i++) {
        if (!check_disabled(options->disabled[i], error))
            return false;
    }
    for (int i = 0; i < options->dump.stage_count; i++) {
        if (!compile_check_stage(options, options->dump.stages[i], error))
            return false;
    }
    if (options->arrangement != ARRANGE_AUTO && !pass_family(options->target)->places)
        return error_set(error, ERROR_INPUT,
                         "only the kernels of a wafer can be given an arrangement");
    if (options->pin_count && !pass_family(options->target)->choose)
        return error_set(
            error, ERROR_INPUT,
            "a wafer's tiles follow from how its kernels share the mesh, and cannot be pinned");
    if (!precision_check_target(&options->precision, options->target, error) ||
        !calibration_check(&options->calibration, &options->precision, error))
        return false;
    *context =
        (PassContext){options->target,
                      is_enabled(options, TILE_SEARCH, TILE_PARTS_LEVEL),
                      runs_pass(options, "schedule"),
                      options->arrangement,
                      !runs_pass(options, "fuse"),
                      options->precision,
                      .keeps_on_chip = is_enabled(options, KEEP_ON_CHIP, TILE_PARTS_LEVEL),
                      .will_cut_panels = runs_pass(options, "panels") && !options->shared,
                      .pins = options->pins,
                      .pin_count = options->pin_count,
                      .explanation = options->explanation,
                      .has_terms = options->has_terms,
                      .shared = options->shared,
                      .parallelism = options->parallelism,
                      .threads = options->threads ? options->threads : host_usable_processors(),
                      .monitor = options->monitor,
                      .time_module = time_module};
    return true;
}

/* Text does not hold the ranges that quantize leaves for fixed-point, so they are found again if
 * that pass resumes from it. A graph with scales has been through both. */
static bool needs_ranges(const Pass *pass, const IrModule *module, const PassContext *context)
{
    bool has_lost_them =
        pass->run == pass_fixed_point && !context->ranges && !pass_has_floats(context);
    return (pass->traits & PASS_READS_RANGES || has_lost_them) && !module->tiles &&
           !module->graph->scales.count;
}

bool compile_run_pass(const Pass *pass, IrModule *module, const CompileOptions *options,
                      PassContext *context, Error *error)
{
    if (needs_ranges(pass, module, context) &&
        !(precision_check_overrides(&options->precision, module->graph, error) &&
          calibration_apply(options->learnt, &options->calibration, module->graph, context, error)))
        return false;
    return monitor_report(options->monitor, pass->name, 0, error) &&
           pass_run(pass, module, context, error);
}

bool compile_until_ranges(IrModule *module, const CompileOptions *options, Error *error)
{
    PassContext context;
    bool ok = compile_pass_context(options, &context, error);
    for (int i = 0; ok && !(pass_at(i)->traits & PASS_READS_RANGES); i++) {
        ok = !compile_runs_pass(options, pass_at(i)) ||
             pass_run(pass_at(i), module, &context, error);
    }
    return ok;
}

/* Rounding needs no other pass. Ranges belong to the graph as the earlier ones leave it. */
bool compile_imitate_precision(IrModule *module, const CompileOptions *options, Error *error)
{
    PassContext context;
    bool ok = compile_pass_context(options, &context, error);
    bool only_rounds = !options->precision.prunes && !options->precision.override_count &&
                       !(options->calibration.max_error > 0) &&
                       precision_info[options->precision.usual].kind == PRECISION_ROUNDED;
    for (int i = 0; ok && !only_rounds && pass_at(i)->run != pass_precision; i++) {
        ok = !compile_runs_pass(options, pass_at(i)) ||
             compile_run_pass(pass_at(i), module, options, &context, error);
    }
    return ok && precision_imitate(module->graph, &context, error);
}

/* Fails on the options that come too late for tile IR. */
static bool check_tiled(const CompileOptions *options, Error *error)
{
    for (int i = 0; i < options->dump.stage_count; i++) {
        const char *stage = options->dump.stages[i];
        if (strcmp(stage, DUMP_IMPORT) != 0 && !(pass_find(stage, error)->traits & PASS_ON_TILES))
            return error_set(error, ERROR_INPUT,
                             "this is already tiled, so the pass %s leaves no dump", stage);
    }
    if (options->parallelism.chips > 1)
        return error_set(error, ERROR_INPUT, "this is already tiled, so it cannot be partitioned");
    return !options->pin_count ||
           error_set(error, ERROR_INPUT, "this is already tiled, so no tile can be pinned");
}

/* What a reader of the dumps needs to know of a rival that has won. */
static const char *describe_rival(const CompileOptions *options)
{
    if (options->keeps_products_whole)
        return "Whole products proved faster, so this is as with --disable terms.";
    return options->uses_one_core
               ? "One core proved faster, so this is cut and tiled as with --set cores.count=1."
               : NULL;
}

static bool run_stage(const Pass *pass, IrModule *module, const CompileOptions *options,
                      PassContext *context, Dumper *dumper, Error *error)
{
    if (pass->run == pass_tile && !dump_picture(dumper, module, context->target, error))
        return false;
    if ((options->keeps_products_whole && pass->run == pass_terms) ||
        compile_run_pass(pass, module, options, context, error))
        return dump_stage(dumper, module, pass->name, error);
    dump_failure(dumper, pass->name, error);
    return false;
}

static bool run_passes(IrModule *module, const CompileOptions *options, Error *error)
{
    PassContext context;
    Dumper dumper;
    if (!compile_pass_context(options, &context, error) ||
        (module->tiles && !check_tiled(options, error)) ||
        !dump_start(&dumper, &options->dump, describe_rival(options), error))
        return false;
    bool ok = dump_stage(&dumper, module, DUMP_IMPORT, error) &&
              (!module->tiles || dump_picture(&dumper, module, options->target, error));
    Target one_core = *options->target;
    one_core.cores.count = 1;
    for (int i = 0; pass_at(i) && ok; i++) {
        const Pass *pass = pass_at(i);
        context.target = options->uses_one_core && !module->tiles ? &one_core : options->target;
        if (compile_runs_pass(options, pass) && (!module->tiles || pass->traits & PASS_ON_TILES))
            ok = run_stage(pass, module, options, &context, &dumper, error);
    }
    return dump_finish(&dumper, error);
}

/* For the conditions of reports. */
static bool note_options(Program *program, const CompileOptions *options, Error *error)
{
    Text text = {0};
    if (options->level != COMPILE_DEFAULT_LEVEL)
        text_format(&text, " -O%d", options->level);
    for (int i = 0; i < options->disabled_count; i++)
        text_format(&text, "%s%s", i ? "," : " --disable ", options->disabled[i]);
    if (options->arrangement != ARRANGE_AUTO)
        text_format(&text, " --arrange %s", compile_arrangements[options->arrangement]);
    if (options->parallelism.chips > 1) {
        text_format(&text, " --chips %d --parallel ", options->parallelism.chips);
        parallelism_print(&text, &options->parallelism);
    }
    text_add(&text, options->pin_count ? " --tile ..." : "");
    const char *words = text_keep(&text, &program->arena);
    program->model.options = words && *words ? words + 1 : NULL;
    return words || error_no_memory(error);
}

Program *compile_module(IrModule module, const CompileOptions *options, Error *error)
{
    Calibration own = {0};
    CompileOptions learning = *options;
    learning.learnt = options->learnt ? options->learnt : &own;
    bool ok = run_passes(&module, &learning, error) &&
              monitor_report(options->monitor, "backend", 0, error);
    calibration_free(&own);
    if (!ok) {
        ir_graph_destroy(module.graph);
        return NULL;
    }
    Program *program = backend_link(module, options->target, error);
    if (program && options->bindings.lacks_weights)
        program->constants.produce = NULL;
    if (!program || (backend_describe(program, error) && note_options(program, options, error)))
        return program;
    program_destroy(program);
    return NULL;
}
