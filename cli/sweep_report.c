/* A sweep's axes and points, as JSON and as a short table for the terminal. */
#include "cli/report.h"
#include "cli/sweep.h"

enum { SHOWN_ROWS = 24, SHOWN_FAILURES = 3, SHOWN_VALUES = 8, LABEL_COLUMN = 12 };

#define LACKED "n/a"

static void print_axis_name(Text *text, const SweepAxis *axis)
{
    for (int n = 0; n < axis->names.count; n++) {
        text_add(text, n ? "," : "");
        text_escape(text, axis->names.items[n]);
    }
}

static const char *value_text(const SweepAxis *axis, int index)
{
    return index < axis->values.all.count ? axis->values.all.items[index].text : LACKED;
}

/* With one more if some model or target lacks the axis. */
static int count_values(const Sweep *sweep, int axis)
{
    int count = sweep->axes.items[axis].values.all.count;
    for (int p = 0; p < sweep->points.count; p++) {
        if (sweep->points.items[p].at[axis] == count)
            return count + 1;
    }
    return count;
}

static json_t *axis_object(const Sweep *sweep, int index)
{
    static const char *const kinds[] = {"model", "target",    "precision",
                                        "dim",   "attribute", "chips"};
    const SweepAxis *axis = &sweep->axes.items[index];
    const SweepValues *values = &axis->values;
    Text name = {0};
    for (int n = 0; n < axis->names.count; n++)
        text_format(&name, "%s%s", n ? "," : "", axis->names.items[n]);
    json_t *object = json_pack("{sossss}", "name", report_string(text_string(&name)), "kind",
                               axis->is_length ? "length" : kinds[axis->kind], "unit",
                               values->is_numeric ? quantity_base_unit(values->quantity) : "");
    text_free(&name);
    json_t *array = report_array(object, "values");
    for (int v = 0, count = count_values(sweep, index); v < count; v++)
        report_append(array,
                      json_pack("{soso}", "text", report_string(value_text(axis, v)), "number",
                                v < values->all.count ? sweep_value_number(&values->all.items[v])
                                                      : json_null()));
    return object;
}

static json_t *point_object(const Sweep *sweep, int index)
{
    const SweepPoint *point = &sweep->points.items[index];
    json_t *object = json_pack("{si}", "point", index), *at = report_array(object, "at");
    for (int a = 0; a < sweep->axes.count; a++)
        report_append(at, json_integer(point->at[a]));
    json_object_update(object, point->result);
    if (sweep_is_ok(point))
        report_set(object, "pareto", json_boolean(point->is_on_front));
    return object;
}

void sweep_fill_json(const Sweep *sweep, json_t *object)
{
    json_t *axes = report_array(object, "axes"), *points = report_array(object, "points");
    for (int a = 0; a < sweep->axes.count; a++)
        report_append(axes, axis_object(sweep, a));
    for (int p = 0; p < sweep->points.count; p++) {
        if (sweep->points.items[p].result)
            report_append(points, point_object(sweep, p));
    }
    report_set(object, "point_count", json_integer(sweep->points.count));
    report_set(object, "options", report_string(sweep->option_words));
}

void sweep_print_axes(const Sweep *sweep, Text *text)
{
    for (int a = 0; a < sweep->axes.count; a++) {
        const SweepAxis *axis = &sweep->axes.items[a];
        int count = axis->values.all.count;
        text_add(text, axis->is_length                 ? "length"
                       : axis->kind == SWEEP_DIM       ? "dim"
                       : axis->kind == SWEEP_ATTRIBUTE ? "set"
                                                       : "");
        if (axis->applies)
            text_pad_to(text, LABEL_COLUMN);
        print_axis_name(text, axis);
        text_add(text, axis->applies ? " = " : "");
        text_pad_to(text, LABEL_COLUMN);
        for (int v = 0; v < count; v++) {
            bool skips = count > SHOWN_VALUES && v == SHOWN_VALUES / 2;
            v = skips ? count - 1 : v;
            text_add(text, skips ? ", ..., " : v ? ", " : "");
            text_escape(text, value_text(axis, v));
        }
        text_format(text, count > SHOWN_VALUES ? " (%d values)\n" : "\n", count);
    }
    if (*sweep->option_words) {
        text_add(text, "options     ");
        report_message(text, sweep->option_words);
        text_add(text, "\n");
    }
}

/* The table. */

static void print_joules(Text *text, double value)
{
    report_quantity(text, value, "J");
}

static void print_area(Text *text, double value)
{
    text_format(text, value < 10 ? "%#.3g" : value < 1000 ? "%.1f" : "%.0f", value);
}

static void print_share(Text *text, double value)
{
    text_format(text, "%.1f%%", 100 * value);
}

static void print_bytes(Text *text, double value)
{
    text_bytes(text, (int64_t)value);
}

static const struct {
    const char *heading, *key;
    void (*print)(Text *text, double value);
} figures[] = {
    {"latency", "seconds", report_seconds},
    {"samples/s", "samples_per_second", report_rate},
    {"energy", "energy_joules", print_joules},
    {"mm2", "area_mm2", print_area},
    {"MFU", "mfu", print_share},
    {"DRAM", "dram_bytes", print_bytes},
    {"bound", "bound"},
};

