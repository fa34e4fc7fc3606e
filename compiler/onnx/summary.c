/* Describes a model, and tries it, so that even one which Kiln refuses can be inspected. */
#include "compiler/onnx/obstacles.h"
#include "compiler/onnx/sized.h"
#include "ir/work.h"

typedef struct {
    OnnxMainGraph top;
    Arena *arena; /* the caller's */
    OnnxSummary *summary;
    Error *error;
} Inspection;

static bool add_port(Arena *arena, OnnxPorts *ports, OnnxPort port)
{
    bool ok = onnx_copy_string(arena, &port.name);
    for (int d = 0; d < MAX_RANK && ok; d++)
        ok = onnx_copy_string(arena, &port.symbols[d]);
    return ok && ARRAY_PUSH(arena, ports, port);
}

static bool list_inputs(const OnnxMainGraph *top, Arena *arena, OnnxPorts *ports, Error *error)
{
    for (int i = 0; i < top->signature.count; i++) {
        const OnnxInput *input = top->signature.items[i];
        if (!input->constant && !add_port(arena, ports, input->port))
            return error_no_memory(error);
    }
    return true;
}

bool onnx_list_inputs(const char *path, const OnnxBindings *bindings, OnnxNames fed, Arena *arena,
                      OnnxPorts *inputs, Error *error)
{
    OnnxMainGraph top = {0};
    bool ok = onnx_open(&top, path, bindings, error);
    for (int i = 0; i < top.signature.count; i++) {
        OnnxInput *input = top.signature.items[i];
        if (input->is_inner && !input->has_bound_shape)
            input->port = (OnnxPort){input->port.name, "", .is_untyped = true, .shape.rank = -1};
    }
    for (int i = 0; i < fed.count && ok; i++)
        ok = onnx_find_input(&top.importer.inputs, fed.items[i]) ||
             onnx_check_no_default(&top.importer.model, top.scope.body, fed.items[i], error);
    ok = ok && list_inputs(&top, arena, inputs, error);
    return onnx_close(&top, error) && ok;
}

/* Outputs. */

static bool add_computed_outputs(Inspection *inspection, const char *name, IrValue x)
{
    OnnxImporter *importer = &inspection->top.importer;
    OnnxList parts = onnx_parts(importer, &x);
    for (int i = 0; i < parts.count; i++) {
        OnnxPort port = {
            onnx_kind(x) == ONNX_SEQUENCE ? onnx_element_name(&importer->model, name, i) : name,
            .shape = ir_shape(&importer->builder, parts.items[i])};
        port.varying_axes = sized_axes(&importer->builder, parts.items[i]);
        onnx_set_port_type(&port, ir_dtype(&importer->builder, parts.items[i]));
        if (!add_port(inspection->arena, &inspection->summary->outputs, port))
            return false;
    }
    return true;
}

static const Onnx__Type *find_type(Onnx__ValueInfo *const *list, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(list[i]->name, name) == 0)
            return list[i]->type;
    }
    return NULL;
}

static const Onnx__Type *declared_output_type(const OnnxMainGraph *top, int index)
{
    const Onnx__Graph *graph = top->importer.model.graph;
    if (!top->bindings.outputs.count)
        return graph->output[index]->type;
    const char *name = top->outputs.items[index];
    const Onnx__Type *type = find_type(graph->output, graph->n_output, name);
    return type ? type : find_type(graph->value_info, graph->n_value_info, name);
}

/* As they are computed, or failing that as they are declared. */
static bool list_outputs(Inspection *inspection)
{
    OnnxMainGraph *top = &inspection->top;
    bool ok = true;
    for (int i = 0; i < top->outputs.count && ok; i++) {
        const char *name = top->outputs.items[i];
        IrValue x = onnx_use_value(&top->scope, name);
        OnnxPort port;
        if (onnx_kind(x) != ONNX_BLOCKED && !top->is_guess) {
            ok = add_computed_outputs(inspection, name, x);
            continue;
        }
        ok = onnx_read_port(&top->importer.model, name, declared_output_type(top, i), &port,
                            inspection->error);
        port.is_unchecked = port.shape.rank >= 0;
        if (x > IR_NONE)
            onnx_set_port_type(&port, ir_dtype(&top->importer.builder, x));
        ok = ok && add_port(inspection->arena, &inspection->summary->outputs, port);
    }
    return ok || error_no_memory(inspection->error);
}

/* What the file holds. */

static bool list_operators(Inspection *inspection)
{
    const OnnxCensus *census = &inspection->top.importer.census;
    for (int i = 0; i < census->operators.count; i++) {
        OnnxOperatorUse use = census->operators.items[i];
        if (!onnx_copy_string(inspection->arena, &use.name) ||
            !ARRAY_PUSH(inspection->arena, &inspection->summary->operators, use))
            return error_no_memory(inspection->error);
    }
    inspection->summary->node_count = census->node_count;
    return true;
}

