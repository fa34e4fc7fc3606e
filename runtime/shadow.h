/* Shadow memory for a checked run: which bytes are written, and who has touched each since the
 * last fence. The family says what is ordered before what, with vector clocks over its agents. */
#ifndef KILN_RUNTIME_SHADOW_H
#define KILN_RUNTIME_SHADOW_H

#include "runtime/footprint.h"
#include "targets/program.h"

typedef struct Shadow Shadow;

/* Only constants and state start written. */
Shadow *shadow_create(const Program *program, Error *error);
void shadow_destroy(Shadow *shadow);

/* For the inputs and outputs, which the host reaches while no agent runs. */
void shadow_set_written(Shadow *shadow, Space space, int64_t address, int64_t size_bytes);
/* The start of a memory. */
void shadow_set_unwritten(Shadow *shadow, Space space, int64_t size_bytes);
/* The first address of the range that is not written, or -1. */
int64_t shadow_find_unwritten(const Shadow *shadow, Space space, int64_t address,
                              int64_t size_bytes);

typedef struct {
    int64_t time; /* positive and rising; the accesses of one instruction share it */
    int instruction;
    uint16_t agent;
    bool writes;
} ShadowAccess;

typedef enum {
    CONFLICT_UNWRITTEN,
    CONFLICT_RACE,
    CONFLICT_OVERLAP, /* a write met an access of the same time */
    CONFLICT_NO_MEMORY,
} ConflictKind;

typedef struct {
    ConflictKind kind;
    int64_t address;
    ShadowAccess earlier; /* of a race or an overlap */
} Conflict;

/* Records an access, or returns false with the first conflict. Each agent's accesses up to the time
 * `clock[agent]` are ordered before this one. Of one instruction, the reads come first. */
bool shadow_access(Shadow *shadow, Space space, const Footprint *footprint,
                   const ShadowAccess *access, const int64_t *clock, Conflict *conflict);
/* Orders all accesses so far before all later ones, in constant time. */
void shadow_fence(Shadow *shadow);

#endif
