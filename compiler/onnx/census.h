/* Which operators a model uses, in its subgraphs and through its functions too. */
#ifndef KILN_COMPILER_ONNX_CENSUS_H
#define KILN_COMPILER_ONNX_CENSUS_H

#include "compiler/onnx/body.h"

/* Starts zeroed, and lives in the model's arena. */
typedef struct {
    ARRAY(OnnxOperatorUse) operators; /* sorted by name */
    int64_t node_count;               /* with every call expanded */
    int64_t written_count;            /* with each function that is called counted once */
} OnnxCensus;

/* Refuses recursion, and calls that nest or multiply beyond the limits, without expanding any. */
bool onnx_take_census(OnnxModel *model, OnnxCensus *census, Error *error);

#endif
