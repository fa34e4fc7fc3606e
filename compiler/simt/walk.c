#include "compiler/simt/walk.h"

enum { CONDITION_PREDICATE = 2 };

/* Far more than the tile search allows, but it keeps the code for any tile IR small. */
enum { MOST_ELEMENTS = 1 << 16 };

static bool has(uint32_t dims, int dim)
{
    return dims >> dim & 1;
}

/* What divides the size of every tile of an open loop. */
static int64_t count_multiple(const Lowering *l, int loop)
{
    const TileExpr *end = l->ends[loop];
    int64_t step = l->e.loops[loop].step,
            multiple = gcd_i64(gcd_i64(end->constant, end->turn.factor), step);
    for (const TileTerm *term = end->terms; term < end->terms + end->count; term++) {
        int64_t unit = term->is_count ? count_multiple(l, term->loop) : l->e.loops[term->loop].step;
        int64_t common = gcd_i64(multiple, term->factor);
        multiple = common * gcd_i64(multiple / common, unit);
    }
    return multiple;
}

static bool find_extent(Lowering *l, const TileExpr *size, int64_t whole, Extent *extent)
{
    *extent = (Extent){emitter_number(size->constant), size->constant, size->constant, -1};
    if (size->turn.factor && !size->count) {
        *extent = (Extent){emitter_value(&l->e, size, 1, emitter_number(0)), 0, 1, -1, size};
        return true;
    }
    if (!size->count)
        return size->constant == 1 || size->constant == whole;
    const TileTerm *term = size->terms;
    const EmitterLoop *loop = &l->e.loops[term->loop];
    int64_t multiple = count_multiple(l, term->loop);
    *extent = (Extent){loop->count,
                       loop->end.is_register ? multiple : (loop->end.number - 1) % loop->step + 1,
                       multiple, term->loop};
    return size->count == 1 && !size->constant && !size->turn.factor && term->is_count &&
           term->factor == 1 && loop->step == whole;
}

bool walk_start(Walk *walk, Lowering *l, const TileStatement *statement)
{
    const Spread *spread = l->spread;
    *walk = (Walk){.counts = {spread->shape.rank}};
    bool suits = statement->lists[0].count == spread->shape.rank;
    for (int d = 0; d < spread->shape.rank && suits; d++) {
        Extent *extent = &walk->extents[d];
        suits = find_extent(l, &statement->lists[0].items[d], spread->shape.dims[d], extent);
        bool is_walked = extent->size.is_register || extent->size.number > 1;
        walk->dims |= (uint32_t)is_walked << d;
        if (spread->kind == SPREAD_FRAGMENTS)
            continue;
        walk->counts.dims[d] = !is_walked                ? 1
                               : spread->threads[d] == 1 ? spread->shape.dims[d]
                                                         : spread_values_along(spread, d);
        if (is_walked && walk->counts.dims[d] * spread->threads[d] > extent->least)
            walk->bounded |= 1u << d;
    }
    for (int i = 0; i < tile_ref_count(statement) && suits; i++) {
        const TileRef *ref = &statement->refs[i];
        suits = !simt_lies_in(l, ref, TILE_REGISTERS) || !(walk_ref_dims(ref) & ~walk->dims);
    }
    if (suits && statement->op != TILE_DOT && statement->op != TILE_MULTIPLY &&
        shape_elements(&walk->counts) > MOST_ELEMENTS)
        return simt_refuse(l, "a thread has too many elements of one statement");
    return suits || simt_refuse(l, "a statement covers whole tiles of the kernel's spread");
}

bool walk_branch_on_edge(const Walk *walk, Lowering *l, Walk *whole)
{
    enum { WORTH_A_BRANCH = 16 };
    for (int d = 0; d < walk->counts.rank; d++) {
        int64_t count = walk->counts.dims[d];
        if (!has(walk->bounded, d) || l->spread->threads[d] > 1 || count < WORTH_A_BRANCH)
            continue;
        *whole = *walk;
        whole->bounded &= ~(1u << d);
        whole->extents[d] = (Extent){emitter_number(count), count, count, -1};
        EMIT(&l->e, SIMT_IF_LT, walk->extents[d].size, emitter_number(count));
        return true;
    }
    return false;
}

Walk walk_part(const Walk *walk, uint32_t dims)
{
    Walk part = *walk;
    part.dims &= dims;
    part.bounded &= dims;
    part.has_guard = false;
    for (int d = 0; d < part.counts.rank; d++)
        part.counts.dims[d] = has(dims, d) ? part.counts.dims[d] : 1;
    return part;
}

void walk_without_repeats(Walk *walk, const Lowering *l)
{
    for (int d = 0; d < walk->counts.rank; d++)
        walk->bounded |= (uint32_t)(!has(walk->dims, d) && l->spread->threads[d] > 1) << d;
}

