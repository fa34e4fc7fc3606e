/* Statements in a kernel that is spread over lanes. Elements past a ragged edge are computed like
 * any other, but never loaded, stored or added in. */
#include "compiler/simt/walk.h"

void simt_start_lanes(Lowering *l)
{
    const Spread *spread = l->spread;
    uint32_t all = spread_thread_bits(spread, ~0u);
    if (all) {
        l->thread = simt_allocate(l, DTYPE_I32, 1);
        SIMT_EMIT(l, SIMT_THREAD_ID, l->thread);
    }
    for (int d = 0; d < spread->shape.rank; d++) {
        uint32_t bits = spread_thread_bits(spread, 1u << d);
        IsaOperand *place = &l->places[d];
        *place = bits ? l->thread : simt_integer(DTYPE_I32, 0);
        if (!bits || (bits == all && spread->runs[d] == 1))
            continue;
        IsaOperand own = simt_allocate(l, DTYPE_I32, 1);
        int shift = __builtin_ctzll((uint64_t)spread->runs[d]) - __builtin_ctz(bits);
        if (bits != all && (bits <= all / 2 || spread->runs[d] > 1))
            *place = simt_apply(l, SCALAR_AND, own, *place, bits);
        if (shift)
            *place =
                simt_apply(l, shift > 0 ? SCALAR_SHL : SCALAR_SHR, own, *place, abs_i64(shift));
    }
}

static void lower_move(Lowering *l, Walk *walk, int opcode, const TileRef *registers,
                       const TileRef *memory)
{
    Values values = walk_values_of(l, registers);
    Address address = walk_address(walk, l, memory, 0);
    if (opcode == SIMT_STORE)
        walk_without_repeats(walk, l);
    Walk whole;
    bool branches = walk_branch_on_edge(walk, l, &whole);
    walk_move(walk, l, opcode, &values, &address);
    if (branches) {
        simt_emit_plain(l, SIMT_ELSE);
        walk_move(&whole, l, opcode, &values, &address);
        simt_emit_plain(l, SIMT_END);
    }
}

static void lower_map(Lowering *l, Walk *walk, const TileStatement *statement)
{
    Values operands[TILE_MAX_REFS];
    for (int i = 0; i < tile_ref_count(statement); i++)
        operands[i] = walk_values_of(l, &statement->refs[i]);
    walk->bounded = 0;
    walk_compute(walk, l, SIMT_MAP + (int)statement->scalar_op, operands,
                 tile_ref_count(statement));
}

static bool read_numbers(Lowering *l, const TileList *list, int64_t *numbers)
{
    for (int i = 0; i < list->count; i++) {
        numbers[i] = list->items[i].constant;
        if (list->items[i].count)
            return simt_refuse(l, "the steps and the limit of an iota or a gather are numbers");
    }
    return true;
}

static void lower_iota(Lowering *l, const Walk *walk, const TileStatement *statement)
{
    int64_t steps[MAX_RANK], element[MAX_RANK] = {0};
    if (!read_numbers(l, &statement->lists[2], steps))
        return;
    Values result = walk_values_of(l, &statement->refs[0]);
    IsaOperand start = {emitter_list(&l->e, statement, 1).value, .dtype = DTYPE_I64};
    IsaOperand places = walk_sum_places(walk, l, DTYPE_I64, steps, 1);
    IsaOperand first = simt_allocate(l, DTYPE_I64, 1), wide = simt_allocate(l, DTYPE_I64, 1);
    SIMT_EMIT(l, SIMT_MAP + SCALAR_ADD, first, places, start);
    do {
        IsaOperand value = walk_value(&result, walk, element, 1);
        SIMT_EMIT(l, SIMT_MAP + SCALAR_ADD, value.dtype == DTYPE_I64 ? value : wide, first,
                  simt_integer(DTYPE_I64, walk_sum_offsets(walk, l, element, steps)));
        if (value.dtype != DTYPE_I64)
            SIMT_EMIT(l, SIMT_MAP + SCALAR_CAST, value, wide);
    } while (shape_next(&walk->counts, walk->counts.rank, element));
}

typedef struct {
    int64_t step_bytes, limit;
    IsaOperand place;         /* the thread's offset but for the index */
    IsaOperand offset, spare; /* registers of the same type */
} Gather;

