/* The operators that read shapes or take them, for sizes that vary from run to run. */
#include <inttypes.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/scope.h"
#include "compiler/onnx/sized.h"
#include "compiler/onnx/sized_operators.h"

typedef struct {
    int count;
    Size items[SIZED_MAX_ELEMENTS];
} SizeList;

/* An operand that gives sizes, or the attribute that stands for it. Bounds of slices may be as
 * large as an i64 holds, and are brought nearer. */
static SizeList read_sizes(IrBuilder *b, const OnnxNode *node, const char *name, int index)
{
    SizeList list = {0};
    const Size *noted = sized_note(b, onnx_input(node, index))->elements;
    IrInts numbers = noted ? (IrInts){0} : onnx_ints_or_input(b, node, name, index);
    int64_t count = noted ? ir_elements(b, node->inputs[index]) : numbers.count, number;
    if (count > SIZED_MAX_ELEMENTS)
        onnx_unsupported(b, "beside sizes that vary, it takes at most %d", SIZED_MAX_ELEMENTS);
    for (; list.count < count && !onnx_failed(b); list.count++) {
        Size size = noted ? noted[list.count] : size_number(numbers.items[list.count]);
        if (size_is_number(size, &number))
            size = size_number(max_i64(min_i64(number, MAX_ELEMENTS), -MAX_ELEMENTS));
        list.items[list.count] = size;
    }
    return list;
}

static SizeList read_shape(IrBuilder *b, const OnnxNode *node, int index)
{
    SizeList list = read_sizes(b, node, "shape", index);
    if (list.count > MAX_RANK)
        onnx_unsupported(b, "the result has more than %d dimensions", MAX_RANK);
    list.count = onnx_failed(b) ? 0 : list.count;
    return list;
}

static bool is(Size size, int64_t number)
{
    return size_equal(size, size_number(number));
}

IrValue onnx_sized_shape(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    int first, count = onnx_shape_span(b, node, &first);
    Size sizes[MAX_RANK];
    for (int i = 0; i < count; i++)
        sizes[i] = sized_size(b, x, first + i);
    return sized_tensor_of(b, DTYPE_I64, SHAPE(count), sizes);
}

IrValue onnx_sized_size(IrBuilder *b, const OnnxNode *node)
{
    Size size = sized_elements(b, node->inputs[0], ~0u);
    return sized_tensor_of(b, DTYPE_I64, (Shape){0}, &size);
}

IrValue onnx_sized_reshape(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    SizeList sizes = read_shape(b, node, 1);
    bool allows_zero = onnx_flag(b, node, "allowzero", false), varies = sized_axes(b, x);
    Size rest = size_number(1);
    Shape shape = {sizes.count};
    int open = -1;
    for (int d = 0; d < sizes.count; d++) {
        if (is(sizes.items[d], 0) && !allows_zero)
            sizes.items[d] = d < ir_rank(b, x) ? sized_size(b, x, d) : size_number(-1);
        if (is(sizes.items[d], -1) && open < 0)
            open = d;
        else
            rest = size_apply(b, IR_MUL, rest, sizes.items[d]);
    }
    if (open >= 0)
        sizes.items[open] = size_apply(b, IR_DIV, sized_elements(b, x, ~0u), rest);
    for (int d = 0; d < sizes.count; d++)
        varies |= !size_is_number(sizes.items[d], &shape.dims[d]);
    return varies ? sized_reshape(b, x, sizes.items, sizes.count) : ir_reshape(b, x, shape);
}

/* A size that varies is never repeated, so where it may be 1, a run must ask for that very size. */
static void forbid_repeats(IrBuilder *b, Size own, Size asked)
{
    if (!is(asked, 1) && size_range(b, own).least <= 1)
        size_require(b, size_apply(b, IR_SUB, own, asked), (SizeRange){0, 0});
}

/* A size that the operand has already stays as it is. */
static IrValue expand(IrBuilder *b, IrValue x, const SizeList *sizes)
{
    x = ir_raise_rank(b, x, (int)max_i64(sizes->count, ir_rank(b, x)));
    Shape from = ir_shape(b, x), shape = from;
    int first = shape.rank - sizes->count;
    for (int i = 0; i < sizes->count && !onnx_failed(b); i++) {
        int64_t number;
        bool is_fixed = size_is_number(sizes->items[i], &number);
        if (sized_varies(b, x, first + i))
            forbid_repeats(b, sized_size(b, x, first + i), sizes->items[i]);
        if (from.dims[first + i] == 1 ||
            (is_fixed && number != 1 && !sized_varies(b, x, first + i)))
            shape.dims[first + i] = sized_room(b, sizes->items[i]);
    }
    x = ir_broadcast(b, x, shape);
    for (int i = 0; i < sizes->count && !onnx_failed(b); i++) {
        int64_t number;
        if (from.dims[first + i] == 1 && !size_is_number(sizes->items[i], &number))
            x = sized_resize(b, x, first + i, sizes->items[i]);
    }
    return x;
}

