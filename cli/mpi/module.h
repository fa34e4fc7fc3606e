/* The module that joins the processes of an MPI job. It is loaded only in such a job, so that kiln
 * neither needs MPI nor pays for it otherwise. */
#ifndef KILN_CLI_MPI_MODULE_H
#define KILN_CLI_MPI_MODULE_H

#include "runtime/links/peers.h"

#define MPI_MODULE_FILE "libkiln_mpi.so"
#define MPI_MODULE_SYMBOL "kiln_mpi_module"

typedef struct {
    bool (*join)(Peers *peers);
    void (*leave)(void);
} MpiModule;

extern const MpiModule kiln_mpi_module;

#endif
