/* The ranges that calibration finds for a graph's float values.
 *
 * A range has a name that another compilation of the same model gives to the same value, whatever
 * its shapes. Attaching ranges to a graph sets each node's `range`, which rewriting carries along.
 */
#ifndef KILN_PASSES_RANGES_H
#define KILN_PASSES_RANGES_H

#include "ir/graph.h"
#include "support/table.h"

/* The largest magnitudes to expect, the root mean squares and the means. */
enum { CHANNEL_PEAKS, CHANNEL_RMS, CHANNEL_MEANS, CHANNEL_LISTS };

typedef struct {
    const char *name;
    float low, high; /* finite, and in order */
    /* For each index of the last axis, if weights are multiplied along it. */
    int64_t channel_count;
    const float *channels[CHANNEL_LISTS];
} ValueRange;

/* Starts zeroed. */
typedef struct {
    Arena arena;
    ARRAY(ValueRange) all;
    Table places;        /* by name */
    const char *source;  /* the file or directory, for messages; NULL if there are no ranges */
    uint32_t operations; /* ranges_fingerprint of the graph that was measured, or 0 if unknown */
    bool are_assumed;    /* made up, which will do for timing */
} Ranges;

/* The name of each value that has a range, and otherwise NULL. Views that keep every element have
 * the range of their input. NULL when memory runs out. */
const char **ranges_name_values(const IrGraph *graph, Arena *arena);
/* Of those names, in any order, and never 0. Where other passes have run, a name may well mean
 * another value, and the set of them differs. */
uint32_t ranges_fingerprint(const char *const *names, int count);

/* The channels that a value's range has, which is none unless weights multiply them. */
typedef struct {
    int64_t count;
    bool meets_matmul;
} RangeChannels;

RangeChannels *ranges_find_channels(const IrGraph *graph, Arena *arena);
/* Whether a view leaves the last axis as it is. */
bool ranges_keeps_channels(const IrGraph *graph, const IrNode *view);

/* Copies the name and the channels. */
bool ranges_add(Ranges *ranges, ValueRange range, Error *error);
bool ranges_attach(const Ranges *ranges, IrGraph *graph, Error *error);
/* For another entry of the model, whose operations may differ. Where a node has more or fewer of
 * one op there, the numbers in their names cannot be trusted, and those values get no range. */
bool ranges_attach_to_other_entry(const Ranges *ranges, IrGraph *graph, Error *error);
/* For attached ranges from a file: fails on those of other operations and on lists of the wrong
 * length, and notes names that match nothing. */
bool ranges_check(const Ranges *ranges, IrGraph *graph, Error *error);
/* Gives each value the range from -1 to 1, or from 0 if it cannot be negative. */
bool ranges_assume(Ranges *ranges, const IrGraph *graph, Error *error);

/* NULL if the node has none. `ranges` may be NULL. */
const ValueRange *ranges_of_node(const Ranges *ranges, const IrNode *node);
/* The same, but NULL too where a view has put another axis last. */
const ValueRange *ranges_of_channels(const Ranges *ranges, const IrGraph *graph, IrValue value);
/* As ranges_of_node, with an error that says how to get one. */
const ValueRange *ranges_require(const Ranges *ranges, const IrNode *node, Error *error);

/* The standard deviation of a channel. */
double range_channel_deviation(const ValueRange *range, int64_t channel);

static inline float range_peak(const ValueRange *range)
{
    return -range->low > range->high ? -range->low : range->high;
}

#endif
