/* Decomposes the ops that cross chips into exchanges and ordinary additions.
 *
 * Along one axis a tensor is a row for each rank. Addresses that depend on the rank stand only in
 * the exchanges, so the kernels are the same on every chip. Each sum is made on one chip, or on all
 * in the order of the ranks, so every chip ends with the same bits. */
#include <inttypes.h>
#include <stdlib.h>

#include "passes/collective_plan.h"
#include "passes/decompose.h"
#include "passes/rewrite.h"

/* Chunks start at multiples of this, which keeps them aligned to bursts. */
enum { CHUNK_ELEMENTS = 64 };

typedef struct {
    IrBuilder *b;
    const CollectivePlan *plan;
    IrMove *moves; /* room for one for each rank */
} Lowering;

/* The chip's own part goes last, so that the links start first. */
static int64_t hop_of(int index, ChipGroup group)
{
    return (index + 1) % group.size;
}

/* Every rank's `x`, as the rows of `shape`. */
static IrValue gather(const Lowering *l, IrValue x, const PlanAxis *axis, Shape shape)
{
    int64_t count = ir_elements(l->b, x);
    int size = (int)axis->group.size;
    for (int i = 0; i < size; i++) {
        int64_t hop = hop_of(i, axis->group);
        l->moves[i] = (IrMove){0, hop, count, .to_shift = -hop};
    }
    if (axis->is_ring) { /* the chip's own row, and then by turns one from either side */
        l->moves[0] = (IrMove){.count = count};
        for (int i = 1; i < size; i++) {
            int64_t round = (i - 1) / 2, way = i % 2 ? 1 : -1;
            l->moves[i] = (IrMove){round, way, count, 0, -way * round, 0, -way * (round + 1)};
        }
    }
    return ir_exchange(l->b, x, shape, axis->group, (int64_t[]){0, count}, l->moves, size);
}

/* Row r of `shape` becomes `count` elements, from `start` on, of rank r's row for this chip. */
static IrValue deal(const Lowering *l, IrValue x, ChipGroup group, int64_t start, int64_t count,
                    Shape shape)
{
    for (int i = 0; i < group.size; i++) {
        int64_t hop = hop_of(i, group);
        l->moves[i] = (IrMove){0, hop, count, start, hop, 0, -hop};
    }
    int64_t pitches[] = {ir_elements(l->b, x) / group.size, count};
    return ir_exchange(l->b, x, shape, group, pitches, l->moves, (int)group.size);
}

/* What the chip `hop` places back has at `pitch` * (its rank + `shift`). */
static IrValue pass_on(IrBuilder *b, IrValue x, ChipGroup group, int64_t hop, int64_t pitch,
                       int64_t shift, Shape shape)
{
    IrMove move = {0, hop, shape_elements(&shape), .from_shift = shift};
    return ir_exchange(b, x, shape, group, (int64_t[]){pitch, 0}, &move, 1);
}

static IrValue row_of(IrBuilder *b, IrValue rows, int64_t row)
{
    return ir_reshape(b, ir_slice_axis(b, rows, 0, row, 1, 1), SHAPE(ir_dim(b, rows, 1)));
}

static IrValue add_widened(IrBuilder *b, IrValue sum, IrValue x)
{
    return ir_binary(b, IR_ADD, sum, ir_widen(b, x));
}

/* Narrow floats are rounded once. A few rows are added elementwise, which needs no reduction. */
static IrValue sum_rows(IrBuilder *b, IrValue rows)
{
    enum { FEW_ROWS = 8 };
    int64_t count = ir_dim(b, rows, 0);
    IrValue sum = ir_widen(b, count > FEW_ROWS ? rows : row_of(b, rows, 0));
    if (count > FEW_ROWS)
        sum = ir_reshape(b, ir_reduce(b, IR_ADD, sum, 1), SHAPE(ir_dim(b, rows, 1)));
    for (int64_t row = 1; row < count && count <= FEW_ROWS; row++)
        sum = add_widened(b, sum, row_of(b, rows, row));
    return ir_cast(b, sum, ir_dtype(b, rows));
}

