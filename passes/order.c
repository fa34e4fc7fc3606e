/* Order: runs kernels in an order that keeps fewer bytes of temporaries alive at once.
 *
 * The best order is NP-hard to find, so two are tried: the model's own, and a depth-first one in
 * which the operand that needs most room beyond its result goes first (Sethi and Ullman's rule,
 * with sizes). In both, a kernel that frees as many bytes as it takes runs as soon as it can. The
 * graph changes only if the peak falls, or failing that the bytes by which it overflows the chip.
 *
 * Where kernels overlap and the chip has room to spare, independent ones are then interleaved.
 * Nothing moves across the edge of a region. */
#include <inttypes.h>
#include <stdlib.h>

#include "passes/order_tasks.h"
#include "passes/rebuild.h"

enum { LOOK_AHEAD = 16 };

/* Only ordinary kernels are weighed, so that a wide concat is not weighed once for each part. */
static void run_if_free(Orderer *o, IrValue value, IrValue *order, int *count)
{
    if (o->progress[value].waits != 0 || o->tasks[value].kernel_count > 1 ||
        ir_has_trait(node_of(o, value), IR_CONTROL))
        return;
    int64_t taken, freed;
    order_count_bytes(o, value, &taken, &freed);
    if (freed >= taken)
        order_run(o, order[(*count)++] = value);
}

/* Follows `base`, but after each task runs those that it has made free of charge. */
static void run_eagerly(Orderer *o, const IrValue *base, IrValue *order)
{
    order_reset(o);
    for (int next = 0, count = 0, seen = 0; seen < o->count; seen++) {
        while (seen == count && o->progress[base[next]].waits < 0)
            next++;
        if (seen == count)
            order_run(o, order[count++] = base[next]);
        const Task *task = &o->tasks[order[seen]];
        for (int i = 0; i < task->readers.count; i++)
            run_if_free(o, task->readers.items[i], order, &count);
        for (int i = 0; i < task->tensors.count; i++) {
            const Progress *tensor = &o->progress[task->tensors.items[i]];
            if (tensor->touchers == 1)
                run_if_free(o, tensor->remaining, order, &count);
        }
    }
}

static bool reads(const Orderer *o, IrValue task, IrValue earlier)
{
    const Task *reader = &o->tasks[task];
    bool found = false;
    for (int i = 0; i < reader->needs.count; i++)
        found |= reader->needs.items[i] == earlier;
    return found;
}

/* A task that is ready, does not wait for the last, and has room; or else the first. */
static IrValue find_filler(const Orderer *o, const IrValue *tasks, int count, IrValue last,
                           int64_t room)
{
    for (int i = 0; i < min_i64(count, LOOK_AHEAD); i++) {
        const Task *task = &o->tasks[tasks[i]];
        if (ir_has_trait(node_of(o, tasks[i]), IR_CONTROL) || task->kernel_count > 1)
            break;
        if (o->progress[tasks[i]].waits != 0 || (task->kernel_count && reads(o, tasks[i], last)))
            continue;
        int64_t taken, freed;
        order_count_bytes(o, tasks[i], &taken, &freed);
        if (i == 0 || taken <= room)
            return tasks[i];
    }
    return tasks[0];
}

/* Puts an independent kernel between one and its reader, to run while the first drains. Returns
 * whether any has moved. */
static bool interleave(Orderer *o, const IrValue *base, IrValue *order)
{
    bool has_moved = false;
    order_reset(o);
    IrValue last = IR_NONE;
    int64_t live = 0, taken, freed;
    for (int next = 0, count = 0; count < o->count; count++, live += taken - freed) {
        while (o->progress[base[next]].waits < 0)
            next++;
        IrValue task = find_filler(o, base + next, o->count - next, last, o->spare_bytes - live);
        has_moved |= task != base[next];
        last = o->tasks[task].kernel_count || reads(o, task, last) ? task : last;
        order_count_bytes(o, task, &taken, &freed);
        order_run(o, order[count] = task);
    }
    return has_moved;
}

