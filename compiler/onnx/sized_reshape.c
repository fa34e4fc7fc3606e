/* Reshapes of tensors whose sizes vary. Most only group the same sizes otherwise, and move nothing.
 * The rest gather the elements that count into their new places. */
#include "compiler/onnx/compose.h"
#include "compiler/onnx/sized.h"

enum { MOST_PARTS = MAX_RANK * SIZED_MAX_PARTS };

/* Those of all dimensions, innermost first, with steps in row-major indices. */
typedef struct {
    int count;
    SizedPart items[MOST_PARTS];
} Parts;

static void list_parts(const IrBuilder *b, IrValue x, Parts *parts)
{
    const SizedDims *dims = &sized_note(b, x)->dims;
    int64_t stride = 1;
    parts->count = 0;
    for (int d = ir_rank(b, x) - 1; d >= 0; stride *= ir_dim(b, x, d--)) {
        for (int i = dims->at[d] ? dims->at[d]->count - 1 : -1; i >= 0; i--) {
            parts->items[parts->count] = dims->at[d]->parts[i];
            parts->items[parts->count++].step *= stride;
        }
    }
}

/* A size that is a multiple of what lies below a dimension leaves that whole. */
static bool raise_part(SizedPart *part, int64_t stride)
{
    int64_t factor = stride / part->step;
    bool can = stride % part->step == 0 && part->room % factor == 0 && part->room > factor &&
               size_divide(part->size, size_number(factor), &part->size);
    *part = (SizedPart){stride, part->room / factor, part->size};
    return can;
}

bool sized_regroup(IrBuilder *b, IrValue x, const Shape *shape, SizedDims *dims)
{
    Parts parts;
    list_parts(b, x, &parts);
    *dims = (SizedDims){0};
    int64_t stride = 1;
    int next = shape_elements(shape) ? 0 : parts.count;
    for (int d = shape->rank - 1; d >= 0; stride *= shape->dims[d--]) {
        int64_t end = stride * shape->dims[d];
        SizedDim dim = {0};
        for (; next < parts.count && parts.items[next].step < end; next++) {
            SizedPart *part = &parts.items[next];
            if (part->step * part->room > end) {
                if (!raise_part(part, end))
                    return false;
                break;
            }
            if (dim.count == SIZED_MAX_PARTS || part->step % stride ||
                end % (part->step * part->room))
                return false;
            memmove(&dim.parts[1], &dim.parts[0], (size_t)dim.count++ * sizeof *part);
            dim.parts[0] = (SizedPart){part->step / stride, part->room, part->size};
        }
        if (dim.count && !(dims->at[d] = arena_copy(sizes_of(b)->arena, &dim, 1, sizeof dim)))
            return error_no_memory(b->error);
    }
    return true;
}

/* The room of a dimension that takes the next elements, from `stride` on, up to a size. 0 if that
 * ends within one of the parts. */
static int64_t take_room(const Parts *parts, int64_t stride, Size size)
{
    int64_t room = 1, number;
    for (int i = 0; !size_is_number(size, &number); i++) {
        if (i == parts->count)
            return 0;
        const SizedPart *part = &parts->items[i];
        if (part->step < stride * room)
            continue;
        int64_t between = part->step / (stride * room);
        if (part->step % (stride * room) || !size_divide(size, size_number(between), &size) ||
            !size_divide(size, part->size, &size))
            return 0;
        room *= between * part->room;
    }
    return number > 0 && number <= MAX_ELEMENTS / room / stride ? room * number : 0;
}

/* IR_NONE unless nothing has to move. */
static IrValue regroup(IrBuilder *b, IrValue x, const Size *sizes, int rank)
{
    IrBuilder plain = sizes_ignored(b);
    Parts parts;
    list_parts(b, x, &parts);
    Shape shape = {rank};
    int64_t stride = 1;
    for (int d = rank - 1; d >= 0 && stride; d--)
        stride *= shape.dims[d] = take_room(&parts, stride, sizes[d]);
    SizedDims dims;
    if (!stride || stride != ir_elements(b, x) || !sized_regroup(b, x, &shape, &dims))
        return IR_NONE;
    IrValue y = sized_label(b, ir_reshape(&plain, x, shape), dims);
    for (int d = 0; d < rank; d++) {
        if (!size_equal(sized_size(b, y, d), sizes[d]))
            return IR_NONE;
    }
    return y;
}

static IrValue gather_into(IrBuilder *b, IrValue flat, const Size *sizes, Shape shape)
{
    IrBuilder plain = sizes_ignored(b);
    IrValue places = ir_number(&plain, DTYPE_I64, 0);
    for (int d = 0; d < shape.rank; d++) {
        places = ir_binary(&plain, IR_MUL, places, size_value(b, sizes[d]));
        places =
            ir_binary(&plain, IR_ADD, places, ir_coordinate(&plain, shape.dims[d], d, shape.rank));
    }
    places = ir_binary_number(&plain, IR_MIN, places, (double)(ir_dim(b, flat, 0) - 1));
    return onnx_take(&plain, flat, places, 0);
}

IrValue sized_reshape(IrBuilder *b, IrValue x, const Size *sizes, int rank)
{
    IrBuilder plain = sizes_ignored(b);
    IrValue y = regroup(b, x, sizes, rank);
    if (y != IR_NONE || onnx_failed(b))
        return y;
    Shape shape = {rank};
    Size total = size_number(1);
    int64_t number;
    bool is_prefix = true; /* only the first size varies */
    for (int d = 0; d < rank; d++) {
        shape.dims[d] = sized_room(b, sizes[d]);
        is_prefix &= !d || size_is_number(sizes[d], &number);
    }
    if (!shape_is_valid(&shape))
        return ir_fail(b, "the new shape is negative, or could be too large");
    for (int d = 0; d < rank; d++)
        total = size_apply(b, IR_MUL, total, sizes[d]);
    Size excess = size_apply(b, IR_SUB, total, sized_elements(b, x, ~0u));
    if (size_is_number(excess, &number) && number)
        return ir_fail(b, "the new shape has another number of elements");
    size_require(b, excess, (SizeRange){0, 0});
    y = sized_compact(b, ir_reshape(b, x, SHAPE(ir_elements(b, x))), 0);
    y = is_prefix || !ir_elements(b, y)
            ? ir_reshape(&plain, onnx_fit_axis(&plain, y, 0, shape_elements(&shape), 0), shape)
            : gather_into(b, y, sizes, shape);
    SizedDims dims = {0};
    for (int d = 0; d < rank; d++)
        dims.at[d] = size_is_number(sizes[d], &number)
                         ? NULL
                         : sized_compact_dim(b, sizes[d], shape.dims[d]);
    return sized_label(b, y, dims);
}
