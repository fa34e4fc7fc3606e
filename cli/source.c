#include "cli/source.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/compile_options.h"
#include "cli/dumps.h"
#include "cli/report.h"
#include "cli/stand_in.h"

bool source_is_program(const char *path)
{
    uint8_t start[16];
    size_t size = 0;
    FILE *file = file_is_regular(path) ? fopen(path, "rb") : NULL;
    if (file) {
        size = fread(start, 1, sizeof start, file);
        fclose(file);
    }
    return program_has_magic(start, size) || file_has_extension(path, ".kiln");
}

bool source_may_write_report(Invocation *call, const char *path, const char *option)
{
    return call_may_write(call, path, option) &&
           (!(source_is_program(path) || file_has_extension(path, ".onnx")) ||
            call_bad_usage(call, "%s takes the file to write, but %s is a program or a model",
                           option, path));
}

bool source_compile(Invocation *call)
{
    CompileOptions options;
    if (!options_resolve(call, &options))
        return false;
    call->program =
        api_adopt_program(compile_file(call->operand, &options, &call->error), &call->error);
    if (!call->program)
        return false;
    for (int i = 0; kiln_program_note(call->program, i); i++) {
        dumps_start_message(call);
        call_say(call, "note", kiln_program_note(call->program, i));
    }
    return true;
}

bool source_open(Invocation *call)
{
    if (collective_is_asked(call))
        return collective_open(call);
    if (call_option(call, OPTION_GEMM))
        return gemm_open(call);
    /* A mistyped program would otherwise be taken for a model that lacks its target. */
    if (access(call->operand, R_OK) != 0)
        return error_set(&call->error, ERROR_FILE, "cannot open %s: %s", call->operand,
                         strerror(errno));
    if (!source_is_program(call->operand))
        return options_read(call) && source_compile(call);
    const char *unused = call_any_option(call, WITH_COMPILING | WITH(SKIP));
    if (unused)
        return call_bad_usage(
            call, "%s is already compiled, so --%s does not apply; give the model instead",
            call->operand, unused);
    return api_succeeded(kiln_program_load(call->operand, &call->program), &call->error);
}

bool source_save(Invocation *call, const char *path)
{
    if (!api_succeeded(kiln_program_save(call->program, path, &call->monitor), &call->error))
        return false;
    text_add(&call->text, "wrote       ");
    text_escape(&call->text, path);
    text_add(&call->text, "\n");
    report_set(call->json, "file", report_string(path));
    report_program(&call->text, call->json, api_program(call->program));
    return true;
}
