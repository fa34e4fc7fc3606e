/* A part of a whole, kept as integers so that counts stay exact. */
#ifndef KILN_SUPPORT_SHARE_H
#define KILN_SUPPORT_SHARE_H

#include <stdint.h>

/* Zeroed, it is all of it. */
typedef struct {
    int64_t part, whole;
} Share;

/* Rounded down. Exact where the whole divides the count, which is not negative. */
static inline int64_t share_of(int64_t count, Share share)
{
    if (!share.whole)
        return count;
    double rest = (double)(count % share.whole) * (double)share.part / (double)share.whole;
    return count / share.whole * share.part + (int64_t)rest;
}

#endif
