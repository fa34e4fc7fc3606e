/* ONNX Runtime's spellings of attention. Where its schemas leave a case open, they follow its CPU
 * kernels. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "compiler/onnx/attention.h"
#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"

typedef struct {
    OnnxHeads heads;
    IrValue mask, bias;
    IrValue first; /* the position of the first query */
    IrValue end;   /* of the keys in a cache that has room to spare; otherwise IR_NONE */
    Size fresh;    /* how many keys follow the past */
} Attention;

/* A vector has the end of each batch's keys. If it is twice as long, their starts follow. */
static IrValue keys_in_range(IrBuilder *b, IrValue scores, IrValue mask)
{
    Size batch = sized_size(b, scores, 0), count = sized_size(b, mask, 0);
    bool has_starts = size_equal(count, size_with(b, IR_MUL, batch, 2));
    if (!has_starts && !size_equal(count, batch) &&
        !size_equal(count, size_with(b, IR_ADD, size_with(b, IR_MUL, batch, 3), 2)))
        return ir_fail(b, "a mask of %" PRId64 " lengths does not suit a batch of %" PRId64,
                       ir_dim(b, mask, 0), ir_dim(b, scores, 0));
    IrValue end = onnx_batch_positions(b, sized_prefix(b, mask, 0, batch));
    IrValue is_seen = onnx_keys_before(b, scores, end);
    if (!has_starts)
        return is_seen;
    IrValue start = onnx_batch_positions(b, sized_slice(b, mask, 0, batch, batch, 1));
    IrValue is_early = onnx_keys_before(b, scores, start);
    return ir_binary(b, IR_AND, is_seen, ir_unary(b, IR_NOT, is_early));
}

/* An operand with a column for each key may stop where the keys in use do. */
static IrValue cover_cache(IrBuilder *b, const Attention *a, IrValue x)
{
    if (a->end == IR_NONE || x == IR_NONE)
        return x;
    return sized_fit(b, x, ir_rank(b, x) - 1, onnx_cache_rows(b, a->heads.key), 0);
}

static IrValue unmasked_keys(IrBuilder *b, const Attention *a, IrValue scores)
{
    IrValue mask = a->mask;
    int rank = ir_rank(b, mask);
    if (rank == 1)
        return keys_in_range(b, scores, mask);
    if (rank == 4) { /* a square for the longest sequence */
        IrValue rows = ir_binary(b, IR_ADD, onnx_coordinate(b, scores, ONNX_QUERY_AXIS), a->first);
        mask = sized_prefix(b, mask, 3, sized_size(b, scores, ONNX_KEY_AXIS));
        mask = ir_gather(b, mask, rows, 2);
    } else if (rank == 2 || rank == 3) {
        mask =
            cover_cache(b, a, onnx_replace_axes(b, mask, 1, 0, rank == 2 ? SHAPE(1, 1) : SHAPE(1)));
    } else {
        return ir_fail(b, "the mask has rank %d, but must have 1 to 4", rank);
    }
    return ir_binary(b, IR_LT, ir_number(b, ir_dtype(b, mask), 0), mask);
}

/* A lone query sees every key, however many fresh ones came with it. */
static IrValue earlier_keys(IrBuilder *b, const Attention *a, IrValue scores)
{
    Size queries = sized_size(b, scores, ONNX_QUERY_AXIS);
    IrValue is_seen = onnx_causal_keys(b, scores, a->first);
    if (size_range(b, queries).least > 1 || size_equal(queries, a->fresh))
        return is_seen;
    return ir_binary(b, IR_OR, is_seen, ir_binary_number(b, IR_EQ, size_value(b, queries), 1));
}

