/* The rules of the simplify pass that have a file of their own. */
#ifndef KILN_PASSES_SIMPLIFY_H
#define KILN_PASSES_SIMPLIFY_H

#include "passes/rewrite.h"

RuleFunction simplify_into_conv;

#endif
