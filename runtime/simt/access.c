/* Loads, stores and atomics. Numbers at 32-bit offsets go to a kernel; the rest, and whatever
 * the kernel refuses, go lane by lane. */
#include <inttypes.h>

#include "runtime/simt/interpreter.h"

void simt_block_addresses(const SimtBlock *block, const IsaOperand *operand, int warp,
                          int64_t *addresses)
{
    uint64_t base = (uint64_t)operand->value.number;
    if (operand->count)
        base += (uint64_t)operand_value(operand->items[0], block->registers);
    const uint32_t *row =
        simt_block_row(block, warp, operand->lanes.count ? operand->lanes.first : SPARE_ZEROS);
    const int width = block->width;
    if (operand->lanes.count == 2)
        for (int lane = 0; lane < width; lane++)
            addresses[lane] = (int64_t)(base + (row[lane] | (uint64_t)row[width + lane] << 32));
    else
        for (int lane = 0; lane < width; lane++)
            addresses[lane] = (int64_t)(base + (uint64_t)(int32_t)row[lane]);
}

/* A load's address comes after its data, and any other's before. */
static int address_operand(const Routine *routine)
{
    return routine->op->opcode == SIMT_LOAD;
}

static const IsaOperand *data_of(const Routine *routine)
{
    return &routine_operands(routine)[1 - address_operand(routine)];
}

static bool refuse_address(const SimtBlock *block, const Routine *routine, int thread,
                           int64_t address, int64_t bytes, Error *error)
{
    const IsaOperand *data = data_of(routine);
    Extent extent = {address, address};
    extent_widen(&extent, isa_value_count(data), 1, data->dtype);
    if (!extent_fits(extent, data->dtype, block->memory_bytes[routine->access.space]))
        return block_refuse_extent(block, thread, address_operand(routine), extent, data->dtype,
                                   error);
    return block_fault(block, thread, error,
                       "a misaligned access: address %" PRId64 " is not a multiple of its %" PRId64
                       " bytes",
                       address, bytes);
}

/* Other threads of the host may be running other blocks. */
#define DEFINE_ATOMIC(name, Word, Signed)                                                \
    static void name(SimtOpcode opcode, bool is_signed, Word *target, Word value)        \
    {                                                                                    \
        Word old = __atomic_load_n(target, __ATOMIC_RELAXED), new;                       \
        do {                                                                             \
            bool is_less = is_signed ? (Signed)value < (Signed)old : value < old;        \
            new = (Word)combine(opcode, old, value, is_less);                            \
        } while (!__atomic_compare_exchange_n(target, &old, new, true, __ATOMIC_RELAXED, \
                                              __ATOMIC_RELAXED));                        \
    }

static uint64_t combine(SimtOpcode opcode, uint64_t old, uint64_t value, bool is_less)
{
    switch (opcode) {
    case SIMT_ATOMIC_ADD: return old + value;
    case SIMT_ATOMIC_MIN: return is_less ? value : old;
    case SIMT_ATOMIC_MAX: return is_less ? old : value;
    case SIMT_ATOMIC_AND: return old & value;
    case SIMT_ATOMIC_OR: return old | value;
    default: return old ^ value;
    }
}

DEFINE_ATOMIC(update_32, uint32_t, int32_t)
DEFINE_ATOMIC(update_64, uint64_t, int64_t)

static void access_lane(SimtBlock *block, const Routine *routine, int warp, int lane, void *memory)
{
    const IsaOperand *data = data_of(routine);
    SimtOpcode opcode = routine->op->opcode;
    DType dtype = data->dtype;
    for (int index = 0, count = isa_value_count(data); index < count; index++) {
        if (opcode == SIMT_LOAD) {
            value_set(block, data, warp, lane, index, scalar_load(dtype, memory, index).bits);
            continue;
        }
        uint64_t bits = simt_block_value(block, data, warp, lane, index);
        if (opcode == SIMT_STORE)
            scalar_store((Scalar){dtype, bits}, memory, index);
        else if (dtype_size(dtype) == 4)
            update_32(opcode, dtype_is_signed(dtype), memory, (uint32_t)bits);
        else
            update_64(opcode, dtype_is_signed(dtype), memory, bits);
    }
}

static bool run_by_lanes(Interpreter *in, const Routine *routine, Error *error)
{
    SimtBlock *block = &in->block;
    const LaneMask *masks = routine_masks(in, routine);
    Space space = routine->access.space;
    int64_t bytes = isa_value_count(data_of(routine)) * dtype_size(data_of(routine)->dtype);
    int64_t addresses[SIMT_MAX_WARP];
    for (int warp = 0; warp < block->warps; warp++) {
        simt_block_addresses(block, &routine_operands(routine)[address_operand(routine)], warp,
                             addresses);
        for (LaneMask left = masks[warp]; left; left &= left - 1) {
            int lane = __builtin_ctzll(left);
            int64_t address = addresses[lane];
            if (!simt_block_can_access(block, space, address, bytes))
                return refuse_address(block, routine, warp * block->width + lane, address, bytes,
                                      error);
            access_lane(block, routine, warp, lane, block->memory[space] + address);
        }
    }
    return true;
}

