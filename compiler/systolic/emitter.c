#include "compiler/systolic/emitter.h"

IsaValue emitter_register(Emitter *e)
{
    if (e->next_register < ISA_REGISTER_COUNT)
        return (IsaValue){e->next_register++, true};
    error_set(e->error, ERROR_UNSUPPORTED, "it needs more than %d registers", ISA_REGISTER_COUNT);
    return (IsaValue){0, true};
}

int emitter_add(Emitter *e, int opcode, const IsaOperand *operands, int count)
{
    Arena *arena = &e->program->arena;
    IsaInstruction instruction = {isa_find(&systolic_isa, opcode), count,
                                  arena_copy(arena, operands, (size_t)count, sizeof *operands)};
    if (!instruction.operands || !ARRAY_PUSH(arena, &e->program->code, instruction))
        error_no_memory(e->error);
    return e->program->code.count - 1;
}

int emitter_add_values(Emitter *e, int opcode, const IsaValue *values, int count)
{
    IsaOperand operands[ISA_MAX_OPERANDS];
    for (int i = 0; i < count; i++)
        operands[i] = (IsaOperand){values[i]};
    return emitter_add(e, opcode, operands, count);
}

void emitter_land(Emitter *e, int branch)
{
    if (error_failed(e->error))
        return;
    const IsaInstruction *instruction = &e->program->code.items[branch];
    ((IsaOperand *)instruction->operands)[instruction->operand_count - 1].value.number =
        e->program->code.count;
}

IsaValue emitter_value(Emitter *e, const TileExpr *expr, int64_t scale, IsaValue base)
{
    IsaValue sum = base, result = {0};
    int64_t constant = scale * expr->constant;
    if (!base.is_register) {
        sum.number += constant;
        constant = 0;
    }
    for (int i = 0; i <= expr->count; i++) { /* the last turn adds what is left of the constant */
        const TileTerm *term = i < expr->count ? &expr->terms[i] : NULL;
        if (!term && !constant)
            break;
        IsaValue value = !term            ? emitter_number(constant)
                         : term->is_count ? e->loops[term->loop].count
                                          : e->loops[term->loop].index;
        int64_t factor = term ? scale * term->factor : 1;
        if (factor == 1 && !sum.is_register && sum.number == 0) {
            sum = value;
            continue;
        }
        result = result.is_register ? result : emitter_register(e);
        if (factor == 1 || factor == -1)
            EMIT(e, factor == 1 ? SYSTOLIC_ADD : SYSTOLIC_SUB, result, sum, value);
        else
            EMIT(e, SYSTOLIC_MUL_ADD, result, value, emitter_number(factor), sum);
        sum = result;
    }
    return sum;
}

static IsaValue *new_items(Emitter *e, int count)
{
    IsaValue *items = ARENA_NEW(&e->program->arena, IsaValue, count);
    if (!items)
        error_no_memory(e->error);
    return items;
}

IsaOperand emitter_list(Emitter *e, TileList list)
{
    IsaValue *items = new_items(e, list.count);
    for (int i = 0; items && i < list.count; i++)
        items[i] = emitter_value(e, &list.items[i], 1, emitter_number(0));
    return (IsaOperand){.count = list.count, .items = items};
}

IsaOperand emitter_strides(Emitter *e, IrInts strides)
{
    IsaValue *items = new_items(e, strides.count);
    for (int i = 0; items && i < strides.count; i++)
        items[i] = emitter_number(strides.items[i]);
    return (IsaOperand){.count = strides.count, .items = items};
}

void emitter_open_loop(Emitter *e, const TileStatement *statement, bool needs_count)
{
    EmitterLoop loop = {emitter_register(e), .step = statement->lists[1].items->constant,
                        .guard = -1};
    loop.end = emitter_value(e, statement->lists[0].items, 1, emitter_number(0));
    EMIT(e, SYSTOLIC_SET, loop.index, emitter_number(0));
    if (loop.end.is_register || loop.end.number < 1)
        loop.guard = EMIT(e, SYSTOLIC_BRANCH_LT, loop.end, emitter_number(1), emitter_number(0));
    loop.top = e->program->code.count;
    if (needs_count) {
        loop.count = emitter_register(e);
        EMIT(e, SYSTOLIC_SUB, loop.count, loop.end, loop.index);
        EMIT(e, SYSTOLIC_MIN, loop.count, loop.count, emitter_number(loop.step));
    }
    e->loops[e->depth++] = loop;
}

void emitter_close_loop(Emitter *e)
{
    const EmitterLoop *loop = &e->loops[--e->depth];
    EMIT(e, SYSTOLIC_ADD, loop->index, loop->index, emitter_number(loop->step));
    EMIT(e, SYSTOLIC_BRANCH_LT, loop->index, loop->end, emitter_number(loop->top));
    if (loop->guard >= 0)
        emitter_land(e, loop->guard);
    e->next_register = (int)loop->index.number;
}
