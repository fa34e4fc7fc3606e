/* A hash table from byte strings to non-negative integers, living in an arena. It cannot be
 * walked, so no output ever depends on hash order. */
#ifndef KILN_SUPPORT_TABLE_H
#define KILN_SUPPORT_TABLE_H

#include "support/arena.h"

/* Starts zeroed. */
typedef struct {
    struct TableSlot *slots;
    struct TableEntry **entries;
    size_t count, capacity;
} Table;

enum { TABLE_MISSING = -1 };

int64_t table_get(const Table *table, const void *key, size_t length);
/* Copies the key and replaces any earlier value. False when memory runs out. */
bool table_put(Table *table, Arena *arena, const void *key, size_t length, int64_t value);

int64_t table_get_name(const Table *table, const char *name);
bool table_put_name(Table *table, Arena *arena, const char *name, int64_t value);

#endif
