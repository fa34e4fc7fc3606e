#include "compiler/onnx/sized.h"

#include "compiler/onnx/compose.h"

bool sized_start(IrBuilder *b, Arena *arena)
{
    Sizes *sizes = b->interceptor
                       ? sizes_of(b)
                       : arena_copy(arena, &(Sizes){{sized_emit}, arena}, 1, sizeof *sizes);
    b->interceptor = (IrInterceptor *)sizes;
    return sizes || error_no_memory(b->error);
}

const SizeNote *sized_note(const IrBuilder *b, IrValue x)
{
    static const SizeNote none;
    const Sizes *sizes = sizes_of(b);
    const SizeNote *note = sizes && x >= 0 && x < sizes->notes.count ? sizes->notes.items[x] : NULL;
    return note && note->node == ir_node(b, x) ? note : &none;
}

IrValue sized_remember(IrBuilder *b, IrValue x, SizeNote note)
{
    Sizes *sizes = sizes_of(b);
    if (x == IR_NONE)
        return x;
    note.node = ir_node(b, x);
    bool ok = true;
    while (sizes->notes.count <= x && ok)
        ok = ARRAY_PUSH(sizes->arena, &sizes->notes, NULL);
    if (ok && (sizes->notes.items[x] = arena_copy(sizes->arena, &note, 1, sizeof note)))
        return x;
    return ir_no_memory(b);
}

/* A slice of everything, which the builder's functions neither make nor look through. */
IrValue sized_label(IrBuilder *b, IrValue x, SizedDims dims)
{
    IrBuilder plain = sizes_ignored(b);
    int64_t starts[MAX_RANK] = {0}, steps[MAX_RANK];
    for (int d = 0; d < MAX_RANK; d++)
        steps[d] = 1;
    int rank = ir_rank(b, x);
    IrNode slice = {IR_SLICE, ir_node(b, x)->type, 1, &x, {{rank, starts}, {rank, steps}}};
    return sized_remember(b, ir_emit(&plain, &slice), (SizeNote){.dims = dims});
}

static IrValue behind_label(const IrGraph *graph, IrValue x)
{
    const IrNode *node = ir_graph_node(graph, x);
    bool is_label =
        node->op == IR_SLICE &&
        shape_equal(&node->type.shape, &ir_graph_node(graph, node->inputs[0])->type.shape);
    for (int d = 0; d < node->type.shape.rank && is_label; d++)
        is_label = node->attributes[IR_SLICE_STEPS].items[d] == 1;
    return is_label ? node->inputs[0] : x;
}

void sized_drop_labels(IrGraph *graph)
{
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        for (int i = 0; i < node->input_count; i++)
            ((IrValue *)node->inputs)[i] = behind_label(graph, node->inputs[i]);
    }
    for (int i = 0; i < graph->outputs.count; i++)
        graph->outputs.items[i].value = behind_label(graph, graph->outputs.items[i].value);
}

uint32_t sized_axes(const IrBuilder *b, IrValue x)
{
    const SizeNote *note = sized_note(b, x);
    uint32_t axes = 0;
    for (int d = 0; d < MAX_RANK && note->node; d++)
        axes |= (uint32_t)(note->dims.at[d] != NULL) << d;
    return axes;
}

bool sized_varies(const IrBuilder *b, IrValue x, int axis)
{
    return axis >= 0 && sized_axes(b, x) >> axis & 1;
}

bool sized_refuse_axes(IrBuilder *b, uint32_t axes)
{
    if (axes)
        onnx_unsupported(b,
                         "it needs a fixed size along axis %d of its operands, but that varies as "
                         "the model runs",
                         __builtin_ctz(axes));
    return !onnx_failed(b);
}

bool sized_check_fixed(IrBuilder *b, IrValue x, uint32_t axes)
{
    return sized_refuse_axes(b, sized_axes(b, x) & axes);
}

bool sized_may_agree(const IrBuilder *b, IrValue x, IrValue y, int axis, int other)
{
    return ir_dim(b, x, axis) == ir_dim(b, y, other) || sized_varies(b, x, axis) ||
           sized_varies(b, y, other);
}

