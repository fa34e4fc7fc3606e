/* The types of the values at a cut come from importing the part before it, which is then dropped.
 */
#include "compiler/onnx/main_graph.h"

#include <inttypes.h>

#include "compiler/onnx/ports.h"

static bool check_opsets(const OnnxModel *model, Error *error)
{
    int64_t opset = onnx_opset(model, NULL, "");
    bool has_other = model->proto->n_opset_import &&
                     !onnx_is_default_domain(model->proto->opset_import[0]->domain);
    if (opset < 1 && !has_other)
        return error_set(error, ERROR_INPUT,
                         "the model does not say which opset it uses; is the file truncated?");
    return opset <= ONNX_NEWEST_OPSET ||
           error_set(error, ERROR_UNSUPPORTED,
                     "the model uses opset %" PRId64 "; export it with opset %d or lower", opset,
                     ONNX_NEWEST_OPSET);
}

static bool fail_unknown_value(OnnxModel *model, const OnnxBody *body, const char *flag,
                               const char *name, Error *error)
{
    Nearest nearest = {.word = name};
    for (int i = 0; i < body->step_count; i++) {
        const Onnx__Node *node = body->steps[i].proto;
        if (*name && node->n_output && strcmp(node->name, name) == 0)
            return error_set(error, ERROR_INPUT, "%s: %s is a node, not a value; it gives %s", flag,
                             onnx_quote(model, name), onnx_quote(model, node->output[0]));
    }
    for (int i = 0; i < body->values.count; i++)
        nearest_offer(&nearest, body->values.items[i].name);
    const char *best = nearest.best ? nearest.best : "";
    return error_set(error, ERROR_INPUT, "%s: the main graph has no value %s; did you mean %s?%s",
                     flag, onnx_quote(model, name), onnx_quote(model, best),
                     strchr(best, ',') ? " Write a comma within a name as \\," : "");
}

static const char *trimmed(OnnxModel *model, const char *name)
{
    static const char blanks[] = " \t\r\n";
    name += strspn(name, blanks);
    int length = (int)strlen(name);
    while (length && strchr(blanks, name[length - 1]))
        length--;
    return onnx_format(model, "%.*s", length, name);
}

/* Blanks around a name, as after a comma, are dropped unless the value's name has them too. */
static bool resolve_cut(OnnxModel *model, const OnnxBody *body, const char *flag, OnnxNames *names,
                        Error *error)
{
    const char **found = ARENA_NEW(&model->arena, const char *, names->count);
    if (!found)
        return error_no_memory(error);
    for (int i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        found[i] = onnx_find_value(body, name) == TABLE_MISSING ? trimmed(model, name) : name;
        if (onnx_find_value(body, found[i]) == TABLE_MISSING)
            return fail_unknown_value(model, body, flag, found[i], error);
    }
    names->items = found;
    return true;
}

/* The inputs at the cut, and then the model's own. Of those a cut keeps only the ones that it
 * needs, and otherwise only one that could not be fed is dropped for being unused. */
static bool list_signature(OnnxMainGraph *top, Error *error)
{
    const OnnxBindings *bindings = &top->bindings;
    OnnxModel *model = &top->importer.model;
    const OnnxInputs *inputs = &top->importer.inputs;
    const bool *is_needed =
        onnx_find_needed(model, top->scope.body, top->outputs, bindings->inputs);
    bool *is_listed = ARENA_NEW(&model->arena, bool, inputs->all.count);
    bool is_cut = bindings->inputs.count || bindings->outputs.count, ok = is_needed && is_listed;
    for (int i = 0; i < bindings->inputs.count && ok; i++) {
        OnnxInput *input = onnx_find_input(inputs, bindings->inputs.items[i]);
        ok = is_listed[input - inputs->all.items] ||
             ARRAY_PUSH(&model->arena, &top->signature, input);
        is_listed[input - inputs->all.items] = true;
    }
    for (int i = 0; i < inputs->all.count && ok; i++) {
        OnnxInput *input = &inputs->all.items[i];
        if (!is_listed[i] && !input->is_inner &&
            (is_needed[input->value] || (!is_cut && input->port.dtype)))
            ok = ARRAY_PUSH(&model->arena, &top->signature, input);
    }
    return ok || error_no_memory(error);
}

