/* The public face of the timing engine. */
#include <math.h>
#include <stdlib.h>

#include "runtime/api_profile.h"
#include "runtime/energy.h"
#include "runtime/power_cap.h"
#include "support/arithmetic.h"

static bool list_lengths(kiln_profile *profile, const ProgramEntry *entry)
{
    Provenance *model = &profile->view.model;
    model->dims.capacity = model->dims.count; /* so that they are moved before they are added to */
    bool ok = true;
    for (int i = 0; i < entry->lengths.count && ok; i++) {
        const Length *length = &entry->lengths.items[i];
        ok = length->kind != LENGTH_GIVEN ||
             ARRAY_PUSH(&profile->arena, &model->dims,
                        (BoundDim){length->name, profile->timing.lengths[i]});
    }
    return ok;
}

/* On a wafer each entry lays out the mesh as if it had it alone. */
static bool assume_layout(kiln_profile *profile, const Program *program)
{
    return program->target.family != FAMILY_WAFER || program_named_count(program) == 1 ||
           ARRAY_PUSH(
               &profile->arena, &profile->timing.assumptions,
               "the weights and state lie where this entry has them; no change of entry is timed");
}

kiln_profile *api_profile_create(const Program *program, const ProgramEntry *entry,
                                 TimingRequest request, int64_t most_slices, Error *error)
{
    kiln_profile *made = calloc(1, sizeof *made);
    if (!made) {
        error_no_memory(error);
        return NULL;
    }
    made->recording.tracks.most_slices = most_slices;
    request.recording = &made->recording;
    made->view = program_view_of(program, entry);
    fenv_t callers = arithmetic_enter();
    bool ok = power_cap_simulate(&made->view, entry, request, &made->arena, &made->program,
                                 &made->timing, error);
    arithmetic_leave(&callers);
    if (ok &&
        ((list_lengths(made, entry) && assume_layout(made, program)) || error_no_memory(error)))
        return made;
    monitor_check(request.limits.monitor, error);
    kiln_profile_destroy(made);
    return NULL;
}

static bool refuse_length(const Lengths *lengths, const char *name, Error *error)
{
    Text text = {0};
    text_quote(&text, name);
    for (int i = 0, shown = 0; i < lengths->count; i++) {
        if (lengths->items[i].kind != LENGTH_GIVEN)
            continue;
        text_add(&text, shown++ ? ", " : "; it has ");
        text_quote(&text, lengths->items[i].name);
    }
    error_set(error, ERROR_INPUT, "the entry has no run-time length %s", text_string(&text));
    text_free(&text);
    return false;
}

bool api_read_lengths(const ProgramEntry *entry, const NamedLength *given, int count,
                      int64_t *values, Error *error)
{
    const Lengths *lengths = &entry->lengths;
    for (int i = 0; i < lengths->count; i++)
        values[i] = LENGTH_UNBOUND;
    for (int i = 0; i < count; i++) {
        LengthId id = lengths_find(lengths, given[i].name);
        if (!id || lengths->items[id - 1].kind != LENGTH_GIVEN)
            return refuse_length(lengths, given[i].name, error);
        if (given[i].value < 0)
            return error_set(error, ERROR_INPUT, "a length cannot be negative");
        values[id - 1] = given[i].value;
    }
    return true;
}

kiln_error *kiln_profile_create(const kiln_program *program, const char *entry,
                                const kiln_run_options *options, kiln_profile **profile)
{
    if (profile)
        *profile = NULL;
    if (!program || !profile)
        return api_null_argument(__func__);
    Error error = {0};
    int64_t lengths[LENGTHS_MAX];
    const kiln_run_options chosen = options ? *options : (kiln_run_options){0};
    const ProgramEntry *found = program_entry(&program->first, entry, &error);
    TimingRequest request = {chosen.machine.limits, .lengths = lengths};
    if (found &&
        api_read_lengths(found, chosen.lengths.items, chosen.lengths.count, lengths, &error))
        *profile = api_profile_create(&program->first, found, request, 0, &error);
    return api_result(&error);
}

