/* Scan: a counted loop over the first axes of its operands, once those are moved and reversed. In
 * opset 8 another loop around it goes over the batch. */
#include <inttypes.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/loop.h"

/* An attribute with an integer for each scanned input or output; zeros if it is absent. */
static const int64_t *per_tensor(IrBuilder *b, const OnnxNode *node, const char *name, int count)
{
    IrInts list = onnx_ints(b, node, name);
    if (!onnx_has(node, name))
        return onnx_alloc(b, node, count, sizeof(int64_t));
    onnx_check_count(b, name, list.count, count);
    return list.items;
}

static const int64_t *read_directions(IrBuilder *b, const OnnxNode *node, const char *name,
                                      int count)
{
    const int64_t *directions = per_tensor(b, node, name, count);
    for (int i = 0; i < count && !onnx_failed(b); i++) {
        if (directions[i] != 0 && directions[i] != 1)
            ir_fail(b, "the attribute %s must hold only 0 and 1", name);
    }
    return directions;
}

/* The size that all of `tensors` have along their first axis. */
static int64_t common_length(IrBuilder *b, OnnxList tensors, const char *what)
{
    int64_t length = ir_dim(b, tensors.items[0], 0);
    for (int i = 0; i < tensors.count; i++) {
        if (ir_rank(b, tensors.items[i]) == 0)
            ir_fail(b, "one of its inputs has no axis for the %s", what);
        if (ir_dim(b, tensors.items[i], 0) != length)
            ir_fail(b, "its inputs differ in %s: %" PRId64 " and %" PRId64, what, length,
                    ir_dim(b, tensors.items[i], 0));
    }
    return length;
}

/* With a context, which is the length of this sequence, later turns change and give nothing. */
static IrValue import_scan_turn(IrBuilder *b, const OnnxLoop *loop, IrValue turn,
                                const IrValue *operands, IrValue *results)
{
    const OnnxNode *node = loop->node;
    const IrValue *length = loop->context;
    OnnxList inputs = {operands, loop->initial.count + loop->scanned.count};
    if (!onnx_import_subgraph(node, "body", inputs, results, node->output_count) || !length)
        return IR_NONE;
    IrValue is_within = ir_binary(b, IR_LT, turn, *length);
    for (int i = 0; i < node->output_count; i++) {
        if (onnx_kind(results[i]) != ONNX_TENSOR)
            continue;
        IrValue other =
            i < loop->initial.count ? operands[i] : ir_number(b, ir_dtype(b, results[i]), 0);
        results[i] = ir_select(b, is_within, results[i], other);
    }
    return IR_NONE;
}

static void scan(IrBuilder *b, const OnnxNode *node, OnnxList initial, OnnxList scanned,
                 const IrValue *length, IrValue *results)
{
    OnnxLoop loop = {node,
                     common_length(b, scanned, "length"),
                     IR_NONE,
                     IR_NONE,
                     initial,
                     scanned,
                     import_scan_turn,
                     length};
    onnx_import_loop(b, &loop, results);
}

/* The first `length` rows in reverse order, followed by any. */
static IrValue reverse_rows(IrBuilder *b, IrValue x, IrValue length)
{
    IrValue last = ir_binary_number(b, IR_SUB, length, 1);
    IrValue rows = ir_binary(b, IR_SUB, last, onnx_coordinate(b, x, 0));
    return ir_gather(b, x, ir_binary_number(b, IR_MAX, rows, 0), 0);
}

/* Opset 8: one element of the batch. Its operands are those of the node, with the length last. */
static IrValue import_batch_turn(IrBuilder *b, const OnnxLoop *loop, IrValue turn,
                                 const IrValue *operands, IrValue *results)
{
    (void)turn;
    const OnnxNode *node = loop->node;
    int count = (int)onnx_count(b, node, "num_scan_inputs");
    int state_count = node->input_count - 1 - count;
    const int64_t *directions = read_directions(b, node, "directions", count);
    IrValue *scanned = onnx_alloc(b, node, count, sizeof *scanned), length = IR_NONE;
    if (node->inputs[0] != IR_NONE)
        length = onnx_checked_index(b, operands[state_count + count],
                                    ir_dim(b, operands[state_count], 0) + 1);
    for (int i = 0; i < count && !onnx_failed(b); i++) {
        IrValue x = operands[state_count + i];
        scanned[i] = !directions[i]      ? x
                     : length == IR_NONE ? onnx_reverse_axis(b, x, 0)
                                         : reverse_rows(b, x, length);
    }
    if (!onnx_failed(b))
        scan(b, node, (OnnxList){operands, state_count}, (OnnxList){scanned, count},
             length == IR_NONE ? NULL : &length, results);
    return IR_NONE;
}

static IrValue lower_batched_scan(IrBuilder *b, const OnnxNode *node)
{
    OnnxList scanned = {NULL, node->input_count - (node->inputs[0] == IR_NONE)};
    IrValue *items = onnx_alloc(b, node, node->input_count, sizeof *items);
    if (!items)
        return IR_NONE;
    for (int i = 0; i < node->input_count; i++)
        items[i] = node->inputs[(i + 1) % node->input_count];
    scanned.items = items;
    OnnxLoop loop = {node,
                     common_length(b, scanned, "batch size"),
                     IR_NONE,
                     IR_NONE,
                     .scanned = scanned,
                     .import_turn = import_batch_turn};
    loop.prefers_unrolling = loop.limit == 1;
    onnx_import_loop(b, &loop, node->outputs);
    return node->outputs[0];
}

IrValue onnx_lower_scan(IrBuilder *b, const OnnxNode *node)
{
    int first = node->opset < 9, count = (int)onnx_count(b, node, "num_scan_inputs");
    int state_count = node->input_count - first - count;
    if (state_count < 0)
        return ir_fail(b, "num_scan_inputs is %d, but it has fewer inputs", count);
    if (!onnx_check_carried(b, node, first, state_count))
        return IR_NONE;
    if (first)
        return lower_batched_scan(b, node);
    int stack_count = node->output_count - state_count;
    const int64_t *axes = per_tensor(b, node, "scan_input_axes", count);
    const int64_t *directions = read_directions(b, node, "scan_input_directions", count);
    const int64_t *output_axes = per_tensor(b, node, "scan_output_axes", stack_count);
    const int64_t *output_directions =
        read_directions(b, node, "scan_output_directions", stack_count);
    IrValue *scanned = node->inputs + state_count, *stacks = node->outputs + state_count;
    for (int i = 0; i < count && !onnx_failed(b); i++) {
        int axis = onnx_resolve_axis(b, axes[i], ir_rank(b, scanned[i]));
        IrValue x = ir_move_axis(b, scanned[i], axis, 0);
        scanned[i] = directions[i] ? onnx_reverse_axis(b, x, 0) : x;
    }
    scan(b, node, (OnnxList){node->inputs, state_count}, (OnnxList){scanned, count}, NULL,
         node->outputs);
    for (int i = 0; i < stack_count && !onnx_failed(b); i++) {
        if (onnx_kind(stacks[i]) != ONNX_TENSOR)
            continue;
        IrValue x = output_directions[i] ? onnx_reverse_axis(b, stacks[i], 0) : stacks[i];
        stacks[i] = ir_move_axis(b, x, 0, onnx_resolve_axis(b, output_axes[i], ir_rank(b, x)));
    }
    return node->outputs[0];
}
