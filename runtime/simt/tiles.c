/* Resolves the operands of tile copies and fragments, and keeps them inside their memories. */
#include <inttypes.h>

#include "runtime/simt/interpreter.h"

static bool read_shape(const SimtBlock *block, const IsaOperand *list, Shape *shape, Error *error)
{
    shape->rank = list->count;
    operand_read_list(list, block->registers, shape->dims);
    return shape_is_valid(shape) || block_refuse_shape(block, shape, error);
}

static bool bound_tensor(const SimtBlock *block, int operand, const Shape *reach, Place *place,
                         View *view, Error *error)
{
    bool is_empty = shape_elements(reach) == 0;
    operand_tame_strides(reach, is_empty, view->strides);
    if (is_empty) {
        place->address = 0;
        return true;
    }
    Extent extent = {place->address, place->address};
    extent_widen_by_nest(&extent, reach, view->strides, view->dtype);
    return extent_fits(extent, view->dtype, block->memory_bytes[place->space]) ||
           block_refuse_extent(block, -1, operand, extent, view->dtype, error);
}

static bool read_padding(const SimtBlock *block, SimtCopy *copy, Error *error)
{
    const SimtOp *op = simt_block_op(block);
    const IsaOperand *operands = op->instruction->operands;
    DType dtype = copy->source_view.dtype;
    if (op->opcode == SIMT_COPY_PADDED) {
        copy->fill = operand_low_bits(
            (uint64_t)operand_value(operands[COPY_FILL].value, block->registers), dtype);
        return operand_read_padding(&operands[COPY_LOW], block->registers, &copy->shape,
                                    &copy->source_view, &copy->source.address, &copy->padding) ||
               block_refuse_extent(block, -1, COPY_SOURCE, (Extent){.overflows = true}, dtype,
                                   error);
    }
    copy->fill = 0;
    copy->padding.valid = copy->shape;
    for (int d = 0; d < copy->shape.rank; d++) {
        copy->padding.low[d] = 0;
        copy->padding.high[d] = copy->shape.dims[d];
    }
    return true;
}

bool simt_resolve_copy(const SimtBlock *block, SimtCopy *copy, Error *error)
{
    const IsaOperand *operands = simt_block_op(block)->instruction->operands;
    operand_read_tensor(&operands[COPY_RESULT], block->registers, &copy->result,
                        &copy->result_view);
    operand_read_tensor(&operands[COPY_SOURCE], block->registers, &copy->source,
                        &copy->source_view);
    return read_shape(block, &operands[COPY_SHAPE], &copy->shape, error) &&
           read_padding(block, copy, error) &&
           bound_tensor(block, COPY_RESULT, &copy->shape, &copy->result, &copy->result_view,
                        error) &&
           bound_tensor(block, COPY_SOURCE, &copy->padding.valid, &copy->source, &copy->source_view,
                        error);
}

int64_t simt_axis_offset(const SimtAxis *axis, int64_t index)
{
    int64_t offset = 0;
    for (int d = axis->nest.rank - 1; d > 0; index /= axis->nest.dims[d--])
        offset += index % axis->nest.dims[d] * axis->strides[d];
    return axis->nest.rank ? offset + index * axis->strides[0] : 0;
}

SimtSpan simt_tiles_span(const SimtBlock *block, const SimtTiles *tiles, int warp)
{
    const IsaOperand *fragment = tiles->fragment;
    SimtSpan span = {(int32_t)fragment_place(block, fragment, warp, FRAGMENT_ROW_AT),
                     (int32_t)fragment_place(block, fragment, warp, FRAGMENT_COLUMN_AT)};
    if (block->active[warp] && span.row < tiles->rows && span.column < tiles->columns) {
        span.rows = min_i64(fragment->items[FRAGMENT_ROWS].number, tiles->rows - span.row);
        span.columns =
            min_i64(fragment->items[FRAGMENT_COLUMNS].number, tiles->columns - span.column);
    }
    return span;
}

double simt_tiles_points(const SimtBlock *block, const SimtTiles *tiles)
{
    int64_t elements = 0, depth = tiles->matrix_count > 1 ? tiles->matrices->columns.count : 1;
    for (int warp = 0; warp < block->warps; warp++) {
        SimtSpan span = simt_tiles_span(block, tiles, warp);
        elements += span.rows * span.columns;
    }
    return (double)elements * (double)depth;
}

