/* Grows one kernel.
 *
 * A kernel grows backwards from a value that must be stored. It keeps requests, each for a value
 * through an index map, and always settles the latest value first, so that by then it has seen all
 * of that value's uses inside the kernel. A view only changes the map. Any other op joins the
 * kernel if nothing outside needs it and every use reads it through the same map; otherwise it is
 * loaded, and so becomes the root of an earlier kernel. Nothing is ever computed by two kernels. */
#include "ir/regions.h"
#include "passes/kernel_grower.h"

enum { EPILOGUE_REACH = 6, QUANTIZATION_REACH = 16 }; /* in ops, back to the product */

void grower_count_use(Grower *g, IrValue value)
{
    ValueState *state = &g->values[value];
    state->uses_inside = state->kernel == g->serial ? state->uses_inside + 1 : 1;
    state->kernel = g->serial;
}

/* Whether this kernel is the only one that needs a value. */
static bool owns(const Grower *g, IrValue value)
{
    const ValueState *state = &g->values[value];
    return value == g->forced ||
           (!state->is_stored && state->kernel == g->serial && state->uses_inside == state->uses);
}

int grower_add_request(Grower *g, IrValue value, Use use, const IndexMap *map)
{
    Request *request = &g->draft.requests[g->draft.request_count];
    request->value = value;
    request->use = use;
    request->map = *map;
    request->is_settled = false;
    request->twin = -1;
    return g->draft.request_count++;
}

KernelStep *grower_settle(Grower *g, Request *request, KernelStepKind kind)
{
    request->is_settled = true;
    const IrNode *node = node_of(g, request->value);
    request->step = (KernelStep){kind, .dtype = node->type.dtype,
                                 .watch = kind == STEP_LOAD ? NULL : node->watch};
    return &request->step;
}

IrValue grower_skip_reshapes(const Grower *g, IrValue value)
{
    while ((node_of(g, value)->op == IR_RESHAPE || node_of(g, value)->op == IR_LIMIT) &&
           !g->values[value].is_stored)
        value = node_of(g, value)->inputs[0];
    return value;
}

static TileTurn each_turn(const Grower *g, IrValue loop, const IrNode *row)
{
    return (TileTurn){node_of(g, loop)->depth, shape_elements(&row->type.shape)};
}

/* A row lies within the tensor that it is taken from, and a loop's result where it was carried. */
void grower_read_tensor(Grower *g, Request *request, IrValue tensor)
{
    const IrNode *node = node_of(g, tensor);
    index_map_flatten(&request->map, &node->type.shape);
    if (node->op == IR_ROW) {
        request->step.access.turn = each_turn(g, node->inputs[0], node);
        node = node_of(g, tensor = grower_skip_reshapes(g, node->inputs[1]));
    }
    if (node->op == IR_RESULT && ir_ends_loop(g->graph, node_of(g, node->inputs[0])))
        tensor = ir_result_source(g->graph, node);
    request->step.access.tensor = tensor;
    g->values[tensor].is_stored |= !node->is_constant;
}

/* Gives the request a coordinate for each dimension, splitting axes where a reshape merged them. */
static bool unflatten(Grower *g, Request *request)
{
    AxisSplit split;
    while (!index_map_unflatten(&request->map, &node_of(g, request->value)->type.shape,
                                &g->draft.nest, &split)) {
        if (!split.inner || !draft_split_axis(&g->draft, split))
            return false;
    }
    return true;
}

/* A value that cannot be addressed in its home is copied out of it first. */
static IrValue find_tensor(Grower *g, Request *request)
{
    IrValue value = request->value, home = g->values[value].home.tensor;
    bool is_at_home = home && (grower_map_home(g, value, &request->map) ||
                               (unflatten(g, request) && grower_map_home(g, value, &request->map)));
    return is_at_home ? home : value;
}

static bool read_through_view(Grower *g, Request *request)
{
    const IrNode *view = node_of(g, request->value);
    if (view->op != IR_LIMIT && ((view->op != IR_RESHAPE && !unflatten(g, request)) ||
                                 !index_map_through_view(&request->map, g->graph, view)))
        return false;
    request->value = view->inputs[0];
    return true;
}

