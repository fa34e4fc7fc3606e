/* What would make a program fit a memory that it is too large for. */
#ifndef KILN_PASSES_FIT_ADVICE_H
#define KILN_PASSES_FIT_ADVICE_H

#include "passes/pass.h"

typedef struct {
    int64_t held;    /* constants and state, which chips can share out */
    int64_t working; /* the tensors of one run, which each is taken to need in full */
    int64_t available;
    int64_t state; /* which is a part of `held` */
} FitBytes;

/* Appends the number of chips and the precision that would do by those sizes, if any would. */
void fit_advise(Text *text, const IrModule *module, const Target *target, FitBytes bytes);

#endif
