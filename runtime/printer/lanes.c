/* Instructions on lanes: ids, arithmetic, checks and shuffles. Each is a statement, in a loop if it
 * has several values. */
#include "runtime/printer/values.h"

const char *lanes_predicate(Printer *p, IsaLanes predicate)
{
    return SAY(p, "%sp%d", predicate.is_negated ? "!" : "", predicate.first);
}

const char *lanes_guard(Printer *p, const IsaInstruction *instruction)
{
    IsaLanes guard = instruction->guard;
    return writer_both(&p->w, p->active, guard.count ? lanes_predicate(p, guard) : NULL);
}

const char *lanes_shuffle(Printer *p, const char *bits, const char *lane)
{
    p->has_exchanges = true;
    return SAY(p, "SHUFFLE(%s, %s)", bits, lane);
}

static const char *symbol_of(ScalarOp op)
{
    static const char *const symbols[SCALAR_OP_COUNT] = {
        [SCALAR_ADD] = "+",  [SCALAR_SUB] = "-", [SCALAR_MUL] = "*", [SCALAR_DIV] = "/",
        [SCALAR_REM] = "%",  [SCALAR_EQ] = "==", [SCALAR_NE] = "!=", [SCALAR_LT] = "<",
        [SCALAR_LE] = "<=",  [SCALAR_AND] = "&", [SCALAR_OR] = "|",  [SCALAR_XOR] = "^",
        [SCALAR_SHL] = "<<", [SCALAR_SHR] = ">>"};
    return symbols[op];
}

static const char *call_kit(Printer *p, ScalarOp op, DType dtype, const char *a, const char *b)
{
    return SAY(p, "%s_%s(%s, %s)", scalar_op_info[op].name, value_class(dtype), a, b);
}

/* Most have the names of C's functions. */
static const char *float_result(Printer *p, ScalarOp op, DType dtype, const char *const *x)
{
    switch (op) {
    case SCALAR_NEG: return SAY(p, "-%s", x[0]);
    case SCALAR_ABS: return SAY(p, "fabs(%s)", x[0]);
    case SCALAR_ROUND: return SAY(p, "rint(%s)", x[0]);
    case SCALAR_REM: return SAY(p, "fmod(%s, %s)", x[0], x[1]);
    case SCALAR_POW: return SAY(p, "pow(%s, %s)", x[0], x[1]);
    case SCALAR_MULADD: return SAY(p, "fma(%s, %s, %s)", x[0], x[1], x[2]);
    case SCALAR_DIV:
    case SCALAR_MAX:
    case SCALAR_MIN: return call_kit(p, op, dtype, x[0], x[1]);
    default:
        return symbol_of(op) ? SAY(p, "%s %s %s", x[0], symbol_of(op), x[1])
                             : SAY(p, "%s(%s)", scalar_op_info[op].name, x[0]);
    }
}

static bool is_number_within(const IsaOperand *operand, int64_t least, int64_t most)
{
    uint64_t bits = operand_low_bits((uint64_t)operand->value.number, operand->dtype);
    int64_t number = scalar_to_int((Scalar){operand->dtype, bits});
    return !operand->lanes.count && !operand->value.is_register && number >= least &&
           number <= most;
}

/* An operator of C serves where it is defined for every value. An unsigned comparison that is
 * decided by a 0 would draw a warning. */
static const char *integer_result(Printer *p, ScalarOp op, const Slot *slots, const char *const *x)
{
    DType dtype = slots[0].operand->dtype;
    const char *a = slot_unsigned(p, slots[0]);
    bool is_plain = op != SCALAR_POW && op != SCALAR_MAX && op != SCALAR_MIN;
    switch (op) {
    case SCALAR_NEG: return SAY(p, "0u - %s", a);
    case SCALAR_NOT: return dtype == DTYPE_BOOL ? SAY(p, "!%s", x[0]) : SAY(p, "~%s", a);
    case SCALAR_ABS:
        return dtype_is_signed(dtype) ? SAY(p, "%s < 0 ? 0u - %s : %s", x[0], a, a) : a;
    case SCALAR_RESCALE: return SAY(p, "rescale(%s, %s, %s)", x[0], x[1], x[2]);
    case SCALAR_ADD:
    case SCALAR_SUB:
    case SCALAR_MUL: return SAY(p, "%s %s %s", a, symbol_of(op), slot_unsigned(p, slots[1]));
    case SCALAR_DIV:
    case SCALAR_REM: is_plain = is_number_within(slots[1].operand, 1, INT64_MAX); break;
    case SCALAR_SHL:
    case SCALAR_SHR: is_plain = is_number_within(slots[1].operand, 0, dtype_bits(dtype) - 1); break;
    case SCALAR_LT:
    case SCALAR_LE:
        if (!dtype_is_signed(dtype) && is_number_within(slots[op == SCALAR_LT].operand, 0, 0))
            return op == SCALAR_LT ? "0" : "1";
        break;
    default: break;
    }
    return is_plain ? SAY(p, "%s %s %s", op == SCALAR_SHL ? a : x[0], symbol_of(op), x[1])
                    : call_kit(p, op, dtype, x[0], x[1]);
}

