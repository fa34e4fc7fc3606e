/* The part of timing that the families share: the launch, and the figures that follow from the
 * counts. docs/timing.md gives the model. */
#include "runtime/timing.h"

#include <inttypes.h>
#include <math.h>

#include "runtime/family.h"
#include "runtime/links/system_timing.h"
#include "runtime/recording.h"

#define MOST_TRIALS 256
#define QUOTE(text) #text
#define NUMERAL(number) QUOTE(number)

#define AS_NAME(id, name) name,
const char *const bound_names[BOUND_COUNT] = {BOUNDS(AS_NAME)};

static const char *const assumptions[ASSUMPTION_COUNT] = {
    [ASSUMES_SCATTERED_INDICES] = "scattered indices",
    [ASSUMES_BOTH_BRANCHES] = "every lane takes both sides of a branch on data",
    [ASSUMES_LOOP_TURNS] = NUMERAL(ASSUMED_LOOP_TURNS) " turns of a loop that ends on data",
    [ASSUMES_FIRST_TILE] = "a fragment placed by data lies at row and column 0",
    [ASSUMES_LONGER_BRANCH] = "the longer side of each branch on data",
    [ASSUMES_FIRST_BRANCH] = "the first side of all but the last " NUMERAL(MOST_TRIALS) " of those",
    [ASSUMES_LIKE_TURNS] = "later turns of a long loop take as long as the last that was routed",
};

static bool assume_length(const Launch *launch, int index, Arena *arena, Timing *timing)
{
    const Length *length = &launch->entry->lengths.items[index];
    Text text = {0};
    text_add(&text, "length ");
    text_quote(&text, length->name);
    text_format(&text, " at its maximum of %" PRId64, launch->lengths[index]);
    const char *assumption = text_keep(&text, arena);
    return assumption && ARRAY_PUSH(arena, &timing->assumptions, assumption);
}

static bool choose_lengths(Launch *launch, const int64_t *given, Arena *arena, Timing *timing,
                           Error *error)
{
    const Lengths *lengths = &launch->entry->lengths;
    for (int i = 0; i < lengths->count; i++)
        launch->lengths[i] = given ? given[i] : LENGTH_UNBOUND;
    bool ok = lengths_complete(lengths, launch->lengths, error);
    for (int i = 0; i < lengths->count && ok; i++) {
        if (lengths->items[i].kind == LENGTH_GIVEN && (!given || given[i] == LENGTH_UNBOUND))
            ok = assume_length(launch, i, arena, timing) || error_no_memory(error);
    }
    timing->lengths = arena_copy(arena, launch->lengths, (size_t)lengths->count, sizeof(int64_t));
    return ok && (timing->lengths || error_no_memory(error));
}

/* The search for the longest way through the branches on data. Each trial times the whole run. */
typedef struct {
    const Launch *launch;
    Timing *timing;
    TimingRequest request;
    Ledger ledger;
    int trials;
    bool is_cut_short;
    Error *error;
} Search;

static bool time_once(Search *s)
{
    const Program *program = s->launch->program;
    Recording *recording = s->request.recording;
    memset(s->timing->kernels, 0, (size_t)(program->kernels.count + 1) * sizeof(TimingCounts));
    s->ledger = ledger_start(program, s->timing->kernels);
    s->ledger.max_launches = s->request.max_launches;
    if ((s->ledger.recording = recording) && !recording_start(recording, program))
        return error_no_memory(s->error);
    s->launch->decisions->assumes = s->ledger.assumes;
    bool halted = program->chips > 1
                      ? system_time(s->launch, &s->ledger, &s->timing->system, s->error)
                      : family_of_target(&program->target)->time(s->launch, &s->ledger, s->error);
    s->timing->total = ledger_close(&s->ledger);
    return halted && (!recording || recording_finish(recording, program, s->timing->kernels) ||
                      error_no_memory(s->error));
}

/* Tries the second side of each branch that was met from the `first` on, and gives the most cycles.
 * Going backwards settles a branch's inner ones before it; those that its second side brings up
 * are settled in turn. */
static int64_t lengthen(Search *s, int first)
{
    Decisions *decisions = s->launch->decisions;
    int64_t longest = s->timing->total.cycles;
    for (int i = decisions->branch_count - 1; i >= first && !error_failed(s->error); i--) {
        if ((s->is_cut_short = s->trials == MOST_TRIALS))
            break;
        int known = decisions->branch_count;
        s->trials++;
        decisions->sides[decisions->branches[i]] = SIDE_SECOND;
        int64_t cycles = time_once(s) ? lengthen(s, known) : 0;
        if (cycles <= longest)
            decisions->sides[decisions->branches[i]] = SIDE_FIRST;
        longest = max_i64(longest, cycles);
    }
    return longest;
}

static bool time_longest(Search *s)
{
    if (time_once(s))
        lengthen(s, 0);
    if (error_failed(s->error) || (s->trials && !time_once(s)))
        return false;
    s->ledger.assumes[ASSUMES_FIRST_BRANCH] = s->is_cut_short;
    return true;
}

bool timing_run(const Program *program, const ProgramEntry *entry, TimingRequest request,
                Arena *arena, Timing *timing, Error *error)
{
    Launch launch = {program, entry, request.limits};
    Decisions decisions = {.replayed = request.flags,
                           .sides = ARENA_NEW(arena, uint8_t, program->code.count),
                           .branches = ARENA_NEW(arena, int, program->code.count)};
    launch.decisions = &decisions;
    *timing = (Timing){.kernels = ARENA_NEW(arena, TimingCounts, program->kernels.count + 1)};
    if (!timing->kernels || !decisions.sides || !decisions.branches)
        return error_no_memory(error);
    if (!choose_lengths(&launch, request.lengths, arena, timing, error))
        return false;
    Search search = {&launch, timing, request, .error = error};
    if (!time_longest(&search))
        return false;
    for (int k = -1; k < program->kernels.count && timing->total.mesh.cores; k++) {
        TimingCounts *counts = k < 0 ? &timing->total : &timing->kernels[k];
        counts->vector_busy_cycles =
            llround(counts->mesh.lane_cycles / (double)target_core_count(&program->target));
        counts->matrix_busy_cycles =
            llround(counts->mesh.matrix_cycles / (double)target_core_count(&program->target));
    }
    timing->seconds = (double)timing->total.cycles / program->target.clock.frequency_hz;
    timing->mfu = timing->total.peak_cycles / (double)max_i64(timing->total.cycles, 1);
    for (int i = 0; i < ASSUMPTION_COUNT; i++)
        if (search.ledger.assumes[i] && !ARRAY_PUSH(arena, &timing->assumptions, assumptions[i]))
            return error_no_memory(error);
    return true;
}

bool timing_simulate(const Program *program, const ProgramEntry *entry, RunLimits limits,
                     Arena *arena, Timing *timing, Error *error)
{
    return timing_run(program, entry, (TimingRequest){limits}, arena, timing, error);
}
