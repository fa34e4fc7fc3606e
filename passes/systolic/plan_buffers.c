/* Gives a systolic kernel's buffers their addresses, below the resident tensors. Where there is
 * room they keep clear of the buffers of the kernel before, which may still be in use. */
#include "passes/family.h"
#include "passes/systolic/systolic.h"

typedef struct {
    int64_t start, end;
} Range;

/* Lowers the ceiling of each kernel in the life of a resident tensor to that tensor's address. */
static void find_ceilings(const TileProgram *program, int *last_seen, int64_t *ceilings)
{
    for (int k = 0; k < program->kernels.count; k++) {
        const TileStatements *statements = &program->kernels.items[k].statements;
        for (const TileStatement *s = statements->items; s < statements->items + statements->count;
             s++) {
            for (const TileRef *ref = s->refs; ref < s->refs + tile_ref_count(s); ref++) {
                const TileTensor *tensor =
                    ref->kind == REF_TENSOR ? &program->tensors.items[ref->index] : NULL;
                if (!tensor || tensor->kind != TILE_RESIDENT)
                    continue;
                for (int at = last_seen[ref->index] ? last_seen[ref->index] : k; at <= k; at++)
                    ceilings[at] = min_i64(ceilings[at], tensor->address);
                last_seen[ref->index] = k + 1;
            }
        }
    }
}

static bool plan_kernel(TileKernel *kernel, const Target *target, int64_t ceiling, Range *before,
                        Error *error)
{
    int64_t starts[TILE_MEMORY_COUNT] = {0};
    for (TileMemory m = TILE_SCRATCHPAD; m <= TILE_ACCUMULATOR; m++) {
        int64_t bytes = tile_kernel_bytes(kernel, m), above = round_up(before[m].end, 64);
        int64_t room = m == TILE_SCRATCHPAD ? ceiling : pass_capacity_bytes(target, m);
        if (bytes > room && room < pass_capacity_bytes(target, m))
            return error_set(error, ERROR_INPUT, "its buffers reach into a resident tensor");
        if (kernel->is_overlapped && bytes > before[m].start && above + bytes <= room)
            starts[m] = above;
        if (bytes)
            before[m] = (Range){starts[m], starts[m] + bytes};
    }
    return pass_place_buffers(kernel, starts, target, error);
}

bool systolic_plan_buffers(TileProgram *program, const Target *target, Error *error)
{
    Arena arena = {0};
    int *last_seen = ARENA_NEW(&arena, int, program->tensors.count);
    int64_t *ceilings = ARENA_NEW(&arena, int64_t, program->kernels.count);
    bool ok = (last_seen && ceilings) || error_no_memory(error);
    for (int k = 0; k < program->kernels.count && ok; k++)
        ceilings[k] = target->scratchpad.size_bytes;
    if (ok)
        find_ceilings(program, last_seen, ceilings);
    Range before[TILE_MEMORY_COUNT] = {{0}};
    for (int k = 0; k < program->kernels.count && ok; k++)
        ok = plan_kernel(&program->kernels.items[k], target, ceilings[k], before, error) ||
             error_prefix(error, "kernel %d", k);
    arena_free(&arena);
    return ok;
}
