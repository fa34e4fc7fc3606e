/* The steps of an import: open the model, import its main graph, report whatever stands in the way,
 * and name the outputs. What a model declares of those is not checked, since tools that edit a
 * model often leave it stale. Only the size of an attention's cache is taken from there. */
#include "compiler/onnx/import.h"

#include "compiler/onnx/obstacles.h"

/* The turns of an unrolled loop repeat their nodes' names. */
static bool list_omissions(OnnxImporter *importer, OnnxOmissions *omissions)
{
    Table seen = {0};
    for (int i = 0; i < importer->left_out.count; i++) {
        OnnxRefusal refusal = importer->left_out.items[i].refusal;
        if (table_get_name(&seen, refusal.node) != TABLE_MISSING)
            continue;
        if (!table_put_name(&seen, &importer->model.arena, refusal.node, 0) ||
            !onnx_copy_refusal(omissions->arena, &refusal) ||
            !ARRAY_PUSH(omissions->arena, &omissions->nodes, refusal))
            return error_no_memory(importer->builder.error);
    }
    return true;
}

static bool import_model(OnnxMainGraph *top, Error *error)
{
    OnnxOmissions *omissions = top->bindings.omissions;
    OnnxObstacles found = {0};
    if (!onnx_import_main_graph(top, omissions != NULL) || !onnx_find_obstacles(top, &found))
        return false;
    OnnxObstacles remaining = omissions ? (OnnxObstacles){found.invalid} : found;
    if (!onnx_check_obstacles(top, &remaining) || !onnx_import_outputs(top))
        return false;
    if (top->importer.builder.graph->outputs.count)
        return !omissions || list_omissions(&top->importer, omissions);
    if (!onnx_check_obstacles(top, &found))
        return error_prefix(error, "nothing is left without what is unsupported");
    return error_set(error, ERROR_UNSUPPORTED, "its outputs hold no tensor");
}

IrGraph *onnx_import(const char *path, const OnnxBindings *bindings, Error *error)
{
    OnnxMainGraph top = {0};
    IrGraph *graph = NULL;
    if (onnx_open(&top, path, bindings, error) &&
        (import_model(&top, error) || error_prefix(error, "%s", path))) {
        graph = top.importer.builder.graph;
        top.importer.builder.graph = NULL;
    }
    onnx_close(&top);
    return graph;
}
