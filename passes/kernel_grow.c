/* Splits a graph into kernels.
 *
 * A kernel grows backwards from a value that must be stored. It keeps requests, each for a value
 * through an index map, and always settles the latest value first, so that by then it has seen all
 * of that value's uses inside the kernel. A view only changes the map. Any other op joins the
 * kernel if nothing outside needs it and every use reads it through the same map; otherwise it is
 * loaded, and so becomes the root of an earlier kernel. Nothing is ever computed by two kernels. */
#include <stdlib.h>

#include "ir/builder.h"
#include "ir/types.h"
#include "passes/kernel_draft.h"

typedef struct {
    int uses;
    int uses_inside, kernel; /* the uses that the kernel with this serial number has met */
    bool is_stored;
} ValueState;

typedef struct {
    const IrGraph *graph;
    unsigned rules;
    KernelVisitor *visit;
    void *context;
    Error *error;
    Arena arena;
    ValueState *values;

    int serial, reduction_count;
    bool has_contraction;
    IrValue forced; /* the root, which joins although it is stored */
    ARRAY(IrValue) members;
    KernelDraft draft;
    Kernel kernel;
} Grower;

static const IrNode *node_of(const Grower *g, IrValue value)
{
    return ir_graph_node(g->graph, value);
}

static void count_use(Grower *g, IrValue value)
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
    count_use(g, value);
    return &g->draft.requests[input].map;
}

