/* Scans, and scatters turned round: each place of the result looks for its updates, so nothing is
 * written twice and the outcome cannot depend on an order of threads. A few updates are compared
 * with every place. Many are sorted by place, and found by bisection. */
#include "passes/decompose.h"

typedef struct {
    IrBuilder *b;
    IrOp op;
    int axis, rank;
    int64_t size, count; /* of the places and of the updates, along the axis */
    FewPairs few_pairs;
    IrValue places;  /* the coordinate of each place */
    IrValue indices; /* in range, and not negative */
} Scatter;

/* The scan of Hillis and Steele: each step doubles the span that an element has folded in. Unless
 * `groups` is IR_NONE, it starts afresh wherever those, which are sorted, change. */
static IrValue scan_groups(IrBuilder *b, IrOp op, IrValue x, int axis, IrValue groups)
{
    Scalar identity = scalar_identity((ScalarOp)op, ir_dtype(b, x));
    for (int64_t span = 1; span < ir_dim(b, x, axis); span *= 2) {
        IrValue folded = ir_binary(b, op, ir_shift(b, x, axis, span, identity), x);
        if (groups != IR_NONE) {
            IrValue earlier = ir_shift(b, groups, axis, span, scalar_from_int(DTYPE_I64, -1));
            folded = ir_select(b, ir_binary(b, IR_EQ, earlier, groups), folded, x);
        }
        x = folded;
    }
    return x;
}

IrValue decompose_scan(IrBuilder *b, const IrNode *node)
{
    return scan_groups(b, (IrOp)node->attributes[IR_FOLD_OP].items[0], node->inputs[0],
                       (int)node->attributes[IR_FOLD_AXIS].items[0], IR_NONE);
}

/* Moves the axis of the updates to a new first one, so that it broadcasts against the places. */
static IrValue set_apart(const Scatter *s, IrValue x)
{
    int64_t order[MAX_RANK] = {s->axis + 1};
    for (int d = 1; d < MAX_RANK; d++)
        order[d] = d == s->axis + 1 ? 0 : d;
    return ir_transpose(s->b, ir_raise_rank(s->b, x, s->rank + 1), order);
}

/* For each place, the fold of `otherwise` and the `values` whose index names it. */
static IrValue fold_by_comparing(const Scatter *s, IrOp op, IrValue values, Scalar otherwise)
{
    IrBuilder *b = s->b;
    IrValue is_named = ir_binary(b, IR_EQ, set_apart(s, s->indices), s->places);
    values = set_apart(s, values);
    IrValue folded = ir_reduce(b, op, ir_select(b, is_named, values, ir_scalar(b, otherwise)), 1);
    Shape shape = {s->rank};
    for (int d = 0; d < s->rank; d++)
        shape.dims[d] = ir_dim(b, folded, d + 1);
    return ir_reshape(b, folded, shape);
}

/* For each place, the last position at which the `sorted` indices name it, or -1. */
static IrValue find_by_bisecting(const Scatter *s, IrValue sorted)
{
    IrBuilder *b = s->b;
    IrValue found = ir_broadcast(b, ir_number(b, DTYPE_I64, 0), ir_shape(b, s->places));
    for (int64_t left = s->count; left > 1; left -= left / 2) {
        int64_t half = left / 2;
        IrValue middle = ir_binary_number(b, IR_ADD, found, (double)half);
        IrValue is_within = ir_binary(b, IR_LE, ir_gather(b, sorted, middle, s->axis), s->places);
        found = ir_select(b, is_within, middle, found);
    }
    IrValue is_named = ir_binary(b, IR_EQ, ir_gather(b, sorted, found, s->axis), s->places);
    return ir_select(b, is_named, found, ir_number(b, DTYPE_I64, -1));
}

/* The shape of `x`, with the places along the axis. */
static Shape for_each_place(const Scatter *s, IrValue x)
{
    Shape shape = ir_shape(s->b, x);
    shape.dims[s->axis] = s->size;
    return shape;
}

static bool compares_cheaply(const Scatter *s, IrValue values)
{
    Shape shape = for_each_place(s, values);
    return decompose_pairs_are_few(s->few_pairs, s->count, shape_elements(&shape)) &&
           s->rank < MAX_RANK;
}

/* For each place, the position of its last update, or -1. This may put `*updates` in another order,
 * and then folds each into the later ones for its place. */
static IrValue find_last_updates(Scatter *s, IrValue *updates)
{
    IrBuilder *b = s->b;
    IrValue positions = ir_coordinate(b, s->count, s->axis, s->rank);
    bool is_known = ir_is_constant(b, s->indices);
    if (s->op == IR_COPY && !is_known && compares_cheaply(s, s->indices))
        return fold_by_comparing(s, IR_MAX, positions, scalar_from_int(DTYPE_I64, -1));
    if (s->op != IR_COPY || !is_known) {
        IrValue order = decompose_sorted(b, s->indices, s->axis, s->count, false, s->few_pairs);
        s->indices = ir_gather(b, s->indices, order, s->axis);
        *updates = ir_gather(b, *updates, order, s->axis);
    }
    if (s->op != IR_COPY)
        *updates = scan_groups(b, s->op, *updates, s->axis, s->indices);
    if (!is_known)
        return find_by_bisecting(s, s->indices);
    IrValue none = ir_broadcast(b, ir_number(b, DTYPE_I64, -1), for_each_place(s, s->indices));
    return ir_scatter(b, IR_COPY, none, s->indices,
                      ir_broadcast(b, positions, ir_shape(b, s->indices)), s->axis);
}

/* Exporters repeat the indices for every column, but one sort serves for all. */
static IrValue without_repeats(IrBuilder *b, IrValue indices, int axis)
{
    const IrNode *repeated = ir_match(b, indices, IR_BROADCAST);
    if (!repeated)
        return indices;
    Shape shape = ir_shape(b, repeated->inputs[0]);
    shape.dims[axis] = ir_dim(b, indices, axis);
    return ir_broadcast(b, repeated->inputs[0], shape);
}

/* Looking the indices up among the places wraps the negative ones, and catches those out of range.
 */
IrValue decompose_scatter(IrBuilder *b, const IrNode *node, FewPairs few_pairs)
{
    IrValue x = node->inputs[0], updates = node->inputs[2], is_named;
    int axis = (int)node->attributes[IR_FOLD_AXIS].items[0];
    Scatter s = {b,
                 (IrOp)node->attributes[IR_FOLD_OP].items[0],
                 axis,
                 ir_rank(b, x),
                 ir_dim(b, x, axis),
                 ir_dim(b, updates, axis),
                 few_pairs};
    s.places = ir_coordinate(b, s.size, axis, s.rank);
    s.indices = ir_gather(b, s.places, without_repeats(b, node->inputs[1], axis), axis);
    if (s.count == 1) {
        is_named = ir_binary(b, IR_EQ, s.indices, s.places);
    } else if (s.op != IR_COPY && compares_cheaply(&s, updates)) {
        Scalar identity = scalar_identity((ScalarOp)s.op, node->type.dtype);
        return ir_binary(b, s.op, x, fold_by_comparing(&s, s.op, updates, identity));
    } else {
        IrValue last = find_last_updates(&s, &updates);
        updates = ir_gather(b, updates, last, axis);
        is_named = ir_binary_number(b, IR_NE, last, -1);
    }
    return ir_select(b, is_named, s.op == IR_COPY ? updates : ir_binary(b, s.op, x, updates), x);
}
