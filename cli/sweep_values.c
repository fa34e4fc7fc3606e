#include "cli/sweep_values.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/table.h"

/* So that 0.1..0.3:+0.1 reaches its end, however the division rounds. */
static const double slack_in_steps = 1e-9;

bool sweep_split(const char *list, char separator, Arena *arena, Words *items, Error *error)
{
    char *plain = arena_string(arena, list);
    for (const char *at = list; plain; at++) {
        size_t length = 0;
        for (; *at && *at != separator; at++) {
            at += *at == '\\' && at[1] == separator;
            plain[length++] = *at;
        }
        const char *item = word_trim(arena, plain, length);
        if (!item || !ARRAY_PUSH(arena, items, item))
            break;
        if (!*item)
            return error_set(error, ERROR_INPUT, "an item of the list is empty");
        if (!*at)
            return true;
    }
    return error_no_memory(error);
}

/* What the numbers of one list have in common. */
typedef struct {
    Quantity quantity;
    const char *bare; /* a size without a unit, or NULL */
    bool has_unit;
    Arena *arena;
    Error *error;
} Reader;

static bool read_number(Reader *r, Quantity quantity, const char *start, size_t length,
                        double *number)
{
    const char *word = word_trim(r->arena, start, length);
    if (!word)
        return error_no_memory(r->error);
    if (word[0] == '0' && strspn(word, "0123456789") == 3)
        error_set(r->error, ERROR_INPUT, "a comma parts values, so do not group digits with one");
    else if (quantity_parse(quantity, word, number, r->error) && !(*number >= 0 && *number < 1e18))
        error_set(r->error, ERROR_INPUT, *number < 0 ? "it is negative" : "it is too large");
    if (error_failed(r->error))
        return error_prefix(r->error, "\"%s\"", word);
    if (quantity == QUANTITY_SIZE && !isdigit((unsigned char)word[strlen(word) - 1]))
        r->has_unit = true;
    else if (quantity == QUANTITY_SIZE && *number > 0)
        r->bare = word;
    return true;
}

static bool count_steps(SweepRange *range, const char *item, Error *error)
{
    double first = range->first.number;
    if (range->last < first)
        return error_set(error, ERROR_INPUT, "%s descends; put the least value first", item);
    if (range->step <= range->multiplies || (range->multiplies && first == 0))
        return error_set(error, ERROR_INPUT, "the steps of %s would never reach its end", item);
    double steps = range->multiplies ? log(range->last / first) / log(range->step)
                                     : (range->last - first) / range->step;
    range->count = floor(steps + slack_in_steps) + 1;
    return true;
}

static bool read_range(Reader *r, const char *item, SweepRange *range)
{
    const char *dots = strstr(item, "..");
    if (!read_number(r, r->quantity, item, dots ? (size_t)(dots - item) : strlen(item),
                     &range->first.number))
        return false;
    range->last = range->first.number;
    if (!dots)
        return true;
    int length = (int)(dots - item + strcspn(dots, ":"));
    const char *step = item + length + strspn(item + length, ": ");
    if (!*step || !strchr("xX*+", *step))
        return error_set(r->error, ERROR_INPUT,
                         "a range needs a step: %.*s:x2 doubles, and %.*s:+%.*s adds", length, item,
                         length, item, range->last > 0 ? (int)(dots - item) : 1,
                         range->last > 0 ? item : "N");
    range->multiplies = *step++ != '+';
    return read_number(r, r->quantity, dots + 2, (size_t)(item + length - dots - 2),
                       &range->last) &&
           read_number(r, range->multiplies ? QUANTITY_RATIO : r->quantity, step, strlen(step),
                       &range->step) &&
           count_steps(range, item, r->error);
}

bool sweep_values_add(SweepValues *values, const Words *items, Arena *arena, Error *error)
{
    Reader reader = {values->quantity, .arena = arena, error};
    for (int i = 0; i < items->count; i++) {
        SweepRange range = {{items->items[i], NAN}, .count = 1};
        if (values->is_numeric && !read_range(&reader, items->items[i], &range))
            return false;
        if (!ARRAY_PUSH(arena, &values->ranges, range))
            return error_no_memory(error);
    }
    return !reader.bare || !reader.has_unit ||
           error_set(error, ERROR_INPUT,
                     "%s has no unit, though others do; give each its own, as in 1MiB,2MiB, or "
                     "write %sB",
                     reader.bare, reader.bare);
}

double sweep_values_count(const SweepValues *values)
{
    double count = 0;
    for (int i = 0; i < values->ranges.count; i++)
        count += values->ranges.items[i].count;
    return values->all.count ? values->all.count : count;
}

/* A fraction is rounded to what would be typed: 0.3, and not 0.1 + 2 * 0.1. */
static double number_at(const SweepRange *range, Quantity quantity, int index)
{
    double first = range->first.number;
    if (!index)
        return first;
    double number = fmin(range->last, range->multiplies ? first * pow(range->step, index)
                                                        : first + range->step * index);
    char digits[32];
    snprintf(digits, sizeof digits, "%.12e", number);
    return quantity_is_integer(quantity) ? round(number) : strtod(digits, NULL);
}

static SweepValue value_at(const SweepValues *values, const SweepRange *range, int index,
                           Arena *arena)
{
    if (!values->is_numeric)
        return range->first;
    Text text = {0};
    double number = number_at(range, values->quantity, index);
    quantity_print(&text, values->quantity, number);
    return (SweepValue){text_keep(&text, arena), number};
}

bool sweep_values_spell_out(SweepValues *values, Arena *arena, Error *error)
{
    Table seen = {0};
    for (int r = 0; r < values->ranges.count; r++) {
        for (int i = 0; i < (int)values->ranges.items[r].count; i++) {
            SweepValue value = value_at(values, &values->ranges.items[r], i, arena);
            if (value.text && table_get_name(&seen, value.text) != TABLE_MISSING)
                continue;
            if (!value.text || !table_put_name(&seen, arena, value.text, 0) ||
                !ARRAY_PUSH(arena, &values->all, value))
                return error_no_memory(error);
        }
    }
    return true;
}

json_t *sweep_value_number(const SweepValue *value)
{
    if (isnan(value->number))
        return json_null();
    return value->number == floor(value->number) ? json_integer((json_int_t)value->number)
                                                 : json_real(value->number);
}
