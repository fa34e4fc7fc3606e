/* Questions about a finished kernel. */
#include "passes/kernel.h"

#include "ir/ports.h"

bool kernel_computes_output(const IrGraph *graph, const IrOutput *output)
{
    const IrNode *node = ir_graph_node(graph, output->value);
    return (kernel_computes(node) || node->op == IR_EXCHANGE) &&
           (!ir_port(graph, output->name, true)->state || ir_updates_state(graph, output));
}

bool kernel_views_carried(const IrGraph *graph, IrValue value, IrValue loop)
{
    const IrNode *node = ir_graph_node(graph, ir_behind_views(graph, value));
    return node->op == IR_CARRIED && node->inputs[0] == loop;
}

double kernel_points(const Kernel *kernel, uint32_t axes)
{
    double points = 1;
    for (; axes; axes &= axes - 1)
        points *= (double)kernel->nest.dims[__builtin_ctz(axes)];
    return points;
}

Factors kernel_factors(const Kernel *kernel)
{
    const KernelStep *product = &kernel->steps[kernel->contraction];
    DType types[FACTORS_MAX_INPUTS];
    for (int i = 0; i < factors_input_count(product->extras); i++)
        types[i] = kernel->steps[product->inputs[i]].dtype;
    Factors factors = factors_of(product->extras, types);
    factors.block = (int64_t)kernel_points(kernel, kernel->unsplit);
    return factors;
}

ContractionRole kernel_axis_role(const Kernel *kernel, int axis)
{
    const KernelStep *product = &kernel->steps[kernel->contraction];
    if (axes_have(kernel->attention.inner, axis))
        return ROLE_N; /* like the values' axis, it lies within a head */
    return contraction_role(!axes_have(kernel->reduced, axis),
                            axes_have(kernel_factor_axes(kernel, product, 0), axis),
                            axes_have(kernel_factor_axes(kernel, product, 1), axis));
}

int64_t kernel_access_stride(const KernelAccess *access, int axis)
{
    int64_t stride = 0;
    for (const KernelDim *dim = access->dims; dim < access->dims + access->rank; dim++)
        stride += axes_have(dim->axes, axis) ? dim->stride * access->factors[axis] : 0;
    return stride;
}

int kernel_streaming_axis(const Kernel *kernel)
{
    const KernelAccess *largest = NULL;
    int64_t most = 0;
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        Shape whole = kernel_tile_shape(&step->access, kernel->nest.dims);
        if (kernel_step_is_transfer(step) && shape_elements(&whole) > most) {
            most = shape_elements(&whole);
            largest = &step->access;
        }
    }
    int best = -1;
    int64_t shortest = INT64_MAX;
    for (int a = 0; largest && a < kernel->nest.rank; a++) {
        int64_t stride = abs_i64(kernel_access_stride(largest, a));
        if (stride && stride < shortest) {
            shortest = stride;
            best = a;
        }
    }
    return best;
}

void kernel_take_portion(Kernel *kernel, KernelPortion portion)
{
    int axis = kernel->portion.axis;
    kernel->nest.dims[axis] = kernel_extent(kernel, axis);
    kernel->portion = portion;
    if (portion.block)
        kernel->nest.dims[portion.axis] = portion.block;
}

int64_t kernel_owned_elements(const Kernel *kernel, const KernelStep *step)
{
    const KernelPortion *portion = &kernel->portion;
    const KernelAccess *access = step ? &step->access : &kernel->store;
    if (portion->cores == 1)
        return KERNEL_OWNS_ALL;
    if (!portion->block || access->turn.factor || (step && step->kind == STEP_GATHER))
        return 0;
    Shape tile = kernel_tile_shape(access, kernel->nest.dims);
    int64_t lowest = access->offset, highest = access->offset;
    for (int d = 0; d < access->rank; d++) {
        const KernelDim *dim = &access->dims[d];
        bool is_clipped = dim->is_padded && !axes_have(dim->axes, portion->axis);
        int64_t first = is_clipped ? max_i64(dim->low, 0) : 0;
        int64_t last = (is_clipped ? min_i64(dim->high, tile.dims[d]) : tile.dims[d]) - 1;
        lowest += min_i64(first * dim->stride, last * dim->stride);
        highest += max_i64(first * dim->stride, last * dim->stride);
    }
    int64_t owned = portion->block * kernel_access_stride(access, portion->axis);
    return lowest >= 0 && highest >= lowest && highest < owned ? owned : 0;
}

static void add_to_key(Text *key, const int64_t *numbers, int count)
{
    text_append(key, numbers, (size_t)count * sizeof *numbers);
}

static void add_access_to_key(Text *key, const KernelAccess *access, int axis_count)
{
    add_to_key(
        key,
        (int64_t[]){access->rank, access->turn.factor, access->is_resident, access->is_packable},
        4);
    add_to_key(key, (int64_t[]){access->is_shared, access->stageable_elements}, 2);
    add_to_key(key, access->factors, axis_count);
    for (const KernelDim *dim = access->dims; dim < access->dims + access->rank; dim++)
        add_to_key(key, (int64_t[]){dim->axes, dim->stride, dim->is_padded, dim->low, dim->high},
                   5);
}

void kernel_add_to_key(Text *key, const Kernel *kernel)
{
    add_to_key(
        key, (int64_t[]){kernel->nest.rank, kernel->reduced, kernel->unsplit, kernel->taken_bytes},
        4);
    add_to_key(key, kernel->nest.dims, kernel->nest.rank);
    add_to_key(key, (int64_t[]){kernel_has_lengths(kernel)}, 1);
    const KernelPortion *portion = &kernel->portion;
    add_to_key(
        key, (int64_t[]){portion->cores, portion->axis, portion->extent, kernel->staging_bytes}, 4);
    const KernelPin *pin = &kernel->pin;
    add_to_key(key, (int64_t[]){pin->is_set, pin->outer, pin->mappings, pin->depth, pin->dealt}, 5);
    add_to_key(key, pin->sizes, pin->is_set ? kernel->nest.rank : 0);
    const KernelAttention *attention = &kernel->attention;
    add_to_key(key, (int64_t[]){attention->inner, attention->has_horizon, attention->horizon}, 3);
    add_to_key(key, attention->query_steps, attention->has_horizon ? kernel->nest.rank : 0);
    add_access_to_key(key, &kernel->store, kernel->nest.rank);
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        add_to_key(key, (int64_t[]){step->kind, step->op, step->dtype, step->extras}, 4);
        text_append(key, step->inputs, (size_t)step->input_count * sizeof(int));
        add_access_to_key(key, &step->access, kernel->nest.rank);
    }
}
