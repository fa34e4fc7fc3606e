/* Pages that need no other file and no network. Their HTML, CSS and JavaScript are the files of
 * cli/pages, which are built into the binary. */
#ifndef KILN_CLI_PAGE_H
#define KILN_CLI_PAGE_H

#include <jansson.h>

#include "support/error.h"

typedef enum { PAGE_PROFILE, PAGE_SWEEP } Page;

/* `data` is what the page's script draws. `bulk` is NULL, or has `listings`, one for each of the
 * data's `kernels`. They are compressed, and those of the cheapest kernels are left out where the
 * page would pass 10 MB. Both are borrowed. */
bool page_write(const char *path, Page page, const json_t *data, const json_t *bulk, Error *error);

#endif