/* All chunks set out at once, and each is added up as it arrives. */
static IrValue scatter_directly(const Lowering *l, IrValue x, ChipGroup group, int chunks)
{
    int64_t count = ir_elements(l->b, x) / group.size;
    int64_t step = round_up(ceil_div(count, chunks), CHUNK_ELEMENTS);
    IrValue parts[PLAN_MAX_CHUNKS] = {IR_NONE};
    int made = 0;
    for (int64_t start = 0; start < count; start += step) {
        int64_t length = min_i64(step, count - start);
        parts[made++] = deal(l, x, group, start, length, SHAPE(group.size, length));
    }
    for (int i = 0; i < made; i++)
        parts[i] = sum_rows(l->b, parts[i]);
    return made > 1 ? ir_concat(l->b, parts, made, 0) : parts[0];
}

/* Two partial sums close in on each row's owner, one from either side, and one is added to while
 * the other travels. `own` has the chip's rows, counted from its own rank. */
static IrValue scatter_round_ring(const Lowering *l, IrValue x, ChipGroup group)
{
    IrBuilder *b = l->b;
    int64_t count = ir_elements(b, x) / group.size, size = group.size;
    const int64_t ways[] = {1, -1}, lengths[] = {size / 2, (size - 1) / 2};
    IrValue sums[2];
    for (int w = 0; w < 2; w++)
        sums[w] = pass_on(b, x, group, ways[w], count, ways[w] * lengths[w], SHAPE(count));
    for (int i = 0; i < size; i++)
        l->moves[i] = (IrMove){0, 0, count, 0, i, i * count};
    IrValue own =
        ir_exchange(b, x, SHAPE(size, count), group, (int64_t[]){count, 0}, l->moves, (int)size);
    for (int64_t step = 1; step < lengths[0]; step++) {
        for (int w = 0; w < 2 && step < lengths[w]; w++) {
            IrValue row = row_of(b, own, (ways[w] * (lengths[w] - step) + size) % size);
            sums[w] =
                pass_on(b, ir_binary(b, IR_ADD, sums[w], row), group, ways[w], 0, 0, SHAPE(count));
        }
    }
    IrValue sum = add_widened(b, ir_widen(b, row_of(b, own, 0)), sums[0]);
    return ir_cast(b, add_widened(b, sum, sums[1]), ir_dtype(b, x));
}

static IrValue scatter(const Lowering *l, IrValue x, int index)
{
    const PlanAxis *axis = &l->plan->axes[index];
    return axis->is_ring ? scatter_round_ring(l, x, axis->group)
                         : scatter_directly(l, x, axis->group, index ? 1 : l->plan->chunks);
}

/* From the axis at `index` outwards. */
static IrValue all_reduce(const Lowering *l, IrValue x, int index, Shape shape)
{
    IrBuilder *b = l->b;
    if (index == l->plan->axis_count)
        return x;
    const PlanAxis *axis = &l->plan->axes[index];
    int64_t count = ir_elements(b, x), size = axis->group.size, padded = round_up(count, size);
    if (l->plan->ends_in_one_shot && index == l->plan->axis_count - 1)
        return ir_reshape(b, sum_rows(b, gather(l, x, axis, SHAPE(size, count))), shape);
    if (padded > count)
        x = ir_pad_axis(b, ir_reshape(b, x, SHAPE(count)), 0, 0, padded - count,
                        (Scalar){ir_dtype(b, x)});
    x = all_reduce(l, scatter(l, x, index), index + 1, SHAPE(padded / size));
    x = gather(l, x, axis, padded > count ? SHAPE(padded) : shape);
    return padded > count ? ir_reshape(b, ir_slice_axis(b, x, 0, 0, count, 1), shape) : x;
}

/* Ranks count with the nearest axis last, but the axes are gone through with it first. This turns
 * the one order of rows into the other. */
static IrValue reverse_axes(const Lowering *l, IrValue x, bool is_by_rank)
{
    int rank = l->plan->axis_count;
    Shape rows = {rank + 1};
    int64_t order[MAX_RANK];
    rows.dims[order[rank] = rank] = ir_elements(l->b, x);
    for (int d = 0; d < rank; d++) {
        order[d] = rank - 1 - d;
        rows.dims[rank] /= rows.dims[d] = l->plan->axes[is_by_rank ? order[d] : d].group.size;
    }
    return rank > 1 ? ir_transpose(l->b, ir_reshape(l->b, x, rows), order) : x;
}

