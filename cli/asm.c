/* kiln asm */
#include "cli/compile_options.h"
#include "cli/source.h"
#include "targets/assembly.h"

static bool assemble(Invocation *call)
{
    Target target;
    const char *path = call_output_path(call, ".kiln");
    if (!path || !options_load_any_target(call, &target))
        return false;
    call->program = api_adopt_program(
        assembly_load(call->operand, call_option(call, OPTION_TARGET) ? &target : NULL,
                      &call->error),
        &call->error);
    return call->program && source_save(call, path);
}

const Command command_asm = {
    "asm",
    "FILE.kasm",
    "Assemble a program from text.",
    "-t replaces the target that the text names. Without -o the program is written to the current\n"
    "directory under the text's name, ending in .kiln.",
    WITH_TARGET | WITH(OUTPUT_FILE),
    assemble};
