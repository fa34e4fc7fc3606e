/* What the engines ask of a family of machines. Everything else in this directory is shared. */
#ifndef KILN_RUNTIME_FAMILY_H
#define KILN_RUNTIME_FAMILY_H

#include "runtime/decisions.h"
#include "runtime/host/host.h"
#include "runtime/journal.h"
#include "runtime/ledger.h"
#include "runtime/link_port.h"
#include "runtime/memory.h"
#include "runtime/shadow.h"
#include "runtime/steps.h"
#include "runtime/trap.h"

/* One run of an entry. */
typedef struct {
    const Program *program;
    const ProgramEntry *entry;
    RunLimits limits;
    int64_t lengths[LENGTHS_MAX];
    void *prepared; /* by the family, for a functional run */
    Decisions *decisions;
    Trap *trap;       /* NULL unless a functional run traps NaNs and infinities */
    LinkPort *port;   /* NULL unless the program runs on several chips */
    Journal *journal; /* NULL unless a checked run reports its writes */
} Launch;

/* Sets those that every family has at the start of an entry: the chip's number, and the lengths. */
void launch_set_registers(const Launch *launch, int64_t *registers);

typedef struct {
    /* Computes the entry's values in `memories`. `shadow` is NULL unless the run is checked. */
    bool (*run)(const Launch *launch, const Memories *memories, Host *host, Shadow *shadow,
                Error *error);
    /* Charges every instruction of the run to `ledger`. */
    bool (*time)(const Launch *launch, Ledger *ledger, Error *error);
    /* What a machine keeps from run to run, such as decoded code. Both may be NULL. */
    void *(*prepare)(const Program *program, int threads, Error *error);
    void (*release)(void *prepared);
} RuntimeFamily;

const RuntimeFamily *family_of_target(const Target *target);

#endif
