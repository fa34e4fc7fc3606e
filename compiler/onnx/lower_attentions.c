/* ONNX's own operators for the layers of language models. */
#include <inttypes.h>
#include <math.h>

#include "compiler/onnx/activation.h"
#include "compiler/onnx/attention.h"
#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"

/* An input of rank 4 has its heads apart already. */
static IrValue read_heads(IrBuilder *b, const OnnxNode *node, int index, const char *attribute)
{
    IrValue x = node->inputs[index];
    if (!onnx_check_rank(b, node, index, 3, 4) || ir_rank(b, x) == 4)
        return x;
    if (!onnx_has(node, attribute))
        return ir_fail(b, "an input of rank 3 needs the attribute %s", attribute);
    return onnx_split_heads(b, node, x, onnx_count(b, node, attribute));
}

/* In the type and form of the first input. */
static IrValue write_heads(IrBuilder *b, const OnnxNode *node, IrValue y)
{
    y = ir_cast(b, y, ir_dtype(b, node->inputs[0]));
    return ir_rank(b, node->inputs[0]) == 3 ? onnx_join_heads(b, y) : y;
}

/* What the masks add to the scores: -inf where a key is hidden. It has no more axes than they. */
static IrValue read_masks(IrBuilder *b, const OnnxNode *node, IrValue scores)
{
    IrValue mask = onnx_input(node, 3), bias = ir_number(b, ir_dtype(b, scores), 0);
    if (mask != IR_NONE) {
        bias = ir_dtype(b, mask) == DTYPE_BOOL ? onnx_keep_where(b, mask, bias, -INFINITY)
                                               : ir_cast(b, mask, ir_dtype(b, scores));
        bias = ir_raise_rank(b, bias, 4);
        Size keys = sized_size(b, scores, ONNX_KEY_AXIS);
        Size missing = size_apply(b, IR_SUB, keys, sized_size(b, bias, ONNX_KEY_AXIS));
        if (ir_rank(b, mask) && size_range(b, missing).most > 0) {
            size_require(b, missing, (SizeRange){0, MAX_ELEMENTS});
            bias = sized_fit(b, bias, ONNX_KEY_AXIS, keys, -INFINITY);
        }
    }
    if (onnx_flag(b, node, "is_causal", false)) {
        IrValue first = size_value(b, onnx_cache_rows(b, onnx_input(node, 4)));
        bias = onnx_keep_where(b, onnx_causal_keys(b, scores, first), bias, -INFINITY);
    }
    if (onnx_input(node, 6) != IR_NONE &&
        onnx_check_shape(b, node, 6, SHAPE(ir_dim(b, scores, 0)))) {
        IrValue end = onnx_batch_positions(b, node->inputs[6]);
        bias = onnx_keep_where(b, onnx_keys_before(b, scores, end), bias, -INFINITY);
    }
    return bias;
}

/* A query from which the masks hide every key gives zeros, where the softmax gives NaNs. */
static IrValue clear_blind_queries(IrBuilder *b, const OnnxNode *node, IrValue x, IrValue bias)
{
    if (onnx_input(node, 3) == IR_NONE && onnx_input(node, 6) == IR_NONE)
        return x;
    IrValue peak = ir_reduce(b, IR_MAX, bias, 1u << ONNX_KEY_AXIS);
    return onnx_keep_where(b, ir_binary_number(b, IR_NE, peak, -INFINITY), x, 0);
}

static IrValue lower_attention(IrBuilder *b, const OnnxNode *node)
{
    enum { SCALED, CAPPED, MASKED, WEIGHTS, STAGE_COUNT };
    int64_t shown = onnx_int(b, node, "qk_matmul_output_mode", SCALED);
    if (shown < 0 || shown >= STAGE_COUNT)
        return ir_fail(b, "qk_matmul_output_mode is %" PRId64 ", but must be from 0 to 3", shown);
    if ((onnx_input(node, 4) == IR_NONE) != (onnx_input(node, 5) == IR_NONE))
        return ir_fail(b, "past_key and past_value must be given together");
    OnnxHeads heads = {read_heads(b, node, 0, "q_num_heads")};
    heads.key = onnx_extend_cache(b, onnx_input(node, 4), read_heads(b, node, 1, "kv_num_heads"));
    heads.value = onnx_extend_cache(b, onnx_input(node, 5), read_heads(b, node, 2, "kv_num_heads"));
    IrValue stages[STAGE_COUNT] = {onnx_attention_scores(b, node, heads)};
    stages[CAPPED] = onnx_cap_scores(b, node, stages[SCALED]);
    IrValue bias = read_masks(b, node, stages[CAPPED]);
    bool is_masked = onnx_input(node, 3) != IR_NONE || ir_rank(b, bias) > 0;
    IrValue scores = stages[MASKED] =
        onnx_add_optional(b, stages[CAPPED], is_masked ? bias : IR_NONE);
    if (onnx_dtype(b, node, "softmax_precision", DTYPE_F32) == DTYPE_F64)
        scores = ir_cast(b, scores, DTYPE_F64);
    IrValue weights = ir_softmax(b, scores, 1u << ONNX_KEY_AXIS);
    onnx_set_output(node, 1, heads.key);
    onnx_set_output(node, 2, heads.value);
    if (onnx_wants_output(node, 3)) {
        stages[WEIGHTS] = clear_blind_queries(b, node, weights, bias);
        node->outputs[3] = ir_cast(b, stages[shown], ir_dtype(b, heads.query));
    }
    IrValue y = onnx_mix_values(b, weights, heads.value);
    return write_heads(b, node, clear_blind_queries(b, node, y, bias));
}

