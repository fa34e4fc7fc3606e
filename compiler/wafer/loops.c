/* A loop over cores is a dimension of the grid. Where it ends at a length, the cores past that sit
 * the run out. A loop over tiles has as many turns as the fullest core needs, and the last core
 * sits out those that it lacks. */
#include "compiler/wafer/lowering.h"

static IsaValue calculate(Lowering *l, WaferOpcode opcode, IsaValue a, IsaValue b)
{
    IsaValue result = emitter_register(&l->e);
    EMIT(&l->e, (int)opcode, result, a, b);
    return result;
}

static bool values_equal(IsaValue a, IsaValue b)
{
    return a.number == b.number && a.is_register == b.is_register;
}

void lowering_choose_cores(Lowering *l, uint32_t loops)
{
    Among among = l->working;
    bool is_chosen = l->knows_chosen || !l->grid.rank;
    for (int d = 0; d < l->grid.rank; d++) {
        among.low[d] = loops >> d & 1 ? emitter_number(0) : l->lasts[d];
        is_chosen &= values_equal(among.low[d], l->chosen.low[d]) &&
                     values_equal(among.high[d], l->chosen.high[d]);
    }
    if (is_chosen)
        return;
    IsaOperand operands[2];
    operands[0] = emitter_items(&l->e, among.low, l->grid.rank);
    operands[1] = emitter_items(&l->e, among.high, l->grid.rank);
    emitter_add(&l->e, WAFER_AMONG, operands, 2);
    l->chosen = among;
    l->knows_chosen = true;
}

/* The last core of a dimension drops out once the index passes the end of its own block. */
static void drop_ragged_core(Lowering *l, int dim, IsaValue index, int64_t step)
{
    const TileList *lists = l->e.kernel->statements.items[dim].lists;
    int64_t block = lists[1].items->constant, count = l->grid.counts[dim];
    int64_t last_block = lists[0].items->constant - (count - 1) * block;
    if (ceil_div(last_block, step) == ceil_div(block, step))
        return;
    IsaValue high = emitter_register(&l->e);
    EMIT(&l->e, WAFER_SUB, high, emitter_number(count - 1 + last_block), index);
    EMIT(&l->e, WAFER_MAX, high, high, emitter_number(count - 1));
    EMIT(&l->e, WAFER_MIN, high, high, l->working.high[dim]);
    l->working.high[dim] = high;
}

static void drop_cores_past_end(Lowering *l, int dim, IsaValue index)
{
    IsaValue high = calculate(l, WAFER_SUB, l->e.loops[dim].end, index);
    EMIT(&l->e, WAFER_DIVIDE_UP, high, high, l->blocks[dim]);
    EMIT(&l->e, WAFER_MIN, high, high, l->working.high[dim]);
    l->working.high[dim] = high;
}

/* Whether a loop over tiles may change which cores take part. */
static bool may_choose_cores(const Lowering *l, int loop)
{
    const TileStatement *statements = l->e.kernel->statements.items;
    bool may = false;
    for (int s = loop, end = tile_loop_end(l->e.kernel, loop); s < end; s++) {
        TileOp op = statements[s].op;
        may |= op == TILE_FOR
                   ? statements[s].lists[0].items->count > 0
                   : op != TILE_END && op != TILE_FRESH && l->demand[s] != (1u << l->grid.rank) - 1;
    }
    return may;
}

static void open_core_loop(Lowering *l, int dim, EmitterLoop loop)
{
    Emitter *e = &l->e;
    const TileStatement *statement = &e->kernel->statements.items[dim];
    IsaValue *block = &l->blocks[dim], *high = &l->working.high[dim];
    *block = emitter_number(loop.step);
    l->lasts[dim] = emitter_number(l->grid.counts[dim] - 1);
    if (statement->is_even)
        *block = calculate(l, WAFER_DIVIDE_UP, loop.end, *high);
    if (statement->most) {
        *high = loop.step > 1 ? calculate(l, WAFER_DIVIDE_UP, loop.end, *block) : loop.end;
        l->lasts[dim] = calculate(l, WAFER_SUB, *high, emitter_number(1));
    }
    EMIT(e, WAFER_COORDINATE, loop.index, emitter_number(dim));
    if (loop.step > 1)
        EMIT(e, WAFER_MUL_ADD, loop.index, loop.index, *block, emitter_number(0));
    emitter_enter_loop(e, dim, loop);
    IsaValue count = e->loops[dim].count;
    if (statement->is_even && count.is_register)
        EMIT(e, WAFER_MIN, count, count, *block);
}

