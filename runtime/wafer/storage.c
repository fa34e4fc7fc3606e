/* Large blocks are mappings, which take host memory only where they are touched. */
#include "runtime/wafer/storage.h"

#include <stdlib.h>

#include "runtime/memory.h"

enum { LINE_BYTES = 64, LARGE_BYTES = 1 << 20 };
/* How many times too large a block may be for its use, and the idle ones for the peak of live data.
 */
enum { SLACK = 4 };

static void destroy(Storage *storage)
{
    if (storage->size < LARGE_BYTES)
        free(storage->bytes);
    else
        memory_release(storage->bytes, storage->size);
    free(storage);
}

static Storage *create(int64_t size)
{
    Storage *storage = malloc(sizeof *storage);
    if (!storage)
        return NULL;
    *storage = (Storage){
        size < LARGE_BYTES ? aligned_alloc(LINE_BYTES, (size_t)size) : memory_reserve(size), size};
    if (storage->bytes)
        return storage;
    free(storage);
    return NULL;
}

/* Keeps the latest idle blocks, up to so many bytes. */
static void trim(StoragePool *pool, int64_t bytes)
{
    pool->idle_bytes = 0;
    for (Storage **link = &pool->idle; *link;) {
        Storage *storage = *link;
        if (pool->idle_bytes + storage->size <= bytes) {
            pool->idle_bytes += storage->size;
            link = &storage->next;
        } else {
            *link = storage->next;
            destroy(storage);
        }
    }
}

Storage *storage_take(StoragePool *pool, int64_t size)
{
    size = round_up(max_i64(size, 1), LINE_BYTES);
    Storage **link = &pool->idle, *storage;
    while (*link && ((*link)->size < size || (*link)->size > SLACK * size))
        link = &(*link)->next;
    if ((storage = *link)) {
        *link = storage->next;
        pool->idle_bytes -= storage->size;
    } else {
        trim(pool, SLACK * pool->peak_bytes);
        if (!(storage = create(size)))
            return NULL;
    }
    storage->holders = 1;
    pool->live_bytes += storage->size;
    pool->peak_bytes = max_i64(pool->peak_bytes, pool->live_bytes);
    return storage;
}

void storage_release(StoragePool *pool, Storage *storage)
{
    if (!storage || --storage->holders)
        return;
    pool->live_bytes -= storage->size;
    pool->idle_bytes += storage->size;
    storage->next = pool->idle;
    pool->idle = storage;
}

void storage_free_pool(StoragePool *pool)
{
    trim(pool, 0);
}
