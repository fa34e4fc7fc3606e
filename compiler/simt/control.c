/* Loops. Those over blocks become the launch's grid, and the others uniform loops.
 *
 * A pipelined nest becomes one loop over its turns. With S stages, the loads of turn t + S - 1
 * start just after the barrier of turn t, into the copy that turn t - 1 has finished with, so one
 * barrier a turn serves both ways. */
#include "compiler/simt/lowering.h"
#include "passes/simt/needs.h"

/* The loops from `first` to `last`, which stand alone inside one another. */
typedef struct {
    int first, last;
    IsaValue end; /* if it is a register, that of the only loop */
} LoopNest;

static const TileStatement *statement_at(const Lowering *l, int index)
{
    return &l->e.kernel->statements.items[index];
}

static const TileExpr *end_of(const Lowering *l, int index)
{
    return statement_at(l, index)->lists[0].items;
}

static int64_t step_of(const Lowering *l, int index)
{
    return statement_at(l, index)->lists[1].items->constant;
}

static EmitterLoop loop_at(Lowering *l, int index)
{
    return (EmitterLoop){.end = emitter_value(&l->e, end_of(l, index), 1, emitter_number(0)),
                         .step = step_of(l, index)};
}

static void enter_loop(Lowering *l, int index, EmitterLoop loop)
{
    l->ends[l->e.depth] = end_of(l, index);
    emitter_enter_loop(&l->e, index, loop);
}

IsaValue simt_scale_by_turns(Lowering *l, IsaValue number, const TileExpr *end, int64_t step)
{
    IsaValue turns = emitter_register(&l->e);
    int first_free = l->e.next_register;
    EMIT(&l->e, SIMT_U_ADD, turns, emitter_value(&l->e, end, 1, emitter_number(0)),
         emitter_number(step - 1));
    EMIT(&l->e, SIMT_U_DIV, turns, turns, emitter_number(step));
    if (number.is_register || number.number != 1)
        EMIT(&l->e, SIMT_U_MUL_ADD, turns, turns, number, emitter_number(0));
    l->e.next_register = first_free;
    return turns;
}

static IsaValue count_turns(Lowering *l, LoopNest nest)
{
    IsaValue turns = emitter_number(1);
    for (int s = nest.first; s <= nest.last; s++) {
        const TileExpr *end = end_of(l, s);
        int64_t own = tile_is_number(end) ? ceil_div(end->constant, step_of(l, s)) : 1;
        if (end->count || own < 1 || own > MAX_ELEMENTS / turns.number) {
            simt_refuse(l, "a loop has a fixed number of turns, from 1 to 2^40, unless a length "
                           "ends it or it is a block's own and in no pipeline with another");
            return turns;
        }
        turns.number *= own;
    }
    for (int s = nest.first; s <= nest.last; s++) {
        if (!tile_is_number(end_of(l, s)))
            turns = simt_scale_by_turns(l, turns, end_of(l, s), step_of(l, s));
    }
    return turns;
}

/* Sets the variables of a nest's loops for one of its turns, counted in row-major order. */
static void enter_turn(Lowering *l, LoopNest nest, IsaValue turn)
{
    Emitter *e = &l->e;
    for (int s = nest.first; s <= nest.last; s++) {
        EmitterLoop loop = nest.end.is_register
                               ? (EmitterLoop){.end = nest.end, .step = step_of(l, s)}
                               : loop_at(l, s);
        IsaValue own = emitter_register(e);
        loop.index = turn;
        if (s < nest.last) {
            IsaValue inside = count_turns(l, (LoopNest){s + 1, nest.last});
            IsaValue rest = emitter_register(e);
            EMIT(e, SIMT_U_DIV, own, turn, inside);
            EMIT(e, SIMT_U_REM, rest, turn, inside);
            loop.index = own, turn = rest;
        }
        if (loop.step > 1) {
            EMIT(e, SIMT_U_MUL_ADD, own, loop.index, emitter_number(loop.step), emitter_number(0));
            loop.index = own;
        }
        enter_loop(l, s, loop);
    }
}

