/* Files that people mistake for a model or a tensor, told by their first bytes. */
#ifndef KILN_SUPPORT_LOOKALIKE_H
#define KILN_SUPPORT_LOOKALIKE_H

#include "support/file.h"

typedef struct {
    const char *kind; /* follows "the file is" */
    const char *fix;  /* NULL for another framework's file, which must be converted */
    bool is_stand_in; /* a failed download leaves it in place of any file, even one of raw bytes */
} Lookalike;

/* NULL if the file is of no kind that is known here. Ask only once it has failed to parse,
 * or else heed only a stand-in. */
const Lookalike *lookalike_of(const MappedFile *file);

#endif
