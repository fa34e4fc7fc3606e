/* Halo exchange. Where cores load overlapping windows of a tensor, each can load just a part of its
 * own instead, so that the tensor enters the rectangle once, and take its window from those parts:
 * mostly from itself, and the rim from its neighbours. */
#ifndef KILN_PASSES_HALO_H
#define KILN_PASSES_HALO_H

#include "passes/kernel.h"

/* A core's own part is a window that is as long as its stride. The parts together make a tensor of
 * their own, which lies in those cores. */
typedef struct {
    int step;
    uint32_t taps;        /* the reduced axes of the windows, which cores must not share out */
    uint32_t overlapping; /* the axes along which windows overlap */
    int64_t own_taps[MAX_RANK];
    Shape shape;          /* of that tensor */
    KernelAccess own;     /* the part, in the tensor that the step loads */
    KernelAccess offered; /* the part, in the parts' tensor */
    KernelAccess window;  /* the step's window, in that */
} Halo;

/* False if a load has no windows that overlap, or the parts would not cover what it reads, as in a
 * convolution without padding. */
bool halo_find(Halo *halo, const Kernel *kernel, int step);

/* The shape of the own part of a core that has these blocks. */
Shape halo_own_shape(const Halo *halo, const int64_t *blocks);

#endif
