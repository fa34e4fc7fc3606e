/* Attention step by step: splitting into heads, scores, masks, and the weighted sum of values. */
#include "compiler/onnx/attention.h"

#include <inttypes.h>
#include <math.h>

#include "compiler/onnx/compose.h"

static const char *shape_text(const IrBuilder *b, const OnnxNode *node, IrValue x)
{
    return onnx_shape_text(node->model, ir_shape(b, x));
}

IrValue onnx_split_heads(IrBuilder *b, const OnnxNode *node, IrValue x, int64_t heads)
{
    int64_t hidden = ir_dim(b, x, 2);
    if (!sized_check_fixed(b, x, 1u << 2) || ir_rank(b, x) != 3 || heads < 1 || hidden % heads)
        return ir_fail(b, "the shape %s is not [batch, length, %" PRId64 " heads * size]",
                       shape_text(b, node, x), heads);
    return ir_move_axis(b, onnx_replace_axes(b, x, 2, 1, SHAPE(heads, hidden / heads)), 2, 1);
}

IrValue onnx_join_heads(IrBuilder *b, IrValue x)
{
    return onnx_merge_axes(b, ir_move_axis(b, x, 1, 2), 2, 2);
}

static int row_axis(const IrBuilder *b, IrValue cache)
{
    return (int)max_i64(ir_rank(b, cache) - 2, 2);
}

IrValue onnx_extend_cache(IrBuilder *b, IrValue past, IrValue fresh)
{
    return past == IR_NONE ? fresh : ir_concat(b, (IrValue[]){past, fresh}, 2, row_axis(b, past));
}

Size onnx_cache_rows(IrBuilder *b, IrValue cache)
{
    return cache == IR_NONE ? size_number(0) : sized_size(b, cache, row_axis(b, cache));
}

IrValue onnx_write_cache(IrBuilder *b, IrValue past, IrValue fresh, IrValue start, IrValue rest)
{
    IrValue row = ir_binary(b, IR_SUB, onnx_coordinate(b, past, 2), start);
    IrValue count = onnx_count_along(b, fresh, 1u << 2, DTYPE_I64);
    if (ir_dim(b, fresh, 2) > 0) {
        Size rows = sized_size(b, fresh, 2);
        size_require(b, rows, (SizeRange){1, MAX_ELEMENTS});
        if (ir_dim(b, fresh, 2) > 1) {
            IrValue last = size_value(b, size_with(b, IR_SUB, rows, 1));
            IrValue nearest = ir_binary(b, IR_MIN, ir_binary_number(b, IR_MAX, row, 0), last);
            fresh = ir_gather(b, fresh, nearest, 2);
        }
        rest = ir_select(b, ir_binary(b, IR_LT, row, count), fresh, rest);
    }
    return ir_select(b, ir_binary_number(b, IR_LT, row, 0), past, rest);
}

/* A product in which each head of `y` serves a run of the heads of `x`, without being copied. */
static IrValue multiply_heads(IrBuilder *b, IrValue x, IrValue y)
{
    int64_t groups = ir_dim(b, y, 1), run = ir_dim(b, x, 1) / groups;
    if (run == 1)
        return ir_matmul(b, x, y);
    x = onnx_replace_axes(b, x, 1, 1, SHAPE(groups, run));
    y = onnx_replace_axes(b, y, 1, 1, SHAPE(groups, 1));
    return onnx_merge_axes(b, ir_matmul(b, x, y), 1, 2);
}

static bool suit_each_other(IrBuilder *b, OnnxHeads heads)
{
    Shape query = ir_shape(b, heads.query), key = ir_shape(b, heads.key);
    uint32_t varying =
        sized_axes(b, heads.query) | sized_axes(b, heads.key) | sized_axes(b, heads.value);
    bool are_pairs = sized_refuse_axes(b, varying & (1u << ONNX_HEAD_AXIS | 1u << 3)) &&
                     key.rank == 4 && ir_rank(b, heads.value) == 4;
    for (int d = 0; d < 3; d++)
        are_pairs &= sized_may_agree(b, heads.key, heads.value, d, d);
    return are_pairs && query.rank == 4 && sized_may_agree(b, heads.query, heads.key, 0, 0) &&
           key.dims[1] > 0 && query.dims[1] % key.dims[1] == 0 && query.dims[3] == key.dims[3];
}

