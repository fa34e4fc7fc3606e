/* The systolic backend. A tile statement is one instruction, after the integer instructions that
 * work out its addresses, and a loop stays a loop. A buffer with several copies has a register that
 * points at the current one. In a kernel that is not overlapped, a fence stands wherever the work
 * passes from one unit to another. */
#include "compiler/backend.h"

#include <inttypes.h>

#include "compiler/systolic/emitter.h"

static const SystolicUnit units[] = {[UNIT_LOAD] = SYSTOLIC_LOAD_UNIT,
                                     [UNIT_STORE] = SYSTOLIC_STORE_UNIT,
                                     [UNIT_MATRIX] = SYSTOLIC_MATRIX_UNIT,
                                     [UNIT_VECTOR] = SYSTOLIC_VECTOR_UNIT};

typedef struct {
    Emitter e;
    const TileProgram *tiles;
    const TileKernel *kernel;
    IsaValue *bases; /* of each buffer's current copy */
    unsigned busy;   /* a bit for each unit that may have been given work since the last fence */
} Lowering;

static Space space_of(TileMemory memory)
{
    return memory == TILE_ACCUMULATOR ? SPACE_ACCUMULATOR : SPACE_SCRATCHPAD;
}

static IsaOperand lower_ref(Lowering *l, const TileRef *ref)
{
    DType dtype = tile_ref_dtype(l->tiles, l->kernel, ref);
    if (ref->kind == REF_IMMEDIATE)
        return (IsaOperand){emitter_number((int64_t)ref->immediate.bits), SPACE_IMMEDIATE, dtype};
    IsaOperand operand = emitter_strides(&l->e, ref->strides);
    IsaValue base;
    if (ref->kind == REF_TENSOR) {
        const TileTensor *tensor = &l->tiles->tensors.items[ref->index];
        operand.space = tensor->kind == TILE_CONSTANT ? SPACE_CONSTANT : SPACE_DRAM;
        base = emitter_number(tensor->address);
    } else {
        operand.space = space_of(l->kernel->buffers.items[ref->index].memory);
        base = l->bases[ref->index];
    }
    operand.dtype = dtype;
    operand.value = emitter_value(&l->e, &ref->offset, dtype_size(dtype), base);
    return operand;
}

/* How a statement becomes an instruction. In `operands` a digit is one of its operands, `r` all of
 * them, and A, B and C are its lists. */
typedef struct {
    int opcode;
    const char *operands;
} Pattern;

static const Pattern patterns[TILE_OP_COUNT] = {
    [TILE_LOAD] = {SYSTOLIC_LOAD, "rA"},
    [TILE_LOAD_PADDED] = {SYSTOLIC_LOAD_PADDED, "01ABC2"},
    [TILE_GATHER] = {SYSTOLIC_GATHER, "01A2BC"},
    [TILE_STORE] = {SYSTOLIC_STORE, "rA"},
    [TILE_IOTA] = {SYSTOLIC_VECTOR_IOTA, "rABC"},
    [TILE_MAP] = {SYSTOLIC_VECTOR_MAP, "rA"},
    [TILE_REDUCE] = {SYSTOLIC_VECTOR_REDUCE, "rAB"},
    [TILE_MULTIPLY] = {SYSTOLIC_MATRIX_MULTIPLY, "rAB"},
    [TILE_DOT] = {SYSTOLIC_VECTOR_DOT, "rAB"},
};

static IsaOperand lower_list(Lowering *l, const TileStatement *statement, int index)
{
    if (tile_op_info[statement->op].lists[index][0] == '*')
        return emitter_list(&l->e, statement->lists[index]);
    return (IsaOperand){emitter_value(&l->e, statement->lists[index].items, 1, emitter_number(0))};
}

static void lower_work(Lowering *l, const TileStatement *statement)
{
    const Pattern *pattern = &patterns[statement->op];
    IsaOperand operands[ISA_MAX_OPERANDS];
    int count = 0;
    for (const char *at = pattern->operands; *at; at++) {
        for (int i = 0; *at == 'r' && i < tile_ref_count(statement); i++)
            operands[count++] = lower_ref(l, &statement->refs[i]);
        if (*at != 'r')
            operands[count++] = *at >= 'A' ? lower_list(l, statement, *at - 'A')
                                           : lower_ref(l, &statement->refs[*at - '0']);
    }
    unsigned unit = 1u << tile_op_info[statement->op].unit;
    if (!l->kernel->is_overlapped && (l->busy & ~unit))
        emitter_add(&l->e, SYSTOLIC_FENCE, NULL, 0);
    l->busy = unit;
    bool has_op = statement->op == TILE_MAP || statement->op == TILE_REDUCE;
    emitter_add(&l->e, pattern->opcode + (has_op ? (int)statement->scalar_op : 0), operands, count);
}

static void lower_fresh(Lowering *l, int index)
{
    const TileBuffer *buffer = &l->kernel->buffers.items[index];
    int64_t bytes = tile_buffer_copy_bytes(buffer);
    IsaValue base = l->bases[index];
    if (buffer->copies == 2) {
        EMIT(&l->e, SYSTOLIC_SUB, base, emitter_number(2 * buffer->address + bytes), base);
    } else if (buffer->copies > 2) {
        EMIT(&l->e, SYSTOLIC_ADD, base, base, emitter_number(bytes));
        int within =
            EMIT(&l->e, SYSTOLIC_BRANCH_LT, base,
                 emitter_number(buffer->address + buffer->copies * bytes), emitter_number(0));
        EMIT(&l->e, SYSTOLIC_SET, base, emitter_number(buffer->address));
        emitter_land(&l->e, within);
    }
}

