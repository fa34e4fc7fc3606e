/* A graph or a function as its names connect it: its values, what it captures from the graphs
 * around it, and an order for its nodes. This is worked out once, however often it is imported. */
#ifndef KILN_COMPILER_ONNX_BODY_H
#define KILN_COMPILER_ONNX_BODY_H

#include "compiler/onnx/operators.h"

enum { ONNX_NO_PRODUCER = -1 };

typedef struct {
    const Onnx__TensorSpan *span; /* of the values, if it is sparse */
    const Onnx__SparseTensor *sparse;
    IrValue value; /* IR_NONE until it is first used */
} OnnxInitializer;

typedef struct {
    const char *name;
    int producer;                 /* the index of a node; none for an input or an initializer */
    OnnxInitializer *initializer; /* or NULL */
} OnnxValue;

typedef struct {
    const Onnx__Node *proto;
    /* At most one of these is not NULL. */
    const OnnxFunction *function;
    const OnnxOperator *op;
    OnnxNameList captures; /* what its subgraphs read from outside */
} OnnxStep;

typedef struct {
    const char *name;
    const char *reader; /* the start of a message about the first use */
} OnnxCapture;

struct OnnxBody {
    const Onnx__Graph *graph; /* NULL for a function */
    ARRAY(OnnxValue) values;  /* the inputs come first */
    Table indices;
    int input_count, step_count;
    OnnxNameList outputs;
    OnnxStep *steps;  /* one for each node */
    ARRAY(int) order; /* the file's, except that producers come before their users */
    ARRAY(OnnxCapture) captures;
    bool *is_needed; /* for each value: whether an output depends on it */
};

/* These refuse a value that is defined twice, and a cycle. Only a subgraph may use names that it
 * does not define. NULL on failure. */
const OnnxBody *onnx_graph_body(OnnxModel *model, const Onnx__Graph *graph, Error *error);
const OnnxBody *onnx_function_body(OnnxModel *model, const OnnxFunction *function, Error *error);

/* TABLE_MISSING for the empty name, which marks an omitted operand, and for a captured one. */
int onnx_find_value(const OnnxBody *body, const char *name);

/* A node reads its inputs, and then its subgraphs' captures. */
static inline int onnx_read_count(const OnnxStep *step)
{
    return (int)step->proto->n_input + step->captures.count;
}

static inline const char *onnx_read_name(const OnnxStep *step, int index)
{
    int input_count = (int)step->proto->n_input;
    return index < input_count ? step->proto->input[index]
                               : step->captures.items[index - input_count];
}

/* Whether each value is among `roots`, or is read on the way from those that are `given` to them.
 * NULL when memory runs out. */
bool *onnx_find_needed(OnnxModel *model, const OnnxBody *body, OnnxNames roots, OnnxNames given);
/* Whether any output of a node has its mark set. */
bool onnx_makes_any(const OnnxBody *body, const OnnxStep *step, const bool *marks);

#endif
