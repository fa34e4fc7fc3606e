/* Seeded pseudo-random numbers that are the same on every host. */
#ifndef KILN_SUPPORT_RANDOM_H
#define KILN_SUPPORT_RANDOM_H

#include <stdint.h>

/* SplitMix64. Any state will do as a seed. */
static inline uint64_t random_next(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15u;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
    z = (z ^ z >> 27) * 0x94d049bb133111ebu;
    return z ^ z >> 31;
}

#endif
