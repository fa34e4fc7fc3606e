/* ONNX Runtime's GroupQueryAttention. How much of the cache each batch uses is an operand, so the
 * fresh keys are written and the rest masked by comparing positions. Only the state of a single
 * sequence is appended to instead. */
#include <float.h>
#include <inttypes.h>

#include "compiler/onnx/attention.h"
#include "compiler/onnx/compose.h"
#include "compiler/onnx/scope.h"

enum {
    GROUP_PAST_KEY = 3,
    GROUP_PAST_VALUE,
    GROUP_LAST_KEYS,
    GROUP_TOTAL_LENGTH,
    GROUP_COSINES,
    GROUP_SINES,
    GROUP_POSITIONS,
    GROUP_BIAS,
    GROUP_SINKS,
    GROUP_KEY_SCALE,
    GROUP_VALUE_SCALE,
    GROUP_QUERY_NORM,
    GROUP_KEY_NORM,
    GROUP_QUERY_COUNTS
};

typedef struct {
    Size capacity;
    bool is_appended;
    IrValue end; /* of each batch's keys, with the fresh ones */
} Cache;

static bool check_plain_cache(IrBuilder *b, const OnnxNode *node)
{
    static const char *const kinds[] = {"NONE", "PER_TENSOR", "PER_CHANNEL", NULL};
    if (onnx_choice(b, node, "k_quant_type", kinds) || onnx_choice(b, node, "v_quant_type", kinds))
        onnx_unsupported(b, "a quantized cache is not supported");
    if (onnx_flag(b, node, "sliding_window_cache", false))
        onnx_unsupported(b, "sliding_window_cache is not supported");
    return !onnx_failed(b);
}

static OnnxHeads read_grouped_heads(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    int64_t count = onnx_count(b, node, "num_heads"), groups = onnx_count(b, node, "kv_num_heads");
    if (onnx_input(node, 1) == IR_NONE) {
        int64_t size = ir_dim(b, x, 2) / (count + 2 * groups);
        return onnx_unpack_heads(b, node, x,
                                 (int64_t[]){count * size, groups * size, groups * size}, groups);
    }
    OnnxHeads heads = {onnx_split_heads(b, node, x, count)};
    heads.key = onnx_split_heads(b, node, node->inputs[1], groups);
    heads.value = onnx_split_heads(b, node, onnx_required_input(b, node, 2), groups);
    return heads;
}

bool onnx_sizes_a_cache(const OnnxOperator *op, const Onnx__Node *node, const char *output)
{
    return op && op->lower == onnx_lower_group_attention && node->n_output > 1 &&
           strcmp(node->output[1], output) == 0;
}

/* The rows of the present keys: those of the `past` and the `fresh` ones, unless the keys are an
 * output of the model and it says otherwise. A number other than that of the past may be stale, but
 * a symbol is as the user binds it. */
static Size declared_rows(IrBuilder *b, const OnnxNode *node, Size past, Size fresh)
{
    const OnnxInput *present =
        onnx_wants_output(node, 1) && !node->scope->owner
            ? onnx_find_input(&node->scope->importer->inputs, node->proto->output[1])
            : NULL;
    Size grown = size_apply(b, IR_ADD, past, fresh);
    if (!present || !present->is_cache || present->port.shape.rank != 4 ||
        present->port.shape.dims[2] < size_range(b, fresh).most)
        return grown;
    int64_t declared = present->port.shape.dims[2], rows = size_range(b, past).most;
    if (present->port.varying_axes >> 2 & 1)
        return declared == rows ? past : grown;
    bool is_bound = present->port.symbols[2] || present->has_bound_shape;
    return size_equal(past, size_number(declared)) || (is_bound && declared >= rows)
               ? size_number(declared)
               : grown;
}

/* False if data decides it. */
static bool find_total(IrBuilder *b, const OnnxNode *node, Size *total)
{
    IrValue given = onnx_required_input(b, node, GROUP_TOTAL_LENGTH);
    const Size *noted = sized_note(b, given)->elements;
    if (onnx_failed(b) || !(noted || ir_is_constant(b, given)))
        return false;
    if (noted) {
        *total = *noted;
        return onnx_scalar_input(b, node, GROUP_TOTAL_LENGTH) != IR_NONE;
    }
    int64_t number = scalar_to_int(onnx_constant_scalar(b, node, GROUP_TOTAL_LENGTH));
    if (number < 0 || number > INT32_MAX)
        ir_fail(b, "total_sequence_length is %" PRId64 ", but must be from 0 to %d", number,
                INT32_MAX);
    *total = size_number(number);
    return !onnx_failed(b);
}

static bool is_state(const OnnxNode *node, int index)
{
    const OnnxInput *input =
        onnx_input(node, index) == IR_NONE || node->scope->owner
            ? NULL
            : onnx_find_input(&node->scope->importer->inputs, node->proto->input[index]);
    return input && input->next;
}

