/* If and Loop. What is decided at compile time is imported in place; the rest becomes regions
 * that run on the device. */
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
    return first && second && !first->is_absent && !second->is_absent &&
           shape_elements(&first->type.shape) <= MAX_RANK &&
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

static IrValue lower_loop(IrBuilder *b, const OnnxNode *node)
{
    const OnnxBody *body = onnx_subgraph(b, node, "body");
    int carried_count = (int)max_i64(node->input_count - 2, 0);
    OnnxLoop loop = {node, IR_NO_LIMIT, .import_turn = import_loop_turn, .context = body};
    loop.initial = (OnnxList){node->inputs + node->input_count - carried_count, carried_count};
    loop.trips = as_scalar(b, node, onnx_input(node, 0), DTYPE_I64, "trip count");
    loop.condition = as_scalar(b, node, onnx_input(node, 1), DTYPE_BOOL, "condition");
    if (!onnx_check_carried(b, node, 2, carried_count))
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

static const OnnxOperator operators[] = {
    {"If", lower_if, 1, 1, "else_branch! then_branch!", .extra_outputs = ONNX_MANY,
     .note = "See [branches](models.md#branches)."},
    {"Loop", lower_loop, 0, ONNX_MANY, "body!", .extra_outputs = ONNX_MANY, .takes_any = true,
     .may_omit = true, .note = "See [loops](models.md#loops)."},
    {"Scan", onnx_lower_scan, 1, ONNX_MANY,
     "body! directions num_scan_inputs! scan_input_axes scan_input_directions scan_output_axes "
     "scan_output_directions",
     .extra_outputs = ONNX_MANY, .may_omit = true},
};
const OnnxOperatorGroup onnx_control = {"Control flow", operators, COUNT_OF(operators)};
