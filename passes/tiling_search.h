/* The search for a kernel's tile sizes, which every family shares. A family says which sizes suit
 * its units and what a tiling costs.
 *
 * The axes fall into four classes: a contraction's batch, M, N and K, and their like in other
 * kernels. Each class has a ladder of ever larger tiles that fill its innermost axis first, so a
 * tiling is four rungs. */
#ifndef KILN_PASSES_TILING_SEARCH_H
#define KILN_PASSES_TILING_SEARCH_H

#include <math.h>

#include "passes/tiling.h"

typedef struct TileSpace TileSpace;

struct TileSpace {
    const Kernel *kernel;
    const Target *target;
    ContractionMapping mapping;
    int copies; /* how many a buffer should have, or may have, so that transfers overlap */
    /* For each class: the side of the unit that it lies along, and the most elements worth trying.
     * Either may be 0. */
    int64_t granules[ROLE_COUNT], limits[ROLE_COUNT];
    uint32_t first_axes; /* which fill before the others of their class */
    /* Estimated cycles, or infinity if the tiles do not fit. They only rank tilings, and are never
     * reported. It fills in whatever else the family chooses about `tiling`. */
    double (*cost)(const TileSpace *space, const TilePlan *plan, Tiling *tiling);
    int least_copies;  /* 0 unless the depth is fixed, and then the same as `copies` */
    int dealt;         /* as in KernelPin */
    bool keeps_staged; /* a tiling's own are not chosen again */
    /* Unless this is 0, only a lower cost is of interest. For a tiling that cannot have one, the
     * cost function may give this, and leave the tiling's choices unmade. */
    double ceiling;
};

static inline double tiling_ceiling(const TileSpace *space)
{
    return space->ceiling > 0 ? space->ceiling : INFINITY;
}

/* Whether a lower bound shows that a cost is not below `ceiling`, however their sums are rounded.
 */
static inline bool tiling_rules_out(double bound, double ceiling)
{
    return bound * (1 - 1e-9) >= ceiling;
}

/* Whether to try a mapping that the family would, or would not, try by itself. */
static inline bool tiling_tries(const Kernel *kernel, ContractionMapping mapping, bool by_itself)
{
    return kernel->pin.mappings ? kernel->pin.mappings >> mapping & 1 : by_itself;
}

typedef struct {
    Tiling tiling;
    double cost; /* infinity until something fits */
} RankedTiling;

/* Samples the rungs coarsely and then climbs from the best, and replaces `best` with anything
 * better. The loops are the batch, then `outer`, then the class that is left. It keeps to the
 * kernel's pin. */
void tiling_search(const TileSpace *space, ContractionRole outer, RankedTiling *best);

/* The cost of a tiling as it is, with its depth and its dealt loop. */
double tiling_cost(const TileSpace *space, const Tiling *tiling);

/* Visits the tilings that differ from one in a single size, the order, the dealt loop or the depth,
 * and fit. */
typedef void TilingVisitor(void *context, const RankedTiling *tiling);
void tiling_neighbours(const TileSpace *space, const Tiling *centre, TilingVisitor *visit,
                       void *context);

/* Starts from whole tiles and shrinks them until they fit, as a literal translation would. A class
 * without a granule is cut below `least` elements only at the last. */
void tiling_shrink(const TileSpace *space, int64_t least, RankedTiling *best);

/* The error for a kernel of which nothing fits; returns false. */
bool tiling_fail(Error *error);

#endif
