/* What stands behind the public handles, for the rest of the API and for the command's tools. */
#ifndef KILN_RUNTIME_API_H
#define KILN_RUNTIME_API_H

#include <kiln/profile.h>
#include <kiln/runtime.h>
#include <pthread.h>

#include "runtime/machine.h"

struct kiln_program {
    Program *program;
    Program first; /* a shallow copy from before its constants were held, which never changes */
    pthread_mutex_t lock; /* is held while its constants may be produced */
    atomic_bool is_held;
};

typedef struct {
    const char *name;
    int64_t value;
} NamedLength;

/* Zeroed, it has the defaults. */
struct kiln_run_options {
    Arena arena;
    MachineOptions machine;
    ARRAY(NamedLength) lengths;
};

struct kiln_machine {
    const Program *program;
    RunLimits limits;
    Machine *machine;
    const ProgramEntry *last_run; /* NULL unless it succeeded */
};

static inline Program *api_program(const kiln_program *program)
{
    return program->program;
}

/* Takes over a program, even when it fails. Gives NULL for NULL. */
kiln_program *api_adopt_program(Program *program, Error *error);
bool api_hold_constants(const kiln_program *program, const Monitor *monitor, Error *error);

/* An entry that does not exist has no inputs and no outputs. */
const ProgramEntry *api_find_entry(const kiln_program *program, const char *name);

/* Takes over a failed error; gives NULL for one that has not failed. */
kiln_error *api_result(Error *error);
/* The other way: moves a result into `error`, and returns whether it was a success. */
bool api_succeeded(kiln_error *result, Error *error);
kiln_error *api_null_argument(const char *function);

static inline kiln_error *api_unless_out_of_memory(bool ok)
{
    return api_result(&(Error){ok ? ERROR_NONE : ERROR_MEMORY});
}

/* Sets the field to a copy of the string, or to NULL for none. A failure leaves it as it was. */
kiln_error *api_keep_string(Arena *arena, const char **field, const char *string);

bool api_check_type(kiln_dtype dtype, Error *error);
kiln_tensor api_public_tensor(const Tensor *tensor);
/* Checks a caller's tensor. */
bool api_private_tensor(const kiln_tensor *given, Tensor *tensor, Error *error);

#endif
