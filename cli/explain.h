/* The report of `compile --explain`. */
#ifndef KILN_CLI_EXPLAIN_H
#define KILN_CLI_EXPLAIN_H

#include "cli/report.h"
#include "passes/explanation.h"

void explain_report(Text *text, json_t *object, const Explanation *explanation);

#endif
