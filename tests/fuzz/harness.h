/* What the fuzzers share. Each fuzz_NAME.c takes one input through a parser and on into whatever
 * would use its result. An error is a fine outcome, unless it is Kiln's own. */
#ifndef KILN_TESTS_FUZZ_HARNESS_H
#define KILN_TESTS_FUZZ_HARNESS_H

#include "compiler/compile.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A path in a directory that is the process's own. It lasts until the next call. */
const char *fuzz_path(const char *name);
const char *fuzz_file(const char *name, const uint8_t *data, size_t size);

_Noreturn void fuzz_fail(const char *what, const Error *error);

static inline void fuzz_require(bool holds, const char *what, const Error *error)
{
    if (!holds)
        fuzz_fail(what, error);
}

/* Clears an error, which must not be internal. */
void fuzz_accept(Error *error);

/* One of the reference machines, chosen by the input so that it gives the same one again. */
const Target *fuzz_target(size_t choice);
/* Compiles a module if it is small, and uses the program. It takes the module over. */
void fuzz_compile(IrModule module, const Target *target, int level);
/* Prints, times and runs a program within a limit on steps, and destroys it. It may be NULL. */
void fuzz_use_program(Program *program);

#endif