static IrValue lower_rotary_embedding(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = read_heads(b, node, 0, "num_heads"), cosines = node->inputs[1];
    bool is_interleaved = onnx_flag(b, node, "interleaved", false);
    int64_t span = onnx_int(b, node, "rotary_embedding_dim", 0);
    span = span ? span : ir_dim(b, x, 3);
    if (span != 2 * ir_dim(b, cosines, ir_rank(b, cosines) - 1))
        return ir_fail(b, "cosines of shape %s cannot rotate %" PRId64 " elements",
                       onnx_shape_text(node->model, ir_shape(b, cosines)), span);
    if (onnx_input(node, 3) == IR_NONE)
        return write_heads(b, node,
                           onnx_rotate(b, node, x, cosines, node->inputs[2], is_interleaved));
    return write_heads(b, node, onnx_rotate_at(b, node, x, 1, node->inputs[3], is_interleaved));
}

static IrValue lower_causal_conv(IrBuilder *b, const OnnxNode *node)
{
    static const char *const activations[] = {"none", "silu", "swish", NULL};
    IrValue x = node->inputs[0], past = onnx_input(node, 3);
    int64_t channels = ir_dim(b, x, 1), taps = max_i64(ir_dim(b, node->inputs[1], 2), 1);
    if (!onnx_check_rank(b, node, 0, 3, 3) ||
        !onnx_check_shape(b, node, 1, SHAPE(channels, 1, taps)) ||
        !onnx_check_shape(b, node, 2, SHAPE(channels)) ||
        !onnx_check_shape(b, node, 3, SHAPE(ir_dim(b, x, 0), channels, taps - 1)))
        return IR_NONE;
    IrValue padded = past == IR_NONE ? ir_pad_axis(b, x, 2, taps - 1, 0, (Scalar){ir_dtype(b, x)})
                                     : onnx_extend_cache(b, past, x);
    onnx_set_output(node, 1, ir_slice_axis(b, padded, 2, ir_dim(b, x, 2), taps - 1, 1));
    bool is_activated = onnx_choice(b, node, "activation", activations);
    if (onnx_elements(b, x, ~0u) == 0)
        return x;
    IrValue weights = ir_transpose(b, node->inputs[1], (int64_t[]){2, 1, 0});
    IrWindow window = {1, .strides = {1}, .dilations = {1}};
    IrValue y = ir_conv(b, onnx_channels_last(b, padded), weights, &window, channels);
    y = onnx_add_optional(b, y, onnx_input(node, 2));
    y = ir_cast(b, is_activated ? onnx_swish(b, y, 1) : y, ir_dtype(b, x));
    return onnx_channels_first(b, y);
}

/* LinearAttention's operands, each as [time, batch, heads, 1, size] or, for the queries that share
 * a head, with their number for the 1. A turn of its loop sees them without the time. */
enum {
    LINEAR_QUERY,
    LINEAR_KEY,
    LINEAR_VALUE,
    LINEAR_STATE,
    LINEAR_DECAY,
    LINEAR_RATE,
    LINEAR_COUNT
};

static IrValue read_by_time(IrBuilder *b, const OnnxNode *node, int index, int64_t heads,
                            int64_t rows, int64_t size)
{
    IrValue query = node->inputs[LINEAR_QUERY], x = onnx_input(node, index);
    if (x == IR_NONE ||
        !onnx_check_shape(b, node, index,
                          SHAPE(ir_dim(b, query, 0), ir_dim(b, query, 1), heads * rows * size)))
        return IR_NONE;
    return ir_move_axis(b, onnx_replace_axes(b, ir_widen(b, x), 2, 1, SHAPE(heads, rows, size)), 1,
                        0);
}

