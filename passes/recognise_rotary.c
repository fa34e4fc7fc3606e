/* Rotary embeddings. Exporters join halves with a concat, each of whose parts is a kernel. With an
 * axis for the two of a pair, (y, x) is a view of (x, y), and the signs go to the smaller table. */
#include "passes/recognise.h"

/* Two values whose concat along the last axis would be a view of `source`. */
typedef struct {
    IrValue source;
    const IrNode *first; /* the slice that the first is */
    bool is_interleaved; /* they are the even and the odd elements */
} Halves;

static int last_axis(const IrNode *node)
{
    return node->type.shape.rank - 1;
}

static bool joins_two_rows(const IrBuilder *b, const IrNode *node)
{
    return node->op == IR_CONCAT && node->input_count == 2 &&
           node->attributes[0].items[0] == last_axis(node) && last_axis(node) + 1 < MAX_RANK &&
           ir_elements(b, node->inputs[0]) == ir_elements(b, node->inputs[1]);
}

/* x[..., None] -> x */
static IrValue drop_last_axis(const IrBuilder *b, IrValue x)
{
    const IrNode *reshape = ir_match(b, x, IR_RESHAPE);
    Shape shape = ir_shape(b, x);
    if (!reshape || shape.rank < 2 || shape.dims[--shape.rank] != 1)
        return IR_NONE;
    return shape_equal(&shape, &ir_node(b, reshape->inputs[0])->type.shape) ? reshape->inputs[0]
                                                                            : IR_NONE;
}

static bool match_halves(const IrBuilder *b, IrValue x, IrValue y, bool is_interleaved,
                         Halves *halves)
{
    const IrNode *first = ir_match(b, x, IR_SLICE), *second = ir_match(b, y, IR_SLICE);
    if (!first || !second || first->inputs[0] != second->inputs[0] ||
        !shape_equal(&first->type.shape, &second->type.shape))
        return false;
    int last = last_axis(first);
    int64_t half = first->type.shape.dims[last];
    const int64_t *steps = first->attributes[IR_SLICE_STEPS].items;
    bool are_halves = last >= 0 && (half == 1 || steps[last] == 1 + is_interleaved);
    for (int d = 0; d <= last; d++) {
        int64_t distance = d < last ? 0 : is_interleaved ? 1 : half;
        are_halves &= second->attributes[IR_SLICE_STEPS].items[d] == steps[d] &&
                      second->attributes[IR_SLICE_STARTS].items[d] ==
                          first->attributes[IR_SLICE_STARTS].items[d] + distance;
    }
    *halves = (Halves){first->inputs[0], first, is_interleaved};
    return are_halves;
}

/* The pairs, along the last axis if they are interleaved and otherwise along the one before it. */
static IrValue view_pairs(IrBuilder *b, const Halves *halves, bool is_swapped)
{
    Shape shape = halves->first->type.shape;
    int last = shape.rank - 1, axis = last + halves->is_interleaved;
    int64_t half = shape.dims[last], steps[MAX_RANK];
    for (int d = 0; d <= last; d++)
        steps[d] = d == last ? 1 : halves->first->attributes[IR_SLICE_STEPS].items[d];
    shape.dims[last] *= 2;
    IrValue x =
        ir_slice(b, halves->source, halves->first->attributes[IR_SLICE_STARTS].items, steps, shape);
    shape.dims[shape.rank++] = shape.dims[last] = half;
    shape.dims[axis] = 2;
    x = ir_reshape(b, x, shape);
    return is_swapped ? ir_slice_axis(b, x, axis, 1, 2, -1) : x;
}

/* -1 for the first of each pair, and 1 for the second. */
static IrValue pair_signs(IrBuilder *b, const Halves *halves, DType dtype)
{
    Shape shape = halves->is_interleaved ? SHAPE(2) : SHAPE(2, 1);
    return ir_cast(b, ir_constant(b, DTYPE_I8, shape, (int8_t[]){-1, 1}), dtype);
}

static IrValue skip_reshape(const IrBuilder *b, IrValue x)
{
    return ir_match(b, x, IR_RESHAPE) ? ir_node(b, x)->inputs[0] : x;
}

/* concat(-y, x), or the same as a stack that is flattened. Reshapes keep the order of elements, so
 * only the width of what is joined matters: a half, or one element. */
static bool match_rotation(const IrBuilder *b, IrValue rotated, Halves *halves)
{
    const IrNode *concat = ir_node(b, skip_reshape(b, rotated));
    if (!joins_two_rows(b, concat))
        return false;
    const IrNode *neg = ir_match(b, skip_reshape(b, concat->inputs[0]), IR_NEG);
    IrValue x = skip_reshape(b, concat->inputs[1]);
    int64_t width = ir_dim(b, concat->inputs[0], last_axis(concat));
    if (!neg || !ir_match(b, x, IR_SLICE) || ir_rank(b, x) == 0 || ir_rank(b, x) == MAX_RANK)
        return false;
    bool is_interleaved = width != ir_dim(b, x, ir_rank(b, x) - 1);
    return (!is_interleaved || width == 1) &&
           match_halves(b, x, skip_reshape(b, neg->inputs[0]), is_interleaved, halves);
}

