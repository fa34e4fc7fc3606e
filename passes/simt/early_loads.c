/* A load into registers that stands after a product or a reduction, as of a bias or a residual,
 * makes the block wait a whole latency at its end. This starts it before that work, as long as the
 * registers that it then holds let no fewer blocks run at once. A copy into shared memory holds
 * none, so it always starts with the others of its block or its turn. */
#include <math.h>
#include <stdlib.h>

#include "passes/simt/needs.h"
#include "passes/simt/registers.h"
#include "passes/simt/simt.h"
#include "targets/isa.h"
#include "targets/simt_occupancy.h"

typedef struct {
    TileKernel *kernel;
    const Target *target;
    RegisterLife *lives;
    int64_t blocks; /* of the grid, on the busiest core */
} Mover;

/* How many blocks a core holds at once, of those that it has. */
static int64_t count_resident(const Mover *m)
{
    const TileKernel *kernel = m->kernel;
    int64_t warp = m->target->cores.warp;
    BlockNeeds needs = {spread_threads(&kernel->spread, warp),
                        simt_count_registers(m->lives, kernel, warp),
                        tile_kernel_bytes(kernel, TILE_SCRATCHPAD)};
    return needs.registers > ISA_LANE_REGISTER_COUNT
               ? 0
               : min_i64(simt_occupancy(m->target, needs).blocks, m->blocks);
}

static void move_statement(TileStatement *statements, int from, int to)
{
    TileStatement moved = statements[from];
    for (int step = to > from ? 1 : -1; from != to; from += step)
        statements[from] = statements[from + step];
    statements[to] = moved;
}

/* Whether the buffer that the statement at `index` writes is free from `front` on. */
static bool is_unmentioned(const TileStatement *statements, int front, int index)
{
    for (int s = front; s < index; s++) {
        if (tile_mentions(&statements[s], statements[index].refs[0].index))
            return false;
    }
    return true;
}

/* Moves the load at `index` up to `front`, if its buffer is free there and that costs no blocks. */
static bool try_moving(const Mover *m, int index, int front, int64_t resident)
{
    TileStatement *statements = m->kernel->statements.items;
    if (!is_unmentioned(statements, front, index))
        return false;
    move_statement(statements, index, front);
    if (count_resident(m) >= resident)
        return true;
    move_statement(statements, front, index);
    return false;
}

static bool waits_for_nothing(const TileStatement *statement)
{
    return statement->op == TILE_FRESH || statement->op == TILE_LOAD ||
           statement->op == TILE_LOAD_PADDED;
}

/* Nothing passes a store, which may be to the tensor that it reads. */
static void move_loads(const Mover *m)
{
    const TileKernel *kernel = m->kernel;
    const TileStatement *statements = kernel->statements.items;
    int64_t resident = count_resident(m);
    int front = simt_grid_depth(kernel), end = kernel->statements.count - front;
    while (front < end && waits_for_nothing(&statements[front]))
        front++;
    for (int s = front, depth = 0; s < end && resident && statements[s].op != TILE_STORE; s++) {
        depth += (statements[s].op == TILE_FOR) - (statements[s].op == TILE_END);
        if (!depth && statements[s].op == TILE_LOAD &&
            tile_loads_into(kernel, &statements[s], TILE_REGISTERS))
            front += try_moving(m, s, front, resident);
    }
}

static bool prepares_copy(const TileKernel *kernel, int index)
{
    const TileStatement *statement = &kernel->statements.items[index];
    if (statement->op != TILE_FRESH || index + 1 == kernel->statements.count)
        return tile_loads_into(kernel, statement, TILE_SCRATCHPAD);
    return tile_loads_into(kernel, statement + 1, TILE_SCRATCHPAD);
}

/* Within the body from `front` to `end`, and within the loops there. False once it meets a store.
 */
static bool move_copies(TileKernel *kernel, int front, int end)
{
    TileStatement *statements = kernel->statements.items;
    for (int s = front; s < end; s++) {
        if (statements[s].op == TILE_STORE)
            return false;
        if (statements[s].op == TILE_FOR) {
            int first = s + 1;
            s = tile_loop_end(kernel, s);
            if (!move_copies(kernel, first, s))
                return false;
        } else if (prepares_copy(kernel, s) && is_unmentioned(statements, front, s)) {
            move_statement(statements, s, front++);
        }
    }
    return true;
}

bool simt_start_loads_early(TileKernel *kernel, const Target *target, Error *error)
{
    if (kernel->spread.kind == SPREAD_NONE)
        return true;
    double blocks = 1;
    for (int s = simt_grid_depth(kernel) - 1; s >= 0; s--)
        blocks *= (double)tile_loop_turns(&kernel->statements.items[s]);
    Mover m = {kernel, target, calloc((size_t)kernel->buffers.count + 1, sizeof(RegisterLife)),
               ceil_div((int64_t)fmin(fmax(blocks, 1), INT32_MAX), target->cores.count)};
    if (!m.lives)
        return error_no_memory(error);
    move_copies(kernel, 0, kernel->statements.count);
    move_loads(&m);
    free(m.lives);
    return true;
}
