/* What a lowered precision gains: the program's simulated cycles beside the model's at its own. */
#ifndef KILN_CLI_SPEEDUP_H
#define KILN_CLI_SPEEDUP_H

#include "cli/command.h"

/* `call->program` was compiled with `options`. Does nothing if those lower no precision. */
bool speedup_report(Invocation *call, CompileOptions options);

#endif
