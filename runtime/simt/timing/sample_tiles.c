/* Charges the instructions on fragments: mma, frag.ld and frag.st. */
#include <math.h>

#include "runtime/simt/timing/sample.h"

/* Gives the terms of the registers that place the fragment, by FRAGMENT_ROW_AT and its next. */
static void find_place(Sampler *sampler, const IsaOperand *fragment, Term *place)
{
    const SimtBlock *block = sampler->block;
    for (int side = 0; side < 2; side++) {
        int number = (int)fragment->items[FRAGMENT_ROW_AT + side].number;
        place[side] = values_of_lanes(&sampler->values, (IsaLanes){(uint8_t)number, 1});
        if (place[side] != TERM_UNKNOWN)
            continue;
        sampler->assumes[ASSUMES_FIRST_TILE] = true;
        place[side] = TERM_SAME;
        for (int w = 0; w < block->warps; w++)
            if (block->active[w])
                *simt_block_row(block, w, number) = 0;
    }
}

/* Sets the conditions on the rows (side 0) or the columns (side 1), and gives the term of the
 * tiles' first point. Along a single dimension the tiles may move, and the matrix may have any size
 * that leaves each as whole, as ragged or as empty as it is. */
static Term keep_side(Sampler *sampler, const IsaOperand *fragment, const IsaOperand *list,
                      int side, Term place)
{
    const SimtBlock *block = sampler->block;
    Terms *terms = sampler->values.terms;
    if (list->count != 1) {
        values_keep_items(&sampler->values, list);
        term_keep(terms, place);
        return TERM_SAME;
    }
    Term room =
        term_linear(terms, values_of_uniform(&sampler->values, list->items[0]), 1, place, -1);
    int64_t size = operand_value(list->items[0], block->registers);
    int64_t tile = fragment->items[FRAGMENT_ROWS + side].number;
    int number = (int)fragment->items[FRAGMENT_ROW_AT + side].number;
    for (int w = 0; (room != TERM_SAME || place != TERM_SAME) && w < block->warps; w++) {
        if (!block->active[w])
            continue;
        int64_t first = (int32_t)*simt_block_row(block, w, number), left = size - first;
        term_keep_within(terms, place, first, 0, INT32_MAX);
        term_keep_within(terms, room, left, left <= 0 ? -MAX_ELEMENTS : tile,
                         left <= 0 ? 0 : MAX_ELEMENTS);
    }
    return place;
}

/* The term of the address of the tiles in a matrix, given those of their first row and column. */
static Term address_term(Sampler *sampler, const IsaOperand *tensor, const SimtMatrix *matrix,
                         Term row, Term column)
{
    Terms *terms = sampler->values.terms;
    const int64_t *registers = sampler->block->registers;
    values_keep_items(&sampler->values, tensor);
    int64_t row_stride = row ? operand_value(tensor->items[0], registers) : 0;
    int64_t column_stride = column ? operand_value(tensor->items[tensor->count - 1], registers) : 0;
    Term offset = term_linear(terms, row, row_stride, column, column_stride);
    return term_linear(terms, values_of_uniform(&sampler->values, tensor->value), 1, offset,
                       dtype_size(matrix->dtype));
}

static void keep_mma(Sampler *sampler, const SimtTiles *tiles, const Term *place)
{
    const IsaInstruction *mma = simt_block_op(sampler->block)->instruction;
    const IsaOperand *operands = mma->operands;
    Term row = keep_side(sampler, tiles->fragment, &operands[MMA_ROWS], 0, place[0]);
    Term column = keep_side(sampler, tiles->fragment, &operands[MMA_COLUMNS], 1, place[1]);
    values_keep_items(&sampler->values, &operands[MMA_DEPTH]);
    for (int i = 0; i < tiles->matrix_count; i++) {
        bool is_of_b = factors_side(tiles->extras, i);
        Term address =
            address_term(sampler, &operands[isa_factor_operand(mma, i)], &tiles->matrices[i],
                         is_of_b ? TERM_SAME : row, is_of_b ? column : TERM_SAME);
        term_keep_aligned(sampler->values.terms, address, SIMT_PIECE_LINE_BYTES);
    }
}

/* A byte, a kept value or a scale is read once for all the successive k that it serves. */
static void drop_repeats(SimtAxis *depth)
{
    while (depth->count && depth->nest.rank && !depth->strides[depth->nest.rank - 1])
        depth->count /= depth->nest.dims[--depth->nest.rank];
}

/* The warps that want the same rows of a, or columns of b, form groups in order. The first of each
 * reads for all. */
static bool reads_for_itself(const Sampler *sampler, const SimtTiles *tiles, int warp, bool is_of_a)
{
    int64_t group = sampler->target->matrix.group, earlier = 0;
    if (group == 1)
        return true;
    SimtSpan own = simt_tiles_span(sampler->block, tiles, warp);
    for (int w = 0; w < warp; w++) {
        SimtSpan other = simt_tiles_span(sampler->block, tiles, w);
        earlier += is_of_a ? other.row == own.row && other.rows == own.rows
                           : other.column == own.column && other.columns == own.columns;
    }
    return earlier % group == 0;
}

