#include "compiler/emitter.h"

bool emitter_start(Emitter *e, Program *program, const IntegerOpcodes *integers,
                   const TileProgram *tiles, const TileKernel *kernel, Error *error)
{
    *e = (Emitter){program,
                   integers,
                   tiles,
                   kernel,
                   error,
                   ARENA_NEW(&program->arena, IsaValue, kernel->buffers.count),
                   (int)emitter_turn(program, kernel->depth).number};
    for (int i = 0; e->bases && i < kernel->buffers.count; i++)
        e->bases[i] = emitter_number(kernel->buffers.items[i].address);
    return e->bases || error_no_memory(error);
}

IsaValue emitter_register(Emitter *e)
{
    if (e->next_register < ISA_REGISTER_COUNT)
        return (IsaValue){e->next_register++, true};
    error_set(e->error, ERROR_UNSUPPORTED, "it needs more than %d registers", ISA_REGISTER_COUNT);
    return (IsaValue){0, true};
}

/* Field by field, which leaves the padding of `to` as it is. */
static void copy_value(IsaValue *to, const IsaValue *from)
{
    to->number = from->number;
    to->is_register = from->is_register;
}

static const IsaOperand *share_operands(Arena *arena, const IsaOperand *operands, int count)
{
    IsaOperand clean[ISA_MAX_OPERANDS];
    for (int i = 0; i < count; i++) {
        clean[i] = operands[i];
        memset(&clean[i].value, 0, sizeof clean[i].value);
        copy_value(&clean[i].value, &operands[i].value);
    }
    return arena_share(arena, clean, (size_t)count, sizeof *clean);
}

int emitter_append(Emitter *e, int opcode, IsaInstruction instruction)
{
    Arena *arena = &e->program->arena;
    instruction.opcode = isa_find(isa_of_target(&e->program->target), opcode);
    instruction.operands = share_operands(arena, instruction.operands, instruction.operand_count);
    if (!instruction.operands || !ARRAY_PUSH(arena, &e->program->code, instruction))
        error_no_memory(e->error);
    return e->program->code.count - 1;
}

int emitter_add(Emitter *e, int opcode, const IsaOperand *operands, int count)
{
    return emitter_append(e, opcode, (IsaInstruction){NULL, count, operands});
}

int emitter_add_statement(Emitter *e, int opcode, const TileStatement *statement,
                          const IsaOperand *operands, int count)
{
    int op = tile_has_scalar_op(statement->op) ? (int)statement->scalar_op : 0;
    return emitter_append(
        e, opcode + op,
        (IsaInstruction){NULL, count, operands, .extras = (uint8_t)statement->extras});
}

void emitter_watch(Emitter *e, int start, const TrapWatch *watch)
{
    Program *program = e->program;
    ProgramWatch item = {start, program->code.count, watch};
    if (watch && !error_failed(e->error) && item.end > start &&
        !ARRAY_PUSH(&program->arena, &program->watches, item))
        error_no_memory(e->error);
}

int emitter_add_values(Emitter *e, int opcode, const IsaValue *values, int count)
{
    IsaOperand operands[ISA_MAX_OPERANDS];
    for (int i = 0; i < count; i++)
        operands[i] = (IsaOperand){values[i]};
    return emitter_add(e, opcode, operands, count);
}

void emitter_patch(Emitter *e, int instruction, int operand, int64_t number)
{
    if (error_failed(e->error))
        return;
    IsaInstruction *patched = &e->program->code.items[instruction];
    IsaOperand operands[ISA_MAX_OPERANDS];
    memcpy(operands, patched->operands, (size_t)patched->operand_count * sizeof *operands);
    operands[operand].value.number = number;
    patched->operands = share_operands(&e->program->arena, operands, patched->operand_count);
    if (!patched->operands)
        error_no_memory(e->error);
}

