/* The plain evaluator that defines what each op of the graph IR means. */
#ifndef KILN_IR_INTERPRETER_H
#define KILN_IR_INTERPRETER_H

#include "ir/graph.h"

/* Computes one node from the dense data of its inputs. */
bool ir_evaluate_node(const IrGraph *graph, const IrNode *node, const void *const *inputs,
                      void *result, Error *error);

/* Evaluates a constant's recipe into `result`, which has room for it. */
bool ir_evaluate_constant(const IrGraph *graph, IrValue value, void *result, Error *error);

/* Runs a graph. The inputs match its input nodes in order, type and shape. On success the caller
 * frees the data of each output. */
bool ir_interpret(const IrGraph *graph, const Tensor *inputs, Tensor *outputs, Error *error);

/* For the interpreters: sets an output to a copy of `value`, or frees the outputs before it. */
bool ir_copy_output(Tensor *outputs, int index, Tensor value, Error *error);

#endif
