/* The functional engine: a simulated machine that runs a program's entries and gives their values.
 */
#ifndef KILN_RUNTIME_MACHINE_H
#define KILN_RUNTIME_MACHINE_H

#include "runtime/journal.h"
#include "runtime/state.h"
#include "runtime/steps.h"

typedef struct {
    int threads;          /* 0: one for each processor */
    const char *simd_cap; /* as host_create takes it */
    bool check;           /* fail on a race or a read of unwritten memory; verify the constants */
    RunLimits limits;     /* of each run */
    bool traps;           /* fail on the first NaN or infinity */
    bool is_raw;          /* outputs that have scales stay integers */
    const struct Peers *peers; /* the processes that share the program's chips, or NULL */
    const char *device;        /* "host", "opencl" or "opencl:N"; NULL for the first */
    /* Only for one chip of a system, which lends it these. */
    struct LinkPort *port;
    struct Host *host;
} MachineOptions;

/* Memories and threads, kept from run to run. One caller at a time. */
typedef struct Machine Machine;

/* Borrows a validated program whose constants are held. */
Machine *machine_create(const Program *program, const MachineOptions *options, Error *error);
void machine_destroy(Machine *machine);
const char *machine_simd_name(const Machine *machine);
/* NULL for the host. */
const char *machine_device_name(const Machine *machine);
int machine_thread_count(const Machine *machine);

/* Takes a tensor for each input of the entry, in order; a wrong type or shape is an error that
 * names the input. Fills in a tensor for each output, whose data lies in the machine's memory
 * until the next run. An input that has a scale may be given as reals or as integers. */
bool machine_run(Machine *machine, const ProgramEntry *entry, const Tensor *inputs, Tensor *outputs,
                 Error *error);
/* Later runs report to `journal`, unless that is NULL. The machine checks, and has one chip. */
void machine_set_journal(Machine *machine, Journal *journal);
/* A byte for each flag that the last run read with `peek`, for timing to follow. A pipeline has
 * such a text for each stage, by rank. */
const Text *machine_flags(const Machine *machine);
/* The value of each of its lengths. */
const int64_t *machine_lengths(const Machine *machine);
/* Each chip has its own. This counts those of this process from 0, and is NULL past the last. */
State *machine_state(Machine *machine, int index);
/* These two are of whole tensors, numbered as by program_find_state. The data lasts until the next
 * call. Where several processes share the chips, all make the same calls. */
bool machine_get_state(Machine *machine, int index, Tensor *tensor, Error *error);
/* Takes a tensor for each, or if one does not fit changes none. */
bool machine_set_state(Machine *machine, const Tensor *tensors, Error *error);

#endif
