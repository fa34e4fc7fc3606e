/* The steps of an import: open the model, import its main graph, report whatever stands in the way,
 * and name the outputs. What a model declares of those is not checked, since tools that edit a
 * model often leave it stale. Only the size of an attention's cache is taken from there. */
#include "compiler/onnx/import.h"

#include "compiler/onnx/names.h"
#include "compiler/onnx/obstacles.h"
#include "compiler/onnx/ports.h"
#include "compiler/onnx/roll.h"

/* The turns of an unrolled loop repeat their nodes' names. */
static bool list_once(OnnxImporter *importer, OnnxOmissions *omissions, Table *seen,
                      OnnxRefusal refusal)
{
    return !refusal.node || table_get_name(seen, refusal.node) != TABLE_MISSING ||
           (table_put_name(seen, &importer->model.arena, refusal.node, 0) &&
            onnx_copy_refusal(omissions->arena, &refusal) &&
            ARRAY_PUSH(omissions->arena, &omissions->nodes, refusal));
}

/* The nodes that were left out, and then any that are unsupported within those. */
static bool list_omissions(OnnxImporter *importer, const OnnxObstacles *found,
                           OnnxOmissions *omissions)
{
    Table seen = {0};
    bool ok = true;
    for (int i = 0; i < importer->left_out.count && ok; i++)
        ok = list_once(importer, omissions, &seen, importer->left_out.items[i].refusal);
    for (int i = 0; i < found->unsupported.count && ok; i++)
        ok = list_once(importer, omissions, &seen, found->unsupported.items[i]->refusal);
    return ok || error_no_memory(importer->builder.error);
}

void onnx_print_shape_advice(Text *text, const OnnxRefusal *refusal)
{
    text_add(text, "to time what reads its result, add");
    onnx_print_flag(text, "--shape", refusal->shapeless, "SHAPE");
}

static bool fail_with_nothing_left(OnnxImporter *importer)
{
    Text advice = {0};
    const OnnxRefusal *first = importer->left_out.count ? &importer->left_out.items->refusal : NULL;
    if (first && first->shapeless) {
        text_add(&advice, " (");
        onnx_print_shape_advice(&advice, first);
        text_add(&advice, ")");
    }
    return error_prefix(importer->builder.error, "nothing is left without what is unsupported%s",
                        onnx_keep_text(&importer->model, &advice));
}

static bool refuse(OnnxMainGraph *top, const OnnxObstacles *found)
{
    OnnxOmissions *refusals = top->bindings.refusals;
    if (refusals) {
        refusals->nodes.count = 0; /* of an earlier attempt */
        list_omissions(&top->importer, found, refusals);
    }
    return false;
}

static bool import_model(OnnxMainGraph *top, Error *error)
{
    OnnxOmissions *omissions = top->bindings.omissions;
    OnnxObstacles found = {0};
    if (!onnx_import_main_graph(top, omissions != NULL) || !onnx_find_obstacles(top, &found))
        return false;
    OnnxObstacles remaining = omissions ? (OnnxObstacles){found.invalid} : found;
    if (!onnx_check_obstacles(top, &remaining))
        return refuse(top, &remaining);
    if (!onnx_import_outputs(top) || !onnx_finish_ports(top) ||
        (top->bindings.taps_values && !onnx_tap_values(top)) || !onnx_close_roll(top))
        return false;
    if (top->importer.builder.graph->outputs.count)
        return !omissions || list_omissions(&top->importer, &found, omissions);
    if (!onnx_check_obstacles(top, &found))
        return fail_with_nothing_left(&top->importer);
    return error_set(error, ERROR_UNSUPPORTED, "its outputs hold no tensor");
}

bool onnx_has_prefill(const char *path, const OnnxBindings *bindings)
{
    bool has_range = false;
    for (int i = 0; i < bindings->dim_count; i++)
        has_range |= bindings->dims[i].slack > 0;
    OnnxMainGraph top = {0};
    Error ignored = {0}; /* the import meets it again */
    const char *entry =
        has_range && onnx_open(&top, path, bindings, &ignored) ? top.importer.inputs.entry : NULL;
    onnx_close(&top, &ignored);
    error_clear(&ignored);
    return entry && strcmp(entry, ONNX_PREFILL) == 0;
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
    if (onnx_close(&top, error))
        return graph;
    ir_graph_destroy(graph);
    return NULL;
}
