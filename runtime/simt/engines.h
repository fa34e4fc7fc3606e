/* The SIMT family's members of RuntimeFamily. */
#ifndef KILN_RUNTIME_SIMT_ENGINES_H
#define KILN_RUNTIME_SIMT_ENGINES_H

#include "runtime/simt/block.h"

void *simt_prepare(const Program *program, int threads, Error *error);
void simt_release(void *prepared);
bool simt_run(const Launch *launch, const Memories *memories, Host *host, Shadow *shadow,
              Error *error);
bool simt_time(const Launch *launch, Ledger *ledger, Error *error);

/* What simt_run does when it has a shadow. */
bool simt_run_checked(const SimtCode *code, const Launch *launch, const Memories *memories,
                      Host *host, Shadow *shadow, Error *error);

#endif
