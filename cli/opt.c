/* kiln opt */
#include "cli/lowering.h"
#include "cli/report.h"
#include "cli/source.h"
#include "ir/text.h"

static bool run_passes(Invocation *call, const CompileOptions *options, PassContext *context)
{
    Words names = {0};
    json_t *array = report_array(call->json, "passes");
    if (!call_list(call, OPTION_PASSES, &names))
        return false;
    for (int i = 0; i < names.count; i++) {
        const Pass *pass = pass_find(names.items[i], &call->error);
        call->is_bad_usage = !pass;
        if (!pass)
            return false;
        if (!compile_run_pass(pass, &call->module, options, context, &call->error))
            return error_prefix(&call->error, "%s", call->operand);
        report_append(array, json_string(pass->name));
    }
    return true;
}

/* The side file is made only if a constant goes into it. */
typedef struct {
    const char *path;
    OutputFile file;
    bool is_open;
} LazyFile;

static bool write_lazily(void *context, const void *bytes, size_t size, Error *error)
{
    LazyFile *lazy = context;
    lazy->is_open = lazy->is_open || output_open(&lazy->file, lazy->path, error);
    Sink sink = output_sink(&lazy->file);
    return lazy->is_open && sink_write(&sink, bytes, size, error);
}

static bool print_module(Invocation *call, const char *side_path, Text *text)
{
    if (!side_path)
        return ir_print(text, &call->module, NULL, &call->error);
    LazyFile lazy = {side_path};
    const char *slash = strrchr(side_path, '/');
    IrSideFile side = {slash ? slash + 1 : side_path, {write_lazily, &lazy}};
    bool ok = ir_print(text, &call->module, &side, &call->error);
    arena_free(&side.arena);
    return lazy.is_open ? output_finish(&lazy.file, &call->error) : ok;
}

static bool opt(Invocation *call)
{
    Target target;
    PassContext context;
    if (!(call->options = api_create_options()))
        return error_no_memory(&call->error);
    if (!lowering_apply_options(call) || !source_optional_target(call, &target))
        return false;
    CompileOptions options = api_lowering_options(call->options);
    options.target = call_option(call, OPTION_TARGET) ? &target : NULL;
    options.learnt = &call->calibration;
    options.progress = progress_update, options.progress_context = &call->progress;
    return compile_pass_context(&options, &context, &call->error) &&
           ir_parse_file(&call->module, call->operand, &call->error) &&
           run_passes(call, &options, &context) && call_deliver_text(call, print_module);
}

const Command command_opt = {"opt",
                             "FILE.kir",
                             "Run passes on IR text, and print the result.",
                             "The passes are those that name the files of `kiln compile "
                             "--dump-ir`; tile and those after it\n"
                             "need -t. With -o, large constants go to FILE.bin beside the text.",
                             WITH_TARGET | WITH(PASSES) | WITH_LOWERING | WITH(OUTPUT_FILE),
                             opt};
