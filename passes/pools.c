/* Pools: gives a pool less to do, where an estimate says that it pays.
 *
 * A sum over windows commutes with a pointwise conv, so it goes after one that has fewer outputs
 * than inputs. And a window along several axes is folded along its last axis first, so that an
 * element costs the sum of its sides, not their product. Both change the rounding of sums. */
#include "passes/estimate.h"
#include "passes/pass.h"
#include "passes/rewrite.h"

/* Of the cycles. Estimates are rough, and splitting a pool adds a tensor. */
static const double least_gain = 0.2;

static const Target *target_of(const Rewriter *rewriter)
{
    return ((const PassContext *)rewrite_context(rewriter))->target;
}

static const IrNode *match_own(const IrBuilder *b, IrValue x, IrOp op, const Rewriter *rewriter)
{
    return rewrite_is_shared(rewriter, x) ? NULL : ir_match(b, x, op);
}

/* The window whose places, and nothing else, a reduction folds. */
static const IrNode *folded_window(const IrBuilder *b, const IrNode *reduce,
                                   const Rewriter *rewriter)
{
    const IrNode *window = match_own(b, reduce->inputs[0], IR_WINDOW, rewriter);
    if (!window || reduce->is_constant || !shape_elements(&window->type.shape))
        return NULL;
    uint32_t all = (1u << window->type.shape.rank) - 1;
    uint32_t places = all & ~((1u << ir_rank(b, window->inputs[0])) - 1);
    return ir_axis_mask(reduce->attributes[IR_REDUCE_AXES]) == places ? window : NULL;
}

static double pool_cycles(const Target *target, DType dtype, double inputs, double results,
                          double places)
{
    Work work = {.lane_operations = results * places};
    estimate_add_tensor(&work, target, inputs * (double)dtype_size(dtype));
    estimate_add_tensor(&work, target, results * (double)dtype_size(dtype));
    return estimate_cycles(target, &work);
}

/* Folds the windows along `count` of a window's axes, from `first` on, and drops their places. */
static IrValue fold_axes(IrBuilder *b, IrValue x, IrOp op, const IrNode *window, int first,
                         int count)
{
    IrNode part = *window;
    for (int a = IR_WINDOW_AXES; a <= IR_WINDOW_DILATIONS; a++)
        part.attributes[a] = (IrInts){count, window->attributes[a].items + first};
    int rank = ir_rank(b, x);
    x = ir_reduce(b, op, rewrite_with_inputs(b, &part, &x), ((1u << count) - 1) << rank);
    Shape shape = ir_shape(b, x);
    shape.rank = rank;
    return ir_reshape(b, x, shape);
}

static IrValue separate_axes(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    const IrNode *window = folded_window(b, node, rewriter);
    int last = window ? window->attributes[IR_WINDOW_AXES].count - 1 : 0;
    if (last < 1)
        return IR_NONE;
    IrValue x = window->inputs[0];
    int axis = (int)window->attributes[IR_WINDOW_AXES].items[last];
    double inputs = (double)ir_elements(b, x), results = (double)shape_elements(&node->type.shape);
    double places = (double)shape_elements(&window->type.shape) / results;
    double side = (double)window->attributes[IR_WINDOW_SIZES].items[last];
    double between = inputs / (double)ir_dim(b, x, axis) * (double)node->type.shape.dims[axis];
    const Target *target = target_of(rewriter);
    DType dtype = node->type.dtype;
    if (pool_cycles(target, dtype, inputs, between, side) +
            pool_cycles(target, dtype, between, results, places / side) >=
        pool_cycles(target, dtype, inputs, results, places) * (1 - least_gain))
        return IR_NONE;
    pass_remark(rewrite_context(rewriter), node, "folds its last axis before the others");
    IrOp op = (IrOp)node->attributes[IR_REDUCE_OP].items[0];
    x = fold_axes(b, fold_axes(b, x, op, window, last, 1), op, window, 0, last);
    return ir_reshape(b, x, node->type.shape);
}

/* scale(reshape(sum(window(pad(x))))), where the pad may be missing. */
typedef struct {
    const IrNode *scale, *sum, *window, *pad;
    IrValue x;
} Average;

