/* The kinds of `kiln export`. Each opens the operand and fills the folder. */
#ifndef KILN_CLI_EXPORT_H
#define KILN_CLI_EXPORT_H

#include "cli/export_folder.h"

bool export_cuda(Invocation *call, const char *directory);
bool export_opencl(Invocation *call, const char *directory);
bool export_vectors(Invocation *call, const char *directory);

#endif