/* The innermost loop is x and the next is y. All others share z. */
int simt_open_grid(Lowering *l)
{
    Emitter *e = &l->e;
    l->grid_depth = simt_grid_depth(e->kernel);
    int rank = (int)min_i64(l->grid_depth, SIMT_GRID_RANK);
    LoopNest nests[SIMT_GRID_RANK];
    IsaValue grid[SIMT_GRID_RANK] = {emitter_number(1)};
    for (int d = 0; d < rank; d++) {
        int last = l->grid_depth - 1 - d;
        nests[d] = (LoopNest){d == rank - 1 ? 0 : last, last};
        grid[d] = count_turns(l, nests[d]);
    }
    IsaOperand operands[4] = {emitter_items(e, grid, rank ? rank : 1),
                              {emitter_number(spread_threads(l->spread, l->warp))}};
    int launch = emitter_add(e, SIMT_LAUNCH, operands, COUNT_OF(operands));
    for (int d = rank - 1; d >= 0; d--) {
        IsaValue block = emitter_register(e);
        EMIT(e, SIMT_BLOCK_ID, block, emitter_number(d));
        enter_turn(l, nests[d], block);
    }
    return launch;
}

static bool is_staging(const Lowering *l, int index)
{
    return tile_loads_into(l->e.kernel, statement_at(l, index), TILE_SCRATCHPAD);
}

/* Whether a loop is sure to have a turn, whose wait for its own copies serves earlier ones too. */
static bool starts_with_copy(const Lowering *l, int index)
{
    for (; statement_at(l, index)->op == TILE_FOR || statement_at(l, index)->op == TILE_FRESH;
         index++) {
        if (statement_at(l, index)->op == TILE_FOR && !tile_is_number(end_of(l, index)))
            return false;
    }
    return is_staging(l, index);
}

static void lower_loop(Lowering *l, int index)
{
    Emitter *e = &l->e;
    if (!starts_with_copy(l, index))
        simt_await_copies(l);
    EmitterLoop loop = loop_at(l, index);
    if (tile_is_number(end_of(l, index)))
        count_turns(l, (LoopNest){index, index});
    loop.index = emitter_register(e);
    EMIT(e, SIMT_FOR, loop.index, emitter_number(0), loop.end, emitter_number(loop.step));
    enter_loop(l, index, loop);
    simt_lower_statements(l, index + 1, tile_loop_end(e->kernel, index));
    simt_guard_next_turn(l, index);
    simt_emit_plain(l, SIMT_END);
    e->depth--;
}

typedef struct {
    LoopNest nest;
    int end; /* of the body */
    IsaValue turns;
    int64_t stages;
} Pipeline;

static void lower_statement(Lowering *l, const TileStatement *statement)
{
    int first_free = l->e.next_register, first_free_lane = l->next_lane_register;
    if (statement->op == TILE_SIGNAL || statement->op == TILE_WAIT) {
        simt_refuse(l, "there are no semaphores");
    } else if (tile_loads_into(l->e.kernel, statement, TILE_SCRATCHPAD)) {
        simt_lower_copy(l, statement);
    } else if (statement->op != TILE_FRESH) {
        simt_await_operands(l, statement);
        int start = l->e.program->code.count;
        (l->spread->kind == SPREAD_LANES ? simt_lower_on_lanes
                                         : simt_lower_on_fragments)(l, statement);
        simt_watch(l, start, statement);
        simt_finish_reductions(l);
    }
    l->e.next_register = first_free;
    l->next_lane_register = first_free_lane;
}

/* Lowers either the loads of a turn or its other statements, on that turn's copies. */
static void lower_half(Lowering *l, const Pipeline *p, IsaValue turn, bool loads)
{
    Emitter *e = &l->e;
    int first_free = e->next_register, depth = e->depth;
    IsaValue stage = emitter_register(e);
    EMIT(e, SIMT_U_REM, stage, turn, emitter_number(p->stages));
    for (int s = p->nest.last + 1; s < p->end; s++) {
        if (!is_staging(l, s))
            continue;
        int index = statement_at(l, s)->refs[0].index;
        const TileBuffer *buffer = &e->kernel->buffers.items[index];
        e->bases[index] = emitter_register(e);
        EMIT(e, SIMT_U_MUL_ADD, e->bases[index], stage,
             emitter_number(tile_buffer_copy_bytes(buffer)), emitter_number(buffer->address));
    }
    enter_turn(l, p->nest, turn);
    for (int s = p->nest.last + 1; s < p->end; s++) {
        if (is_staging(l, s) == loads)
            lower_statement(l, statement_at(l, s));
    }
    for (int i = 0; i < e->kernel->buffers.count; i++) {
        e->bases[i] = emitter_number(e->kernel->buffers.items[i].address);
        l->buffers[i].is_arriving = false; /* the pipeline does its own waiting */
    }
    e->next_register = first_free, e->depth = depth;
}

