/* The integer instructions and branches of the families that have labels. */
#ifndef KILN_RUNTIME_INTEGERS_H
#define KILN_RUNTIME_INTEGERS_H

#include "runtime/operand.h"

static inline uint64_t integers_apply(int opcode, uint64_t a, uint64_t b, uint64_t c)
{
    switch (opcode) {
    case ISA_ADD: return a + b;
    case ISA_SUB: return a - b;
    case ISA_MIN: return (uint64_t)min_i64((int64_t)a, (int64_t)b);
    case ISA_MAX: return (uint64_t)max_i64((int64_t)a, (int64_t)b);
    case ISA_MUL_ADD: return a * b + c;
    default: return a;
    }
}

/* Returns the instruction to go on with, which is `next` unless this one branches. */
static inline int integers_step(const IsaInstruction *instruction, int64_t *registers, int next)
{
    int64_t values[4] = {0};
    for (int i = 0; i < instruction->operand_count; i++)
        values[i] = operand_value(instruction->operands[i].value, registers);
    int opcode = instruction->opcode->number;
    switch (opcode) {
    case ISA_JUMP: return (int)values[0];
    case ISA_BRANCH_LT: return values[0] < values[1] ? (int)values[2] : next;
    case ISA_BRANCH_NE: return values[0] != values[1] ? (int)values[2] : next;
    default:
        registers[instruction->operands[0].value.number] = (int64_t)integers_apply(
            opcode, (uint64_t)values[1], (uint64_t)values[2], (uint64_t)values[3]);
        return next;
    }
}

#endif
