/* Loads and stores of fragments. The registers of one whose elements have 32 bits are a dense
 * row-major tile as they lie; any other is staged as one. */
#include "runtime/simt/interpreter.h"

/* Each dimension repeats the offsets of those within it, so short ones cost no divisions. */
static void repeat_offsets(const SimtAxis *axis, int64_t size, int64_t count, int64_t *offsets)
{
    offsets[0] = 0;
    int64_t done = 1;
    for (int d = axis->nest.rank - 1; d >= 0 && done < count; d--) {
        int64_t period = done, end = d ? min_i64(count, period * axis->nest.dims[d]) : count;
        for (int64_t stride = axis->strides[d]; done < end; done++)
            offsets[done] = offsets[done - period] + stride * size;
    }
}

void axis_offsets(const SimtAxis *axis, DType dtype, int64_t first, int64_t count, int64_t *offsets)
{
    if (first == 0 && count > 0 && axis->nest.rank > 1) {
        repeat_offsets(axis, dtype_size(dtype), count, offsets);
        return;
    }
    int last = axis->nest.rank - 1;
    int64_t size = dtype_size(dtype), step = last < 0 ? 0 : axis->strides[last] * size;
    for (int64_t done = 0, run; done < count; done += run) {
        int64_t offset = simt_axis_offset(axis, first + done) * size;
        run = count - done;
        if (last > 0)
            run = min_i64(run, axis->nest.dims[last] - (first + done) % axis->nest.dims[last]);
        for (int64_t i = 0; i < run; i++)
            offsets[done + i] = offset + i * step;
    }
}

/* Evenly spaced offsets. */
typedef struct {
    int64_t count, step;
} Run;

static Run run_at(const int64_t *offsets, int64_t first, int64_t end)
{
    Run run = {1, first + 1 < end ? offsets[first + 1] - offsets[first] : 0};
    while (first + run.count < end &&
           offsets[first + run.count] - offsets[first + run.count - 1] == run.step)
        run.count++;
    return run;
}

static void move_blocks(const Kernels *kernels, const Patch *patch, Plane tile, bool stores)
{
    int64_t size = dtype_size(patch->dtype);
    Run down, across;
    for (int64_t row = 0; row < patch->row_count; row += down.count) {
        down = run_at(patch->rows, row, patch->row_count);
        for (int64_t column = 0; column < patch->column_count; column += across.count) {
            across = run_at(patch->columns, column, patch->column_count);
            Plane memory = {displaced(patch->memory, patch->rows[row] + patch->columns[column]),
                            patch->dtype, down.step / size, across.step / size};
            Plane part = {plane_at(&tile, row, column), tile.dtype, tile.row_stride, 1};
            Block block = {
                down.count, across.count, {stores ? memory : part, stores ? part : memory}};
            /* The kernel is quickest along the rows of the result. */
            if (stores && memory.row_stride == 1)
                block = (Block){across.count,
                                down.count,
                                {{memory.data, tile.dtype, memory.stride, 1},
                                 {part.data, tile.dtype, 1, part.row_stride}}};
            kernels->copy(&block);
        }
    }
}

void patch_move(const Interpreter *in, const Patch *patch, void *tile, int64_t tile_columns,
                bool stores)
{
    const Kernels *kernels = in->tile_kernels;
    int64_t size = dtype_size(patch->dtype), bytes = patch->column_count * size;
    if (bytes % 4 || !offsets_are_dense(patch->columns, patch->column_count, size)) {
        move_blocks(kernels, patch, (Plane){tile, patch->dtype, tile_columns, 1}, stores);
        return;
    }
    TileRows rows = {tile,
                     displaced(patch->memory, patch->columns[0]),
                     tile_columns * size,
                     patch->row_count,
                     bytes,
                     patch->rows};
    (stores ? kernels->warps->store_rows : kernels->warps->load_rows)(&rows);
}

void *fragment_open(Interpreter *in, const IsaOperand *fragment, int warp)
{
    if (dtype_size(fragment->dtype) == 4)
        return simt_block_row(&in->block, warp, fragment->lanes.first);
    values_read(in, fragment, warp, isa_value_count(fragment), in->scratch->tiles[0]);
    return in->scratch->tiles[0];
}

void fragment_close(Interpreter *in, const IsaOperand *fragment, int warp)
{
    if (dtype_size(fragment->dtype) != 4)
        values_write(in, fragment, warp, in->warps.whole, in->scratch->tiles[0]);
}

static void settle_matrix(Loans *loans, const SimtMatrix *matrix)
{
    Extent extent = {matrix->address, matrix->address};
    extent_widen_by_nest(&extent, &matrix->rows.nest, matrix->rows.strides, matrix->dtype);
    extent_widen_by_nest(&extent, &matrix->columns.nest, matrix->columns.strides, matrix->dtype);
    if (extent_is_near(extent))
        loans_settle(loans, (Span){extent.lowest, extent.highest + dtype_size(matrix->dtype)});
    else
        loans_settle_all(loans);
}

bool run_fragment_move(Interpreter *in, const Routine *routine, Error *error)
{
    SimtTiles tiles;
    if (!simt_resolve_tiles(&in->block, &tiles, error))
        return false;
    const SimtMatrix *matrix = &tiles.matrices[0];
    Scratch *scratch = in->scratch;
    bool stores = routine->op->opcode == SIMT_FRAGMENT_STORE;
    if (matrix->space == SPACE_SCRATCHPAD && in->loans.count)
        settle_matrix(&in->loans, matrix);
    SimtSpan last = {-1, -1}; /* neighbouring warps share their rows or their columns */
    for (int warp = 0; warp < in->block.warps; warp++) {
        SimtSpan span = simt_tiles_span(&in->block, &tiles, warp);
        if (span.rows == 0)
            continue;
        if (span.row != last.row)
            axis_offsets(&matrix->rows, matrix->dtype, span.row, span.rows, scratch->rows);
        if (span.column != last.column)
            axis_offsets(&matrix->columns, matrix->dtype, span.column, span.columns,
                         scratch->columns);
        last = span;
        Patch patch = {displaced(in->block.memory[matrix->space], matrix->address),
                       matrix->dtype,
                       scratch->rows,
                       scratch->columns,
                       span.rows,
                       span.columns};
        patch_move(in, &patch, fragment_open(in, tiles.fragment, warp),
                   tiles.fragment->items[FRAGMENT_COLUMNS].number, stores);
        if (!stores)
            fragment_close(in, tiles.fragment, warp);
    }
    return true;
}

bool run_fragment_places(Interpreter *in, const Routine *routine, Error *error)
{
    const SimtBlock *block = &in->block;
    if (!block_require_whole_warps(block, error))
        return false;
    const IsaOperand *operands = routine_operands(routine);
    const IsaValue *items = operands[1].items;
    bool of_rows = routine->op->opcode == SIMT_FRAGMENT_ROW;
    uint32_t rows = (uint32_t)items[FRAGMENT_ROWS].number,
             columns = (uint32_t)items[FRAGMENT_COLUMNS].number;
    for (int warp = 0; warp < block->warps; warp++) {
        uint32_t first = fragment_place(block, &operands[1], warp,
                                        of_rows ? FRAGMENT_ROW_AT : FRAGMENT_COLUMN_AT);
        uint32_t *result = simt_block_row(block, warp, operands[0].lanes.first);
        for (uint32_t row = 0; row < rows && block->active[warp]; row++)
            for (uint32_t column = 0; column < columns; column++)
                *result++ = first + (of_rows ? row : column);
    }
    return true;
}
