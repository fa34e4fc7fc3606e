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

bool job_join(Job *job, Error *error)
{
    if (!has_company())
        return true;
    char *self = realpath("/proc/self/exe", NULL);
    char *path = self ? file_beside(self, MPI_MODULE_FILE) : NULL;
    void *library = path ? dlopen(path, RTLD_NOW | RTLD_GLOBAL) : NULL;
    free(self);
    free(path);
    job->module = library ? dlsym(library, MPI_MODULE_SYMBOL) : NULL;
    if (!job->module)
        return error_set(error, ERROR_UNSUPPORTED,
                         "this is one of several processes, but " MPI_MODULE_FILE
                         " cannot be loaded from beside kiln; install libopenmpi-dev and build "
                         "again, or leave out mpirun");
    return job->module->join(&job->peers) ||
           error_set(error, ERROR_EXECUTION, "MPI does not start");
}

void job_leave(const Job *job)
{
    if (job->module)
        job->module->leave();
}
