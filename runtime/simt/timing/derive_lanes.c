/* The terms of lane values. The arithmetic of indices, in 32 and 64 bits, is followed exactly.
 * Anything else gives an opaque term, which is no less right: if a cost turns out to depend on it,
 * there are only more kinds. */
#include "runtime/simt/timing/derive.h"

enum { MAX_LANE_OPERANDS = 3 };

/* One value of the instruction. */
typedef struct {
    Values *values;
    Terms *terms;
    const IsaOperand *operands; /* after the result */
    int index;
    Term in[MAX_LANE_OPERANDS];
} Derivation;

/* Empty if `low` > `high`. */
typedef struct {
    int64_t low, high;
} Range;

static const Range empty_range = {INT64_MAX, INT64_MIN};

static void widen(Range *range, int64_t value)
{
    *range = (Range){min_i64(range->low, value), max_i64(range->high, value)};
}

static bool is_index_type(DType dtype)
{
    return dtype_is_integer(dtype) && dtype_size(dtype) >= 4;
}

static int64_t lane_value(const Derivation *d, int operand, int warp, int lane)
{
    const IsaOperand *source = &d->operands[operand];
    uint64_t bits = simt_block_value(d->values->block, source, warp, lane, d->index);
    return source->dtype == DTYPE_I32 ? (int32_t)bits : (int64_t)bits;
}

#define FOR_EACH_LANE(d, warp, lane)                                  \
    for (int(warp) = 0; (warp) < (d)->values->block->warps; (warp)++) \
        for (LaneMask left = (d)->values->taking[warp], (lane) = 0;   \
             left && ((lane) = (LaneMask)__builtin_ctzll(left), true); left &= left - 1)

static Range range_of(const Derivation *d, int operand)
{
    Range range = empty_range;
    if (!d->operands[operand].lanes.count) {
        widen(&range, lane_value(d, operand, 0, 0));
        return range;
    }
    FOR_EACH_LANE(d, warp, lane)
    widen(&range, lane_value(d, operand, warp, (int)lane));
    return range;
}

static void keep_range_within(Terms *terms, Term term, Range range, Range bounds)
{
    if (range.low > range.high)
        return;
    term_keep_within(terms, term, range.low, bounds.low, bounds.high);
    term_keep_within(terms, term, range.high, bounds.low, bounds.high);
}

/* Keeps an operand from wrapping, and at `least` or above. False if the sample is beyond that. */
static bool keep_tame(const Derivation *d, int operand, int64_t least)
{
    DType dtype = d->operands[operand].dtype;
    int64_t top = dtype == DTYPE_I32 ? INT32_MAX : dtype == DTYPE_U32 ? UINT32_MAX : TAME;
    Range bounds = {max_i64(least, dtype_is_signed(dtype) ? -top : 0), top};
    Range range = range_of(d, operand);
    if (range.low < bounds.low || range.high > bounds.high)
        return false;
    keep_range_within(d->terms, d->in[operand], range, bounds);
    return true;
}

/* Whether an operand is one number in all lanes of all blocks. */
static bool is_constant(const Derivation *d, int operand, int64_t *number)
{
    if (d->in[operand] != TERM_SAME)
        return false;
    Range range = range_of(d, operand);
    *number = range.low;
    return range.low == range.high;
}

static Term opaque(const Derivation *d)
{
    Term term = term_opaque(d->terms, d->in[0], d->in[1]);
    return d->in[2] == TERM_SAME ? term : term_opaque(d->terms, term, d->in[2]);
}

static Term multiply_add(const Derivation *d)
{
    int64_t factor;
    if (d->in[0] == TERM_SAME && d->in[1] == TERM_SAME)
        return d->in[2];
    for (int i = 0; i < 2; i++)
        if (is_constant(d, i, &factor))
            return term_linear(d->terms, d->in[1 - i], factor, d->in[2], 1);
    return opaque(d);
}

/* The lanes' quotients move together for as long as no remainder passes either end. */
static Term divide(const Derivation *d, int64_t divisor, bool remainder)
{
    if (divisor <= 0 || !keep_tame(d, 0, 0))
        return opaque(d);
    Range remainders = empty_range;
    int64_t sample = 0;
    FOR_EACH_LANE(d, warp, lane)
    {
        sample = lane_value(d, 0, warp, (int)lane);
        widen(&remainders, sample % divisor);
    }
    Term moved = term_remainder(d->terms, d->in[0], sample, divisor);
    keep_range_within(d->terms, moved, remainders, (Range){0, divisor - 1});
    return remainder ? moved : term_quotient(d->terms, d->in[0], sample, divisor);
}

static Term by_constant(const Derivation *d, ScalarOp op)
{
    int64_t b, bits = 8 * dtype_size(d->operands[0].dtype);
    if (!is_constant(d, 1, &b) || b < 0 || b >= TAME)
        return opaque(d);
    if (op == SCALAR_DIV || op == SCALAR_REM)
        return divide(d, b, op == SCALAR_REM);
    if (op == SCALAR_AND)
        return b & (b + 1) ? opaque(d) : divide(d, b + 1, true);
    if (b >= bits - 1)
        return opaque(d);
    return op == SCALAR_SHR ? divide(d, (int64_t)1 << b, false)
                            : term_linear(d->terms, d->in[0], (int64_t)1 << b, TERM_SAME, 0);
}

