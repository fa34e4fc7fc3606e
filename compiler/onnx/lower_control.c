/* If, Loop and Scan. What is decided at compile time is imported in place; the rest becomes regions
 * that run on the device. */
#include <inttypes.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/loop.h"

static IrValue as_scalar(IrBuilder *b, const OnnxNode *node, IrValue x, DType dtype,
                         const char *what)
{
    if (x == IR_NONE || onnx_kind(x) == ONNX_BLOCKED)
        return x;
    if (onnx_kind(x) != ONNX_TENSOR || ir_dtype(b, x) != dtype || onnx_elements(b, x, ~0u) != 1)
        return ir_fail(b, "its %s is %s, but must be a single %s", what,
                       onnx_form_text(node->scope->importer, x), dtype_name(dtype));
    return ir_reshape(b, x, (Shape){0});
}

/* If. */

/* A result that is not needed is dropped, so the branches may differ in it. */
static OnnxList import_branch(IrBuilder *b, const OnnxNode *node, const char *name, IrValue *values)
{
    OnnxImporter *importer = node->scope->importer;
    importer->open_regions++;
    onnx_import_subgraph(node, name, (OnnxList){0}, values, node->output_count);
    importer->open_regions--;
    for (int i = 0; i < node->output_count; i++) {
        if (!onnx_needs_output(node, i) || onnx_failed(b))
            values[i] = ONNX_NOTHING;
    }
    return onnx_flatten(importer, (OnnxList){values, node->output_count});
}

/* If only one branch is blocked, a constant condition would be a way round it. */
static IrValue block_branches(IrBuilder *b, const OnnxNode *node, const IrValue *values)
{
    OnnxImporter *importer = node->scope->importer;
    int count = node->output_count;
    IrValue blocks[] = {onnx_blocked_by(importer, (OnnxList){values, count}), IR_NONE};
    blocks[1] = onnx_blocked_by(importer, (OnnxList){values + count, count});
    IrValue block = onnx_blocked_by(importer, (OnnxList){blocks, 2});
    if ((blocks[0] == IR_NONE) == (blocks[1] == IR_NONE) || onnx_failed(b) ||
        !onnx_block_of(importer, block)->first)
        return block;
    onnx_fail_not_constant(b, node, 0);
    error_prefix(b->error, "to leave out its %s, which cannot be compiled",
                 blocks[0] == IR_NONE ? "else_branch" : "then_branch");
    return onnx_block_node(node, (OnnxList){&block, 1});
}

static void check_branches(IrBuilder *b, const OnnxNode *node, const IrValue *first,
                           const IrValue *second)
{
    OnnxImporter *importer = node->scope->importer;
    for (int i = 0; i < node->output_count && !onnx_failed(b); i++) {
        if (onnx_same_form(importer, first[i], second[i]))
            continue;
        onnx_fail_not_constant(b, node, 0);
        error_prefix(b->error,
                     "its branches give %s and %s for %s, and a shape cannot depend on data",
                     onnx_form_text(importer, first[i]), onnx_form_text(importer, second[i]),
                     onnx_quote(node->model, node->proto->output[i]));
    }
}

/* Such a value does not depend on the branch, and so can still decide a shape. */
static bool is_same_constant(IrBuilder *b, IrValue x, IrValue y)
{
    const IrNode *first = ir_match(b, x, IR_CONSTANT), *second = ir_match(b, y, IR_CONSTANT);
    return first && second && shape_elements(&first->type.shape) <= MAX_RANK &&
           memcmp(first->data, second->data, (size_t)ir_type_bytes(&first->type)) == 0;
}

static IrValue lower_if(IrBuilder *b, const OnnxNode *node)
{
    OnnxImporter *importer = node->scope->importer;
    IrValue condition = as_scalar(b, node, node->inputs[0], DTYPE_BOOL, "condition");
    int count = node->output_count;
    bool is_true;
    if (onnx_is_decided(b, condition, &is_true)) {
        onnx_import_subgraph(node, is_true ? "then_branch" : "else_branch", (OnnxList){0},
                             node->outputs, count);
        return node->outputs[0];
    }
    IrValue *values = onnx_alloc(b, node, 2 * (int64_t)count, sizeof *values);
    if (!values)
        return IR_NONE;
    OnnxMark mark = onnx_mark(importer);
    IrValue region = ir_open_if(b, condition);
    OnnxList first = import_branch(b, node, "then_branch", values);
    region = ir_else(b, region, first.items, first.count);
    OnnxList second = import_branch(b, node, "else_branch", values + count);
    IrValue block = block_branches(b, node, values);
    if (block != IR_NONE) {
        onnx_roll_back(importer, &mark);
        onnx_set_outputs(node, block);
        return block;
    }
    check_branches(b, node, values, values + count);
    IrValue end = ir_close_if(b, region, second.items, second.count);
    IrValue *parts = onnx_alloc(b, node, first.count, sizeof *parts);
    for (int i = 0; i < first.count && !onnx_failed(b); i++)
        parts[i] = is_same_constant(b, first.items[i], second.items[i]) ? first.items[i]
                                                                        : ir_result(b, end, i);
    onnx_unflatten(importer, (OnnxList){values, count}, parts, node->outputs);
    return node->outputs[0];
}

/* Loop. */

/* Some exporters declare the turn and the condition as vectors of one element. */
static IrValue with_declared_rank(IrBuilder *b, const OnnxBody *body, int index, IrValue x)
{
    const Onnx__Type *type = index < body->input_count ? body->graph->input[index]->type : NULL;
    const Onnx__TensorShape *shape = type && type->tensor_type ? type->tensor_type->shape : NULL;
    return shape && shape->n_dim == 1 ? ir_reshape(b, x, SHAPE(1)) : x;
}

