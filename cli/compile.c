/* kiln compile */
#include "cli/compile_options.h"
#include "cli/explain.h"
#include "cli/source.h"

static bool compile(Invocation *call)
{
    const char *path = call_output_path(call, ".kiln");
    if (!path || !options_read(call) || !source_compile(call) || !source_save(call, path))
        return false;
    if (call_option(call, OPTION_EXPLAIN))
        explain_report(&call->text, call->json, &call->explanation);
    return true;
}

const Command command_compile = {"compile",
                                 "MODEL",
                                 "Compile a model into a program for a target.",
                                 "MODEL is an ONNX file, or IR text (.kir) from any stage. Without "
                                 "-o the program is written to\n"
                                 "the current directory under the model's name, ending in .kiln.",
                                 WITH_COMPILING | WITH(EXPLAIN) | WITH(THREADS) |
                                     WITH(KEEP_VALUES) | WITH(OUTPUT_FILE),
                                 compile};
