/* Turns a cut into a tiling that fits a core. Constants and a result that later kernels read are
 * held whole; all else may be gone through in tiles. */
#include "passes/wafer/form.h"

static void order_axes(Tiling *tiling, const Form *form, Cut cut, bool is_streamed)
{
    const ContractionRole of_cores[] = {form->has_channel_batch ? ROLE_M : ROLE_BATCH,
                                        form->has_channel_batch ? ROLE_BATCH : ROLE_M,
                                        cut.sums_along_rows ? ROLE_N : ROLE_K,
                                        cut.sums_along_rows ? ROLE_K : ROLE_N};
    /* The operand that is dearer to fetch again is hoisted. */
    const ContractionRole of_tiles[] = {ROLE_BATCH, is_streamed ? ROLE_N : ROLE_M,
                                        is_streamed ? ROLE_M : ROLE_N};
    for (int i = 0, count = 0; i < ROLE_COUNT; i++) {
        for (int a = 0; a < form->kernel.nest.rank; a++) {
            if (form->roles[a] == of_cores[i])
                tiling->core_order[count++] = a;
            if (i < COUNT_OF(of_tiles) && form->roles[a] == of_tiles[i])
                tiling->order[tiling->order_count++] = a;
        }
    }
}

static bool is_padded(const KernelAccess *access)
{
    for (int d = 0; d < access->rank; d++) {
        if (access->dims[d].is_padded)
            return true;
    }
    return false;
}

/* The constants that are placed as the program is loaded. */
static uint64_t resident_steps(const Form *form, bool is_streamed)
{
    uint64_t steps = is_streamed ? 0 : form->constant_steps;
    for (int s = 0; s < form->kernel.step_count; s++)
        steps &= ~((uint64_t)is_padded(&form->kernel.steps[s].access) << s);
    return steps;
}

/* The most that the backend's instructions take, from the size of each operand in its encoding. A
 * term of an address is one integer instruction; a large number in it takes two more words. */
enum { WORD = 4, TERM_BYTES = 5 * WORD, CLAIM_BYTES = 4 * WORD, LOOP_BYTES = 32 * WORD };
enum { SMALL_NUMBERS = 1 << 26 };

/* For its address, and for the sizes of windows and the bounds of padding. */
static int64_t access_bytes(const KernelAccess *access, const Shape *nest, uint32_t shared,
                            uint32_t tiled)
{
    int64_t bytes = 2 * WORD;
    for (const KernelDim *dim = access->dims; dim < access->dims + access->rank; dim++) {
        int terms = __builtin_popcount(dim->axes & shared) + __builtin_popcount(dim->axes & tiled);
        bool is_window = __builtin_popcount(dim->axes) > 1;
        bool is_large =
            is_window || abs_i64(dim->stride) >
                             SMALL_NUMBERS / (terms ? nest->dims[__builtin_ctz(dim->axes)] : 1);
        bytes += terms * (TERM_BYTES * (1 + is_window + 2 * dim->is_padded) + 2 * WORD * is_large);
    }
    return bytes;
}

static int64_t instruction_bytes(int tensors, int lists, uint32_t axes)
{
    int rank = __builtin_popcount(axes);
    return WORD * (4 + tensors * (4 + rank) + lists * (1 + rank));
}

static int64_t count_code(const Form *form, const Tiling *tiling, const TilePlan *plan)
{
    const Kernel *kernel = &form->kernel;
    uint32_t shared = 0, tiled = 0;
    for (int a = 0; a < kernel->nest.rank; a++) {
        shared |= (uint32_t)(tiling->blocks[a] < kernel->nest.dims[a]) << a;
        tiled |= (uint32_t)tiling_splits(tiling, kernel, a) << a;
    }
    int grid = __builtin_popcount(shared), sums = __builtin_popcount(shared & kernel->reduced);
    int64_t choice = sums || tiling->halo_step || (shared & tiled) ? WORD * (3 + 2 * grid) : 0;
    int64_t bytes = WORD * (6 + 17 * grid) + LOOP_BYTES * __builtin_popcount(tiled);
    for (const PlanOp *op = plan->ops; op < plan->ops + plan->op_count; op++) {
        const KernelStep *step = &kernel->steps[op->step];
        uint32_t axes = step->axes | (kernel_step_reduces(step) ? kernel->reduced : 0);
        bool pads = step->kind == STEP_LOAD && is_padded(&step->access);
        bool is_strided =
            step->kind == STEP_LOAD || step->kind == STEP_IOTA || step->kind == STEP_PICK;
        bytes += CLAIM_BYTES + choice +
                 instruction_bytes(1 + op->input_count + is_strided + pads, 1 + 2 * pads, axes);
        int64_t addressing =
            is_strided ? access_bytes(&step->access, &kernel->nest, shared, tiled) : 0;
        bytes += addressing + (step->kind == STEP_PICK ? 2 * TERM_BYTES : 0);
        for (int i = -1; i < op->input_count; i++) {
            int buffer = i < 0 ? op->buffer : op->inputs[i];
            if (buffer != PLAN_IMMEDIATE && tiling_holds_whole(tiling, plan->buffers[buffer].step))
                bytes += TERM_BYTES * __builtin_popcount(plan->buffers[buffer].axes & tiled);
        }
        if (tiling_exchanges(tiling, op->step))
            bytes += CLAIM_BYTES + 2 * choice + instruction_bytes(5, 4, axes) + 2 * addressing;
        if (kernel_step_reduces(step))
            bytes += sums * 2 *
                         (choice + instruction_bytes(1, 1, axes) +
                          TERM_BYTES * __builtin_popcount(tiled)) +
                     (LOOP_BYTES + TERM_BYTES) * __builtin_popcount(tiled & kernel->reduced);
    }
    int64_t store = instruction_bytes(2, 1, kernel_access_axes(&kernel->store)) +
                    access_bytes(&kernel->store, &kernel->nest, shared, tiled);
    return bytes + choice + (form->readers + form->is_output) * store;
}