/* Every turn commits a group, so that a wait can count them. */
static void start_loads(Lowering *l, const Pipeline *p, IsaValue turn)
{
    EMIT(&l->e, SIMT_IF_LT, turn, p->turns);
    lower_half(l, p, turn, true);
    simt_emit_plain(l, SIMT_END);
    simt_emit_plain(l, SIMT_COPY_COMMIT);
}

/* 0 unless each load is the first use of a buffer that only the rest of the body reads. */
static int64_t count_stages(const Lowering *l, const Pipeline *p)
{
    const TileKernel *kernel = l->e.kernel;
    for (int load = p->nest.last + 1; load < p->end; load++) {
        for (int s = 0; s < kernel->statements.count && is_staging(l, load); s++) {
            if (s != load && (s < load || s >= p->end || is_staging(l, s)) &&
                statement_at(l, s)->op != TILE_FRESH &&
                tile_mentions(statement_at(l, s), statement_at(l, load)->refs[0].index))
                return 0;
        }
    }
    return tile_loop_copies(kernel, p->nest.last);
}

/* Earlier copies join the first group, which the first turn waits for if there is sure to be one.
 */
static void find_turns(Lowering *l, Pipeline *p)
{
    Emitter *e = &l->e;
    int index = p->nest.first;
    if (index < p->nest.last || tile_is_number(end_of(l, index))) {
        p->turns = count_turns(l, p->nest);
        if (p->turns.is_register)
            simt_await_copies(l);
        return;
    }
    simt_await_copies(l);
    EmitterLoop loop = loop_at(l, index);
    p->nest.end = loop.end;
    p->turns = emitter_register(e);
    EMIT(e, SIMT_U_ADD, p->turns, loop.end, emitter_number(loop.step - 1));
    EMIT(e, SIMT_U_DIV, p->turns, p->turns, emitter_number(loop.step));
}

static void lower_pipeline(Lowering *l, int index)
{
    Emitter *e = &l->e;
    Pipeline p = {{index, tile_innermost_loop(e->kernel, index)}};
    p.end = tile_loop_end(e->kernel, p.nest.last);
    find_turns(l, &p);
    p.stages = count_stages(l, &p);
    if (p.stages < 2) {
        simt_refuse(l, "a pipelined loop holds no other, and loads once into buffers of its own, "
                       "which have one number of copies, at least 2");
        return;
    }
    int hoisted_count = e->hoisted_count;
    for (int s = p.nest.last + 1; s < p.end; s++)
        emitter_hoist(e, statement_at(l, s));
    IsaValue turn = emitter_register(e), ahead = emitter_register(e);
    EMIT(e, SIMT_FOR, turn, emitter_number(0), emitter_number(p.stages - 1), emitter_number(1));
    start_loads(l, &p, turn);
    simt_emit_plain(l, SIMT_END);

    EMIT(e, SIMT_FOR, turn, emitter_number(0), p.turns, emitter_number(1));
    EMIT(e, SIMT_COPY_WAIT, emitter_number(p.stages - 2));
    simt_barrier(l);
    EMIT(e, SIMT_U_ADD, ahead, turn, emitter_number(p.stages - 1));
    start_loads(l, &p, ahead);
    lower_half(l, &p, turn, false);
    simt_emit_plain(l, SIMT_END);
    e->hoisted_count = hoisted_count;
}

void simt_lower_statements(Lowering *l, int begin, int end)
{
    for (int s = begin; s < end && !error_failed(l->e.error); s++) {
        const TileStatement *statement = statement_at(l, s);
        if (statement->op != TILE_FOR) {
            lower_statement(l, statement);
            continue;
        }
        if (statement->loop_kind == LOOP_BLOCKS)
            simt_refuse(l, "loops over blocks stand alone, outside all else");
        int first_free = l->e.next_register;
        (statement->loop_kind == LOOP_PIPELINED ? lower_pipeline : lower_loop)(l, s);
        l->e.next_register = first_free;
        simt_finish_reductions(l);
        s = tile_loop_end(l->e.kernel, s);
    }
}
