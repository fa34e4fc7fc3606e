/* The interpreter runs every instruction whose result can be known, and passes over the rest. It
 * never sees a branch on data: the sampler leads all active lanes through both of its sides, and
 * afterwards forgets what they wrote. */
#include "runtime/simt/timing/sample.h"

#include "runtime/simt/timing/derive.h"

bool sampler_prepare(Sampler *sampler, Arena *arena)
{
    SimtBlock *block = sampler->block;
    int launch = block->launch->instruction;
    sampler->first_instruction = launch;
    sampler->instruction_count = block->code->ops[launch].partner - launch + 1;
    sampler->sites = ARENA_NEW(arena, Site, sampler->instruction_count);
    sampler->addresses = ARENA_NEW(arena, int64_t, block->warps * block->width);
    return sampler->sites && sampler->addresses && values_create(&sampler->values, block, arena) &&
           clocks_create(&sampler->clocks, block, arena);
}

void sampler_free(Sampler *sampler)
{
    clocks_free(&sampler->clocks);
}

static double taking_lanes(const Sampler *sampler)
{
    int64_t lanes = 0;
    for (int w = 0; w < sampler->block->warps; w++)
        lanes += __builtin_popcountll(sampler->values.taking[w]);
    return (double)lanes;
}

/* Every register that an instruction names is read or written once in each active warp, and the
 * sums of an mma are both. */
static void count_registers(Sampler *sampler, const SimtOp *op, const Charge *charge)
{
    const IsaInstruction *instruction = op->instruction;
    int words = op->opcode == SIMT_MMA ? instruction->operands[0].lanes.count : 0;
    for (int i = 0; i < instruction->operand_count; i++)
        if (!instruction->operands[i].lanes.is_predicate)
            words += instruction->operands[i].lanes.count;
    sampler->sample->tally[TALLY_REGISTER_BYTES] +=
        (double)(4 * words * charge->warps * sampler->block->width);
}

static void charge_lanes(Sampler *sampler, const SimtOp *op, Charge *charge)
{
    const Target *target = sampler->target;
    const IsaInstruction *instruction = op->instruction;
    const DType *types = instruction->types;
    DType widest = isa_lane_words(types[0]) > isa_lane_words(types[1]) ? types[0] : types[1];
    int values = isa_repeat_count(instruction);
    charge->slots *= values;
    if (simt_is_shuffle(op->opcode)) {
        int64_t passes =
            isa_lane_words(widest) * ceil_div(target->cores.warp, target->scratchpad.banks);
        sampler_charge_traffic(sampler, charge, SPACE_SCRATCHPAD, USE_READ,
                               (Traffic){charge->slots * (double)passes});
        return;
    }
    bool is_slow = op->opcode == SIMT_MAP && (scalar_op_info[op->op].traits & SCALAR_SLOW);
    charge->busy[BOUND_VECTOR] = charge->slots * simt_lane_cycles(target, widest, is_slow);
    charge->latency = (double)target->vector.latency_cycles;
    int item = op->opcode == SIMT_FMA ? TALLY_LANE_MACS + format_of_type(types[0])
                                      : TALLY_OPERATIONS + (int)(widest ? widest : DTYPE_I32);
    sampler->sample->tally[item] +=
        taking_lanes(sampler) * values * (is_slow ? (double)target->vector.slow_cycles : 1);
}

static void forget_result(Sampler *sampler, const IsaInstruction *instruction)
{
    const IsaOperand *result = instruction->operands;
    if (!isa_result_lanes(instruction).count)
        return;
    for (int i = 0; i < isa_value_count(result); i++)
        values_assign(&sampler->values, result, i, TERM_UNKNOWN);
}

