/* A cache of the offset tables of tile instructions. A plan is found by a key, which holds the
 * instruction and every value that went into the plan. Addresses are left out, so that one plan
 * serves all the turns of a loop and most blocks of a launch. */
#ifndef KILN_RUNTIME_SIMT_PLANS_H
#define KILN_RUNTIME_SIMT_PLANS_H

#include "runtime/operand.h"
#include "targets/simt_isa.h"

enum {
    PLAN_BUCKET_BITS = 7,
    /* The instruction, its lists, and a word for each of the narrowest warps. */
    PLAN_KEY_WORDS = 1 + ISA_MAX_OPERANDS * MAX_RANK + SIMT_MAX_THREADS / 4,
    PLAN_STORAGE_BYTES = 1024 * 1024,
};

typedef struct PlanEntry {
    struct PlanEntry *next;
    const void *plan;
    int words;
    int64_t key[];
} PlanEntry;

typedef struct {
    char *storage; /* PLAN_STORAGE_BYTES, which its owner supplies */
    int64_t used_bytes;
    PlanEntry *buckets[1 << PLAN_BUCKET_BITS];
    int words;
    uint64_t hash;
    int64_t key[PLAN_KEY_WORDS];
} Plans;

static inline void plans_extend_key(Plans *plans, int64_t word)
{
    plans->key[plans->words++] = word;
}

static inline void plans_start_key(Plans *plans, int instruction)
{
    plans->words = 0;
    plans_extend_key(plans, instruction);
}

/* The plan of the current key, or NULL. */
const void *plans_find(Plans *plans);
/* Memory that lasts until plans_clear; NULL if there is too little left. */
void *plans_allocate(Plans *plans, int64_t count, int64_t size);
/* Files a plan, if there is room, under the key that was last looked for. */
void plans_add(Plans *plans, const void *plan);
void plans_clear(Plans *plans);

/* The addresses at which a planned tensor is in bounds. */
typedef struct {
    int64_t lowest, highest;
} AddressRange;

/* For a tensor whose elements lie at the offsets `extent`, in a memory of `size_bytes`. */
static inline AddressRange address_range(Extent extent, int64_t element_bytes, int64_t size_bytes)
{
    return (AddressRange){-extent.lowest, size_bytes - element_bytes - extent.highest};
}

/* Whether these offsets, and the distances between them, fit the 32 bits that plans keep. */
static inline bool extent_is_near(Extent extent)
{
    return !extent.overflows && extent.lowest > INT32_MIN / 2 && extent.highest < INT32_MAX / 2;
}

static inline bool address_is_in(int64_t address, AddressRange range)
{
    return address >= range.lowest && address <= range.highest;
}

#endif
