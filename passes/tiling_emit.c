/* Writes a tiled kernel as tile IR: a loop for each axis that is split, each transfer as far out as
 * it can go, and the plan's ops in order. On a mesh, the loops over cores stand around all that. */
#include "passes/tiling.h"

typedef struct {
    TileBuilder b;
    const Kernel *kernel;
    const Tiling *tiling;
    const int *tensors;
    TilePlan plan;
    int depth, core_depth;
    /* 1 + the open loop over each axis: over tiles, and over cores. */
    int loops[MAX_RANK], core_loops[MAX_RANK];
} Emitter;

static TileExpr add_variable(Emitter *e, TileExpr expr, int loop, bool is_count, int64_t factor)
{
    return loop ? tile_add_term(&e->b, expr, (TileTerm){loop - 1, is_count, factor}) : expr;
}

/* Adds `factor` times the first index of the current tile along an axis. */
static TileExpr add_index(Emitter *e, TileExpr expr, int axis, int64_t factor)
{
    expr = add_variable(e, expr, e->core_loops[axis], false, factor);
    return add_variable(e, expr, e->loops[axis], false, factor);
}

/* The largest size of the current tile, which is the whole block until the axis's loop is open. */
static int64_t current_size(const Emitter *e, int axis)
{
    return e->loops[axis] ? e->tiling->sizes[axis] : tiling_block(e->tiling, e->kernel, axis);
}

/* Adds `factor` times the size of the current tile, which varies only if the last is ragged. */
static TileExpr add_size(Emitter *e, TileExpr expr, int axis, int64_t factor)
{
    int64_t block = tiling_block(e->tiling, e->kernel, axis), size = current_size(e, axis);
    if (e->kernel->nest.dims[axis] % block || block % size)
        return add_variable(e, expr, e->loops[axis] ? e->loops[axis] : e->core_loops[axis], true,
                            factor);
    expr.constant += factor * size;
    return expr;
}

/* Adds `factor` times the position at which the current tile starts in a dimension. */
static TileExpr add_start(Emitter *e, TileExpr expr, const KernelAccess *access, int dim,
                          int64_t factor)
{
    for (int a = 0; a < e->kernel->nest.rank; a++) {
        if (axes_have(access->dims[dim].axes, a))
            expr = add_index(e, expr, a, factor * access->factors[a]);
    }
    return expr;
}

static TileExpr tensor_offset(Emitter *e, const KernelAccess *access)
{
    TileExpr offset = tile_number(access->offset);
    for (int d = 0; d < access->rank; d++)
        offset = add_start(e, offset, access, d, access->dims[d].stride);
    return offset;
}

static int emit_loop(Emitter *e, TileLoopKind kind, TileExpr end, int64_t step)
{
    tile_emit(&e->b, &(TileStatement){TILE_FOR, .loop_kind = kind,
                                      .lists = {TILE_ONE(end), TILE_ONE(tile_number(step))}});
    return ++e->depth;
}

static void open_loop(Emitter *e, int axis)
{
    if (!tiling_splits(e->tiling, e->kernel, axis))
        return;
    TileLoopKind parallel = e->tiling->spread.kind == SPREAD_NONE ? LOOP_PARALLEL : LOOP_BLOCKS;
    TileExpr end = add_size(e, tile_number(0), axis, 1);
    e->loops[axis] = emit_loop(e, axes_have(e->kernel->reduced, axis) ? LOOP_REDUCTION : parallel,
                               end, e->tiling->sizes[axis]);
}

static void open_core_loops(Emitter *e)
{
    for (int i = 0; i < e->kernel->nest.rank && e->tiling->place.width; i++) {
        int axis = e->tiling->core_order[i];
        int64_t extent = e->kernel->nest.dims[axis], block = e->tiling->blocks[axis];
        if (block < extent)
            e->core_loops[axis] = emit_loop(e, LOOP_CORES, tile_number(extent), block);
    }
}

static void close_loops(Emitter *e, int depth)
{
    for (; e->depth > depth; e->depth--)
        tile_emit(&e->b, &(TileStatement){TILE_END});
    for (int a = 0; a < MAX_RANK; a++)
        e->loops[a] = e->loops[a] > depth ? 0 : e->loops[a];
}

