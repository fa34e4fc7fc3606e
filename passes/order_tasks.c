#include "passes/order_tasks.h"

static bool is_new_to(Orderer *o, IrValue task, IrValue value)
{
    bool is_new = o->stamps[value] != task + 1;
    o->stamps[value] = task + 1;
    return is_new;
}

static bool add_needs(Orderer *o, IrValue task, IrValue member)
{
    const IrNode *node = node_of(o, member);
    bool ok = true;
    for (int i = 0; i < node->input_count && ok; i++) {
        IrValue input = node->inputs[i];
        if (o->tasks[input].exists && is_new_to(o, task, input))
            ok = ARRAY_PUSH(&o->arena, &o->tasks[task].needs, input) &&
                 ARRAY_PUSH(&o->arena, &o->tasks[input].readers, task);
    }
    return ok;
}

static bool link_task(Orderer *o, IrValue value)
{
    const Task *task = &o->tasks[value];
    bool ok = add_needs(o, value, value);
    for (int k = 0; k < task->kernel_count; k++) {
        const ListedKernel *kernel = &o->list.kernels.items[task->first_kernel + k];
        for (int m = 0; m < kernel->member_count && ok; m++)
            ok = kernel->members[m] >= value || add_needs(o, value, kernel->members[m]);
    }
    return ok;
}

static bool list_tensors(Orderer *o, IrValue value)
{
    Task *task = &o->tasks[value];
    bool ok = true;
    for (int k = 0; k < task->kernel_count; k++) {
        const ListedKernel *kernel = &o->list.kernels.items[task->first_kernel + k];
        for (int i = -1; i < kernel->load_count && ok; i++) {
            IrValue tensor = i < 0 ? kernel->tensor : kernel->loads[i];
            if (o->list.lives[tensor].bytes && is_new_to(o, value, tensor))
                ok = ARRAY_PUSH(&o->arena, &task->tensors, tensor);
        }
    }
    return ok;
}

bool order_find_tasks(Orderer *o)
{
    int values = o->list.users.count;
    for (int k = o->list.kernels.count - 1; k >= 0; k--) {
        Task *task = &o->tasks[o->list.kernels.items[k].position];
        task->first_kernel = k;
        task->kernel_count++;
    }
    bool ok = true;
    for (IrValue v = 0; v < values && ok; v++) {
        const IrNode *node = node_of(o, v);
        o->tasks[v].exists = o->tasks[v].kernel_count || ir_has_trait(node, IR_CONTROL) ||
                             (node->op == IR_CONCAT && !node->is_constant);
        o->count += o->tasks[v].exists;
        ok = !o->tasks[v].exists || link_task(o, v);
    }
    memset(o->stamps, 0, (size_t)values * sizeof *o->stamps);
    for (IrValue v = 0; v < values && ok; v++)
        ok = list_tensors(o, v);
    return ok;
}

void order_reset(Orderer *o)
{
    memset(o->progress, 0, (size_t)o->list.users.count * sizeof(Progress));
    for (IrValue v = 0; v < o->list.users.count; v++) {
        const Task *task = &o->tasks[v];
        o->progress[v].waits = task->needs.count;
        for (int i = 0; i < task->tensors.count; i++) {
            o->progress[task->tensors.items[i]].touchers++;
            o->progress[task->tensors.items[i]].remaining ^= v;
        }
    }
}

void order_count_bytes(const Orderer *o, IrValue value, int64_t *taken, int64_t *freed)
{
    const Task *task = &o->tasks[value];
    *taken = *freed = 0;
    for (int i = 0; i < task->tensors.count; i++) {
        IrValue tensor = task->tensors.items[i];
        *taken += o->progress[tensor].is_alive ? 0 : o->list.lives[tensor].bytes;
        *freed += o->progress[tensor].touchers == 1 ? o->list.lives[tensor].bytes : 0;
    }
}

void order_run(Orderer *o, IrValue value)
{
    const Task *task = &o->tasks[value];
    o->progress[value].waits = -1;
    for (int i = 0; i < task->readers.count; i++)
        o->progress[task->readers.items[i]].waits--;
    for (int i = 0; i < task->tensors.count; i++) {
        Progress *tensor = &o->progress[task->tensors.items[i]];
        tensor->is_alive = true;
        tensor->touchers--;
        tensor->remaining ^= value;
    }
}

Pressure order_measure(Orderer *o, const IrValue *order)
{
    Pressure pressure = {0};
    order_reset(o);
    for (int64_t i = 0, live = 0, taken, freed; i < o->count; i++, live -= freed) {
        order_count_bytes(o, order[i], &taken, &freed);
        live += taken;
        pressure.fullest =
            live > pressure.peak ? o->tasks[order[i]].first_kernel : pressure.fullest;
        pressure.peak = max_i64(pressure.peak, live);
        if (o->tasks[order[i]].kernel_count)
            pressure.overflow += (double)max_i64(live - o->chip_bytes, 0);
        order_run(o, order[i]);
    }
    return pressure;
}
