/* The builder's functions for branches and loops. A loop's carried values directly follow it, and
 * an end's results follow that, so both are found by counting. */
#include "ir/builder.h"

#include "ir/regions.h"

static IrValue emit_on(IrBuilder *b, IrOp op, const IrValue *inputs, int count, IrInts attribute)
{
    return ir_emit(
        b, &(IrNode){op, .input_count = count, .inputs = inputs, .attributes = {attribute}});
}

/* Room for a node's inputs, of which the first is `region`. NULL after any failure. */
static IrValue *start_inputs(IrBuilder *b, IrValue region, int count)
{
    IrValue *inputs = error_failed(b->error) ? NULL : ARENA_NEW(&b->graph->arena, IrValue, count);
    if (inputs)
        inputs[0] = region;
    else
        error_no_memory(b->error);
    return inputs;
}

static IrValue end_branch(IrBuilder *b, IrOp op, IrValue region, const IrValue *values, int count)
{
    IrValue *inputs = start_inputs(b, region, 1 + count);
    for (int i = 0; inputs && i < count; i++)
        inputs[1 + i] = values[i];
    return emit_on(b, op, inputs, 1 + count, (IrInts){0});
}

static IrValue add_results(IrBuilder *b, IrValue end, int count)
{
    for (int i = 0; i < count; i++)
        emit_on(b, IR_RESULT, &end, 1, IR_INTS(i));
    return end;
}

IrValue ir_open_if(IrBuilder *b, IrValue condition)
{
    return emit_on(b, IR_IF, &condition, 1, (IrInts){0});
}

IrValue ir_else(IrBuilder *b, IrValue region, const IrValue *values, int count)
{
    return end_branch(b, IR_ELSE, region, values, count);
}

IrValue ir_close_if(IrBuilder *b, IrValue region, const IrValue *values, int count)
{
    return add_results(b, end_branch(b, IR_END, region, values, count), count);
}

static IrValue or_true(IrBuilder *b, IrValue condition)
{
    return condition == IR_NONE ? ir_number(b, DTYPE_BOOL, 1) : condition;
}

static IrValue carry(IrBuilder *b, IrValue loop, IrValue initial)
{
    return emit_on(b, IR_CARRIED, (IrValue[]){loop, initial}, 2, (IrInts){0});
}

IrValue ir_open_loop(IrBuilder *b, int64_t limit, IrValue condition, const IrValue *initial,
                     int count)
{
    condition = or_true(b, condition);
    IrValue loop = emit_on(b, IR_LOOP, &condition, 1, IR_INTS(limit));
    for (int i = 0; i < count; i++)
        carry(b, loop, initial[i]);
    return loop;
}

/* The node `index` places after the one that follows `mark`, if it is an `op` of that mark. */
static IrValue find_after(const IrBuilder *b, IrValue mark, int index, IrOp op)
{
    const IrNode *node = mark < 0 || index < 0 ? NULL : ir_match(b, mark + 1 + index, op);
    return node && node->inputs[0] == mark ? mark + 1 + index : IR_NONE;
}

IrValue ir_carried(IrBuilder *b, IrValue loop, int index)
{
    IrValue carried = find_after(b, loop, index, IR_CARRIED);
    return carried != IR_NONE ? carried : ir_fail(b, "the loop carries no value %d", index);
}

IrValue ir_result(IrBuilder *b, IrValue end, int index)
{
    IrValue result = find_after(b, end, index, IR_RESULT);
    return result != IR_NONE ? result : ir_fail(b, "the region has no result %d", index);
}

IrValue ir_turn(IrBuilder *b, IrValue loop)
{
    return emit_on(b, IR_TURN, &loop, 1, (IrInts){0});
}

IrValue ir_at_turn(IrBuilder *b, IrValue loop, IrValue x)
{
    return emit_on(b, IR_ROW, (IrValue[]){loop, x}, 2, (IrInts){0});
}

/* A carried value of zeros, with a row like `x` for each turn. */
static IrValue carry_stack(IrBuilder *b, IrValue loop, IrValue x)
{
    const IrNode *opening = ir_match(b, loop, IR_LOOP);
    if (!opening || ir_loop_limit(opening) == IR_NO_LIMIT || ir_rank(b, x) == MAX_RANK)
        return ir_fail(b, "only a loop with a limit can stack values, of up to %d dimensions",
                       MAX_RANK - 1);
    Shape shape = SHAPE(ir_loop_limit(opening));
    for (int d = 0; d < ir_rank(b, x); d++)
        shape.dims[shape.rank++] = ir_dim(b, x, d);
    return carry(b, loop, ir_broadcast(b, ir_scalar(b, (Scalar){ir_dtype(b, x), 0}), shape));
}

IrValue ir_close_loop(IrBuilder *b, IrValue loop, IrValue condition, const IrValue *values,
                      int count)
{
    IrValue *inputs = start_inputs(b, loop, IR_END_PAIRS + 2 * count);
    if (!inputs)
        return IR_NONE;
    inputs[IR_END_CONDITION] = or_true(b, condition);
    for (int i = 0; i < count; i++) {
        IrValue *pair = &inputs[IR_END_PAIRS + 2 * i];
        pair[0] = find_after(b, loop, i, IR_CARRIED);
        pair[1] = values[i];
        if (pair[0] == IR_NONE)
            pair[0] = carry_stack(b, loop, values[i]);
        else if (ir_rank(b, pair[0]) != ir_rank(b, pair[1]))
            ir_fail(b, "carried value %d changes its rank", i);
    }
    return add_results(b, emit_on(b, IR_END, inputs, IR_END_PAIRS + 2 * count, (IrInts){0}), count);
}