static bool holds_whole(const Emitter *e, int buffer)
{
    return tiling_holds_whole(e->tiling, e->plan.buffers[buffer].step);
}

static void emit_discard(Emitter *e, int buffer)
{
    tile_emit(&e->b, &(TileStatement){TILE_FRESH, .refs = &(TileRef){REF_BUFFER, buffer}});
}

/* On a mesh every buffer is claimed anew, unless the op works in place. */
static void emit_fresh(Emitter *e, const PlanOp *op)
{
    bool is_fresh = e->tiling->place.width ? !holds_whole(e, op->buffer)
                                           : e->plan.buffers[op->buffer].is_handed_over;
    for (int i = 0; i < op->input_count && e->tiling->place.width; i++)
        is_fresh &= op->inputs[i] != op->buffer;
    if (is_fresh)
        emit_discard(e, op->buffer);
}

static bool is_in_registers(const Emitter *e, int buffer)
{
    return e->plan.buffers[buffer].memory == TILE_REGISTERS;
}

static Shape buffer_shape(const Emitter *e, int index)
{
    const PlanBuffer *buffer = &e->plan.buffers[index];
    if (!is_in_registers(e, index))
        return tiling_buffer_shape(e->tiling, e->kernel, buffer);
    Shape shape = e->tiling->spread.shape;
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = axes_have(buffer->axes, e->tiling->spread_axes[d]) ? shape.dims[d] : 1;
    return shape;
}

/* A load walks its own dimensions, so that overlapping windows are fetched once. */
static void emit_load(Emitter *e, const PlanOp *op)
{
    const KernelStep *step = &e->kernel->steps[op->step];
    const KernelAccess *access = &step->access;
    Shape tile = kernel_tile_shape(access, holds_whole(e, op->buffer) ? e->tiling->blocks
                                                                      : e->tiling->sizes);
    int64_t dense[MAX_RANK], near[MAX_RANK], far[MAX_RANK];
    TileExpr sizes[MAX_RANK], low[MAX_RANK], high[MAX_RANK];
    Shape room = buffer_shape(e, op->buffer);
    shape_strides(&room, dense);
    int rank = 0;
    bool is_padded = false;
    for (int d = 0; d < access->rank; d++) {
        const KernelDim *dim = &access->dims[d];
        if (tile.dims[d] == 1 && !dim->is_padded)
            continue;
        sizes[rank] = tile_number(1);
        for (int a = 0; a < e->kernel->nest.rank; a++) {
            int64_t factor = axes_have(dim->axes, a) ? access->factors[a] : 0;
            sizes[rank] = add_size(e, sizes[rank], a, factor);
            sizes[rank].constant -= factor;
        }
        low[rank] =
            add_start(e, tile_number(dim->is_padded ? dim->low : 0), access, d, -dim->is_padded);
        high[rank] = add_start(e, tile_number(dim->is_padded ? dim->high : tile.dims[d]), access, d,
                               -dim->is_padded);
        near[rank] = dense[d];
        far[rank++] = dim->stride;
        is_padded |= dim->is_padded;
    }
    TileRef refs[] = {{REF_BUFFER, op->buffer, .strides = {rank, near}},
                      {REF_TENSOR, e->tensors[access->tensor], .offset = tensor_offset(e, access),
                       .strides = {rank, far}},
                      {REF_IMMEDIATE, .immediate = {step->dtype, access->fill.bits}}};
    int bounds = is_padded ? rank : 0;
    tile_emit(&e->b, &(TileStatement){is_padded ? TILE_LOAD_PADDED : TILE_LOAD, .refs = refs,
                                      .lists = {{rank, sizes}, {bounds, low}, {bounds, high}}});
}

/* A statement that walks some of the kernel's axes, leaving out those whose tiles have size 1. With
 * a spread it has all of that's dimensions, and a size of 1 in those that it does not walk. */
