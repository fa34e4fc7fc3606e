/* Chooses the tiling of each kernel of a graph in turn. Kernels of one form are searched once. */
#ifndef KILN_PASSES_TILE_CHOICE_H
#define KILN_PASSES_TILE_CHOICE_H

#include "passes/finalists.h"
#include "support/table.h"

typedef struct {
    KernelTiling tiling;
    ExplainedKernel explained; /* its axes and tiles, if there is an explanation */
    double cycles;             /* estimated, of all kernels of its form */
    double cost;               /* the cost model's best, or 0 until it is asked for */
    bool is_made;
    bool is_taken; /* by a batch */
} TileChoice;

/* Starts zeroed but for its arena. */
typedef struct {
    Arena *arena;
    Table forms; /* from a kernel's key to its choice */
    ARRAY(TileChoice) choices;
    double weight, allowance; /* of all forms; each weighs the square root of its cycles */
    Text key;
    Finalists *finalists;
    const TileChoice *surveyed; /* the next kernel's, if the family chooses them all at once */
} TileChooser;

/* Kernels that are announced before any is chosen share the trials by their estimated cycles. */
bool tile_expect(TileChooser *chooser, const Kernel *kernel, double cycles, Error *error);
/* The cost of the best tiling by the cost model alone. Infinite if none fits, or on failure. */
double tile_least_cost(TileChooser *chooser, const Kernel *kernel, const PassContext *context,
                       Error *error);
/* That of the kernel's form, which is new if it is the first. NULL on failure. */
TileChoice *tile_find_choice(TileChooser *chooser, const Kernel *kernel, Error *error);
/* Makes a choice, in room of the caller's. */
bool tile_search(const TileChooser *chooser, Finalists *finalists, const Contest *contest,
                 TileChoice *choice, Error *error);
/* The choice lasts until the next call. NULL on failure. */
const TileChoice *tile_choose(TileChooser *chooser, const Contest *contest, Error *error);
void tile_chooser_free(TileChooser *chooser);

#endif