/* `base` + `scale` * (constant + the terms of the open loops from `first_loop` on). */
static IsaValue sum_terms(Emitter *e, TileExpr expr, int first_loop, int64_t scale, IsaValue base)
{
    IsaValue sum = base, result = {0};
    int64_t constant = scale * expr.constant;
    if (!base.is_register) {
        sum.number += constant;
        constant = 0;
    }
    for (int i = 0; i <= expr.count; i++) { /* the last turn adds what is left of the constant */
        const TileTerm *term = i < expr.count ? &expr.terms[i] : NULL;
        if (term ? term->loop < first_loop || term->loop >= e->depth : !constant)
            continue;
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
            EMIT(e, factor == 1 ? e->integers->add : e->integers->sub, result, sum, value);
        else
            EMIT(e, e->integers->mul_add, result, value, emitter_number(factor), sum);
        sum = result;
    }
    return sum;
}

IsaValue emitter_value(Emitter *e, const TileExpr *expr, int64_t scale, IsaValue base)
{
    for (const Hoisted *known = e->hoisted; known < e->hoisted + e->hoisted_count; known++) {
        if (known->expr == expr)
            return sum_terms(e, (TileExpr){0, expr->count, expr->terms}, known->depth, scale,
                             known->value);
    }
    if (expr->turn.factor) {
        IsaValue moved = emitter_register(e);
        EMIT(e, e->integers->mul_add, moved, emitter_turn(e->program, expr->turn.region),
             emitter_number(scale * expr->turn.factor), base);
        base = moved;
    }
    return sum_terms(e, *expr, 0, scale, base);
}

static void hoist(Emitter *e, const TileExpr *expr, int64_t scale, IsaValue base)
{
    if (tile_is_number(expr) || max_i64(e->next_register, e->hoisted_count) >= COUNT_OF(e->hoisted))
        return;
    IsaValue value = emitter_value(e, expr, scale, base);
    e->hoisted[e->hoisted_count++] = (Hoisted){expr, value, e->depth};
}

void emitter_hoist(Emitter *e, const TileStatement *statement)
{
    const TileRef *ref = tile_tensor_ref(statement);
    if (ref) {
        const TileTensor *tensor = &e->tiles->tensors.items[ref->index];
        hoist(e, &ref->offset, dtype_size(tensor->dtype), emitter_number(tensor->address));
    }
    for (const TileList *list = statement->lists; list < statement->lists + TILE_MAX_LISTS;
         list++) {
        for (int i = 0; i < list->count; i++)
            hoist(e, &list->items[i], 1, emitter_number(0));
    }
}

IsaOperand emitter_items(Emitter *e, const IsaValue *items, int count)
{
    IsaValue clean[MAX_RANK];
    memset(clean, 0, sizeof clean);
    for (int i = 0; i < count; i++)
        copy_value(&clean[i], &items[i]);
    const IsaValue *kept = arena_share(&e->program->arena, clean, (size_t)count, sizeof *clean);
    if (!kept)
        error_no_memory(e->error);
    return (IsaOperand){.count = kept ? count : 0, .items = kept};
}

/* Where a tensor would start, if all of it lay around this core's portion. */
static IsaValue origin_of_portions(Emitter *e, const TileTensor *tensor)
{
    IsaValue origin = emitter_register(e), core = {ISA_REGISTER_CORE, true};
    EMIT(e, e->integers->mul_add, origin, core,
         emitter_number(tensor->address - tile_tensor_end(tensor)),
         emitter_number(tensor->address));
    return origin;
}

