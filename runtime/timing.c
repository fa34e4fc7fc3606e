/* The part of timing that the families share: the launch, and the figures that follow from the
 * counts. docs/timing.md gives the model. */
#include "runtime/timing.h"

#include <inttypes.h>
#include <math.h>

#include "runtime/family.h"
#include "runtime/signature.h"

#define QUOTE(text) #text
#define NUMERAL(number) QUOTE(number)

static const char *const assumptions[ASSUMPTION_COUNT] = {
    [ASSUMES_SCATTERED_INDICES] = "scattered indices",
    [ASSUMES_BOTH_BRANCHES] = "every lane takes both sides of a branch on data",
    [ASSUMES_LOOP_TURNS] = NUMERAL(ASSUMED_LOOP_TURNS) " turns of a loop that ends on data",
    [ASSUMES_FIRST_TILE] = "a fragment placed by data lies at row and column 0",
};

static bool assume_length(const Launch *launch, int length, Arena *arena, Timing *timing)
{
    Text text = {0};
    text_add(&text, "length ");
    text_quote(&text, launch->entry->lengths.items[length]);
    text_format(&text, " at its maximum of %" PRId64, launch->lengths[length]);
    const char *assumption = text.failed ? NULL : arena_string(arena, text_string(&text));
    text_free(&text);
    return assumption && ARRAY_PUSH(arena, &timing->assumptions, assumption);
}

bool timing_simulate(const Program *program, const ProgramEntry *entry, int64_t max_steps,
                     Arena *arena, Timing *timing, Error *error)
{
    *timing = (Timing){.kernels = ARENA_NEW(arena, TimingCounts, program->kernels.count + 1)};
    if (!timing->kernels)
        return error_no_memory(error);
    Launch launch = {program, entry, max_steps};
    for (int i = 0; i < entry->lengths.count; i++) {
        launch.lengths[i] = signature_max_length(entry, i);
        if (!assume_length(&launch, i, arena, timing))
            return error_no_memory(error);
    }
    Ledger ledger = ledger_start(program, timing->kernels);
    bool halted = family_of_target(&program->target)->time(&launch, &ledger, error);
    timing->total = ledger_close(&ledger);
    if (!halted)
        return false;
    for (int k = -1; k < program->kernels.count && timing->total.mesh.cores; k++) {
        TimingCounts *counts = k < 0 ? &timing->total : &timing->kernels[k];
        counts->vector_busy_cycles =
            llround(counts->mesh.lane_cycles / (double)target_core_count(&program->target));
    }
    timing->seconds = (double)timing->total.cycles / program->target.clock.frequency_hz;
    timing->mfu = timing->total.peak_cycles / (double)max_i64(timing->total.cycles, 1);
    for (int i = 0; i < ASSUMPTION_COUNT; i++)
        if (ledger.assumes[i] && !ARRAY_PUSH(arena, &timing->assumptions, assumptions[i]))
            return error_no_memory(error);
    return true;
}
