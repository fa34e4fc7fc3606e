/* The steps of compile_file, from the outermost in. Each makes one program of several, or chooses
 * among several. */
#ifndef KILN_COMPILER_COMPILE_STEPS_H
#define KILN_COMPILER_COMPILE_STEPS_H

#include "compiler/compile.h"

/* compile_chips.c: settles the parallelism. */
Program *compile_for_chips(const char *path, CompileOptions options, Error *error);
/* compile_entries.c: joins the entries, and the stages of each. */
Program *compile_entries(const char *path, CompileOptions options, Error *error);
/* compile_file.c: one stage of one entry, or its rival. */
Program *compile_best(const char *path, CompileOptions options, Error *error);

/* The options for a further compilation that dumps and explains nothing, and lists the nodes that
 * it leaves out in `omissions`. */
CompileOptions compile_quietly(CompileOptions options, OnnxOmissions *omissions);

#endif
