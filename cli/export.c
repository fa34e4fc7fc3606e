/* kiln export */
#include "cli/export.h"

#define WITH_RUN_INPUTS                                                            \
    (WITH(INPUT) | WITH(RANDOM_INPUTS) | WITH(SEED) | WITH(ENTRY) | WITH(LENGTH) | \
     WITH(STATE_IN) | WITH(WRITES) | WITH(KERNEL) | WITH(MAX_STEPS) | WITH(MAX_SIZE))

static const struct {
    Option option;
    bool (*write)(Invocation *call, const char *directory);
    OptionSet unused;
} kinds[] = {
    {OPTION_CUDA, export_cuda, WITH_RUN_INPUTS},
    {OPTION_OPENCL, export_opencl, WITH_RUN_INPUTS},
    {OPTION_VECTORS, export_vectors, 0},
};

static bool export(Invocation *call)
{
    int kind = 0, count = 0;
    for (int i = 0; i < COUNT_OF(kinds); i++) {
        count += call->arguments.values[kinds[i].option].count;
        kind = call_option(call, kinds[i].option) ? i : kind;
    }
    if (count != 1)
        return call_bad_usage(call, "export needs one of --cuda DIR, --opencl DIR and --vectors "
                                    "DIR, and takes only one");
    const char *name = option_name(kinds[kind].option);
    const char *unused = call_any_option(call, kinds[kind].unused);
    if (unused)
        return call_bad_usage(call, "--%s is for --vectors; --%s runs nothing", unused, name);
    const char *directory = call_option(call, kinds[kind].option);
    return directory[0] ? kinds[kind].write(call, directory)
                        : call_bad_usage(call, "--%s needs a directory", name);
}

const Command command_export = {
    "export",
    "PROGRAM",
    "Write a program as CUDA or OpenCL source, or as vectors for a testbench.",
    "A model with compile options can stand for PROGRAM. Source needs a program for a SIMT\n"
    "target. Vectors are of one run, on any target, so they need its inputs. No file is replaced\n"
    "unless an export wrote it and it is unchanged.",
    WITH_COMPILING | WITH(CUDA) | WITH(OPENCL) | WITH(VECTORS) | WITH_RUN_INPUTS,
    export};
