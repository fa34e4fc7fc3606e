/* The kernels that fusion would make of a decomposed graph, in outline, for the passes that move or
 * cut whole kernels. */
#ifndef KILN_PASSES_KERNEL_LIST_H
#define KILN_PASSES_KERNEL_LIST_H

#include "passes/estimate.h"
#include "passes/pass.h"
#include "passes/users.h"

typedef struct {
    IrValue position, tensor; /* as in Kernel; the tensor is the one that it stores */
    IrValue anchor;
    Work work; /* without the tensors that are not constant, which are listed below */
    int member_count, load_count;
    const IrValue *members, *loads; /* no tensor is listed twice */
} ListedKernel;

/* The kernels, by index, that touch a tensor first and last. */
typedef struct {
    int first, last;
    int64_t bytes; /* 0 for what is no temporary: inputs and outputs have places of their own */
} TensorLife;

typedef struct {
    Users users;
    ARRAY(ListedKernel) kernels; /* in the order in which they run, less copies to outputs */
    TensorLife *lives;           /* by value */
    int64_t *live_bytes;         /* of temporaries, while each kernel runs */
} KernelList;

/* Drops the graph's dead values. The list lives in `arena`. */
bool kernel_list_make(KernelList *list, IrGraph *graph, const PassContext *context, Arena *arena,
                      Error *error);

#endif
