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

/* Casts between words and elements of one or two bytes, which cuts off or adds zeros. */
static void resize(const Interpreter *in, Plane to, Plane from, int64_t count)
{
    in->tile_kernels->map(SCALAR_CAST, &(Block){1, count, {to, from}});
}

static Plane dense_plane(const void *data, int64_t size)
{
    return (Plane){(char *)data, size == 1 ? DTYPE_U8 : size == 2 ? DTYPE_U16 : DTYPE_I32, 0, 1};
}

/* Between `count` values in rows of registers and a dense array. */
static void pack(const Interpreter *in, void *dense, const uint32_t *words, int64_t size,
                 int64_t count)
{
    const int64_t width = in->block.width;
    if (size < 4)
        resize(in, dense_plane(dense, size), dense_plane(words, 4), count * width);
    if (size == 4)
        memcpy(dense, words, (size_t)(count * width) * 4);
    for (int64_t first = 0; size == 8 && first < count * width; first += width, words += 2 * width)
        for (int64_t lane = 0; lane < width; lane++)
            ((uint64_t *)dense)[first + lane] = words[lane] | (uint64_t)words[width + lane] << 32;
}

static void unpack(const Interpreter *in, uint32_t *words, const void *dense, int64_t size,
                   int64_t count)
{
    const int64_t width = in->block.width;
    if (size < 4)
        resize(in, dense_plane(words, 4), dense_plane(dense, size), count * width);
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

void values_read(const Interpreter *in, const IsaOperand *operand, int warp, int count, void *dense)
{
    const SimtBlock *block = &in->block;
    const int64_t size = dtype_size(operand->dtype), width = block->width;
    const int distinct = isa_value_count(operand);
    if (operand->lanes.count && operand->dtype != DTYPE_BOOL) {
        pack(in, dense, row_of(block, operand, warp, 0), size, distinct);
    } else if (!operand->lanes.count) {
        uint64_t bits = simt_block_value(block, operand, warp, 0, 0);
        in->tile_kernels->copy(
            &(Block){1, width, {{dense, operand->dtype, 0, 1}, {(char *)&bits, operand->dtype}}});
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

void values_write(Interpreter *in, const IsaOperand *result, int warp, LaneMask mask,
                  const void *dense)
{
    SimtBlock *block = &in->block;
    const int64_t size = dtype_size(result->dtype), width = block->width;
    const int count = isa_value_count(result);
    if (mask == low_bits(width) && !result->lanes.is_predicate) {
        unpack(in, row_of(block, result, warp, 0), dense, size, count);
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
