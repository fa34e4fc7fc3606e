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

static void add_list(Csv *csv, const json_t *strings)
{
    Text joined = {0};
    for (size_t i = 0; i < json_array_size(strings); i++)
        text_format(&joined, "%s%s", i ? " | " : "", json_string_value(json_array_get(strings, i)));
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

void csv_end_row(Csv *csv)
{
    text_add(csv->text, "\n");
    csv->column = 0;
}
