/* The cache itself sees each sector once in a wave: first those that are read, and then those that
 * are written. Whether a sector lasts until it is read again in the same wave follows from sizes.
 */
#include "runtime/simt/timing/reuse.h"

#include <math.h>

/* A footprint of fewer runs and bytes is touched again sooner than it is looked up. */
enum { FEW_RUNS = 4, FEW_BYTES = 1 << 14 };

/* Neighbouring blocks often read neighbouring panels of a matrix, which are quicker to touch as
 * one. So an instruction's last reads are held back, to be continued. A panel whose last turn is
 * ragged is two reads. */
enum { HELD_READS = 2 };

/* A sweep as one block makes it. */
typedef struct {
    const Sweep *sweep;
    int64_t address;
} Moved;

typedef struct Reader {
    Touch held[HELD_READS]; /* the oldest first */
    int held_count;
    bool has_read, has_missed;
} Reader;

bool reuse_start(Reuse *reuse)
{
    reuse->readers = ARENA_NEW(reuse->arena, Reader, reuse->instruction_count);
    return reuse->readers != NULL;
}

static bool touch(Cache *cache, const Touch *touch)
{
    return cache_touch(cache, touch->source.space, touch->source.use, &touch->footprint);
}

static void place(Touch *touch, Moved moved)
{
    touch->source = moved.sweep->source;
    touch->footprint = moved.sweep->footprint;
    touch->footprint.address = moved.address;
}

static bool release_oldest(Cache *cache, Reader *reader)
{
    int64_t before = cache->read_bytes;
    bool ok = touch(cache, reader->held);
    reader->has_missed |= cache->read_bytes > before;
    memmove(reader->held, reader->held + 1, (size_t)--reader->held_count * sizeof(Touch));
    return ok;
}

static bool hold(Reuse *reuse, Moved read)
{
    const Footprint *footprint = &read.sweep->footprint;
    Reader *reader = &reuse->readers[read.sweep->source.instruction];
    for (int i = 0; i < reader->held_count; i++) {
        Footprint *held = &reader->held[i].footprint;
        if (read.address == held->address + held->run_bytes &&
            footprints_step_alike(held, footprint)) {
            held->run_bytes += footprint->run_bytes;
            return true;
        }
    }
    bool ok = reader->held_count < HELD_READS || release_oldest(reuse->cache, reader);
    place(&reader->held[reader->held_count++], read);
    reader->has_read = true;
    return ok;
}

/* The block that made this very read earlier in the wave, or TABLE_MISSING. If memory runs out it
 * only remembers less. */
static int64_t find_first_block(Reuse *reuse, Moved read, int64_t block)
{
    const Footprint *footprint = &read.sweep->footprint;
    const Shape *runs = &footprint->runs;
    if (footprint->run_bytes < FEW_BYTES &&
        (runs->rank == 0 || (runs->rank == 1 && runs->dims[0] < FEW_RUNS)))
        return TABLE_MISSING;
    int64_t key[3 + 2 * MAX_RANK];
    key[0] = read.sweep->source.instruction, key[1] = read.address, key[2] = footprint->run_bytes;
    for (int d = 0; d < runs->rank; d++) {
        key[3 + 2 * d] = runs->dims[d];
        key[4 + 2 * d] = footprint->steps[d];
    }
    size_t length = (size_t)(3 + 2 * runs->rank) * sizeof *key;
    int64_t first = table_get(&reuse->first_blocks, key, length);
    if (first == TABLE_MISSING)
        table_put(&reuse->first_blocks, reuse->arena, key, length, block);
    return first;
}

static bool add_read(Reuse *reuse, Moved read, int64_t block)
{
    const Sweep *sweep = read.sweep;
    int64_t first = find_first_block(reuse, read, block);
    if (first != TABLE_MISSING && first != block) {
        reuse->shared_bytes += sweep->bytes;
        return true;
    }
    reuse->own_bytes += sweep->bytes;
    reuse->turn_bytes += sweep->turn_bytes;
    return first == block || hold(reuse, read);
}

static bool add_write(Reuse *reuse, Moved write)
{
    Touch *kept = ARENA_NEW(reuse->arena, Touch, 1);
    if (kept)
        place(kept, write);
    return kept && ARRAY_PUSH(reuse->arena, &reuse->writes, kept);
}

bool reuse_add_block(Reuse *reuse, int64_t block, const Sweeps *sweeps, const int64_t *differences)
{
    for (int i = 0; i < sweeps->list.count; i++) {
        const Sweep *sweep = &sweeps->list.items[i];
        int64_t distance = differences[sweep->source.term] & ADDRESS_MASK;
        Moved moved = {sweep, (sweep->footprint.address + distance) & ADDRESS_MASK};
        if (!(sweep->source.use == USE_READ ? add_read(reuse, moved, block)
                                            : add_write(reuse, moved)))
            return false;
    }
    return true;
}

/* The share of `size` bytes that the cache has no room for. */
static double overflow(const Cache *cache, double size)
{
    double capacity = (double)(cache->capacity * cache->sector_bytes);
    return size > capacity ? 1 - capacity / size : 0;
}

/* A block that is in step with another needs a sector to last for a turn, and any other read for
 * the whole wave. */
static double bytes_read_again(const Reuse *reuse, int64_t first_misses)
{
    const Cache *cache = reuse->cache;
    double footprint = (double)(cache->held * cache->sector_bytes);
    double bytes = fmax(reuse->own_bytes - (double)first_misses, 0) * overflow(cache, footprint) +
                   reuse->shared_bytes * overflow(cache, fmin(reuse->turn_bytes, footprint));
    return round(bytes / (double)cache->sector_bytes) * (double)cache->sector_bytes;
}

bool reuse_finish(Reuse *reuse, bool *hits, ReuseOutcome *outcome)
{
    Cache *cache = reuse->cache;
    bool ok = true;
    for (int i = 0; i < reuse->instruction_count; i++)
        while (ok && reuse->readers[i].held_count)
            ok = release_oldest(cache, &reuse->readers[i]);
    int64_t first_misses = cache->read_bytes;
    for (int i = 0; i < reuse->writes.count; i++)
        ok = ok && touch(cache, reuse->writes.items[i]);
    double again = bytes_read_again(reuse, first_misses);
    for (int i = 0; i < reuse->instruction_count; i++)
        hits[i] = reuse->readers[i].has_read && !reuse->readers[i].has_missed && again == 0;
    cache_end_wave(cache);
    *outcome = (ReuseOutcome){(double)cache->read_bytes + again, (double)cache->written_bytes,
                              cache->updated_bytes};
    cache->read_bytes = cache->written_bytes = cache->updated_bytes = 0;
    return ok;
}
