/* Attention: joins a softmax along the last axis and the product of its result with values into one
 * op, which becomes one kernel that never stores the scores. */
#include "passes/causal_mask.h"
#include "passes/family.h"
#include "passes/rewrite.h"

/* With fewer keys there is hardly a tile to skip, and a mask is small. */
enum { LEAST_KEYS_TO_SKIP = 256 };

typedef struct {
    const PassContext *context;
    MaskMemory masks;
} Joiner;

const char *pass_decline_attention(const PassContext *context, const IrNode *scores,
                                   const IrNode *values)
{
    const PassFamily *family = context->target ? pass_family(context->target) : NULL;
    return family && family->decline_attention && scores->type.dtype == DTYPE_F32
               ? family->decline_attention(context->target, &scores->type.shape, &values->type)
               : ATTENTION_DOES_NOT_FIT;
}

/* Whether a mask of a softmax's result only puts zeros where that has them already. */
static bool is_idle(const IrBuilder *b, const IrNode *mask, const IrNode *softmax)
{
    const IrNode *earlier = ir_match(b, softmax->inputs[0], IR_MASK);
    const IrInts *own = mask->attributes, *other = earlier ? earlier->attributes : NULL;
    return other && own[IR_MASK_OP].items[0] == IR_ADD && other[IR_MASK_OP].items[0] == IR_MAX &&
           own[IR_MASK_AXIS].items[0] == mask->type.shape.rank - 1 &&
           own[IR_MASK_AXIS].items[0] == other[IR_MASK_AXIS].items[0] &&
           own[IR_MASK_LENGTH].items[0] == other[IR_MASK_LENGTH].items[0];
}

/* The softmax whose result, at most rounded to a narrower type, is `weights`; or NULL. */
static const IrNode *find_softmax(const IrBuilder *b, IrValue weights, const Rewriter *rewriter)
{
    const IrNode *cast = NULL, *mask = NULL;
    for (;; weights = ir_node(b, weights)->inputs[0]) {
        if (rewrite_is_shared(rewriter, weights))
            return NULL;
        if (!cast && (cast = ir_match(b, weights, IR_CAST)))
            continue;
        if (mask || !(mask = ir_match(b, weights, IR_MASK)))
            break;
    }
    const IrNode *softmax = ir_match(b, weights, IR_SOFTMAX);
    if (softmax && mask && !is_idle(b, mask, softmax))
        return NULL;
    bool is_finer = !cast || dtype_size(ir_dtype(b, weights)) >= dtype_size(cast->type.dtype);
    return softmax && is_finer &&
                   ir_axis_mask(softmax->attributes[0]) == 1u << (ir_rank(b, weights) - 1)
               ? softmax
               : NULL;
}

static IrValue attend(IrBuilder *b, IrValue scores, IrValue values, int64_t horizon)
{
    return ir_emit(b,
                   &(IrNode){IR_ATTENTION, .input_count = 2, .inputs = (IrValue[]){scores, values},
                             .attributes = {{horizon != NO_HORIZON, &horizon}}});
}

/* Grouped queries may lie one after another in the rows, under a reshape of their masked scores.
 * The groups then get an axis of their own again. IR_NONE if the mask is not causal. */
static IrValue attend_causally(IrBuilder *b, IrValue scores, IrValue values, Joiner *joiner,
                               const Rewriter *rewriter)
{
    Shape shape = ir_shape(b, scores), grouped = ir_shape(b, values);
    const IrNode *reshape = ir_match(b, scores, IR_RESHAPE);
    IrValue masked = reshape ? reshape->inputs[0] : scores;
    int rank = shape.rank, inner_rank = ir_rank(b, masked);
    int64_t keys = shape.dims[rank - 1],
            queries = ir_dim(b, masked, (int)max_i64(inner_rank - 2, 0));
    if (keys < LEAST_KEYS_TO_SKIP || inner_rank < 2 || ir_dim(b, masked, inner_rank - 1) != keys ||
        queries < 2 || shape.dims[rank - 2] % queries || rank == MAX_RANK ||
        rewrite_is_shared(rewriter, masked))
        return IR_NONE;
    int64_t horizon = causal_mask_find(b, &masked, &joiner->masks);
    if (horizon == NO_HORIZON)
        return IR_NONE;
    shape.dims[rank] = keys, shape.dims[rank - 1] = queries, shape.dims[rank - 2] /= queries;
    grouped.dims[rank] = grouped.dims[rank - 1], grouped.dims[rank - 1] = keys;
    grouped.dims[rank - 2] = 1;
    shape.rank = grouped.rank = rank + 1;
    scores = ir_reshape(b, ir_widen(b, masked), shape);
    return attend(b, scores, ir_reshape(b, values, grouped), horizon);
}

static IrValue join(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    Joiner *joiner = rewrite_context(rewriter);
    IrValue weights = node->inputs[0], values = node->inputs[1];
    const IrNode *softmax = find_softmax(b, weights, rewriter);
    int rank = node->type.shape.rank;
    int64_t keys = ir_dim(b, weights, rank - 1), width = node->type.shape.dims[rank - 1];
    if (!softmax || softmax->is_constant || softmax->depth != node->depth ||
        node->input_count != 2 || node->type.dtype != DTYPE_F32 ||
        !dtype_is_float(ir_dtype(b, values)) || dtype_size(ir_dtype(b, values)) < 2 ||
        ir_dtype(b, weights) != ir_dtype(b, values) || keys < 2 || !ir_elements(b, weights) ||
        !width || ir_elements(b, weights) / keys != shape_elements(&node->type.shape) / width)
        return IR_NONE;
    IrValue scores = ir_widen(b, softmax->inputs[0]);
    const char *reason =
        pass_decline_attention(joiner->context, ir_node(b, scores), ir_node(b, values));
    if (reason) {
        pass_remark(joiner->context, softmax, "not joined to its product: %s", reason);
        return IR_NONE;
    }
    IrOrigins origins = b->origins;
    b->origins = softmax->origins;
    ir_add_origins(b, origins);
    IrValue causal = attend_causally(b, softmax->inputs[0], values, joiner, rewriter);
    pass_remark(joiner->context, softmax, "joined to its product with the values%s",
                causal == IR_NONE ? "" : "; the mask is causal, so hidden tiles are skipped");
    return causal == IR_NONE ? attend(b, scores, values, NO_HORIZON)
                             : ir_reshape(b, causal, node->type.shape);
}

bool pass_attention(IrModule *module, const PassContext *context, Error *error)
{
    static const Rule rule = {IR_MATMUL, join};
    if (!context->target || !pass_family(context->target)->decline_attention ||
        context->stores_every_value)
        return true;
    Joiner joiner = {context};
    return rewrite_once(module->graph, &rule, 1, &joiner, error);
}
