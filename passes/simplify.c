/* Simplify: small rules that each make the graph cheaper, run until none fires. The driver shares
 * equal values and drops dead ones. Results stay the same bits unless a rule says otherwise. */
#include "passes/simplify.h"

#include <math.h>

#include "passes/match.h"
#include "passes/pass.h"
#include "support/minifloat.h"

/* Larger constants stay recipes, to be evaluated once as the program is written. */
enum { FOLDED_ELEMENTS = 256 };

static IrValue fold_small_constant(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    if (!node->is_constant || node->is_absent || node->op == IR_CONSTANT ||
        node->op == IR_BROADCAST || shape_elements(&node->type.shape) > FOLDED_ELEMENTS)
        return IR_NONE;
    IrValue value = ir_emit(b, node);
    return ir_constant_data(b, value) ? value : IR_NONE;
}

/* A reshaped constant has the same bytes. */
static IrValue reshape_constant(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    const IrNode *x = ir_match(b, node->inputs[0], IR_CONSTANT);
    return x && x->data ? ir_borrowed_constant(b, x->type.dtype, node->type.shape, x->data)
                        : IR_NONE;
}

/* reshape(reshape(x)) -> reshape(x), and a reshape that changes nothing -> x. */
static IrValue merge_reshapes(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    const IrNode *x = ir_node(b, node->inputs[0]);
    if (x->op == IR_RESHAPE)
        return ir_reshape(b, x->inputs[0], node->type.shape);
    return shape_equal(&x->type.shape, &node->type.shape) ? node->inputs[0] : IR_NONE;
}

/* A transpose that moves only sizes of 1 -> reshape, which merges further and copies nothing. */
static IrValue transpose_as_reshape(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    int64_t previous = -1;
    for (int d = 0; d < node->type.shape.rank; d++) {
        int64_t source = node->attributes[0].items[d];
        if (node->type.shape.dims[d] == 1)
            continue;
        if (source < previous)
            return IR_NONE;
        previous = source;
    }
    return ir_reshape(b, node->inputs[0], node->type.shape);
}

/* op(broadcast(x), y) -> broadcast(op(x, y)): the op works on fewer elements. */
static IrValue delay_broadcasts(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    IrValue inputs[SCALAR_MAX_OPERANDS];
    bool found = false;
    for (int i = 0; i < node->input_count; i++) {
        const IrNode *broadcast = ir_match(b, node->inputs[i], IR_BROADCAST);
        inputs[i] = broadcast ? broadcast->inputs[0] : node->inputs[i];
        found |= broadcast != NULL;
    }
    return found ? ir_broadcast(b, rewrite_with_inputs(b, node, inputs), node->type.shape)
                 : IR_NONE;
}

static bool is_number(const IrBuilder *b, IrValue x, double number)
{
    Scalar value;
    return ir_is_uniform(b, x, &value) &&
           value.bits == scalar_from_double(value.dtype, number).bits;
}

/* x * 1, x / 1, x - 0 and their kind -> x. For floats, x + 0 would turn -0 into +0, so it stays. */
static IrValue drop_neutral_operand(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    double neutral = node->op == IR_ADD ? -0.0 : node->op == IR_SUB ? 0.0 : 1.0;
    int sides = scalar_op_info[node->op].traits & SCALAR_COMMUTES ? 2 : 1;
    for (int i = 0; i < sides; i++) {
        if (is_number(b, node->inputs[1 - i], neutral))
            return ir_broadcast(b, node->inputs[i], node->type.shape);
    }
    return IR_NONE;
}

/* x / 2^n -> x * 2^-n, which is exact and takes the lanes one cycle. */
static IrValue divide_by_power_of_two(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    enum { SAFE_EXPONENT = 14 }; /* the reciprocal is normal even in f16 */
    Scalar divisor;
    int exponent;
    if (!dtype_is_float(node->type.dtype) || !ir_is_uniform(b, node->inputs[1], &divisor) ||
        fabs(frexp(scalar_to_double(divisor), &exponent)) != 0.5 ||
        abs_i64(exponent) > SAFE_EXPONENT)
        return IR_NONE;
    IrValue product = ir_binary_number(b, IR_MUL, node->inputs[0], 1 / scalar_to_double(divisor));
    return ir_broadcast(b, product, node->type.shape);
}

static IrValue square_and_multiply(IrBuilder *b, IrValue x, int exponent)
{
    if (exponent == 1)
        return x;
    IrValue root = square_and_multiply(b, x, exponent / 2);
    IrValue power = ir_binary(b, IR_MUL, root, root);
    return exponent % 2 ? ir_binary(b, IR_MUL, power, x) : power;
}

/* x^2 to x^8 -> products. From the cube on they round more than once, so last bits may change. */
static IrValue expand_power(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    enum { LARGEST = 8 };
    int exponent = 2;
    while (exponent <= LARGEST && !is_number(b, node->inputs[1], exponent))
        exponent++;
    if (exponent > LARGEST)
        return IR_NONE;
    IrValue x = exponent > 2 ? ir_widen(b, node->inputs[0]) : node->inputs[0];
    IrValue power = ir_cast(b, square_and_multiply(b, x, exponent), node->type.dtype);
    return ir_broadcast(b, power, node->type.shape);
}

