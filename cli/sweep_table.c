/* A sweep's CSV, written and read back.
 *
 * A row's last cell holds the point's key, and a checksum of the heading and of the other cells. So
 * a row that was cut short, or whose numbers a spreadsheet has rounded, is never taken for a
 * result, while quotes, line ends and the order of the rows do not matter. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

#include "cli/csv.h"
#include "cli/report.h"
#include "cli/sweep.h"

#define KEY_FORMAT "%016" PRIx64
enum { KEY_DIGITS = 16 };

typedef enum { CELL_STRING, CELL_INTEGER, CELL_REAL, CELL_LIST } CellType;

/* The members of a result. They follow the axes. */
static const struct {
    const char *name;
    CellType type;
} columns[] = {
    {"status", CELL_STRING},
    {"cycles", CELL_INTEGER},
    {"seconds", CELL_REAL},
    {"inputs_per_second", CELL_REAL},
    {"samples_per_second", CELL_REAL},
    {"energy_joules", CELL_REAL},
    {"watts", CELL_REAL},
    {"area_mm2", CELL_REAL},
    {"mfu", CELL_REAL},
    {"dram_bytes", CELL_INTEGER},
    {"bound", CELL_STRING},
    {"assumptions", CELL_LIST},
    {"reason", CELL_STRING},
};

static const char *const last_columns[] = {"pareto", "options", "key"};

/* Takes the quotes off the cells of a line, whose copy in the arena they point into. */
static bool split_cells(const char *line, size_t length, Arena *arena, Words *cells)
{
    char *in = arena_substring(arena, line, length), *out = in;
    bool is_quoted = false, ok = in && ARRAY_PUSH(arena, cells, out);
    for (; ok && *in; in++) {
        if (*in == '"' && !(is_quoted && in[1] == '"')) {
            is_quoted = !is_quoted;
        } else if (*in == ',' && !is_quoted) {
            *out++ = '\0';
            ok = ARRAY_PUSH(arena, cells, out);
        } else {
            in += *in == '"';
            *out++ = *in;
        }
    }
    if (ok)
        *out = '\0';
    return ok;
}

/* The cell with the key counts only up to its checksum. */
static uint32_t checksum(const Words *heading, const Words *row)
{
    uint64_t hash = 0;
    for (int i = 0; i < row->count && i < heading->count; i++) {
        size_t length = i + 1 < row->count ? strlen(row->items[i]) : strcspn(row->items[i], "_");
        hash = XXH3_64bits_withSeed(heading->items[i], strlen(heading->items[i]), hash);
        hash = XXH3_64bits_withSeed(row->items[i], length, hash);
    }
    return (uint32_t)hash;
}

/* Writing. */

void sweep_print_heading(const Sweep *sweep, Text *text)
{
    Csv csv = {text};
    csv_string(&csv, "point");
    for (int a = 0; a < sweep->axes.count; a++) {
        const SweepAxis *axis = &sweep->axes.items[a];
        for (int n = 0; n < axis->names.count; n++) {
            Text name = {0};
            text_format(&name, "%s%s",
                        axis->is_length           ? "length."
                        : axis->kind == SWEEP_DIM ? "dim."
                                                  : "",
                        axis->names.items[n]);
            csv_string(&csv, text_string(&name));
            text->failed |= name.failed;
            text_free(&name);
        }
    }
    for (int c = 0; c < COUNT_OF(columns); c++)
        csv_string(&csv, columns[c].name);
    for (int c = 0; c < COUNT_OF(last_columns); c++)
        csv_string(&csv, last_columns[c]);
    csv_end_row(&csv);
}

static void add_new(Csv *csv, json_t *value)
{
    csv_value(csv, value);
    json_decref(value);
}

static void add_axes(const Sweep *sweep, const SweepPoint *point, Csv *csv)
{
    for (int a = 0; a < sweep->axes.count; a++) {
        for (int n = 0; n < sweep->axes.items[a].names.count; n++) {
            const SweepValue *value = sweep_value(sweep, point, a, n);
            if (value && sweep->axes.items[a].values.is_numeric)
                add_new(csv, sweep_value_number(value));
            else
                csv_string(csv, value ? value->text : "");
        }
    }
}

/* Ends the row that runs from `start` to its key. */
static void add_checksum(const Sweep *sweep, Text *text, size_t start)
{
    Arena arena = {0};
    Text line = {0};
    Words heading = {0}, row = {0};
    sweep_print_heading(sweep, &line);
    if (line.failed || text->failed || !split_cells(line.data, line.length - 1, &arena, &heading) ||
        !split_cells(text->data + start, text->length - start, &arena, &row))
        text->failed = true;
    text_format(text, "_%08" PRIx32 "\n", checksum(&heading, &row));
    text_free(&line);
    arena_free(&arena);
}

void sweep_print_row(const Sweep *sweep, int point, Text *text)
{
    const SweepPoint *own = &sweep->points.items[point];
    size_t start = text->length;
    Csv csv = {text};
    add_new(&csv, json_integer(point));
    add_axes(sweep, own, &csv);
    for (int c = 0; c < COUNT_OF(columns); c++)
        csv_value(&csv, sweep_figure(own, columns[c].name));
    csv_value(&csv, sweep_is_ok(own) ? json_boolean(own->is_on_front) : NULL);
    csv_string(&csv, sweep->option_words);
    text_format(text, "," KEY_FORMAT, own->is_transient ? 0 : own->key);
    add_checksum(sweep, text, start);
}

