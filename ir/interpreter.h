/* The plain evaluator that defines what each op of the graph IR means. */
#ifndef KILN_IR_INTERPRETER_H
#define KILN_IR_INTERPRETER_H

#include "ir/graph.h"

/* Faster loops to stand for those of reference.h, for a caller that needs values and no oracle.
 * With them softmaxes and norms are in f32. A reduction goes on from what its result holds, and a
 * contraction starts afresh. */
typedef struct {
    void *kernels; /* may be NULL in a run that only observes */
    void (*map)(void *, ScalarOp, const Shape *, const View *result, const View *operands);
    void (*reduce)(void *, ScalarOp, const Shape *, const View *result, const View *source);
    void (*contract)(void *, const Shape *, const View *result, const View *a, const View *b);
    /* Unless it is NULL, this is shown each value that is not constant, each time that it is made.
     */
    void (*observe)(void *observer, IrValue value, const void *data);
    void *observer;
} IrHooks;

/* Computes one node from the dense data of its inputs. `hooks` may be NULL. */
bool ir_evaluate_node(const IrGraph *graph, const IrNode *node, const void *const *inputs,
                      void *result, const IrHooks *hooks, Error *error);

/* Evaluates a constant's recipe into `result`, which has room for it. */
bool ir_evaluate_constant(const IrGraph *graph, IrValue value, void *result, Error *error);

/* Runs a graph. The inputs match its input nodes in order, type and shape. On success the caller
 * frees the data of each output. */
bool ir_interpret(const IrGraph *graph, const Tensor *inputs, Tensor *outputs, Error *error);
bool ir_interpret_with(const IrGraph *graph, const Tensor *inputs, Tensor *outputs,
                       const IrHooks *hooks, Error *error);

/* For the interpreters: sets an output to a copy of `value`, or frees the outputs before it. */
bool ir_copy_output(Tensor *outputs, int index, Tensor value, Error *error);

/* Refuses a graph for several chips. */
bool ir_can_interpret(const IrGraph *graph, Error *error);

#endif
