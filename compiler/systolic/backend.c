/* The systolic backend. A tile statement is one instruction, after the integer instructions that
 * work out its addresses, and a loop stays a loop. A buffer with several copies has a register that
 * points at the current one. In a kernel that is not overlapped, a fence stands wherever the work
 * passes from one unit to another. */
#include "compiler/backend.h"

#include <inttypes.h>

#include "compiler/marks.h"
#include "targets/format.h"
#include "targets/systolic_isa.h"

static const IntegerOpcodes integers = {SYSTOLIC_ADD, SYSTOLIC_SUB, SYSTOLIC_MIN, SYSTOLIC_MUL_ADD};

static const SystolicUnit units[] = {[UNIT_LOAD] = SYSTOLIC_LOAD_UNIT,
                                     [UNIT_STORE] = SYSTOLIC_STORE_UNIT,
                                     [UNIT_MATRIX] = SYSTOLIC_MATRIX_UNIT,
                                     [UNIT_VECTOR] = SYSTOLIC_VECTOR_UNIT};

typedef struct {
    Emitter e;
    struct {
        int guard, top; /* the branch that skips an empty loop, or -1; and the body's start */
    } loops[TILE_MAX_LOOPS];
    int dealt, dealt_depth; /* the statement that is the dealt loop, or -1 */
    IsaValue turns_to_wait; /* until this core's next turn of that */
    int passing;            /* the branch past another core's turn */
    unsigned busy; /* a bit for each unit that may have been given work since the last fence */
} Lowering;

/* Points a conditional branch at the next instruction to be added. */
static void land(Emitter *e, int branch)
{
    emitter_patch(e, branch, 2, e->program->code.count);
}

static const int opcodes[TILE_OP_COUNT] = {
    [TILE_LOAD] = SYSTOLIC_LOAD,
    [TILE_LOAD_PADDED] = SYSTOLIC_LOAD_PADDED,
    [TILE_GATHER] = SYSTOLIC_GATHER,
    [TILE_STORE] = SYSTOLIC_STORE,
    [TILE_MULTIPLY] = SYSTOLIC_MATRIX_MULTIPLY,
    EMITTER_VECTOR_OPCODES,
};

static void lower_work(Lowering *l, const TileStatement *statement)
{
    IsaOperand operands[ISA_MAX_OPERANDS];
    int count = emitter_operands(&l->e, statement, operands);
    unsigned unit = 1u << tile_op_info[statement->op].unit;
    if (!l->e.kernel->is_overlapped && (l->busy & ~unit))
        emitter_add(&l->e, SYSTOLIC_FENCE, NULL, 0);
    l->busy = unit;
    int work = emitter_add_statement(&l->e, opcodes[statement->op], statement, operands, count);
    emitter_watch(&l->e, work, statement->watch);
}

static void lower_fresh(Lowering *l, int index)
{
    const TileBuffer *buffer = &l->e.kernel->buffers.items[index];
    int64_t bytes = tile_buffer_copy_bytes(buffer);
    IsaValue base = l->e.bases[index];
    if (buffer->copies == 2) {
        EMIT(&l->e, SYSTOLIC_SUB, base, emitter_number(2 * buffer->address + bytes), base);
    } else if (buffer->copies > 2) {
        EMIT(&l->e, SYSTOLIC_ADD, base, base, emitter_number(bytes));
        int within =
            EMIT(&l->e, SYSTOLIC_BRANCH_LT, base,
                 emitter_number(buffer->address + buffer->copies * bytes), emitter_number(0));
        EMIT(&l->e, SYSTOLIC_SET, base, emitter_number(buffer->address));
        land(&l->e, within);
    }
}

/* Every core counts all turns, and takes one in so many. */
static void take_turn(Lowering *l)
{
    Emitter *e = &l->e;
    EMIT(e, SYSTOLIC_ADD, l->turns_to_wait, l->turns_to_wait, emitter_number(-1));
    l->passing =
        EMIT(e, SYSTOLIC_BRANCH_LT, emitter_number(-1), l->turns_to_wait, emitter_number(0));
    EMIT(e, SYSTOLIC_SET, l->turns_to_wait, emitter_number(e->program->entries.items->cores - 1));
    l->dealt_depth = e->depth;
}

