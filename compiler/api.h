/* What stands behind the public options, for the command's tools. */
#ifndef KILN_COMPILER_API_H
#define KILN_COMPILER_API_H

#include <kiln/kiln.h>

#include "compiler/compile.h"
#include "runtime/api.h"

/* Options without a target, which serve only for their bindings or precisions. NULL when memory
 * runs out. */
kiln_options *api_create_options(void);
/* Borrows from `options`. */
OnnxBindings api_bindings(const kiln_options *options);
/* The same, with no target and no bindings. */
CompileOptions api_pass_options(const kiln_options *options);
/* Borrows from `options`. Fails if the settings have made the machine impossible. */
bool api_compile_options(const kiln_options *options, CompileOptions *result, Error *error);

#endif
