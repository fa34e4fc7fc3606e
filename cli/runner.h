/* What `run` and `verify` share: a program on a machine, with its inputs. */
#ifndef KILN_CLI_RUNNER_H
#define KILN_CLI_RUNNER_H

#include "cli/command.h"

typedef struct {
    kiln_tensor *inputs, *outputs;
    int input_count, output_count;
} Runner;

/* Sets `call->program` and `call->machine`. `may_invent` is as for inputs_open_program. */
bool runner_start(Invocation *call, Runner *runner, bool may_invent, bool check);
bool runner_run(Invocation *call, const Runner *runner);

#endif