static bool count_initializer(Inspection *inspection, const OnnxInitializer *initializer)
{
    OnnxSummary *summary = inspection->summary;
    WireTensor tensor;
    if (!onnx_parse_tensor(&inspection->top.importer.model, initializer->span, &tensor,
                           inspection->error))
        return false;
    int64_t count = shape_elements(&tensor.shape);
    return !(__builtin_add_overflow(summary->parameter_count, count, &summary->parameter_count) ||
             __builtin_add_overflow(summary->parameter_bytes, wire_tensor_bytes(tensor.type, count),
                                    &summary->parameter_bytes)) ||
           error_set(inspection->error, ERROR_INPUT, "the initializers are too large to count");
}

/* Of every graph that has been read, which includes all the subgraphs of the main one. */
static bool count_parameters(Inspection *inspection)
{
    const OnnxModel *model = &inspection->top.importer.model;
    for (int b = 0; b < model->bodies.count; b++) {
        const OnnxBody *body = model->bodies.items[b];
        for (int i = 0; i < body->values.count; i++) {
            const OnnxInitializer *initializer = body->values.items[i].initializer;
            if (initializer && !count_initializer(inspection, initializer))
                return false;
        }
    }
    return true;
}

static const char *producer(OnnxModel *model)
{
    const char *name = model->proto->producer_name, *version = model->proto->producer_version;
    Text text = {0};
    text_add(&text, name ? name : "");
    if (version && *version)
        text_format(&text, "%s%s", text.length ? " " : "", version);
    return onnx_keep_text(model, &text);
}

/* What stands in the way. */

static bool add_name(Arena *arena, OnnxNameList *names, const char *name)
{
    return onnx_copy_string(arena, &name) && ARRAY_PUSH(arena, names, name);
}

static bool list_obstacle(Inspection *inspection, const OnnxObstacle *obstacle, Table *awaited)
{
    OnnxModel *model = &inspection->top.importer.model;
    OnnxRefusal refusal = obstacle->refusal;
    if (!refusal.node)
        refusal.reason = onnx_format(model, "%s: %s", obstacle->place, refusal.reason);
    bool ok = onnx_copy_refusal(inspection->arena, &refusal) &&
              ARRAY_PUSH(inspection->arena, &inspection->summary->refusals, refusal);
    for (int i = obstacle->first_awaited; i < obstacle->end_awaited && ok; i++) {
        const char *name = model->awaited.items[i];
        ok = table_get_name(awaited, name) != TABLE_MISSING ||
             (table_put_name(awaited, &model->arena, name, 0) &&
              add_name(inspection->arena, &inspection->summary->constants, name));
    }
    return ok;
}

static bool list_obstacles(Inspection *inspection, const OnnxObstacles *found)
{
    Table awaited = {0};
    inspection->summary->unchecked_after = found->unchecked_after;
    bool ok = onnx_copy_string(inspection->arena, &inspection->summary->unchecked_after);
    for (int i = 0; i < found->unsupported.count && ok; i++)
        ok = list_obstacle(inspection, found->unsupported.items[i], &awaited);
    for (int i = 0; i < found->cut.count && ok; i++)
        ok = add_name(inspection->arena, &inspection->summary->cut, found->cut.items[i]);
    return ok || error_no_memory(inspection->error);
}

/* A second import keeps the work that comes before a refused node. */
static bool count_macs(Inspection *inspection, bool is_whole)
{
    OnnxMainGraph *top = &inspection->top;
    inspection->summary->macs = -1;
    if (top->is_guess)
        return true;
    return (is_whole || onnx_import_main_graph(top, true)) && onnx_import_outputs(top) &&
           ir_count_macs(top->importer.builder.graph, &inspection->summary->macs,
                         inspection->error);
}

static bool summarize(Inspection *inspection)
{
    OnnxMainGraph *top = &inspection->top;
    OnnxSummary *summary = inspection->summary;
    OnnxObstacles found = {0};
    if (!onnx_import_main_graph(top, false) || !onnx_find_obstacles(top, &found) ||
        !list_inputs(top, inspection->arena, &summary->inputs, inspection->error) ||
        !list_outputs(inspection) || !list_operators(inspection) || !count_parameters(inspection) ||
        !list_obstacles(inspection, &found) ||
        !count_macs(inspection, !found.unsupported.count && !found.invalid))
        return false;
    summary->opset = onnx_opset(&top->importer.model, NULL, "");
    summary->producer = arena_string(inspection->arena, producer(&top->importer.model));
    if (found.invalid)
        return error_set(inspection->error, found.invalid->code, "%s: %s", found.invalid->place,
                         found.invalid->refusal.reason);
    return summary->producer || error_no_memory(inspection->error);
}

bool onnx_summarize(const char *path, const OnnxBindings *bindings, Arena *arena,
                    OnnxSummary *summary, Error *error)
{
    Inspection inspection = {.arena = arena, .summary = summary, .error = error};
    *summary = (OnnxSummary){0};
    bool ok = onnx_open(&inspection.top, path, bindings, error) &&
              (summarize(&inspection) || error_prefix(error, "%s", path));
    return onnx_close(&inspection.top, error) && ok;
}