/* A mask only lowers scores, so a query whose keys are all masked still attends to them. */
static IrValue masked_scores(IrBuilder *b, const OnnxNode *node, const Attention *a)
{
    IrValue scores = onnx_attention_scores(b, node, a->heads);
    if (a->mask != IR_NONE) {
        double penalty = onnx_real(b, node, "mask_filter_value", -10000);
        IrValue is_seen = unmasked_keys(b, a, scores), zero = ir_number(b, ir_dtype(b, scores), 0);
        scores = onnx_apply(b, IR_ADD, scores, onnx_keep_where(b, is_seen, zero, penalty));
    }
    scores = onnx_add_optional(b, scores, cover_cache(b, a, a->bias));
    if (onnx_flag(b, node, "unidirectional", false) && ir_dim(b, scores, ONNX_QUERY_AXIS) > 1)
        scores = onnx_keep_where(b, earlier_keys(b, a, scores), scores, -FLT_MAX);
    if (a->end != IR_NONE)
        scores = onnx_keep_where(b, onnx_keys_before(b, scores, a->end), scores, -INFINITY);
    return scores;
}

/* With a `length`, the past is a buffer of which so many rows are in use, and keeps its size. */
static void find_positions(IrBuilder *b, Attention *a, IrValue past, IrValue length)
{
    Size capacity = onnx_cache_rows(b, past);
    a->fresh = onnx_cache_rows(b, a->heads.key);
    a->first = size_value(b, capacity);
    a->end = IR_NONE;
    if (past == IR_NONE || length == IR_NONE)
        return;
    Size spare = size_apply(b, IR_SUB, capacity, a->fresh);
    if (size_range(b, spare).most < 0 || onnx_elements(b, length, ~0u) != 1)
        ir_fail(
            b, "past_sequence_length must be one number, and the past must have room for the keys");
    a->first =
        onnx_checked_below(b, ir_reshape(b, length, (Shape){0}), size_with(b, IR_ADD, spare, 1));
    a->end = ir_binary(b, IR_ADD, a->first, size_value(b, a->fresh));
}

static IrValue remember(IrBuilder *b, const Attention *a, IrValue past, IrValue fresh)
{
    return a->end == IR_NONE ? onnx_extend_cache(b, past, fresh)
                             : onnx_write_cache(b, past, fresh, a->first, past);
}

static IrValue stack_keys_and_values(IrBuilder *b, OnnxHeads heads)
{
    IrValue key = ir_raise_rank(b, heads.key, 5), value = ir_raise_rank(b, heads.value, 5);
    return ir_concat(b, (IrValue[]){key, value}, 2, 0);
}

static IrValue unstack(IrBuilder *b, IrValue both, int index)
{
    return both == IR_NONE ? IR_NONE : onnx_pick(b, both, 0, index);
}

/* For keys and values that lie in one tensor. One whose size varies is extended as a whole, so
 * that a state grows in place. */
static void remember_both(IrBuilder *b, const OnnxNode *node, Attention *a, IrValue past)
{
    if (a->end == IR_NONE && sized_varies(b, past, 3)) {
        IrValue present = onnx_extend_cache(b, past, stack_keys_and_values(b, a->heads));
        a->heads.key = unstack(b, present, 0);
        a->heads.value = unstack(b, present, 1);
        onnx_set_output(node, 1, present);
        return;
    }
    a->heads.key = remember(b, a, unstack(b, past, 0), a->heads.key);
    a->heads.value = remember(b, a, unstack(b, past, 1), a->heads.value);
    if (onnx_wants_output(node, 1))
        node->outputs[1] = stack_keys_and_values(b, a->heads);
}

/* As GPT-NeoX does: pair i turns by the position over 10000^(i / pairs). */
static void rotate_by_position(IrBuilder *b, const OnnxNode *node, Attention *a)
{
    int64_t span = onnx_int(b, node, "rotary_embedding_dim", 0);
    int64_t pairs = (span ? span : ir_dim(b, a->heads.query, 3)) / 2;
    IrValue fraction = onnx_divide(b, ir_cast(b, ir_iota(b, pairs), DTYPE_F32), (double)pairs);
    IrValue period = ir_binary(b, IR_POW, ir_number(b, DTYPE_F32, 10000), fraction);
    IrValue position = ir_binary(b, IR_ADD, sized_iota(b, a->fresh), a->first);
    position = onnx_place_at(b, ir_cast(b, position, DTYPE_F32), 1, 3);
    IrValue angle = ir_binary(b, IR_DIV, position, period);
    IrValue cosines = ir_unary(b, IR_COS, angle), sines = ir_unary(b, IR_SIN, angle);
    a->heads.query = onnx_rotate(b, node, a->heads.query, cosines, sines, false);
    a->heads.key = onnx_rotate(b, node, a->heads.key, cosines, sines, false);
}

