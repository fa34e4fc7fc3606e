/* A file is named by its value, percent-encoded as in a URL so that any name is safe on any file
 * system and can be read back. */
#include "cli/trace_values.h"

#include "cli/report.h"
#include "cli/state.h"
#include "support/table.h"

#define INDEX_FILE "index.json"

/* File systems allow 255 bytes, of which the end of a name and a temporary's suffix take some. */
enum { LONGEST_STEM = 200 };

typedef struct {
    Invocation *call;
    const char *directory;
    TensorFormat format;
    Table spellings; /* how many values have each name, when case is ignored */
} Trace;

static bool is_capital(char c)
{
    return c >= 'A' && c <= 'Z';
}

static const char *in_lower_case(Trace *trace, const char *name)
{
    char *lower = arena_string(&trace->call->arena, name);
    for (char *at = lower; at && *at; at++)
        *at = (char)(is_capital(*at) ? *at - 'A' + 'a' : *at);
    return lower;
}

static bool count_spellings(Trace *trace, const Program *program)
{
    for (int i = 0; i < program->values.count; i++) {
        const char *lower = in_lower_case(trace, program->values.items[i].name);
        if (!lower)
            return false;
        int64_t count = max_i64(table_get_name(&trace->spellings, lower), 0);
        if (!*program->values.items[i].why_lost &&
            !table_put_name(&trace->spellings, &trace->call->arena, lower, count + 1))
            return false;
    }
    return true;
}

static void add_file_name(Text *text, Trace *trace, const char *name, int index)
{
    const char *lower = in_lower_case(trace, name), *at = name;
    bool keeps_capitals = lower && table_get_name(&trace->spellings, lower) == 1;
    for (size_t start = text->length; *at && text->length - start < LONGEST_STEM; at++) {
        bool is_plain = (*at >= 'a' && *at <= 'z') || (*at >= '0' && *at <= '9') || *at == '_' ||
                        (is_capital(*at) && keeps_capitals) || (at > name && strchr(".-", *at));
        text_format(text, is_plain ? "%c" : "%%%02X", (unsigned char)*at);
    }
    if (*at || at == name)
        text_format(text, "~%d", index);
    text_format(text, ".%s", tensor_file_extension(trace->format));
    text->failed |= !lower;
}

static bool check_path(Invocation *call, const Text *path)
{
    if (path->failed)
        return error_no_memory(&call->error);
    return !call_find_input_file(call, path->data) ||
           call_may_write(call, path->data, "--trace-values");
}

static bool save_value(Trace *trace, json_t *saved, const ProgramValue *value,
                       const kiln_tensor *output)
{
    Invocation *call = trace->call;
    Text path = {0};
    Tensor tensor;
    text_format(&path, "%s/", trace->directory);
    size_t leaf = path.length;
    add_file_name(&path, trace, value->name, (int)json_array_size(saved));
    bool ok = check_path(call, &path) && api_private_tensor(output, &tensor, &call->error) &&
              tensor_file_write(path.data, trace->format, value->name, &tensor, &call->error);
    if (ok) {
        json_t *object = report_tensor_object(value->name, tensor.dtype, &tensor.shape);
        report_set(object, "node", report_string(value->node));
        report_set(object, "file", json_string(path.data + leaf));
        report_append(saved, object);
    }
    text_free(&path);
    return ok;
}

static bool save_index(const Trace *trace, const json_t *index)
{
    Invocation *call = trace->call;
    Text path = {0}, contents = {0};
    report_dump(&contents, index, JSON_INDENT(2));
    text_add(&contents, "\n");
    text_format(&path, "%s/" INDEX_FILE, trace->directory);
    path.failed |= contents.failed;
    bool ok = check_path(call, &path) &&
              file_write(path.data, contents.data, contents.length, &call->error);
    if (ok) {
        size_t saved = json_array_size(json_object_get(index, "values"));
        size_t missing = json_array_size(json_object_get(index, "missing"));
        text_format(&call->text,
                    "traced      %zu value%s, and %zu more that the program lacks; see ", saved,
                    saved == 1 ? "" : "s", missing);
        text_escape(&call->text, path.data);
        text_add(&call->text, "\n");
        report_set(call->json, "trace",
                   json_pack("{sosIsI}", "index", report_string(path.data), "saved_count",
                             (json_int_t)saved, "missing_count", (json_int_t)missing));
    }
    text_free(&contents);
    text_free(&path);
    return ok;
}

bool trace_prepare(Invocation *call)
{
    const char *directory = call_option(call, OPTION_TRACE_VALUES);
    if (directory && !call->options && !api_program(call->program)->values.count)
        return call_bad_usage(call,
                              "%s does not keep its intermediate values; give the model instead, "
                              "or compile it with --keep-values",
                              call->operand);
    if (directory && state_entry(call) != api_program(call->program)->entries.items)
        return call_bad_usage(call, "only the first entry of %s keeps its values", call->operand);
    return !directory || file_make_directory(directory, &call->error);
}

bool trace_save(Invocation *call, const Runner *runner, TensorFormat format)
{
    Trace trace = {call, call_option(call, OPTION_TRACE_VALUES), format};
    if (!trace.directory)
        return true;
    const Program *program = api_program(call->program);
    const kiln_tensor *output = runner->outputs + runner->own_count;
    json_t *index = json_object();
    json_t *saved = report_array(index, "values"), *missing = report_array(index, "missing");
    bool ok = count_spellings(&trace, program) || error_no_memory(&call->error);
    for (int i = 0; i < program->values.count && ok; i++) {
        const ProgramValue *value = &program->values.items[i];
        progress_update(&call->progress, "trace", (double)i / program->values.count);
        if (*value->why_lost)
            report_append(missing, report_lost_value(value));
        else
            ok = save_value(&trace, saved, value, output++);
    }
    ok = ok && save_index(&trace, index);
    json_decref(index);
    return ok;
}
