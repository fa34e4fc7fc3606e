/* Helpers for rules that look for a formula of several ops. Matching emits nothing. */
#ifndef KILN_PASSES_MATCH_H
#define KILN_PASSES_MATCH_H

#include "ir/types.h"
#include "passes/rewrite.h"

/* Whether `x` is one value throughout, and if so which. */
bool match_uniform(const IrBuilder *b, IrValue x, double *number);
/* The same, for a float. */
bool match_number(const IrBuilder *b, IrValue x, double *number);
bool match_equals(const IrBuilder *b, IrValue x, double number);

/* If `node` is `op` of some value and then a number, or the reverse where that is the same, gives
 * the value. Otherwise IR_NONE. */
IrValue match_with_number(const IrBuilder *b, const IrNode *node, IrOp op, double *number);
/* The same for a value times a factor, which may be written as a division. */
IrValue match_scaled(const IrBuilder *b, const IrNode *node, double *factor);

/* 1 / x -> x, or IR_NONE. */
IrValue match_reciprocal(const IrBuilder *b, IrValue reciprocal);

/* The operand of `x` if that is a reduction by `op`, otherwise IR_NONE. */
IrValue match_reduction(const IrBuilder *b, IrValue x, IrOp op, uint32_t *axes);

/* Looks through the casts between `dtype` and the type that it is summed in. */
IrValue match_uncast(const IrBuilder *b, IrValue x, DType dtype);

/* Whether the ops between `leaves` and the node being rewritten serve nothing else, so that a
 * replacement ends them. If so, new nodes take their origins too. Leaves may be IR_NONE. */
bool match_claim(IrBuilder *b, const IrNode *root, const Rewriter *rewriter, const IrValue *leaves,
                 int leaf_count);

#define MATCH_CLAIM(b, root, rewriter, ...) \
    match_claim(b, root, rewriter, (IrValue[]){__VA_ARGS__}, COUNT_OF(((IrValue[]){__VA_ARGS__})))

/* Whether a matmul or a conv has just its two operands, and reads them as they are. */
static inline bool match_is_plain_product(const IrBuilder *b, const IrNode *product)
{
    return product->input_count == 2 && !ir_read_type(b->graph, product);
}

/* f32 or f64: a rule that moves roundings costs these nothing that matters. */
static inline bool match_is_wide_float(DType dtype)
{
    return dtype == DTYPE_F32 || dtype == DTYPE_F64;
}

#endif
