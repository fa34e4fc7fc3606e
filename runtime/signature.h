/* Matches a caller's tensors with an entry's inputs, and finds its run-time lengths. A tensor is
 * dense in the shape that those lengths give it. */
#ifndef KILN_RUNTIME_SIGNATURE_H
#define KILN_RUNTIME_SIGNATURE_H

#include "targets/program.h"

/* Checks a tensor for each input, and fills in each of the entry's lengths. */
bool signature_bind(const ProgramEntry *entry, const Tensor *inputs, int64_t *lengths,
                    Error *error);
/* The largest value of a length that every input and output has room for. */
int64_t signature_max_length(const ProgramEntry *entry, int length);
Shape signature_shape(const ProgramTensor *tensor, const int64_t *lengths);

#endif
