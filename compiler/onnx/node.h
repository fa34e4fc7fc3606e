/* What the lowering of an operator sees: a node's operands and attributes.
 *
 * As with the builder, a failure is recorded there and gives a result that is safe to go on with:
 * zero, an empty list, or the fallback. Where ONNX only moved an attribute to an operand, or added
 * one, either form is taken at any opset. */
#ifndef KILN_COMPILER_ONNX_NODE_H
#define KILN_COMPILER_ONNX_NODE_H

#include "compiler/onnx/model.h"
#include "ir/builder.h"

typedef struct OnnxOperator OnnxOperator;
typedef struct OnnxScope OnnxScope;

typedef struct {
    OnnxModel *model;
    const Onnx__Node *proto;
    const OnnxOperator *op;
    int opset; /* for an operator of another domain than the default one, the newest */
    int input_count, output_count;
    IrValue *inputs;  /* IR_NONE where omitted; those that the operator requires are there */
    IrValue *outputs; /* the lowering fills in those that are wanted, after the first */
    OnnxScope *scope;
    int index;         /* among the nodes of the scope's body */
    int first_awaited; /* where its own start among the inputs that the model awaits */
} OnnxNode;

typedef struct {
    int count;
    const double *items;
} OnnxReals;

typedef struct {
    int count;
    char *const *items;
} OnnxStrings;

static inline bool onnx_failed(const IrBuilder *b)
{
    return error_failed(b->error);
}

/* Like ir_fail, for what is valid ONNX. */
IrValue onnx_unsupported(IrBuilder *b, const char *format, ...) PRINTF_LIKE(2);
/* Zeroed memory that lasts as long as the import. */
void *onnx_alloc(IrBuilder *b, const OnnxNode *node, int64_t count, size_t size);

IrValue onnx_input(const OnnxNode *node, int index); /* IR_NONE if it is omitted */
bool onnx_wants_output(const OnnxNode *node, int index);
void onnx_set_output(const OnnxNode *node, int index, IrValue x); /* if the node has so many */
bool onnx_check_rank(IrBuilder *b, const OnnxNode *node, int index, int lowest, int highest);
/* An omitted operand passes. */
bool onnx_check_shape(IrBuilder *b, const OnnxNode *node, int index, Shape expected);
/* For an operand that follows an optional one, or that only some attributes call for. */
IrValue onnx_required_input(IrBuilder *b, const OnnxNode *node, int index);
/* An operand of one element, at rank 0. It need not be constant. */
IrValue onnx_scalar_input(IrBuilder *b, const OnnxNode *node, int index);

/* Fails because an operand is not constant, and names the inputs that `--const` would have to bind.
 */
void onnx_fail_not_constant(IrBuilder *b, const OnnxNode *node, int index);
/* Operands that decide a shape, and so must be constant. An omitted one is an empty list. */
IrInts onnx_constant_ints(IrBuilder *b, const OnnxNode *node, int index);
OnnxReals onnx_constant_reals(IrBuilder *b, const OnnxNode *node, int index);
Scalar onnx_constant_scalar(IrBuilder *b, const OnnxNode *node, int index);

/* NULL if there is none of that name. */
const Onnx__Attribute *onnx_find_attribute(Onnx__Attribute *const *list, size_t count,
                                           const char *name);
const Onnx__Attribute *onnx_attribute_of(const Onnx__Node *node, const char *name);

bool onnx_has(const OnnxNode *node, const char *name);
int64_t onnx_int(IrBuilder *b, const OnnxNode *node, const char *name, int64_t fallback);
/* A positive attribute; 1 if it is absent. */
int64_t onnx_count(IrBuilder *b, const OnnxNode *node, const char *name);
bool onnx_flag(IrBuilder *b, const OnnxNode *node, const char *name, bool fallback);
double onnx_real(IrBuilder *b, const OnnxNode *node, const char *name, double fallback);
const char *onnx_string(IrBuilder *b, const OnnxNode *node, const char *name);
/* The position of a string attribute among `choices`, which end in NULL; 0 if it is absent. */
int onnx_choice(IrBuilder *b, const OnnxNode *node, const char *name, const char *const *choices);
DType onnx_dtype(IrBuilder *b, const OnnxNode *node, const char *name, DType fallback);
IrInts onnx_ints(IrBuilder *b, const OnnxNode *node, const char *name);
OnnxStrings onnx_strings(IrBuilder *b, const OnnxNode *node, const char *name);
OnnxReals onnx_reals(IrBuilder *b, const OnnxNode *node, const char *name);
IrValue onnx_tensor(IrBuilder *b, const OnnxNode *node, const char *name);
IrValue onnx_sparse_tensor(IrBuilder *b, const OnnxNode *node, const char *name);
/* A list that is an attribute in older opsets and a constant operand in newer ones. */
IrInts onnx_ints_or_input(IrBuilder *b, const OnnxNode *node, const char *name, int index);

/* Each counts a negative axis from the end, and refuses one that is out of range or repeated. */
int onnx_resolve_axis(IrBuilder *b, int64_t axis, int rank);
int onnx_axis(IrBuilder *b, const OnnxNode *node, int64_t fallback, int rank); /* named `axis` */
uint32_t onnx_axis_mask(IrBuilder *b, IrInts axes, int rank);

typedef struct {
    int count;
    int items[MAX_RANK];
} OnnxAxes;

/* In the order given; all of them for an empty list. */
OnnxAxes onnx_axes_or_all(IrBuilder *b, IrInts axes, int rank);
/* The sizes are not checked. */
Shape onnx_shape_of_list(IrBuilder *b, IrInts sizes);
bool onnx_check_count(IrBuilder *b, const char *what, int count, int expected);

#endif
