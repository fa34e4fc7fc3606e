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

bool fragment_make_key(Interpreter *in, const Routine *routine, const IsaOperand *fragment)
{
    const SimtBlock *block = &in->block;
    routine_start_key(in, routine);
    for (int warp = 0; warp < block->warps; warp++) {
        uint64_t place = (uint64_t)fragment_place(block, fragment, warp, FRAGMENT_ROW_AT) << 32 |
                         fragment_place(block, fragment, warp, FRAGMENT_COLUMN_AT);
        if (block->active[warp] && (block->active[warp] != in->warps.whole || place == UINT64_MAX))
            return false;
        plans_extend_key(&in->plans, block->active[warp] ? (int64_t)place : -1);
    }
    return true;
}

/* The offsets from a matrix's address at which its elements lie. */
static Extent extent_of(const SimtMatrix *matrix)
{
    Extent extent = {0};
    extent_widen_by_nest(&extent, &matrix->rows.nest, matrix->rows.strides, matrix->dtype);
    extent_widen_by_nest(&extent, &matrix->columns.nest, matrix->columns.strides, matrix->dtype);
    return extent;
}

/* The move of a fragment of words whose columns are adjacent, for any address in a range. */
typedef struct {
    AddressRange addresses; /* empty if it cannot be planned */
    Span reach;             /* from the address */
    int count;
    struct WarpRows {
        TileRows rows; /* without `memory` */
        int64_t first_column;
    } warps[];
} MovePlan;

static bool plan_warp(Interpreter *in, const SimtTiles *tiles, int warp, MovePlan *plan)
{
    const SimtMatrix *matrix = tiles->matrices;
    SimtSpan span = simt_tiles_span(&in->block, tiles, warp);
    if (span.rows == 0)
        return true;
    int64_t *rows = plans_allocate(&in->plans, span.rows, sizeof *rows),
            *columns = in->scratch->columns;
    if (!rows)
        return false;
    axis_offsets(&matrix->rows, matrix->dtype, span.row, span.rows, rows);
    axis_offsets(&matrix->columns, matrix->dtype, span.column, span.columns, columns);
    plan->warps[plan->count++] = (struct WarpRows){
        {fragment_open(in, tiles->fragment, warp), NULL,
         tiles->fragment->items[FRAGMENT_COLUMNS].number * 4, span.rows, span.columns * 4, rows},
        columns[0]};
    return offsets_are_dense(columns, span.columns, 4);
}

static void plan_move(Interpreter *in, const SimtTiles *tiles)
{
    Extent extent = extent_of(tiles->matrices);
    make_room_for_plan(in);
    MovePlan *plan = plans_allocate(
        &in->plans, 1, (int64_t)(sizeof *plan + (size_t)in->block.warps * sizeof *plan->warps));
    *plan = (MovePlan){{0, -1}};
    bool is_usable = extent_is_near(extent) && tiles->rows && tiles->columns;
    for (int warp = 0; warp < in->block.warps && is_usable; warp++)
        is_usable = plan_warp(in, tiles, warp, plan);
    if (is_usable) {
        plan->addresses = address_range(extent, 4, in->block.memory_bytes[tiles->matrices->space]);
        plan->reach = (Span){extent.lowest, extent.highest + 4};
    }
    plans_add(&in->plans, plan);
}

static void move_as_planned(Interpreter *in, const MovePlan *plan, Space space, int64_t address,
                            bool stores)
{
    const WarpKernels *kernels = in->tile_kernels->warps;
    if (space == SPACE_SCRATCHPAD && in->loans.count)
        loans_settle(&in->loans, (Span){address + plan->reach.start, address + plan->reach.end});
    for (const struct WarpRows *warp = plan->warps; warp < plan->warps + plan->count; warp++) {
        TileRows rows = warp->rows;
        rows.memory = displaced(in->block.memory[space], address + warp->first_column);
        (stores ? kernels->store_rows : kernels->load_rows)(&rows);
    }
}

static void move_unplanned(Interpreter *in, const SimtTiles *tiles, bool stores)
{
    const SimtMatrix *matrix = tiles->matrices;
    Scratch *scratch = in->scratch;
    if (matrix->space == SPACE_SCRATCHPAD)
        loans_settle_all(&in->loans);
    SimtSpan last = {-1, -1}; /* neighbouring warps share their rows or their columns */
    for (int warp = 0; warp < in->block.warps; warp++) {
        SimtSpan span = simt_tiles_span(&in->block, tiles, warp);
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
        patch_move(in, &patch, fragment_open(in, tiles->fragment, warp),
                   tiles->fragment->items[FRAGMENT_COLUMNS].number, stores);
        if (!stores)
            fragment_close(in, tiles->fragment, warp);
    }
}

bool run_fragment_move(Interpreter *in, const Routine *routine, Error *error)
{
    bool stores = routine->op->opcode == SIMT_FRAGMENT_STORE;
    const IsaOperand *tensor = &routine_operands(routine)[!stores];
    int64_t address = routine_value(in, routine, !stores);
    bool has_key = dtype_size(tensor->dtype) == 4 &&
                   fragment_make_key(in, routine, &routine_operands(routine)[stores]);
    const MovePlan *plan = has_key ? plans_find(&in->plans) : NULL;
    if (plan && address_is_in(address, plan->addresses)) {
        move_as_planned(in, plan, tensor->space, address, stores);
        return true;
    }
    SimtTiles tiles;
    if (!simt_resolve_tiles(&in->block, &tiles, error))
        return false;
    if (has_key && !plan)
        plan_move(in, &tiles);
    move_unplanned(in, &tiles, stores);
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