/* Keeps a - b below `threshold` in the lanes where it is, and not below it in the others. Gives
 * whether there are lanes of each sort. */
static void keep_sides(const Derivation *d, int64_t threshold, bool *below, bool *above)
{
    Range sides[2] = {empty_range, empty_range};
    FOR_EACH_LANE(d, warp, lane)
    {
        int64_t gap = lane_value(d, 0, warp, (int)lane) - lane_value(d, 1, warp, (int)lane);
        widen(&sides[gap >= threshold], gap);
    }
    Term term = term_linear(d->terms, d->in[0], 1, d->in[1], -1);
    keep_range_within(d->terms, term, sides[0], (Range){INT64_MIN, threshold - 1});
    keep_range_within(d->terms, term, sides[1], (Range){threshold, INT64_MAX});
    *below = sides[0].low <= sides[0].high;
    *above = sides[1].low <= sides[1].high;
}

static Term compare(const Derivation *d, ScalarOp op)
{
    if (!keep_tame(d, 0, INT64_MIN) || !keep_tame(d, 1, INT64_MIN))
        return opaque(d);
    bool below, above;
    keep_sides(d, op == SCALAR_LE, &below, &above);
    if (op == SCALAR_EQ || op == SCALAR_NE)
        keep_sides(d, 1, &below, &above);
    if (op != SCALAR_MIN && op != SCALAR_MAX)
        return TERM_SAME;
    if (below && above)
        return d->in[0] == d->in[1] ? d->in[0] : opaque(d);
    return d->in[below == (op == SCALAR_MIN) ? 0 : 1];
}

static Term select_side(const Derivation *d)
{
    int64_t condition;
    if (d->in[0] == TERM_SAME && d->in[1] == d->in[2])
        return d->in[1];
    return is_constant(d, 0, &condition) ? d->in[condition ? 1 : 2] : opaque(d);
}

static Term map(const Derivation *d, ScalarOp op, DType result)
{
    switch (op) {
    case SCALAR_COPY: return d->in[0];
    case SCALAR_CAST:
        return is_index_type(result) && keep_tame(d, 0, INT64_MIN) ? d->in[0] : opaque(d);
    case SCALAR_SELECT: return select_side(d);
    case SCALAR_ADD: return term_linear(d->terms, d->in[0], 1, d->in[1], 1);
    case SCALAR_SUB: return term_linear(d->terms, d->in[0], 1, d->in[1], -1);
    case SCALAR_NEG: return term_linear(d->terms, d->in[0], -1, TERM_SAME, 0);
    case SCALAR_MUL: return multiply_add(d);
    case SCALAR_DIV:
    case SCALAR_REM:
    case SCALAR_AND:
    case SCALAR_SHL:
    case SCALAR_SHR: return by_constant(d, op);
    case SCALAR_MIN:
    case SCALAR_MAX:
    case SCALAR_EQ:
    case SCALAR_NE:
    case SCALAR_LT:
    case SCALAR_LE: return compare(d, op);
    default: return opaque(d);
    }
}

static Term result_term(Derivation *d, const SimtOp *op)
{
    bool differs = false, is_followed = true;
    for (int i = 0; i + 1 < op->instruction->operand_count; i++) {
        Term term = d->in[i] = values_of_operand(d->values, &d->operands[i], d->index);
        if (term == TERM_UNKNOWN)
            return term;
        differs |= term != TERM_SAME;
        is_followed &= term == TERM_SAME ||
                       (is_index_type(d->operands[i].dtype) && !term_is_opaque(d->terms, term));
    }
    if (!differs || !is_followed)
        return opaque(d);
    if (op->opcode == SIMT_MAP)
        return map(d, op->op, op->instruction->operands[0].dtype);
    if (op->opcode == SIMT_FMA || op->opcode == SIMT_MAD)
        return multiply_add(d);
    return d->in[1] == TERM_SAME ? d->in[0] : opaque(d); /* a shuffle */
}

static Term place_term(Values *values, const SimtOp *op)
{
    int item = op->opcode == SIMT_FRAGMENT_ROW ? FRAGMENT_ROW_AT : FRAGMENT_COLUMN_AT;
    int64_t number = op->instruction->operands[1].items[item].number;
    return values_of_lanes(values, (IsaLanes){(uint8_t)number, 1});
}

bool derive_lanes(Values *values)
{
    const SimtOp *op = simt_block_op(values->block);
    const IsaOperand *result = op->instruction->operands;
    bool is_place = op->opcode == SIMT_FRAGMENT_ROW || op->opcode == SIMT_FRAGMENT_COLUMN;
    Term place = is_place ? place_term(values, op) : TERM_SAME;
    bool is_known = false;
    for (int i = 0; i < isa_value_count(result); i++) {
        Derivation d = {values, values->terms, result + 1, i};
        Term term = is_place ? place : result_term(&d, op);
        values_assign(values, result, i, term);
        is_known |= term != TERM_UNKNOWN;
    }
    return is_known;
}