/* For all that may have a guard, or a tile. Says whether the interpreter should run it. */
static bool charge_work(Sampler *sampler, Charge *charge, bool *runs, Error *error)
{
    const SimtOp *op = simt_block_op(sampler->block);
    bool is_sure = values_choose_lanes(&sampler->values, op->instruction->guard);
    *runs = false;
    count_registers(sampler, op, charge);
    if (simt_is_copy(op->opcode))
        return sampler_charge_copy(sampler, charge, error);
    if (op->opcode >= SIMT_LOAD && op->opcode <= SIMT_ATOMIC_XOR) {
        sampler->assumes[ASSUMES_BOTH_BRANCHES] |= !is_sure;
        sampler_charge_access(sampler, charge);
    } else if (op->opcode >= SIMT_MMA && op->opcode <= SIMT_FRAGMENT_STORE) {
        if (!sampler_charge_tiles(sampler, charge, error))
            return false;
    } else {
        charge_lanes(sampler, op, charge);
        if (is_sure && op->opcode != SIMT_CHECK) {
            *runs = derive_lanes(&sampler->values);
            return true;
        }
    }
    forget_result(sampler, op->instruction);
    return true;
}

static bool issue(Sampler *sampler, Charge *charge, Error *error)
{
    if (!charge->warps)
        return true;
    double *tally = sampler->sample->tally;
    charge->busy[BOUND_ISSUE] = charge->slots / (double)sampler->target->cores.issue;
    tally[TALLY_SLOTS] += charge->slots;
    for (int unit = 0; unit < CORE_UNIT_COUNT; unit++)
        tally[unit] += charge->busy[unit];
    return clocks_issue(&sampler->clocks, charge) || error_no_memory(error);
}

static int active_warps(const SimtBlock *block)
{
    if (block->is_converged)
        return block->warps;
    int count = 0;
    for (int w = 0; w < block->warps; w++)
        count += block->active[w] != 0;
    return count;
}

/* Goes past an `if` on data, or its `else` or `end`. */
static bool pass_over(SimtBlock *block)
{
    block->next++;
    if (!active_warps(block))
        block->next = simt_block_op(block)->closer;
    return true;
}

static bool open_if(Sampler *sampler, Site *site, IsaLanes condition, Error *error)
{
    site->writes = sampler->values.writes;
    site->is_in_doubt = !values_choose_lanes(&sampler->values, condition);
    if (!site->is_in_doubt)
        return simt_block_step(sampler->block, error);
    sampler->assumes[ASSUMES_BOTH_BRANCHES] = true;
    sampler->doubts++;
    return pass_over(sampler->block);
}

/* A `break` that goes by data is taken, by every lane that might, once its loop has had its turns.
 */
static bool leave_loop(Sampler *sampler, Site *loop, IsaLanes condition, Error *error)
{
    SimtBlock *block = sampler->block;
    bool is_known = values_choose_lanes(&sampler->values, condition);
    if (is_known && sampler->doubts == loop->doubts_around)
        return simt_block_step(block, error);
    loop->is_in_doubt = sampler->assumes[ASSUMES_LOOP_TURNS] = true;
    if (loop->turns < ASSUMED_LOOP_TURNS)
        return simt_block_skip(block, error);
    for (int w = 0; !is_known && w < block->warps; w++) {
        LaneMask *holds = simt_block_predicate(block, w, condition.first);
        *holds = condition.is_negated ? *holds & ~block->active[w] : *holds | block->active[w];
    }
    return simt_block_step(block, error);
}

/* For an `else` or an `end`. */
static bool close_branch(Sampler *sampler, const SimtOp *op, Error *error)
{
    SimtBlock *block = sampler->block;
    const SimtOp *ops = block->code->ops;
    int here = block->next,
        opener = op->opcode == SIMT_END ? op->partner : ops[op->partner].partner;
    Site *site = sampler_site(sampler, opener);
    if (ops[opener].opcode == SIMT_IF && site->is_in_doubt) {
        values_forget_since(&sampler->values, site->writes);
        sampler->doubts -= op->opcode == SIMT_END;
        return pass_over(block);
    }
    if (!simt_block_step(block, error))
        return false;
    bool turns_again = block->next <= here;
    site->turns++;
    if (ops[opener].opcode == SIMT_FOR && turns_again)
        sampler->values.uniform[ops[opener].instruction->operands[0].value.number] = site->term;
    if (ops[opener].opcode == SIMT_LOOP && !turns_again && site->is_in_doubt)
        values_forget_since(&sampler->values, site->writes);
    return true;
}

