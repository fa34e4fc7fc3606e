/* What the operations share: threads, and loop nests that can be reordered, split and walked. */
#ifndef KILN_RUNTIME_HOST_INTERNAL_H
#define KILN_RUNTIME_HOST_INTERNAL_H

#include "runtime/host/host.h"
#include "runtime/host/processor.h"

/* One thread's working memory, which contract_packed.c lays out. */
enum { HOST_WORKSPACE_BYTES = 384 * 1024 };

struct Host {
    SimdLevel level;
    int thread_count;
    struct pthreadpool *pool; /* NULL for one thread */
    /* After a worker has been kept from its processor, the caller works alone for a while. */
    bool is_resting;
    double rest_end, rest_factor;
    char *workspaces;
    HostSums sums;
    HostRows expected;
};

/* How many parts `work` is worth, if a part should have at least `grain` of it. */
static inline int host_part_count(const Host *host, int64_t work, int64_t grain)
{
    return work < 2 * grain ? 1 : (int)min_i64(host->thread_count, work / grain);
}

/* Runs parts 0 to count - 1, of which there are no more than threads. A part normally goes to the
 * thread of its number, so data that is split the same way stays in the same core's cache. */
void host_run_parts(Host *host, int count, void (*run)(void *context, size_t part), void *context);

/* Where part `part` of `count` starts in a range of `size`. */
static inline int64_t part_start(int64_t size, int64_t part, int64_t count)
{
    return count == 1 ? size * part : size * part / count;
}

/* A loop nest with its views, the result first. */
typedef struct {
    Shape shape;
    int count;
    View views[1 + SCALAR_MAX_OPERANDS];
} Nest;

/* Starts a nest of rank 0. Tiny operations are common, so nests are built in place and only the
 * dimensions in use are written. */
static inline void nest_start(Nest *nest, const View *const *views, int count)
{
    nest->shape.rank = 0;
    nest->count = count;
    for (int v = 0; v < count; v++) {
        nest->views[v].data = views[v]->data;
        nest->views[v].dtype = views[v]->dtype;
    }
}

/* Appends a dimension with the strides that `views` have in their dimension `d`. */
static inline void nest_append(Nest *nest, const View *const *views, int64_t size, int d)
{
    int last = nest->shape.rank++;
    nest->shape.dims[last] = size;
    for (int v = 0; v < nest->count; v++)
        nest->views[v].strides[last] = views[v]->strides[d];
}

void nest_init(Nest *nest, const Shape *shape, const View *const *views, int count);
/* Moves a dimension inwards, keeping the order of the others. */
void nest_move(Nest *nest, int from, int to);
void nest_coalesce(Nest *nest);
/* Puts the dimensions in the order of the result's memory, and coalesces. */
void nest_simplify(Nest *nest);
/* Threads share those by columns, as they do a product that reads them. */
bool nest_has_few_long_rows(const Nest *nest);
/* The offsets in bytes, in one view, of `count` points from `first` on in row-major order. */
void nest_offsets(const Nest *nest, int view, int64_t first, int64_t count, int64_t *offsets);

typedef void BlockFunction(const Kernels *kernels, ScalarOp op, const Block *block);

/* Calls `function` on the last two dimensions, for each index of the others in row-major order.
 * A large nest is split over threads along a dimension in which the
 * result moves. The nest is not empty and has a dimension. */
void nest_run(Host *host, const Nest *nest, BlockFunction *function, ScalarOp op);

/* host_map on one block. */
BlockFunction map_block;

/* `shape` with a size of one in the dimensions in which `view` does not move. */
static inline Shape view_reach(const Shape *shape, const View *view)
{
    Shape reached = *shape;
    for (int d = 0; d < shape->rank; d++)
        if (view->strides[d] == 0)
            reached.dims[d] = 1;
    return reached;
}

/* Sets each element that `result` reaches. */
void map_fill(Host *host, const Shape *shape, const View *result, Scalar value);

#endif
