/* Chooses a SIMD level, and owns the threads and their working memory. */
#include <math.h>
#include <pthread.h>
#include <pthreadpool.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "runtime/host/internal.h"
#include "runtime/host/warps.h"
#include "support/clock.h"

/* TSan cannot see the pool's own synchronisation, which lies in a library. */
#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#define HAPPENS_BEFORE(token) __tsan_release(token)
#define HAPPENS_AFTER(token) __tsan_acquire(token)
#else
#define HAPPENS_BEFORE(token) (void)(token)
#define HAPPENS_AFTER(token) (void)(token)
#endif

enum { HUGE_PAGE_BYTES = 2 << 20 };

static bool choose_level(Host *host, const char *cap, Error *error)
{
    bool allowed = !cap || !*cap;
    for (int i = 0; i < SIMD_LEVEL_COUNT; i++) {
        host->level = processor_level(i);
        allowed = allowed || strcmp(cap, host->level.name) == 0;
        if (allowed && host->level.kernels)
            return true;
    }
    Text name = {0};
    text_quote(&name, cap);
    error_set(error, ERROR_INPUT, "unknown SIMD level %s; use scalar, avx2, avx512 or neon",
              text_string(&name));
    text_free(&name);
    return false;
}

bool host_check_simd(const char *cap, Error *error)
{
    return choose_level(&(Host){0}, cap, error);
}

int host_usable_processors(void)
{
#ifdef __linux__
    cpu_set_t set;
    if (sched_getaffinity(0, sizeof set, &set) == 0)
        return CPU_COUNT(&set);
#endif
    return (int)min_i64(max_i64(sysconf(_SC_NPROCESSORS_ONLN), 1), HOST_MAX_THREADS);
}

/* L2 is indexed by physical address, so only on a huge page is a packed block sure to fit it. */
static char *allocate_workspaces(int threads)
{
    size_t bytes = (size_t)round_up((int64_t)threads * HOST_WORKSPACE_BYTES, HUGE_PAGE_BYTES);
    char *memory = aligned_alloc(HUGE_PAGE_BYTES, bytes);
#ifdef MADV_HUGEPAGE
    if (memory)
        madvise(memory, bytes, MADV_HUGEPAGE);
#endif
    return memory;
}

bool host_check_threads(int threads, Error *error)
{
    return (threads >= 0 && threads <= HOST_MAX_THREADS) ||
           error_set(error, ERROR_INPUT,
                     "cannot run on %d threads; use 1 to %d, or 0 for one on each processor",
                     threads, HOST_MAX_THREADS);
}

static bool start_threads(Host *host, int threads, Error *error)
{
    if (!host_check_threads(threads, error))
        return false;
    host->thread_count = threads ? threads : host_usable_processors();
    host->workspaces = allocate_workspaces(host->thread_count);
    if (!host->workspaces)
        return error_no_memory(error);
    /* Workers spin, so one more than there are processors would hold up all the others. The work is
     * still cut for `thread_count` threads, and the parts take turns. */
    int workers = (int)min_i64(host->thread_count, host_usable_processors());
    if (workers == 1)
        return true;
    host->pool = pthreadpool_create((size_t)workers);
    return host->pool || error_no_memory(error);
}

Host *host_create(int threads, const char *simd_cap, Error *error)
{
    Host *host = calloc(1, sizeof *host);
    if (!host) {
        error_no_memory(error);
        return NULL;
    }
    host->sums.bits = 32;
    if (choose_level(host, simd_cap, error) && start_threads(host, threads, error))
        return host;
    host_destroy(host);
    return NULL;
}

void host_destroy(Host *host)
{
    if (!host)
        return;
    if (host->pool)
        pthreadpool_destroy(host->pool);
    free(host->workspaces);
    free(host);
}

const char *host_simd_name(const Host *host)
{
    return host->level.name;
}

void host_set_sums(Host *host, HostSums sums)
{
    host->sums = sums;
}

