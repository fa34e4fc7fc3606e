/* Which dimensions of a node's operands and result must be split together.
 *
 * Each dimension has a label: the dimension of the result that it runs along, or one of those
 * below. All that have the label of the given one are split alike, unless they only repeat. */
#include "passes/partition/partition.h"

enum { LABEL_FIXED = -1, LABEL_SUMMED = -2 };

static const Shape *shape_at(const IrGraph *graph, const IrNode *node, int slot)
{
    return &(slot == SLOT_RESULT ? node : ir_graph_node(graph, node->inputs[slot]))->type.shape;
}

static Split *split_at(NodePlan *plan, int slot)
{
    return slot == SLOT_RESULT ? &plan->result : &plan->operands[slot];
}

static int unless_among(IrInts axes, int dim)
{
    return ir_axis_mask(axes) >> dim & 1 ? LABEL_FIXED : dim;
}

static int label_in_matmul(const IrNode *node, int slot, int dim)
{
    int rank = node->type.shape.rank;
    int64_t operand = slot < 2 ? slot : ir_scale_fields(node, slot)[IR_SCALE_OPERAND];
    return slot != SLOT_RESULT && dim == rank - 1 - operand ? LABEL_SUMMED : dim;
}

/* With groups, the channels of the input run along those of the result. */
static int label_in_conv(const IrNode *node, int slot, int dim)
{
    int last = node->type.shape.rank - 1;
    bool has_groups = node->attributes[IR_CONV_GROUPS].items[0] > 1;
    if (slot == 1)
        return dim == last ? last : dim == last - 1 && !has_groups ? LABEL_SUMMED : LABEL_FIXED;
    if (dim != last)
        return dim ? LABEL_FIXED : 0;
    return slot == SLOT_RESULT || has_groups ? last : LABEL_SUMMED;
}

/* Partial sums in a narrow type would be rounded once more. */
static int label_in_reduce(const IrNode *node, int dim)
{
    DType dtype = node->type.dtype;
    bool adds_up = ir_reduces_by(node, IR_ADD) && dtype_accumulator(dtype) == dtype;
    int label = unless_among(node->attributes[IR_REDUCE_AXES], dim);
    return label == LABEL_FIXED && adds_up ? LABEL_SUMMED : label;
}

static int label_of(const IrNode *node, int slot, int dim)
{
    const IrInts *lists = node->attributes;
    switch (node->op) {
    case IR_TRANSPOSE:
        for (int d = 0; d < lists[0].count && slot != SLOT_RESULT; d++) {
            if (lists[0].items[d] == dim)
                return d;
        }
        return dim;
    case IR_SLICE: return lists[IR_SLICE_STEPS].items[dim] == 1 ? dim : LABEL_FIXED;
    case IR_BROADCAST: return dim;
    case IR_PAD:
        return lists[IR_PAD_BEFORE].items[dim] || lists[IR_PAD_AFTER].items[dim] ? LABEL_FIXED
                                                                                 : dim;
    case IR_WINDOW:
        return dim < node->type.shape.rank - lists[IR_WINDOW_AXES].count
                   ? unless_among(lists[IR_WINDOW_AXES], dim)
                   : LABEL_FIXED;
    case IR_MATMUL: return label_in_matmul(node, slot, dim);
    case IR_CONV: return label_in_conv(node, slot, dim);
    case IR_REDUCE: return label_in_reduce(node, dim);
    case IR_GATHER: return slot ? dim : unless_among(lists[0], dim);
    case IR_CONCAT:
    case IR_SORT:
    case IR_SOFTMAX:
    case IR_NORM:
    case IR_UPDATE: return unless_among(lists[0], dim);
    case IR_SCATTER:
    case IR_SCAN: return unless_among(lists[IR_FOLD_AXIS], dim);
    case IR_MASK:
    case IR_LIMIT: return unless_among(lists[IR_MASK_AXIS], dim);
    default: return ir_has_trait(node, IR_ELEMENTWISE) ? dim : LABEL_FIXED;
    }
}