/* Where the first core's block ends. */
static IsaValue find_end(Lowering *l, const TileStatement *statement, EmitterLoop loop)
{
    const TileExpr *end = statement->lists[0].items;
    if (!wafer_loop_varies(l->e.kernel, statement))
        return emitter_number(wafer_loop_turns(l->e.kernel, statement) * loop.step);
    return end->count ? calculate(l, WAFER_MIN, l->blocks[end->terms->loop],
                                  l->e.loops[end->terms->loop].end)
                      : loop.end;
}

/* A loop over a core's block may have a turn that no core takes part in; one that a length ends
 * directly is passed over. */
static void open_tile_loop(Lowering *l, int index, EmitterLoop loop)
{
    Emitter *e = &l->e;
    const TileStatement *statement = &e->kernel->statements.items[index];
    const TileExpr *end = statement->lists[0].items;
    if (may_choose_cores(l, index))
        l->knows_chosen = false;
    else
        lowering_choose_cores(l, ~0u);
    l->loops[e->depth].end = find_end(l, statement, loop);
    l->loops[e->depth].skip =
        end->turn.factor ? EMIT(e, WAFER_BRANCH_LT, loop.end, emitter_number(1), emitter_number(0))
                         : 0;
    EMIT(e, WAFER_SET, loop.index, emitter_number(0));
    l->loops[e->depth].top = e->program->code.count;
    l->loops[e->depth].working = l->working;
    if (end->count && wafer_loop_varies(e->kernel, statement))
        drop_cores_past_end(l, end->terms->loop, loop.index);
    else if (end->count)
        drop_ragged_core(l, end->terms->loop, loop.index, loop.step);
    emitter_enter_loop(e, index, loop);
}

void lowering_open_loop(Lowering *l, int index)
{
    const TileStatement *statement = &l->e.kernel->statements.items[index];
    EmitterLoop loop = {emitter_register(&l->e), .step = statement->lists[1].items->constant};
    loop.end = emitter_list(&l->e, statement, 0).value;
    (statement->loop_kind == LOOP_CORES ? open_core_loop : open_tile_loop)(l, index, loop);
}

void lowering_close_loop(Lowering *l)
{
    Emitter *e = &l->e;
    const EmitterLoop *loop = &e->loops[--e->depth];
    if (e->depth < l->grid.rank)
        return;
    EMIT(e, WAFER_ADD, loop->index, loop->index, emitter_number(loop->step));
    EMIT(e, WAFER_BRANCH_LT, loop->index, l->loops[e->depth].end,
         emitter_number(l->loops[e->depth].top));
    if (l->loops[e->depth].skip) {
        emitter_patch(e, l->loops[e->depth].skip, 2, e->program->code.count);
        l->knows_chosen = false;
    }
    l->working = l->loops[e->depth].working;
    e->next_register = (int)loop->index.number;
    for (int d = 0; d < l->grid.rank; d++) /* its registers will be used again */
        l->knows_chosen &=
            !l->chosen.high[d].is_register || l->chosen.high[d].number < e->next_register;
}

static bool counts_along(const TileList *shape, int dim)
{
    bool does = false;
    for (const TileExpr *size = shape->items; size < shape->items + shape->count; size++) {
        for (int i = 0; i < size->count; i++)
            does |= size->terms[i].loop == dim;
    }
    return does;
}

void lowering_widen(Lowering *l, const TileStatement *statement)
{
    for (int d = 0; d < l->grid.rank; d++) {
        int64_t most = l->e.kernel->statements.items[d].most;
        EmitterLoop *loop = &l->e.loops[d];
        l->working.high[d] = emitter_number(l->grid.counts[d]);
        if (!most || !counts_along(statement->lists, d))
            continue;
        loop->count = calculate(l, WAFER_SUB, emitter_number(most), loop->index);
        EMIT(&l->e, WAFER_MIN, loop->count, loop->count, emitter_number(loop->step));
    }
}
