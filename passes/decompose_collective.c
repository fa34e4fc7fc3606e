/* Along one axis a tensor is a part for each rank. Addresses that depend on the rank stand only in
 * the exchanges, so the kernels are the same on every chip. Each sum is made on one chip, or on all
 * in the order of the ranks, so every chip ends with the same bits.
 *
 * All that follows happens in each row. If there are several, every value has them as a first
 * dimension, which counts and moves leave out. */
#include "passes/decompose_collective.h"

#include <stdlib.h>

#include "passes/rewrite.h"

typedef struct {
    IrBuilder *b;
    const CollectiveForm *form;
    const CollectivePlan *plan;
    int first;     /* the first dimension of a row */
    IrMove *moves; /* room for one for each rank */
} Lowering;

static int64_t count_of(const Lowering *l, IrValue x)
{
    return ir_elements(l->b, x) / l->form->rows;
}

/* That of a value whose rows have this shape. */
static Shape in_rows(const Lowering *l, Shape row)
{
    Shape shape = {l->first + row.rank, {l->form->rows}};
    memcpy(shape.dims + l->first, row.dims, (size_t)row.rank * sizeof *row.dims);
    return shape;
}

static IrValue exchange(const Lowering *l, IrValue x, Shape shape, ChipGroup group,
                        const int64_t pitches[2], int64_t move_count)
{
    return ir_exchange(l->b, x, shape, group, l->form->rows, pitches, l->moves, (int)move_count);
}

/* The chip's own part goes last, so that the links start first. */
static int64_t hop_of(int index, ChipGroup group)
{
    return (index + 1) % group.size;
}

/* Every rank's `x`, as the parts of `shape`. */
static IrValue gather(const Lowering *l, IrValue x, const PlanAxis *axis, Shape shape)
{
    int64_t count = count_of(l, x);
    int size = (int)axis->group.size;
    for (int i = 0; i < size; i++) {
        int64_t hop = hop_of(i, axis->group);
        l->moves[i] = (IrMove){0, hop, count, .to_shift = -hop};
    }
    if (axis->is_ring) { /* the chip's own part, and then by turns one from either side */
        l->moves[0] = (IrMove){.count = count};
        for (int i = 1; i < size; i++) {
            int64_t round = (i - 1) / 2, way = i % 2 ? 1 : -1;
            l->moves[i] = (IrMove){round, way, count, 0, -way * round, 0, -way * (round + 1)};
        }
    }
    return exchange(l, x, shape, axis->group, (int64_t[]){0, count}, size);
}

/* Part r of `shape` becomes `count` elements, from `start` on, of rank r's part for this chip. */
static IrValue deal(const Lowering *l, IrValue x, ChipGroup group, int64_t start, int64_t count,
                    Shape shape)
{
    for (int i = 0; i < group.size; i++) {
        int64_t hop = hop_of(i, group);
        l->moves[i] = (IrMove){0, hop, count, start, hop, 0, -hop};
    }
    return exchange(l, x, shape, group, (int64_t[]){count_of(l, x) / group.size, count},
                    group.size);
}

/* What the chip `hop` places back has at `pitch` * (its rank + `shift`). */
static IrValue pass_on(const Lowering *l, IrValue x, ChipGroup group, int64_t hop, int64_t pitch,
                       int64_t shift, Shape shape)
{
    l->moves[0] = (IrMove){0, hop, shape_elements(&shape) / l->form->rows, .from_shift = shift};
    return exchange(l, x, shape, group, (int64_t[]){pitch, 0}, 1);
}

static IrValue flatten(const Lowering *l, IrValue x)
{
    return ir_reshape(l->b, x, in_rows(l, SHAPE(count_of(l, x))));
}

static IrValue part_of(const Lowering *l, IrValue parts, int64_t part)
{
    return flatten(l, ir_slice_axis(l->b, parts, l->first, part, 1, 1));
}

static IrValue add_widened(IrBuilder *b, IrValue sum, IrValue x)
{
    return ir_binary(b, IR_ADD, sum, ir_widen(b, x));
}

/* Narrow floats are rounded once. A few parts are added elementwise, which needs no reduction. */
static IrValue sum_parts(const Lowering *l, IrValue parts)
{
    enum { FEW_PARTS = 8 };
    IrBuilder *b = l->b;
    int64_t count = ir_dim(b, parts, l->first);
    IrValue sum = ir_widen(b, count > FEW_PARTS ? parts : part_of(l, parts, 0));
    if (count > FEW_PARTS)
        sum = flatten(l, ir_reduce(b, IR_ADD, sum, 1u << l->first));
    for (int64_t part = 1; part < count && count <= FEW_PARTS; part++)
        sum = add_widened(b, sum, part_of(l, parts, part));
    return ir_cast(b, sum, ir_dtype(b, parts));
}

