/* The steps of an import: load the model, check that its operators are supported, bind its inputs,
 * order its nodes, and lower each of them. An initializer becomes a constant when it is first used.
 */
#include "compiler/onnx/import.h"

#include <inttypes.h>

#include "compiler/onnx/census.h"
#include "compiler/onnx/tensors.h"
#include "compiler/onnx/values.h"

/* Enough for two numbers for each axis, which is the most that shape arithmetic handles. */
enum { MAX_FOLDED_ELEMENTS = 2 * MAX_RANK };

typedef struct {
    IrBuilder builder;
    OnnxModel model;
    OnnxCensus census;
    OnnxInputs inputs;
    OnnxValues values;
} Importer;

static bool check_model(const OnnxModel *model, Error *error)
{
    if (model->opset < 1)
        return error_set(error, ERROR_INPUT,
                         "the model does not say which opset it uses; is the file truncated?");
    if (model->opset > ONNX_NEWEST_OPSET)
        return error_set(error, ERROR_UNSUPPORTED,
                         "the model uses opset %" PRId64 "; export it with opset %d or lower",
                         model->opset, ONNX_NEWEST_OPSET);
    if (model->graph->n_sparse_initializer)
        return error_set(error, ERROR_UNSUPPORTED, "sparse initializers are not supported");
    return model->graph->n_output || error_set(error, ERROR_INPUT, "the model has no outputs");
}

static bool import_inputs(Importer *importer)
{
    IrBuilder *b = &importer->builder;
    for (int i = 0; i < importer->inputs.count; i++) {
        const OnnxPort *port = &importer->inputs.items[i].port;
        const Tensor *constant = importer->inputs.items[i].constant;
        onnx_find_value(&importer->values, port->name)->value =
            constant ? ir_constant(b, port->dtype, port->shape, constant->data)
                     : ir_input(b, port->name, port->dtype, port->shape);
        if (error_failed(b->error))
            return error_prefix(b->error, "input %s", onnx_quote(&importer->model, port->name));
    }
    return true;
}

/* IR_NONE for an omitted operand. */
static IrValue use_value(Importer *importer, const char *name)
{
    IrBuilder *b = &importer->builder;
    OnnxModel *model = &importer->model;
    OnnxValue *value = onnx_find_value(&importer->values, name);
    if (!value || error_failed(b->error))
        return IR_NONE;
    if (value->value == IR_NONE) {
        const OnnxInitializer *initializer =
            &model->initializers.items[onnx_find_initializer(model, name)];
        b->origins = (IrOrigins){0};
        value->value = onnx_import_tensor(b, model, initializer->span);
        if (error_failed(b->error))
            error_prefix(b->error, "initializer %s", onnx_quote(model, name));
    }
    return value->value;
}

static bool is_small(const IrNode *node)
{
    return shape_elements(&node->type.shape) <= MAX_FOLDED_ELEMENTS;
}

/* Evaluating small constants as they appear keeps their recipes short. Otherwise each shape that is
 * read could repeat all the arithmetic before it. */
static void fold_small_constants(IrBuilder *b, IrValue first)
{
    for (IrValue x = first; x < b->graph->nodes.count; x++) {
        const IrNode *node = ir_node(b, x);
        bool folds = node->is_constant && is_small(node);
        for (int i = 0; i < node->input_count && folds; i++) {
            const IrNode *input = ir_match(b, node->inputs[i], IR_CONSTANT);
            folds = input && is_small(input);
        }
        if (folds)
            ir_constant_data(b, x);
    }
}

static bool import_node(Importer *importer, int index)
{
    IrBuilder *b = &importer->builder;
    OnnxModel *model = &importer->model;
    const Onnx__Node *proto = model->graph->node[index];
    OnnxNode node = {.model = model,
                     .proto = proto,
                     .op = importer->census.ops[index],
                     .opset = (int)model->opset,
                     .input_count = (int)proto->n_input,
                     .output_count = (int)proto->n_output};
    node.inputs = ARENA_NEW(&model->arena, IrValue, node.input_count);
    node.outputs = ARENA_NEW(&model->arena, IrValue, node.output_count);
    if (!node.inputs || !node.outputs)
        return error_no_memory(b->error);
    for (int i = 0; i < node.input_count; i++)
        node.inputs[i] = use_value(importer, proto->input[i]);

    IrValue first = b->graph->nodes.count;
    ir_set_origin(b, onnx_node_name(model, proto, index));
    if (error_failed(b->error) || !onnx_lower_node(b, &node))
        return onnx_blame_node(model, index, b->error);
    for (int i = 0; i < node.output_count; i++) {
        if (*proto->output[i])
            onnx_find_value(&importer->values, proto->output[i])->value = node.outputs[i];
    }
    fold_small_constants(b, first);
    return !error_failed(b->error);
}

/* The declared shape is not checked: tools that edit a model often leave it stale. */
static bool import_output(Importer *importer, const Onnx__ValueInfo *output)
{
    IrBuilder *b = &importer->builder;
    IrValue x = use_value(importer, output->name);
    OnnxPort port;
    if (onnx_read_port(&importer->model, output, &port, b->error) && port.dtype &&
        port.dtype != ir_dtype(b, x))
        ir_fail(b, "output %s is declared as %s, but is computed as %s",
                onnx_quote(&importer->model, port.name), port.type, dtype_name(ir_dtype(b, x)));
    ir_output(b, output->name, x);
    return !error_failed(b->error);
}

static bool import_model(Importer *importer, const OnnxBindings *bindings, Error *error)
{
    OnnxModel *model = &importer->model;
    bool ok = onnx_model_load(model, error) && onnx_take_census(model, &importer->census, error) &&
              onnx_check_supported(&importer->census, error) && check_model(model, error) &&
              onnx_bind_inputs(model, bindings, &importer->inputs, error) &&
              onnx_resolve_values(model, &importer->inputs, &importer->values, error) &&
              import_inputs(importer);
    for (int i = 0; ok && i < importer->values.order.count; i++)
        ok = import_node(importer, importer->values.order.items[i]);
    for (size_t i = 0; ok && i < model->graph->n_output; i++)
        ok = import_output(importer, model->graph->output[i]);
    return ok || error_prefix(error, "%s", model->path);
}

IrGraph *onnx_import(const char *path, const OnnxBindings *bindings, Error *error)
{
    IrGraph *graph = ir_graph_create(error);
    if (!graph)
        return NULL;
    Importer importer = {.builder = {graph, error}, .model.path = path};
    bool ok = ir_graph_map_file(graph, path, &importer.model.file, error) &&
              import_model(&importer, bindings ? bindings : &(OnnxBindings){0}, error);
    arena_free(&importer.model.arena);
    if (ok)
        return graph;
    ir_graph_destroy(graph);
    return NULL;
}
