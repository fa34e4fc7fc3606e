/* Plan memory: gives every tensor and buffer an address.
 *
 * Constants follow one another. Inputs and outputs keep their places throughout. A temporary lives
 * from the first kernel that touches it to the last, and through any loop that it enters or
 * leaves, and takes the smallest gap that it fits. On chip a kernel has the memories to itself,
 * unless its family plans them. Registers are left to the backend. On a mesh,
 * temporaries stay in the buffers that they are computed in, and the family plans those. */
#include "passes/family.h"
#include "passes/heap.h"

/* Each tensor starts a burst, and a line of the host's cache. */
static int64_t aligned_bytes(const TileTensor *tensor, const Target *target)
{
    return round_up(tile_tensor_bytes(tensor), round_up(max_i64(target->dram.burst_bytes, 1), 64));
}

/* From the first kernel that needs a temporary's place to the last. */
typedef struct {
    int tensor, first, last;
} Life;

typedef struct {
    const TileProgram *program;
    Life *lives;         /* in the order in which the temporaries are first touched */
    int *life_of, count; /* 1 + the index of each tensor's */
} Lives;

static void touch(Lives *l, int tensor, int kernel)
{
    if (l->program->tensors.items[tensor].kind != TILE_TEMPORARY)
        return;
    if (!l->life_of[tensor]) {
        l->lives[l->count] = (Life){tensor, kernel};
        l->life_of[tensor] = ++l->count;
    }
    l->lives[l->life_of[tensor] - 1].last = kernel;
}

static void find_lives(Lives *l, const TileNesting *nesting)
{
    for (int k = 0; k < l->program->kernels.count; k++) {
        const TileKernel *kernel = &l->program->kernels.items[k];
        if (tile_mark_has_flag(kernel->mark))
            touch(l, kernel->mark.flag, k);
        for (int s = 0; s < kernel->statements.count; s++) {
            const TileRef *ref = tile_tensor_ref(&kernel->statements.items[s]);
            if (ref)
                touch(l, ref->index, k);
        }
    }
    for (Life *life = l->lives; life < l->lives + l->count; life++) {
        Life touched = *life;
        life->first = tile_extend_life(nesting, touched.last, touched.first);
        life->last = tile_extend_life(nesting, touched.first, touched.last);
    }
    for (int i = 1; i < l->count; i++) { /* only those that start in a region have to move */
        for (Life *at = &l->lives[i]; at > l->lives && at[-1].first > at->first; at--) {
            Life earlier = at[-1];
            at[-1] = *at;
            *at = earlier;
        }
    }
}

/* False when memory runs out. */
static bool place_temporaries(TileProgram *program, Heap *heap, const Target *target)
{
    Arena arena = {0};
    int count = program->tensors.count;
    Lives l = {program, ARENA_NEW(&arena, Life, count), ARENA_NEW(&arena, int, count)};
    const TileNesting *nesting = tile_find_nesting(program, &arena);
    heap->blocks = ARENA_NEW(&arena, HeapBlock, count);
    bool ok = l.lives && l.life_of && nesting && heap->blocks;
    if (ok)
        find_lives(&l, nesting);
    for (int i = 0; i < l.count; i++) {
        TileTensor *tensor = &program->tensors.items[l.lives[i].tensor];
        heap_release_dead(heap, l.lives[i].first);
        tensor->address = heap_allocate(heap, aligned_bytes(tensor, target), l.lives[i].last);
    }
    arena_free(&arena);
    return ok;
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

static bool plan_tensors(TileProgram *program, const Target *target, Error *error)
{
    Heap heap = {0};
    int64_t constant_bytes = 0;
    for (int i = 0; i < program->tensors.count; i++) {
        TileTensor *tensor = &program->tensors.items[i];
        if (tensor->kind == TILE_RESIDENT)
            continue;
        int64_t *end = tensor->kind == TILE_CONSTANT ? &constant_bytes : &heap.base;
        tensor->address = tensor->kind == TILE_TEMPORARY ? TILE_UNPLANNED : *end;
        *end += tensor->kind == TILE_TEMPORARY ? 0 : aligned_bytes(tensor, target);
    }
    heap.peak = heap.base;
    bool ok = pass_family(target)->places || place_temporaries(program, &heap, target);
    if (ok && constant_bytes + heap.peak > target_off_chip_bytes(target))
        return pass_does_not_fit(error, "the program", constant_bytes + heap.peak,
                                 target_off_chip_bytes(target), "dram");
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
    return plan_tensors(module->tiles, context->target, error);
}
