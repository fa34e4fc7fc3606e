#include "cli/command.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cli/report.h"

const Command *const commands[] = {&command_compile, &command_run,    &command_verify,
                                   &command_profile, &command_sweep,  &command_inspect,
                                   &command_opt,     &command_asm,    &command_disasm,
                                   &command_targets, &command_export, NULL};

const char *call_any_option(const Invocation *call, OptionSet options)
{
    for (Option o = 0; o < OPTION_COUNT; o++) {
        if ((options >> o & 1) && call_option(call, o))
            return option_name(o);
    }
    return NULL;
}

void call_release_program(Invocation *call)
{
    kiln_machine_destroy(call->machine);
    kiln_program_destroy(call->program);
    kiln_options_destroy(call->options);
    calibration_free(&call->calibration);
    call->machine = NULL, call->program = NULL, call->options = NULL;
    call->calibration = (Calibration){0};
    call->omissions = (OnnxOmissions){0};
}

bool call_limits(Invocation *call, RunLimits *limits)
{
    *limits = (RunLimits){.monitor = &call->monitor};
    return call_count(call, OPTION_MAX_STEPS, 1, INT64_MAX, &limits->max_steps);
}

bool call_bad_usage(Invocation *call, const char *format, ...)
{
    call->is_bad_usage |= !error_failed(&call->error);
    va_list arguments;
    va_start(arguments, format);
    error_set_va(&call->error, ERROR_INPUT, format, arguments);
    va_end(arguments);
    return false;
}

bool call_count(Invocation *call, Option option, int64_t low, int64_t high, int64_t *count)
{
    const char *value = call_option(call, option);
    if (!value || (parse_count(value, strlen(value), count) && *count >= low && *count <= high))
        return true;
    return call_bad_usage(call,
                          "--%s is \"%s\", expected a whole number from %" PRId64 " to %" PRId64,
                          option_name(option), value, low, high);
}

static bool is_side_file(const char *text_path, const char *path)
{
    IrModule module = {0};
    Error ignored = {0};
    bool found = false;
    int count = ir_parse_file(&module, text_path, &ignored) ? module.graph->file_names.count : 0;
    for (int i = 0; i < count; i++) {
        char *side_path = file_beside(text_path, module.graph->file_names.items[i]);
        found |= side_path && file_is_same(side_path, path);
        free(side_path);
    }
    ir_graph_destroy(module.graph);
    error_clear(&ignored);
    return found;
}

/* This reads the model, which a pipe would not allow twice. */
static bool holds_external_data(const Invocation *call, const char *path)
{
    const Words *words = &call->arguments.values[OPTION_OP_LIBRARY];
    OnnxNames libraries = {words->items, words->count};
    return call->operand && file_is_regular(path) &&
           compile_can_read_again(call->operand, libraries) &&
           (file_has_extension(call->operand, ".kir")
                ? is_side_file(call->operand, path)
                : onnx_has_data_in(call->operand, libraries, path));
}

const char *call_find_input_file(const Invocation *call, const char *path)
{
    const char *target = call_option(call, OPTION_TARGET);
    if (target && file_is_same(path, target))
        return target;
    static const Option options[] = {OPTION_CONST, OPTION_INPUT, OPTION_OP_LIBRARY, OPTION_RANGES,
                                     OPTION_CALIBRATE};
    for (int o = 0; o < COUNT_OF(options); o++) {
        const Words *words = &call->arguments.values[options[o]];
        for (int i = 0; i < words->count; i++) {
            for (const char *at = words->items[i]; at; at = strchr(at, '=')) {
                at += *at == '=';
                if (file_is_same(path, at))
                    return at;
            }
        }
    }
    return call->operand && file_is_same(path, call->operand) ? call->operand : NULL;
}

bool call_may_write(Invocation *call, const char *path, const char *option)
{
    const char *input = call_find_input_file(call, path);
    if (!input && !holds_external_data(call, path))
        return true;
    return call_bad_usage(call, "the output would overwrite %s%s; choose another with %s",
                          input ? input : path, input ? "" : ", which holds the model's weights",
                          option);
}

const char *call_output_path(Invocation *call, const char *extension)
{
    const char *path = call_option(call, OPTION_OUTPUT_FILE);
    if (!path) {
        const char *leaf = file_leaf(call->operand);
        const char *dot = strrchr(leaf, '.');
        Text name = {0};
        text_append(&name, leaf, dot && dot != leaf ? (size_t)(dot - leaf) : strlen(leaf));
        text_add(&name, extension);
        path = text_keep(&name, &call->arena);
    }
    if (!path)
        error_no_memory(&call->error);
    else
        call_may_write(call, path, "-o");
    return error_failed(&call->error) ? NULL : path;
}

bool call_list(Invocation *call, Option option, Words *items)
{
    const Words *values = &call->arguments.values[option];
    for (int i = 0; i < values->count; i++) {
        for (const char *at = values->items[i]; *(at += strspn(at, ", "));) {
            size_t length = strcspn(at, ", ");
            const char *item = arena_substring(&call->arena, at, length);
            if (!item || !ARRAY_PUSH(&call->arena, items, item))
                return error_no_memory(&call->error);
            at += length;
        }
    }
    return true;
}

bool call_deliver_text(Invocation *call, TextPrinter *print)
{
    if (!call_option(call, OPTION_OUTPUT_FILE)) {
        if (print(call, NULL, &call->text))
            report_set(call->json, "text", report_string(text_string(&call->text)));
        return !error_failed(&call->error);
    }
    const char *path = call_output_path(call, "");
    OutputFile file;
    if (!path || !output_open(&file, path, &call->error))
        return false;
    Text side_path = {0}, text = {0};
    text_format(&side_path, "%s.bin", path);
    Sink sink = output_sink(&file);
    if (side_path.failed)
        error_no_memory(&call->error);
    else if (call_may_write(call, side_path.data, "-o") &&
             print(call, file.destination ? side_path.data : NULL, &text)) /* a device has none */
        sink_write(&sink, text.data, text.length, &call->error);
    text_free(&side_path);
    text_free(&text);
    report_set(call->json, "file", report_string(path));
    return output_finish(&file, &call->error);
}

void call_say(Invocation *call, const char *label, const char *message)
{
    progress_clear(&call->progress);
    Text line = {0};
    text_format(&line, "kiln: %s: ", label);
    report_message(&line, message);
    fprintf(stderr, "%s\n", line.failed ? "kiln: out of memory" : line.data);
    text_free(&line);
}
