/* TfIdfVectorizer: every n-gram of the input is compared with every one of that length in the pool.
 */
#include <inttypes.h>

#include "compiler/onnx/compose.h"
#include "compiler/onnx/operators.h"

/* How often each row of `grams` occurs in each row of `x`, as f32. */
static IrValue count_grams(IrBuilder *b, IrValue x, IrValue grams, int64_t most_skipped)
{
    enum { STRIDE_AXIS = 1, START_AXIS, GRAM_AXIS, PLACE_AXIS, RANK };
    int64_t size = ir_dim(b, x, 1), length = ir_dim(b, grams, 1);
    if (length > size)
        return onnx_filled(b, DTYPE_F32, SHAPE(ir_dim(b, x, 0), ir_dim(b, grams, 0)), 0);
    int64_t strides = length == 1 ? 1 : min_i64(most_skipped, (size - 1) / (length - 1) - 1) + 1;
    IrValue stride = ir_binary_number(b, IR_ADD, ir_coordinate(b, strides, STRIDE_AXIS, RANK), 1);
    IrValue places = ir_binary(b, IR_MUL, stride, ir_coordinate(b, length, PLACE_AXIS, RANK));
    places = ir_binary(b, IR_ADD, places, ir_coordinate(b, size - length + 1, START_AXIS, RANK));
    IrValue inside = ir_binary_number(b, IR_MIN, places, (double)size - 1);
    IrValue tokens = ir_gather(b, onnx_place_at(b, x, 0, RANK), inside, 1);
    IrValue is_equal = ir_binary(b, IR_EQ, tokens, grams);
    is_equal = ir_binary(b, IR_AND, is_equal, ir_binary(b, IR_EQ, places, inside));
    IrValue is_found = ir_cast(b, ir_reduce(b, IR_MIN, is_equal, 1u << PLACE_AXIS), DTYPE_F32);
    uint32_t spans = onnx_axis_range(STRIDE_AXIS, GRAM_AXIS);
    return onnx_drop_axes(b, ir_reduce(b, IR_ADD, is_found, spans), spans | 1u << PLACE_AXIS);
}

/* The size of the output's last axis. */
static int64_t count_columns(IrBuilder *b, IrInts columns)
{
    int64_t count = 0;
    for (int i = 0; i < columns.count; i++) {
        if (columns.items[i] < 0 || columns.items[i] >= INT32_MAX)
            return ir_fail(b, "ngram_indexes holds %" PRId64, columns.items[i]), 0;
        count = max_i64(count, columns.items[i] + 1);
    }
    return count;
}

/* Applies the mode to the counts of the pool's n-grams from `first` on. */
static IrValue weigh(IrBuilder *b, const OnnxNode *node, IrValue counts, int64_t first)
{
    enum { TF, IDF, TFIDF };
    int mode = onnx_choice(b, node, "mode", (const char *[]){"TF", "IDF", "TFIDF", NULL});
    OnnxReals weights = onnx_reals(b, node, "weights");
    if (mode == IDF)
        counts = ir_binary_number(b, IR_MIN, counts, 1);
    if (mode == TF || !weights.count ||
        !onnx_check_count(b, "weights", weights.count, onnx_ints(b, node, "ngram_indexes").count))
        return counts;
    IrValue own = ir_constant(b, DTYPE_F64, SHAPE(ir_dim(b, counts, 1)), weights.items + first);
    return ir_binary(b, IR_MUL, counts, ir_cast(b, own, DTYPE_F32));
}

/* The pool has its 1-grams, then its 2-grams, and so on. */
static IrValue count_pool(IrBuilder *b, const OnnxNode *node, IrValue x)
{
    IrInts pool = onnx_ints(b, node, "pool_int64s"), starts = onnx_ints(b, node, "ngram_counts");
    IrInts columns = onnx_ints(b, node, "ngram_indexes");
    int64_t shortest = onnx_count(b, node, "min_gram_length"),
            longest = onnx_count(b, node, "max_gram_length");
    int64_t most_skipped = onnx_int(b, node, "max_skip_count", 0), seen = 0;
    if (shortest > longest || most_skipped < 0)
        return ir_fail(b, "min_gram_length exceeds max_gram_length, or max_skip_count is negative");
    IrValue y = onnx_filled(b, DTYPE_F32, SHAPE(ir_dim(b, x, 0), count_columns(b, columns)), 0);
    for (int length = 1; length <= starts.count && !onnx_failed(b); length++) {
        int64_t start = starts.items[length - 1],
                end = length < starts.count ? starts.items[length] : pool.count;
        if (start < 0 || end < start || end > pool.count || (end - start) % length ||
            (end - start) / length > columns.count - seen)
            return ir_fail(b, "ngram_counts and ngram_indexes do not suit the pool's %d-grams",
                           length);
        int64_t count = (end - start) / length;
        if (count && length >= shortest && length <= longest) {
            IrValue grams = ir_constant(b, DTYPE_I64, SHAPE(count, length), pool.items + start);
            IrValue places = ir_constant(b, DTYPE_I64, SHAPE(1, count), columns.items + seen);
            IrValue counts = weigh(b, node, count_grams(b, x, grams, most_skipped), seen);
            y = ir_scatter(b, IR_ADD, y, places, counts, 1);
        }
        seen += count;
    }
    return y;
}

static IrValue lower_tf_idf(IrBuilder *b, const OnnxNode *node)
{
    IrValue x = node->inputs[0];
    if (!onnx_has(node, "pool_int64s"))
        return onnx_unsupported(b, "it needs pool_int64s; strings are not supported");
    onnx_check_rank(b, node, 0, 1, 2);
    IrValue y = count_pool(b, node, ir_raise_rank(b, ir_cast(b, x, DTYPE_I64), 2));
    return onnx_drop_axes(b, y, ir_rank(b, x) == 1);
}

static const OnnxOperator operators[] = {
    {"TfIdfVectorizer", lower_tf_idf, 1, 1,
     "max_gram_length! max_skip_count! min_gram_length! mode! ngram_counts! ngram_indexes! "
     "pool_int64s pool_strings weights",
     .note = "Integers only."},
};
const OnnxOperatorGroup onnx_ngrams = {"N-grams", operators, COUNT_OF(operators)};
