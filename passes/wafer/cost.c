/* Estimates a sketch's cycles. A core's work and its transfers follow each other. A transfer takes
 * as long as the core's own link needs, or as the rectangle's side does, if that is longer. */
#include <math.h>

#include "passes/wafer/form.h"

/* For each op: claiming its buffer, and working out addresses. */
enum { CONTROL_CYCLES = 3 };

static double count_along(const int64_t *wholes, const int64_t *parts, uint32_t axes)
{
    double count = 1;
    for (; axes; axes &= axes - 1)
        count *= (double)ceil_div(wholes[__builtin_ctz(axes)], parts[__builtin_ctz(axes)]);
    return count;
}

static double count_rounds(const Tiling *tiling, const Kernel *kernel, const PlanOp *op)
{
    if (kernel->steps[op->step].kind == STEP_LOAD && tiling_holds_whole(tiling, op->step))
        return 1;
    uint32_t axes = op->sweep ? kernel->reduced : 0;
    for (int i = tiling_depth(tiling, kernel, op) - 1; i >= 0; i--)
        axes |= 1u << tiling->order[i];
    return count_along(tiling->blocks, tiling->sizes, axes);
}

static Transfer make_transfer(const Tiling *tiling, const Form *form, const Target *target,
                              const KernelAccess *access, DType dtype, const int64_t *sizes,
                              double rounds)
{
    uint32_t axes = kernel_access_axes(access);
    double cycles =
        rounds * (double)wafer_link_cycles(target, kernel_tile_elements(access, sizes, 0) *
                                                       dtype_size(dtype));
    Transfer transfer = {cycles, .rounds = rounds, .period = 1, .period_tiles = 1};
    int64_t cores = 1, tiles = 1;
    for (int i = form->kernel.nest.rank - 1; i >= 0; i--) {
        int a = tiling->core_order[i];
        int64_t count = ceil_div(form->kernel.nest.dims[a], tiling->blocks[a]);
        if (axes_have(axes, a))
            tiles *= count;
        else if (count > 1 && tiles > transfer.period_tiles)
            transfer.period = cores, transfer.period_tiles = tiles;
        cores *= count;
    }
    transfer.all_cycles = cycles * (double)tiles;
    return transfer;
}

static Supply supply_of(const Form *form, const Target *target, int step)
{
    return form->constant_steps >> step & 1 ? form->supply
           : form->input_steps >> step & 1  ? wafer_supply(target, WAFER_HOST)
                                            : (Supply){0};
}

static void add_load(Sketch *sketch, const Form *form, const Target *target, const PlanOp *op)
{
    const Tiling *tiling = &sketch->tiling;
    const KernelStep *step = &form->kernel.steps[op->step];
    bool is_whole = tiling_holds_whole(tiling, op->step);
    if (is_whole && !tiling->place.is_streamed && form->constant_steps >> op->step & 1)
        return;
    Transfer *transfer = &sketch->transfers[sketch->transfer_count++];
    *transfer = make_transfer(tiling, form, target, &step->access, step->dtype,
                              is_whole ? tiling->blocks : tiling->sizes,
                              count_rounds(tiling, &form->kernel, op));
    transfer->core_cycles *= form->changed_share;
    transfer->all_cycles *= form->changed_share;
    transfer->is_of_last =
        sketch->sum_cores > 1 &&
        !((step->axes | kernel_access_axes(&form->kernel.store)) & form->kernel.reduced);
    transfer->is_local = tiling_exchanges(tiling, op->step);
    if (!transfer->is_local)
        transfer->supply = supply_of(form, target, op->step);
}

/* The own parts, from which the windows then come. */
static void add_exchange(Sketch *sketch, const Form *form, const Target *target)
{
    const Halo *halo = &form->halo;
    const KernelStep *step = &form->kernel.steps[halo->step];
    Shape part = halo_own_shape(halo, sketch->tiling.blocks);
    double own = (double)wafer_link_cycles(target, shape_elements(&part) * dtype_size(step->dtype));
    double tiles = count_along(form->kernel.nest.dims, sketch->tiling.blocks, step->axes);
    sketch->transfers[sketch->transfer_count++] =
        (Transfer){own, own * tiles, 1, supply_of(form, target, halo->step)};
}

