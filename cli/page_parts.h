/* The files in pages/, which the build turns into C. */
#ifndef KILN_CLI_PAGE_PARTS_H
#define KILN_CLI_PAGE_PARTS_H

#include "cli/page.h"

/* A page's security policy admits a script or a style sheet by its hash, and nothing else. */
typedef struct {
    const char *text;
    uint8_t sha256[32];
} PagePart;

/* With a {{name}} wherever something is to be filled in. */
extern const char page_html[];
extern const PagePart page_style;
/* One for each Page. */
extern const PagePart page_scripts[];

#endif
