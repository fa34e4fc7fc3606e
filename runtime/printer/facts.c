/* Follows the ranges and alignments of registers through the code, as that is printed. */
#include <inttypes.h>

#include "runtime/printer/printer.h"

#define ANY_I32 ((Bounds){INT32_MIN, INT32_MAX})

void facts_forget_lanes(Printer *p, IsaLanes lanes)
{
    for (int i = 0; i < lanes.count && !lanes.is_predicate; i++)
        p->facts.lanes[lanes.first + i] = (struct LaneFact){ANY_I32};
}

Term facts_read(Printer *p, IsaValue value)
{
    if (!value.is_register)
        return term_number(value.number);
    struct UniformFact *fact = &p->facts.uniforms[value.number];
    Term term = term_variable(SAY(p, "r%" PRId64, value.number), fact->bounds);
    if (!term_is_number(term)) {
        fact->is_used = true;
        fact->is_wide |= term.is_wide;
        fact->needs_initial |= !p->facts.surely_written.has[value.number];
    }
    return term;
}

Term facts_read_lane(Printer *p, int number)
{
    Term term = term_variable(SAY(p, "v[%d].i32", number), p->facts.lanes[number].bounds);
    term.is_wide = false;
    return term;
}

void facts_assign(Printer *p, int64_t number, Term value)
{
    struct UniformFact *fact = &p->facts.uniforms[number];
    LINE(p, "r%" PRId64 " = %s;", number, term_text(&p->w, value));
    fact->bounds = value.bounds;
    fact->is_wide |= !bounds_fit_int(value.bounds);
    fact->is_used = p->facts.surely_written.has[number] = true;
}

Term facts_evaluate(Printer *p, const SimtOp *op)
{
    Writer *w = &p->w;
    const IsaInstruction *instruction = op->instruction;
    Term x[3] = {{{0}}};
    for (int i = 1; i < instruction->operand_count; i++)
        x[i - 1] = facts_read(p, instruction->operands[i].value);
    switch (op->opcode) {
    case SIMT_U_ADD: return term_add(w, x[0], x[1]);
    case SIMT_U_SUB: return term_sub(w, x[0], x[1]);
    case SIMT_U_MIN: return term_min(w, x[0], x[1]);
    case SIMT_U_MAX: return term_max(w, x[0], x[1]);
    case SIMT_U_MUL_ADD: return term_add(w, term_mul(w, x[0], x[1]), x[2]);
    case SIMT_U_DIV: return term_div(w, x[0], x[1]);
    case SIMT_U_REM: return term_rem(w, x[0], x[1]);
    case SIMT_BLOCK_ID: return p->block[x[0].bounds.least];
    default: return x[0];
    }
}

static Term read_i32(Printer *p, const IsaOperand *operand, bool *is_same_in_warp)
{
    if (operand->lanes.count) {
        *is_same_in_warp &= p->facts.lanes[operand->lanes.first].is_same_in_warp;
        return facts_read_lane(p, operand->lanes.first);
    }
    return operand->value.is_register ? term_variable("", ANY_I32)
                                      : term_number((int32_t)operand->value.number);
}

static Bounds map_bounds(Writer *w, ScalarOp op, Term a, Term b)
{
    bool is_small = term_is_number(b) && b.bounds.least >= 0 && b.bounds.least < 31;
    Term power = term_number(is_small ? (int64_t)1 << b.bounds.least : 0);
    switch (op) {
    case SCALAR_COPY: return a.bounds;
    case SCALAR_ADD: return term_add(w, a, b).bounds;
    case SCALAR_MUL: return term_mul(w, a, b).bounds;
    case SCALAR_DIV: return term_div(w, a, b).bounds;
    case SCALAR_REM: return term_rem(w, a, b).bounds;
    case SCALAR_SHL: return is_small ? term_mul(w, a, power).bounds : ANY_I32;
    case SCALAR_SHR: return a.bounds.least >= 0 ? term_div(w, a, power).bounds : ANY_I32;
    case SCALAR_AND: return b.bounds.least >= 0 ? (Bounds){0, b.bounds.most} : ANY_I32;
    default: return ANY_I32;
    }
}

