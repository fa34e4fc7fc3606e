/* Follows unwritten registers lane by lane, as Valgrind follows bytes. Computing with one gives an
 * unwritten result, and is a fault only where it would steer the program or reach memory. So code
 * may run over the ragged edge of a tile and guard only its stores. */
#include "runtime/simt/check.h"

static LaneMask *mask_of(const SimtChecker *checker, int warp, IsaLanes lanes)
{
    UnwrittenLanes *unwritten = &checker->unwritten[warp];
    return lanes.is_predicate ? &unwritten->predicates[lanes.first]
                              : &unwritten->registers[lanes.first];
}

/* The lanes in which any of the registers is unwritten. */
static LaneMask find(const SimtChecker *checker, int warp, IsaLanes lanes)
{
    LaneMask unwritten = 0;
    for (int i = 0; i < lanes.count; i++)
        unwritten |= mask_of(checker, warp, lanes)[i];
    return unwritten;
}

static void assign(SimtChecker *checker, int warp, IsaLanes lanes, LaneMask taking_part,
                   LaneMask unwritten)
{
    LaneMask *masks = mask_of(checker, warp, lanes);
    for (int i = 0; i < lanes.count; i++)
        masks[i] = (masks[i] & ~taking_part) | (unwritten & taking_part);
}

static bool require(const SimtChecker *checker, int warp, IsaLanes lanes, LaneMask needed,
                    const char *use, Error *error)
{
    const SimtBlock *block = checker->block;
    for (int i = 0; i < lanes.count; i++) {
        LaneMask missing = mask_of(checker, warp, lanes)[i] & needed;
        if (!missing)
            continue;
        Text cause = {0};
        text_format(&cause, "%s depends on %c%d, which is unwritten or was computed from what is",
                    use, lanes.is_predicate ? 'p' : 'v', lanes.first + i);
        return simt_block_fault(block, block->next, warp * block->width + __builtin_ctzll(missing),
                                &cause, error);
    }
    return true;
}

static bool require_origin(const SimtChecker *checker, int warp, const IsaOperand *fragment,
                           Error *error)
{
    for (int i = FRAGMENT_ROW_AT; i <= FRAGMENT_COLUMN_AT; i++)
        if (!require(checker, warp, (IsaLanes){(uint8_t)fragment->items[i].number, 1},
                     checker->block->active[warp] & 1, "the start of a fragment", error))
            return false;
    return true;
}

/* What an operand is to the instruction, if it must be written; otherwise NULL. */
static const char *use_of(const SimtOp *op, const IsaField *field)
{
    if (field->kind == OPERAND_ADDRESS)
        return "an address";
    if (field->kind != OPERAND_LANES || field->is_written)
        return NULL;
    if (field->type == LANES_CONDITION)
        return "a condition";
    if (op->opcode == SIMT_CHECK)
        return "a check";
    return op->instruction->opcode->unit == SIMT_MEMORY_UNIT ? "a stored value" : NULL;
}

static bool check_operand(const SimtChecker *checker, const SimtOp *op, int index, Error *error)
{
    const IsaField *field = &op->instruction->opcode->fields[index];
    const IsaOperand *operand = &op->instruction->operands[index];
    const char *use = use_of(op, field);
    for (int warp = 0; field->kind == OPERAND_FRAGMENT && warp < checker->block->warps; warp++)
        if (!require_origin(checker, warp, operand, error))
            return false;
    for (int warp = 0; use && warp < checker->block->warps; warp++)
        if (!require(checker, warp, operand->lanes,
                     simt_block_mask(checker->block, warp, op->instruction->guard), use, error))
            return false;
    return true;
}

bool check_uses(const SimtChecker *checker, Error *error)
{
    const SimtBlock *block = checker->block;
    const SimtOp *op = simt_block_op(block);
    IsaLanes guard = op->instruction->guard;
    for (int warp = 0; guard.count && warp < block->warps; warp++)
        if (!require(checker, warp, guard, block->active[warp], "a guard", error))
            return false;
    for (int i = 0; i < op->instruction->operand_count; i++)
        if (!check_operand(checker, op, i, error))
            return false;
    return true;
}

/* The lanes in which a bool is true, written or not. */
static LaneMask truth_of(const SimtBlock *block, int warp, const IsaOperand *operand, int index)
{
    if (operand->lanes.count && operand->lanes.is_predicate)
        return *simt_block_predicate(block, warp, operand->lanes.first);
    LaneMask truth = 0;
    for (int lane = 0; lane < block->width; lane++)
        truth |= (LaneMask)(simt_block_value(block, operand, warp, lane, index) != 0) << lane;
    return truth;
}

