/* What the pass order works on: tasks, each the kernels that run at one value's place, and the
 * bytes that are alive as they run in some order. */
#ifndef KILN_PASSES_ORDER_TASKS_H
#define KILN_PASSES_ORDER_TASKS_H

#include "passes/kernel_list.h"

typedef struct {
    bool exists;
    int first_kernel, kernel_count;
    ARRAY(IrValue) needs, readers; /* other tasks */
    ARRAY(IrValue) tensors;        /* the temporaries that it touches */
    int64_t result_bytes, room;    /* the second is the most that it takes to get the first */
} Task;

/* A tensor is alive from the first task that touches it to the last. */
typedef struct {
    int waits;         /* of a task: for so many others, or -1 once it has run */
    int touchers;      /* of a tensor: how many have yet to run */
    IrValue remaining; /* those, xored, which names the last of them */
    bool is_alive;
} Progress;

typedef struct {
    int64_t peak;
    int fullest;     /* the kernel that has it */
    double overflow; /* summed over the tasks */
} Pressure;

typedef struct {
    const PassContext *context;
    Arena arena;
    KernelList list;
    int64_t chip_bytes;
    int64_t spare_bytes; /* of those, how many may be filled for the sake of overlap */
    int count;           /* of tasks */
    Task *tasks;
    Progress *progress;
    IrValue *stamps; /* 1 + the task that met each value last */
    int *buckets;
} Orderer;

static inline const IrNode *node_of(const Orderer *o, IrValue value)
{
    return o->list.users.nodes[value];
}

/* False when memory runs out. */
bool order_find_tasks(Orderer *o);
/* Goes back to before the first task. */
void order_reset(Orderer *o);
/* The bytes that a task would take as it starts, and give back as it ends. */
void order_count_bytes(const Orderer *o, IrValue value, int64_t *taken, int64_t *freed);
void order_run(Orderer *o, IrValue value);
Pressure order_measure(Orderer *o, const IrValue *order);

#endif
