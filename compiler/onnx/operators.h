/* The supported operators. Each is one row of the table at the end of a lower_*.c file; the checks
 * of a node's form and the reference page both come from those rows. */
#ifndef KILN_COMPILER_ONNX_OPERATORS_H
#define KILN_COMPILER_ONNX_OPERATORS_H

#include <limits.h>

#include "compiler/onnx/node.h"

enum { ONNX_NEWEST_OPSET = 27, ONNX_MANY = INT_MAX };

/* Returns the first output. */
typedef IrValue OnnxLowering(IrBuilder *b, const OnnxNode *node);

struct OnnxOperator {
    const char *name;
    OnnxLowering *lower;
    int min_inputs, max_inputs;
    const char *attributes; /* of all opsets, between spaces; `!` follows one that is required */
    IrOp op;                /* for a lowering that serves several operators */
    /* f16 and bf16 operands arrive as f32, and the first output is cast to the type of the first
     * operand, so that a formula rounds once. */
    bool is_wide;
    int extra_outputs; /* the most that may follow the first */
    const char *note;  /* for the reference page */
};

typedef struct {
    const char *title;
    const OnnxOperator *operators;
    int count;
} OnnxOperatorGroup;

extern const OnnxOperatorGroup onnx_arithmetic, onnx_functions, onnx_activations, onnx_products,
    onnx_convolutions, onnx_pools, onnx_normalisations, onnx_reductions, onnx_shapes, onnx_slices,
    onnx_resizes, onnx_gathers, onnx_scatters, onnx_constants, onnx_casts;
extern const OnnxOperatorGroup onnx_quantization, onnx_quantized_products, onnx_qlinear,
    onnx_packed_weights;

/* NULL if it is not supported. */
const OnnxOperator *onnx_find_operator(const char *name);

/* Checks a node against its operator's row, and fills in its outputs. */
bool onnx_lower_node(IrBuilder *b, const OnnxNode *node);

#endif