Size sized_size(IrBuilder *b, IrValue x, int axis)
{
    const SizedDim *dim = axis < ir_rank(b, x) ? sized_note(b, x)->dims.at[axis] : NULL;
    int64_t fixed = ir_dim(b, x, axis);
    Size size = size_number(1);
    for (int i = 0; dim && i < dim->count; i++) {
        size = size_apply(b, IR_MUL, size, dim->parts[i].size);
        fixed /= dim->parts[i].room;
    }
    return dim ? size_with(b, IR_MUL, size, fixed) : size_number(fixed);
}

Size sized_elements(IrBuilder *b, IrValue x, uint32_t axes)
{
    Size product = size_number(1);
    for (int d = 0; d < ir_rank(b, x); d++) {
        if (axes >> d & 1)
            product = size_apply(b, IR_MUL, product, sized_size(b, x, d));
    }
    return product;
}

/* With room for one, a dimension would repeat wherever it met another. */
int64_t sized_room(const IrBuilder *b, Size size)
{
    int64_t number;
    return size_is_number(size, &number) ? number : max_i64(size_range(b, size).most, 2);
}

const SizedDim *sized_compact_dim(IrBuilder *b, Size size, int64_t room)
{
    const SizedDim *dim =
        arena_copy(sizes_of(b)->arena, &(SizedDim){1, {{1, room, size}}}, 1, sizeof *dim);
    if (!dim)
        error_no_memory(b->error);
    return dim;
}

IrValue sized_refit(IrBuilder *b, IrValue x, int axis, Size size, int64_t room)
{
    IrBuilder plain = sizes_ignored(b);
    SizedDims dims = sized_note(b, x)->dims;
    int64_t number;
    bool is_fixed = size_is_number(size, &number);
    room = is_fixed ? number : room;
    if (room < 0)
        return ir_fail(b, "a size is negative");
    size_require(b, size, (SizeRange){0, room});
    dims.at[axis] = is_fixed ? NULL : sized_compact_dim(b, size, room);
    return sized_label(b, onnx_fit_axis(&plain, x, axis, room, 0), dims);
}

IrValue sized_resize(IrBuilder *b, IrValue x, int axis, Size size)
{
    return sized_refit(b, x, axis, size,
                       min_i64(sized_room(b, size), max_i64(ir_dim(b, x, axis), 2)));
}

IrValue sized_fit(IrBuilder *b, IrValue x, int axis, Size size, double fill)
{
    IrBuilder plain = sizes_ignored(b);
    Size own = sized_size(b, x, axis);
    int64_t room = sized_room(b, size), number;
    if (size_equal(own, size))
        return x;
    if (!sized_varies(b, x, axis) && size_is_number(size, &number))
        return onnx_fit_axis(b, x, axis, number, fill);
    x = sized_compact(b, x, axis);
    IrValue y = onnx_fit_axis(&plain, x, axis, room, fill);
    if (sized_varies(b, x, axis) && size_range(b, size_apply(b, IR_SUB, own, size)).least < 0)
        y = ir_fill_from(&plain, y, axis, size_value(b, own),
                         scalar_from_double(ir_dtype(b, x), fill));
    return sized_refit(b, sized_label(b, y, sized_note(b, x)->dims), axis, size, room);
}

IrValue sized_iota(IrBuilder *b, Size count)
{
    int64_t number;
    IrValue steps = ir_iota(b, sized_room(b, count));
    return size_is_number(count, &number) ? steps : sized_resize(b, steps, 0, count);
}

IrValue sized_range(IrBuilder *b, Size start, Size count, int64_t step)
{
    IrValue steps = onnx_scale(b, sized_iota(b, count), (double)step);
    return size_equal(start, size_number(0)) ? steps
                                             : ir_binary(b, IR_ADD, steps, size_value(b, start));
}

