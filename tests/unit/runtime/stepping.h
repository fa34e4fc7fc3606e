/* Times a systolic program twice, skipping through every loop that it can and stepping through all.
 * The tests of the compiler use it too. */
#ifndef KILN_TESTS_RUNTIME_STEPPING_H
#define KILN_TESTS_RUNTIME_STEPPING_H

#include <math.h>

#include "runtime/recording.h"
#include "runtime/systolic/engines.h"
#include "tests/unit/testing.h"

typedef struct {
    int64_t instructions, skipped;
    bool has_failed;
} Skipped;

/* Gives the counts of each kernel, and then of the code outside them. */
static inline TimingCounts *time_skipping(const Program *program, int64_t max_steps,
                                          int64_t least_gain, Skipped *skipped,
                                          Recording *recording, Arena *arena, Error *error)
{
    TimingCounts *counts = ARENA_NEW(arena, TimingCounts, program->kernels.count + 1);
    Ledger ledger = ledger_start(program, counts);
    ck_assert(!recording || recording_start(recording, program));
    ledger.recording = recording;
    Decisions decisions = {.sides = ARENA_NEW(arena, uint8_t, program->code.count),
                           .branches = ARENA_NEW(arena, int, program->code.count),
                           .assumes = ledger.assumes};
    Launch launch = {program, program->entries.items, {max_steps}, .decisions = &decisions};
    skipped->has_failed =
        !systolic_time_skipping(&launch, &ledger, least_gain, &skipped->skipped, error);
    skipped->instructions = ledger_close(&ledger).instructions;
    return counts;
}

static inline int64_t busy_on_track(const Recording *recording, int track)
{
    const Ring *slices = &tracks_at(&recording->tracks, track)->slices;
    int64_t busy = 0;
    for (int64_t i = 0; i < slices->count; i++)
        busy += RING_AT(slices, Slice, i)->busy;
    return busy;
}

static inline void assert_same_recordings(const Program *program, const Recording *a,
                                          const Recording *b, const char *about)
{
    ck_assert_msg(memcmp((const char *)a->kernels, (const char *)b->kernels,
                         (size_t)(program->kernels.count + 1) * sizeof *a->kernels) == 0,
                  "the kernels' accounts differ for:\n%.3000s", about);
    for (int i = 0; i < program->code.count; i++) {
        InstructionCost first = a->instructions[i], second = b->instructions[i];
        ck_assert_msg(first.runs == second.runs && first.cycles == second.cycles,
                      "instruction %d costs %ld or %ld cycles in:\n%.3000s", i, (long)first.cycles,
                      (long)second.cycles, about);
    }
    for (int t = 0; t < a->tracks.all.count; t++)
        ck_assert_msg(busy_on_track(a, t) == busy_on_track(b, t), "track %d differs for:\n%.3000s",
                      t, about);
}

/* Both must give each kernel the same counts and accounts, or fail alike. `about` is for the
 * message. */
static inline Skipped assert_skipping_changes_nothing(const Program *program, int64_t max_steps,
                                                      const char *about)
{
    Arena arena = {0};
    Error errors[2] = {{0}};
    Skipped none = {0}, some = {0};
    Recording stepped = {.tracks = {64}}, leapt = stepped;
    TimingCounts *a =
        time_skipping(program, max_steps, SYSTOLIC_NEVER_SKIP, &none, &stepped, &arena, &errors[0]);
    TimingCounts *b = time_skipping(program, max_steps, 0, &some, &leapt, &arena, &errors[1]);
    ck_assert_msg(
        !none.skipped && none.has_failed == some.has_failed &&
            (!none.has_failed || strcmp(error_message(&errors[0]), error_message(&errors[1])) == 0),
        "the faults differ for:\n%.3000s", about);
    for (int k = 0; k <= program->kernels.count; k++) {
        /* It is a sum of fractions, which a product rounds differently. */
        bool is_close = fabs(a[k].peak_cycles - b[k].peak_cycles) <= 1e-9 * a[k].peak_cycles;
        b[k].peak_cycles = a[k].peak_cycles;
        ck_assert_msg(is_close &&
                          memcmp((const char *)&a[k], (const char *)&b[k], sizeof a[k]) == 0,
                      "kernel %d differs for:\n%.3000s", k, about);
    }
    if (!none.has_failed)
        assert_same_recordings(program, &stepped, &leapt, about);
    recording_free(&stepped);
    recording_free(&leapt);
    error_clear(&errors[0]);
    error_clear(&errors[1]);
    arena_free(&arena);
    return some;
}

#endif
