/* Reductions and products on the lanes.
 *
 * In a reduction each thread folds its own elements, through all turns. The lanes of a warp then
 * swap their parts in a butterfly of shuffles, and warps meet in shared memory. Every thread ends
 * with the whole result. In a product each thread walks all of K for its own results. */
#include "compiler/simt/walk.h"
#include "passes/simt/needs.h"

/* The outermost loop of an `accumulate` that is zero in the first turn and only then, or the depth
 * if it is always zero. */
static int first_loop_of(Lowering *l, const TileExpr *accumulate)
{
    int first = l->e.depth;
    bool suits = accumulate->constant == 0;
    for (const TileTerm *term = accumulate->terms; term < accumulate->terms + accumulate->count;
         term++) {
        suits &= !term->is_count && term->factor > 0 && term->loop >= l->grid_depth;
        first = (int)min_i64(first, term->loop);
    }
    if (!suits)
        simt_refuse(l, "accumulate is 0, or a sum of the indices of a block's own loops");
    return first;
}

/* Returns first_loop_of. */
static int start_sum(Lowering *l, const TileStatement *statement, ScalarOp op, IsaOperand result)
{
    int first = first_loop_of(l, statement->lists[1].items);
    if (first < l->e.depth)
        EMIT(&l->e, SIMT_IF_LT, emitter_list(&l->e, statement, 1).value, emitter_number(1));
    TileRef identity = {REF_IMMEDIATE, .immediate = scalar_identity(op, result.dtype)};
    SIMT_EMIT(l, SIMT_MAP + SCALAR_COPY, result, emitter_ref(&l->e, &identity));
    if (first < l->e.depth)
        simt_emit_plain(l, SIMT_END);
    return first;
}

/* A thread's one result would be a chain in which each step waits for the last. So a long run of
 * values is folded into several, and only then those into it. */
static void fold_own(Lowering *l, Walk *walk, int opcode, const Values *operands)
{
    enum { WAYS = SIMT_SHUFFLED_VALUES };
    IsaOperand result = operands[0].operand, values = operands[2].operand;
    int64_t count = shape_elements(&walk->counts);
    if (walk->bounded || isa_value_count(&result) > 1 || count < 4 * (int64_t)WAYS ||
        !values.lanes.count || isa_value_count(&values) != count) {
        walk_compute(walk, l, opcode, operands, 3);
        return;
    }
    int first_free = l->next_lane_register;
    IsaOperand parts = simt_allocate(l, result.dtype, WAYS);
    for (int64_t first = WAYS; first < count; first += WAYS) {
        int64_t ways = min_i64(WAYS, count - first);
        SIMT_EMIT(l, opcode, simt_slice(parts, 0, ways),
                  simt_slice(first > WAYS ? parts : values, 0, ways),
                  simt_slice(values, first, ways));
    }
    for (int way = 0; way < WAYS; way++)
        SIMT_EMIT(l, opcode, result, result, simt_slice(parts, way, 1));
    l->next_lane_register = first_free;
}

void simt_lower_reduce(Lowering *l, Walk *walk, const TileStatement *statement)
{
    Values result = walk_values_of(l, &statement->refs[0]);
    Values operands[] = {result, result, walk_values_of(l, &statement->refs[1])};
    BufferState *buffer = &l->buffers[statement->refs[0].index];
    if (error_failed(l->e.error))
        return;
    buffer->open_loop = start_sum(l, statement, statement->scalar_op, result.operand);
    /* A row beyond the edge spoils only its own result, which must then stay out of memory. */
    if (spread_thread_bits(l->spread, walk->dims & ~result.dims) < l->warp)
        walk->bounded &= ~result.dims;
    Walk whole;
    bool branches = walk_branch_on_edge(walk, l, &whole);
    fold_own(l, walk, SIMT_MAP + (int)statement->scalar_op, operands);
    if (branches) {
        simt_emit_plain(l, SIMT_ELSE);
        fold_own(l, &whole, SIMT_MAP + (int)statement->scalar_op, operands);
        simt_emit_plain(l, SIMT_END);
    }
    buffer->reduction = statement;
    buffer->reduced_dims = walk->dims & ~result.dims;
    l->idle_rows_fold |= walk->bounded & result.dims ? buffer->reduced_dims : 0;
}

