/* The terms of uniform values. */
#include "runtime/simt/timing/derive.h"

typedef struct {
    Term term;
    int64_t sample;
} Uniform;

/* Keeps b - a from `low` to `high`, where the sample has it. */
static void keep_distance(Terms *terms, Uniform a, Uniform b, int64_t low, int64_t high)
{
    if (a.term == TERM_SAME && b.term == TERM_SAME)
        return;
    bool is_tame = min_i64(a.sample, b.sample) > -TAME && max_i64(a.sample, b.sample) < TAME;
    int64_t limit = is_tame ? TAME : 0;
    term_keep_within(terms, a.term, a.sample, -limit, limit);
    term_keep_within(terms, b.term, b.sample, -limit, limit);
    if (is_tame)
        term_keep_within(terms, term_linear(terms, b.term, 1, a.term, -1), b.sample - a.sample, low,
                         high);
}

/* Of a minimum or a maximum. A tie goes to the fixed side, as a whole tile's size does. */
static Term choose(Terms *terms, Uniform a, Uniform b, bool lesser)
{
    bool takes_a = a.sample == b.sample ? a.term == TERM_SAME : (a.sample < b.sample) == lesser;
    if (takes_a == lesser)
        keep_distance(terms, a, b, 0, INT64_MAX);
    else
        keep_distance(terms, a, b, INT64_MIN, 0);
    return takes_a ? a.term : b.term;
}

static void keep_order(Terms *terms, Uniform a, Uniform b)
{
    if (a.sample < b.sample)
        keep_distance(terms, a, b, 1, INT64_MAX);
    else
        keep_distance(terms, a, b, INT64_MIN, 0);
}

static void keep_turns(Terms *terms, Uniform from, Uniform to, Uniform step)
{
    term_keep(terms, step.term);
    uint64_t distance = (uint64_t)to.sample - (uint64_t)from.sample;
    if (from.sample >= to.sample) {
        keep_order(terms, from, to);
    } else if (step.sample > 0 && step.sample < TAME && distance < TAME) {
        int64_t reach = round_up((int64_t)distance, step.sample);
        keep_distance(terms, from, to, reach - step.sample + 1, reach);
    } else {
        term_keep(terms, term_opaque(terms, from.term, to.term));
    }
}

static Term multiply_add(Terms *terms, Uniform a, Uniform b, Uniform c)
{
    if (b.term == TERM_SAME)
        return term_linear(terms, a.term, b.sample, c.term, 1);
    if (a.term == TERM_SAME)
        return term_linear(terms, b.term, a.sample, c.term, 1);
    return term_opaque(terms, term_opaque(terms, a.term, b.term), c.term);
}

static Term divide(Terms *terms, Uniform a, Uniform b, bool remainder)
{
    if (b.term != TERM_SAME)
        return term_opaque(terms, a.term, b.term);
    return (remainder ? term_remainder : term_quotient)(terms, a.term, a.sample, b.sample);
}

static Term result_term(Terms *terms, SimtOpcode opcode, Uniform a, Uniform b, Uniform c)
{
    switch (opcode) {
    case SIMT_FOR: keep_turns(terms, a, b, c); return a.term;
    case SIMT_U_ADD: return term_linear(terms, a.term, 1, b.term, 1);
    case SIMT_U_SUB: return term_linear(terms, a.term, 1, b.term, -1);
    case SIMT_U_MIN:
    case SIMT_U_MAX: return choose(terms, a, b, opcode == SIMT_U_MIN);
    case SIMT_U_MUL_ADD: return multiply_add(terms, a, b, c);
    case SIMT_U_DIV:
    case SIMT_U_REM: return divide(terms, a, b, opcode == SIMT_U_REM);
    case SIMT_BLOCK_ID: return TERM_FIRST_ID + (Term)a.sample;
    default: return a.term;
    }
}

void derive_uniform(Values *values)
{
    const SimtOp *op = simt_block_op(values->block);
    const IsaInstruction *instruction = op->instruction;
    Uniform in[4] = {0};
    for (int i = 0; i < instruction->operand_count; i++) {
        IsaValue value = instruction->operands[i].value;
        in[i] = (Uniform){values_of_uniform(values, value),
                          operand_value(value, values->block->registers)};
    }
    if (op->opcode == SIMT_IF_LT)
        keep_order(values->terms, in[0], in[1]);
    else
        values->uniform[instruction->operands[0].value.number] =
            result_term(values->terms, op->opcode, in[1], in[2], in[3]);
}
