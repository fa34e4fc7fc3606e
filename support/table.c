#include "support/table.h"

#include <string.h>
#include <xxhash.h>

struct TableSlot {
    const void *key; /* NULL in an empty slot */
    size_t length;
    uint64_t hash;
    int64_t value;
};

/* Linear probing; the table is never more than half full. */
static struct TableSlot *find(const Table *table, const void *key, size_t length, uint64_t hash)
{
    for (size_t i = hash;; i++) {
        struct TableSlot *slot = &table->slots[i & (table->capacity - 1)];
        if (!slot->key ||
            (slot->hash == hash && slot->length == length && memcmp(slot->key, key, length) == 0))
            return slot;
    }
}

static bool grow(Table *table, Arena *arena)
{
    Table grown = {.count = table->count, .capacity = table->capacity ? 2 * table->capacity : 16};
    grown.slots = ARENA_NEW(arena, struct TableSlot, grown.capacity);
    if (!grown.slots)
        return false;
    for (size_t i = 0; i < table->capacity; i++) {
        const struct TableSlot *slot = &table->slots[i];
        if (slot->key)
            *find(&grown, slot->key, slot->length, slot->hash) = *slot;
    }
    *table = grown;
    return true;
}

int64_t table_get(const Table *table, const void *key, size_t length)
{
    if (!table->count)
        return TABLE_MISSING;
    const struct TableSlot *slot = find(table, key, length, XXH3_64bits(key, length));
    return slot->key ? slot->value : TABLE_MISSING;
}

bool table_put(Table *table, Arena *arena, const void *key, size_t length, int64_t value)
{
    if (2 * table->count >= table->capacity && !grow(table, arena))
        return false;
    uint64_t hash = XXH3_64bits(key, length);
    struct TableSlot *slot = find(table, key, length, hash);
    if (!slot->key) {
        *slot = (struct TableSlot){arena_copy(arena, key, length, 1), length, hash, 0};
        if (!slot->key)
            return false;
        table->count++;
    }
    slot->value = value;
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
