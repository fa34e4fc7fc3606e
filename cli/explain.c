#include "cli/explain.h"

#include <inttypes.h>

enum { VALUE_COLUMN = 16 };

static void start_row(Text *text, const char *label)
{
    text_format(text, "\n  %s", label);
    text_pad_to(text, VALUE_COLUMN);
}

static json_t *report_remark(Text *text, const char *label, const Remark *remark)
{
    start_row(text, label);
    text_escape(text, remark->node);
    text_add(text, ": ");
    report_message(text, remark->text);
    json_t *object = json_object();
    report_set(object, "node", report_string(remark->node));
    report_set(object, "reason", report_string(remark->text));
    return object;
}

static json_t *report_cycles(int64_t cycles)
{
    return cycles ? json_integer(cycles) : json_null();
}

/* Cycles of 0 were not timed. */
static json_t *report_choice(Text *text, const char *label, const char *key, const char *choice,
                             int64_t cycles)
{
    start_row(text, label);
    text_add(text, choice);
    if (cycles) {
        text_add(text, "  ");
        report_count(text, cycles);
        text_add(text, " cycles");
    }
    json_t *object = json_object();
    report_set(object, key, report_string(choice));
    report_set(object, "cycles", report_cycles(cycles));
    return object;
}

static json_t *report_placement(Text *text, const char *label, const ExplainedPlacement *placement)
{
    json_t *object = report_choice(text, label, "placement", placement->text, placement->cycles);
    if (placement->cycles) {
        text_add(text, ", and an input every ");
        report_count(text, placement->interval_cycles);
    }
    report_set(object, "interval_cycles", report_cycles(placement->interval_cycles));
    return object;
}

static json_t *report_tile(Text *text, const char *label, const ExplainedTile *tile)
{
    return report_choice(text, label, "tile", tile->tile, tile->cycles);
}

static json_t *report_kernel(Text *text, const ExplainedKernel *kernel)
{
    json_t *object = json_object();
    text_add(text, "\nkernel ");
    text_escape(text, kernel->name);
    report_set(object, "name", report_string(kernel->name));
    json_t *nodes = report_array(object, "nodes"), *cuts = report_array(object, "not_fused");
    for (int i = 0; i < kernel->nodes.count; i++) {
        start_row(text, i ? "" : "fuses");
        text_escape(text, kernel->nodes.items[i]);
        report_append(nodes, report_string(kernel->nodes.items[i]));
    }
    for (int i = 0; i < kernel->cuts.count; i++)
        report_append(cuts, report_remark(text, i ? "" : "not fused", &kernel->cuts.items[i]));
    start_row(text, "axes");
    text_add(text, *kernel->axes ? kernel->axes : "none");
    if (kernel->cores > 1)
        text_format(text, " on each of %" PRId64 " cores", kernel->cores);
    text_add(text, kernel->cores == 1 ? " on core 0 alone" : "");
    text_add(text, kernel->stays_on_chip ? "; the result stays on chip" : "");
    report_set(object, "axes", report_string(kernel->axes));
    report_set(object, "fixed_cores", kernel->cores ? json_integer(kernel->cores) : json_null());
    report_set(object, "stays_on_chip", json_boolean(kernel->stays_on_chip));
    report_set(object, "pinned", json_boolean(kernel->is_pinned));
    report_set(object, "chosen",
               report_tile(text, kernel->is_pinned ? "pinned" : "chosen", kernel->tiles.items));
    json_t *others = report_array(object, "runners_up");
    for (int i = 1; i < kernel->tiles.count; i++)
        report_append(others,
                      report_tile(text, i > 1 ? "" : "runners-up", &kernel->tiles.items[i]));
    bool has_passed_over = kernel->passed_over.tile;
    report_set(object, "passed_over",
               has_passed_over ? report_tile(text, "passed over", &kernel->passed_over)
                               : json_null());
    text_add(text, has_passed_over ? ", but with more traffic or instructions\n" : "\n");
    return object;
}

void explain_report(Text *text, json_t *object, const Explanation *explanation)
{
    json_t *whole = json_object();
    report_set(object, "explanation", whole);
    json_t *remarks = report_array(whole, "remarks"), *kernels = report_array(whole, "kernels");
    for (int i = 0; i < explanation->remarks.count; i++) {
        const Remark *remark = &explanation->remarks.items[i];
        text_add(text, i ? "" : "\ndecisions on the graph");
        json_t *entry = report_remark(text, remark->pass, remark);
        report_set(entry, "pass", report_string(remark->pass));
        report_append(remarks, entry);
    }
    text_add(text, explanation->remarks.count ? "\n" : "");
    json_t *placements = report_array(whole, "placements");
    for (int i = 0; i < explanation->placements.count; i++) {
        text_add(text, i ? "" : "\nplacement");
        report_append(placements, report_placement(text,
                                                   i > 1 ? ""
                                                   : i   ? "runners-up"
                                                         : "chosen",
                                                   &explanation->placements.items[i]));
    }
    text_add(text, explanation->placements.count ? "\n" : "");
    for (int k = explanation->kernels.count - 1; k >= 0; k--)
        report_append(kernels, report_kernel(text, &explanation->kernels.items[k]));
    text_add(
        text,
        explanation->placements.count
            ? "\nCycles are simulated. A kernel's are those for which one input keeps it busy.\n"
            : "\nCycles are simulated, for each kernel alone from a cold start.\n");
}
