/* The public options of machines and profiles. */
#include <inttypes.h>
#include <stdlib.h>

#include "runtime/api.h"
#include "runtime/opencl/engine.h"

kiln_error *kiln_run_options_create(kiln_run_options **options)
{
    if (!options)
        return api_null_argument(__func__);
    *options = calloc(1, sizeof **options);
    return api_unless_out_of_memory(*options);
}

void kiln_run_options_destroy(kiln_run_options *options)
{
    if (options)
        arena_free(&options->arena);
    free(options);
}

kiln_error *kiln_run_options_set_threads(kiln_run_options *options, int threads)
{
    if (!options)
        return api_null_argument(__func__);
    Error error = {0};
    if (host_check_threads(threads, &error))
        options->machine.threads = threads;
    return api_result(&error);
}

kiln_error *kiln_run_options_set_simd(kiln_run_options *options, const char *level)
{
    if (!options)
        return api_null_argument(__func__);
    Error error = {0};
    return host_check_simd(level, &error)
               ? api_keep_string(&options->arena, &options->machine.simd_cap, level)
               : api_result(&error);
}

kiln_error *kiln_run_options_set_device(kiln_run_options *options, const char *device)
{
    if (!options || !device)
        return api_null_argument(__func__);
    Error error = {0};
    return opencl_parse_device(device, &(bool){0}, &(int){0}, &error)
               ? api_keep_string(&options->arena, &options->machine.device, device)
               : api_result(&error);
}

void kiln_run_options_check(kiln_run_options *options, int checks)
{
    options->machine.check = checks != 0;
}

void kiln_run_options_trap_nan(kiln_run_options *options, int traps)
{
    options->machine.traps = traps != 0;
}

void kiln_run_options_keep_raw(kiln_run_options *options, int keeps)
{
    options->machine.is_raw = keeps != 0;
}

kiln_error *kiln_run_options_set_max_steps(kiln_run_options *options, int64_t steps)
{
    if (!options)
        return api_null_argument(__func__);
    Error error = {0};
    if (steps < 0)
        error_set(&error, ERROR_INPUT, "the limit is %" PRId64 " steps, expected 0 or more", steps);
    else
        options->machine.limits.max_steps = steps;
    return api_result(&error);
}

kiln_error *kiln_run_options_set_length(kiln_run_options *options, const char *name, int64_t value)
{
    if (!options || !name)
        return api_null_argument(__func__);
    for (int i = 0; i < options->lengths.count; i++) {
        if (strcmp(options->lengths.items[i].name, name) == 0) {
            options->lengths.items[i].value = value;
            return NULL;
        }
    }
    NamedLength length = {arena_string(&options->arena, name), value};
    return api_unless_out_of_memory(length.name &&
                                    ARRAY_PUSH(&options->arena, &options->lengths, length));
}

void kiln_run_options_set_monitor(kiln_run_options *options, kiln_monitor *monitor)
{
    options->machine.limits.monitor = monitor;
}