/* The position of the first row of `x`. Rows that would lie beyond the end are padding. */
static IrValue first_position(IrBuilder *b, const OnnxNode *node, const Cache *cache, IrValue x)
{
    IrValue counts = onnx_input(node, GROUP_QUERY_COUNTS);
    Size length = sized_size(b, x, 2);
    onnx_check_shape(b, node, GROUP_QUERY_COUNTS, SHAPE(ir_dim(b, x, 0)));
    counts = counts == IR_NONE
                 ? size_value(b, length)
                 : onnx_batch_positions(
                       b, onnx_checked_below(b, counts, size_with(b, IR_ADD, length, 1)));
    return ir_binary_number(b, IR_MAX, ir_binary(b, IR_SUB, cache->end, counts), 0);
}

/* The cache grows to the total length, if that is known. Appending is right only where the fresh
 * keys start at the end of the past, so a run in which they do not is an error. */
static Cache read_cache(IrBuilder *b, const OnnxNode *node, IrValue key)
{
    IrValue last = onnx_required_input(b, node, GROUP_LAST_KEYS);
    Size rows = onnx_cache_rows(b, onnx_input(node, GROUP_PAST_KEY)), total;
    Size fresh = onnx_cache_rows(b, key), grown = size_apply(b, IR_ADD, rows, fresh);
    Cache cache = {find_total(b, node, &total) ? size_apply(b, IR_MAX, rows, total)
                                               : declared_rows(b, node, rows, fresh)};
    if (onnx_elements(b, last, ~0u) != ir_dim(b, key, 0))
        ir_fail(b, "seqlens_k must have one length for each batch");
    last = onnx_checked_below(b, last, size_apply(b, IR_MIN, cache.capacity, grown));
    cache.end = ir_binary_number(b, IR_ADD, onnx_batch_positions(b, last), 1);
    cache.is_appended = is_state(node, GROUP_PAST_KEY) && ir_dim(b, key, 0) == 1 &&
                        size_equal(cache.capacity, grown) &&
                        onnx_input(node, GROUP_QUERY_COUNTS) == IR_NONE;
    if (cache.is_appended) {
        IrValue first = first_position(b, node, &cache, key);
        IrValue gap = onnx_checked_index(b, ir_binary(b, IR_SUB, first, size_value(b, rows)), 1);
        cache.end = ir_binary(b, IR_ADD, cache.end, gap);
    }
    return cache;
}

static IrValue normalise_heads(IrBuilder *b, const OnnxNode *node, IrValue x, int index,
                               const char *own_epsilon)
{
    if (onnx_input(node, index) == IR_NONE)
        return x;
    double epsilon = onnx_real(b, node, own_epsilon, onnx_real(b, node, "qk_norm_epsilon", 1e-6));
    IrValue y = ir_norm(b, ir_widen(b, x), 1u << 3, epsilon, false);
    return ir_cast(b, onnx_apply(b, IR_MUL, y, ir_widen(b, node->inputs[index])), ir_dtype(b, x));
}

/* Of the positions given for a first prompt, only the very first counts. */
static IrValue given_positions(IrBuilder *b, const OnnxNode *node, IrValue x)
{
    IrValue given = node->inputs[GROUP_POSITIONS], first = given;
    IrValue total = ir_cast(b, onnx_scalar_input(b, node, GROUP_TOTAL_LENGTH), DTYPE_I64);
    Size length = sized_size(b, x, 2);
    if (ir_elements(b, given) == 1 || !sized_may_agree(b, given, x, 1, 2) ||
        onnx_input(node, GROUP_QUERY_COUNTS) != IR_NONE)
        return onnx_token_positions(b, given, length);
    while (ir_rank(b, first))
        first = onnx_pick(b, first, 0, 0);
    IrValue counted = onnx_token_positions(b, first, length);
    return ir_select(b, ir_binary(b, IR_EQ, total, size_value(b, length)), counted, given);
}

static IrValue rotate_heads(IrBuilder *b, const OnnxNode *node, const Cache *cache, IrValue x)
{
    if (!onnx_flag(b, node, "do_rotary", false) || onnx_elements(b, x, ~0u) == 0)
        return x;
    IrValue first = onnx_drop_axes(b, first_position(b, node, cache, x), onnx_axis_range(2, 4));
    IrValue positions = onnx_input(node, GROUP_POSITIONS) == IR_NONE
                            ? ir_binary(b, IR_ADD, first, sized_iota(b, sized_size(b, x, 2)))
                            : given_positions(b, node, x);
    bool is_interleaved = onnx_flag(b, node, "rotary_interleaved", false);
    return onnx_rotate_at(b, node, x, GROUP_COSINES, positions, is_interleaved);
}

/* The rows that are not in use become zeros, whatever the buffer held. */
static IrValue update_cache(IrBuilder *b, const OnnxNode *node, const Cache *cache, int index,
                            IrValue fresh)
{
    IrValue past = onnx_input(node, index), zero = ir_number(b, ir_dtype(b, fresh), 0);
    if (past == IR_NONE)
        return sized_fit(b, fresh, 2, cache->capacity, 0);
    Shape shape = ir_shape(b, fresh);
    shape.dims[2] = ir_dim(b, onnx_input(node, GROUP_PAST_KEY), 2);
    onnx_check_shape(b, node, index, shape);
    if (cache->is_appended)
        return onnx_extend_cache(b, past, fresh);
    IrValue start = first_position(b, node, cache, fresh);
    return onnx_write_cache(b, sized_fit(b, past, 2, cache->capacity, 0), fresh, start, zero);
}