IrValue onnx_self_attention(IrBuilder *b, const OnnxNode *node, OnnxSelfAttention operands)
{
    int64_t third = ir_dim(b, operands.packed, 2) / 3;
    IrInts stated = onnx_ints(b, node, "qkv_hidden_sizes");
    IrInts sizes = stated.count ? stated : IR_INTS(third, third, third);
    if (!onnx_check_count(b, "qkv_hidden_sizes", sizes.count, 3))
        return IR_NONE;
    Attention a = {.mask = operands.mask, .bias = operands.bias};
    a.heads =
        onnx_unpack_heads(b, node, operands.packed, sizes.items, onnx_count(b, node, "num_heads"));
    bool has_past = operands.past != IR_NONE;
    if (has_past && (!sized_check_fixed(b, operands.past, 1) || ir_rank(b, operands.past) != 5 ||
                     ir_dim(b, operands.past, 0) != 2))
        return ir_fail(b, "the past must be [2, batch, heads, length, size]");
    bool is_shared = onnx_flag(b, node, "past_present_share_buffer", false);
    if (has_past && is_shared && operands.past_length == IR_NONE)
        return ir_fail(b, "past_present_share_buffer needs the input past_sequence_length");
    find_positions(b, &a, operands.past, is_shared ? operands.past_length : IR_NONE);
    if (onnx_flag(b, node, "do_rotary", false))
        rotate_by_position(b, node, &a);
    remember_both(b, node, &a, operands.past);
    return onnx_attend(b, a.heads, ir_softmax(b, masked_scores(b, node, &a), 1u << ONNX_KEY_AXIS));
}

static IrValue lower_attention(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    if (!onnx_check_rank(b, node, 0, 3, 3) || !onnx_check_rank(b, node, 1, 2, 2))
        return IR_NONE;
    IrValue sum = onnx_add_optional(b, ir_matmul(b, x, node->inputs[1]), onnx_input(node, 2));
    OnnxSelfAttention operands = {.packed = ir_cast(b, sum, ir_dtype(b, x)),
                                  .mask = onnx_input(node, 3),
                                  .past = onnx_input(node, 4),
                                  .bias = onnx_input(node, 5),
                                  .past_length = onnx_input(node, 6)};
    return onnx_self_attention(b, node, operands);
}

/* Operand `index` of MultiHeadAttention as [batch, heads, length, size]. One that is omitted is
 * packed into an earlier one, as [batch, length, heads, parts, size]. */
static IrValue read_operand(IrBuilder *b, const OnnxNode *node, int index)
{
    int holder = index;
    while (onnx_input(node, holder) == IR_NONE)
        holder--;
    IrValue x = node->inputs[holder];
    if (ir_rank(b, x) == 5 && sized_check_fixed(b, x, 1u << 3) && ir_dim(b, x, 3) == 3 - holder)
        return ir_move_axis(b, onnx_pick(b, x, 3, index - holder), 2, 1);
    if (holder != index)
        return onnx_required_input(b, node, index);
    if (index > 0 && ir_rank(b, x) == 4)
        return x;
    return onnx_split_heads(b, node, x, onnx_count(b, node, "num_heads"));
}

