/* Matches a caller's tensors, and the state, with an entry's signature, and finds its run-time
 * lengths. */
#ifndef KILN_RUNTIME_SIGNATURE_H
#define KILN_RUNTIME_SIGNATURE_H

#include "targets/program.h"

/* Checks a tensor for each input, and fills in each of the entry's lengths. `held` has the shape of
 * each state, or is NULL if those are new: their lengths are then the least that the inputs allow.
 */
bool signature_bind(const ProgramEntry *entry, const Tensor *inputs, const Shape *held,
                    int64_t *lengths, Error *error);

static inline Shape signature_shape(const ProgramTensor *tensor, const int64_t *lengths)
{
    return lengths_shape(&tensor->shape, tensor->lengths, lengths);
}

/* Whether a state's shape gives the length at `index` its value, and no input's does. */
bool signature_is_held(const ProgramEntry *entry, int index);

#endif
