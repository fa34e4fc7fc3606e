/* Sparse: weights that have two zeros in each four along K are stored as the other half, with the
 * place of each, where that is estimated to save time. No bit of a result changes. */
#include <math.h>

#include "passes/estimate.h"
#include "passes/family.h"
#include "passes/packing.h"
#include "passes/product_form.h"
#include "passes/rewrite.h"
#include "passes/sparse_pattern.h"
#include "support/table.h"
#include "targets/wafer_cost.h"

/* Estimates are rough, and positions are a further transfer for every tile. */
static const double least_gain = 0.05;

typedef struct {
    const PassContext *context;
    double weight_bytes; /* of all the products */
    bool streams;        /* a mesh's weights cross its edge for every input */
    Arena arena;
    Table known;               /* from weights and their axis to their place in `compressed` */
    ARRAY(IrValue) compressed; /* values and positions, in pairs */
    int8_t *sides;             /* for each old value, the operand to compress or -1 */
} Sparsifier;

/* The operand that may be compressed, or -1. */
static int find_weights(const IrBuilder *b, const IrNode *node)
{
    if (node->op != IR_MATMUL || node->is_constant)
        return -1;
    int side = ir_is_constant(b, node->inputs[1]);
    IrValue weights = node->inputs[side];
    DType dtype = ir_dtype(b, weights);
    ProductForm form;
    if (!ir_is_constant(b, weights) || dtype_bits(dtype) < 8 || dtype_is_packed(dtype) ||
        dtype_size(dtype) > 4 || !product_find_form(&form, b->graph, node) ||
        factors_are_sparse(&form.factors) || form.steps[form.axis_count] % SPARSE_RUN)
        return -1;
    for (int i = 0; i < form.axis_count; i++) {
        if (form.steps[i] % SPARSE_RUN && SPARSE_RUN % form.steps[i])
            return -1;
    }
    return product_patch_run(b, node->inputs[!side]) % SPARSE_RUN ? -1 : side;
}

static double bytes_of(const IrBuilder *b, IrValue x)
{
    return (double)ir_type_bytes(&ir_node(b, x)->type);
}

static double saved_bytes(const IrBuilder *b, IrValue weights)
{
    return bytes_of(b, weights) / 2 - (double)ir_elements(b, weights) / SPARSE_RUN;
}

/* What decoding adds on the lanes, in operations. */
static double decoding_operations(const IrBuilder *b, IrValue weights)
{
    return COST_SPARSE_OPERATIONS * (double)ir_elements(b, weights);
}

/* Of the tensor behind any views, such as a conv's windows. */
static double stored_bytes(const IrBuilder *b, IrValue x)
{
    return fmin(bytes_of(b, x), bytes_of(b, ir_behind_views(b->graph, x)));
}

/* A matrix unit finds the elements at no cost, and resident weights take no time to fetch. */
static bool pays_on_mesh(const Sparsifier *s, const IrBuilder *b, const IrNode *node,
                         IrValue weights)
{
    const Target *target = s->context->target;
    if (target_matrix_format(target, estimate_product_of(b->graph->nodes.items, node).dtype))
        return s->streams || target->matrix.sparse > 1;
    Supply supply = wafer_constant_supply(target, (int64_t)s->weight_bytes);
    return s->streams && wafer_supply_cycles(target, supply, saved_bytes(b, weights)) * least_gain >
                             decoding_operations(b, weights) /
                                 (double)(target_core_count(target) * target->vector.lanes);
}

static bool pays(const Sparsifier *s, const IrBuilder *b, const IrNode *node, int side)
{
    const Target *target = s->context->target;
    IrValue weights = node->inputs[side];
    if (!estimate_knows(target))
        return pays_on_mesh(s, b, node, weights);
    Work dense = {estimate_product_of(b->graph->nodes.items, node),
                  .dram_bytes = bytes_of(b, weights)};
    bool may_use_lanes = pass_family(target)->lanes_decode;
    if (!may_use_lanes && !target_matrix_format(target, dense.product.dtype))
        return false;
    estimate_add_tensor(&dense, target, stored_bytes(b, node->inputs[!side]));
    estimate_add_tensor(&dense, target, (double)ir_type_bytes(&node->type));
    Work sparse = dense;
    sparse.product.is_sparse = true;
    sparse.dram_bytes -= saved_bytes(b, weights);
    sparse.lane_operations = may_use_lanes ? decoding_operations(b, weights) : 0;
    return estimate_cycles(target, &sparse) < estimate_cycles(target, &dense) * (1 - least_gain);
}

/* Of the candidates, the first that is not zero, or else the last; and its place. */
static void choose(IrBuilder *b, const IrValue *elements, const int *candidates, IrValue *value,
                   IrValue *place)
{
    *value = elements[candidates[2]];
    *place = ir_number(b, DTYPE_U2, candidates[2]);
    for (int i = 1; i >= 0; i--) {
        IrValue is_kept = ir_binary_number(b, IR_NE, elements[candidates[i]], 0);
        *value = ir_select(b, is_kept, elements[candidates[i]], *value);
        *place = ir_select(b, is_kept, ir_number(b, DTYPE_U2, candidates[i]), *place);
    }
}

