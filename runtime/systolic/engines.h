/* The systolic family's members of RuntimeFamily. */
#ifndef KILN_RUNTIME_SYSTOLIC_ENGINES_H
#define KILN_RUNTIME_SYSTOLIC_ENGINES_H

#include "runtime/family.h"

bool systolic_run(const Launch *launch, const Memories *memories, Host *host, Shadow *shadow,
                  Error *error);
bool systolic_time(const Launch *launch, Ledger *ledger, Error *error);

#endif
