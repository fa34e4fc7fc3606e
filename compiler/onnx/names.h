/* Gives an imported graph a tap (ir/taps.h) for each value that a node of the model names. */
#ifndef KILN_COMPILER_ONNX_NAMES_H
#define KILN_COMPILER_ONNX_NAMES_H

#include "compiler/onnx/main_graph.h"

/* They are in the order in which the nodes run, after any of inputs. Those of a subgraph stand
 * before its owner's, and are lost from the start. */
bool onnx_tap_values(OnnxMainGraph *top);

#endif
