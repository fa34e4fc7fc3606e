/* Whole programs as text, in the language of docs/assembly.md. Assembling a program's disassembly
 * gives a program whose file has the same bytes. */
#ifndef KILN_TARGETS_ASSEMBLY_H
#define KILN_TARGETS_ASSEMBLY_H

#include "targets/program.h"

/* Each gives a validated program. A `target` other than NULL replaces the text's `.target` and
 * `.set` lines, which may then be left out. */

/* The constants are held, so the program can run at once. `name` stands for a file's path, in
 * messages and to find the files that the text refers to. */
Program *assembly_parse(const char *name, const char *text, const Target *target, Error *error);
/* The constants are left to be produced, so saving the program does not copy them. */
Program *assembly_load(const char *path, const Target *target, Error *error);

enum { ASSEMBLY_MAX_INLINE_BYTES = 4096 };

/* Where constants go that are too large for the text. */
typedef struct {
    const char *path;
    const char *name; /* as the text refers to it; NULL for a file in the text's own directory */
} AssemblySideFile;

/* Appends a valid program. Large constants are written to the side file; if that is NULL they are
 * left out, and the text says so and does not assemble. What only reports read is then left out
 * too. */
bool assembly_print(Text *text, const Program *program, const AssemblySideFile *side_file,
                    Error *error);

/* Each may append a comment: whole lines before a kernel, or the end of an instruction's line. */
typedef struct {
    void (*kernel)(void *context, Text *text, int kernel);
    void (*instruction)(void *context, Text *text, int instruction);
    void *context;
} AssemblyComments;

/* The same with comments, and the code alone. */
bool assembly_print_commented(Text *text, const Program *program, const AssemblySideFile *side_file,
                              const AssemblyComments *comments, Error *error);
bool assembly_print_code(Text *text, const Program *program, const AssemblyComments *comments,
                         Error *error);

#endif