typedef struct {
    TileStatement statement;
    int rank, axes[MAX_RANK], ref_count;

    TileExpr sizes[MAX_RANK];
    TileRef refs[TILE_MAX_REFS];
    int64_t strides[TILE_MAX_REFS][MAX_RANK];
} Nest;

static void start_nest(Emitter *e, Nest *nest, TileOp op, uint32_t axes)
{
    const Spread *spread = &e->tiling->spread;
    nest->rank = spread->shape.rank;
    nest->ref_count = 0;

    memcpy(nest->axes, e->tiling->spread_axes, sizeof nest->axes);
    for (int a = 0; a < e->kernel->nest.rank && spread->kind == SPREAD_NONE; a++) {
        if (axes_have(axes, a) &&
            (current_size(e, a) > 1 || (op == TILE_PICK && axes_have(e->kernel->reduced, a))))
            nest->axes[nest->rank++] = a;
    }
    for (int d = 0; d < nest->rank; d++)
        nest->sizes[d] = axes_have(axes, nest->axes[d])
                             ? add_size(e, tile_number(0), nest->axes[d], 1)
                             : tile_number(1);
    nest->statement = (TileStatement){op, .refs = nest->refs, .lists = {{nest->rank, nest->sizes}}};
}

/* Adds an operand in which each position of dimension d of `access` is `strides[d]` further on. */
static TileRef *add_ref(Nest *nest, TileRef ref, const KernelAccess *access, const int64_t *strides)
{
    int64_t *out = nest->strides[nest->ref_count];
    for (int i = 0; i < nest->rank; i++) {
        out[i] = 0;
        for (int d = 0; d < access->rank; d++) {
            if (axes_have(access->dims[d].axes, nest->axes[i]))
                out[i] = strides[d] * access->factors[nest->axes[i]];
        }
    }
    ref.strides = (IrInts){nest->rank, out};
    nest->refs[nest->ref_count] = ref;
    return &nest->refs[nest->ref_count++];
}

static void add_buffer(Emitter *e, Nest *nest, int buffer)
{
    Shape shape = buffer_shape(e, buffer);
    int64_t strides[MAX_RANK];
    shape_strides(&shape, strides);
    if (!is_in_registers(e, buffer)) {
        const KernelAccess *access = &e->kernel->steps[e->plan.buffers[buffer].step].access;
        TileRef *ref = add_ref(nest, (TileRef){REF_BUFFER, buffer}, access, strides);
        for (int d = 0; d < access->rank && holds_whole(e, buffer); d++) {
            for (int a = 0; a < e->kernel->nest.rank; a++)
                ref->offset = add_variable(e, ref->offset, e->loops[a], false,
                                           axes_have(access->dims[d].axes, a) * strides[d] *
                                               access->factors[a]);
        }
        return;
    }
    int64_t *out = nest->strides[nest->ref_count];
    for (int d = 0; d < shape.rank; d++)
        out[d] = shape.dims[d] > 1 ? strides[d] : 0;
    nest->refs[nest->ref_count++] = (TileRef){REF_BUFFER, buffer, .strides = {shape.rank, out}};
}

static TileRef *add_tensor(Emitter *e, Nest *nest, int tensor, const KernelAccess *access)
{
    int64_t strides[MAX_RANK];
    for (int d = 0; d < access->rank; d++)
        strides[d] = access->dims[d].stride;
    return add_ref(nest, (TileRef){REF_TENSOR, tensor, .offset = tensor_offset(e, access)}, access,
                   strides);
}

static void add_inputs(Emitter *e, Nest *nest, const PlanOp *op)
{
    const KernelStep *step = &e->kernel->steps[op->step];
    bool swapped = step->kind == STEP_CONTRACT && e->tiling->mapping == MAP_MATRIX_SWAPPED;
    for (int n = 0; n < op->input_count; n++) {
        int i = swapped ? 1 - n : n;
        if (op->inputs[i] == PLAN_IMMEDIATE)
            nest->refs[nest->ref_count++] =
                (TileRef){REF_IMMEDIATE, .immediate = e->kernel->steps[step->inputs[i]].immediate};
        else
            add_buffer(e, nest, op->inputs[i]);
    }
}

