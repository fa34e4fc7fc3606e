/* The part of decompose that deals with the ops that cross chips. It chooses the form of each from
 * what stands around it: the rows that a run needs, the product before it, and the cast after. */
#include <inttypes.h>
#include <stdlib.h>

#include "passes/decompose.h"
#include "passes/decompose_collective.h"
#include "passes/estimate.h"
#include "passes/rewrite.h"
#include "passes/rows.h"

/* Of the graph as it was. */
typedef struct {
    const PassContext *context;
    Cap *rows;
    DType *read_types; /* all its readers cast it to this, or else it is its own */
} Links;

/* A constant may yet be laid out for a kernel, and the values of a region have no place of their
 * own. */
bool decompose_can_send(const IrNode *source)
{
    return !source->is_constant && (!ir_has_trait(source, IR_CONTROL) || source->op == IR_EXCHANGE);
}

static void note_plan(IrBuilder *b, const IrNode *node, const CollectivePlan *plan, int64_t bytes)
{
    Text text = {0};
    for (const char *at = ir_op_info[node->op].name; *at; at++)
        text_append(&text, *at == '_' ? "-" : at, 1);
    text_add(&text, " of ");
    text_bytes(&text, bytes);
    text_format(&text, " over %" PRId64 " chips: ", ir_group(node->attributes).size);
    collective_print_plan(&text, plan);
    ir_note(b, "%s", text_string(&text));
    text_free(&text);
}

/* The matmul by one matrix of weights that gives `x`, if nothing else reads it. */
static const IrNode *find_product(IrBuilder *b, IrValue x, const Rewriter *rewriter)
{
    while (ir_match(b, x, IR_RESHAPE) && !rewrite_is_shared(rewriter, x))
        x = ir_node(b, x)->inputs[0];
    const IrNode *node = ir_match(b, x, IR_MATMUL);
    if (!node || node->input_count > 2 || node->is_constant || rewrite_is_shared(rewriter, x) ||
        !ir_is_constant(b, node->inputs[1]))
        return NULL;
    Shape weights = ir_shape(b, node->inputs[1]);
    return shape_elements(&weights) ==
                   weights.dims[weights.rank - 2] * weights.dims[weights.rank - 1]
               ? node
               : NULL;
}

static double chunk_seconds(IrBuilder *b, const IrNode *product, int chunks, const Target *target)
{
    Work work = {estimate_product_of(b->graph->nodes.items, product)};
    work.product.sizes[ROLE_N] /= chunks;
    work.dram_bytes = (double)(ir_type_bytes(&ir_node(b, product->inputs[1])->type) +
                               ir_type_bytes(&product->type)) /
                      chunks;
    estimate_add_tensor(&work, target,
                        (double)ir_type_bytes(&ir_node(b, product->inputs[0])->type));
    return estimate_cycles(target, &work) / target->clock.frequency_hz;
}

/* A product is cut by columns, so the rows of the messages must be its own. */
static void feed(IrBuilder *b, const IrNode *product, const Topology *topology,
                 CollectiveForm *form)
{
    const Shape *shape = &product->type.shape;
    int64_t columns = shape->dims[shape->rank - 1], ranks = form->plan.axes->group.size;
    int64_t rows = shape_elements(shape) / columns;
    if (columns % ranks || (form->rows > 1 && form->rows != rows))
        return;
    double seconds[PLAN_MAX_CHUNKS + 1] = {0};
    for (int chunks = 1; chunks <= min_i64(PLAN_MAX_CHUNKS, columns / ranks / CHUNK_ELEMENTS);
         chunks *= 2)
        seconds[chunks] = chunk_seconds(b, product, chunks, topology->target);
    collective_plan_feed(&form->plan, topology, (double)ir_type_bytes(&product->type), seconds);
    form->product = product;
    form->rows = form->plan.is_fed ? rows : form->rows;
}

