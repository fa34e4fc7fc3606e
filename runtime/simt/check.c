/* A run that is checked or traps: the blocks of each launch one after another, an instruction at a
 * time. */
#include "runtime/simt/check.h"

#include <stdlib.h>

#include "runtime/simt/engines.h"

static bool check_fragment(SimtChecker *checker, Error *error)
{
    SimtTiles tiles;
    return simt_resolve_tiles(checker->block, &tiles, error) &&
           check_follow_fragment(checker, &tiles, error) &&
           (!checker->shadow || check_tile_accesses(checker, &tiles, error));
}

static bool check_next(SimtChecker *checker, Error *error)
{
    const SimtOp *op = simt_block_op(checker->block);
    checker->time++;
    bool is_checked = checker->shadow != NULL;
    if (is_checked && !check_uses(checker, error))
        return false;
    switch (op->opcode) {
    case SIMT_BARRIER:
    case SIMT_COPY_COMMIT:
    case SIMT_COPY_WAIT: return !is_checked || check_synchronise(checker, error);
    case SIMT_COPY:
    case SIMT_COPY_PADDED: return !is_checked || check_copy(checker, error);
    case SIMT_MMA:
    case SIMT_FRAGMENT_LOAD:
    case SIMT_FRAGMENT_STORE: return check_fragment(checker, error);
    default:
        check_follow_lanes(checker);
        return !is_checked || op->instruction->opcode->unit != SIMT_MEMORY_UNIT ||
               check_lane_accesses(checker, error);
    }
}

static bool run_next(const SimtChecker *checker, Error *error)
{
    return journal_wants(checker->journal, checker->block->next)
               ? simt_journal_run_next(checker, error)
               : simt_block_step(checker->block, error);
}

static bool check_block(SimtChecker *checker, int64_t number, Error *error)
{
    SimtBlock *block = checker->block;
    simt_block_start(block, number);
    check_start_block(checker);
    memset(checker->unwritten, 0xff, (size_t)block->warps * sizeof *checker->unwritten);
    while (!block->has_ended) {
        int instruction = block->next;
        if (!check_next(checker, error) || !run_next(checker, error) ||
            (checker->trap && !check_show_trap(checker, instruction, error)))
            return false;
    }
    return true;
}

static bool check_launch(void *context, SimtLaunch *launch, Error *error)
{
    SimtChecker *checker = context;
    if (!launch->blocks)
        return true;
    if (!simt_block_bind(checker->block, launch, checker->host, error))
        return false;
    if (checker->shadow)
        shadow_fence(checker->shadow);
    for (int64_t number = 0; number < launch->blocks; number++) {
        if (!check_block(checker, number, error))
            return false;
        launch->steps_left = checker->block->steps_left;
    }
    return true;
}

bool simt_run_checked(const SimtCode *code, const Launch *launch, const Memories *memories,
                      Host *host, Shadow *shadow, Error *error)
{
    const Target *target = &code->program->target;
    size_t most_warps = (size_t)ceil_div(target->cores.threads, target->cores.warp);
    SimtChecker checker = {simt_block_create(code, memories, error),
                           host,
                           shadow,
                           calloc(most_warps, sizeof(UnwrittenLanes)),
                           calloc((size_t)target->cores.threads, sizeof(LaneAccess)),
                           .trap = launch->trap,
                           .journal = launch->journal};
    bool succeeded = checker.block &&
                     ((checker.unwritten && checker.accesses) || error_no_memory(error)) &&
                     simt_walk(code, launch, memories, shadow, check_launch, &checker, error);
    ring_free(&checker.commit_times);
    free(checker.unwritten);
    free(checker.accesses);
    simt_block_destroy(checker.block);
    return succeeded;
}