/* The product's columns from `start` on, `count` of each rank's part. The copy ends the weights'
 * recipe, so that they are read in place and another entry can share them. */
static IrValue make_chunk(const Lowering *l, int64_t ranks, int64_t start, int64_t count)
{
    IrBuilder *b = l->b;
    const IrNode *product = l->form->product;
    Shape shape = ir_shape(b, product->inputs[1]);
    int64_t depth = shape.dims[shape.rank - 2], *columns = &shape.dims[shape.rank - 1];
    IrValue weights = ir_reshape(b, ir_unary(b, IR_COPY, product->inputs[1]),
                                 SHAPE(depth, ranks, *columns / ranks));
    *columns = ranks * count;
    weights = ir_reshape(b, ir_slice_axis(b, weights, 2, start, count, 1), shape);
    return rewrite_with_inputs(b, product, (IrValue[]){product->inputs[0], weights});
}

/* Each chunk sets out as soon as it is there, and is added up as it arrives. */
static IrValue scatter_directly(const Lowering *l, IrValue x, int index, DType dtype)
{
    ChipGroup group = l->plan->axes[index].group;
    int64_t count = count_of(l, x) / group.size;
    int64_t step = round_up(ceil_div(count, index ? 1 : l->plan->chunks), CHUNK_ELEMENTS);
    IrValue chunks[PLAN_MAX_CHUNKS] = {IR_NONE};
    int made = 0;
    for (int64_t start = 0; start < count; start += step) {
        int64_t length = min_i64(step, count - start);
        Shape shape = in_rows(l, SHAPE(group.size, length));
        chunks[made++] =
            !index && l->plan->is_fed
                ? deal(l, make_chunk(l, group.size, start, length), group, 0, length, shape)
                : deal(l, x, group, start, length, shape);
    }
    for (int i = 0; i < made; i++)
        chunks[i] = ir_cast(l->b, sum_parts(l, chunks[i]), dtype);
    return made > 1 ? ir_concat(l->b, chunks, made, l->first) : chunks[0];
}

/* Two partial sums close in on each part's owner, one from either side, and one is added to while
 * the other travels. `own` has the chip's parts, counted from its own rank. */
static IrValue scatter_round_ring(const Lowering *l, IrValue x, ChipGroup group)
{
    IrBuilder *b = l->b;
    int64_t count = count_of(l, x) / group.size, size = group.size;
    const int64_t ways[] = {1, -1}, lengths[] = {size / 2, (size - 1) / 2};
    Shape shape = in_rows(l, SHAPE(count));
    IrValue sums[2];
    for (int w = 0; w < 2; w++)
        sums[w] = pass_on(l, x, group, ways[w], count, ways[w] * lengths[w], shape);
    for (int i = 0; i < size; i++)
        l->moves[i] = (IrMove){0, 0, count, 0, i, i * count};
    IrValue own =
        exchange(l, x, in_rows(l, SHAPE(size, count)), group, (int64_t[]){count, 0}, size);
    for (int64_t step = 1; step < lengths[0]; step++) {
        for (int w = 0; w < 2 && step < lengths[w]; w++) {
            IrValue part = part_of(l, own, (ways[w] * (lengths[w] - step) + size) % size);
            sums[w] = pass_on(l, ir_binary(b, IR_ADD, sums[w], part), group, ways[w], 0, 0, shape);
        }
    }
    IrValue sum = add_widened(b, ir_widen(b, part_of(l, own, 0)), sums[0]);
    return ir_cast(b, add_widened(b, sum, sums[1]), ir_dtype(b, x));
}

/* The sums are then cast to `dtype`. */
static IrValue scatter(const Lowering *l, IrValue x, int index, DType dtype)
{
    const PlanAxis *axis = &l->plan->axes[index];
    return axis->is_ring ? ir_cast(l->b, scatter_round_ring(l, x, axis->group), dtype)
                         : scatter_directly(l, x, index, dtype);
}

