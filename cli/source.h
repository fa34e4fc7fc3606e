/* Turns a command's operand into a program. */
#ifndef KILN_CLI_SOURCE_H
#define KILN_CLI_SOURCE_H

#include "cli/command.h"

/* Whether a file is a program, by its first bytes or else by its name. */
bool source_is_program(const char *path);

/* As call_may_write, for a report. Nor may that take the name of a program or a model, as it does
 * when its own has been forgotten. */
bool source_may_write_report(Invocation *call, const char *path, const char *option);

/* Compiles the operand into `call->program`, and passes on the compiler's notes. */
bool source_compile(Invocation *call);
/* Loads the operand if it is a program, and otherwise reads the options and compiles it. --gemm or
 * --collective stands for the operand. */
bool source_open(Invocation *call);

/* Saves `call->program`, and reports what it holds. */
bool source_save(Invocation *call, const char *path);

#endif
