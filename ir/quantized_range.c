/* Both directions are a chain of views, casts and arithmetic with constants, which is followed
 * towards the inputs for one channel at a time. */
#include "ir/quantized_range.h"

enum { MOST_STEPS = 16 };

/* Where a walk began, the value is scale * `value` + offset. */
typedef struct {
    IrValue value;
    int64_t channel;
    double scale, offset;
    bool varies;        /* from one channel to another */
    bool lost_channels; /* a view has moved the last axis */
    bool is_scaled;
} Walk;

static int64_t channel_count(const IrBuilder *b, IrValue x)
{
    return ir_dim(b, x, ir_rank(b, x) - 1);
}

static bool is_quantization(const IrBuilder *b, const IrNode *node)
{
    DType dtype = node->type.dtype;
    bool is_narrow = dtype_is_integer(dtype) ? dtype_bits(dtype) <= 16 : dtype_is_storage(dtype);
    if (!is_narrow || node->is_constant || (node->op != IR_CAST && node->op != IR_SATURATE))
        return false;
    const IrNode *x = ir_node(b, node->inputs[0]);
    return node->op == IR_SATURATE || dtype_is_float(dtype) ||
           (x->op == IR_ADD ? ir_node(b, x->inputs[0]) : x)->op == IR_ROUND;
}

static bool rearranges(const IrNode *node)
{
    return node->op == IR_RESHAPE || node->op == IR_TRANSPOSE;
}

static bool read_constant(IrBuilder *b, IrValue x, Walk *walk, double *number)
{
    bool varies = ir_elements(b, x) != 1;
    if (!ir_is_constant(b, x) || ir_node(b, x)->is_absent ||
        (varies && (walk->lost_channels || ir_elements(b, x) != channel_count(b, x) ||
                    ir_elements(b, x) <= walk->channel)))
        return false;
    const void *data = ir_constant_data(b, x);
    if (data)
        *number = scalar_load_double(ir_dtype(b, x), data, varies ? walk->channel : 0);
    walk->varies |= varies;
    return data != NULL;
}

static bool step_back(IrBuilder *b, Walk *walk)
{
    const IrNode *node = ir_node(b, walk->value);
    int last = node->type.shape.rank - 1;
    double number;
    if (rearranges(node)) {
        walk->lost_channels |=
            channel_count(b, node->inputs[0]) != channel_count(b, walk->value) ||
            (node->op == IR_TRANSPOSE && node->attributes[0].items[last] != last);
    } else if ((node->op == IR_MUL || node->op == IR_DIV) &&
               read_constant(b, node->inputs[1], walk, &number) && number != 0) {
        walk->scale *= node->op == IR_MUL ? number : 1 / number;
        walk->is_scaled = true;
    } else if ((node->op == IR_ADD || node->op == IR_SUB) &&
               read_constant(b, node->inputs[1], walk, &number)) {
        walk->offset += walk->scale * (node->op == IR_ADD ? number : -number);
    } else if (node->op != IR_CAST && node->op != IR_ROUND) {
        return false;
    }
    walk->value = node->inputs[0];
    return true;
}

static bool walk_to_quantization(IrBuilder *b, Walk *walk)
{
    for (int steps = 0; !is_quantization(b, ir_node(b, walk->value)); steps++) {
        if (steps == MOST_STEPS || !step_back(b, walk))
            return false;
    }
    return walk->scale > 0;
}

/* From a quantization to the real numbers that it scales. */
static bool walk_to_reals(IrBuilder *b, IrValue q, Walk *walk)
{
    walk->value = ir_node(b, q)->inputs[0];
    for (int steps = 0; !walk->is_scaled; steps++) {
        if (steps == MOST_STEPS || !step_back(b, walk))
            return false;
    }
    return walk->scale > 0;
}

static IrValue skip_views(const IrBuilder *b, IrValue x)
{
    while (rearranges(ir_node(b, x)))
        x = ir_node(b, x)->inputs[0];
    return x;
}

const IrValue *ir_find_quantizers(IrBuilder *b)
{
    int count = b->graph->nodes.count;
    IrValue *quantizers = ARENA_NEW(&b->graph->arena, IrValue, count);
    if (!quantizers)
        error_no_memory(b->error);
    for (IrValue v = 0; quantizers && v < count; v++) {
        Walk walk = {.scale = 1};
        quantizers[v] = IR_NONE;
        if (is_quantization(b, ir_node(b, v)) && walk_to_reals(b, v, &walk))
            quantizers[walk.value] = v;
        if (walk.is_scaled && !walk.varies && walk.scale > 0)
            quantizers[skip_views(b, walk.value)] = v;
    }
    return quantizers;
}

static IrRange make_range(DType dtype, double step, double offset)
{
    return (IrRange){step * scalar_to_double(scalar_lowest(dtype)) + offset,
                     step * scalar_to_double(scalar_highest(dtype)) + offset, step};
}

static bool find_range(IrBuilder *b, IrValue value, const IrValue *quantizers, int64_t channel,
                       IrRange *range, bool *varies)
{
    Walk walk = {value, channel, 1};
    if (walk_to_quantization(b, &walk)) {
        *range = make_range(ir_dtype(b, walk.value), walk.scale, walk.offset);
        *varies = walk.varies;
        return true;
    }
    IrValue q = quantizers[value] == IR_NONE ? quantizers[skip_views(b, value)] : quantizers[value];
    walk = (Walk){.channel = channel, .scale = 1};
    if (q == IR_NONE || !walk_to_reals(b, q, &walk) || (walk.varies && walk.value != value))
        return false;
    *range = make_range(ir_dtype(b, q), 1 / walk.scale, -walk.offset / walk.scale);
    *varies = walk.varies;
    return true;
}

IrRanges ir_quantized_ranges(IrBuilder *b, IrValue value, const IrValue *quantizers)
{
    IrRange first;
    bool varies;
    if (!find_range(b, value, quantizers, 0, &first, &varies))
        return (IrRanges){0};
    int64_t count = varies ? channel_count(b, value) : 1;
    IrRange *ranges = ARENA_NEW(&b->graph->arena, IrRange, count);
    bool ok = ranges || error_no_memory(b->error);
    for (int64_t c = 0; c < count && ok; c++)
        ok = find_range(b, value, quantizers, c, &ranges[c], &varies);
    return (IrRanges){ok ? count : 0, ranges};
}

/* A float of a byte is clamped before it is cast. */
bool ir_find_unclipped(IrBuilder *b, IrValue value, IrUnclipped *found)
{
    Walk walk = {value, .scale = 1};
    if (!walk_to_quantization(b, &walk))
        return false;
    IrRange range = make_range(ir_dtype(b, walk.value), 1, 0);
    *found = (IrUnclipped){ir_node(b, walk.value)->inputs[0], range.low, range.high};
    const IrNode *x = ir_node(b, found->value);
    for (int ends = 0; ends < 2 && (x->op == IR_MIN || x->op == IR_MAX); ends++)
        x = ir_node(b, found->value = x->inputs[0]);
    Scalar zero;
    if (x->op == IR_ADD && ir_is_uniform(b, x->inputs[1], &zero))
        found->zero = scalar_to_double(zero);
    return true;
}
