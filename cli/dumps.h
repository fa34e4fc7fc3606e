/* The options --dump-ir, --dump-after and --dot. */
#ifndef KILN_CLI_DUMPS_H
#define KILN_CLI_DUMPS_H

#include "cli/command.h"

/* Adds them to `call->options`, whose level and disabled passes are set. */
bool dumps_apply_options(Invocation *call);
/* While standard error holds IR, this makes the next line a comment, so that the text still parses.
 */
void dumps_start_message(Invocation *call);

#endif
