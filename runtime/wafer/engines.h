/* The wafer family's engines, as RuntimeFamily describes them. */
#ifndef KILN_RUNTIME_WAFER_ENGINES_H
#define KILN_RUNTIME_WAFER_ENGINES_H

#include "runtime/family.h"

bool wafer_run(const Launch *launch, const Memories *memories, Host *host, Shadow *shadow,
               Error *error);
bool wafer_time(const Launch *launch, Ledger *ledger, Error *error);
void *wafer_prepare(const Program *program, int threads, Error *error);
void wafer_release(void *prepared);

#endif
