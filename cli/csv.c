#include "cli/csv.h"

#include "support/scalar.h"

static void start_cell(Csv *csv)
{
    text_add(csv->text, csv->column++ ? "," : "");
}

/* Where the locale's separator is a semicolon, a cell may start after one whatever the quotes. */
static bool starts_formula(const char *cell, const char *at)
{
    if (at > cell && at[-1] != ';')
        return false;
    at += strspn(at, " \"");
    return *at && strchr("=+-@", *at);
}

void csv_string(Csv *csv, const char *string)
{
    Text escaped = {0};
    text_escape(&escaped, string);
    const char *cell = text_string(&escaped), *quote = strpbrk(cell, ",;\"") ? "\"" : "";
    start_cell(csv);
    text_add(csv->text, quote);
    for (const char *at = cell; *at; at++) {
        text_add(csv->text, starts_formula(cell, at) ? "'" : "");
        text_add(csv->text, *at == '"' ? "\"" : "");
        text_append(csv->text, at, 1);
    }
    text_add(csv->text, quote);
    csv->text->failed |= escaped.failed;
    text_free(&escaped);
}

static void add_list(Csv *csv, const json_t *items)
{
    Text joined = {0};
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        text_add(&joined, i ? " | " : "");
        if (json_is_string(item))
            text_add(&joined, json_string_value(item));
        else
            text_format(&joined, "%" JSON_INTEGER_FORMAT, json_integer_value(item));
    }
    csv_string(csv, text_string(&joined));
    csv->text->failed |= joined.failed;
    text_free(&joined);
}

void csv_value(Csv *csv, const json_t *value)
{
    if (json_is_string(value)) {
        csv_string(csv, json_string_value(value));
    } else if (json_is_array(value)) {
        add_list(csv, value);
    } else {
        start_cell(csv);
        if (json_is_integer(value))
            text_format(csv->text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        else if (json_is_real(value))
            scalar_print(csv->text, scalar_from_double(DTYPE_F64, json_real_value(value)));
        else if (json_is_boolean(value))
            text_add(csv->text, json_is_true(value) ? "1" : "0");
    }
}

void csv_member(Csv *csv, const json_t *object, const char *key, const char *ending)
{
    if (object) {
        csv_value(csv, json_object_get(object, key));
    } else {
        csv_string(csv, key);
        text_add(csv->text, ending);
    }
}

void csv_end_row(Csv *csv)
{
    text_add(csv->text, "\n");
    csv->column = 0;
}
