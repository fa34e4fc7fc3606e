/* Sectors are kept by pages of 64, which age and leave together. A sector of an output or of state
 * must reach DRAM sooner or later, so it is charged as it becomes dirty and not as it leaves. */
#include "runtime/simt/timing/cache.h"

#include <stdlib.h>

/* A wave that overflows the cache with more pages than this loses its oldest, to bound memory. */
enum { PAGE_SECTORS = 64, MAX_WAVE_PAGES = 1 << 22, SPACE_SHIFT = 56 };

typedef struct CachePage {
    int64_t key, wave;
    uint64_t present, dirty, owed; /* the last are dirty and not yet charged */
    uint64_t updated;              /* in `wave` */
    int older, newer;
    int next; /* in its bucket, or among the free */
} CachePage;

Cache cache_start(const Target *target, const ProgramEntry *entry)
{
    int64_t sector_bytes = target->dram.burst_bytes;
    return (Cache){entry, sector_bytes, target->cache.size_bytes / sector_bytes};
}

void cache_free(Cache *cache)
{
    free(cache->pages);
    free(cache->buckets);
}

/* Neighbouring pages have neighbouring buckets, which is kind to the host's own cache. */
static int *bucket_of(const Cache *cache, int64_t key)
{
    uint64_t hash = ((uint64_t)(key >> 6) * 0x9e3779b97f4a7c15 >> 32) + (uint64_t)key;
    return &cache->buckets[hash & (uint64_t)(cache->page_capacity - 1)];
}

static void add_to_bucket(Cache *cache, int index)
{
    int *bucket = bucket_of(cache, cache->pages[index].key);
    cache->pages[index].next = *bucket;
    *bucket = index;
}

/* No page is free. */
static bool grow(Cache *cache)
{
    if (cache->page_capacity > INT32_MAX / 2)
        return false;
    int capacity = cache->page_capacity ? 2 * cache->page_capacity : 256;
    CachePage *pages = realloc(cache->pages, (size_t)capacity * sizeof *pages);
    if (!pages)
        return false;
    cache->pages = pages;
    int *buckets = calloc((size_t)capacity, sizeof *buckets);
    if (!buckets)
        return false;
    free(cache->buckets);
    cache->buckets = buckets;
    cache->page_capacity = capacity;
    if (!cache->page_count)
        pages[cache->page_count++] = (CachePage){.key = -1};
    for (int i = 1; i < cache->page_count; i++)
        add_to_bucket(cache, i);
    return true;
}

static void unlink_page(CachePage *pages, int index)
{
    pages[pages[index].older].newer = pages[index].newer;
    pages[pages[index].newer].older = pages[index].older;
}

static void link_as_newest(CachePage *pages, int index)
{
    pages[index].older = pages[0].older;
    pages[index].newer = 0;
    pages[pages[0].older].newer = index;
    pages[0].older = index;
}

static int new_page(Cache *cache, int64_t key)
{
    int index = cache->first_free;
    if (index)
        cache->first_free = cache->pages[index].next;
    else if (cache->page_count < cache->page_capacity || grow(cache))
        index = cache->page_count++;
    else
        return 0;
    cache->pages[index] = (CachePage){key, cache->wave};
    add_to_bucket(cache, index);
    link_as_newest(cache->pages, index);
    return index;
}

/* Pages age by the order in which a wave first touches them. NULL when memory runs out. */
static CachePage *use_page(Cache *cache, int64_t key)
{
    int index = cache->buckets ? *bucket_of(cache, key) : 0;
    while (index && cache->pages[index].key != key)
        index = cache->pages[index].next;
    if (!index)
        index = new_page(cache, key);
    if (!index)
        return NULL;
    if (cache->pages[index].wave != cache->wave) {
        cache->pages[index].wave = cache->wave;
        cache->pages[index].updated = 0;
        unlink_page(cache->pages, index);
        link_as_newest(cache->pages, index);
    }
    return &cache->pages[index];
}

