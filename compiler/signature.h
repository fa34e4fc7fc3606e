/* An entry's signature, from the ports of a planned module. */
#ifndef KILN_COMPILER_SIGNATURE_H
#define KILN_COMPILER_SIGNATURE_H

#include "ir/tile.h"
#include "targets/program.h"

/* Adds the entry, and room for its states. Names are borrowed from the graph. */
bool signature_add_entry(Program *program, const IrModule *module, Error *error);

#endif