/* Zero on a sweep's first turn only. */
static TileExpr sweep_progress(Emitter *e)
{
    TileExpr progress = {0};
    for (int a = 0; a < e->kernel->nest.rank; a++)
        progress = add_variable(e, progress, e->loops[a], false, axes_have(e->kernel->reduced, a));
    return progress;
}

static void emit_computation(Emitter *e, const PlanOp *op)
{
    static const TileOp statements[] = {
        [STEP_GATHER] = TILE_GATHER, [STEP_IOTA] = TILE_IOTA,         [STEP_MAP] = TILE_MAP,
        [STEP_REDUCE] = TILE_REDUCE, [STEP_CONTRACT] = TILE_MULTIPLY, [STEP_PICK] = TILE_PICK};
    const KernelStep *step = &e->kernel->steps[op->step];
    bool is_dot = step->kind == STEP_CONTRACT && e->tiling->mapping == MAP_VECTOR;
    Nest nest;
    start_nest(e, &nest, is_dot ? TILE_DOT : statements[step->kind],
               e->plan.buffers[op->buffer].axes |
                   (kernel_step_reduces(step) ? e->kernel->reduced : 0));
    nest.statement.scalar_op = step->op;
    add_buffer(e, &nest, op->buffer);
    TileExpr second, third[MAX_RANK];
    TileList *lists = nest.statement.lists;
    if (step->kind == STEP_GATHER) {
        add_tensor(e, &nest, e->tensors[step->access.tensor], &step->access);
        second = tile_number(step->index_step);
        third[0] = tile_number(step->index_limit);
        lists[2] = (TileList){1, third};
    } else if (step->kind == STEP_IOTA) {
        const TileRef *position = add_tensor(e, &nest, 0, &step->access);
        second = position->offset;
        for (int i = 0; i < nest.rank; i++)
            third[i] = tile_number(position->strides.items[i]);
        lists[2] = (TileList){nest.rank, third};
    } else {
        second = step->kind == STEP_MAP ? tile_number(0) : sweep_progress(e);
    }
    if (step->kind == STEP_PICK) {
        third[0] = add_index(e, tile_number(0), e->kernel->nest.rank - 1, 1);
        third[1] = tile_number(step->index_limit);
        lists[2] = (TileList){1, &third[0]};
        lists[3] = (TileList){1, &third[1]};
    }
    lists[1] = (TileList){step->kind != STEP_MAP, &second};
    add_inputs(e, &nest, op);
    tile_emit(&e->b, &nest.statement);
}

/* From the scratchpad, or straight from the tensor. */
static void emit_register_load(Emitter *e, const PlanOp *op)
{
    const KernelAccess *access = &e->kernel->steps[op->step].access;
    Nest nest;
    start_nest(e, &nest, op->is_fetch ? TILE_MAP : TILE_LOAD, e->plan.buffers[op->buffer].axes);
    nest.statement.scalar_op = SCALAR_COPY;
    add_buffer(e, &nest, op->buffer);
    if (op->is_fetch)
        add_inputs(e, &nest, op);
    else
        add_tensor(e, &nest, e->tensors[access->tensor], access);
    tile_emit(&e->b, &nest.statement);
}

/* Finishes a reduction whose axes are shared among cores, along the closest of them first. */
static void emit_combines(Emitter *e, const PlanOp *op)
{
    const KernelStep *step = &e->kernel->steps[op->step];
    for (int i = e->kernel->nest.rank - 1; i >= 0 && e->tiling->place.width; i--) {
        int axis = e->tiling->core_order[i];
        if (!axes_have(e->kernel->reduced, axis) || !e->core_loops[axis])
            continue;
        Nest nest;
        start_nest(e, &nest, TILE_COMBINE, step->axes);
        nest.statement.scalar_op = step->kind == STEP_CONTRACT ? SCALAR_ADD : step->op;
        TileExpr loop = tile_number(e->core_loops[axis] - 1);
        nest.statement.lists[1] = (TileList){1, &loop};
        add_buffer(e, &nest, op->buffer);
        tile_emit(&e->b, &nest.statement);
    }
}

