/* --gemm and --collective, each of which stands in for a model. */
#ifndef KILN_CLI_STAND_IN_H
#define KILN_CLI_STAND_IN_H

#include "cli/command.h"

/* Whether any of its options is given. */
bool collective_is_asked(const Invocation *call);

/* Each compiles its operation into `call->program`. */
bool gemm_open(Invocation *call);
bool collective_open(Invocation *call);

#endif
