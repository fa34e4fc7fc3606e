/* Orders a kernel's steps and gives each a buffer. The vector unit's temporaries share buffers, and
 * may be overwritten in place, once their last reader has run. */
#include "passes/tiling.h"

typedef struct {
    TilePlan *plan;
    const Kernel *kernel;
    bool splits_rows;
    int sweep, sweep_count;
    int ops[KERNEL_MAX_STEPS]; /* 1 + the op that holds each step's value now */
} Planner;

/* Whether a step's tile changes in the course of a sweep. */
static bool varies_along_rows(const Planner *p, int step)
{
    return p->splits_rows && (p->kernel->steps[step].axes & p->kernel->reduced);
}

/* Until buffers are assigned, an op's inputs are ops. */
static void add_op(Planner *p, int index)
{
    const KernelStep *step = &p->kernel->steps[index];
    if (p->ops[index] || step->kind == STEP_IMMEDIATE)
        return;
    PlanOp op = {index, .sweep = p->sweep};
    for (int i = 0; i < step->input_count; i++) {
        add_op(p, step->inputs[i]);
        op.inputs[i] = p->ops[step->inputs[i]] - 1;
    }
    p->plan->ops[p->plan->op_count++] = op;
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

/* Whether a result belongs to the vector unit alone and is written in one go. */
static bool is_temporary(const TilePlan *plan, const Kernel *kernel, int op)
{
    KernelStepKind kind = kernel->steps[plan->ops[op].step].kind;
    return op != plan->op_count - 1 && (kind == STEP_MAP || kind == STEP_IOTA);
}

static int find_free_buffer(const TilePlan *plan, const Kernel *kernel, const bool *is_free, int op)
{
    const KernelStep *step = &kernel->steps[plan->ops[op].step];
    for (int i = 0; i < plan->buffer_count && is_temporary(plan, kernel, op); i++) {
        const KernelStep *owner = &kernel->steps[plan->buffers[i].step];
        if (is_free[i] && owner->dtype == step->dtype && owner->axes == step->axes)
            return i;
    }
    return plan->buffer_count;
}

static PlanBuffer new_buffer(const TilePlan *plan, const Kernel *kernel, int op,
                             bool on_matrix_unit)
{
    const KernelStep *step = &kernel->steps[plan->ops[op].step];
    bool accumulates = step->kind == STEP_CONTRACT && on_matrix_unit;
    return (PlanBuffer){plan->ops[op].step, accumulates ? TILE_ACCUMULATOR : TILE_SCRATCHPAD,
                        accumulates || kernel_step_is_transfer(step) || op == plan->op_count - 1};
}

static void assign_buffers(TilePlan *plan, const Kernel *kernel, bool on_matrix_unit)
{
    int last_reader[PLAN_MAX_OPS];
    bool is_free[PLAN_MAX_OPS] = {0};
    for (int o = 0; o < plan->op_count; o++) {
        for (int i = 0; i < kernel->steps[plan->ops[o].step].input_count; i++) {
            if (plan->ops[o].inputs[i] != PLAN_IMMEDIATE)
                last_reader[plan->ops[o].inputs[i]] = o;
        }
    }
    for (int o = 0; o < plan->op_count; o++) {
        PlanOp *op = &plan->ops[o];
        for (int i = 0; i < kernel->steps[op->step].input_count; i++) {
            int source = op->inputs[i];
            if (source == PLAN_IMMEDIATE)
                continue;
            op->inputs[i] = plan->ops[source].buffer;
            /* What a sweep reads from before it, it reads again on its next turn. */
            is_free[op->inputs[i]] = last_reader[source] == o &&
                                     is_temporary(plan, kernel, source) &&
                                     (!op->sweep || op->sweep == plan->ops[source].sweep);
            if (kernel->steps[op->step].kind == STEP_GATHER) /* indices stay with the load unit */
                plan->buffers[op->inputs[i]].is_handed_over = false;
        }
        op->buffer = find_free_buffer(plan, kernel, is_free, o);
        if (op->buffer == plan->buffer_count)
            plan->buffers[plan->buffer_count++] = new_buffer(plan, kernel, o, on_matrix_unit);
        is_free[op->buffer] = false;
    }
}

void tile_plan(TilePlan *plan, const Kernel *kernel, bool splits_rows, bool on_matrix_unit)
{
    Planner planner = {plan, kernel, splits_rows};
    plan->op_count = plan->buffer_count = 0;
    for (int s = 0; s < kernel->step_count; s++) {
        if (kernel_step_reduces(&kernel->steps[s]))
            (splits_rows ? add_sweep : add_op)(&planner, s);
    }
    int last = kernel->step_count - 1;
    (varies_along_rows(&planner, last) ? add_sweep : add_op)(&planner, last);
    assign_buffers(plan, kernel, on_matrix_unit);
}

bool tiling_splits_rows(const Tiling *tiling, const Kernel *kernel)
{
    for (int a = 0; a < kernel->nest.rank; a++) {
        if (axes_have(kernel->reduced, a) && tiling_splits(tiling, kernel, a))
            return true;
    }
    return false;
}

int tiling_depth(const Tiling *tiling, const Kernel *kernel, const PlanOp *op)
{
    const KernelStep *step = &kernel->steps[op->step];
    int depth = tiling->order_count;
    while (depth > 0 && !op->sweep && kernel_step_is_transfer(step) &&
           !(axes_have(step->axes, tiling->order[depth - 1]) &&
             tiling_splits(tiling, kernel, tiling->order[depth - 1])))
        depth--;
    return depth;
}
