/* Two profiles side by side, node by node. */
#ifndef KILN_CLI_COMPARISON_H
#define KILN_CLI_COMPARISON_H

#include "cli/report.h"

enum { SIDES = 2 };

/* From the JSON of each. False when memory runs out, here and below. */
bool comparison_fill(json_t *comparison, json_t *const profiles[SIDES]);
/* The nodes whose times differ most, or all in order. */
bool comparison_print(Text *text, const json_t *comparison, bool shows_all);
void comparison_print_csv(Text *text, const json_t *comparison);

#endif
