/* Tile-sized operations on the host's memory, on SIMD kernels and threads.
 *
 * The simulated machines compute through these. Each takes a loop nest (`shape`, possibly empty or
 * of rank 0) and strided views that the caller has checked for bounds and types; views may be
 * unaligned. Results are the same bits for every SIMD level and thread count, provided that no two
 * points of the nest write one element (reduced dimensions apart) and the result overlaps no
 * operand (a map may work exactly in place). Otherwise the values are unspecified, but nothing
 * outside the views is touched.
 *
 * A reduction or contraction that is empty only in reduced dimensions still writes its starting
 * value, so its result must be in bounds. */
#ifndef KILN_RUNTIME_HOST_HOST_H
#define KILN_RUNTIME_HOST_HOST_H

#include "support/error.h"
#include "support/scalar.h"
#include "support/shape.h"

enum { HOST_MAX_THREADS = 1024 };

/* Threads, a table of kernels and working memory. One caller at a time. */
typedef struct Host Host;

/* `threads` of 0 means one for each processor that the process may use. `simd_cap` is NULL, empty,
 * or "scalar", "avx2", "avx512" or "neon": the best level that the processor has, up to that one,
 * is used. Any other name is an error. */
Host *host_create(int threads, const char *simd_cap, Error *error);
/* What that checks of its two arguments. */
bool host_check_threads(int threads, Error *error);
bool host_check_simd(const char *cap, Error *error);
void host_destroy(Host *host);
const char *host_simd_name(const Host *host);
int host_thread_count(const Host *host);
int host_usable_processors(void);

/* The accumulator for products of integers narrower than 32 bits. After each multiply-add the
 * exact sum wraps to, or saturates at, a signed number of 8 to 32 bits. */
typedef struct {
    int bits;
    bool saturates;
} HostSums;

/* Whether such sums of products of `dtype` differ from those that wrap at 32 bits. */
static inline bool host_sums_are_limited(HostSums sums, DType dtype)
{
    return (sums.bits < 32 || sums.saturates) && dtype_is_integer(dtype) && dtype_size(dtype) < 4;
}

/* A new host's sums wrap at 32 bits. */
void host_set_sums(Host *host, HostSums sums);
/* host_sums_are_limited, for its own. */
bool host_limits_sums(const Host *host, DType dtype);

/* Calls `run` for parts 0 to count - 1 side by side; there are no more of them than threads. Each
 * gets a host of its own that has only the calling thread. */
void host_run_each(Host *host, int count, void (*run)(void *context, int part, Host *alone),
                   void *context);

/* Dense rows that will soon be read, and are probably not in the cache. */
typedef struct {
    const char *data;
    int64_t rows, row_bytes, step_bytes;
} HostRows;

/* The next contraction fetches these as it goes, if it has one thread. */
void host_expect(Host *host, HostRows rows);

/* result = op(operands...), as scalar_apply defines it. SCALAR_COPY is the strided copy. */
void host_map(Host *host, ScalarOp op, const Shape *shape, const View *result,
              const View *operands);

/* Copies `source` where low[d] <= index[d] < high[d] in every dimension, and writes `fill`
 * elsewhere. 0 <= low <= high <= shape. `source->data` is the element at index `low`. */
void host_copy_padded(Host *host, const Shape *shape, const View *result, const View *source,
                      const int64_t *low, const int64_t *high, Scalar fill);

/* result[index] = source[index], displaced by indices[index] * step elements. Indices are i32 or
 * i64, and a negative one counts back from `limit`. Returns false with `*bad_index` set to the
 * first that is outside [-limit, limit), having read nothing out of range. */
bool host_gather(Host *host, const Shape *shape, const View *result, const View *source,
                 const View *indices, int64_t step, int64_t limit, int64_t *bad_index);

/* result[index] = start + sum(index[d] * steps[d]), wrapping in 64 bits, cast from i64. */
void host_iota(Host *host, const Shape *shape, const View *result, int64_t start,
               const int64_t *steps);

/* Folds `source` into `result`, of the same type, along the dimensions in which the result's
 * stride is zero. The result starts from scalar_identity unless `accumulate` is set. The nest is
 * walked in row-major order with result = op(result, x), where x is one element if the last
 * dimension is kept. If it is reduced, x is the fold of a whole row: element i goes to partial
 * i % 16, each partial starting from the identity, and then partial[j] = op(partial[j],
 * partial[j + w]) for w = 8, 4, 2, 1. */
void host_reduce(Host *host, ScalarOp op, const Shape *shape, const View *result,
                 const View *source, bool accumulate);

/* result += a * b over the nest, starting from zero unless `accumulate` is set. Dimensions have
 * the roles of contraction_role. `a` and `b` have one type, or are each i8 or u8, or each a float
 * of one byte; the result has their dtype_accumulator. Each result is a chain of fused
 * multiply-adds over its K dimensions in row-major order, and a NaN ends canonical. bf16 alone
 * differs, to match VDPBF16PS: the flattened K goes in pairs, the odd element first and a missing
 * one as +0, and denormal operands and sums are flushed to zero. A sum counts as denormal if it is
 * below 2^-126 once rounded to 24 bits. Integers wrap, but those narrower than 32 bits are summed
 * as host_set_sums says. */
void host_contract(Host *host, const Shape *shape, const View *result, const View *a, const View *b,
                   bool accumulate);

#endif