/* Reading. */

/* Undoes csv_string. */
static json_t *parse_string(const char *cell, size_t length)
{
    Text plain = {0};
    for (const char *at = cell, *end = cell + length; at < end; at++) {
        const char *next = at + 1 + strspn(at + 1, " \"");
        char byte = *at;
        if (byte == '\'' && (at == cell || at[-1] == ';') && *next && strchr("=+-@", *next))
            continue;
        if (byte == '\\' && at[1] == 'x' && end - at >= 4) {
            byte = (char)strtol((char[]){at[2], at[3], '\0'}, NULL, 16);
            at += 3;
        } else {
            at += byte == '\\' && at[1] == '\\';
        }
        text_append(&plain, &byte, 1);
    }
    json_t *string = plain.failed ? NULL : report_string(text_string(&plain));
    text_free(&plain);
    return string;
}

static json_t *parse_list(const char *cell)
{
    json_t *list = json_array();
    while (*cell) {
        const char *bar = strstr(cell, " | ");
        size_t length = bar ? (size_t)(bar - cell) : strlen(cell);
        report_append(list, parse_string(cell, length));
        cell += length + (bar ? strlen(" | ") : 0);
    }
    return list;
}

static json_t *parse_cell(const char *cell, CellType type)
{
    if (type == CELL_LIST)
        return parse_list(cell);
    if (!*cell)
        return json_null();
    return type == CELL_STRING    ? parse_string(cell, strlen(cell))
           : type == CELL_INTEGER ? json_integer(strtoll(cell, NULL, 10))
                                  : report_real(strtod(cell, NULL));
}

/* A point that failed has only its status and its reason. */
static json_t *parse_result(const char *const *cells)
{
    json_t *result = json_object();
    bool is_ok = strcmp(cells[0], "ok") == 0;
    for (int c = 0; c < COUNT_OF(columns); c++) {
        if (is_ok || c == 0 || c == COUNT_OF(columns) - 1)
            report_set(result, columns[c].name, parse_cell(cells[c], columns[c].type));
    }
    return result;
}

static bool is_heading(const Words *cells)
{
    const char *rest = SWEEP_TABLE_START;
    for (int i = 0; i < cells->count && *rest; i++) {
        size_t length = strlen(cells->items[i]);
        if (strncmp(rest, cells->items[i], length) != 0 || rest[length] != ',')
            return false;
        rest += length + 1;
    }
    int first = cells->count - COUNT_OF(last_columns) - COUNT_OF(columns);
    bool has_status = false;
    for (int i = 0; i <= first; i++)
        has_status |= strcmp(cells->items[i], columns[0].name) == 0;
    return !*rest && has_status;
}

static bool take_row(SweepTable *table, const Words *heading, const Words *row)
{
    if (row->count != heading->count)
        return false;
    const char *last = row->items[row->count - 1];
    char expected[32];
    snprintf(expected, sizeof expected, "%.*s_%08" PRIx32, KEY_DIGITS, last,
             checksum(heading, row));
    if (strcmp(last, expected) != 0)
        return false;
    expected[KEY_DIGITS] = '\0';
    report_set(table->results, expected,
               parse_result(row->items + row->count - COUNT_OF(last_columns) - COUNT_OF(columns)));
    return true;
}

static bool parse_line(SweepTable *table, const char *line, size_t length, int64_t number,
                       Arena *kept, Words *heading)
{
    Arena arena = {0};
    Words cells = {0};
    bool ok = split_cells(line, length, &arena, &cells), is_blank = true;
    for (size_t i = 0; i < length; i++)
        is_blank &= line[i] == ',' || line[i] == ' ';
    if (ok && is_heading(&cells)) {
        *heading = (Words){0};
        ok = table->is_table = split_cells(line, length, kept, heading);
    } else if (ok && !is_blank && !take_row(table, heading, &cells) && !table->changed_line) {
        table->changed_line = number;
    }
    arena_free(&arena);
    return ok;
}

bool sweep_parse_table(const char *bytes, size_t size, SweepTable *table, Error *error)
{
    static const char byte_order_mark[] = {'\xef', '\xbb', '\xbf'};
    *table = (SweepTable){.results = json_object()};
    Arena arena = {0};
    Words heading = {0};
    bool ok = table->results != NULL;
    size_t start = size >= 3 && memcmp(bytes, byte_order_mark, 3) == 0 ? 3 : 0;
    for (int64_t number = 1; start < size && ok && (number == 1 || table->is_table); number++) {
        size_t end = start;
        while (end < size && bytes[end] != '\n' && bytes[end] != '\r')
            end++;
        ok = parse_line(table, bytes + start, end - start, number, &arena, &heading);
        start = end + 1 + (end + 1 < size && bytes[end] == '\r' && bytes[end + 1] == '\n');
    }
    arena_free(&arena);
    return ok || error_no_memory(error);
}

json_t *sweep_find_result(const SweepTable *table, uint64_t key)
{
    char name[KEY_DIGITS + 1];
    snprintf(name, sizeof name, KEY_FORMAT, key);
    return json_object_get(table->results, name);
}
