/* kiln opt */
#include "cli/compile_options.h"
#include "cli/pass_list.h"
#include "cli/report.h"
#include "compiler/picture.h"
#include "ir/text.h"

static bool run_passes(Invocation *call, const CompileOptions *options, PassContext *context)
{
    PassList passes = {0};
    json_t *array = report_array(call->json, "passes");
    if (!pass_list_read(call, options, &passes))
        return false;
    for (int i = 0; i < passes.count; i++) {
        const Pass *pass = passes.items[i];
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
    IrSideFile side = {file_leaf(side_path), {write_lazily, &lazy}};
    bool ok = ir_print(text, &call->module, &side, &call->error);
    arena_free(&side.arena);
    return lazy.is_open ? output_finish(&lazy.file, &call->error) : ok;
}

static bool draw(Invocation *call, const CompileOptions *options)
{
    const char *path = options->dump.picture_path;
    Text text = {0};
    bool ok = !path || (picture_draw(&text, &call->module, options->target, false, &call->error) &&
                        file_write(path, text.data, text.length, &call->error));
    text_free(&text);
    return ok;
}

static bool opt(Invocation *call)
{
    CompileOptions options;
    PassContext context;
    return options_read_for_passes(call, &options) &&
           compile_pass_context(&options, &context, &call->error) &&
           ir_parse_file(&call->module, call->operand, &call->error) &&
           run_passes(call, &options, &context) && draw(call, &options) &&
           call_deliver_text(call, print_module);
}

const Command command_opt = {
    "opt",
    "FILE.kir",
    "Run passes on IR text, and print the result.",
    "The passes are those that name the files of `kiln compile "
    "--dump-ir`; tile and those after it\n"
    "need -t. `--passes ..` goes on from a dump to the end, given the options that made it.\n"
    "With -o, large constants go to FILE.bin beside the text.",
    WITH_TARGET | WITH(PASSES) | WITH_PASS_OPTIONS | WITH(DOT) | WITH(OUTPUT_FILE),
    opt};
