/* What the importer's tests assert about a file. `bindings` may be NULL. */
#ifndef KILN_TESTS_ONNX_CHECKS_H
#define KILN_TESTS_ONNX_CHECKS_H

#include "tests/unit/onnx/writer.h"

/* The graph has passed the verifier, and the caller destroys it. */
IrGraph *assert_imports(const char *path, const OnnxBindings *bindings);
/* The message must start with the path, and contain `part`. */
void assert_refused(const char *path, const OnnxBindings *bindings, const char *part);
/* Either outcome will do, but no other. Returns whether the file imports. */
bool assert_survives(const char *path);

const IrNode *output_node(const IrGraph *graph, int index);
void assert_output_shape(const IrGraph *graph, int index, Shape shape);

#endif
