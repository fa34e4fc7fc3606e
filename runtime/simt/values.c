/* Reads and writes lane operands of any kind and type. */
#include "runtime/simt/interpreter.h"

static uint32_t *row_of(const SimtBlock *block, const IsaOperand *operand, int warp, int index)
{
    return simt_block_row(block, warp, isa_value_lanes(operand, index).first);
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
    return operand_low_bits(word[0], operand->dtype);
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

/* Between `count` values in rows of registers and a dense array. Each size has a loop of its own,
 * so that it is vectorised. */
static void pack(void *dense, const uint32_t *words, int64_t size, int64_t count, int64_t width)
{
    for (int64_t i = 0; size == 1 && i < count * width; i++)
        ((uint8_t *)dense)[i] = (uint8_t)words[i];
    for (int64_t i = 0; size == 2 && i < count * width; i++)
        ((uint16_t *)dense)[i] = (uint16_t)words[i];
    if (size == 4)
        memcpy(dense, words, (size_t)(count * width) * 4);
    for (int64_t first = 0; size == 8 && first < count * width; first += width, words += 2 * width)
        for (int64_t lane = 0; lane < width; lane++)
            ((uint64_t *)dense)[first + lane] = words[lane] | (uint64_t)words[width + lane] << 32;
}

static void unpack(uint32_t *words, const void *dense, int64_t size, int64_t count, int64_t width)
{
    for (int64_t i = 0; size == 1 && i < count * width; i++)
        words[i] = ((const uint8_t *)dense)[i];
    for (int64_t i = 0; size == 2 && i < count * width; i++)
        words[i] = ((const uint16_t *)dense)[i];
    if (size == 4)
        memcpy(words, dense, (size_t)(count * width) * 4);
    for (int64_t first = 0; size == 8 && first < count * width;
         first += width, words += 2 * width) {
        for (int64_t lane = 0; lane < width; lane++) {
            uint64_t bits = ((const uint64_t *)dense)[first + lane];
            words[lane] = (uint32_t)bits;
            words[width + lane] = (uint32_t)(bits >> 32);
        }
    }
}

void values_read(const SimtBlock *block, const IsaOperand *operand, int warp, int count,
                 void *dense)
{
    const int64_t size = dtype_size(operand->dtype), width = block->width;
    const int distinct = isa_value_count(operand);
    if (operand->lanes.count && operand->dtype != DTYPE_BOOL) {
        pack(dense, row_of(block, operand, warp, 0), size, distinct, width);
    } else {
        for (int index = 0; index < distinct; index++)
            for (int lane = 0; lane < width; lane++)
                scalar_store(
                    (Scalar){operand->dtype, simt_block_value(block, operand, warp, lane, index)},
                    dense, index * width + lane);
    }
    for (int index = distinct; index < count; index++)
        memcpy((char *)dense + index * width * size, dense, (size_t)(width * size));
}

void values_write(SimtBlock *block, const IsaOperand *result, int warp, LaneMask mask,
                  const void *dense)
{
    const int64_t size = dtype_size(result->dtype), width = block->width;
    const int count = isa_value_count(result);
    if (mask == low_bits(width) && !result->lanes.is_predicate) {
        unpack(row_of(block, result, warp, 0), dense, size, count, width);
        return;
    }
    for (int index = 0; index < count; index++) {
        for (LaneMask left = mask; left; left &= left - 1) {
            int lane = __builtin_ctzll(left);
            value_set(block, result, warp, lane, index,
                      scalar_load(result->dtype, dense, index * width + lane).bits);
        }
    }
}
