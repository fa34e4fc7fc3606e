/* kiln inspect */
#include <inttypes.h>

#include "cli/compile_options.h"
#include "cli/report.h"
#include "cli/source.h"
#include "support/table.h"

static json_t *report_port(Text *text, const char *label, const OnnxPort *port)
{
    text_format(text, "%-11s ", label);
    text_escape(text, port->name);
    text_pad_to(text, 32);
    text_add(text, " ");
    report_port_type(text, port);
    text_add(text, port->is_unchecked ? "  (as declared)\n" : "\n");
    json_t *dims = port->shape.rank < 0 ? json_null() : json_array();
    for (int d = 0; d < port->shape.rank; d++) {
        int64_t size = port->shape.dims[d];
        report_append(dims, size >= 0          ? json_integer(size)
                            : port->symbols[d] ? report_string(port->symbols[d])
                                               : json_null());
    }
    return json_pack("{sossso}", "name", report_string(port->name), "type", port->type, "shape",
                     dims);
}

typedef struct {
    const char *flag, *value, *key;
    Table listed;
} Need;

/* Lists a flag that the model needs, unless it is listed already. */
static void need_flag(Invocation *call, Need *need, const char *name)
{
    if (table_get_name(&need->listed, name) != TABLE_MISSING)
        return;
    if (!table_put_name(&need->listed, &call->arena, name, 0))
        error_no_memory(&call->error);
    Text word = {0};
    text_format(&word, "%s=%s", name, need->value);
    text_format(&call->text, "needs       --%s ", need->flag);
    text_shell_word(&call->text, text_string(&word));
    text_add(&call->text, "\n");
    text_free(&word);
    report_append(json_object_get(call->json, need->key), report_string(name));
}

static void report_bindings(Invocation *call, const OnnxSummary *model)
{
    Need dims = {"dim", "N", "unbound_dims"}, shapes = {"shape", "SHAPE", "unbound_shapes"};
    Need constants = {"const", "FILE", "needed_constants"};
    report_array(call->json, dims.key);
    report_array(call->json, shapes.key);
    report_array(call->json, constants.key);
    for (int i = 0; i < model->inputs.count; i++) {
        const OnnxPort *port = &model->inputs.items[i];
        if (!onnx_port_is_open(port))
            continue;
        bool needs_shape = port->shape.rank < 0 || port->is_untyped;
        for (int d = 0; d < port->shape.rank; d++) {
            if (port->shape.dims[d] < 0 && port->symbols[d])
                need_flag(call, &dims, port->symbols[d]);
            needs_shape |= port->shape.dims[d] < 0 && !port->symbols[d];
        }
        if (needs_shape)
            need_flag(call, &shapes, port->name);
    }
    for (int i = 0; i < model->constants.count; i++)
        need_flag(call, &constants, model->constants.items[i]);
}

static void report_unchecked(Invocation *call, const OnnxSummary *model)
{
    const char *place = model->unchecked_after;
    report_set(call->json, "unchecked_after", place ? report_string(place) : json_null());
    if (!place)
        return;
    text_format(&call->text,
                "unchecked   what follows %s may need more; bind the sizes and inspect again\n",
                place);
}

static void report_work(Invocation *call, const OnnxSummary *model)
{
    text_add(&call->text, "work        ");
    if (model->macs < 0) {
        text_add(&call->text, "not known until every size is bound\n");
    } else {
        report_count(&call->text, model->macs);
        text_format(&call->text, " multiply-adds%s\n",
                    model->refusals.count ? ", in the nodes that can be compiled" : "");
    }
    report_set(call->json, "macs", model->macs < 0 ? json_null() : json_integer(model->macs));
}

static void report_refusals(Invocation *call, const OnnxSummary *model)
{
    json_t *refusals = report_array(call->json, "unsupported");
    for (int i = 0; i < model->refusals.count; i++)
        report_append(refusals,
                      report_refusal(&call->text, "unsupported", &model->refusals.items[i]));
    report_set(call->json, "suggested_outputs", report_strings(model->cut.items, model->cut.count));
    if (!model->cut.count)
        return;
    text_add(&call->text, "next        to compile only what comes before, add ");
    onnx_print_cut(&call->text, &model->cut);
    text_add(&call->text,
             "\n            to time the rest, run kiln profile with --skip-unsupported\n");
}

static void report_operators(Invocation *call, const OnnxSummary *model)
{
    json_t *array = report_array(call->json, "operators");
    for (int i = 0; i < model->operators.count; i++) {
        const OnnxOperatorUse *use = &model->operators.items[i];
        text_format(&call->text, "%-11s %6" PRId64 " ", i ? "" : "operators", use->count);
        text_escape(&call->text, use->name);
        text_add(&call->text, use->is_function    ? "  (a function)\n"
                              : use->is_supported ? "\n"
                                                  : "  (not supported)\n");
        report_append(array, json_pack("{sosIsbsb}", "name", report_string(use->name), "count",
                                       (json_int_t)use->count, "supported", use->is_supported,
                                       "function", use->is_function));
    }
}

static bool inspect_model(Invocation *call)
{
    OnnxSummary model;
    OnnxBindings bindings;
    if (!options_read_bindings(call, &bindings) ||
        (!onnx_summarize(call->operand, &bindings, &call->arena, &model, &call->error) &&
         !model.producer))
        return false;
    Text *text = &call->text;
    text_format(text, "model       opset %" PRId64 ", %" PRId64 " nodes%s", model.opset,
                model.node_count, *model.producer ? ", from " : "");
    text_escape(text, model.producer);
    text_add(text, "\nparameters  ");
    report_count(text, model.parameter_count);
    text_add(text, " in ");
    text_bytes(text, model.parameter_bytes);
    text_add(text, "\n");
    json_object_update_new(
        call->json,
        json_pack("{sssosIsIsIsI}", "kind", "model", "producer", report_string(model.producer),
                  "opset", (json_int_t)model.opset, "node_count", (json_int_t)model.node_count,
                  "parameter_count", (json_int_t)model.parameter_count, "parameter_bytes",
                  (json_int_t)model.parameter_bytes));
    report_work(call, &model);
    json_t *inputs = report_array(call->json, "inputs"),
           *outputs = report_array(call->json, "outputs");
    for (int i = 0; i < model.inputs.count; i++)
        report_append(inputs, report_port(text, "input", &model.inputs.items[i]));
    for (int i = 0; i < model.outputs.count; i++)
        report_append(outputs, report_port(text, "output", &model.outputs.items[i]));
    report_bindings(call, &model);
    report_unchecked(call, &model);
    report_operators(call, &model);
    report_refusals(call, &model);
    return !error_failed(&call->error);
}

static bool inspect(Invocation *call)
{
    if (file_has_extension(call->operand, ".kir") || file_has_extension(call->operand, ".kasm"))
        return call_bad_usage(
            call, "%s is text, to be read as it is; inspect takes an ONNX model or a program",
            call->operand);
    if (!source_is_program(call->operand))
        return inspect_model(call);
    if (!source_open(call))
        return false;
    report_set(call->json, "kind", json_string("program"));
    report_program(&call->text, call->json, api_program(call->program));
    for (int i = 0; kiln_program_note(call->program, i); i++) {
        text_add(&call->text, "note        ");
        text_escape(&call->text, kiln_program_note(call->program, i));
        text_add(&call->text, "\n");
    }
    return true;
}

const Command command_inspect = {
    "inspect",
    "FILE",
    "Show what a model or a program holds and needs.",
    "For a model that includes the flags that it needs, and the nodes that cannot be compiled.",
    WITH_BINDINGS,
    inspect};
