/* Writes the statements of a tiled kernel, with their operands' offsets in terms of the open loops.
 */
#include "passes/tiling_emitter.h"

static TileExpr add_variable(TilingEmitter *e, TileExpr expr, int loop, bool is_count,
                             int64_t factor)
{
    return loop ? tile_add_term(&e->b, expr, (TileTerm){loop - 1, is_count, factor}) : expr;
}

static int piece_loop(const TilingEmitter *e, int axis)
{
    return axis == e->tiling->piece_axis ? e->piece_loop : 0;
}

/* Adds `factor` times the first index of the current tile along an axis. */
static TileExpr add_index(TilingEmitter *e, TileExpr expr, int axis, int64_t factor)
{
    expr = add_variable(e, expr, e->core_loops[axis], false, factor);
    expr = add_variable(e, expr, e->loops[axis], false, factor);
    return add_variable(e, expr, piece_loop(e, axis), false, factor);
}

/* The largest size of the current tile, which is the whole block until the axis's loop is open. */
static int64_t current_size(const TilingEmitter *e, int axis)
{
    if (piece_loop(e, axis))
        return e->tiling->piece;
    return e->loops[axis] ? e->tiling->sizes[axis] : tiling_block(e->tiling, e->kernel, axis);
}

/* Adds `factor` times the size of the current tile, which varies only if the last is ragged. */
static TileExpr add_size(TilingEmitter *e, TileExpr expr, int axis, int64_t factor)
{
    int64_t block = tiling_block(e->tiling, e->kernel, axis), size = current_size(e, axis);
    bool ends_early = e->kernel->attention.has_horizon && axes_have(e->kernel->reduced, axis);
    Reach end = e->kernel->ends[axis];
    bool is_ragged = kernel_extent(e->kernel, axis) % block || block % size || end.length;
    if (!factor)
        return expr;
    if (end.length && !e->loops[axis] && !piece_loop(e, axis) &&
        block == e->kernel->nest.dims[axis]) {
        expr.turn = tile_length(end.length - 1, factor);
        expr.constant += factor * end.offset;
        return expr;
    }
    if (piece_loop(e, axis) && (is_ragged || e->tiling->sizes[axis] % size))
        return add_variable(e, expr, e->piece_loop, true, factor);
    if (is_ragged || (ends_early && e->loops[axis]))
        return add_variable(e, expr, e->loops[axis] ? e->loops[axis] : e->core_loops[axis], true,
                            factor);
    expr.constant += factor * size;
    return expr;
}

/* Adds `factor` times the position at which the current tile starts in a dimension. */
static TileExpr add_start(TilingEmitter *e, TileExpr expr, const KernelAccess *access, int dim,
                          int64_t factor)
{
    for (int a = 0; a < e->kernel->nest.rank; a++) {
        if (axes_have(access->dims[dim].axes, a))
            expr = add_index(e, expr, a, factor * access->factors[a]);
    }
    return expr;
}

static TileExpr tensor_offset(TilingEmitter *e, const KernelAccess *access)
{
    TileExpr offset = {access->offset, .turn = access->turn};
    for (int d = 0; d < access->rank; d++)
        offset = add_start(e, offset, access, d, access->dims[d].stride);
    return offset;
}

static bool is_in_registers(const TilingEmitter *e, int buffer)
{
    return e->plan.buffers[buffer].memory == TILE_REGISTERS;
}

Shape tiling_emitted_shape(const TilingEmitter *e, int index)
{
    const PlanBuffer *buffer = &e->plan.buffers[index];
    if (!is_in_registers(e, index))
        return tiling_buffer_shape(e->tiling, e->kernel, buffer);
    Shape shape = e->tiling->spread.shape;
    for (int d = 0; d < shape.rank; d++)
        shape.dims[d] = axes_have(buffer->axes, e->tiling->spread_axes[d]) ? shape.dims[d] : 1;
    return shape;
}

TileExpr tiling_current_size(TilingEmitter *e, int axis)
{
    return add_size(e, tile_number(0), axis, 1);
}

TileExpr tiling_horizon(TilingEmitter *e)
{
    const KernelAttention *attention = &e->kernel->attention;
    TileExpr end = tile_number(attention->horizon + 1);
    for (int a = 0; a < e->kernel->nest.rank; a++) {
        end = add_size(e, add_index(e, end, a, attention->query_steps[a]), a,
                       attention->query_steps[a]);
        end.constant -= attention->query_steps[a];
    }
    return end;
}

