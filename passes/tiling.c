/* Questions about a tiling. */
#include "passes/tiling.h"

#include "targets/cost.h"

bool tiling_splits_rows(const Tiling *tiling, const Kernel *kernel)
{
    for (int a = 0; a < kernel->nest.rank; a++) {
        if (axes_have(kernel->reduced, a) && tiling_splits(tiling, kernel, a))
            return true;
    }
    return false;
}

/* A copy within the chip waits for the kernel before, and would hold up the loads behind it. So it
 * stays behind the other operand of its product, even if it must then be repeated. */
static uint32_t axes_of_load(const Kernel *kernel, int index)
{
    const KernelStep *step = &kernel->steps[index];
    const int *operands = kernel->steps[max_i64(kernel->contraction, 0)].inputs;
    for (int i = 0; i < 2 && kernel->contraction >= 0 && !kernel_is_attention(kernel) &&
                    step->access.is_resident;
         i++) {
        if (operands[i] == index && !kernel->steps[operands[1 - i]].access.is_resident)
            return step->axes | kernel->steps[operands[1 - i]].axes;
    }
    return step->axes;
}

bool tiling_holds_keys(const Tiling *tiling, const Kernel *kernel, int step)
{
    if (!tiling->holds_keys || kernel->steps[step].kind != STEP_LOAD ||
        !(kernel->steps[step].axes & kernel->reduced))
        return false;
    for (int i = tiling->order_count - 1; i >= 0; i--) {
        if (tiling_splits(tiling, kernel, tiling->order[i]))
            return !axes_have(axes_of_load(kernel, step), tiling->order[i]);
    }
    return false;
}

int tiling_depth(const Tiling *tiling, const Kernel *kernel, const PlanOp *op)
{
    const KernelStep *step = &kernel->steps[op->step];
    uint32_t axes = step->prologue_of ? kernel->steps[step->prologue_of - 1].axes
                                      : axes_of_load(kernel, op->step);
    bool may_hoist = (!op->sweep || tiling_holds_keys(tiling, kernel, op->step)) &&
                     (kernel_step_is_transfer(step) || step->prologue_of) &&
                     tiling->spread.kind == SPREAD_NONE;
    int depth = tiling->order_count;
    while (depth > 0 && may_hoist &&
           !(axes_have(axes, tiling->order[depth - 1]) &&
             tiling_splits(tiling, kernel, tiling->order[depth - 1])))
        depth--;
    return depth;
}

int tiling_copies(const Tiling *tiling, const Kernel *kernel, const TilePlan *plan,
                  const PlanOp *op)
{
    if (tiling->stages < 2 || !plan->buffers[op->buffer].is_handed_over)
        return 1;
    if (tiling->spread.kind != SPREAD_NONE)
        return op->sweep ? tiling->stages : 1;
    if (op->follows_scores && op != &plan->ops[plan->op_count - 1])
        return 1; /* its writer waits for its reader's next result in any case */
    bool is_swept = op->sweep && !kernel_step_accumulates(kernel, &kernel->steps[op->step]) &&
                    !tiling_holds_keys(tiling, kernel, op->step);
    uint32_t loops = is_swept ? kernel->reduced : 0;
    for (int i = tiling_depth(tiling, kernel, op) - 1; i >= 0; i--)
        loops |= 1u << tiling->order[i];
    int64_t fills = 1;
    for (; loops && fills < tiling->stages; loops &= loops - 1)
        fills *=
            ceil_div(kernel->nest.dims[__builtin_ctz(loops)], tiling->sizes[__builtin_ctz(loops)]);
    return (int)min_i64(fills, tiling->stages);
}

/* By axis. They are put in `room` if the tiling lacks them. */
static const int64_t *buffer_sizes(const Tiling *tiling, const Kernel *kernel, int step,
                                   int64_t *room)
{
    const int64_t *sizes = tiling_holds_whole(tiling, step) ? tiling->blocks : tiling->sizes;
    if (!tiling->holds_keys || !tiling_holds_keys(tiling, kernel, step))
        return sizes;
    for (int a = 0; a < kernel->nest.rank; a++)
        room[a] = axes_have(kernel->reduced, a) ? kernel->nest.dims[a] : sizes[a];
    return room;
}

Shape tiling_buffer_shape(const Tiling *tiling, const Kernel *kernel, const PlanBuffer *buffer)
{
    int64_t room[MAX_RANK];
    Shape shape = kernel_tile_shape(&kernel->steps[buffer->step].access,
                                    buffer_sizes(tiling, kernel, buffer->step, room));
    if (shape.rank)
        shape.dims[shape.rank - 1] += tiling->padding[buffer->step];
    return shape;
}

