/* Matrix products. Operands keep their type, and the sum is cast back when all has been added. */
#include <math.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/einsum.h"

static IrValue lower_matmul(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    if (!onnx_check_rank(b, node, 0, 1, MAX_RANK) || !onnx_check_rank(b, node, 1, 1, MAX_RANK))
        return IR_NONE;
    return ir_cast(b, onnx_matmul(b, x, node->inputs[1]), ir_dtype(b, x));
}

static IrValue gemm_operand(IrBuilder *b, const OnnxNode *node, int index, const char *transposed)
{
    IrValue x = node->inputs[index];
    onnx_check_rank(b, node, index, 2, 2);
    return onnx_flag(b, node, transposed, false) ? ir_move_axis(b, x, 0, 1) : x;
}

static IrValue lower_gemm(IrBuilder *b, const OnnxNode *node)
{
    double alpha = onnx_real(b, node, "alpha", 1), beta = onnx_real(b, node, "beta", 1);
    IrValue x = gemm_operand(b, node, 0, "transA"), bias = onnx_input(node, 2);
    IrValue sum = ir_matmul(b, x, gemm_operand(b, node, 1, "transB"));
    if (alpha != trunc(alpha) || beta != trunc(beta))
        sum = onnx_to_real(b, sum);
    sum = onnx_scale(b, sum, alpha);
    if (bias != IR_NONE && beta != 0)
        sum = onnx_apply(b, IR_ADD, sum, onnx_scale(b, ir_cast(b, bias, ir_dtype(b, sum)), beta));
    return ir_cast(b, sum, ir_dtype(b, x));
}

static const OnnxOperator operators[] = {
    {"Einsum", onnx_lower_einsum, 1, ONNX_MANY, "equation!",
     .note = "Inputs are multiplied from left to right."},
    {"Gemm", lower_gemm, 2, 3, "alpha beta broadcast transA transB",
     .note = "The third input always broadcasts."},
    {"MatMul", lower_matmul, 2, 2},
};
const OnnxOperatorGroup onnx_products = {"Matrix products", operators, COUNT_OF(operators)};
