/* Lets an op join the kernel that is growing: gives it a step, the axes that it needs, and a
 * request for each of its inputs. */
#include "ir/builder.h"
#include "passes/kernel_grower.h"
#include "passes/product_form.h"

/* Adds the next input of a settled request, and returns its map, which starts as the result's. */
static IndexMap *add_input(Grower *g, Request *request, int index, Use use)
{
    IrValue value = node_of(g, request->value)->inputs[index];
    int input = grower_add_request(g, value, use, &request->map);
    request->step.inputs[request->step.input_count++] = input;
    grower_count_use(g, value);
    return &g->draft.requests[input].map;
}

static void join_elementwise(Grower *g, Request *request, const IrNode *node)
{
    grower_settle(g, request, STEP_MAP)->op = (ScalarOp)node->op;
    for (int i = 0; i < node->input_count; i++) {
        index_map_repeat(add_input(g, request, i, request->use),
                         &node_of(g, node->inputs[i])->type.shape);
        Request *operand = &g->draft.requests[request->step.inputs[i]];
        Scalar value;
        if (ir_is_uniform(&(IrBuilder){(IrGraph *)g->graph}, operand->value, &value))
            grower_settle(g, operand, STEP_IMMEDIATE)->immediate = value;
    }
}

static void join_gather(Grower *g, Request *request, const IrNode *node)
{
    IrValue table = node->inputs[0];
    const Shape *shape = &node_of(g, table)->type.shape;
    int64_t axis = node->attributes[0].items[0], strides[MAX_RANK];
    shape_strides(shape, strides);
    KernelStep *step = grower_settle(g, request, STEP_GATHER);
    step->cut = CUT_INDICES;
    step->index_step = strides[axis];
    step->index_limit = shape->dims[axis];
    step->index_length = demand_table_length(g->graph, node);
    index_map_repeat(add_input(g, request, 1, USE_INDICES),
                     &node_of(g, node->inputs[1])->type.shape);

    index_map_repeat(&request->map, shape);
    request->map.coordinates[axis] = (Affine){0};
    index_map_flatten(&request->map, shape);
    grower_read_tensor(g, request, grower_skip_reshapes(g, table));
}

static uint32_t unused_axes(const Grower *g, const Request *request)
{
    return ((1u << g->draft.nest.rank) - 1) & ~index_map_axes(&request->map);
}

/* The coordinate that walks a new axis, which joins `*axes`. The caller has checked that there is
 * room. */
static Affine add_axis(Grower *g, int64_t extent, Reach end, uint32_t *axes)
{
    Affine coordinate = {0};
    if (extent > 1) {
        int axis = g->draft.nest.rank++;
        g->draft.nest.dims[axis] = extent;
        g->draft.ends[axis] = end;
        *axes |= 1u << axis;
        coordinate.steps[axis] = 1;
    }
    return coordinate;
}

static int64_t summed_extent(const Grower *g, const IrNode *product)
{
    return node_of(g, product->inputs[0])->type.shape.dims[product->type.shape.rank - 1];
}

/* One of attention's, whose factors are plain. */
static void add_product(Grower *g, Request *request, const IrNode *node, Use left, uint32_t *axes)
{
    g->has_contraction = true;
    int last = node->type.shape.rank - 1;
    Affine k = add_axis(g, summed_extent(g, node), grower_folded_end(g, node, last), axes);
    grower_settle(g, request, STEP_CONTRACT);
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
    if (draft->scores || draft->nest.rank == MAX_RANK || node->input_count != 2 ||
        unused_axes(g, request) != affine_axes(&attention->map.coordinates[last]) ||
        node_of(g, node->inputs[0])->type.dtype != values->dtype ||
        node_of(g, node->inputs[1])->type.dtype != values->dtype ||
        grower_folded_end(g, node, node->type.shape.rank - 1).length ||
        summed_extent(g, node) > ATTENTION_MOST_WIDENING * values->shape.dims[last])
        return false;
    draft->scores = 1 + (int)(request - draft->requests);
    add_product(g, request, node, USE_LEFT, &draft->inner);
    return true;
}

static bool join_matmul(Grower *g, Request *request, const IrNode *node)
{
    KernelDraft *draft = &g->draft;
    ProductForm form;
    if (!may_multiply(g, request) || !product_find_form(&form, g->graph, node) ||
        draft->nest.rank + form.axis_count > MAX_RANK)
        return false;
    g->has_contraction = true;
    for (int i = form.axis_count - 1; i >= 0; i--) {
        draft->unsplit |= (uint32_t)(form.steps[i] < form.factors.block) << draft->nest.rank;
        add_axis(g, form.steps[i + 1] / form.steps[i],
                 grower_folded_end(g, node, node->type.shape.rank - 1), &draft->reduced);
    }
    grower_settle(g, request, STEP_CONTRACT)->extras = form.extras;
    for (int input = 0; input < node->input_count; input++) {
        const IrType *type = &node_of(g, node->inputs[form.inputs[input]])->type;
        int side = factors_side(form.extras, input);
        bool is_code = input > 1 || dtype_is_packed(type->dtype);
        IndexMap *map = add_input(g, request, form.inputs[input],
                                  is_code ? USE_CODES
                                  : side  ? USE_RIGHT
                                          : USE_LEFT);
        Affine k = {0};
        for (int i = 0; i < form.axis_count; i++)
            k.steps[draft->nest.rank - 1 - i] = form.steps[i] / form.spans[input];
        map->coordinates[type->shape.rank - 1 - side] = k;
        index_map_repeat(map, &type->shape);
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

/* Whether each dimension of a row is walked as far as the reduction would go by itself. */
static bool ends_alike(const Grower *g, const IrNode *node, const Shape *row, const IndexMap *walk)
{
    bool is_alike = true;
    for (int d = 0; d < row->rank; d++) {
        uint32_t axes = affine_axes(&walk->coordinates[d]);
        Reach end = grower_folded_end(g, node, d);
        is_alike &= !end.length || count_bits(axes) == 1;
        for (; axes; axes &= axes - 1)
            is_alike &= reach_equal(g->draft.ends[__builtin_ctz(axes)], end);
    }
    return is_alike;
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
            if (!ends_alike(g, node_of(g, request->value), row, walk))
                return false;
            g->draft.reduced = axes;
            return true;
        }
        if (!split.inner || !draft_split_axis(&g->draft, split))
            return false;
    }
}

static bool add_axes(Grower *g, const IrNode *node, const Shape *row, IndexMap *walk)
{
    int needed = 0;
    for (int d = 0; d < row->rank; d++)
        needed += row->dims[d] > 1;
    if (g->draft.nest.rank + needed > MAX_RANK)
        return false;
    for (int d = 0; d < row->rank; d++)
        walk->coordinates[d] =
            add_axis(g, row->dims[d], grower_folded_end(g, node, d), &g->draft.reduced);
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
    if (is_first ? !add_axes(g, node, &row, &walk) : !reuse_axes(g, request, &row, &walk))
        return false;
    g->reduction_count++;
    grower_settle(g, request, STEP_REDUCE)->op = (ScalarOp)node->attributes[IR_REDUCE_OP].items[0];
    IndexMap *map = add_input(g, request, 0, USE_BODY);
    for (int d = 0; d < row.rank; d++) {
        if (axes_have(folded, d))
            map->coordinates[d] = walk.coordinates[d];
    }
    return true;
}

KernelCut grower_join(Grower *g, Request *request)
{
    const IrNode *node = node_of(g, request->value);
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