/* A `for` without a turn leaves its register as it was. */
static bool open_for(Sampler *sampler, Site *site, const IsaOperand *operands, Error *error)
{
    const int64_t *registers = sampler->block->registers;
    Term *result = &sampler->values.uniform[operands[0].value.number], before = *result;
    derive_uniform(&sampler->values);
    site->term = *result;
    if (operand_value(operands[1].value, registers) >= operand_value(operands[2].value, registers))
        *result = before;
    return simt_block_step(sampler->block, error);
}

static bool run_control(Sampler *sampler, const SimtOp *op, Error *error)
{
    SimtBlock *block = sampler->block;
    const IsaOperand *operands = op->instruction->operands;
    Site *site = sampler_site(sampler, block->next);
    switch (op->opcode) {
    case SIMT_FOR: return open_for(sampler, site, operands, error);
    case SIMT_IF: return open_if(sampler, site, operands[0].lanes, error);
    case SIMT_BREAK:
        return leave_loop(sampler, sampler_site(sampler, op->partner), operands[0].lanes, error);
    case SIMT_ELSE:
    case SIMT_END: return close_branch(sampler, op, error);
    case SIMT_LOOP:
        *site = (Site){.doubts_around = sampler->doubts, .writes = sampler->values.writes};
        return simt_block_step(block, error);
    case SIMT_BARRIER: return simt_block_step(block, error);
    case SIMT_COPY_COMMIT:
    case SIMT_COPY_WAIT: return simt_block_skip(block, error);
    default: break;
    }
    derive_uniform(&sampler->values);
    if (op->opcode == SIMT_BLOCK_ID && !sampler->finds_kind)
        sampler->values.uniform[operands[0].value.number] = TERM_SAME;
    return simt_block_step(block, error);
}

static bool run_instruction(Sampler *sampler, Error *error)
{
    SimtBlock *block = sampler->block;
    const SimtOp *op = simt_block_op(block);
    Charge charge = {active_warps(block)};
    charge.slots = charge.warps;
    if (op->opcode <= SIMT_BLOCK_ID || op->opcode == SIMT_COPY_COMMIT ||
        op->opcode == SIMT_COPY_WAIT)
        return issue(sampler, &charge, error) && run_control(sampler, op, error);
    bool runs;
    return charge_work(sampler, &charge, &runs, error) && issue(sampler, &charge, error) &&
           (runs ? simt_block_step : simt_block_skip)(block, error);
}

bool sampler_run(Sampler *sampler, int64_t number, const bool *hits, bool finds_kind, Arena *arena,
                 Sample *sample, Error *error)
{
    SimtBlock *block = sampler->block;
    simt_block_start(block, number);
    *sample = (Sample){0};
    if (!terms_start(&sample->terms, arena, block->id) ||
        !sweeps_start(&sample->sweeps, arena, sampler->instruction_count))
        return error_no_memory(error);
    sampler->sample = sample;
    sampler->hits = hits;
    sampler->finds_kind = finds_kind;
    sampler->doubts = 0;
    values_start(&sampler->values, &sample->terms);
    clocks_start(&sampler->clocks);
    while (!block->has_ended)
        if (!run_instruction(sampler, error))
            return false;
    terms_finish(&sample->terms);
    sample->path = clocks_finish(&sampler->clocks);
    return sweeps_finish(&sample->sweeps, sampler->target) || error_no_memory(error);
}