void tiling_emit_fresh(TilingEmitter *e, int buffer)
{
    tile_emit(&e->b, &(TileStatement){TILE_FRESH, .refs = &(TileRef){REF_BUFFER, buffer}});
}

/* Whether a buffer holds every tile along an axis. */
static bool spans_loop(const TilingEmitter *e, int buffer, int axis)
{
    return tiling_buffer_is_whole(e, buffer) ||
           (axes_have(e->kernel->reduced, axis) &&
            tiling_holds_keys(e->tiling, e->kernel, e->plan.buffers[buffer].step));
}

/* A copy between a tensor and a buffer. */
typedef struct {
    const KernelAccess *access;
    int tensor, buffer;
    DType dtype;
    Shape tile, room;  /* what is copied at most, and the buffer's shape */
    uint32_t own_taps; /* the axes whose sizes are those of the halo's own part */
    bool stores;
} Copy;

/* It walks the access's own dimensions, so that overlapping windows are fetched once. */
static void emit_copy(TilingEmitter *e, const Copy *copy)
{
    const KernelAccess *access = copy->access;
    int64_t dense[MAX_RANK], near[MAX_RANK], far[MAX_RANK];
    TileExpr sizes[MAX_RANK], low[MAX_RANK], high[MAX_RANK];
    shape_strides(&copy->room, dense);
    int rank = 0;
    bool is_padded = kernel_access_is_padded(access);
    for (int d = 0; d < access->rank; d++) {
        const KernelDim *dim = &access->dims[d];
        if (copy->tile.dims[d] == 1 && !dim->is_padded)
            continue;
        sizes[rank] = tile_number(1);
        for (int a = 0; a < e->kernel->nest.rank; a++) {
            int64_t factor = axes_have(dim->axes, a) ? access->factors[a] : 0;
            if (axes_have(copy->own_taps, a))
                sizes[rank].constant += factor * e->halo.own_taps[a];
            else
                sizes[rank] = add_size(e, sizes[rank], a, factor);
            sizes[rank].constant -= factor;
        }
        low[rank] =
            add_start(e, tile_number(dim->is_padded ? dim->low : 0), access, d, -dim->is_padded);
        high[rank] = add_start(e, tile_number(dim->is_padded ? dim->high : copy->tile.dims[d]),
                               access, d, -dim->is_padded);
        near[rank] = dense[d];
        far[rank++] = dim->stride;
    }
    TileRef refs[] = {[2] = {REF_IMMEDIATE, .immediate = {copy->dtype, access->fill.bits}}};
    refs[copy->stores] = (TileRef){REF_BUFFER, copy->buffer, .strides = {rank, near}};
    refs[!copy->stores] = (TileRef){REF_TENSOR, copy->tensor, .offset = tensor_offset(e, access),
                                    .strides = {rank, far}};
    int bounds = is_padded ? rank : 0;
    tile_emit(&e->b, &(TileStatement){copy->stores ? TILE_STORE
                                      : is_padded  ? TILE_LOAD_PADDED
                                                   : TILE_LOAD,
                                      .refs = refs,
                                      .lists = {{rank, sizes}, {bounds, low}, {bounds, high}}});
}

static void emit_load(TilingEmitter *e, const PlanOp *op)
{
    const KernelStep *step = &e->kernel->steps[op->step];
    bool is_exchanged = tiling_exchanges(e->tiling, op->step);
    int64_t sizes[MAX_RANK];
    for (int a = 0; a < e->kernel->nest.rank; a++)
        sizes[a] = spans_loop(e, op->buffer, a) ? tiling_block(e->tiling, e->kernel, a)
                                                : e->tiling->sizes[a];
    emit_copy(e,
              &(Copy){is_exchanged ? &e->halo.window : &step->access,
                      is_exchanged ? e->tensors->halo : e->tensors->of_values[step->access.tensor],
                      op->buffer, step->dtype, kernel_tile_shape(&step->access, sizes),
                      tiling_emitted_shape(e, op->buffer)});
}