kiln_error *kiln_profile_last_run(const kiln_machine *machine, kiln_profile **profile)
{
    if (profile)
        *profile = NULL;
    if (!machine || !profile)
        return api_null_argument(__func__);
    Error error = {0};
    if (!machine->last_run)
        error_set(&error, ERROR_INPUT, "the machine has no finished run to profile");
    else
        *profile = api_profile_create(machine->program, machine->last_run,
                                      (TimingRequest){machine->limits,
                                                      .flags = machine_flags(machine->machine),
                                                      .lengths = machine_lengths(machine->machine)},
                                      0, &error);
    return api_result(&error);
}

void kiln_profile_destroy(kiln_profile *profile)
{
    if (profile) {
        recording_free(&profile->recording);
        arena_free(&profile->arena);
    }
    free(profile);
}

int kiln_profile_kernel_count(const kiln_profile *profile)
{
    return profile->program.kernels.count;
}

static bool has_kernel(const kiln_profile *profile, int kernel)
{
    return kernel >= 0 && kernel < kiln_profile_kernel_count(profile);
}

/* Of a kernel's counts and account, or -1 if there are none. */
static int index_of(const kiln_profile *profile, int kernel)
{
    return kernel == KILN_OUTSIDE_KERNELS ? kiln_profile_kernel_count(profile)
           : has_kernel(profile, kernel)  ? kernel
                                          : -1;
}

const TimingCounts *api_profile_counts(const kiln_profile *profile, int kernel)
{
    static const TimingCounts none;
    int index = index_of(profile, kernel);
    return kernel == KILN_WHOLE_ENTRY ? &profile->timing.total
           : index < 0                ? &none
                                      : &profile->timing.kernels[index];
}

static const KernelAccount *account_of(const kiln_profile *profile, int kernel)
{
    static const KernelAccount none;
    int index = index_of(profile, kernel);
    return kernel == KILN_WHOLE_ENTRY ? &profile->recording.total
           : index < 0                ? &none
                                      : &profile->recording.kernels[index];
}

static int64_t count_operations(const TimingCounts *counts)
{
    double operations = 2 * (double)counts->macs;
    for (int dtype = 0; dtype < DTYPE_LIMIT; dtype++)
        operations += counts->events.operations[dtype];
    return (int64_t)fmin(operations, 4 * (double)TIMING_LIMIT);
}

static int64_t active_cycles(const TimingCounts *counts)
{
    const int64_t busy[] = {counts->matrix_busy_cycles,  counts->vector_busy_cycles,
                            counts->dram_busy_cycles,    counts->sram_busy_cycles,
                            counts->mesh.io_busy_cycles, counts->mesh.interval_cycles};
    int64_t cycles = counts->cycles;
    for (int i = 0; i < COUNT_OF(busy); i++)
        cycles = max_i64(cycles, busy[i]);
    return cycles;
}

int64_t kiln_profile_counter(const kiln_profile *profile, int kernel, kiln_counter counter)
{
    const TimingCounts *counts = api_profile_counts(profile, kernel);
    switch (counter) {
    case KILN_CYCLES: return counts->cycles;
    case KILN_MACS: return counts->macs;
    case KILN_DRAM_BYTES: return counts->dram_bytes;
    case KILN_MATRIX_BUSY_CYCLES: return counts->matrix_busy_cycles;
    case KILN_VECTOR_BUSY_CYCLES: return counts->vector_busy_cycles;
    case KILN_DRAM_BUSY_CYCLES: return counts->dram_busy_cycles;
    case KILN_INSTRUCTIONS: return counts->instructions;
    case KILN_LAUNCHES: return counts->grid.launches;
    case KILN_LAUNCH_CYCLES: return counts->grid.bound_cycles[BOUND_LAUNCH];
    case KILN_BLOCKS: return counts->grid.blocks;
    case KILN_WAVES: return counts->grid.waves;
    case KILN_ISSUE_BUSY_CYCLES: return counts->grid.issue_busy_cycles;
    case KILN_SHARED_BUSY_CYCLES: return counts->grid.shared_busy_cycles;
    case KILN_BANK_CONFLICT_CYCLES: return counts->grid.bank_conflict_cycles;
    case KILN_L2_BUSY_CYCLES: return counts->grid.l2_busy_cycles;
    case KILN_L2_BYTES: return counts->grid.l2_bytes;
    case KILN_CORES: return counts->mesh.cores;
    case KILN_INTERVAL_CYCLES: return counts->mesh.interval_cycles;
    case KILN_MESH_BYTES: return counts->mesh.link_bytes;
    case KILN_IO_BYTES: return counts->mesh.io_bytes;
    case KILN_IO_BUSY_CYCLES: return counts->mesh.io_busy_cycles;
    case KILN_SRAM_BYTES: return counts->sram_bytes;
    case KILN_SRAM_BUSY_CYCLES: return counts->sram_busy_cycles;
    case KILN_START_CYCLE: return account_of(profile, kernel)->start;
    case KILN_END_CYCLE: return account_of(profile, kernel)->end;
    case KILN_OVERLAP_CYCLES: return account_of(profile, kernel)->span_cycles - counts->cycles;
    case KILN_ACTIVE_CYCLES: return active_cycles(counts);
    case KILN_COUNTER_LIMIT: break;
    case KILN_OPERATIONS: return count_operations(counts);
    }
    return 0;
}

