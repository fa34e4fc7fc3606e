/* `mma`. One that sums in f32 is planned as tables of offsets for the microkernel, which reads
 * shared memory in place, or 16-bit floats once they are widened. Any other is gathered into dense
 * tiles for host_contract. */
#include "runtime/simt/product.h"

/* As much of the depth as the scratch tiles hold. It is even, since bf16 goes in pairs. */
static int64_t depth_at_a_time(SimtSpan span, DType dtype)
{
    int64_t most = SCRATCH_TILE_BYTES / (max_i64(span.rows, span.columns) * dtype_size(dtype));
    return min_i64(most, MAX_TILE_ELEMENTS) & -2;
}

static void multiply_span(Interpreter *in, const SimtTiles *tiles, SimtSpan span, void *sums)
{
    Scratch *scratch = in->scratch;
    const SimtMatrix *a = &tiles->matrices[0], *b = &tiles->matrices[1];
    uint8_t *shared = in->block.memory[SPACE_SCRATCHPAD];
    View result = {
        sums, tiles->fragment->dtype, {tiles->fragment->items[FRAGMENT_COLUMNS].number, 1}};
    int64_t depth = a->columns.count, most = depth_at_a_time(span, a->dtype);
    if (depth == 0) {
        host_contract(in->host, &SHAPE(span.rows, span.columns, 0), &result,
                      &(View){sums, a->dtype, {1, 0, 1}}, &(View){sums, b->dtype, {0, 1, 1}},
                      tiles->accumulate);
        return;
    }
    axis_offsets(&a->rows, a->dtype, span.row, span.rows, scratch->rows);
    axis_offsets(&b->columns, b->dtype, span.column, span.columns, scratch->columns);
    for (int64_t k = 0; k < depth; k += most) {
        int64_t count = min_i64(most, depth - k);
        axis_offsets(&a->columns, a->dtype, k, count, scratch->depth);
        patch_move(in,
                   &(Patch){displaced(shared, a->address), a->dtype, scratch->rows, scratch->depth,
                            span.rows, count},
                   scratch->tiles[1], count, false);
        axis_offsets(&b->rows, b->dtype, k, count, scratch->depth);
        patch_move(in,
                   &(Patch){displaced(shared, b->address), b->dtype, scratch->depth,
                            scratch->columns, count, span.columns},
                   scratch->tiles[2], span.columns, false);
        host_contract(in->host, &SHAPE(span.rows, span.columns, count), &result,
                      &(View){scratch->tiles[1], a->dtype, {count, 0, 1}},
                      &(View){scratch->tiles[2], b->dtype, {0, 1, span.columns}},
                      tiles->accumulate || k > 0);
    }
}

static void multiply_gathered(Interpreter *in, const SimtTiles *tiles)
{
    for (int warp = 0; warp < in->block.warps; warp++) {
        SimtSpan span = simt_tiles_span(&in->block, tiles, warp);
        if (span.rows == 0)
            continue;
        multiply_span(in, tiles, span, fragment_open(in, tiles->fragment, warp));
        fragment_close(in, tiles->fragment, warp);
    }
}

static const char *packed(const Interpreter *in, Packing packing, const char *source)
{
    if (!packing.rows)
        return source;
    packing.source = source;
    in->tile_kernels->pack(&packing);
    return (const char *)packing.packed;
}

/* False if the plan does not serve for these addresses. */
static bool multiply_planned(Interpreter *in, const Routine *routine, const ProductPlan *plan)
{
    int64_t a = routine_value(in, routine, 1), b = routine_value(in, routine, 2);
    if (!plan->is_usable || !address_is_in(a, plan->a) || !address_is_in(b, plan->b))
        return false;
    uint8_t *shared = in->block.memory[SPACE_SCRATCHPAD];
    ProductData data = {(char *)in->block.lanes,
                        NULL,
                        NULL,
                        operand_value(routine_operands(routine)[6].value, in->block.registers) != 0,
                        in->copies.sources,
                        in->copies.count,
                        routine_operands(routine)[1].dtype == DTYPE_BF16};
    for (const ProductPart *part = plan->parts; part; part = part->next) {
        data.a = packed(in, part->widening, displaced(shared, a));
        data.b = packed(in, part->packing, displaced(shared, b));
        in->tile_kernels->warps->multiply(&part->product, &data);
    }
    return true;
}

/* The key has each warp's place, or a place that no fragment has for a warp that is inactive. A
 * warp that is partly active, or truly at that place, is a fault, and has no key. */
static bool make_key(Interpreter *in, const Routine *routine)
{
    const SimtBlock *block = &in->block;
    const IsaOperand *fragment = routine_operands(routine);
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

bool run_product(Interpreter *in, const Routine *routine, Error *error)
{
    DType dtype = routine_operands(routine)[1].dtype;
    bool has_kernel = dtype_reads_as_f32(dtype) || dtype == DTYPE_F16 ||
                      (dtype == DTYPE_BF16 && in->tile_kernels->warps->can_flush);
    bool is_planned = has_kernel && make_key(in, routine);
    const ProductPlan *plan = is_planned ? plans_find(&in->plans) : NULL;
    if (plan && multiply_planned(in, routine, plan))
        return true;
    SimtTiles tiles;
    if (!simt_resolve_tiles(&in->block, &tiles, error))
        return false;
    if (is_planned && !plan) {
        make_room_for_plan(in);
        plan = product_plan(in, &tiles);
        plans_add(&in->plans, plan);
        if (multiply_planned(in, routine, plan))
            return true;
    }
    multiply_gathered(in, &tiles);
    return true;
}