/* A sum that the rest of its row needs comes back as well. */
static void add_sums(Sketch *sketch, const Form *form, const Target *target, const KernelStep *step)
{
    const Tiling *tiling = &sketch->tiling;
    const Kernel *kernel = &form->kernel;
    double rounds = count_along(tiling->blocks, tiling->sizes, step->axes) *
                    (kernel_stores_rows(kernel) ? 2 : 1);
    Transfer sums =
        make_transfer(tiling, form, target, &step->access, step->dtype, tiling->sizes, rounds);
    for (int a = 0; a < kernel->nest.rank; a++) {
        if (axes_have(kernel->reduced, a) && tiling->blocks[a] < kernel->nest.dims[a]) {
            sketch->sums.core_cycles += sums.core_cycles;
            sketch->sums.rounds += sums.rounds;
        }
    }
    sketch->sums.period = sums.period;
    sketch->sums.period_tiles = sums.period_tiles;
}

/* Gives a product to the matrix unit, either way round, unless the lanes take fewer cycles for a
 * tile. Returns those of the choice. */
static double choose_unit(Tiling *tiling, const Form *form, const Target *target, double on_lanes)
{
    double least = INFINITY;
    for (ContractionMapping mapping = MAP_MATRIX;
         mapping <= (form->keeps_roles ? MAP_MATRIX : MAP_MATRIX_SWAPPED); mapping++) {
        int64_t sizes[ROLE_COUNT];
        tiling_measure_product(&form->kernel, mapping, tiling->sizes, sizes);
        double cycles = wafer_matrix_cycles(target, &form->format, sizes);
        if (cycles < least)
            least = cycles, tiling->mapping = mapping;
    }
    if (on_lanes < least)
        tiling->mapping = MAP_VECTOR;
    return min_f64(on_lanes, least);
}

void sketch_estimate(Sketch *sketch, const Form *form, const Target *target)
{
    const Kernel *kernel = &form->kernel;
    const Tiling *tiling = &sketch->tiling;
    const TilePlan *plan = sketch_plan(sketch, form);
    sketch->core_cycles = sketch->transfer_count = 0;
    sketch->sums = (Transfer){.period = 1, .period_tiles = 1};
    sketch->sum_cores = (int64_t)count_along(kernel->nest.dims, tiling->blocks, kernel->reduced);
    for (const PlanOp *op = plan->ops; op < plan->ops + plan->op_count; op++) {
        const KernelStep *step = &kernel->steps[op->step];
        int64_t elements =
            step->kind == STEP_LOAD ? 0 : kernel_tile_elements(&step->access, tiling->sizes, 0);
        for (int a = 0; a < kernel->nest.rank && kernel_step_reduces(step); a++)
            elements *=
                axes_have(kernel->reduced, a) && step->kind != STEP_PICK ? tiling->sizes[a] : 1;
        double cycles = step->kind == STEP_CONTRACT && !kernel_is_plain(kernel)
                            ? tiling_dot_cycles(kernel, target, tiling->sizes)
                            : cost_vector_cycles(target, elements << (step->kind == STEP_PICK),
                                                 kernel_step_is_slow(step));
        if (step->kind == STEP_CONTRACT && form->format.rate > 0)
            cycles = choose_unit(&sketch->tiling, form, target, cycles);
        sketch->core_cycles += count_rounds(tiling, kernel, op) * (CONTROL_CYCLES + cycles);
        if (step->kind == STEP_LOAD)
            add_load(sketch, form, target, op);
        if (kernel_step_reduces(step))
            add_sums(sketch, form, target, step);
    }
    if (tiling->halo_step)
        add_exchange(sketch, form, target);
    Transfer *leaving = &sketch->transfers[sketch->transfer_count++];
    *leaving = make_transfer(tiling, form, target, &kernel->store, kernel_result_dtype(kernel),
                             tiling->blocks, 1);
    leaving->supply = form->is_output ? wafer_supply(target, WAFER_HOST) : (Supply){0};
    leaving->period = leaving->period_tiles = 1;
    leaving->rounds = form->is_output;
}

/* How many shared tiles use one link. Those whose cores lie below each other run down columns; any
 * others have to cross each other along the rows. */
static double count_crossings(const Transfer *transfer, int64_t width)
{
    double tiles = (double)transfer->period_tiles;
    double in_row = tiles * min_f64((double)width / (double)transfer->period, 1);
    return max_f64(max_f64(tiles / (double)width, 1), transfer->period % width ? in_row : 1);
}

/* How many links some cores have to their neighbours. Most words cross the side that faces the
 * neighbour, and some must also go up or down. */
static double count_ways(double rows, double columns)
{
    const double rows_per_column = 6;
    return min_f64(rows, rows_per_column * columns);
}