int64_t tiling_buffer_bytes(const Tiling *tiling, const Kernel *kernel, const PlanBuffer *buffer)
{
    const KernelStep *step = &kernel->steps[buffer->step];
    int64_t room[MAX_RANK];
    int64_t elements =
        kernel_tile_elements(&step->access, buffer_sizes(tiling, kernel, buffer->step, room),
                             tiling->padding[buffer->step]);
    return tile_padded_bytes(elements * dtype_size(step->dtype));
}

uint32_t tiling_spread_dims(const Tiling *tiling, uint32_t axes)
{
    uint32_t dims = 0;
    for (int d = 0; d < tiling->spread.shape.rank; d++)
        dims |= (uint32_t)axes_have(axes, tiling->spread_axes[d]) << d;
    return dims;
}

static ContractionRole mapped(ContractionRole role, ContractionMapping mapping)
{
    if (mapping == MAP_MATRIX_SWAPPED && (role == ROLE_M || role == ROLE_N))
        return role == ROLE_M ? ROLE_N : ROLE_M;
    return role;
}

ContractionRole tiling_role_in(const Kernel *kernel, const KernelStep *product,
                               ContractionMapping mapping, int axis)
{
    uint32_t folded = kernel_folded_axes(kernel, product);
    if (!axes_have(product->axes | folded, axis))
        return ROLE_COUNT;
    return mapped(contraction_role(!axes_have(folded, axis),
                                   axes_have(kernel_factor_axes(kernel, product, 0), axis),
                                   axes_have(kernel_factor_axes(kernel, product, 1), axis)),
                  mapping);
}

ContractionRole tiling_role(const Kernel *kernel, ContractionMapping mapping, int axis)
{
    return mapped(kernel_axis_role(kernel, axis), mapping);
}

const TargetFormat *tiling_matrix_format(const Kernel *kernel, const Target *target)
{
    if (kernel->contraction < 0)
        return NULL;
    Factors factors = kernel_factors(kernel);
    return format_find(target, format_of_factors(target, &factors));
}

TargetFormat tiling_reached_format(const Kernel *kernel, const Target *target)
{
    Factors factors = kernel_factors(kernel);
    return format_for_factors(target, &factors);
}

void tiling_measure_product(const Kernel *kernel, ContractionMapping mapping, const int64_t *sizes,
                            int64_t by_role[ROLE_COUNT])
{
    for (int role = 0; role < ROLE_COUNT; role++)
        by_role[role] = 1;
    for (int a = 0; a < kernel->nest.rank; a++) {
        int64_t *size = &by_role[tiling_role(kernel, mapping, a)];
        *size = min_i64(*size, MAX_ELEMENTS / max_i64(sizes[a], 1)) * sizes[a];
    }
}

double tiling_dot_cycles(const Kernel *kernel, const Target *target, const int64_t *sizes)
{
    int64_t by_role[ROLE_COUNT];
    tiling_measure_product(kernel, MAP_VECTOR, sizes, by_role);
    Factors factors = kernel_factors(kernel);
    return cost_dot_cycles(target, &factors, by_role);
}

/* Without a contraction, the innermost axes of the store and of the largest load are classes of
 * their own, so that a transposing tile can be wide in both. */
void tiling_classify_axes(const Kernel *kernel, ContractionRole *classes)
{
    int streaming = kernel_streaming_axis(kernel), innermost = -1;
    for (int a = 0; a < kernel->nest.rank; a++) {
        if (kernel->contraction >= 0)
            classes[a] = kernel_axis_role(kernel, a);
        else if (axes_have(kernel->reduced, a))
            classes[a] = ROLE_K;
        else
            classes[innermost = a] = a == streaming ? ROLE_BATCH : ROLE_M;
    }
    if (innermost >= 0)
        classes[innermost] = ROLE_N;
}

ContractionRole tiling_outer_class(const Tiling *tiling, const Kernel *kernel)
{
    ContractionRole classes[MAX_RANK], outer = ROLE_COUNT;
    tiling_classify_axes(kernel, classes);
    for (const int *axis = tiling->order; axis < tiling->order + tiling->order_count; axis++) {
        if (classes[*axis] == ROLE_BATCH || !tiling_splits(tiling, kernel, *axis))
            continue;
        if (outer != ROLE_COUNT && classes[*axis] != outer)
            return outer;
        outer = classes[*axis];
    }
    return ROLE_COUNT;
}

ContractionRole tiling_dealt_class(const Tiling *tiling, const Kernel *kernel)
{
    ContractionRole classes[MAX_RANK];
    tiling_classify_axes(kernel, classes);
    return tiling->dealt ? classes[tiling->order[tiling->dealt - 1]] : ROLE_K;
}