/* A turn of the loop starts with the last turn's work still running, so that counts as busy. */
static void open_loop(Lowering *l, int index)
{
    Emitter *e = &l->e;
    const TileStatement *statements = e->kernel->statements.items;
    for (int s = index + 1, end = tile_loop_end(e->kernel, index); s < end; s++) {
        if (opcodes[statements[s].op])
            l->busy |= 1u << tile_op_info[statements[s].op].unit;
    }
    EmitterLoop loop = {emitter_register(e), .step = statements[index].lists[1].items->constant};
    loop.end = emitter_list(e, &statements[index], 0).value;
    EMIT(e, SYSTOLIC_SET, loop.index, emitter_number(0));
    l->loops[e->depth].guard =
        loop.end.is_register || loop.end.number < 1
            ? EMIT(e, SYSTOLIC_BRANCH_LT, loop.end, emitter_number(1), emitter_number(0))
            : -1;
    l->loops[e->depth].top = e->program->code.count;
    if (index == l->dealt)
        take_turn(l);
    emitter_enter_loop(e, index, loop);
}

static void close_loop(Lowering *l)
{
    Emitter *e = &l->e;
    const EmitterLoop *loop = &e->loops[--e->depth];
    if (e->depth == l->dealt_depth) {
        land(e, l->passing);
        l->dealt_depth = -1;
        l->busy = ~0u;
    }
    EMIT(e, SYSTOLIC_ADD, loop->index, loop->index, emitter_number(loop->step));
    EMIT(e, SYSTOLIC_BRANCH_LT, loop->index, loop->end, emitter_number(l->loops[e->depth].top));
    if (l->loops[e->depth].guard >= 0) { /* the body may not have run */
        land(e, l->loops[e->depth].guard);
        l->busy = ~0u;
    }
    e->next_register = (int)loop->index.number;
}

static void lower_statement(Lowering *l, int index)
{
    const TileStatement *statement = &l->e.kernel->statements.items[index];
    int first_free = l->e.next_register;
    switch (statement->op) {
    case TILE_FOR: open_loop(l, index); return;
    case TILE_END: close_loop(l); return;
    case TILE_FRESH: lower_fresh(l, statement->refs[0].index); break;
    case TILE_SIGNAL:
    case TILE_WAIT: {
        IsaValue count = emitter_list(&l->e, statement, 1).value;
        EMIT(&l->e, statement->op == TILE_SIGNAL ? SYSTOLIC_SIGNAL : SYSTOLIC_WAIT,
             emitter_number(units[statement->unit]),
             emitter_number(statement->lists[0].items->constant), count);
        break;
    }
    default: lower_work(l, statement);
    }
    l->e.next_register = first_free;
}

/* The turns of a kernel's dealt loop in all, or 1. */
static int64_t count_dealt_turns(const TileKernel *kernel, int64_t enough)
{
    return tile_count_runs(kernel, tile_dealt_loop(kernel) + 1, 1, enough);
}

/* A kernel's buffers are its own, so all of them are staging memory. */
static void lower_statements(Lowering *l, ProgramTasks *tasks)
{
    const TileKernel *kernel = l->e.kernel;
    int64_t count;
    int loop = tile_task_loop(kernel, &count), end = loop < 0 ? -1 : tile_loop_end(kernel, loop);
    if (l->dealt >= 0 && l->dealt < loop) /* a core meets only those of its own turns */
        count = ceil_div(count, count_dealt_turns(kernel, l->e.program->entries.items->cores));
    for (int s = 0; s < kernel->statements.count && !error_failed(l->e.error); s++) {
        lower_statement(l, s);
        if (s == loop)
            *tasks = (ProgramTasks){count, l->loops[l->e.depth - 1].top};
        if (s == end)
            tasks->end = l->e.program->code.count;
    }
    for (int i = 0; i < kernel->buffers.count && tasks->count; i++) {
        const TileBuffer *buffer = &kernel->buffers.items[i];
        int64_t *staging = &tasks->staging_bytes[emitter_space(buffer->memory)];
        *staging = max_i64(*staging, tile_buffer_end(buffer));
    }
}

