/* How the chips of a system are joined, and what a message between two of them costs.
 *
 * A chip's index is a number in mixed radix, with a digit for each dimension: first those within a
 * node, and then those of the network between nodes. docs/links.md gives the model. */
#ifndef KILN_TARGETS_TOPOLOGY_H
#define KILN_TARGETS_TOPOLOGY_H

#include "support/chip_group.h"
#include "targets/target.h"

enum { TOPOLOGY_MAX_DIMENSIONS = 6 };

typedef struct {
    const TargetLinks *links;
    int stride, extent;
    int first_port; /* among those of a chip */
} TopologyDimension;

typedef struct {
    const Target *target;
    int chips, node_chips;
    int rank;
    TopologyDimension dimensions[TOPOLOGY_MAX_DIMENSIONS]; /* none has an extent of 1 */
    int ports;                                             /* of each chip */
} Topology;

Topology topology_of(const Target *target, int chips);

/* Every link has a number below this for each direction. */
int64_t topology_link_count(const Topology *topology);

/* Whether a dimension is a line or a ring, along which a message goes from neighbour to
 * neighbour. */
bool topology_is_line(const TopologyDimension *dimension);
bool topology_wraps(const TopologyDimension *dimension);

/* The two halves of a hop through a switch are one step. */
typedef struct {
    const TargetLinks *links;
    int link_count;
    int64_t link_numbers[2];
} TopologyStep;

/* Takes `*at` a step towards `to`, which is another chip, a dimension at a time. */
TopologyStep topology_step(const Topology *topology, int *at, int to);

/* The links whose protocol a message between two chips follows. */
const TargetLinks *topology_level(const Topology *topology, int from, int to);

/* In seconds. */
typedef struct {
    double handshake; /* before its first byte leaves */
    double share;     /* of each link's sustained rate that it reaches */
    double alone;     /* from its first byte leaving to its last, if nothing is in its way */
} MessageCost;

/* `backlog` is how long its first link is still taken by others. */
MessageCost topology_message(const TargetLinks *links, double bytes, double backlog);

static inline double topology_rate(const TargetLinks *links)
{
    return links->bytes_per_second * links->sustained;
}

/* Of the memory that messages are read from and written to, in bytes a second. */
double topology_memory_rate(const Target *target);

#endif
