/* Orders a kernel's steps and gives each a buffer. The vector unit's temporaries share
 * buffers, and may be overwritten in place, once their last reader has run. Registers are shared
 * later, by passes/simt/registers.c. */
#include "passes/tiling.h"

typedef struct {
    TilePlan *plan;
    const Kernel *kernel;
    const Placement *placement;
    bool splits_rows;
    int sweep, sweep_count;
    bool follows_scores;
    int ops[KERNEL_MAX_STEPS]; /* 1 + the op that holds each step's value now */
} Planner;

/* Whether a step's tile changes in the course of a sweep. */
static bool varies_along_rows(const Planner *p, int step)
{
    uint32_t axes = p->kernel->steps[step].axes | p->placement->register_axes[step];
    return p->splits_rows && (axes & p->kernel->reduced);
}

static bool needs_fetch(const Planner *p, int step)
{
    const Kernel *kernel = p->kernel;
    if (!p->placement->uses_registers || p->placement->memories[step] == TILE_REGISTERS)
        return false;
    for (const KernelStep *user = kernel->steps; user < kernel->steps + kernel->step_count;
         user++) {
        if (kernel_step_is_factor(user, step))
            return false;
    }
    return true;
}

static int count_inputs(const Planner *p, const KernelStep *step)
{
    return step->kind == STEP_CONTRACT && !p->splits_rows ? factors_input_count(step->extras)
                                                          : step->input_count;
}

static bool is_in_place(const Planner *p, int step)
{
    return p->placement->in_place >> step & 1;
}

static int input_of(const Planner *p, const KernelStep *step, int index)
{
    int when_whole = p->kernel->steps[step->inputs[index]].when_whole;
    return when_whole && !p->splits_rows ? when_whole - 1 : step->inputs[index];
}

/* Until buffers are assigned, an op's inputs are ops. */
static void add_op(Planner *p, int index)
{
    const KernelStep *step = &p->kernel->steps[index];
    if (p->ops[index] || step->kind == STEP_IMMEDIATE ||
        (step->kind == STEP_LOAD && is_in_place(p, index)))
        return;
    PlanOp op = {index, .input_count = count_inputs(p, step), .sweep = p->sweep,
                 .follows_scores = p->follows_scores};
    if (step->kind == STEP_CONTRACT && p->kernel->steps[step->inputs[0]].access.is_resident)
        for (int i = 1; i < factors_input_count(step->extras); i++)
            add_op(p, step->inputs[i]); /* from DRAM, it can start before the last kernel ends */
    for (int i = 0; i < op.input_count; i++) {
        add_op(p, input_of(p, step, i));
        op.inputs[i] = p->ops[input_of(p, step, i)] - 1;
    }
    p->plan->ops[p->plan->op_count++] = op;
    if (needs_fetch(p, index)) {
        op = (PlanOp){index, 0, 1, {p->plan->op_count - 1}, p->sweep, .is_fetch = true};
        p->plan->ops[p->plan->op_count++] = op;
    }
    p->ops[index] = p->plan->op_count;
}

/* Adds what a sweep needs that is the same along the whole row. */
static void add_row_constants(Planner *p, int index, bool *seen)
{
    const KernelStep *step = &p->kernel->steps[index];
    for (int i = 0; i < step->input_count; i++) {
        int input = step->inputs[i];
        if (!varies_along_rows(p, input))
            add_op(p, input);
        else if (!seen[input])
            add_row_constants(p, input, seen);
        seen[input] = true;
    }
}

static void add_sweep(Planner *p, int index)
{
    add_row_constants(p, index, (bool[KERNEL_MAX_STEPS]){0});
    p->sweep = ++p->sweep_count;
    add_op(p, index);
    p->sweep = 0;
    for (int s = 0; s < p->kernel->step_count; s++) {
        if (varies_along_rows(p, s))
            p->ops[s] = 0;
    }
}

static void add_reductions(Planner *p)
{
    for (int s = 0; s < p->kernel->step_count; s++) {
        if (kernel_step_reduces(&p->kernel->steps[s]))
            (p->splits_rows ? add_sweep : add_op)(p, s);
    }
    int last = p->kernel->step_count - 1;
    (varies_along_rows(p, last) ? add_sweep : add_op)(p, last);
}

/* All that does not follow from the scores comes first, so that the rest can go piece by piece. */
static void add_attention(Planner *p)
{
    const Kernel *kernel = p->kernel;
    const KernelAttention *attention = &kernel->attention;
    bool is_needed[KERNEL_MAX_STEPS] = {0}, follows[KERNEL_MAX_STEPS];
    is_needed[kernel->step_count - 1] = true;
    for (int s = kernel->step_count - 1; s >= 0; s--) {
        for (int i = 0; i < count_inputs(p, &kernel->steps[s]) && is_needed[s]; i++)
            is_needed[input_of(p, &kernel->steps[s], i)] = true;
    }
    for (int s = 0; s < kernel->step_count; s++) {
        follows[s] = 1 + s == attention->scores || (s >= attention->first && s <= attention->last);
        for (int i = 0; i < kernel->steps[s].input_count; i++)
            follows[s] |= follows[kernel->steps[s].inputs[i]];
    }
    enum { BEFORE, BESIDE, FOLLOWING };
    for (int group = BEFORE; group <= FOLLOWING; group++) {
        for (int s = 0; s < kernel->step_count; s++) {
            if (!is_needed[s] || group != (follows[s] ? FOLLOWING : varies_along_rows(p, s)))
                continue;
            p->follows_scores = follows[s];
            p->sweep = follows[s] ? p->splits_rows && s <= attention->last : group == BESIDE;
            add_op(p, s);
        }
    }
}

