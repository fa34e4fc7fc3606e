/* Brings a matmul with narrow or scaled operands into a form that instructions take: elements of
 * less than a byte are packed, and K is whole blocks of one size. Where that cannot be, what the
 * product does to its operands is written out as arithmetic in front of it. */
#include "passes/decompose.h"
#include "passes/family.h"
#include "passes/packing.h"
#include "passes/product_form.h"
#include "passes/rewrite.h"
#include "support/table.h"
#include "targets/format.h"

/* With a scale for fewer elements than this, the scales outweigh what packing saves. */
enum { LEAST_CUT_BLOCK = 8 };

typedef struct {
    const Target *target;
    Arena arena;
    Table packed; /* constants, which several products may share */
} Encoder;

/* A product while it is rearranged. */
typedef struct {
    IrScaled sides[2];
    int64_t blocks[2][FACTOR_PARTS]; /* along K; 0 for an extra that does not vary there */
    int rank;
    int64_t depth;
    bool packs[2];
} Draft;

static IrValue *part_of(IrScaled *side, FactorPart part)
{
    return part == FACTOR_SCALE ? &side->scale : &side->zero;
}

static IrValue pad_axis(IrBuilder *b, IrValue x, int axis, int64_t size, double fill)
{
    return ir_pad_axis(b, x, axis, 0, size - ir_dim(b, x, axis),
                       scalar_from_double(ir_dtype(b, x), fill));
}

/* Repeats each element along an axis, and cuts or fills that to `size`. */
static IrValue repeat(IrBuilder *b, IrValue x, int axis, int64_t times, int64_t size)
{
    Shape shape = ir_shape(b, x), runs = packing_runs(shape, axis, 1);
    x = ir_reshape(b, x, runs);
    runs.dims[2] = times;
    shape.dims[axis] *= times;
    x = ir_reshape(b, ir_broadcast(b, x, runs), shape);
    return size < shape.dims[axis] ? ir_slice_axis(b, x, axis, 0, size, 1)
                                   : pad_axis(b, x, axis, size, 1);
}

/* The program holds the constant's narrow bytes, and the lanes widen them. */
static IrValue keep_on_device(IrBuilder *b, IrValue x, int axis)
{
    if (!ir_is_constant(b, x) || !dtype_is_narrow(ir_dtype(b, x)) ||
        ir_elements(b, x) < PASS_MIN_KEPT_BYTES)
        return x;
    if (ir_dim(b, x, axis) % dtype_packing(dtype_packed(ir_dtype(b, x))) == 0)
        x = packing_pack(b, x, axis);
    return ir_unary(b, IR_COPY, x);
}

IrValue decompose_scaling(IrBuilder *b, const IrNode *matmul, int side, IrValue x)
{
    for (FactorPart part = FACTOR_ZERO; part >= FACTOR_SCALE; part--) {
        for (int i = 2; i < matmul->input_count; i++) {
            if (ir_input_side(matmul, i) != side || ir_input_part(matmul, i) != part)
                continue;
            const int64_t *fields = ir_scale_fields(matmul, i);
            int axis = (int)fields[IR_SCALE_AXIS];
            IrValue by = matmul->inputs[i];
            if (ir_dim(b, by, axis) > 1)
                by = repeat(b, by, axis, fields[IR_SCALE_BLOCK], ir_dim(b, x, axis));
            by = ir_cast(b, by, DTYPE_F32);
            x = ir_binary(b, part == FACTOR_ZERO ? IR_SUB : IR_MUL, ir_cast(b, x, DTYPE_F32), by);
        }
    }
    return x;
}

static IrValue write_out(IrBuilder *b, const IrNode *node, bool keeps_weights)
{
    Factors factors = ir_factors(b->graph->nodes.items, node);
    IrValue operands[2];
    for (int side = 0; side < 2; side++) {
        int axis = node->type.shape.rank - 1 - side;
        IrValue x = node->inputs[side];
        x = packing_unpack(b, keeps_weights ? keep_on_device(b, x, axis) : x, axis);
        x = decompose_scaling(b, node, side, x);
        DType read = factors_decoded_type(&factors, side);
        operands[side] = ir_cast(b, x, dtype_is_f8(read) ? DTYPE_F32 : read);
    }
    IrNode plain = *node;
    plain.input_count = 2;
    plain.attributes[IR_MATMUL_SCALES] = (IrInts){0};
    return rewrite_with_inputs(b, &plain, operands);
}

