#include "passes/demand.h"

#include <stdlib.h>

#include "ir/collective.h"
#include "ir/ports.h"

static const Shape *shape_of(const IrGraph *graph, IrValue value)
{
    return &ir_graph_node(graph, value)->type.shape;
}

static int64_t least_of(const IrGraph *graph, Reach reach)
{
    return reach.offset + (reach.length ? graph->lengths.items[reach.length - 1].least : 0);
}

static int64_t most_of(const IrGraph *graph, Reach reach)
{
    return reach.offset + (reach.length ? graph->lengths.items[reach.length - 1].most : 0);
}

static bool never_exceeds(const IrGraph *graph, Reach a, Reach b)
{
    return a.length == b.length ? a.offset <= b.offset : most_of(graph, a) <= least_of(graph, b);
}

static Cap cap_of_dim(const Shape *shape, int dim, Reach reach)
{
    int64_t strides[MAX_RANK];
    shape_strides(shape, strides);
    return (Cap){strides[dim], shape->dims[dim], reach};
}

static bool has_same_place(Cap a, Cap b)
{
    return a.stride == b.stride && a.extent == b.extent;
}

/* The dimension that a cap lies within, or -1. */
static int dim_of_cap(const Shape *shape, Cap cap)
{
    int64_t stride = 1;
    for (int d = shape->rank - 1; d >= 0 && stride; stride *= shape->dims[d--]) {
        if (cap.stride % stride == 0 && stride * shape->dims[d] % (cap.stride * cap.extent) == 0)
            return d;
    }
    return -1;
}

/* A demand may always be greater than it need be, so a cap that does not suit is left out. */
static void add_cap(const IrGraph *graph, Demand *demand, Cap cap)
{
    bool is_useful = least_of(graph, cap.reach) < cap.extent &&
                     most_of(graph, cap.reach) <= cap.extent && most_of(graph, cap.reach) > 0;
    if (is_useful && demand->count < DEMAND_MAX_CAPS)
        demand->caps[demand->count++] = cap;
}

static void cap_dim(const IrGraph *graph, Demand *demand, IrValue value, int dim, LengthId length)
{
    if (length)
        add_cap(graph, demand, cap_of_dim(shape_of(graph, value), dim, (Reach){length}));
}

static void unite(const IrGraph *graph, Demand *demand, const Demand *other)
{
    Demand both = {true};
    for (const Cap *a = demand->caps; a < demand->caps + demand->count; a++) {
        for (const Cap *b = other->caps; b < other->caps + other->count; b++) {
            if (has_same_place(*a, *b) && never_exceeds(graph, a->reach, b->reach))
                both.caps[both.count++] = *b;
            else if (has_same_place(*a, *b) && never_exceeds(graph, b->reach, a->reach))
                both.caps[both.count++] = *a;
        }
    }
    *demand = demand->is_read ? both : *other;
    demand->is_read = true;
}

static bool is_listed(IrInts axes, int dim)
{
    return ir_axis_mask(axes) >> dim & 1;
}

/* The dimension of an input whose index is that of a dimension of the result, or -1. */
static int follow_dim(const IrNode *node, int input, int dim)
{
    const IrInts *lists = node->attributes;
    int last = node->type.shape.rank - 1;
    switch (node->op) {
    case IR_TRANSPOSE: return (int)lists[0].items[dim];
    case IR_SLICE:
        return lists[IR_SLICE_STARTS].items[dim] || lists[IR_SLICE_STEPS].items[dim] != 1 ? -1
                                                                                          : dim;
    case IR_WINDOW: return is_listed(lists[IR_WINDOW_AXES], dim) ? -1 : dim;
    case IR_CONCAT:
    case IR_SOFTMAX:
    case IR_NORM:
    case IR_SORT:
    case IR_UPDATE: return is_listed(lists[0], dim) ? -1 : dim;
    case IR_SCAN:
    case IR_SCATTER: return is_listed(lists[IR_FOLD_AXIS], dim) ? -1 : dim;
    case IR_CONV: return input || dim ? -1 : 0;
    case IR_GATHER: return !input && is_listed(lists[0], dim) ? -1 : dim;
    case IR_MATMUL: return dim < last - 1 || (input < 2 && dim == last - 1 + input) ? dim : -1;
    case IR_ATTENTION: return dim < last - 1 || dim == last - 1 + input ? dim : -1;
    case IR_PAD:
    case IR_BROADCAST:
    case IR_MASK:
    case IR_LIMIT:
    case IR_REDUCE: return dim;
    default: return ir_has_trait(node, IR_ELEMENTWISE) ? dim : -1;
    }
}

