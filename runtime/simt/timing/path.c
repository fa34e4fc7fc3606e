/* Each warp has its own view of when a unit is free. So warps in different branches overlap, though
 * the interpreter runs one branch after the other; what they ask of a unit together is left to the
 * wave's sums. */
#include "runtime/simt/timing/path.h"

#include <math.h>

/* Unlike fmax, this is never a call. */
static double later(double a, double b)
{
    return a > b ? a : b;
}

bool clocks_create(Clocks *clocks, const SimtBlock *block, Arena *arena)
{
    *clocks = (Clocks){block, ARENA_NEW(arena, WarpClock, block->warps)};
    return clocks->warps != NULL;
}

void clocks_free(Clocks *clocks)
{
    ring_free(&clocks->groups);
}

void clocks_start(Clocks *clocks)
{
    clocks->warps[0] = (WarpClock){0};
    clocks->distinct = 1;
    clocks->shared_done = clocks->copies_done = 0;
    clocks->groups.count = 0;
    clocks->path = (Path){.first_data = INFINITY};
}

static double lanes_ready(const WarpClock *warp, IsaLanes lanes, double time)
{
    const double *ready_at = warp->ready_at + first_cell(lanes);
    for (int i = 0; i < lanes.count; i++)
        time = later(time, ready_at[i]);
    return time;
}

/* The result's registers count too: an earlier write to them must be over. */
static double issue_time(const WarpClock *warp, const SimtOp *op)
{
    const IsaInstruction *instruction = op->instruction;
    bool reads_only_place = op->opcode == SIMT_FRAGMENT_ROW || op->opcode == SIMT_FRAGMENT_COLUMN;
    double time = lanes_ready(warp, instruction->guard, warp->next_issue);
    for (int i = 0; i < instruction->operand_count; i++) {
        const IsaOperand *operand = &instruction->operands[i];
        bool is_fragment = instruction->opcode->fields[i].kind == OPERAND_FRAGMENT;
        for (int item = FRAGMENT_ROW_AT; is_fragment && item <= FRAGMENT_COLUMN_AT; item++)
            time = later(time, warp->ready_at[operand->items[item].number]);
        if (!is_fragment || !reads_only_place)
            time = lanes_ready(warp, operand->lanes, time);
    }
    return time;
}

/* Gives when the result is ready. */
static double serve(WarpClock *warp, const Charge *charge, double issued)
{
    double started = issued, done = issued;
    for (int unit = BOUND_VECTOR; unit < CORE_UNIT_COUNT; unit++) {
        if (charge->busy[unit] == 0)
            continue;
        double start = later(issued, warp->free_at[unit]);
        warp->free_at[unit] =
            start + (unit == BOUND_MATRIX ? charge->matrix_cycles : charge->busy[unit]);
        started = later(started, start);
        done = later(done, warp->free_at[unit]);
    }
    done = later(done, started + charge->latency);
    if (charge->reads_global)
        done = warp->loads_done = later(done, warp->loads_done);
    return done;
}

static void hold_warps(Clocks *clocks, double until)
{
    for (int w = 0; w < clocks->distinct; w++)
        clocks->warps[w].next_issue = later(clocks->warps[w].next_issue, until);
}

static double last_issue(const Clocks *clocks)
{
    double time = 0;
    for (int w = 0; w < clocks->distinct; w++)
        time = later(time, clocks->warps[w].next_issue);
    return time;
}

/* What an instruction waits for besides its operands. */
static bool synchronise(Clocks *clocks, const SimtOp *op)
{
    if (op->opcode == SIMT_BARRIER)
        hold_warps(clocks, later(last_issue(clocks), clocks->shared_done));
    if (op->opcode == SIMT_COPY_WAIT) {
        int64_t newest = op->instruction->operands[0].value.number;
        for (; clocks->groups.count > newest; ring_pop(&clocks->groups))
            hold_warps(clocks, *RING_AT(&clocks->groups, double, 0));
    }
    if (op->opcode != SIMT_COPY_COMMIT)
        return true;
    double *group = RING_PUSH(&clocks->groups, double);
    if (group)
        *group = clocks->copies_done;
    return group != NULL;
}

static void deliver(Clocks *clocks, WarpClock *warp, const SimtOp *op, const Charge *charge,
                    double ready)
{
    IsaLanes lanes = isa_result_lanes(op->instruction);
    for (int i = 0; i < lanes.count; i++)
        warp->ready_at[first_cell(lanes) + i] = ready;
    if (op->opcode == SIMT_MMA)
        warp->next_issue = later(warp->next_issue, ready);
    if (simt_is_copy(op->opcode))
        clocks->copies_done = later(clocks->copies_done, ready);
    else if (charge->busy[BOUND_SHARED] > 0)
        clocks->shared_done = later(clocks->shared_done, ready);
    clocks->path.cycles = later(clocks->path.cycles, ready);
    if (charge->reads_global && ready < clocks->path.first_data)
        clocks->path.first_data = ready;
}

bool clocks_issue(Clocks *clocks, const Charge *charge)
{
    const SimtBlock *block = clocks->block;
    const SimtOp *op = simt_block_op(block);
    if (!synchronise(clocks, op))
        return false;
    for (; charge->warps < block->warps && clocks->distinct < block->warps; clocks->distinct++)
        clocks->warps[clocks->distinct] = clocks->warps[0];
    double issue_cycles = later(ceil(charge->slots / charge->warps), charge->busy[BOUND_ISSUE]);
    double first_data = clocks->path.first_data;
    bool is_early = false;
    for (int w = 0; w < clocks->distinct; w++) {
        if (!block->active[w])
            continue;
        WarpClock *warp = &clocks->warps[w];
        double issued = issue_time(warp, op);
        is_early |= issued < first_data;
        warp->next_issue = warp->free_at[BOUND_ISSUE] = issued + issue_cycles;
        deliver(clocks, warp, op, charge, serve(warp, charge, issued));
    }
    for (int unit = 0; is_early && unit < CORE_UNIT_COUNT; unit++)
        clocks->path.early[unit] += charge->busy[unit];
    return true;
}

Path clocks_finish(Clocks *clocks)
{
    Path *path = &clocks->path;
    path->cycles = later(path->cycles, last_issue(clocks));
    for (int unit = 0; unit < CORE_UNIT_COUNT; unit++) {
        double free_at = 0;
        for (int w = 0; w < clocks->distinct; w++)
            free_at = later(free_at, clocks->warps[w].free_at[unit]);
        path->tail[unit] = path->cycles - free_at;
    }
    return *path;
}
