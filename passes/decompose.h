/* The decompositions of convolutions, which become products, and of scans, sorts and scatters,
 * which need only maps, reductions and gathers. No input is empty. */
#ifndef KILN_PASSES_DECOMPOSE_H
#define KILN_PASSES_DECOMPOSE_H

#include "ir/builder.h"
#include "passes/pass.h"

/* Up to either number of pairs, everything is compared with everything, in place of the many
 * kernels of a method that does less work. */
typedef struct {
    int64_t for_each_element, in_all;
} FewPairs;

static inline bool decompose_pairs_are_few(FewPairs few, int64_t for_each, int64_t elements)
{
    return for_each <= few.for_each_element || for_each <= few.in_all / elements;
}

/* `useful` is the share of its multiply-adds that are not on padding. */
IrValue decompose_conv(IrBuilder *b, const IrNode *node, Share useful);
IrValue decompose_scan(IrBuilder *b, const IrNode *node);
IrValue decompose_scatter(IrBuilder *b, const IrNode *node, FewPairs few_pairs);
IrValue decompose_sort(IrBuilder *b, const IrNode *node, FewPairs few_pairs);

/* Gives each matmul whose factors are not plain a form that the machine's instructions take. The
 * target may be NULL. */
bool decompose_factors(IrGraph *graph, const Target *target, Error *error);
/* Applies an operand's zero points and scales to `x`, its unpacked values, in f32. If it has
 * neither, the result is `x`. */
IrValue decompose_scaling(IrBuilder *b, const IrNode *matmul, int side, IrValue x);

/* As ir_sort, already decomposed unless it is constant. */
IrValue decompose_sorted(IrBuilder *b, IrValue x, int axis, int64_t count, bool descending,
                         FewPairs few_pairs);

/* Puts zeros into `x` wherever masks put -infinity into `masked` along these axes. */
IrValue decompose_mask_again(IrBuilder *b, IrValue x, IrValue masked, uint32_t axes);
/* Leaves no mask, and no update but of the state in place. `target` may be NULL. */
bool decompose_lengths(IrGraph *graph, const Target *target, Error *error);

/* Of the ops that cross chips, leaves only exchanges. Without a target, a collective is refused. */
bool decompose_links(IrGraph *graph, const PassContext *context, Error *error);
/* Whether an exchange can read a value where it lies. */
bool decompose_can_send(const IrNode *source);

#endif
