#include "targets/topology.h"

#include <math.h>

static int torus_rank(LinkTopology topology)
{
    return topology == LINKS_TORUS_3D ? 3 : topology == LINKS_TORUS_2D ? 2 : 1;
}

/* The least divisor that is not below the `rank`th root, so that a torus is near to a cube. */
static int first_extent(int count, int rank)
{
    int64_t extent = 1;
    while (count % extent || extent * (rank > 1 ? extent : 1) * (rank > 2 ? extent : 1) < count)
        extent++;
    return (int)extent;
}

static void add_level(Topology *topology, const TargetLinks *links, int stride, int count)
{
    for (int rank = torus_rank(links->topology); count > 1; rank--) {
        int extent = first_extent(count, rank);
        topology->dimensions[topology->rank++] =
            (TopologyDimension){links, stride, extent, topology->ports};
        topology->ports += links->topology == LINKS_FULL ? extent : 2;
        stride *= extent;
        count /= extent;
    }
}

Topology topology_of(const Target *target, int chips)
{
    Topology topology = {target, chips, (int)min_i64(chips, target->node_chips)};
    add_level(&topology, &target->links, 1, topology.node_chips);
    add_level(&topology, &target->network, topology.node_chips,
              (int)ceil_div(chips, topology.node_chips));
    return topology;
}

/* A route may pass through the places that a last, partly filled node has no chips for. */
int64_t topology_link_count(const Topology *topology)
{
    return round_up(topology->chips, topology->node_chips) * topology->ports;
}

bool topology_is_line(const TopologyDimension *dimension)
{
    return dimension->links->topology != LINKS_SWITCH && dimension->links->topology != LINKS_FULL;
}

bool topology_wraps(const TopologyDimension *dimension)
{
    return dimension->extent >= dimension->links->wrap;
}

static int digit(const TopologyDimension *dimension, int chip)
{
    return chip / dimension->stride % dimension->extent;
}

/* The shorter way round. Where both are as long, neighbours go opposite ways. */
static bool goes_up(const TopologyDimension *dimension, int from, int to)
{
    int ahead = (to - from + dimension->extent) % dimension->extent;
    if (!topology_wraps(dimension))
        return to > from;
    return 2 * ahead == dimension->extent ? from % 2 == 0 : 2 * ahead < dimension->extent;
}

const TargetLinks *topology_level(const Topology *topology, int from, int to)
{
    return from / topology->node_chips == to / topology->node_chips ? &topology->target->links
                                                                    : &topology->target->network;
}

TopologyStep topology_step(const Topology *topology, int *at, int to)
{
    /* Every chip has its own port to a switch between nodes. */
    const TargetLinks *level = topology_level(topology, *at, to);
    bool is_direct = level == &topology->target->network && level->topology == LINKS_SWITCH;
    const TopologyDimension *d = topology->dimensions + (is_direct ? topology->rank - 1 : 0);
    while (digit(d, *at) == digit(d, to))
        d++;
    int from = digit(d, *at), next = digit(d, to);
    int64_t port = (int64_t)*at * topology->ports + d->first_port;
    TopologyStep step = {d->links, 1, {port}};
    if (topology_is_line(d)) {
        bool is_up = goes_up(d, from, next);
        next = (from + (is_up ? 1 : d->extent - 1)) % d->extent;
        step.link_numbers[0] += is_up;
    } else if (d->links->topology == LINKS_FULL) {
        step.link_numbers[0] += next;
    }
    *at = is_direct ? to : *at + (next - from) * d->stride;
    if (d->links->topology == LINKS_SWITCH)
        step.link_numbers[step.link_count++] = (int64_t)*at * topology->ports + d->first_port + 1;
    return step;
}

/* The sender takes whichever protocol would be done sooner. A handshake goes on while earlier
 * messages do, so only the start of a long burst is eager. */
MessageCost topology_message(const TargetLinks *links, double bytes, double backlog)
{
    double seconds = bytes / topology_rate(links);
    MessageCost eager = {0, links->eager, seconds / fmin(links->eager, links->pair)};
    MessageCost agreed = {links->handshake_seconds, 1, seconds / links->pair};
    return backlog + eager.alone < fmax(backlog, agreed.handshake) + agreed.alone ? eager : agreed;
}

double topology_memory_rate(const Target *target)
{
    return target->family == FAMILY_WAFER ? target->io.bytes_per_second
                                          : target->dram.bytes_per_second * target->dram.sustained;
}
