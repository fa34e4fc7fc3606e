#include "runtime/systolic/observer.h"

/* Bit i of a set stands for the ith. Where several are busy, an earlier one is blamed. */
static const Bound resources[OBSERVED_RESOURCES] = {BOUND_MATRIX, BOUND_VECTOR, BOUND_DRAM,
                                                    BOUND_SRAM, BOUND_DMA};
static const Bound channel_bounds[CHANNEL_COUNT] = {
    [CHANNEL_DRAM] = BOUND_DRAM, [CHANNEL_SRAM] = BOUND_SRAM};

static int kernel_of(const Observer *observer, Ticket ticket)
{
    return (int)(ticket.counts - observer->ledger->counts);
}

static int tracked_cores(const Observer *observer)
{
    return (int)min_i64(observer->count, MOST_TRACKED_CORES);
}

static void create_tracks(Observer *observer)
{
    static const struct {
        SystolicUnit unit;
        const char *name;
    } units[] = {{SYSTOLIC_LOAD_UNIT, "load"},
                 {SYSTOLIC_MATRIX_UNIT, "matrix"},
                 {SYSTOLIC_VECTOR_UNIT, "vector"},
                 {SYSTOLIC_STORE_UNIT, "store"}};
    Tracks *tracks = &observer->recording->tracks;
    for (Channel channel = 0; channel < CHANNEL_COUNT; channel++)
        observer->channel_tracks[channel] =
            tracks_create(tracks, bound_names[channel_bounds[channel]], NULL, 0);
    for (int core = 0; core < tracked_cores(observer); core++) {
        for (int i = 0; i < COUNT_OF(units); i++)
            observer->unit_tracks[core][units[i].unit] =
                tracks_create(tracks, units[i].name, "core", core);
    }
}

bool observer_start(Observer *observer, const Ledger *ledger, Timeline *cores, int count)
{
    Recording *recording = ledger->recording;
    const Program *program = ledger->program;
    *observer =
        (Observer){recording,
                   ledger,
                   cores,
                   count,
                   cores->units[SYSTOLIC_MATRIX_UNIT].free_at,
                   ARENA_NEW(&recording->arena, ObservedCycles, program->kernels.count + 1)};
    create_tracks(observer);
    recording->unexplained = count > 1 ? BOUND_IMBALANCE : BOUND_ISSUE;
    for (int core = 0; core < count; core++)
        cores[core].ledger->asked_until = 1;
    if (recording_is_detailed(recording))
        recording->instructions =
            ARENA_NEW(&recording->arena, InstructionCost, program->code.count);
    return observer->kernels && (recording->instructions || !recording_is_detailed(recording));
}

/* What a busy unit is doing at `time`. It lowers `*until` to when that ends. */
static Bound activity(const Unit *unit, SystolicUnit which, int64_t time, int64_t *until)
{
    *until = min_i64(*until, unit->done_at);
    if (which == SYSTOLIC_MATRIX_UNIT || which == SYSTOLIC_VECTOR_UNIT)
        return which == SYSTOLIC_MATRIX_UNIT ? BOUND_MATRIX : BOUND_VECTOR;
    if (time >= unit->free_at)
        return BOUND_LATENCY;
    *until = min_i64(*until, time < unit->channel_until ? unit->channel_until : unit->free_at);
    return time < unit->channel_until ? channel_bounds[unit->channel] : BOUND_DMA;
}

static void hand_over(Observer *observer, Timeline *core)
{
    ObservedCycles *sum = &observer->kernels[core->observed_kernel];
    for (int set = 0; set < COUNT_OF(sum->by_set); set++)
        sum->by_set[set] += core->observed_cycles.by_set[set];
    for (int bound = 0; bound < BOUND_COUNT; bound++)
        sum->idle[bound] += core->observed_cycles.idle[bound];
    core->observed_cycles = (ObservedCycles){0};
}