double onnx_attention_scale(IrBuilder *b, const OnnxNode *node, int64_t size)
{
    double scale = onnx_real(b, node, "scale", 0);
    return scale != 0 ? scale : 1 / sqrt((double)max_i64(size, 1));
}

IrValue onnx_attention_scores(IrBuilder *b, const OnnxNode *node, OnnxHeads heads)
{
    if (!suit_each_other(b, heads))
        return ir_fail(b,
                       "queries %s, keys %s and values %s do not suit each other as "
                       "[batch, heads, length, size]",
                       shape_text(b, node, heads.query), shape_text(b, node, heads.key),
                       shape_text(b, node, heads.value));
    IrValue products = multiply_heads(b, heads.query, ir_move_axis(b, heads.key, 3, 2));
    return onnx_scale(b, products, onnx_attention_scale(b, node, ir_dim(b, heads.query, 3)));
}

IrValue onnx_cap_scores(IrBuilder *b, const OnnxNode *node, IrValue scores)
{
    double cap = onnx_real(b, node, "softcap", 0);
    return cap > 0 ? onnx_scale(b, ir_unary(b, IR_TANH, onnx_divide(b, scores, cap)), cap) : scores;
}

IrValue onnx_batch_positions(IrBuilder *b, IrValue x)
{
    return ir_reshape(b, ir_cast(b, x, DTYPE_I64), SHAPE(onnx_elements(b, x, ~0u), 1, 1, 1));
}

IrValue onnx_keys_before(IrBuilder *b, IrValue scores, IrValue end)
{
    return ir_binary(b, IR_LT, onnx_coordinate(b, scores, ONNX_KEY_AXIS), end);
}

IrValue onnx_causal_keys(IrBuilder *b, IrValue scores, IrValue first)
{
    IrValue query = ir_binary(b, IR_ADD, onnx_coordinate(b, scores, ONNX_QUERY_AXIS), first);
    return ir_binary(b, IR_LE, onnx_coordinate(b, scores, ONNX_KEY_AXIS), query);
}

IrValue onnx_mix_values(IrBuilder *b, IrValue weights, IrValue value)
{
    if (onnx_failed(b))
        return IR_NONE;
    return multiply_heads(b, ir_cast(b, weights, ir_dtype(b, value)), value);
}

/* With an axis for the two of a pair, (x, y) becomes (x, y) cos + (y, x) (-sin, sin). That is one
 * elementwise kernel, where joining two halves would be two. */
static IrValue rotate_pairs(IrBuilder *b, IrValue x, IrValue cosines, IrValue sines,
                            bool is_interleaved)
{
    int64_t count = ir_dim(b, cosines, 2);
    int axis = is_interleaved ? 4 : 3;
    Shape table = SHAPE(ir_dim(b, cosines, 0), 1, ir_dim(b, cosines, 1), count, count);
    table.dims[axis] = 1;
    IrValue pairs = onnx_replace_axes(b, ir_widen(b, x), 3, 1,
                                      is_interleaved ? SHAPE(count, 2) : SHAPE(2, count));
    DType dtype = ir_dtype(b, pairs);
    IrValue signs = ir_cast(b, ir_constant(b, DTYPE_I8, SHAPE(2), (int8_t[]){-1, 1}), dtype);
    cosines = ir_reshape(b, ir_cast(b, cosines, dtype), table);
    sines = ir_reshape(b, ir_cast(b, sines, dtype), table);
    sines = ir_binary(b, IR_MUL, sines, onnx_place_at(b, signs, axis, 5));
    IrValue kept = ir_binary(b, IR_MUL, pairs, cosines);
    IrValue crossed = ir_binary(b, IR_MUL, onnx_reverse_axis(b, pairs, axis), sines);
    return onnx_merge_axes(b, ir_cast(b, ir_binary(b, IR_ADD, kept, crossed), ir_dtype(b, x)), 3,
                           2);
}

