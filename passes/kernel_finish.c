/* Puts a grown kernel in order: merges the axes that every operand walks as one, sorts the steps,
 * and chooses the layout of each value's tiles. */
#include "passes/kernel_draft.h"

/* Renumbers the axes: the new axis a steps as `factors[a]` indices of the old axis `sources[a]`. */
typedef struct {
    Shape nest;
    int sources[MAX_RANK];
    int64_t factors[MAX_RANK];
} AxisChange;

static void change_affine(Affine *affine, const void *context)
{
    const AxisChange *change = context;
    Affine changed = {affine->offset};
    for (int a = 0; a < change->nest.rank; a++)
        changed.steps[a] = affine->steps[change->sources[a]] * change->factors[a];
    *affine = changed;
}

static uint32_t change_mask(uint32_t axes, const AxisChange *change)
{
    uint32_t changed = 0;
    for (int a = 0; a < change->nest.rank; a++)
        changed |= (uint32_t)axes_have(axes, change->sources[a]) << a;
    return changed;
}

static void change_axes(KernelDraft *draft, const AxisChange *change)
{
    index_map_visit(&draft->store, change_affine, change);
    for (int i = 0; i < draft->request_count; i++)
        index_map_visit(&draft->requests[i].map, change_affine, change);
    draft->reduced = change_mask(draft->reduced, change);
    draft->unsplit = change_mask(draft->unsplit, change);
    draft->inner = change_mask(draft->inner, change);
    draft->nest = change->nest;
    Reach ends[MAX_RANK] = {0};
    for (int a = 0; a < change->nest.rank; a++)
        ends[a] = draft->ends[change->sources[a]];
    memcpy(draft->ends, ends, sizeof ends);
}

static void append_axis(AxisChange *change, int source, int64_t extent, int64_t factor)
{
    int axis = change->nest.rank++;
    change->nest.dims[axis] = extent;
    change->sources[axis] = source;
    change->factors[axis] = factor;
}

bool draft_split_axis(KernelDraft *draft, AxisSplit split)
{
    if (draft->nest.rank == MAX_RANK || draft->ends[split.axis].length)
        return false;
    AxisChange change = {0};
    for (int a = 0; a < draft->nest.rank; a++) {
        if (a == split.axis)
            append_axis(&change, a, draft->nest.dims[a] / split.inner, split.inner);
        append_axis(&change, a, a == split.axis ? split.inner : draft->nest.dims[a], 1);
    }
    change_axes(draft, &change);
    return true;
}

static bool has_access(const Request *request)
{
    return request->twin < 0 &&
           (kernel_step_is_transfer(&request->step) || request->step.kind == STEP_IOTA);
}

/* Whether a map walks axis a - 1 and axis a as it would one longer axis. */
static bool map_joins(const IndexMap *map, int a, int64_t extent)
{
    bool joins = map->coordinates[0].steps[a - 1] == map->coordinates[0].steps[a] * extent;
    for (const Track *track = map->tracks; track < map->tracks + map->track_count; track++)
        joins &= track->position.steps[a - 1] == track->position.steps[a] * extent;
    return joins;
}

static bool joins_previous(const KernelDraft *draft, int a)
{
    bool joins = a > 0 && !draft->ends[a].length && !draft->ends[a - 1].length &&
                 axes_have(draft->reduced, a) == axes_have(draft->reduced, a - 1) &&
                 axes_have(draft->unsplit, a) == axes_have(draft->unsplit, a - 1) &&
                 axes_have(draft->inner, a) == axes_have(draft->inner, a - 1) &&
                 map_joins(&draft->store, a, draft->nest.dims[a]);
    if (joins && draft->has_horizon) {
        const IndexMap *map = &draft->requests[draft->attention - 1].map;
        const int64_t *query = map->coordinates[map->rank - 2].steps;
        joins = query[a - 1] == query[a] * draft->nest.dims[a];
    }
    for (int i = 0; i < draft->request_count && joins; i++) {
        const Request *request = &draft->requests[i];
        joins = !has_access(request) || map_joins(&request->map, a, draft->nest.dims[a]);
    }
    return joins;
}