/* Counts each open request as a load, which is the most that it can cost. */
static bool has_room(const Grower *g, const IrNode *node)
{
    int loads = node->input_count - 1 + (node->op == IR_GATHER);
    for (int i = 0; i < g->draft.request_count; i++) {
        const Request *request = &g->draft.requests[i];
        loads +=
            !request->is_settled || (request->twin < 0 && kernel_step_is_transfer(&request->step));
    }
    return loads <= KERNEL_MAX_LOADS && g->draft.request_count + node->input_count +
                                                (g->draft.attention ? ATTENTION_STEPS : 0) <=
                                            KERNEL_MAX_STEPS;
}

/* Whether a value is the next of the carried one that the kernel stores, and leaves some of its
 * elements as they are. */
static bool updates_in_place(const Grower *g, const IrNode *end, IrValue value)
{
    const IrNode *node = node_of(g, value);
    for (int i = IR_END_PAIRS; i < end->input_count && node->op == IR_SELECT; i += 2) {
        if (end->inputs[i] == g->kernel.store.tensor && end->inputs[i + 1] == value)
            return node->inputs[2] == end->inputs[i] && g->rules & KERNELS_WHOLE_STORES;
    }
    return false;
}

/* Work stays in its own region. And what gives a loop its next values must not read the old ones,
 * which may have been replaced by then. */
static bool may_move_here(const Grower *g, IrValue value)
{
    const IrNode *node = node_of(g, value), *root = node_of(g, g->kernel.root);
    bool may = node->depth == g->kernel.depth && !ir_has_trait(node, IR_CONTROL);
    if (!ir_ends_loop(g->graph, root))
        return may;
    for (int i = 0; i < node->input_count - updates_in_place(g, root, value); i++)
        may &= !kernel_views_carried(g->graph, node->inputs[i], root->inputs[IR_END_LOOP]);
    return may;
}

static bool quantizes(const IrNode *node)
{
    return node->op == IR_SATURATE && dtype_size(node->type.dtype) <= 2;
}

/* Whether a value comes of a product by elementwise work that nothing else reads, and takes no more
 * room than the product's result. A quantization on the way is the better end. */
static bool ends_an_epilogue(const Grower *g, const IrNode *end, const IrNode *node, int reach)
{
    if (node->op == IR_MATMUL)
        return ir_type_bytes(&end->type) <= ir_type_bytes(&node->type);
    bool does = false;
    for (int i = 0; i < node->input_count && reach && !does; i++) {
        const IrNode *input = node_of(g, node->inputs[i]);
        const ValueState *state = &g->values[node->inputs[i]];
        does = (ir_has_trait(node, IR_ELEMENTWISE) || node->op == IR_RESHAPE) && state->uses == 1 &&
               !state->is_stored && !input->is_constant && !quantizes(input) &&
               input->depth == end->depth &&
               shape_elements(&input->type.shape) == shape_elements(&end->type.shape) &&
               ends_an_epilogue(g, end, input, reach - 1);
    }
    return does;
}

static bool has_plain_product(const Grower *g)
{
    const Request *requests = g->draft.requests;
    for (const Request *r = requests; r < requests + g->draft.request_count; r++) {
        if (r->is_settled && r->twin < 0 && r->step.kind == STEP_CONTRACT)
            return factors_are_plain(r->step.extras,
                                     node_of(g, requests[r->step.inputs[0]].value)->type.dtype,
                                     node_of(g, requests[r->step.inputs[1]].value)->type.dtype);
    }
    return false;
}

/* Whether a product uses each element of a gathered operand once, as one token does its expert's
 * weights. Storing those first would treble the traffic, and the lanes keep up with it. */
static bool gathers_for_one_use(const Grower *g, const Request *request)
{
    return node_of(g, request->value)->op == IR_GATHER && !g->draft.attention &&
           has_plain_product(g) && index_map_axes(&request->map) == (1u << g->draft.nest.rank) - 1;
}

