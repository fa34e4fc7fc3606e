/* The public face of a program: its file and its signatures. */
#include <errno.h>
#include <stdlib.h>
#include <time.h>

#include "runtime/api.h"
#include "support/arithmetic.h"
#include "targets/program_chips.h"

kiln_program *api_adopt_program(Program *program, Error *error)
{
    kiln_program *handle = program ? malloc(sizeof *handle) : NULL;
    if (handle) {
        *handle = (kiln_program){program, *program, .is_held = program->constants.bytes != NULL};
        pthread_mutexattr_t kind;
        pthread_mutexattr_init(&kind);
        pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_ERRORCHECK);
        pthread_mutex_init(&handle->lock, &kind);
        pthread_mutexattr_destroy(&kind);
    } else if (program) {
        program_destroy(program);
        error_no_memory(error);
    }
    return handle;
}

/* Its holder may take seconds, so the wait can be cancelled. */
static bool lock(const kiln_program *program, const Monitor *monitor, Error *error)
{
    const struct timespec pause = {0, 1000000};
    kiln_program *shared = (kiln_program *)program;
    for (int status; (status = pthread_mutex_timedlock(&shared->lock, &(struct timespec){0}));) {
        if (status == EDEADLK)
            return error_set(error, ERROR_INPUT,
                             "the program's weights are being worked out, so the callback for that "
                             "cannot save or run it");
        if (!monitor_check(monitor, error))
            return false;
        nanosleep(&pause, NULL);
    }
    return true;
}

static void unlock(const kiln_program *program)
{
    pthread_mutex_unlock(&((kiln_program *)program)->lock);
}

bool api_hold_constants(const kiln_program *program, const Monitor *monitor, Error *error)
{
    if (!program->is_held && lock(program, monitor, error)) {
        fenv_t callers = arithmetic_enter();
        ((kiln_program *)program)->is_held =
            program_hold_constants(program->program, monitor, error);
        arithmetic_leave(&callers);
        unlock(program);
    }
    return !error_failed(error);
}

kiln_error *kiln_program_load(const char *path, kiln_program **program)
{
    if (program)
        *program = NULL;
    if (!path || !program)
        return api_null_argument(__func__);
    Error error = {0};
    *program = api_adopt_program(program_load(path, &error), &error);
    return api_result(&error);
}

kiln_error *kiln_program_save(const kiln_program *program, const char *path, kiln_monitor *monitor)
{
    if (!program || !path)
        return api_null_argument(__func__);
    Error error = {0};
    if (program->is_held) {
        program_save(program->program, path, monitor, &error);
    } else if (lock(program, monitor, &error)) {
        fenv_t callers = arithmetic_enter();
        program_save(program->program, path, monitor, &error);
        arithmetic_leave(&callers);
        unlock(program);
    }
    return api_result(&error);
}

void kiln_program_destroy(kiln_program *program)
{
    if (!program)
        return;
    program_destroy(program->program);
    pthread_mutex_destroy(&program->lock);
    free(program);
}

const char *kiln_program_target_name(const kiln_program *program)
{
    return api_program(program)->target.name;
}

int kiln_program_chip_count(const kiln_program *program)
{
    return (int)max_i64(api_program(program)->chips, 1);
}

const char *kiln_program_note(const kiln_program *program, int index)
{
    const Program *p = api_program(program);
    return index >= 0 && index < p->notes.count ? p->notes.items[index] : NULL;
}

const char *kiln_program_entry_name(const kiln_program *program, int index)
{
    const Program *p = api_program(program);
    return index >= 0 && index < program_named_count(p) ? program_named_entry(p, index)->name
                                                        : NULL;
}

const ProgramEntry *api_find_entry(const kiln_program *program, const char *name)
{
    return program_entry_or_none(api_program(program), name);
}

static const char *describe(const ProgramTensor *ports, int count, int index, kiln_tensor *tensor)
{
    if (index < 0 || index >= count)
        return NULL;
    DType dtype = ports[index].by.real ? ports[index].by.real : ports[index].dtype;
    if (tensor)
        *tensor = api_public_tensor(
            &(Tensor){dtype, program_host_shape(&ports[index], ports[index].shape)});
    return ports[index].name;
}

const char *kiln_program_input(const kiln_program *program, const char *entry, int index,
                               kiln_tensor *tensor)
{
    const ProgramEntry *found = api_find_entry(program, entry);
    return describe(found->inputs.items, found->inputs.count, index, tensor);
}

const char *kiln_program_output(const kiln_program *program, const char *entry, int index,
                                kiln_tensor *tensor)
{
    const ProgramEntry *found = api_find_entry(program, entry);
    return describe(found->outputs.items, found->outputs.count, index, tensor);
}

static int describe_scale(const ProgramTensor *ports, int count, int index, kiln_scale *scale)
{
    if (index < 0 || index >= count || !ports[index].by.real)
        return 0;
    if (scale)
        *scale = (kiln_scale){(kiln_dtype)ports[index].dtype, ports[index].by.scale,
                              ports[index].by.zero};
    return 1;
}

int kiln_program_input_scale(const kiln_program *program, const char *entry, int index,
                             kiln_scale *scale)
{
    const ProgramEntry *found = api_find_entry(program, entry);
    return describe_scale(found->inputs.items, found->inputs.count, index, scale);
}

int kiln_program_output_scale(const kiln_program *program, const char *entry, int index,
                              kiln_scale *scale)
{
    const ProgramEntry *found = api_find_entry(program, entry);
    return describe_scale(found->outputs.items, found->outputs.count, index, scale);
}

int kiln_program_input_count(const kiln_program *program, const char *entry)
{
    return api_find_entry(program, entry)->inputs.count;
}

int kiln_program_output_count(const kiln_program *program, const char *entry)
{
    return api_find_entry(program, entry)->outputs.count;
}
