/* Maps, multiply-adds, thread numbers and index checks.
 *
 * Types of 32 bits, narrow integers, conversions and what narrow products need go to a loop over
 * the registers, with predicates spread into spare ones. The rest are staged a warp at a time in
 * dense arrays, for host_map. */
#include <inttypes.h>

#include "runtime/simt/interpreter.h"
#include "support/index.h"

static void multiply_add(Interpreter *in, const Shape *shape, const View *views)
{
    DType dtype = views[0].dtype;
    if (host_limits_sums(in->host, views[1].dtype)) {
        host_map(in->host, SCALAR_COPY, shape, &views[0], &views[3]);
        host_contract(in->host, shape, &views[0], &views[1], &views[2], true);
        return;
    }
    void *operands[3] = {views[1].data, views[2].data, views[3].data};
    for (int v = 0; v < 2 && dtype_size(views[1].dtype) != dtype_size(dtype); v++) {
        operands[v] = (char *)operands[v] + SCRATCH_TILE_BYTES / 2;
        host_map(in->host, SCALAR_CAST, shape, &(View){operands[v], dtype, {1}}, &views[1 + v]);
    }
    if (dtype_size(dtype) == 8) {
        in->tile_kernels->warps->multiply_add_wide(dtype == DTYPE_F64, shape->dims[0],
                                                   views[0].data, operands);
        return;
    }
    /* The scratch tiles stand in for the registers of one warp. */
    Warps warps = {views[0].data, 0, 1, in->warps.width, in->warps.whole};
    WarpMap map = {0, (int32_t)shape->dims[0], .wraps = {-1, -1, -1}};
    for (int v = 0; v < 3; v++)
        map.rows[v] = (int32_t)((uint32_t *)operands[v] - warps.words);
    in->kernels->loops[dtype == DTYPE_F32 ? WORD_F32 : WORD_U32][SCALAR_MULADD](
        &warps, &warps.whole, &map, (const uint32_t[3]){0});
}

static bool run_staged(Interpreter *in, const Routine *routine, Error *error)
{
    (void)error;
    const IsaInstruction *instruction = routine->op->instruction;
    const IsaOperand *operands = instruction->operands;
    const LaneMask *masks = routine_masks(in, routine);
    int count = isa_value_count(&operands[0]);
    Shape shape = SHAPE(count * in->block.width);
    View views[1 + SCALAR_MAX_OPERANDS] = {{0}};
    for (int v = 0; v < instruction->operand_count; v++)
        views[v] = (View){in->scratch->tiles[v], operands[v].dtype, {1}};
    for (int warp = 0; warp < in->block.warps; warp++) {
        if (!masks[warp])
            continue;
        for (int v = 1; v < instruction->operand_count; v++)
            values_read(in, &operands[v], warp, count, views[v].data);
        if (routine->op->opcode == SIMT_MAP)
            host_map(in->host, routine->op->op, &shape, &views[0], &views[1]);
        else
            multiply_add(in, &shape, views);
        values_write(in, &operands[0], warp, masks[warp], views[0].data);
    }
    return true;
}

static inline uint32_t uniform_word(const Interpreter *in, const Routine *routine, int operand)
{
    return (uint32_t)routine_value(in, routine, operand);
}

static bool run_words(Interpreter *in, const Routine *routine, Error *error)
{
    WarpLoop *loop = in->kernels->loops[routine->lanes.type][routine->lanes.op];
    if (!loop)
        return run_staged(in, routine, error);
    uint32_t uniform[SCALAR_MAX_OPERANDS] = {
        uniform_word(in, routine, 1), uniform_word(in, routine, 2), uniform_word(in, routine, 3)};
    loop(&in->warps, routine_masks(in, routine), &routine->lanes.map, uniform);
    return true;
}

static bool run_short_multiply_add(Interpreter *in, const Routine *routine, Error *error)
{
    bool is_limited = host_limits_sums(in->host, routine_operands(routine)[1].dtype);
    return (is_limited ? run_staged : run_words)(in, routine, error);
}

