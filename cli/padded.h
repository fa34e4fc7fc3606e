/* The interpreter works at a model's padded sizes, and takes state for an input and an output.
 * These turn a run's tensors into its own, and back. */
#ifndef KILN_CLI_PADDED_H
#define KILN_CLI_PADDED_H

#include "cli/command.h"

/* For `call->module`, at the lengths of the machine's last run, from a new state. `*outputs` gets
 * room for all that the interpreter gives. */
bool padded_prepare(Invocation *call, Tensor **inputs, Tensor **outputs);
/* Moves the results that a run gives too from `all` to `outputs`, and frees the rest. */
void padded_collect(Invocation *call, Tensor *all, Tensor *outputs);

#endif