IrValue onnx_rotate(IrBuilder *b, const OnnxNode *node, IrValue x, IrValue cosines, IrValue sines,
                    bool is_interleaved)
{
    Shape table = ir_shape(b, cosines), other = ir_shape(b, sines);
    int64_t span = 2 * ir_dim(b, cosines, 2), size = ir_dim(b, x, 3);
    if (!sized_check_fixed(b, x, 1u << 3) || !sized_check_fixed(b, cosines, 1u << 2) ||
        table.rank != 3 || !shape_equal(&table, &other) || span > size ||
        (table.dims[0] != 1 && !sized_may_agree(b, cosines, x, 0, 0)) ||
        !sized_may_agree(b, cosines, x, 1, 2))
        return ir_fail(b, "cosines %s and sines %s do not suit heads of shape %s",
                       shape_text(b, node, cosines), shape_text(b, node, sines),
                       shape_text(b, node, x));
    IrValue y = rotate_pairs(b, ir_slice_axis(b, x, 3, 0, span, 1), cosines, sines, is_interleaved);
    if (span == size)
        return y;
    return ir_concat(b, (IrValue[]){y, ir_slice_axis(b, x, 3, span, size - span, 1)}, 2, 3);
}

IrValue onnx_rotate_at(IrBuilder *b, const OnnxNode *node, IrValue x, int index, IrValue positions,
                       bool is_interleaved)
{
    IrValue cosines = onnx_required_input(b, node, index);
    IrValue sines = onnx_required_input(b, node, index + 1);
    if (onnx_failed(b) || !onnx_check_rank(b, node, index, 2, 2) ||
        !onnx_check_shape(b, node, index + 1, ir_shape(b, cosines)))
        return IR_NONE;
    positions = onnx_forbid_negative(b, positions);
    cosines = onnx_take(b, cosines, positions, 0);
    return onnx_rotate(b, node, x, cosines, onnx_take(b, sines, positions, 0), is_interleaved);
}

IrValue onnx_attend(IrBuilder *b, OnnxHeads heads, IrValue weights)
{
    IrValue y = onnx_mix_values(b, weights, heads.value);
    return onnx_join_heads(b, ir_cast(b, y, ir_dtype(b, heads.query)));
}

IrValue onnx_packed_part(IrBuilder *b, IrValue packed, const int64_t *sizes, int index)
{
    int last = ir_rank(b, packed) - 1;
    int64_t total = ir_dim(b, packed, last), start = 0;
    bool are_sizes = sized_check_fixed(b, packed, onnx_axis_range(last, last + 1));
    for (int i = 0; i < 3; i++)
        are_sizes &= sizes[i] >= 0 && sizes[i] <= total;
    if (!are_sizes || sizes[0] + sizes[1] + sizes[2] != total)
        return ir_fail(b, "%" PRId64 " elements do not divide into the query, key and value",
                       total);
    for (int i = 0; i < index; i++)
        start += sizes[i];
    return ir_slice_axis(b, packed, last, start, sizes[index], 1);
}

OnnxHeads onnx_unpack_heads(IrBuilder *b, const OnnxNode *node, IrValue packed,
                            const int64_t *sizes, int64_t key_heads)
{
    int64_t query_heads = onnx_count(b, node, "num_heads");
    IrValue parts[3];
    for (int i = 0; i < 3; i++)
        parts[i] = onnx_split_heads(b, node, onnx_packed_part(b, packed, sizes, i),
                                    i ? key_heads : query_heads);
    return (OnnxHeads){parts[0], parts[1], parts[2]};
}

IrValue onnx_token_positions(IrBuilder *b, IrValue positions, Size length)
{
    if (onnx_elements(b, positions, ~0u) != 1)
        return positions;
    IrValue first = ir_reshape(b, positions, SHAPE(1, 1));
    return ir_binary(b, IR_ADD, first, sized_iota(b, length));
}
