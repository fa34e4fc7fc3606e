#include "passes/simt/survey.h"

#include <math.h>

#include "targets/simt_cost.h"
#include "targets/simt_isa.h"

static double runs_of(const TileSurvey *survey, const PlanOp *op)
{
    return op->sweep ? survey->counts.row_trips : 1;
}

/* On the matrix unit, attention has a thread for each query. */
static void find_homes(TileSurvey *survey)
{
    const TilePlan *plan = survey->plan;
    const Kernel *kernel = survey->space->kernel;
    uint32_t held = ~0u;
    for (int a = 0; a < kernel->nest.rank && survey->space->mapping != MAP_VECTOR; a++)
        held ^= (uint32_t)(kernel_is_attention(kernel) && kernel_axis_role(kernel, a) == ROLE_M)
                << a;
    simt_share_planned_registers(survey->homes, plan, kernel, held);
    survey->home_count = 0;
    for (int i = 0; i < plan->buffer_count; i++) {
        if (survey->homes[i].home == i)
            survey->homes[survey->home_count++] = survey->homes[i];
    }
}

/* A thread copies as much at once as is contiguous and aligned on both sides. Where a phase of such
 * copies goes on into another row, the padding between them brings it back to a bank. */
static void survey_copy(TileSurvey *survey, const KernelStep *step, const Shape *room, int padding,
                        double runs)
{
    const Target *target = survey->space->target;
    const KernelAccess *access = &step->access;
    int64_t size = dtype_size(step->dtype), run = 1, width = SIMT_MAX_ACCESS_BYTES;
    for (int d = access->rank - 1, joins = true; d >= 0; d--) {
        if (room->dims[d] == 1)
            continue;
        joins &= access->dims[d].stride == run;
        if (joins)
            run *= room->dims[d] - (d == access->rank - 1 ? padding : 0);
        else
            width = gcd_i64(width, access->dims[d].stride * size);
        joins &= !padding && !access->dims[d].is_padded;
    }
    width = max_i64(gcd_i64(width, run * size), size);
    double copies = runs *
                    (double)(kernel_tile_elements(access, survey->counts.mean_sizes, 0) * size) /
                    (double)width;
    int64_t phase =
        min_i64(target->cores.warp,
                max_i64(target->scratchpad.banks / ceil_div(width, SIMT_BANK_BYTES), 1));
    int64_t in_row = ceil_div(run * size, width);
    double straddling = fmin((double)(phase - gcd_i64(phase, in_row)) / (double)in_row, 1);
    survey->copy_slots += copies / (double)target->cores.warp;
    survey->copy_cycles += copies / (double)phase * (1 + (padding ? straddling : 0));
}

/* Points of a tile in shared memory, along some axes. */
typedef struct {
    Shape nest;
    int64_t steps[MAX_RANK]; /* in bytes */
} Side;

static Side find_side(const Tiling *tiling, const KernelStep *step, const Shape *room,
                      uint32_t axes)
{
    const KernelAccess *access = &step->access;
    int64_t strides[MAX_RANK];
    shape_strides(room, strides);
    Side side = {0};
    for (axes &= step->axes; axes; axes &= axes - 1) {
        int a = __builtin_ctz(axes);
        for (int d = 0; d < access->rank && tiling->sizes[a] > 1; d++) {
            if (!axes_have(access->dims[d].axes, a))
                continue;
            side.steps[side.nest.rank] = strides[d] * access->factors[a] * dtype_size(step->dtype);
            side.nest.dims[side.nest.rank++] = tiling->sizes[a];
            break;
        }
    }
    return side;
}

/* Of its first points. Returns how many there are. */
static int list_offsets(const Side *side, int64_t *offsets, int most)
{
    int64_t index[MAX_RANK] = {0};
    int count = 0;
    do
        offsets[count++] = strided_offset(side->steps, side->nest.rank, index);
    while (count < most && shape_next(&side->nest, side->nest.rank, index));
    return count;
}

/* The mean cycles of a piece whose lines are successive points of a side. A window's stride, or the
 * end of an image's row, brings two of them to the same banks. */