IrValue onnx_sized_expand(IrBuilder *b, const OnnxNode *node)
{
    SizeList sizes = read_shape(b, node, 1);
    return expand(b, node->inputs[0], &sizes);
}

IrValue onnx_sized_constant_of_shape(IrBuilder *b, const OnnxNode *node)
{
    SizeList sizes = read_shape(b, node, 0);
    return expand(b, onnx_filler(b, node), &sizes);
}

IrValue onnx_sized_tile(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    SizeList repeats = read_shape(b, node, 1);
    onnx_check_count(b, "repeats", repeats.count, ir_rank(b, x));
    for (int d = repeats.count - 1; d >= 0 && !onnx_failed(b); d--) {
        if (is(repeats.items[d], 1))
            continue;
        x = onnx_replace_axes(b, x, d, 0, SHAPE(1));
        SizeList sizes = {ir_rank(b, x) - d, {repeats.items[d]}};
        for (int i = 1; i < sizes.count; i++)
            sizes.items[i] = size_number(1);
        x = onnx_merge_axes(b, expand(b, x, &sizes), d, 2);
    }
    return x;
}

/* Of the steps from `start` that stay short of `end`. */
static Size count_steps(IrBuilder *b, Size start, Size end, int64_t step)
{
    Size distance =
        step > 0 ? size_apply(b, IR_SUB, end, start) : size_apply(b, IR_SUB, start, end);
    distance = size_with(b, IR_ADD, size_with(b, IR_MAX, distance, 0), abs_i64(step) - 1);
    return size_with(b, IR_DIV, distance, abs_i64(step));
}

IrValue onnx_sized_range(IrBuilder *b, const OnnxNode *node)
{
    Size numbers[3];
    for (int i = 0; i < 3; i++)
        numbers[i] = read_sizes(b, node, "", i).items[0];
    int64_t step;
    if (!size_is_number(numbers[2], &step) || !step)
        return ir_fail(b, "its step must be fixed, and not zero");
    IrValue steps = sized_range(b, numbers[0], count_steps(b, numbers[0], numbers[1], step), step);
    return ir_cast(b, steps, ir_dtype(b, node->inputs[0]));
}

static Size clamp_index(IrBuilder *b, Size index, Size size, int64_t lowest, int64_t slack)
{
    Size is_negative = size_with(b, IR_LT, index, 0);
    index = size_apply(b, IR_ADD, index, size_apply(b, IR_MUL, is_negative, size));
    return size_with(b, IR_MAX, size_apply(b, IR_MIN, index, size_with(b, IR_SUB, size, slack)),
                     lowest);
}

IrValue onnx_sized_slice(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    SizeList starts = read_sizes(b, node, "starts", 1), ends = read_sizes(b, node, "ends", 2);
    IrInts listed = onnx_ints_or_input(b, node, "axes", 3), steps = onnx_constant_ints(b, node, 4);
    OnnxAxes axes = onnx_axes_or_all(b, listed, ir_rank(b, x));
    int count = listed.count ? listed.count : (int)min_i64(starts.count, ir_rank(b, x));
    if (!onnx_check_count(b, "starts", starts.count, count) ||
        !onnx_check_count(b, "ends", ends.count, count) ||
        (steps.count && !onnx_check_count(b, "steps", steps.count, count)))
        return IR_NONE;
    for (int i = 0; i < count && !onnx_failed(b); i++) {
        int64_t step = steps.count ? steps.items[i] : 1;
        step = max_i64(min_i64(step, MAX_ELEMENTS), -MAX_ELEMENTS);
        if (step == 0)
            return ir_fail(b, "a step is zero");
        Size size = sized_size(b, x, axes.items[i]);
        Size start = clamp_index(b, starts.items[i], size, 0, step < 0);
        Size end = clamp_index(b, ends.items[i], size, -(step < 0), step < 0);
        Size taken = size_apply(b, IR_MIN, count_steps(b, start, end, step), size);
        /* Beyond the end nothing is taken, so a fixed start needs no clamping. */
        int64_t first;
        if (step > 0 && size_is_number(starts.items[i], &first) && first >= 0)
            start = size_number(min_i64(first, ir_dim(b, x, axes.items[i])));
        x = sized_slice(b, x, axes.items[i], start, taken, step);
    }
    return x;
}

