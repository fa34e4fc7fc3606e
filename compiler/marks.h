/* The code of the marks between kernels: branches and loops that data steers. The emitter has been
 * started on the mark. */
#ifndef KILN_COMPILER_MARKS_H
#define KILN_COMPILER_MARKS_H

#include "compiler/backend.h"
#include "compiler/emitter.h"

/* The flag as `peek` takes it on a family with DRAM; nothing if the mark has none. */
IsaOperand marks_flag_in_dram(Emitter *e);
/* Returns the register that the flag is read into. */
IsaValue marks_peek(Emitter *e, int opcode, IsaOperand flag);

/* All of a mark's code, for a family that has labels. */
bool marks_emit_branches(Emitter *e, Linking *linking, int peek, IsaOperand flag);

#endif
