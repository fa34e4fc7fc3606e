/* Turns a cut into a tiling that fits a core. Constants and a result that later kernels read are
 * held whole, as is an old result, which must be taken before its place is; all else may be gone
 * through in tiles. */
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

/* The constants that are placed as the program is loaded. */
static uint64_t resident_steps(const Form *form, bool is_streamed)
{
    uint64_t steps = is_streamed ? 0 : form->constant_steps;
    for (int s = 0; s < form->kernel.step_count; s++)
        steps &= ~((uint64_t)kernel_access_is_padded(&form->kernel.steps[s].access) << s);
    return steps;
}

/* All but the code. */
static CoreBytes count_bytes(const Form *form, const Tiling *tiling, uint64_t resident)
{
    const Kernel *kernel = &form->kernel;
    const TilePlan *plan = &form->plans[tiling_splits_rows(tiling, kernel)];
    CoreBytes bytes = {0};
    for (const PlanBuffer *buffer = plan->buffers; buffer < plan->buffers + plan->buffer_count;
         buffer++) {
        int64_t *kind = resident >> buffer->step & 1 ? &bytes.resident
                        : (tiling->whole_steps & ~form->own_steps) >> buffer->step & 1
                            ? &bytes.result
                            : &bytes.working;
        *kind += tiling_buffer_bytes(tiling, kernel, buffer);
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

/* Halves the tile along the axis that frees the most for its harm; false if it is one element. */
static bool shrink(Sketch *sketch, const Form *form, uint64_t resident)
{
    Tiling *tiling = &sketch->tiling;
    int best = -1;
    double most = -1;
    CoreBytes before = sketch->bytes;
    for (int a = 0; a < form->kernel.nest.rank; a++) {
        int64_t size = tiling->sizes[a];
        if (size == 1 || axes_have(form->kernel.unsplit, a) || form->kernel.keep.state)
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
    return true;
}

/* Saves the halving if not even tiles of one element fit, and then leaves the sketch with those. */
static bool try_smallest(Sketch *sketch, const Form *form, uint64_t resident,
                         const Allowance *allowance)
{
    Tiling *tiling = &sketch->tiling;
    for (int a = 0; a < form->kernel.nest.rank; a++)
        tiling->sizes[a] = axes_have(form->kernel.unsplit, a) ? tiling->blocks[a] : 1;
    CoreBytes bytes = count_bytes(form, tiling, resident);
    if (allowance_used(allowance, bytes, 1) > allowance->room_bytes) {
        sketch->bytes = bytes;
        return false;
    }
    memcpy(tiling->sizes, tiling->blocks, sizeof tiling->sizes);
    return true;
}

static void count_code(Sketch *sketch, const Form *form)
{
    sketch->bytes.code = form_code_bytes(form, &sketch->tiling, sketch_plan(sketch, form));
}

bool sketch_fit(Sketch *sketch, const Form *form, Cut cut, const Allowance *allowance)
{
    Tiling *tiling = &sketch->tiling;
    uint64_t resident = resident_steps(form, allowance->is_streamed);
    *tiling =
        (Tiling){.mapping = MAP_VECTOR,
                 .halo_step = cut.exchanges_halos ? 1 + form->halo.step : 0,
                 .place = {.width = 1, .is_streamed = allowance->is_streamed},
                 .whole_steps = resident | form->own_steps |
                                (uint64_t)(form->readers > 0) << (form->kernel.step_count - 1)};
    for (uint64_t steps = resident; steps; steps &= steps - 1)
        tiling->fixed_axes |= form->kernel.steps[__builtin_ctzll(steps)].axes;
    order_axes(tiling, form, cut, allowance->is_streamed);
    sketch->cores = form_cut_cores(form, cut);
    sketch->row_cores = 1;
    sketch->readers = allowance->takes_turns ? 0 : form->readers;
    for (int i = 0; i < form->kernel.nest.rank; i++) {
        int a = tiling->core_order[i];
        const Rung *rung = &form->ladders[form->roles[a]].items[cut.rungs[form->roles[a]]];
        tiling->sizes[a] = tiling->blocks[a] = rung->blocks[a];
        sketch->row_cores = rung->cores > 1 ? rung->cores : sketch->row_cores;
    }
    sketch->bytes = count_bytes(form, tiling, resident);
    if (!allowance->takes_turns) /* only then does it bear on the tiles */
        count_code(sketch, form);
    /* Copies of the result may take room from the tiles, until those get small. */
    CoreBytes lasting = sketch->bytes;
    lasting.working = min_i64(lasting.working, allowance->room_bytes / 4);
    int copies = (int)max_i64(
        allowance_copies(allowance, lasting, allowance->takes_turns ? 1 : form->copies), 1);
    lasting.working = 0;
    bool has_hope =
        !allowance->forbids_tiles && allowance_used(allowance, lasting, 1) < allowance->room_bytes;
    if (has_hope && allowance->takes_turns &&
        allowance_used(allowance, sketch->bytes, 1) > allowance->room_bytes)
        has_hope = try_smallest(sketch, form, resident, allowance);
    while (has_hope && allowance_used(allowance, sketch->bytes, copies) > allowance->room_bytes) {
        has_hope = shrink(sketch, form, resident);
        if (!allowance->takes_turns)
            count_code(sketch, form);
    }
    if (allowance->takes_turns)
        count_code(sketch, form);
    tiling->place.code_bytes = sketch->bytes.code;
    sketch->copies = allowance_copies(allowance, sketch->bytes, copies);
    return sketch->copies > 0;
}