typedef struct {
    int64_t excess;
    IrValue task;
} Operand;

static int hungriest_first(const void *left, const void *right)
{
    const Operand *a = left, *b = right;
    return a->excess != b->excess ? (a->excess < b->excess ? 1 : -1) : a->task - b->task;
}

/* Sorts tasks, and gives the room that they take together. Shared operands are counted as if each
 * reader had its own, so this saturates. */
static int64_t sort_operands(const Orderer *o, IrValue *tasks, int count, Operand *scratch)
{
    for (int i = 0; i < count; i++)
        scratch[i] = (Operand){o->tasks[tasks[i]].room - o->tasks[tasks[i]].result_bytes, tasks[i]};
    qsort(scratch, (size_t)count, sizeof *scratch, hungriest_first);
    int64_t room = 0, held = 0;
    for (int i = 0; i < count; i++) {
        const Task *task = &o->tasks[tasks[i] = scratch[i].task];
        room = max_i64(room, held + task->room);
        held = min_i64(held + task->result_bytes, INT64_MAX / 4);
    }
    return min_i64(room, INT64_MAX / 4);
}

static bool order_depth_first(Orderer *o, const IrValue *given, IrValue *order)
{
    Operand *scratch = ARENA_NEW(&o->arena, Operand, o->count);
    IrValue *stack = ARENA_NEW(&o->arena, IrValue, o->count);
    IrValue *sinks = ARENA_NEW(&o->arena, IrValue, o->count);
    if (!scratch || !stack || !sinks)
        return false;
    int sink_count = 0, count = 0;
    for (int i = 0; i < o->count; i++) {
        Task *task = &o->tasks[given[i]];
        if (users_last(&o->list.users, given[i]) != USER_OUTPUT)
            task->result_bytes = ir_type_bytes(&node_of(o, given[i])->type);
        int64_t at_once = task->result_bytes;
        for (int n = 0; n < task->needs.count; n++)
            at_once += o->tasks[task->needs.items[n]].result_bytes;
        task->room =
            max_i64(at_once, sort_operands(o, task->needs.items, task->needs.count, scratch));
        if (!task->readers.count)
            sinks[sink_count++] = given[i];
        o->stamps[given[i]] = 0; /* now the number of its needs that have been looked at */
    }
    for (int s = 0; s < sink_count; s++) {
        int depth = 0;
        for (stack[0] = sinks[s]; depth >= 0;) {
            const Task *task = &o->tasks[stack[depth]];
            int next = o->stamps[stack[depth]]++;
            if (next == task->needs.count)
                order[count++] = stack[depth--];
            else if (!o->stamps[task->needs.items[next]])
                stack[++depth] = task->needs.items[next];
        }
    }
    return true;
}

/* A stable counting sort; `keys` are by value, and at most twice the number of values. */
static void sort_by(Orderer *o, const int *keys, const IrValue *items, int count, IrValue *sorted)
{
    int limit = 2 * o->list.users.count + 2;
    memset(o->buckets, 0, (size_t)(limit + 1) * sizeof(int));
    for (int i = 0; i < count; i++)
        o->buckets[keys[items[i]] + 1]++;
    for (int key = 0; key < limit; key++)
        o->buckets[key + 1] += o->buckets[key];
    for (int i = 0; i < count; i++)
        sorted[o->buckets[keys[items[i]]]++] = items[i];
}

/* A value that is no task stands just before the first that needs it, but within its own stretch.
 * Inputs keep their order, at the start of theirs. */
