/* --collective, which stands in for a model. */
#ifndef KILN_CLI_COLLECTIVE_H
#define KILN_CLI_COLLECTIVE_H

#include "cli/command.h"

/* Whether any of its options is given. */
bool collective_is_asked(const Invocation *call);
/* As source_open. */
bool collective_open(Invocation *call);

#endif
