/* Runs a graph on samples as it would be lowered, and measures the error of its outputs.
 *
 * An input's error is the norm of an output's error over the norm of that output, for the worst
 * float output. */
#ifndef KILN_COMPILER_CALIBRATION_TRIAL_H
#define KILN_COMPILER_CALIBRATION_TRIAL_H

#include "compiler/calibration.h"

typedef struct {
    CalibrationRun *run;
    SampleShare share;
    const Ranges *ranges; /* attached to the run's graph */
    Arena arena;
    int batch_count;
    Tensor *expected; /* by batch and output, and then room for one trial's */
} Trials;

typedef struct {
    int count;
    double sum, squares, largest;
} TrialErrors;

typedef enum {
    TRIAL_PRODUCTS, /* only the products are lowered, and their sums are exact */
    TRIAL_MACHINE,  /* with the machine's accumulator, and its fixed point if it has no floats */
} TrialDepth;

/* Counts of rows are rounded up to whole batches, and cut to those that there are. */
bool trials_start(Trials *trials, CalibrationRun *run, SampleShare share, const Ranges *ranges,
                  int rows);
/* A failure is left in the run's error. */
TrialErrors trials_measure(Trials *trials, PrecisionRequest request, TrialDepth depth, int rows);
void trials_free(Trials *trials);

#endif