/* A group's two values are its first and its last that are not zero. */
static void compress(IrBuilder *b, IrValue weights, int axis, IrValue *values, IrValue *positions)
{
    Shape shape = ir_shape(b, weights);
    IrValue groups = ir_reshape(b, weights, packing_runs(shape, axis, SPARSE_GROUP));
    IrValue elements[SPARSE_GROUP], kept[SPARSE_KEPT], places[SPARSE_KEPT];
    for (int i = 0; i < SPARSE_GROUP; i++)
        elements[i] = ir_slice_axis(b, groups, 2, i, 1, 1);
    choose(b, elements, (int[]){0, 1, 2}, &kept[0], &places[0]);
    choose(b, elements, (int[]){3, 2, 1}, &kept[1], &places[1]);
    shape.dims[axis] /= SPARSE_GROUP / SPARSE_KEPT;
    *values = ir_reshape(b, ir_concat(b, kept, SPARSE_KEPT, 2), shape);
    *positions = packing_pack(b, ir_reshape(b, ir_concat(b, places, SPARSE_KEPT, 2), shape), axis);
}

/* NULL when memory runs out. */
static const IrValue *compress_once(Sparsifier *s, IrBuilder *b, IrValue weights, int axis)
{
    const int key[] = {weights, axis};
    int64_t at = table_get(&s->known, key, sizeof key);
    if (at != TABLE_MISSING)
        return &s->compressed.items[at];
    IrValue values, positions;
    compress(b, weights, axis, &values, &positions);
    if (table_put(&s->known, &s->arena, key, sizeof key, s->compressed.count) &&
        ARRAY_PUSH(&s->arena, &s->compressed, values) &&
        ARRAY_PUSH(&s->arena, &s->compressed, positions))
        return &s->compressed.items[s->compressed.count - 2];
    error_no_memory(b->error);
    return NULL;
}

static IrValue with_positions(IrBuilder *b, const IrNode *node, int side, const IrValue *compressed)
{
    IrValue inputs[FACTORS_MAX_INPUTS];
    int64_t fields[FACTORS_MAX_EXTRAS * IR_SCALE_FIELDS];
    const int64_t added[IR_SCALE_FIELDS] = {side, FACTOR_POSITIONS - FACTOR_SCALE,
                                            node->type.shape.rank - 1 - side, SPARSE_RUN};
    IrNode sparse = *node;
    IrInts *list = &sparse.attributes[IR_MATMUL_SCALES];
    for (int i = 0; i < list->count + IR_SCALE_FIELDS; i++)
        fields[i] = i < list->count ? list->items[i] : added[i - list->count];
    *list = (IrInts){list->count + IR_SCALE_FIELDS, fields};
    memcpy(inputs, node->inputs, (size_t)node->input_count * sizeof *inputs);
    inputs[side] = compressed[0];
    inputs[sparse.input_count++] = compressed[1];
    return rewrite_with_inputs(b, &sparse, inputs);
}

static IrValue sparsify(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    Sparsifier *s = rewrite_context(rewriter);
    int side = (int)s->sides[rewrite_old_value(rewriter)];
    const IrValue *compressed =
        side < 0 ? NULL : compress_once(s, b, node->inputs[side], node->type.shape.rank - 1 - side);
    return compressed ? with_positions(b, node, side, compressed) : IR_NONE;
}

/* Returns -1 to leave the node as it is. */
static int choose_side(const Sparsifier *s, const IrBuilder *b, const IrNode *node)
{
    int side = find_weights(b, node);
    if (side < 0)
        return -1;
    bool is_worth_it = pays(s, b, node, side);
    if ((!is_worth_it && !s->context->explanation) ||
        !sparse_has_pattern(b, node->inputs[side], node->type.shape.rank - 1 - side))
        return -1;
    pass_remark(s->context, node, "has 2:4 sparse weights, which %s",
                is_worth_it ? "are stored compressed" : "stay dense: that would save no time");
    return is_worth_it ? side : -1;
}

static double count_weight_bytes(const IrBuilder *b)
{
    double bytes = 0;
    for (IrValue v = 0; v < b->graph->nodes.count; v++) {
        const IrNode *node = ir_node(b, v);
        for (int i = 0; i < node->input_count && node->op == IR_MATMUL && !node->is_constant; i++)
            bytes += ir_is_constant(b, node->inputs[i]) ? bytes_of(b, node->inputs[i]) : 0;
    }
    return bytes;
}

static bool must_stream(const PassContext *context, double bytes)
{
    const Target *target = context->target;
    return context->arrangement == ARRANGE_STREAMED ||
           bytes > (double)target_core_count(target) * (double)target->scratchpad.size_bytes;
}

bool pass_sparse(IrModule *module, const PassContext *context, Error *error)
{
    static const Rule rule = {IR_MATMUL, sparsify};
    IrGraph *graph = module->graph;
    IrBuilder b = {graph, error};
    if (!context->target)
        return true;
    double bytes = count_weight_bytes(&b);
    Sparsifier s = {context, bytes, must_stream(context, bytes)};
    int8_t *sides = s.sides = ARENA_NEW(&s.arena, int8_t, graph->nodes.count + 1);
    bool has_any = false, ok = sides || error_no_memory(error);
    for (IrValue v = 0; sides && v < graph->nodes.count; v++)
        has_any |= (sides[v] = (int8_t)choose_side(&s, &b, ir_node(&b, v))) >= 0;
    if (has_any)
        ok = rewrite_once(graph, &rule, 1, &s, error);
    arena_free(&s.arena);
    return ok;
}
