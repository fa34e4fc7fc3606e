/* The sample inputs of calibration.
 *
 * Where all of a graph's inputs have the same first size, that is taken as the batch, and a file
 * may hold any number of its rows. Otherwise a row is a whole input.
 *
 * Where another size is a run-time length, rows differ in their shapes and cannot share a batch. A
 * row is then a whole input too, and takes as much of a file's batch as it has room for. */
#ifndef KILN_COMPILER_SAMPLES_H
#define KILN_COMPILER_SAMPLES_H

#include "ir/graph.h"

typedef struct {
    const char *file;
    const Tensor *inputs;   /* one without data is a new state */
    const int64_t *lengths; /* or NULL */
} SampleRow;

/* Starts zeroed. */
typedef struct {
    Arena arena;
    int input_count;
    Tensor *batch; /* an input's type and shape, and room for it */
    int64_t batch_rows;
    bool has_lengths;             /* that differ from row to row */
    int64_t lengths[LENGTHS_MAX]; /* of the batch, if so */
    ARRAY(SampleRow) rows;
    const char *misfit_file; /* the first with a tensor that is left out, but looks like a sample */
    Tensor misfit;
} Samples;

enum { SAMPLES_MAX_DEPTH = 8 }; /* of directories */

/* Whether a file in a directory of samples is read, by its name. */
bool samples_is_tensor_file(const char *name);
/* `path` is a tensor file, or a directory of those or of directories that each hold one sample. */
bool samples_read(Samples *samples, const char *path, const IrGraph *graph, Error *error);

/* Every `step`th row from `first` on. */
typedef struct {
    int first, step;
} SampleShare;

int samples_count_rows(const Samples *samples, SampleShare share);
int samples_count_batches(const Samples *samples, SampleShare share);
/* Fills in `batch`. The last is filled up with the first rows again. Returns the first's file. */
const char *samples_make_batch(Samples *samples, SampleShare share, int index);

#endif
