/* Reads and writes lane operands of any kind and type. */
#include "runtime/simt/interpreter.h"

static uint32_t *row_of(const SimtBlock *block, const IsaOperand *operand, int warp, int index)
{
    int words = isa_lane_words(operand->dtype);
    return simt_block_row(
        block, warp, operand->lanes.first + (operand->lanes.count > words ? index * words : 0));
}

uint64_t simt_block_value(const SimtBlock *block, const IsaOperand *operand, int warp, int lane,
                          int index)
{
    IsaLanes lanes = operand->lanes;
    if (!lanes.count)
        return operand_low_bits((uint64_t)operand_value(operand->value, block->registers),
                                operand->dtype);
    if (lanes.is_predicate)
        return (*simt_block_predicate(block, warp, lanes.first) >> lane & 1) ^ lanes.is_negated;
    const uint32_t *word = row_of(block, operand, warp, index) + lane;
    if (isa_lane_words(operand->dtype) == 2)
        return word[0] | (uint64_t)word[block->width] << 32;
    return operand->dtype == DTYPE_BOOL ? (word[0] & 0xff) != 0
                                        : operand_low_bits(word[0], operand->dtype);
}

void value_set(SimtBlock *block, const IsaOperand *result, int warp, int lane, int index,
               uint64_t bits)
{
    if (result->lanes.is_predicate) {
        LaneMask *predicate = simt_block_predicate(block, warp, result->lanes.first);
        *predicate = (*predicate & ~((LaneMask)1 << lane)) | (LaneMask)(bits != 0) << lane;
        return;
    }
    uint32_t *word = row_of(block, result, warp, index) + lane;
    word[0] = (uint32_t)bits;
    if (isa_lane_words(result->dtype) == 2)
        word[block->width] = (uint32_t)(bits >> 32);
}

static inline void put(void *dense, int64_t index, int64_t size, uint64_t bits)
{
    switch (size) {
    case 1: ((uint8_t *)dense)[index] = (uint8_t)bits; break;
    case 2: memcpy((char *)dense + index * 2, &bits, 2); break;
    case 4: memcpy((char *)dense + index * 4, &bits, 4); break;
    default: memcpy((char *)dense + index * 8, &bits, 8); break;
    }
}

static inline uint64_t get(const void *dense, int64_t index, int64_t size)
{
    uint16_t half;
    uint32_t word;
    uint64_t bits;
    switch (size) {
    case 1: return ((const uint8_t *)dense)[index];
    case 2: memcpy(&half, (const char *)dense + index * 2, 2); return half;
    case 4: memcpy(&word, (const char *)dense + index * 4, 4); return word;
    default: memcpy(&bits, (const char *)dense + index * 8, 8); return bits;
    }
}

void values_read(const SimtBlock *block, const IsaOperand *operand, int warp, int count,
                 void *dense)
{
    const int64_t size = dtype_size(operand->dtype), width = block->width;
    if (!operand->lanes.count) {
        uint64_t bits = simt_block_value(block, operand, warp, 0, 0);
        for (int64_t i = 0; i < count * width; i++)
            put(dense, i, size, bits);
        return;
    }
    for (int index = 0; index < count; index++) {
        if (operand->dtype == DTYPE_BOOL) {
            for (int lane = 0; lane < width; lane++)
                put(dense, index * width + lane, 1,
                    simt_block_value(block, operand, warp, lane, index));
            continue;
        }
        const uint32_t *row = row_of(block, operand, warp, index);
        for (int lane = 0; lane < width; lane++)
            put(dense, index * width + lane, size,
                size == 8 ? row[lane] | (uint64_t)row[width + lane] << 32 : row[lane]);
    }
}

void values_write(SimtBlock *block, const IsaOperand *result, int warp, LaneMask mask,
                  const void *dense)
{
    const int64_t size = dtype_size(result->dtype), width = block->width;
    for (int index = 0; index < isa_value_count(result); index++) {
        uint32_t *row = result->lanes.is_predicate ? NULL : row_of(block, result, warp, index);
        for (LaneMask left = mask; left; left &= left - 1) {
            int lane = __builtin_ctzll(left);
            uint64_t bits = get(dense, index * width + lane, size);
            if (row && size <= 4)
                row[lane] = (uint32_t)bits;
            else
                value_set(block, result, warp, lane, index, bits);
        }
    }
}
