/* Memory is shadowed in blocks of 64 bytes, with a bit for each byte. A block has a list of marks,
 * each an access and the bytes for which that is still the last write, or the agent's last read
 * since. So a dense tile costs one step a block, and interleaved tiles are still told apart.
 *
 * A fence empties the pool of marks and starts a new epoch; a block drops its list when it is next
 * touched and finds its own epoch stale. */
#include "runtime/shadow.h"

#include <stdlib.h>

#include "runtime/memory.h"

enum { BLOCK_BYTES = FOOTPRINT_BLOCK_BYTES, NO_MARK = 0 };

typedef struct {
    uint64_t bytes;
    ShadowAccess access;
    uint32_t next;
} Mark;

typedef struct {
    uint64_t written;
    int64_t epoch;
    uint32_t first_mark;
} Block;

struct Shadow {
    const Program *program;
    Block *blocks[SPACE_COUNT];
    int64_t epoch;
    Mark *marks; /* from index 1 */
    uint32_t last_mark, mark_capacity, first_free;
};

static int64_t blocks_size(const Program *program, Space space)
{
    return ceil_div(memory_size(program, space), BLOCK_BYTES) * (int64_t)sizeof(Block);
}

Shadow *shadow_create(const Program *program, Error *error)
{
    Shadow *shadow = calloc(1, sizeof *shadow);
    if (!shadow) {
        error_no_memory(error);
        return NULL;
    }
    shadow->program = program;
    for (Space space = SPACE_DRAM; space < SPACE_COUNT; space++) {
        if (space == SPACE_CONSTANT)
            continue;
        if (!(shadow->blocks[space] = memory_reserve(blocks_size(program, space)))) {
            shadow_destroy(shadow);
            error_no_memory(error);
            return NULL;
        }
    }
    return shadow;
}

void shadow_destroy(Shadow *shadow)
{
    if (!shadow)
        return;
    for (Space space = SPACE_DRAM; space < SPACE_COUNT; space++)
        memory_release(shadow->blocks[space], blocks_size(shadow->program, space));
    free(shadow->marks);
    free(shadow);
}

void shadow_fence(Shadow *shadow)
{
    shadow->epoch++;
    shadow->last_mark = shadow->first_free = NO_MARK;
}

void shadow_set_written(Shadow *shadow, Space space, int64_t address, int64_t size_bytes)
{
    for (int64_t end = address + size_bytes; address < end; address = footprint_next_block(address))
        shadow->blocks[space][address / BLOCK_BYTES].written |=
            footprint_bytes_in_block(address, end);
}

void shadow_set_unwritten(Shadow *shadow, Space space, int64_t size_bytes)
{
    for (int64_t address = 0; address < size_bytes; address += BLOCK_BYTES)
        shadow->blocks[space][address / BLOCK_BYTES].written &=
            ~footprint_bytes_in_block(address, size_bytes);
}

int64_t shadow_find_unwritten(const Shadow *shadow, Space space, int64_t address,
                              int64_t size_bytes)
{
    for (int64_t end = address + size_bytes; address < end;
         address = footprint_next_block(address)) {
        int64_t block = address / BLOCK_BYTES;
        uint64_t missing =
            footprint_bytes_in_block(address, end) & ~shadow->blocks[space][block].written;
        if (missing)
            return footprint_first_address(block, missing);
    }
    return -1;
}

static bool grow_marks(Shadow *shadow)
{
    uint32_t capacity = shadow->mark_capacity ? 2 * shadow->mark_capacity : 1024;
    if (capacity < shadow->mark_capacity)
        return false;
    Mark *marks = realloc(shadow->marks, capacity * sizeof *marks);
    if (!marks)
        return false;
    shadow->marks = marks;
    shadow->mark_capacity = capacity;
    return true;
}

static bool add_mark(Shadow *shadow, Block *block, uint64_t bytes, const ShadowAccess *access)
{
    uint32_t index = shadow->first_free;
    if (index != NO_MARK)
        shadow->first_free = shadow->marks[index].next;
    else if (shadow->last_mark + 1 < shadow->mark_capacity || grow_marks(shadow))
        index = ++shadow->last_mark;
    else
        return false;
    shadow->marks[index] = (Mark){bytes, *access, block->first_mark};
    block->first_mark = index;
    return true;
}

/* One access on its way through a memory. */
typedef struct {
    Shadow *shadow;
    Space space;
    ShadowAccess access;
    const int64_t *clock;
    Conflict *conflict;
    int64_t block; /* being visited, and which of its bytes */
    uint64_t bytes;
} Walk;

static bool report(const Walk *walk, ConflictKind kind, uint64_t bytes, const ShadowAccess *earlier)
{
    *walk->conflict = (Conflict){kind, footprint_first_address(walk->block, bytes), *earlier};
    return false;
}

/* Checks the access against a mark that shares bytes with it, and takes from the mark those bytes
 * for which the access now stands in. */
static bool supersede(const Walk *walk, Mark *mark)
{
    const ShadowAccess *access = &walk->access, *earlier = &mark->access;
    if (access->writes || earlier->writes) {
        if (earlier->time == access->time)
            return report(walk, CONFLICT_OVERLAP, mark->bytes & walk->bytes, earlier);
        if (earlier->time > walk->clock[earlier->agent])
            return report(walk, CONFLICT_RACE, mark->bytes & walk->bytes, earlier);
    }
    if (access->writes || (!earlier->writes && earlier->agent == access->agent))
        mark->bytes &= ~walk->bytes;
    return true;
}

static bool visit_marks(const Walk *walk, Block *block)
{
    Shadow *shadow = walk->shadow;
    for (uint32_t *link = &block->first_mark; *link != NO_MARK;) {
        uint32_t index = *link;
        Mark *mark = &shadow->marks[index];
        if ((mark->bytes & walk->bytes) && !supersede(walk, mark))
            return false;
        if (mark->bytes) {
            link = &mark->next;
            continue;
        }
        *link = mark->next;
        mark->next = shadow->first_free;
        shadow->first_free = index;
    }
    return true;
}

static bool visit_block(void *context, int64_t index, uint64_t bytes)
{
    Walk *walk = context;
    walk->block = index;
    walk->bytes = bytes;
    Shadow *shadow = walk->shadow;
    Block *block = &shadow->blocks[walk->space][walk->block];
    if (block->epoch != shadow->epoch) {
        block->epoch = shadow->epoch;
        block->first_mark = NO_MARK;
    }
    if (walk->access.writes)
        block->written |= walk->bytes;
    else if ((walk->bytes & ~block->written) && walk->space != SPACE_STATE)
        return report(walk, CONFLICT_UNWRITTEN, walk->bytes & ~block->written, &walk->access);
    return visit_marks(walk, block) &&
           (add_mark(shadow, block, walk->bytes, &walk->access) ||
            report(walk, CONFLICT_NO_MEMORY, walk->bytes, &walk->access));
}

bool shadow_access(Shadow *shadow, Space space, const Footprint *footprint,
                   const ShadowAccess *access, const int64_t *clock, Conflict *conflict)
{
    if (!shadow->blocks[space])
        return true;
    return footprint_visit_blocks(footprint, visit_block,
                                  &(Walk){shadow, space, *access, clock, conflict});
}
