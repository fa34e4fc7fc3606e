/* ONNX Runtime's operators on weights that are quantized in blocks, and packed several to a byte.
 * Unpacking is shifts and masks, so the bytes can reach the device as they are. */
#include <inttypes.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"
#include "compiler/onnx/quantize.h"

static int read_bits(IrBuilder *b, const OnnxNode *node)
{
    int64_t bits = onnx_int(b, node, "bits", 4);
    if (bits == 2 || bits == 4 || bits == 8)
        return (int)bits;
    ir_fail(b, "the attribute bits is %" PRId64 ", but must be 2, 4 or 8", bits);
    return 8;
}

/* Each byte along `axis` becomes its fields of `bits`, from the lowest or from the highest. */
static IrValue unpack(IrBuilder *b, IrValue bytes, int axis, int bits, bool lowest_first)
{
    if (ir_dtype(b, bytes) != DTYPE_U8)
        return ir_fail(b, "packed values are %s, but must be u8", dtype_name(ir_dtype(b, bytes)));
    if (bits == 8)
        return bytes;
    uint8_t shifts[4];
    int count = 8 / bits;
    for (int i = 0; i < count; i++)
        shifts[lowest_first ? i : count - 1 - i] = (uint8_t)(i * bits);
    bytes = onnx_replace_axes(b, bytes, axis + 1, 0, SHAPE(1));
    IrValue amounts = ir_constant(b, DTYPE_U8, SHAPE(count), shifts);
    amounts = onnx_place_at(b, amounts, axis + 1, ir_rank(b, bytes));
    IrValue fields = ir_binary(b, IR_SHR, bytes, amounts);
    return onnx_merge_axes(b, ir_binary_number(b, IR_AND, fields, (double)low_bits(bits)), axis, 2);
}

static IrValue middle_value(IrBuilder *b, int bits)
{
    return ir_number(b, DTYPE_U8, 1 << (bits - 1));
}

/* An operand as `rows` of `width`. Writers differ in the shapes that they give it. */
static IrValue read_rows(IrBuilder *b, const OnnxNode *node, int index, int64_t rows, int64_t width)
{
    IrValue x = node->inputs[index];
    int64_t count = onnx_elements(b, x, ~0u);
    if (count % rows || count / rows != width)
        return ir_fail(b,
                       "its input %s has the shape %s, but the attributes need %" PRId64
                       " x %" PRId64 " elements",
                       onnx_quote(node->model, node->proto->input[index]),
                       onnx_shape_text(node->model, ir_shape(b, x)), rows, width);
    return ir_reshape(b, x, SHAPE(rows, width));
}

static IrValue read_columns(IrBuilder *b, const OnnxNode *node, int index, int64_t height)
{
    return ir_move_axis(b, read_rows(b, node, index, onnx_count(b, node, "N"), height), 0, 1);
}

/* [blocks, N], or one value. */
static IrValue nbits_zero_points(IrBuilder *b, const OnnxNode *node, int bits, int64_t blocks)
{
    IrValue given = onnx_input(node, 3);
    if (given == IR_NONE)
        return middle_value(b, bits);
    if (dtype_is_float(ir_dtype(b, given)))
        return read_columns(b, node, 3, blocks);
    IrValue packed = read_columns(b, node, 3, ceil_div(blocks * bits, 8));
    return ir_slice_axis(b, unpack(b, packed, 0, bits, true), 0, 0, blocks, 1);
}

/* Picks along `axis` with a vector of indices, unless one value serves for all of them. */
static IrValue pick(IrBuilder *b, IrValue x, IrValue indices, int axis)
{
    return ir_rank(b, x) == 0 ? x : onnx_take(b, x, indices, axis);
}

