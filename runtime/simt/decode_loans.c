/* Finds the launches in which copies may be lent, and the instructions that would notice. A product
 * and a copy see to the loans themselves, and so does a fragment's access to shared memory. */
#include "runtime/simt/interpreter.h"

static bool settle_all_first(Interpreter *in, const Routine *routine, Error *error)
{
    loans_settle_all(&in->loans);
    return routine->settled(in, routine, error);
}

static bool settle_variables_first(Interpreter *in, const Routine *routine, Error *error)
{
    loans_settle_variables(&in->loans);
    return routine->settled(in, routine, error);
}

static void put_before(Routine *routine, Handler *handler)
{
    routine->settled = routine->run;
    routine->run = handler;
}

static bool is_lane_access(const SimtOp *op)
{
    return op->opcode >= SIMT_LOAD && op->opcode < SIMT_COPY;
}

static bool touches_shared(const SimtOp *op)
{
    for (int i = 0; i < op->instruction->operand_count; i++)
        if (op->instruction->operands[i].space == SPACE_SCRATCHPAD)
            return true;
    return false;
}

static bool writes_off_chip(const SimtOp *op)
{
    return ((is_lane_access(op) && op->opcode != SIMT_LOAD) || op->opcode == SIMT_FRAGMENT_STORE) &&
           !touches_shared(op);
}

/* The last instruction after which shared memory may still be touched: a loop may come round again.
 */
static int find_last_use(const SimtCode *code, int launch)
{
    int last = launch;
    for (int i = launch + 1; i < code->ops[launch].partner; i++) {
        const SimtOp *op = &code->ops[i];
        SimtOpcode opener = op->opcode == SIMT_END ? code->ops[op->partner].opcode : SIMT_END;
        if (touches_shared(op) ||
            ((opener == SIMT_FOR || opener == SIMT_LOOP) && op->partner < last))
            last = i;
    }
    return last;
}

void decode_loans(SimtCode *code, int launch)
{
    int end = code->ops[launch].partner, last_use = find_last_use(code, launch);
    bool lends = false;
    for (int i = launch + 1; i < end; i++)
        lends |= code->ops[i].opcode == SIMT_MMA &&
                 dtype_size(code->ops[i].instruction->operands[1].dtype) == 4;
    for (int i = launch + 1; i < end && lends; i++) {
        const SimtOp *op = &code->ops[i];
        code->routines[i].lends = true;
        if (is_lane_access(op) && touches_shared(op))
            put_before(&code->routines[i], settle_all_first);
        else if (writes_off_chip(op) && i < last_use)
            put_before(&code->routines[i], settle_variables_first);
    }
}
