/* The cost model that guides the tile search.
 *
 * A kernel is a pipeline of DRAM, the matrix unit and the vector unit, fed by the sequencer. With
 * overlap it takes as long as its busiest stage, or as the round trip of a doubled buffer if that
 * is longer, plus one tile's time in each other stage to fill and drain. */
#include <math.h>

#include "passes/systolic/systolic.h"
#include "passes/tiling_counts.h"
#include "targets/systolic_cost.h"

/* About what the sequencer issues for one statement: addresses, semaphores and the work itself. */
enum { ISSUE_CYCLES_PER_OP = 2, ISSUE_CYCLES_PER_HANDOVER = 6 };

typedef struct {
    double total, once; /* over the kernel, and to fill or drain the pipeline */
} Stage;

typedef struct {
    const Tiling *tiling;
    const Kernel *kernel;
    const Target *target;
    TileCounts counts;
    Stage dram, matrix, vector;
    double issue, drain;
} Estimate;

/* Whether the buffers fit, with `copies` of those that are handed over. */
static bool fits(const Tiling *tiling, const Kernel *kernel, const TilePlan *plan, int copies,
                 const Target *target)
{
    int64_t bytes[TILE_MEMORY_COUNT] = {0};
    for (const PlanBuffer *buffer = plan->buffers; buffer < plan->buffers + plan->buffer_count;
         buffer++) {
        const KernelStep *step = &kernel->steps[buffer->step];
        Shape tile = kernel_tile_shape(&step->access, tiling->sizes);
        bytes[buffer->memory] +=
            tile_padded_bytes(shape_elements(&tile) * dtype_size(step->dtype)) *
            (buffer->is_handed_over ? copies : 1);
        if (bytes[buffer->memory] > pass_capacity_bytes(target, buffer->memory))
            return false;
    }
    return true;
}

static int64_t tile_elements(const Estimate *e, uint32_t axes)
{
    double elements = 1; /* overlapping windows can make a nest far larger than its buffers */
    for (; axes; axes &= axes - 1)
        elements *= (double)e->counts.mean_sizes[__builtin_ctz(axes)];
    return (int64_t)fmin(elements, 0x1p60);
}

static UnitCycles matrix_cycles(const Estimate *e)
{
    int64_t sizes[ROLE_COUNT] = {1, 1, 1, 1};
    for (int a = 0; a < e->kernel->nest.rank; a++)
        sizes[tiling_role(e->kernel, e->tiling->mapping, a)] *= e->tiling->sizes[a];
    return systolic_matrix_cycles(e->target, tiling_matrix_format(e->kernel, e->target), sizes);
}

static double vector_cycles(const Estimate *e, const KernelStep *step)
{
    int64_t results = tile_elements(e, step->axes);
    if (step->kind == STEP_MAP || step->kind == STEP_IOTA)
        return cost_vector_cycles(e->target, results,
                                  scalar_op_info[step->op].traits & SCALAR_SLOW);
    int64_t elements = tile_elements(e, step->axes | e->kernel->reduced);
    return step->kind == STEP_REDUCE ? cost_reduce_cycles(e->target, elements, results)
                                     : cost_vector_cycles(e->target, elements, false);
}

static void charge(Stage *stage, double cycles, double runs)
{
    stage->total += cycles * runs;
    stage->once += cycles;
}

static double runs_of(const Estimate *e, const PlanOp *op)
{
    return e->counts.trips[tiling_depth(e->tiling, e->kernel, op)] *
           (op->sweep ? e->counts.row_trips : 1);
}

static void charge_op(Estimate *e, const TilePlan *plan, const PlanOp *op)
{
    const KernelStep *step = &e->kernel->steps[op->step];
    double runs = runs_of(e, op);
    e->issue += runs * (ISSUE_CYCLES_PER_OP +
                        ISSUE_CYCLES_PER_HANDOVER * plan->buffers[op->buffer].is_handed_over);
    if (kernel_step_is_transfer(step)) {
        charge(&e->dram, tile_load_bytes(&e->counts, step) / cost_dram_bytes_per_cycle(e->target),
               runs);
    } else if (step->kind == STEP_CONTRACT && e->tiling->mapping != MAP_VECTOR) {
        UnitCycles cycles = matrix_cycles(e);
        charge(&e->matrix, cycles.occupied, runs);
        e->drain = cycles.latency - cycles.occupied;
    } else {
        charge(&e->vector, vector_cycles(e, step), runs);
    }
}

double systolic_tiling_cost(const TileSpace *space, const TilePlan *plan, Tiling *tiling)
{
    const Kernel *kernel = space->kernel;
    const Target *target = space->target;
    if (!fits(tiling, kernel, plan, space->copies, target))
        return INFINITY;
    Estimate e = {tiling, kernel, target};
    tile_counts(&e.counts, tiling, kernel, target);
    int sweeps = 1;
    for (const PlanOp *op = plan->ops; op < plan->ops + plan->op_count; op++) {
        charge_op(&e, plan, op);
        sweeps = op->sweep > sweeps ? op->sweep : sweeps;
    }
    double tiles = e.counts.trips[tiling->order_count], turns = tiles * e.counts.row_trips * sweeps;
    double stores = plan->ops[plan->op_count - 1].sweep ? tiles * e.counts.row_trips : tiles;
    charge(&e.dram, tile_store_bytes(&e.counts) / cost_dram_bytes_per_cycle(target), stores);

    double latency = cost_dram_latency_cycles(target), waits = turns * (latency + e.drain);
    if (space->copies == 1)
        return e.dram.total + e.matrix.total + e.vector.total + e.issue + waits + stores * latency;
    double round_trips =
        (waits + e.dram.total + (e.matrix.total > 0 ? e.matrix : e.vector).total) / 2;
    double fill = e.dram.once + e.matrix.once + e.vector.once;
    double longest = fmax(e.issue, round_trips) + fill / 2;
    const Stage stages[] = {e.dram, e.matrix, e.vector};
    for (int s = 0; s < COUNT_OF(stages); s++)
        longest = fmax(longest, stages[s].total - stages[s].once + fill);
    /* Of tilings that are otherwise alike, prefer less traffic and fewer instructions. */
    return longest + 2 * latency + e.drain + (e.dram.total + e.issue) / 16;
}
