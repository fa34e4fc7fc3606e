#include "support/arena.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum { ALIGNMENT = 16, BLOCK_BYTES = 32 * 1024, LARGE_ARRAY_BYTES = 256 * 1024 };

struct ArenaBlock {
    struct ArenaBlock *next;
    _Alignas(ALIGNMENT) char bytes[];
};

/* Only the last copy for each hash is remembered, so that the table stays in the host's caches. */
enum { SHARED_SLOTS = 4096 };

struct ArenaShared {
    const void *copy;
    size_t bytes;
};

static char *add_block(Arena *arena, size_t bytes)
{
    struct ArenaBlock *block = calloc(1, sizeof *block + bytes);
    if (!block)
        return NULL;
    block->next = arena->blocks;
    arena->blocks = block;
    return block->bytes;
}

void *arena_alloc(Arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (__builtin_mul_overflow(count, size, &bytes) || bytes > SIZE_MAX / 2)
        return NULL;
#ifdef KILN_FUZZ /* so that ASan sees where each ends */
    return add_block(arena, bytes);
#endif
    bytes = bytes ? (bytes + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1) : ALIGNMENT;
    if (bytes > BLOCK_BYTES / 4)
        return add_block(arena, bytes);
    if (bytes > arena->left) {
        char *fresh = add_block(arena, BLOCK_BYTES);
        if (!fresh)
            return NULL;
        arena->next = fresh;
        arena->left = BLOCK_BYTES;
    }
    char *result = arena->next;
    arena->next += bytes;
    arena->left -= bytes;
    return result;
}

void *arena_copy(Arena *arena, const void *items, size_t count, size_t size)
{
    void *copy = arena_alloc(arena, count, size);
    if (copy && count)
        memcpy(copy, items, count * size);
    return copy;
}

const void *arena_share(Arena *arena, const void *items, size_t count, size_t size)
{
    if (!arena->shared)
        arena->shared = ARENA_NEW(arena, struct ArenaShared, SHARED_SLOTS);
    size_t bytes;
    if (!arena->shared || __builtin_mul_overflow(count, size, &bytes))
        return NULL;
    struct ArenaShared *slot = &arena->shared[XXH3_64bits(items, bytes) % SHARED_SLOTS];
    if (!slot->copy || slot->bytes != bytes || (bytes && memcmp(slot->copy, items, bytes) != 0))
        *slot = (struct ArenaShared){arena_copy(arena, items, count, size), bytes};
    return slot->copy;
}

char *arena_substring(Arena *arena, const char *string, size_t length)
{
    char *copy = arena_alloc(arena, length + 1, 1);
    if (copy && length)
        memcpy(copy, string, length);
    return copy;
}

char *arena_string(Arena *arena, const char *string)
{
    return arena_substring(arena, string, strlen(string));
}

void arena_free(Arena *arena)
{
    while (arena->blocks) {
        struct ArenaBlock *next = arena->blocks->next;
        free(arena->blocks);
        arena->blocks = next;
    }
    *arena = (Arena){0};
}

bool arena_grow(Arena *arena, void *items_address, int count, int *capacity, size_t size)
{
    if (count < *capacity)
        return true;
    if (count > INT_MAX / 2)
        return false;
    /* Outgrown items stay in memory, whereas the spare room of a large array is never touched. */
    int64_t factor = (size_t)count * size < LARGE_ARRAY_BYTES ? 2 : 8;
    int wanted = count ? (int)min_i64(factor * count, INT_MAX) : 4;
    void *items = arena_alloc(arena, (size_t)wanted, size);
    if (!items)
        return false;
    if (count) {
        void *old;
        memcpy(&old, items_address, sizeof old);
        memcpy(items, old, (size_t)count * size);
    }
    memcpy(items_address, &items, sizeof items);
    *capacity = wanted;
    return true;
}
