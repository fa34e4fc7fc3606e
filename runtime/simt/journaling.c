/* The steps of the stream and of its blocks in a journal. A block's warps go in lock step, so one
 * step has the writes of all its threads. */
#include "runtime/simt/check.h"

/* A `for` sets its counter as each turn starts, which but for the first is at its `end`. */
static int written_register(const SimtBlock *block, int instruction)
{
    const SimtOp *ops = block->code->ops;
    int opener = ops[instruction].opcode == SIMT_END ? ops[instruction].partner : instruction;
    if (ops[opener].opcode == SIMT_FOR && block->next != opener + 1)
        return -1;
    return operand_result_register(ops[opener].instruction);
}

bool simt_journal_step(Journal *journal, const SimtBlock *block, int instruction, uint32_t agent,
                       Error *error)
{
    if (!journal_wants(journal, instruction))
        return true;
    int result = written_register(block, instruction);
    if (result >= 0)
        journal_integer(journal, JOURNAL_NOBODY, result, block->registers[result]);
    return journal_step(journal, (JournalStep){instruction, .agent = agent}, error);
}

static void note_lane_register(const SimtChecker *checker, int warp, int lane, int number,
                               bool is_predicate)
{
    const SimtBlock *block = checker->block;
    const UnwrittenLanes *unwritten = &checker->unwritten[warp];
    JournalWrite write = {is_predicate ? JOURNAL_PREDICATE : JOURNAL_LANE_REGISTER,
                          (uint32_t)(warp * block->width + lane), number};
    if (!((is_predicate ? unwritten->predicates : unwritten->registers)[number] >> lane & 1)) {
        write.size_bytes = is_predicate ? 1 : sizeof(uint32_t);
        write.data = is_predicate ? *simt_block_predicate(block, warp, number) >> lane & 1
                                  : simt_block_row(block, warp, number)[lane];
    }
    journal_register(checker->journal, write);
}

static void note_lanes(const SimtChecker *checker, IsaLanes result, const LaneMask *masks)
{
    for (int warp = 0; warp < checker->block->warps; warp++)
        for (LaneMask left = masks[warp]; left; left &= left - 1)
            for (int i = 0; i < result.count; i++)
                note_lane_register(checker, warp, __builtin_ctzll(left), result.first + i,
                                   result.is_predicate);
}

/* For a store or an atomic, neither of which changes a register. */
static void note_stores(const SimtChecker *checker, const IsaOperand *operands,
                        const LaneMask *masks)
{
    const SimtBlock *block = checker->block;
    Space space = operands[0].space;
    int64_t size = isa_value_count(&operands[1]) * dtype_size(operands[1].dtype);
    int64_t addresses[SIMT_MAX_WARP];
    for (int warp = 0; warp < block->warps; warp++) {
        simt_block_addresses(block, &operands[0], warp, addresses);
        for (LaneMask left = masks[warp]; left; left &= left - 1) {
            int lane = __builtin_ctzll(left);
            journal_bytes(checker->journal, space, (uint32_t)(warp * block->width + lane),
                          addresses[lane], block->memory[space] + addresses[lane], size);
        }
    }
}

typedef struct {
    const SimtChecker *checker;
    Space space;
    uint32_t writer;
} TileWrite;

static bool note_box(void *context, int64_t address, const View *view, const Shape *shape)
{
    const TileWrite *write = context;
    View values = *view;
    values.data = write->checker->block->memory[write->space] + address;
    journal_tile(write->checker->journal,
                 (JournalTile){write->space, write->writer, address, view->strides}, shape,
                 &values);
    return true;
}

static bool run_copy(const SimtChecker *checker, Error *error)
{
    SimtCopy copy;
    if (!simt_resolve_copy(checker->block, &copy, error) || !simt_block_step(checker->block, error))
        return false;
    return shape_elements(&copy.shape) == 0 ||
           note_box(&(TileWrite){checker, copy.result.space, JOURNAL_NOBODY}, copy.result.address,
                    &copy.result_view, &copy.shape);
}

static bool run_fragment_store(const SimtChecker *checker, Error *error)
{
    SimtBlock *block = checker->block;
    SimtTiles tiles;
    if (!simt_resolve_tiles(block, &tiles, error) || !simt_block_step(block, error))
        return false;
    for (int warp = 0; warp < block->warps; warp++) {
        TileWrite write = {checker, tiles.matrices->space, (uint32_t)(warp * block->width)};
        simt_visit_boxes(tiles.matrices, simt_tiles_span(block, &tiles, warp), note_box, &write);
    }
    return true;
}

/* The lanes that take part are found first, since an instruction may write its own guard. */
static bool run_on_lanes(const SimtChecker *checker, Error *error)
{
    SimtBlock *block = checker->block;
    const IsaInstruction *instruction = simt_block_op(block)->instruction;
    LaneMask masks[SIMT_MAX_THREADS];
    for (int warp = 0; warp < block->warps; warp++)
        masks[warp] = simt_block_mask(block, warp, instruction->guard);
    if (!simt_block_step(block, error))
        return false;
    if (instruction->opcode->fields[0].kind == OPERAND_ADDRESS)
        note_stores(checker, instruction->operands, masks);
    else if (checker->journal->has_registers && isa_result_lanes(instruction).count)
        note_lanes(checker, isa_result_lanes(instruction), masks);
    return true;
}

bool simt_journal_run_next(const SimtChecker *checker, Error *error)
{
    const SimtBlock *block = checker->block;
    int instruction = block->next;
    SimtOpcode opcode = simt_block_op(block)->opcode;
    bool has_run = simt_is_copy(opcode)            ? run_copy(checker, error)
                   : opcode == SIMT_FRAGMENT_STORE ? run_fragment_store(checker, error)
                                                   : run_on_lanes(checker, error);
    return has_run &&
           simt_journal_step(checker->journal, block, instruction, (uint32_t)block->number, error);
}
