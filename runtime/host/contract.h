/* A contraction, arranged as a batch of matrix products. */
#ifndef KILN_RUNTIME_HOST_CONTRACT_H
#define KILN_RUNTIME_HOST_CONTRACT_H

#include "runtime/host/internal.h"

/* Each axis is a nest over the three views, flattened in row-major order. View 0 is the result.
 * View `b` lies along the columns, which are vectorised, and view `a` along the rows. */
typedef struct {
    const Nest *batch, *rows, *columns, *depth;
    int64_t batch_count, row_count, column_count, depth_count;
    int a, b;
    bool depthwise; /* `a` runs densely along the columns too */
    bool accumulate;
    SumKind sum;
    int32_t ceiling; /* as in Strip */
    HostRows expected;
} Contraction;

/* One thread's share: some rows and columns of one matrix of the batch. */
typedef struct {
    char *data[3];
    int64_t row_begin, row_end, column_begin, column_end;
} ContractionPart;

/* For results of four bytes, on the kernels. */
void contract_packed(const Kernels *kernels, const Contraction *contraction,
                     const ContractionPart *part, void *workspace);
/* For any other. */
void contract_plain(const Contraction *contraction, const ContractionPart *part);

#endif
