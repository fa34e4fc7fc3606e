/* Computes a run's values, with each launch's blocks spread over the host's threads.
 *
 * A thread starts on a range of blocks of its own, so that neighbours share a cache, and then helps
 * with the others' ranges. After a fault the blocks below it still run, so the one that is reported
 * is the lowest, as on one thread. */
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "runtime/host/kernels.h"
#include "runtime/simt/engines.h"

enum { BATCHES = 64, LEAST_GANGS = 8 }; /* in a thread's range */

typedef struct {
    alignas(CACHE_LINE) _Atomic int64_t next; /* of its range, which any thread may take from */
    int64_t end;
    alignas(CACHE_LINE) SimtBlock *block; /* made when it is first needed */
    Error error;
    int64_t faulty; /* the block that the error is from */
} Worker;

typedef struct {
    SimtCode *code;
    int worker_count;
    Worker *workers;
} Prepared;

typedef struct {
    const Prepared *prepared;
    const Memories *memories;
    Host *host;
    bool is_limited;
    const SimtLaunch *launch;
    int parts, gang;
    int64_t batch; /* of blocks that are taken at a time */
    _Atomic int64_t lowest_fault;
} Run;

void *simt_prepare(const Program *program, int threads, Error *error)
{
    Prepared *prepared = calloc(1, sizeof *prepared);
    size_t bytes = (size_t)threads * sizeof(Worker);
    if (!prepared || !(prepared->workers = aligned_alloc(CACHE_LINE, bytes))) {
        error_no_memory(error);
    } else if ((prepared->code = simt_code_create(program, error))) {
        memset(prepared->workers, 0, bytes);
        prepared->worker_count = threads;
        return prepared;
    }
    simt_release(prepared);
    return NULL;
}

void simt_release(void *storage)
{
    Prepared *prepared = storage;
    if (!prepared)
        return;
    for (int i = 0; i < prepared->worker_count; i++)
        simt_block_destroy(prepared->workers[i].block);
    free(prepared->workers);
    simt_code_destroy(prepared->code);
    free(prepared);
}

/* A worker's faults come in descending order, since it takes no block above the lowest. */
static void record_fault(Run *run, Worker *worker, int64_t number, Error error)
{
    error_clear(&worker->error);
    worker->error = error;
    worker->faulty = number;
    int64_t lowest = run->lowest_fault;
    while (number < lowest && !atomic_compare_exchange_weak(&run->lowest_fault, &lowest, number))
        continue;
}

static void run_blocks(Run *run, Worker *worker, int64_t first, int count)
{
    Error error = {0};
    if (run->gang > 1) {
        first += simt_gang_run(worker->block, first, count, &error);
    } else {
        simt_block_start(worker->block, first);
        simt_block_run(worker->block, &error);
    }
    if (error_failed(&error))
        record_fault(run, worker, first, error);
}

static void run_range(Run *run, Worker *worker, Worker *owner)
{
    for (int64_t first; (first = atomic_fetch_add(&owner->next, run->batch)) < owner->end &&
                        first < run->lowest_fault;) {
        int64_t end = min_i64(first + run->batch, owner->end);
        for (int64_t number = first; number < end && number < run->lowest_fault;
             number += run->gang)
            run_blocks(run, worker, number, (int)min_i64(run->gang, end - number));
    }
}

static void run_worker(void *context, int part, Host *alone)
{
    Run *run = context;
    Worker *workers = run->prepared->workers, *worker = &workers[part];
    Error error = {0};
    if (!worker->block)
        worker->block = simt_block_create(run->prepared->code, run->memories, &error);
    if (!worker->block || !simt_gang_bind(worker->block, run->launch, run->gang, alone, &error)) {
        record_fault(run, worker, -1, error);
        return;
    }
    for (int i = 0; i < run->parts; i++)
        run_range(run, worker, &workers[(part + i) % run->parts]);
}

/* A limit on steps is counted on one thread, so that it is met at the same instruction. */
static bool run_launch(void *context, SimtLaunch *launch, Error *error)
{
    Run *run = context;
    Worker *workers = run->prepared->workers;
    run->launch = launch;
    run->lowest_fault = INT64_MAX;
    run->parts = (int)min_i64(run->is_limited ? 1 : run->prepared->worker_count, launch->blocks);
    int64_t share = launch->blocks / max_i64(run->parts, 1);
    run->gang = share ? (int)min_i64(simt_gang_size(launch), 1 + share / LEAST_GANGS) : 1;
    run->batch = round_up(1 + share / BATCHES, run->gang);
    for (int part = 0; part < run->parts; part++) {
        workers[part].next = launch->blocks * part / run->parts;
        workers[part].end = launch->blocks * (part + 1) / run->parts;
    }
    if (run->parts)
        host_run_each(run->host, run->parts, run_worker, run);
    for (int part = 0; part < run->parts; part++) {
        Worker *worker = &workers[part];
        if (error_failed(&worker->error) && worker->faulty == run->lowest_fault)
            error_copy(error, &worker->error);
        error_clear(&worker->error);
    }
    if (error_failed(error))
        return false;
    if (run->parts)
        launch->steps_left = workers[0].block->steps_left;
    return true;
}

bool simt_run(const Launch *launch, const Memories *memories, Host *host, Shadow *shadow,
              Error *error)
{
    const Prepared *prepared = launch->prepared;
    if (shadow || launch->trap)
        return simt_run_checked(prepared->code, launch, memories, host, shadow, error);
    Run run = {prepared, memories, host, launch->limits.max_steps > 0};
    return simt_walk(prepared->code, launch, memories, NULL, run_launch, &run, error);
}
