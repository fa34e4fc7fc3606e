/* Times a run: merges the cores' events in order of time, so that they compete for DRAM as they
 * would on the chip, and lets the cores go on together from each barrier. */
#include <math.h>
#include <stdlib.h>

#include "runtime/systolic/engines.h"
#include "runtime/systolic/skipper.h"
#include "targets/cost.h"

/* A shorter loop is stepped sooner than it is proven, and more cores would take too much memory. */
enum { LEAST_GAIN = 600, MOST_SKIPPING_CORES = 1024 };

typedef struct {
    const Launch *launch;
    Ledger *ledger;
    int count;
    Timeline *cores;
    Ledger *ledgers; /* the cores' own, which one that is alone does not use */
    /* A tournament for the next event: place `count + c` has core c, each place before those has
     * the winner of its two children, and place 1 has the winner of all. */
    int *winners;
    Shared shared;
    Skipper skipper;
    Observer observer;
} Chip;

/* The core with the lower index wins a tie. */
static void play(Chip *chip, int place)
{
    int a = chip->winners[2 * place], b = chip->winners[2 * place + 1];
    int64_t time_a = chip->cores[a].next.time, time_b = chip->cores[b].next.time;
    chip->winners[place] = time_a < time_b || (time_a == time_b && a < b) ? a : b;
}

/* Runs until every core has stopped. */
static bool run_cores(Chip *chip, Error *error)
{
    for (int core = 0; core < chip->count; core++)
        if (!timeline_resume(&chip->cores[core], error))
            return false;
    for (int place = chip->count - 1; place > 0; place--)
        play(chip, place);
    for (int core; chip->cores[core = chip->winners[1]].next.time != NEVER;) {
        if (!timeline_advance(&chip->cores[core], error))
            return false;
        for (int place = (chip->count + core) / 2; place > 0; place /= 2)
            play(chip, place);
    }
    return true;
}

/* Core 0's sequencer waits for a transfer of its own, which takes `*time` on. */
static bool peek(Chip *chip, int64_t *time, Error *error)
{
    Sequencer *first = &chip->cores[0].sequencer;
    Peek site = {first->program, first->next - 1, first->registers};
    if (!decisions_read_dram(chip->launch->decisions, &site, NULL, NULL, error))
        return false;
    for (int core = 1; core < chip->count; core++)
        sequencer_copy_flag(first, &chip->cores[core].sequencer);
    Work work = work_of_peek(&first->program->target);
    timeline_count_work(chip->cores[0].ticket.counts, &work);
    if (chip->cores->observer)
        observer_note_peek(&chip->observer, &work, *time + 1);
    *time += 1 + work.latency;
    return true;
}

/* Every core is held for as long as core 0's link instruction holds that. */
static bool use_link(Chip *chip, int64_t *time, Error *error)
{
    Sequencer *first = &chip->cores[0].sequencer;
    LinkCall call = {first->next - 1, first->registers, *time, chip->cores[0].ticket.counts};
    if (!links_call(chip->launch->port, first->program, &call, error))
        return false;
    for (int core = 0; core < chip->count && chip->cores->observer; core++)
        observer_pass_time(chip->cores[core].observer, &chip->cores[core], *time, BOUND_SYNC);
    *time += call.held_cycles;
    return true;
}

static bool meet(Chip *chip, Error *error)
{
    Step step = chip->cores[0].step;
    int64_t time = 0;
    skipper_leave_all(&chip->skipper);
    for (int core = 0; core < chip->count; core++) {
        if (!sequencer_meet(&chip->cores[0].sequencer, &chip->cores[core].sequencer, error))
            return false;
        time = max_i64(time, chip->cores[core].issue_at);
    }
    for (int core = 0; core < chip->count && chip->cores->observer; core++) {
        Timeline *early = &chip->cores[core];
        observer_pass_time(early->observer, early, early->issue_at, BOUND_ISSUE);
        observer_pass_time(early->observer, early, time, BOUND_IMBALANCE);
    }
    if (chip->count > 1 && step != STEP_HALT)
        time += chip->launch->program->target.cores.barrier_cycles;
    if ((step == STEP_PEEK && !peek(chip, &time, error)) ||
        (step == STEP_LINK && !use_link(chip, &time, error)))
        return false;
    Bound reason = step == STEP_PEEK   ? BOUND_LATENCY
                   : step == STEP_LINK ? BOUND_INTERCONNECT
                                       : BOUND_SYNC;
    for (Timeline *core = chip->cores; core < chip->cores + chip->count; core++) {
        if (core->observer)
            observer_pass_time(core->observer, core, time, reason);
        ledger_finish(core->ledger, core->ticket, core->issue_at = time);
    }
    return chip->count == 1 || ledger_merge(chip->ledger, chip->ledgers, chip->count) ||
           error_no_memory(error);
}

