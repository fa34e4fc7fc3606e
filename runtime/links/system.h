/* The functional engine of a program that runs on several chips: a machine for each. */
#ifndef KILN_RUNTIME_LINKS_SYSTEM_H
#define KILN_RUNTIME_LINKS_SYSTEM_H

#include "runtime/machine.h"

typedef struct System System;

/* As machine_create. All chips compute on `host`, which is borrowed. */
System *system_create(const Program *program, const MachineOptions *options, struct Host *host,
                      Error *error);
void system_destroy(System *system);

/* As machine_run. Where several processes share the chips, all call this with the same inputs, and
 * all get the outputs or the error. */
bool system_run(System *system, const ProgramEntry *entry, const Tensor *inputs, Tensor *outputs,
                Error *error);

/* As machine_get_state and machine_set_state, whose tensors fit. */
bool system_get_state(System *system, int index, Tensor *tensor, Error *error);
bool system_set_state(System *system, const Tensor *tensors, Error *error);

/* The machine_flags of the first chip of each stage; NULL unless the last run succeeded. */
const Text *system_flags(const System *system);

/* Those of this process's chips, from 0; NULL past the last. */
Machine *system_machine(const System *system, int index);

#endif