/* [K, N], in f32. */
static IrValue nbits_weights(IrBuilder *b, const OnnxNode *node)
{
    int bits = read_bits(b, node);
    int64_t depth = onnx_count(b, node, "K"), size = onnx_count(b, node, "block_size");
    int64_t count = ceil_div(depth, size);
    if (size * bits % 8)
        return ir_fail(b, "a block of %" PRId64 " values is not a whole number of bytes", size);
    if (onnx_elements(b, node->inputs[1], ~0u) == 0)
        return onnx_filled(b, DTYPE_F32, SHAPE(depth, onnx_count(b, node, "N")), 0);
    IrValue q = unpack(b, read_columns(b, node, 1, count * size * bits / 8), 0, bits, true);
    OnnxQuantization by = {read_columns(b, node, 2, count)};
    by.zero = nbits_zero_points(b, node, bits, count);
    if (onnx_input(node, 4) == IR_NONE)
        return ir_slice_axis(b, onnx_dequantize_blocks(b, node, q, (OnnxBlocks){0, size}, by), 0, 0,
                             depth, 1);
    /* g_idx names each row's block. */
    onnx_check_rank(b, node, 4, 1, 1);
    IrValue groups = ir_slice_axis(b, node->inputs[4], 0, 0, depth, 1);
    by.scale = pick(b, by.scale, groups, 0);
    by.zero = pick(b, by.zero, groups, 0);
    return onnx_dequantize(b, ir_slice_axis(b, q, 0, 0, depth, 1), by);
}

static IrValue multiply_by(IrBuilder *b, const OnnxNode *node, IrValue weights, IrValue bias)
{
    IrValue x = node->inputs[0];
    IrValue sum = onnx_matmul(b, x, ir_cast(b, weights, ir_dtype(b, x)));
    return ir_cast(b, onnx_add_optional(b, sum, bias), ir_dtype(b, x));
}

static IrValue lower_matmul_nbits(IrBuilder *b, const OnnxNode *node)
{
    if (onnx_int(b, node, "weight_prepacked", 0))
        return onnx_unsupported(b, "its weights are prepacked for a GPU; export them without that");
    return multiply_by(b, node, nbits_weights(b, node), onnx_input(node, 5));
}

/* What the codes of bitsandbytes stand for: a float with a sign, two bits of exponent and one of
 * fraction, and the quantiles of a normal distribution (Dettmers et al., "QLoRA", appendix E). */
// clang-format off
static const float codebooks[2][16] = {
    { 0.0f,  0.0625f / 12,  8.0f / 12,  1,  4.0f / 12,  0.5f,  2.0f / 12,  0.25f,
     -0.0f, -0.0625f / 12, -8.0f / 12, -1, -4.0f / 12, -0.5f, -2.0f / 12, -0.25f},
    {-1, -0.6961928f, -0.52507305f, -0.39491749f, -0.28444138f, -0.18477343f, -0.091050036f, 0,
     0.0795803f, 0.1609302f, 0.2461123f, 0.33791524f, 0.44070983f, 0.562617f, 0.72295684f, 1},
};
// clang-format on

/* The blocks run through the flattened [N, K]. */
static IrValue lower_matmul_bnb4(IrBuilder *b, const OnnxNode *node)
{
    int64_t rows = onnx_count(b, node, "N"), depth = onnx_count(b, node, "K");
    OnnxBlocks blocks = {0, onnx_count(b, node, "block_size")};
    IrValue codes = unpack(b, read_rows(b, node, 1, 1, ceil_div(rows * depth, 2)), 1, 4, false);
    codes = ir_slice_axis(b, onnx_merge_axes(b, codes, 0, 2), 0, 0, rows * depth, 1);
    const float *values = codebooks[onnx_flag(b, node, "quant_type", false)];
    IrValue codebook = ir_borrowed_constant(b, DTYPE_F32, SHAPE(COUNT_OF(codebooks[0])), values);
    IrValue weights = pick(b, codebook, ir_cast(b, codes, DTYPE_I32), 0);
    OnnxQuantization by = {onnx_merge_axes(b, node->inputs[2], 0, ir_rank(b, node->inputs[2])),
                           IR_NONE};
    weights =
        ir_reshape(b, onnx_dequantize_blocks(b, node, weights, blocks, by), SHAPE(rows, depth));
    if (onnx_flag(b, node, "transB", true))
        weights = ir_move_axis(b, weights, 0, 1);
    return multiply_by(b, node, weights, IR_NONE);
}

