/* Splits a kernel at its contraction or reduction. A part that has several partial results gets a
 * new first axis, which counts them. */
#include "passes/kernel.h"

enum { NO_AXIS = -1, NO_STEP = -1 };

/* What a part has of the axis that is cut: `count` stretches of `length`, from `start` on. */
typedef struct {
    int axis;
    int64_t start, length, count;
} Cut;

typedef struct {
    const Kernel *kernel;
    Cut cut;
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
    if (index == NO_STEP || kernel_has_lengths(kernel) || kernel_stores_rows(kernel))
        return false;
    const KernelStep *step = &kernel->steps[index];
    bool can = (step->axes | kernel->reduced) == kernel_all_axes(kernel);
    int64_t extent = kernel->nest.dims[split.axis];
    if (split.stretch == extent)
        return can && extent > 0;
    uint32_t axes = kernel->reduced & ~kernel->unsplit;
    for (int i = 0; i < min_i64(step->input_count, 2); i++)
        can &= axes_have(kernel->steps[step->inputs[i]].axes & axes, split.axis);
    /* No extent of a nest is below 2. */
    return can && split.stretch > 1 && extent / split.stretch > 1 && extent % split.stretch != 1 &&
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
    int cut = s->axes[s->cut.axis];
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

void kernel_access_skip(KernelAccess *access, int axis, int64_t start)
{
    for (KernelDim *dim = access->dims; dim < access->dims + access->rank; dim++) {
        int64_t skipped = axes_have(dim->axes, axis) ? start * access->factors[axis] : 0;
        access->offset += skipped * dim->stride;
        dim->low = max_i64(dim->low - skipped, 0);
        dim->high = max_i64(dim->high - skipped, 0);
    }
}

static KernelAccess move_access(const Splitter *s, const KernelAccess *access)
{
    KernelAccess moved = *access;
    kernel_access_skip(&moved, s->cut.axis, s->cut.start);
    for (int d = 0; d < moved.rank; d++)
        moved.dims[d].axes = move_axes(s, access->dims[d].axes);
    memset(moved.factors, 0, sizeof moved.factors);
    for (int a = 0; a < s->kernel->nest.rank; a++) {
        if (s->axes[a] != NO_AXIS)
            moved.factors[s->axes[a]] = access->factors[a];
    }
    if (s->cut.count > 1 && s->axes[s->cut.axis] != NO_AXIS)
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
    step.access = index == s->reduction
                      ? dense_access(s, IR_NONE, kernel_all_axes(s->part) & ~s->part->reduced)
                      : move_access(s, &step.access);
    return append_step(s, index, &step);
}

static Splitter start_part(const Kernel *kernel, Cut cut, uint32_t axes, Kernel *part)
{
    Splitter s = {kernel, cut, find_only_reduction(kernel), part};
    /* All but the steps, which are large and count only as they are appended. */
    size_t steps_end = offsetof(Kernel, steps) + sizeof part->steps;
    memset(part, 0, offsetof(Kernel, steps));
    memset((char *)part + steps_end, 0, sizeof *part - steps_end);
    part->nest = (Shape){cut.count > 1, {cut.count}};
    part->contraction = -1;
    part->taken_bytes = kernel->taken_bytes;
    for (int a = 0; a < kernel->nest.rank; a++) {
        s.axes[a] = axes_have(axes, a) ? part->nest.rank++ : NO_AXIS;
        if (s.axes[a] != NO_AXIS)
            part->nest.dims[s.axes[a]] = a == cut.axis ? cut.length : kernel->nest.dims[a];
    }
    return s;
}

static void make_partial(const Kernel *kernel, Cut cut, IrValue partials, Kernel *part)
{
    Splitter s = start_part(kernel, cut, ~0u, part);
    part->reduced = move_axes(&s, kernel->reduced);
    part->unsplit = move_axes(&s, kernel->unsplit);
    part->store = part->steps[copy_step(&s, s.reduction)].access;
    part->store.tensor = partials;
}

static void make_finish(const Kernel *kernel, Cut cut, IrValue partials, Kernel *part)
{
    Splitter s = start_part(kernel, cut, ~kernel->reduced, part);
    const KernelStep *reduction = &kernel->steps[s.reduction];
    uint32_t all = kernel_all_axes(part);
    part->reduced = cut.count > 1;
    KernelStep step = {STEP_LOAD, .dtype = reduction->dtype,
                       .access = dense_access(&s, partials, all)};
    append_step(&s, s.reduction, &step);
    if (part->reduced) {
        step = (KernelStep){STEP_REDUCE,
                            reduction->kind == STEP_REDUCE ? reduction->op : SCALAR_ADD,
                            reduction->dtype,
                            .input_count = 1,
                            .access = dense_access(&s, IR_NONE, all & ~part->reduced),
                            .watch = reduction->watch};
        append_step(&s, s.reduction, &step);
    }
    copy_step(&s, kernel->step_count - 1);
    part->store = move_access(&s, &kernel->store);
}

void kernel_split(const Kernel *kernel, KernelSplit split, IrValue partials,
                  Kernel parts[PART_COUNT])
{
    int64_t extent = kernel->nest.dims[split.axis];
    int64_t count = extent / split.stretch, rest = extent % split.stretch;
    make_partial(kernel, (Cut){split.axis, 0, split.stretch, count}, partials,
                 &parts[PART_STRETCHES]);
    make_finish(kernel, (Cut){split.axis, 0, split.stretch, count + (rest > 0)}, partials,
                &parts[PART_FINISH]);
    parts[PART_REST].step_count = 0;
    if (!rest)
        return;
    make_partial(kernel, (Cut){split.axis, extent - rest, rest, 1}, partials, &parts[PART_REST]);
    parts[PART_REST].store.offset = count * parts[PART_STRETCHES].store.dims[0].stride;
}