/* False if an operand has two extras of a kind, or blocks across K. */
static bool start_draft(Draft *draft, IrBuilder *b, const IrNode *node)
{
    *draft = (Draft){.rank = node->type.shape.rank,
                     .depth = ir_matmul_depth(b->graph->nodes.items, node)};
    for (int side = 0; side < 2; side++)
        draft->sides[side] =
            ir_unscaled(packing_unpack(b, node->inputs[side], draft->rank - 1 - side));
    for (int i = 2; i < node->input_count; i++) {
        int side = ir_input_side(node, i), axis = draft->rank - 1 - side;
        const int64_t *fields = ir_scale_fields(node, i);
        IrValue *slot = part_of(&draft->sides[side], ir_input_part(node, i)), x = node->inputs[i];
        bool is_along = fields[IR_SCALE_AXIS] == axis;
        if (*slot != IR_NONE || (!is_along && fields[IR_SCALE_BLOCK] > 1 &&
                                 ir_dim(b, x, (int)fields[IR_SCALE_AXIS]) > 1))
            return false;
        *slot = x;
        draft->blocks[side][ir_input_part(node, i)] = ir_dim(b, x, axis) == 1 ? 0
                                                      : is_along ? fields[IR_SCALE_BLOCK]
                                                                 : 1;
    }
    return true;
}

static IrValue pack(Encoder *encoder, IrBuilder *b, IrValue x, int axis, int64_t depth)
{
    const int64_t key[] = {x, axis, depth};
    IrValue packed = (IrValue)table_get(&encoder->packed, key, sizeof key);
    if (packed != TABLE_MISSING)
        return packed;
    packed = packing_pack(b, pad_axis(b, x, axis, depth, 0), axis);
    if (ir_is_constant(b, x) &&
        !table_put(&encoder->packed, &encoder->arena, key, sizeof key, packed))
        error_no_memory(b->error);
    return packed;
}

/* With blocks of `block`, and zeros up to `depth`. */
static IrValue emit_draft(Encoder *encoder, IrBuilder *b, Draft *draft, int64_t block,
                          int64_t depth)
{
    for (int i = 0; i < 2; i++) {
        IrScaled *side = &draft->sides[i];
        int axis = draft->rank - 1 - i;
        side->values = draft->packs[i] ? pack(encoder, b, side->values, axis, depth)
                                       : pad_axis(b, side->values, axis, depth, 0);
        side->block =
            draft->blocks[i][FACTOR_SCALE] || draft->blocks[i][FACTOR_ZERO] ? block : depth;
        for (FactorPart part = FACTOR_SCALE; part <= FACTOR_ZERO; part++) {
            IrValue *x = part_of(side, part);
            int64_t own = draft->blocks[i][part], count = depth / side->block;
            if (*x != IR_NONE)
                *x = repeat(b, *x, axis, own ? own / block : count, count);
        }
    }
    return ir_scaled_matmul(b, draft->sides[0], draft->sides[1]);
}

/* Should the numbers grow too large, the old share is near enough. */
static IrValue with_share(IrBuilder *b, IrValue product, Share old, Share own)
{
    old = old.whole ? old : (Share){1, 1};
    int64_t common = gcd_i64(own.part, own.whole), share[] = {old.part, old.whole};
    if (old.whole <= MAX_ELEMENTS / own.whole)
        share[0] *= own.part / common, share[1] *= own.whole / common;
    IrNode node = *ir_node(b, product);
    node.attributes[IR_MATMUL_USEFUL] = (IrInts){2, share};
    return product == IR_NONE || share[0] == share[1] ? product : ir_emit(b, &node);
}

/* Weights are packed, and whatever a format with blocks takes. */
static int64_t choose_packing(Draft *draft, const IrBuilder *b, bool has_block_format)
{
    int64_t fields = 1;
    for (int side = 0; side < 2; side++) {
        IrValue x = draft->sides[side].values;
        int packing = dtype_packing(dtype_packed(ir_dtype(b, x)));
        draft->packs[side] = packing > 1 && (has_block_format || ir_is_constant(b, x));
        fields = max_i64(fields, draft->packs[side] ? packing : 1);
    }
    return fields;
}

