#include "passes/match.h"

enum { MAX_MEMBERS = 32 };

bool match_uniform(const IrBuilder *b, IrValue x, double *number)
{
    Scalar value;
    if (!ir_is_uniform(b, x, &value))
        return false;
    *number = scalar_to_double(value);
    return true;
}

bool match_number(const IrBuilder *b, IrValue x, double *number)
{
    return dtype_is_float(ir_dtype(b, x)) && match_uniform(b, x, number);
}

bool match_equals(const IrBuilder *b, IrValue x, double number)
{
    double found;
    return match_number(b, x, &found) && found == number;
}

IrValue match_with_number(const IrBuilder *b, const IrNode *node, IrOp op, double *number)
{
    if (node->op != op)
        return IR_NONE;
    if (match_number(b, node->inputs[1], number))
        return node->inputs[0];
    bool commutes = scalar_op_info[op].traits & (SCALAR_COMMUTES | SCALAR_REDUCES);
    return commutes && match_number(b, node->inputs[0], number) ? node->inputs[1] : IR_NONE;
}

IrValue match_scaled(const IrBuilder *b, const IrNode *node, double *factor)
{
    double divisor;
    IrValue x = match_with_number(b, node, IR_DIV, &divisor);
    if (x == IR_NONE || divisor == 0)
        return match_with_number(b, node, IR_MUL, factor);
    *factor = 1 / divisor;
    return x;
}

IrValue match_reciprocal(const IrBuilder *b, IrValue reciprocal)
{
    const IrNode *div = ir_match(b, reciprocal, IR_DIV);
    return div && match_equals(b, div->inputs[0], 1) ? div->inputs[1] : IR_NONE;
}

IrValue match_reduction(const IrBuilder *b, IrValue x, IrOp op, uint32_t *axes)
{
    const IrNode *node = ir_match(b, x, IR_REDUCE);
    if (!node || node->attributes[IR_REDUCE_OP].items[0] != op)
        return IR_NONE;
    *axes = ir_axis_mask(node->attributes[IR_REDUCE_AXES]);
    return node->inputs[0];
}

IrValue match_uncast(const IrBuilder *b, IrValue x, DType dtype)
{
    enum { MAX_CASTS = 2 }; /* the end of one operator and the start of the next */
    for (int i = 0; i < MAX_CASTS && ir_match(b, x, IR_CAST); i++) {
        IrValue source = ir_node(b, x)->inputs[0];
        DType from = ir_dtype(b, source), to = ir_dtype(b, x), wide = dtype_accumulator(dtype);
        if (!(from == dtype && to == wide) && !(from == wide && to == dtype))
            break;
        x = source;
    }
    return x;
}

static int find_value(const IrValue *values, int count, IrValue x)
{
    for (int i = 0; i < count; i++) {
        if (values[i] == x)
            return i;
    }
    return -1;
}

bool match_claim(IrBuilder *b, const IrNode *root, const Rewriter *rewriter, const IrValue *leaves,
                 int leaf_count)
{
    IrValue members[MAX_MEMBERS];
    int uses[MAX_MEMBERS] = {0}, count = 0;
    for (int m = -1; m < count; m++) {
        const IrNode *node = m < 0 ? root : ir_node(b, members[m]);
        if (node->op == IR_INPUT || ir_has_trait(node, IR_CONTROL))
            return false;
        for (int i = 0; i < node->input_count; i++) {
            IrValue x = node->inputs[i];
            if (ir_is_constant(b, x) || find_value(leaves, leaf_count, x) >= 0)
                continue;
            int at = find_value(members, count, x);
            if (at < 0 && count == MAX_MEMBERS)
                return false;
            if (at < 0)
                members[at = count++] = x;
            uses[at]++;
        }
    }
    for (int m = 0; m < count; m++) {
        if (rewrite_use_count(rewriter, members[m]) > uses[m])
            return false;
    }
    for (int m = 0; m < count; m++)
        ir_add_origins(b, ir_node(b, members[m])->origins);
    return !error_failed(b->error);
}