/* Adds what the warps read of an input, and returns a warp's mean bytes for each element of its
 * factor. */
static double read_input(Sampler *sampler, const SimtTiles *tiles, int input, Traffic *traffic)
{
    SimtMatrix matrix = tiles->matrices[input];
    bool is_of_a = !factors_side(tiles->extras, input);
    SimtAxis *depth = is_of_a ? &matrix.columns : &matrix.rows;
    double elements = (double)max_i64(depth->count, 1);
    if (!tiles->is_plain)
        drop_repeats(depth);
    double readers = 0;
    for (int w = 0; w < sampler->block->warps; w++) {
        if (!reads_for_itself(sampler, tiles, w, is_of_a))
            continue;
        readers++;
        SimtSpan span = simt_tiles_span(sampler->block, tiles, w);
        traffic_add(traffic,
                    traffic_of_mma_operand(sampler->memo, &matrix, is_of_a,
                                           is_of_a ? span.row : span.column,
                                           is_of_a ? span.rows : span.columns),
                    1);
    }
    return (double)(depth->count * dtype_size(matrix.dtype)) / elements *
           (readers / sampler->block->warps);
}

static void charge_mma(Sampler *sampler, const SimtTiles *tiles, Charge *charge)
{
    const Target *target = sampler->target;
    const IsaValue *tile = tiles->fragment->items;
    int64_t depth = tiles->matrices[0].columns.count;
    double macs = simt_tiles_points(sampler->block, tiles);
    Factors factors = isa_factors(simt_block_op(sampler->block)->instruction);
    MmaFactors read = {format_for_factors(target, &factors).rate};
    Traffic traffic = {0};
    for (int i = 0; i < tiles->matrix_count; i++)
        read.element_bytes[factors_side(tiles->extras, i)] +=
            read_input(sampler, tiles, i, &traffic);
    int format = format_of_factors(target, &factors);
    sampler->sample->tally[TALLY_MATRIX_MACS + format] += macs;
    if (factors_are_sparse(&factors) && target->matrix.sparse > 1)
        sampler->sample->tally[TALLY_SKIPPED_MACS + format] += macs / 2;
    sampler_charge_traffic(sampler, charge, SPACE_SCRATCHPAD, USE_READ, traffic);
    MmaCost cost = simt_mma_cost_of(target, read, tile[FRAGMENT_ROWS].number,
                                    tile[FRAGMENT_COLUMNS].number, depth);
    charge->slots = charge->slots * fmax(cost.issue_slots, 1) + traffic.gather_slots;
    charge->busy[BOUND_MATRIX] = cost.matrix_cycles * charge->warps / (double)target->matrix.count;
    charge->matrix_cycles =
        cost.matrix_cycles * (double)ceil_div(charge->warps, target->matrix.count);
    charge->latency = fmax(fmax(charge->matrix_cycles, cost.chain_cycles), traffic.shared_cycles) +
                      (double)target->scratchpad.latency_cycles;
}

static void charge_move(Sampler *sampler, const SimtTiles *tiles, const Term *place, Charge *charge)
{
    const SimtOp *op = simt_block_op(sampler->block);
    const IsaOperand *operands = op->instruction->operands;
    const SimtMatrix *matrix = tiles->matrices;
    Use use = op->opcode == SIMT_FRAGMENT_LOAD ? USE_READ : USE_WRITE;
    Term row = keep_side(sampler, tiles->fragment, &operands[MOVE_ROWS], 0, place[0]);
    Term column = keep_side(sampler, tiles->fragment, &operands[MOVE_COLUMNS], 1, place[1]);
    Term term = address_term(sampler, &operands[use == USE_READ], matrix, row, column);
    bool wants_sweeps = sampler_begin_sweeps(sampler, matrix->space, use, term);
    Traffic traffic = {0};
    for (int w = 0; w < sampler->block->warps; w++) {
        SimtSpan span = simt_tiles_span(sampler->block, tiles, w);
        traffic_add(&traffic, traffic_of_fragment(sampler->memo, tiles, span), 1);
        if (wants_sweeps)
            sweeps_add_tile(&sampler->sample->sweeps, matrix, span);
    }
    charge->slots *= isa_value_count(tiles->fragment);
    sampler_charge_traffic(sampler, charge, matrix->space, use, traffic);
}

bool sampler_charge_tiles(Sampler *sampler, Charge *charge, Error *error)
{
    const SimtOp *op = simt_block_op(sampler->block);
    Term place[2];
    find_place(sampler, &op->instruction->operands[op->opcode == SIMT_FRAGMENT_STORE], place);
    SimtTiles tiles;
    if (!simt_resolve_tiles(sampler->block, &tiles, error))
        return false;
    if (op->opcode == SIMT_MMA) {
        keep_mma(sampler, &tiles, place);
        charge_mma(sampler, &tiles, charge);
    } else {
        charge_move(sampler, &tiles, place, charge);
    }
    return true;
}
