#include "passes/kernel_list.h"

#include "passes/family.h"

typedef struct {
    KernelList *list;
    const Target *target;
    Arena *arena;
} Lister;

static double points_of(const Kernel *kernel, uint32_t axes)
{
    double points = 1;
    for (; axes; axes &= axes - 1)
        points *= (double)kernel->nest.dims[__builtin_ctz(axes)];
    return points;
}

static void add_work(Work *work, const Lister *l, const Kernel *kernel, const KernelStep *step)
{
    if (step->kind == STEP_CONTRACT) {
        work->product = (Product){kernel->steps[step->inputs[0]].dtype, {1, 1, 1, 1}};
        for (int a = 0; a < kernel->nest.rank; a++) {
            int64_t *size = &work->product.sizes[kernel_axis_role(kernel, a)];
            *size = min_i64(*size, MAX_ELEMENTS / kernel->nest.dims[a]) * kernel->nest.dims[a];
        }
    } else if (kernel_step_reduces(step)) {
        work->lane_operations += points_of(kernel, step->axes | kernel->reduced);
    } else if (step->kind == STEP_MAP) {
        bool is_slow = l->target && scalar_op_info[step->op].traits & SCALAR_SLOW;
        work->lane_operations +=
            points_of(kernel, step->axes) * (is_slow ? (double)l->target->vector.slow_cycles : 1);
    } else if (kernel_step_is_transfer(step)) {
        const IrNode *tensor = l->list->users.nodes[step->access.tensor];
        double read = points_of(kernel, step->axes) * (double)dtype_size(step->dtype);
        double whole = (double)ir_type_bytes(&tensor->type);
        work->dram_bytes += !tensor->is_constant ? 0 : read < whole ? read : whole;
    }
}

static bool add_kernel(void *context, const Kernel *kernel, Error *error)
{
    Lister *l = context;
    if (kernel->mark.kind || kernel->copy_to_output != KERNEL_NO_COPY)
        return true;
    ListedKernel listed = {kernel->position, kernel->store.tensor, kernel->anchor,
                           .member_count = kernel->member_count};
    IrValue loads[KERNEL_MAX_STEPS] = {0};
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        add_work(&listed.work, l, kernel, step);
        bool is_new = kernel_step_is_transfer(step) &&
                      !l->list->users.nodes[step->access.tensor]->is_constant;
        for (int i = 0; i < listed.load_count; i++)
            is_new &= loads[i] != step->access.tensor;
        if (is_new)
            loads[listed.load_count++] = step->access.tensor;
    }
    listed.loads = arena_copy(l->arena, loads, (size_t)listed.load_count, sizeof(IrValue));
    listed.members =
        arena_copy(l->arena, kernel->members, (size_t)kernel->member_count, sizeof(IrValue));
    return (listed.loads && listed.members && ARRAY_PUSH(l->arena, &l->list->kernels, listed)) ||
           error_no_memory(error);
}

static void find_lives(KernelList *list)
{
    for (int k = 0; k < list->kernels.count; k++) {
        const ListedKernel *kernel = &list->kernels.items[k];
        TensorLife *life = &list->lives[kernel->tensor];
        if (!life->bytes && users_last(&list->users, kernel->tensor) != USER_OUTPUT)
            *life = (TensorLife){k, k, ir_type_bytes(&list->users.nodes[kernel->tensor]->type)};
        life->last = k;
        for (int i = 0; i < kernel->load_count; i++)
            list->lives[kernel->loads[i]].last = k;
    }
    for (const TensorLife *life = list->lives; life < list->lives + list->users.count; life++) {
        list->live_bytes[life->first] += life->bytes;
        list->live_bytes[life->last + 1] -= life->bytes;
    }
    for (int k = 1; k < list->kernels.count; k++)
        list->live_bytes[k] += list->live_bytes[k - 1];
}

bool kernel_list_make(KernelList *list, IrGraph *graph, const PassContext *context, Arena *arena,
                      Error *error)
{
    *list = (KernelList){0};
    Lister lister = {list, context->target, arena};
    unsigned rules = context->target ? pass_family(context->target)->kernel_rules : 0;
    rules |= context->stores_every_value ? 0 : KERNELS_CHOOSE;
    if (!users_find(&list->users, graph, arena, error) ||
        !kernels_visit(graph, rules, add_kernel, &lister, error))
        return false;
    ListedKernel *kernels = list->kernels.items;
    for (int i = 0, j = list->kernels.count - 1; i < j; i++, j--) {
        ListedKernel kernel = kernels[i];
        kernels[i] = kernels[j];
        kernels[j] = kernel;
    }
    list->lives = ARENA_NEW(arena, TensorLife, graph->nodes.count);
    list->live_bytes = ARENA_NEW(arena, int64_t, list->kernels.count + 2);
    if (!list->lives || !list->live_bytes)
        return error_no_memory(error);
    find_lives(list);
    return true;
}
