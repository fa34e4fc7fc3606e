/* The cost model that guides the tile search.
 *
 * A kernel is a pipeline of DRAM, the matrix unit and the vector unit, fed by the sequencer. With
 * overlap it takes as long as its busiest stage, or as the round trip of a doubled buffer if that
 * is longer, plus one tile's time in each other stage to fill and drain. */
#include <math.h>

#include "passes/tiling.h"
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
    int64_t mean_sizes[MAX_RANK];
    double trips[MAX_RANK + 1]; /* of the loops down to each depth */
    double row_trips;
    Stage dram, matrix, vector;
    double issue, drain;
} Estimate;

const TargetFormat *tiling_matrix_format(const Kernel *kernel, const Target *target)
{
    if (kernel->contraction < 0)
        return NULL;
    return target_matrix_format(target,
                                kernel->steps[kernel->steps[kernel->contraction].inputs[0]].dtype);
}

bool tiling_fits(const Tiling *tiling, const Kernel *kernel, const TilePlan *plan, int copies,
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
        elements *= (double)e->mean_sizes[__builtin_ctz(axes)];
    return (int64_t)fmin(elements, 0x1p60);
}

static double transfer_cycles(const Estimate *e, const KernelAccess *access, DType dtype,
                              bool is_gather)
{
    Shape tile = kernel_tile_shape(access, e->mean_sizes);
    int64_t strides[MAX_RANK], second_tile = 0, scattered = 1;
    for (int d = 0; d < access->rank; d++) {
        const KernelDim *dim = &access->dims[d];
        strides[d] = dim->stride;
        if (dim->is_padded)
            tile.dims[d] = min_i64(tile.dims[d], dim->high - dim->low);
        if (is_gather && dim->stride == 0)
            scattered *= tile.dims[d];
        for (uint32_t axes = dim->axes; axes; axes &= axes - 1) {
            int a = __builtin_ctz(axes);
            if (tiling_splits(e->tiling, e->kernel, a))
                second_tile += abs_i64(dim->stride) * access->factors[a] * e->tiling->sizes[a];
        }
    }
    int64_t bytes =
        cost_dram_bytes(e->target, second_tile * dtype_size(dtype), dtype, &tile, strides);
    return (double)scattered * (double)bytes / cost_dram_bytes_per_cycle(e->target);
}

static UnitCycles matrix_cycles(const Estimate *e)
{
    int64_t sizes[ROLE_COUNT] = {1, 1, 1, 1};
    for (int a = 0; a < e->kernel->nest.rank; a++) {
        ContractionRole role = kernel_axis_role(e->kernel, a);
        if (e->tiling->mapping == MAP_MATRIX_SWAPPED && (role == ROLE_M || role == ROLE_N))
            role = role == ROLE_M ? ROLE_N : ROLE_M;
        sizes[role] *= e->tiling->sizes[a];
    }
    return systolic_matrix_cycles(e->target, tiling_matrix_format(e->kernel, e->target), sizes);
}

static double vector_cycles(const Estimate *e, const KernelStep *step)
{
    int64_t results = tile_elements(e, step->axes);
    if (step->kind == STEP_MAP || step->kind == STEP_IOTA)
        return systolic_vector_cycles(e->target, results,
                                      scalar_op_info[step->op].traits & SCALAR_SLOW);
    int64_t elements = tile_elements(e, step->axes | e->kernel->reduced);
    return step->kind == STEP_REDUCE ? systolic_reduce_cycles(e->target, elements, results)
                                     : systolic_vector_cycles(e->target, elements, false);
}

static void charge(Stage *stage, double cycles, double runs)
{
    stage->total += cycles * runs;
    stage->once += cycles;
}

static double runs_of(const Estimate *e, const PlanOp *op)
{
    return e->trips[tiling_depth(e->tiling, e->kernel, op)] * (op->sweep ? e->row_trips : 1);
}

static void charge_op(Estimate *e, const TilePlan *plan, const PlanOp *op)
{
    const KernelStep *step = &e->kernel->steps[op->step];
    double runs = runs_of(e, op);
    e->issue += runs * (ISSUE_CYCLES_PER_OP +
                        ISSUE_CYCLES_PER_HANDOVER * plan->buffers[op->buffer].is_handed_over);
    if (kernel_step_is_transfer(step)) {
        charge(&e->dram, transfer_cycles(e, &step->access, step->dtype, step->kind == STEP_GATHER),
               runs);
    } else if (step->kind == STEP_CONTRACT && e->tiling->mapping != MAP_VECTOR) {
        UnitCycles cycles = matrix_cycles(e);
        charge(&e->matrix, cycles.occupied, runs);
        e->drain = cycles.latency - cycles.occupied;
    } else {
        charge(&e->vector, vector_cycles(e, step), runs);
    }
}

static void count_trips(Estimate *e)
{
    const Shape *nest = &e->kernel->nest;
    int64_t trips[MAX_RANK];
    e->trips[0] = e->row_trips = 1;
    for (int a = 0; a < nest->rank; a++) {
        trips[a] = ceil_div(nest->dims[a], e->tiling->sizes[a]);
        e->mean_sizes[a] = ceil_div(nest->dims[a], trips[a]);
        e->row_trips *= axes_have(e->kernel->reduced, a) ? (double)trips[a] : 1;
    }
    for (int i = 0; i < e->tiling->order_count; i++)
        e->trips[i + 1] = e->trips[i] * (double)trips[e->tiling->order[i]];
}

double tiling_cost(const Tiling *tiling, const Kernel *kernel, const TilePlan *plan, bool overlaps,
                   const Target *target)
{
    Estimate e = {tiling, kernel, target};
    count_trips(&e);
    int sweeps = 1;
    for (const PlanOp *op = plan->ops; op < plan->ops + plan->op_count; op++) {
        charge_op(&e, plan, op);
        sweeps = op->sweep > sweeps ? op->sweep : sweeps;
    }
    double tiles = e.trips[tiling->order_count], turns = tiles * e.row_trips * sweeps;
    double stores = plan->ops[plan->op_count - 1].sweep ? tiles * e.row_trips : tiles;
    charge(&e.dram,
           transfer_cycles(&e, &kernel->store, kernel->steps[kernel->step_count - 1].dtype, false),
           stores);

    double latency = cost_dram_latency_cycles(target), waits = turns * (latency + e.drain);
    if (!overlaps)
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
