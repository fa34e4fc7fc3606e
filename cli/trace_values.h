/* run --trace-values: a file for each value that the program keeps, and an index of them all. */
#ifndef KILN_CLI_TRACE_VALUES_H
#define KILN_CLI_TRACE_VALUES_H

#include "cli/runner.h"
#include "support/tensor_file.h"

/* Neither does anything without the option. The first fails early if the second could not work. */
bool trace_prepare(Invocation *call);
bool trace_save(Invocation *call, const Runner *runner, TensorFormat format);

#endif