static IrValue visible_keys(IrBuilder *b, const OnnxNode *node, const Cache *cache, IrValue scores)
{
    IrValue is_seen = onnx_keys_before(b, scores, cache->end);
    if (!onnx_flag(b, node, "causal", true))
        return is_seen;
    IrValue first = first_position(b, node, cache, scores);
    is_seen = ir_binary(b, IR_AND, is_seen, onnx_causal_keys(b, scores, first));
    int64_t window = onnx_int(b, node, "local_window_size", -1);
    if (window < 0 || window >= size_range(b, cache->capacity).most)
        return is_seen;
    IrValue is_old =
        onnx_causal_keys(b, scores, ir_binary_number(b, IR_SUB, first, (double)window));
    return ir_binary(b, IR_AND, is_seen, ir_unary(b, IR_NOT, is_old));
}

/* A sink is one more score for each head, without a value. That of the smooth softmax is 0. */
static IrValue softmax_with_sinks(IrBuilder *b, const OnnxNode *node, IrValue scores)
{
    IrValue sinks = onnx_input(node, GROUP_SINKS);
    if (sinks == IR_NONE && onnx_int(b, node, "smooth_softmax", -1) != 1)
        return ir_softmax(b, scores, 1u << ONNX_KEY_AXIS);
    onnx_check_shape(b, node, GROUP_SINKS, SHAPE(ir_dim(b, scores, ONNX_HEAD_AXIS)));
    sinks = sinks == IR_NONE ? ir_number(b, ir_dtype(b, scores), 0)
                             : onnx_place_at(b, ir_widen(b, sinks), ONNX_HEAD_AXIS, 4);
    IrValue peak = ir_binary(b, IR_MAX, ir_reduce(b, IR_MAX, scores, 1u << ONNX_KEY_AXIS), sinks);
    IrValue powers = ir_unary(b, IR_EXP, ir_binary(b, IR_SUB, scores, peak));
    IrValue sunk = ir_unary(b, IR_EXP, ir_binary(b, IR_SUB, sinks, peak));
    IrValue total = ir_binary(b, IR_ADD, ir_reduce(b, IR_ADD, powers, 1u << ONNX_KEY_AXIS), sunk);
    return ir_binary(b, IR_DIV, powers, total);
}

/* The scores before the masks, or the weights, for as many keys as the total length says. */
static void show_scores(IrBuilder *b, const OnnxNode *node, IrValue scores, IrValue weights)
{
    int64_t stage = onnx_int(b, node, "qk_output", 0);
    if (stage != 1 && stage != 2)
        ir_fail(b, "it has a fourth output, so qk_output must be 1 or 2");
    IrValue shown = ir_cast(b, stage == 1 ? scores : weights, ir_dtype(b, node->inputs[0]));
    Size total;
    node->outputs[3] =
        find_total(b, node, &total) ? sized_fit(b, shown, ONNX_KEY_AXIS, total, 0) : shown;
}

IrValue onnx_lower_group_attention(IrBuilder *b, const OnnxNode *node)
{
    OnnxHeads heads = read_grouped_heads(b, node);
    Cache cache = read_cache(b, node, heads.key);
    if (!check_plain_cache(b, node))
        return IR_NONE;
    heads.query = normalise_heads(b, node, heads.query, GROUP_QUERY_NORM, "q_norm_epsilon");
    heads.query = rotate_heads(b, node, &cache, heads.query);
    heads.key = normalise_heads(b, node, heads.key, GROUP_KEY_NORM, "k_norm_epsilon");
    heads.key =
        update_cache(b, node, &cache, GROUP_PAST_KEY, rotate_heads(b, node, &cache, heads.key));
    heads.value = update_cache(b, node, &cache, GROUP_PAST_VALUE, heads.value);
    IrValue scores = onnx_cap_scores(b, node, onnx_attention_scores(b, node, heads));
    IrValue bias = onnx_input(node, GROUP_BIAS);
    if (bias != IR_NONE && onnx_check_rank(b, node, GROUP_BIAS, 4, 4))
        scores = onnx_add_optional(b, scores, sized_fit(b, bias, 3, cache.capacity, 0));
    IrValue is_seen = visible_keys(b, node, &cache, scores);
    IrValue weights = softmax_with_sinks(b, node, onnx_keep_where(b, is_seen, scores, -FLT_MAX));
    onnx_set_output(node, 1, heads.key);
    onnx_set_output(node, 2, heads.value);
    if (onnx_wants_output(node, 3))
        show_scores(b, node, onnx_keep_where(b, is_seen, scores, 0), weights);
    return onnx_attend(b, heads, weights);
}
