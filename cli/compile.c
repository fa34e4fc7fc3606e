/* kiln compile */
#include "cli/source.h"

static bool compile(Invocation *call)
{
    const char *path = call_output_path(call, ".kiln");
    return path && source_read_options(call) && source_compile(call) && source_save(call, path);
}

const Command command_compile = {"compile",
                                 "MODEL",
                                 "Compile a model into a program for a target.",
                                 "MODEL is an ONNX file, or IR text (.kir) from any stage. Without "
                                 "-o the program is written to\n"
                                 "the current directory under the model's name, ending in .kiln.",
                                 WITH_COMPILING | WITH(OUTPUT_FILE),
                                 compile};