static void emit_op(Emitter *e, const PlanOp *op)
{
    const KernelStep *step = &e->kernel->steps[op->step];
    if (!op->sweep || !kernel_step_reduces(step))
        emit_fresh(e, op);
    if (step->kind != STEP_LOAD)
        emit_computation(e, op);
    else
        (is_in_registers(e, op->buffer) ? emit_register_load : emit_load)(e, op);
    if (!op->sweep && kernel_step_reduces(step))
        emit_combines(e, op);
}

static bool is_preloaded(const Emitter *e, const PlanOp *op)
{
    return e->kernel->steps[op->step].kind == STEP_LOAD && holds_whole(e, op->buffer);
}

static void emit_whole_buffers(Emitter *e)
{
    for (const PlanOp *op = e->plan.ops; op < e->plan.ops + e->plan.op_count; op++) {
        if (holds_whole(e, op->buffer))
            emit_discard(e, op->buffer);
        if (is_preloaded(e, op))
            emit_load(e, op);
    }
}

static void open_row_loops(Emitter *e, uint32_t axes)
{
    for (int a = 0; a < e->kernel->nest.rank; a++) {
        if (axes_have(axes & e->kernel->reduced, a))
            open_loop(e, a);
    }
}

static void emit_store(Emitter *e, int destination)
{
    const KernelAccess *store = &e->kernel->store;
    const PlanOp *last = &e->plan.ops[e->plan.op_count - 1];
    uint32_t axes = kernel_access_axes(store);
    if (holds_whole(e, last->buffer))
        close_loops(e, e->core_depth);
    else if (!last->sweep || kernel_step_reduces(&e->kernel->steps[last->step]))
        open_row_loops(e, axes); /* a result that is repeated along its row */
    Nest nest;
    start_nest(e, &nest, TILE_STORE, axes);
    add_tensor(e, &nest, destination, store);
    add_buffer(e, &nest, last->buffer);
    tile_emit(&e->b, &nest.statement);
}

/* Emits the sweep that starts at `op`, and returns its last op. The final sweep of a kernel that
 * stores whole rows stays open for the store. */
static const PlanOp *emit_sweep(Emitter *e, const PlanOp *op)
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

static void emit_statements(Emitter *e, int destination)
{
    open_core_loops(e);
    e->core_depth = e->depth;
    emit_whole_buffers(e);
    for (int depth = 0; depth <= e->tiling->order_count; depth++) {
        if (depth)
            open_loop(e, e->tiling->order[depth - 1]);
        for (const PlanOp *op = e->plan.ops; op < e->plan.ops + e->plan.op_count; op++) {
            if (is_preloaded(e, op) || tiling_depth(e->tiling, e->kernel, op) != depth)
                continue;
            if (op->sweep)
                op = emit_sweep(e, op);
            else
                emit_op(e, op);
        }
    }
    emit_store(e, destination);
    close_loops(e, 0);
}

bool tiling_emit(TileKernel *out, const Kernel *kernel, const Tiling *tiling,
                 const Placement *placement, const int *tensors, int destination, Arena *arena,
                 Error *error)
{
    Emitter e = {{arena, &out->statements, error}, kernel, tiling, tensors};
    tile_plan(&e.plan, kernel, placement, tiling_splits_rows(tiling, kernel));
    out->spread = tiling->spread;
    out->place = tiling->place;
    for (const PlanOp *op = e.plan.ops; op < e.plan.ops + e.plan.op_count; op++) {
        if (op->buffer < out->buffers.count) /* an earlier op has it too */
            continue;
        const PlanBuffer *planned = &e.plan.buffers[op->buffer];
        bool is_staged = tiling->stages && op->sweep && planned->is_handed_over;
        TileBuffer buffer = {planned->memory, kernel->steps[planned->step].dtype,
                             buffer_shape(&e, op->buffer), is_staged ? tiling->stages : 1,
                             TILE_UNPLANNED};
        if (!ARRAY_PUSH(arena, &out->buffers, buffer))
            return error_no_memory(error);
    }
    emit_statements(&e, destination);
    return !error_failed(error);
}
