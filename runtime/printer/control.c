/* Prints structured control, for the stream and for kernels, and hands on each other instruction.
 *
 * A divergent region is a branch of C, unless lanes meet in it. OpenCL's meet at barriers that
 * every thread must reach, and CUDA's shuffles must name their lanes beforehand. So all threads go
 * through such a region, and each instruction in it has a condition. */
#include "runtime/printer/printer.h"

int control_open_instruction(Printer *p, const IsaInstruction *instruction)
{
    Text text = {0};
    isa_print(&text, &simt_isa, instruction, 0);
    LINE(p, "// %s", text_string(&text));
    p->w.text.failed |= text.failed;
    text_free(&text);
    return writer_open_block(&p->w);
}

static bool has_else(const Printer *p, int opener)
{
    return p->code->ops[p->code->ops[opener].partner].opcode == SIMT_ELSE;
}

static bool lanes_meet_in(const Printer *p, int opener)
{
    for (int i = opener, end = printer_region_end(p, opener); i < end; i++) {
        const SimtOp *op = &p->code->ops[i];
        if (op->opcode == SIMT_BARRIER || simt_is_shuffle(op->opcode) ||
            op->instruction->opcode->unit == SIMT_MATRIX_UNIT)
            return true;
    }
    return false;
}

/* A `for` sets its counter in every thread. */
static bool takes_every_thread(const Printer *p, int opener)
{
    return p->active || lanes_meet_in(p, opener) || printer_region_holds(p, opener, SIMT_FOR);
}

/* Code that may not run. If it has a barrier and then ends with a branch on which threads differ,
 * PoCL 3.1 sends them all the first one's way. So for OpenCL it ends with another barrier. */
static void print_body(Printer *p, int opener, int start)
{
    control_print(p, start);
    if (p->is_kernel && p->listing->dialect == DIALECT_OPENCL &&
        (p->active || lanes_meet_in(p, opener)))
        LINE(p, "BARRIER();");
}

static void print_branch(Printer *p, int opener, int start)
{
    FactsMark before;
    facts_mark(p, &before);
    print_body(p, opener, start);
    facts_leave(p, &before, opener);
}

static void print_branches(Printer *p, int opener, const char *condition)
{
    int depth = writer_open_if(&p->w, condition);
    print_branch(p, opener, opener + 1);
    if (condition && has_else(p, opener)) {
        writer_else(&p->w);
        print_branch(p, opener, p->code->ops[opener].partner + 1);
    }
    writer_close(&p->w, depth);
}

static const char *any_thread(Printer *p)
{
    p->has_exchanges = true;
    return SAY(p, "ANY_THREAD(%s)", p->active);
}

static Bounds counter_bounds(Term from, Term to, Term step)
{
    int64_t first = from.bounds.least, last = max_i64(to.bounds.most, INT64_MIN + 1) - 1, span;
    if (term_is_number(from) && term_is_number(step) && last > first &&
        !__builtin_sub_overflow(last, first, &span))
        last -= span % step.bounds.least;
    return (Bounds){first, max_i64(last, first),
                    (int)min_i64(from.bounds.zeros, step.bounds.zeros)};
}

/* The operands are read once, and the counter stops short of wrapping. */
static const char *for_head(Printer *p, const char *turn, Term from, Term to, Term step)
{
    Writer *w = &p->w;
    const char *start = term_text(w, from), *end = term_text(w, to), *stride = term_text(w, step);
    if (!term_is_number(to)) {
        start = SAY(p, "%s, %s_end = %s", start, turn, end);
        end = SAY(p, "%s_end", turn);
    }
    if (!term_is_number(step)) {
        start = SAY(p, "%s, %s_step = %s", start, turn, stride);
        stride = SAY(p, "%s_step", turn);
    }
    bool may_wrap = to.bounds.most > INT64_MAX - (step.bounds.most - 1);
    bool fits = bounds_fit_int(from.bounds) && bounds_fit_int(to.bounds) &&
                bounds_fit_int(step.bounds) && bounds_fit_int(term_add(w, to, step).bounds);
    const char *next =
        may_wrap ? SAY(p, "= next_turn(%s, %s, %s)", turn, end, stride) : SAY(p, "+= %s", stride);
    return SAY(p, "for (%s %s = %s; %s < %s; %s %s)", fits ? "int" : "i64", turn, start, turn, end,
               turn, next);
}

/* A loop of products is kept rolled, since its turns are long enough, and unrolling them would take
 * registers. A loop that no lane comes to leaves its counter alone. */
static void print_for(Printer *p, int opener)
{
    Writer *w = &p->w;
    const IsaOperand *operands = printer_instruction(p, opener)->operands;
    Term from = facts_read(p, operands[1].value), to = facts_read(p, operands[2].value);
    Term step = term_max(w, facts_read(p, operands[3].value), term_number(1));
    const char *turn = SAY(p, "turn%d", w->depth);
    int depth = writer_open_if(w, p->active ? any_thread(p) : NULL);
    writer_open(w, "%s%s",
                p->is_kernel && printer_region_holds(p, opener, SIMT_MMA) ? "ROLLED " : "",
                for_head(p, turn, from, to, step));
    FactsMark before;
    facts_blur(p, opener);
    facts_mark(p, &before);
    facts_assign(p, operands[0].value.number, term_variable(turn, counter_bounds(from, to, step)));
    print_body(p, opener, opener + 1);
    facts_leave(p, &before, opener);
    writer_close(w, depth);
}

