/* Splits a kernel at its contraction or reduction. Both parts have a new first axis that counts the
 * partial results, unless there is only one. */
#include "passes/kernel.h"

enum { NO_AXIS = -1, NO_STEP = -1 };

typedef struct {
    const Kernel *kernel;
    KernelSplit split;
    int reduction; /* its step */
    Kernel *part;
    int axes[MAX_RANK];          /* the part's number for each axis, or NO_AXIS */
    int steps[KERNEL_MAX_STEPS]; /* 1 + its number for each step */
} Splitter;

static int find_only_reduction(const Kernel *kernel)
{
    int found = NO_STEP, count = 0;
    for (int s = 0; s < kernel->step_count; s++) {
        if (kernel_step_reduces(&kernel->steps[s]))
            found = s, count++;
    }
    return count == 1 ? found : NO_STEP;
}

bool kernel_can_split(const Kernel *kernel, KernelSplit split)
{
    int index = find_only_reduction(kernel);
    if (index == NO_STEP || (kernel_access_axes(&kernel->store) & kernel->reduced))
        return false;
    const KernelStep *step = &kernel->steps[index];
    bool can = (step->axes | kernel->reduced) == (1u << kernel->nest.rank) - 1;
    if (split.count == 1)
        return can;
    for (int i = 0; i < step->input_count; i++)
        can &= axes_have(kernel->steps[step->inputs[i]].axes & kernel->reduced, split.axis);
    int64_t extent = kernel->nest.dims[split.axis];
    return can && extent % split.count == 0 && extent > split.count &&
           kernel->nest.rank < MAX_RANK && kernel->step_count < KERNEL_MAX_STEPS;
}

static uint32_t move_axes(const Splitter *s, uint32_t axes)
{
    uint32_t moved = 0;
    for (; axes; axes &= axes - 1)
        moved |= 1u << s->axes[__builtin_ctz(axes)];
    return moved;
}

/* Adds the new axis, each index of which lies one stretch further along the axis that is cut. */
static void add_stretches(const Splitter *s, KernelAccess *access)
{
    int cut = s->axes[s->split.axis];
    for (int d = 0; d < access->rank; d++) {
        KernelDim *dim = &access->dims[d];
        if (!axes_have(dim->axes, cut))
            continue;
        int64_t stretch = access->factors[cut] * s->part->nest.dims[cut];
        access->factors[0] = dim->is_padded ? stretch : 1;
        if (dim->is_padded) {
            dim->axes |= 1;
        } else {
            KernelDim outer = {1, dim->stride * stretch};
            memmove(access->dims + 1, access->dims, (size_t)access->rank++ * sizeof outer);
            access->dims[0] = outer;
        }
        return;
    }
}

static KernelAccess move_access(const Splitter *s, const KernelAccess *access)
{
    KernelAccess moved = *access;
    for (int d = 0; d < moved.rank; d++)
        moved.dims[d].axes = move_axes(s, access->dims[d].axes);
    memset(moved.factors, 0, sizeof moved.factors);
    for (int a = 0; a < s->kernel->nest.rank; a++) {
        if (s->axes[a] != NO_AXIS)
            moved.factors[s->axes[a]] = access->factors[a];
    }
    if (s->split.count > 1 && s->axes[s->split.axis] != NO_AXIS)
        add_stretches(s, &moved);
    return moved;
}

/* A row-major tensor with a dimension for each of these axes of the part. */
static KernelAccess dense_access(const Splitter *s, IrValue tensor, uint32_t axes)
{
    KernelAccess access = {tensor, .rank = __builtin_popcount(axes)};
    int64_t stride = 1;
    for (int a = s->part->nest.rank - 1, d = access.rank; a >= 0; a--) {
        if (!axes_have(axes, a))
            continue;
        access.dims[--d] = (KernelDim){1u << a, stride};
        access.factors[a] = 1;
        stride *= s->part->nest.dims[a];
    }
    return access;
}

static int append_step(Splitter *s, int original, KernelStep *step)
{
    step->axes = kernel_access_axes(&step->access);
    if (step->kind == STEP_CONTRACT)
        s->part->contraction = s->part->step_count;
    s->part->steps[s->part->step_count++] = *step;
    s->steps[original] = s->part->step_count;
    return s->part->step_count - 1;
}

/* Copies a step into the part after those that it needs, and returns its number there. */
static int copy_step(Splitter *s, int index)
{
    if (s->steps[index])
        return s->steps[index] - 1;
    KernelStep step = s->kernel->steps[index];
    for (int i = 0; i < step.input_count; i++)
        step.inputs[i] = copy_step(s, step.inputs[i]);
    step.access =
        index == s->reduction
            ? dense_access(s, IR_NONE, ((1u << s->part->nest.rank) - 1) & ~s->part->reduced)
            : move_access(s, &step.access);
    return append_step(s, index, &step);
}

static Splitter start_part(const Kernel *kernel, KernelSplit split, uint32_t axes, Kernel *part)
{
    Splitter s = {kernel, split, find_only_reduction(kernel), part};
    part->nest = (Shape){split.count > 1, {split.count}};
    part->step_count = 0;
    part->contraction = -1;
    for (int a = 0; a < kernel->nest.rank; a++) {
        s.axes[a] = axes_have(axes, a) ? part->nest.rank++ : NO_AXIS;
        if (s.axes[a] != NO_AXIS)
            part->nest.dims[s.axes[a]] = kernel->nest.dims[a] / (a == split.axis ? split.count : 1);
    }
    return s;
}

static void make_first_part(const Kernel *kernel, KernelSplit split, IrValue partials, Kernel *part)
{
    Splitter s = start_part(kernel, split, ~0u, part);
    part->reduced = move_axes(&s, kernel->reduced);
    part->store = part->steps[copy_step(&s, s.reduction)].access;
    part->store.tensor = partials;
}

static void make_second_part(const Kernel *kernel, KernelSplit split, IrValue partials,
                             Kernel *part)
{
    Splitter s = start_part(kernel, split, ~kernel->reduced, part);
    const KernelStep *reduction = &kernel->steps[s.reduction];
    uint32_t all = (1u << part->nest.rank) - 1;
    part->reduced = split.count > 1;
    KernelStep step = {STEP_LOAD, .dtype = reduction->dtype,
                       .access = dense_access(&s, partials, all)};
    append_step(&s, s.reduction, &step);
    if (part->reduced) {
        step =
            (KernelStep){STEP_REDUCE, reduction->kind == STEP_REDUCE ? reduction->op : SCALAR_ADD,
                         reduction->dtype, .input_count = 1,
                         .access = dense_access(&s, IR_NONE, all & ~part->reduced)};
        append_step(&s, s.reduction, &step);
    }
    copy_step(&s, kernel->step_count - 1);
    part->store = move_access(&s, &kernel->store);
}

void kernel_split(const Kernel *kernel, KernelSplit split, IrValue partials, Kernel parts[2])
{
    make_first_part(kernel, split, partials, &parts[0]);
    make_second_part(kernel, split, partials, &parts[1]);
}
