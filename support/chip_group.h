/* A way to sort the chips of a system into equal groups, whose members lie `stride` apart. */
#ifndef KILN_SUPPORT_CHIP_GROUP_H
#define KILN_SUPPORT_CHIP_GROUP_H

#include "support/base.h"

enum { MAX_CHIPS = 16384 };

/* Where a group is optional, a size of 0 stands for none. */
typedef struct {
    int64_t stride, size;
} ChipGroup;

/* Each chip has the part of a tensor, along an axis, that is at its rank. */
typedef struct {
    ChipGroup group;
    int axis;
} ChipSplit;

static inline bool group_equal(ChipGroup a, ChipGroup b)
{
    return a.stride == b.stride && a.size == b.size;
}

static inline bool group_divides(ChipGroup group, int64_t chips)
{
    return group.stride > 0 && group.stride <= chips && group.size > 0 && group.size <= chips &&
           chips % (group.stride * group.size) == 0;
}

/* The rank that lies `hop` places on from a chip's own, round the group. */
static inline int64_t group_rank(ChipGroup group, int64_t chip, int64_t hop)
{
    return (chip / group.stride % group.size + hop % group.size + group.size) % group.size;
}

/* The chip that has that rank. */
static inline int group_peer(ChipGroup group, int64_t chip, int64_t hop)
{
    return (int)(chip + (group_rank(group, chip, hop) - group_rank(group, chip, 0)) * group.stride);
}

#endif