/* The axes are the first columns. Without a point, this is the heading. */
static void print_cell(const Sweep *sweep, const SweepPoint *point, int column, Text *text)
{
    int f = column - sweep->axes.count;
    const json_t *figure = point && f >= 0 ? sweep_figure(point, figures[f].key) : NULL;
    if (f < 0 && point)
        text_escape(text, value_text(&sweep->axes.items[column], point->at[column]));
    else if (f < 0)
        print_axis_name(text, &sweep->axes.items[column]);
    else if (!point)
        text_add(text, figures[f].heading);
    else if (json_is_number(figure))
        figures[f].print(text, json_number_value(figure));
    else
        text_escape(text, json_is_string(figure) ? json_string_value(figure) : "-");
}

typedef struct {
    const Sweep *sweep;
    ARRAY(const SweepPoint *) rows; /* NULL for the heading */
    int *widths;                    /* 0 for an axis that does not vary */
    int column_count;
} Grid;

static void measure_columns(Grid *grid)
{
    for (int c = 0; c < grid->column_count; c++) {
        bool varies = c >= grid->sweep->axes.count || count_values(grid->sweep, c) > 1;
        for (int r = 0; varies && r < grid->rows.count; r++) {
            Text cell = {0};
            print_cell(grid->sweep, grid->rows.items[r], c, &cell);
            grid->widths[c] = (int)max_i64(grid->widths[c], (int64_t)cell.length);
            text_free(&cell);
        }
    }
}

/* A front says nothing where each workload has one point. */
static bool has_rivals(const Sweep *sweep)
{
    return sweep->points.count > sweep_count_workloads(sweep);
}

static void print_row(const Grid *grid, const SweepPoint *point, Text *text)
{
    text_add(text, point && point->is_on_front && has_rivals(grid->sweep) ? "*" : " ");
    for (int c = 0; c < grid->column_count; c++) {
        Text cell = {0};
        print_cell(grid->sweep, point, c, &cell);
        if (grid->widths[c])
            text_format(text, "  %*s", grid->widths[c], text_string(&cell));
        text_free(&cell);
    }
    text_add(text, "\n");
}

static void print_table(const Sweep *sweep, int ok_count, bool shows_all, Text *text)
{
    Arena *arena = &sweep->call->arena;
    int columns = sweep->axes.count + COUNT_OF(figures), front = 0;
    Grid grid = {sweep, .widths = ARENA_NEW(arena, int, columns), columns};
    bool ok = grid.widths && ARRAY_PUSH(arena, &grid.rows, NULL);
    for (int p = 0; p < sweep->points.count && ok; p++) {
        const SweepPoint *point = &sweep->points.items[p];
        front += point->is_on_front;
        if (shows_all || ok_count <= SHOWN_ROWS ? sweep_is_ok(point)
                                                : point->is_on_front && front <= SHOWN_ROWS)
            ok = ARRAY_PUSH(arena, &grid.rows, point);
    }
    text->failed |= !ok;
    if (!ok)
        return;
    measure_columns(&grid);
    text_add(text, "\n");
    for (int r = 0; r < grid.rows.count; r++)
        print_row(&grid, grid.rows.items[r], text);
    text_add(text, "\nEvery figure is simulated.");
    if (has_rivals(sweep))
        text_format(text, " * marks the Pareto front of latency, energy and area%s.",
                    sweep_count_workloads(sweep) > 1 ? ", for each workload" : "");
    text_add(text, "\n");
    if (grid.rows.count - 1 < ok_count)
        text_format(text, "This is %s front; --all lists all %d points.\n",
                    front > SHOWN_ROWS ? "the start of the" : "only the", ok_count);
}

static void print_failure(const Sweep *sweep, int index, Text *text)
{
    const SweepPoint *point = &sweep->points.items[index];
    const char *reason = json_string_value(sweep_figure(point, "reason"));
    text_format(text, "failed      point %d", index);
    for (int a = 0; a < sweep->axes.count; a++) {
        const SweepAxis *axis = &sweep->axes.items[a];
        if (axis->values.all.count > 1 && point->at[a] < axis->values.all.count) {
            text_add(text, ", ");
            if (axis->values.is_numeric) {
                print_axis_name(text, axis);
                text_add(text, "=");
            }
            print_cell(sweep, point, a, text);
        }
    }
    text_add(text, ": ");
    report_message(text, reason ? reason : "");
    text_add(text, "\n");
}

static void print_assumptions(const Sweep *sweep, Text *text)
{
    json_t *counts = json_object(), *count;
    const char *sentence;
    for (int p = 0; p < sweep->points.count; p++) {
        const json_t *list = sweep_figure(&sweep->points.items[p], "assumptions");
        for (size_t i = 0; i < json_array_size(list); i++) {
            sentence = json_string_value(json_array_get(list, i));
            report_set(counts, sentence,
                       json_integer(json_integer_value(json_object_get(counts, sentence)) + 1));
        }
    }
    json_object_foreach(counts, sentence, count)
    {
        text_add(text, "assumes     ");
        report_message(text, sentence);
        text_format(text, " (at %" JSON_INTEGER_FORMAT " of the points)\n",
                    json_integer_value(count));
    }
    json_decref(counts);
}

void sweep_print_results(const Sweep *sweep, bool shows_all, Text *text)
{
    int ok_count = 0, failures = 0;
    print_assumptions(sweep, text);
    for (int p = 0; p < sweep->points.count; p++) {
        const SweepPoint *point = &sweep->points.items[p];
        ok_count += sweep_is_ok(point);
        if (point->result && !sweep_is_ok(point) && (++failures <= SHOWN_FAILURES || shows_all))
            print_failure(sweep, p, text);
    }
    if (failures > SHOWN_FAILURES && !shows_all)
        text_format(text, "failed      %d points in all; --all gives every reason\n", failures);
    if (ok_count)
        print_table(sweep, ok_count, shows_all, text);
}
