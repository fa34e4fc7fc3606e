/* Operators that only reshape, reorder or repeat their input. */
#include <inttypes.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"

static IrValue lower_identity(IrBuilder *b, const OnnxNode *node)
{
    (void)b;
    return node->inputs[0];
}

static bool drops_anything(IrBuilder *b, const OnnxNode *node)
{
    if (node->opset < 7)
        return !onnx_int(b, node, "is_test", 0) && onnx_real(b, node, "ratio", 0.5) != 0;
    if (onnx_input(node, 2) == IR_NONE || !onnx_constant_scalar(b, node, 2).bits)
        return false;
    return onnx_input(node, 1) == IR_NONE ||
           scalar_to_double(onnx_constant_scalar(b, node, 1)) != 0;
}

/* The mask has the type of the input before opset 10. */
static IrValue lower_dropout(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    if (drops_anything(b, node))
        return onnx_unsupported(b, "random dropout is not supported; export for inference");
    if (onnx_wants_output(node, 1))
        node->outputs[1] =
            onnx_filled_like(b, node->opset < 10 ? ir_dtype(b, x) : DTYPE_BOOL, x, 1);
    return x;
}

/* A size of -1 takes what is left, and 0 copies the input's unless `allowzero` is set. */
static IrValue lower_reshape(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    const Shape from = ir_shape(b, x),
                asked = onnx_shape_of_list(b, onnx_constant_ints(b, node, 1));
    bool allows_zero = onnx_flag(b, node, "allowzero", false);
    Shape shape = asked;
    int open = -1;
    for (int d = 0; d < shape.rank; d++) {
        if (asked.dims[d] == 0 && !allows_zero)
            shape.dims[d] = d < from.rank ? from.dims[d] : -1;
        if (asked.dims[d] == -1 && open < 0)
            shape.dims[open = d] = 1;
    }
    bool is_valid = shape_is_valid(&shape) && (open < 0 || shape_elements(&shape) > 0);
    if (is_valid && open >= 0)
        shape.dims[open] = shape_elements(&from) / shape_elements(&shape);
    if (!is_valid || shape_elements(&shape) != shape_elements(&from))
        return ir_fail(b, "cannot reshape %s to %s", onnx_shape_text(node->model, from),
                       onnx_shape_text(node->model, asked));
    return ir_reshape(b, x, shape);
}

static IrValue lower_flatten(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    int rank = ir_rank(b, x);
    int64_t given = onnx_int(b, node, "axis", 1);
    uint32_t outer = onnx_axis_range(0, given == rank ? rank : onnx_resolve_axis(b, given, rank));
    return ir_reshape(b, x, SHAPE(onnx_elements(b, x, outer), onnx_elements(b, x, ~outer)));
}

static IrValue lower_squeeze(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    IrInts listed = onnx_ints_or_input(b, node, "axes", 1);
    uint32_t axes = onnx_axis_mask(b, listed, ir_rank(b, x));
    for (int d = 0; d < ir_rank(b, x); d++) {
        if (listed.count == 0 && ir_dim(b, x, d) == 1)
            axes |= 1u << d;
        if (axes >> d & 1 && ir_dim(b, x, d) != 1)
            return ir_fail(b, "axis %d has size %" PRId64 ", not 1", d, ir_dim(b, x, d));
    }
    return onnx_drop_axes(b, x, axes);
}

static IrValue lower_unsqueeze(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    IrInts listed = onnx_ints_or_input(b, node, "axes", 1);
    if (node->input_count == 1 && !onnx_has(node, "axes"))
        return ir_fail(b, "the axes are missing");
    Shape shape = {ir_rank(b, x) + listed.count};
    if (shape.rank > MAX_RANK)
        return onnx_unsupported(b, "the result has more than %d dimensions", MAX_RANK);
    uint32_t axes = onnx_axis_mask(b, listed, shape.rank);
    for (int d = 0, next = 0; d < shape.rank; d++)
        shape.dims[d] = axes >> d & 1 ? 1 : ir_dim(b, x, next++);
    return ir_reshape(b, x, shape);
}

static IrValue lower_transpose(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    IrInts listed = onnx_ints(b, node, "perm");
    OnnxAxes axes = onnx_axes_or_all(b, listed, ir_rank(b, x));
    if (!onnx_check_count(b, "perm", axes.count, ir_rank(b, x)))
        return IR_NONE;
    int64_t order[MAX_RANK];
    for (int d = 0; d < axes.count; d++)
        order[d] = axes.items[listed.count ? d : axes.count - 1 - d];
    return ir_transpose(b, x, order);
}

