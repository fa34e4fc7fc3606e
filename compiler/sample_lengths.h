/* Samples in their real shapes, for a graph whose inputs have run-time lengths.
 *
 * The graph runs at its padded sizes, and calibration sees all of each value. So the padding of an
 * input repeats the sample, and what is computed there is like what counts. */
#ifndef KILN_COMPILER_SAMPLE_LENGTHS_H
#define KILN_COMPILER_SAMPLE_LENGTHS_H

#include "ir/graph.h"

/* Works out the lengths from a tensor for each input, and checks that those agree with them. A
 * tensor without data is omitted, and has the least shape that the others allow. */
bool sample_lengths_find(const Lengths *lengths, const IrPort *const *ports, const Tensor *tensors,
                         int count, int64_t *values, Error *error);
/* Fills `padded` by repeating `sample` along every axis, or with zeros if that has no data. */
void sample_lengths_fill(const Tensor *padded, const Tensor *sample);

#endif
