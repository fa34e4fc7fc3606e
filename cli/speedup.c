#include "cli/speedup.h"

#include "cli/report.h"

/* A power cap may give two programs different clocks. */
typedef struct {
    int64_t cycles, interval; /* the latter is less only in a pipeline */
    double clock_hz;
} Pace;

/* Zero on failure. */
static Pace count_cycles(const kiln_program *program, Error *error)
{
    kiln_profile *profile = NULL;
    bool ok = program && api_succeeded(kiln_profile_create(program, NULL, NULL, &profile), error);
    int64_t cycles = ok ? kiln_profile_counter(profile, KILN_WHOLE_ENTRY, KILN_CYCLES) : 0;
    int64_t interval =
        ok ? kiln_profile_counter(profile, KILN_WHOLE_ENTRY, KILN_INTERVAL_CYCLES) : 0;
    double clock_hz = ok ? kiln_profile_clock_hz(profile) : 0;
    kiln_profile_destroy(profile);
    return (Pace){cycles, interval ? interval : cycles, clock_hz};
}

/* A chip may well run a model only at a lower precision, so a failure here is just a note. A pin
 * was chosen for the other program's kernels. */
static Pace count_own_cycles(Invocation *call, CompileOptions options)
{
    Error failure = {0};
    options.dump = (DumpOptions){0};
    options.pin_count = 0;
    kiln_program *program =
        api_adopt_program(compile_file(call->operand, &options, &failure), &failure);
    Pace pace = count_cycles(program, &failure);
    kiln_program_destroy(program);
    if (error_failed(&failure)) {
        error_prefix(&failure, "there are no cycles to compare with at the model's own precision");
        call_say(call, "note", error_message(&failure));
    }
    error_clear(&failure);
    return pace;
}

bool speedup_report(Invocation *call, CompileOptions options)
{
    if (!compile_keep_precision(&options))
        return true;
    progress_update(&call->progress, "profile", 0);
    Pace pace = count_cycles(call->program, &call->error);
    if (error_failed(&call->error))
        return false;
    Pace own_pace = target_has_floats(options.target) ? count_own_cycles(call, options) : (Pace){0};
    int64_t cycles = pace.cycles, own = own_pace.cycles;
    double clocks = own ? pace.clock_hz / own_pace.clock_hz : 1;
    double speedup = cycles ? clocks * (double)own / (double)cycles : 0;
    text_add(&call->text, "cycles      ");
    report_count(&call->text, cycles);
    if (own) {
        text_add(&call->text, ", against ");
        report_count(&call->text, own);
        text_format(&call->text, " at the model's own precision: %.2fx as fast", speedup);
    }
    if (own && (pace.interval < cycles || own_pace.interval < own))
        text_format(&call->text, " for one input, with %.2fx the throughput",
                    clocks * (double)own_pace.interval / (double)max_i64(pace.interval, 1));
    if (clocks != 1)
        text_format(&call->text, ", at %.2fx the clock under the power cap", clocks);
    text_add(&call->text, " (simulated)\n");
    report_set(call->json, "cycles", json_integer(cycles));
    report_set(call->json, "baseline_cycles", own ? json_integer(own) : json_null());
    report_set(call->json, "speedup", own ? report_real(speedup) : json_null());
    return true;
}
