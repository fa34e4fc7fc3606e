/* Shares lane registers among a kernel's buffers. Those with as many values and words take turns,
 * whatever their types, so a cast works in place. The search counts from a plan what the backend
 * will later assign from the statements, and never counts less. */
#ifndef KILN_PASSES_SIMT_REGISTERS_H
#define KILN_PASSES_SIMT_REGISTERS_H

#include "passes/tiling.h"

typedef struct {
    int first, last; /* in half statements; 0 for a buffer that takes no registers */
    uint32_t dims;
    int words;
    int home; /* the buffer whose registers it takes, which may be itself; or -1 */
} RegisterLife;

/* Each fills in a life for each buffer. `held` are the axes along which a thread may have
 * several values. */
void simt_share_planned_registers(RegisterLife *lives, const TilePlan *plan, const Kernel *kernel,
                                  uint32_t held);
void simt_share_registers(RegisterLife *lives, const TileKernel *kernel);

/* No fewer than a thread of the kernel needs. `lives` is room for one for each buffer. */
int64_t simt_count_registers(RegisterLife *lives, const TileKernel *kernel, int64_t warp);

#endif