/* result = the thread's place + offset < size */
static void test_edge(Lowering *l, IsaOperand result, int dim, int64_t offset, IsaValue size)
{
    IsaOperand room = simt_integer(DTYPE_I32, size.number - offset);
    int first_free = l->e.next_register;
    if (size.is_register) {
        room.value = offset ? emitter_register(&l->e) : size;
        if (offset)
            EMIT(&l->e, SIMT_U_SUB, room.value, size, emitter_number(offset));
    }
    SIMT_EMIT(l, SIMT_MAP + SCALAR_LT, result, l->places[dim], room);
    l->e.next_register = first_free;
}

IsaLanes walk_guard(Walk *walk, Lowering *l, const int64_t *element)
{
    const Spread *spread = l->spread;
    int64_t offsets[MAX_RANK];
    bool is_known = walk->has_guard, is_needed = false;
    for (int d = 0; d < walk->counts.rank; d++) {
        int64_t offset = spread_offset(spread, d, element[d]);
        int64_t furthest = offset + (spread->threads[d] - 1) * spread->runs[d];
        /* Elements that are inside or outside together share one test. */
        offsets[d] = has(walk->bounded, d) && furthest >= walk->extents[d].least
                         ? offset - offset % gcd_i64(spread->runs[d], walk->extents[d].multiple)
                         : -1;
        is_needed |= offsets[d] >= 0;
        is_known &= offsets[d] == walk->guarded[d];
    }
    if (!is_needed)
        return SIMT_UNGUARDED;
    IsaOperand guard = simt_predicate(walk->predicate), next = simt_predicate(CONDITION_PREDICATE);
    for (int d = 0, count = 0; d < walk->counts.rank && !is_known; d++) {
        walk->guarded[d] = offsets[d];
        if (offsets[d] < 0)
            continue;
        test_edge(l, count ? next : guard, d, offsets[d], walk->extents[d].size);
        if (count++)
            SIMT_EMIT(l, SIMT_MAP + SCALAR_AND, guard, guard, next);
    }
    walk->has_guard = true;
    return guard.lanes;
}

uint32_t walk_ref_dims(const TileRef *ref)
{
    uint32_t dims = 0;
    for (int d = 0; d < ref->strides.count; d++)
        dims |= (uint32_t)(ref->strides.items[d] != 0) << d;
    return dims;
}

Values walk_values(const Lowering *l, IsaOperand operand, uint32_t dims)
{
    Values values = {operand, dims};
    int64_t step = 1;
    for (int d = l->spread->shape.rank - 1; d >= 0 && l->spread->kind == SPREAD_LANES; d--) {
        values.steps[d] = has(dims, d) ? step : 0;
        step *= has(dims, d) ? spread_values_along(l->spread, d) : 1;
    }
    return values;
}

Values walk_values_of(Lowering *l, const TileRef *ref)
{
    if (ref->kind == REF_IMMEDIATE)
        return (Values){emitter_ref(&l->e, ref)};
    if (!simt_lies_in(l, ref, TILE_REGISTERS)) {
        simt_refuse(
            l, "only a copy or a product reads shared memory, and only a load or a copy writes it");
        return (Values){simt_integer(DTYPE_I32, 0)};
    }
    if (l->buffers[ref->index].reduction)
        simt_refuse(l, "a reduction's result cannot be used before its loops have ended");
    return walk_values(l, l->buffers[ref->index].registers, walk_ref_dims(ref));
}

IsaOperand walk_value(const Values *values, const Walk *walk, const int64_t *element, int64_t count)
{
    return simt_slice(values->operand, strided_offset(values->steps, walk->counts.rank, element),
                      count);
}

/* How many elements one instruction can take, from the last dimensions of `counts`, which it sets
 * to 1. `repeats` says which operands have one value for all of those. */
static int64_t take_range(const Walk *walk, const Values *operands, int count, Shape *counts,
                          bool *repeats)
{
    int64_t length = 1;
    for (int d = counts->rank - 1; d >= 0; d--) {
        if (counts->dims[d] == 1)
            continue;
        bool joins = !has(walk->bounded, d) && operands[0].steps[d] == length;
        for (int i = 1; i < count; i++) {
            repeats[i] = length == 1 ? operands[i].steps[d] == 0 : repeats[i];
            joins &= operands[i].steps[d] == (repeats[i] ? 0 : length);
        }
        if (!joins)
            break;
        length *= counts->dims[d];
        counts->dims[d] = 1;
    }
    return length;
}

void walk_compute(Walk *walk, Lowering *l, int opcode, const Values *operands, int count)
{
    Shape counts = walk->counts;
    bool repeats[TILE_MAX_REFS] = {0};
    int64_t length = take_range(walk, operands, count, &counts, repeats), element[MAX_RANK] = {0};
    do {
        IsaOperand ranges[TILE_MAX_REFS];
        for (int i = 0; i < count; i++)
            ranges[i] = walk_value(&operands[i], walk, element, repeats[i] ? 1 : length);
        simt_emit(l, walk_guard(walk, l, element), opcode, ranges, count);
    } while (shape_next(&counts, counts.rank, element));
}