static KernelCut find_obstacle(const Grower *g, const Request *request)
{
    const IrNode *node = node_of(g, request->value);
    bool is_forced = request->value == g->forced;
    if (node->is_constant || node->op == IR_INPUT || ir_reads_length(node) ||
        !(is_forced || g->rules & KERNELS_CHOOSE || node->fused_into))
        return CUT_UNCHOSEN;
    if (node->op == IR_GATHER && g->rules & KERNELS_LONE_GATHERS && !is_forced)
        return CUT_ALONE;
    if (node->op == IR_CONCAT)
        return CUT_CONCAT;
    if (!may_move_here(g, request->value))
        return CUT_REGION;
    if (!owns(g, request->value))
        return CUT_SHARED;
    if (request->map.track_count)
        return CUT_WINDOW;
    if (request->use == USE_INDICES)
        return CUT_INDICES;
    if (request->use == USE_CODES)
        return CUT_CODES;
    if (g->reduction_count && g->rules & KERNELS_EPILOGUES_FIRST && g->rules & KERNELS_CHOOSE &&
        ir_has_trait(node, IR_ELEMENTWISE) && ends_an_epilogue(g, node, node, EPILOGUE_REACH))
        return CUT_EPILOGUE;
    if ((g->reduction_count || g->has_contraction) && g->rules & KERNELS_CHOOSE &&
        quantizes(node) && request->use == USE_BODY &&
        ends_an_epilogue(g, node, node, QUANTIZATION_REACH))
        return CUT_EPILOGUE;
    bool may_be_prologue = g->rules & KERNELS_PROLOGUES && node->fused_into &&
                           !g->draft.attention && ir_has_trait(node, IR_ELEMENTWISE);
    if ((request->use == USE_LEFT || request->use == USE_RIGHT) && !may_be_prologue &&
        !gathers_for_one_use(g, request))
        return CUT_OPERAND;
    return has_room(g, node) ? CUT_NONE : CUT_FULL;
}

static KernelCut join(Grower *g, Request *request)
{
    KernelCut cut = find_obstacle(g, request);
    if (cut != CUT_NONE)
        return cut;
    return unflatten(g, request) ? grower_join(g, request) : CUT_RESHAPED;
}

/* Returns whether this is the value's own work, and not a load of what another kernel stores. */
static bool load(Grower *g, Request *request, KernelCut cut)
{
    const IrNode *node = node_of(g, request->value);
    bool is_register = node->op == IR_TURN || node->op == IR_LENGTH;
    bool is_counted = (node->op == IR_IOTA || is_register) && request->use == USE_BODY &&
                      !request->map.track_count;
    KernelStep *step = grower_settle(g, request, is_counted ? STEP_IOTA : STEP_LOAD);
    step->cut = cut;
    if (is_counted && is_register) {
        index_map_flatten(&request->map, &node->type.shape);
        step->access.turn = node->op == IR_TURN ? each_turn(g, node->inputs[0], node)
                                                : tile_length((int)node->attributes[0].items[0], 1);
    } else {
        grower_read_tensor(g, request, find_tensor(g, request));
    }
    return node->op == IR_ROW || (is_counted && is_register);
}

/* A view of a constant that rearranges it is better applied once, as the program is written. */
static bool is_read_through(const Grower *g, IrValue value)
{
    const IrNode *node = node_of(g, value);
    if (node->is_constant)
        return node->op == IR_RESHAPE || node->op == IR_BROADCAST || node->op == IR_WINDOW;
    bool ends_recipe = node->op == IR_COPY && node_of(g, node->inputs[0])->is_constant;
    return (ir_has_trait(node, IR_VIEW) || ends_recipe) &&
           (!g->values[value].is_stored || value == g->forced);
}

/* Lists the open requests for a value, after settling those that repeat one. */
static int collect_requests(Grower *g, IrValue value, Request **found)
{
    int count = 0;
    for (int i = 0; i < g->draft.request_count; i++) {
        Request *request = &g->draft.requests[i];
        if (request->is_settled || request->value != value)
            continue;
        for (int j = 0; j < count && !request->is_settled; j++) {
            request->is_settled =
                found[j]->use == request->use &&
                index_map_equal(&found[j]->map, &request->map, &node_of(g, value)->type.shape);
            request->twin = request->is_settled ? (int)(found[j] - g->draft.requests) : -1;
        }
        if (!request->is_settled)
            found[count++] = request;
    }
    return count;
}

/* Returns whether the value is now a member of the kernel. */
static bool settle_value(Grower *g, IrValue value)
{
    Request *requests[KERNEL_MAX_STEPS];
    int count = collect_requests(g, value, requests);
    bool is_view = is_read_through(g, value), is_member = false;
    KernelCut cut = is_view ? CUT_RESHAPED : count > 1 ? CUT_READ_TWICE : join(g, requests[0]);
    if (cut == CUT_NONE)
        return true;
    for (int i = 0; i < count; i++)
        is_member |= (is_view && read_through_view(g, requests[i])) || load(g, requests[i], cut);
    if (is_view && is_member && owns(g, value))
        grower_count_use(g, node_of(g, value)->inputs[0]);
    return is_member;
}

