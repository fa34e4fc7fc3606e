/* The tables of a profile's kernels: where the time goes, and then what the family adds. */
#include <stdlib.h>

#include "cli/profile.h"
#include "cli/profile_simt.h"
#include "cli/profile_wafer.h"

enum { SHOWN_KERNELS = 10, SHOWN_NODES = 3, SHOWN_STALLS = 2 };
enum { BOUND_COLUMN = 44, STALLS_COLUMN = 57, INDEX_COLUMN = 82, NAME_COLUMN = 88 };

static void print_share(Text *text, int64_t cycles, const json_t *json)
{
    report_count_in(text, cycles, 13);
    text_format(text, " %6.1f%%", report_percent(cycles, report_count_of(json, "cycles")));
}

static void print_fused_nodes(Text *text, const json_t *kernel, bool shows_all)
{
    const json_t *nodes = json_object_get(kernel, "nodes");
    size_t others = 0;
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const char *node = json_string_value(json_array_get(nodes, i));
        if (strcmp(node, report_text_of(kernel, "name")) == 0 ||
            (++others > SHOWN_NODES && !shows_all))
            continue;
        text_format(text, "%*s+ ", NAME_COLUMN, "");
        text_escape(text, node);
        text_add(text, "\n");
    }
    if (others > SHOWN_NODES && !shows_all)
        text_format(text, "%*s+ %zu more\n", NAME_COLUMN, "", others - SHOWN_NODES);
}

static void print_time(Text *text, const json_t *json, const json_t *kernel)
{
    const json_t *intensity = json_object_get(kernel, "operations_per_byte");
    double number = json_number_value(intensity);
    print_share(text, report_count_of(kernel, "cycles"), json);
    report_count_in(text, report_count_of(kernel, "overlap_cycles"), 12);
    if (json_is_null(intensity))
        text_format(text, "%9s", "-");
    else
        text_format(text, "%9.*f", number < 0.1 ? 3 : number < 10 ? 2 : number < 100, number);
    text_pad_to(text, BOUND_COLUMN);
    if (report_count_of(kernel, "cycles"))
        profile_print_bounds(text, kernel, 0, 1);
    else
        text_add(text, report_text_of(kernel, "bound"));
    text_pad_to(text, STALLS_COLUMN);
    profile_print_bounds(text, kernel, 1, SHOWN_STALLS);
    text_pad_to(text, INDEX_COLUMN);
    text_format(text, "%4d  ", (int)report_count_of(kernel, "index"));
}

/* The last rows hold what the others leave of the total. */
static void print_times(Text *text, const json_t *json, const Rank *rows, int shown, bool shows_all)
{
    const json_t *kernels = json_object_get(json, "kernels");
    const json_t *outside = json_object_get(json, "outside_kernels");
    int64_t rest = report_count_of(json, "cycles") - report_count_of(outside, "cycles");
    text_add(text, "\n       cycles   share     overlap     op/B  bound        stalls");
    text_pad_to(text, INDEX_COLUMN);
    text_add(text, "   #  kernel, and the nodes fused into it\n");
    for (int i = 0; i < shown; i++) {
        const json_t *kernel = json_array_get(kernels, rows[i].index);
        print_time(text, json, kernel);
        text_escape(text, report_text_of(kernel, "name"));
        text_add(text, "\n");
        print_fused_nodes(text, kernel, shows_all);
        rest -= report_count_of(kernel, "cycles");
    }
    if ((size_t)shown < json_array_size(kernels)) {
        size_t more = json_array_size(kernels) - (size_t)shown;
        print_share(text, rest, json);
        text_format(text, "  in %zu more kernel%s; --all lists them\n", more, more > 1 ? "s" : "");
    }
    if (report_count_of(outside, "cycles")) {
        print_share(text, report_count_of(outside, "cycles"), json);
        text_add(text, "  outside kernels\n");
    }
}

