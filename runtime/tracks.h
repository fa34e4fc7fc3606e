/* When units were busy, in a bounded number of slices. Beyond the bound, neighbours are merged:
 * first within kernels, and then across them. Merging keeps the busy cycles. */
#ifndef KILN_RUNTIME_TRACKS_H
#define KILN_RUNTIME_TRACKS_H

#include "runtime/ring.h"

enum { SLICE_SEVERAL_KERNELS = -1, SLICE_NO_INSTRUCTION = -1, NO_TRACK = -1 };

typedef struct {
    int64_t start, end, busy;
    int kernel;      /* one past the last for the code outside them */
    int instruction; /* if it stands for a single run of one */
} Slice;

typedef struct {
    const char *name;
    const char *group; /* such as "core", which `index` follows; or NULL */
    int index;
    Ring slices; /* ascending, and apart */
} Track;

/* Starts zeroed, but for `most_slices`. If that is 0 it stays empty. */
typedef struct {
    int64_t most_slices;
    Ring all; /* of Track */
    int64_t slice_count, latest;
    int64_t grain; /* neighbours that lie within so many cycles are merged */
    bool mixes_kernels, has_failed;
} Tracks;

static inline Track *tracks_at(const Tracks *tracks, int64_t index)
{
    return RING_AT(&tracks->all, Track, index);
}

/* The names are borrowed. Gives the track's index, or NO_TRACK. */
int tracks_create(Tracks *tracks, const char *name, const char *group, int index);
/* Does nothing for NO_TRACK, or a slice that is not busy. One that starts before the track's last
 * has ended is merged with that. */
void tracks_add(Tracks *tracks, int track, Slice slice);
/* Leaves them as they started. */
void tracks_free(Tracks *tracks);

#endif
