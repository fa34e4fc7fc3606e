/* The lines at the top of a profile. */
#include "cli/conditions.h"
#include "cli/profile.h"
#include "cli/profile_energy.h"
#include "cli/profile_generation.h"
#include "cli/profile_simt.h"
#include "cli/profile_system.h"
#include "cli/profile_wafer.h"

static double percent_of_cycles(const json_t *json, const char *key)
{
    return report_percent(report_count_of(json, key), report_count_of(json, "cycles"));
}

static void print_speed(Text *text, const json_t *json)
{
    text_add(text, "latency     ");
    report_seconds(text, report_real_of(json, "seconds"));
    text_add(text, ", ");
    report_count(text, report_count_of(json, "cycles"));
    text_add(text, " cycles\nthroughput  ");
    report_rate(text, report_real_of(json, "inputs_per_second"));
    text_add(text, " inputs a second");
    if (report_count_of(json, "cores")) {
        text_add(text, ", one every ");
        report_count(text, report_count_of(json, "interval_cycles"));
        text_add(text, " cycles");
    }
    if (report_count_of(json, "conditions.batch") > 1) {
        text_add(text, "; ");
        report_rate(text, report_real_of(json, "samples_per_second"));
        text_add(text, " samples a second");
    }
    text_add(text, "\nwork        ");
    report_count(text, report_count_of(json, "macs"));
    text_add(text, " multiply-adds");
    if (report_count_of(json, "macs")) {
        text_format(text, ", %.1f%% (MFU) of the peak for their formats, ",
                    100 * report_real_of(json, "mfu"));
        report_quantity(text, report_real_of(json, "peak_operations_per_second"), "OP/s");
    }
    text_add(text, "\n");
}

static void print_traffic(Text *text, const json_t *json)
{
    text_format(text, "busy        matrix %.0f%%, vector %.0f%%, DRAM %.0f%%\nDRAM        ",
                percent_of_cycles(json, "matrix_busy_cycles"),
                percent_of_cycles(json, "vector_busy_cycles"),
                percent_of_cycles(json, "dram_busy_cycles"));
    text_bytes(text, report_count_of(json, "dram_bytes"));
    text_add(text, " moved, at ");
    report_quantity(text, report_real_of(json, "dram_bytes_per_second"), "B/s");
    text_format(text, ": %.0f%% of the peak bandwidth\n",
                100 * report_real_of(json, "bandwidth_use"));
    if (!report_count_of(json, "sram_bytes"))
        return;
    text_add(text, "sram        ");
    text_bytes(text, report_count_of(json, "sram_bytes"));
    text_format(text, " moved, in %.0f%% of the cycles\n",
                percent_of_cycles(json, "sram_busy_cycles"));
}

static void print_memory(Text *text, const json_t *json)
{
    json_t *peaks = json_object_get(json, "memory_bytes");
    const char *lead = "peak memory ";
    for (void *at = json_object_iter(peaks); at; at = json_object_iter_next(peaks, at)) {
        const char *name = json_object_iter_key(at);
        int64_t bytes = json_integer_value(json_object_iter_value(at));
        text_format(text, "%s%s ", lead, name);
        text_bytes(text, bytes);
        text_add(text, " of ");
        text_bytes(text, report_count_of(json_object_get(json, "capacity_bytes"), name));
        lead = ", ";
    }
    text_add(text, json_object_size(peaks) ? "\n" : "");
}

void profile_print_bounds(Text *text, const json_t *object, int first, int most)
{
    json_t *bounds = json_object_get(object, "cycles_by_bound");
    int64_t total = report_count_of(object, "cycles");
    void *at = json_object_iter(bounds);
    for (int i = 0; at && i < first + most; i++, at = json_object_iter_next(bounds, at)) {
        double percent = report_percent(json_integer_value(json_object_iter_value(at)), total);
        if (i >= first && percent > 0.5)
            text_format(text, "%s%s %.0f%%", i > first ? ", " : "", json_object_iter_key(at),
                        percent);
    }
}

static void print_fates(Text *text, const json_t *nodes)
{
    const char *lead = ": ";
    text_add(text, "nodes       ");
    report_count(text, (int64_t)json_array_size(nodes));
    for (int f = -1; f < FATE_COUNT; f++) {
        const char *fate = f < 0 ? "computed" : f == FATE_KEPT ? "fused" : fate_names[f];
        int64_t count = 0;
        for (size_t i = 0; i < json_array_size(nodes); i++)
            count += strcmp(report_text_of(json_array_get(nodes, i), "fate"), fate) == 0;
        if (!count)
            continue;
        text_add(text, lead);
        report_count(text, count);
        text_format(text, " %s%s", fate, f == FATE_VIEW && count > 1 ? "s" : "");
        lead = ", ";
    }
    text_add(text, "; --nodes lists them\n");
}

void profile_print_summary(Text *text, const Profiled *profiled)
{
    const Target *target = &profiled->program->target;
    const json_t *json = profiled->json;
    conditions_print(text, "", json);
    text_add(text, "\n");
    profile_system_print_summary(text, json);
    generation_print(text, json);
    print_speed(text, json);
    text_add(text, report_count_of(json, "cycles") ? "bound by    " : "bound by    nothing");
    profile_print_bounds(text, json, 0, BOUND_COUNT);
    text_add(text, "\n");
    if (target->family == FAMILY_WAFER)
        profile_wafer_print_summary(text, profiled->profile);
    else
        print_traffic(text, json);
    if (target->family == FAMILY_SIMT)
        profile_simt_print_summary(text, profiled->profile);
    print_memory(text, json);
    profile_energy_print_summary(text, target, profiled->profile);
    if (json_array_size(json_object_get(json, "nodes")))
        print_fates(text, json_object_get(json, "nodes"));
}