/* Declares the variable that says which lanes are in a region, and makes it part of `active`. */
static const char *start_mask(Printer *p, const char *value)
{
    const char *mask = SAY(p, "on%d", p->w.depth);
    writer_declare(&p->w, mask, SAY(p, "bool %s = %s;", mask, value));
    p->active = writer_both(&p->w, p->active, mask);
    return mask;
}

static void print_if(Printer *p, int opener)
{
    const char *outer = p->active;
    const char *condition = lanes_predicate(p, printer_instruction(p, opener)->operands[0].lanes);
    if (!takes_every_thread(p, opener)) {
        print_branches(p, opener, condition);
        return;
    }
    int depth = writer_open_block(&p->w);
    const char *mask = start_mask(p, condition);
    print_branch(p, opener, opener + 1);
    if (has_else(p, opener)) {
        LINE(p, "%s = !%s;", mask, mask);
        print_branch(p, opener, p->code->ops[opener].partner + 1);
    }
    writer_close(&p->w, depth);
    p->active = outer;
}

static void print_loop(Printer *p, int opener)
{
    const char *outer = p->active, *outer_loop = p->in_loop;
    int depth = p->w.depth;
    if (takes_every_thread(p, opener)) {
        writer_open_block(&p->w);
        p->in_loop = start_mask(p, "true");
        writer_open(&p->w, "while (%s)", any_thread(p));
    } else {
        writer_open(&p->w, "for (;;)");
    }
    facts_blur(p, opener);
    print_branch(p, opener, opener + 1);
    writer_close(&p->w, depth);
    p->active = outer;
    p->in_loop = outer_loop;
}

/* A thread that has failed a check has stopped loading, and might otherwise never leave. */
static void print_break(Printer *p, const IsaInstruction *instruction)
{
    const char *leaves = lanes_predicate(p, instruction->operands[0].lanes);
    leaves = p->has_checks ? SAY(p, "(%s || failed)", leaves) : leaves;
    if (p->in_loop)
        LINE(p, "if (%s && %s) %s = false;", p->active, leaves, p->in_loop);
    else
        LINE(p, "if (%s) break;", leaves);
}

static void print_peek(Printer *p, const IsaInstruction *instruction)
{
    const IsaOperand *flag = &instruction->operands[ISA_PEEK_FLAG];
    const char *space = flag->space == SPACE_DRAM    ? "DEVICE_DRAM"
                        : flag->space == SPACE_STATE ? "DEVICE_STATE"
                                                     : "DEVICE_WEIGHTS";
    const char *address = term_text(&p->w, facts_read(p, flag->value));
    facts_assign(p, instruction->operands[ISA_PEEK_RESULT].value.number,
                 term_below(SAY(p, "stream_peek(stream, %s, %s)", space, address), 2));
    LINE(p, "if (stream->has_failed) return;");
}

static void print_control(Printer *p, int index)
{
    const IsaInstruction *instruction = printer_instruction(p, index);
    const IsaOperand *operands = instruction->operands;
    switch (p->code->ops[index].opcode) {
    case SIMT_LAUNCH: kernel_print(p, index); break;
    case SIMT_FOR: print_for(p, index); break;
    case SIMT_IF: print_if(p, index); break;
    case SIMT_LOOP: print_loop(p, index); break;
    case SIMT_BREAK: print_break(p, instruction); break;
    case SIMT_BARRIER: LINE(p, "BARRIER();"); break;
    case SIMT_PEEK: print_peek(p, instruction); break;
    case SIMT_IF_LT:
        print_branches(
            p, index,
            term_less(&p->w, facts_read(p, operands[0].value), facts_read(p, operands[1].value)));
        break;
    case SIMT_WHILE:
        LINE(p, "if (%s == 0) break;", term_text(&p->w, facts_read(p, operands[0].value)));
        break;
    default: break;
    }
}

void control_print(Printer *p, int start)
{
    for (int index = start;; index++) {
        const SimtOp *op = &p->code->ops[index];
        const IsaOpcode *opcode = op->instruction->opcode;
        if (op->opcode == SIMT_ELSE || op->opcode == SIMT_END || op->opcode == SIMT_HALT)
            return;
        switch ((SimtUnit)opcode->unit) {
        case SIMT_UNIFORM_UNIT:
            facts_assign(p, op->instruction->operands[0].value.number, facts_evaluate(p, op));
            break;
        case SIMT_LANE_UNIT: lanes_print(p, op); break;
        case SIMT_MEMORY_UNIT: access_print(p, op); break;
        case SIMT_COPY_UNIT: copies_print(p, op); break;
        case SIMT_MATRIX_UNIT:
            (op->opcode == SIMT_MMA ? products_print : transfers_print)(p, op);
            break;
        default: print_control(p, index);
        }
        facts_follow_lanes(p, op);
        index = opcode->nesting == NESTING_OPENS ? printer_region_end(p, index) : index;
    }
}