/* Broadcasts both ways: a size of 1 in the shape keeps the input's. */
static IrValue lower_expand(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    Shape asked = onnx_shape_of_list(b, onnx_constant_ints(b, node, 1));
    Shape shape = {(int)max_i64(asked.rank, ir_rank(b, x))};
    for (int d = 0; d < shape.rank; d++) {
        int at = d - (shape.rank - asked.rank);
        bool is_kept = at < 0 || asked.dims[at] == 1;
        shape.dims[d] = is_kept ? ir_dim(b, x, d - (shape.rank - ir_rank(b, x))) : asked.dims[at];
    }
    return ir_broadcast(b, x, shape);
}

static IrValue lower_tile(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    IrInts repeats = onnx_constant_ints(b, node, 1);
    if (!onnx_check_count(b, "repeats", repeats.count, ir_rank(b, x)))
        return IR_NONE;
    for (int d = repeats.count - 1; d >= 0; d--)
        x = onnx_tile_axis(b, x, d, repeats.items[d]);
    return x;
}

static IrValue fail_blocks(IrBuilder *b, const OnnxNode *node, int64_t block)
{
    return ir_fail(b, "the shape %s does not divide into blocks of size %" PRId64,
                   onnx_shape_text(node->model, ir_shape(b, node->inputs[0])), block);
}

static IrValue lower_depth_to_space(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    int64_t block = onnx_count(b, node, "blocksize"), depth = ir_dim(b, x, 1) / (block * block);
    if (!onnx_check_rank(b, node, 0, 4, 4) || ir_dim(b, x, 1) % (block * block))
        return fail_blocks(b, node, block);
    if (onnx_choice(b, node, "mode", (const char *[]){"DCR", "CRD", NULL})) {
        x = onnx_replace_axes(b, x, 1, 1, SHAPE(depth, block, block));
        x = ir_transpose(b, x, (int64_t[]){0, 1, 4, 2, 5, 3});
    } else {
        x = onnx_replace_axes(b, x, 1, 1, SHAPE(block, block, depth));
        x = ir_transpose(b, x, (int64_t[]){0, 3, 4, 1, 5, 2});
    }
    int64_t height = ir_dim(b, x, 2) * ir_dim(b, x, 3), width = ir_dim(b, x, 4) * ir_dim(b, x, 5);
    return onnx_replace_axes(b, x, 2, 4, SHAPE(height, width));
}

static IrValue lower_space_to_depth(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    int64_t block = onnx_count(b, node, "blocksize");
    int64_t height = ir_dim(b, x, 2), width = ir_dim(b, x, 3);
    if (!onnx_check_rank(b, node, 0, 4, 4) || height % block || width % block)
        return fail_blocks(b, node, block);
    x = onnx_replace_axes(b, x, 2, 2, SHAPE(height / block, block, width / block, block));
    return onnx_merge_axes(b, ir_transpose(b, x, (int64_t[]){0, 3, 5, 1, 2, 4}), 1, 3);
}

static const OnnxOperator operators[] = {
    {"DepthToSpace", lower_depth_to_space, 1, 1, "blocksize! mode"},
    {"Dropout", lower_dropout, 1, 3, "is_test ratio seed", .extra_outputs = 1,
     .note = "A copy. A ratio above zero is refused with `training_mode`, and in opset 6 without "
             "`is_test`."},
    {"Expand", lower_expand, 2, 2},
    {"Flatten", lower_flatten, 1, 1, "axis"},
    {"Identity", lower_identity, 1, 1, .takes_any = true},
    {"Reshape", lower_reshape, 2, 2, "allowzero"},
    {"SpaceToDepth", lower_space_to_depth, 1, 1, "blocksize!"},
    {"Squeeze", lower_squeeze, 1, 2, "axes"},
    {"Tile", lower_tile, 2, 2},
    {"Transpose", lower_transpose, 1, 1, "perm"},
    {"Unsqueeze", lower_unsqueeze, 1, 2, "axes"},
};
const OnnxOperatorGroup onnx_shapes = {"Rearrangement", operators, COUNT_OF(operators)};
