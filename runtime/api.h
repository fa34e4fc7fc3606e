/* What stands behind the public handles, for the rest of the API and for the command's tools. */
#ifndef KILN_RUNTIME_API_H
#define KILN_RUNTIME_API_H

#include <kiln/kiln.h>

#include "runtime/machine.h"

struct kiln_machine {
    const Program *program;
    Machine *machine;
    const ProgramEntry *last_run; /* NULL unless it succeeded */
};

/* A kiln_program is a Program under another name. */
static inline Program *api_program(const kiln_program *program)
{
    return (Program *)program;
}

/* An entry that does not exist has no inputs and no outputs. */
const ProgramEntry *api_find_entry(const kiln_program *program, const char *name);

/* Takes over a failed error; gives NULL for one that has not failed. */
kiln_error *api_result(Error *error);
/* The other way: moves a result into `error`, and returns whether it was a success. */
bool api_succeeded(kiln_error *result, Error *error);
kiln_error *api_null_argument(const char *function);

/* kiln_machine_create, on a device as MachineOptions names it, and for one of the processes that
 * share a program's chips unless `peers` is NULL. */
kiln_error *api_machine_create(kiln_program *program, int threads, unsigned flags,
                               const char *device, const struct Peers *peers,
                               kiln_machine **machine);

kiln_tensor api_public_tensor(const Tensor *tensor);
/* Checks a caller's tensor. */
bool api_private_tensor(const kiln_tensor *given, Tensor *tensor, Error *error);

#endif