/* Accounts for as long as nothing changes, and gives the end of that. */
static int64_t pass_stretch(Observer *observer, Timeline *core, int64_t until, Bound reason)
{
    int64_t time = core->observed;
    unsigned set = 0;
    for (SystolicUnit which = FIRST_UNIT; which < SYSTOLIC_UNIT_COUNT; which++) {
        const Unit *unit = &core->units[which];
        if (time >= unit->done_at)
            continue;
        Bound doing = activity(unit, which, time, &until);
        for (int i = 0; i < OBSERVED_RESOURCES; i++)
            set |= (unsigned)(resources[i] == doing) << i;
        reason = BOUND_LATENCY;
    }
    OpenVisit oldest = ledger_oldest_at(core->ledger, time);
    bool is_at_work = oldest.end_cycle > time;
    until = is_at_work ? min_i64(until, oldest.end_cycle) : until;
    if (time < observer->ready_at && !(set && is_at_work)) {
        until = min_i64(until, observer->ready_at);
        reason = BOUND_LAUNCH;
        set = 0;
    }
    if (oldest.kernel != core->observed_kernel)
        hand_over(observer, core);
    core->observed_kernel = oldest.kernel;
    ObservedCycles *cycles = &core->observed_cycles;
    *(set ? &cycles->by_set[set] : &cycles->idle[reason]) += (double)(until - time);
    return until;
}

void observer_pass_time(Observer *observer, Timeline *core, int64_t until, Bound reason)
{
    while (core->observed < until)
        core->observed = pass_stretch(observer, core, until, reason);
}

void observer_note(Observer *observer, Timeline *core, SystolicUnit unit, const Entry *entry,
                   int64_t start, int64_t done_at)
{
    Recording *recording = observer->recording;
    if (!recording->instructions)
        return;
    int64_t idle_from = core->idle_from[unit];
    core->idle_from[unit] = max_i64(idle_from, done_at);
    int64_t from = entry_is_sync(entry) ? idle_from : max_i64(start, idle_from);
    InstructionCost *cost = &recording->instructions[entry->instruction];
    cost->runs++;
    cost->cycles = min_i64(cost->cycles + max_i64(done_at - from, 0), TIMING_LIMIT);
    if (entry_is_sync(entry))
        return;
    Slice slice = {from, done_at, done_at - from, kernel_of(observer, entry->ticket),
                   entry->instruction};
    if (core - observer->cores < MOST_TRACKED_CORES)
        tracks_add(&recording->tracks, observer->unit_tracks[core - observer->cores][unit], slice);
    slice.start = start;
    slice.end = start + (slice.busy = entry->work.channel_cycles);
    tracks_add(&recording->tracks, observer->channel_tracks[entry->work.channel], slice);
}

void observer_note_peek(Observer *observer, const Work *work, int64_t start)
{
    const Timeline *core = observer->cores;
    tracks_add(&observer->recording->tracks, observer->channel_tracks[work->channel],
               (Slice){start, start + work->channel_cycles, work->channel_cycles,
                       kernel_of(observer, core->ticket), core->command.instruction});
}

/* The busiest resource is blamed for all the cycles in which it is busy. */
static void weigh(const ObservedCycles *cycles, int cores, double *weights)
{
    double busy[OBSERVED_RESOURCES] = {0};
    int busiest = 0;
    for (int i = 0; i < OBSERVED_RESOURCES; i++) {
        for (int set = 1; set < COUNT_OF(cycles->by_set); set++)
            busy[i] += set >> i & 1 ? cycles->by_set[set] : 0;
        busiest = busy[i] > busy[busiest] ? i : busiest;
    }
    for (int set = 1; set < COUNT_OF(cycles->by_set); set++)
        weights[resources[set >> busiest & 1 ? busiest : __builtin_ctz((unsigned)set)]] +=
            cycles->by_set[set] / cores;
    for (int bound = 0; bound < BOUND_COUNT; bound++)
        weights[bound] += cycles->idle[bound] / cores;
}

