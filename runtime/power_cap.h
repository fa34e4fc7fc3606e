/* Times a run at the highest clock at which its mean power keeps within the target's cap. */
#ifndef KILN_RUNTIME_POWER_CAP_H
#define KILN_RUNTIME_POWER_CAP_H

#include "runtime/timing.h"

/* `running` becomes the program with its target as it then runs: with that clock, and with the
 * bandwidths and energies that follow it. It borrows all else from `program`. `mfu` is still of the
 * described peak. */
bool power_cap_simulate(const Program *program, const ProgramEntry *entry, TimingRequest request,
                        Arena *arena, Program *running, Timing *timing, Error *error);

#endif