IrValue onnx_sized_split(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    int axis = onnx_axis(b, node, 0, ir_rank(b, x));
    if (!sized_varies(b, x, axis) && !sized_note(b, onnx_input(node, 1))->elements)
        return node->op->lower(b, node);
    SizeList sizes = read_sizes(b, node, "split", 1);
    if (sizes.count != node->output_count)
        return onnx_unsupported(b,
                                "along an axis whose size varies, it needs the size of each part");
    Size start = size_number(0);
    for (int i = 0; i < sizes.count && !onnx_failed(b); i++) {
        node->outputs[i] = sized_slice(b, x, axis, start, sizes.items[i], 1);
        start = size_apply(b, IR_ADD, start, sizes.items[i]);
    }
    size_require(b, size_apply(b, IR_SUB, sized_size(b, x, axis), start), (SizeRange){0, 0});
    return node->outputs[0];
}

IrValue onnx_sized_top_k(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    int axis = onnx_axis(b, node, -1, ir_rank(b, x));
    Size k = onnx_input(node, 1) == IR_NONE ? size_number(onnx_int(b, node, "k", -1))
                                            : read_sizes(b, node, "k", 1).items[0];
    int64_t room = min_i64(size_range(b, k).most, ir_dim(b, x, axis));
    if (room < 0 || size_range(b, k).least > room)
        return ir_fail(b, "it needs a k from 0 to the size of axis %d", axis);
    size_require(b, size_apply(b, IR_SUB, sized_size(b, x, axis), k), (SizeRange){0, MAX_ELEMENTS});
    IrValue indices = ir_sort(b, x, axis, room, onnx_flag(b, node, "largest", true));
    indices = sized_resize(b, indices, axis, k);
    if (onnx_wants_output(node, 1))
        node->outputs[1] = indices;
    return ir_gather(b, x, indices, axis);
}

static IrValue choose(IrBuilder *b, IrValue condition, IrValue *sides)
{
    IrBuilder plain = sizes_ignored(b);
    SizedDims dims = {0};
    for (int d = 0; d < ir_rank(b, sides[0]); d++) {
        Size sizes[] = {sized_size(b, sides[0], d), sized_size(b, sides[1], d)}, size = sizes[0];
        if (!size_equal(sizes[0], sizes[1])) {
            SizeRange first = size_range(b, sizes[0]), second = size_range(b, sizes[1]);
            IrValue count = size_value(b, sizes[0]);
            count = ir_select(&plain, condition, count, size_value(b, sizes[1]));
            size = size_found(
                b, count,
                (SizeRange){min_i64(first.least, second.least), max_i64(first.most, second.most)});
        }
        int64_t room = max_i64(max_i64(ir_dim(b, sides[0], d), ir_dim(b, sides[1], d)), 2);
        for (int i = 0; i < 2; i++)
            sides[i] = sized_refit(b, sized_compact(b, sides[i], d), d, size, room);
        dims.at[d] = sized_note(b, sides[0])->dims.at[d];
    }
    return sized_label(b, ir_select(&plain, condition, sides[0], sides[1]), dims);
}

/* A condition on sizes mostly guards a special case, such as that of no elements, and gives a
 * result of another size. So both sides are computed, and one is chosen. */
IrValue onnx_sized_if(IrBuilder *b, const OnnxNode *node)
{
    OnnxImporter *importer = node->scope->importer;
    int count = node->output_count;
    IrValue condition = ir_reshape(b, node->inputs[0], (Shape){0});
    IrValue *values = onnx_alloc(b, node, 2 * (int64_t)count, sizeof *values);
    if (!values || !onnx_import_subgraph(node, "then_branch", (OnnxList){0}, values, count) ||
        !onnx_import_subgraph(node, "else_branch", (OnnxList){0}, values + count, count))
        return IR_NONE;
    IrValue block = onnx_blocked_by(importer, (OnnxList){values, 2 * count});
    onnx_set_outputs(node, block);
    for (int i = 0; i < count && block == IR_NONE && !onnx_failed(b); i++) {
        IrValue sides[] = {values[i], values[count + i]};
        if (!onnx_needs_output(node, i))
            continue;
        if (min_i64(sides[0], sides[1]) < 0 || ir_rank(b, sides[0]) != ir_rank(b, sides[1]))
            return onnx_unsupported(b,
                                    "its branches give %s and %s, and a rank cannot depend on a "
                                    "size that varies",
                                    onnx_form_text(importer, sides[0]),
                                    onnx_form_text(importer, sides[1]));
        node->outputs[i] = choose(b, condition, sides);
    }
    return node->outputs[0];
}