static void read_tensor(Grower *g, Request *request, IrValue tensor)
{
    index_map_flatten(&request->map, &node_of(g, tensor)->type.shape);
    request->step.access.tensor = tensor;
    g->values[tensor].is_stored |= !node_of(g, tensor)->is_constant;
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
        index_map_repeat(add_input(g, request, i, USE_BODY),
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
    step->index_step = strides[axis];
    step->index_limit = shape->dims[axis];
    index_map_repeat(add_input(g, request, 1, USE_INDICES),
                     &node_of(g, node->inputs[1])->type.shape);

    index_map_repeat(&request->map, shape);
    request->map.coordinates[axis] = (Affine){0};
    index_map_flatten(&request->map, shape);
    while (node_of(g, table)->op == IR_RESHAPE && !g->values[table].is_stored)
        table = node_of(g, table)->inputs[0];
    read_tensor(g, request, table);
}

static uint32_t unused_axes(const Grower *g, const Request *request)
{
    return ((1u << g->draft.nest.rank) - 1) & ~index_map_axes(&request->map);
}

/* The coordinate that walks a new reduced axis. The caller has checked that there is room. */
static Affine add_reduced_axis(Grower *g, int64_t extent)
{
    Affine coordinate = {0};
    if (extent > 1) {
        int axis = g->draft.nest.rank++;
        g->draft.nest.dims[axis] = extent;
        g->draft.reduced |= 1u << axis;
        coordinate.steps[axis] = 1;
    }
    return coordinate;
}

/* Under a broadcast a matmul would be repeated, so it joins only if it follows every axis. */
static bool join_matmul(Grower *g, Request *request, const IrNode *node)
{
    if (g->has_contraction || g->reduction_count || unused_axes(g, request) ||
        g->draft.nest.rank == MAX_RANK)
        return false;
    g->has_contraction = true;
    int last = node->type.shape.rank - 1;
    Affine k = add_reduced_axis(g, node_of(g, node->inputs[0])->type.shape.dims[last]);
    settle(g, request, STEP_CONTRACT);
    for (int i = 0; i < 2; i++) {
        IndexMap *map = add_input(g, request, i, i ? USE_RIGHT : USE_LEFT);
        map->coordinates[last - i] = k;
        index_map_repeat(map, &node_of(g, node->inputs[i])->type.shape);
    }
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
        walk->coordinates[d] = add_reduced_axis(g, row->dims[d]);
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
    return loads <= KERNEL_MAX_LOADS &&
           g->draft.request_count + node->input_count <= KERNEL_MAX_STEPS;
}

static bool join(Grower *g, Request *request)
{
    const IrNode *node = node_of(g, request->value);
    bool stands_alone = node->op == IR_GATHER && g->rules & KERNELS_LONE_GATHERS;
    bool is_allowed = request->value == g->forced ||
                      (!stands_alone && (g->rules & KERNELS_CHOOSE || node->fused_into));
    if (!is_allowed || node->is_constant || node->op == IR_INPUT || node->op == IR_CONCAT ||
        request->use != USE_BODY || request->map.track_count || !owns(g, request->value) ||
        !has_room(g, node) || !unflatten(g, request))
        return false;
    if (node->op == IR_MATMUL || node->op == IR_REDUCE)
        return (node->op == IR_MATMUL ? join_matmul : join_reduce)(g, request, node);
    (node->op == IR_GATHER ? join_gather : join_elementwise)(g, request, node);
    return true;
}

static void load(Grower *g, Request *request)
{
    const IrNode *node = node_of(g, request->value);
    bool is_counted = node->op == IR_IOTA && request->use == USE_BODY && !request->map.track_count;
    settle(g, request, is_counted ? STEP_IOTA : STEP_LOAD);
    read_tensor(g, request, request->value);
}

/* A view of a constant that rearranges it is better applied once, as the program is written. */
static bool is_read_through(const Grower *g, IrValue value)
{
    const IrNode *node = node_of(g, value);
    if (node->is_constant)
        return node->op == IR_RESHAPE || node->op == IR_BROADCAST || node->op == IR_WINDOW;
    return (ir_has_trait(node, IR_VIEW) || node->op == IR_COPY) &&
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
    if (!is_view && count == 1 && join(g, requests[0]))
        return true;
    for (int i = 0; i < count; i++) {
        if (is_view && read_through_view(g, requests[i]))
            is_member = true;
        else
            load(g, requests[i]);
    }
    if (is_member && owns(g, value))
        count_use(g, node_of(g, value)->inputs[0]);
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

/* Starts a kernel that writes all of `value` at the same indices of `destination`, moved by `shift`
 * along the first's `axis`. */
static void start_kernel(Grower *g, IrValue value, IrValue destination, int axis, int64_t shift)
{
    const Shape *shape = &node_of(g, value)->type.shape;
    KernelDraft *draft = &g->draft;
    g->serial++;
    g->reduction_count = g->members.count = draft->request_count = 0;
    g->has_contraction = false;
    g->forced = IR_NONE;
    draft->nest = (Shape){0};
    draft->reduced = 0;
    draft->store = (IndexMap){.rank = shape->rank};
    for (int d = 0; d < shape->rank; d++) {
        if (shape->dims[d] > 1) {
            draft->store.coordinates[d].steps[draft->nest.rank] = 1;
            draft->nest.dims[draft->nest.rank++] = shape->dims[d];
        }
    }
    add_request(g, value, USE_BODY, &draft->store);
    draft->store.coordinates[axis].offset = shift;
    index_map_flatten(&draft->store, &node_of(g, destination)->type.shape);
    g->kernel.root = g->kernel.anchor = destination;
    g->kernel.copy_to_output = KERNEL_NO_COPY;
}

static bool add_member(Grower *g, IrValue value)
{
    const IrNode *node = node_of(g, value);
    if (node->op == IR_MATMUL || node->op == IR_REDUCE)
        g->kernel.anchor = value;
    return node->is_constant || ARRAY_PUSH(&g->arena, &g->members, value) ||
           error_no_memory(g->error);
}

static bool grow_kernel(Grower *g)
{
    for (IrValue value; (value = latest_open_value(g)) != IR_NONE;) {
        if (settle_value(g, value)) {
            if (!add_member(g, value))
                return false;
        } else if (value == g->forced) {
            error_set(g->error, ERROR_UNSUPPORTED, "it needs more than %d loops", MAX_RANK);
            return ir_blame_node(node_of(g, value), g->error);
        }
    }
    draft_finish(&g->draft, &g->kernel);
    g->kernel.store.tensor = g->kernel.root;
    g->kernel.members = g->members.items;
    g->kernel.member_count = g->members.count;
    return g->visit(g->context, &g->kernel, g->error);
}

/* A concat is its parts, each computed straight into its slice. */
static bool grow_concat(Grower *g, IrValue value)
{
    const IrNode *node = node_of(g, value);
    int axis = (int)node->attributes[0].items[0];
    int64_t shift = node->type.shape.dims[axis];
    for (int i = node->input_count - 1; i >= 0; i--) {
        shift -= node_of(g, node->inputs[i])->type.shape.dims[axis];
        start_kernel(g, node->inputs[i], value, axis, shift);
        count_use(g, node->inputs[i]);
        if (!add_member(g, value) || !grow_kernel(g))
            return false;
    }
    return true;
}

static bool is_computed(const IrNode *node)
{
    return !node->is_constant && node->op != IR_INPUT;
}

static bool grow_outputs(Grower *g)
{
    for (int i = 0; i < g->graph->outputs.count; i++) {
        IrValue value = g->graph->outputs.items[i].value;
        const IrNode *node = node_of(g, value);
        if (is_computed(node) && !g->values[value].is_stored) {
            g->values[value].is_stored = true;
        } else if (shape_elements(&node->type.shape) > 0) {
            start_kernel(g, value, value, 0, 0);
            g->kernel.copy_to_output = i;
            if (!grow_kernel(g))
                return false;
        }
    }
    return true;
}

static bool grow_all(Grower *g)
{
    if (!grow_outputs(g))
        return false;
    for (IrValue v = g->graph->nodes.count - 1; v >= 0; v--) {
        const IrNode *node = node_of(g, v);
        if (!g->values[v].is_stored || !is_computed(node))
            continue;
        if (node->op != IR_CONCAT) {
            start_kernel(g, v, v, 0, 0);
            g->forced = v;
        }
        if (node->op == IR_CONCAT ? !grow_concat(g, v) : !grow_kernel(g))
            return false;
    }
    return true;
}

static bool check_node(const IrGraph *graph, const IrNode *node, Error *error)
{
    if (!ir_type_is_fixed(&node->type))
        return error_set(error, ERROR_UNSUPPORTED,
                         "kernels need fixed sizes, not run-time lengths");
    bool is_plain = !ir_has_trait(node, IR_COMPOSITE) &&
                    (node->op != IR_MATMUL || node->input_count == 2) &&
                    shape_elements(&node->type.shape) > 0;
    for (int i = 0; i < node->input_count; i++)
        is_plain &= shape_elements(&ir_graph_node(graph, node->inputs[i])->type.shape) > 0;
    return is_plain || !is_computed(node) ||
           error_set(error, ERROR_INPUT, "this %s cannot be part of a kernel; run decompose first",
                     ir_op_info[node->op].name);
}

bool kernels_visit(const IrGraph *graph, unsigned rules, KernelVisitor *visit, void *context,
                   Error *error)
{
    Grower *g = calloc(1, sizeof *g);
    int *uses = ir_count_uses(graph, error);
    ValueState *values = calloc((size_t)graph->nodes.count + 1, sizeof *values);
    bool ok = g && uses && values;
    if (!ok)
        error_no_memory(error);
    for (IrValue v = 0; v < graph->nodes.count && ok; v++) {
        values[v].uses = uses[v];
        const IrNode *node = ir_graph_node(graph, v);
        ok = (!uses[v] && node->op != IR_INPUT) || check_node(graph, node, error) ||
             ir_blame_node(node, error);
    }
    if (ok) {
        g->graph = graph, g->rules = rules, g->visit = visit, g->context = context;
        g->error = error, g->values = values;
        ok = grow_all(g);
        arena_free(&g->arena);
    }
    free(values);
    free(uses);
    free(g);
    return ok;
}