static bool run_conversion(Interpreter *in, const Routine *routine, Error *error)
{
    (void)error;
    uint32_t uniform = uniform_word(in, routine, 1);
    in->kernels->convert(&routine->lanes.conversion, &in->warps, routine_masks(in, routine),
                         &routine->lanes.map, uniform);
    return true;
}

static bool run_words_with_predicates(Interpreter *in, const Routine *routine, Error *error)
{
    const IsaInstruction *instruction = routine->op->instruction;
    const WarpMap *map = &routine->lanes.map;
    for (int v = 1; v < instruction->operand_count; v++)
        if (instruction->operands[v].lanes.is_predicate)
            in->kernels->spread_bits(
                &in->warps,
                simt_block_predicate(&in->block, 0, instruction->operands[v].lanes.first),
                map->rows[v - 1]);
    run_words(in, routine, error);
    IsaLanes result = instruction->operands[0].lanes;
    if (result.is_predicate)
        in->kernels->gather_bits(&in->warps, routine_masks(in, routine), map->result,
                                 simt_block_predicate(&in->block, 0, result.first));
    return true;
}

static bool run_bound_test(Interpreter *in, const Routine *routine, Error *error)
{
    (void)error;
    uint32_t uniform[] = {uniform_word(in, routine, 1), uniform_word(in, routine, 2)};
    in->kernels->find_lesser(&in->warps, routine_masks(in, routine), &routine->lanes.map, uniform,
                             simt_block_predicate(&in->block, 0, routine->lanes.predicate));
    return true;
}

static LaneMask combine(ScalarOp op, const LaneMask *x)
{
    switch (op) {
    case SCALAR_SELECT: return (x[0] & x[1]) | (~x[0] & x[2]);
    case SCALAR_AND:
    case SCALAR_MIN: return x[0] & x[1];
    case SCALAR_OR:
    case SCALAR_MAX: return x[0] | x[1];
    case SCALAR_XOR:
    case SCALAR_NE: return x[0] ^ x[1];
    case SCALAR_EQ: return ~(x[0] ^ x[1]);
    case SCALAR_NOT: return ~x[0];
    default: return x[0];
    }
}

/* Every operand is a predicate or a uniform bool. */
static bool run_logic(Interpreter *in, const Routine *routine, Error *error)
{
    (void)error;
    const IsaInstruction *instruction = routine->op->instruction;
    const IsaOperand *operands = instruction->operands;
    for (int warp = 0; warp < in->block.warps; warp++) {
        LaneMask x[SCALAR_MAX_OPERANDS] = {0},
                 mask = simt_block_mask(&in->block, warp, routine->guard);
        for (int v = 1; v < instruction->operand_count; v++)
            x[v - 1] = operands[v].lanes.count
                           ? *simt_block_predicate(&in->block, warp, operands[v].lanes.first)
                           : 0 - (LaneMask)(routine_value(in, routine, v) & 1);
        LaneMask *result = simt_block_predicate(&in->block, warp, operands[0].lanes.first);
        *result = (*result & ~mask) | (combine(routine->op->op, x) & mask);
    }
    return true;
}

static bool refuse_index(const SimtBlock *block, int thread, const int64_t *x, Error *error)
{
    if (x[1] == 0 || (x[2] > 0 && x[1] == -x[2]))
        return block_fault(block, thread, error, "%s", index_message(x[0], x[2]).text);
    return block_fault(block, thread, error,
                       "index %" PRId64 " is out of the range from %" PRId64 " to below %" PRId64,
                       x[0], x[1], x[2]);
}