static bool holds_every_value(DType wide, DType narrow)
{
    if (narrow == DTYPE_BOOL)
        return !dtype_is_storage(wide);
    if (narrow == DTYPE_F8E8M0 && wide == DTYPE_F16)
        return false;
    return dtype_info[wide].kind == dtype_info[narrow].kind &&
           dtype_size(wide) > dtype_size(narrow);
}

/* cast(cast(x)) -> cast(x), where the first cast loses nothing. */
static IrValue merge_casts(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    const IrNode *inner = ir_match(b, node->inputs[0], IR_CAST);
    if (inner && holds_every_value(inner->type.dtype, ir_dtype(b, inner->inputs[0])))
        return ir_cast(b, inner->inputs[0], node->type.dtype);
    return ir_dtype(b, node->inputs[0]) == node->type.dtype ? node->inputs[0] : IR_NONE;
}

/* min(max(x, low), high), in either order -> x, or IR_NONE. */
static IrValue match_clamp(const IrBuilder *b, IrValue clamp, double low, double high)
{
    bool ends_in_min = ir_match(b, clamp, IR_MIN);
    for (int turn = 0; turn < 2 && clamp != IR_NONE; turn++) {
        bool is_min = ends_in_min == (turn == 0);
        double bound = NAN;
        clamp = match_with_number(b, ir_node(b, clamp), is_min ? IR_MIN : IR_MAX, &bound);
        clamp = bound == (is_min ? high : low) ? clamp : IR_NONE;
    }
    return clamp;
}

/* cast(round(x)) to an integer, or cast(clamp(x)) to a small float, -> saturate(x). The clamp is to
 * the result's range, and an integer may have one too. */
static IrValue cast_as_saturate(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    DType dtype = node->type.dtype;
    if (!dtype_is_integer(dtype) && (!dtype_is_minifloat(dtype) || dtype == DTYPE_F8E8M0))
        return IR_NONE;
    IrValue x = match_clamp(b, node->inputs[0], scalar_to_double(scalar_lowest(dtype)),
                            scalar_to_double(scalar_highest(dtype)));
    if (dtype_is_integer(dtype)) {
        const IrNode *rounded = ir_match(b, x == IR_NONE ? node->inputs[0] : x, IR_ROUND);
        x = rounded ? rounded->inputs[0] : IR_NONE;
    }
    return x == IR_NONE ? IR_NONE : ir_broadcast(b, ir_saturate(b, x, dtype), node->type.shape);
}

static IrValue choose_known_branch(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    Scalar condition;
    if (!ir_is_uniform(b, node->inputs[0], &condition))
        return IR_NONE;
    return ir_broadcast(b, node->inputs[condition.bits ? 1 : 2], node->type.shape);
}

/* A gather of one known index -> slice, which is a view. */
static IrValue gather_as_slice(IrBuilder *b, const IrNode *node, const Rewriter *rewriter)
{
    (void)rewriter;
    int axis = (int)node->attributes[0].items[0];
    int64_t size = ir_dim(b, node->inputs[0], axis);
    Scalar known;
    if (!ir_is_uniform(b, node->inputs[1], &known))
        return IR_NONE;
    int64_t index = scalar_to_int(known);
    if (index < -size || index >= size)
        return IR_NONE;
    IrValue row = ir_slice_axis(b, node->inputs[0], axis, index < 0 ? index + size : index, 1, 1);
    return ir_broadcast(b, row, node->type.shape);
}

static const Rule rules[] = {
    {RULE_ELEMENTWISE, delay_broadcasts},
    {IR_RESHAPE, reshape_constant},
    {RULE_ANY_OP, fold_small_constant},
    {IR_RESHAPE, merge_reshapes},
    {IR_TRANSPOSE, rewrite_merge_transposes},
    {IR_TRANSPOSE, transpose_as_reshape},
    {IR_ADD, drop_neutral_operand},
    {IR_SUB, drop_neutral_operand},
    {IR_MUL, drop_neutral_operand},
    {IR_DIV, drop_neutral_operand},
    {IR_POW, drop_neutral_operand},
    {IR_DIV, divide_by_power_of_two},
    {IR_POW, expand_power},
    {IR_CAST, merge_casts},
    {IR_CAST, cast_as_saturate},
    {IR_SELECT, choose_known_branch},
    {IR_GATHER, gather_as_slice},
    {IR_ADD, simplify_into_conv},
    {IR_MUL, simplify_into_conv},
};

bool pass_simplify(IrModule *module, const PassContext *context, Error *error)
{
    RuleSet set = {rules, COUNT_OF(rules), .max_rounds = 8, .shares_equal_values = true,
                   .context = context};
    return rewrite_graph(module->graph, &set, error);
}
