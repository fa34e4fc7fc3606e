/* ONNX's TensorProto, read straight from the wire so that its elements can be borrowed. Tensor
 * files and the importer share this. */
#ifndef KILN_SUPPORT_WIRE_TENSOR_H
#define KILN_SUPPORT_WIRE_TENSOR_H

#include "support/arena.h"
#include "support/error.h"
#include "support/shape.h"
#include "support/wire.h"

/* Everything but the elements. The bytes point into the message. */
typedef struct {
    WireBytes message, name;
    int64_t type; /* ONNX's number, which need not be a DType */
    Shape shape;  /* valid */
    WireBytes raw_data;
    bool is_external;
    WireBytes location, offset, length; /* of external data, as text; empty if not given */
} WireTensor;

/* Does not touch the elements. */
bool wire_tensor_parse(WireBytes message, WireTensor *proto, Error *error);

/* Borrows the elements where they are stored densely, and otherwise decodes them into `arena`.
 * Bools come out as 0 or 1, and packed elements in a byte each. For external data, first point
 * `raw_data` at it. */
bool wire_tensor_decode(const WireTensor *proto, Arena *arena, Tensor *tensor, Error *error);

/* Appends a message up to the start of the elements, which follow it as they lie in memory, and
 * returns how many bytes must follow. That is none for 4 or 2 bits, which it packs and appends. */
int64_t wire_tensor_put_header(Text *out, const char *name, const Tensor *tensor);

/* These take any number. A DType has its own name, and other types have ONNX's. */
const char *wire_tensor_type_name(int64_t type);
int64_t wire_tensor_bytes(int64_t type, int64_t count);
/* Fails unless `type` is a DType. */
bool wire_tensor_check_type(int64_t type, Error *error);

#endif
