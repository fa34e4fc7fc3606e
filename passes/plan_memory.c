/* Plan memory: gives every tensor and buffer an address.
 *
 * Constants follow one another, and so do states. Inputs and outputs keep their places throughout.
 * A temporary takes the smallest gap that it fits, for as long as it lives. Shared ones have the
 * lowest addresses, which are the sram's; one that finds no gap there goes to DRAM. On chip a
 * kernel has the memories to itself, unless its family plans them. Registers are left to the
 * backend. On a mesh, temporaries stay in the buffers that they are computed in, and the family
 * plans those. */
#include "passes/awaits.h"
#include "passes/family.h"
#include "passes/fit_advice.h"
#include "passes/heap.h"
#include "passes/lives.h"

/* Each tensor starts a burst, and a line of the host's cache. */
static int64_t alignment_of(const Target *target)
{
    return round_up(max_i64(target->dram.burst_bytes, 1), 64);
}

static int64_t aligned_bytes(const TileTensor *tensor, const Target *target)
{
    return round_up(tile_tensor_bytes(tensor), alignment_of(target));
}

/* A kernel that fills a place soon after another has read it must wait for that one on all cores.
 * So places rest for a few kernels where there is room. */
static void place_shared(TileTensor *tensor, const Life *life, Heap *heap, const Target *target)
{
    enum { RESTING_KERNELS = 2 };
    int64_t bytes = aligned_bytes(tensor, target);
    for (int rest = RESTING_KERNELS; rest >= 0; rest--) {
        heap_release_dead(heap, life->first - rest);
        if (max_i64(heap_largest_gap(heap), target->sram.size_bytes - heap_top(heap)) >= bytes) {
            tensor->address = heap_allocate(heap, bytes, life->last);
            return;
        }
    }
    tensor->kind = TILE_TEMPORARY;
}

/* False when memory runs out. */
static bool place_temporaries(TileProgram *program, TileTensorKind kind, Heap *heap,
                              const Target *target)
{
    Arena arena = {0};
    Lives lives = lives_find(program, kind, &arena);
    heap->blocks = ARENA_NEW(&arena, HeapBlock, program->tensors.count);
    bool ok = lives.items && heap->blocks;
    for (const Life *life = lives.items; ok && life < lives.items + lives.count; life++) {
        TileTensor *tensor = &program->tensors.items[life->tensor];
        if (kind == TILE_SHARED) {
            place_shared(tensor, life, heap, target);
            continue;
        }
        heap_release_dead(heap, life->first);
        tensor->address = heap_allocate(heap, aligned_bytes(tensor, target), life->last);
    }
    arena_free(&arena);
    return ok;
}

/* Gives the bytes of the sram that are used, or -1 when memory runs out. */
static int64_t plan_sram(TileProgram *program, const Target *target)
{
    bool has_any = false;
    for (int i = 0; i < program->tensors.count; i++) {
        TileTensor *tensor = &program->tensors.items[i];
        has_any |= tensor->kind == TILE_SHARED;
        tensor->address = tensor->kind == TILE_SHARED ? TILE_UNPLANNED : tensor->address;
    }
    Heap heap = {0};
    return !has_any || place_temporaries(program, TILE_SHARED, &heap, target) ? heap.peak : -1;
}

bool pass_does_not_fit(Error *error, const char *what, int64_t needed, int64_t available,
                       const char *setting)
{
    Text text = {0};
    text_format(&text, "%s needs ", what);
    text_bytes(&text, needed);
    text_format(&text, ", but %s.size is ", setting);
    text_bytes(&text, available);
    error_set(error, ERROR_UNSUPPORTED, "%s", text_string(&text));
    text_free(&text);
    return false;
}

/* An input and the output that replaces it have one place. Returns the bytes of them all. */
static int64_t plan_state(TileProgram *program, const Target *target)
{
    int64_t end = 0;
    TileTensor *tensors = program->tensors.items;
    for (int i = 0; i < program->tensors.count; i++) {
        if (!tensors[i].state)
            continue;
        int first = 0;
        while (tensors[first].state != tensors[i].state)
            first++;
        tensors[i].address = first < i ? tensors[first].address : end;
        end = max_i64(end, tensors[i].address + aligned_bytes(&tensors[i], target));
    }
    return end;
}