static void print_busy(Text *text, const kiln_profile *profile, int kernel, kiln_counter counter)
{
    text_format(text, "%7.0f%%",
                report_percent(kiln_profile_counter(profile, kernel, counter),
                               kiln_profile_counter(profile, kernel, KILN_ACTIVE_CYCLES)));
}

static void print_loads(Text *text, const kiln_profile *profile, int kernel)
{
    text_format(text, "%5s", "");
    print_busy(text, profile, kernel, KILN_MATRIX_BUSY_CYCLES);
    print_busy(text, profile, kernel, KILN_VECTOR_BUSY_CYCLES);
    print_busy(text, profile, kernel, KILN_DRAM_BUSY_CYCLES);
}

static void print_systolic_loads(Text *text, const kiln_profile *profile, int kernel)
{
    Text joules = {0};
    print_loads(text, profile, kernel);
    print_busy(text, profile, kernel, KILN_SRAM_BUSY_CYCLES);
    report_bytes_in(text, kiln_profile_counter(profile, kernel, KILN_DRAM_BYTES), 12);
    report_quantity(&joules, kiln_profile_joules(profile, kernel), "J");
    text_format(text, "%10s", text_string(&joules));
    text_free(&joules);
}

static void print_simt_loads(Text *text, const kiln_profile *profile, int kernel)
{
    print_loads(text, profile, kernel);
    print_busy(text, profile, kernel, KILN_L2_BUSY_CYCLES);
    print_busy(text, profile, kernel, KILN_SHARED_BUSY_CYCLES);
    print_busy(text, profile, kernel, KILN_ISSUE_BUSY_CYCLES);
    print_busy(text, profile, kernel, KILN_LAUNCH_CYCLES);
}

#define LOADS_HEADING "       matrix  vector    DRAM"

static const struct {
    Family family;
    const char *heading;
    void (*print)(Text *text, const kiln_profile *profile, int kernel);
} tables[] = {
    {FAMILY_SYSTOLIC, LOADS_HEADING "    sram  DRAM bytes    energy", print_systolic_loads},
    {FAMILY_SIMT, LOADS_HEADING "      L2  shared   issue  launch", print_simt_loads},
    {FAMILY_SIMT, PROFILE_SIMT_LAUNCH_HEADING, profile_simt_print_launch},
    {FAMILY_SIMT, PROFILE_SIMT_MEMORY_HEADING, profile_simt_print_memory},
    {FAMILY_WAFER, PROFILE_WAFER_TIME_HEADING, profile_wafer_print_time},
    {FAMILY_WAFER, PROFILE_WAFER_PLACE_HEADING, profile_wafer_print_place},
};

static void print_family_tables(Text *text, const Profiled *profiled, const Rank *rows, int shown)
{
    for (int t = 0; t < COUNT_OF(tables); t++) {
        if (tables[t].family != profiled->program->target.family)
            continue;
        text_format(text, "\n%s     #  kernel\n", tables[t].heading);
        for (int i = 0; i < shown; i++) {
            tables[t].print(text, profiled->profile, (int)rows[i].index);
            text_format(text, "  %4zu  ", rows[i].index);
            text_escape(text, kiln_profile_kernel_name(profiled->profile, (int)rows[i].index));
            text_add(text, "\n");
        }
    }
}

bool profile_print_kernels(Text *text, const Profiled *profiled, bool shows_all)
{
    int count = profiled->program->kernels.count;
    Rank *rows = calloc((size_t)count + 1, sizeof *rows);
    if (!rows)
        return false;
    for (int k = 0; k < count; k++)
        rows[k] =
            (Rank){(size_t)k, (double)kiln_profile_counter(profiled->profile, k, KILN_CYCLES)};
    if (!shows_all)
        report_sort_ranks(rows, (size_t)count);
    int shown = shows_all ? count : (int)min_i64(count, SHOWN_KERNELS);
    if (count) {
        print_times(text, profiled->json, rows, shown, shows_all);
        print_family_tables(text, profiled, rows, shown);
    }
    free(rows);
    return true;
}
