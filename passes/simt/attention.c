/* Attention on a SIMT machine. Each thread has one query, and all of its scores and sums, so the
 * softmax needs no shuffles. The matrix unit gives just that if it computes both products
 * transposed, with a column for each lane. Only the weights go through shared memory, since that is
 * where it takes its operands from. */
#include <math.h>

#include "passes/simt/needs.h"
#include "passes/simt/simt.h"
#include "targets/isa.h"
#include "targets/simt_cost.h"
#include "targets/simt_occupancy.h"

/* The weights are copied for the product. And in place of mix = mix * decay + product, the product
 * goes on from the decayed mix, so that the sums take one set of registers. */
void simt_lay_out_attention(Kernel *kernel)
{
    KernelStep *steps = kernel->steps;
    int at = kernel->contraction;
    KernelStep decayed = steps[at + 1];
    simt_copy_operand(kernel, 0);
    kernel->attention.last++;
    KernelStep product = steps[at + 1];
    decayed.op = SCALAR_MUL;
    decayed.input_count = 2;
    decayed.when_whole = 0;
    product.inputs[product.input_count++] = at + 1;
    product.updates = decayed.updates;
    steps[at + 1] = decayed;
    steps[kernel->contraction = at + 2] = product;
}

/* Whether a product's result has the queries along one operand, and all else along the other in
 * the order of a fragment's rows. Those dimensions get runs that move in one access. */
static bool lay_rows(Tiling *tiling, const Kernel *kernel, const KernelStep *product,
                     const Target *target)
{
    Spread *spread = &tiling->spread;
    uint32_t column = 1u << (spread->shape.rank - 1), operands[2];
    uint32_t result = tiling_spread_dims(tiling, product->axes), rows = result & ~column;
    for (int i = 0; i < 2; i++)
        operands[i] = tiling_spread_dims(tiling, kernel->steps[product->inputs[i]].axes) & result;
    if (!rows || operands[operands[0] == column] != rows ||
        operands[operands[0] != column] != column)
        return false;
    int first = __builtin_ctz(rows), last = 31 - __builtin_clz(rows);
    for (int d = first + 1; d <= last; d++) {
        if (axes_have(rows, d) && kernel->nest.dims[tiling->spread_axes[d]] % spread->shape.dims[d])
            return false;
    }
    int64_t size = spread->shape.dims[last], step = target->matrix.shape[SIDE_ROWS];
    spread->runs[last] = step & -step;
    while (first < last ? size % spread->runs[last] : spread->runs[last] > size)
        spread->runs[last] /= 2;
    return spread_values(spread, rows, target->cores.warp) % step == 0;
}

bool simt_spread_attention(Tiling *tiling, const Kernel *kernel, const Target *target)
{
    Spread *spread = &tiling->spread;
    *spread = (Spread){SPREAD_LANES};
    int queries = 0;
    for (int is_query = 0; is_query < 2; is_query++) {
        for (int a = 0; a < kernel->nest.rank; a++) {
            if (tiling->sizes[a] == 1 || (kernel_axis_role(kernel, a) == ROLE_M) != is_query)
                continue;
            int d = spread->shape.rank++;
            spread->shape.dims[d] = tiling->sizes[a];
            spread->threads[d] = spread->runs[d] = 1;
            tiling->spread_axes[d] = a;
            queries += is_query;
        }
    }
    int last = spread->shape.rank - 1;
    if (queries != 1 || target->cores.warp % target->matrix.shape[SIDE_COLUMNS] ||
        spread->shape.dims[last] > target->cores.threads)
        return false;
    for (spread->threads[last] = target->cores.warp;
         spread->threads[last] < spread->shape.dims[last];)
        spread->threads[last] *= 2;
    for (const KernelStep *step = kernel->steps; step < kernel->steps + kernel->step_count;
         step++) {
        if (step->kind == STEP_CONTRACT && !lay_rows(tiling, kernel, step, target))
            return false;
    }
    return true;
}

/* The smallest tile has one query and one key, and multiplies on the lanes with the values spread
 * over them. Each step may hold a scalar, and the sums and the epilogue a part of a row each. */
