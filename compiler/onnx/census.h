/* Which operators a model uses, subgraphs included. */
#ifndef KILN_COMPILER_ONNX_CENSUS_H
#define KILN_COMPILER_ONNX_CENSUS_H

#include "compiler/onnx/operators.h"

typedef struct {
    const char *name;          /* as in OnnxOperatorUse */
    const OnnxOperator *op;    /* NULL if it is not supported */
    ARRAY(const char *) nodes; /* their names */
} OnnxCensusEntry;

/* Starts zeroed, and lives in the model's arena. */
typedef struct {
    ARRAY(OnnxCensusEntry) entries; /* sorted by name */
    const OnnxOperator **ops;       /* of each node of the main graph */
} OnnxCensus;

bool onnx_take_census(OnnxModel *model, OnnxCensus *census, Error *error);

/* Fails with a list of all unsupported operators, and of every node that uses one. */
bool onnx_check_supported(const OnnxCensus *census, Error *error);

#endif