static bool read_linear_operands(IrBuilder *b, const OnnxNode *node, IrValue *operands)
{
    enum { DECAYS = 1, CORRECTS = 2 };
    static const char *const names[] = {"gated_delta", "linear", "gated", "delta", NULL};
    int rule =
        (int[]){DECAYS | CORRECTS, 0, DECAYS, CORRECTS}[onnx_choice(b, node, "update_rule", names)];
    IrValue decay = onnx_input(node, LINEAR_DECAY), rate = onnx_input(node, LINEAR_RATE);
    if (rule != (decay != IR_NONE) * DECAYS + (rate != IR_NONE) * CORRECTS)
        ir_fail(b, "the gated rules, and no others, take decay; the delta rules, and no others, "
                   "take beta");
    int64_t count = onnx_count(b, node, "q_num_heads"), heads = onnx_count(b, node, "kv_num_heads");
    if (count % heads)
        ir_fail(b, "q_num_heads must be a multiple of kv_num_heads");
    int64_t keys = ir_dim(b, node->inputs[LINEAR_QUERY], 2) / count;
    int64_t values = ir_dim(b, node->inputs[LINEAR_VALUE], 2) / heads;
    operands[LINEAR_QUERY] = read_by_time(b, node, LINEAR_QUERY, heads, count / heads, keys);
    operands[LINEAR_KEY] = read_by_time(b, node, LINEAR_KEY, heads, 1, keys);
    operands[LINEAR_VALUE] = read_by_time(b, node, LINEAR_VALUE, heads, 1, values);
    operands[LINEAR_DECAY] =
        read_by_time(b, node, LINEAR_DECAY, heads, 1, ir_dim(b, decay, 2) == heads ? 1 : keys);
    operands[LINEAR_RATE] =
        read_by_time(b, node, LINEAR_RATE, ir_dim(b, rate, 2) == 1 ? 1 : heads, 1, 1);
    Shape state = SHAPE(ir_dim(b, node->inputs[LINEAR_QUERY], 0), heads, keys, values);
    operands[LINEAR_STATE] = onnx_input(node, LINEAR_STATE) == IR_NONE
                                 ? onnx_filled(b, ir_dtype(b, operands[LINEAR_QUERY]), state, 0)
                                 : ir_widen(b, node->inputs[LINEAR_STATE]);
    return onnx_check_shape(b, node, LINEAR_STATE, state);
}

/* The state, [batch, heads, key size, value size], after one token. */
static IrValue write_token(IrBuilder *b, const IrValue *token)
{
    IrValue state = token[LINEAR_STATE], value = token[LINEAR_VALUE];
    if (token[LINEAR_DECAY] != IR_NONE)
        state = ir_binary(b, IR_MUL, state,
                          ir_unary(b, IR_EXP, ir_move_axis(b, token[LINEAR_DECAY], 3, 2)));
    if (token[LINEAR_RATE] != IR_NONE) {
        value = ir_binary(b, IR_SUB, value, ir_matmul(b, token[LINEAR_KEY], state));
        value = ir_binary(b, IR_MUL, value, token[LINEAR_RATE]);
    }
    IrValue written = ir_binary(b, IR_MUL, ir_move_axis(b, token[LINEAR_KEY], 3, 2), value);
    return ir_binary(b, IR_ADD, state, written);
}

static IrValue lower_linear_attention(IrBuilder *b, const OnnxNode *node)
{
    IrValue operands[LINEAR_COUNT], query = node->inputs[LINEAR_QUERY];
    if (!read_linear_operands(b, node, operands))
        return IR_NONE;
    IrValue loop = ir_open_loop(b, ir_dim(b, query, 1), IR_NONE, &operands[LINEAR_STATE], 1);
    for (int i = 0; i < LINEAR_COUNT; i++) {
        if (operands[i] != IR_NONE)
            operands[i] =
                i == LINEAR_STATE ? ir_carried(b, loop, 0) : ir_at_turn(b, loop, operands[i]);
    }
    IrValue state = write_token(b, operands), y = ir_matmul(b, operands[LINEAR_QUERY], state);
    y = ir_cast(b, onnx_scale(b, y, onnx_attention_scale(b, node, ir_dim(b, state, 2))),
                ir_dtype(b, query));
    IrValue end = ir_close_loop(b, loop, IR_NONE, (IrValue[]){state, y}, 2);
    IrValue model = onnx_input(node, LINEAR_STATE) == IR_NONE ? query : node->inputs[LINEAR_STATE];
    onnx_set_output(node, 1, ir_cast(b, ir_result(b, end, 0), ir_dtype(b, model)));
    return onnx_merge_axes(b, ir_move_axis(b, ir_result(b, end, 1), 0, 1), 2, 3);
}

static const OnnxOperator operators[] = {
    {"Attention", lower_attention, 3, 7,
     "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision",
     .extra_outputs = 3,
     .note = "A query whose keys are all masked gives zeros. The softmax is never narrower than "
             "`f32`."},
    {"CausalConvWithState", lower_causal_conv, 2, 4, "activation", .extra_outputs = 1},
    {"LinearAttention", lower_linear_attention, 3, 6,
     "chunk_size kv_num_heads! q_num_heads! scale update_rule", .extra_outputs = 1,
     .note = "A loop, with a turn for each token."},
    {"RotaryEmbedding", lower_rotary_embedding, 3, 4, "interleaved num_heads rotary_embedding_dim"},
};
const OnnxOperatorGroup onnx_attentions = {"Attention", operators, COUNT_OF(operators)};
