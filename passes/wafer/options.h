/* The rectangles that each kernel could have, in bands of several heights. */
#ifndef KILN_PASSES_WAFER_OPTIONS_H
#define KILN_PASSES_WAFER_OPTIONS_H

#include "passes/wafer/survey.h"

enum { MAX_HEIGHTS = 32 };

typedef struct {
    double cycles; /* estimated, beside the kernels that it reads; 0 for no option */
    int width, height;
    Cut cut;
} Option;

/* Those of one form within one height: ever wider, and ever faster. */
typedef ARRAY(Option) Options;

typedef struct {
    const Survey *survey;
    Allowance allowance;
    int height_count, heights[MAX_HEIGHTS]; /* ascending */
    Options *options;
} Catalogue;

/* It lives in the survey's arena. False when memory runs out. */
bool catalogue_build(Catalogue *catalogue, const Survey *survey);

static inline Options *catalogue_options(const Catalogue *catalogue, int form, int h)
{
    return &catalogue->options[form * catalogue->height_count + h];
}

#endif