static bool prepare(OnnxMainGraph *top, Error *error)
{
    OnnxImporter *importer = &top->importer;
    OnnxModel *model = &importer->model;
    OnnxBindings *bindings = &top->bindings;
    if (!check_opsets(model, error) || !onnx_take_census(model, &importer->census, error))
        return false;
    const OnnxBody *body = onnx_graph_body(model, model->graph, error);
    if (!body || !resolve_cut(model, body, "--inputs", &bindings->inputs, error) ||
        !resolve_cut(model, body, "--outputs", &bindings->outputs, error))
        return false;
    top->scope = (OnnxScope){importer, body, .path = ""};
    top->outputs = bindings->outputs.count ? bindings->outputs
                                           : (OnnxNames){body->outputs.items, body->outputs.count};
    if (!top->outputs.count)
        return error_set(error, ERROR_INPUT, "the model has no outputs");
    return onnx_bind_inputs(model, body, bindings, &importer->inputs, error) &&
           list_signature(top, error);
}

bool onnx_open(OnnxMainGraph *top, const char *path, const OnnxBindings *bindings, Error *error)
{
    IrGraph *graph = ir_graph_create(error);
    top->bindings = bindings ? *bindings : (OnnxBindings){0};
    top->importer.builder = (IrBuilder){graph, error};
    top->importer.blind = IR_NONE;
    top->importer.model.lacks_weights = top->bindings.lacks_weights;
    return graph &&
           onnx_model_load(&top->importer.model, graph, path, top->bindings.libraries, error) &&
           (prepare(top, error) || error_prefix(error, "%s", path));
}

bool onnx_close(OnnxMainGraph *top, Error *error)
{
    arena_free(&top->importer.model.arena);
    ir_graph_destroy(top->importer.builder.graph);
    if (!top->importer.model.has_lost_text)
        return true;
    error_clear(error);
    return error_no_memory(error);
}

static void fail_unsupported_type(OnnxImporter *importer, const OnnxInput *input)
{
    OnnxModel *model = &importer->model;
    const OnnxPort *port = &input->port;
    OnnxPort first;
    Text advice = {0};
    if (port->is_sequence &&
        onnx_read_port(model, onnx_element_name(model, port->name, 0),
                       onnx_present_type(input->declared)->sequence_type->elem_type, &first,
                       importer->builder.error)) {
        text_add(&advice, " unless its length is fixed; add");
        onnx_print_shape_flag(model, &first, &advice);
        text_add(&advice, " and so on for each element");
    }
    onnx_unsupported(&importer->builder, "the type %s is not supported%s", port->type,
                     text_string(&advice));
    text_free(&advice);
}

static IrValue import_input(OnnxMainGraph *top, const OnnxInput *input)
{
    OnnxImporter *importer = &top->importer;
    OnnxModel *model = &importer->model;
    const OnnxPort *port = &input->port;
    Shape shape = port->shape;
    top->is_guess |= onnx_port_is_open(port);
    if (onnx_port_is_open(port) && (shape.rank < 0 || port->is_untyped))
        return onnx_block(importer, NULL, (OnnxList){0});
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = shape.dims[d] < 0 ? 1 : shape.dims[d];
    if (!port->dtype)
        fail_unsupported_type(importer, input);
    IrValue x = !port->dtype ? IR_NONE
                : port->varying_axes || input->next
                    ? onnx_emit_varying_input(importer, input, shape)
                    : onnx_emit_input(&importer->builder, input, shape);
    if (x != IR_NONE)
        return x;
    const char *place = onnx_format(model, "input %s", onnx_quote(model, port->name));
    return onnx_block_by_error(importer, (OnnxObstacle){.place = place}, (OnnxList){0});
}

static void give_input(OnnxMainGraph *top, const OnnxInput *input)
{
    OnnxImporter *importer = &top->importer;
    IrValue x = import_input(top, input), *value = &top->scope.values[input->value];
    if (!input->is_element || onnx_kind(x) == ONNX_BLOCKED)
        *value = x;
    else if (*value == IR_NONE)
        *value = onnx_make_sequence(importer, (OnnxList){&x, 1});
    else if (onnx_kind(*value) == ONNX_SEQUENCE)
        *value = onnx_append(importer, *value, x);
}

static bool start_afresh(OnnxMainGraph *top, OnnxNames outputs, OnnxNames inputs)
{
    OnnxImporter *importer = &top->importer;
    IrBuilder *b = &importer->builder;
    onnx_roll_back(importer, &(OnnxMark){{b->graph, b->error}});
    importer->budget = ONNX_MAX_EXPANSION + importer->census.written_count;
    top->is_guess = false;
    b->graph->lengths.count = b->graph->ports.count = 0;
    b->graph->model = (Provenance){0};
    b->graph->model_indices = (Table){0};
    top->scope.is_needed = onnx_find_needed(&importer->model, top->scope.body, outputs, inputs);
    return top->scope.is_needed ? onnx_start_scope(&top->scope) : error_no_memory(b->error);
}

