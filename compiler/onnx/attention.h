/* The steps of attention, which each of its operators puts together in its own way.
 *
 * Queries, keys and values are [batch, heads, length, size]. Keys and values may have fewer heads
 * than queries, each of which then serves a run of them. Scores are [batch, heads, queries, keys],
 * in the accumulator's type. Positions are i64, and broadcast against scores. A batch and a length
 * may vary from run to run (sized.h), so their ir_dim is no number to compute with. */
#ifndef KILN_COMPILER_ONNX_ATTENTION_H
#define KILN_COMPILER_ONNX_ATTENTION_H

#include "compiler/onnx/operators.h"
#include "compiler/onnx/sized.h"

enum { ONNX_HEAD_AXIS = 1, ONNX_QUERY_AXIS, ONNX_KEY_AXIS };

typedef struct {
    IrValue query, key, value;
} OnnxHeads;

/* From [batch, length, heads * size], and back. */
IrValue onnx_split_heads(IrBuilder *b, const OnnxNode *node, IrValue x, int64_t heads);
IrValue onnx_join_heads(IrBuilder *b, IrValue x);
/* Part `index` of [..., Q + K + V], whose three parts have the given sizes. */
IrValue onnx_packed_part(IrBuilder *b, IrValue packed, const int64_t *sizes, int index);
/* All three. The query has as many heads as the attribute `num_heads` says. */
OnnxHeads onnx_unpack_heads(IrBuilder *b, const OnnxNode *node, IrValue packed,
                            const int64_t *sizes, int64_t key_heads);

/* `past`, unless it is omitted, and then `fresh`. */
IrValue onnx_extend_cache(IrBuilder *b, IrValue past, IrValue fresh);
/* The rows of a cache, which may be omitted. */
Size onnx_cache_rows(IrBuilder *b, IrValue cache);
/* A cache with the first `start` rows of `past`, then those of `fresh`, then `rest`. */
IrValue onnx_write_cache(IrBuilder *b, IrValue past, IrValue fresh, IrValue start, IrValue rest);

/* The attribute `scale`, or else 1 / sqrt(size). */
double onnx_attention_scale(IrBuilder *b, const OnnxNode *node, int64_t size);
/* Scaled by that. Checks that the three suit each other. */
IrValue onnx_attention_scores(IrBuilder *b, const OnnxNode *node, OnnxHeads heads);
/* Applies the attribute `softcap`. */
IrValue onnx_cap_scores(IrBuilder *b, const OnnxNode *node, IrValue scores);
/* An operand with a number for each batch, as a position. */
IrValue onnx_batch_positions(IrBuilder *b, IrValue x);
/* Where a key comes before the position `end`. */
IrValue onnx_keys_before(IrBuilder *b, IrValue scores, IrValue end);
/* Where a key comes no later than its query, given the position of the first query. */
IrValue onnx_causal_keys(IrBuilder *b, IrValue scores, IrValue first);
/* The sums of values by their weights, in the accumulator's type. */
IrValue onnx_mix_values(IrBuilder *b, IrValue weights, IrValue value);
/* The same with the heads joined, in the type of the query. */
IrValue onnx_attend(IrBuilder *b, OnnxHeads heads, IrValue weights);

/* Rotates pairs of each head's first elements: neighbours if `is_interleaved`, otherwise those
 * that are half of the span apart. The tables are [batch or 1, length, pairs]. */
IrValue onnx_rotate(IrBuilder *b, const OnnxNode *node, IrValue x, IrValue cosines, IrValue sines,
                    bool is_interleaved);
/* The same with rows of the node's inputs `index` and `index` + 1 at [batch or 1, length]. */
IrValue onnx_rotate_at(IrBuilder *b, const OnnxNode *node, IrValue x, int index, IrValue positions,
                       bool is_interleaved);
/* Takes a single number for the position of the first of `length` tokens. Others stay. */
IrValue onnx_token_positions(IrBuilder *b, IrValue positions, Size length);

/* ONNX Runtime's Attention from its projection on: `packed` is [batch, length, Q + K + V]. Reads
 * the node's attributes and fills in its second output. All but `packed` may be omitted. */
typedef struct {
    IrValue packed, mask, past, bias, past_length;
} OnnxSelfAttention;

IrValue onnx_self_attention(IrBuilder *b, const OnnxNode *node, OnnxSelfAttention operands);

OnnxLowering onnx_lower_group_attention;
/* Whether `output` of a node is a cache whose size only the model's declaration can tell. */
bool onnx_sizes_a_cache(const OnnxOperator *op, const Onnx__Node *node, const char *output);

#endif