const char *kiln_profile_format(const kiln_profile *profile, int kernel, int index, int64_t *macs)
{
    const int64_t *counts = api_profile_counts(profile, kernel)->macs_by_type;
    for (int format = 0; format < FORMAT_LIMIT && index >= 0; format++) {
        if (!counts[format] || index--)
            continue;
        if (macs)
            *macs = counts[format];
        return format_name(format);
    }
    return NULL;
}

int64_t kiln_profile_macs_of_format(const kiln_profile *profile, int kernel, const char *format)
{
    int number = format ? format_from_name(format) : 0;
    return number ? api_profile_counts(profile, kernel)->macs_by_type[number] : 0;
}

double kiln_profile_seconds(const kiln_profile *profile)
{
    return profile->timing.seconds;
}

double kiln_profile_mfu(const kiln_profile *profile)
{
    return profile->timing.mfu;
}

double kiln_profile_clock_hz(const kiln_profile *profile)
{
    return profile->program.target.clock.frequency_hz;
}

double kiln_profile_joules(const kiln_profile *profile, int kernel)
{
    return energy_of(&profile->program.target, api_profile_counts(profile, kernel)).total;
}

/* Which of some shares has `rank` ahead of it, or -1 if that one is zero. The earlier wins a tie.
 */
static int find_ranked(const double *shares, int count, int rank)
{
    for (int i = 0; i < count; i++) {
        int ahead = 0;
        for (int other = 0; other < count; other++)
            ahead += shares[other] > shares[i] || (shares[other] == shares[i] && other < i);
        if (ahead == rank && shares[i] > 0)
            return i;
    }
    return -1;
}

const char *kiln_profile_energy_part(const kiln_profile *profile, int kernel, int index,
                                     double *joules)
{
    Energy energy = energy_of(&profile->program.target, api_profile_counts(profile, kernel));
    int part = find_ranked(energy.parts, ENERGY_PART_COUNT, index);
    if (part >= 0 && joules)
        *joules = energy.parts[part];
    return part < 0 ? NULL : energy_part_name((EnergyPart)part);
}

const char *kiln_profile_assumption(const kiln_profile *profile, int index)
{
    const Timing *timing = &profile->timing;
    return index >= 0 && index < timing->assumptions.count ? timing->assumptions.items[index]
                                                           : NULL;
}

const char *kiln_profile_kernel_name(const kiln_profile *profile, int kernel)
{
    return has_kernel(profile, kernel) ? profile->program.kernels.items[kernel].name : NULL;
}

const char *kiln_profile_kernel_node(const kiln_profile *profile, int kernel, int index)
{
    if (!has_kernel(profile, kernel))
        return NULL;
    const ProgramKernel *found = &profile->program.kernels.items[kernel];
    return index >= 0 && index < found->nodes.count ? found->nodes.items[index] : NULL;
}

int kiln_profile_launch(const kiln_profile *profile, int kernel, kiln_launch *launch)
{
    static const char *const limits[LIMIT_COUNT] = {[LIMIT_BLOCKS] = "blocks",
                                                    [LIMIT_WARPS] = "warps",
                                                    [LIMIT_REGISTERS] = "registers",
                                                    [LIMIT_SHARED] = "shared"};
    const GridCounts *counts = &api_profile_counts(profile, kernel)->grid;
    if (!counts->launches || !launch)
        return counts->launches != 0;
    const Target *target = &profile->program.target;
    const TimedLaunch *longest = &counts->longest;
    int64_t warps =
        longest->occupancy.blocks * ceil_div(longest->needs.threads, target->cores.warp);
    *launch = (kiln_launch){
        .threads = longest->needs.threads,
        .registers = longest->needs.registers,
        .shared_bytes = longest->needs.shared_bytes,
        .blocks_per_core = longest->occupancy.blocks,
        .occupancy = (double)warps / (double)target->cores.warps,
        .occupancy_limit = limits[longest->occupancy.limit],
    };
    memcpy(launch->grid, longest->grid, sizeof launch->grid);
    return 1;
}

