/* Finds the weights that a core will load next, so that the host can fetch them during a product,
 * as the simulated DMA unit does. */
#ifndef KILN_RUNTIME_SYSTOLIC_LOOKAHEAD_H
#define KILN_RUNTIME_SYSTOLIC_LOOKAHEAD_H

#include "runtime/systolic/sequencer.h"

/* Without rows if none come soon, or `product` is too small to hide them. */
HostRows lookahead_weights(const Sequencer *sequencer, const Command *product,
                           const uint8_t *constants);

#endif
