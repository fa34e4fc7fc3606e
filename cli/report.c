#include "cli/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

void report_set(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
}

void report_append(json_t *array, json_t *value)
{
    json_array_append_new(array, value);
}

json_t *report_array(json_t *object, const char *key)
{
    report_set(object, key, json_array());
    return json_object_get(object, key);
}

const json_t *report_get(const json_t *object, const char *path)
{
    char key[32] = {0};
    size_t length = strcspn(path, ".");
    if (!path[length] || length >= sizeof key)
        return json_object_get(object, path);
    memcpy(key, path, length);
    return report_get(json_object_get(object, key), path + length + 1);
}

int64_t report_count_of(const json_t *object, const char *path)
{
    return json_integer_value(report_get(object, path));
}

double report_real_of(const json_t *object, const char *path)
{
    return json_number_value(report_get(object, path));
}

const char *report_text_of(const json_t *object, const char *path)
{
    const char *string = json_string_value(report_get(object, path));
    return string ? string : "";
}

json_t *report_string(const char *string)
{
    json_t *value = json_string(string);
    if (value)
        return value;
    Text escaped = {0};
    text_escape(&escaped, string);
    value = json_string(text_string(&escaped));
    text_free(&escaped);
    return value;
}

json_t *report_real(double number)
{
    return isfinite(number) ? json_real(number) : json_null();
}

json_t *report_strings(const char *const *strings, int count)
{
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        report_append(array, report_string(strings[i]));
    return array;
}

json_t *report_integers(const int64_t *integers, int count)
{
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        report_append(array, json_integer(integers[i]));
    return array;
}

static int append_bytes(const char *bytes, size_t size, void *text)
{
    text_append(text, bytes, size);
    return 0;
}

void report_dump(Text *text, const json_t *value, size_t flags)
{
    text->failed |= json_dump_callback(value, append_bytes, text, flags | JSON_ENSURE_ASCII) != 0;
}

json_t *report_attributes(const Target *target)
{
    json_t *object = json_object();
    TargetAttribute attribute;
    for (int i = 0; target_attribute(target, i, &attribute); i++)
        report_set(object, attribute.path,
                   attribute.word         ? report_string(attribute.word)
                   : attribute.is_integer ? json_integer((json_int_t)attribute.number)
                                          : report_real(attribute.number));
    return object;
}

json_t *report_tensor_object(const char *name, DType dtype, const Shape *shape)
{
    return json_pack("{sossso}", "name", report_string(name), "type", dtype_name(dtype), "shape",
                     report_integers(shape->dims, shape->rank));
}

json_t *report_tensor(Text *text, const char *label, const char *name, DType dtype,
                      const Shape *shape)
{
    text_format(text, "%-11s ", label);
    text_escape(text, name);
    text_pad_to(text, 32);
    text_format(text, " %s", dtype_name(dtype));
    shape_print(text, shape);
    return report_tensor_object(name, dtype, shape);
}

json_t *report_refusal(Text *text, const char *label, const OnnxRefusal *refusal)
{
    text_format(text, "%-11s ", label);
    if (refusal->node) {
        text_escape(text, refusal->node);
        text_add(text, " (");
        text_escape(text, refusal->op);
        text_add(text, "): ");
    }
    report_message(text, refusal->reason);
    if (refusal->shapeless) {
        text_add(text, "\n            ");
        onnx_print_shape_advice(text, refusal);
    }
    text_add(text, "\n");
    return json_pack("{sososo}", "node", refusal->node ? report_string(refusal->node) : json_null(),
                     "operator", refusal->op ? report_string(refusal->op) : json_null(), "reason",
                     report_string(refusal->reason));
}

json_t *report_lost_value(const ProgramValue *value)
{
    return json_pack("{sososo}", "name", report_string(value->name), "node",
                     report_string(value->node), "reason", report_string(value->why_lost));
}

void report_sqnr(Text *text, double noise, int width)
{
    if (noise > 0)
        text_format(text, "%*.1f dB", (int)max_i64(width - 3, 0), compare_sqnr_db(noise));
    else
        text_format(text, "%*s", width, "exact");
}

void report_likeness(json_t *object, Likeness likeness)
{
    report_set(object, "sqnr_db", report_real(compare_sqnr_db(likeness.noise)));
    report_set(object, "cosine", report_real(likeness.cosine));
    report_set(object, "exact", json_boolean(likeness.noise == 0));
}

void report_message(Text *text, const char *message)
{
    for (const char *at = message; *at; at++) {
        if (((unsigned char)*at < ' ' && *at != '\n') || *at == '\x7f')
            text_format(text, "\\x%02x", *at);
        else
            text_append(text, at, 1);
    }
}

void report_port_type(Text *text, const OnnxPort *port)
{
    text_format(text, "%s[%s", port->type, port->shape.rank < 0 ? "..." : "");
    for (int d = 0; d < port->shape.rank; d++) {
        text_add(text, d ? "," : "");
        if (port->shape.dims[d] >= 0)
            text_format(text, "%s%" PRId64, port->varying_axes >> d & 1 ? "<=" : "",
                        port->shape.dims[d]);
        else
            text_escape(text, port->symbols[d] ? port->symbols[d] : "?");
    }
    text_add(text, "]");
}

void report_count(Text *text, int64_t count)
{
    if (count >= 1000)
        report_count(text, count / 1000);
    text_format(text, count >= 1000 ? ",%03" PRId64 : "%" PRId64, count % 1000);
}

void report_count_in(Text *text, int64_t count, int width)
{
    Text digits = {0};
    report_count(&digits, count);
    text_format(text, "%*s", width, text_string(&digits));
    text_free(&digits);
}

void report_bytes_in(Text *text, int64_t bytes, int width)
{
    Text cell = {0};
    text_bytes(&cell, bytes);
    text_format(text, "%*s", width, text_string(&cell));
    text_free(&cell);
}

double report_percent(int64_t part, int64_t whole)
{
    return whole ? 100 * (double)part / (double)whole : 0;
}

void report_quantity(Text *text, double value, const char *unit)
{
    static const char *const prefixes[] = {"p", "n", "u", "m", "", "k", "M", "G", "T", "P"};
    int prefix = 4;
    for (; value > 0 && value < 1 && prefix > 0; prefix--)
        value *= 1000;
    for (; value >= 1000 && prefix + 1 < COUNT_OF(prefixes); prefix++)
        value /= 1000;
    text_format(text, "%.*f %s%s", value < 9.995 ? 2 : value < 99.95, value, prefixes[prefix],
                unit);
}

void report_seconds(Text *text, double seconds)
{
    if (seconds < 1000)
        report_quantity(text, seconds, "s");
    else
        text_format(text, "%.0f s", seconds);
}

void report_rate(Text *text, double value)
{
    if (value >= 100 && value < 1e18)
        report_count(text, llround(value));
    else
        text_format(text, "%.3g", value);
}

void report_rough(Text *text, double value)
{
    double grain = 1;
    while (value >= 100 * grain)
        grain *= 10;
    if (value < 10)
        text_format(text, "%.2g", value);
    else
        text_format(text, "%.0f", round(value / grain) * grain);
}

static int heaviest_first(const void *left, const void *right)
{
    const Rank *a = left, *b = right;
    if (a->weight != b->weight)
        return a->weight > b->weight ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

void report_sort_ranks(Rank *ranks, size_t count)
{
    qsort(ranks, count, sizeof *ranks, heaviest_first);
}