const char *kiln_profile_bound(const kiln_profile *profile, int kernel, int index, int64_t *cycles)
{
    const KernelAccount *account = account_of(profile, kernel);
    double weights[BOUND_COUNT], most = 0;
    for (int i = 0; i < BOUND_COUNT; i++) {
        weights[i] = account->weights[i];
        most = i == BOUND_IMBALANCE ? most : fmax(most, weights[i]);
    }
    /* Cores with nothing to do hold up nothing, so they come second at most. */
    weights[BOUND_IMBALANCE] =
        most > 0 ? fmin(weights[BOUND_IMBALANCE], most) : weights[BOUND_IMBALANCE];
    int bound = find_ranked(weights, BOUND_COUNT, index);
    if (bound >= 0 && cycles)
        *cycles = account->bound_cycles[bound];
    return bound < 0 ? NULL : bound_names[bound];
}

double kiln_profile_coalescing(const kiln_profile *profile, int kernel)
{
    const GridCounts *counts = &api_profile_counts(profile, kernel)->grid;
    return counts->l2_bytes ? (double)counts->wanted_bytes / (double)counts->l2_bytes : NAN;
}

/* A tile copy's sectors are counted as a mean over its rows, and may fall short of DRAM's. */
double kiln_profile_l2_hit_rate(const kiln_profile *profile, int kernel)
{
    const GridCounts *counts = &api_profile_counts(profile, kernel)->grid;
    if (!counts->l2_read_bytes)
        return NAN;
    return fmax(0, 1 - (double)counts->dram_read_bytes / (double)counts->l2_read_bytes);
}

int kiln_profile_placement(const kiln_profile *profile, int kernel, kiln_placement *placement)
{
    const MeshCounts *counts = &api_profile_counts(profile, kernel)->mesh;
    if (!counts->cores || !placement)
        return counts->cores != 0;
    *placement = (kiln_placement){
        .x = counts->first.x,
        .y = counts->first.y,
        .width = counts->last.x - counts->first.x + 1,
        .height = counts->last.y - counts->first.y + 1,
        .fullest_core = {counts->fullest_core.x, counts->fullest_core.y},
        .fullest_bytes = counts->fullest_bytes,
        .link_from = {counts->busiest.from.x, counts->busiest.from.y},
        .link_to = {counts->busiest.to.x, counts->busiest.to.y},
        .link_cycles = counts->busiest.cycles,
        .lane_use = counts->lane_cycles / (double)counts->cores / (double)counts->interval_cycles,
        .matrix_use =
            counts->matrix_cycles / (double)counts->cores / (double)counts->interval_cycles,
    };
    return 1;
}

const char *kiln_profile_tier(const kiln_profile *profile, int kernel, int index, int64_t *bytes)
{
    const Target *target = &profile->program.target;
    if (index < 0 || index >= target->io.tier_count)
        return NULL;
    double delivered = api_profile_counts(profile, kernel)->events.tier_bytes[index];
    if (bytes)
        *bytes = (int64_t)fmin(delivered, (double)TIMING_LIMIT);
    return target->io.tiers[index].name;
}

double kiln_profile_throughput(const kiln_profile *profile)
{
    int64_t cycles = profile->timing.system.interval_cycles;
    return kiln_profile_clock_hz(profile) /
           (double)(cycles ? cycles : timing_interval_cycles(&profile->timing.total));
}

int kiln_profile_system(const kiln_profile *profile, kiln_system *system)
{
    const SystemCounts *counts = &profile->timing.system;
    if (counts->kinds && system)
        *system = (kiln_system){counts->macs, counts->dram_bytes, counts->joules, counts->messages,
                                counts->sent_bytes};
    return counts->kinds != 0;
}
