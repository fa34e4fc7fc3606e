/* An arena hands out zeroed memory that is all freed at once. Every function here returns NULL or
 * false when memory runs out. */
#ifndef KILN_SUPPORT_ARENA_H
#define KILN_SUPPORT_ARENA_H

#include "support/base.h"

/* Starts zeroed. */
typedef struct {
    struct ArenaBlock *blocks;
    char *next;
    size_t left;
    struct ArenaShared *shared;
} Arena;

/* Aligned to 16 bytes. A count of zero still gives a valid pointer. */
void *arena_alloc(Arena *arena, size_t count, size_t size);
void *arena_copy(Arena *arena, const void *items, size_t count, size_t size);
/* A copy that must not be changed, since it may be that of a recent call with the same bytes.
 * Padding counts as bytes, so it should be zeroed. */
const void *arena_share(Arena *arena, const void *items, size_t count, size_t size);
char *arena_string(Arena *arena, const char *string);
char *arena_substring(Arena *arena, const char *string, size_t length);
void arena_free(Arena *arena);

#define ARENA_NEW(arena, type, count) ((type *)arena_alloc(arena, (size_t)(count), sizeof(type)))

/* A growing array in an arena. It starts zeroed, and growth moves its items. */
#define ARRAY(type)          \
    struct {                 \
        type *items;         \
        int count, capacity; \
    }

/* Appends the value given last and yields true, or yields false when memory runs out. The value
 * must not read the array. */
#define ARRAY_PUSH(arena, array, ...)                                               \
    (arena_grow(arena, &(array)->items, (array)->count, &(array)->capacity,         \
                sizeof(__typeof__(*(array)->items)))                                \
         ? ((array)->items[(array)->count] = (__VA_ARGS__), (array)->count++, true) \
         : false)

/* Growth leaves the old items behind, and room to spare. So many short arrays are best made one
 * after another in the same `draft`, which this copies to `array` and then empties. */
#define ARRAY_KEEP(arena, array, draft)                                                            \
    ((array)->items =                                                                              \
         arena_copy(arena, (draft)->items, (size_t)(draft)->count, sizeof *(draft)->items),        \
     (array)->count = (array)->capacity = (array)->items ? (draft)->count : 0, (draft)->count = 0, \
     (array)->items != NULL)

/* For ARRAY_PUSH: makes room for one more item behind the pointer at `items_address`. */
bool arena_grow(Arena *arena, void *items_address, int count, int *capacity, size_t size);

#endif
