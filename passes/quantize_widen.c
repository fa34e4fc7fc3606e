/* Makes a graph of other floats one of f32, so that quantizing and fixed point know only that. */
#include "passes/quantize.h"
#include "passes/rebuild.h"
#include "passes/rewrite.h"

static bool is_other_float(DType dtype)
{
    return dtype_is_float(dtype) && !dtype_is_storage(dtype) && dtype != DTYPE_F32;
}

static IrValue widened(IrBuilder *b, IrValue x)
{
    if (!is_other_float(ir_dtype(b, x)))
        return x;
    const IrNode *node = ir_node(b, x);
    IrValue wide = ir_cast(b, x, DTYPE_F32);
    if (node->is_constant && !node->is_absent && ir_rank(b, x) == 0) /* it may be a pad's fill */
        ir_constant_data(b, wide);
    if (!error_failed(b->error))
        b->graph->nodes.items[wide]->range = node->range;
    return wide;
}

/* A bitcast needs the very type. */
static IrValue widen_node(Rebuild *r, IrValue old)
{
    const IrNode *node = r->old[old];
    IrBuilder *b = &r->b;
    IrNode copy = *node;
    IrValue *inputs = rewrite_copy_inputs(b, node);
    if (!inputs)
        return IR_NONE;
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = r->values[node->inputs[i]];
    if (node->op == IR_BITCAST)
        inputs[0] = ir_cast(b, inputs[0], r->old[node->inputs[0]]->type.dtype);
    else if (node->input_count && is_other_float(node->type.dtype))
        copy.type.dtype = DTYPE_F32;
    if (node->op == IR_CAST && ir_dtype(b, inputs[0]) == copy.type.dtype)
        return inputs[0];
    return widened(b, rewrite_with_inputs(b, &copy, inputs));
}

bool quantize_widen(IrGraph *graph, Error *error)
{
    Rebuild r;
    if (!rebuild_start(&r, graph, error))
        return false;
    for (IrValue v = 0; v < r.old_count; v++) {
        r.b.origins = r.old[v]->origins;
        r.values[v] = widen_node(&r, v);
    }
    for (int i = 0; i < graph->outputs.count; i++) {
        IrValue old = graph->outputs.items[i].value;
        r.b.origins = r.old[old]->origins;
        r.values[old] = ir_cast(&r.b, r.values[old], r.old[old]->type.dtype);
    }
    return rebuild_finish(&r);
}
