#include "cli/dumps.h"

#include <stdio.h>

#include "cli/source.h"

static void print_dump(void *context, const char *text)
{
    progress_clear(context);
    fputs(text, stderr);
}

void dumps_start_message(Invocation *call)
{
    if (call_option(call, OPTION_DUMP_AFTER) && !call_option(call, OPTION_DUMP_IR))
        print_dump(&call->progress, "// ");
}

static bool choose_stages(Invocation *call)
{
    Words names = {0};
    if (!call_list(call, OPTION_DUMP_AFTER, &names))
        return false;
    if (!names.count && call_option(call, OPTION_DUMP_AFTER))
        return call_bad_usage(call, "--dump-after needs the name of a pass, such as fuse");
    CompileOptions options = api_pass_options(call->options);
    for (int i = 0; i < names.count; i++) {
        call->is_bad_usage = !compile_check_stage(&options, names.items[i], &call->error);
        if (call->is_bad_usage)
            return error_prefix(&call->error, "--dump-after");
        if (!api_succeeded(kiln_options_dump_after(call->options, names.items[i]), &call->error))
            return false;
    }
    kiln_options_set_dump_printer(call->options, print_dump, &call->progress);
    return true;
}

/* The side file is the only one whose name an input might have too. The compiler itself refuses the
 * directory of IR text. */
static bool set_directory(Invocation *call, const char *directory)
{
    Text path = {0};
    text_format(&path, "%s/constants.bin", directory);
    bool ok = (file_has_extension(call->operand, ".kir") &&
               !call_find_input_file(call, text_string(&path))) ||
              call_may_write(call, text_string(&path), "--dump-ir");
    text_free(&path);
    return ok &&
           api_succeeded(kiln_options_set_dump_directory(call->options, directory), &call->error);
}

static bool set_picture(Invocation *call, const char *path)
{
    const char *output = call_option(call, OPTION_OUTPUT_FILE);
    if (output && file_is_same_place(output, path))
        return call_bad_usage(call, "--dot and -o both name %s; choose another for one", path);
    return source_may_write_report(call, path, "--dot") &&
           api_succeeded(kiln_options_set_dot_file(call->options, path), &call->error);
}

bool dumps_apply_options(Invocation *call)
{
    const char *directory = call_option(call, OPTION_DUMP_IR);
    const char *picture = call_option(call, OPTION_DOT);
    return choose_stages(call) && (!directory || set_directory(call, directory)) &&
           (!picture || set_picture(call, picture));
}