/* Returns their bytes, those of earlier entries included. */
static int64_t plan_constants(TileProgram *program, const Target *target)
{
    int64_t end = round_up(program->shared_bytes, alignment_of(target));
    for (int i = 0; i < program->tensors.count; i++) {
        TileTensor *tensor = &program->tensors.items[i];
        if (tensor->kind != TILE_CONSTANT ||
            (program->shared_bytes && tensor->address != TILE_UNPLANNED))
            continue;
        tensor->address = end;
        end += aligned_bytes(tensor, target);
    }
    return end;
}

static bool refuse(const IrModule *module, const Target *target, FitBytes bytes, Error *error)
{
    Error sizes = {0};
    Text advice = {0};
    pass_does_not_fit(&sizes, module->graph->system.chips > 1 ? "each chip" : "the program",
                      bytes.held + bytes.working, bytes.available, "dram");
    fit_advise(&advice, module, target, bytes);
    error_set(error, ERROR_UNSUPPORTED, "%s%s", error_message(&sizes), text_string(&advice));
    error_clear(&sizes);
    text_free(&advice);
    return false;
}

static bool plan_tensors(IrModule *module, const Target *target, Error *error)
{
    TileProgram *program = module->tiles;
    int64_t sram_bytes = plan_sram(program, target);
    if (sram_bytes < 0)
        return error_no_memory(error);
    Heap heap = {.base = sram_bytes};
    for (int i = 0; i < program->tensors.count; i++) {
        TileTensor *tensor = &program->tensors.items[i];
        if (tensor->kind == TILE_TEMPORARY)
            tensor->address = TILE_UNPLANNED;
        if (tensor->kind > TILE_OUTPUT || tensor->state)
            continue;
        tensor->address = heap.base;
        heap.base += aligned_bytes(tensor, target);
    }
    heap.peak = pass_family(target)->places ? awaits_place_in_host(program, heap.base) : heap.base;
    bool ok =
        pass_family(target)->places || place_temporaries(program, TILE_TEMPORARY, &heap, target);
    int64_t state_bytes = plan_state(program, target);
    FitBytes bytes = {plan_constants(program, target) + state_bytes, heap.peak - sram_bytes,
                      target_off_chip_bytes(target), state_bytes};
    if (ok && bytes.held + bytes.working > bytes.available)
        return refuse(module, target, bytes, error);
    return ok || error_no_memory(error);
}

/* Buffers whose sizes keep the others aligned go first. */
bool pass_place_buffers(TileKernel *kernel, const int64_t *starts, const Target *target,
                        Error *error)
{
    int64_t ends[TILE_MEMORY_COUNT];
    memcpy(ends, starts, sizeof ends);
    for (int is_odd = 0; is_odd < 2; is_odd++) {
        for (int i = 0; i < kernel->buffers.count; i++) {
            TileBuffer *buffer = &kernel->buffers.items[i];
            if (buffer->memory == TILE_REGISTERS ||
                (tile_buffer_copy_bytes(buffer) % 64 != 0) != is_odd)
                continue;
            buffer->address = ends[buffer->memory];
            ends[buffer->memory] += buffer->copies * tile_buffer_copy_bytes(buffer);
        }
    }
    for (int m = 0; m < TILE_MEMORY_COUNT; m++) {
        int64_t capacity = pass_capacity_bytes(target, (TileMemory)m);
        if (ends[m] > capacity)
            return pass_does_not_fit(error, "it", ends[m], capacity, tile_memory_names[m]);
    }
    return true;
}

bool pass_plan_memory(IrModule *module, const PassContext *context, Error *error)
{
    const PassFamily *family = pass_family(context->target);
    if (family->plan_buffers && !family->plan_buffers(module->tiles, context->target, error))
        return false;
    for (int k = 0; k < module->tiles->kernels.count && !family->plan_buffers; k++) {
        if (!pass_place_buffers(&module->tiles->kernels.items[k], (int64_t[TILE_MEMORY_COUNT]){0},
                                context->target, error))
            return error_prefix(error, "kernel %d", k);
    }
    return (!context->shared || shared_constants_find(context->shared, module, error)) &&
           plan_tensors(module, context->target, error);
}
