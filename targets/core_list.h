/* Lists of a mesh's cores as text: pairs of a column and a row, as in "3,0 17,200". Brackets,
 * semicolons, commas and any white space may stand between pairs. */
#ifndef KILN_TARGETS_CORE_LIST_H
#define KILN_TARGETS_CORE_LIST_H

#include "support/error.h"

typedef struct {
    int x, y;
} CorePlace;

/* Reads the next core and moves `*list` past it. False at the end, or at what is no core. */
bool core_list_next(const char **list, CorePlace *core);

/* Writes the list in its shortest spelling, and zeros after that. A failure writes nothing. */
bool core_list_tidy(const char *list, char *tidy, size_t size, Error *error);
/* Checks that every core lies in a mesh of this size. */
bool core_list_check(const char *list, int64_t columns, int64_t rows, Error *error);

#endif