/* Finds the offsets that are in bounds and aligned; false if there are none. */
static inline bool bound_offsets(const SimtBlock *block, const Routine *routine, WarpAccess *access)
{
    int64_t base = (int64_t)((uint64_t)routine->access.displacement +
                             (uint64_t)operand_value(routine->access.base, block->registers));
    int64_t size = block->memory_bytes[routine->access.space],
            bytes = (int64_t)access->count * access->element_bytes;
    if (base < -INT32_MAX || base > size + INT32_MAX)
        return false;
    int64_t first = (max_i64(base + INT32_MIN, 0) + bytes - 1) & -bytes;
    int64_t last = min_i64(base + INT32_MAX, size - bytes);
    access->base = (uintptr_t)block->memory[routine->access.space] + (uintptr_t)base;
    access->low = (int32_t)(first - base);
    access->high = (int32_t)(last - base);
    return first <= last;
}

static bool run_load(Interpreter *in, const Routine *routine, Error *error)
{
    WarpAccess access = routine->access.lanes;
    return (bound_offsets(&in->block, routine, &access) &&
            in->kernels->load(&in->warps, routine_masks(in, routine), &access)) ||
           run_by_lanes(in, routine, error);
}

bool load_by_pattern(Interpreter *in, const Routine *routine)
{
    const SimtBlock *block = &in->block;
    const WarpAccess *lanes = &routine->access.lanes;
    int64_t address = (int64_t)((uint64_t)routine->access.displacement +
                                (uint64_t)operand_value(routine->access.base, block->registers));
    PatternLoad load = {(const char *)block->memory[SPACE_SCRATCHPAD],
                        block->memory_bytes[SPACE_SCRATCHPAD],
                        address,
                        lanes->row,
                        lanes->offsets,
                        lanes->count,
                        in->scratch->patterns[routine->access.offset_register],
                        in->gang.warps,
                        in->gang.shared_step};
    return load.block_warps <= MAX_PATTERN_WARPS && address == (int32_t)address &&
           in->kernels->load_by_pattern(&in->warps, routine_masks(in, routine), &load);
}

bool run_shared_load(Interpreter *in, const Routine *routine, Error *error)
{
    return load_by_pattern(in, routine) || run_load(in, routine, error);
}

static bool may_learn(const IsaOperand *data, const IsaOperand *address)
{
    int offsets = address->lanes.first;
    return address->space == SPACE_SCRATCHPAD && address->lanes.count &&
           dtype_size(data->dtype) == 4 && data->lanes.count != 2 &&
           (offsets < data->lanes.first || offsets >= data->lanes.first + data->lanes.count);
}

static bool run_store(Interpreter *in, const Routine *routine, Error *error)
{
    WarpAccess access = routine->access.lanes;
    return (bound_offsets(&in->block, routine, &access) &&
            in->kernels->store(&in->warps, routine_masks(in, routine), &access)) ||
           run_by_lanes(in, routine, error);
}

static bool run_uniform_store(Interpreter *in, const Routine *routine, Error *error)
{
    WarpMap map = {routine->access.lanes.row, in->block.width};
    uint32_t bits = (uint32_t)routine_value(in, routine, 1);
    in->kernels->loops[WORD_U32][SCALAR_COPY](&in->warps, in->block.active, &map, &bits);
    return run_store(in, routine, error);
}

void decode_access(Routine *routine, int width)
{
    const IsaOperand *address = &routine_operands(routine)[address_operand(routine)];
    const IsaOperand *data = data_of(routine);
    SimtOpcode opcode = routine->op->opcode;
    routine->access.space = address->space;
    routine->access.displacement = address->value.number;
    routine->access.base = address->count ? address->items[0] : (IsaValue){0};
    routine->access.lanes =
        (WarpAccess){.row = (data->lanes.count ? data->lanes.first : SPARE_RESULT) * width,
                     .offsets = (address->lanes.count ? address->lanes.first : SPARE_ZEROS) * width,
                     .count = data->lanes.count ? data->lanes.count : 1,
                     .element_bytes = (int32_t)min_i64(dtype_size(data->dtype), 4)};
    routine->run = run_by_lanes;
    if (opcode > SIMT_STORE || data->dtype == DTYPE_BOOL || address->lanes.count == 2)
        return;
    routine->access.offset_register = address->lanes.first;
    if (opcode == SIMT_LOAD && may_learn(data, address))
        routine->run = run_shared_load;
    else if (data->lanes.count)
        routine->run = opcode == SIMT_LOAD ? run_load : run_store;
    else if (dtype_size(data->dtype) <= 4)
        routine->run = run_uniform_store;
}
