/* Reads and writes the lists of core_list.h. */
#include "targets/core_list.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "support/text.h"

#define SPACES " \t\r\n"

static bool read_number(const char **at, int *number)
{
    enum { MOST_DIGITS = 9 };
    size_t digits = strspn(*at, "0123456789");
    if (!digits || digits > MOST_DIGITS)
        return false;
    *number = (int)strtol(*at, NULL, 10);
    *at += digits;
    return true;
}

bool core_list_next(const char **list, CorePlace *core)
{
    const char *at = *list += strspn(*list, SPACES ";,()[]");
    if (!read_number(&at, &core->x))
        return false;
    at += strspn(at, SPACES);
    if (*at++ != ',')
        return false;
    at += strspn(at, SPACES);
    if (!read_number(&at, &core->y))
        return false;
    *list = at;
    return true;
}

static bool check_end(const char *rest, int count, Error *error)
{
    return !*rest || error_set(error, ERROR_INPUT,
                               "core %d of the list is malformed; expected a column and a row for "
                               "each, as in \"3,0 17,200\"",
                               count + 1);
}

bool core_list_tidy(const char *list, char *tidy, size_t size, Error *error)
{
    Text text = {0};
    int count = 0;
    for (CorePlace core; core_list_next(&list, &core); count++)
        text_format(&text, "%s%d,%d", count ? " " : "", core.x, core.y);
    if (text.failed)
        error_no_memory(error);
    else if (check_end(list, count, error) && text.length >= size)
        error_set(error, ERROR_INPUT,
                  "its %d cores take %zu bytes, and there is room for %zu; use defects.rate", count,
                  text.length, size - 1);
    else if (!*list)
        strncpy(tidy, text_string(&text), size);
    text_free(&text);
    return !error_failed(error);
}

bool core_list_check(const char *list, int64_t columns, int64_t rows, Error *error)
{
    int count = 0;
    for (CorePlace core; core_list_next(&list, &core); count++) {
        if (core.x >= columns || core.y >= rows)
            return error_set(error, ERROR_INPUT,
                             "there is no core %d,%d; columns run from 0 to %" PRId64
                             " and rows from 0 to %" PRId64,
                             core.x, core.y, columns - 1, rows - 1);
    }
    return check_end(list, count, error);
}