/* Whether every lane of a warp, active or not, has i32 indices within bounds that all share. */
static bool is_plainly_in_range(const SimtBlock *block, const IsaOperand *operands, int warp)
{
    if (operands[0].dtype != DTYPE_I32 || !operands[0].lanes.count || operands[1].lanes.count ||
        operands[2].lanes.count)
        return false;
    const int32_t low = (int32_t)simt_block_value(block, &operands[1], warp, 0, 0);
    const int32_t end = (int32_t)simt_block_value(block, &operands[2], warp, 0, 0);
    const uint32_t *words = simt_block_row(block, warp, operands[0].lanes.first);
    bool is_outside = end <= low;
    for (int i = 0; i < operands[0].lanes.count * block->width; i++)
        is_outside |= words[i] - (uint32_t)low >= (uint32_t)end - (uint32_t)low;
    return !is_outside;
}

static bool run_check(Interpreter *in, const Routine *routine, Error *error)
{
    const SimtBlock *block = &in->block;
    const IsaOperand *operands = routine_operands(routine);
    const LaneMask *masks = routine_masks(in, routine);
    int count = isa_repeat_count(routine->op->instruction);
    for (int warp = 0; warp < block->warps; warp++) {
        if (!masks[warp] || is_plainly_in_range(block, operands, warp))
            continue;
        for (LaneMask left = masks[warp]; left; left &= left - 1) {
            for (int index = 0, lane = __builtin_ctzll(left); index < count; index++) {
                int64_t x[3];
                for (int v = 0; v < 3; v++) {
                    uint64_t bits = simt_block_value(block, &operands[v], warp, lane, index);
                    x[v] = operands[v].dtype == DTYPE_I32 ? (int32_t)bits : (int64_t)bits;
                }
                if (x[0] < x[1] || x[0] >= x[2])
                    return refuse_index(block, warp * block->width + lane, x, error);
            }
        }
    }
    return true;
}

void decode_rows(WarpMap *map, const IsaInstruction *instruction, int width)
{
    IsaLanes result = instruction->operands[0].lanes;
    map->result = (result.is_predicate ? SPARE_RESULT : result.first) * width;
    map->words = result.count * width;
    for (int v = 0; v + 1 < instruction->operand_count; v++) {
        IsaLanes lanes = instruction->operands[1 + v].lanes;
        map->rows[v] = (lanes.is_predicate ? SPARE_OPERANDS + v : lanes.first) * width;
        map->wraps[v] = lanes.count > 1 ? -1 : lanes.count * (width - 1);
    }
}

/* The loops of these types do not round to tf32. */
static bool is_word(DType dtype)
{
    return dtype_size(dtype) == 4 && dtype != DTYPE_TF32;
}

/* The operation of the loop for a cast from `from`, which may be a predicate; or -1. */
static int word_cast(DType to, const IsaOperand *from)
{
    if (!is_word(to) || !(is_word(from->dtype) || from->lanes.is_predicate))
        return -1;
    if (from->dtype == DTYPE_F32)
        return to == DTYPE_I32 ? SCALAR_CAST : -1;
    return to == DTYPE_F32 ? SCALAR_CAST : SCALAR_COPY;
}

/* The operation of the loop that suits the instruction, or -1. */
static int word_op(const SimtOp *op)
{
    const IsaOperand *operands = op->instruction->operands;
    if (op->opcode != SIMT_MAP)
        return is_word(operands[1].dtype) ? SCALAR_MULADD : -1;
    switch (op->op) {
    case SCALAR_CAST: return word_cast(operands[0].dtype, &operands[1]);
    case SCALAR_SATURATE: return -1;
    case SCALAR_BITCAST: return is_word(operands[0].dtype) ? SCALAR_COPY : -1;
    case SCALAR_SELECT:
        return is_word(operands[0].dtype) && operands[1].lanes.count ? SCALAR_SELECT : -1;
    default: return is_word(operands[1].dtype) ? (int)op->op : -1;
    }
}

