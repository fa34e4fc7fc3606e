/* Reads the options that say how a model is compiled, and for which target. */
#ifndef KILN_CLI_COMPILE_OPTIONS_H
#define KILN_CLI_COMPILE_OPTIONS_H

#include "cli/command.h"

/* Splits NAME=VALUE at the last `=`, since a name may hold one and a number may not. Returns the
 * name, or NULL on failure. */
const char *options_split_binding(Invocation *call, Option option, const char *word,
                                  const char **value);

/* Reads 1x3x224x224, and the forms that Python prints: (1, 3), [1,3] and (3,). */
bool options_parse_shape(const char *text, Shape *shape);

/* Sets `call->options` from the command line. */
bool options_read(Invocation *call);
/* The same for a command that has no target. The bindings borrow from the options. */
bool options_read_bindings(Invocation *call, OnnxBindings *bindings);
/* The same for a command that runs passes itself, for which the target is optional. */
bool options_read_for_passes(Invocation *call, CompileOptions *options);
/* Adds to those options. `dtype` may be DTYPE_NONE. */
bool options_bind_shape(Invocation *call, const char *name, DType dtype, const Shape *shape);
/* What those options and --skip-unsupported ask of the compiler. */
bool options_resolve(Invocation *call, CompileOptions *options);

/* Loads a description with the command line's --set options applied. */
bool options_load_target(Invocation *call, const char *name, Target *target);

/* The same for -t, where that may be left out. */
bool options_load_any_target(Invocation *call, Target *target);

#endif
