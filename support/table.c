#include "support/table.h"

#include <string.h>
#include <xxhash.h>

struct TableEntry {
    int64_t value;
    size_t length;
    char key[];
};

/* Slots are reached at random, so they are small, and a large table stays in the host's caches. */
struct TableSlot {
    uint32_t hash, entry; /* 1 + its index; 0 in an empty slot */
};

static uint32_t hash_of(const void *key, size_t length)
{
    return (uint32_t)XXH3_64bits(key, length);
}

/* Linear probing; the table is never more than half full. */
static struct TableSlot *find(const Table *table, const void *key, size_t length, uint32_t hash)
{
    for (size_t i = hash;; i++) {
        struct TableSlot *slot = &table->slots[i & (table->capacity - 1)];
        if (!slot->entry)
            return slot;
        const struct TableEntry *entry =
            slot->hash == hash ? table->entries[slot->entry - 1] : NULL;
        if (entry && entry->length == length && (!length || memcmp(entry->key, key, length) == 0))
            return slot;
    }
}

static bool grow(Table *table, Arena *arena)
{
    Table grown = {.count = table->count, .capacity = table->capacity ? 2 * table->capacity : 16};
    if (grown.capacity > UINT32_MAX ||
        !(grown.slots = ARENA_NEW(arena, struct TableSlot, grown.capacity)) ||
        !(grown.entries = ARENA_NEW(arena, struct TableEntry *, grown.capacity / 2)))
        return false;
    for (size_t i = 0; i < table->count; i++)
        grown.entries[i] = table->entries[i];
    for (size_t i = 0; i < table->capacity; i++) {
        size_t at = table->slots[i].hash;
        while (table->slots[i].entry && grown.slots[at & (grown.capacity - 1)].entry)
            at++;
        if (table->slots[i].entry)
            grown.slots[at & (grown.capacity - 1)] = table->slots[i];
    }
    *table = grown;
    return true;
}

int64_t table_get(const Table *table, const void *key, size_t length)
{
    if (!table->count)
        return TABLE_MISSING;
    const struct TableSlot *slot = find(table, key, length, hash_of(key, length));
    return slot->entry ? table->entries[slot->entry - 1]->value : TABLE_MISSING;
}

bool table_put(Table *table, Arena *arena, const void *key, size_t length, int64_t value)
{
    if (2 * table->count >= table->capacity && !grow(table, arena))
        return false;
    uint32_t hash = hash_of(key, length);
    struct TableSlot *slot = find(table, key, length, hash);
    if (!slot->entry) {
        struct TableEntry *entry = arena_alloc(arena, sizeof *entry + length, 1);
        if (!entry)
            return false;
        entry->length = length;
        if (length)
            memcpy(entry->key, key, length);
        table->entries[table->count++] = entry;
        *slot = (struct TableSlot){hash, (uint32_t)table->count};
    }
    table->entries[slot->entry - 1]->value = value;
    return true;
}

int64_t table_get_name(const Table *table, const char *name)
{
    return table_get(table, name, strlen(name));
}

bool table_put_name(Table *table, Arena *arena, const char *name, int64_t value)
{
    return table_put(table, arena, name, strlen(name), value);
}
