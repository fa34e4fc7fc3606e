/* Sequences and optionals. Both exist only while a model is imported: a sequence is a list of
 * values, and whether an optional holds anything is known. */
#include <inttypes.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/scope.h"

static OnnxImporter *importer_of(const OnnxNode *node)
{
    return node->scope->importer;
}

/* Empty after a failure. */
static OnnxList elements_of(IrBuilder *b, const OnnxNode *node, int index)
{
    if (onnx_kind(node->inputs[index]) == ONNX_SEQUENCE)
        return onnx_parts(importer_of(node), &node->inputs[index]);
    ir_fail(b, "its input %s must be a sequence",
            onnx_quote(node->model, node->proto->input[index]));
    return (OnnxList){0};
}

static void check_element(IrBuilder *b, const OnnxNode *node, OnnxList others, IrValue x)
{
    if (onnx_kind(x) != ONNX_TENSOR)
        ir_fail(b, "a sequence holds tensors, not %s", onnx_form_text(importer_of(node), x));
    else if (others.count && ir_dtype(b, others.items[0]) != ir_dtype(b, x))
        ir_fail(b, "a sequence holds one type, not both %s and %s",
                dtype_name(ir_dtype(b, others.items[0])), dtype_name(ir_dtype(b, x)));
}

/* A constant position among `count` elements, counted from the end if it is negative. `last` is the
 * highest, and the default. */
static int position_of(IrBuilder *b, const OnnxNode *node, int index, int count, int last)
{
    int64_t position = last;
    if (onnx_input(node, index) != IR_NONE && onnx_check_tensors(b, node, index)) {
        onnx_scalar_input(b, node, index);
        IrInts given = onnx_constant_ints(b, node, index);
        position = given.count ? given.items[0] : 0;
    }
    if (position < -count || position > last)
        ir_fail(b, "position %" PRId64 " is out of range for a sequence of %d", position, count);
    return onnx_failed(b) ? 0 : (int)(position < 0 ? position + count : position);
}

/* Replaces `removed` elements from `at` on with those of `added`. */
static IrValue splice(IrBuilder *b, const OnnxNode *node, OnnxList old, int at, int removed,
                      OnnxList added)
{
    int count = old.count - removed + added.count;
    IrValue *items = onnx_failed(b) ? NULL : onnx_alloc(b, node, count, sizeof *items);
    for (int i = 0; items && i < count; i++)
        items[i] = i < at                 ? old.items[i]
                   : i < at + added.count ? added.items[i - at]
                                          : old.items[i - added.count + removed];
    return items ? onnx_make_sequence(importer_of(node), (OnnxList){items, count}) : IR_NONE;
}

static IrValue lower_construct(IrBuilder *b, const OnnxNode *node)
{
    for (int i = 0; i < node->input_count; i++)
        check_element(b, node, onnx_operands(node), node->inputs[i]);
    return onnx_make_sequence(importer_of(node), onnx_operands(node));
}

static IrValue lower_insert(IrBuilder *b, const OnnxNode *node)
{
    OnnxList old = elements_of(b, node, 0);
    check_element(b, node, old, node->inputs[1]);
    int at = position_of(b, node, 2, old.count, old.count);
    if (at == old.count && !onnx_failed(b))
        return onnx_append(importer_of(node), node->inputs[0], node->inputs[1]);
    return splice(b, node, old, at, 0, (OnnxList){&node->inputs[1], 1});
}

static IrValue lower_erase(IrBuilder *b, const OnnxNode *node)
{
    OnnxList old = elements_of(b, node, 0);
    return splice(b, node, old, position_of(b, node, 1, old.count, old.count - 1), 1,
                  (OnnxList){0});
}

static IrValue lower_at(IrBuilder *b, const OnnxNode *node)
{
    OnnxList all = elements_of(b, node, 0);
    bool are_alike = all.count > 0;
    if (!onnx_check_tensors(b, node, 1))
        return IR_NONE;
    for (int i = 1; i < all.count && are_alike && !ir_is_constant(b, node->inputs[1]); i++)
        are_alike = onnx_same_form(importer_of(node), all.items[0], all.items[i]);
    if (ir_is_constant(b, node->inputs[1]) || !are_alike) {
        int at = position_of(b, node, 1, all.count, all.count - 1);
        if (!ir_is_constant(b, node->inputs[1]))
            error_prefix(b->error, "the sequence's tensors are not of one shape");
        return onnx_failed(b) ? IR_NONE : all.items[at];
    }
    IrValue stack = onnx_stack(importer_of(node), all, 0);
    IrValue position = ir_raise_rank(b, onnx_scalar_input(b, node, 1), ir_rank(b, stack));
    return onnx_drop_axes(b, ir_gather(b, stack, position, 0), 1);
}

static IrValue lower_length(IrBuilder *b, const OnnxNode *node)
{
    return ir_number(b, DTYPE_I64, elements_of(b, node, 0).count);
}

static IrValue lower_concat(IrBuilder *b, const OnnxNode *node)
{
    OnnxList all = elements_of(b, node, 0);
    if (!all.count)
        return ir_fail(b, "the sequence is empty");
    bool has_new_axis = onnx_flag(b, node, "new_axis", false);
    int axis = onnx_axis(b, node, 0, ir_rank(b, all.items[0]) + has_new_axis);
    return has_new_axis ? onnx_stack(importer_of(node), all, axis)
                        : ir_concat(b, all.items, all.count, axis);
}

