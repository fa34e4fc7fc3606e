/* The memories of a simulated machine, which take host memory only where they are touched. */
#ifndef KILN_RUNTIME_MEMORY_H
#define KILN_RUNTIME_MEMORY_H

#include "targets/program.h"

/* Page-aligned zeros, or NULL. */
void *memory_reserve(int64_t size_bytes);
/* Does nothing to NULL. */
void memory_release(void *bytes, int64_t size_bytes);

static inline bool memory_is_on_chip(Space space)
{
    return space == SPACE_SCRATCHPAD || space == SPACE_ACCUMULATOR;
}

/* The addresses of a space run from zero to below this. */
int64_t memory_size(const Program *program, Space space);

/* Zeros that shadow each writable space, with an item for each `span_bytes` of it. */
typedef struct {
    void *items[SPACE_COUNT]; /* NULL for a space that cannot be written */
    int64_t bytes[SPACE_COUNT];
} MemoryShadows;

/* `shadows` starts zeroed, and is released even after a failure. */
bool memory_reserve_shadows(MemoryShadows *shadows, const Program *program, int64_t span_bytes,
                            int64_t item_bytes);
void memory_release_shadows(MemoryShadows *shadows);

typedef struct {
    uint8_t *bytes[SPACE_COUNT]; /* those of SPACE_CONSTANT are the program's own, and read-only */
    /* The on-chip memories again for each further thread, which uses their staging parts. */
    int spare_count;
    uint8_t *(*spares)[SPACE_COUNT];
    /* Each core's view of the spaces, in which only those on chip differ. The first is `bytes`. */
    int core_count;
    uint8_t *(*cores)[SPACE_COUNT];
} Memories;

/* `memories` starts zeroed, and is destroyed even after a failure. */
bool memories_create(Memories *memories, const Program *program, int threads, Error *error);
void memories_destroy(Memories *memories, const Program *program);

#endif
