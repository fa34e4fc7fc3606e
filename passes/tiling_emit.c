/* Writes a tiled kernel as tile IR: a loop for each axis that is split, each transfer as far out as
 * it can go, and the plan's ops in order. On a mesh, the loops over cores stand around all that. */
#include "passes/tiling_emitter.h"

static int emit_loop(TilingEmitter *e, TileLoopKind kind, TileExpr end, int64_t step)
{
    tile_emit(&e->b, &(TileStatement){TILE_FOR, .loop_kind = kind,
                                      .lists = {TILE_ONE(end), TILE_ONE(tile_number(step))}});
    return ++e->depth;
}

static void open_loop(TilingEmitter *e, int axis)
{
    if (!tiling_splits(e->tiling, e->kernel, axis))
        return;
    TileLoopKind parallel = e->tiling->spread.kind == SPREAD_NONE ? LOOP_PARALLEL : LOOP_BLOCKS;
    if (e->tiling->dealt && e->tiling->order[e->tiling->dealt - 1] == axis)
        parallel = LOOP_DEALT;
    bool ends_early = e->kernel->attention.has_horizon && axes_have(e->kernel->reduced, axis);
    TileExpr end = ends_early ? tiling_horizon(e) : tiling_current_size(e, axis);
    e->loops[axis] = emit_loop(e, axes_have(e->kernel->reduced, axis) ? LOOP_REDUCTION : parallel,
                               end, e->tiling->sizes[axis]);
}

static int emit_core_loop(TilingEmitter *e, int axis)
{
    int64_t extent = e->kernel->nest.dims[axis], block = e->tiling->blocks[axis];
    Reach end = e->kernel->ends[axis];
    if (!end.length)
        return emit_loop(e, LOOP_CORES, tile_number(extent), block);
    tile_emit(&e->b,
              &(TileStatement){TILE_FOR, .loop_kind = LOOP_CORES,
                               .lists = {TILE_ONE(tiling_reach(end)), TILE_ONE(tile_number(block))},
                               .is_even = block > 1 && !axes_have(e->tiling->fixed_axes, axis),
                               .most = extent});
    return ++e->depth;
}

static void open_core_loops(TilingEmitter *e)
{
    const KernelPortion *portion = &e->kernel->portion;
    if (portion->block)
        e->core_loops[portion->axis] =
            emit_loop(e, LOOP_DEALT, tile_number(portion->extent), portion->block);
    for (int i = 0; i < e->kernel->nest.rank && e->tiling->place.width; i++) {
        int axis = e->tiling->core_order[i];
        if (e->tiling->blocks[axis] < e->kernel->nest.dims[axis])
            e->core_loops[axis] = emit_core_loop(e, axis);
    }
}

static void close_loops(TilingEmitter *e, int depth)
{
    for (; e->depth > depth; e->depth--)
        tile_emit(&e->b, &(TileStatement){TILE_END});
    for (int a = 0; a < MAX_RANK; a++)
        e->loops[a] = e->loops[a] > depth ? 0 : e->loops[a];
    e->piece_loop = 0;
}

/* On a mesh every buffer is claimed anew, unless the op works in place. */
static void emit_fresh(TilingEmitter *e, const PlanOp *op)
{
    bool is_fresh = e->tiling->place.width ? !tiling_buffer_is_whole(e, op->buffer)
                                           : e->plan.buffers[op->buffer].is_handed_over;
    for (int i = 0; i < op->input_count && e->tiling->place.width; i++)
        is_fresh &= op->inputs[i] != op->buffer;
    if (is_fresh)
        tiling_emit_fresh(e, op->buffer);
}

/* Along the closest cores first. */
static void emit_combines(TilingEmitter *e, const PlanOp *op)
{
    for (int i = e->kernel->nest.rank - 1; i >= 0 && e->tiling->place.width; i--) {
        int axis = e->tiling->core_order[i];
        if (axes_have(e->kernel->reduced, axis) && e->core_loops[axis])
            tiling_emit_combine(e, op, axis);
    }
}

static void emit_op(TilingEmitter *e, const PlanOp *op)
{
    bool reduces = kernel_step_accumulates(e->kernel, &e->kernel->steps[op->step]);
    if (!op->sweep || !reduces)
        emit_fresh(e, op);
    tiling_emit_op(e, op);
    if (!op->sweep && reduces)
        emit_combines(e, op);
}

static bool is_preloaded(const TilingEmitter *e, const PlanOp *op)
{
    return e->kernel->steps[op->step].kind == STEP_LOAD && tiling_buffer_is_whole(e, op->buffer);
}

static void emit_whole_buffers(TilingEmitter *e)
{
    for (const PlanOp *op = e->plan.ops; op < e->plan.ops + e->plan.op_count; op++) {
        if (tiling_buffer_is_whole(e, op->buffer))
            tiling_emit_fresh(e, op->buffer);
        if (is_preloaded(e, op))
            tiling_emit_op(e, op);
    }
}

static void open_row_loops(TilingEmitter *e, uint32_t axes)
{
    for (int a = 0; a < e->kernel->nest.rank; a++) {
        if (axes_have(axes & e->kernel->reduced, a))
            open_loop(e, a);
    }
}