static bool reads_count(const TileExpr *expr, int loop)
{
    for (int i = 0; i < expr->count; i++) {
        if (expr->terms[i].loop == loop && expr->terms[i].is_count)
            return true;
    }
    return false;
}

/* A turn of the loop starts with the last turn's work still running, so that counts as busy. */
static void lower_loop(Lowering *l, int index)
{
    const TileStatement *statements = l->kernel->statements.items;
    bool needs_count = false;
    for (int s = index + 1, end = tile_loop_end(l->kernel, index); s < end; s++) {
        for (int i = 0; i < tile_ref_count(&statements[s]); i++)
            needs_count |= reads_count(&statements[s].refs[i].offset, l->e.depth);
        for (const TileList *list = statements[s].lists;
             list < statements[s].lists + TILE_MAX_LISTS; list++) {
            for (int i = 0; i < list->count; i++)
                needs_count |= reads_count(&list->items[i], l->e.depth);
        }
        if (patterns[statements[s].op].operands)
            l->busy |= 1u << tile_op_info[statements[s].op].unit;
    }
    emitter_open_loop(&l->e, &statements[index], needs_count);
}

static void lower_statement(Lowering *l, int index)
{
    const TileStatement *statement = &l->kernel->statements.items[index];
    int first_free = l->e.next_register;
    switch (statement->op) {
    case TILE_FOR: lower_loop(l, index); return;
    case TILE_END:
        if (l->e.loops[l->e.depth - 1].guard >= 0) /* the body may not have run */
            l->busy = ~0u;
        emitter_close_loop(&l->e);
        return;
    case TILE_FRESH: lower_fresh(l, statement->refs[0].index); break;
    case TILE_SIGNAL:
    case TILE_WAIT: {
        IsaValue count = lower_list(l, statement, 1).value;
        EMIT(&l->e, statement->op == TILE_SIGNAL ? SYSTOLIC_SIGNAL : SYSTOLIC_WAIT,
             emitter_number(units[statement->unit]),
             emitter_number(statement->lists[0].items->constant), count);
        break;
    }
    default: lower_work(l, statement);
    }
    l->e.next_register = first_free;
}

/* A kernel's buffers are its own, so all of them are staging memory. */
static void lower_statements(Lowering *l, ProgramTasks *tasks)
{
    const TileKernel *kernel = l->kernel;
    int64_t count;
    int loop = tile_task_loop(kernel, &count), end = loop < 0 ? -1 : tile_loop_end(kernel, loop);
    for (int s = 0; s < kernel->statements.count && !error_failed(l->e.error); s++) {
        lower_statement(l, s);
        if (s == loop)
            *tasks = (ProgramTasks){count, l->e.loops[l->e.depth - 1].top};
        if (s == end)
            tasks->end = l->e.program->code.count;
    }
    for (int i = 0; i < kernel->buffers.count && tasks->count; i++) {
        const TileBuffer *buffer = &kernel->buffers.items[i];
        int64_t *staging = &tasks->staging_bytes[space_of(buffer->memory)];
        *staging =
            max_i64(*staging, buffer->address + buffer->copies * tile_buffer_copy_bytes(buffer));
    }
}

static bool emit_kernel(Program *program, const TileProgram *tiles, const TileKernel *kernel,
                        bool is_last, ProgramTasks *tasks, Error *error)
{
    Lowering l = {{program, error, ISA_REGISTER_FIRST_LENGTH},
                  tiles,
                  kernel,
                  ARENA_NEW(&program->arena, IsaValue, kernel->buffers.count)};
    if (!l.bases)
        return error_no_memory(error);
    for (int i = 0; i < kernel->buffers.count; i++) {
        const TileBuffer *buffer = &kernel->buffers.items[i];
        l.bases[i] = buffer->copies > 1 ? emitter_register(&l.e) : emitter_number(buffer->address);
        if (buffer->copies > 1)
            EMIT(&l.e, SYSTOLIC_SET, l.bases[i], emitter_number(buffer->address));
    }
    lower_statements(&l, tasks);
    emitter_add(&l.e, is_last ? SYSTOLIC_HALT : SYSTOLIC_FENCE, NULL, 0);
    return !error_failed(error);
}

static bool note_product(Program *program, const TileProgram *tiles, const TileKernel *kernel,
                         const TileStatement *statement, Error *error)
{
    if (statement->op != TILE_DOT && statement->op != TILE_MULTIPLY)
        return true;
    const Target *target = &program->target;
    DType dtype = tile_ref_dtype(tiles, kernel, &statement->refs[1]);
    const TargetFormat *format = target_matrix_format(target, dtype);
    if (!format)
        return backend_note(
            program, error,
            "the matrix unit has no %s format, so those products run on the vector unit",
            dtype_name(dtype));
    double rate = format->rate * (double)(target->matrix.rows * target->matrix.cols);
    return statement->op == TILE_DOT || rate >= (double)target->vector.lanes ||
           backend_note(
               program, error,
               "dense products stay on the array, although at %s it is slower than the %" PRId64
               " vector lanes",
               dtype_name(dtype), target->vector.lanes);
}

static bool add_notes(Program *program, const TileProgram *tiles, Error *error)
{
    const Target *target = &program->target;
    int64_t arrays = target->cores.count * target->matrix.count;
    if (arrays > 1 &&
        !backend_note(program, error,
                      "the program uses one core and one of the %" PRId64 " matrix units", arrays))
        return false;
    for (int k = 0; k < tiles->kernels.count; k++) {
        const TileKernel *kernel = &tiles->kernels.items[k];
        for (int s = 0; s < kernel->statements.count; s++) {
            if (!note_product(program, tiles, kernel, &kernel->statements.items[s], error))
                return false;
        }
    }
    return true;
}

const Backend systolic_backend = {emit_kernel, add_notes};
