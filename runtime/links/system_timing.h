/* Times a program that runs on several chips. */
#ifndef KILN_RUNTIME_LINKS_SYSTEM_TIMING_H
#define KILN_RUNTIME_LINKS_SYSTEM_TIMING_H

#include "runtime/family.h"

/* As RuntimeFamily.time. The ledger is charged with the chip that finishes last. */
bool system_time(const Launch *launch, Ledger *ledger, SystemCounts *counts, Error *error);

#endif