/* The lanes in which a map's written operands decide its result whatever the others are. */
static LaneMask decided(const SimtBlock *block, int warp, int index, const LaneMask *unwritten)
{
    const SimtOp *op = simt_block_op(block);
    const IsaOperand *operands = op->instruction->operands;
    if (op->op == SCALAR_SELECT) {
        LaneMask truth = truth_of(block, warp, &operands[1], index);
        return ~unwritten[1] & ((truth & ~unwritten[2]) | (~truth & ~unwritten[3]));
    }
    if ((op->op != SCALAR_AND && op->op != SCALAR_OR) || operands[0].dtype != DTYPE_BOOL)
        return 0;
    LaneMask lanes = 0;
    for (int i = 1; i <= 2; i++) {
        LaneMask truth = truth_of(block, warp, &operands[i], index);
        lanes |= ~unwritten[i] & (op->op == SCALAR_OR ? truth : ~truth);
    }
    return lanes;
}

static LaneMask shuffled(const SimtBlock *block, int warp, LaneMask unwritten)
{
    LaneMask moved = 0;
    for (int lane = 0; unwritten && lane < block->width; lane++)
        moved |= (unwritten >> simt_block_shuffle_source(block, warp, lane) & 1) << lane;
    return moved;
}

/* The lanes in which value `index` of the result will be unwritten. */
static LaneMask follow_value(const SimtChecker *checker, int warp, int index, LaneMask taking_part)
{
    const SimtBlock *block = checker->block;
    const SimtOp *op = simt_block_op(block);
    const IsaInstruction *instruction = op->instruction;
    LaneMask unwritten[1 + SCALAR_MAX_OPERANDS] = {0}, any = 0;
    for (int i = 1; i < instruction->operand_count; i++)
        if (instruction->opcode->fields[i].kind == OPERAND_LANES)
            any |= unwritten[i] =
                find(checker, warp, isa_value_lanes(&instruction->operands[i], index));
    if (simt_is_shuffle(op->opcode)) {
        LaneMask whole = low_bits(block->width);
        return unwritten[2] | shuffled(block, warp, (unwritten[1] | ~taking_part) & whole);
    }
    any &= taking_part;
    return any && op->opcode == SIMT_MAP ? any & ~decided(block, warp, index, unwritten) : any;
}

/* The lanes in which any value that the instruction reads is unwritten. */
static LaneMask find_in_sources(const SimtChecker *checker, int warp,
                                const IsaInstruction *instruction)
{
    LaneMask unwritten = 0;
    for (int i = 1; i < instruction->operand_count; i++)
        if (instruction->opcode->fields[i].kind == OPERAND_LANES)
            unwritten |= find(checker, warp, instruction->operands[i].lanes);
    return unwritten;
}

void check_follow_lanes(SimtChecker *checker)
{
    const SimtBlock *block = checker->block;
    const IsaInstruction *instruction = simt_block_op(block)->instruction;
    const IsaField *field = instruction->opcode->fields;
    if (field->kind != OPERAND_LANES || !field->is_written)
        return;
    int count = isa_value_count(instruction->operands);
    for (int warp = 0; warp < block->warps; warp++) {
        LaneMask taking_part = simt_block_mask(block, warp, instruction->guard);
        if (!simt_is_shuffle(simt_block_op(block)->opcode) &&
            !(find_in_sources(checker, warp, instruction) & taking_part)) {
            assign(checker, warp, instruction->operands[0].lanes, taking_part, 0);
            continue;
        }
        for (int index = 0; taking_part && index < count; index++)
            assign(checker, warp, isa_value_lanes(instruction->operands, index), taking_part,
                   follow_value(checker, warp, index, taking_part));
    }
}

/* The lanes whose value `index` of a fragment lies within the matrix. */
static LaneMask lanes_within(const SimtBlock *block, const IsaOperand *fragment, SimtSpan span,
                             int index)
{
    int64_t columns = fragment->items[FRAGMENT_COLUMNS].number;
    if (span.rows == fragment->items[FRAGMENT_ROWS].number && span.columns == columns)
        return UINT64_MAX;
    LaneMask lanes = 0;
    int64_t first = (int64_t)index * block->width;
    for (int64_t row = first / columns; row < span.rows && row * columns < first + block->width;
         row++) {
        int64_t low = max_i64(row * columns - first, 0);
        int64_t high = min_i64(row * columns + span.columns - first, block->width);
        if (low < high)
            lanes |= low_bits(high - low) << low;
    }
    return lanes;
}

bool check_follow_fragment(SimtChecker *checker, const SimtTiles *tiles, Error *error)
{
    const SimtBlock *block = checker->block;
    SimtOpcode opcode = simt_block_op(block)->opcode;
    bool keeps = opcode == SIMT_MMA && tiles->accumulate;
    int count = isa_value_count(tiles->fragment);
    for (int warp = 0; warp < block->warps; warp++) {
        SimtSpan span = simt_tiles_span(block, tiles, warp);
        LaneMask active = block->active[warp];
        for (int index = 0; active && index < count; index++) {
            IsaLanes part = isa_value_lanes(tiles->fragment, index);
            LaneMask within = lanes_within(block, tiles->fragment, span, index);
            if (opcode != SIMT_FRAGMENT_STORE)
                assign(checker, warp, part, active,
                       ~within | (keeps ? find(checker, warp, part) : 0));
            else if (!require(checker, warp, part, within & active, "a stored value", error))
                return false;
        }
    }
    return true;
}
