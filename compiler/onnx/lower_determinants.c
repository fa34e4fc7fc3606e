/* Det, by Gaussian elimination with partial pivoting. Each turn of a loop clears one column of
 * every matrix. Rows are not swapped: those that have held a pivot are only marked. */
#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"

/* What the loop carries: [count, n, n], [count, n, 1] and [count, 1, 1]. */
enum { MATRICES, IS_FREE, PRODUCTS, CARRIED_COUNT };

/* To lift the pivot's row over those that are still free above it takes a swap for each. */
static IrValue signed_pivot(IrBuilder *b, IrValue pivot, IrValue is_passed)
{
    IrValue swaps = ir_reduce(b, IR_ADD, ir_cast(b, is_passed, DTYPE_I32), 1u << 1);
    IrValue is_odd = ir_cast(b, ir_binary_number(b, IR_AND, swaps, 1), DTYPE_BOOL);
    return ir_select(b, is_odd, ir_unary(b, IR_NEG, pivot), pivot);
}

static void clear_column(IrBuilder *b, IrValue index, IrValue *values)
{
    IrValue x = values[MATRICES], is_free = values[IS_FREE];
    IrValue column = ir_gather(b, x, ir_raise_rank(b, index, 3), 2);
    IrValue sizes = onnx_keep_where(b, is_free, ir_unary(b, IR_ABS, column), -1);
    IrValue chosen = onnx_find_peak(b, IR_MAX, sizes, 1, false), row = onnx_coordinate(b, x, 1);
    IrValue pivot = ir_gather(b, column, chosen, 1);
    IrValue is_passed = ir_binary(b, IR_AND, is_free, ir_binary(b, IR_LT, row, chosen));
    values[PRODUCTS] = ir_binary(b, IR_MUL, values[PRODUCTS], signed_pivot(b, pivot, is_passed));
    values[IS_FREE] = ir_binary(b, IR_AND, is_free, ir_binary(b, IR_NE, row, chosen));
    IrValue is_regular = ir_binary_number(b, IR_NE, pivot, 0);
    IrValue factors = onnx_keep_where(b, is_regular, ir_binary(b, IR_DIV, column, pivot), 0);
    IrValue multiples = ir_binary(b, IR_MUL, factors, ir_gather(b, x, chosen, 1));
    values[MATRICES] = ir_binary(b, IR_SUB, x, multiples);
}

static IrValue lower_det(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    Shape batch = ir_shape(b, x);
    int64_t size = ir_dim(b, x, batch.rank - 1);
    if (!onnx_check_rank(b, node, 0, 2, MAX_RANK) || ir_dim(b, x, batch.rank - 2) != size ||
        !dtype_is_float(ir_dtype(b, x)))
        return ir_fail(b, "the matrices must be square, and hold floats");
    batch.rank -= 2;
    if (size == 0)
        return onnx_filled(b, ir_dtype(b, x), batch, 1);
    int64_t count = shape_elements(&batch);
    IrValue values[CARRIED_COUNT] = {ir_reshape(b, x, SHAPE(count, size, size))};
    values[IS_FREE] = onnx_filled(b, DTYPE_BOOL, SHAPE(count, size, 1), 1);
    values[PRODUCTS] = onnx_filled(b, ir_dtype(b, x), SHAPE(count, 1, 1), 1);
    IrValue loop = ir_open_loop(b, size, IR_NONE, values, CARRIED_COUNT);
    for (int i = 0; i < CARRIED_COUNT; i++)
        values[i] = ir_carried(b, loop, i);
    clear_column(b, ir_turn(b, loop), values);
    IrValue end = ir_close_loop(b, loop, IR_NONE, values, CARRIED_COUNT);
    return ir_reshape(b, ir_result(b, end, PRODUCTS), batch);
}

static const OnnxOperator operators[] = {
    {"Det", lower_det, 1, 1, .is_wide = true, .note = "A loop, with a turn for each column."},
};
const OnnxOperatorGroup onnx_determinants = {"Determinants", operators, COUNT_OF(operators)};
