/* kiln targets */
#include <inttypes.h>

#include "cli/report.h"
#include "cli/source.h"

static json_t *target_json(const Target *target)
{
    json_t *attributes = json_object(), *peaks = json_object();
    TargetAttribute attribute;
    for (int i = 0; target_attribute(target, i, &attribute); i++) {
        report_set(attributes, attribute.path,
                   attribute.word         ? report_string(attribute.word)
                   : attribute.is_integer ? json_integer((json_int_t)attribute.number)
                                          : report_real(attribute.number));
    }
    for (int i = 0; i < target->matrix.format_count; i++) {
        const TargetFormat *format = &target->matrix.formats[i];
        if (!target_has_format(target, format))
            continue;
        report_set(
            peaks, format->input,
            report_real(target_peak_macs_per_cycle(target, format) * target->clock.frequency_hz));
    }
    return json_pack("{sososo}", "name", report_string(target->name), "attributes", attributes,
                     "peak_macs_per_second", peaks);
}

static void print_matrix_unit(Text *text, const Target *target)
{
    if (target->family == FAMILY_SYSTOLIC)
        text_format(text, "%" PRId64 " x %" PRId64 " array", target->matrix.rows,
                    target->matrix.cols);
    else if (target_has_matrix_unit(target))
        text_format(text, "%" PRId64 " x %" PRId64 " MACs", target->matrix.count,
                    target->matrix.macs);
    else
        text_add(text, "none");
}

static const char header[] =
    "name         family    cores   matrix units     clock     scratchpad  DRAM\n";

/* Moves to the column under a heading. */
static void start_column(Text *text, const char *heading)
{
    text_add(text, " ");
    text_pad_to(text, (size_t)(strstr(header, heading) - header));
}

static void print_row(Text *text, const Target *target)
{
    text_escape(text, target->name);
    start_column(text, "family");
    text_add(text, target_family_name(target->family));
    start_column(text, "cores");
    text_format(text, "%" PRId64, target_core_count(target));
    start_column(text, "matrix");
    print_matrix_unit(text, target);
    start_column(text, "clock");
    text_format(text, "%g GHz", target->clock.frequency_hz / 1e9);
    start_column(text, "scratchpad");
    text_bytes(text, target->scratchpad.size_bytes);
    start_column(text, "DRAM");
    if (!target->dram.size_bytes) {
        text_add(text, "none\n");
        return;
    }
    text_bytes(text, target->dram.size_bytes);
    text_format(text, " at %g GB/s\n", target->dram.bytes_per_second / 1e9);
}

static bool targets(Invocation *call)
{
    Target target;
    json_t *array = report_array(call->json, "targets");
    if (call->operand) {
        if (!source_load_target(call, call->operand, &target))
            return false;
        target_print_xml(&call->text, &target);
        report_append(array, target_json(&target));
        return true;
    }
    if (call_option(call, OPTION_SET))
        return call_bad_usage(call,
                              "--set needs a target to change, as in `kiln targets %s --set ...`",
                              target_shipped_name(0));
    text_add(&call->text, header);
    for (int i = 0; target_shipped_name(i); i++) {
        if (!source_load_target(call, target_shipped_name(i), &target))
            return false;
        print_row(&call->text, &target);
        report_append(array, target_json(&target));
    }
    return true;
}

const Command command_targets = {"targets",
                                 "[TARGET]",
                                 "List the shipped targets, or check and print one.",
                                 "Given a name or an XML file, it prints the description with "
                                 "every value resolved, ready to edit.",
                                 WITH(SET),
                                 targets};