/* What the user has bound comes first, and what the model declares comes last. */
static void take_type(OnnxMainGraph *top, OnnxInput *input)
{
    const IrBuilder *b = &top->importer.builder;
    IrValue x = onnx_use_value(&top->scope, input->port.name);
    if (x <= IR_NONE)
        return;
    if (!input->has_bound_type)
        onnx_set_port_type(&input->port, ir_dtype(b, x));
    if (!input->has_bound_shape && !top->is_guess)
        input->port.shape = ir_shape(b, x);
}

static bool find_types_at_cut(OnnxMainGraph *top)
{
    const OnnxInputs *inputs = &top->importer.inputs;
    top->importer.leaves_out = false;
    if (!start_afresh(top, top->bindings.inputs, (OnnxNames){0}))
        return false;
    for (int i = 0; i < inputs->all.count; i++) {
        if (!inputs->all.items[i].is_inner && top->scope.is_needed[inputs->all.items[i].value])
            give_input(top, &inputs->all.items[i]);
    }
    onnx_import_nodes(&top->scope);
    for (int i = 0; i < top->signature.count; i++) {
        if (top->signature.items[i]->is_inner)
            take_type(top, top->signature.items[i]);
    }
    return !onnx_failed(&top->importer.builder);
}

bool onnx_import_main_graph(OnnxMainGraph *top, bool leaves_out)
{
    if ((top->bindings.inputs.count && !find_types_at_cut(top)) ||
        !start_afresh(top, top->outputs, top->bindings.inputs))
        return false;
    top->importer.leaves_out = leaves_out;
    for (int i = 0; i < top->signature.count; i++)
        give_input(top, top->signature.items[i]);
    onnx_import_nodes(&top->scope);
    for (int i = 0; i < top->outputs.count; i++)
        onnx_use_value(&top->scope, top->outputs.items[i]);
    return !onnx_failed(&top->importer.builder);
}

/* A sequence gives an output for each element, and an empty optional none. */
static void add_outputs(OnnxImporter *importer, const char *name, IrValue x)
{
    OnnxList parts = onnx_parts(importer, &x);
    for (int i = 0; i < parts.count; i++)
        ir_output(&importer->builder,
                  onnx_kind(x) == ONNX_SEQUENCE ? onnx_element_name(&importer->model, name, i)
                                                : name,
                  parts.items[i]);
}

/* Each value that takes work, once. */
static bool add_kept_outputs(OnnxImporter *importer)
{
    IrBuilder *b = &importer->builder;
    bool *is_output = ARENA_NEW(&importer->model.arena, bool, b->graph->nodes.count);
    if (!is_output)
        return error_no_memory(b->error);
    for (int i = 0; i < b->graph->outputs.count; i++)
        is_output[b->graph->outputs.items[i].value] = true;
    for (int k = 0; k < importer->kept.count; k++) {
        OnnxList parts = onnx_parts(importer, &importer->kept.items[k].value);
        for (int i = 0; i < parts.count; i++) {
            IrValue x = parts.items[i];
            if (!is_output[x] && !ir_is_constant(b, x) && !ir_match(b, x, IR_INPUT))
                ir_output(b, importer->kept.items[k].name, x);
            is_output[x] = true;
        }
    }
    return !onnx_failed(b);
}

/* Whether an input stands in for the value. Copying that out would be work that no node asks for.
 */
static bool is_left_out(OnnxMainGraph *top, const char *name)
{
    IrValue x = onnx_use_value(&top->scope, name);
    const IrNode *input = x > IR_NONE ? ir_match(&top->importer.builder, x, IR_INPUT) : NULL;
    if (!input || strcmp(input->name, name) != 0)
        return false;
    for (int i = 0; i < top->signature.count; i++) {
        if (strcmp(top->signature.items[i]->port.name, name) == 0)
            return false;
    }
    return true;
}

bool onnx_import_outputs(OnnxMainGraph *top)
{
    for (int i = 0; i < top->outputs.count; i++) {
        const char *name = top->outputs.items[i];
        if (!is_left_out(top, name))
            add_outputs(&top->importer, name, onnx_use_value(&top->scope, name));
    }
    return add_kept_outputs(&top->importer);
}