/* Checks an index, counts a negative one back from the limit, and makes it the thread's offset. */
static void follow_index(Lowering *l, const Gather *g, IsaOperand index, IsaLanes guard)
{
    DType dtype = g->offset.dtype;
    IsaOperand at = index, is_negative = simt_predicate(WALK_FREE_PREDICATE);
    if (index.dtype != dtype) {
        at = g->offset;
        SIMT_EMIT(l, SIMT_MAP + SCALAR_CAST, at, index);
    }
    IsaOperand widest = dtype == DTYPE_I64 ? at : index;
    SIMT_GUARDED(l, guard, SIMT_CHECK, widest, simt_integer(widest.dtype, -g->limit),
                 simt_integer(widest.dtype, g->limit));
    SIMT_EMIT(l, SIMT_MAP + SCALAR_LT, is_negative, at, simt_integer(dtype, 0));
    SIMT_EMIT(l, SIMT_MAP + SCALAR_ADD, g->spare, at, simt_integer(dtype, g->limit));
    SIMT_EMIT(l, SIMT_MAP + SCALAR_SELECT, g->offset, is_negative, g->spare, at);
    SIMT_EMIT(l, SIMT_MAD, g->offset, g->offset, simt_integer(dtype, g->step_bytes), g->place);
}

/* Of the elements that share an index, the first is within the edges if any is. */
static void lower_gather(Lowering *l, Walk *walk, const TileStatement *statement)
{
    int64_t step = 0, limit = 0;
    if (!read_numbers(l, &statement->lists[1], &step) ||
        !read_numbers(l, &statement->lists[2], &limit))
        return;
    Values result = walk_values_of(l, &statement->refs[0]);
    Values indices = walk_values_of(l, &statement->refs[2]);
    int64_t step_bytes = step * dtype_size(result.operand.dtype);
    bool is_far = limit > INT32_MAX / max_i64(abs_i64(step_bytes), 1);
    Address address = walk_address(walk, l, &statement->refs[1],
                                   is_far ? INT64_MAX : limit * abs_i64(step_bytes));
    Gather gather = {step_bytes, limit, address.lanes};
    address.lanes = gather.offset = simt_allocate(l, gather.place.dtype, 1);
    gather.spare = simt_allocate(l, gather.place.dtype, 1);
    address.alignment = gcd_i64(address.alignment, step);

    int dim, followed = -1;
    int64_t width = walk_width(walk, l, &result, &address, &dim), element[MAX_RANK] = {0};
    width = width > 1 && indices.steps[dim] ? 1 : width;
    do {
        if (width > 1 && element[dim] % width)
            continue;
        IsaLanes guard = walk_guard(walk, l, element);
        IsaOperand index = walk_value(&indices, walk, element, 1);
        if (index.lanes.first != followed)
            follow_index(l, &gather, index, guard);
        followed = index.lanes.first;
        SIMT_GUARDED(l, guard, SIMT_LOAD, walk_value(&result, walk, element, width),
                     walk_address_of(walk, l, &address, element));
    } while (shape_next(&walk->counts, walk->counts.rank, element));
}

void simt_lower_on_lanes(Lowering *l, const TileStatement *statement)
{
    Walk walk;
    const TileRef *refs = statement->refs;
    if (!walk_start(&walk, l, statement))
        return;
    bool is_sum =
        statement->op == TILE_REDUCE || statement->op == TILE_DOT || statement->op == TILE_MULTIPLY;
    if (statement->op != TILE_STORE && !is_sum && walk_ref_dims(refs) != walk.dims) {
        simt_refuse(l, "a result has every dimension of its statement");
        return;
    }
    switch (simt_effect_of(l, statement)) {
    case TILE_LOAD: lower_move(l, &walk, SIMT_LOAD, &refs[0], &refs[1]); break;
    case TILE_STORE: lower_move(l, &walk, SIMT_STORE, &refs[1], &refs[0]); break;
    case TILE_GATHER: lower_gather(l, &walk, statement); break;
    case TILE_IOTA: lower_iota(l, &walk, statement); break;
    case TILE_MAP: lower_map(l, &walk, statement); break;
    case TILE_REDUCE: simt_lower_reduce(l, &walk, statement); break;
    case TILE_DOT: simt_lower_dot(l, &walk, statement); break;
    case TILE_MULTIPLY: simt_lower_in_columns(l, &walk, statement); break;
    default: simt_refuse(l, "a padded load goes to shared memory");
    }
}