/* A collective keeps a cap that lies within each chip's part, and an exchange that of its rows. */
static bool follow_across(const IrGraph *graph, const IrNode *node, Cap *cap)
{
    int64_t result = shape_elements(&node->type.shape);
    int64_t source = shape_elements(shape_of(graph, node->inputs[0]));
    if (node->op == IR_EXCHANGE) {
        bool is_of_rows = cap->extent == ir_exchange_rows(node->attributes) &&
                          cap->stride * cap->extent == result && cap->reach.length &&
                          !cap->reach.offset;
        cap->stride = source / cap->extent;
        return is_of_rows;
    }
    int64_t parts = node->op == IR_ALL_TO_ALL ? ir_group(node->attributes).size : 1;
    return min_i64(source, result) / parts % (cap->stride * cap->extent) == 0;
}

/* Turns a cap on a node's result into that on an input, if it has one. */
static bool follow_cap(const IrGraph *graph, const IrNode *node, int input, Cap *cap)
{
    if (node->op == IR_RESHAPE)
        return true;
    if (ir_has_trait(node, IR_ACROSS))
        return follow_across(graph, node, cap);
    const Shape *from = &node->type.shape, *to = shape_of(graph, node->inputs[input]);
    int dim = dim_of_cap(from, *cap), source = dim < 0 ? -1 : follow_dim(node, input, dim);
    if (source < 0 || source >= to->rank || to->dims[source] != from->dims[dim])
        return false;
    cap->stride = cap->stride / cap_of_dim(from, dim, cap->reach).stride *
                  cap_of_dim(to, source, cap->reach).stride;
    return true;
}

/* Of a dimension that a cap covers whole, and otherwise all of it. */
static Reach reach_along(const Demand *demand, const Shape *shape, int dim)
{
    Cap whole = cap_of_dim(shape, dim, (Reach){.offset = shape->dims[dim]});
    for (int i = 0; i < demand->count; i++) {
        if (has_same_place(demand->caps[i], whole))
            return demand->caps[i].reach;
    }
    return whole.reach;
}

/* For the dimensions that a slice shortens, or that a pad lengthens at the end. */
static void cap_resized(const IrGraph *graph, const IrNode *node, const Demand *own, Demand *demand)
{
    const Shape *from = &node->type.shape, *to = shape_of(graph, node->inputs[0]);
    for (int d = 0; d < from->rank; d++) {
        int64_t start = node->attributes[0].items[d];
        bool is_plain =
            node->op == IR_PAD ? !start : node->attributes[IR_SLICE_STEPS].items[d] == 1;
        Reach reach = reach_along(own, from, d);
        reach.offset += start;
        if (is_plain && from->dims[d] != to->dims[d])
            add_cap(graph, demand, cap_of_dim(to, d, reach));
    }
}

static bool keeps_identities(const IrGraph *graph, const IrNode *node)
{
    if (node->op != IR_CAST)
        return node->op == IR_MASK || (ir_has_trait(node, IR_VIEW) && node->op != IR_PAD);
    DType from = ir_graph_node(graph, node->inputs[0])->type.dtype, to = node->type.dtype;
    return dtype_is_float(from) && dtype_is_float(to) && !dtype_is_storage(from) &&
           !dtype_is_storage(to);
}

/* The length from which on a dimension of a value holds the identity of `fold`, or with IR_COPY of
 * any. */
static LengthId find_masked_length(const IrGraph *graph, IrValue value, int dim, IrOp fold)
{
    Cap cap = cap_of_dim(shape_of(graph, value), dim, (Reach){0});
    for (const IrNode *node = ir_graph_node(graph, value);
         cap.stride && cap.extent && keeps_identities(graph, node);
         node = ir_graph_node(graph, node->inputs[0])) {
        const IrInts *lists = node->attributes;
        if (ir_reads_length(node)) {
            if (fold != IR_COPY && lists[IR_MASK_OP].items[0] != fold)
                return 0;
            const Length *length = &graph->lengths.items[lists[IR_MASK_LENGTH].items[0]];
            Cap masked =
                cap_of_dim(&node->type.shape, (int)lists[IR_MASK_AXIS].items[0], cap.reach);
            if (has_same_place(cap, masked) && length->least > 0 && length->least < cap.extent &&
                length->most <= cap.extent)
                return (LengthId)(1 + lists[IR_MASK_LENGTH].items[0]);
        }
        if (!follow_cap(graph, node, 0, &cap))
            break;
    }
    return 0;
}

LengthId demand_folded_length(const IrGraph *graph, const IrNode *node, int dim)
{
    if (node->op == IR_REDUCE)
        return is_listed(node->attributes[IR_REDUCE_AXES], dim)
                   ? find_masked_length(graph, node->inputs[0], dim,
                                        (IrOp)node->attributes[IR_REDUCE_OP].items[0])
                   : 0;
    if ((node->op != IR_MATMUL && node->op != IR_ATTENTION) || node->input_count != 2 ||
        dim != node->type.shape.rank - 1 ||
        !dtype_is_float(ir_graph_node(graph, node->inputs[0])->type.dtype))
        return 0;
    LengthId length =
        find_masked_length(graph, node->inputs[0], dim, node->op == IR_MATMUL ? IR_ADD : IR_MAX);
    return length == find_masked_length(graph, node->inputs[1], dim - 1, IR_ADD) ? length : 0;
}

