/* Reads the tensors named on the command line, and matches them with a model's inputs. */
#ifndef KILN_CLI_INPUTS_H
#define KILN_CLI_INPUTS_H

#include "cli/command.h"
#include "support/tensor_file.h"

/* Appends the tensors of one [NAME=]FILE. */
bool inputs_read_word(Invocation *call, const char *word, NamedTensors *tensors);

/* Gives an untyped tensor the type that the model declares for the input of its name. */
bool inputs_type_constant(Invocation *call, NamedTensor *given);

/* Opens the operand as source_open does, but a model takes its unbound shapes from the -i files.
 * Returns a tensor for each input of the program, or NULL. With `may_invent`, those that were not
 * given are made up: floats from -1 to 1, and integers 0 or 1, which are safe as indices.
 * `*states` gets the tensors of --state-in, if that is given. */
kiln_tensor *inputs_open_program(Invocation *call, bool may_invent, kiln_tensor **states);

#endif
