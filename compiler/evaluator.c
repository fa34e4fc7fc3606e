#include "compiler/evaluator.h"

#include "ir/builder.h"

static void map(void *host, ScalarOp op, const Shape *shape, const View *result,
                const View *operands)
{
    host_map(host, op, shape, result, operands);
}

static void reduce(void *host, ScalarOp op, const Shape *shape, const View *result,
                   const View *source)
{
    host_reduce(host, op, shape, result, source, true);
}

static void contract(void *host, const Shape *shape, const View *result, const View *a,
                     const View *b)
{
    host_contract(host, shape, result, a, b, false);
}

IrHooks evaluator_hooks(Host *host)
{
    return (IrHooks){host, map, reduce, contract};
}

IrGraph *evaluator_copy(const IrGraph *graph, Error *error)
{
    IrBuilder b = {ir_graph_create(error), error};
    if (!b.graph)
        return NULL;
    b.graph->lengths = graph->lengths;
    b.graph->length_values = graph->length_values;
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        b.origins = ir_graph_node(graph, v)->origins;
        ir_emit(&b, ir_graph_node(graph, v));
    }
    for (int i = 0; i < graph->outputs.count; i++)
        ir_output(&b, graph->outputs.items[i].name, graph->outputs.items[i].value);
    if (!error_failed(error))
        return b.graph;
    ir_graph_destroy(b.graph);
    return NULL;
}

bool evaluator_settle_constants(IrGraph *graph, Error *error)
{
    IrBuilder b = {graph, error};
    for (IrValue v = 0; v < graph->nodes.count && !error_failed(error); v++) {
        const IrNode *node = ir_graph_node(graph, v);
        for (int i = 0; i < node->input_count && !node->is_constant; i++) {
            if (ir_is_constant(&b, node->inputs[i]))
                ir_constant_data(&b, node->inputs[i]);
        }
    }
    return !error_failed(error);
}
