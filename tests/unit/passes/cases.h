/* Pass tests are text in, text out. */
#ifndef KILN_TESTS_PASSES_CASES_H
#define KILN_TESTS_PASSES_CASES_H

#include "passes/pass.h"
#include "tests/unit/testing.h"

/* The nodes of a graph before and after, in which %y is the output. NULL for `after` means that
 * nothing may change. */
typedef struct {
    const char *before, *after;
} PassCase;

IrModule case_parse(const char *nodes);
/* `passes` are separated by spaces. The target is the reference one with a setting, if not NULL. */
bool case_run(IrModule *module, const char *passes, const char *setting, Error *error);
void case_check(const char *passes, PassCase example);

#endif
