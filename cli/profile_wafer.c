/* Rectangles, the fullest core, the busiest link and the tiers, as JSON and as columns.
 */
#include "cli/profile_wafer.h"

#include <inttypes.h>

static json_t *place_json(const int64_t place[2])
{
    return json_pack("{sIsI}", "x", (json_int_t)place[0], "y", (json_int_t)place[1]);
}

void profile_wafer_fill_json(json_t *object, const kiln_profile *profile, int kernel)
{
    kiln_placement at;
    json_t *rectangle = json_null(), *core = json_null(), *link = json_null();
    if (kiln_profile_placement(profile, kernel, &at)) {
        rectangle = place_json((int64_t[]){at.x, at.y});
        report_set(rectangle, "width", json_integer(at.width));
        report_set(rectangle, "height", json_integer(at.height));
        core = place_json(at.fullest_core);
        report_set(core, "bytes", json_integer(at.fullest_bytes));
        if (at.link_cycles)
            link = json_pack("{sososI}", "from", place_json(at.link_from), "to",
                             place_json(at.link_to), "cycles", (json_int_t)at.link_cycles);
    }
    report_set(object, "rectangle", rectangle);
    report_set(object, "fullest_core", core);
    report_set(object, "busiest_link", link);
    json_t *tiers = report_array(object, "tiers");
    int64_t bytes;
    const char *name;
    for (int i = 0; (name = kiln_profile_tier(profile, kernel, i, &bytes)); i++)
        report_append(tiers,
                      json_pack("{sosI}", "name", report_string(name), "bytes", (json_int_t)bytes));
}

static void print_place(Text *text, const int64_t place[2])
{
    text_format(text, "(%" PRId64 ", %" PRId64 ")", place[0], place[1]);
}

static void print_counter(Text *text, const kiln_profile *profile, kiln_counter counter)
{
    report_count(text, kiln_profile_counter(profile, KILN_WHOLE_ENTRY, counter));
}

static void print_link(Text *text, const kiln_placement *at)
{
    bool is_port = memcmp(at->link_from, at->link_to, sizeof at->link_to) == 0;
    text_add(text, is_port ? "the port of " : "");
    print_place(text, at->link_from);
    if (is_port)
        return;
    text_add(text, " to ");
    print_place(text, at->link_to);
}

static void print_tiers(Text *text, const kiln_profile *profile)
{
    int64_t bytes;
    int count = 0;
    for (const char *name; (name = kiln_profile_tier(profile, KILN_WHOLE_ENTRY, count, &bytes));) {
        text_add(text, count++ ? ", " : "tiers       ");
        text_bytes(text, bytes);
        text_add(text, " from ");
        text_escape(text, name);
    }
    text_add(text, count ? "\n" : "");
}

void profile_wafer_print_summary(Text *text, const kiln_profile *profile)
{
    kiln_placement at;
    if (!kiln_profile_placement(profile, KILN_WHOLE_ENTRY, &at))
        return;
    int64_t interval = kiln_profile_counter(profile, KILN_WHOLE_ENTRY, KILN_INTERVAL_CYCLES);
    text_add(text, "cores       ");
    print_counter(text, profile, KILN_CORES);
    text_format(text, " within %" PRId64 "x%" PRId64 "; the fullest is ", at.width, at.height);
    print_place(text, at.fullest_core);
    text_add(text, ", with ");
    text_bytes(text, at.fullest_bytes);
    text_add(text, "\nmesh        ");
    text_bytes(text, kiln_profile_counter(profile, KILN_WHOLE_ENTRY, KILN_MESH_BYTES));
    text_add(text, " carried");
    if (at.link_cycles) {
        text_add(text, "; the busiest is ");
        print_link(text, &at);
        text_format(text, ", for %.0f%% of the interval", report_percent(at.link_cycles, interval));
    }
    text_add(text, "\nhost        ");
    text_bytes(text, kiln_profile_counter(profile, KILN_WHOLE_ENTRY, KILN_IO_BYTES));
    text_format(text, " moved, in %.0f%% of the interval\n",
                report_percent(kiln_profile_counter(profile, KILN_WHOLE_ENTRY, KILN_IO_BUSY_CYCLES),
                               interval));
    print_tiers(text, profile);
}

void profile_wafer_print_time(Text *text, const kiln_profile *profile, int kernel)
{
    kiln_placement at = {0};
    kiln_profile_placement(profile, kernel, &at);
    report_count_in(text, kiln_profile_counter(profile, kernel, KILN_INTERVAL_CYCLES), 13);
    text_format(text, "%7.0f%%%7.0f%%", 100 * at.matrix_use, 100 * at.lane_use);
    report_count_in(text, at.link_cycles, 14);
}

void profile_wafer_print_place(Text *text, const kiln_profile *profile, int kernel)
{
    kiln_placement at;
    Text size = {0}, corner = {0}, bytes = {0};
    if (kiln_profile_placement(profile, kernel, &at)) {
        text_format(&size, "%" PRId64 "x%" PRId64, at.width, at.height);
        print_place(&corner, (int64_t[]){at.x, at.y});
        text_bytes(&bytes, at.fullest_bytes);
    }
    text_format(text, "%13s  %-12s", text_string(&size), text_string(&corner));
    report_count_in(text, kiln_profile_counter(profile, kernel, KILN_CORES), 9);
    text_format(text, "%14s", text_string(&bytes));
    text_free(&size);
    text_free(&corner);
    text_free(&bytes);
}
