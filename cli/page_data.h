/* The forms in which a page holds its data; pages/data.js reads them. All are JSON in ASCII without
 * a `<`, so nothing in them can end a script element. A failure shows in `text->failed`. */
#ifndef KILN_CLI_PAGE_DATA_H
#define KILN_CLI_PAGE_DATA_H

#include <jansson.h>

#include "support/text.h"

void page_add_base64(Text *text, const uint8_t *bytes, size_t size);

/* Appends {strings, shapes, root}. In `root` a string is "N", its index in `strings`, and an object
 * is {"N": [values]}, whose keys are those of shapes[N]. Reals keep six digits. If that takes more
 * than `room` bytes, it is deflated into a string of base64, which a browser is slower to start on.
 */
void page_add_data(Text *text, const json_t *data, size_t room);

/* Appends {chunks, chunk_of}: the listings of the costliest `kernels` that fit in `room` bytes, and
 * for each kernel the index of its chunk, or -1. A chunk is {"KERNEL": listing, ...}, deflated, as
 * base64, and is small enough to unpack at once. */
void page_add_listings(Text *text, const json_t *listings, const json_t *kernels, size_t room);

#endif
