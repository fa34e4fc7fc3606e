/* What quantizing learns from sample inputs: ranges, and which products must stay wide. */
#ifndef KILN_COMPILER_CALIBRATION_H
#define KILN_COMPILER_CALIBRATION_H

#include "compiler/evaluator.h"
#include "compiler/histogram.h"
#include "compiler/samples.h"
#include "passes/pass.h"

/* Zeroed, it asks for nothing. */
typedef struct {
    const char *samples;
    const char *ranges, *saved_ranges; /* files to read and to write */
    RangeMethod method;
    double percentile; /* or 0 for the default */
    double max_error;
    bool may_assume; /* the program will only be timed, so it needs no real ranges */
} CalibrationOptions;

/* Starts zeroed. It serves further compilations of the same model with the same options. */
typedef struct {
    bool is_settled;
    const char *entry; /* the name of the graph that settled it, or NULL */
    Ranges ranges;
    ARRAY(PrecisionOverride) overrides; /* all of them, if there is a `max_error` */
    ARRAY(const char *) notes;
} Calibration;

/* Takes "minmax", "mse", "percentile" or such as "percentile=99.9". */
bool calibration_find_method(const char *name, CalibrationOptions *options, Error *error);
/* Fails on options that lack another, or that would do nothing. */
bool calibration_check(const CalibrationOptions *options, const PrecisionRequest *request,
                       Error *error);

/* Settles it if need be, attaches its ranges to the graph, and points the context at it. */
bool calibration_apply(Calibration *calibration, const CalibrationOptions *options, IrGraph *graph,
                       PassContext *context, Error *error);
void calibration_free(Calibration *calibration);

/* What the stages of settling share. */
typedef struct {
    const CalibrationOptions *options;
    const PassContext *context;
    const IrGraph *original;
    IrGraph *graph; /* a copy whose constants are settled */
    Samples samples;
    Host *host;
    Error *error;
} CalibrationRun;

/* Once the work is cancelled, the next batch fails. */
static inline void calibration_report(const CalibrationRun *run, const char *stage, double fraction)
{
    monitor_report(run->context->monitor, stage, fraction, run->error);
}

/* Frees the text. */
bool calibration_add_note(Calibration *calibration, Text *note, Error *error);

/* Runs a graph on one batch. The caller frees the outputs' data. */
bool calibration_run_batch(CalibrationRun *run, const IrGraph *graph, const IrHooks *hooks,
                           SampleShare share, int index, Tensor *outputs);

bool calibration_measure_ranges(CalibrationRun *run, SampleShare share, Ranges *ranges);
/* Widens products, the most sensitive first, until the error on these samples is small enough. */
bool calibration_meet_error(CalibrationRun *run, SampleShare share, Calibration *calibration);

#endif
