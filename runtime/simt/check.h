/* What the files of a checked SIMT run share. The checker looks at each instruction just before the
 * block runs it, and leaves to the block what is a fault in any run. */
#ifndef KILN_RUNTIME_SIMT_CHECK_H
#define KILN_RUNTIME_SIMT_CHECK_H

#include "runtime/ring.h"
#include "runtime/simt/block.h"

/* Who touches memory: a thread, a warp through a fragment, several threads that load the same
 * bytes, or a tile copy. */
enum { AGENT_FIRST_WARP = SIMT_MAX_THREADS, AGENT_THREADS = UINT16_MAX - 1, AGENT_COPY };

typedef struct {
    int64_t address;
    uint16_t agent;
} LaneAccess;

/* The lanes of a warp in which each register is unwritten. */
typedef struct {
    LaneMask registers[ISA_LANE_REGISTER_COUNT], predicates[ISA_PREDICATE_COUNT];
} UnwrittenLanes;

typedef struct {
    SimtBlock *block;
    Host *host;
    Shadow *shadow;            /* NULL if it follows the registers only for a trap */
    UnwrittenLanes *unwritten; /* [warp] */
    LaneAccess *accesses;      /* room for each thread's */
    int64_t time;              /* counts the instructions of all blocks */
    int64_t block_time;        /* when the block started */
    int64_t barrier_time;
    /* The copies issued up to the first time have been waited for; those up to the second were
     * before the last barrier. */
    int64_t waited_time, landed_time;
    Ring commit_times; /* of the groups not yet waited for */
    Trap *trap;        /* or NULL */
    Journal *journal;  /* or NULL */
} SimtChecker;

/* check_order.c */

void check_start_block(SimtChecker *checker);
/* For bar, cp.commit and cp.wait. */
bool check_synchronise(SimtChecker *checker, Error *error);
/* An access by the instruction that is next, for the shadow to record. */
ShadowProbe check_probe(const SimtChecker *checker, int agent, bool writes);
/* Raises the fault of a conflict, and returns false. */
bool check_explain(const SimtChecker *checker, Space space, const ShadowAccess *access,
                   const Conflict *conflict, Error *error);

/* check_memory.c: each records the accesses of the instruction that is next. */

bool check_lane_accesses(SimtChecker *checker, Error *error);
bool check_copy(SimtChecker *checker, Error *error);
bool check_tile_accesses(SimtChecker *checker, const SimtTiles *tiles, Error *error);

/* check_registers.c */

/* Fails if what steers the instruction that is next, or what it stores, is unwritten. Fragments'
 * elements are left to check_follow_fragment. */
bool check_uses(const SimtChecker *checker, Error *error);
/* Works out where the instruction's result will be unwritten. */
void check_follow_lanes(SimtChecker *checker);
bool check_follow_fragment(SimtChecker *checker, const SimtTiles *tiles, Error *error);

/* check_trap.c */

/* For the instruction that has just run. */
bool check_show_trap(SimtChecker *checker, int instruction, Error *error);

/* journaling.c */

/* Runs the instruction that is next, which the checker has seen and its journal wants. */
bool simt_journal_run_next(const SimtChecker *checker, Error *error);
/* Ends the step of an instruction that a block or the stream has run, if the journal wants it. */
bool simt_journal_step(Journal *journal, const SimtBlock *block, int instruction, uint32_t agent,
                       Error *error);

#endif
