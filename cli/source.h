/* Turns a command's operand and compile options into a program. */
#ifndef KILN_CLI_SOURCE_H
#define KILN_CLI_SOURCE_H

#include "cli/command.h"

/* Whether a file is a program, by its first bytes or else by its name. */
bool source_is_program(const char *path);

/* As call_may_write, for a report. Nor may that take the name of a program or a model, as it does
 * when its own has been forgotten. */
bool source_may_write_report(Invocation *call, const char *path, const char *option);

/* Splits NAME=VALUE at the last `=`, since a name may hold one and a number may not. Returns the
 * name, or NULL on failure. */
const char *source_split_binding(Invocation *call, Option option, const char *word,
                                 const char **value);

/* Reads 1x3x224x224, and the forms that Python prints: (1, 3), [1,3] and (3,). */
bool source_parse_shape(const char *text, Shape *shape);

/* Sets `call->options` from the command line. */
bool source_read_options(Invocation *call);
/* The same for a command that has no target. The bindings borrow from the options. */
bool source_read_bindings(Invocation *call, OnnxBindings *bindings);
/* The same for a command that runs passes itself, for which the target is optional. */
bool source_read_pass_options(Invocation *call, CompileOptions *options);
/* Adds to those options. `dtype` may be DTYPE_NONE. */
bool source_bind_shape(Invocation *call, const char *name, DType dtype, const Shape *shape);
/* What those options and --skip-unsupported ask of the compiler. */
bool source_compile_options(Invocation *call, CompileOptions *options);
/* Compiles the operand into `call->program`, and passes on the compiler's notes. */
bool source_compile(Invocation *call);
/* Loads the operand if it is a program, and otherwise does both of the above. --gemm stands
 * for the operand. */
bool source_open(Invocation *call);

/* Saves `call->program`, and reports what it holds. */
bool source_save(Invocation *call, const char *path);

/* Loads a description with the command line's --set options applied. */
bool source_load_target(Invocation *call, const char *name, Target *target);

/* The same for -t, where that may be left out. */
bool source_optional_target(Invocation *call, Target *target);

#endif
