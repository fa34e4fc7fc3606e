/* The sequencer and the semaphores, which every engine shares. An engine steps the sequencer, and
 * decides when each command that comes out of it takes effect. */
#ifndef KILN_RUNTIME_SYSTOLIC_SEQUENCER_H
#define KILN_RUNTIME_SYSTOLIC_SEQUENCER_H

#include "runtime/family.h"
#include "runtime/systolic/command.h"

/* The units with a queue run from here to SYSTOLIC_UNIT_COUNT. */
#define FIRST_UNIT SYSTOLIC_LOAD_UNIT

typedef struct {
    const Program *program;
    int core, core_count;
    int next;
    bool skips_tiles; /* as a thread does in the tasks of others */
    RunLimits limits;
    int64_t steps;
    int64_t registers[ISA_REGISTER_COUNT];
    int64_t semaphores[SYSTOLIC_SEMAPHORE_COUNT];
} Sequencer;

typedef enum {
    STEP_FAULT,
    STEP_LOCAL,  /* the sequencer did it all */
    STEP_QUEUED, /* the command is for a unit's queue */
    STEP_FENCE,
    /* These four are fences, after which the core stops until every core has. */
    STEP_BARRIER,
    STEP_PEEK, /* the engine has to set the result */
    STEP_LINK, /* the engine has to carry it out */
    STEP_HALT,
} Step;

void sequencer_start(Sequencer *sequencer, const Launch *launch, int core);
/* Issues one instruction. The command's `instruction` is always set. */
Step sequencer_step(Sequencer *sequencer, Command *command, Error *error);

/* Counts the points of the tile or link instruction that it has just issued as further steps. */
bool sequencer_charge(Sequencer *sequencer, double points, Error *error);

bool sequencer_signal(Sequencer *sequencer, const Sync *signal, Error *error);

static inline bool sequencer_can_pass(const Sequencer *sequencer, const Sync *wait)
{
    return sequencer->semaphores[wait->semaphore] >= wait->count;
}

static inline void sequencer_pass(Sequencer *sequencer, const Sync *wait)
{
    sequencer->semaphores[wait->semaphore] -= wait->count;
}

/* Fails because the sequencer is held at `instruction` for ever. `waits` has the wait that blocks
 * each unit, or NULL. */
bool sequencer_deadlock(const Sequencer *sequencer, int instruction,
                        const Sync *const waits[SYSTOLIC_UNIT_COUNT], Error *error);

/* Each takes two cores that have stopped, of which `first` is core 0. This fails unless they can go
 * on, or end, together. */
bool sequencer_meet(const Sequencer *first, const Sequencer *other, Error *error);
/* Passes on the result of a `peek`. */
void sequencer_copy_flag(const Sequencer *first, Sequencer *other);

/* Makes a fault name the core, if there are several. Returns false. */
bool sequencer_blame(const Sequencer *sequencer, Error *error);

#endif
