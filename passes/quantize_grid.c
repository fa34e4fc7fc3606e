#include "passes/quantize_grid.h"

#include <math.h>
#include <stdlib.h>

#include "ir/interpreter.h"
#include "passes/quantize.h"
#include "passes/smoothing.h"

/* How far beyond the samples other inputs may go unclipped, where the format has bits to spare. */
enum { FLOAT_HEADROOM = 2, INT16_HEADROOM = 4, SUM_HEADROOM = 4 };

/* Without calibration an 8-bit float holds an activation unscaled. */
bool grid_add_source(GridNeeds *needs, const IrNode *node, Precision precision,
                     const PassContext *context, Error *error)
{
    if (dtype_is_float(precision_info[precision].elements) && !pass_is_calibrated(context))
        return true;
    if (!(needs->range = ranges_require(context->ranges, node, error)))
        return false;
    needs->source_count++;
    needs->low = fmin(needs->low, needs->range->low);
    needs->high = fmax(needs->high, needs->range->high);
    return true;
}

bool grid_add_reader(GridNeeds *needs, const IrGraph *graph, const IrNode *product, int operand,
                     Arena *arena, Error *error)
{
    IrValue other = product->inputs[1 - operand];
    const Shape *shape = &ir_graph_node(graph, product->inputs[operand])->type.shape;
    bool has_weights = ir_graph_node(graph, other)->is_constant;
    needs->meets_activation |= !has_weights;
    needs->mixes_channels |= !has_weights || operand || product->op != IR_MATMUL ||
                             ir_graph_node(graph, other)->is_absent || !needs->range ||
                             needs->range->channel_count != shape->dims[shape->rank - 1];
    return ARRAY_PUSH(arena, &needs->weights, other) || error_no_memory(error);
}

/* That of a tensor which was always zero is as if it had reached 1. */
static double step_for(double span, double steps)
{
    return (float)(span > 0 ? fmax(span / steps, 0x1p-100) : 1 / steps);
}

bool grid_choose(GridNeeds *needs, const IrGraph *graph, Precision precision,
                 const PassContext *context, Arena *arena, Error *error)
{
    if (precision == PRECISION_INT8 && context->precision.outliers == OUTLIERS_SMOOTH &&
        !needs->mixes_channels && needs->source_count == 1 && needs->weights.count) {
        Smoothing found;
        if (!smoothing_find(&found, needs->range, graph, needs->weights.items, needs->weights.count,
                            arena, error))
            return false;
        needs->low = found.low, needs->high = found.high;
        needs->grid = (Grid){.channel_count = needs->range->channel_count, found.factors};
    }
    Grid *grid = &needs->grid;
    grid->dtype = precision_info[precision].elements;
    double peak = fmax(-needs->low, needs->high), top = quantize_largest(grid->dtype);
    if (dtype_is_float(grid->dtype)) {
        grid->step = needs->source_count ? step_for(FLOAT_HEADROOM * peak, top) : 1;
    } else if (precision == PRECISION_INT16) {
        grid->step = step_for(INT16_HEADROOM * peak, top);
    } else if (needs->low < 0 && (needs->meets_activation || needs->is_cramped)) {
        grid->step = step_for(peak, top);
    } else {
        grid->dtype = DTYPE_U8;
        grid->step = step_for(needs->high - needs->low, UINT8_MAX);
        grid->zero = (int64_t)fmin(nearbyint(-needs->low / grid->step), UINT8_MAX);
    }
    grid->step = (float)(grid->step * fmax(needs->growth, 1));
    return true;
}

double grid_sum_limit(const PassContext *context)
{
    return ldexp(0.5, context->target ? (int)context->target->arithmetic.sum_bits : 32);
}

bool grid_may_overflow(const IrGraph *graph, const IrNode *product, Precision precision,
                       const PassContext *context)
{
    const Shape *shape = &ir_graph_node(graph, product->inputs[1])->type.shape;
    double terms = 1;
    for (int d = 0; d < shape->rank; d++)
        terms *= quantize_summed_axes(product, 1) >> d & 1 ? (double)shape->dims[d] : 1;
    return precision == PRECISION_INT16 ||
           (precision == PRECISION_INT8 &&
            terms * UINT8_MAX * -INT8_MIN >= grid_sum_limit(context));
}

static double peak_of_weights(const IrGraph *graph, IrValue weights, Error *error)
{
    int64_t count = shape_elements(&ir_graph_node(graph, weights)->type.shape);
    float *data = calloc((size_t)count, sizeof *data), peak = 0;
    if (!data)
        return error_no_memory(error), 0;
    bool ok = ir_evaluate_constant(graph, weights, data, error);
    for (int64_t i = 0; ok && i < count; i++)
        peak = fabsf(data[i]) > peak ? fabsf(data[i]) : peak;
    free(data);
    return peak;
}

bool grid_share_room(GridNeeds *needs, const IrGraph *graph, const IrNode *product, int operand,
                     Precision precision, const PassContext *context, Error *error)
{
    const IrNode *other = ir_graph_node(graph, product->inputs[1 - operand]);
    needs->is_cramped = true;
    if (!other->is_constant || other->is_absent || !pass_is_calibrated(context))
        return true;
    double top = quantize_largest(precision_info[precision].elements);
    double span =
        fmax(-needs->low, needs->high) * (precision == PRECISION_INT16 ? INT16_HEADROOM : 1);
    double steps = step_for(span, top) *
                   step_for(peak_of_weights(graph, product->inputs[1 - operand], error), top);
    needs->growth = fmax(needs->growth, sqrt(grid_least_sum_step(product, context, error) / steps));
    return !error_failed(error) || ir_blame_node(product, error);
}

double grid_least_sum_step(const IrNode *product, const PassContext *context, Error *error)
{
    const ValueRange *sums = ranges_require(context->ranges, product, error);

    return sums ? SUM_HEADROOM * (double)range_peak(sums) / grid_sum_limit(context) : 0;
}

bool grid_make_room_for_sums(Grid *x, Grid *y, const IrNode *product, const PassContext *context,
                             Error *error)
{
    double growth = sqrt(grid_least_sum_step(product, context, error) / (x->step * y->step));
    double steps[] = {x->step * fmax(growth, 1), y->step * fmax(growth, 1)};
    x->step = (float)steps[0], y->step = (float)steps[1];
    return !error_failed(error) || ir_blame_node(product, error);
}
