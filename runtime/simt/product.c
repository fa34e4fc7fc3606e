/* `mma`. One of a common type is planned as tables of offsets for the microkernel, which reads
 * f32 in shared memory, and narrower types once they are packed. Any other is gathered into dense
 * tiles for host_contract. Factors that neither takes are decoded first. */
#include "runtime/simt/product.h"

#include "runtime/host/decode.h"

/* As much of the depth as the scratch tiles hold. It is even, since bf16 goes in pairs. */
static int64_t depth_at_a_time(SimtSpan span, DType dtype)
{
    int64_t most = SCRATCH_TILE_BYTES / (max_i64(span.rows, span.columns) * dtype_size(dtype));
    return min_i64(most, MAX_TILE_ELEMENTS) & -2;
}

static void multiply_span(Interpreter *in, const SimtTiles *tiles, char *const *data, SimtSpan span,
                          void *sums)
{
    Scratch *scratch = in->scratch;
    const SimtMatrix *a = &tiles->matrices[0], *b = &tiles->matrices[1];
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
        patch_move(in, &(Patch){data[0], a->dtype, scratch->rows, scratch->depth, span.rows, count},
                   scratch->tiles[1], count, false);
        axis_offsets(&b->rows, b->dtype, k, count, scratch->depth);
        patch_move(
            in, &(Patch){data[1], b->dtype, scratch->depth, scratch->columns, count, span.columns},
            scratch->tiles[2], span.columns, false);
        host_contract(in->host, &SHAPE(span.rows, span.columns, count), &result,
                      &(View){scratch->tiles[1], a->dtype, {count, 0, 1}},
                      &(View){scratch->tiles[2], b->dtype, {0, 1, span.columns}},
                      tiles->accumulate || k > 0);
    }
}

static void multiply_gathered(Interpreter *in, const SimtTiles *tiles, char *const *data)
{
    for (int warp = 0; warp < in->block.warps; warp++) {
        SimtSpan span = simt_tiles_span(&in->block, tiles, warp);
        if (span.rows == 0)
            continue;
        multiply_span(in, tiles, data, span, fragment_open(in, tiles->fragment, warp));
        fragment_close(in, tiles->fragment, warp);
    }
}

static const char *packed(const Interpreter *in, Packing packing, const char *source)
{
    if (!packing.rows)
        return source;
    packing.source = source;
    if (sum_group(packing.sum) == 1)
        in->tile_kernels->pack(&packing);
    else
        (packing.starts ? in->tile_kernels->pack_b_groups
                        : in->tile_kernels->pack_a_groups)(&packing);
    return (const char *)packing.packed;
}

static void multiply_planned(Interpreter *in, const Routine *routine, const ProductPlan *plan,
                             char *const *factors)
{
    ProductData data = {
        (char *)in->block.lanes,
        NULL,
        NULL,
        operand_value(routine_operands(routine)[MMA_ACCUMULATE].value, in->block.registers) != 0,
        in->copies.sources,
        in->copies.count};
    if (plan->borrower && in->loans.count) {
        const char *read[] = {factors[0], factors[1]};
        const Product *product = loans_borrow(&in->loans, &in->plans, plan->borrower, read);
        data.a = read[0], data.b = read[1];
        in->tile_kernels->warps->multiply(product, &data);
        return;
    }
    loans_settle_all(&in->loans);
    for (const ProductPart *part = plan->parts; part; part = part->next) {
        data.a = packed(in, part->widening, factors[0]);
        data.b = packed(in, part->packing, factors[1]);
        data.starts = part->packing.starts;
        in->tile_kernels->warps->multiply(&part->product, &data);
    }
}

static bool may_plan(Interpreter *in, const Routine *routine, DType dtype)
{
    return product_has_kernel(in, dtype) &&
           fragment_make_key(in, routine, routine_operands(routine));
}

/* Direct factors need no resolving where a plan serves for their addresses. */
bool run_product(Interpreter *in, const Routine *routine, Error *error)
{
    const IsaInstruction *mma = routine->op->instruction;
    DType dtype = mma->operands[1].dtype;
    int64_t a = routine_value(in, routine, 1), b = routine_value(in, routine, 2);
    uint8_t *shared = in->block.memory[SPACE_SCRATCHPAD];
    char *data[] = {displaced(shared, a), displaced(shared, b)};
    bool is_direct = factors_are_direct(mma->extras, dtype, mma->operands[2].dtype);
    const ProductPlan *plan =
        is_direct && may_plan(in, routine, dtype) ? plans_find(&in->plans) : NULL;
    if (plan && plan->is_usable && address_is_in(a, plan->a) && address_is_in(b, plan->b)) {
        multiply_planned(in, routine, plan, data);
        return simt_block_charge(&in->block, plan->points, error);
    }
    SimtTiles tiles;
    loans_settle_all(&in->loans);
    if (!simt_resolve_tiles(&in->block, &tiles, error) ||
        !simt_block_charge(&in->block, simt_tiles_points(&in->block, &tiles), error) ||
        (!is_direct && !product_decode(in, &tiles, data, error)))
        return false;
    if (may_plan(in, routine, tiles.matrices->dtype) && !(plan = plans_find(&in->plans))) {
        make_room_for_plan(in);
        plan = product_plan(in, &tiles);
        plans_add(&in->plans, plan);
    }
    if (plan && plan->is_usable)
        multiply_planned(in, routine, plan, data);
    else
        multiply_gathered(in, &tiles, data);
    return true;
}
