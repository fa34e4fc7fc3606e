/* Gives a wafer's buffers their addresses: resident ones, states and those that a loop carries
 * first, then results that later kernels read, then the rest. Where kernels take turns on cores,
 * the first two kinds are kept apart over the whole program, as if every core had every kernel. */
#include "passes/heap.h"
#include "passes/wafer/flows.h"
#include "passes/wafer/wafer.h"

static int64_t bytes_of(const TileBuffer *buffer)
{
    return buffer->copies * tile_buffer_copy_bytes(buffer);
}

static void place_residents(const Flows *flows, TileProgram *program, int k, Heap *heap)
{
    TileKernel *kernel = &program->kernels.items[k];
    for (int b = 0; b < kernel->buffers.count; b++) {
        bool is_resident = wafer_is_resident(program, kernel, b) ||
                           flows_turn_back(flows, kernel, k, b) ||
                           wafer_holds_state(program, kernel, b);
        const TileKernel *first =
            &program->kernels.items[wafer_holds_state(program, kernel, b) && flows->takes_turns
                                        ? wafer_find_holder(program, kernel, 0)
                                        : k];
        if (first != kernel) {
            kernel->buffers.items[b].address =
                first->buffers.items[wafer_hold(program, first)->refs[0].index].address;
            continue;
        }
        kernel->buffers.items[b].address = is_resident ? heap->base : TILE_UNPLANNED;
        heap->base += is_resident ? bytes_of(&kernel->buffers.items[b]) : 0;
    }
}

/* Returns the end of the last buffer. */
static int64_t place_others(const Flows *flows, TileKernel *kernel, int k, Heap *heap)
{
    heap_release_dead(heap, k);
    for (int b = 0; b < kernel->buffers.count; b++) {
        TileBuffer *buffer = &kernel->buffers.items[b];
        int last_reader = flows_last_reader(flows, kernel, b);
        if (buffer->address == TILE_UNPLANNED && last_reader > k)
            buffer->address = heap_allocate(heap, bytes_of(buffer), last_reader);
    }
    int64_t end = heap_top(heap);
    for (TileBuffer *buffer = kernel->buffers.items;
         buffer < kernel->buffers.items + kernel->buffers.count; buffer++) {
        if (buffer->address == TILE_UNPLANNED)
            buffer->address = end, end += bytes_of(buffer);
    }
    return end;
}

static bool place_all(const Flows *flows, TileProgram *program, Heap *heap, const Target *target,
                      Error *error)
{
    int64_t kept_code = 0, streamed_code = 0;
    for (int k = 0; k < program->kernels.count && flows->takes_turns; k++) {
        const TilePlace *place = &program->kernels.items[k].place;
        place_residents(flows, program, k, heap);
        kept_code += place->is_streamed ? 0 : place->code_bytes;
        streamed_code = max_i64(streamed_code, place->is_streamed ? place->code_bytes : 0);
    }
    for (int k = 0; k < program->kernels.count; k++) {
        TileKernel *kernel = &program->kernels.items[k];
        if (!flows->takes_turns) {
            *heap = (Heap){heap->blocks};
            place_residents(flows, program, k, heap);
            kept_code = kernel->place.code_bytes;
        }
        int64_t needed = place_others(flows, kernel, k, heap) + kept_code + streamed_code;
        if (needed > target->scratchpad.size_bytes) {
            pass_does_not_fit(error, "each of its cores", needed, target->scratchpad.size_bytes,
                              "scratchpad");
            return error_prefix(error, "kernel %d", k);
        }
    }
    return true;
}

bool wafer_plan_buffers(TileProgram *program, const Target *target, Error *error)
{
    Arena arena = {0};
    Flows flows;
    int buffer_count = 0;
    for (int k = 0; k < program->kernels.count; k++)
        buffer_count += program->kernels.items[k].buffers.count;
    Heap heap = {ARENA_NEW(&arena, HeapBlock, buffer_count)};
    bool ok = (heap.blocks || error_no_memory(error)) &&
              flows_find(&flows, program, &arena, error) &&
              place_all(&flows, program, &heap, target, error);
    arena_free(&arena);
    return ok;
}
