/* The figures of a profile, in all and for each kernel. */
#include <math.h>

#include "cli/conditions.h"
#include "cli/profile.h"
#include "cli/profile_energy.h"
#include "cli/profile_simt.h"
#include "cli/profile_system.h"
#include "cli/profile_wafer.h"
#include "targets/wafer_cost.h"

enum {
    ON_SYSTOLIC = 1 << FAMILY_SYSTOLIC,
    ON_SIMT = 1 << FAMILY_SIMT,
    ON_WAFER = 1 << FAMILY_WAFER
};
enum { ON_ALL = ON_SYSTOLIC | ON_SIMT | ON_WAFER };

static const struct {
    const char *key;
    kiln_counter counter;
    unsigned families;
} counters[] = {
    {"cycles", KILN_CYCLES, ON_ALL},
    {"active_cycles", KILN_ACTIVE_CYCLES, ON_ALL},
    {"macs", KILN_MACS, ON_ALL},
    {"operations", KILN_OPERATIONS, ON_ALL},
    {"dram_bytes", KILN_DRAM_BYTES, ON_ALL},
    {"matrix_busy_cycles", KILN_MATRIX_BUSY_CYCLES, ON_ALL},
    {"vector_busy_cycles", KILN_VECTOR_BUSY_CYCLES, ON_ALL},
    {"dram_busy_cycles", KILN_DRAM_BUSY_CYCLES, ON_ALL},
    {"instructions", KILN_INSTRUCTIONS, ON_ALL},
    {"sram_bytes", KILN_SRAM_BYTES, ON_SYSTOLIC},
    {"sram_busy_cycles", KILN_SRAM_BUSY_CYCLES, ON_SYSTOLIC},
    {"launches", KILN_LAUNCHES, ON_SIMT},
    {"launch_cycles", KILN_LAUNCH_CYCLES, ON_SIMT},
    {"blocks", KILN_BLOCKS, ON_SIMT},
    {"waves", KILN_WAVES, ON_SIMT},
    {"issue_busy_cycles", KILN_ISSUE_BUSY_CYCLES, ON_SIMT},
    {"shared_busy_cycles", KILN_SHARED_BUSY_CYCLES, ON_SIMT},
    {"bank_conflict_cycles", KILN_BANK_CONFLICT_CYCLES, ON_SIMT},
    {"l2_busy_cycles", KILN_L2_BUSY_CYCLES, ON_SIMT},
    {"l2_bytes", KILN_L2_BYTES, ON_SIMT},
    {"cores", KILN_CORES, ON_WAFER},
    {"interval_cycles", KILN_INTERVAL_CYCLES, ON_WAFER},
    {"mesh_bytes", KILN_MESH_BYTES, ON_WAFER},
    {"io_bytes", KILN_IO_BYTES, ON_WAFER},
    {"io_busy_cycles", KILN_IO_BUSY_CYCLES, ON_WAFER},
};

/* A mesh's operands come over its links. */
static bool is_mesh(const Profiled *p)
{
    return p->program->target.family == FAMILY_WAFER;
}

static void add_bounds(json_t *object, const kiln_profile *profile, int kernel)
{
    const char *bound = kiln_profile_bound(profile, kernel, 0, NULL);
    report_set(object, "bound", bound ? json_string(bound) : json_null());
    json_t *by_bound = json_object();
    int64_t cycles;
    for (int i = 0; (bound = kiln_profile_bound(profile, kernel, i, &cycles)); i++) {
        if (cycles)
            report_set(by_bound, bound, json_integer(cycles));
    }
    report_set(object, "cycles_by_bound", by_bound);
}

static void add_rates(json_t *object, const Profiled *p, int kernel)
{
    const TimingCounts *counts = api_profile_counts(p->profile, kernel);
    double hertz = kiln_profile_clock_hz(p->profile);
    double active = (double)max_i64(report_count_of(object, "active_cycles"), 1) / hertz;
    double operations = report_real_of(object, "operations");
    int64_t bytes = is_mesh(p) ? counts->mesh.link_bytes : counts->dram_bytes;
    report_set(object, "seconds", report_real((double)counts->cycles / hertz));
    report_set(
        object, "mfu",
        report_real(kernel == KILN_WHOLE_ENTRY
                        ? kiln_profile_mfu(p->profile)
                        : counts->peak_cycles / p->program->target.clock.frequency_hz / active));
    report_set(object, "operations_per_byte",
               bytes ? report_real(operations / (double)bytes) : json_null());
    report_set(object, "operations_per_second", report_real(operations / active));
}

static void add_figures(json_t *object, const Profiled *p, int kernel)
{
    const Target *target = &p->program->target;
    for (int c = 0; c < COUNT_OF(counters); c++) {
        if (counters[c].families >> target->family & 1)
            report_set(object, counters[c].key,
                       json_integer(kiln_profile_counter(p->profile, kernel, counters[c].counter)));
    }
    json_t *by_type = json_object();
    for (int format = 0; format < FORMAT_LIMIT; format++) {
        int64_t macs = api_profile_counts(p->profile, kernel)->macs_by_type[format];
        if (macs)
            report_set(by_type, format_name(format), json_integer(macs));
    }
    report_set(object, "macs_by_type", by_type);
    add_rates(object, p, kernel);
    add_bounds(object, p->profile, kernel);
    profile_energy_fill_json(object, target, p->profile, kernel);
    if (target->family == FAMILY_SIMT)
        profile_simt_fill_json(object, p->profile, kernel);
    if (target->family == FAMILY_WAFER)
        profile_wafer_fill_json(object, p->profile, kernel);
}

