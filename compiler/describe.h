/* Adds to a program what only reports read: its provenance, and each kernel's tile IR and the
 * memory that is held while it runs. */
#ifndef KILN_COMPILER_DESCRIBE_H
#define KILN_COMPILER_DESCRIBE_H

#include "ir/tile.h"
#include "targets/program.h"

/* Of a kernel that only passes tensors between the stages of a pipeline. */
enum { DESCRIBE_NO_SOURCE = -1 };

/* `sources` has the index of the tile kernel behind each of the program's. The program borrows from
 * the module. */
bool describe_program(Program *program, const IrModule *module, const int *sources, Error *error);

#endif
