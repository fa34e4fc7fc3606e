/* What is ordered before what on a SIMT machine, and the message when two accesses are not.
 *
 * Barriers involve the whole block and groups of copies finish in order, so a few times say it all:
 * an access is ordered before what comes now if it is older than the last barrier, or for a copy,
 * than the last group that was waited for before that barrier. Blocks run in turn, and what an
 * earlier one did in DRAM is ordered before nothing. */
#include <inttypes.h>

#include "runtime/fault.h"
#include "runtime/simt/check.h"

void check_start_block(SimtChecker *checker)
{
    checker->block_time = checker->barrier_time = checker->time;
    checker->waited_time = checker->landed_time = checker->time;
    checker->commit_times.count = 0;
    if (checker->shadow)
        shadow_set_unwritten(checker->shadow, SPACE_SCRATCHPAD,
                             checker->block->launch->needs.shared_bytes);
}

bool check_synchronise(SimtChecker *checker, Error *error)
{
    const SimtOp *op = simt_block_op(checker->block);
    Ring *commits = &checker->commit_times;
    if (op->opcode == SIMT_BARRIER) {
        checker->barrier_time = checker->time;
        checker->landed_time = checker->waited_time;
    } else if (op->opcode == SIMT_COPY_WAIT) {
        for (; commits->count > op->instruction->operands[0].value.number; ring_pop(commits))
            checker->waited_time = *RING_AT(commits, int64_t, 0);
    } else {
        int64_t *time = RING_PUSH(commits, int64_t);
        if (!time)
            return error_no_memory(error);
        *time = checker->time;
    }
    return true;
}

static const IsaInstruction *instruction_of(const SimtChecker *checker, const ShadowAccess *access)
{
    return checker->block->code->ops[access->instruction].instruction;
}

/* Whether the order of two accesses cannot show. Only min and max care about the sign. */
static bool commute(const SimtChecker *checker, const ShadowAccess *a, const ShadowAccess *b)
{
    if (!a->is_atomic || !b->is_atomic)
        return !a->writes && !b->writes;
    const IsaInstruction *first = instruction_of(checker, a), *second = instruction_of(checker, b);
    int number = first->opcode->number;
    if (number != second->opcode->number)
        return false;
    if (number == SIMT_ATOMIC_MIN || number == SIMT_ATOMIC_MAX)
        return first->types[0] == second->types[0];
    return dtype_size(first->types[0]) == dtype_size(second->types[0]);
}

static bool is_of_earlier_block(const SimtChecker *checker, const ShadowAccess *access)
{
    return access->time <= checker->block_time;
}

static bool is_ordered(const SimtChecker *checker, const ShadowAccess *earlier,
                       const ShadowAccess *later)
{
    if (earlier->agent == AGENT_COPY)
        return earlier->time <= checker->landed_time;
    return earlier->time <= checker->barrier_time ||
           (earlier->agent == later->agent && earlier->agent != AGENT_THREADS);
}

/* Of accesses that commute, a copy's is exposed to most: to every agent, and for longest. That of
 * several threads comes next. Whatever races with a thread's or a warp's also races with one of any
 * two others'. */
static Verdict judge(const void *context, Space space, const ShadowAccess *earlier,
                     const ShadowAccess *later)
{
    const SimtChecker *checker = context;
    if (is_of_earlier_block(checker, earlier)) {
        if (space == SPACE_SCRATCHPAD)
            return VERDICT_KEEP_LATER;
        return commute(checker, earlier, later) ? VERDICT_KEEP_EARLIER : VERDICT_RACE;
    }
    if (commute(checker, earlier, later)) {
        if (later->agent == AGENT_COPY || is_ordered(checker, earlier, later))
            return VERDICT_KEEP_LATER;
        if (earlier->agent >= AGENT_THREADS)
            return VERDICT_KEEP_EARLIER;
        return later->agent == AGENT_THREADS ? VERDICT_KEEP_LATER : VERDICT_KEEP_ANY_TWO;
    }
    if (earlier->time == later->time && earlier->agent == later->agent)
        return VERDICT_OVERLAP;
    if (!is_ordered(checker, earlier, later))
        return VERDICT_RACE;
    return later->writes && !later->is_atomic ? VERDICT_KEEP_LATER : VERDICT_KEEP_BOTH;
}

ShadowProbe check_probe(const SimtChecker *checker, int agent, bool writes)
{
    const SimtBlock *block = checker->block;
    SimtOpcode opcode = simt_block_op(block)->opcode;
    bool is_atomic = opcode >= SIMT_ATOMIC_ADD && opcode <= SIMT_ATOMIC_XOR;
    return (ShadowProbe){
        {checker->time, block->next, (uint16_t)agent, writes, is_atomic, block->number},
        judge,
        checker};
}

/* As "thread 3 of block (1, 0, 0) reads". */
static void describe(Text *text, const SimtChecker *checker, const ShadowAccess *access)
{
    if (access->agent == AGENT_COPY)
        text_add(text, "a tile copy");
    else if (access->agent == AGENT_THREADS)
        text_add(text, "more than one thread");
    else if (access->agent >= AGENT_FIRST_WARP)
        text_format(text, "warp %d", access->agent - AGENT_FIRST_WARP);
    else
        text_format(text, "thread %d", access->agent);
    int64_t id[SIMT_GRID_RANK];
    simt_find_block_id(checker->block->launch, access->group, id);
    text_format(text, " of block (%" PRId64 ", %" PRId64 ", %" PRId64 ")", id[0], id[1], id[2]);
    text_add(text, access->is_atomic ? " updates" : access->writes ? " writes" : " reads");
}

static const char *what_is_missing(const SimtChecker *checker, const ShadowAccess *earlier)
{
    if (is_of_earlier_block(checker, earlier))
        return "and blocks run in any order";
    if (earlier->agent != AGENT_COPY)
        return "with no barrier between";
    return earlier->time > checker->waited_time ? "before a cp.wait has finished the copy"
                                                : "with no barrier after the cp.wait";
}

bool check_explain(const SimtChecker *checker, Space space, const ShadowAccess *access,
                   const Conflict *conflict, Error *error)
{
    if (conflict->kind == CONFLICT_NO_MEMORY)
        return error_no_memory(error);
    const Program *program = checker->block->code->program;
    const char *memory = program_space_name(program, space);
    Text message = {0};
    if (conflict->kind == CONFLICT_RACE) {
        text_format(&message, "a race at %s address %" PRId64 ": ", memory, conflict->address);
        describe(&message, checker, &conflict->earlier);
        text_add(&message, " it and ");
        describe(&message, checker, access);
        text_format(&message, " it, %s", what_is_missing(checker, &conflict->earlier));
        fault_cite(&message, program, conflict->earlier.instruction);
    } else {
        describe(&message, checker, access);
        text_format(&message, " %s at %s address %" PRId64,
                    conflict->kind == CONFLICT_UNWRITTEN ? "unwritten memory" : "one element twice",
                    memory, conflict->address);
    }
    return fault_raise_at(&message, program, access->instruction, error);
}
