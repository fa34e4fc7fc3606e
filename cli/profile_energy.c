#include "cli/profile_energy.h"

#include "targets/area.h"

static double watts(const kiln_profile *profile)
{
    double seconds = kiln_profile_seconds(profile);
    return seconds > 0 ? kiln_profile_joules(profile, KILN_WHOLE_ENTRY) / seconds : 0;
}

/* The inputs of a pipeline share the static power. */
static double pipelined_joules(const Target *target, const kiln_profile *profile)
{
    double overlap = kiln_profile_seconds(profile) - 1 / kiln_profile_throughput(profile);
    return kiln_profile_joules(profile, KILN_WHOLE_ENTRY) - target->power.static_watts * overlap;
}

void profile_energy_fill_json(json_t *object, const Target *target, const kiln_profile *profile,
                              int kernel)
{
    json_t *parts = json_object();
    const char *name;
    double joules;
    for (int i = 0; (name = kiln_profile_energy_part(profile, kernel, i, &joules)); i++)
        report_set(parts, name, report_real(joules));
    report_set(object, "energy_joules", report_real(kiln_profile_joules(profile, kernel)));
    report_set(object, "joules_by_part", parts);
    if (kernel != KILN_WHOLE_ENTRY)
        return;
    if (target->family == FAMILY_WAFER)
        report_set(object, "pipelined_energy_joules",
                   report_real(pipelined_joules(target, profile)));
    report_set(object, "watts", report_real(watts(profile)));
    report_set(object, "clock_hz", report_real(kiln_profile_clock_hz(profile)));
    report_set(object, "area_mm2", report_real(area_estimate(target)));
}

static void print_parts(Text *text, const kiln_profile *profile)
{
    double total = kiln_profile_joules(profile, KILN_WHOLE_ENTRY), joules;
    const char *name;
    for (int i = 0; (name = kiln_profile_energy_part(profile, KILN_WHOLE_ENTRY, i, &joules)); i++)
        if (joules >= total / 200)
            text_format(text, "%s%s %.0f%%", i ? ", " : "\nspent on    ", name,
                        100 * joules / total);
}

void profile_energy_print_summary(Text *text, const Target *target, const kiln_profile *profile)
{
    text_add(text, "energy      ");
    report_quantity(text, kiln_profile_joules(profile, KILN_WHOLE_ENTRY), "J");
    text_add(text, " a run, at ");
    report_quantity(text, watts(profile), "W");
    if (target->power.static_watts == 0) {
        text_add(text, "; no static power is described");
    } else if (kiln_profile_throughput(profile) * kiln_profile_seconds(profile) > 1.01) {
        text_add(text, "; ");
        report_quantity(text, pipelined_joules(target, profile), "J");
        text_add(text, " for each input of a stream");
    }
    print_parts(text, profile);
    if (kiln_profile_clock_hz(profile) < target->clock.frequency_hz) {
        text_add(text, "\nclock       lowered from ");
        report_quantity(text, target->clock.frequency_hz, "Hz");
        text_add(text, " to ");
        report_quantity(text, kiln_profile_clock_hz(profile), "Hz");
        text_add(text, " by the cap of ");
        report_quantity(text, target->power.cap_watts, "W");
    }
    text_add(text, "\narea        ");
    report_rough(text, area_estimate(target));
    text_add(text, " mm2, as a rough estimate\n");
}