/* Neither the body nor the rest of the model reads this carried value, so it is dropped. */
static bool is_idle(const OnnxNode *node, const OnnxBody *body, int index)
{
    return !onnx_needs_output(node, index) && 2 + index < body->input_count &&
           !body->is_needed[2 + index];
}

/* A turn runs only if the condition held, so that is what its body sees. */
static IrValue import_loop_turn(IrBuilder *b, const OnnxLoop *loop, IrValue turn,
                                const IrValue *operands, IrValue *results)
{
    const OnnxNode *node = loop->node;
    int input_count = 2 + loop->initial.count, output_count = 1 + node->output_count;
    IrValue *inputs = onnx_alloc(b, node, input_count + output_count, sizeof *inputs);
    if (!inputs)
        return IR_NONE;
    IrValue *outputs = inputs + input_count;
    inputs[0] = with_declared_rank(b, loop->context, 0, turn);
    inputs[1] = with_declared_rank(b, loop->context, 1, ir_number(b, DTYPE_BOOL, 1));
    memcpy(inputs + 2, operands, (size_t)loop->initial.count * sizeof *inputs);
    if (!onnx_import_subgraph(node, "body", (OnnxList){inputs, input_count}, outputs, output_count))
        return IR_NONE;
    memcpy(results, outputs + 1, (size_t)node->output_count * sizeof *results);
    for (int i = 0; i < loop->initial.count; i++)
        results[i] = is_idle(node, loop->context, i) ? ONNX_NOTHING : results[i];
    return outputs[0] == inputs[1] ? IR_NONE
                                   : as_scalar(b, node, outputs[0], DTYPE_BOOL, "body's condition");
}

static bool reads_only_constants(const IrBuilder *b, const OnnxNode *node)
{
    const OnnxStep *step = onnx_step_of(node);
    for (int i = 0; i < onnx_read_count(step); i++) {
        IrValue x = onnx_use_value(node->scope, onnx_read_name(step, i));
        OnnxList parts = onnx_parts(node->scope->importer, &x);
        for (int p = 0; p < parts.count; p++) {
            if (!ir_is_constant(b, parts.items[p]))
                return false;
        }
    }
    return true;
}

/* A short loop over constants is unrolled so that it folds, since it may compute a shape. */
static bool should_fold(const IrBuilder *b, const OnnxLoop *loop, const OnnxBody *body)
{
    enum { MOST_NODES = 16384 };
    return loop->limit != IR_NO_LIMIT && loop->limit <= MOST_NODES / (1 + body->step_count) &&
           reads_only_constants(b, loop->node);
}

static bool check_carried(IrBuilder *b, const OnnxNode *node, int first, int count)
{
    for (int i = first; i < node->input_count; i++) {
        if (node->inputs[i] == IR_NONE)
            ir_fail(b, "input %d is required, but omitted", i);
    }
    if (count > node->output_count)
        ir_fail(b, "it carries %d values, but has %d outputs", count, node->output_count);
    return !onnx_failed(b);
}

static IrValue lower_loop(IrBuilder *b, const OnnxNode *node)
{
    const OnnxBody *body = onnx_subgraph(b, node, "body");
    int carried_count = (int)max_i64(node->input_count - 2, 0);
    OnnxLoop loop = {node, IR_NO_LIMIT, .import_turn = import_loop_turn, .context = body};
    loop.initial = (OnnxList){node->inputs + node->input_count - carried_count, carried_count};
    loop.trips = as_scalar(b, node, onnx_input(node, 0), DTYPE_I64, "trip count");
    loop.condition = as_scalar(b, node, onnx_input(node, 1), DTYPE_BOOL, "condition");
    if (!check_carried(b, node, 2, carried_count))
        return IR_NONE;
    for (int i = 0; i < carried_count; i++)
        node->inputs[2 + i] = is_idle(node, body, i) ? ONNX_NOTHING : node->inputs[2 + i];
    if (ir_is_constant(b, loop.trips)) {
        /* Exporters write a `while` as a loop with the greatest trip count. */
        int64_t trips = scalar_to_int(onnx_constant_scalar(b, node, 0));
        loop.limit = trips >= INT32_MAX ? IR_NO_LIMIT : max_i64(trips, 0);
        loop.trips = IR_NONE;
    }
    loop.prefers_unrolling = should_fold(b, &loop, body);
    onnx_import_loop(b, &loop, node->outputs);
    return node->outputs[0];
}

/* Scan. */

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

static IrValue lower_scan(IrBuilder *b, const OnnxNode *node)
{
    int first = node->opset < 9, count = (int)onnx_count(b, node, "num_scan_inputs");
    int state_count = node->input_count - first - count;
    if (state_count < 0)
        return ir_fail(b, "num_scan_inputs is %d, but it has fewer inputs", count);
    if (!check_carried(b, node, first, state_count))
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

static const OnnxOperator operators[] = {
    {"If", lower_if, 1, 1, "else_branch! then_branch!", .extra_outputs = ONNX_MANY,
     .note = "See [branches](models.md#branches)."},
    {"Loop", lower_loop, 0, ONNX_MANY, "body!", .extra_outputs = ONNX_MANY, .takes_any = true,
     .may_omit = true, .note = "See [loops](models.md#loops)."},
    {"Scan", lower_scan, 1, ONNX_MANY,
     "body! directions num_scan_inputs! scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     .extra_outputs = ONNX_MANY, .may_omit = true},
};
const OnnxOperatorGroup onnx_control = {"Control flow", operators, COUNT_OF(operators)};