static IrValue latest_open_value(const Grower *g)
{
    IrValue latest = IR_NONE;
    for (int i = 0; i < g->draft.request_count; i++) {
        if (!g->draft.requests[i].is_settled && g->draft.requests[i].value > latest)
            latest = g->draft.requests[i].value;
    }
    return latest;
}

Reach grower_folded_end(const Grower *g, const IrNode *node, int dim)
{
    return (Reach){g->demands ? demand_folded_length(g->graph, node, dim) : 0};
}

static void add_stored_axis(KernelDraft *draft, int dim, int64_t step, int64_t extent, Reach reach)
{
    extent = reach.length || !reach.offset ? extent : reach.offset;
    if (extent < 2)
        return;
    draft->store.coordinates[dim].steps[draft->nest.rank] = step;
    draft->ends[draft->nest.rank] = reach.length ? reach : (Reach){0};
    draft->nest.dims[draft->nest.rank++] = extent;
}

/* An axis for each cap within a dimension, and for what lies around them. `stride` is its own. */
static void add_stored_axes(KernelDraft *draft, const Demand *demand, int dim, int64_t size,
                            int64_t stride)
{
    for (int64_t left = size; left > 1;) {
        const Cap *outer = NULL;
        for (const Cap *cap = demand->caps; cap < demand->caps + demand->count; cap++) {
            if (cap->stride >= stride && cap->stride < stride * left &&
                (!outer || cap->stride > outer->stride))
                outer = cap;
        }
        int64_t step = outer ? outer->stride / stride : 1,
                covered = outer ? step * outer->extent : 1;
        add_stored_axis(draft, dim, covered, left / covered, (Reach){0});
        if (outer)
            add_stored_axis(draft, dim, step, outer->extent, outer->reach);
        left = step;
    }
}

void grower_start(Grower *g, IrValue value, IrValue root, const Shape *whole, int axis,
                  int64_t shift)
{
    const Shape *shape = &node_of(g, value)->type.shape;
    KernelDraft *draft = &g->draft;
    g->serial++;
    g->reduction_count = g->members.count = draft->request_count = 0;
    g->has_contraction = false;
    g->forced = IR_NONE;
    draft->nest = (Shape){0};
    draft->reduced = draft->unsplit = draft->inner = 0;
    draft->attention = draft->scores = 0;
    draft->has_horizon = false;
    draft->store = (IndexMap){.rank = shape->rank};
    memset(draft->ends, 0, sizeof draft->ends);
    int64_t strides[MAX_RANK];
    shape_strides(shape, strides);
    for (int d = 0; d < shape->rank; d++)
        add_stored_axes(draft, g->demands ? &g->demands[value] : &(Demand){0}, d, shape->dims[d],
                        strides[d]);
    grower_add_request(g, value, USE_BODY, &draft->store);
    draft->store.coordinates[axis].offset = shift;
    index_map_flatten(&draft->store, whole);
    g->kernel.root = g->kernel.anchor = root;
    g->kernel.depth = node_of(g, root)->depth +
                      (node_of(g, root)->op == IR_ELSE || node_of(g, root)->op == IR_END);
    g->kernel.mark.kind = MARK_NONE;
    g->kernel.copy_to_output = KERNEL_NO_COPY;
}

bool grower_add_member(Grower *g, IrValue value)
{
    const IrNode *node = node_of(g, value);
    if (node->op == IR_ATTENTION ||
        (!g->draft.attention && (node->op == IR_MATMUL || node->op == IR_REDUCE)))
        g->kernel.anchor = value;
    return node->is_constant || ARRAY_PUSH(&g->arena, &g->members, value) ||
           error_no_memory(g->error);
}

bool grower_finish(Grower *g, IrValue tensor, TileTurn turn)
{
    g->kernel.store.tensor = tensor;
    for (IrValue value; (value = latest_open_value(g)) != IR_NONE;) {
        if (settle_value(g, value)) {
            if (!grower_add_member(g, value))
                return false;
        } else if (value == g->forced) {
            error_set(g->error, ERROR_UNSUPPORTED, "it needs more than %d loops", MAX_RANK);
            return ir_blame_node(node_of(g, value), g->error);
        }
    }
    draft_finish(&g->draft, &g->kernel);
    g->kernel.store.tensor = tensor;
    g->kernel.store.turn = turn;
    g->kernel.members = g->members.items;
    g->kernel.member_count = g->members.count;
    return g->visit(g->context, &g->kernel, g->error);
}