static IrValue lower_split(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0], split = onnx_input(node, 1);
    int axis = onnx_axis(b, node, 0, ir_rank(b, x));
    bool drops_axis = !onnx_flag(b, node, "keepdims", true) && split == IR_NONE;
    IrInts sizes = onnx_constant_ints(b, node, 1);
    bool is_listed = ir_rank(b, split) > 0;
    int64_t total = ir_dim(b, x, axis), step = !is_listed && sizes.count ? sizes.items[0] : 1;
    if (step < 1)
        return ir_fail(b, "the size of the parts must be positive");
    int64_t count = is_listed ? sizes.count : ceil_div(total, step), left = total;
    if (count > ONNX_MAX_SEQUENCE)
        return onnx_unsupported(b, "a sequence holds at most %d tensors", ONNX_MAX_SEQUENCE);
    IrValue *parts = onnx_alloc(b, node, count, sizeof *parts);
    for (int i = 0; i < count && left >= 0 && onnx_spend(importer_of(node), 1); i++) {
        int64_t size = is_listed ? sizes.items[i] : min_i64(step, left);
        if (size >= 0 && size <= left)
            parts[i] = ir_slice_axis(b, x, axis, total - left, size, 1);
        left = size >= 0 ? left - size : -1;
        if (drops_axis)
            parts[i] = onnx_drop_axes(b, parts[i], 1u << axis);
    }
    if (left)
        return ir_fail(b, "the sizes of the parts do not add up to %" PRId64, total);
    return onnx_make_sequence(importer_of(node), (OnnxList){parts, (int)count});
}

/* The body's operands for one element: each sequence's own, and any tensor as it is. */
static void pick_operands(IrBuilder *b, const OnnxNode *node, int at, int count, IrValue *operands)
{
    for (int i = 0; i < node->input_count; i++) {
        OnnxList parts = onnx_parts(importer_of(node), &node->inputs[i]);
        bool is_tensor = onnx_kind(node->inputs[i]) == ONNX_TENSOR;
        if (is_tensor || parts.count == count)
            operands[i] = parts.items[is_tensor ? 0 : at];
        else
            ir_fail(b, "its sequences have %d and %d elements", count, parts.count);
    }
}

static IrValue lower_map(IrBuilder *b, const OnnxNode *node)
{
    OnnxImporter *importer = importer_of(node);
    int count = elements_of(b, node, 0).count;
    IrValue *operands = onnx_alloc(b, node, node->input_count, sizeof *operands);
    IrValue *results = onnx_alloc(b, node, node->output_count, sizeof *results);
    onnx_set_outputs(node, onnx_make_sequence(importer, (OnnxList){0}));
    for (int at = 0; at < count && !onnx_failed(b); at++) {
        pick_operands(b, node, at, count, operands);
        onnx_import_subgraph(node, "body", (OnnxList){operands, node->input_count}, results,
                             node->output_count);
        for (int i = 0; i < node->output_count && !onnx_failed(b); i++) {
            IrValue *output = &node->outputs[i];
            IrValue block =
                onnx_blocked_by(importer, (OnnxList){(IrValue[]){*output, results[i]}, 2});
            if (block == IR_NONE)
                check_element(b, node, onnx_parts(importer, output), results[i]);
            *output = block != IR_NONE ? block : onnx_append(importer, *output, results[i]);
        }
    }
    return node->outputs[0];
}

static IrValue lower_optional(IrBuilder *b, const OnnxNode *node)
{
    (void)b;
    return onnx_input(node, 0) == IR_NONE ? ONNX_NOTHING : node->inputs[0];
}

static IrValue lower_has_element(IrBuilder *b, const OnnxNode *node)
{
    return ir_number(b, DTYPE_BOOL, lower_optional(b, node) != ONNX_NOTHING);
}

static IrValue lower_get_element(IrBuilder *b, const OnnxNode *node)
{
    return node->inputs[0] == ONNX_NOTHING ? ir_fail(b, "the optional is empty") : node->inputs[0];
}

static const OnnxOperator operators[] = {
    {"ConcatFromSequence", lower_concat, 1, 1, "axis! new_axis", .takes_any = true},
    {"Optional", lower_optional, 0, 1, "type", .takes_any = true},
    {"OptionalGetElement", lower_get_element, 1, 1, .takes_any = true},
    {"OptionalHasElement", lower_has_element, 0, 1, .takes_any = true},
    {"SequenceAt", lower_at, 2, 2, .takes_any = true,
     .note = "The position may come at run time if the tensors are of one shape."},
    {"SequenceConstruct", lower_construct, 1, ONNX_MANY},
    {"SequenceEmpty", lower_construct, 0, 0, "dtype"},
    {"SequenceErase", lower_erase, 1, 2, .takes_any = true},
    {"SequenceInsert", lower_insert, 2, 3, .takes_any = true},
    {"SequenceLength", lower_length, 1, 1, .takes_any = true},
    {"SequenceMap", lower_map, 1, ONNX_MANY, "body!", .extra_outputs = ONNX_MANY,
     .takes_any = true},
    {"SplitToSequence", lower_split, 1, 2, "axis keepdims"},
};
const OnnxOperatorGroup onnx_sequences = {"Sequences and optionals", operators,
                                          COUNT_OF(operators)};
