#include "cli/targets_figures.h"

#include <math.h>

#include "cli/report.h"
#include "targets/area.h"

Figures figures_of(const Target *target)
{
    static const DType usual[] = {DTYPE_F32, DTYPE_BF16, DTYPE_F16, DTYPE_I16, DTYPE_I8};
    double hertz = target->clock.frequency_hz;
    Figures figures = {target, (double)(target_core_count(target) * target->vector.lanes) * hertz,
                       .dram_bytes = target->dram.size_bytes, target->dram.bytes_per_second};
    for (int number = 0; number < FORMAT_LIMIT; number++) {
        const TargetFormat *format = format_find(target, number);
        figures.peaks[number] = format ? target_peak_macs_per_cycle(target, format) * hertz : 0;
    }
    for (int i = 0; i < COUNT_OF(usual) && !target_has_matrix_unit(target); i++) {
        if (target_has_floats(target) || !dtype_is_float(usual[i]))
            figures.peaks[usual[i]] = figures.lane_peak;
    }
    for (int i = 0; i < target->io.tier_count; i++) {
        figures.dram_bytes += target->io.tiers[i].size_bytes;
        figures.dram_bytes_per_second =
            fmax(figures.dram_bytes_per_second, target->io.tiers[i].bytes_per_second);
    }
    return figures;
}

double figures_ridge(const Figures *figures, double peak)
{
    return figures->dram_bytes ? 2 * peak / figures->dram_bytes_per_second : 0;
}

json_t *figures_json(const Figures *figures)
{
    const Target *target = figures->target;
    json_t *object = json_object(), *peaks = json_object(), *ridges = json_object();
    for (int format = 0; format < FORMAT_LIMIT; format++) {
        double peak = figures->peaks[format];
        if (peak > 0)
            report_set(peaks, format_name(format), report_real(peak));
        if (peak > 0 && figures->dram_bytes)
            report_set(ridges, format_name(format), report_real(figures_ridge(figures, peak)));
    }
    report_set(object, "name", report_string(target->name));
    report_set(object, "family", json_string(target_family_name(target->family)));
    report_set(object, "peak_macs_per_second", peaks);
    report_set(object, "lane_macs_per_second", report_real(figures->lane_peak));
    report_set(object, "on_chip_bytes", json_integer((json_int_t)target_on_chip_bytes(target)));
    report_set(object, "dram_capacity_bytes", json_integer(figures->dram_bytes));
    report_set(object, "dram_bytes_per_second", report_real(figures->dram_bytes_per_second));
    report_set(object, "ridge_operations_per_byte", ridges);
    report_set(object, "area_mm2", report_real(area_estimate(target)));
    report_set(object, "validated", json_boolean(target->validation.points > 0));
    report_set(object, "attributes", report_attributes(target));
    return object;
}