void observer_finish(Observer *observer)
{
    for (int core = 0; core < observer->count; core++)
        hand_over(observer, &observer->cores[core]);
    for (int k = 0; k <= observer->ledger->program->kernels.count; k++)
        weigh(&observer->kernels[k], observer->count, observer->recording->kernels[k].weights);
}

/* The costs of the instructions that core 0's loop can reach, if they are kept. */
static InstructionCost *costs_in_reach(const Observer *observer, int *count)
{
    const Program *program = observer->ledger->program;
    int index = kernel_of(observer, observer->cores->ticket);
    ProgramKernel reach = index < program->kernels.count
                              ? program->kernels.items[index]
                              : (ProgramKernel){.end = program->code.count};
    InstructionCost *all = observer->recording->instructions;
    *count = all ? reach.end - reach.start : 0;
    return all ? all + reach.start : NULL;
}

bool observer_keep(const Observer *observer, ObserverMoment *moment)
{
    for (int core = 0; core < tracked_cores(observer); core++) {
        for (SystolicUnit unit = FIRST_UNIT; unit < SYSTOLIC_UNIT_COUNT; unit++)
            moment->unit_busy[core][unit] = observer->cores[core].units[unit].busy;
    }
    int count;
    const InstructionCost *costs = costs_in_reach(observer, &count);
    moment->instructions.count = 0;
    for (int i = 0; i < count; i++) {
        InstructionCost *kept = RING_PUSH(&moment->instructions, InstructionCost);
        if (!kept)
            return false;
        *kept = costs[i];
    }
    return true;
}

static void repeat_slices(Observer *observer, const ObserverMoment *moment,
                          const TimingCounts *before, int64_t periods, int64_t delay)
{
    Tracks *tracks = &observer->recording->tracks;
    Timeline *cores = observer->cores;
    const TimingCounts *counts = cores->ticket.counts;
    int kernel = kernel_of(observer, cores->ticket);
    for (int core = 0; core < tracked_cores(observer); core++) {
        for (SystolicUnit which = FIRST_UNIT; which < SYSTOLIC_UNIT_COUNT; which++) {
            Unit *unit = &cores[core].units[which];
            int64_t busy = periods * (unit->busy - moment->unit_busy[core][which]);
            unit->busy += busy;
            tracks_add(tracks, observer->unit_tracks[core][which],
                       (Slice){unit->worked_until, unit->worked_until + delay, busy, kernel,
                               SLICE_NO_INSTRUCTION});
        }
    }
    const int64_t held[CHANNEL_COUNT] = {
        [CHANNEL_DRAM] = counts->dram_busy_cycles - before->dram_busy_cycles,
        [CHANNEL_SRAM] = counts->sram_busy_cycles - before->sram_busy_cycles};
    for (Channel channel = 0; channel < CHANNEL_COUNT; channel++) {
        int64_t from = cores->shared->free_at[channel];
        tracks_add(
            tracks, observer->channel_tracks[channel],
            (Slice){from, from + delay, periods * held[channel], kernel, SLICE_NO_INSTRUCTION});
    }
}

static int64_t repeated(int64_t now, int64_t before, int64_t periods)
{
    return now > before && periods > (TIMING_LIMIT - now) / (now - before)
               ? TIMING_LIMIT
               : now + periods * (now - before);
}

void observer_repeat(Observer *observer, const ObserverMoment *moment, const TimingCounts *before,
                     int64_t periods, int64_t delay)
{
    int count;
    InstructionCost *costs = costs_in_reach(observer, &count);
    for (int i = 0; i < count; i++) {
        const InstructionCost *kept = RING_AT(&moment->instructions, InstructionCost, i);
        costs[i] = (InstructionCost){repeated(costs[i].runs, kept->runs, periods),
                                     repeated(costs[i].cycles, kept->cycles, periods)};
    }
    repeat_slices(observer, moment, before, periods, delay);
}
