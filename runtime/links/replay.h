/* Plays the link instructions of all chips in time. docs/links.md gives the model. */
#ifndef KILN_RUNTIME_LINKS_REPLAY_H
#define KILN_RUNTIME_LINKS_REPLAY_H

#include "runtime/link_port.h"
#include "targets/topology.h"

typedef struct {
    LinkOrder order;
    int64_t cycle;
    int64_t memory_cycles; /* for which the chip's kernels have kept DRAM busy so far */
} LinkEvent;

/* What one kind of chip does if it never has to wait. */
typedef struct {
    ARRAY(LinkEvent) events;
    int wait_count;
    TimingCounts total;
    Worksheet worksheet;
} ChipScript;

typedef struct {
    const ChipScript *script;
    /* The replay sets these. */
    int64_t *held_cycles; /* by each wait */
    int64_t end_cycle;
} ChipRun;

double replay_route_joules(const Topology *topology, int from, int to, int64_t bytes);
/* What one end of a transfer takes of its chip's memory. Rows that lie apart take whole bursts. */
int64_t replay_memory_bytes(const Target *target, const LinkOrder *order);
/* For which one end of a transfer keeps its chip's DRAM busy. */
double replay_memory_cycles(const Target *target, const LinkOrder *order);

/* Takes a run for each chip. It adds to `counts` what the messages move and spend. */
bool replay_links(const Program *program, ChipRun *runs, SystemCounts *counts, Arena *arena,
                  Error *error);

#endif
