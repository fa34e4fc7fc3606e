/* Tile copies into shared memory. A copy is waited for only when something reads its buffer, and a
 * barrier stands before one that would overwrite what other threads may still be reading. The
 * same goes for what threads write there from their registers. */
#include "compiler/simt/lowering.h"

void simt_barrier(Lowering *l)
{
    simt_emit_plain(l, SIMT_BARRIER);
    for (int i = 0; i < l->e.kernel->buffers.count; i++)
        l->buffers[i].is_read = l->buffers[i].is_written = false;
}

void simt_await_copies(Lowering *l)
{
    bool has_copies = false;
    for (int i = 0; i < l->e.kernel->buffers.count; i++) {
        has_copies |= l->buffers[i].is_arriving;
        l->buffers[i].is_arriving = false;
    }
    if (!has_copies)
        return;
    simt_emit_plain(l, SIMT_COPY_COMMIT);
    EMIT(&l->e, SIMT_COPY_WAIT, emitter_number(0));
    simt_barrier(l);
}

void simt_lower_copy(Lowering *l, const TileStatement *statement)
{
    BufferState *buffer = &l->buffers[statement->refs[0].index];
    if (buffer->is_arriving)
        simt_await_copies(l);
    if (buffer->is_read || buffer->is_written)
        simt_barrier(l);
    bool is_padded = statement->op == TILE_LOAD_PADDED;
    IsaOperand operands[ISA_MAX_OPERANDS];
    int count = emitter_operands(&l->e, statement, operands);
    emitter_add(&l->e, is_padded ? SIMT_COPY_PADDED : SIMT_COPY, operands, count);
    buffer->is_arriving = true;
}

void simt_await_operands(Lowering *l, const TileStatement *statement)
{
    const TileRef *begin = statement->refs, *end = begin + tile_ref_count(statement);
    for (const TileRef *ref = begin; ref < end; ref++) {
        if (ref->kind == REF_BUFFER && l->buffers[ref->index].is_arriving)
            simt_await_copies(l);
    }
    for (const TileRef *ref = begin; ref < end; ref++) {
        if (simt_lies_in(l, ref, TILE_SCRATCHPAD) &&
            (l->buffers[ref->index].is_written || (ref == begin && l->buffers[ref->index].is_read)))
            simt_barrier(l);
    }
    for (const TileRef *ref = begin; ref < end; ref++) {
        if (simt_lies_in(l, ref, TILE_SCRATCHPAD))
            *(ref == begin ? &l->buffers[ref->index].is_written : &l->buffers[ref->index].is_read) =
                true;
    }
}

void simt_guard_next_turn(Lowering *l, int index)
{
    const TileKernel *kernel = l->e.kernel;
    simt_await_copies(l);
    for (int s = index + 1, end = tile_loop_end(kernel, index); s < end; s++) {
        const TileStatement *statement = &kernel->statements.items[s];
        if (tile_op_info[statement->op].unit == UNIT_NONE ||
            !simt_lies_in(l, statement->refs, TILE_SCRATCHPAD))
            continue;
        const BufferState *buffer = &l->buffers[statement->refs[0].index];
        if (buffer->is_read || buffer->is_written)
            simt_barrier(l);
    }
}
