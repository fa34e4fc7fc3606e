/* The public calls that compile, and the diagnostics that they hand out. */
#include <inttypes.h>

#include "compiler/api_options.h"
#include "compiler/collective.h"
#include "support/arithmetic.h"

static void tell(const kiln_options *options, kiln_diagnostic diagnostic)
{
    options->listener(options->listener_context, &diagnostic);
}

static void tell_nodes(const kiln_options *options, kiln_diagnostic_kind kind,
                       const OnnxOmissions *list)
{
    for (int i = 0; i < list->nodes.count; i++) {
        const OnnxRefusal *node = &list->nodes.items[i];
        tell(options, (kiln_diagnostic){kind, node->node, node->op, node->reason});
    }
}

static kiln_diagnostic_kind kind_of_rank(int rank)
{
    return rank ? KILN_DIAGNOSTIC_RUNNER_UP : KILN_DIAGNOSTIC_CHOICE;
}

static void tell_kernel(const kiln_options *options, const ExplainedKernel *kernel)
{
    for (int i = 0; i < kernel->cuts.count; i++) {
        const Remark *cut = &kernel->cuts.items[i];
        tell(options, (kiln_diagnostic){KILN_DIAGNOSTIC_DECISION, cut->node, "fuse", cut->text});
    }
    for (int i = 0; i < kernel->tiles.count; i++) {
        const ExplainedTile *tile = &kernel->tiles.items[i];
        tell(options,
             (kiln_diagnostic){kind_of_rank(i), kernel->name, "tile", tile->tile, tile->cycles});
    }
}

static void tell_explanation(const kiln_options *options, const Explanation *explanation)
{
    for (int i = 0; i < explanation->remarks.count; i++) {
        const Remark *remark = &explanation->remarks.items[i];
        tell(options,
             (kiln_diagnostic){KILN_DIAGNOSTIC_DECISION, remark->node, remark->pass, remark->text});
    }
    for (int i = 0; i < explanation->placements.count; i++) {
        const ExplainedPlacement *placement = &explanation->placements.items[i];
        Text timed = {0};
        text_format(&timed, "%s; an input every %" PRId64 " cycles", placement->text,
                    placement->interval_cycles);
        const char *message = placement->cycles && !timed.failed ? timed.data : placement->text;
        tell(options, (kiln_diagnostic){kind_of_rank(i), NULL, "tile", message, placement->cycles});
        text_free(&timed);
    }
    for (int k = explanation->kernels.count - 1; k >= 0; k--)
        tell_kernel(options, &explanation->kernels.items[k]);
}

/* `resolved` comes from `options`. */
static kiln_program *compile_and_tell(const char *name, const kiln_options *options,
                                      CompileOptions resolved, Error *error)
{
    Arena arena = {0};
    OnnxOmissions refusals = {&arena}, omissions = {&arena};
    Explanation explanation = {0};
    resolved.bindings.refusals = &refusals;
    resolved.bindings.omissions = options->skips_unsupported ? &omissions : NULL;
    resolved.explanation = options->explains && options->listener ? &explanation : NULL;
    fenv_t callers = arithmetic_enter();
    kiln_program *program = api_adopt_program(compile_file(name, &resolved, error), error);
    arithmetic_leave(&callers);
    if (options->listener && program) {
        tell_nodes(options, KILN_DIAGNOSTIC_OMISSION, &omissions);
        for (int i = 0; kiln_program_note(program, i); i++)
            tell(options,
                 (kiln_diagnostic){KILN_DIAGNOSTIC_NOTE, .message = kiln_program_note(program, i)});
        tell_explanation(options, &explanation);
    } else if (options->listener) {
        tell_nodes(options, KILN_DIAGNOSTIC_REFUSAL, &refusals);
    }
    arena_free(&explanation.arena);
    arena_free(&arena);
    return program;
}

kiln_error *kiln_compile(const char *path, const kiln_options *options, kiln_program **program)
{
    if (program)
        *program = NULL;
    if (!path || !options || !program)
        return api_null_argument(__func__);
    Error error = {0};
    CompileOptions resolved;
    if (api_compile_options(options, &resolved, &error))
        *program = compile_and_tell(path, options, resolved, &error);
    return api_result(&error);
}

kiln_error *kiln_compile_gemm(int64_t m, int64_t n, int64_t k, kiln_dtype dtype,
                              const kiln_options *options, kiln_program **program)
{
    if (program)
        *program = NULL;
    if (!options || !program)
        return api_null_argument(__func__);
    Error error = {0};
    CompileOptions resolved;
    Gemm gemm = {m, n, k, (DType)dtype};
    if (api_check_type(dtype, &error) && gemm_check(&gemm, &error) &&
        api_compile_options(options, &resolved, &error)) {
        resolved.gemm = &gemm;
        *program = compile_and_tell("gemm", options, resolved, &error);
    }
    return api_result(&error);
}

kiln_error *kiln_compile_collective(const char *name, int64_t bytes, kiln_dtype dtype,
                                    const kiln_options *options, kiln_program **program)
{
    if (program)
        *program = NULL;
    if (!name || !options || !program)
        return api_null_argument(__func__);
    Error error = {0};
    CompileOptions resolved;
    Collective collective = {.chips = options->compile.parallelism.chips, .dtype = (DType)dtype};
    if (api_check_type(dtype, &error) && collective_find(&collective, name, &error) &&
        collective_set_bytes(&collective, bytes, &error) &&
        api_compile_options(options, &resolved, &error)) {
        resolved.collective = &collective;
        resolved.parallelism = (Parallelism){0};
        *program = compile_and_tell(collective.name, options, resolved, &error);
    }
    return api_result(&error);
}
