/* Grows one kernel.
 *
 * A kernel grows backwards from a value that must be stored. It keeps requests, each for a value
 * through an index map, and always settles the latest value first, so that by then it has seen all
 * of that value's uses inside the kernel. A view only changes the map. Any other op joins the
 * kernel if nothing outside needs it and every use reads it through the same map; otherwise it is
 * loaded, and so becomes the root of an earlier kernel. Nothing is ever computed by two kernels. */
#include "ir/builder.h"
#include "ir/regions.h"
#include "passes/kernel_grower.h"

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

static int add_request(Grower *g, IrValue value, Use use, const IndexMap *map)
{
    Request *request = &g->draft.requests[g->draft.request_count];
    request->value = value;
    request->use = use;
    request->map = *map;
    request->is_settled = false;
    request->twin = -1;
    return g->draft.request_count++;
}

static KernelStep *settle(Grower *g, Request *request, KernelStepKind kind)
{
    request->is_settled = true;
    request->step = (KernelStep){kind, .dtype = node_of(g, request->value)->type.dtype};
    return &request->step;
}

/* Adds the next input of a settled request, and returns its map, which starts as the result's. */
static IndexMap *add_input(Grower *g, Request *request, int index, Use use)
{
    IrValue value = node_of(g, request->value)->inputs[index];
    int input = add_request(g, value, use, &request->map);
    request->step.inputs[request->step.input_count++] = input;
    grower_count_use(g, value);
    return &g->draft.requests[input].map;
}

static IrValue skip_reshapes(const Grower *g, IrValue value)
{
    while (node_of(g, value)->op == IR_RESHAPE && !g->values[value].is_stored)
        value = node_of(g, value)->inputs[0];
    return value;
}

static TileTurn each_turn(const Grower *g, IrValue loop, const IrNode *row)
{
    return (TileTurn){node_of(g, loop)->depth, shape_elements(&row->type.shape)};
}

