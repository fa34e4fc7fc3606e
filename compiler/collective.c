#include "compiler/collective.h"

IrGraph *collective_graph(const Collective *collective, const char *name, Error *error)
{
    IrBuilder b = {ir_graph_create(error), error};
    if (!b.graph)
        return NULL;
    ChipGroup all = {1, b.graph->system.chips = collective->chips};
    int64_t count = collective->elements / (collective->op == IR_ALL_GATHER ? all.size : 1);
    IrValue x = ir_input(&b, "x", collective->dtype, SHAPE(count));
    ir_set_origin(&b, name);
    ir_output(&b, "y", ir_collective(&b, collective->op, x, all, collective->algorithm));
    ir_split_port(&b, "x", false, (ChipSplit){all});
    ir_split_port(&b, "y", true, (ChipSplit){all});
    if (!error_failed(error))
        return b.graph;
    ir_graph_destroy(b.graph);
    return NULL;
}
