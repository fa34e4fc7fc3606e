/* Writes small ONNX files for tests, field by field, with no code of the importer's. */
#ifndef KILN_TESTS_ONNX_WRITER_H
#define KILN_TESTS_ONNX_WRITER_H

#include "compiler/onnx/import.h"
#include "support/wire.h"
#include "tests/unit/testing.h"

typedef struct {
    int opset;
    Text graph;
} Writer;

/* `dims` is such as "batch 3 ?", where ? is open and unnamed. NULL leaves the rank open too. */
void write_input(Writer *writer, const char *name, int type, const char *dims);
void write_output(Writer *writer, const char *name, int type); /* 0 leaves the type open */

/* NULL data gives zeros. */
void write_weight(Writer *writer, const char *name, DType dtype, Shape shape, const void *data);
/* Four f32 in another file. */
void write_external(Writer *writer, const char *name, const char *location, const char *offset);

#define WRITE_INTS(writer, name, ...)                                                  \
    write_weight(writer, name, DTYPE_I64, SHAPE(COUNT_OF(((int64_t[]){__VA_ARGS__}))), \
                 (int64_t[]){__VA_ARGS__})

/* Takes a node such as `y z = Op a _ b count=2 alpha=0.5 mode=edge pads=[1,2]`, where `_` is an
 * omitted value. The operator may be written `domain:Op`, and `@name` names the node. */
void write_node(Writer *writer, const char *format, ...) PRINTF_LIKE(2);
/* Replaces the graph by one If node, named `name`, that has it as a branch. */
void write_nest(Writer *writer, const char *name);

/* Empties the writer, and returns the path of the file, which is called model.onnx. */
const char *write_model(Writer *writer);
const char *write_bytes(const char *name, const void *bytes, size_t size);

#endif
