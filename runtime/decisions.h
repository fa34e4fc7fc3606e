/* The flags by which data steers a run from kernel to kernel. A functional run reads and records
 * them. Timing has no data, so it replays such a record, or assumes. */
#ifndef KILN_RUNTIME_DECISIONS_H
#define KILN_RUNTIME_DECISIONS_H

#include "runtime/memory.h"
#include "runtime/shadow.h"

typedef enum { SIDE_UNMET, SIDE_FIRST, SIDE_SECOND } BranchSide;

typedef struct {
    Text flags; /* a byte for each */
    /* If it is set, this brings a flag into the host's memories from wherever the run is. */
    bool (*fetch)(void *fetcher, Space space, int64_t address, Error *error);
    void *fetcher;

    const Text *replayed; /* or NULL */
    size_t position;
    uint8_t *sides;              /* by instruction: the BranchSide that it is assumed to choose */
    int *branches, branch_count; /* those instructions, as they were first met */
    bool *assumes;               /* the ledger's */
} Decisions;

/* A `peek` that is being carried out. */
typedef struct {
    const Program *program;
    int instruction;
    int64_t *registers;
} Peek;

/* Each sets the result: to a flag that has been read, or to what timing takes it for. */
bool decisions_record(Decisions *decisions, const Peek *peek, bool flag, Error *error);
bool decisions_assume(Decisions *decisions, const Peek *peek, Error *error);

/* One of those for a flag in DRAM. `memories` is NULL in timing, and `shadow` unless the run is
 * checked. */
bool decisions_read_dram(Decisions *decisions, const Peek *peek, const Memories *memories,
                         const Shadow *shadow, Error *error);

#endif
