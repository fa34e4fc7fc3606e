#include "cli/report.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "targets/program_chips.h"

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

json_t *report_tensor_object(const char *name, DType dtype, const Shape *shape)
{
    json_t *object = json_pack("{soss}", "name", report_string(name), "type", dtype_name(dtype));
    json_t *dims = report_array(object, "shape");
    for (int d = 0; d < shape->rank; d++)
        report_append(dims, json_integer(shape->dims[d]));
    return object;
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
    report_set(object, "is_exact", json_boolean(likeness.noise == 0));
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

/* Names the lengths of a port's axes, if it has any. */
static void report_axes(Text *text, json_t *object, const ProgramEntry *entry,
                        const ProgramTensor *port)
{
    if (!memcmp(port->lengths, (LengthId[MAX_RANK]){0}, sizeof port->lengths))
        return;
    json_t *names = report_array(object, "lengths");
    for (int d = 0; d < port->shape.rank; d++) {
        const char *name =
            port->lengths[d] ? entry->lengths.items[port->lengths[d] - 1].name : NULL;
        report_append(names, name ? report_string(name) : json_null());
        text_add(text, d ? "," : " at most, as [");
        if (name)
            text_escape(text, name);
        else
            text_format(text, "%" PRId64, port->shape.dims[d]);
    }
    text_add(text, "]");
}

static void report_lengths(Text *text, json_t *array, const Lengths *lengths)
{
    for (const Length *length = lengths->items; length < lengths->items + lengths->count;
         length++) {
        if (length->kind != LENGTH_GIVEN)
            continue;
        text_add(text, "  length    ");
        text_escape(text, length->name);
        text_pad_to(text, 32);
        text_format(text, " %" PRId64 "..%" PRId64 "\n", length->least, length->most);
        report_append(array,
                      json_pack("{sosIsI}", "name", report_string(length->name), "least",
                                (json_int_t)length->least, "most", (json_int_t)length->most));
    }
}

/* A cache has many tensors of one kind, so only the first is printed. */
static void report_states(Text *text, json_t *array, const Program *program,
                          const ProgramEntry *entry)
{
    int count = program_state_count(program, entry);
    for (int i = 0; i < count; i++) {
        StatePlace place = program_find_state(program, entry, i);
        ProgramTensor port = place.state->before;
        port.shape = program_state_shape(place.state, port.shape);
        Text line = {0};
        json_t *object = report_tensor(&line, "  state", port.name, port.dtype, &port.shape);
        report_axes(&line, object, entry + place.stage, &port);
        report_set(object, "output", report_string(place.state->after.name));
        report_append(array, object);
        if (count > 1)
            text_format(&line, ", and %d more", count - 1);
        if (!i)
            text_format(text, "%s\n", text_string(&line));
        text_free(&line);
    }
}

static void report_ports(Text *text, json_t *array, const char *label, const ProgramEntry *entry,
                         const ProgramTensor *ports, int count)
{
    for (int i = 0; i < count; i++) {
        Shape shape = program_host_shape(&ports[i], ports[i].shape);
        json_t *object = report_tensor(text, label, ports[i].name, ports[i].dtype, &shape);
        report_axes(text, object, entry, &ports[i]);
        RealScale by = ports[i].by;
        real_scale_print(text, by);
        if (by.real) {
            report_set(object, "real_type", json_string(dtype_name(by.real)));
            report_set(object, "scale", report_real(by.scale));
            report_set(object, "zero_point", json_integer(by.zero));
        }
        report_append(array, object);
        text_add(text, "\n");
    }
}

static void report_entry(Text *text, json_t *entries, const Program *program,
                         const ProgramEntry *entry)
{
    json_t *object = json_pack("{so}", "name", report_string(entry->name));
    text_add(text, "entry       ");
    text_escape(text, entry->name);
    text_add(text, "\n");
    report_ports(text, report_array(object, "inputs"), "  input", entry, entry->inputs.items,
                 entry->inputs.count);
    report_ports(text, report_array(object, "outputs"), "  output", entry, entry->outputs.items,
                 entry->outputs.count);
    if (program_state_count(program, entry))
        report_states(text, report_array(object, "states"), program, entry);
    if (entry->lengths.count)
        report_lengths(text, report_array(object, "lengths"), &entry->lengths);
    report_append(entries, object);
}

void report_program(Text *text, json_t *object, const Program *program)
{
    text_add(text, "target      ");
    text_escape(text, program->target.name);
    text_add(text, "\n");
    report_set(object, "target", report_string(program->target.name));
    if (program->chips > 1) {
        text_format(text, "chips       %d, each with at most the memory below\n", program->chips);
        if (program->stages.size)
            text_format(text, "stages      %d\n", program_stage_count(program));
        report_set(object, "stages", json_integer(program_stage_count(program)));
        report_set(object, "chips", json_integer(program->chips));
    }
    json_t *entries = report_array(object, "entries");
    for (int i = 0; i < program->entries.count; i += program_stage_count(program))
        report_entry(text, entries, program, &program->entries.items[i]);
    text_format(text, "code        %d instruction%s in %d kernel%s\n%-12s", program->code.count,
                program->code.count == 1 ? "" : "s", program->kernels.count,
                program->kernels.count == 1 ? "" : "s",
                program->target.dram.size_bytes ? "DRAM" : "host");
    text_bytes(text, program_chip_constant_bytes(program));
    text_add(text, program_lacks_constants(program) ? " of absent constants, " : " of constants, ");
    text_bytes(text, program_working_bytes(program) + program->state_bytes);
    text_add(text, " of other tensors\n");
    if (program->sram_bytes) {
        text_add(text, "sram        ");
        text_bytes(text, program->sram_bytes);
        text_add(text, " of tensors\n");
    }
    report_set(object, "instruction_count", json_integer(program->code.count));
    report_set(object, "kernel_count", json_integer(program->kernels.count));
    report_set(object, "constant_bytes", json_integer(program_chip_constant_bytes(program)));
    report_set(object, "has_weights", json_boolean(!program_lacks_constants(program)));
    report_set(object, "working_bytes", json_integer(program_working_bytes(program)));
    report_set(object, "working_sram_bytes", json_integer(program->sram_bytes));
    report_set(object, "state_bytes", json_integer(program->state_bytes));
    json_t *notes = report_array(object, "notes");
    for (int i = 0; i < program->notes.count; i++)
        report_append(notes, report_string(program->notes.items[i]));
}
