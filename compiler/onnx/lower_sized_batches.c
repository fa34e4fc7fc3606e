/* Operators that treat each entry of a batch by itself, where sizes vary. Their own lowerings do
 * the work at the padded sizes. */
#include "compiler/onnx/compose.h"
#include "compiler/onnx/sized.h"
#include "compiler/onnx/sized_operators.h"

static IrValue refuse_axes(IrBuilder *b, const char *allowed)
{
    return onnx_unsupported(b, "only the size of its %s may vary as the model runs", allowed);
}

static bool names_batch(IrBuilder *b, const OnnxNode *node)
{
    return !onnx_has(node, "axes") ||
           onnx_axis_mask(b, onnx_ints(b, node, "axes"), ir_rank(b, node->inputs[0])) & 1;
}

/* The sizes that are asked for start with the operand's own batch. */
IrValue onnx_sized_resize(IrBuilder *b, const OnnxNode *node)
{
    enum { SIZES = 3 };
    IrValue x = node->inputs[0], sizes = onnx_input(node, SIZES);
    const Size *asked = sized_note(b, sizes)->elements;
    Size batch = sized_size(b, x, 0), fixed[SIZED_MAX_ELEMENTS];
    if (asked && size_equal(asked[0], batch) && !onnx_has(node, "axes")) {
        memcpy(fixed, asked, (size_t)ir_elements(b, sizes) * sizeof *fixed);
        fixed[0] = size_number(ir_dim(b, x, 0));
        node->inputs[SIZES] = sized_tensor_of(b, ir_dtype(b, sizes), ir_shape(b, sizes), fixed);
    } else if (sizes != IR_NONE && ir_elements(b, sizes) && names_batch(b, node)) {
        return refuse_axes(b, "batch");
    }
    bool crops =
        node->opset >= 11 && onnx_input(node, 1) != IR_NONE && ir_elements(b, node->inputs[1]);
    IrBuilder plain = sizes_ignored(b);
    x = node->inputs[0] = sized_compact(b, x, 0);
    IrValue y = sized_axes(b, x) > 1 ? IR_NONE : node->op->lower(&plain, node);
    if (y == IR_NONE || (sized_axes(b, x) && (ir_dim(b, y, 0) != ir_dim(b, x, 0) || crops)))
        return refuse_axes(b, "batch");
    return sized_label(b, y, sized_note(b, x)->dims);
}

enum { SEQUENCE_LENGTHS = 4, INITIAL_STATE, INITIAL_CELL, RECURRENT_INPUTS = 8 };

/* Cuts or pads the batch of an operand to that of the first, and makes its padding zeros. */
static IrValue match_batch(IrBuilder *b, IrValue x, int axis, const SizedDim *batch)
{
    if (x == IR_NONE || !batch || axis >= ir_rank(b, x))
        return x;
    IrBuilder plain = sizes_ignored(b);
    x = onnx_fit_axis(&plain, sized_compact(b, x, axis), axis, batch->parts[0].room, 0);
    return sized_mask(b, IR_ADD, x, axis, batch);
}

/* A number of steps that varies is the length of every sequence. All steps are still taken. */
IrValue onnx_sized_recurrence(IrBuilder *b, const OnnxNode *node)
{
    IrBuilder plain = sizes_ignored(b);
    int time = onnx_flag(b, node, "layout", false), batch = !time;
    IrValue inputs[RECURRENT_INPUTS];
    for (int i = 0; i < RECURRENT_INPUTS; i++) {
        inputs[i] = onnx_input(node, i);
        uint32_t allowed = !i                                        ? 3
                           : i == SEQUENCE_LENGTHS                   ? 1
                           : i == INITIAL_STATE || i == INITIAL_CELL ? 1u << batch
                                                                     : 0;
        if (sized_axes(b, inputs[i]) & ~allowed ||
            (i && sized_axes(b, inputs[i]) && !(sized_axes(b, inputs[0]) >> batch & 1)))
            return refuse_axes(b, "batch and the number of its steps");
    }
    inputs[0] = sized_compact(b, sized_compact(b, inputs[0], 0), 1);
    SizedDims dims = sized_note(b, inputs[0])->dims;
    if (dims.at[time] && inputs[SEQUENCE_LENGTHS] == IR_NONE)
        inputs[SEQUENCE_LENGTHS] =
            ir_broadcast(&plain, onnx_count_along(b, inputs[0], 1u << time, DTYPE_I32),
                         SHAPE(ir_dim(b, inputs[0], batch)));
    inputs[SEQUENCE_LENGTHS] = match_batch(b, inputs[SEQUENCE_LENGTHS], 0, dims.at[batch]);
    for (int i = INITIAL_STATE; i <= INITIAL_CELL; i++)
        inputs[i] = match_batch(b, inputs[i], batch, dims.at[batch]);
    OnnxNode padded = *node;
    padded.inputs = inputs;
    padded.input_count = (int)max_i64(node->input_count, SEQUENCE_LENGTHS + 1);
    node->outputs[0] = node->op->lower(&plain, &padded);
    for (int i = 0; i < node->output_count; i++) {
        SizedDims own = {0};
        own.at[time] = i ? NULL : dims.at[time];
        own.at[i || time ? batch : 2] = dims.at[batch];
        if (node->outputs[i] != IR_NONE)
            node->outputs[i] = sized_label(b, node->outputs[i], own);
    }
    return node->outputs[0];
}
