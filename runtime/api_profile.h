/* What stands behind a profile, for the command's reports. */
#ifndef KILN_RUNTIME_API_PROFILE_H
#define KILN_RUNTIME_API_PROFILE_H

#include "runtime/api.h"
#include "runtime/recording.h"

struct kiln_profile {
    Program view;    /* of the entry, with the lengths that it was timed at among its dimensions */
    Program program; /* the same as it runs, under the power cap */
    Arena arena;
    Timing timing;
    Recording recording;
};

/* With slices, the recording is detailed. The request's own recording is ignored. */
kiln_profile *api_profile_create(const Program *program, const ProgramEntry *entry,
                                 TimingRequest request, int64_t most_slices, Error *error);
/* Turns lengths by name into those of a TimingRequest. */
bool api_read_lengths(const ProgramEntry *entry, const NamedLength *given, int count,
                      int64_t *values, Error *error);
/* All zero for an index that is out of range. */
const TimingCounts *api_profile_counts(const kiln_profile *profile, int kernel);

/* The energy of one run on all its chips, however many. */
static inline double api_profile_total_joules(const kiln_profile *profile)
{
    const SystemCounts *system = &profile->timing.system;
    return system->kinds ? system->joules : kiln_profile_joules(profile, KILN_WHOLE_ENTRY);
}

#endif
