/* kiln disasm */
#include "cli/source.h"
#include "targets/assembly.h"

static bool print_program(Invocation *call, const char *side_path, Text *text)
{
    return assembly_print(text, api_program(call->program),
                          side_path ? &(AssemblySideFile){side_path} : NULL, &call->error);
}

static bool disassemble(Invocation *call)
{
    return source_open(call) && call_deliver_text(call, print_program);
}

const Command command_disasm = {
    "disasm",
    "PROGRAM",
    "Print a program as assembly.",
    "A model with compile options can stand for PROGRAM. Large constants are left out, unless -o "
    "is\n"
    "given: then they go to FILE.bin, and `kiln asm FILE` gives back the same bytes.",
    WITH_COMPILING | WITH(OUTPUT_FILE),
    disassemble};
