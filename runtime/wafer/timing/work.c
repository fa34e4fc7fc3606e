/* The cores of a piece do alike, so each piece is worked out once. */
#include "runtime/wafer/timing/work.h"

#include <math.h>

#include "runtime/events.h"
#include "targets/wafer_cost.h"

/* One piece of an order. */
typedef struct {
    const Target *target;
    TimingCounts *counts;
    EventNest nest;
    double cores;
} Job;

/* A unit holds a step's part of b for all the rows of a, and adds each step to the sums in memory.
 */
static double multiply_on_units(const Job *job, const Factors *factors, const int64_t *sizes)
{
    const int64_t *step = job->target->matrix.shape;
    EventPasses passes = {{(double)ceil_div(sizes[ROLE_N], step[1]), 1},
                          (double)max_i64(ceil_div(sizes[ROLE_K], step[2]), 1)};
    events_count_matrix(&job->counts->events, job->target, &job->nest, passes, job->cores);
    TargetFormat format = format_for_factors(job->target, factors);
    return wafer_matrix_cycles(job->target, &format, sizes);
}

static double multiply(const Job *job, bool on_units)
{
    const EventNest *nest = &job->nest;
    TimingCounts *counts = job->counts;
    double macs = (double)shape_elements(nest->shape) * job->cores;
    if (macs + (double)counts->macs >= (double)TIMING_LIMIT)
        return INFINITY;
    Factors factors = isa_factors(nest->instruction);
    timing_add_macs(counts, job->target, format_of_factors(job->target, &factors), (int64_t)macs,
                    on_units);

    int64_t sizes[ROLE_COUNT];
    events_measure(nest, sizes);
    if (on_units)
        return multiply_on_units(job, &factors, sizes);
    events_count_vector(&counts->events, job->target, nest, job->cores);
    return cost_dot_cycles(job->target, &factors, sizes);
}

/* For each result it tests an index, and moves an element. */
static double pick(const Job *job, const Order *order, const Piece *piece)
{
    Shape kept = piece_reach(order, piece, ORDER_RESULT);
    EventNest moves = job->nest;
    moves.shape = &kept;
    EventCounts *events = &job->counts->events;
    events_count_vector(events, job->target, &moves, job->cores);
    events->operations[order->tensors[ORDER_INDICES].dtype] +=
        job->cores * (double)shape_elements(&kept);
    return cost_vector_cycles(job->target, 2 * shape_elements(&kept), false);
}

static double compute(const Job *job, const Order *order, const Piece *piece)
{
    if (order_multiplies(order))
        return multiply(job, order->opcode == WAFER_MATRIX_MULTIPLY);
    if (order->opcode == WAFER_VECTOR_PICK)
        return pick(job, order, piece);
    events_count_vector(&job->counts->events, job->target, &job->nest, job->cores);
    Shape kept = piece_reach(order, piece, ORDER_RESULT);
    int64_t results = shape_elements(&kept), elements = shape_elements(&piece->shape);
    if (!order->accumulate)
        elements = max_i64(elements, results);
    if (order->opcode == WAFER_VECTOR_REDUCE)
        return cost_reduce_cycles(job->target, elements, results);
    return cost_vector_cycles(job->target, elements,
                              scalar_op_info[order->op].traits & SCALAR_SLOW);
}

double work_compute(TimingCounts *counts, const Order *order)
{
    const int64_t *strides[ORDER_MAX_TENSORS];
    for (int t = 0; t < order->tensor_count; t++)
        strides[t] = order->tensors[t].strides;
    double *busy = order->opcode == WAFER_MATRIX_MULTIPLY ? &counts->mesh.matrix_cycles
                                                          : &counts->mesh.lane_cycles;
    double longest = 0;
    for (const Piece *piece = order->pieces; piece < order->pieces + order->piece_count; piece++) {
        Job job = {&order->plan->program->target,
                   counts,
                   {order_source(order), &piece->shape, strides, order->accumulate != 0},
                   (double)box_cores(&piece->box)};
        double cycles = compute(&job, order, piece);
        longest = fmax(longest, cycles);
        *busy += cycles * job.cores;
    }
    return longest;
}

/* A tile that several cores want is read once. */
void work_transfer(EventCounts *events, const Order *order)
{
    DType dtype = order->tensors[ORDER_RESULT].dtype;
    uint32_t shared = order_shared_dims(order);
    for (const Piece *piece = order->pieces; piece < order->pieces + order->piece_count; piece++) {
        double cores = (double)box_cores(&piece->box), tiles = cores, touched;
        for (int d = 0; d < GRID_RANK; d++)
            tiles /= dims_have(shared, d) ? box_size(&piece->box, d) : 1;
        Shape moved = piece_reach(order, piece, order->tensor_count > 1);
        double elements = (double)shape_elements(&piece->shape);
        switch (order->opcode) {
        case WAFER_RECEIVE:
        case WAFER_RECEIVE_PADDED:
            touched = cores * elements + tiles * (double)shape_elements(&moved);
            break;
        case WAFER_REDUCE:
            touched = (cores + tiles) * elements;
            events->operations[dtype] += (cores - tiles) * elements;
            break;
        default: touched = cores * elements;
        }
        events_touch(events, SPACE_SCRATCHPAD, dtype, touched);
    }
}