/* From the axis at `index` outwards, in the type that is gathered. */
static IrValue all_reduce(const Lowering *l, IrValue x, int index, Shape shape)
{
    IrBuilder *b = l->b;
    if (index == l->plan->axis_count)
        return x;
    const PlanAxis *axis = &l->plan->axes[index];
    bool is_last = index == l->plan->axis_count - 1;
    int64_t count = count_of(l, x), size = axis->group.size, padded = round_up(count, size);
    if (l->plan->ends_in_one_shot && is_last) {
        x = sum_parts(l, gather(l, x, axis, in_rows(l, SHAPE(size, count))));
        return ir_reshape(b, index ? ir_cast(b, x, l->form->gathered) : x, shape);
    }
    if (padded > count)
        x = ir_pad_axis(b, flatten(l, x), l->first, 0, padded - count, (Scalar){ir_dtype(b, x)});
    x = scatter(l, x, index, is_last ? l->form->gathered : ir_dtype(b, x));
    x = all_reduce(l, x, index + 1, in_rows(l, SHAPE(padded / size)));
    x = gather(l, x, axis, padded > count ? in_rows(l, SHAPE(padded)) : shape);
    return padded > count ? ir_reshape(b, ir_slice_axis(b, x, l->first, 0, count, 1), shape) : x;
}

/* Ranks count with the nearest axis last, but the axes are gone through with it first. This turns
 * the one order of parts into the other. */
static IrValue reverse_axes(const Lowering *l, IrValue x, bool is_by_rank)
{
    int rank = l->plan->axis_count;
    Shape parts = {rank + 1};
    int64_t order[MAX_RANK] = {0};
    order[l->first + rank] = l->first + rank;
    parts.dims[rank] = count_of(l, x);
    for (int d = 0; d < rank; d++) {
        order[l->first + d] = l->first + rank - 1 - d;
        parts.dims[rank] /= parts.dims[d] = l->plan->axes[is_by_rank ? rank - 1 - d : d].group.size;
    }
    return rank > 1 ? ir_transpose(l->b, ir_reshape(l->b, x, in_rows(l, parts)), order) : x;
}

static IrValue reduce_scatter(const Lowering *l, IrValue x)
{
    x = reverse_axes(l, x, true);
    for (int i = 0; i < l->plan->axis_count; i++)
        x = scatter(l, x, i, ir_dtype(l->b, x));
    return x;
}

static IrValue all_gather(const Lowering *l, IrValue x, Shape shape)
{
    for (int i = l->plan->axis_count - 1; i >= 0; i--) {
        const PlanAxis *axis = &l->plan->axes[i];
        x = gather(l, x, axis, i ? in_rows(l, SHAPE(axis->group.size, count_of(l, x))) : shape);
    }
    return reverse_axes(l, x, false);
}

/* Each axis in turn is the first, and then moves behind the others. */
static IrValue all_to_all(const Lowering *l, IrValue x, int64_t ranks, Shape shape)
{
    int64_t count = count_of(l, x);
    for (int i = l->plan->axis_count - 1; i >= 0; i--) {
        ChipGroup group = l->plan->axes[i].group;
        Shape parts = in_rows(l, SHAPE(group.size, ranks / group.size, count / ranks));
        x = deal(l, x, group, 0, count / group.size, shape);
        if (group.size < ranks)
            x = ir_move_axis(l->b, ir_reshape(l->b, x, parts), l->first, l->first + 1);
    }
    return x;
}

static IrValue lower(const Lowering *l, const IrNode *node, IrValue x, Shape shape)
{
    ChipGroup group = ir_group(node->attributes);
    switch (node->op) {
    case IR_PART: return pass_on(l, x, group, 0, count_of(l, x) / group.size, 0, shape);
    case IR_SHIFT:
        return pass_on(l, x, group, node->attributes[IR_SHIFT_HOP].items[0], 0, 0, shape);
    case IR_ALL_REDUCE: return ir_cast(l->b, all_reduce(l, x, 0, shape), node->type.dtype);
    case IR_REDUCE_SCATTER: return reduce_scatter(l, x);
    case IR_ALL_GATHER: return all_gather(l, x, shape);
    default: return all_to_all(l, x, group.size, shape);
    }
}

IrValue decompose_collective(IrBuilder *b, const IrNode *node, IrValue x, Shape shape,
                             const CollectiveForm *form)
{
    Lowering l = {b, form, &form->plan, form->rows > 1,
                  calloc((size_t)ir_group(node->attributes).size, sizeof(IrMove))};
    if (!l.moves)
        return error_no_memory(b->error), IR_NONE;
    x = lower(&l, node, x, shape);
    free(l.moves);
    return ir_reshape(b, x, shape);
}
