#include "cli/profile_system.h"

#include <inttypes.h>
#include <math.h>

#include "targets/area.h"

static json_t *whole(double count)
{
    return json_integer((int64_t)fmin(count, (double)TIMING_LIMIT));
}

json_t *profile_system_json(const Profiled *profiled)
{
    const SystemCounts *counts = &profiled->profile->timing.system;
    if (!counts->kinds)
        return json_null();
    json_t *object = json_pack("{sisisi}", "chips", profiled->program->chips, "kinds",
                               counts->kinds, "shown_chip", counts->shown_chip);
    report_set(object, "stages", json_integer(program_stage_count(profiled->program)));
    report_set(object, "area_mm2",
               report_real(area_estimate(&profiled->program->target) * profiled->program->chips));
    report_set(object, "macs", whole(counts->macs));
    report_set(object, "dram_bytes", whole(counts->dram_bytes));
    report_set(object, "energy_joules", report_real(counts->joules));
    report_set(object, "messages", whole(counts->messages));
    report_set(object, "sent_bytes", whole(counts->sent_bytes));
    report_set(object, "link_bytes", whole(counts->link_bytes));
    report_set(object, "busiest_link_cycles", json_integer(counts->busiest_link_cycles));
    return object;
}

void profile_system_print_summary(Text *text, const json_t *json)
{
    if (!report_count_of(json, "system.chips"))
        return;
    text_format(text, "chips       %" PRId64 ", which spend ",
                report_count_of(json, "system.chips"));
    report_quantity(text, report_real_of(json, "system.energy_joules"), "J");
    if (report_count_of(json, "system.stages") > 1)
        text_format(text, " a run; the rest is of one chip in each of %" PRId64 " stages",
                    report_count_of(json, "system.stages"));
    else
        text_format(text, " a run; the rest is of chip %" PRId64 ", the last to finish",
                    report_count_of(json, "system.shown_chip"));
    text_add(text, "\nmessages    ");
    report_count(text, report_count_of(json, "system.messages"));
    text_add(text, " between chips, of ");
    text_bytes(text, report_count_of(json, "system.sent_bytes"));
    text_format(text, "; the busiest link is taken for %.0f%% of the cycles\n",
                report_percent(report_count_of(json, "system.busiest_link_cycles"),
                               report_count_of(json, "cycles")));
}
