/* Gives a scale to each float input and output, and one step to each value that crosses the edge of
 * a region. */
#include <math.h>

#include "ir/regions.h"
#include "passes/fixed/lowering.h"
#include "passes/match.h"

enum { INPUT_HEADROOM = 4 };

static void add_scale(FixedLowering *l, const char *name, bool is_output, RealScale by)
{
    IrGraph *graph = l->r.b.graph;
    if (!ARRAY_PUSH(&graph->arena, &graph->scales, (IrPortScale){name, is_output, by}))
        error_no_memory(l->r.b.error);
}

/* Steps to the only user of `*at`, if that is `op` with a number. */
static bool follow(FixedLowering *l, IrValue *at, IrOp op, double *number)
{
    IrValue user = users_sole(&l->users, *at);
    const IrNode *node = user == IR_NONE ? NULL : l->r.old[user];
    if (!node || node->op != op || node->inputs[0] != *at ||
        (number && !fixed_is_number(l, node->inputs[1], number)))
        return false;
    *at = user;
    return true;
}

/* An input that is only quantized arrives that way. */
static DType find_quantization(FixedLowering *l, IrValue at, RealScale *by)
{
    double factor = 1, divisor = 1, zero = 0;
    while (follow(l, &at, IR_CAST, NULL)
               ? fixed_is_real(l->r.old[at])
               : follow(l, &at, IR_TRANSPOSE, NULL) || follow(l, &at, IR_RESHAPE, NULL))
        continue;
    if (!fixed_is_real(l->r.old[at]))
        return DTYPE_NONE;
    if (!follow(l, &at, IR_MUL, &factor))
        follow(l, &at, IR_DIV, &divisor);
    bool is_rounded = follow(l, &at, IR_ROUND, NULL);
    if (is_rounded)
        follow(l, &at, IR_ADD, &zero);
    if (!follow(l, &at, IR_SATURATE, NULL) && !(is_rounded && follow(l, &at, IR_CAST, NULL)))
        return DTYPE_NONE;
    DType dtype = l->r.old[at]->type.dtype;
    by->scale = (float)(divisor / factor), by->zero = (int32_t)fmax(fmin(zero, 65536), -65536);
    return by->zero == zero && dtype_size(dtype) <= 2 && !dtype_is_storage(dtype) &&
                   real_scale_is_valid(*by, dtype)
               ? dtype
               : DTYPE_NONE;
}

/* Any other has 16 bits. One that nothing reads needs no range. */
void fixed_lower_input(FixedLowering *l, IrValue old)
{
    IrBuilder *b = &l->r.b;
    const IrNode *node = l->r.old[old];
    RealScale by = {node->type.dtype};
    DType dtype = find_quantization(l, old, &by);
    Interval interval = fixed_interval(l, old, (Interval){0, 0, users_count(&l->users, old) > 0});
    if (dtype) {
        interval = (Interval){(scalar_to_double(scalar_lowest(dtype)) - by.zero) * by.scale,
                              (scalar_to_double(scalar_highest(dtype)) - by.zero) * by.scale};
    } else {
        fixed_require_interval(l, old, interval);
        dtype = DTYPE_I16;
        by = (RealScale){by.real, (float)(INPUT_HEADROOM / 2.0 * interval_step(interval, 15))};
    }
    IrNode input = *node;
    input.type.dtype = dtype;
    l->r.values[old] = ir_emit(b, &input);
    l->values[old].number =
        fixed_of(b, l->r.values[old], by.scale, -by.zero * (double)by.scale, interval);
    add_scale(l, node->name, false, by);
}

void fixed_lower_outputs(FixedLowering *l)
{
    IrBuilder *b = &l->r.b;
    for (int i = 0; i < b->graph->outputs.count; i++) {
        IrOutput output = b->graph->outputs.items[i];
        const IrNode *node = l->r.old[output.value];
        if (!fixed_is_real(node))
            continue;
        b->origins = node->origins;
        double scale;
        int64_t zero;
        Fixed x = fixed_make_uniform(&l->f, fixed_operand(l, output.value), &scale, &zero);
        l->r.values[output.value] = ir_broadcast(b, x.q, node->type.shape);
        if (!node->is_constant)
            l->values[output.value].number = x;
        add_scale(l, output.name, true, (RealScale){node->type.dtype, (float)scale, (int32_t)zero});
    }
}

