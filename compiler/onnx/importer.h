/* The state of one import, and the values that are not tensors.
 *
 * A sequence, an empty optional, and a value that could not be imported all stand where an IrValue
 * does, as numbers below IR_NONE. An optional that holds something is that thing.
 *
 * A node that fails gives blocked values, and so does every node that reads one. The import goes
 * on, and fails in the end only if an output is blocked. So all the obstacles are reported at once,
 * and those that no output needs are none. */
#ifndef KILN_COMPILER_ONNX_IMPORTER_H
#define KILN_COMPILER_ONNX_IMPORTER_H

#include "compiler/onnx/bindings.h"
#include "compiler/onnx/census.h"

typedef enum { ONNX_TENSOR, ONNX_EMPTY, ONNX_SEQUENCE, ONNX_BLOCKED } OnnxKind;

enum { ONNX_NOTHING = IR_NONE - ONNX_EMPTY }; /* the empty optional */

static inline OnnxKind onnx_kind(IrValue x)
{
    return x >= IR_NONE ? ONNX_TENSOR : (OnnxKind)(ONNX_EMPTY + (ONNX_NOTHING - x) % ONNX_BLOCKED);
}

/* A sequence's or a block's index in the importer's list of them, and the reverse. */
static inline int onnx_index_of(IrValue x)
{
    return (ONNX_NOTHING - x) / ONNX_BLOCKED;
}

static inline IrValue onnx_value_of(OnnxKind kind, int index)
{
    return IR_NONE - (int)kind - ONNX_BLOCKED * index;
}

typedef struct {
    const IrValue *items;
    int count;
} OnnxList;

typedef struct {
    IrValue *items;
    int count;
    int capacity; /* the first sequence that is appended to this one takes over the spare room */
} OnnxSequence;

typedef struct {
    OnnxRefusal refusal;
    const char *place; /* the start of a message */
    ErrorCode code;
    bool is_operator;               /* the operator is refused, whatever the node's operands */
    bool needs_turn;                /* it needs at compile time what changes within a loop */
    int first_awaited, end_awaited; /* in the model's list */
} OnnxObstacle;

typedef struct {
    const OnnxObstacle *obstacle; /* NULL if it only follows from its causes */
    const OnnxObstacle *first;    /* its own, or one behind it; NULL behind an unknown shape */
    OnnxList causes;              /* earlier blocks */
} OnnxBlock;

typedef struct {
    OnnxRefusal refusal;
    IrValue block;
} OnnxLeftOut;

typedef struct {
    IrBuilder builder;
    OnnxModel model;
    OnnxCensus census;
    OnnxInputs inputs;
    ARRAY(OnnxSequence) sequences;
    ARRAY(OnnxBlock) blocks;
    ARRAY(OnnxInitializer *) loaded;
    int64_t budget;   /* how many more nodes may be imported */
    int open_regions; /* branches and loops that run on the device */
    IrValue blind;    /* IR_NONE, or a block behind which nodes are only checked for support */

    bool leaves_out;
    ARRAY(OnnxLeftOut) left_out;
    ARRAY(IrOutput) kept; /* what the nodes that are left out would read */
} OnnxImporter;

/* A point to which the import can return, to try another way. Blocks outlast that. */
typedef struct {
    IrBuilder builder;
    IrScope regions;
    int node_count, loaded_count, open_regions, left_out_count, kept_count;
} OnnxMark;

OnnxMark onnx_mark(const OnnxImporter *importer);
void onnx_roll_back(OnnxImporter *importer, const OnnxMark *mark);
/* Counts nodes against the budget. Running out ends the import. */
bool onnx_spend(OnnxImporter *importer, int64_t nodes);

/* These return IR_NONE on failure. */
IrValue onnx_make_sequence(OnnxImporter *importer, OnnxList tensors);
IrValue onnx_append(OnnxImporter *importer, IrValue sequence, IrValue tensor);
/* The tensors of a value: itself, its elements, or none. */
OnnxList onnx_parts(const OnnxImporter *importer, const IrValue *x);
/* Whether two values are of one kind, and their tensors have the same types and shapes. */
bool onnx_same_form(const OnnxImporter *importer, IrValue x, IrValue y);
/* Such as f32[2,3], or "a sequence of ...". */
const char *onnx_form_text(OnnxImporter *importer, IrValue x);
/* The tensors of several values in one list, and values of the same forms from such a list. */
OnnxList onnx_flatten(OnnxImporter *importer, OnnxList values);
void onnx_unflatten(OnnxImporter *importer, OnnxList forms, const IrValue *parts, IrValue *values);

/* Joins tensors of one shape along a new axis. There is at least one. */
IrValue onnx_stack(OnnxImporter *importer, OnnxList tensors, int axis);

/* Those of `causes` that are not blocked are ignored. Without an obstacle or a cause it stands for
 * a value whose shape is not bound. */
IrValue onnx_block(OnnxImporter *importer, const OnnxObstacle *obstacle, OnnxList causes);
/* A block that follows from those among `values`, or IR_NONE if there is none. */
IrValue onnx_blocked_by(OnnxImporter *importer, OnnxList values);
/* Completes `obstacle` with the builder's error, and clears that, unless it ends the import. */
IrValue onnx_block_by_error(OnnxImporter *importer, OnnxObstacle obstacle, OnnxList causes);

static inline const OnnxBlock *onnx_block_of(const OnnxImporter *importer, IrValue x)
{
    return &importer->blocks.items[onnx_index_of(x)];
}

#endif
