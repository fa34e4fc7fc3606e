/* Deals a sweep's points to threads in their order, so that a workload lives only from its first
 * point to its last. */
#include <stdio.h>
#include <stdlib.h>

#include "cli/sweep.h"
#include "support/crew.h"

typedef struct {
    SweepWorkload *workload;
    int points_left;
} Lease;

typedef struct {
    Sweep *sweep;
    const SweepStore *store;
    pthread_mutex_t lock; /* of what follows, and of the call's error */
    Lease *leases;        /* by workload */
    int next, done, reused, total;
    double started;
    char stages[2][64]; /* one is written while the other is shown */
} Queue;

static bool is_pending(const Sweep *sweep, int point)
{
    return sweep_owns(sweep, point) && !sweep->points.items[point].result;
}

static void show_progress(Queue *q)
{
    char *stage = q->stages[q->done % 2];
    int length = snprintf(stage, sizeof *q->stages, "%d/%d points", q->done, q->total);
    if (q->done > q->reused) {
        double left = (clock_seconds() - q->started) / (q->done - q->reused) * (q->total - q->done);
        snprintf(stage + length, sizeof *q->stages - (size_t)length, ", %.0f %s left",
                 left < 120 ? left : left / 60, left < 120 ? "s" : "min");
    }
    progress_update(&q->sweep->call->progress, stage, (double)q->done / q->total);
}

/* Returns the next point, whose workload then exists, or -1. */
static int take(Queue *q)
{
    Sweep *sweep = q->sweep;
    while (q->next < sweep->points.count && !is_pending(sweep, q->next))
        q->next++;
    if (q->next == sweep->points.count || error_failed(&sweep->call->error))
        return -1;
    Lease *lease = &q->leases[sweep->points.items[q->next].workload];
    lease->workload = lease->workload ? lease->workload : sweep_workload_create();
    if (!lease->workload)
        return error_no_memory(&sweep->call->error), -1;
    return q->next++;
}

static void record(Queue *q, int point, Lease *lease)
{
    Error *error = &q->sweep->call->error;
    Text row = {0};
    if (!q->sweep->points.items[point].result)
        error_no_memory(error);
    if (!error_failed(error) && sweep_check_key(q->sweep, &q->sweep->points.items[point], error)) {
        sweep_print_row(q->sweep, point, &row);
        sweep_store_add(q->store, &row, error);
    }
    text_free(&row);
    if (--lease->points_left == 0) {
        sweep_workload_destroy(lease->workload);
        lease->workload = NULL;
    }
    q->done++;
    show_progress(q);
}

static void *work(void *context)
{
    Queue *q = context;
    pthread_mutex_lock(&q->lock);
    for (int p; (p = take(q)) >= 0;) {
        SweepPoint *point = &q->sweep->points.items[p];
        Lease *lease = &q->leases[point->workload];
        SweepWorkload *workload = lease->workload;
        pthread_mutex_unlock(&q->lock);
        sweep_measure(q->sweep, workload, point);
        pthread_mutex_lock(&q->lock);
        record(q, p, lease);
    }
    pthread_mutex_unlock(&q->lock);
    return NULL;
}

bool sweep_run(Sweep *sweep, const SweepStore *store, int threads)
{
    Invocation *call = sweep->call;
    int workloads = sweep_count_workloads(sweep);
    Queue q = {sweep, store, PTHREAD_MUTEX_INITIALIZER, ARENA_NEW(&call->arena, Lease, workloads),
               .started = clock_seconds()};
    if (!q.leases)
        return error_no_memory(&call->error);
    for (int p = 0; p < sweep->points.count; p++) {
        q.total += sweep_owns(sweep, p);
        q.done += sweep->points.items[p].result != NULL;
        q.leases[sweep->points.items[p].workload].points_left += is_pending(sweep, p);
    }
    q.reused = q.done;
    if (q.done == q.total)
        return true;
    show_progress(&q);
    crew_work((int)min_i64(threads, q.total - q.done), work, &q);
    progress_clear(&call->progress);
    for (int w = 0; w < workloads; w++) {
        if (q.leases[w].workload)
            sweep_workload_destroy(q.leases[w].workload);
    }
    return !error_failed(&call->error);
}
