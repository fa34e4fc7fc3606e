/* The values of a sweep's axis: a list such as 1,3,8..64:x2. It is counted before its ranges are
 * spelt out, so that one which is too long costs nothing. */
#ifndef KILN_CLI_SWEEP_VALUES_H
#define KILN_CLI_SWEEP_VALUES_H

#include <jansson.h>

#include "cli/options.h"
#include "targets/quantity.h"

typedef struct {
    const char *text; /* as a setting reads it */
    double number;    /* in base units; NaN for a word */
} SweepValue;

/* A single value is a range of one. */
typedef struct {
    SweepValue first;
    double last, step, count;
    bool multiplies;
} SweepRange;

/* Starts zeroed but for the first two. */
typedef struct {
    bool is_numeric;
    Quantity quantity;
    ARRAY(SweepRange) ranges;
    ARRAY(SweepValue) all; /* once they are spelt out; each comes once */
} SweepValues;

/* Appends the items of a list, without the blanks around them. A backslash before the separator
 * makes it part of an item. Fails on an empty item. */
bool sweep_split(const char *list, char separator, Arena *arena, Words *items, Error *error);

bool sweep_values_add(SweepValues *values, const Words *items, Arena *arena, Error *error);
/* Until they are spelt out, this counts repeats too. */
double sweep_values_count(const SweepValues *values);
bool sweep_values_spell_out(SweepValues *values, Arena *arena, Error *error);

/* An integer if it is whole, and null for a word. */
json_t *sweep_value_number(const SweepValue *value);

#endif
