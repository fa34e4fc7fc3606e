#include "runtime/tracks.h"

int tracks_create(Tracks *tracks, const char *name, const char *group, int index)
{
    Track *track = tracks->most_slices ? RING_PUSH(&tracks->all, Track) : NULL;
    tracks->has_failed |= tracks->most_slices && !track;
    if (!track)
        return NO_TRACK;
    *track = (Track){name, group, index};
    return (int)tracks->all.count - 1;
}

static bool merge(const Tracks *tracks, Slice *last, Slice next)
{
    bool is_near = next.end - last->start <= tracks->grain &&
                   (tracks->mixes_kernels || last->kernel == next.kernel);
    if (!is_near && next.start >= last->end)
        return false;
    last->end = max_i64(last->end, next.end);
    last->busy = min_i64(last->busy + next.busy, last->end - last->start);
    last->kernel = last->kernel == next.kernel ? next.kernel : SLICE_SEVERAL_KERNELS;
    last->instruction = SLICE_NO_INSTRUCTION;
    return true;
}

static void merge_neighbours(Tracks *tracks, Ring *slices)
{
    int64_t kept = 0;
    for (int64_t i = 0; i < slices->count; i++) {
        Slice slice = *RING_AT(slices, Slice, i);
        if (!kept || !merge(tracks, RING_AT(slices, Slice, kept - 1), slice))
            *RING_AT(slices, Slice, kept++) = slice;
    }
    tracks->slice_count -= slices->count - kept;
    slices->count = kept;
}

/* It leaves room, so that it is seldom needed. */
static void coarsen(Tracks *tracks)
{
    while (tracks->slice_count > tracks->most_slices - tracks->most_slices / 8) {
        if (tracks->grain >= tracks->latest) {
            if (tracks->mixes_kernels)
                return;
            tracks->mixes_kernels = true;
            tracks->grain = 0;
        }
        tracks->grain += 1 + tracks->grain / 2;
        for (int64_t t = 0; t < tracks->all.count; t++)
            merge_neighbours(tracks, &tracks_at(tracks, t)->slices);
    }
}

void tracks_add(Tracks *tracks, int track, Slice slice)
{
    slice.busy = min_i64(slice.busy, slice.end - slice.start);
    if (track == NO_TRACK || track >= tracks->all.count || slice.busy <= 0)
        return;
    Ring *slices = &tracks_at(tracks, track)->slices;
    tracks->latest = max_i64(tracks->latest, slice.end);
    if (slices->count && merge(tracks, RING_AT(slices, Slice, slices->count - 1), slice))
        return;
    Slice *place = RING_PUSH(slices, Slice);
    tracks->has_failed |= !place;
    if (place)
        *place = slice;
    if (place && ++tracks->slice_count > tracks->most_slices)
        coarsen(tracks);
}

void tracks_free(Tracks *tracks)
{
    for (int64_t t = 0; t < tracks->all.count; t++)
        ring_free(&tracks_at(tracks, t)->slices);
    ring_free(&tracks->all);
    *tracks = (Tracks){tracks->most_slices};
}
