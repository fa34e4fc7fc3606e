/* Schedule, for a wafer: lets successive inputs follow each other through kernels that lie side by
 * side. A result that is read some stages later gets a copy for each input that can be on its way
 * there, as far as its cores have room. And a kernel takes its operands in the order in which they
 * are ready, so that the early ones arrive while it waits for the last. */
#include "passes/wafer/flows.h"
#include "passes/wafer/wafer.h"

/* 0 for what comes from the host. */
static int stage_of_tensor(const Flows *flows, const int *stages, int tensor)
{
    const TensorFlow *flow = &flows->tensors[tensor];
    int stage = 0;
    for (int w = 0; w < flow->writers.count; w++)
        stage = (int)max_i64(stage, stages[flow->writers.items[w].kernel]);
    return stage;
}

static bool is_load(const TileStatement *statement)
{
    return tile_op_info[statement->op].unit == UNIT_LOAD;
}

static int find_stage(const Flows *flows, const int *stages, const TileKernel *kernel)
{
    int stage = 0;
    for (int s = 0; s < kernel->statements.count; s++) {
        if (is_load(&kernel->statements.items[s]))
            stage = (int)max_i64(
                stage, stage_of_tensor(flows, stages, kernel->statements.items[s].refs[1].index));
    }
    return stage + 1;
}

/* A `fresh`, and a load into its buffer. */
static bool starts_load(const TileKernel *kernel, int s)
{
    const TileStatement *at = &kernel->statements.items[s];
    return s + 1 < kernel->statements.count && at[0].op == TILE_FRESH && is_load(&at[1]) &&
           at[0].refs[0].index == at[1].refs[0].index;
}

static void sort_loads(const Flows *flows, const int *stages, TileKernel *kernel)
{
    TileStatement *statements = kernel->statements.items;
    for (int s = 2; s < kernel->statements.count; s++) {
        for (TileStatement *at = &statements[s];
             at - statements >= 2 && starts_load(kernel, (int)(at - statements)) &&
             starts_load(kernel, (int)(at - statements) - 2) &&
             at[-2].refs[0].index != at[0].refs[0].index &&
             stage_of_tensor(flows, stages, at[-1].refs[1].index) >
                 stage_of_tensor(flows, stages, at[1].refs[1].index);
             at -= 2) {
            TileStatement earlier[2] = {at[-2], at[-1]};
            memmove(at - 2, at, sizeof earlier);
            memcpy(at, earlier, sizeof earlier);
        }
    }
}

static void add_copies(const Flows *flows, const int *stages, TileProgram *program, int k,
                       const Target *target)
{
    TileKernel *kernel = &program->kernels.items[k];
    for (int s = 0; s < kernel->statements.count; s++) {
        const TileStatement *store = &kernel->statements.items[s];
        if (store->op != TILE_STORE || wafer_is_resident(program, kernel, store->refs[1].index) ||
            wafer_holds_state(program, kernel, store->refs[1].index))
            continue;
        const TensorFlow *flow = &flows->tensors[store->refs[0].index];
        TileBuffer *buffer = &kernel->buffers.items[store->refs[1].index];
        int64_t wanted = 1;
        for (int r = 0; r < flow->readers.count; r++)
            wanted = max_i64(wanted, 1 + stages[flow->readers.items[r].kernel] - stages[k]);
        int64_t spare = target->scratchpad.size_bytes - kernel->place.code_bytes -
                        tile_kernel_bytes(kernel, TILE_SCRATCHPAD);
        int64_t most =
            buffer->copies + max_i64(spare, 0) / max_i64(tile_buffer_copy_bytes(buffer), 1);
        buffer->copies =
            (int)max_i64(buffer->copies, min_i64(min_i64(wanted, most), TILE_MAX_PLACED_COPIES));
    }
}

bool wafer_schedule(TileProgram *program, const Target *target, Arena *arena, Error *error)
{
    Flows flows;
    int *stages = ARENA_NEW(arena, int, program->kernels.count);
    if (!stages)
        return error_no_memory(error);
    if (!flows_find(&flows, program, arena, error))
        return false;
    for (int k = 0; k < program->kernels.count; k++)
        stages[k] = find_stage(&flows, stages, &program->kernels.items[k]);
    for (int k = 0; k < program->kernels.count && !flows.takes_turns && !flows.has_marks; k++) {
        sort_loads(&flows, stages, &program->kernels.items[k]);
        add_copies(&flows, stages, program, k, target);
    }
    return true;
}