static bool check_places(const SimtBlock *block, const SimtTiles *tiles, Error *error)
{
    for (int warp = 0; warp < block->warps; warp++) {
        SimtSpan span = simt_tiles_span(block, tiles, warp);
        if (block->active[warp] && (span.row < 0 || span.column < 0))
            return block_fault(block, warp * block->width, error,
                               "a fragment starts at row %" PRId64 " and column %" PRId64
                               ", which may not be negative",
                               span.row, span.column);
    }
    return true;
}

static bool read_axis(const SimtBlock *block, const IsaOperand *list, const IsaValue *strides,
                      SimtAxis *axis, Error *error)
{
    if (!read_shape(block, list, &axis->nest, error))
        return false;
    axis->count = shape_elements(&axis->nest);
    for (int d = 0; d < list->count; d++)
        axis->strides[d] = operand_value(strides[d], block->registers);
    operand_tame_strides(&axis->nest, axis->count == 0, axis->strides);
    return true;
}

static bool read_matrix(const SimtBlock *block, const IsaOperand *tensor, const IsaOperand *rows,
                        const IsaOperand *columns, SimtMatrix *matrix, Error *error)
{
    matrix->space = tensor->space;
    matrix->dtype = tensor->dtype;
    matrix->address = operand_value(tensor->value, block->registers);
    return read_axis(block, rows, tensor->items, &matrix->rows, error) &&
           read_axis(block, columns, tensor->items + rows->count, &matrix->columns, error);
}

static void widen_by_axis(Extent *extent, const SimtAxis *axis, DType dtype)
{
    extent_widen_by_nest(extent, &axis->nest, axis->strides, dtype);
}

static void widen_by_points(Extent *extent, const SimtAxis *axis, DType dtype, int64_t first,
                            int64_t count)
{
    int64_t lowest = INT64_MAX, highest = INT64_MIN;
    for (int64_t i = first; i < first + count; i++) {
        int64_t offset = simt_axis_offset(axis, i) * dtype_size(dtype);
        lowest = min_i64(lowest, offset);
        highest = max_i64(highest, offset);
    }
    extent->lowest += lowest;
    extent->highest += highest;
}

/* All of the depth is touched: the columns of `a`, and the rows of `b`. */
static Extent extent_of_span(const SimtTiles *tiles, int index, SimtSpan span)
{
    const SimtMatrix *matrix = &tiles->matrices[index];
    Extent extent = {matrix->address, matrix->address};
    if (index == 1)
        widen_by_axis(&extent, &matrix->rows, matrix->dtype);
    else
        widen_by_points(&extent, &matrix->rows, matrix->dtype, span.row, span.rows);
    if (index == 0 && tiles->matrix_count == 2)
        widen_by_axis(&extent, &matrix->columns, matrix->dtype);
    else
        widen_by_points(&extent, &matrix->columns, matrix->dtype, span.column, span.columns);
    return extent;
}

/* A matrix that fits as a whole needs no look at the warps. One that comes near the ends of 64 bits
 * counts as overflowing, so that its offsets can be added in any order. */
static bool bound_matrix(const SimtBlock *block, const SimtTiles *tiles, int index, int operand,
                         Error *error)
{
    const SimtMatrix *matrix = &tiles->matrices[index];
    if (matrix->rows.count == 0 || matrix->columns.count == 0)
        return true;
    int64_t size = block->memory_bytes[matrix->space];
    Extent whole = {matrix->address, matrix->address};
    widen_by_axis(&whole, &matrix->rows, matrix->dtype);
    widen_by_axis(&whole, &matrix->columns, matrix->dtype);
    if (extent_fits(whole, matrix->dtype, size))
        return true;
    if (!tiles->is_plain)
        return block_refuse_extent(block, -1, operand, whole, matrix->dtype, error);
    whole.overflows |= whole.lowest < INT64_MIN / 4 || whole.highest > INT64_MAX / 4;
    for (int warp = 0; warp < block->warps; warp++) {
        SimtSpan span = simt_tiles_span(block, tiles, warp);
        if (span.rows == 0)
            continue;
        Extent extent = whole.overflows ? whole : extent_of_span(tiles, index, span);
        if (!extent_fits(extent, matrix->dtype, size))
            return block_refuse_extent(block, warp * block->width, operand, extent, matrix->dtype,
                                       error);
    }
    return true;
}