static double line_conflict(const Side *side)
{
    int64_t starts[8 * SIMT_PIECE_LINES];
    int count = list_offsets(side, starts, COUNT_OF(starts)), cycles = 0;
    for (int first = 0; first < count; first += SIMT_PIECE_LINES) {
        int lines[SIMT_PIECE_LINES] = {0}, most = 0;
        for (int i = first; i < min_i64(first + SIMT_PIECE_LINES, count); i++)
            most = (int)max_i64(
                most, ++lines[starts[i] / SIMT_PIECE_LINE_BYTES & (SIMT_PIECE_LINES - 1)]);
        cycles += most;
    }
    return cycles / (double)ceil_div(count, SIMT_PIECE_LINES);
}

/* The most distinct words that a piece has in one bank. */
static int piece_cycles(const int64_t *starts, int64_t lines, const int64_t *offsets, int64_t width)
{
    enum { BANKS = SIMT_PIECE_LINES * SIMT_PIECE_LINE_BYTES / SIMT_BANK_BYTES };
    uint64_t rows[BANKS] = {0};
    int most = 0;
    for (int line = 0; line < lines; line++) {
        for (int i = 0; i < width; i++) {
            uint64_t word = (uint64_t)(starts[line] + offsets[i]) / SIMT_BANK_BYTES;
            rows[word % BANKS] |= UINT64_C(1) << (word / BANKS % 64);
        }
    }
    for (int bank = 0; bank < BANKS; bank++)
        most = (int)max_i64(most, __builtin_popcountll(rows[bank]));
    return most;
}

/* The same mean where lines are gathered from windows, as of three channels. */
static double gather_conflict(const Side *outer, const Side *depth, int width)
{
    enum { PIECES = 3 };
    int64_t starts[PIECES * SIMT_PIECE_LINES], offsets[PIECES * SIMT_PIECE_LINE_BYTES];
    int lines = list_offsets(outer, starts, COUNT_OF(starts));
    int length = list_offsets(depth, offsets, PIECES * width), cycles = 0, pieces = 0;
    for (int line = 0; line < lines; line += SIMT_PIECE_LINES) {
        for (int at = 0; at < length; at += width, pieces++)
            cycles += piece_cycles(starts + line, min_i64(lines - line, SIMT_PIECE_LINES),
                                   offsets + at, min_i64(length - at, width));
    }
    return (double)cycles / pieces;
}

static OperandLines survey_lines(const Tiling *tiling, const Kernel *kernel, int operand,
                                 const Shape *room)
{
    const KernelStep *step = &kernel->steps[operand];
    int64_t size = dtype_size(step->dtype);
    int last = step->access.rank - 1;
    uint32_t row_axes = last < 0 ? 0 : step->access.dims[last].axes;
    bool is_window = row_axes & kernel->reduced && row_axes & ~kernel->reduced;
    bool are_gathered =
        last < 0 || is_window ||
        (room->dims[last] - tiling->padding[operand]) * size % SIMT_PIECE_LINE_BYTES;
    if (!is_window && (are_gathered || row_axes & ~kernel->reduced))
        return (OperandLines){are_gathered, are_gathered ? 1.5 : 1};
    Side outer = find_side(tiling, step, room, ~kernel->reduced);
    if (are_gathered) {
        Side depth = find_side(tiling, step, room, kernel->reduced);
        return (OperandLines){true,
                              gather_conflict(&outer, &depth, (int)(SIMT_PIECE_LINE_BYTES / size))};
    }
    bool is_plain = outer.nest.rank == 1 && outer.steps[0] / SIMT_PIECE_LINE_BYTES % 2;
    return (OperandLines){false, is_plain ? 1 : line_conflict(&outer)};
}

