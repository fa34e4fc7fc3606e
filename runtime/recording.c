#include "runtime/recording.h"

enum { KERNELS_TRACK };

void recording_free(Recording *recording)
{
    tracks_free(&recording->tracks);
    arena_free(&recording->arena);
    *recording = (Recording){.tracks = recording->tracks};
}

bool recording_start(Recording *recording, const Program *program)
{
    recording_free(recording);
    recording->kernels = ARENA_NEW(&recording->arena, KernelAccount, program->kernels.count + 1);
    recording->unexplained = BOUND_SYNC;
    tracks_create(&recording->tracks, "kernels", NULL, 0);
    return recording->kernels != NULL;
}

void recording_visit(Recording *recording, int kernel, int64_t start, int64_t end, int64_t charged)
{
    KernelAccount *account = &recording->kernels[kernel];
    start = min_i64(start, end - charged);
    if (start == end)
        return;
    bool is_first = !account->end;
    if (is_first || start > account->end) {
        account->span_cycles += end - start;
        account->visit_start = start;
    } else {
        account->span_cycles +=
            max_i64(account->visit_start - start, 0) + max_i64(end - account->end, 0);
        account->visit_start = min_i64(account->visit_start, start);
    }
    account->start = is_first ? start : min_i64(account->start, start);
    account->end = max_i64(account->end, end);
    account->span_cycles = min_i64(account->span_cycles, account->end - account->start);
    tracks_add(&recording->tracks, KERNELS_TRACK,
               (Slice){end - charged, end, charged, kernel, SLICE_NO_INSTRUCTION});
}

/* The greatest takes what rounding leaves. */
static void share_out(KernelAccount *account, int64_t cycles, Bound unexplained)
{
    double *weights = account->weights, sum = 0;
    for (int bound = 0; bound < BOUND_COUNT; bound++)
        sum += weights[bound];
    if (sum < (double)cycles) {
        weights[unexplained] += (double)cycles - sum;
        sum = (double)cycles;
    }
    int greatest = 0;
    int64_t left = cycles;
    for (int bound = 0; bound < BOUND_COUNT && sum > 0; bound++) {
        account->bound_cycles[bound] =
            min_i64((int64_t)(weights[bound] * ((double)cycles / sum)), left);
        left -= account->bound_cycles[bound];
        greatest = weights[bound] > weights[greatest] ? bound : greatest;
    }
    account->bound_cycles[greatest] += left;
}

bool recording_finish(Recording *recording, const Program *program, const TimingCounts *counts)
{
    KernelAccount *total = &recording->total;
    for (int k = 0; k <= program->kernels.count; k++) {
        KernelAccount *account = &recording->kernels[k];
        share_out(account, counts[k].cycles, recording->unexplained);
        account->span_cycles = max_i64(account->span_cycles, counts[k].cycles);
        total->span_cycles = total->end += counts[k].cycles;
        for (int bound = 0; bound < BOUND_COUNT; bound++)
            total->weights[bound] =
                (double)(total->bound_cycles[bound] += account->bound_cycles[bound]);
    }
    return !recording->tracks.has_failed;
}
