/* The programs of examples/assembly. */
#ifndef KILN_TESTS_RUNTIME_EXAMPLES_H
#define KILN_TESTS_RUNTIME_EXAMPLES_H

#include "tests/unit/runtime/running.h"

Text read_example(const char *name);
/* Frees the text, which must be valid. */
Program *assemble_example(Text text);
/* Fills the inputs with numbers from -4 to 4, and copies out the one output. */
void run_example(const char *name, bool check, float *const *inputs, float *output);

#endif
