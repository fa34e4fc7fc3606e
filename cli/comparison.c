/* Each kernel counts for the node that it is named for, so a side's rows add up to its totals
 * however differently the two are fused. */
#include "cli/comparison.h"

#include <math.h>
#include <stdlib.h>

#include "cli/conditions.h"
#include "cli/profile.h"

enum { SHOWN_NODES = 15, CELL = 14 };

static const char *const sides[SIDES] = {"a", "b"};
static const char *const sums[] = {"cycles", "seconds", "energy_joules", "dram_bytes", "macs"};

/* `rows` has them by name, in order. Gives the row's part for a side. */
static json_t *find_part(json_t *rows, const char *name, const char *op, int side)
{
    json_t *row = json_object_get(rows, name);
    if (!row)
        report_set(rows, name,
                   json_pack("{sssssnsn}", "name", name, "operator", op, sides[0], sides[1]));
    row = json_object_get(rows, name);
    if (json_is_null(json_object_get(row, sides[side])))
        report_set(row, sides[side],
                   json_pack("{sssnsns{}sisfsfsisi}", "fate", "computed", "fused_into", "bound",
                             "cycles_by_bound", "cycles", 0, "seconds", 0.0, "energy_joules", 0.0,
                             "dram_bytes", 0, "macs", 0));
    return json_object_get(row, sides[side]);
}

static void add_bounds(json_t *part, const json_t *kernel)
{
    json_t *sum = json_object_get(part, "cycles_by_bound");
    const json_t *own = json_object_get(kernel, "cycles_by_bound");
    if (json_is_null(json_object_get(part, "bound")))
        json_object_set(part, "bound", json_object_get(kernel, "bound"));
    for (int bound = 0; bound < BOUND_COUNT; bound++) {
        const char *name = bound_names[bound];
        if (report_count_of(own, name))
            report_set(sum, name,
                       json_integer(report_count_of(sum, name) + report_count_of(own, name)));
    }
    for (int bound = 0; bound < BOUND_IMBALANCE; bound++) {
        if (report_count_of(sum, bound_names[bound]) >
            report_count_of(sum, report_text_of(part, "bound")))
            report_set(part, "bound", json_string(bound_names[bound]));
    }
}

static void add_kernel(json_t *part, const json_t *kernel)
{
    add_bounds(part, kernel);
    for (int i = 0; i < COUNT_OF(sums); i++) {
        const char *key = sums[i];
        report_set(part, key,
                   json_is_integer(json_object_get(part, key))
                       ? json_integer(report_count_of(part, key) + report_count_of(kernel, key))
                       : json_real(report_real_of(part, key) + report_real_of(kernel, key)));
    }
}

static bool add_side(json_t *rows, const json_t *profile, int side)
{
    const json_t *nodes = json_object_get(profile, "nodes");
    const json_t *kernels = json_object_get(profile, "kernels");
    const json_t *outside = json_object_get(profile, "outside_kernels");
    for (size_t i = 0; i < json_array_size(nodes); i++) {
        const json_t *node = json_array_get(nodes, i);
        json_t *part =
            find_part(rows, report_text_of(node, "name"), report_text_of(node, "operator"), side);
        if (json_object_set(part, "fate", json_object_get(node, "fate")) != 0)
            return false;
        json_object_set(part, "fused_into", json_object_get(node, "fused_into"));
    }
    for (size_t k = 0; k < json_array_size(kernels); k++) {
        const json_t *kernel = json_array_get(kernels, k);
        const char *key = json_is_string(json_object_get(kernel, "node")) ? "node" : "name";
        add_kernel(find_part(rows, report_text_of(kernel, key), "", side), kernel);
    }
    if (json_is_object(outside))
        add_kernel(find_part(rows, "(outside kernels)", "", side), outside);
    return true;
}

bool comparison_fill(json_t *comparison, json_t *const profiles[SIDES])
{
    json_t *rows = json_object();
    bool ok = true;
    for (int side = 0; side < SIDES; side++) {
        json_object_set(comparison, sides[side], profiles[side]);
        ok = ok && add_side(rows, profiles[side], side);
    }
    report_set(comparison, "speedup",
               report_real(report_real_of(profiles[0], "seconds") /
                           report_real_of(profiles[1], "seconds")));
    json_t *nodes = report_array(comparison, "nodes");
    for (void *at = json_object_iter(rows); at && ok; at = json_object_iter_next(rows, at))
        ok = json_array_append(nodes, json_object_iter_value(at)) == 0;
    json_decref(rows);
    return ok;
}

typedef enum { AS_SECONDS, AS_COUNT, AS_RATE, AS_PERCENT, AS_BYTES, AS_JOULES, AS_AREA } Form;

static void print_cell(Text *text, double value, Form form)
{
    Text cell = {0};
    switch (form) {
    case AS_SECONDS: report_seconds(&cell, value); break;
    case AS_COUNT: report_count(&cell, (int64_t)value); break;
    case AS_RATE: report_quantity(&cell, value, "/s"); break;
    case AS_PERCENT: text_format(&cell, "%.1f%%", 100 * value); break;
    case AS_BYTES: text_bytes(&cell, (int64_t)value); break;
    case AS_JOULES: report_quantity(&cell, value, "J"); break;
    case AS_AREA: report_rough(&cell, value), text_add(&cell, " mm2"); break;
    }
    text_format(text, " %*s", CELL - 1, text_string(&cell));
    text_free(&cell);
}