/* A row lies within the tensor that it is taken from, and a loop's result where it was carried. */
static void read_tensor(Grower *g, Request *request, IrValue tensor)
{
    const IrNode *node = node_of(g, tensor);
    index_map_flatten(&request->map, &node->type.shape);
    if (node->op == IR_ROW) {
        request->step.access.turn = each_turn(g, node->inputs[0], node);
        node = node_of(g, tensor = skip_reshapes(g, node->inputs[1]));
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
    if ((view->op != IR_RESHAPE && !unflatten(g, request)) ||
        !index_map_through_view(&request->map, g->graph, view))
        return false;
    request->value = view->inputs[0];
    return true;
}

static void join_elementwise(Grower *g, Request *request, const IrNode *node)
{
    settle(g, request, STEP_MAP)->op = (ScalarOp)node->op;
    for (int i = 0; i < node->input_count; i++) {
        index_map_repeat(add_input(g, request, i, request->use),
                         &node_of(g, node->inputs[i])->type.shape);
        Request *operand = &g->draft.requests[request->step.inputs[i]];
        Scalar value;
        if (ir_is_uniform(&(IrBuilder){(IrGraph *)g->graph}, operand->value, &value))
            settle(g, operand, STEP_IMMEDIATE)->immediate = value;
    }
}

static void join_gather(Grower *g, Request *request, const IrNode *node)
{
    IrValue table = node->inputs[0];
    const Shape *shape = &node_of(g, table)->type.shape;
    int64_t axis = node->attributes[0].items[0], strides[MAX_RANK];
    shape_strides(shape, strides);
    KernelStep *step = settle(g, request, STEP_GATHER);
    step->cut = CUT_INDICES;
    step->index_step = strides[axis];
    step->index_limit = shape->dims[axis];
    index_map_repeat(add_input(g, request, 1, USE_INDICES),
                     &node_of(g, node->inputs[1])->type.shape);

    index_map_repeat(&request->map, shape);
    request->map.coordinates[axis] = (Affine){0};
    index_map_flatten(&request->map, shape);
    read_tensor(g, request, skip_reshapes(g, table));
}

static uint32_t unused_axes(const Grower *g, const Request *request)
{
    return ((1u << g->draft.nest.rank) - 1) & ~index_map_axes(&request->map);
}

/* The coordinate that walks a new axis, which joins `*axes`. The caller has checked that there is
 * room. */
static Affine add_axis(Grower *g, int64_t extent, uint32_t *axes)
{
    Affine coordinate = {0};
    if (extent > 1) {
        int axis = g->draft.nest.rank++;
        g->draft.nest.dims[axis] = extent;
        *axes |= 1u << axis;
        coordinate.steps[axis] = 1;
    }
    return coordinate;
}

static int64_t summed_extent(const Grower *g, const IrNode *product)
{
    return node_of(g, product->inputs[0])->type.shape.dims[product->type.shape.rank - 1];
}

static void add_product(Grower *g, Request *request, const IrNode *node, Use left, uint32_t *axes)
{
    g->has_contraction = true;
    int last = node->type.shape.rank - 1;
    Affine k = add_axis(g, summed_extent(g, node), axes);
    settle(g, request, STEP_CONTRACT);
    for (int i = 0; i < 2; i++) {
        IndexMap *map = add_input(g, request, i, i ? USE_RIGHT : left);
        map->coordinates[last - i] = k;
        index_map_repeat(map, &node_of(g, node->inputs[i])->type.shape);
    }
}

/* Under a broadcast a product would be repeated, so it joins only if it follows every axis. */
static bool may_multiply(const Grower *g, const Request *request)
{
    return !g->has_contraction && !g->reduction_count && !unused_axes(g, request) &&
           g->draft.nest.rank < MAX_RANK;
}

static bool join_attention(Grower *g, Request *request, const IrNode *node)
{
    KernelDraft *draft = &g->draft;
    if (!may_multiply(g, request) || draft->request_count > ATTENTION_MOST_EPILOGUE)
        return false;
    draft->attention = 1 + (int)(request - draft->requests);
    draft->has_horizon = node->attributes[0].count > 0;
    draft->horizon = draft->has_horizon ? node->attributes[0].items[0] : 0;
    add_product(g, request, node, USE_SCORES, &draft->reduced);
    return true;
}

/* The product of queries and keys follows every axis but those along the values. */
static bool join_scores(Grower *g, Request *request, const IrNode *node)
{
    KernelDraft *draft = &g->draft;
    const Request *attention = &draft->requests[draft->attention - 1];
    const IrType *values = &node_of(g, node_of(g, attention->value)->inputs[1])->type;
    int last = values->shape.rank - 1;
    if (draft->scores || draft->nest.rank == MAX_RANK ||
        unused_axes(g, request) != affine_axes(&attention->map.coordinates[last]) ||
        node_of(g, node->inputs[0])->type.dtype != values->dtype ||
        node_of(g, node->inputs[1])->type.dtype != values->dtype ||
        summed_extent(g, node) > ATTENTION_MOST_WIDENING * values->shape.dims[last])
        return false;
    draft->scores = 1 + (int)(request - draft->requests);
    add_product(g, request, node, USE_LEFT, &draft->inner);
    return true;
}

static bool join_matmul(Grower *g, Request *request, const IrNode *node)
{
    if (!may_multiply(g, request))
        return false;
    add_product(g, request, node, USE_LEFT, &g->draft.reduced);
    return true;
}

/* A reduction whose result is broadcast back along some axes can walk its rows with those same
 * axes. This builds the row-major index of a row of `size` elements from them. */
static bool index_rows(const Grower *g, uint32_t axes, int64_t size, Affine *index)
{
    int64_t step = 1;
    *index = (Affine){0};
    for (int a = g->draft.nest.rank - 1; a >= 0; a--) {
        if (!axes_have(axes, a))
            continue;
        if (g->draft.nest.dims[a] > size / step)
            return false;
        index->steps[a] = step;
        step *= g->draft.nest.dims[a];
    }
    return step == size;
}

/* Finds coordinates that walk the dimensions in `row` with the axes that the result leaves unused.
 */
static bool reuse_axes(Grower *g, const Request *request, const Shape *row, IndexMap *walk)
{
    for (;;) {
        AxisSplit split;
        *walk = (IndexMap){.is_flat = true, .rank = 1};
        uint32_t axes = unused_axes(g, request);
        if ((g->reduction_count && axes != g->draft.reduced) ||
            !index_rows(g, axes, shape_elements(row), &walk->coordinates[0]))
            return false;
        if (index_map_unflatten(walk, row, &g->draft.nest, &split)) {
            g->draft.reduced = axes;
            return true;
        }
        if (!split.inner || !draft_split_axis(&g->draft, split))
            return false;
    }
}

static bool add_axes(Grower *g, const Shape *row, IndexMap *walk)
{
    int needed = 0;
    for (int d = 0; d < row->rank; d++)
        needed += row->dims[d] > 1;
    if (g->draft.nest.rank + needed > MAX_RANK)
        return false;
    for (int d = 0; d < row->rank; d++)
        walk->coordinates[d] = add_axis(g, row->dims[d], &g->draft.reduced);
    return true;
}

static bool join_reduce(Grower *g, Request *request, const IrNode *node)
{
    if (g->has_contraction || g->reduction_count == KERNEL_MAX_REDUCTIONS)
        return false;
    uint32_t folded = ir_axis_mask(node->attributes[IR_REDUCE_AXES]);
    Shape row = node_of(g, node->inputs[0])->type.shape;
    for (int d = 0; d < row.rank; d++)
        row.dims[d] = axes_have(folded, d) ? row.dims[d] : 1;
    IndexMap walk;
    bool is_first = !g->reduction_count && !unused_axes(g, request);
    if (is_first ? !add_axes(g, &row, &walk) : !reuse_axes(g, request, &row, &walk))
        return false;
    g->reduction_count++;
    settle(g, request, STEP_REDUCE)->op = (ScalarOp)node->attributes[IR_REDUCE_OP].items[0];
    IndexMap *map = add_input(g, request, 0, USE_BODY);
    for (int d = 0; d < row.rank; d++) {
        if (axes_have(folded, d))
            map->coordinates[d] = walk.coordinates[d];
    }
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

static KernelCut find_obstacle(const Grower *g, const Request *request)
{
    const IrNode *node = node_of(g, request->value);
    bool is_forced = request->value == g->forced;
    if (node->is_constant || node->op == IR_INPUT ||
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
    bool may_be_prologue = g->rules & KERNELS_PROLOGUES && node->fused_into &&
                           !g->draft.attention && ir_has_trait(node, IR_ELEMENTWISE);
    if ((request->use == USE_LEFT || request->use == USE_RIGHT) && !may_be_prologue)
        return CUT_OPERAND;
    return has_room(g, node) ? CUT_NONE : CUT_FULL;
}

static KernelCut join(Grower *g, Request *request)
{
    const IrNode *node = node_of(g, request->value);
    KernelCut cut = find_obstacle(g, request);
    if (cut != CUT_NONE)
        return cut;
    if (!unflatten(g, request))
        return CUT_RESHAPED;
    if (node->op == IR_MATMUL && request->use == USE_SCORES)
        return join_scores(g, request, node) ? CUT_NONE : CUT_SCORES;
    if (node->op == IR_ATTENTION)
        return join_attention(g, request, node) ? CUT_NONE : CUT_SECOND;
    if (node->op == IR_MATMUL || node->op == IR_REDUCE)
        return (node->op == IR_MATMUL ? join_matmul : join_reduce)(g, request, node) ? CUT_NONE
                                                                                     : CUT_SECOND;
    (node->op == IR_GATHER ? join_gather : join_elementwise)(g, request, node);
    return CUT_NONE;
}

/* Returns whether this is the value's own work, and not a load of what another kernel stores. */
static bool load(Grower *g, Request *request, KernelCut cut)
{
    const IrNode *node = node_of(g, request->value);
    bool is_counted = (node->op == IR_IOTA || node->op == IR_TURN) && request->use == USE_BODY &&
                      !request->map.track_count;
    KernelStep *step = settle(g, request, is_counted ? STEP_IOTA : STEP_LOAD);
    step->cut = cut;
    if (is_counted && node->op == IR_TURN) {
        index_map_flatten(&request->map, &node->type.shape);
        step->access.turn = each_turn(g, node->inputs[0], node);
    } else {
        read_tensor(g, request, find_tensor(g, request));
    }
    return node->op == IR_ROW || (is_counted && node->op == IR_TURN);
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
    draft->reduced = draft->inner = 0;
    draft->attention = draft->scores = 0;
    draft->has_horizon = false;
    draft->store = (IndexMap){.rank = shape->rank};
    for (int d = 0; d < shape->rank; d++) {
        if (shape->dims[d] > 1) {
            draft->store.coordinates[d].steps[draft->nest.rank] = 1;
            draft->nest.dims[draft->nest.rank++] = shape->dims[d];
        }
    }
    add_request(g, value, USE_BODY, &draft->store);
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
