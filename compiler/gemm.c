#include "compiler/gemm.h"

#include "ir/builder.h"

bool gemm_check(const Gemm *gemm, Error *error)
{
    if (gemm->m < 1 || gemm->n < 1 || gemm->k < 1)
        return error_set(error, ERROR_INPUT, "a product's sizes are whole numbers from 1");
    return (gemm->m <= MAX_ELEMENTS / gemm->n && gemm->n <= MAX_ELEMENTS / gemm->k &&
            gemm->k <= MAX_ELEMENTS / gemm->m) ||
           error_set(error, ERROR_INPUT, "the product has a matrix of more than 2^40 elements");
}

IrGraph *gemm_graph(const Gemm *gemm, Error *error)
{
    IrBuilder b = {ir_graph_create(error), error};
    if (!b.graph)
        return NULL;
    IrValue left = ir_input(&b, "a", gemm->operands, SHAPE(gemm->m, gemm->k));
    IrValue right = ir_input(&b, "b", gemm->operands, SHAPE(gemm->k, gemm->n));
    ir_set_origin(&b, "gemm");
    IrValue sums = ir_matmul(&b, left, right);
    bool is_half = dtype_is_float(gemm->operands) && dtype_bits(gemm->operands) == 16;
    ir_output(&b, "c", is_half ? ir_cast(&b, sums, gemm->operands) : sums);
    if (!error_failed(error))
        return b.graph;
    ir_graph_destroy(b.graph);
    return NULL;
}
