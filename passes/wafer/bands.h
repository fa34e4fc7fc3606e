/* Packs kernels into bands of one height, which they fill in their order, eastwards and westwards
 * in turn, so a consumer lies beside its producer. */
#ifndef KILN_PASSES_WAFER_BANDS_H
#define KILN_PASSES_WAFER_BANDS_H

#include "passes/wafer/options.h"

/* A site's part of a band. */
typedef struct {
    const Option *option;
    double cycles; /* the option's, and those of what it reads from other bands */
    int x, y;
    const Option *wider; /* its next, while its band is filled */
    double gain;         /* the weight that each further column of that saves */
} Plot;

typedef struct {
    const Catalogue *catalogue;
    int h; /* the index of the height */
    int count;
    int *starts;   /* the first site of each band, and then the number of sites */
    Plot *plots;   /* by site */
    double weight; /* which the packing makes least; infinite if the kernels do not fit */
} Bands;

/* The bands live in the survey's arena. False only when memory runs out. */
bool bands_pack(Bands *bands, const Catalogue *catalogue, int h);
/* Shares each band's width out again, now that each site is known to take so many times its
 * estimate. */
void bands_refill(Bands *bands, const double *factors);

#endif
