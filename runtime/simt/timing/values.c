/* A register that is written under a mask has two terms. That is enough for a branch to use
 * registers that held something else before it. */
#include "runtime/simt/timing/values.h"

bool values_create(Values *values, SimtBlock *block, Arena *arena)
{
    *values = (Values){.block = block};
    values->written = ARENA_NEW(arena, LaneMask, CELL_COUNT * block->warps);
    values->taking = ARENA_NEW(arena, LaneMask, block->warps);
    return values->written && values->taking;
}

void values_start(Values *values, Terms *terms)
{
    values->terms = terms;
    memset(values->uniform, 0, sizeof values->uniform);
    for (int i = 0; i < CELL_COUNT; i++)
        values->cells[i] = (Cell){TERM_UNWRITTEN, TERM_UNWRITTEN, true};
}

bool values_choose_lanes(Values *values, IsaLanes guard)
{
    const SimtBlock *block = values->block;
    memcpy(values->taking, block->active, (size_t)block->warps * sizeof(LaneMask));
    values->all_take_part = block->is_converged;
    if (!guard.count)
        return true;
    Term term = values_of_lanes(values, guard);
    if (term == TERM_UNKNOWN)
        return false;
    term_keep(values->terms, term);
    for (int w = 0; w < block->warps; w++) {
        values->taking[w] = simt_block_mask(block, w, guard);
        values->all_take_part &= values->taking[w] == block->active[w];
    }
    return true;
}

/* The term of a register that has `a` in some lanes and `b` in others. */
static Term merge(Values *values, Term a, Term b)
{
    if (a == b || b == TERM_UNWRITTEN)
        return a;
    if (a == TERM_UNWRITTEN)
        return b;
    return a == TERM_UNKNOWN || b == TERM_UNKNOWN ? TERM_UNKNOWN : term_opaque(values->terms, a, b);
}

static LaneMask *written_lanes(const Values *values, int number)
{
    return values->written + (ptrdiff_t)number * values->block->warps;
}

static Term read_cell(Values *values, int number)
{
    const Cell *cell = &values->cells[number];
    Term term = cell->term;
    if (!cell->is_whole) {
        const LaneMask *written = written_lanes(values, number);
        LaneMask inside = 0, outside = 0;
        for (int w = 0; w < values->block->warps; w++) {
            inside |= values->taking[w] & written[w];
            outside |= values->taking[w] & ~written[w];
        }
        if (outside)
            term = inside ? merge(values, term, cell->rest) : cell->rest;
    }
    return term == TERM_UNWRITTEN ? TERM_UNKNOWN : term;
}

static void write_some_lanes(Values *values, int number, Term term)
{
    Cell *cell = &values->cells[number];
    LaneMask *written = written_lanes(values, number), survivors = 0;
    int64_t covered = 0;
    for (int w = 0; w < values->block->warps; w++) {
        LaneMask before = cell->is_whole ? 0 : written[w];
        survivors |= before & ~values->taking[w];
        covered += __builtin_popcountll(before | values->taking[w]);
        written[w] = values->taking[w] | (term == cell->term ? before : 0);
    }
    if (cell->is_whole || covered == values->block->launch->needs.threads)
        cell->rest = cell->term;
    else if (survivors && term != cell->term)
        cell->rest = merge(values, cell->term, cell->rest);
}

static void write_cell(Values *values, int number, Term term)
{
    Cell *cell = &values->cells[number];
    bool is_whole = values->all_take_part || (cell->is_whole && cell->term == term);
    if (!is_whole)
        write_some_lanes(values, number, term);
    *cell = (Cell){term, cell->rest, is_whole, ++values->writes};
}

Term values_of_lanes(Values *values, IsaLanes lanes)
{
    Term low = read_cell(values, first_cell(lanes));
    if (lanes.count == 1 || low == TERM_UNKNOWN)
        return low;
    Term high = read_cell(values, lanes.first + 1);
    if (high == TERM_UNKNOWN)
        return high;
    return high == term_high_half(values->terms, low) ? low : term_opaque(values->terms, low, high);
}

Term values_of_operand(Values *values, const IsaOperand *operand, int index)
{
    return operand->lanes.count ? values_of_lanes(values, isa_value_lanes(operand, index))
                                : values_of_uniform(values, operand->value);
}

/* An i32 differs by its term only for as long as it does not wrap. */
static void keep_from_wrapping(Values *values, int number, Term term)
{
    const SimtBlock *block = values->block;
    int32_t lowest = 0, highest = 0;
    for (int w = 0; w < block->warps; w++) {
        for (LaneMask left = values->taking[w]; left; left &= left - 1) {
            int32_t value = (int32_t)simt_block_row(block, w, number)[__builtin_ctzll(left)];
            lowest = value < lowest ? value : lowest;
            highest = value > highest ? value : highest;
        }
    }
    term_keep_within(values->terms, term, lowest, INT32_MIN, INT32_MAX);
    term_keep_within(values->terms, term, highest, INT32_MIN, INT32_MAX);
}

Term values_of_address(Values *values, const IsaOperand *operand)
{
    Term uniform = operand->count ? values_of_uniform(values, operand->items[0]) : TERM_SAME;
    Term lanes = operand->lanes.count ? values_of_lanes(values, operand->lanes) : TERM_SAME;
    if (lanes == TERM_UNKNOWN)
        return lanes;
    if (lanes != TERM_SAME && operand->lanes.count == 1)
        keep_from_wrapping(values, operand->lanes.first, lanes);
    return term_linear(values->terms, uniform, 1, lanes, 1);
}

void values_assign(Values *values, const IsaOperand *result, int index, Term term)
{
    IsaLanes lanes = isa_value_lanes(result, index);
    write_cell(values, first_cell(lanes), term);
    if (lanes.count == 2)
        write_cell(values, lanes.first + 1,
                   term == TERM_UNKNOWN ? term : term_high_half(values->terms, term));
}

void values_forget_since(Values *values, int64_t writes)
{
    for (int i = 0; i < CELL_COUNT; i++)
        if (values->cells[i].written_at > writes)
            values->cells[i] = (Cell){TERM_UNKNOWN, TERM_UNKNOWN, true, ++values->writes};
}

void values_keep_items(Values *values, const IsaOperand *operand)
{
    for (int i = 0; i < operand->count; i++)
        if (operand->items[i].is_register)
            term_keep(values->terms, values_of_uniform(values, operand->items[i]));
}