/* The baseline of x86-64 would count the bits by a call. */
static int64_t count_sectors(uint64_t sectors)
{
    sectors -= sectors >> 1 & 0x5555555555555555;
    sectors = (sectors & 0x3333333333333333) + (sectors >> 2 & 0x3333333333333333);
    return (int64_t)(((sectors + (sectors >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56);
}

static void make_room(Cache *cache)
{
    while (cache->held > cache->capacity) {
        int index = cache->pages[0].newer;
        CachePage *page = &cache->pages[index];
        if (page->wave == cache->wave && (cache->first_free || cache->page_count < MAX_WAVE_PAGES))
            return;
        cache->held -= count_sectors(page->present);
        cache->written_bytes += count_sectors(page->owed) * cache->sector_bytes;
        unlink_page(cache->pages, index);
        int *link = bucket_of(cache, page->key);
        while (*link != index)
            link = &cache->pages[*link].next;
        *link = page->next;
        page->next = cache->first_free;
        cache->first_free = index;
    }
}

/* The sectors from `first` to `last` that lie in a page. */
static uint64_t sectors_in_page(int64_t page, int64_t first, int64_t last)
{
    first = max_i64(first - page * PAGE_SECTORS, 0);
    last = min_i64(last - page * PAGE_SECTORS, PAGE_SECTORS - 1);
    return first > last ? 0 : low_bits(last - first + 1) << first;
}

/* Those that outlast the run. */
static uint64_t lasting_sectors(const Cache *cache, Space space, int64_t page)
{
    if (space == SPACE_STATE)
        return UINT64_MAX;
    uint64_t sectors = 0;
    int64_t page_bytes = PAGE_SECTORS * cache->sector_bytes, start = page * page_bytes;
    for (int i = 0; i < cache->entry->outputs.count; i++) {
        const ProgramTensor *output = &cache->entry->outputs.items[i];
        int64_t end = output->address + program_tensor_bytes(output);
        if (end > max_i64(start, output->address) && output->address < start + page_bytes)
            sectors |= sectors_in_page(page, output->address / cache->sector_bytes,
                                       (end - 1) / cache->sector_bytes);
    }
    return sectors;
}

static bool touch_page(Cache *cache, Space space, Use use, int64_t number, uint64_t sectors)
{
    CachePage *page = use_page(cache, (int64_t)space << SPACE_SHIFT | number);
    if (!page)
        return false;
    if (use == USE_UPDATE) {
        cache->updated_bytes += count_sectors(sectors & ~page->updated) * cache->sector_bytes;
        page->updated |= sectors;
    }
    uint64_t dirtied = use & USE_WRITE ? sectors & ~page->dirty : 0;
    if (dirtied) {
        uint64_t lasting = dirtied & lasting_sectors(cache, space, number);
        cache->written_bytes += count_sectors(lasting) * cache->sector_bytes;
        page->dirty |= dirtied;
        page->owed |= dirtied & ~lasting;
    }
    if (sectors & ~page->present) {
        int64_t missing = count_sectors(sectors & ~page->present);
        cache->read_bytes += use & USE_READ ? missing * cache->sector_bytes : 0;
        cache->held += missing;
        page->present |= sectors;
        make_room(cache);
    }
    return true;
}

/* Dividing would take longer than all else that a run needs. */
static int64_t sector_of(const Cache *cache, int64_t address)
{
    int64_t size = cache->sector_bytes;
    return size & (size - 1) || address < 0 ? address / size
                                            : address >> __builtin_ctzll((uint64_t)size);
}

/* Successive runs in one page touch it once. */
bool cache_touch(Cache *cache, Space space, Use use, const Footprint *footprint)
{
    const Shape *runs = &footprint->runs;
    int outer = (int)max_i64(runs->rank - 1, 0);
    int64_t count = runs->rank ? runs->dims[outer] : 1,
            step = runs->rank ? footprint->steps[outer] : 0;
    int64_t index[MAX_RANK] = {0}, open_page = 0;
    uint64_t sectors = 0;
    do {
        int64_t start = footprint->address + strided_offset(footprint->steps, outer, index);
        for (int64_t i = 0; i < count; i++, start += step) {
            int64_t first = sector_of(cache, start);
            int64_t last = sector_of(cache, start + footprint->run_bytes - 1);
            for (int64_t page = first / PAGE_SECTORS; page <= last / PAGE_SECTORS; page++) {
                if (sectors && page != open_page &&
                    !touch_page(cache, space, use, open_page, sectors))
                    return false;
                sectors = (page == open_page ? sectors : 0) | sectors_in_page(page, first, last);
                open_page = page;
            }
        }
    } while (shape_next(runs, outer, index));
    return !sectors || touch_page(cache, space, use, open_page, sectors);
}

void cache_end_wave(Cache *cache)
{
    cache->wave++;
    make_room(cache);
}
