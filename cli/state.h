/* What a command line says of a run's entry, lengths and state. */
#ifndef KILN_CLI_STATE_H
#define KILN_CLI_STATE_H

#include "cli/command.h"
#include "support/tensor_file.h"

typedef ARRAY(NamedLength) GivenLengths;

/* Of `call->program`: that of --entry, or the first. NULL on failure. */
const ProgramEntry *state_entry(Invocation *call);
/* Those of --length. */
bool state_read_lengths(Invocation *call, GivenLengths *lengths);

/* A tensor for each state, from --state-in. Leaves NULL if that is not given. */
bool state_read(Invocation *call, kiln_tensor **tensors);
/* Gives those to `call->machine`, or for NULL makes its state new. */
bool state_restore(Invocation *call, const kiln_tensor *tensors);
/* Fails early on a --state-out that could not be written. */
bool state_check_output(Invocation *call);
/* Reads the machine's state if --state-out is given. Every process takes part. */
bool state_collect(Invocation *call, NamedTensors *all);
bool state_write(Invocation *call, const NamedTensors *all);

#endif
