#include "cli/annotate.h"

#include "targets/systolic_isa.h"

enum { COMMENT_COLUMN = 48 };

static void comment_on_kernel(void *context, Text *text, int k)
{
    const Annotator *annotator = context;
    const json_t *json = annotator->profiled->json;
    const json_t *kernel = json_array_get(json_object_get(json, "kernels"), (size_t)k);
    int64_t cycles = report_count_of(kernel, "cycles");
    if (annotator->kernel_offsets)
        annotator->kernel_offsets[k] = text->length;
    text_format(text, "// kernel %d: ", k);
    report_count(text, cycles);
    text_format(text, " cycles (%.1f%%)", report_percent(cycles, report_count_of(json, "cycles")));
    if (report_count_of(kernel, "overlap_cycles")) {
        text_add(text, ", after ");
        report_count(text, report_count_of(kernel, "overlap_cycles"));
        text_add(text, " that overlap");
    }
    text_add(text, cycles ? "; bound by " : "");
    profile_print_bounds(text, kernel, 0, BOUND_COUNT);
    text_add(text, "\n");
}

static void comment_on_instruction(void *context, Text *text, int instruction)
{
    const Profiled *profiled = ((const Annotator *)context)->profiled;
    const InstructionCost *costs = profiled->profile->recording.instructions;
    int opcode = profiled->program->code.items[instruction].opcode->number;
    if (!costs || !costs[instruction].cycles)
        return;
    text_pad_to(text, COMMENT_COLUMN);
    text_format(text, " // %s ",
                opcode == SYSTOLIC_WAIT || opcode == SYSTOLIC_SIGNAL ? "idle" : "busy");
    report_count(text, costs[instruction].cycles);
    text_add(text, costs[instruction].cycles == 1 ? " cycle" : " cycles");
    if (costs[instruction].runs > 1) {
        text_add(text, " in ");
        report_count(text, costs[instruction].runs);
        text_add(text, " runs");
    }
}

AssemblyComments annotate_comments(Annotator *annotator)
{
    return (AssemblyComments){comment_on_kernel, comment_on_instruction, annotator};
}