IrValue sized_slice(IrBuilder *b, IrValue x, int axis, Size start, Size count, int64_t step)
{
    IrBuilder plain = sizes_ignored(b);
    int64_t first, number;
    if (!size_is_number(start, &first) || (step < 0 && sized_varies(b, x, axis)))
        return onnx_take(b, x, sized_range(b, start, count, step), axis);
    if (!sized_varies(b, x, axis) && size_is_number(count, &number))
        return ir_slice_axis(b, x, axis, first, number, step);
    x = sized_compact(b, x, axis);
    int64_t left = step < 0 ? first / -step + 1 : ceil_div(ir_dim(b, x, axis) - first, step);
    IrValue rest = ir_slice_axis(&plain, x, axis, first, max_i64(left, 0), step);
    return sized_resize(b, sized_label(b, rest, sized_note(b, x)->dims), axis, count);
}

IrValue sized_prefix(IrBuilder *b, IrValue x, int axis, Size count)
{
    Size own = sized_size(b, x, axis);
    if (size_equal(own, count))
        return x;
    size_require(b, size_apply(b, IR_SUB, own, count), (SizeRange){0, MAX_ELEMENTS});
    return sized_slice(b, x, axis, size_number(0), count, 1);
}

/* Takes the next digit, from the innermost on, off indices among the elements that count. */
static void add_digit(IrBuilder *b, IrValue *left, IrValue *places, Size base, int64_t step)
{
    IrBuilder plain = sizes_ignored(b);
    if (size_equal(base, size_number(1)))
        return;
    IrValue divisor = ir_binary_number(&plain, IR_MAX, size_value(b, base), 1);
    IrValue digit = onnx_scale(&plain, ir_binary(&plain, IR_REM, *left, divisor), (double)step);
    *places = *places == IR_NONE ? digit : ir_binary(&plain, IR_ADD, *places, digit);
    *left = ir_binary(&plain, IR_DIV, *left, divisor);
}

IrValue sized_compact(IrBuilder *b, IrValue x, int axis)
{
    IrBuilder plain = sizes_ignored(b);
    SizedDims dims = sized_note(b, x)->dims;
    const SizedDim *dim = dims.at[axis];
    int64_t room = ir_dim(b, x, axis), step = 1;
    if (!dim || dim->parts[0].room == room)
        return x;
    dims.at[axis] = sized_compact_dim(b, sized_size(b, x, axis), room);
    if (dim->count == 1 && dim->parts[0].step * dim->parts[0].room == room)
        return sized_label(b, x, dims);
    IrValue left = onnx_coordinate(&plain, x, axis), places = IR_NONE;
    for (int i = dim->count - 1; i >= 0; i--) {
        const SizedPart *part = &dim->parts[i];
        add_digit(b, &left, &places, size_number(part->step / step), step);
        add_digit(b, &left, &places, part->size, part->step);
        step = part->step * part->room;
    }
    add_digit(b, &left, &places, size_number(room / step), step);
    return sized_label(b, ir_gather(&plain, x, places, axis), dims);
}

IrValue sized_mask(IrBuilder *b, IrOp fold, IrValue x, int axis, const SizedDim *dim)
{
    IrBuilder plain = sizes_ignored(b);
    Shape shape = ir_shape(b, x);
    for (int i = 0; dim && i < dim->count; i++) {
        const SizedPart *part = &dim->parts[i];
        int64_t outer = shape.dims[axis] / (part->step * part->room);
        bool is_whole = outer == 1 && part->step == 1;
        int own = axis + !is_whole, length = size_length(b, part->size);
        if (!is_whole)
            x = onnx_replace_axes(&plain, x, axis, 1, SHAPE(outer, part->room, part->step));
        if (length >= 0 && !dtype_is_storage(ir_dtype(b, x))) {
            x = ir_mask(&plain, fold, x, own, length);
        } else {
            Scalar fill = fold == IR_ADD ? (Scalar){ir_dtype(b, x)}
                                         : scalar_identity((ScalarOp)fold, ir_dtype(b, x));
            x = ir_fill_from(&plain, x, own, size_value(b, part->size), fill);
        }
        x = ir_reshape(&plain, x, shape);
    }
    return x;
}
