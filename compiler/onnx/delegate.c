/* Lowers a copy of the node that has the other operator's operands. */
#include "compiler/onnx/delegate.h"

#include "compiler/onnx/operators.h"

IrValue onnx_lower_as(IrBuilder *b, const OnnxNode *node, const char *name,
                      const OnnxOperand *operands, int count)
{
    Onnx__Node proto = *node->proto;
    OnnxNode plain = *node;
    proto.input = onnx_alloc(b, node, count, sizeof *proto.input);
    plain.inputs = onnx_alloc(b, node, count, sizeof *plain.inputs);
    if (onnx_failed(b))
        return IR_NONE;
    for (int i = 0; i < count; i++) {
        plain.inputs[i] = operands[i].value;
        proto.input[i] = operands[i].value == IR_NONE ? "" : node->proto->input[operands[i].source];
    }
    proto.n_input = (size_t)count;
    plain.proto = &proto;
    plain.input_count = count;
    plain.output_count = 1;
    plain.op = onnx_find_operator(name);
    return plain.op->lower(b, &plain);
}
