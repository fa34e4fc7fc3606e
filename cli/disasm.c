/* kiln disasm */
#include "cli/annotate.h"
#include "cli/conditions.h"
#include "cli/source.h"

/* A program that is slow to time, or never ends, must still be printed. */
enum { MOST_STEPS = 1 << 26, MOST_REPEATED_LAUNCHES = 1000 };

static void print_heading(Text *text, const Profiled *profiled)
{
    conditions_print(text, "// ", profiled->json);
    text_add(text, "// latency     ");
    report_count(text, report_count_of(profiled->json, "cycles"));
    text_add(text, " cycles\n\n");
}

static void print_excuse(Text *text, const char *message)
{
    Text line = {0};
    text_append(&line, message, strcspn(message, "\n"));
    text_add(text, "// No cycles are given: ");
    report_message(text, text_string(&line));
    text_add(text, "\n\n");
    text_free(&line);
}

static bool print_program(Invocation *call, const char *side_path, Text *text)
{
    const Program *program = api_program(call->program);
    Error failure = {0};
    Profiled profiled = {0};
    progress_update(&call->progress, "simulate", 0);
    TimingRequest request = {{MOST_STEPS},
                             .max_launches = program->kernels.count + MOST_REPEATED_LAUNCHES};
    kiln_profile *profile =
        api_profile_create(program, program->entries.items, request, 1, &failure);
    if (!profile) {
        print_excuse(text, error_message(&failure));
    } else if (profiled_describe(&profiled, call, profile)) {
        print_heading(text, &profiled);
    }
    AssemblyComments comments = annotate_comments(&(Annotator){&profiled});
    bool ok =
        !error_failed(&call->error) &&
        assembly_print_commented(text, program, side_path ? &(AssemblySideFile){side_path} : NULL,
                                 profile ? &comments : NULL, &call->error);
    error_clear(&failure);
    profiled_free(&profiled);
    return ok;
}

static bool disassemble(Invocation *call)
{
    return source_open(call) && call_deliver_text(call, print_program);
}

const Command command_disasm = {
    "disasm",
    "PROGRAM",
    "Print a program as assembly, with each kernel's nodes and simulated cycles.",
    "A model with compile options can stand for PROGRAM. Large constants are left out, unless -o\n"
    "is given: then they go to FILE.bin, and `kiln asm FILE` gives back the same bytes.",
    WITH_COMPILING | WITH(OUTPUT_FILE),
    disassemble};