/* An extra has few lines, but each piece of it takes as long as a full one. */
static void survey_factors(TileSurvey *survey, const Tiling *tiling)
{
    const Kernel *kernel = survey->space->kernel;
    const KernelStep *product = &kernel->steps[kernel->contraction];
    survey->factors.rate = tiling_reached_format(kernel, survey->space->target).rate;
    for (int i = 0; i < factors_input_count(product->extras); i++) {
        const KernelStep *step = &kernel->steps[product->inputs[i]];
        double depth = 1, stored = 1;
        for (uint32_t axes = kernel_is_plain(kernel) ? 0 : kernel->reduced; axes;
             axes &= axes - 1) {
            double size = (double)tiling->sizes[__builtin_ctz(axes)];
            depth *= size;
            stored *= axes_have(step->axes, __builtin_ctz(axes)) ? size : 1;
        }
        stored = i < 2 ? stored : ceil(stored / SIMT_PIECE_LINES) * SIMT_PIECE_LINES;
        int side = factors_side(product->extras, i) ^ (tiling->mapping == MAP_MATRIX_SWAPPED);
        survey->factors.element_bytes[side] += (double)dtype_size(step->dtype) * stored / depth;
    }
}

/* The finish of a split starts on partial results that have just been stored. */
static bool starts_from_cache(const Kernel *kernel, const Target *target)
{
    const KernelStep *first = kernel->steps;
    return first->kind == STEP_LOAD && first->access.tensor == IR_NONE &&
           kernel_points(kernel, first->axes) * (double)dtype_size(first->dtype) <=
               (double)target->cache.size_bytes / 2;
}

void simt_survey(TileSurvey *survey, const TileSpace *space, const TilePlan *plan,
                 const Tiling *tiling)
{
    const Kernel *kernel = space->kernel;
    memset(survey, 0, offsetof(TileSurvey, homes));
    survey->space = space, survey->plan = plan;
    find_homes(survey);
    tile_counts(&survey->counts, tiling, kernel, space->target);
    survey->latency =
        simt_global_latency_cycles(space->target, starts_from_cache(kernel, space->target));
    survey->hit_latency = simt_global_latency_cycles(space->target, true);
    survey->port_rate =
        simt_port_bytes_per_cycle(space->target, survey->counts.trips[tiling->order_count]);
    survey->launch_cycles = simt_launch_cycles(space->target);
    for (int a = 0; a < kernel->nest.rank; a++) { /* a wave waits for its largest blocks */
        if (!axes_have(kernel->reduced, a))
            survey->counts.mean_sizes[a] = tiling->sizes[a];
    }
    for (const PlanOp *op = plan->ops; op < plan->ops + plan->op_count; op++) {
        const KernelStep *step = &kernel->steps[op->step];
        const PlanBuffer *buffer = &plan->buffers[op->buffer];
        if (step->kind == STEP_MAP && buffer->memory == TILE_SCRATCHPAD)
            survey->shared_bytes[0] += tiling_buffer_bytes(tiling, kernel, buffer);
        if (!kernel_step_is_transfer(step) || op->is_fetch)
            continue;
        double bytes = tile_load_bytes(&survey->counts, step) * runs_of(survey, op);
        survey->moved_bytes += bytes;
        if (buffer->memory != TILE_SCRATCHPAD)
            continue;
        Shape tile = tiling_buffer_shape(tiling, kernel, buffer);
        int64_t size = dtype_size(step->dtype);
        int padding = tiling->padding[op->step];
        survey_copy(survey, step, &tile, padding, runs_of(survey, op));
        survey->staged_bytes += bytes;
        survey->shared_bytes[op->sweep > 0] += tile_padded_bytes(shape_elements(&tile) * size);
        double whole_bytes =
            (double)kernel_tile_elements(&step->access, kernel->nest.dims, 0) * (double)size;
        if (whole_bytes > survey->least_dram_bytes)
            survey->least_dram_bytes = whole_bytes, survey->largest_axes = step->axes;
    }
    for (int i = 0; i < 2 && tiling->mapping != MAP_VECTOR; i++) {
        int operand = kernel->steps[kernel->contraction].inputs[i];
        Shape room = tiling_buffer_shape(tiling, kernel, &(PlanBuffer){operand});
        survey->lines[i ^ (tiling->mapping == MAP_MATRIX_SWAPPED)] =
            survey_lines(tiling, kernel, operand, &room);
    }
    if (tiling->mapping != MAP_VECTOR)
        survey_factors(survey, tiling);
    survey->moved_bytes += tile_store_bytes(&survey->counts) *
                           (kernel_stores_rows(kernel) ? survey->counts.row_trips : 1);
}
