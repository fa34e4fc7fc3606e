/* A cross compiler lacks pthreadpool. This pool runs its items in turn. */
#include <stdlib.h>

#define pthreadpool_create(threads) malloc(1)
#define pthreadpool_destroy(pool) free(pool)
#define pthreadpool_parallelize_1d(pool, run, context, count, flags) \
    for (size_t item = 0; (pool) && item < (count); item++)          \
    (run)(context, item)
