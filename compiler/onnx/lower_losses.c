/* The losses of a classifier. */
#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"

/* `x` holds log probabilities as [N, classes, ...]. An ignored sample looks class 0 up, and then
 * counts for nothing. */
static IrValue likelihood_loss(IrBuilder *b, const OnnxNode *node, IrValue x)
{
    enum { MEAN, SUM, NONE };
    int reduction =
        onnx_choice(b, node, "reduction", (const char *[]){"mean", "sum", "none", NULL});
    if (!onnx_check_rank(b, node, 0, 2, MAX_RANK))
        return IR_NONE;
    Shape samples = ir_shape(b, x);
    memmove(samples.dims + 1, samples.dims + 2, (size_t)(--samples.rank - 1) * sizeof(int64_t));
    if (!onnx_check_shape(b, node, 1, samples) ||
        !onnx_check_shape(b, node, 2, SHAPE(ir_dim(b, x, 1))))
        return IR_NONE;
    IrValue classes = ir_cast(b, node->inputs[1], DTYPE_I64), counts = IR_NONE;
    if (onnx_has(node, "ignore_index")) {
        Scalar ignored = scalar_from_int(DTYPE_I64, onnx_int(b, node, "ignore_index", 0));
        counts = ir_binary(b, IR_NE, classes, ir_scalar(b, ignored));
        classes = onnx_keep_where(b, counts, classes, 0);
    }
    classes = onnx_forbid_negative(b, classes);
    IrValue chosen = ir_gather(b, x, onnx_replace_axes(b, classes, 1, 0, SHAPE(1)), 1);
    IrValue loss = ir_unary(b, IR_NEG, ir_reshape(b, chosen, samples));
    IrValue weights = onnx_filled(b, ir_dtype(b, x), samples, 1);
    if (onnx_input(node, 2) != IR_NONE) {
        weights = ir_widen(b, onnx_take(b, node->inputs[2], classes, 0));
        loss = ir_binary(b, IR_MUL, loss, weights);
    }
    if (counts != IR_NONE) {
        weights = onnx_keep_where(b, counts, weights, 0);
        loss = onnx_keep_where(b, counts, loss, 0);
    }
    if (reduction == NONE)
        return loss;
    uint32_t all = onnx_axis_range(0, samples.rank);
    loss = ir_reduce(b, IR_ADD, loss, all);
    if (reduction == MEAN)
        loss = ir_binary(b, IR_DIV, loss, ir_reduce(b, IR_ADD, weights, all));
    return onnx_drop_axes(b, loss, all);
}

static IrValue lower_likelihood(IrBuilder *b, const OnnxNode *node)
{
    return likelihood_loss(b, node, node->inputs[0]);
}

static IrValue lower_cross_entropy(IrBuilder *b, const OnnxNode *node)
{
    DType dtype = ir_dtype(b, node->inputs[0]);
    onnx_check_rank(b, node, 0, 2, MAX_RANK);
    IrValue logarithms = onnx_log_softmax(b, ir_widen(b, node->inputs[0]), 1u << 1);
    if (onnx_wants_output(node, 1))
        node->outputs[1] = ir_cast(b, logarithms, dtype);
    return ir_cast(b, likelihood_loss(b, node, logarithms), dtype);
}

static const OnnxOperator operators[] = {
    {"NegativeLogLikelihoodLoss", lower_likelihood, 2, 3, "ignore_index reduction",
     .is_wide = true},
    {"SoftmaxCrossEntropyLoss", lower_cross_entropy, 2, 3, "ignore_index reduction",
     .extra_outputs = 1},
};
const OnnxOperatorGroup onnx_losses = {"Losses", operators, COUNT_OF(operators)};