static bool read_product(const SimtBlock *block, const IsaInstruction *mma, SimtTiles *tiles,
                         Error *error)
{
    const IsaOperand *operands = mma->operands;
    const IsaOperand *rows = &operands[MMA_ROWS], *columns = &operands[MMA_COLUMNS],
                     *depth = &operands[MMA_DEPTH];
    tiles->accumulate = operand_value(operands[MMA_ACCUMULATE].value, block->registers) != 0;
    tiles->is_plain = factors_are_plain(mma->extras, operands[1].dtype, operands[2].dtype);
    for (int i = 0; i < tiles->matrix_count; i++) {
        bool is_of_b = factors_side(mma->extras, i);
        if (!read_matrix(block, &operands[isa_factor_operand(mma, i)], is_of_b ? depth : rows,
                         is_of_b ? columns : depth, &tiles->matrices[i], error))
            return false;
    }
    return true;
}

bool simt_resolve_tiles(const SimtBlock *block, SimtTiles *tiles, Error *error)
{
    const SimtOp *op = simt_block_op(block);
    const IsaOperand *operands = op->instruction->operands;
    int tensor = op->opcode != SIMT_FRAGMENT_STORE;
    bool multiplies = op->opcode == SIMT_MMA;
    tiles->fragment = &operands[1 - tensor];
    tiles->extras = op->instruction->extras;
    tiles->matrix_count = multiplies ? factors_input_count(tiles->extras) : 1;
    tiles->accumulate = false;
    tiles->is_plain = true;
    if (multiplies ? !read_product(block, op->instruction, tiles, error)
                   : !read_matrix(block, &operands[tensor], &operands[MOVE_ROWS],
                                  &operands[MOVE_COLUMNS], tiles->matrices, error))
        return false;
    tiles->rows = tiles->matrices[0].rows.count;
    tiles->columns = tiles->matrices[multiplies].columns.count;
    if (!block_require_whole_warps(block, error) || !check_places(block, tiles, error))
        return false;
    for (int i = 0; i < tiles->matrix_count; i++)
        if (!bound_matrix(block, tiles, i,
                          multiplies ? isa_factor_operand(op->instruction, i) : tensor, error))
            return false;
    return true;
}

/* Appends to a nest the largest box of an axis that starts at point `first` and has at most `limit`
 * points, and gives how many it has. */
static int64_t take_box(const SimtAxis *axis, int64_t first, int64_t limit, Shape *shape,
                        View *view)
{
    int64_t points = 1;
    for (int d = axis->nest.rank - 1; d >= 0; d--) {
        int64_t size = axis->nest.dims[d];
        int64_t taken = min_i64(size - first / points % size, limit / points);
        view->strides[shape->rank] = axis->strides[d];
        shape->dims[shape->rank++] = taken;
        points *= taken;
        if (taken < size)
            break;
    }
    return points;
}

bool simt_visit_boxes(const SimtMatrix *matrix, SimtSpan span, SimtBoxVisitor *visit, void *context)
{
    View view = {.dtype = matrix->dtype};
    for (int64_t r = 0, rows; r < span.rows; r += rows) {
        Shape shape = {0};
        rows = take_box(&matrix->rows, span.row + r, span.rows - r, &shape, &view);
        int row_rank = shape.rank;
        for (int64_t c = 0, columns; c < span.columns; c += columns) {
            shape.rank = row_rank;
            columns = take_box(&matrix->columns, span.column + c, span.columns - c, &shape, &view);
            int64_t offset = simt_axis_offset(&matrix->rows, span.row + r) +
                             simt_axis_offset(&matrix->columns, span.column + c);
            if (!visit(context, matrix->address + offset * dtype_size(matrix->dtype), &view,
                       &shape))
                return false;
        }
    }
    return true;
}
