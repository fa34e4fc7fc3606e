/* Memory is shadowed in blocks of 64 bytes, with a bit for each byte. A block has a list of marks,
 * each an access and the bytes for which no other mark stands in for it. So a dense tile costs one
 * step a block, and interleaved tiles are still told apart.
 *
 * A fence empties the pool of marks and starts a new epoch; a block drops its list when it is next
 * touched and finds its own epoch stale. */
#include "runtime/shadow.h"

#include <stdlib.h>

#include "runtime/memory.h"
#include "runtime/ring.h"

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
    uint32_t leases; /* how many reach into it */
} Block;

struct Shadow {
    MemoryShadows blocks;
    int64_t epoch;
    Mark *marks; /* from index 1 */
    uint32_t last_mark, mark_capacity, first_free;
    Ring leases;
    ShadowTrespass trespass;
};

static Block *block_at(const Shadow *shadow, Space space, int64_t index)
{
    return (Block *)shadow->blocks.items[space] + index;
}

Shadow *shadow_create(const Program *program, Error *error)
{
    Shadow *shadow = calloc(1, sizeof *shadow);
    if (shadow && memory_reserve_shadows(&shadow->blocks, program, BLOCK_BYTES, sizeof(Block)))
        return shadow;
    shadow_destroy(shadow);
    error_no_memory(error);
    return NULL;
}

void shadow_destroy(Shadow *shadow)
{
    if (!shadow)
        return;
    memory_release_shadows(&shadow->blocks);
    ring_free(&shadow->leases);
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
        block_at(shadow, space, address / BLOCK_BYTES)->written |=
            footprint_bytes_in_block(address, end);
}

void shadow_set_unwritten(Shadow *shadow, Space space, int64_t size_bytes)
{
    for (int64_t address = 0; address < size_bytes; address += BLOCK_BYTES) {
        Block *block = block_at(shadow, space, address / BLOCK_BYTES);
        if (block->written) /* untouched pages stay so */
            block->written &= ~footprint_bytes_in_block(address, size_bytes);
    }
}

int64_t shadow_find_unwritten(const Shadow *shadow, Space space, int64_t address,
                              int64_t size_bytes)
{
    for (int64_t end = address + size_bytes; address < end;
         address = footprint_next_block(address)) {
        int64_t block = address / BLOCK_BYTES;
        uint64_t missing =
            footprint_bytes_in_block(address, end) & ~block_at(shadow, space, block)->written;
        if (missing)
            return footprint_first_address(block, missing);
    }
    return -1;
}

/* Notes the first access, to the bytes from `start` to before `end`, that conflicts with a lease.
 */
static void meet_leases(Shadow *shadow, Space space, int64_t start, int64_t end, bool writes,
                        int instruction)
{
    for (int64_t i = 0; i < shadow->leases.count && !shadow->trespass.has_happened; i++) {
        const ShadowLease *lease = RING_AT(&shadow->leases, ShadowLease, i);
        int64_t past = start - lease->address - lease->row_bytes; /* the end of its first row */
        int64_t row = past < 0 ? 0 : past / lease->step_bytes + 1;
        if (lease->space != space || !(writes || lease->writes) || row >= lease->rows)
            continue;
        int64_t address = max_i64(start, lease->address + row * lease->step_bytes);
        if (address < end)
            shadow->trespass = (ShadowTrespass){true, *lease, instruction, address};
    }
}

static void count_lease(Shadow *shadow, const ShadowLease *lease, uint32_t change)
{
    shadow_fence(shadow);
    for (int64_t row = 0; row < lease->rows && shadow->blocks.items[lease->space]; row++) {
        int64_t address = lease->address + row * lease->step_bytes;
        for (int64_t end = address + lease->row_bytes; address < end;
             address = footprint_next_block(address))
            block_at(shadow, lease->space, address / BLOCK_BYTES)->leases += change;
    }
}

/* What is received counts as written at once, so that reading it early is told as the race it is.
 */