IsaOperand emitter_ref(Emitter *e, const TileRef *ref)
{
    DType dtype = tile_ref_dtype(e->tiles, e->kernel, ref);
    if (ref->kind == REF_IMMEDIATE)
        return (IsaOperand){emitter_number((int64_t)ref->immediate.bits), SPACE_IMMEDIATE, dtype};
    IsaValue strides[MAX_RANK], base;
    for (int d = 0; d < ref->strides.count; d++)
        strides[d] = emitter_number(ref->strides.items[d]);
    IsaOperand operand = emitter_items(e, strides, ref->strides.count);
    if (ref->kind == REF_TENSOR) {
        const TileTensor *tensor = &e->tiles->tensors.items[ref->index];
        operand.space = tensor->kind == TILE_CONSTANT   ? SPACE_CONSTANT
                        : tensor->kind == TILE_RESIDENT ? SPACE_SCRATCHPAD
                        : tensor->state                 ? SPACE_STATE
                                                        : SPACE_DRAM;
        operand.space = e->names_messages ? SPACE_MESSAGE : operand.space;
        base = emitter_number(e->names_messages ? 0 : tensor->address);
        base = tensor->portion ? origin_of_portions(e, tensor) : base;
    } else {
        operand.space = emitter_space(e->kernel->buffers.items[ref->index].memory);
        base = e->bases[ref->index];
    }
    operand.dtype = dtype;
    operand.value = emitter_value(e, &ref->offset, dtype_size(dtype), base);
    return operand;
}

IsaOperand emitter_list(Emitter *e, const TileStatement *statement, int index)
{
    const TileList *list = &statement->lists[index];
    IsaValue items[MAX_RANK] = {{0}};
    for (int i = 0; i < list->count; i++)
        items[i] = emitter_value(e, &list->items[i], 1, emitter_number(0));
    if (tile_op_info[statement->op].lists[index][0] == '*')
        return emitter_items(e, items, list->count);
    return (IsaOperand){items[0]};
}

/* A digit is one of a statement's operands, `r` all of them, `x` a product's extras, and A to D are
 * its lists. */
static const char *const operand_orders[TILE_OP_COUNT] = {
    [TILE_LOAD] = "rA",       [TILE_LOAD_PART] = "rA",    [TILE_LOAD_PADDED] = "01ABC2",
    [TILE_GATHER] = "01A2BC", [TILE_STORE] = "rA",        [TILE_IOTA] = "rABC",
    [TILE_MAP] = "rA",        [TILE_REDUCE] = "rAB",      [TILE_PICK] = "rABCD",
    [TILE_DOT] = "012ABx",    [TILE_MULTIPLY] = "012ABx", [TILE_COMBINE] = "0A",
};

int emitter_operands(Emitter *e, const TileStatement *statement, IsaOperand *operands)
{
    int count = 0;
    for (const char *at = operand_orders[statement->op]; *at; at++) {
        for (int i = *at == 'x' ? 3 : 0; *at >= 'a' && i < tile_ref_count(statement); i++)
            operands[count++] = emitter_ref(e, &statement->refs[i]);
        if (*at < 'a')
            operands[count++] = *at >= 'A' ? emitter_list(e, statement, *at - 'A')
                                           : emitter_ref(e, &statement->refs[*at - '0']);
    }
    return count;
}

static bool reads_count(const TileExpr *expr, int loop)
{
    for (int i = 0; i < expr->count; i++) {
        if (expr->terms[i].loop == loop && expr->terms[i].is_count)
            return true;
    }
    return false;
}

static bool statement_reads_count(const TileStatement *statement, int loop)
{
    bool reads = false;
    for (int i = 0; i < tile_ref_count(statement); i++)
        reads |= reads_count(&statement->refs[i].offset, loop);
    for (const TileList *list = statement->lists; list < statement->lists + TILE_MAX_LISTS;
         list++) {
        for (int i = 0; i < list->count; i++)
            reads |= reads_count(&list->items[i], loop);
    }
    return reads;
}

void emitter_enter_loop(Emitter *e, int index, EmitterLoop loop)
{
    bool needs_count = false;
    for (int s = index + 1, end = tile_loop_end(e->kernel, index); s < end; s++)
        needs_count |= statement_reads_count(&e->kernel->statements.items[s], e->depth);
    if (needs_count) {
        loop.count = emitter_register(e);
        EMIT(e, e->integers->sub, loop.count, loop.end, loop.index);
        EMIT(e, e->integers->min, loop.count, loop.count, emitter_number(loop.step));
    }
    e->loops[e->depth++] = loop;
}
