/* Finds the functions of one value that a single table can stand for. */
#include <math.h>

#include "passes/family.h"
#include "passes/fixed/lowering.h"
#include "passes/fixed/tables.h"

/* A function that one table stands for has at most so many ops in a row. */
enum { LONGEST_CHAIN = 10 };

/* Interpolating would blur a corner or a jump. */
static bool is_smooth(const IrNode *node)
{
    switch (node->op) {
    case IR_ADD:
    case IR_SUB:
    case IR_MUL:
    case IR_MULADD:
    case IR_NEG: return true;
    default: return fixed_is_slow(node) && node->op != IR_REM;
    }
}

/* The segments of one table over all of these would be too coarse. */
static bool has_many_periods(FixedLowering *l, const IrNode *node)
{
    return (node->op == IR_SIN || node->op == IR_COS) &&
           interval_peak(fixed_operand(l, node->inputs[0]).interval) > 2 * M_PI;
}

/* And so would those near 0, for a negative power. */
static bool has_pole(FixedLowering *l, const IrNode *node)
{
    double exponent;
    return node->op == IR_POW && fixed_is_number(l, node->inputs[1], &exponent) && exponent < 0;
}

void fixed_find_source(FixedLowering *l, IrValue old)
{
    const IrNode *node = l->r.old[old];
    FixedValue chain = {.source = IR_NONE,
                        .is_transcendental =
                            fixed_is_slow(node) && node->op != IR_DIV && node->op != IR_SQRT};
    bool is_function = is_smooth(node) && node->type.dtype == DTYPE_F32 &&
                       !has_many_periods(l, node) && !has_pole(l, node);
    for (int i = 0; i < node->input_count && is_function; i++) {
        const FixedValue *input = &l->values[node->inputs[i]];
        if (fixed_input_of(l, node, i)->is_constant) {
            is_function = fixed_is_number(l, node->inputs[i], &(double){0});
            continue;
        }
        is_function = fixed_input_of(l, node, i)->type.dtype == DTYPE_F32 &&
                      shape_equal(&fixed_input_of(l, node, i)->type.shape, &node->type.shape) &&
                      (chain.source == IR_NONE || chain.source == input->source);
        chain.source = input->source;
        chain.distance = (int)max_i64(chain.distance, input->distance + 1);
        chain.is_transcendental |= input->is_transcendental;
    }
    if (is_function && chain.distance <= LONGEST_CHAIN)
        l->values[old] = chain;
}

/* A table has to cover its source. Calibration has seen a quantized product, for one, but not the
 * sums that are scaled to give it. */
void fixed_settle_source(FixedLowering *l, IrValue old)
{
    FixedValue *own = &l->values[old];
    if (!own->number.interval.is_guess && fixed_operand(l, own->source).interval.is_guess)
        *own = (FixedValue){own->number, old};
}

typedef struct {
    FixedLowering *l;
    IrValue value, source;
} Chain;

static void apply_chain(const void *context, double *values)
{
    const Chain *chain = context;
    const IrNode *node = chain->l->r.old[chain->value];
    double operands[SCALAR_MAX_OPERANDS][TABLE_POINTS];
    ScalarRow rows[SCALAR_MAX_OPERANDS];
    if (chain->value == chain->source)
        return;
    for (int i = 0; i < node->input_count; i++) {
        memcpy(operands[i], values, sizeof operands[i]);
        rows[i] = (ScalarRow){operands[i], DTYPE_F64,
                              !fixed_is_number(chain->l, node->inputs[i], operands[i])};
        if (rows[i].stride)
            apply_chain(&(Chain){chain->l, node->inputs[i], chain->source}, operands[i]);
    }
    scalar_apply((ScalarOp)node->op, TABLE_POINTS, (ScalarRow){values, DTYPE_F64, 1}, rows);
}

bool fixed_copies_tables(const FixedLowering *l)
{
    return pass_family(l->context->target)->has_residents && l->context->keeps_on_chip;
}

/* Whether `value` comes of `ancestor` through smooth ops with one varying operand each. */
static bool descends_from(const FixedLowering *l, IrValue value, IrValue ancestor)
{
    for (int steps = 0; value != ancestor && steps < LONGEST_CHAIN; steps++) {
        const IrNode *node = l->r.old[value];
        int side = node->input_count == 2 && fixed_input_of(l, node, 0)->is_constant;
        if (l->values[value].source == value || node->input_count > 2 ||
            (node->input_count == 2 && !fixed_input_of(l, node, !side)->is_constant))
            return false;
        value = node->inputs[side];
    }
    return value == ancestor;
}

/* Where a select takes a function only on one side of a number, as in an ELU, the table need not
 * cover the other, on which exp would take all its bits. Gives the value that is compared. */
static IrValue find_taken_side(FixedLowering *l, IrValue old, double *least, double *most)
{
    IrValue at = old, user = users_sole(&l->users, at);
    while (user != IR_NONE && is_smooth(l->r.old[user]))
        user = users_sole(&l->users, at = user);
    const IrNode *select = user == IR_NONE ? NULL : l->r.old[user];
    if (!select || select->op != IR_SELECT || select->inputs[1] == select->inputs[2])
        return IR_NONE;
    const IrNode *test = fixed_input_of(l, select, 0);
    double number;
    for (int side = 0; side < 2 && (test->op == IR_LT || test->op == IR_LE); side++) {
        if (fixed_is_number(l, test->inputs[!side], &number) &&
            descends_from(l, old, test->inputs[side]) &&
            shape_equal(&test->type.shape, &l->r.old[old]->type.shape)) {
            *((select->inputs[1] == at) == side ? least : most) = number;
            return test->inputs[side];
        }
    }
    return IR_NONE;
}

static Fixed lower_alone(FixedLowering *l, IrValue old)
{
    const IrNode *node = l->r.old[old];
    Fixed x = fixed_operand(l, node->inputs[0]);
    fixed_require_interval(l, node->inputs[0], x.interval);
    if (node->op != IR_POW)
        return fixed_periodic(&l->f, x, (ScalarOp)node->op, fixed_copies_tables(l));
    Interval result = fixed_interval(l, old, (Interval){.is_guess = true});
    fixed_require_interval(l, old, result);
    return fixed_negative_power(&l->f, x, fixed_operand(l, node->inputs[1]).interval.low, result,
                                fixed_copies_tables(l));
}

Fixed fixed_lower_function(FixedLowering *l, IrValue old)
{
    const IrNode *node = l->r.old[old];
    Chain chain = {l, old, l->values[old].source};
    if (chain.source == old)
        chain.source = node->inputs[fixed_input_of(l, node, 0)->is_constant];
    if (has_many_periods(l, node) || has_pole(l, node))
        return lower_alone(l, old);
    double least = -INFINITY, most = INFINITY;
    IrValue compared = find_taken_side(l, old, &least, &most);
    chain.source = compared == IR_NONE ? chain.source : compared;
    Fixed x = fixed_clip(fixed_clip(fixed_operand(l, chain.source), IR_MAX, least), IR_MIN, most);
    fixed_require_interval(l, chain.source, x.interval);
    return fixed_look_up(&l->f, x, (TableFunction){apply_chain, &chain, fixed_copies_tables(l)});
}