static bool apply(Orderer *o, IrGraph *graph, const IrValue *order, int *keys, Error *error)
{
    const Users *users = &o->list.users;
    IrValue *values = ARENA_NEW(&o->arena, IrValue, 2 * users->count),
            *sorted = values + users->count;
    Rebuild r;
    if (!values)
        return error_no_memory(error);
    for (IrValue v = 0; v < users->count; v++)
        keys[values[v] = v] = o->count;
    for (int i = 0; i < o->count; i++)
        keys[order[i]] = i;
    for (IrValue v = users->count - 1, edge = o->count; v >= 0; v--) {
        const IrNode *node = node_of(o, v);
        keys[v] = node->op == IR_INPUT ? 0 : (int)min_i64(keys[v], edge);
        edge = ir_has_trait(node, IR_CONTROL) ? keys[v] : edge;
        for (int i = 0; i < node->input_count; i++)
            keys[node->inputs[i]] = (int)min_i64(keys[node->inputs[i]], keys[v]);
    }
    for (IrValue v = 0, edge = 0; v < users->count; v++) {
        edge = ir_has_trait(node_of(o, v), IR_CONTROL) ? keys[v] : edge;
        keys[v] = (int)max_i64(keys[v], edge);
    }
    sort_by(o, keys, values, users->count, sorted);
    if (!rebuild_start(&r, graph, error))
        return false;
    for (int i = 0; i < users->count; i++)
        rebuild_copy(&r, sorted[i]);
    return rebuild_finish(&r);
}

static bool reorder(Orderer *o, IrGraph *graph, Error *error)
{
    int values = o->list.users.count;
    o->tasks = ARENA_NEW(&o->arena, Task, values);
    o->progress = ARENA_NEW(&o->arena, Progress, values);
    o->stamps = ARENA_NEW(&o->arena, IrValue, values);
    o->buckets = ARENA_NEW(&o->arena, int, 2 * values + 3);
    int *keys = ARENA_NEW(&o->arena, int, values);
    if (!o->tasks || !o->progress || !o->stamps || !o->buckets || !keys || !order_find_tasks(o))
        return error_no_memory(error);
    IrValue *given = ARENA_NEW(&o->arena, IrValue, 5 * o->count);
    if (!given)
        return error_no_memory(error);
    IrValue *bases[] = {given, given + o->count}, *eager = bases[1] + o->count;
    IrValue *spare = eager + o->count;
    for (IrValue v = 0, i = 0; v < values; v++) {
        keys[v] = 2 * o->list.users.stretches[v] + !ir_has_trait(node_of(o, v), IR_CONTROL);
        if (o->tasks[v].exists)
            given[i++] = v;
    }
    if (!order_depth_first(o, given, bases[1]))
        return error_no_memory(error);
    Pressure first = order_measure(o, given), least = first;
    const IrValue *best = NULL;
    for (int i = 0; i < COUNT_OF(bases); i++) {
        IrValue *order = spare + i * (ptrdiff_t)o->count;
        run_eagerly(o, bases[i], eager);
        sort_by(o, keys, eager, o->count, order);
        Pressure pressure = order_measure(o, order);
        if (pressure.peak < least.peak ||
            (pressure.peak == least.peak && pressure.overflow < least.overflow))
            least = pressure, best = order;
    }
    if (best)
        pass_remark(o->context, node_of(o, o->list.kernels.items[first.fullest].anchor),
                    "had %" PRId64 " bytes alive, the most of any kernel; in the new order the "
                    "most is %" PRId64,
                    first.peak, least.peak);
    if (o->spare_bytes && interleave(o, best ? best : given, eager)) {
        Pressure pressure = order_measure(o, eager);
        if (pressure.peak <= max_i64(least.peak, o->spare_bytes) &&
            pressure.overflow <= least.overflow)
            best = eager;
    }
    return !best || apply(o, graph, best, keys, error);
}

bool pass_order(IrModule *module, const PassContext *context, Error *error)
{
    if (!estimate_knows(context->target))
        return true;
    Orderer o = {context, .chip_bytes = estimate_chip_bytes(context->target)};
    if (context->will_overlap && context->keeps_on_chip &&
        estimate_hidden_cycles(context->target) > 0)
        o.spare_bytes = o.chip_bytes / 2;
    bool ok = kernel_list_make(&o.list, module->graph, context, &o.arena, error) &&
              reorder(&o, module->graph, error);
    arena_free(&o.arena);
    return ok;
}
