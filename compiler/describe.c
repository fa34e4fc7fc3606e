#include "compiler/describe.h"

#include "ir/text.h"
#include "passes/lives.h"

typedef int64_t Holdings[HELD_COUNT];

static int64_t held_bytes(const TileTensor *tensor)
{
    return tensor->address == TILE_UNPLANNED ? 0 : tile_tensor_end(tensor) - tensor->address;
}

/* Adds each tensor to the kernel in which it starts to live, and takes it off after its last. */
static bool add_changes(Holdings *changes, const TileProgram *tiles, TileTensorKind kind, Held held,
                        Arena *arena)
{
    Lives lives = lives_find(tiles, kind, arena);
    for (int i = 0; i < lives.count; i++) {
        Life life = lives.items[i];
        changes[life.first][held] += held_bytes(&tiles->tensors.items[life.tensor]);
        changes[life.last + 1][held] -= held_bytes(&tiles->tensors.items[life.tensor]);
    }
    return lives.items != NULL;
}

/* Of the tensors, for each tile kernel. NULL when memory runs out. */
static Holdings *find_holdings(const Program *program, const TileProgram *tiles, Arena *arena)
{
    Holdings *all = ARENA_NEW(arena, Holdings, tiles->kernels.count + 1);
    if (!all || !add_changes(all, tiles, TILE_TEMPORARY, HELD_DRAM, arena) ||
        !add_changes(all, tiles, TILE_SHARED, HELD_SRAM, arena) ||
        !add_changes(all, tiles, TILE_RESIDENT, HELD_SCRATCHPAD, arena))
        return NULL;
    all[0][HELD_DRAM] += program_chip_constant_bytes(program);
    for (int t = 0; t < tiles->tensors.count; t++) {
        const TileTensor *tensor = &tiles->tensors.items[t];
        if (tensor->kind == TILE_INPUT || (tensor->kind == TILE_OUTPUT && !tensor->state))
            all[0][HELD_DRAM] += held_bytes(tensor);
    }
    for (int k = 1; k < tiles->kernels.count; k++) {
        for (int held = 0; held < HELD_COUNT; held++)
            all[k][held] += all[k - 1][held];
    }
    return all;
}

bool describe_program(Program *program, const IrModule *module, const int *sources, Error *error)
{
    const TileProgram *tiles = module->tiles;
    Arena arena = {0};
    Text text = {0};
    Holdings *holdings = find_holdings(program, tiles, &arena);
    bool ok = holdings != NULL;
    program->model = module->graph->model;
    for (int k = 0; k < program->kernels.count && ok; k++) {
        if (sources[k] == DESCRIBE_NO_SOURCE)
            continue;
        ProgramKernel *kernel = &program->kernels.items[k];
        const TileKernel *source = &tiles->kernels.items[sources[k]];
        memcpy(kernel->held_bytes, holdings[sources[k]], sizeof kernel->held_bytes);
        kernel->held_bytes[HELD_SCRATCHPAD] += tile_kernel_bytes(source, TILE_SCRATCHPAD);
        kernel->held_bytes[HELD_ACCUMULATOR] += tile_kernel_bytes(source, TILE_ACCUMULATOR);
        text.length = 0;
        tile_print_excerpt(&text, tiles, source);
        kernel->tiles = arena_substring(&program->arena, text_string(&text), text.length);
        ok = kernel->tiles && !text.failed;
    }
    text_free(&text);
    arena_free(&arena);
    return ok || error_no_memory(error);
}