static void average_busy_cycles(const Chip *chip)
{
    for (int k = 0; k <= chip->launch->program->kernels.count; k++) {
        TimingCounts *counts = &chip->ledger->counts[k];
        counts->matrix_busy_cycles = (counts->matrix_busy_cycles + chip->count / 2) / chip->count;
        counts->vector_busy_cycles = (counts->vector_busy_cycles + chip->count / 2) / chip->count;
    }
}

static void start_clocks(Timeline *timeline, const Target *target)
{
    timeline->issue_at = (int64_t)ceil(cost_cycles_in(target, target->cores.launch_seconds));
    int64_t warmup = (int64_t)ceil(cost_cycles_in(target, target->cores.warmup_seconds));
    for (SystolicUnit unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++)
        if (unit != SYSTOLIC_LOAD_UNIT)
            timeline->units[unit].free_at = timeline->issue_at + warmup;
}

static bool run_chip(Chip *chip, Error *error)
{
    for (int core = 0; core < chip->count; core++) {
        Timeline *timeline = &chip->cores[core];
        sequencer_start(&timeline->sequencer, chip->launch, core);
        chip->ledgers[core] = ledger_start_core(chip->ledger);
        timeline->ledger = chip->count > 1 ? &chip->ledgers[core] : chip->ledger;
        start_clocks(timeline, &chip->launch->program->target);
        timeline->shared = &chip->shared;
        timeline->observer = chip->ledger->recording ? &chip->observer : NULL;
        chip->winners[chip->count + core] = core;
    }
    if (chip->skipper.least_gain != SYSTOLIC_NEVER_SKIP && chip->count <= MOST_SKIPPING_CORES)
        chip->cores->skipper = &chip->skipper;
    bool ok = !chip->ledger->recording ||
              observer_start(&chip->observer, chip->ledger, chip->cores, chip->count) ||
              error_no_memory(error);
    while (ok && chip->cores[0].step != STEP_HALT)
        ok = run_cores(chip, error) && meet(chip, error);
    chip->ledger->assumes[ASSUMES_SCATTERED_INDICES] |= chip->shared.scatters;
    average_busy_cycles(chip);
    if (ok && chip->ledger->recording)
        observer_finish(&chip->observer);
    for (int core = 0; core < chip->count; core++) {
        timeline_free(&chip->cores[core]);
        ring_free(&chip->ledgers[core].visits);
    }
    return ok;
}

bool systolic_time_skipping(const Launch *launch, Ledger *ledger, int64_t least_gain,
                            int64_t *skipped, Error *error)
{
    Chip chip = {launch, ledger, program_entry_cores(launch->entry)};
    chip.cores = calloc((size_t)chip.count, sizeof *chip.cores);
    chip.ledgers = calloc((size_t)chip.count, sizeof *chip.ledgers);
    chip.winners = calloc(2 * (size_t)chip.count, sizeof *chip.winners);
    chip.skipper = (Skipper){chip.cores, chip.count, least_gain};
    bool ok = chip.cores && chip.ledgers && chip.winners ? run_chip(&chip, error)
                                                         : error_no_memory(error);
    *skipped += chip.skipper.skipped;
    skipper_free(&chip.skipper);
    free(chip.cores);
    free(chip.ledgers);
    free(chip.winners);
    return ok;
}

bool systolic_time(const Launch *launch, Ledger *ledger, Error *error)
{
    return systolic_time_skipping(launch, ledger, LEAST_GAIN, &(int64_t){0}, error);
}