/* The signs of a row of `length` elements, which holds whole runs of `half` pairs. */
static IrValue row_signs(IrBuilder *b, const Halves *halves, DType dtype, int64_t length)
{
    int64_t half = halves->first->type.shape.dims[last_axis(halves->first)];
    Shape shape = halves->is_interleaved ? SHAPE(length / 2, 2) : SHAPE(length / half / 2, 2, half);
    return ir_reshape(b, ir_broadcast(b, pair_signs(b, halves, dtype), shape), SHAPE(length));
}

/* concat(-y, x) * sines -> (y, x) * (signs * sines). The bits stay the same. */
IrValue recognise_rotated_half(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    for (int side = 0; side < 2; side++) {
        IrValue rotated = node->inputs[side], sines = node->inputs[1 - side];
        Halves halves;
        if (ir_is_constant(b, rotated) || !match_rotation(b, rotated, &halves))
            continue;
        int64_t length = ir_dim(b, rotated, ir_rank(b, rotated) - 1);
        if (length % (2 * halves.first->type.shape.dims[last_axis(halves.first)]) ||
            !MATCH_CLAIM(b, node, rewriter, halves.source, sines))
            continue;
        sines = ir_binary(b, IR_MUL, sines, row_signs(b, &halves, node->type.dtype, length));
        IrValue swapped = ir_reshape(b, view_pairs(b, &halves, true), ir_shape(b, rotated));
        return ir_binary(b, IR_MUL, swapped, sines);
    }
    return IR_NONE;
}

/* x * table -> table */
static IrValue match_table(const IrBuilder *b, IrValue product, IrValue x)
{
    const IrNode *mul = ir_match(b, product, IR_MUL);
    if (!mul || (mul->inputs[0] != x && mul->inputs[1] != x) ||
        ir_elements(b, product) != ir_elements(b, x))
        return IR_NONE;
    return mul->inputs[mul->inputs[0] == x];
}

/* A table with an axis for the pair, along which it repeats. */
static IrValue view_table(IrBuilder *b, const Halves *halves, IrValue table)
{
    Shape shape = ir_shape(b, table);
    if (shape.rank == 0)
        return table;
    shape.dims[shape.rank] = halves->is_interleaved ? 1 : shape.dims[shape.rank - 1];
    shape.dims[shape.rank - 1] /= shape.dims[shape.rank];
    shape.rank++;
    return ir_reshape(b, table, shape);
}

static IrValue rotate(IrBuilder *b, const Halves *halves, IrValue cosines, IrValue sines)
{
    IrValue signs = pair_signs(b, halves, ir_dtype(b, sines));
    sines = ir_binary(b, IR_MUL, view_table(b, halves, sines), signs);
    cosines = view_table(b, halves, cosines);
    IrValue kept = ir_binary(b, IR_MUL, view_pairs(b, halves, false), cosines);
    return ir_binary(b, IR_ADD, kept, ir_binary(b, IR_MUL, view_pairs(b, halves, true), sines));
}

/* concat(x cos - y sin, x sin + y cos) -> (x, y) cos + (y, x) (signs * sin), with the same bits. */
IrValue recognise_rotated_pairs(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    if (!joins_two_rows(b, node))
        return IR_NONE;
    IrValue parts[2] = {drop_last_axis(b, node->inputs[0]), drop_last_axis(b, node->inputs[1])};
    bool is_interleaved = parts[0] != IR_NONE;
    const IrNode *sub = ir_match(b, is_interleaved ? parts[0] : node->inputs[0], IR_SUB);
    const IrNode *add = ir_match(b, is_interleaved ? parts[1] : node->inputs[1], IR_ADD);
    const IrNode *left = sub ? ir_match(b, sub->inputs[0], IR_MUL) : NULL;
    const IrNode *right = sub ? ir_match(b, sub->inputs[1], IR_MUL) : NULL;
    for (int i = 0; i < 8 && add && left && right; i++) { /* each order of the operands */
        IrValue x = left->inputs[i % 2], y = right->inputs[i / 2 % 2];
        IrValue cosines = match_table(b, sub->inputs[0], x);
        IrValue sines = match_table(b, sub->inputs[1], y);
        Halves halves;
        if (cosines != IR_NONE && sines != IR_NONE &&
            match_table(b, add->inputs[i / 4], x) == sines &&
            match_table(b, add->inputs[1 - i / 4], y) == cosines &&
            match_halves(b, x, y, is_interleaved, &halves) &&
            MATCH_CLAIM(b, node, rewriter, halves.source, cosines, sines))
            return ir_reshape(b, rotate(b, &halves, cosines, sines), node->type.shape);
    }
    return IR_NONE;
}
