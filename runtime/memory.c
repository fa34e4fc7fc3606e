/* Memories are anonymous mappings, so a description may give the machine far more than the host
 * has, as long as the program does not use it. */
#include "runtime/memory.h"

#include <stdlib.h>
#include <sys/mman.h>

/* ASan does not know where a mapping ends, so a fuzzer's memories lie between poisoned margins. */
#ifdef KILN_FUZZ
#include <sanitizer/asan_interface.h>
enum { MARGIN_BYTES = 64 * 1024 };
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes) (void)(start)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes) (void)(start)
enum { MARGIN_BYTES = 0 };
#endif

enum { HUGE_PAGE_BYTES = 2 << 20 };

/* The kernel aligns a mapping for huge pages if its length is a multiple of one. */
static size_t mapped_bytes(int64_t size_bytes)
{
    return 2 * MARGIN_BYTES + (size_t)(size_bytes < HUGE_PAGE_BYTES
                                           ? max_i64(size_bytes, 1)
                                           : round_up(size_bytes, HUGE_PAGE_BYTES));
}

void *memory_reserve(int64_t size_bytes)
{
    char *start = mmap(NULL, mapped_bytes(size_bytes), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return NULL;
#if defined(MADV_HUGEPAGE) && !defined(KILN_FUZZ)
    /* Strided tiles touch many pages. This is only advice, so a refusal does not matter. */
    if (size_bytes >= HUGE_PAGE_BYTES)
        madvise(start, mapped_bytes(size_bytes), MADV_HUGEPAGE);
#endif
    ASAN_POISON_MEMORY_REGION(start, MARGIN_BYTES);
    ASAN_POISON_MEMORY_REGION(start + MARGIN_BYTES + size_bytes, MARGIN_BYTES);
    return start + MARGIN_BYTES;
}

void memory_release(void *bytes, int64_t size_bytes)
{
    if (!bytes)
        return;
    char *start = (char *)bytes - MARGIN_BYTES;
    ASAN_UNPOISON_MEMORY_REGION(start, MARGIN_BYTES);
    ASAN_UNPOISON_MEMORY_REGION(start + MARGIN_BYTES + size_bytes, MARGIN_BYTES + 8);
    munmap(start, mapped_bytes(size_bytes));
}

int64_t memory_size(const Program *program, Space space)
{
    switch (space) {
    case SPACE_DRAM: return program->dram_bytes;
    case SPACE_CONSTANT: return program->constants.size_bytes;
    case SPACE_STATE: return program->state_bytes;
    case SPACE_SCRATCHPAD: return program->target.scratchpad.size_bytes;
    case SPACE_ACCUMULATOR: return program->target.accumulator.size_bytes;
    default: return 0;
    }
}

bool memory_reserve_shadows(MemoryShadows *shadows, const Program *program, int64_t span_bytes,
                            int64_t item_bytes)
{
    for (Space space = SPACE_DRAM; space < SPACE_COUNT; space++) {
        shadows->bytes[space] = ceil_div(memory_size(program, space), span_bytes) * item_bytes;
        if (space != SPACE_CONSTANT &&
            !(shadows->items[space] = memory_reserve(shadows->bytes[space])))
            return false;
    }
    return true;
}

void memory_release_shadows(MemoryShadows *shadows)
{
    for (Space space = SPACE_DRAM; space < SPACE_COUNT; space++)
        memory_release(shadows->items[space], shadows->bytes[space]);
}

static bool is_borrowed(const Program *program, Space space)
{
    return space == SPACE_CONSTANT && program->constants.size_bytes > 0;
}

static bool cannot_reserve(const Program *program, Space space, Error *error)
{
    Text size = {0};
    text_bytes(&size, memory_size(program, space));
    error_set(error, ERROR_MEMORY, "the host cannot reserve %s for the machine's %s",
              text_string(&size), program_space_name(program, space));
    text_free(&size);
    return false;
}

/* The most of a memory that any kernel uses for staging. */
static int64_t staging_size(const Program *program, Space space)
{
    int64_t size = 0;
    for (int i = 0; i < program->kernels.count; i++)
        size = max_i64(size, program->kernels.items[i].tasks.staging_bytes[space]);
    return size;
}

/* They are as large as the real ones, so that a false mark cannot reach outside them. */
static bool reserve_spares(Memories *memories, const Program *program, int count, Error *error)
{
    if (!(memories->spares = calloc((size_t)count + 1, sizeof *memories->spares)))
        return error_no_memory(error);
    memories->spare_count = count;
    for (Space space = SPACE_DRAM; space < SPACE_COUNT; space++) {
        for (int i = staging_size(program, space) ? 0 : count; i < count; i++) {
            if (!(memories->spares[i][space] = memory_reserve(memory_size(program, space))))
                return cannot_reserve(program, space, error);
        }
    }
    return true;
}

static bool reserve_cores(Memories *memories, const Program *program, Error *error)
{
    int count = program_most_cores(program);
    if (!(memories->cores = calloc((size_t)count, sizeof *memories->cores)))
        return error_no_memory(error);
    memories->core_count = count;
    for (int core = 0; core < count; core++) {
        for (Space space = SPACE_DRAM; space < SPACE_COUNT; space++) {
            memories->cores[core][space] = core > 0 && memory_is_on_chip(space)
                                               ? memory_reserve(memory_size(program, space))
                                               : memories->bytes[space];
            if (!memories->cores[core][space])
                return cannot_reserve(program, space, error);
        }
    }
    return true;
}

bool memories_create(Memories *memories, const Program *program, int threads, Error *error)
{
    if (is_borrowed(program, SPACE_CONSTANT) && !program->constants.bytes)
        return error_set(error, ERROR_INTERNAL, "the program's constants are not held");
    for (Space space = SPACE_DRAM; space < SPACE_COUNT; space++) {
        memories->bytes[space] = is_borrowed(program, space)
                                     ? (uint8_t *)program->constants.bytes
                                     : memory_reserve(memory_size(program, space));
        if (!memories->bytes[space])
            return cannot_reserve(program, space, error);
    }
    return reserve_cores(memories, program, error) &&
           reserve_spares(memories, program, threads - 1, error);
}

void memories_destroy(Memories *memories, const Program *program)
{
    for (int i = 0; i < memories->spare_count; i++)
        for (Space space = SPACE_DRAM; space < SPACE_COUNT; space++)
            memory_release(memories->spares[i][space], memory_size(program, space));
    free(memories->spares);
    for (int core = 1; core < memories->core_count; core++)
        for (Space space = SPACE_DRAM; space < SPACE_COUNT; space++)
            if (memory_is_on_chip(space))
                memory_release(memories->cores[core][space], memory_size(program, space));
    free(memories->cores);
    for (Space space = SPACE_DRAM; space < SPACE_COUNT; space++)
        if (!is_borrowed(program, space))
            memory_release(memories->bytes[space], memory_size(program, space));
}