static bool spares_channels(const IrBuilder *b, const Average *average)
{
    int last = ir_rank(b, average->x) - 1;
    const IrNode *pad = average->pad;
    Scalar fill;
    return ir_is_constant(b, average->scale->inputs[1]) &&
           ir_dim(b, average->scale->inputs[1], last) == 1 &&
           !(ir_axis_mask(average->window->attributes[IR_WINDOW_AXES]) >> last & 1) &&
           (!pad || (pad->type.shape.dims[last] == ir_dim(b, average->x, last) &&
                     ir_is_uniform(b, pad->inputs[1], &fill) && fill.bits == 0));
}

static bool match_average(const IrBuilder *b, IrValue x, const Rewriter *rewriter, Average *average)
{
    const IrNode *scale = match_own(b, x, IR_DIV, rewriter);
    scale = scale ? scale : match_own(b, x, IR_MUL, rewriter);
    const IrNode *reshape = scale ? match_own(b, scale->inputs[0], IR_RESHAPE, rewriter) : NULL;
    const IrNode *sum = reshape ? match_own(b, reshape->inputs[0], IR_REDUCE, rewriter) : NULL;
    const IrNode *window = sum ? folded_window(b, sum, rewriter) : NULL;
    if (!window || sum->attributes[IR_REDUCE_OP].items[0] != IR_ADD)
        return false;
    const IrNode *pad = ir_match(b, window->inputs[0], IR_PAD);
    *average = (Average){scale, sum, window, pad, (pad ? pad : window)->inputs[0]};
    Shape pooled = sum->type.shape;
    pooled.rank = ir_rank(b, average->x);
    return shape_equal(&pooled, &reshape->type.shape) && shape_equal(&pooled, &scale->type.shape) &&
           spares_channels(b, average);
}

static bool is_pointwise(const IrBuilder *b, const IrNode *conv)
{
    IrWindow window = rewrite_conv_window(b, conv);
    bool is = true;
    for (int i = 0; i < window.rank; i++)
        is &=
            window.sizes[i] == 1 && window.strides[i] == 1 && !window.before[i] && !window.after[i];
    return is;
}

/* The pool must keep the number of positions, so that the conv's own work stays the same. */
static IrValue convolve_first(IrBuilder *b, const IrNode *conv, const Rewriter *rewriter)
{
    Average average;
    if (ir_dtype(b, conv->inputs[0]) != conv->type.dtype || !dtype_is_float(conv->type.dtype) ||
        !shape_elements(&conv->type.shape) || !is_pointwise(b, conv) ||
        !match_average(b, conv->inputs[0], rewriter, &average) ||
        ir_elements(b, average.x) != ir_elements(b, conv->inputs[0]))
        return IR_NONE;
    const Target *target = target_of(rewriter);
    double places = (double)shape_elements(&average.window->type.shape) /
                    (double)shape_elements(&average.sum->type.shape);
    double inputs = (double)ir_elements(b, average.x);
    double outputs = (double)shape_elements(&conv->type.shape);
    if (pool_cycles(target, conv->type.dtype, outputs, outputs, places) >=
        pool_cycles(target, conv->type.dtype, inputs, inputs, places) * (1 - least_gain))
        return IR_NONE;
    pass_remark(rewrite_context(rewriter), average.sum,
                "goes after the conv that reads it, which has fewer channels");
    IrValue x = rewrite_with_inputs(b, conv, (IrValue[]){average.x, conv->inputs[1]});
    b->origins = average.sum->origins;
    if (average.pad)
        x = rewrite_with_inputs(b, average.pad, (IrValue[]){x, average.pad->inputs[1]});
    x = fold_axes(b, x, IR_ADD, average.window, 0,
                  average.window->attributes[IR_WINDOW_AXES].count);
    return ir_binary(b, average.scale->op, x, average.scale->inputs[1]);
}

bool pass_pools(IrModule *module, const PassContext *context, Error *error)
{
    static const Rule rules[] = {{IR_CONV, convolve_first}, {IR_REDUCE, separate_axes}};
    const IrGraph *graph = module->graph;
    bool has_window = false, ok = true;
    for (IrValue v = 0; v < graph->nodes.count; v++)
        has_window |= ir_graph_node(graph, v)->op == IR_WINDOW;
    for (int i = 0; i < COUNT_OF(rules) && ok && has_window && estimate_knows(context->target); i++)
        ok = rewrite_graph(module->graph, /* one at a time, or the second would hide the first */
                           &(RuleSet){&rules[i], 1, .max_rounds = 3, .context = context}, error);
    return ok;
}
