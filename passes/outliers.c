#include "passes/outliers.h"

#include <math.h>

/* A smaller factor is not worth an operation on the input. */
enum { LEAST_FACTOR = 3, MOST_STEPS = 8 };

static int64_t depth_of(const IrBuilder *b, const IrNode *product)
{
    return ir_dim(b, product->inputs[0], product->type.shape.rank - 1);
}

static bool has_weights(const IrBuilder *b, const IrNode *product, const PassContext *context)
{
    const IrNode *weights = ir_node(b, product->inputs[1]);
    return weights->is_constant && !weights->is_absent &&
           context->precision.outliers != OUTLIERS_NONE;
}

/* The constant that multiplies a norm on the way to `x`, or IR_NONE. */
static IrValue find_gains(const IrBuilder *b, IrValue x)
{
    IrValue gains = IR_NONE;
    for (int step = 0; step < MOST_STEPS && !ir_match(b, x, IR_NORM); step++) {
        const IrNode *node = ir_node(b, x);
        int side = node->input_count == 2 && ir_is_constant(b, node->inputs[0]);
        bool is_affine =
            (node->op == IR_ADD || node->op == IR_MUL) && ir_is_constant(b, node->inputs[!side]);
        if (!is_affine && node->op != IR_CAST &&
            !(ir_has_trait(node, IR_VIEW) && ranges_keeps_channels(b->graph, node)))
            return IR_NONE;
        gains = node->op == IR_MUL ? node->inputs[!side] : gains;
        x = node->inputs[side];
    }
    return ir_match(b, x, IR_NORM) ? gains : IR_NONE;
}

static bool read_gains(IrBuilder *b, IrValue x, int64_t count, float *sizes)
{
    IrValue gains = find_gains(b, x);
    if (gains == IR_NONE || ir_node(b, gains)->is_absent || ir_elements(b, gains) != count ||
        ir_dim(b, gains, ir_rank(b, gains) - 1) != count)
        return false;
    const void *data = ir_constant_data(b, ir_unary(b, IR_ABS, ir_cast(b, gains, DTYPE_F32)));
    return data && memcpy(sizes, data, (size_t)count * sizeof *sizes);
}

/* A channel's factor is the root of how far its spread exceeds the mean of those (Lin et al.,
 * "AWQ"). A large gain usually meets a large channel, so that counts in full. */
IrValue outliers_find_factors(IrBuilder *b, const IrNode *product, const PassContext *context)
{
    int64_t count = depth_of(b, product);
    const ValueRange *range = ranges_of_channels(context->ranges, b->graph, product->inputs[0]);
    bool is_measured = range && range->channel_count == count;
    float *factors =
        has_weights(b, product, context) ? ARENA_NEW(&b->graph->arena, float, count) : NULL;
    if (!factors || !(is_measured || read_gains(b, product->inputs[0], count, factors)))
        return IR_NONE;
    double sum = 0, largest = 0;
    for (int64_t c = 0; c < count; c++) {
        if (is_measured)
            factors[c] = (float)range_channel_deviation(range, c);
        sum += factors[c];
    }
    for (int64_t c = 0; c < count; c++) {
        double excess = fmax(factors[c] * (double)count / sum, 1);
        largest = fmax(largest, factors[c] = (float)(is_measured ? sqrt(excess) : excess));
    }
    return largest >= LEAST_FACTOR ? ir_borrowed_constant(b, DTYPE_F32, SHAPE(count), factors)
                                   : IR_NONE;
}

IrValue outliers_find_mean(IrBuilder *b, const IrNode *product, const ValueRange *range,
                           const PassContext *context)
{
    int64_t count = depth_of(b, product);
    if (!range || range->channel_count != count || !has_weights(b, product, context))
        return IR_NONE;
    double steady = 0, all = 0;
    for (int64_t c = 0; c < count; c++) {
        steady += (double)range->channels[CHANNEL_MEANS][c] * range->channels[CHANNEL_MEANS][c];
        all += (double)range->channels[CHANNEL_RMS][c] * range->channels[CHANNEL_RMS][c];
    }
    return product->op == IR_CONV || 2 * steady > all
               ? ir_constant(b, DTYPE_F32, SHAPE(1, count), range->channels[CHANNEL_MEANS])
               : IR_NONE;
}
