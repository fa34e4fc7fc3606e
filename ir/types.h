/* The type rule of each op, shared by the builder and the verifier. */
#ifndef KILN_IR_TYPES_H
#define KILN_IR_TYPES_H

#include "ir/graph.h"

/* Works out the type of `node`, whose inputs are in `graph`, and checks its attributes. */
bool ir_infer_type(const IrGraph *graph, const IrNode *node, IrType *type, Error *error);

/* The type that a matmul converts its operands to: that of a wide operand without scales, or else
 * f32. DTYPE_NONE for a product that takes its operands as they are. */
DType ir_read_type(const IrGraph *graph, const IrNode *product);

bool ir_type_equal(const IrType *a, const IrType *b);

/* Prints as f32[1,128,768]. */
void ir_type_print(Text *text, const IrType *type);

#endif
