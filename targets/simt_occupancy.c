#include "targets/simt_occupancy.h"

/* Registers are handed out to whole warps. */
Occupancy simt_occupancy(const Target *target, BlockNeeds needs)
{
    int64_t warps = ceil_div(needs.threads, target->cores.warp);
    int64_t register_bytes = warps * target->cores.warp * needs.registers * 4;
    const int64_t allowed[LIMIT_COUNT] = {
        [LIMIT_BLOCKS] = target->cores.blocks,
        [LIMIT_WARPS] = needs.threads > target->cores.threads ? 0 : target->cores.warps / warps,
        [LIMIT_REGISTERS] =
            register_bytes ? target->cores.register_bytes / register_bytes : INT64_MAX,
        [LIMIT_SHARED] =
            needs.shared_bytes ? target->scratchpad.size_bytes / needs.shared_bytes : INT64_MAX,
    };
    Occupancy occupancy = {INT64_MAX};
    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        if (allowed[limit] < occupancy.blocks)
            occupancy = (Occupancy){allowed[limit], (BlockLimit)limit};
    }
    return occupancy;
}