/* Keys and values that come with their heads apart are a cache, and have had their bias. */
static OnnxHeads read_biased_operands(IrBuilder *b, const OnnxNode *node)
{
    IrValue parts[3], bias = onnx_input(node, 3);
    int64_t sizes[3];
    for (int i = 0; i < 3; i++) {
        parts[i] = read_operand(b, node, i);
        sizes[i] = ir_dim(b, parts[i], 1) * ir_dim(b, parts[i], 3);
    }
    for (int i = 0; i < 3 && bias != IR_NONE; i++) {
        if (ir_rank(b, onnx_input(node, i)) == 4)
            continue;
        Shape shape = SHAPE(ir_dim(b, parts[i], 1), 1, ir_dim(b, parts[i], 3));
        IrValue own = ir_reshape(b, onnx_packed_part(b, bias, sizes, i), shape);
        parts[i] = ir_binary(b, IR_ADD, parts[i], own);
    }
    return (OnnxHeads){parts[0], parts[1], parts[2]};
}

static IrValue lower_multi_head_attention(IrBuilder *b, const OnnxNode *node)
{
    if (onnx_input(node, 9) != IR_NONE)
        return onnx_unsupported(b, "cache_indirection, which beam search uses, is not supported");
    Attention a = {read_biased_operands(b, node), onnx_input(node, 4), onnx_input(node, 5)};
    find_positions(b, &a, onnx_input(node, 6), onnx_input(node, 8));
    a.heads.key = remember(b, &a, onnx_input(node, 6), a.heads.key);
    a.heads.value = remember(b, &a, onnx_input(node, 7), a.heads.value);
    IrValue scores = masked_scores(b, node, &a);
    onnx_set_output(node, 1, a.heads.key);
    onnx_set_output(node, 2, a.heads.value);
    if (onnx_wants_output(node, 3))
        node->outputs[3] = ir_cast(b, scores, ir_dtype(b, a.heads.query));
    return onnx_attend(b, a.heads, ir_softmax(b, scores, 1u << ONNX_KEY_AXIS));
}

static IrValue lower_rotary_embedding(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    int64_t span = 2 * ir_dim(b, node->inputs[2], 1), heads = onnx_int(b, node, "num_heads", 0);
    int64_t stated = onnx_int(b, node, "rotary_embedding_dim", 0);
    if (!onnx_check_rank(b, node, 0, 3, 4) || span == 0 || (stated && stated != span))
        return ir_fail(b, "the cosines are empty or contradict rotary_embedding_dim");
    bool is_joined = ir_rank(b, x) == 3;
    if (is_joined)
        x = onnx_split_heads(b, node, x, heads ? heads : ir_dim(b, x, 2) / span);
    IrValue positions = onnx_token_positions(b, node->inputs[1], sized_size(b, x, 2));
    x = onnx_rotate_at(b, node, x, 2, positions, onnx_flag(b, node, "interleaved", false));
    return is_joined ? onnx_join_heads(b, x) : x;
}

#define MASK_ATTRIBUTES "mask_filter_value num_heads! scale unidirectional"

static const OnnxOperator operators[] = {
    {"com.microsoft.Attention", lower_attention, 2, 7,
     MASK_ATTRIBUTES " do_rotary past_present_share_buffer qkv_hidden_sizes rotary_embedding_dim",
     .extra_outputs = 1},
    {"com.microsoft.GroupQueryAttention", onnx_lower_group_attention, 1, 17,
     "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads! "
     "local_window_size num_heads! q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
     "scale sliding_window_cache smooth_softmax softcap v_quant_type",
     .extra_outputs = 3,
     .note = "The cache grows to `total_sequence_length`. If that is not constant, the model's "
             "[declared sizes](models.md#caches) decide. "
             "Quantized and sliding caches are refused."},
    {"com.microsoft.MultiHeadAttention", lower_multi_head_attention, 1, 10, MASK_ATTRIBUTES,
     .extra_outputs = 3, .note = "`cache_indirection` is refused."},
    {"com.microsoft.RotaryEmbedding", lower_rotary_embedding, 4, 4,
     "interleaved is_packed_batching num_heads rotary_embedding_dim scale",
     .note = "As in ONNX Runtime, `scale` has no effect."},
};
const OnnxOperatorGroup onnx_runtime_attentions = {"ONNX Runtime's attention", operators,
                                                   COUNT_OF(operators)};