static void fold_lanes(Lowering *l, int opcode, IsaOperand parts, IsaOperand spare, uint32_t bits)
{
    int64_t values = isa_value_count(&parts);
    for (; bits; bits &= bits - 1) {
        for (int64_t first = 0; first < values; first += SIMT_SHUFFLED_VALUES) {
            int64_t count = min_i64(SIMT_SHUFFLED_VALUES, values - first);
            IsaOperand own = simt_slice(parts, first, count), other = simt_slice(spare, 0, count);
            SIMT_EMIT(l, SIMT_SHUFFLE_XOR, other, own, simt_integer(DTYPE_I32, bits & -bits));
            SIMT_EMIT(l, opcode, own, own, other);
        }
    }
}

/* The area has a row for each value, with a place for each thread. */
static IsaOperand exchange_at(const Lowering *l, IsaOperand lanes, DType dtype, int64_t value,
                              int64_t thread)
{
    int64_t index = value * spread_threads(l->spread, l->warp) + thread;
    return (IsaOperand){emitter_number(l->shared_bytes + index * dtype_size(dtype)),
                        SPACE_SCRATCHPAD, .lanes = lanes.lanes};
}

/* Every thread reads the parts of all the warps in its row, in the same order. */
static void fold_warps(Lowering *l, int opcode, IsaOperand parts, IsaOperand spare, uint32_t bits)
{
    IsaOperand place = simt_allocate(l, DTYPE_I32, 1), held[SIMT_SHUFFLED_VALUES];
    int64_t values = isa_value_count(&parts), size = dtype_size(parts.dtype);
    simt_apply(l, SCALAR_MUL, place, l->thread, size);
    for (int64_t v = 0; v < values; v++)
        SIMT_EMIT(l, SIMT_STORE, exchange_at(l, place, parts.dtype, v, 0), simt_slice(parts, v, 1));
    simt_barrier(l);
    simt_apply(l, SCALAR_AND, place, place, ~(bits * size));
    for (int64_t v = 0; v < values; v++)
        SIMT_EMIT(l, SIMT_LOAD, simt_slice(parts, v, 1), exchange_at(l, place, parts.dtype, v, 0));
    int count = 0;
    for (uint32_t other = bits & -bits; other; other = (other - bits) & bits) {
        for (int64_t v = 0; v < values; v++) {
            SIMT_EMIT(l, SIMT_LOAD, simt_slice(spare, count, 1),
                      exchange_at(l, place, parts.dtype, v, other));
            held[count++] = simt_slice(parts, v, 1);
            if (count < SIMT_SHUFFLED_VALUES && (other != bits || v + 1 < values))
                continue;
            for (int i = 0; i < count; i++)
                SIMT_EMIT(l, opcode, held[i], held[i], simt_slice(spare, i, 1));
            count = 0;
        }
    }
    if (l->e.depth > l->grid_depth) /* the next turn writes the area again */
        simt_barrier(l);
}

static void finish_reduction(Lowering *l, BufferState *buffer)
{
    int first_free = l->next_lane_register, opcode = SIMT_MAP + (int)buffer->reduction->scalar_op;
    int start = l->e.program->code.count;
    IsaOperand parts = buffer->registers;
    uint32_t bits = spread_thread_bits(l->spread, buffer->reduced_dims);
    uint32_t lane_bits = bits & (uint32_t)(l->warp - 1);
    IsaOperand spare = simt_allocate(l, parts.dtype, bits ? SIMT_SHUFFLED_VALUES : 0);
    fold_lanes(l, opcode, parts, spare, lane_bits);
    if (bits != lane_bits)
        fold_warps(l, opcode, parts, spare, bits & ~lane_bits);
    l->shared_bytes += simt_exchange_bytes(l->spread, buffer->reduced_dims, isa_value_count(&parts),
                                           parts.dtype, l->warp);
    l->next_lane_register = first_free;
    emitter_watch(&l->e, start, buffer->reduction->watch);
    buffer->reduction = NULL;
}