static void emit_store(TilingEmitter *e)
{
    const PlanOp *last = &e->plan.ops[e->plan.op_count - 1];
    if (e->plan.buffers[last->buffer].is_in_place)
        return;
    if (tiling_buffer_is_whole(e, last->buffer))
        close_loops(e, e->core_depth);
    else if (!last->sweep || kernel_step_reduces(&e->kernel->steps[last->step]))
        open_row_loops(
            e, kernel_access_axes(&e->kernel->store)); /* a result that is repeated along its row */
    tiling_emit_store(e, last->buffer);
}

/* Emits the sweep that starts at `op`, and returns its last op. The final sweep of a kernel that
 * stores whole rows stays open for the store. */
static const PlanOp *emit_sweep(TilingEmitter *e, const PlanOp *op)
{
    const PlanOp *last = op;
    while (last + 1 < e->plan.ops + e->plan.op_count && last[1].sweep == op->sweep)
        last++;
    bool reduces = kernel_step_reduces(&e->kernel->steps[last->step]);
    int depth = e->depth;
    if (reduces)
        emit_fresh(e, last);
    open_row_loops(e, e->kernel->reduced);
    for (; op <= last; op++) {
        if (!is_preloaded(e, op))
            emit_op(e, op);
    }
    if (reduces) {
        close_loops(e, depth);
        emit_combines(e, last);
    }
    return last;
}

static bool is_on_array(const TilingEmitter *e, const PlanOp *op)
{
    return e->plan.buffers[op->buffer].memory == TILE_ACCUMULATOR;
}

/* Emits all that one unit does in a row from `op` on, piece by piece, and returns the last op. */
static const PlanOp *emit_pieces(TilingEmitter *e, const PlanOp *op)
{
    const PlanOp *end = op;
    while (end < e->plan.ops + e->plan.op_count && end->sweep == op->sweep &&
           is_on_array(e, end) == is_on_array(e, op))
        emit_fresh(e, end++);
    TileExpr size = tiling_current_size(e, e->tiling->piece_axis);
    e->piece_loop = emit_loop(e, LOOP_PIECES, size, e->tiling->piece);
    for (; op < end; op++)
        tiling_emit_op(e, op);
    close_loops(e, e->depth - 1);
    return end - 1;
}

/* All of attention's reductions share one sweep. */
static void emit_attention(TilingEmitter *e)
{
    int outside = e->depth;
    for (const PlanOp *op = e->plan.ops; op < e->plan.ops + e->plan.op_count; op++) {
        if (tiling_depth(e->tiling, e->kernel, op) != e->tiling->order_count)
            continue;
        if (!op->sweep)
            close_loops(e, outside);
        else if (e->depth == outside)
            open_row_loops(e, e->kernel->reduced);
        if (op->follows_scores && e->tiling->piece)
            op = emit_pieces(e, op);
        else
            emit_op(e, op);
    }
}

static void emit_depth(TilingEmitter *e, int depth)
{
    const PlanOp *window = NULL;
    for (const PlanOp *op = e->plan.ops; op < e->plan.ops + e->plan.op_count; op++) {
        if (is_preloaded(e, op) || tiling_depth(e->tiling, e->kernel, op) != depth)
            continue;
        if (op->sweep && depth == e->tiling->order_count)
            op = emit_sweep(e, op);
        else if (!depth && tiling_exchanges(e->tiling, op->step))
            window = op;
        else
            emit_op(e, op);
    }
    if (!depth && e->tiling->halo_step)
        tiling_emit_exchange(e);
    if (window)
        emit_op(e, window);
}

static void emit_statements(TilingEmitter *e)
{
    emit_whole_buffers(e);
    for (int depth = 0; depth <= e->tiling->order_count; depth++) {
        if (depth)
            open_loop(e, e->tiling->order[depth - 1]);
        if (kernel_is_attention(e->kernel) && depth == e->tiling->order_count)
            emit_attention(e);
        else
            emit_depth(e, depth);
    }
    emit_store(e);
}

bool tiling_emit(TileKernel *out, const Kernel *kernel, const Tiling *tiling,
                 const Placement *placement, const TilingTensors *tensors, Arena *arena,
                 Error *error)
{
    TilingEmitter e = {{arena, &out->statements, error}, kernel, tiling, tensors};
    tile_plan(&e.plan, kernel, placement, tiling_splits_rows(tiling, kernel));
    out->spread = tiling->spread;
    out->place = tiling->place;
    for (const PlanOp *op = e.plan.ops; op < e.plan.ops + e.plan.op_count; op++) {
        const PlanBuffer *planned = &e.plan.buffers[op->buffer];
        if (op->buffer < out->buffers.count || planned->is_in_place) /* not a new one */
            continue;
        TileBuffer buffer = {planned->memory, kernel->steps[planned->step].dtype,
                             tiling_emitted_shape(&e, op->buffer),
                             tiling_copies(tiling, kernel, &e.plan, op), TILE_UNPLANNED};
        if (!ARRAY_PUSH(arena, &out->buffers, buffer))
            return error_no_memory(error);
    }
    if (tiling->halo_step && halo_find(&e.halo, kernel, tiling->halo_step - 1) &&
        !ARRAY_PUSH(arena, &out->buffers,
                    (TileBuffer){TILE_SCRATCHPAD, kernel->steps[e.halo.step].dtype,
                                 halo_own_shape(&e.halo, tiling->blocks), 1, TILE_UNPLANNED}))
        return error_no_memory(error);
    open_core_loops(&e);
    e.core_depth = e.depth;
    (kernel->keep.state ? tiling_emit_keeping : emit_statements)(&e);
    close_loops(&e, 0);
    return !error_failed(error);
}
