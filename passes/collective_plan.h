/* Chooses how a collective is carried out. A group is factored into axes, each a smaller group, and
 * the collective goes through them in turn. So halving and doubling is axes of 2, and a hierarchy
 * is an axis within the node and one between nodes. */
#ifndef KILN_PASSES_COLLECTIVE_PLAN_H
#define KILN_PASSES_COLLECTIVE_PLAN_H

#include "ir/collective.h"
#include "targets/topology.h"

enum { PLAN_MAX_AXES = 14, PLAN_MAX_CHUNKS = 8 };
_Static_assert(1 << PLAN_MAX_AXES >= MAX_CHIPS && PLAN_MAX_AXES + 1 < (int)MAX_RANK,
               "every factor of a group can have an axis, and a dimension of a tensor");

typedef struct {
    ChipGroup group;
    bool is_ring; /* messages go only to neighbours, both ways round; otherwise straight to all */
    /* The dimension that it lies along, or the slowest of those that it spans. */
    TopologyDimension along;
} PlanAxis;

typedef struct {
    Algorithm algorithm;
    int axis_count;
    PlanAxis axes[PLAN_MAX_AXES]; /* the nearest chips first */
    bool
        ends_in_one_shot; /* along an all-reduce's last axis, every chip gets and adds everything */
    int chunks;           /* of the first axis's additions, each beside the next one's messages */
    bool is_fed;          /* each chunk is made beside the messages of the one before, too */
    double seconds;       /* an estimate, to guide choices and never to be reported */
} CollectivePlan;

/* For an op from IR_ALL_REDUCE to IR_ALL_TO_ALL on a tensor of `bytes`, which for an all-gather is
 * its result. A partitioner may call it to weigh its choices. */
CollectivePlan collective_plan(const Topology *topology, IrOp op, ChipGroup group, double bytes,
                               Algorithm wanted);

/* Feeds the plan of an all-reduce if that is quicker than making the whole tensor first.
 * `making_seconds[c]` is what one of c chunks takes, for each power of two; 0 rules it out. */
void collective_plan_feed(CollectivePlan *plan, const Topology *topology, double bytes,
                          const double making_seconds[PLAN_MAX_CHUNKS + 1]);

/* Appends it, as "per-axis 8x4, in 2 chunks". */
void collective_print_plan(Text *text, const CollectivePlan *plan);

#endif