/* Enough for where fragments start. */
static struct LaneFact index_fact(Printer *p, const SimtOp *op)
{
    const IsaInstruction *instruction = op->instruction;
    int64_t warps = ceil_div(p->needs.threads, p->listing->warp);
    if (op->opcode == SIMT_THREAD_ID || op->opcode == SIMT_LANE_ID)
        return (struct LaneFact){(op->opcode == SIMT_LANE_ID ? p->lane : p->thread).bounds};
    if (op->opcode == SIMT_WARP_ID)
        return (struct LaneFact){term_below("", warps).bounds, true};
    if (op->opcode != SIMT_MAP || instruction->operand_count > 3 ||
        instruction->operands[1].dtype != DTYPE_I32)
        return (struct LaneFact){ANY_I32};
    bool is_same = true;
    Term a = read_i32(p, &instruction->operands[1], &is_same);
    Term b = read_i32(p, &instruction->operands[instruction->operand_count - 1], &is_same);
    Bounds bounds = map_bounds(&p->w, op->op, a, b);
    return (struct LaneFact){bounds_fit_int(bounds) ? bounds : ANY_I32, is_same};
}

void facts_follow_lanes(Printer *p, const SimtOp *op)
{
    const IsaInstruction *instruction = op->instruction;
    IsaLanes result = isa_result_lanes(instruction);
    if (result.count == 1 && instruction->operands[0].dtype == DTYPE_I32 &&
        !instruction->guard.count)
        p->facts.lanes[result.first] = index_fact(p, op);
    else
        facts_forget_lanes(p, result);
}

/* Whether it has lowered what is known of the register that an instruction writes. */
static bool blur_uniform(Printer *p, const SimtOp *op)
{
    const IsaInstruction *instruction = op->instruction;
    int result = operand_result_register(instruction);
    if (result < 0)
        return false;
    Bounds *bounds = &p->facts.uniforms[result].bounds, old = *bounds;
    int zeros = 0;
    if (op->opcode == SIMT_FOR)
        zeros = (int)min_i64(facts_read(p, instruction->operands[1].value).bounds.zeros,
                             facts_read(p, instruction->operands[3].value).bounds.zeros);
    else if (op->opcode != SIMT_PEEK)
        zeros = facts_evaluate(p, op).bounds.zeros;
    *bounds = (Bounds){INT64_MIN, INT64_MAX, (int)min_i64(min_i64(old.zeros, zeros), 63)};
    return old.least != INT64_MIN || old.most != INT64_MAX || old.zeros != bounds->zeros;
}

/* Ranges are given up, and alignments fall until they hold. A launch changes none of the stream's
 * registers. */
void facts_blur(Printer *p, int opener)
{
    struct UniformFact before[ISA_REGISTER_COUNT];
    memcpy(before, p->facts.uniforms, sizeof before);
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (int i = opener, end = printer_region_end(p, opener); i < end; i++) {
            const SimtOp *op = &p->code->ops[i];
            has_changed |= blur_uniform(p, op);
            facts_forget_lanes(p, isa_result_lanes(op->instruction));
            i = op->opcode == SIMT_LAUNCH ? op->partner : i;
        }
    }
    for (int r = 0; r < ISA_REGISTER_COUNT; r++) { /* nothing was printed, so nothing was used */
        before[r].bounds = p->facts.uniforms[r].bounds;
        p->facts.uniforms[r] = before[r];
    }
}

void facts_mark(const Printer *p, FactsMark *mark)
{
    for (int r = 0; r < ISA_REGISTER_COUNT; r++)
        mark->bounds[r] = p->facts.uniforms[r].bounds;
    mark->surely_written = p->facts.surely_written;
}

void facts_leave(Printer *p, const FactsMark *mark, int opener)
{
    for (int r = 0; r < ISA_REGISTER_COUNT; r++)
        p->facts.uniforms[r].bounds = mark->bounds[r];
    p->facts.surely_written = mark->surely_written;
    facts_blur(p, opener);
}

static void declare_of_width(const Facts *facts, Writer *w, const char *const *initial,
                             bool is_wide)
{
    enum { PER_LINE = 8 };
    const char *list = NULL;
    for (int r = 0, count = 0; r < ISA_REGISTER_COUNT; r++) {
        const struct UniformFact *fact = &facts->uniforms[r];
        if (fact->is_used && fact->is_wide == is_wide) {
            list = writer_say(w, "%s%sr%d = %s", list ? list : "", list ? ", " : "", r,
                              initial[r] ? initial[r] : "0");
            count++;
        }
        if (list && (count % PER_LINE == 0 || r == ISA_REGISTER_COUNT - 1)) {
            writer_line(w, "REGISTER %s %s;", is_wide ? "i64" : "int", list);
            list = NULL;
        }
    }
}

void facts_declare(const Facts *facts, Writer *w, const char *const *initial)
{
    declare_of_width(facts, w, initial, false);
    declare_of_width(facts, w, initial, true);
}
