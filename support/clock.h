/* The host's time. No result may depend on it. */
#ifndef KILN_SUPPORT_CLOCK_H
#define KILN_SUPPORT_CLOCK_H

#include <time.h>

/* From an arbitrary start, and never going back. */
static inline double clock_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#endif