static bool smallest_tile_fits(const Target *target, int64_t width)
{
    const int64_t row_buffers = 2 + 2 * ATTENTION_MOST_EPILOGUE;
    BlockNeeds needs = {.shared_bytes = kernel_attention_least_bytes(width)};
    for (int warps = 1; warps <= SIMT_MOST_WARPS; warps *= 2) {
        needs.threads = warps * target->cores.warp;
        needs.registers = SIMT_WORKING_REGISTERS + KERNEL_MAX_STEPS +
                          row_buffers * ceil_div(2 * width, needs.threads);
        if (needs.registers <= ISA_LANE_REGISTER_COUNT && simt_occupancy(target, needs).blocks)
            return true;
    }
    return false;
}

typedef struct {
    const Target *target;
    const TargetFormat *format;
    DType dtype;
    double heads, queries, keys, width; /* the queries are those of one head of values */
} Problem;

/* About what the lanes do for each score, in operations and in cycles of one warp. */
enum { SCORE_OPERATIONS = 8 };

static double softmax_cycles(const Target *target)
{
    return (SCORE_OPERATIONS - 1) * simt_lane_cycles(target, DTYPE_F32, false) +
           simt_lane_cycles(target, DTYPE_F32, true);
}

/* Whether a thread can hold its query's sums and two steps' worth of scores, and so the matrix unit
 * is used. */
static bool suits_the_matrix_unit(const Problem *p)
{
    const int64_t *shape = p->target->matrix.shape, warp = p->target->cores.warp;
    double registers = p->width + (double)(2 * SIMT_WORKING_REGISTERS + 2 * shape[SIDE_ROWS]);
    return p->queries > 1 && fmin(p->width, p->keys) >= (double)shape[SIDE_ROWS] &&
           warp % shape[SIDE_COLUMNS] == 0 && registers <= ISA_LANE_REGISTER_COUNT;
}

/* A warp goes through all the keys alone, so a few queries leave most of the machine idle. */
static double joined_cycles(const Problem *p)
{
    const Target *target = p->target;
    double warp = (double)target->cores.warp, cores = (double)target->cores.count;
    double warps = ceil(p->heads * ceil(p->queries / warp) / cores);
    if (!suits_the_matrix_unit(p))
        return 4 * p->keys * p->width * fmax(warps * simt_lane_cycles(target, p->dtype, false), 1);
    double products = 2 * warp * p->width / ((double)target->matrix.macs * p->format->rate);
    return p->keys *
           fmax(products + softmax_cycles(target) + SCORE_OPERATIONS,
                warps * fmax(products / (double)target->matrix.count, softmax_cycles(target)));
}

/* Two more launches, and the scores and the weights are each written and read. */
static double apart_cycles(const Problem *p)
{
    const Target *target = p->target;
    double scores = p->heads * p->queries * p->keys, cores = (double)target->cores.count;
    double bytes = 4 * scores * (double)dtype_size(p->dtype);
    double rate = bytes > 2 * (double)target->cache.size_bytes
                      ? cost_dram_bytes_per_cycle(target)
                      : cores * simt_port_bytes_per_cycle(target, cores);
    return 2 * (simt_launch_cycles(target) + 2 * simt_global_latency_cycles(target, false)) +
           2 * scores * p->width / target_peak_macs_per_cycle(target, p->format) +
           scores * softmax_cycles(target) / (double)target->cores.warp / cores + bytes / rate;
}

const char *simt_decline_attention(const Target *target, const Shape *scores, const IrType *values)
{
    int last = scores->rank - 1;
    int64_t keys = scores->dims[last], width = values->shape.dims[last];
    const TargetFormat *format = target_matrix_format(target, values->dtype);
    if (!format || !keys || !width || !smallest_tile_fits(target, width))
        return ATTENTION_DOES_NOT_FIT;
    double heads = fmax((double)shape_elements(&values->shape) / (double)keys / (double)width, 1);
    double queries = (double)shape_elements(scores) / (double)keys / heads;
    Problem p = {target, format, values->dtype, heads, queries, (double)keys, (double)width};
    return joined_cycles(&p) > apart_cycles(&p) ? "three launches are estimated to be faster"
                                                : NULL;
}