/* All but the code. */
static CoreBytes count_bytes(const Form *form, const Tiling *tiling, uint64_t resident)
{
    const Kernel *kernel = &form->kernel;
    const TilePlan *plan = &form->plans[tiling_splits_rows(tiling, kernel)];
    CoreBytes bytes = {0};
    for (const PlanBuffer *buffer = plan->buffers; buffer < plan->buffers + plan->buffer_count;
         buffer++) {
        Shape shape = tiling_buffer_shape(tiling, kernel, buffer);
        const KernelStep *step = &kernel->steps[buffer->step];
        int64_t *kind = resident >> buffer->step & 1               ? &bytes.resident
                        : tiling_holds_whole(tiling, buffer->step) ? &bytes.result
                                                                   : &bytes.working;
        *kind += tile_padded_bytes(shape_elements(&shape) * dtype_size(step->dtype));
    }
    if (tiling->halo_step) {
        Shape part = halo_own_shape(&form->halo, tiling->blocks);
        bytes.working += tile_padded_bytes(shape_elements(&part) *
                                           dtype_size(kernel->steps[form->halo.step].dtype));
    }
    return bytes;
}

/* How much it hurts to halve an axis: some load is then repeated, or sums are taken up again. */
static double harm_of_halving(const Form *form, const Tiling *tiling, int axis)
{
    const Kernel *kernel = &form->kernel;
    if (axes_have(kernel->reduced, axis))
        return kernel->contraction < 0 ? 8 : 2;
    for (int i = 0; kernel->contraction >= 0 && i < 2; i++) {
        int operand = kernel->steps[kernel->contraction].inputs[i];
        if (!tiling_holds_whole(tiling, operand) && !axes_have(kernel->steps[operand].axes, axis))
            return 3;
    }
    return 1;
}

/* Halves the tile along the axis that frees the most for its harm; false if none frees anything. */
static bool shrink(Sketch *sketch, const Form *form, uint64_t resident)
{
    Tiling *tiling = &sketch->tiling;
    int best = -1;
    double most = -1;
    CoreBytes before = sketch->bytes;
    for (int a = 0; a < form->kernel.nest.rank; a++) {
        int64_t size = tiling->sizes[a];
        if (size == 1)
            continue;
        tiling->sizes[a] = ceil_div(size, 2);
        CoreBytes bytes = count_bytes(form, tiling, resident);
        double gain =
            (double)max_i64(before.working - bytes.working, 0) / harm_of_halving(form, tiling, a);
        tiling->sizes[a] = size;
        if (gain > most)
            most = gain, best = a, sketch->bytes = bytes;
    }
    if (best < 0)
        return false;
    tiling->sizes[best] = ceil_div(tiling->sizes[best], 2);
    sketch->bytes.code = count_code(form, tiling, sketch_plan(sketch, form));
    return true;
}

bool sketch_fit(Sketch *sketch, const Form *form, Cut cut, const Allowance *allowance)
{
    Tiling *tiling = &sketch->tiling;
    uint64_t resident = resident_steps(form, allowance->is_streamed);
    *tiling = (Tiling){.mapping = MAP_VECTOR,
                       .halo_step = cut.exchanges_halos ? 1 + form->halo.step : 0,
                       .place = {.width = 1, .is_streamed = allowance->is_streamed},
                       .whole_steps = resident | (uint64_t)(form->readers > 0)
                                                     << (form->kernel.step_count - 1)};
    order_axes(tiling, form, cut, allowance->is_streamed);
    sketch->cores = form_cut_cores(form, cut);
    sketch->row_cores = 1;
    for (int i = 0; i < form->kernel.nest.rank; i++) {
        int a = tiling->core_order[i];
        const Rung *rung = &form->ladders[form->roles[a]].items[cut.rungs[form->roles[a]]];
        tiling->sizes[a] = tiling->blocks[a] = rung->blocks[a];
        sketch->row_cores = rung->cores > 1 ? rung->cores : sketch->row_cores;
    }
    sketch->bytes = count_bytes(form, tiling, resident);
    sketch->bytes.code = count_code(form, tiling, sketch_plan(sketch, form));
    /* Copies of the result may take room from the tiles, until those get small. */
    CoreBytes lasting = sketch->bytes;
    lasting.working = min_i64(lasting.working, allowance->room_bytes / 4);
    int copies = allowance->takes_turns ? 1 : form->copies;
    while (copies > 1 && allowance_used(allowance, lasting, copies) > allowance->room_bytes)
        copies--;
    lasting.working = 0;
    bool has_hope =
        !allowance->forbids_tiles && allowance_used(allowance, lasting, 1) < allowance->room_bytes;
    while (has_hope && allowance_used(allowance, sketch->bytes, copies) > allowance->room_bytes)
        has_hope = shrink(sketch, form, resident);
    tiling->place.code_bytes = sketch->bytes.code;
    for (sketch->copies = copies;
         sketch->copies &&
         allowance_used(allowance, sketch->bytes, sketch->copies) > allowance->room_bytes;)
        sketch->copies--;
    return sketch->copies > 0;
}