static bool emit_kernel(const Linking *linking, const TileKernel *kernel, bool is_last,
                        ProgramTasks *tasks, Error *error)
{
    bool is_shared = linking->program->entries.items->cores > 1;
    Lowering l = {.dealt = is_shared ? tile_dealt_loop(kernel) : -1, .dealt_depth = -1};
    if (!emitter_start(&l.e, linking->program, &integers, linking->tiles, kernel, error))
        return false;
    for (int i = 0; i < kernel->buffers.count; i++) {
        const TileBuffer *buffer = &kernel->buffers.items[i];
        if (buffer->copies > 1) {
            l.e.bases[i] = emitter_register(&l.e);
            EMIT(&l.e, SYSTOLIC_SET, l.e.bases[i], emitter_number(buffer->address));
        }
    }
    const IsaValue core = {ISA_REGISTER_CORE, true};
    int idling = -1; /* the branch of the cores that have no part in this kernel */
    if (l.dealt >= 0)
        EMIT(&l.e, SYSTOLIC_SET, l.turns_to_wait = emitter_register(&l.e), core);
    else if (is_shared)
        idling = EMIT(&l.e, SYSTOLIC_BRANCH_LT, emitter_number(0), core, emitter_number(0));
    lower_statements(&l, tasks);
    if (idling >= 0)
        land(&l.e, idling);
    /* The last kernel of a stage is followed by its sends, and not by a halt. */
    if (is_last || kernel - linking->tiles->kernels.items + 1 == linking->tiles->kernels.count ||
        !kernel[1].is_chained)
        emitter_add(&l.e,
                    is_last     ? SYSTOLIC_HALT
                    : is_shared ? SYSTOLIC_BARRIER
                                : SYSTOLIC_FENCE,
                    NULL, 0);
    return !error_failed(error);
}

static bool emit_mark(Linking *linking, const TileKernel *mark, Error *error)
{
    Emitter e;
    return emitter_start(&e, linking->program, &integers, linking->tiles, mark, error) &&
           marks_emit_branches(&e, linking, SYSTOLIC_PEEK, marks_flag_in_dram(&e));
}

static bool note_product(Program *program, const TileProgram *tiles, const TileKernel *kernel,
                         const TileStatement *statement, Error *error)
{
    if (statement->op != TILE_MULTIPLY)
        return true;
    const Target *target = &program->target;
    Factors factors = tile_factors(tiles, kernel, statement);
    const TargetFormat *format = format_find(target, format_of_factors(target, &factors));
    if (!format) /* it has one with blocks, or the validator will refuse it */
        return true;
    double rate = format->rate * (double)(target->matrix.rows * target->matrix.cols);
    return rate >= (double)target->vector.lanes ||
           backend_note(
               program, error,
               "dense products stay on the array, although at %s it is slower than the %" PRId64
               " vector lanes",
               format->input, target->vector.lanes);
}

static bool add_notes(const Linking *linking, Error *error)
{
    Program *program = linking->program;
    const TileProgram *tiles = linking->tiles;
    int64_t count = program->target.cores.count;
    int used = program_entry_cores(program->entries.items);
    if (used < count &&
        !backend_note(program, error, "the program uses %d of the %" PRId64 " cores", used, count))
        return false;
    if (!backend_note_missing_formats(program, tiles, "the vector unit", error))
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

/* Portions need a core for each turn, and any other resident tensor is core 0's alone. */
static bool can_reach_residents(const TileProgram *tiles, const TileKernel *kernel, int64_t cores)
{
    int64_t turns = count_dealt_turns(kernel, cores + 1);
    const TileStatement *begin = kernel->statements.items;
    for (const TileStatement *s = begin; s < begin + kernel->statements.count; s++) {
        for (const TileRef *ref = s->refs; ref < s->refs + tile_ref_count(s); ref++) {
            const TileTensor *tensor =
                ref->kind == REF_TENSOR ? &tiles->tensors.items[ref->index] : NULL;
            if (tensor && tensor->kind == TILE_RESIDENT &&
                (tensor->portion ? turns > cores : min_i64(turns, cores) > 1))
                return false;
        }
    }
    return true;
}

/* The entry gets as many cores as some kernel has turns for. */
static bool count_cores(Linking *linking, Error *error)
{
    const TileProgram *tiles = linking->tiles;
    int64_t cores = 1, available = linking->program->target.cores.count;
    for (int k = 0; k < tiles->kernels.count; k++) {
        cores = max_i64(cores, count_dealt_turns(&tiles->kernels.items[k], available));
        if (!can_reach_residents(tiles, &tiles->kernels.items[k], available))
            return error_set(error, ERROR_INPUT,
                             "kernel %d is dealt to cores that do not hold its resident tensors",
                             k);
    }
    linking->program->entries.items->cores = cores > 1 ? (int)cores : 0;
    return true;
}

const Backend systolic_backend = {emit_kernel, emit_mark, add_notes, count_cores};