/* Whether the matrix unit reads what another unit computes. */
static bool feeds_the_array(const Planner *p, int step)
{
    int product = p->kernel->contraction;
    return product >= 0 && p->placement->memories[product] == TILE_ACCUMULATOR &&
           kernel_step_is_factor(&p->kernel->steps[product], step);
}

static PlanBuffer buffer_for(const Planner *p, int index)
{
    const PlanOp *op = &p->plan->ops[index];
    const KernelStep *step = &p->kernel->steps[op->step];
    TileMemory memory = op->is_fetch ? TILE_REGISTERS : p->placement->memories[op->step];
    if (memory == TILE_REGISTERS)
        return (PlanBuffer){op->step, step->axes | p->placement->register_axes[op->step], memory};
    if (is_in_place(p, op->step))
        return (PlanBuffer){op->step, step->axes, memory, .is_in_place = true};
    return (PlanBuffer){op->step, step->axes, memory,
                        memory == TILE_ACCUMULATOR || kernel_step_is_transfer(step) ||
                            feeds_the_array(p, op->step) || index == p->plan->op_count - 1};
}

/* Whether a result belongs to one unit, so that its buffer can be used again. */
static bool is_temporary(const Planner *p, int op)
{
    const KernelStep *step = &p->kernel->steps[p->plan->ops[op].step];
    if (step->is_carried || step->updates)
        return false;
    PlanBuffer buffer = buffer_for(p, op);
    return !p->placement->uses_registers && !buffer.is_handed_over && !buffer.is_in_place &&
           (step->kind == STEP_MAP || step->kind == STEP_IOTA);
}

/* Only what is written in one go, element by element, can take the place of its own input. A
 * prologue may be hoisted out of loops, so it shares with nothing else. */
static int find_free_buffer(const Planner *p, const bool *is_free, int op)
{
    const TilePlan *plan = p->plan;
    const KernelStep *step = &p->kernel->steps[plan->ops[op].step];
    if (step->updates && p->splits_rows)
        return plan->ops[p->ops[step->updates - 1] - 1].buffer;
    bool may_share = is_temporary(p, op) && !kernel_step_reduces(step) && step->kind != STEP_GATHER;
    for (int i = 0; i < plan->buffer_count && may_share; i++) {
        const KernelStep *owner = &p->kernel->steps[plan->buffers[i].step];
        if (is_free[i] && owner->dtype == step->dtype && owner->prologue_of == step->prologue_of &&
            plan->buffers[i].axes == buffer_for(p, op).axes)
            return i;
    }
    return plan->buffer_count;
}

static void assign_buffers(const Planner *p)
{
    TilePlan *plan = p->plan;
    int last_reader[PLAN_MAX_OPS];
    bool is_free[PLAN_MAX_OPS] = {0};
    for (int o = 0; o < plan->op_count; o++) {
        for (int i = 0; i < plan->ops[o].input_count; i++) {
            if (plan->ops[o].inputs[i] != PLAN_NO_BUFFER)
                last_reader[plan->ops[o].inputs[i]] = o;
        }
    }
    for (int o = 0; o < plan->op_count; o++) {
        PlanOp *op = &plan->ops[o];
        for (int i = 0; i < op->input_count; i++) {
            int source = op->inputs[i];
            if (source == PLAN_NO_BUFFER)
                continue;
            op->inputs[i] = plan->ops[source].buffer;
            /* What a sweep reads from before it, it reads again on its next turn. */
            is_free[op->inputs[i]] = last_reader[source] == o && is_temporary(p, source) &&
                                     (!op->sweep || op->sweep == plan->ops[source].sweep);
            if (p->kernel->steps[op->step].kind ==
                STEP_GATHER) /* indices stay with the load unit */
                plan->buffers[op->inputs[i]].is_handed_over = false;
        }
        op->buffer = find_free_buffer(p, is_free, o);
        if (op->buffer == plan->buffer_count)
            plan->buffers[plan->buffer_count++] = buffer_for(p, o);
        is_free[op->buffer] = false;
    }
}

void tile_plan(TilePlan *plan, const Kernel *kernel, const Placement *placement, bool splits_rows)
{
    Planner planner = {plan, kernel, placement, splits_rows};
    plan->op_count = plan->buffer_count = 0;
    (kernel_is_attention(kernel) ? add_attention : add_reductions)(&planner);
    assign_buffers(&planner);
}
