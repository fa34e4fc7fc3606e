/* Bands: a range of one axis of a value, and what it takes to compute only that. Each op of a
 * decomposed graph says which band of each input it needs; a window needs a halo beyond it. */
#ifndef KILN_PASSES_BAND_H
#define KILN_PASSES_BAND_H

#include "ir/builder.h"

enum { BAND_WHOLE = -1 };

typedef struct {
    int axis; /* or BAND_WHOLE */
    int64_t start, end;
} Band;

/* False if the node cannot be computed in such bands. The band that it gives is never empty. */
bool band_of_input(IrNode *const *nodes, const IrNode *node, Band band, int index, Band *input);

/* Emits a band of a node, given the bands of its inputs. The bands before it have computed up to
 * `done`, so a product does not count that part as useful. */
IrValue band_emit(IrBuilder *b, IrNode *const *nodes, const IrNode *node, Band band, int64_t done,
                  const IrValue *inputs);

#endif
