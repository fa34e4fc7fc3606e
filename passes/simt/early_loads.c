/* A load into registers that stands after a product or a reduction, as of a bias or a residual,
 * makes the block wait a whole latency at its end. This gives each such load registers of its own
 * and starts it before that work, as long as no fewer blocks run at once. */
#include "passes/simt/needs.h"
#include "passes/simt/registers.h"
#include "passes/simt/simt.h"
#include "targets/isa.h"
#include "targets/simt_occupancy.h"

typedef struct {
    TileKernel *kernel;
    const Target *target;
    Arena *arena, scratch;
    int grid_depth;
    int64_t blocks; /* of the grid, on the busiest core */
    bool has_failed;
} Mover;

/* How many blocks a core holds at once, of those that it has. */
static int64_t count_resident(Mover *m, const TileKernel *kernel)
{
    int64_t warp = m->target->cores.warp;
    RegisterLife *lives = ARENA_NEW(&m->scratch, RegisterLife, kernel->buffers.count + 1);
    if ((m->has_failed |= !lives))
        return 0;
    BlockNeeds needs = {spread_threads(&kernel->spread, warp),
                        simt_count_registers(lives, kernel, warp),
                        tile_kernel_bytes(kernel, TILE_SCRATCHPAD)};
    return needs.registers > ISA_LANE_REGISTER_COUNT
               ? 0
               : min_i64(simt_occupancy(m->target, needs).blocks, m->blocks);
}

static void rename_reads(Mover *m, TileStatement *statement, int from, int to)
{
    int count = tile_ref_count(statement);
    TileRef *refs = arena_copy(m->arena, statement->refs, (size_t)count, sizeof *refs);
    if ((m->has_failed |= !refs))
        return;
    for (int i = 1; i < count; i++)
        refs[i].index = refs[i].kind == REF_BUFFER && refs[i].index == from ? to : refs[i].index;
    statement->refs = refs;
}

/* Makes what reads the result of the load at `index` read `to` instead. False if the buffer is
 * written again in such a way that the loaded value may still matter. */
static bool redirect_readers(Mover *m, TileKernel *kernel, int index, int to)
{
    TileStatement *statements = kernel->statements.items;
    int from = statements[index].refs[0].index;
    for (int s = index + 1, depth = 0; s < kernel->statements.count; s++) {
        TileStatement *statement = &statements[s];
        depth += (statement->op == TILE_FOR) - (statement->op == TILE_END);
        if (!tile_mentions(statement, from))
            continue;
        rename_reads(m, statement, from, to);
        if (statement->refs[0].kind == REF_BUFFER && statement->refs[0].index == from)
            return depth == 0 && !simt_continues_sum(statement);
    }
    return true;
}

/* Moves the load at `index` up to `front`, if that can be done and costs no blocks. */
static bool try_moving(Mover *m, int index, int front, int64_t resident)
{
    TileKernel *kernel = m->kernel, trial = *kernel;
    TileStatement load = kernel->statements.items[index];
    TileRef *refs = arena_copy(m->arena, load.refs, 2, sizeof *refs);
    size_t bytes = (size_t)kernel->statements.count * sizeof load;
    TileStatement *moved = trial.statements.items =
        arena_copy(&m->scratch, kernel->statements.items, bytes / sizeof load, sizeof load);
    TileBuffer buffer = kernel->buffers.items[load.refs[0].index];
    if ((m->has_failed |= !refs || !moved || !ARRAY_PUSH(m->arena, &kernel->buffers, buffer)))
        return false;
    trial.buffers = kernel->buffers;
    refs[0].index = kernel->buffers.count - 1;
    load.refs = refs;
    bool can_move = redirect_readers(m, &trial, index, refs[0].index);
    memmove(&moved[front + 1], &moved[front], (size_t)(index - front) * sizeof load);
    moved[front] = load;
    if (can_move && count_resident(m, &trial) >= resident) {
        memcpy(kernel->statements.items, moved, bytes);
        return true;
    }
    kernel->buffers.count--;
    return false;
}

static bool waits_for_nothing(const TileStatement *statement)
{
    return statement->op == TILE_FRESH || statement->op == TILE_LOAD ||
           statement->op == TILE_LOAD_PADDED;
}

/* Nothing passes a store, which may be to the tensor that it reads. */
static void move_loads(Mover *m)
{
    const TileKernel *kernel = m->kernel;
    const TileStatement *statements = kernel->statements.items;
    int64_t resident = count_resident(m, kernel);
    int front = m->grid_depth, end = kernel->statements.count - m->grid_depth;
    while (front < end && waits_for_nothing(&statements[front]))
        front++;
    for (int s = front, depth = 0; s < end && resident && statements[s].op != TILE_STORE; s++) {
        depth += (statements[s].op == TILE_FOR) - (statements[s].op == TILE_END);
        if (!depth && statements[s].op == TILE_LOAD &&
            tile_loads_into(kernel, &statements[s], TILE_REGISTERS))
            front += try_moving(m, s, front, resident);
    }
}

bool simt_start_loads_early(TileKernel *kernel, const Target *target, Arena *arena, Error *error)
{
    Mover m = {kernel, target, arena, .grid_depth = simt_grid_depth(kernel), .blocks = 1};
    for (int s = 0; s < m.grid_depth; s++)
        m.blocks = min_i64(
            m.blocks *
                max_i64(min_i64(tile_loop_turns(&kernel->statements.items[s]), INT32_MAX), 1),
            INT32_MAX);
    m.blocks = ceil_div(m.blocks, target->cores.count);
    if (kernel->spread.kind != SPREAD_NONE)
        move_loads(&m);
    arena_free(&m.scratch);
    return !m.has_failed || error_no_memory(error);
}