bool host_limits_sums(const Host *host, DType dtype)
{
    return host_sums_are_limited(host->sums, dtype);
}

SumKind host_sum_kind(const Host *host, DType b)
{
    unsigned extensions = host->level.extensions & ~host->level.slow_extensions;
    if (b == DTYPE_BF16)
        return extensions & EXTENSION_BF16 ? SUM_BF16_PAIRS : SUM_BF16;
    if (dtype_is_float(b))
        return SUM_FLOAT;
    if (host_limits_sums(host, b) && host->sums.saturates)
        return SUM_SATURATING;
    if (b != DTYPE_I8 && b != DTYPE_U8 && b != DTYPE_I16)
        return SUM_INTEGER;
    if (b != DTYPE_I16 && extensions & EXTENSION_QUADS)
        return b == DTYPE_I8 ? SUM_SIGNED_QUADS : SUM_UNSIGNED_QUADS;
    return extensions & EXTENSION_FUSED_PAIRS ? SUM_FUSED_PAIRS : SUM_PAIRS;
}

const Kernels *host_kernels_within(const Host *host, int width)
{
    const Kernels *kernels = host->level.kernels;
    for (int i = 0; !kernels || kernels->lanes > width; i++)
        kernels = processor_level(i).kernels;
    return kernels;
}

int host_thread_count(const Host *host)
{
    return host->thread_count;
}

typedef struct {
    void (*run)(void *context, size_t part);
    void *context;
    pthread_t caller;
    int left_to_others; /* the parts that the caller has not run itself */
    double finished;    /* when that became zero */
} Call;

static void run_part(void *context, size_t part)
{
    Call *call = context;
    HAPPENS_AFTER(&call->run);
    call->run(call->context, part);
    if (pthread_equal(pthread_self(), call->caller) && --call->left_to_others == 0)
        call->finished = clock_seconds();
    HAPPENS_BEFORE(&call->context);
}

/* The pool returns only once every worker has looked in, and one that shares its processor with
 * another program may take milliseconds over that. So a caller that did all the work and then had
 * to wait goes on alone, for longer each time that this happens again soon. */
static void rest_after_a_stall(Host *host, double finished)
{
    const double stall = 0.5e-3, soon = 0.05, longest_factor = 32;
    double now = clock_seconds();
    if (now - finished < stall)
        return;
    host->rest_factor =
        now - host->rest_end < soon ? fmin(4 * host->rest_factor, longest_factor) : 1;
    host->rest_end = now + fmin(now - finished, soon) * host->rest_factor;
    host->is_resting = true;
}

void host_run_parts(Host *host, int count, void (*run)(void *context, size_t part), void *context)
{
    if (count > 1 && host->is_resting)
        host->is_resting = clock_seconds() < host->rest_end;
    if (count == 1 || !host->pool || host->is_resting) {
        for (int part = 0; part < count; part++)
            run(context, (size_t)part);
        return;
    }
    /* Without flags the workers spin between calls and leave the denormal mode alone. */
    Call call = {run, context, pthread_self(), count};
    HAPPENS_BEFORE(&call.run);
    pthreadpool_parallelize_1d(host->pool, run_part, &call, (size_t)count, 0);
    HAPPENS_AFTER(&call.context);
    if (call.left_to_others == 0)
        rest_after_a_stall(host, call.finished);
}

typedef struct {
    const Host *host;
    void (*run)(void *context, int part, Host *alone);
    void *context;
} Parts;

static void run_alone(void *context, size_t part)
{
    const Parts *parts = context;
    const Host *host = parts->host;
    Host alone = {host->level, 1, .workspaces = host->workspaces + part * HOST_WORKSPACE_BYTES,
                  .sums = host->sums};
    parts->run(parts->context, (int)part, &alone);
}

void host_run_each(Host *host, int count, void (*run)(void *context, int part, Host *alone),
                   void *context)
{
    host_run_parts(host, count, run_alone, &(Parts){host, run, context});
}
