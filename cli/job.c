#include "cli/job.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "support/file.h"

/* As Open MPI's launcher tells it, or MPICH's. */
static bool has_company(void)
{
    const char *count = getenv("OMPI_COMM_WORLD_SIZE");
    count = count ? count : getenv("PMI_SIZE");
    return count && strcmp(count, "1") != 0;
}

/* It lies beside the command in a build, and among the libraries once it is installed. */
static void *open_module(void)
{
    static const char *const places[] = {MPI_MODULE_FILE,
                                         KILN_MODULES_FROM_COMMAND "/" MPI_MODULE_FILE};
    char *self = realpath("/proc/self/exe", NULL);
    void *library = NULL;
    for (int i = 0; i < COUNT_OF(places) && self && !library; i++) {
        char *path = file_beside(self, places[i]);
        library = path ? dlopen(path, RTLD_NOW | RTLD_GLOBAL) : NULL;
        free(path);
    }
    free(self);
    return library;
}

bool job_join(Job *job, Error *error)
{
    if (!has_company())
        return true;
    void *library = open_module();
    job->module = library ? dlsym(library, MPI_MODULE_SYMBOL) : NULL;
    if (!job->module)
        return error_set(error, ERROR_UNSUPPORTED,
                         "this is one of several processes, but " MPI_MODULE_FILE
                         " cannot be loaded; install the package kiln-mpi, build with "
                         "libopenmpi-dev, or leave out mpirun");
    return job->module->join(&job->peers) ||
           error_set(error, ERROR_EXECUTION, "MPI does not start");
}

void job_leave(const Job *job)
{
    if (job->module)
        job->module->leave();
}