bool shadow_lease(Shadow *shadow, ShadowLease lease)
{
    for (int64_t row = 0; row < lease.rows; row++) {
        int64_t start = lease.address + row * lease.step_bytes;
        meet_leases(shadow, lease.space, start, start + lease.row_bytes, lease.writes,
                    lease.instruction);
        if (lease.writes)
            shadow_set_written(shadow, lease.space, start, lease.row_bytes);
    }
    ShadowLease *slot = RING_PUSH(&shadow->leases, ShadowLease);
    if (!slot)
        return false;
    *slot = lease;
    count_lease(shadow, slot, 1);
    return true;
}

void shadow_end_lease(Shadow *shadow)
{
    count_lease(shadow, RING_AT(&shadow->leases, ShadowLease, 0), UINT32_MAX);
    ring_pop(&shadow->leases);
}

ShadowTrespass shadow_trespass(const Shadow *shadow)
{
    return shadow->trespass;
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
    const ShadowProbe *probe;
    Conflict *conflict;
    int64_t block; /* being visited, and which of its bytes */
    uint64_t bytes;
    uint64_t covered, half_covered; /* those for which earlier marks stand in */
} Walk;

static bool report(const Walk *walk, ConflictKind kind, uint64_t bytes, const ShadowAccess *earlier)
{
    *walk->conflict = (Conflict){kind, footprint_first_address(walk->block, bytes), *earlier};
    return false;
}

/* Checks the access against a mark that shares bytes with it. */
static bool meet(Walk *walk, Mark *mark)
{
    const ShadowProbe *probe = walk->probe;
    uint64_t common = mark->bytes & walk->bytes;
    switch (probe->judge(probe->context, walk->space, &mark->access, &probe->access)) {
    case VERDICT_RACE: return report(walk, CONFLICT_RACE, common, &mark->access);
    case VERDICT_OVERLAP: return report(walk, CONFLICT_OVERLAP, common, &mark->access);
    case VERDICT_KEEP_LATER: mark->bytes &= ~common; break;
    case VERDICT_KEEP_EARLIER: walk->covered |= common; break;
    case VERDICT_KEEP_ANY_TWO:
        walk->covered |= walk->half_covered & common;
        walk->half_covered |= common;
        break;
    case VERDICT_KEEP_BOTH: break;
    }
    return true;
}

static bool visit_marks(Walk *walk, Block *block)
{
    Shadow *shadow = walk->shadow;
    for (uint32_t *link = &block->first_mark; *link != NO_MARK;) {
        uint32_t index = *link;
        Mark *mark = &shadow->marks[index];
        if ((mark->bytes & walk->bytes) && !meet(walk, mark))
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
    walk->covered = walk->half_covered = 0;
    Shadow *shadow = walk->shadow;
    const ShadowAccess *access = &walk->probe->access;
    Block *block = block_at(shadow, walk->space, index);
    if (block->epoch != shadow->epoch) {
        block->epoch = shadow->epoch;
        block->first_mark = NO_MARK;
    }
    for (uint64_t left = block->leases ? bytes : 0, rest; left; left = rest) {
        rest = left & (left + (left & -left)); /* without its lowest run of bytes */
        int64_t start = footprint_first_address(index, left);
        meet_leases(shadow, walk->space, start, start + __builtin_popcountll(left ^ rest),
                    access->writes, access->instruction);
    }
    if (access->writes && !access->is_atomic)
        block->written |= bytes;
    else if ((bytes & ~block->written) && walk->space != SPACE_STATE)
        return report(walk, CONFLICT_UNWRITTEN, bytes & ~block->written, access);
    if (!visit_marks(walk, block))
        return false;
    return walk->covered == bytes || add_mark(shadow, block, bytes & ~walk->covered, access) ||
           report(walk, CONFLICT_NO_MEMORY, bytes, access);
}

bool shadow_access(Shadow *shadow, Space space, const Footprint *footprint,
                   const ShadowProbe *probe, Conflict *conflict)
{
    return !shadow->blocks.items[space] ||
           footprint_visit_blocks(footprint, visit_block, &(Walk){shadow, space, probe, conflict});
}

bool shadow_access_aligned(Shadow *shadow, Space space, int64_t address, int64_t size_bytes,
                           const ShadowProbe *probe, Conflict *conflict)
{
    return !shadow->blocks.items[space] ||
           visit_block(&(Walk){shadow, space, probe, conflict}, address / BLOCK_BYTES,
                       footprint_bytes_in_block(address, address + size_bytes));
}
