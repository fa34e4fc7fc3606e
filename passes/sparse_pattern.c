/* Follows the groups back through the steps of a recipe that keep zeros where they are, and scans
 * the bytes at its start. Groups are known by their `step`: the distance between their elements in
 * row-major order, which a reshape leaves alone. Dense weights fail at the first group or so. */
#include "passes/sparse_pattern.h"

#include "passes/match.h"
#include "support/factors.h"

enum { MAX_STEPS = 256 };
/* Weights that start with so many zeros, or have nothing else, only stand in for real ones. */
enum { MOST_LEADING_ZEROS = 1 << 20 };

typedef struct {
    const IrBuilder *b;
    int steps_left;
} Search;

/* The bits that are clear in a zero. 0 for a type that has none, or no sign of it. */
static uint64_t magnitude_bits(DType dtype)
{
    if (dtype_is_packed(dtype) || dtype == DTYPE_F8E8M0)
        return 0;
    bool has_negative_zero =
        dtype_is_float(dtype) && dtype != DTYPE_F8E4M3FNUZ && dtype != DTYPE_F8E5M2FNUZ;
    return low_bits(dtype_bits(dtype) - has_negative_zero);
}

static inline int count_nonzero(const char *group, int64_t pitch, size_t size, uint64_t mask)
{
    int count = 0;
    for (int i = 0; i < SPARSE_GROUP; i++) {
        uint64_t bits = 0;
        memcpy(&bits, group + i * pitch, size);
        count += (bits & mask) != 0;
    }
    return count;
}

static bool scan(const IrNode *constant, int64_t step)
{
    int64_t size = dtype_size(constant->type.dtype), pitch = step * size, seen = 0;
    uint64_t mask = magnitude_bits(constant->type.dtype);
    const char *data = constant->data, *end = data + ir_type_bytes(&constant->type);
    bool has_values = false;
    for (; data < end && mask; data += (SPARSE_GROUP - 1) * pitch) {
        for (const char *row_end = data + pitch; data < row_end; data += size) {
            int count = size == 4   ? count_nonzero(data, pitch, 4, mask)
                        : size == 2 ? count_nonzero(data, pitch, 2, mask)
                        : size == 1 ? count_nonzero(data, pitch, 1, mask)
                                    : count_nonzero(data, pitch, 8, mask);
            has_values |= count > 0;
            if (count > SPARSE_KEPT || (!has_values && (seen += SPARSE_GROUP) > MOST_LEADING_ZEROS))
                return false;
        }
    }
    return has_values;
}

/* The groups as they lie within one dimension: `step` apart there. */
typedef struct {
    int dim;
    int64_t step;
} Groups;

static bool locate(const Shape *shape, int64_t step, Groups *groups)
{
    for (int d = shape->rank - 1; d >= 0; step /= shape->dims[d--]) {
        *groups = (Groups){d, step};
        if (step % shape->dims[d])
            return shape->dims[d] % (SPARSE_GROUP * step) == 0;
    }
    return false;
}

static bool follow(Search *s, IrValue x, int64_t step);

/* For an input that has whole groups in the same dimension. */
static bool follow_input(Search *s, IrValue x, Groups groups)
{
    Shape shape = ir_shape(s->b, x);
    int64_t strides[MAX_RANK];
    shape_strides(&shape, strides);
    return shape.rank && shape_elements(&shape) &&
           shape.dims[groups.dim] % (SPARSE_GROUP * groups.step) == 0 &&
           follow(s, x, groups.step * strides[groups.dim]);
}

/* Whether an elementwise op gives zero wherever one of its inputs is. A factor or a divisor is
 * taken to be a finite scale. */
static bool keeps_zeros(const Search *s, const IrNode *node, int input)
{
    double other = 0;
    bool is_number = node->input_count == 2 && match_uniform(s->b, node->inputs[!input], &other);
    switch (node->op) {
    case IR_CAST:
    case IR_SATURATE: return magnitude_bits(node->type.dtype);
    case IR_NEG:
    case IR_ABS:
    case IR_ROUND:
    case IR_FLOOR:
    case IR_CEIL:
    case IR_MUL: return true;
    case IR_DIV: return input == 0;
    case IR_ADD:
    case IR_SUB: return is_number && other == 0;
    case IR_MAX: return is_number && other <= 0;
    case IR_MIN: return is_number && other >= 0;
    default: return false;
    }
}

static bool follow_node(Search *s, const IrNode *node, Groups groups)
{
    const IrInts *lists = node->attributes;
    int64_t extent = SPARSE_GROUP * groups.step;
    double fill;
    bool found = node->op == IR_CONCAT;
    switch (node->op) {
    case IR_TRANSPOSE:
        return follow_input(s, node->inputs[0],
                            (Groups){(int)lists[0].items[groups.dim], groups.step});
    case IR_BROADCAST: return follow_input(s, node->inputs[0], groups);
    case IR_SLICE:
        return lists[IR_SLICE_STARTS].items[groups.dim] % extent == 0 &&
               lists[IR_SLICE_STEPS].items[groups.dim] == 1 &&
               follow_input(s, node->inputs[0], groups);
    case IR_PAD:
        return match_uniform(s->b, node->inputs[1], &fill) && fill == 0 &&
               lists[IR_PAD_BEFORE].items[groups.dim] % extent == 0 &&
               follow_input(s, node->inputs[0], groups);
    case IR_CONCAT:
        for (int i = 0; i < node->input_count && found; i++)
            found = follow_input(s, node->inputs[i], groups);
        return found;
    default:
        for (int i = 0; i < node->input_count && !found; i++)
            found = keeps_zeros(s, node, i) && follow_input(s, node->inputs[i], groups);
        return found;
    }
}

static bool follow(Search *s, IrValue x, int64_t step)
{
    const IrNode *node = ir_node(s->b, x);
    Groups groups;
    if (--s->steps_left < 0 || node->is_absent)
        return false;
    if (node->op == IR_CONSTANT)
        return scan(node, step);
    if (node->op == IR_RESHAPE)
        return follow(s, node->inputs[0], step);
    return locate(&node->type.shape, step, &groups) && follow_node(s, node, groups);
}

bool sparse_has_pattern(const IrBuilder *b, IrValue constant, int axis)
{
    return follow_input(&(Search){b, MAX_STEPS}, constant, (Groups){axis, 1});
}
