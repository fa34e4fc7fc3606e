#include "tests/unit/onnx/checks.h"

IrGraph *assert_imports(const char *path, const OnnxBindings *bindings)
{
    Error error = {0};
    IrGraph *graph = onnx_import(path, bindings, &error);
    ASSERT_OK(graph && ir_verify(graph, &error), &error);
    return graph;
}

void assert_refused(const char *path, const OnnxBindings *bindings, const char *part)
{
    Error error = {0};
    ck_assert_msg(!onnx_import(path, bindings, &error), "expected a failure: %s", part);
    ck_assert_int_eq(strncmp(error_message(&error), path, strlen(path)), 0);
    ASSERT_CONTAINS(error_message(&error), part);
    error_clear(&error);
}

bool assert_survives(const char *path)
{
    Error error = {0};
    IrGraph *graph = onnx_import(path, NULL, &error);
    if (graph) {
        ASSERT_OK(!error_failed(&error) && ir_verify(graph, &error), &error);
        ir_graph_destroy(graph);
        return true;
    }
    ASSERT_CONTAINS(error_message(&error), path);
    ASSERT_OK(error.code != ERROR_INTERNAL && error.code != ERROR_MEMORY, &error);
    error_clear(&error);
    return false;
}

const IrNode *output_node(const IrGraph *graph, int index)
{
    return ir_graph_node(graph, graph->outputs.items[index].value);
}

void assert_output_shape(const IrGraph *graph, int index, Shape shape)
{
    ck_assert(shape_equal(&output_node(graph, index)->type.shape, &shape));
}
