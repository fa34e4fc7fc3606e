/* The pass over a model's bytes that comes before protobuf-c. */
#ifndef KILN_COMPILER_ONNX_SCAN_H
#define KILN_COMPILER_ONNX_SCAN_H

#include "onnx.pb-c.h"
#include "support/error.h"
#include "support/wire.h"

/* Checks `file` against the schema of `message`, and appends to `lean` a copy that protobuf-c can
 * unpack safely and cheaply: it has only the schema's fields, and a TensorSpan of `source` in place
 * of each tensor. */
bool onnx_scan(WireBytes file, const ProtobufCMessageDescriptor *message, int source, Text *lean,
               Error *error);

/* Appends a string as the scan copies it. A NUL would end a C string early, so it takes the
 * two-byte form of modified UTF-8. */
void onnx_put_string(Text *lean, WireBytes string);

#endif