/* Chooses a loop of a narrow float, if the instruction has one. */
static bool choose_narrow_loop(Routine *routine)
{
    const SimtOp *op = routine->op;
    DType to = op->instruction->operands[0].dtype, from = op->instruction->operands[1].dtype;
    bool is_cast = op->opcode == SIMT_MAP && op->op == SCALAR_CAST;
    DType narrow = is_cast && from == DTYPE_F32 ? to : from;
    if ((narrow != DTYPE_F16 && narrow != DTYPE_BF16 && narrow != DTYPE_TF32) ||
        (is_cast && from != DTYPE_F32 && to != DTYPE_F32) ||
        (op->opcode == SIMT_MAP && !is_cast && op->op != SCALAR_MAX))
        return false;
    routine->lanes.type = narrow == DTYPE_F16    ? WORD_F16
                          : narrow == DTYPE_BF16 ? WORD_BF16
                                                 : WORD_TF32;
    routine->lanes.op = op->opcode != SIMT_MAP ? WARP_ACCUMULATE
                        : from == DTYPE_F32    ? WARP_ROUND
                                               : (int)op->op;
    return true;
}

/* The same for an integer of 8 or 16 bits. */
static bool choose_short_loop(Routine *routine)
{
    const SimtOp *op = routine->op;
    const IsaOperand *operands = op->instruction->operands;
    if (!lanes_hold_integer(operands[1].dtype) || is_word(operands[1].dtype) ||
        (op->opcode == SIMT_MAP && scalar_op_info[op->op].traits & SCALAR_CONVERTS))
        return false;
    for (int v = 0; v < WARP_SHORT_FORMATS && v < op->instruction->operand_count; v++)
        routine->lanes.map.formats[v] = integer_format(operands[v].dtype);
    routine->lanes.type = WORD_SHORT;
    routine->lanes.op = op->opcode == SIMT_MAP ? (int)op->op : WARP_ACCUMULATE;
    return true;
}

static Handler *choose_handler(Routine *routine)
{
    const IsaInstruction *instruction = routine->op->instruction;
    const IsaOperand *operands = instruction->operands;
    int predicates = 0, uniform_bools = 0;
    for (int v = 0; v < instruction->operand_count; v++) {
        predicates += operands[v].lanes.is_predicate;
        uniform_bools += !operands[v].lanes.count && operands[v].dtype == DTYPE_BOOL;
    }
    if (predicates + uniform_bools == instruction->operand_count)
        return run_logic;
    bool is_map = routine->op->opcode == SIMT_MAP;
    if (is_map && routine->lanes.op < 0 &&
        conversion_plan(&routine->lanes.conversion, routine->op->op, operands[0].dtype,
                        operands[1].dtype))
        return run_conversion;
    if (routine->lanes.op < 0)
        return run_staged;
    if (!is_map && routine->lanes.type == WORD_SHORT)
        return run_short_multiply_add;
    routine->lanes.predicate = operands[0].lanes.first;
    if (predicates && routine->lanes.op == SCALAR_LT && routine->lanes.type == WORD_I32)
        return run_bound_test;
    return predicates ? run_words_with_predicates : run_words;
}

void decode_arithmetic(Routine *routine, int width)
{
    const SimtOp *op = routine->op;
    if (op->opcode == SIMT_CHECK) {
        routine->run = run_check;
        return;
    }
    WarpMap *map = &routine->lanes.map;
    decode_rows(map, op->instruction, width);
    if (op->opcode <= SIMT_WARP_ID) {
        /* Each is a copy of a spare register. */
        map->rows[0] = (SPARE_THREAD_ID + (int)op->opcode - SIMT_THREAD_ID) * width;
        map->wraps[0] = width - 1;
        routine->lanes.op = SCALAR_COPY;
        routine->run = run_words;
        return;
    }
    DType dtype = op->instruction->operands[1].dtype;
    routine->lanes.type = dtype == DTYPE_F32 ? WORD_F32 : dtype == DTYPE_U32 ? WORD_U32 : WORD_I32;
    if (!choose_narrow_loop(routine) && !choose_short_loop(routine))
        routine->lanes.op = word_op(op);
    routine->run = choose_handler(routine);
}
