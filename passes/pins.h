/* Pins: tilings that the user fixes, in whole or in part, and the text that stands for a tiling.
 *
 *     m=4x56,n=64,k=3x3x64,order=mn,unit=matrix,depth=2
 *
 * A class of axes has a size for each of them, outermost first, or one number of elements. */
#ifndef KILN_PASSES_PINS_H
#define KILN_PASSES_PINS_H

#include "passes/tiling.h"

struct TilePin {
    const char *node;
    Shape sizes[ROLE_COUNT]; /* of rank 0 where the class is free */
    KernelPin rest;          /* all but the sizes */
};

/* Leaves `pin->node` as it is. */
bool pin_parse(TilePin *pin, const char *text, Error *error);

/* For each of the context's pins, the best claim that a kernel has to it. NULL on failure. */
const int *pins_find_claims(const IrGraph *graph, const PassContext *context, Arena *arena,
                            Error *error);
/* Applies the pin to which a kernel has the best claim, as all bands of a chain have. */
bool pins_apply(Kernel *kernel, const IrGraph *graph, const int *claims, const PassContext *context,
                Error *error);

/* The first class for which the pin has more or fewer sizes than the kernel takes, or ROLE_COUNT.
 */
ContractionRole pin_unsuited_class(const TilePin *pin, const Kernel *kernel);
/* Sets `kernel->pin`. Fails if the sizes do not suit the kernel's axes. */
bool pin_apply(const TilePin *pin, Kernel *kernel, const Target *target, Error *error);
/* Makes a pin ask for less memory, or else for less altogether. False once it asks for nothing. */
bool pin_relax(KernelPin *pin);

/* The classes alone, with a size for each axis. */
void pin_print_sizes(Text *text, const Kernel *kernel, const int64_t *sizes);
void pin_print_tiling(Text *text, const Kernel *kernel, const Tiling *tiling);

#endif
