#include "cli/conditions.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runtime/api_profile.h"
#include "runtime/signature.h"
#include "targets/program_chips.h"

enum { SHOWN_INPUTS = 4 };

/* -1 once they differ. */
static int64_t shared_first_axis(const ProgramTensor *tensors, int count, int64_t size)
{
    for (int i = 0; i < count && size >= 0; i++) {
        Shape shape = program_host_shape(&tensors[i], tensors[i].shape);
        if (shape.rank > 1)
            size = !size || size == shape.dims[0] ? shape.dims[0] : -1;
    }
    return size;
}

int64_t conditions_batch(const Program *program)
{
    for (int i = 0; i < program->model.dims.count; i++) {
        if (strcasestr(program->model.dims.items[i].name, "batch"))
            return program->model.dims.items[i].size;
    }
    const ProgramEntry *entry = program->entries.items;
    int64_t size = shared_first_axis(entry->inputs.items, entry->inputs.count, 0);
    if (!program->model.nodes.count || !size)
        return 0;
    return max_i64(shared_first_axis(entry->outputs.items, entry->outputs.count, size), 0);
}

/* The settings that would describe it, as the keys of an object. */
static json_t *list_settings(const Target *target)
{
    json_t *settings = json_object();
    TargetAttribute attribute;
    for (int i = 0; target_attribute(target, i, &attribute); i++) {
        if (strcmp(attribute.element, "validation") == 0 ||
            (attribute.key && attribute.word == attribute.key))
            continue;
        Text setting = {0};
        text_format(&setting, "%s=", attribute.path);
        target_print_value(&setting, &attribute);
        report_set(settings, text_string(&setting), json_null());
        text_free(&setting);
    }
    return settings;
}

static json_t *list_changes(const Target *target, const char *file)
{
    for (int i = 0; target_shipped_name(i); i++)
        file = strcmp(target_shipped_name(i), target->name) == 0 ? target->name : file;
    json_t *changes = json_array();
    Target *original = file ? malloc(sizeof *original) : NULL;
    Error ignored = {0};
    if (original && (file == target->name || file_is_regular(file)) &&
        target_load(original, file, NULL, 0, &ignored)) {
        json_t *before = list_settings(original), *now = list_settings(target);
        for (void *at = json_object_iter(now); at; at = json_object_iter_next(now, at)) {
            if (!json_object_get(before, json_object_iter_key(at)))
                report_append(changes, report_string(json_object_iter_key(at)));
        }
        json_decref(before);
        json_decref(now);
    }
    error_clear(&ignored);
    free(original);
    return changes;
}

json_t *conditions_json(const kiln_profile *profile, const char *file)
{
    const Program *program = &profile->view;
    const Provenance *model = &program->model;
    int64_t batch = conditions_batch(program);
    json_t *object = json_object(), *dims = json_object();
    report_set(object, "target", report_string(program->target.name));
    report_set(object, "family", json_string(target_family_name(program->target.family)));
    report_set(object, "changes", list_changes(&program->target, file));
    report_set(object, "precision",
               report_string(model->precision ? model->precision : NATIVE_PRECISION));
    report_set(object, "options", report_string(model->options ? model->options : ""));
    report_set(object, "batch", batch ? json_integer(batch) : json_null());
    for (int i = 0; i < model->dims.count; i++) {
        json_t *name = report_string(model->dims.items[i].name);
        report_set(dims, json_string_value(name), json_integer(model->dims.items[i].size));
        json_decref(name);
    }
    report_set(object, "dims", dims);
    json_t *inputs = report_array(object, "inputs");
    const ProgramEntry *entry = program->entries.items;
    for (int i = 0; i < entry->inputs.count; i++) {
        const ProgramTensor *input = &entry->inputs.items[i];
        Shape shape = program_host_shape(input, signature_shape(input, profile->timing.lengths));
        report_append(inputs, report_tensor_object(input->name, input->dtype, &shape));
    }
    return object;
}

json_t *conditions_assumptions(const kiln_profile *profile, const Calibration *calibration,
                               const OnnxOmissions *omissions)
{
    json_t *list = json_array();
    for (int i = 0; kiln_profile_assumption(profile, i); i++)
        report_append(list, report_string(kiln_profile_assumption(profile, i)));
    if (calibration->ranges.are_assumed)
        report_append(list, json_string("made-up ranges, since there is no calibration"));
    if (omissions->nodes.count)
        report_append(list,
                      json_sprintf("no time for %d node%s that cannot be compiled",
                                   omissions->nodes.count, omissions->nodes.count == 1 ? "" : "s"));
    return list;
}

static void print_target(Text *text, const json_t *profile)
{
    const json_t *changes = report_get(profile, "conditions.changes");
    text_escape(text, report_text_of(profile, "target"));
    for (size_t i = 0; i < json_array_size(changes); i++) {
        text_add(text, i ? ", " : " with ");
        text_escape(text, json_string_value(json_array_get(changes, i)));
    }
}

static void print_precision(Text *text, const json_t *profile)
{
    json_t *formats = json_object_get(profile, "macs_by_type");
    const char *lead = ", with products in ";
    text_escape(text, report_text_of(profile, "conditions.precision"));
    for (void *at = json_object_iter(formats); at; at = json_object_iter_next(formats, at)) {
        text_format(text, "%s%s", lead, json_object_iter_key(at));
        lead = " and ";
    }
}

static void print_inputs(Text *text, const json_t *inputs)
{
    for (size_t i = 0; i < json_array_size(inputs) && i < SHOWN_INPUTS; i++) {
        const json_t *input = json_array_get(inputs, i), *shape = json_object_get(input, "shape");
        text_add(text, i ? ", " : "; ");
        text_escape(text, report_text_of(input, "name"));
        text_format(text, " %s[", report_text_of(input, "type"));
        for (size_t d = 0; d < json_array_size(shape); d++)
            text_format(text, "%s%" JSON_INTEGER_FORMAT, d ? "," : "",
                        json_integer_value(json_array_get(shape, d)));
        text_add(text, "]");
    }
    if (json_array_size(inputs) > SHOWN_INPUTS)
        text_format(text, " and %zu more", json_array_size(inputs) - SHOWN_INPUTS);
}

void conditions_print(Text *text, const char *lead, const json_t *profile)
{
    text_format(text, "%starget      ", lead);
    print_target(text, profile);
    text_format(text, " (every figure is simulated)\n%sprecision   ", lead);
    print_precision(text, profile);
    if (*report_text_of(profile, "conditions.options")) {
        text_format(text, "\n%soptions     ", lead);
        text_escape(text, report_text_of(profile, "conditions.options"));
    }
    int64_t batch = report_count_of(profile, "conditions.batch");
    text_format(text, "\n%sbatch       ", lead);
    text_format(text, batch ? "%" PRId64 : "none", batch);
    print_inputs(text, report_get(profile, "conditions.inputs"));
    const json_t *assumptions = json_object_get(profile, "assumptions");
    for (size_t i = 0; i < json_array_size(assumptions) || !i; i++) {
        const char *assumption = json_string_value(json_array_get(assumptions, i));
        text_format(text, "\n%sassumes     %s", lead,
                    assumption ? assumption : "nothing about the data");
    }
    text_add(text, "\n");
}