static void merge_axes(KernelDraft *draft)
{
    AxisChange change = {0};
    for (int a = 0; a < draft->nest.rank; a++) {
        int64_t extent = draft->nest.dims[a];
        if (joins_previous(draft, a))
            extent *= change.nest.dims[--change.nest.rank];
        append_axis(&change, a, extent, 1);
    }
    change_axes(draft, &change);
}

static void add_dim(KernelAccess *access, uint32_t axes, int64_t stride)
{
    access->dims[access->rank++] = (KernelDim){axes, stride};
}

/* False if the track lies wholly in the padding. */
static bool add_track_dim(KernelAccess *access, const Track *track, const Affine *index,
                          const Shape *nest)
{
    uint32_t axes = affine_axes(&track->position);
    int64_t last = 0, stride = 0;
    for (int a = 0; a < nest->rank; a++) {
        if (!axes_have(axes, a))
            continue;
        access->factors[a] = track->position.steps[a];
        last += access->factors[a] * (nest->dims[a] - 1);
        stride = index->steps[a] / access->factors[a];
    }
    int64_t low = max_i64(track->low, 0), high = min_i64(track->high, last + 1);
    if (axes)
        access->dims[access->rank++] =
            (KernelDim){axes, stride, low > 0 || high <= last, low, high};
    return low < high;
}

/* A dimension for each track of a flat map, and for each other axis in it or in `axes`. */
static KernelAccess make_access(const IndexMap *map, uint32_t axes, const Shape *nest,
                                IrValue tensor)
{
    const Affine *index = &map->coordinates[0];
    KernelAccess access = {tensor, index->offset, .fill = map->fill};
    axes |= affine_axes(index);
    for (const Track *track = map->tracks; track < map->tracks + map->track_count; track++) {
        if (!add_track_dim(&access, track, index, nest))
            return (KernelAccess){tensor, .rank = 1, .dims = {{.is_padded = true}},
                                  .fill = map->fill};
        axes &= ~affine_axes(&track->position);
    }
    for (int a = 0; a < nest->rank; a++) {
        if (axes_have(axes, a)) {
            add_dim(&access, 1u << a, index->steps[a]);
            access.factors[a] = 1;
        }
    }
    return access;
}

int draft_append_step(const KernelDraft *draft, Kernel *kernel, KernelStep step,
                      const IndexMap *map)
{
    static const IndexMap nowhere = {.is_flat = true, .rank = 1};
    KernelStep *out = &kernel->steps[kernel->step_count];
    *out = step;
    for (int i = 0; i < step.input_count; i++)
        out->axes |= kernel->steps[step.inputs[i]].axes;
    out->axes &= ~kernel_folded_axes(kernel, out);
    out->access = make_access(map ? map : &nowhere, out->axes, &draft->nest, step.access.tensor);
    out->access.turn = step.access.turn;
    out->axes |= kernel_access_axes(&out->access);
    return kernel->step_count++;
}

/* Appends a request's step after those of its inputs. `numbers` holds 1 + each request's step. */
static int add_step(const KernelDraft *draft, int index, int *numbers, Kernel *kernel)
{
    while (draft->requests[index].twin >= 0)
        index = draft->requests[index].twin;
    if (numbers[index])
        return numbers[index] - 1;
    const Request *request = &draft->requests[index];
    KernelStep step = request->step;
    for (int i = 0; i < step.input_count; i++)
        step.inputs[i] = add_step(draft, step.inputs[i], numbers, kernel);
    if (1 + index == draft->scores)
        kernel->attention.scores = 1 + kernel->step_count;
    else if (step.kind == STEP_CONTRACT)
        kernel->contraction = kernel->step_count;
    int place =
        1 + index == draft->attention
            ? draft_append_attention(draft, kernel, step.inputs[0], step.inputs[1])
            : draft_append_step(draft, kernel, step, has_access(request) ? &request->map : NULL);
    kernel->steps[place].watch = step.watch; /* which the last step of attention lacks */
    numbers[index] = 1 + place;
    return place;
}

static void mark_prologue(Kernel *kernel, int index, int operand)
{
    KernelStep *step = &kernel->steps[index];
    if (step->kind != STEP_MAP || step->prologue_of)
        return;
    step->prologue_of = 1 + operand;
    for (int i = 0; i < step->input_count; i++)
        mark_prologue(kernel, step->inputs[i], operand);
}

