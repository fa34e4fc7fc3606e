/* Runs several small blocks as one, so that a dispatch serves them all.
 *
 * Their warps lie one after another, as if they were one block's. An instruction that does the same
 * in each runs once over them all; for any other, the interpreter is pointed at each in turn. Only
 * code without branches, loops and fragments runs so, and then no block can part from the others.
 */
#include "runtime/simt/interpreter.h"

/* Of registers and shared memory, which should stay in the host's nearest caches. */
enum { GANG_BYTES = 64 * 1024 };

static GangWay way_of(const Routine *routine)
{
    SimtOpcode opcode = routine->op->opcode;
    if (opcode == SIMT_BARRIER || opcode == SIMT_COPY_COMMIT || opcode == SIMT_COPY_WAIT)
        return GANG_IDLE;
    if (opcode < SIMT_THREAD_ID)
        return GANG_UNIFORM;
    if (opcode == SIMT_MAP || (opcode < SIMT_LOAD && opcode != SIMT_CHECK))
        return GANG_TOGETHER;
    return routine->run == run_shared_load ? GANG_SHARED_LOAD : GANG_APART;
}

void decode_gang(SimtCode *code, int launch)
{
    int end = code->ops[launch].partner;
    bool may_gang = code->routines[launch + 1].stretch == end - launch - 1;
    for (int i = launch + 1; i < end && may_gang; i++) {
        may_gang = code->ops[i].opcode < SIMT_MMA || code->ops[i].opcode == SIMT_MAP;
        code->routines[i].way = way_of(&code->routines[i]);
    }
    code->routines[launch].way = may_gang ? GANG_TOGETHER : GANG_APART;
}

int simt_gang_size(const SimtLaunch *launch)
{
    if (launch->code->routines[launch->instruction].way == GANG_APART || launch->limits.max_steps)
        return 1;
    BlockNeeds needs = launch->needs;
    int64_t threads = round_up(needs.threads, launch->code->program->target.cores.warp);
    int64_t bytes = threads * (needs.registers + 1) * 4 + needs.shared_bytes;
    return (int)min_i64(max_i64(GANG_BYTES / bytes, 1), GANG_MOST_BLOCKS);
}

static void point_at_uniforms(Interpreter *in, int member)
{
    in->block.id = in->gang.uniforms + member * in->gang.uniform_words;
    in->block.registers = in->block.id + SIMT_GRID_RANK;
}

void gang_point_at(Interpreter *in, int member, int count)
{
    const Gang *gang = &in->gang;
    SimtBlock *block = &in->block;
    int first_warp = member * gang->warps;
    point_at_uniforms(in, member);
    in->warps.count = block->warps = count * gang->warps;
    in->warps.words = block->lanes = gang->lanes + first_warp * block->warp_words;
    block->predicates = gang->predicates + first_warp;
    block->active = gang->active + first_warp;
    block->memory[SPACE_SCRATCHPAD] =
        (uint8_t *)displaced(gang->shared, member * gang->shared_step);
    in->loans.shared = (char *)block->memory[SPACE_SCRATCHPAD];
}

static bool all_agree(const Gang *gang, int count, IsaValue value)
{
    if (!value.is_register)
        return true;
    const int64_t *first = gang->uniforms + SIMT_GRID_RANK + value.number;
    int64_t differences = 0;
    for (int member = 1; member < count; member++)
        differences |= first[member * gang->uniform_words] ^ *first;
    return !differences;
}

/* False if the blocks must go apart for it. Nothing here faults. */
static bool run_together(Interpreter *in, const Routine *routine, int count)
{
    const Gang *gang = &in->gang;
    switch (routine->way) {
    case GANG_IDLE: return true;
    case GANG_UNIFORM:
        for (int member = count - 1; member >= 0; member--) {
            point_at_uniforms(in, member);
            routine->run(in, routine, NULL);
        }
        return true;
    case GANG_TOGETHER:
        return all_agree(gang, count, routine->values[1]) &&
               all_agree(gang, count, routine->values[2]) &&
               all_agree(gang, count, routine->values[3]) && routine->run(in, routine, NULL);
    case GANG_SHARED_LOAD:
        return all_agree(gang, count, routine->access.base) && load_by_pattern(in, routine);
    default: return false;
    }
}

/* After a fault the blocks before that one go on, since one of them may fault later. */
int simt_gang_run(SimtBlock *block, int64_t first, int count, Error *error)
{
    Interpreter *in = (Interpreter *)block;
    const SimtLaunch *launch = block->launch;
    if (!monitor_check(launch->limits.monitor, error))
        return 0;
    for (int member = count - 1; member >= 0; member--) {
        gang_point_at(in, member, 1);
        simt_block_start(block, first + member);
    }
    gang_point_at(in, 0, count);
    for (int end = block->code->ops[launch->instruction].partner; block->next < end && count;
         block->next++) {
        const Routine *routine = &block->code->routines[block->next];
        if (run_together(in, routine, count))
            continue;
        for (int member = 0; member < count; member++) {
            Error fault = {0};
            gang_point_at(in, member, 1);
            if (!routine->run(in, routine, &fault)) {
                error_clear(error);
                *error = fault;
                count = member;
            }
        }
        gang_point_at(in, 0, count);
    }
    gang_point_at(in, 0, 1);
    return count;
}