static Interval interval_of(FixedLowering *l, IrValue old)
{
    if (l->r.old[old]->is_constant)
        return fixed_operand(l, old).interval;
    Interval interval = fixed_interval(l, old, (Interval){.is_guess = true});
    fixed_require_interval(l, old, interval);
    return interval;
}

static const IrNode *closing_of(const FixedLowering *l, IrValue opening)
{
    IrValue at = opening + 1;
    while (!ir_closes(l->r.old[at], opening))
        at++;
    return l->r.old[at];
}

/* The integers that a `carried` or a `row` reads must exist before the loop opens. They stand as
 * its new value until then. */
static void prepare_loop(FixedLowering *l, IrValue loop)
{
    const IrNode *end = closing_of(l, loop);
    for (const IrValue *user = users_of(&l->users, loop);
         user < users_of(&l->users, loop) + users_count(&l->users, loop); user++) {
        const IrNode *node = l->r.old[*user];
        if ((node->op != IR_CARRIED && node->op != IR_ROW) || !fixed_is_real(node))
            continue;
        Interval interval = fixed_operand(l, node->inputs[1]).interval;
        for (int i = IR_END_PAIRS; i < end->input_count; i += 2) {
            if (end->inputs[i] == *user)
                interval = interval_union(interval, interval_of(l, end->inputs[i + 1]));
        }
        l->values[*user].number.interval = interval;
        l->r.values[*user] =
            fixed_operand_at(l, node->inputs[1], interval_step(interval, FIXED_BITS));
    }
}

/* Of what a region's closing gives as its input `index`. */
static Interval interval_at_edge(FixedLowering *l, IrValue closing, int index)
{
    const IrNode *node = l->r.old[closing];
    if (node->op == IR_END && l->r.old[node->inputs[0]]->op == IR_LOOP)
        return l->values[node->inputs[index - index % 2]].number.interval;
    const IrNode *other = node->op == IR_ELSE ? closing_of(l, closing) : l->r.old[node->inputs[0]];
    Interval own = interval_of(l, node->inputs[index]);
    return interval_union(own, interval_of(l, other->inputs[index]));
}

static IrValue edge_input(FixedLowering *l, IrValue old, int index)
{
    const IrNode *node = l->r.old[old];
    IrValue input = node->inputs[index];
    if (!fixed_is_real(l->r.old[input]) || index == 0)
        return rebuild_value(&l->r, input);
    if (node->op == IR_CARRIED || node->op == IR_ROW)
        return l->r.values[old];
    if (l->r.old[node->inputs[0]]->op == IR_LOOP && index % 2 == 0)
        return l->r.values[input];
    return fixed_operand_at(l, input, interval_step(interval_at_edge(l, old, index), FIXED_BITS));
}

void fixed_lower_control(FixedLowering *l, IrValue old)
{
    IrBuilder *b = &l->r.b;
    const IrNode *node = l->r.old[old];
    if (node->op == IR_LOOP)
        prepare_loop(l, old);
    IrValue *inputs = rewrite_copy_inputs(b, node);
    for (int i = 0; inputs && i < node->input_count; i++)
        inputs[i] = edge_input(l, old, i);
    l->r.values[old] = rewrite_with_inputs(b, node, inputs);
}

Fixed fixed_control_number(FixedLowering *l, IrValue old)
{
    const IrNode *node = l->r.old[old];
    Interval interval = l->values[old].number.interval;
    if (node->op == IR_RESULT) {
        int index = (int)node->attributes[0].items[0];
        bool ends_loop = l->r.old[l->r.old[node->inputs[0]]->inputs[0]]->op == IR_LOOP;
        interval =
            interval_at_edge(l, node->inputs[0], ends_loop ? IR_END_PAIRS + 2 * index : 1 + index);
    }
    return fixed_of(&l->r.b, l->r.values[old], interval_step(interval, FIXED_BITS), 0, interval);
}
