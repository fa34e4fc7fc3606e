/* The processes that mpirun has started on one command. */
#ifndef KILN_CLI_JOB_H
#define KILN_CLI_JOB_H

#include "cli/mpi/module.h"
#include "support/error.h"

/* Starts zeroed, and stays so in a process that is alone. */
typedef struct {
    const MpiModule *module;
    Peers peers;
} Job;

bool job_join(Job *job, Error *error);
/* A process that fails does not call this, so that the others are stopped and do not wait. */
void job_leave(const Job *job);

#endif
