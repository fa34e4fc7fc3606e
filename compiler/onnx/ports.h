/* Gives a graph's inputs and outputs their run-time lengths, and ties its states together. */
#ifndef KILN_COMPILER_ONNX_PORTS_H
#define KILN_COMPILER_ONNX_PORTS_H

#include "compiler/onnx/main_graph.h"

/* For an input that has a range, or is state. */
IrValue onnx_emit_varying_input(OnnxImporter *importer, const OnnxInput *input, Shape shape);
/* Once the graph has its outputs. It may add some, for the lengths that a run finds. */
bool onnx_finish_ports(OnnxMainGraph *top);

#endif
