/* Shadow memory for a checked run: which bytes are written, and who has touched each since the
 * last fence. The family says what is ordered before what, by judging pairs of accesses. */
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
    bool is_atomic; /* a write that needs its bytes to be written already */
    int64_t group;  /* of the agent, where the family has several */
} ShadowAccess;

/* What two accesses to one byte mean. Unless they conflict, the verdict says which must be kept so
 * that whatever conflicts with either is still found. */
typedef enum {
    VERDICT_RACE,
    VERDICT_OVERLAP,
    VERDICT_KEEP_BOTH,
    VERDICT_KEEP_LATER,
    VERDICT_KEEP_EARLIER,
    VERDICT_KEEP_ANY_TWO, /* the later is not needed once two earlier ones have this verdict */
} Verdict;

typedef struct {
    ShadowAccess access;
    Verdict (*judge)(const void *context, Space space, const ShadowAccess *earlier,
                     const ShadowAccess *later);
    const void *context;
} ShadowProbe;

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

/* Records an access, or returns false with the first conflict. */
bool shadow_access(Shadow *shadow, Space space, const Footprint *footprint,
                   const ShadowProbe *probe, Conflict *conflict);
/* The same for a few bytes: a power of two that divides the address and FOOTPRINT_BLOCK_BYTES. */
bool shadow_access_aligned(Shadow *shadow, Space space, int64_t address, int64_t size_bytes,
                           const ShadowProbe *probe, Conflict *conflict);

/* Bytes that a transfer between chips reads or writes, from its start until it is waited for. */
typedef struct {
    Space space;
    int64_t address, row_bytes, rows, step_bytes; /* the rows ascend, and do not overlap */
    bool writes;
    int instruction;
} ShadowLease;

/* The first access that has met a lease, which its family does not report. */
typedef struct {
    bool has_happened;
    ShadowLease lease;
    int instruction;
    int64_t address;
} ShadowTrespass;

/* Orders all accesses so far before it, and is checked against the other leases. False when memory
 * runs out. */
bool shadow_lease(Shadow *shadow, ShadowLease lease);
/* Ends the oldest. */
void shadow_end_lease(Shadow *shadow);
ShadowTrespass shadow_trespass(const Shadow *shadow);

/* Orders all accesses so far before all later ones, in constant time. */
void shadow_fence(Shadow *shadow);

#endif
