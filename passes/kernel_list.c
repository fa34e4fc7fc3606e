#include "passes/kernel_list.h"

#include "passes/family.h"
#include "passes/reverse.h"

typedef struct {
    KernelList *list;
    const Target *target;
    Arena *arena;
} Lister;

static bool add_kernel(void *context, const Kernel *kernel, Error *error)
{
    Lister *l = context;
    if (kernel->mark.kind || kernel->copy_to_output != KERNEL_NO_COPY)
        return true;
    ListedKernel listed = {kernel->position, kernel->store.tensor, kernel->anchor,
                           estimate_arithmetic(kernel, l->target),
                           .member_count = kernel->member_count};
    IrValue loads[KERNEL_MAX_STEPS] = {0};
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        if (!kernel_step_is_transfer(step))
            continue;
        const IrNode *tensor = l->list->users.nodes[step->access.tensor];
        bool is_new = !tensor->is_constant;
        listed.work.dram_bytes += is_new ? 0 : estimate_loaded_bytes(kernel, step, tensor);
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
    unsigned rules = pass_kernel_rules(context->target);
    rules |= context->stores_every_value ? 0 : KERNELS_CHOOSE;
    if (!users_find(&list->users, graph, arena, error) ||
        !kernels_visit(graph, rules, add_kernel, &lister, error))
        return false;
    REVERSE(list->kernels.items, list->kernels.count);
    list->lives = ARENA_NEW(arena, TensorLife, graph->nodes.count);
    list->live_bytes = ARENA_NEW(arena, int64_t, list->kernels.count + 2);
    if (!list->lives || !list->live_bytes)
        return error_no_memory(error);
    find_lives(list);
    return true;
}
