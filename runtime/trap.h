/* Stops a run at the first NaN or infinity in an input, or in the result of a watched instruction.
 *
 * A kernel works tile by tile, so what its later node gives in one tile may come before what an
 * earlier node gives in the next. The kernel is therefore finished, and its earliest instruction
 * blamed. Engines show the trap their instructions from one thread, in a fixed order. */
#ifndef KILN_RUNTIME_TRAP_H
#define KILN_RUNTIME_TRAP_H

#include "targets/program.h"

/* Starts zeroed but for the program. */
typedef struct {
    const Program *program;
    const TrapWatch *culprit; /* NULL until something is caught */
    int instruction;
    double value;
} Trap;

/* For each instruction that computes. Fails once the culprit's kernel is over. Otherwise it gives
 * the instruction's watch, or NULL if there is no need to look at the result. */
bool trap_pass(Trap *trap, int instruction, const TrapWatch **watch, Error *error);
/* These look at one element of such a result, and at all of a nest. */
void trap_look_at(Trap *trap, int instruction, const TrapWatch *watch, Scalar element);
void trap_look(Trap *trap, int instruction, const TrapWatch *watch, Shape shape, View result);

bool trap_check_inputs(const ProgramEntry *entry, const Tensor *inputs, Error *error);
/* After a run, whether or not it failed: what was caught replaces any error that followed from it.
 */
bool trap_finish(const Trap *trap, Error *error);
/* For what no watch has seen, as in a program that has none. */
bool trap_check_outputs(const Trap *trap, const ProgramEntry *entry, const Tensor *outputs,
                        Error *error);

#endif
