/* The attributes of a call, and those within the function that refer to them. */
#ifndef KILN_COMPILER_ONNX_ARGUMENTS_H
#define KILN_COMPILER_ONNX_ARGUMENTS_H

#include "compiler/onnx/scope.h"

/* Fails for an attribute that the function does not declare, or that is given twice. */
bool onnx_check_arguments(IrBuilder *b, const OnnxNode *call);
/* Replaces each reference by the call's attribute or the function's default, or else drops it. */
void onnx_resolve_attributes(IrBuilder *b, OnnxNode *node);
/* The scope in which a graph is written, which is a caller's if it was passed as an attribute. */
const OnnxScope *onnx_home_of(const OnnxNode *node, const char *name);

#endif
