/* The L2: which sectors it holds, and the bytes that DRAM moves for it. The least recently used
 * make room, but `held` keeps all that a wave touches until it ends, so that reuse.c can see the
 * excess. */
#ifndef KILN_RUNTIME_SIMT_TIMING_CACHE_H
#define KILN_RUNTIME_SIMT_TIMING_CACHE_H

#include "runtime/footprint.h"
#include "targets/program.h"

/* Timing does not check the addresses of lanes. It takes them modulo this, which no memory nears.
 */
#define ADDRESS_MASK (((int64_t)1 << 50) - 1)

typedef enum { USE_READ = 1, USE_WRITE = 2, USE_UPDATE = USE_READ | USE_WRITE } Use;

typedef struct {
    const ProgramEntry *entry;
    int64_t sector_bytes, capacity, held; /* the last two in sectors */
    /* Item 0 is no page: it closes the ring of pages by their last use. */
    struct CachePage *pages;
    int *buckets;
    int page_count, page_capacity, first_free;
    int64_t wave;
    /* The caller may reset these. */
    int64_t read_bytes, written_bytes; /* of DRAM */
    int64_t updated_bytes;             /* of the sectors that atomics have reached in this wave */
} Cache;

Cache cache_start(const Target *target, const ProgramEntry *entry);
void cache_free(Cache *cache);

/* False when memory runs out. */
bool cache_touch(Cache *cache, Space space, Use use, const Footprint *footprint);
void cache_end_wave(Cache *cache);

#endif