void tiling_emit_exchange(TilingEmitter *e)
{
    Shape part = halo_own_shape(&e->halo, e->tiling->blocks);
    Copy copy = {&e->halo.own,
                 e->tensors->of_values[e->halo.own.tensor],
                 e->plan.buffer_count,
                 e->kernel->steps[e->halo.step].dtype,
                 part,
                 part,
                 e->halo.taps};
    tiling_emit_fresh(e, copy.buffer);
    emit_copy(e, &copy);
    copy.access = &e->halo.offered;
    copy.tensor = e->tensors->halo;
    copy.stores = true;
    emit_copy(e, &copy);
    tile_emit(&e->b, &(TileStatement){TILE_EXCHANGE});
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

static void start_nest(TilingEmitter *e, Nest *nest, TileOp op, uint32_t axes)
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

static TileRef *add_tensor(TilingEmitter *e, Nest *nest, int tensor, const KernelAccess *access)
{
    int64_t strides[MAX_RANK];
    for (int d = 0; d < access->rank; d++)
        strides[d] = access->dims[d].stride;
    return add_ref(nest, (TileRef){REF_TENSOR, tensor, .offset = tensor_offset(e, access)}, access,
                   strides);
}

static void add_buffer(TilingEmitter *e, Nest *nest, int buffer)
{
    if (e->plan.buffers[buffer].is_in_place) {
        add_tensor(e, nest, e->tensors->destination, &e->kernel->store);
        return;
    }
    Shape shape = tiling_emitted_shape(e, buffer);
    int64_t strides[MAX_RANK];
    shape_strides(&shape, strides);
    if (!is_in_registers(e, buffer)) {
        const KernelAccess *access = &e->kernel->steps[e->plan.buffers[buffer].step].access;
        TileRef *ref = add_ref(nest, (TileRef){REF_BUFFER, buffer}, access, strides);
        for (int d = 0; d < access->rank; d++) {
            for (uint32_t axes = access->dims[d].axes; axes; axes &= axes - 1) {
                int a = __builtin_ctz(axes);
                int64_t stride = strides[d] * access->factors[a];
                ref->offset = add_variable(
                    e, ref->offset, spans_loop(e, buffer, a) ? e->loops[a] : 0, false, stride);
                ref->offset = add_variable(e, ref->offset, piece_loop(e, a), false, stride);
            }
        }
        return;
    }
    int64_t *out = nest->strides[nest->ref_count];
    for (int d = 0; d < shape.rank; d++)
        out[d] = shape.dims[d] > 1 ? strides[d] : 0;
    nest->refs[nest->ref_count++] = (TileRef){REF_BUFFER, buffer, .strides = {shape.rank, out}};
}

static void add_input(TilingEmitter *e, Nest *nest, const PlanOp *op, int index)
{
    const KernelStep *input = &e->kernel->steps[e->kernel->steps[op->step].inputs[index]];
    if (op->inputs[index] != PLAN_NO_BUFFER)
        add_buffer(e, nest, op->inputs[index]);
    else if (input->kind == STEP_LOAD)
        add_tensor(e, nest, e->tensors->of_values[input->access.tensor], &input->access);
    else
        nest->refs[nest->ref_count++] = (TileRef){REF_IMMEDIATE, .immediate = input->immediate};
}

static void add_inputs(TilingEmitter *e, Nest *nest, const PlanOp *op)
{
    const KernelStep *step = &e->kernel->steps[op->step];
    bool multiplies = step->kind == STEP_CONTRACT;
    bool swapped = multiplies && e->tiling->mapping == MAP_MATRIX_SWAPPED;
    for (int i = 0; i < (multiplies ? 2 : op->input_count); i++)
        add_input(e, nest, op, i ^ swapped);
    for (int side = 0; side < 2 && step->extras; side++) {
        for (FactorPart part = FACTOR_SCALE; part < FACTOR_PARTS; part++) {
            int input = factors_input(step->extras, side ^ swapped, part);
            if (input < 0)
                continue;
            nest->statement.extras |= factors_extra(side, part);
            add_input(e, nest, op, input);
        }
    }
}

/* Zero on a sweep's first turn only. */
static TileExpr sweep_progress(TilingEmitter *e)
{
    TileExpr progress = {0};
    for (int a = 0; a < e->kernel->nest.rank; a++)
        progress = add_variable(e, progress, e->loops[a], false, axes_have(e->kernel->reduced, a));
    return progress;
}

static void emit_computation(TilingEmitter *e, const PlanOp *op)
{
    static const TileOp statements[] = {
        [STEP_GATHER] = TILE_GATHER, [STEP_IOTA] = TILE_IOTA,         [STEP_MAP] = TILE_MAP,
        [STEP_REDUCE] = TILE_REDUCE, [STEP_CONTRACT] = TILE_MULTIPLY, [STEP_PICK] = TILE_PICK};
    const KernelStep *step = &e->kernel->steps[op->step];
    bool is_dot = step->kind == STEP_CONTRACT && e->tiling->mapping == MAP_VECTOR;
    Nest nest;
    start_nest(e, &nest, is_dot ? TILE_DOT : statements[step->kind],
               e->plan.buffers[op->buffer].axes | kernel_folded_axes(e->kernel, step));
    nest.statement.scalar_op = step->op;
    nest.statement.watch = step->watch;
    add_buffer(e, &nest, op->buffer);
    TileExpr second, third[MAX_RANK];
    TileList *lists = nest.statement.lists;
    if (step->kind == STEP_GATHER) {
        add_tensor(e, &nest, e->tensors->of_values[step->access.tensor], &step->access);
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
        second = kernel_step_accumulates(e->kernel, step)
                     ? sweep_progress(e)
                     : tile_number(step->kind == STEP_CONTRACT &&
                                   op->input_count > factors_input_count(step->extras));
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
static void emit_register_load(TilingEmitter *e, const PlanOp *op)
{
    const KernelAccess *access = &e->kernel->steps[op->step].access;
    Nest nest;
    start_nest(e, &nest, op->is_fetch ? TILE_MAP : TILE_LOAD, e->plan.buffers[op->buffer].axes);
    nest.statement.scalar_op = SCALAR_COPY;
    add_buffer(e, &nest, op->buffer);
    if (op->is_fetch)
        add_inputs(e, &nest, op);
    else
        add_tensor(e, &nest, e->tensors->of_values[access->tensor], access);
    tile_emit(&e->b, &nest.statement);
}

void tiling_emit_op(TilingEmitter *e, const PlanOp *op)
{
    if (e->kernel->steps[op->step].kind != STEP_LOAD)
        emit_computation(e, op);
    else
        (is_in_registers(e, op->buffer) ? emit_register_load : emit_load)(e, op);
}

void tiling_emit_combine(TilingEmitter *e, const PlanOp *op, int axis)
{
    const KernelStep *step = &e->kernel->steps[op->step];
    TileExpr loop = tile_number(e->core_loops[axis] - 1);
    Nest nest;
    start_nest(e, &nest, TILE_COMBINE, step->axes);
    nest.statement.scalar_op = step->kind == STEP_CONTRACT ? SCALAR_ADD : step->op;
    nest.statement.lists[1] = (TileList){1, &loop};
    nest.statement.watch = step->watch;
    add_buffer(e, &nest, op->buffer);
    tile_emit(&e->b, &nest.statement);
}

void tiling_emit_store(TilingEmitter *e, int buffer)
{
    Nest nest;
    start_nest(e, &nest, TILE_STORE, kernel_access_axes(&e->kernel->store));
    add_tensor(e, &nest, e->tensors->destination, &e->kernel->store);
    add_buffer(e, &nest, buffer);
    tile_emit(&e->b, &nest.statement);
}

/* Along an axis that the new part fills, each core takes just its own block of it. */
static void emit_part(TilingEmitter *e)
{
    const Kernel *kernel = e->kernel;
    KernelAccess access = kernel->steps->access;
    TileExpr starts[MAX_RANK], counts[MAX_RANK], offset = {0};
    Nest nest = {.rank = kernel->nest.rank};
    for (int a = 0; a < nest.rank; a++) {
        Reach start = kernel->keep.starts[a], count = kernel->keep.counts[a];
        bool fills = kernel_keeps_all(kernel, a);
        nest.axes[a] = a;
        nest.sizes[a] = tiling_current_size(e, a);
        starts[a] = add_index(e, tiling_reach(start), a, -!fills);
        counts[a] = fills ? nest.sizes[a] : tiling_reach(count);
        offset = add_index(e, offset, a, fills * access.dims[a].stride);
    }
    add_buffer(e, &nest, 0);
    add_tensor(e, &nest, e->tensors->of_values[access.tensor], &access)->offset = offset;
    tile_emit(&e->b,
              &(TileStatement){
                  TILE_LOAD_PART, .refs = nest.refs,
                  .lists = {{nest.rank, nest.sizes}, {nest.rank, starts}, {nest.rank, counts}}});
}

void tiling_emit_keeping(TilingEmitter *e)
{
    Nest nest;
    start_nest(e, &nest, TILE_LOAD, e->kernel->steps->axes);
    add_buffer(e, &nest, 0);
    add_tensor(e, &nest, e->tensors->of_values[e->kernel->keep.old], &e->kernel->store);
    tile_emit(&e->b, &nest.statement);
    emit_part(e);
    tiling_emit_store(e, 0);
}