/* These keep every bit. An f32 or an i32 reads better as its value, which does that too. */
static const char *move_statement(Printer *p, ScalarOp op, const Slot *slots)
{
    DType dtype = slots[0].operand->dtype;
    bool by_value = op != SCALAR_BITCAST && (dtype == DTYPE_F32 || dtype == DTYPE_I32);
    const char *(*read)(Printer *, Slot) = by_value ? slot_value : slot_bits;
    const char *result = op != SCALAR_SELECT ? read(p, slots[1])
                                             : SAY(p, "%s ? %s : %s", slot_value(p, slots[1]),
                                                   read(p, slots[2]), read(p, slots[3]));
    return (by_value ? slot_set_value : slot_set_bits)(p, slots[0], result);
}

static const char *map_result(Printer *p, ScalarOp op, const Slot *slots, const char *const *x)
{
    DType dtype = slots[1].operand->dtype;
    if (op == SCALAR_CAST || op == SCALAR_SATURATE)
        return value_convert(p, op, slots[0].operand->dtype, dtype, x[0]);
    return dtype_is_float(dtype) ? float_result(p, op, dtype, x)
                                 : integer_result(p, op, slots + 1, x);
}

static const char *statement_of(Printer *p, const SimtOp *op, const Slot *slots)
{
    Writer *w = &p->w;
    const IsaInstruction *instruction = op->instruction;
    if (op->opcode == SIMT_MAP &&
        (op->op == SCALAR_COPY || op->op == SCALAR_BITCAST || op->op == SCALAR_SELECT))
        return move_statement(p, op->op, slots);
    const char *x[SCALAR_MAX_OPERANDS] = {0}, *result;
    for (int i = 1; i < instruction->operand_count; i++)
        x[i - 1] = (op->opcode == SIMT_MAD ? slot_unsigned : slot_value)(p, slots[i]);
    switch (op->opcode) {
    case SIMT_THREAD_ID: result = term_text(w, p->thread); break;
    case SIMT_LANE_ID: result = term_text(w, p->lane); break;
    case SIMT_WARP_ID:
        result = term_text(w, term_div(w, p->thread, term_number(p->listing->warp)));
        break;
    case SIMT_MAD: result = SAY(p, "%s * %s + %s", x[0], x[1], x[2]); break;
    case SIMT_FMA:
        result =
            value_multiply_add(p, instruction->types[0], slots[0].operand->dtype, x[0], x[1], x[2]);
        break;
    default: result = map_result(p, op->op, slots, x);
    }
    return slot_set_value(p, slots[0], result);
}

/* A thread that fails touches no memory from then on, but still comes to every barrier. */
static const char *check_statement(Printer *p, const SimtOp *op, const Slot *slots)
{
    return SAY(p, "CHECK(%d, %s, %s, %s);", (int)(op - p->code->ops), slot_value(p, slots[0]),
               slot_value(p, slots[1]), slot_value(p, slots[2]));
}

static const char *source_lane(Printer *p, const SimtOp *op, Slot which)
{
    const char *lane = term_text(&p->w, p->lane), *number = slot_unsigned(p, which);
    bool is_within = is_number_within(which.operand, 0, p->listing->warp - 1);
    switch (op->opcode) {
    case SIMT_SHUFFLE_INDEX: return is_within ? number : SAY(p, "%s %% WARP", number);
    case SIMT_SHUFFLE_UP: return SAY(p, "lane_or_own(%s - %s, %s)", lane, number, lane);
    case SIMT_SHUFFLE_DOWN: return SAY(p, "lane_or_own(%s + %s, %s)", lane, number, lane);
    default:
        return is_within ? SAY(p, "%s ^ %s", lane, number)
                         : SAY(p, "lane_or_own(%s ^ %s, %s)", lane, number, lane);
    }
}

/* Every lane gives its value, but only those that take part keep what they get. */
static const char *shuffle_statement(Printer *p, const SimtOp *op, const Slot *slots,
                                     const char *guard)
{
    const char *bits = slot_bits(p, slots[1]), *lane = source_lane(p, op, slots[2]);
    if (dtype_size(slots[1].operand->dtype) < 8 && !guard)
        return slot_set_bits(p, slots[0], lanes_shuffle(p, bits, lane));
    const char *start = SAY(p, "u64 got = %s;", lanes_shuffle(p, SAY(p, "(u32)%s", bits), lane));
    if (dtype_size(slots[1].operand->dtype) == 8)
        start = SAY(p, "%s got |= (u64)%s << 32;", start,
                    lanes_shuffle(p, SAY(p, "(u32)(%s >> 32)", bits), lane));
    return SAY(p, "{ %s %s%s }", start, guard ? SAY(p, "if (%s) ", guard) : "",
               slot_set_bits(p, slots[0], "got"));
}

void lanes_print(Printer *p, const SimtOp *op)
{
    const IsaInstruction *instruction = op->instruction;
    int count = isa_repeat_count(instruction);
    Slot slots[1 + SCALAR_MAX_OPERANDS] = {{0}};
    for (int i = 0; i < instruction->operand_count; i++)
        slots[i] = (Slot){&instruction->operands[i], term_below("i", count)};
    const char *guard = lanes_guard(p, instruction);
    const char *each = count > 1 ? SAY(p, "EACH(i, %d) ", count) : "";
    if (simt_is_shuffle(op->opcode)) {
        LINE(p, "%s%s", each, shuffle_statement(p, op, slots, guard));
        return;
    }
    const char *statement =
        (op->opcode == SIMT_CHECK ? check_statement : statement_of)(p, op, slots);
    if (guard && count > 1)
        LINE(p, "if (%s) { %s%s }", guard, each, statement);
    else
        LINE(p, "%s%s", guard ? SAY(p, "if (%s) ", guard) : each, statement);
}