/* The largest of which every block is a multiple, or 0 if there are none. */
static int64_t common_block(const Draft *draft)
{
    int64_t block = 0;
    for (int side = 0; side < 2; side++)
        block = gcd_i64(
            block, gcd_i64(draft->blocks[side][FACTOR_SCALE], draft->blocks[side][FACTOR_ZERO]));
    return block;
}

/* A kernel cannot read through padding or blocks that straddle a window's taps. So for patches it
 * is the blocks that are cut, and each scale is stored several times. IR_NONE if neither will do.
 */
static IrValue regularise(Encoder *encoder, IrBuilder *b, const IrNode *node, Draft *draft,
                          int64_t format_grain)
{
    int64_t fields = choose_packing(draft, b, format_grain), block = common_block(draft);
    int64_t run = format_grain ? 0 : product_patch_run(b, draft->sides[0].values);
    int64_t unit = max_i64(fields, format_grain);
    if (run % fields || (block && gcd_i64(block, run) < min_i64(block, LEAST_CUT_BLOCK)))
        return IR_NONE;
    block = block ? gcd_i64(block, run) : unit;
    block = block % fields ? gcd_i64(block, fields) : block;
    int64_t depth = round_up(draft->depth, max_i64(block, fields));
    if (depth > draft->depth && draft->sides[0].zero != IR_NONE && draft->sides[1].zero != IR_NONE)
        return IR_NONE;
    return with_share(b, emit_draft(encoder, b, draft, block, depth), ir_useful_share(node),
                      (Share){draft->depth, depth});
}

/* A unit without the f8 format takes one operand in a wider one, and converts the other. */
static IrValue widen_for_unit(IrBuilder *b, const IrNode *node, const Target *target)
{
    static const DType wider[] = {DTYPE_BF16, DTYPE_F16, DTYPE_TF32, DTYPE_F32};
    IrValue operands[] = {node->inputs[0], node->inputs[1]};
    IrValue *widened = &operands[ir_is_constant(b, operands[0])];
    for (int i = 0; i < COUNT_OF(wider); i++) {
        if (!target_matrix_format(target, wider[i]))
            continue;
        *widened = ir_cast(b, *widened, wider[i]);
        return rewrite_with_inputs(b, node, operands);
    }
    return IR_NONE;
}

static bool needs_encoding(const IrGraph *graph, const IrNode *node)
{
    if (node->op != IR_MATMUL || node->is_constant)
        return false;
    Factors factors = ir_factors(graph->nodes.items, node);
    return !factors_are_sparse(&factors) &&
           (node->input_count > 2 || !factors_are_plain(0, factors.types[0][FACTOR_VALUES],
                                                        factors.types[1][FACTOR_VALUES]));
}

static IrValue encode(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    Encoder *encoder = rewrite_context(rewriter);
    const Target *target = encoder->target;
    if (!needs_encoding(b->graph, node))
        return IR_NONE;
    Factors factors = ir_factors(b->graph->nodes.items, node);
    Draft draft;
    if (factors_problem(&factors) || !start_draft(&draft, b, node))
        return write_out(b, node, true);
    factors.block =
        common_block(&draft) ? common_block(&draft) : max_i64(format_block(&factors), 1);
    int format = target ? format_of_factors(target, &factors) : 0;
    if (target && !format_find(target, format)) {
        IrValue widened = format == FORMAT_F8 ? widen_for_unit(b, node, target) : IR_NONE;
        if (widened != IR_NONE)
            return widened;
        if (!pass_family(target)->lanes_decode)
            return write_out(b, node, true);
    }
    IrValue regular =
        regularise(encoder, b, node, &draft, format > FORMAT_F8 ? format_block(&factors) : 0);
    return regular != IR_NONE ? regular : write_out(b, node, false);
}

bool decompose_factors(IrGraph *graph, const Target *target, Error *error)
{
    static const Rule rule = {IR_MATMUL, encode};
    bool is_needed = false;
    for (IrValue v = 0; v < graph->nodes.count && !is_needed; v++)
        is_needed = needs_encoding(graph, ir_graph_node(graph, v));
    Encoder encoder = {target};
    bool ok = !is_needed || rewrite_once(graph, &rule, 1, &encoder, error);
    arena_free(&encoder.arena);
    return ok;
}
