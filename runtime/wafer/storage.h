/* Host memory for the data that is live on a wafer. What is let go is used again, while it is still
 * in the host's caches; the pool stays within a few times the most that has been live. */
#ifndef KILN_RUNTIME_WAFER_STORAGE_H
#define KILN_RUNTIME_WAFER_STORAGE_H

#include "support/base.h"

typedef struct Storage {
    char *bytes;
    int64_t size;
    int holders;
    struct Storage *next; /* among the idle ones */
} Storage;

/* Starts zeroed. */
typedef struct {
    Storage *idle; /* the latest first */
    int64_t live_bytes, idle_bytes, peak_bytes;
} StoragePool;

/* Has one holder and unspecified contents; NULL when memory runs out. */
Storage *storage_take(StoragePool *pool, int64_t size);

/* These two do nothing to NULL. */
static inline void storage_hold(Storage *storage)
{
    if (storage)
        storage->holders++;
}

void storage_release(StoragePool *pool, Storage *storage);

void storage_free_pool(StoragePool *pool);

#endif