/* The last cores of the sums lie in few rows, or in few columns unless the rows are ragged. */
static double count_ways_to_last(const Sketch *sketch, int64_t width, int64_t height)
{
    int64_t cores = sketch->sum_cores;
    if (sketch->sums.period > 1)
        return count_ways(max_f64((double)height / (double)cores, 1), (double)width);
    bool is_ragged = width % cores && cores % width;
    return count_ways((double)min_i64(height, sketch->cores / cores),
                      (double)(is_ragged ? width : ceil_div(width, cores)));
}

/* The time for a load to come from other kernels. Each of several rounds
 * draws on only some of the senders. And what only the last cores take is held up if its senders
 * lie in few lines too, as they do about half the time. */
static double cycles_to_enter(const Sketch *sketch, const Transfer *load, int64_t width,
                              int64_t height)
{
    double cycles = load->all_cycles / count_ways((double)height, (double)width);
    if (load->is_of_last)
        cycles = (cycles + load->all_cycles / count_ways_to_last(sketch, width, height)) / 2;
    return cycles * (2 - 1 / load->rounds);
}

static bool crosses_edge(const Transfer *transfer)
{
    return transfer->supply.bytes_per_second > 0;
}

static double supply_cycles(const Transfer *transfer, const Target *target)
{
    double bytes = transfer->all_cycles * (double)target->mesh.link_bits / 8;
    return crosses_edge(transfer) ? wafer_supply_cycles(target, transfer->supply, bytes) : 0;
}

/* Only the cores' own ports and the stores hold a transfer up, so a rectangle's shape is nothing.
 */
static double cycles_at_exchange(const Sketch *sketch, const Target *target)
{
    double hop = (double)target->mesh.hop_cycles, barrier = (double)wafer_barrier_cycles(target);
    double cycles = sketch->core_cycles + sketch->sums.core_cycles +
                    sketch->sums.rounds * ((double)(sketch->sum_cores - 1) * (1 + hop) + barrier);
    const Transfer *leaving = &sketch->transfers[sketch->transfer_count - 1];
    for (const Transfer *t = sketch->transfers; t <= leaving; t++)
        cycles += max_f64(supply_cycles(t, target), t->core_cycles) +
                  t->rounds * (hop + barrier + t->supply.latency_cycles);
    return max_f64(cycles, sketch->readers * leaving->core_cycles);
}

double sketch_cycles(const Sketch *sketch, const Target *target, int64_t width)
{
    const double own_share = 0.8; /* the time of a transfer between kernels is shared by the two */
    const double detours = 2;     /* neighbours in the grid are seldom neighbours in the mesh */
    if (wafer_has_exchange(target))
        return cycles_at_exchange(sketch, target);
    int64_t height = ceil_div(sketch->cores, width);
    double side = count_ways((double)height, (double)width);
    double hop = (double)target->mesh.hop_cycles, barrier = (double)wafer_barrier_cycles(target);
    double cycles = sketch->core_cycles;
    const Transfer *leaving = &sketch->transfers[sketch->transfer_count - 1];
    for (const Transfer *t = sketch->transfers; t <= leaving; t++) {
        double least =
            max_f64(supply_cycles(t, target), t->core_cycles * count_crossings(t, width));
        double passing = crosses_edge(t) || t == leaving
                             ? t->all_cycles / side
                             : cycles_to_enter(sketch, t, width, height);
        cycles += max_f64(least, t->is_local ? detours * t->core_cycles : own_share * passing) +
                  t->rounds * (own_share * hop * (double)(height + 2 * width) + barrier +
                               t->supply.latency_cycles);
    }
    const Transfer *sums = &sketch->sums;
    double crossings = count_crossings(sums, width);
    cycles = cycles + sums->core_cycles * crossings +
             sums->rounds * ((double)sketch->sum_cores * (1 + hop * crossings) + barrier);
    /* Each reader's transfer leaves through the same side. */
    return max_f64(cycles, sketch->readers * max_f64(leaving->core_cycles,
                                                     own_share * leaving->all_cycles / side));
}

/* Fitted to whole models. Each round is routed for every core, and then played for many inputs. */
double sketch_effort(const Sketch *sketch)
{
    const double per_kernel = 380, per_core = 1, per_round = 11, per_core_round = 0.33;
    double rounds = sketch->sums.rounds, cores = (double)sketch->cores;
    for (int i = 0; i < sketch->transfer_count; i++)
        rounds += sketch->transfers[i].rounds;
    return per_kernel + per_core * cores + rounds * (per_round + per_core_round * cores);
}

int sketch_widths(const Sketch *sketch, int64_t height, int64_t *widths)
{
    widths[0] = ceil_div(sketch->cores, height);
    widths[1] = round_up(widths[0], sketch->row_cores);
    return widths[1] == widths[0] ? 1 : 2;
}