void simt_finish_reductions(Lowering *l)
{
    for (int i = 0; i < l->e.kernel->buffers.count && !error_failed(l->e.error); i++) {
        if (l->buffers[i].reduction && l->buffers[i].open_loop >= l->e.depth)
            finish_reduction(l, &l->buffers[i]);
    }
}

typedef struct {
    Walk results, walks[2];
    Values values[4]; /* as fma takes them */
    Address addresses[2];
} Dot;

/* Small windows are unrolled, so that their offsets are numbers. */
static bool unrolls(const Dot *dot, uint32_t depth_dims)
{
    enum { MOST_STEPS = 32, MOST_OPERATIONS = 1024 };
    int64_t steps = 1;
    for (; depth_dims && steps <= MOST_STEPS; depth_dims &= depth_dims - 1) {
        IsaValue size = dot->results.extents[__builtin_ctz(depth_dims)].size;
        steps *= size.is_register ? MOST_STEPS + 1 : size.number;
    }
    return steps <= MOST_STEPS && steps * shape_elements(&dot->results.counts) <= MOST_OPERATIONS;
}

static void walk_depth(Lowering *l, Dot *dot, uint32_t depth_dims)
{
    if (!depth_dims) {
        for (int i = 0; i < 2; i++)
            walk_move(&dot->walks[i], l, SIMT_LOAD, &dot->values[1 + i], &dot->addresses[i]);
        walk_compute(&dot->results, l, SIMT_FMA, dot->values, COUNT_OF(dot->values));
        return;
    }
    int dim = __builtin_ctz(depth_dims);
    IsaValue size = dot->results.extents[dim].size, k = {0};
    bool is_loop = !unrolls(dot, depth_dims);
    if (is_loop) {
        k = emitter_register(&l->e);
        EMIT(&l->e, SIMT_FOR, k, emitter_number(0), size, emitter_number(1));
    }
    const Address starts[] = {dot->addresses[0], dot->addresses[1]};
    for (int64_t turn = 0; turn < (is_loop ? 1 : size.number); turn++) {
        for (int i = 0; i < 2; i++) {
            Address *address = &dot->addresses[i];
            int64_t step = starts[i].strides[dim] * dtype_size(starts[i].dtype);
            *address = starts[i];
            address->alignment = gcd_i64(address->alignment, address->strides[dim]);
            address->offset += turn * step;
            if (!is_loop)
                continue;
            dot->walks[i].has_guard = false;
            address->base = emitter_register(&l->e);
            EMIT(&l->e, SIMT_U_MUL_ADD, address->base, k, emitter_number(step), starts[i].base);
        }
        walk_depth(l, dot, depth_dims & (depth_dims - 1));
    }
    if (is_loop)
        simt_emit_plain(l, SIMT_END);
}

void simt_lower_dot(Lowering *l, const Walk *walk, const TileStatement *statement)
{
    Values result = walk_values_of(l, &statement->refs[0]);
    Dot dot = {walk_part(walk, result.dims), .values = {[0] = result, [3] = result}};
    dot.results.bounded = 0;
    uint32_t depth_dims = walk->dims & ~result.dims;
    if (statement->extras) {
        simt_refuse(l, "only a multiply takes extras");
        return;
    }
    for (int i = 0; i < 2; i++) {
        const TileRef *ref = &statement->refs[1 + i];
        if (!simt_lies_in(l, ref, TILE_SCRATCHPAD) || spread_thread_bits(l->spread, depth_dims)) {
            simt_refuse(l, "a dot reads shared memory, and each thread walks all of its depth");
            return;
        }
        Walk *own = &dot.walks[i];
        *own = walk_part(walk, result.dims & walk_ref_dims(ref));
        own->predicate = i;
        dot.addresses[i] = walk_address(own, l, ref, 0);
        IsaOperand registers =
            simt_allocate(l, dot.addresses[i].dtype, shape_elements(&own->counts));
        dot.values[1 + i] = walk_values(l, registers, own->dims);
    }
    const TileExpr *accumulate = statement->lists[1].items;
    if (!tile_is_number(accumulate) || !accumulate->constant)
        start_sum(l, statement, SCALAR_ADD, result.operand);
    walk_depth(l, &dot, depth_dims);
    simt_count_padding(l, walk, depth_dims);
}
