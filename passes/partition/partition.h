/* The pass partition turns a graph for one chip into what each of several runs. docs/parallel.md
 * gives the method.
 *
 * Data and tensor parallelism are one rewrite, which is run once for each with other seeds: every
 * node gets a plan of how its operands and its result are split over a group of chips, and
 * collectives go wherever a value is wanted in another form than it has. A pipeline then keeps one
 * stretch of the graph that is left. */
#ifndef KILN_PASSES_PARTITION_PARTITION_H
#define KILN_PASSES_PARTITION_PARTITION_H

#include "ir/collective.h"
#include "passes/pass.h"

/* A dimension is `sections` equal runs, and each chip has its share of every run. So a fused
 * projection of queries, keys and values has three. Zeroed, it stands for the whole tensor. */
typedef struct {
    int64_t sections;
    int dim;
} Split;

static inline bool split_equal(Split a, Split b)
{
    return a.sections == b.sections && a.dim == b.dim;
}

/* The runs of a whole tensor, of each of which a chip has a share. */
static inline int64_t split_runs(const Shape *shape, Split split)
{
    int64_t runs = split.sections;
    for (int d = 0; d < split.dim; d++)
        runs *= shape->dims[d];
    return runs;
}

/* Whether each chip has whole matrices of an operand of this product. */
static inline bool split_keeps_heads(Split split, const IrNode *product)
{
    return split.sections && split.dim < product->type.shape.rank - 2;
}

typedef struct {
    Split *operands; /* as the node reads them */
    Split result;
    bool is_partial;  /* the result is whole in shape, and is the sum over the chips */
    bool is_gathered; /* it is made whole at once, so its readers need not follow its split */
} NodePlan;

static inline bool plan_is_split(const NodePlan *plan)
{
    return plan->result.sections || plan->is_partial;
}

/* The slots of a node are its operands and this. */
enum { SLOT_RESULT = -1 };

/* relate.c. Fills in the plan by which each of `ways` chips computes its part of a node alone,
 * given the split of one slot. False if there is none; the plan may then have been changed. */
bool partition_relate(const IrGraph *graph, const IrNode *node, int64_t ways, int slot, Split given,
                      NodePlan *plan);

/* choose.c: a plan for each value, in `arena`. NULL on failure. */
NodePlan *partition_choose(const IrGraph *graph, ParallelKind kind, int64_t ways,
                           const PassContext *context, Arena *arena, Error *error);
/* Whether the host can deal out, or put together, an input or an output that is split so. */
bool partition_suits_host(const IrGraph *graph, const char *name, bool is_output, Split split);

/* heads.c. `is_weight` is from partition_find_weights. */
bool partition_is_attention(const IrGraph *graph, const bool *is_weight, const IrNode *node);
/* Whether a value is weights that a lookup has chosen, as those of an expert. */
bool partition_is_looked_up(const IrGraph *graph, const bool *is_weight, IrValue value);
/* The greatest divisor of `ways` over which the heads of keys and values can be dealt out, or
 * `ways` if there is none. 0 on failure. */
int64_t partition_ways_of_heads(const IrGraph *graph, int64_t ways, Error *error);

/* apply.c: rebuilds the graph by the plans. */
bool partition_apply(IrGraph *graph, const NodePlan *plans, ChipGroup group, Error *error);

/* stages.c: leaves only the stage that is being compiled. */
bool partition_keep_stage(IrGraph *graph, const PassContext *context, Error *error);

static inline bool partition_is_product(const IrNode *node)
{
    return (node->op == IR_MATMUL || node->op == IR_CONV) && !node->is_constant;
}

/* pass.c: for each value, whether it depends on no input. Such a one need not be a constant, since
 * the device widens narrow weights. NULL when memory runs out. */
bool *partition_find_weights(const IrGraph *graph, Arena *arena);

#endif
