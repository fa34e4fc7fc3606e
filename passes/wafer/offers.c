/* A state lies in its keeper's cores, so other kernels must get it from there. Those after the
 * keeper read what it stores. For those before, an offer is put at the start of the program: a
 * kernel on the same cores that only stores what they hold. */
#include "passes/kernel_writer.h"
#include "passes/wafer/flows.h"
#include "passes/wafer/wafer.h"

/* Makes the kernels from `first` to below `end` load another tensor, and says whether any does. */
static bool redirect(TileProgram *program, int first, int end, int from, int to)
{
    bool has_any = false;
    for (int k = first; k < end; k++) {
        const TileStatements *statements = &program->kernels.items[k].statements;
        for (int s = 0; s < statements->count; s++) {
            TileRef *ref = (TileRef *)tile_tensor_ref(&statements->items[s]);
            if (ref && ref->index == from)
                ref->index = to, has_any = true;
        }
    }
    return has_any;
}

/* Its code is counted in its keeper's. */
static bool make_offer(TileKernel *offer, const TileKernel *keeper, int tensor, Arena *arena,
                       Error *error)
{
    offer->place = keeper->place;
    offer->place.code_bytes = 0;
    TileBuilder b = {arena, &offer->statements, error};
    for (int s = 0; s < keeper->statements.count; s++) {
        const TileStatement *statement = &keeper->statements.items[s];
        if (statement->op == TILE_STORE) {
            TileRef refs[] = {statement->refs[0], statement->refs[1]};
            refs[0].index = tensor;
            tile_emit(&b,
                      &(TileStatement){TILE_STORE, .refs = refs, .lists = {statement->lists[0]}});
        } else if (statement->op != TILE_LOAD_PART) {
            tile_emit(&b, statement);
        }
    }
    return !error_failed(error) && offer->name &&
           ARRAY_PUSH(arena, &offer->buffers, *keeper->buffers.items);
}

bool wafer_offer_states(TileProgram *program, Arena *arena, Error *error)
{
    ARRAY(TileKernel) all = {0};
    bool ok = true;
    for (int k = 0, count = program->kernels.count; k < count && ok; k++) {
        const TileKernel *keeper = &program->kernels.items[k];
        const TileStatement *hold = wafer_hold(program, keeper);
        if (!hold)
            continue;
        int input = hold->refs[1].index, offered = program->tensors.count;
        bool is_read = redirect(program, 0, k, input, offered);
        if (!redirect(program, k + 1, count, input, wafer_last_statement(keeper)->refs[0].index) &&
            !is_read)
            continue;
        const TileTensor *state = &program->tensors.items[input];
        TileKernel offer = {kernel_name_part(arena, state->name, " (offer)")};
        TileTensor tensor = {TILE_TEMPORARY, state->name, state->dtype, state->shape,
                             .address = TILE_UNPLANNED};
        ok = make_offer(&offer, keeper, offered, arena, error) && ARRAY_PUSH(arena, &all, offer) &&
             ARRAY_PUSH(arena, &program->tensors, tensor);
    }
    for (int k = 0; k < program->kernels.count && all.count && ok; k++)
        ok = ARRAY_PUSH(arena, &all, program->kernels.items[k]);
    return (ok && (!all.count || ARRAY_KEEP(arena, &program->kernels, &all))) ||
           error_no_memory(error);
}
