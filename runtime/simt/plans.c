/* A chained hash table in one stretch of memory, which is emptied all at once. */
#include "runtime/simt/plans.h"

static bool matches(const Plans *plans, const PlanEntry *entry)
{
    if (entry->words != plans->words)
        return false;
    int64_t difference = 0;
    for (int i = 0; i < plans->words; i++)
        difference |= entry->key[i] ^ plans->key[i];
    return difference == 0;
}

const void *plans_find(Plans *plans)
{
    uint64_t sum = 0;
    for (int i = 0; i < plans->words; i++)
        sum = sum * 33 + (uint64_t)plans->key[i];
    plans->hash = sum * 0x9e3779b97f4a7c15u >> (64 - PLAN_BUCKET_BITS);
    for (const PlanEntry *entry = plans->buckets[plans->hash]; entry; entry = entry->next)
        if (matches(plans, entry))
            return entry->plan;
    return NULL;
}

void *plans_allocate(Plans *plans, int64_t count, int64_t size)
{
    int64_t bytes = (count * size + 7) & -8;
    if (bytes > PLAN_STORAGE_BYTES - plans->used_bytes)
        return NULL;
    plans->used_bytes += bytes;
    return plans->storage + plans->used_bytes - bytes;
}

void plans_add(Plans *plans, const void *plan)
{
    size_t key_bytes = (size_t)plans->words * sizeof *plans->key;
    PlanEntry *entry = plans_allocate(plans, 1, (int64_t)(sizeof *entry + key_bytes));
    if (!entry)
        return;
    *entry = (PlanEntry){plans->buckets[plans->hash], plan, plans->words};
    memcpy(entry->key, plans->key, key_bytes);
    plans->buckets[plans->hash] = entry;
}

void plans_clear(Plans *plans)
{
    plans->used_bytes = 0;
    memset(plans->buckets, 0, sizeof plans->buckets);
}