static void plan(IrBuilder *b, const IrNode *node, const Rewriter *rewriter, Cap rows,
                 CollectiveForm *form)
{
    const PassContext *context = ((const Links *)rewrite_context(rewriter))->context;
    IrInts wanted = node->attributes[IR_ALGORITHM];
    Topology topology = topology_of(context->target, b->graph->system.chips);
    int64_t bytes =
        max_i64(ir_type_bytes(&node->type), ir_type_bytes(&ir_node(b, node->inputs[0])->type));
    form->plan = collective_plan(&topology, node->op, ir_group(node->attributes), (double)bytes,
                                 wanted.count ? (Algorithm)wanted.items[0] : 0);
    const IrNode *product = find_product(b, node->inputs[0], rewriter);
    bool has_own_order =
        !rows.extent || rows.extent * rows.stride == shape_elements(&node->type.shape);
    if (node->op == IR_ALL_REDUCE && product && has_own_order && context->will_overlap &&
        estimate_knows(context->target))
        feed(b, product, &topology, form);
    note_plan(b, node, &form->plan, bytes);
}

static IrValue make_sendable(IrBuilder *b, IrValue x)
{
    IrNode exchange = {IR_EXCHANGE, .input_count = 1, .inputs = &x};
    return decompose_can_send(ir_node(b, ir_exchange_source(b->graph, &exchange)))
               ? x
               : ir_unary(b, IR_COPY, x);
}

static IrValue expand(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    if (!ir_has_trait(node, IR_ACROSS))
        return IR_NONE;
    const Links *links = rewrite_context(rewriter);
    IrValue x = node->inputs[0];
    if (node->op == IR_EXCHANGE) {
        x = make_sendable(b, x);
        return x == node->inputs[0] ? IR_NONE : rewrite_with_inputs(b, node, &x);
    }
    Cap rows = links->rows[rewrite_old_value(rewriter)];
    CollectiveForm form = {.rows = max_i64(rows.extent, 1),
                           .gathered = links->read_types[rewrite_old_value(rewriter)]};
    if (node->op != IR_PART && node->op != IR_SHIFT) {
        if (ir_group(node->attributes).size == 1)
            return x;
        if (!links->context->target)
            return ir_fail(b, "a collective needs a target's links; add -t TARGET");
        plan(b, node, rewriter, rows, &form);
    }
    if (!rows.extent)
        return decompose_collective(b, node, make_sendable(b, x), node->type.shape, &form);
    x = make_sendable(b, rows_put_first(b, x, rows));
    Shape shape = SHAPE(rows.extent, shape_elements(&node->type.shape) / rows.extent);
    return rows_put_back(b, decompose_collective(b, node, x, shape, &form), rows, node->type.shape);
}

static void note_reading(DType *types, const IrGraph *graph, IrValue value, DType dtype)
{
    DType own = ir_graph_node(graph, value)->type.dtype;
    bool narrows = own == DTYPE_F32 && (dtype == DTYPE_F16 || dtype == DTYPE_BF16);
    types[value] = narrows && (!types[value] || types[value] == dtype) ? dtype : own;
}

static void find_read_types(const IrGraph *graph, DType *types)
{
    for (int i = 0; i < graph->outputs.count; i++)
        note_reading(types, graph, graph->outputs.items[i].value, DTYPE_NONE);
    for (IrValue v = graph->nodes.count - 1; v >= 0; v--) {
        const IrNode *node = ir_graph_node(graph, v);
        DType dtype = node->op == IR_RESHAPE ? types[v]
                      : node->op == IR_CAST  ? node->type.dtype
                                             : DTYPE_NONE;
        for (int i = 0; i < node->input_count; i++)
            note_reading(types, graph, node->inputs[i], dtype);
    }
}

bool decompose_links(IrGraph *graph, const PassContext *context, Error *error)
{
    static const Rule rules[] = {{RULE_ANY_OP, expand}, {IR_TRANSPOSE, rewrite_merge_transposes}};
    if (graph->system.chips < 2)
        return true;
    Arena arena = {0};
    Links links = {context, ARENA_NEW(&arena, Cap, graph->nodes.count),
                   ARENA_NEW(&arena, DType, graph->nodes.count)};
    Demand *demands = rows_find_demands(graph, context->target, error);
    if (!links.rows || !links.read_types)
        error_no_memory(error);
    for (IrValue v = 0; links.rows && v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        if (ir_has_trait(node, IR_ACROSS))
            links.rows[v] = rows_choose(graph, v, demands, ir_group(node->attributes).size);
    }
    free(demands);
    if (links.read_types && !error_failed(error)) {
        find_read_types(graph, links.read_types);
        rewrite_once(graph, rules, COUNT_OF(rules), &links, error);
    }
    arena_free(&arena);
    return !error_failed(error);
}
