/* Exchanges between the lanes of a warp. */
#include "runtime/simt/interpreter.h"

static int source_lane(SimtOpcode opcode, int width, int lane, int64_t which)
{
    if (opcode == SIMT_SHUFFLE_INDEX)
        return (int)(which & (width - 1));
    int64_t source = opcode == SIMT_SHUFFLE_XOR  ? lane ^ which
                     : opcode == SIMT_SHUFFLE_UP ? lane - which
                                                 : lane + which;
    return source >= 0 && source < width ? (int)source : lane;
}

int simt_block_shuffle_source(const SimtBlock *block, int warp, int lane)
{
    const SimtOp *op = simt_block_op(block);
    uint64_t which = simt_block_value(block, &op->instruction->operands[2], warp, lane, 0);
    return source_lane(op->opcode, block->width, lane, (int32_t)which);
}

static bool run_any_shuffle(Interpreter *in, const Routine *routine, Error *error)
{
    (void)error;
    SimtBlock *block = &in->block;
    const IsaOperand *operands = routine_operands(routine);
    const LaneMask *masks = routine_masks(in, routine);
    int count = isa_value_count(&operands[0]), width = block->width;
    size_t size = (size_t)dtype_size(operands[0].dtype);
    char *result = in->scratch->tiles[0], *source = in->scratch->tiles[1];
    for (int warp = 0; warp < block->warps; warp++) {
        if (!masks[warp])
            continue;
        values_read(in, &operands[1], warp, count, source);
        for (int lane = 0; lane < width; lane++) {
            size_t to = (size_t)lane, from = (size_t)simt_block_shuffle_source(block, warp, lane);
            for (size_t row = 0; row < (size_t)count * (size_t)width; row += (size_t)width)
                memcpy(result + (row + to) * size, source + (row + from) * size, size);
        }
        values_write(in, &operands[0], warp, masks[warp], result);
    }
    return true;
}

/* Whole registers, with the same `which` in every lane. */
static bool run_uniform_shuffle(Interpreter *in, const Routine *routine, Error *error)
{
    (void)error;
    const WarpMap *map = &routine->lanes.map;
    const LaneMask *masks = routine_masks(in, routine);
    int32_t which = (int32_t)routine_value(in, routine, 2);
    if (routine->op->opcode == SIMT_SHUFFLE_XOR) {
        in->kernels->exchange(&in->warps, masks, map, (const uint32_t[]){0, (uint32_t)which});
        return true;
    }
    int width = in->block.width, sources[SIMT_MAX_WARP];
    for (int lane = 0; lane < width; lane++)
        sources[lane] = source_lane(routine->op->opcode, width, lane, which);
    for (int warp = 0; warp < in->block.warps; warp++) {
        uint32_t *words = simt_block_row(&in->block, warp, 0), row[SIMT_MAX_WARP];
        for (int word = 0; word < map->words; word += width) {
            memcpy(row, words + map->rows[0] + (word & map->wraps[0]), (size_t)width * 4);
            for (LaneMask left = masks[warp]; left; left &= left - 1)
                words[map->result + word + __builtin_ctzll(left)] =
                    row[sources[__builtin_ctzll(left)]];
        }
    }
    return true;
}

void decode_shuffle(Routine *routine, int width)
{
    const IsaOperand *operands = routine_operands(routine);
    int64_t size = dtype_size(operands[0].dtype);
    bool is_words = size == 4 || (size == 8 && operands[1].lanes.count == operands[0].lanes.count);
    bool is_uniform = is_words && operands[1].lanes.count && !operands[2].lanes.count;
    decode_rows(&routine->lanes.map, routine->op->instruction, width);
    routine->run = is_uniform ? run_uniform_shuffle : run_any_shuffle;
}