/* An element's chip follows from its place in row-major order, which a reshape keeps. */
static bool relate_reshape(const Shape *from, const Shape *to, int64_t ways, Split given,
                           Split *split)
{
    int64_t runs = split_runs(from, given);
    for (int d = 0; d < to->rank; d++) {
        *split = (Split){runs, d};
        if (to->dims[d] % (runs * ways) == 0)
            return true;
        if (runs % to->dims[d])
            return false;
        runs /= to->dims[d];
    }
    return false;
}

/* A slice must take whole sections. */
static bool fit_slice(const IrGraph *graph, const IrNode *node, int64_t section, NodePlan *plan)
{
    int dim = plan->result.dim;
    int64_t whole = shape_at(graph, node, 0)->dims[dim], size = node->type.shape.dims[dim];
    plan->operands[0] = (Split){whole / section, dim};
    plan->result.sections = size / section;
    return gcd_i64(gcd_i64(whole, size), node->attributes[IR_SLICE_STARTS].items[dim]) % section ==
           0;
}

/* No chip may get a part of a block that has one scale, or of a group of channels. */
static bool keeps_blocks_whole(const IrGraph *graph, const IrNode *node, int64_t ways,
                               const NodePlan *plan)
{
    if (node->op == IR_CONV && plan->result.sections && plan->result.dim) {
        int64_t groups = node->attributes[IR_CONV_GROUPS].items[0];
        return groups == 1 || groups % (plan->result.sections * ways) == 0;
    }
    for (int i = 2; i < node->input_count && node->op == IR_MATMUL; i++) {
        const int64_t *fields = ir_scale_fields(node, i);
        const Shape *operand = shape_at(graph, node, (int)fields[IR_SCALE_OPERAND]);
        Split split = plan->operands[i];
        if (split.sections && split.dim == fields[IR_SCALE_AXIS] &&
            operand->dims[split.dim] !=
                fields[IR_SCALE_BLOCK] * shape_at(graph, node, i)->dims[split.dim])
            return false;
    }
    return true;
}

static bool spread_label(const IrGraph *graph, const IrNode *node, int64_t ways, int label,
                         int64_t sections, NodePlan *plan)
{
    for (int slot = SLOT_RESULT; slot < node->input_count; slot++) {
        const Shape *shape = shape_at(graph, node, slot);
        for (int d = 0; d < shape->rank; d++) {
            if (label_of(node, slot, d) != label || shape->dims[d] == 1)
                continue;
            if (shape->dims[d] % (sections * ways) && node->op != IR_SLICE)
                return false;
            *split_at(plan, slot) = (Split){sections, d};
        }
    }
    return true;
}

bool partition_relate(const IrGraph *graph, const IrNode *node, int64_t ways, int slot, Split given,
                      NodePlan *plan)
{
    const Shape *shape = shape_at(graph, node, slot);
    for (int s = SLOT_RESULT; s < node->input_count; s++) {
        if (!shape_elements(shape_at(graph, node, s)))
            return false;
        *split_at(plan, s) = (Split){0};
    }
    if (node->depth || shape->dims[given.dim] % (given.sections * ways))
        return false;
    *split_at(plan, slot) = given;
    plan->is_partial = false;
    if (node->op == IR_RESHAPE) {
        int other = slot == SLOT_RESULT ? 0 : SLOT_RESULT;
        return relate_reshape(shape, shape_at(graph, node, other), ways, given,
                              split_at(plan, other));
    }
    int label = label_of(node, slot, given.dim);
    plan->is_partial = label == LABEL_SUMMED;
    if (plan->is_partial && node->op == IR_REDUCE)
        return true;
    if (label == LABEL_FIXED || !spread_label(graph, node, ways, label, given.sections, plan))
        return false;
    if (node->op != IR_SLICE)
        return keeps_blocks_whole(graph, node, ways, plan);
    plan->result.dim = given.dim;
    return fit_slice(graph, node, shape->dims[given.dim] / given.sections, plan);
}