static IrValue reduce_scatter(const Lowering *l, IrValue x)
{
    x = reverse_axes(l, x, true);
    for (int i = 0; i < l->plan->axis_count; i++)
        x = scatter(l, x, i);
    return x;
}

static IrValue all_gather(const Lowering *l, IrValue x, Shape shape)
{
    for (int i = l->plan->axis_count - 1; i >= 0; i--) {
        const PlanAxis *axis = &l->plan->axes[i];
        x = gather(l, x, axis, i ? SHAPE(axis->group.size, ir_elements(l->b, x)) : shape);
    }
    return reverse_axes(l, x, false);
}

/* Each axis in turn is the first, and then moves behind the others. */
static IrValue all_to_all(const Lowering *l, IrValue x, int64_t ranks, Shape shape)
{
    IrBuilder *b = l->b;
    int64_t count = ir_elements(b, x);
    for (int i = l->plan->axis_count - 1; i >= 0; i--) {
        ChipGroup group = l->plan->axes[i].group;
        x = deal(l, x, group, 0, count / group.size, shape);
        if (group.size < ranks)
            x = ir_move_axis(
                b, ir_reshape(b, x, SHAPE(group.size, ranks / group.size, count / ranks)), 0, 1);
    }
    return x;
}

static void note_plan(IrBuilder *b, const IrNode *node, const CollectivePlan *plan, int64_t bytes)
{
    Text text = {0};
    for (const char *at = ir_op_info[node->op].name; *at; at++)
        text_append(&text, *at == '_' ? "-" : at, 1);
    text_add(&text, " of ");
    text_bytes(&text, bytes);
    text_format(&text, " over %" PRId64 " chips: ", ir_group(node->attributes).size);
    collective_print_plan(&text, plan);
    ir_note(b, "%s", text_string(&text));
    text_free(&text);
}

static IrValue lower(IrBuilder *b, const IrNode *node, IrValue x, const Target *target)
{
    ChipGroup group = ir_group(node->attributes);
    IrInts wanted = node->attributes[IR_ALGORITHM];
    Topology topology = topology_of(target, b->graph->system.chips);
    int64_t bytes = max_i64(ir_type_bytes(&node->type), ir_type_bytes(&ir_node(b, x)->type));
    CollectivePlan plan = collective_plan(&topology, node->op, group, (double)bytes,
                                          wanted.count ? (Algorithm)wanted.items[0] : 0);
    Lowering l = {b, &plan, calloc((size_t)group.size, sizeof(IrMove))};
    if (!l.moves)
        return error_no_memory(b->error), IR_NONE;
    note_plan(b, node, &plan, bytes);
    switch (node->op) {
    case IR_ALL_REDUCE: x = all_reduce(&l, x, 0, node->type.shape); break;
    case IR_REDUCE_SCATTER: x = reduce_scatter(&l, x); break;
    case IR_ALL_GATHER: x = all_gather(&l, x, node->type.shape); break;
    default: x = all_to_all(&l, x, group.size, node->type.shape);
    }
    free(l.moves);
    return ir_reshape(b, x, node->type.shape);
}

/* A constant may yet be laid out for a kernel, and the values of a region have no place of their
 * own. */
bool decompose_can_send(const IrNode *source)
{
    return !source->is_constant && (!ir_has_trait(source, IR_CONTROL) || source->op == IR_EXCHANGE);
}

IrValue decompose_collective(IrBuilder *b, const IrNode *node, const Target *target)
{
    ChipGroup group = ir_group(node->attributes);
    IrValue x = node->inputs[0];
    if (!decompose_can_send(ir_node(b, ir_exchange_source(b->graph, node))))
        x = ir_unary(b, IR_COPY, x);
    switch (node->op) {
    case IR_EXCHANGE: return x == node->inputs[0] ? IR_NONE : rewrite_with_inputs(b, node, &x);
    case IR_PART:
        return pass_on(b, x, group, 0, shape_elements(&node->type.shape), 0, node->type.shape);
    case IR_SHIFT:
        return pass_on(b, x, group, node->attributes[IR_SHIFT_HOP].items[0], 0, 0,
                       node->type.shape);
    default:
        return group.size == 1 ? x
               : target        ? lower(b, node, x, target)
                               : ir_fail(b, "a collective needs a target's links; add -t TARGET");
    }
}
