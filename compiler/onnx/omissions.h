/* Leaves unsupported nodes out of a model, so that the rest can be timed. */
#ifndef KILN_COMPILER_ONNX_OMISSIONS_H
#define KILN_COMPILER_ONNX_OMISSIONS_H

#include "compiler/onnx/scope.h"

/* Lists a node that has a blocked output, unless nodes inside it `are_listed`, and keeps what it
 * reads. An output that is read, and whose type and shape are known, becomes an input. Within a
 * branch or a loop that runs on the device this does nothing, since the whole of that is left out.
 */
void onnx_leave_out_if_blocked(const OnnxNode *node, bool are_listed);

#endif
