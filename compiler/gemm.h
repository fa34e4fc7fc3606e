/* A bare matrix product that stands in for a model: c[m,n] = a[m,k] b[k,n], with both operands as
 * inputs. */
#ifndef KILN_COMPILER_GEMM_H
#define KILN_COMPILER_GEMM_H

#include "ir/graph.h"

typedef struct {
    int64_t m, n, k;
    DType operands;
} Gemm;

/* Fails on a size below 1, or a matrix that is too large. */
bool gemm_check(const Gemm *gemm, Error *error);
/* Floats of 16 bits give their own type, as ONNX's MatMul does, and the others that of the sums. */
IrGraph *gemm_graph(const Gemm *gemm, Error *error);

#endif
