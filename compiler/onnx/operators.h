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
    const char *name; /* after its domain and a dot, unless that is the default one */
    OnnxLowering *lower;
    int min_inputs, max_inputs;
    const char *attributes; /* of all opsets, between spaces; `!` follows one that is required */
    IrOp op;                /* for a lowering that serves several operators */
    /* f16 and bf16 operands arrive as f32, and the first output is cast to the type of the first
     * operand, so that a formula rounds once. */
    bool is_wide;
    int extra_outputs;   /* the most that may follow the first */
    const char *note;    /* for the reference page */
    bool takes_any;      /* operands may be sequences and optionals; see importer.h */
    bool may_omit;       /* any operand, though their number is open */
    bool is_nonstandard; /* ONNX Runtime's own, though it is in the default domain */
    /* Why the operator is refused. */
    const char *refusal;
    /* Though refused, its result has its operand's shape, or that of the attribute `shape`. */
    bool states_shape;
};

typedef struct {
    const char *title;
    const OnnxOperator *operators;
    int count;
} OnnxOperatorGroup;

extern const OnnxOperatorGroup onnx_control, onnx_sequences, onnx_selections, onnx_refusals;
extern const OnnxOperatorGroup onnx_attentions, onnx_runtime_attentions, onnx_runtime_layers,
    onnx_recurrences, onnx_sampling, onnx_regions, onnx_signals, onnx_losses, onnx_determinants,
    onnx_ngrams;
extern const OnnxOperatorGroup onnx_arithmetic, onnx_functions, onnx_activations, onnx_products,
    onnx_convolutions, onnx_pools, onnx_normalisations, onnx_reductions, onnx_shapes, onnx_slices,
    onnx_resizes, onnx_gathers, onnx_scatters, onnx_constants, onnx_casts;
extern const OnnxOperatorGroup onnx_quantization, onnx_quantized_products, onnx_qlinear,
    onnx_packed_weights, onnx_quantized_layers;

/* NULL if it has no row. */
const OnnxOperator *onnx_find_operator(const char *name);
const OnnxOperator *onnx_operator_of(const Onnx__Node *node);

/* Why a node whose operator has no row is refused, and what to do about it. */
const char *onnx_why_unknown(const Onnx__Node *node);

/* Checks a node against its operator's row, and fills in its outputs. */
bool onnx_lower_node(IrBuilder *b, const OnnxNode *node);

#endif
