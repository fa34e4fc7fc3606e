/* Quantize: gives products operands of few bits and their scales. */
#include "passes/quantize.h"

#include <float.h>

#include "passes/rewrite.h"

bool quantize_is_for_weights(const Target *target, Precision precision)
{
    const PrecisionInfo *info = &precision_info[precision];
    return info->kind == PRECISION_SCALED && dtype_is_float(info->elements) && target &&
           target_has_matrix_unit(target) && !target_matrix_format(target, info->elements);
}

bool quantize_is_candidate(const IrGraph *graph, const IrNode *node)
{
    return precision_is_candidate(graph, node) && node->input_count == 2 &&
           ir_graph_node(graph, node->inputs[0])->type.dtype ==
               ir_graph_node(graph, node->inputs[1])->type.dtype &&
           shape_elements(&ir_graph_node(graph, node->inputs[0])->type.shape) &&
           shape_elements(&ir_graph_node(graph, node->inputs[1])->type.shape);
}

uint32_t quantize_summed_axes(const IrNode *product, int operand)
{
    uint32_t last = 1u << (product->type.shape.rank - 1);
    if (product->op == IR_CONV)
        return operand ? last - 1 : 2 * last - 1;
    return last >> operand;
}

IrValue quantize_peaks(IrBuilder *b, IrValue x, uint32_t axes)
{
    return ir_reduce(b, IR_MAX, ir_unary(b, IR_ABS, x), axes);
}

IrValue quantize_symmetric_scale(IrBuilder *b, IrValue x, uint32_t axes, DType dtype)
{
    IrValue scale =
        ir_binary_number(b, IR_MUL, quantize_peaks(b, x, axes), 1 / quantize_largest(dtype));
    IrValue is_tiny = ir_binary_number(b, IR_LT, scale, FLT_MIN);
    return ir_select(b, is_tiny, ir_number(b, DTYPE_F32, 1), scale);
}

static bool has_narrow_product(const IrGraph *graph, const PassContext *context)
{
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        if (quantize_is_candidate(graph, node) &&
            ir_graph_node(graph, node->inputs[0])->type.dtype != DTYPE_F32 &&
            precision_info[precision_of_node(&context->precision, node)].kind == PRECISION_SCALED)
            return true;
    }
    return false;
}

static void note_idle_options(IrBuilder *b, const PrecisionRequest *request)
{
    bool has_candidate = false, has_scales = false;
    for (IrValue v = 0; v < b->graph->nodes.count; v++)
        has_candidate |= quantize_is_candidate(b->graph, ir_node(b, v));
    for (Precision p = 0; p < PRECISION_COUNT; p++)
        has_scales |= precision_info[p].kind != PRECISION_ROUNDED && precision_mentions(request, p);
    if (has_scales && !has_candidate)
        ir_note(b, "--precision quantizes nothing, since the model has no product of two floats "
                   "of up to 32 bits");
    if (request->outliers != OUTLIERS_SMOOTH && !has_scales)
        ir_note(b, "--outliers does nothing without a --precision such as int8");
    if (request->group_size && request->group_size != PRECISION_DEFAULT_GROUP &&
        !precision_mentions(request, PRECISION_W8) && !precision_mentions(request, PRECISION_W4))
        ir_note(b, "--group-size does nothing without --precision w8 or w4");
}

bool pass_quantize(IrModule *module, const PassContext *context, Error *error)
{
    IrGraph *graph = module->graph;
    const PrecisionRequest *request = &context->precision;
    note_idle_options(&(IrBuilder){graph, error}, request);
    if (!precision_is_lowered(request) || error_failed(error))
        return !error_failed(error);
    bool ok = rewrite_drop_dead(graph, true, error) &&
              (!has_narrow_product(graph, context) || quantize_widen(graph, error));
    bool has_blocks = false;
    for (Precision p = 0; p < PRECISION_COUNT && ok; p++) {
        if (!precision_mentions(request, p) || precision_info[p].kind == PRECISION_ROUNDED)
            continue;
        if (precision_info[p].kind == PRECISION_BLOCKED ||
            quantize_is_for_weights(context->target, p))
            has_blocks = true;
        else
            ok = quantize_scaled(graph, p, context, error);
    }
    return ok && (!has_blocks || quantize_blocked(graph, context, error));
}