static json_t *kernel_json(const Profiled *p, int k)
{
    const ProgramKernel *kernel = &p->program->kernels.items[k];
    json_t *object = json_pack("{siso}", "index", k, "name", report_string(kernel->name));
    report_set(object, "nodes", report_strings(kernel->nodes.items, kernel->nodes.count));
    int64_t start = kiln_profile_counter(p->profile, k, KILN_START_CYCLE);
    int64_t end = kiln_profile_counter(p->profile, k, KILN_END_CYCLE);
    report_set(object, "start_cycle", end ? json_integer(start) : json_null());
    report_set(object, "end_cycle", end ? json_integer(end) : json_null());
    report_set(object, "overlap_cycles",
               json_integer(kiln_profile_counter(p->profile, k, KILN_OVERLAP_CYCLES)));
    add_figures(object, p, k);
    return object;
}

/* A mesh keeps its greatest figures there too, which are the whole run's. */
static json_t *outside_json(const Profiled *p)
{
    static const char *const whole_run[] = {"active_cycles", "cores",        "interval_cycles",
                                            "rectangle",     "fullest_core", "busiest_link"};
    if (!kiln_profile_counter(p->profile, KILN_OUTSIDE_KERNELS, KILN_INSTRUCTIONS))
        return json_null();
    json_t *object = json_object();
    add_figures(object, p, KILN_OUTSIDE_KERNELS);
    for (int i = 0; i < COUNT_OF(whole_run) && is_mesh(p); i++)
        json_object_del(object, whole_run[i]);
    return object;
}

/* At the clock that the power cap leaves. Rectangles differ in size, so a mesh's is of one core. */
static json_t *roofline_json(const Profiled *p)
{
    const Target *target = &p->profile->program.target;
    double hertz = target->clock.frequency_hz, cores = (double)target_core_count(target);
    double each = 2 * hertz / (is_mesh(p) ? cores : 1);
    double links =
        (wafer_has_exchange(target) ? 1 : 4) * (double)target->mesh.link_bits / 8 * hertz;
    json_t *peaks = json_object();
    for (int format = 0; format < FORMAT_LIMIT; format++) {
        const TargetFormat *unit = format_find(target, format);
        if (unit && p->profile->timing.total.macs_by_type[format])
            report_set(peaks, format_name(format),
                       report_real(each * target_peak_macs_per_cycle(target, unit)));
    }
    report_set(peaks, "lanes", report_real(each * cores * (double)target->vector.lanes));
    return json_pack("{sssososb}", "memory", is_mesh(p) ? "mesh" : "dram", "bytes_per_second",
                     report_real(is_mesh(p) ? links : target->dram.bytes_per_second), "peaks",
                     peaks, "per_core", is_mesh(p));
}

static void add_throughput(json_t *json, const Profiled *p)
{
    double inputs = kiln_profile_throughput(p->profile);
    double batch = report_real_of(json, "conditions.batch");
    double rate = report_real_of(json, "dram_bytes") / kiln_profile_seconds(p->profile);
    report_set(json, "peak_operations_per_second",
               report_real(2 * report_real_of(json, "macs") / kiln_profile_seconds(p->profile) /
                           kiln_profile_mfu(p->profile)));
    report_set(json, "inputs_per_second", report_real(inputs));
    report_set(json, "samples_per_second", report_real(batch > 0 ? batch * inputs : NAN));
    report_set(json, "dram_bytes_per_second", report_real(rate));
    report_set(json, "bandwidth_use",
               report_real(is_mesh(p) ? report_real_of(json, "busiest_link.cycles") /
                                            report_real_of(json, "interval_cycles")
                                      : rate / p->program->target.dram.bytes_per_second));
}

static void add_assumptions(json_t *json, const Invocation *call, const kiln_profile *profile)
{
    report_set(json, "assumptions",
               conditions_assumptions(profile, &call->calibration, &call->omissions));
    json_t *skipped = report_array(json, "skipped");
    Text unwanted = {0};
    for (int i = 0; i < call->omissions.nodes.count; i++)
        report_append(skipped, report_refusal(&unwanted, "", &call->omissions.nodes.items[i]));
    text_free(&unwanted);
}

bool profiled_describe(Profiled *p, Invocation *call, kiln_profile *profile)
{
    *p = (Profiled){&profile->view, profile, json_object()};
    json_t *json = p->json;
    report_set(json, "target", report_string(p->program->target.name));
    report_set(json, "conditions", conditions_json(profile, call_option(call, OPTION_TARGET)));
    report_set(json, "entry", report_string(p->program->entries.items->name));
    add_assumptions(json, call, profile);
    add_figures(json, p, KILN_WHOLE_ENTRY);
    add_throughput(json, p);
    report_set(json, "system", profile_system_json(p));
    report_set(json, "roofline", roofline_json(p));
    json_t *kernels = report_array(json, "kernels");
    for (int k = 0; k < p->program->kernels.count; k++)
        report_append(kernels, kernel_json(p, k));
    report_set(json, "outside_kernels", outside_json(p));
    profile_add_memory(json, p->program, profile);
    if (json_array_size(kernels) < (size_t)p->program->kernels.count)
        return error_no_memory(&call->error);
    return profile_add_nodes(json, p->program, &call->error);
}

void profiled_free(Profiled *profiled)
{
    kiln_profile_destroy(profiled->profile);
    json_decref(profiled->json);
    *profiled = (Profiled){0};
}
