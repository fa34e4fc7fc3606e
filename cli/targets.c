/* kiln targets */
#include "cli/compile_options.h"
#include "cli/report.h"
#include "cli/runner.h"
#include "cli/targets_tables.h"
#include "runtime/opencl/detect.h"

static bool print_schema(Invocation *call)
{
    if (call->operand || call_option(call, OPTION_SET))
        return call_bad_usage(call, "--schema is the same for every target, and takes none");
    target_print_schema(&call->text);
    report_set(call->json, "text", report_string(text_string(&call->text)));
    return true;
}

/* Those on the command line, or else the shipped ones, which it puts in the JSON too. NULL on
 * failure. */
static const Figures *load(Invocation *call, int *count)
{
    json_t *array = report_array(call->json, "targets");
    const Words *named = &call->arguments.operands;
    for (*count = named->count; !named->count && target_shipped_name(*count);)
        ++*count;
    Target *loaded = ARENA_NEW(&call->arena, Target, *count);
    Figures *chips = ARENA_NEW(&call->arena, Figures, *count);
    if (!loaded || !chips)
        return error_no_memory(&call->error), NULL;
    for (int i = 0; i < *count; i++) {
        const char *name = named->count ? named->items[i] : target_shipped_name(i);
        if (!options_load_target(call, name, &loaded[i]))
            return NULL;
        chips[i] = figures_of(&loaded[i]);
    }
    for (int i = 0; i < *count; i++)
        report_append(array, figures_json(&chips[i]));
    return chips;
}

/* A copy that is then changed must not claim the measurements. */
static void print_for_editing(Text *text, Target target)
{
    target_forget_validation(&target);
    target_print_xml(text, &target);
}

static bool print_named(Invocation *call, const char *side_path, Text *text)
{
    (void)side_path;
    int count;
    const Figures *chip = load(call, &count);
    if (!chip)
        return false;
    print_for_editing(text, *chip->target);
    return !text->failed || error_no_memory(&call->error);
}

/* The notes go inside the root element, since a description starts with that. */
static void print_detected(Text *text, const Target *target, const char *notes)
{
    Text xml = {0};
    target_print_xml(&xml, target);
    size_t first_line = strcspn(text_string(&xml), "\n");
    text_format(text, "%.*s\n  <!--", (int)first_line, text_string(&xml));
    for (const char *line = notes; *line; line += strcspn(line, "\n") + 1)
        text_format(text, "%s%.*s", line == notes ? " " : "\n       ", (int)strcspn(line, "\n"),
                    line);
    text_format(text, " -->%s", text_string(&xml) + first_line);
    text->failed |= xml.failed;
    text_free(&xml);
}

static bool print_device(Invocation *call, const char *side_path, Text *text)
{
    (void)side_path;
    bool is_opencl = true;
    int number = -1;
    if (!runner_read_device(call, &is_opencl, &number))
        return false;
    if (!is_opencl)
        return call_bad_usage(call, "--detect describes an OpenCL device, and not the host");
    Target *target = ARENA_NEW(&call->arena, Target, 1);
    Text notes = {0};
    const Words *settings = &call->arguments.values[OPTION_SET];
    bool ok = target ? opencl_detect(target, number, &notes, &call->error)
                     : error_no_memory(&call->error);
    for (int i = 0; i < settings->count && ok; i++)
        ok = target_set(target, settings->items[i], &call->error);
    if (ok && target && (ok = target_validate(target, &call->error))) {
        Figures figures = figures_of(target);
        report_append(report_array(call->json, "targets"), figures_json(&figures));
        print_detected(text, target, text_string(&notes));
    }
    text_free(&notes);
    return ok;
}

static bool targets(Invocation *call)
{
    bool detects = call_option(call, OPTION_DETECT);
    if (detects && (call->operand || call_option(call, OPTION_SCHEMA)))
        return call_bad_usage(call,
                              "--detect finds its own target, and takes no other and no --schema");
    if (detects)
        return call_deliver_text(call, print_device);
    if (call_option(call, OPTION_DEVICE))
        return call_bad_usage(call, "--device is for --detect");
    bool writes = call_option(call, OPTION_OUTPUT_FILE);
    if (writes && call->arguments.operands.count != 1)
        return call_bad_usage(call, "-o writes a description, so name one target or add --detect");
    if (call_option(call, OPTION_SCHEMA))
        return print_schema(call);
    if (!call->operand && call_option(call, OPTION_SET))
        return call_bad_usage(call,
                              "--set needs a target to change, as in `kiln targets %s --set ...`",
                              target_shipped_name(0));
    if (writes)
        return call_deliver_text(call, print_named);
    int count;
    const Figures *chips = load(call, &count);
    if (!chips)
        return false;
    if (!call->operand)
        tables_list(&call->text, chips, count);
    else if (count > 1)
        tables_compare(&call->text, chips, count);
    else
        print_for_editing(&call->text, *chips->target);
    return true;
}

const Command command_targets = {
    "targets",
    "[TARGET...]",
    "List the shipped targets, compare some, or check and print one.",
    "Given one name or XML file, it prints the description with every value resolved, ready\n"
    "to edit. Given several, it sets them side by side. With --detect it describes an OpenCL\n"
    "device, so that what is compiled for it fits `run --device opencl`.",
    WITH(SET) | WITH(SCHEMA) | WITH(DETECT) | WITH(DEVICE) | WITH(OUTPUT_FILE),
    targets};