static void add_steps(const KernelDraft *draft, Kernel *kernel)
{
    kernel->nest = draft->nest;
    memcpy(kernel->ends, draft->ends, sizeof draft->ends);
    kernel->reduced = draft->reduced;
    kernel->unsplit = draft->unsplit;
    kernel->step_count = 0;
    kernel->contraction = -1;
    kernel->attention = (KernelAttention){.inner = draft->inner};
    add_step(draft, 0, (int[KERNEL_MAX_STEPS]){0}, kernel);
    for (int i = 0; i < 2 && kernel->contraction >= 0 && !draft->attention; i++) {
        int operand = kernel->steps[kernel->contraction].inputs[i];
        mark_prologue(kernel, operand, operand);
    }
    kernel->store = make_access(&draft->store, 0, &draft->nest, IR_NONE);
}

/* The innermost axis that the store has, or -1. */
static int last_stored_axis(const Kernel *kernel)
{
    int rank = kernel->store.rank;
    return rank ? __builtin_ctz(kernel->store.dims[rank - 1].axes) : -1;
}

/* Reduced axes are added innermost, which suits long contiguous rows. Pooling, and sums down
 * columns, do better with the lanes across the results. */
static bool reduces_across_lanes(const Kernel *kernel)
{
    enum { SHORT_ROW = 16 };
    int last = kernel->nest.rank - 1, stored = last_stored_axis(kernel);
    if (kernel->contraction >= 0 || stored < 0 || stored == last)
        return false;
    int streaming = kernel_streaming_axis(kernel);
    return (streaming >= 0 && !axes_have(kernel->reduced, streaming)) ||
           (kernel->nest.dims[last] < SHORT_ROW &&
            kernel->nest.dims[stored] > kernel->nest.dims[last]);
}

static void move_axis_last(KernelDraft *draft, int axis)
{
    AxisChange change = {0};
    for (int a = 0; a < draft->nest.rank; a++) {
        if (a != axis)
            append_axis(&change, a, draft->nest.dims[a], 1);
    }
    append_axis(&change, axis, draft->nest.dims[axis], 1);
    change_axes(draft, &change);
}

/* Sorts dimensions by the lowest place of any of their axes. */
static void sort_dims(KernelAccess *access, const int *places)
{
    int keys[MAX_RANK];
    for (int d = 0; d < access->rank; d++) {
        KernelDim dim = access->dims[d];
        int key = INT32_MAX, at = d;
        for (int a = 0; a < MAX_RANK; a++)
            key = axes_have(dim.axes, a) && places[a] < key ? places[a] : key;
        for (; at > 0 && keys[at - 1] > key; at--) {
            keys[at] = keys[at - 1];
            access->dims[at] = access->dims[at - 1];
        }
        keys[at] = key;
        access->dims[at] = dim;
    }
}

/* Tiles follow the nest. A contraction's operands lie as [batch, M, K] and [batch, K, N], except
 * that channels which are a batch axis, as in a depthwise conv, stay innermost. */
static void lay_out_tiles(Kernel *kernel)
{
    static const int role_places[] = {[ROLE_BATCH] = 0, [ROLE_M] = 1, [ROLE_K] = 2, [ROLE_N] = 3};
    int places[MAX_RANK];
    for (int a = 0; a < MAX_RANK; a++)
        places[a] = a;
    for (int s = 0; s < kernel->step_count; s++)
        sort_dims(&kernel->steps[s].access, places);
    if (kernel->contraction < 0)
        return;
    for (int a = 0; a < kernel->nest.rank; a++) {
        ContractionRole role = kernel_axis_role(kernel, a);
        bool stays_last = role == ROLE_BATCH && a == last_stored_axis(kernel);
        places[a] += MAX_RANK * (stays_last ? ROLE_COUNT : role_places[role]);
    }
    const KernelStep *product = &kernel->steps[kernel->contraction];
    for (int i = 0; i < factors_input_count(product->extras); i++)
        sort_dims(&kernel->steps[product->inputs[i]].access, places);
}

void draft_finish(KernelDraft *draft, Kernel *kernel)
{
    merge_axes(draft);
    add_steps(draft, kernel);
    if (reduces_across_lanes(kernel)) {
        move_axis_last(draft, last_stored_axis(kernel));
        add_steps(draft, kernel);
    }
    lay_out_tiles(kernel);
}
