/* Each block of 64 bytes has a bit for each byte in four masks: what the current turn (a task, or a
 * stretch between tasks) has read and written, and what earlier turns of the kernel did. A block
 * catches up with the turns only when it is touched. */
#include "runtime/task_shadow.h"

#include <stdlib.h>

#include "runtime/memory.h"

typedef struct {
    int64_t turn;
    uint64_t read, written;
    uint64_t earlier_read, earlier_written; /* staging keeps here what every thread has written */
} Block;

struct TaskShadow {
    const ProgramTasks *tasks;
    MemoryShadows blocks;
    int64_t turn, first_turn; /* the second is the kernel's */
    bool is_task;
};

TaskShadow *task_shadow_create(const Program *program)
{
    TaskShadow *shadow = calloc(1, sizeof *shadow);
    if (shadow &&
        memory_reserve_shadows(&shadow->blocks, program, FOOTPRINT_BLOCK_BYTES, sizeof(Block)))
        return shadow;
    task_shadow_destroy(shadow);
    return NULL;
}

void task_shadow_destroy(TaskShadow *shadow)
{
    if (shadow)
        memory_release_shadows(&shadow->blocks);
    free(shadow);
}

void task_shadow_enter(TaskShadow *shadow, const ProgramTasks *tasks)
{
    task_shadow_switch(shadow, false);
    shadow->tasks = tasks;
    shadow->first_turn = shadow->turn;
}

void task_shadow_switch(TaskShadow *shadow, bool is_task)
{
    shadow->turn++;
    shadow->is_task = is_task;
}

typedef struct {
    const TaskShadow *shadow;
    Block *blocks;
    int64_t boundary; /* of the staging memory, which may fall within a block */
    bool is_staging, writes;
    int64_t *address;
} Access;

static Block *current_block(const Access *access, int64_t index)
{
    Block *block = &access->blocks[index];
    int64_t turn = access->shadow->turn;
    if (block->turn == turn)
        return block;
    if (block->turn < access->shadow->first_turn)
        *block = (Block){0};
    int64_t start = index * FOOTPRINT_BLOCK_BYTES;
    uint64_t shared =
        start < access->boundary ? ~footprint_bytes_in_block(start, access->boundary) : UINT64_MAX;
    *block = (Block){turn, 0, 0, block->earlier_read | block->read,
                     block->earlier_written | (block->written & shared)};
    return block;
}

/* Returns the bytes that break a rule. */
static uint64_t visit_staging(const Access *access, Block *block, uint64_t bytes)
{
    if (!access->writes)
        return bytes & ~(block->written | block->earlier_written);
    block->written |= bytes;
    if (access->shadow->is_task)
        block->earlier_written &= ~bytes;
    else
        block->earlier_written |= bytes;
    return 0;
}

static uint64_t visit_shared(const Access *access, Block *block, uint64_t bytes)
{
    *(access->writes ? &block->written : &block->read) |= bytes;
    return bytes & (block->earlier_written | (access->writes ? block->earlier_read : 0));
}

static bool visit(void *context, int64_t index, uint64_t bytes)
{
    const Access *access = context;
    uint64_t broken = (access->is_staging ? visit_staging : visit_shared)(
        access, current_block(access, index), bytes);
    if (broken)
        *access->address = footprint_first_address(index, broken);
    return !broken;
}

const char *task_shadow_access(TaskShadow *shadow, Space space, int64_t base,
                               const Footprint *footprint, bool writes, int64_t *address)
{
    if (!shadow->tasks || !shadow->blocks.items[space])
        return NULL;
    int64_t boundary = shadow->tasks->staging_bytes[space];
    Access access = {shadow, shadow->blocks.items[space], boundary, base < boundary, writes,
                     address};
    *address = footprint->address;
    if (access.is_staging ? footprint_end(footprint) > boundary : footprint->address < boundary)
        return "a tensor lies partly in staging memory";
    if (writes && !access.is_staging && !shadow->is_task)
        return "code between tasks writes shared memory";
    if (footprint_visit_blocks(footprint, visit, &access))
        return NULL;
    return access.is_staging ? "staging memory is read that neither the same task nor code between "
                               "tasks has written"
                             : "shared memory that one task writes is touched outside that task";
}