static void print_ratio(Text *text, double a, double b)
{
    if (a > 0 && b > 0)
        text_format(text, " %8.2fx", b / a);
    else
        text_format(text, " %9s", "-");
}

/* That of all chips together, where there are several and it is a sum. */
static double total_of(const json_t *profile, const char *key)
{
    const json_t *system = json_object_get(profile, "system");
    return report_real_of(json_object_get(system, key) ? system : profile, key);
}

static void print_totals(Text *text, const json_t *a, const json_t *b)
{
    static const struct {
        const char *label, *key;
        Form form;
    } rows[] = {
        {"latency", "seconds", AS_SECONDS},           {"cycles", "cycles", AS_COUNT},
        {"throughput", "inputs_per_second", AS_RATE}, {"MFU", "mfu", AS_PERCENT},
        {"DRAM moved", "dram_bytes", AS_BYTES},       {"energy", "energy_joules", AS_JOULES},
        {"rough area", "area_mm2", AS_AREA}};
    text_format(text, "%*s%*s%10s\n", 11 + CELL, "A", CELL, "B", "B/A");
    for (int i = 0; i < COUNT_OF(rows); i++) {
        text_format(text, "%-11s", rows[i].label);
        print_cell(text, total_of(a, rows[i].key), rows[i].form);
        print_cell(text, total_of(b, rows[i].key), rows[i].form);
        print_ratio(text, total_of(a, rows[i].key), total_of(b, rows[i].key));
        text_add(text, "\n");
    }
}

static void print_node(Text *text, const json_t *row)
{
    for (int side = 0; side < SIDES; side++) {
        const json_t *part = json_object_get(row, sides[side]);
        const char *fate = json_is_null(part) ? "absent" : report_text_of(part, "fate");
        if (strcmp(fate, "computed") == 0 || report_count_of(part, "cycles"))
            print_cell(text, report_real_of(part, "seconds"), AS_SECONDS);
        else
            text_format(text, "%*s", CELL, fate);
    }
    print_ratio(text, report_real_of(row, "a.seconds"), report_real_of(row, "b.seconds"));
    text_format(text, "  %-7s  %-7s  ", report_text_of(row, "a.bound"),
                report_text_of(row, "b.bound"));
    text_escape(text, report_text_of(row, "name"));
    bool differ = !json_equal(report_get(row, "a.fused_into"), report_get(row, "b.fused_into"));
    for (int side = 0; side < SIDES && differ; side++) {
        const char *host = report_text_of(json_object_get(row, sides[side]), "fused_into");
        if (*host)
            text_format(text, ", which %c fuses into ", 'A' + side);
        text_escape(text, host);
    }
    text_add(text, "\n");
}

static bool print_nodes(Text *text, const json_t *nodes, bool shows_all)
{
    size_t count = json_array_size(nodes), shown = 0;
    Rank *ranks = calloc(count + 1, sizeof *ranks);
    if (!ranks)
        return false;
    for (size_t i = 0; i < count; i++) {
        const json_t *row = json_array_get(nodes, i);
        ranks[i] =
            (Rank){i, fabs(report_real_of(row, "a.seconds") - report_real_of(row, "b.seconds"))};
    }
    if (!shows_all)
        report_sort_ranks(ranks, count);
    text_format(text, "\n%*s%*s%10s  bound A  bound B  node\n", CELL, "A", CELL, "B", "B/A");
    while (shown < count && (shows_all || (shown < SHOWN_NODES && ranks[shown].weight > 0)))
        print_node(text, json_array_get(nodes, ranks[shown++].index));
    if (shown < count)
        text_format(text, "and %zu more %s; --all lists them\n", count - shown,
                    ranks[shown].weight > 0 ? "whose times differ less" : "whose times are equal");
    free(ranks);
    return true;
}

bool comparison_print(Text *text, const json_t *comparison, bool shows_all)
{
    for (int side = 0; side < SIDES; side++) {
        const json_t *profile = json_object_get(comparison, sides[side]);
        text_format(text, "%c  program     ", 'A' + side);
        text_escape(text, report_text_of(profile, "program"));
        text_add(text, "\n");
        conditions_print(text, "   ", profile);
        text_add(text, "\n");
    }
    print_totals(text, json_object_get(comparison, "a"), json_object_get(comparison, "b"));
    return print_nodes(text, json_object_get(comparison, "nodes"), shows_all);
}

/* Without a row, the header. */
static void print_csv_row(Csv *csv, const json_t *comparison, const json_t *row)
{
    static const char *const endings[SIDES] = {"_a", "_b"};
    static const char *const words[] = {"fate", "fused_into", "bound"};
    csv_member(csv, row, "name", "");
    csv_member(csv, row, "operator", "");
    for (int i = 0; i < COUNT_OF(words) + COUNT_OF(sums); i++) {
        for (int side = 0; side < SIDES; side++)
            csv_member(csv, json_object_get(row, sides[side]),
                       i < COUNT_OF(words) ? words[i] : sums[i - COUNT_OF(words)], endings[side]);
    }
    for (int side = 0; side < SIDES; side++)
        profile_add_conditions_csv(csv, row ? json_object_get(comparison, sides[side]) : NULL,
                                   endings[side]);
    csv_end_row(csv);
}

void comparison_print_csv(Text *text, const json_t *comparison)
{
    Csv csv = {text};
    const json_t *nodes = json_object_get(comparison, "nodes");
    print_csv_row(&csv, comparison, NULL);
    for (size_t i = 0; i < json_array_size(nodes); i++)
        print_csv_row(&csv, comparison, json_array_get(nodes, i));
}