typedef struct {
    IrValue q; /* still packed */
    OnnxQuantization by;
    OnnxBlocks blocks;
    int bits; /* of a packed value; 0 unless the table is u8 */
} BlockTable;

static IrValue unpack_last_axis(IrBuilder *b, const BlockTable *table, IrValue x)
{
    return table->bits ? unpack(b, x, ir_rank(b, x) - 1, table->bits, true) : x;
}

static BlockTable read_table(IrBuilder *b, const OnnxNode *node)
{
    BlockTable table = {node->inputs[0], {node->inputs[2], onnx_input(node, 3)}};
    int rank = ir_rank(b, table.q);
    onnx_check_rank(b, node, 2, rank, rank);
    onnx_check_zero_point(b, node, 3, table.q);
    table.blocks.axis = onnx_resolve_axis(b, onnx_int(b, node, "quantize_axis", 1), rank);
    table.blocks.size = !onnx_has(node, "block_size")        ? 128
                        : onnx_int(b, node, "block_size", 0) ? onnx_count(b, node, "block_size")
                                                             : MAX_ELEMENTS;
    table.bits = ir_dtype(b, table.q) == DTYPE_U8 ? read_bits(b, node) : 0;
    if (table.by.zero == IR_NONE) {
        table.by.zero = table.bits ? middle_value(b, table.bits) : IR_NONE;
    } else if (onnx_check_rank(b, node, 3, rank, rank)) {
        IrValue zero = unpack_last_axis(b, &table, table.by.zero);
        table.by.zero = ir_slice_axis(b, zero, rank - 1, 0, ir_dim(b, table.by.scale, rank - 1), 1);
    }
    return table;
}

static IrValue pick_parameter(IrBuilder *b, IrValue x, IrValue indices, int axis)
{
    return ir_dim(b, x, axis) == 1 ? x : pick(b, x, indices, axis);
}

/* Only the rows that are gathered are dequantized. */
static IrValue lower_gather_blocks(IrBuilder *b, const OnnxNode *node)
{
    BlockTable table = read_table(b, node);
    int rank = ir_rank(b, table.q),
        axis = onnx_resolve_axis(b, onnx_int(b, node, "gather_axis", 0), rank);
    if (table.bits && table.bits < 8 && axis == rank - 1)
        return ir_fail(b, "it cannot gather along the axis that is packed");
    Shape shape = ir_shape(b, node->inputs[1]);
    IrValue indices = onnx_merge_axes(b, node->inputs[1], 0, shape.rank);
    IrValue y = unpack_last_axis(b, &table, pick(b, table.q, indices, axis));
    bool is_across = axis == table.blocks.axis;
    if (is_across)
        indices = onnx_divide(b, onnx_wrap_negative(b, indices, ir_dim(b, table.q, axis)),
                              (double)table.blocks.size);
    OnnxQuantization by = {pick_parameter(b, table.by.scale, indices, axis)};
    by.zero = pick_parameter(b, table.by.zero, indices, axis);
    y = is_across ? onnx_dequantize(b, y, by)
                  : onnx_dequantize_blocks(b, node, y, table.blocks, by);
    return onnx_replace_axes(b, ir_cast(b, y, ir_dtype(b, node->inputs[2])), axis, 1, shape);
}

static const OnnxOperator operators[] = {
    {"com.microsoft.GatherBlockQuantized", lower_gather_blocks, 3, 4,
     "bits block_size gather_axis quantize_axis",
     .note = "An index out of range is an error, as in `Gather`."},
    {"com.microsoft.MatMulBnb4", lower_matmul_bnb4, 3, 3,
     "K! N! block_size! quant_type! training_mode transB"},
    {"com.microsoft.MatMulNBits", lower_matmul_nbits, 3, 6,
     "K! N! accuracy_level bits block_size! weight_prepacked",
     .note = "The first input keeps its type at every `accuracy_level`."},
};
const OnnxOperatorGroup onnx_packed_weights = {"Packed weights", operators, COUNT_OF(operators)};