LengthId demand_table_length(const IrGraph *graph, const IrNode *gather)
{
    return find_masked_length(graph, gather->inputs[0], (int)gather->attributes[0].items[0],
                              IR_COPY);
}

/* The caps along the dimensions of an input that the result lacks. */
static void cap_consumed(const IrGraph *graph, const IrNode *node, int input, Demand *demand)
{
    IrValue value = node->inputs[input];
    const IrInts *lists = node->attributes;
    if (node->op == IR_GATHER && !input) {
        cap_dim(graph, demand, value, (int)lists[0].items[0], demand_table_length(graph, node));
    } else if (node->op == IR_UPDATE && input && lists[IR_UPDATE_COUNT].count) {
        cap_dim(graph, demand, value, (int)lists[IR_UPDATE_AXIS].items[0],
                (LengthId)(1 + lists[IR_UPDATE_COUNT].items[0]));
    } else {
        for (int d = 0; d < node->type.shape.rank; d++)
            cap_dim(graph, demand, value, d - input, demand_folded_length(graph, node, d));
    }
}

/* Until a mask is resolved, nothing reads what it fills. */
static void cap_masked(const IrGraph *graph, const IrNode *mask, Demand *demand)
{
    const Shape *shape = &mask->type.shape;
    int axis = (int)mask->attributes[IR_MASK_AXIS].items[0];
    for (int c = 0; c < demand->count; c++) {
        if (dim_of_cap(shape, demand->caps[c]) == axis)
            return;
    }
    cap_dim(graph, demand, mask->inputs[0], axis,
            (LengthId)(1 + mask->attributes[IR_MASK_LENGTH].items[0]));
}

static void pass_on(const IrGraph *graph, const IrNode *node, const Demand *own, Demand *all)
{
    for (int i = 0; i < node->input_count; i++) {
        Demand demand = {0};
        cap_consumed(graph, node, i, &demand);
        for (int c = 0; c < own->count; c++) {
            Cap cap = own->caps[c];
            if (follow_cap(graph, node, i, &cap))
                add_cap(graph, &demand, cap);
        }
        if (!i && (node->op == IR_SLICE || node->op == IR_PAD))
            cap_resized(graph, node, own, &demand);
        if (node->op == IR_MASK)
            cap_masked(graph, node, &demand);
        unite(graph, &all[node->inputs[i]], &demand);
    }
}

static void settle(Demand *demand, const Shape *shape)
{
    int kept = 0;
    for (int c = 0; c < demand->count && shape_elements(shape); c++) {
        if (shape->rank <= DEMAND_MAX_RANK && dim_of_cap(shape, demand->caps[c]) >= 0)
            demand->caps[kept++] = demand->caps[c];
    }
    demand->count = kept;
}

Demand *demand_of_values(const IrGraph *graph, Error *error)
{
    Demand *all = calloc((size_t)graph->nodes.count + 1, sizeof *all);
    if (!all) {
        error_no_memory(error);
        return NULL;
    }
    for (const IrOutput *output = graph->outputs.items;
         output < graph->outputs.items + graph->outputs.count; output++) {
        const LengthId *ids = ir_port(graph, output->name, true)->lengths;
        Demand demand = {0};
        for (int d = 0; d < shape_of(graph, output->value)->rank; d++) {
            if (ids[d] && graph->lengths.items[ids[d] - 1].kind != LENGTH_FOUND)
                cap_dim(graph, &demand, output->value, d, ids[d]);
        }
        unite(graph, &all[output->value], &demand);
    }
    for (IrValue v = graph->nodes.count - 1; v >= 0; v--) {
        const IrNode *node = ir_graph_node(graph, v);
        settle(&all[v], &node->type.shape);
        if (all[v].is_read && !node->is_constant)
            pass_on(graph, node, &all[v], all);
    }
    return all;
}

Cap demand_rows(const IrGraph *graph, IrValue value, const Demand *demand)
{
    const IrNode *node = ir_graph_node(graph, value);
    Cap rows = {0};
    for (const Cap *cap = demand->caps; cap < demand->caps + demand->count; cap++) {
        if (cap->reach.length && !cap->reach.offset && cap->extent > rows.extent &&
            (!ir_has_trait(node, IR_ACROSS) || follow_across(graph, node, (Cap[]){*cap})))
            rows = *cap;
    }
    return rows;
}

bool demand_spares_mask(const IrGraph *graph, const IrNode *mask, const Demand *demand)
{
    Reach length = {(LengthId)(1 + mask->attributes[IR_MASK_LENGTH].items[0])};
    int axis = (int)mask->attributes[IR_MASK_AXIS].items[0];
    return !demand->is_read ||
           never_exceeds(graph, reach_along(demand, &mask->type.shape, axis), length);
}
