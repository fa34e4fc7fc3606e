/* What `run` and `verify` share: a program on a machine, with its inputs. */
#ifndef KILN_CLI_RUNNER_H
#define KILN_CLI_RUNNER_H

#include "cli/command.h"
#include "ir/interpreter.h"

typedef struct {
    kiln_tensor *inputs, *outputs;
    kiln_tensor *states; /* of --state-in, or NULL */
    const char *entry;
    int input_count, output_count;
    int own_count; /* of the outputs: the model's, which stand before any values that are kept */
    int64_t threads;
    RunLimits limits;
} Runner;

/* Reads --device, and changes nothing if that is not given. */
bool runner_read_device(Invocation *call, bool *is_opencl, int *number);

/* Sets `call->program` and `call->machine`. `may_invent` is as for inputs_open_program. */
bool runner_start(Invocation *call, Runner *runner, bool may_invent, bool check);
/* Replaces both with `program`, which it takes over, and an unchecked machine for the same inputs.
 */
bool runner_switch(Invocation *call, Runner *runner, kiln_program *program);
bool runner_run(Invocation *call, const Runner *runner);
/* Runs the interpreter on `call->module` and the same inputs, to judge a program that was compiled
 * with `options`. Of `observing`, only the observer is read. The caller frees the outputs' data. */
bool runner_interpret(Invocation *call, const Runner *runner, const CompileOptions *options,
                      IrHooks observing, Tensor *outputs);

#endif
