/* The builder's functions for run-time lengths. */
#include "ir/builder.h"

IrValue ir_length(IrBuilder *b, int length)
{
    return ir_emit(b, &(IrNode){IR_LENGTH, .attributes = {IR_INTS(length)}});
}

IrValue ir_mask(IrBuilder *b, IrOp fold, IrValue x, int axis, int length)
{
    return ir_emit(b, &(IrNode){IR_MASK, .input_count = 1, .inputs = &x,
                                .attributes = {IR_INTS(fold), IR_INTS(axis), IR_INTS(length)}});
}

/* Ready to broadcast. */
static IrValue is_before(IrBuilder *b, IrValue x, int axis, IrValue count)
{
    return ir_binary(b, IR_LT, ir_coordinate(b, ir_dim(b, x, axis), axis, ir_rank(b, x)), count);
}

IrValue ir_fill_from(IrBuilder *b, IrValue x, int axis, IrValue count, Scalar fill)
{
    IrValue is_kept = is_before(b, x, axis, count);
    return ir_select(b, is_kept, x, ir_scalar(b, fill));
}

IrValue ir_place_from(IrBuilder *b, IrValue x, IrValue part, int axis, IrValue start)
{
    IrValue is_kept = is_before(b, x, axis, start);
    if (ir_dim(b, part, axis) == 1)
        return ir_select(b, is_kept, x, part);
    IrValue places = ir_coordinate(b, ir_dim(b, x, axis), axis, ir_rank(b, x));
    places = ir_binary_number(b, IR_MAX, ir_binary(b, IR_SUB, places, start), 0);
    places = ir_binary_number(b, IR_MIN, places, (double)(ir_dim(b, part, axis) - 1));
    return ir_select(b, is_kept, x, ir_gather(b, part, places, axis));
}
