/* The links of the logical mesh, and the load that one instruction's messages put on each. */
#ifndef KILN_RUNTIME_WAFER_TIMING_LINKS_H
#define KILN_RUNTIME_WAFER_TIMING_LINKS_H

#include "targets/wafer_isa.h"
#include "targets/wafer_mesh.h"

/* Links with consecutive numbers. */
typedef struct {
    int first, count;
} LinkRun;

typedef struct {
    int run_count, link_count;
    const LinkRun *runs;
    const int64_t *cycles; /* for which each of those is held */
    int64_t most_cycles;
    int64_t total_cycles; /* of all but the ports */
} LinkLoads;

/* Adds up loads. It starts zeroed. */
typedef struct {
    const Mesh *mesh;
    bool has_exchange; /* and so no links but each core's inlet from it */
    Arena arena;
    int line_length, link_count;
    int64_t *changes;       /* in load from each link to the next along its line */
    LinkRun *touched;       /* by line */
    int *lines, line_count; /* those that are touched */
    LinkRun *runs;          /* room to gather them */
    int64_t *cycles;
} LinkCounter;

/* One without memory, which serves only links_ends. */
LinkCounter links_numbering(const Mesh *mesh, bool has_exchange);
bool links_start(LinkCounter *counter, const Mesh *mesh, bool has_exchange);
void links_free(LinkCounter *counter);

/* Holds the links between two places of one row or column, and returns the hops. A place may be one
 * step outside the mesh, where the host is. */
int64_t links_hold_line(LinkCounter *counter, const Target *target, CorePlace from, CorePlace to,
                        int64_t cycles);
/* Holds the port by which a core's words enter the fabric. */
void links_hold_port(LinkCounter *counter, CorePlace core, int64_t cycles);
/* Holds the link by which words reach a core from an exchange. */
void links_hold_inlet(LinkCounter *counter, CorePlace core, int64_t cycles);

/* Gives the loads so far, which last until the next call, and starts afresh. */
LinkLoads links_gather(LinkCounter *counter);
bool links_equal(const LinkLoads *a, const LinkLoads *b);
/* Copies the loads' arrays into an arena. */
bool links_keep(LinkLoads *loads, Arena *arena);

/* The two ends of a link; false for a grid's port. At an exchange, both ends of a port or an inlet
 * are its core. */
bool links_ends(const LinkCounter *counter, int link, CorePlace *from, CorePlace *to);

#endif
