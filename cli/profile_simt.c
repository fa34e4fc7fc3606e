/* Launches and memory traffic, as JSON and as columns. */
#include "cli/profile_simt.h"

#include <inttypes.h>
#include <math.h>

static json_t *launch_json(const kiln_profile *profile, int kernel)
{
    kiln_launch launch;
    if (!kiln_profile_launch(profile, kernel, &launch))
        return json_null();
    json_t *object = json_object();
    report_set(object, "grid", report_integers(launch.grid, COUNT_OF(launch.grid)));
    report_set(object, "threads", json_integer(launch.threads));
    report_set(object, "registers", json_integer(launch.registers));
    report_set(object, "shared_bytes", json_integer(launch.shared_bytes));
    report_set(object, "blocks_per_core", json_integer(launch.blocks_per_core));
    report_set(object, "occupancy", report_real(launch.occupancy));
    report_set(object, "occupancy_limit", report_string(launch.occupancy_limit));
    return object;
}

void profile_simt_fill_json(json_t *object, const kiln_profile *profile, int kernel)
{
    report_set(object, "coalescing", report_real(kiln_profile_coalescing(profile, kernel)));
    report_set(object, "l2_hit_rate", report_real(kiln_profile_l2_hit_rate(profile, kernel)));
    if (kernel != KILN_WHOLE_ENTRY)
        report_set(object, "launch", launch_json(profile, kernel));
}

static void print_share(Text *text, double share, int width)
{
    if (isnan(share))
        text_format(text, "%*s", width, "-");
    else
        text_format(text, "%*.0f%%", width - 1, 100 * share);
}

void profile_simt_print_summary(Text *text, const kiln_profile *profile)
{
    text_add(text, "L2          ");
    text_bytes(text, kiln_profile_counter(profile, KILN_WHOLE_ENTRY, KILN_L2_BYTES));
    text_add(text, " moved");
    double hit_rate = kiln_profile_l2_hit_rate(profile, KILN_WHOLE_ENTRY);
    if (!isnan(hit_rate))
        text_format(text, ", %.0f%% of reads hit", 100 * hit_rate);
    text_add(text, "\n");
}

static void print_grid(Text *text, const int64_t grid[3], int width)
{
    Text cell = {0};
    int rank = grid[2] != 1 ? 3 : grid[1] != 1 ? 2 : 1;
    for (int d = 0; d < rank; d++)
        text_format(&cell, "%s%" PRId64, d ? "x" : "", grid[d]);
    text_format(text, "%*s", width, text_string(&cell));
    text_free(&cell);
}

void profile_simt_print_launch(Text *text, const kiln_profile *profile, int kernel)
{
    kiln_launch launch;
    if (!kiln_profile_launch(profile, kernel, &launch)) {
        text_format(text, "%*s", (int)strlen(PROFILE_SIMT_LAUNCH_HEADING), "");
        return;
    }
    print_grid(text, launch.grid, 13);
    report_count_in(text, launch.threads, 9);
    report_count_in(text, launch.registers, 11);
    report_bytes_in(text, launch.shared_bytes, 11);
    print_share(text, launch.occupancy, 11);
    text_format(text, "  %-9s", launch.occupancy_limit);
    report_count_in(text, kiln_profile_counter(profile, kernel, KILN_WAVES), 9);
}

void profile_simt_print_memory(Text *text, const kiln_profile *profile, int kernel)
{
    print_share(text, kiln_profile_coalescing(profile, kernel), 13);
    report_count_in(text, kiln_profile_counter(profile, kernel, KILN_BANK_CONFLICT_CYCLES), 17);
    report_bytes_in(text, kiln_profile_counter(profile, kernel, KILN_L2_BYTES), 12);
    print_share(text, kiln_profile_l2_hit_rate(profile, kernel), 10);
    report_bytes_in(text, kiln_profile_counter(profile, kernel, KILN_DRAM_BYTES), 12);
}
