/* The options that lower a model's precision. */
#ifndef KILN_CLI_LOWERING_H
#define KILN_CLI_LOWERING_H

#include "cli/command.h"

/* Adds those of the command line to `call->options`. */
bool lowering_apply_options(Invocation *call);

#endif
