/* Decodes a program once: matches its regions, and gives each instruction a routine. */
#include <stdlib.h>

#include "runtime/simt/interpreter.h"

/* The open regions, outermost first. */
typedef struct {
    int depth;
    int openers[SIMT_MAX_NESTING + 1];
    int branches[SIMT_MAX_NESTING + 1]; /* the opener, or its `else` */
} Regions;

static int innermost_loop(const Regions *regions, const SimtOp *ops)
{
    int depth = regions->depth - 1;
    while (ops[regions->openers[depth]].opcode != SIMT_LOOP)
        depth--;
    return regions->openers[depth];
}

/* Leaves in `closer` the start of the instruction's branch, whose end is not yet known. */
static void match(SimtCode *code, Regions *regions, int index)
{
    SimtOp *op = &code->ops[index];
    IsaNesting nesting = op->instruction->opcode->nesting;
    op->closer = regions->depth ? regions->branches[regions->depth - 1] : -1;
    if (nesting == NESTING_DIVIDES || nesting == NESTING_CLOSES) {
        code->ops[op->closer].partner = index;
        op->partner = regions->openers[--regions->depth];
    } else if (op->opcode == SIMT_BREAK) {
        op->partner = innermost_loop(regions, code->ops);
    }
    code->routines[index].depth = regions->depth;
    if (nesting == NESTING_OPENS)
        regions->openers[regions->depth] = index;
    if (nesting == NESTING_OPENS || nesting == NESTING_DIVIDES)
        regions->branches[regions->depth++] = index;
}

static void match_regions(SimtCode *code)
{
    const IsaCode *source = &code->program->code;
    Regions regions = {0};
    for (int i = 0; i < source->count; i++) {
        const IsaOpcode *opcode = source->items[i].opcode;
        code->ops[i] =
            (SimtOp){&source->items[i], (SimtOpcode)isa_base_number(opcode), isa_scalar_op(opcode)};
        match(code, &regions, i);
    }
    for (int i = 0; i < source->count; i++) {
        SimtOp *op = &code->ops[i];
        if (op->opcode == SIMT_ELSE || op->opcode == SIMT_END)
            op->closer = i;
        else if (op->closer >= 0)
            op->closer = code->ops[op->closer].partner;
    }
}

/* A padded copy's bounds are left out, since many values of them mean the same. */
static bool find_size_registers(Routine *routine, Arena *arena)
{
    const IsaInstruction *instruction = routine->op->instruction;
    int count = simt_is_copy(routine->op->opcode) ? COPY_LOW : instruction->operand_count;
    for (int i = 0; i < count; i++) {
        const IsaOperand *operand = &instruction->operands[i];
        for (int item = 0; item < operand->count; item++)
            if (operand->items[item].is_register &&
                !ARRAY_PUSH(arena, &routine->sizes, (uint8_t)operand->items[item].number))
                return false;
    }
    return true;
}

static bool choose_handler(SimtCode *code, Routine *routine)
{
    int width = (int)code->program->target.cores.warp;
    SimtOpcode opcode = routine->op->opcode;
    if (isa_is_link(opcode)) /* simt_walk sees to those */
        return true;
    if (opcode < SIMT_THREAD_ID)
        decode_control(routine, code->ops);
    else if (opcode < SIMT_SHUFFLE_INDEX || opcode == SIMT_MAP)
        decode_arithmetic(routine, width);
    else if (opcode < SIMT_LOAD)
        decode_shuffle(routine, width);
    else if (opcode < SIMT_COPY)
        decode_access(routine, width);
    else if (opcode < SIMT_MMA)
        decode_copy(routine);
    else if (opcode == SIMT_MMA)
        routine->run = run_product;
    else
        routine->run = opcode < SIMT_FRAGMENT_ROW ? run_fragment_move : run_fragment_places;
    bool is_planned =
        simt_is_copy(opcode) || opcode == SIMT_MMA || routine->run == run_fragment_move;
    return !is_planned || find_size_registers(routine, &code->arena);
}

static void count_registers(SimtCode *code, const IsaInstruction *instruction)
{
    for (int i = 0; i < instruction->operand_count; i++) {
        const IsaOperand *operand = &instruction->operands[i];
        if (operand->value.is_register)
            code->register_count = (int)max_i64(code->register_count, operand->value.number + 1);
        for (int item = 0; item < operand->count; item++)
            if (operand->items[item].is_register)
                code->register_count =
                    (int)max_i64(code->register_count, operand->items[item].number + 1);
    }
}

static bool decode(SimtCode *code)
{
    int count = code->program->code.count;
    code->ops = ARENA_NEW(&code->arena, SimtOp, count);
    code->routines = ARENA_NEW(&code->arena, Routine, count);
    if (!code->ops || !code->routines)
        return false;
    match_regions(code);
    for (int i = 0; i < count; i++) {
        Routine *routine = &code->routines[i];
        const IsaInstruction *instruction = code->ops[i].instruction;
        routine->op = &code->ops[i];
        routine->guard = instruction->guard;
        count_registers(code, instruction);
        for (int v = 0; v < instruction->operand_count && v < COUNT_OF(routine->values); v++)
            if (!instruction->operands[v].lanes.count)
                routine->values[v] = instruction->operands[v].value;
        if (!choose_handler(code, routine))
            return false;
    }
    for (int i = count - 1, stretch = 0; i >= 0; i--) {
        SimtOpcode opcode = code->ops[i].opcode;
        bool steers = (opcode < SIMT_U_SET && opcode != SIMT_BARRIER) || isa_is_link(opcode);
        code->routines[i].stretch = stretch = steers ? 0 : stretch + 1;
        if (opcode == SIMT_LAUNCH) {
            decode_loans(code, i);
            decode_gang(code, i);
        }
    }
    return true;
}

SimtCode *simt_code_create(const Program *program, Error *error)
{
    SimtCode *code = malloc(sizeof *code);
    if (code) {
        *code = (SimtCode){program};
        if (decode(code))
            return code;
    }
    simt_code_destroy(code);
    error_no_memory(error);
    return NULL;
}

void simt_code_destroy(SimtCode *code)
{
    if (code)
        arena_free(&code->arena);
    free(code);
}
