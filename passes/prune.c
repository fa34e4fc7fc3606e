/* Prune: keeps the two largest of each four weights along a product's sum, and zeroes the others.
 * For a conv those are four input channels. Of equal magnitudes the first are kept.
 * Quantized weights are left alone: a stored 0 need not stand for 0, and the sums that correct for
 * zero points have been made already. */
#include <math.h>

#include "ir/interpreter.h"
#include "passes/pass.h"
#include "passes/rewrite.h"
#include "support/factors.h"

static void prune_group(double *magnitudes, char *first, int64_t stride_bytes, int64_t size)
{
    for (int i = 0; i < SPARSE_GROUP; i++) {
        int larger = 0;
        for (int j = 0; j < SPARSE_GROUP; j++)
            larger += magnitudes[j] > magnitudes[i] || (magnitudes[j] == magnitudes[i] && j < i);
        if (larger >= SPARSE_KEPT)
            memset(first + i * stride_bytes, 0, (size_t)size);
    }
}

/* The groups' members lie `inner` elements apart. */
static void prune_elements(Tensor weights, int64_t inner)
{
    int64_t size = dtype_size(weights.dtype), count = shape_elements(&weights.shape);
    for (int64_t group = 0; group < count / SPARSE_GROUP; group++) {
        char *first =
            (char *)weights.data + (group / inner * SPARSE_GROUP * inner + group % inner) * size;
        double magnitudes[SPARSE_GROUP];
        for (int i = 0; i < SPARSE_GROUP; i++)
            magnitudes[i] = fabs(scalar_load_double(weights.dtype, first, i * inner));
        prune_group(magnitudes, first, inner * size, size);
    }
}

/* Weights that are small, or that keep-weights has not seen, are still a recipe. */
static bool is_dequantized(const IrBuilder *b, const IrNode *node, int *steps)
{
    bool is = dtype_is_narrow(node->type.dtype);
    for (int i = 0; i < node->input_count && !is && --*steps >= 0; i++)
        is = is_dequantized(b, ir_node(b, node->inputs[i]), steps);
    return is;
}

static IrValue prune(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    int operand = ir_is_constant(b, node->inputs[1]), last = node->type.shape.rank - 1;
    const IrNode *weights = ir_node(b, node->inputs[operand]);
    DType dtype = weights->type.dtype;
    if (node->is_constant || !weights->is_constant || weights->is_absent ||
        (!operand && node->op == IR_CONV))
        return IR_NONE;
    const char *obstacle = NULL;
    if (node->input_count != 2 || !dtype_is_float(dtype) || dtype_is_storage(dtype) ||
        is_dequantized(b, weights, &(int){PASS_MAX_KEPT_STEPS}))
        obstacle = "integers or quantized already";
    else if (weights->type.shape.dims[last - operand] % SPARSE_GROUP ||
             !ir_type_bytes(&weights->type))
        obstacle = "not summed in whole groups of four";
    if (obstacle) {
        pass_remark(rewrite_context(rewriter), node, "not pruned: its weights are %s", obstacle);
        ir_note(b, "weights that are %s are not pruned; --explain lists them", obstacle);
        return IR_NONE;
    }
    Tensor pruned = {dtype, weights->type.shape,
                     arena_alloc(&b->graph->arena, (size_t)ir_type_bytes(&weights->type), 1)};
    if (!pruned.data)
        return error_no_memory(b->error), IR_NONE;
    if (!ir_evaluate_constant(b->graph, node->inputs[operand], pruned.data, b->error))
        return IR_NONE;
    prune_elements(pruned, operand ? pruned.shape.dims[last] : 1);
    IrValue inputs[] = {node->inputs[0], node->inputs[1]};
    inputs[operand] = ir_borrowed_constant(b, dtype, pruned.shape, pruned.data);
    return rewrite_with_inputs(b, node, inputs);
}

bool pass_prune(IrModule *module, const PassContext *context, Error *error)
{
    static const Rule rules[] = {{IR_MATMUL, prune}, {IR_CONV, prune}};
    return !context->precision.prunes ||
           rewrite_once(module->graph, rules, COUNT_OF(rules), context, error);
}
