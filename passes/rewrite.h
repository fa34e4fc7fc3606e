/* The driver of the passes that rewrite a graph by rules.
 *
 * It builds the graph afresh, node by node. A rule sees a node whose inputs are already rewritten,
 * and either emits a replacement or declines. Dead values are dropped at the end. */
#ifndef KILN_PASSES_REWRITE_H
#define KILN_PASSES_REWRITE_H

#include "ir/builder.h"

typedef struct Rewriter Rewriter;

/* Returns a value of the node's type, or IR_NONE to decline. */
typedef IrValue RuleFunction(IrBuilder *b, const IrNode *node, const Rewriter *rewriter);

/* What a rule applies to, beside one IrOp. */
enum { RULE_ANY_OP = IR_OP_COUNT, RULE_ELEMENTWISE };

typedef struct {
    int op;
    RuleFunction *apply;
} Rule;

typedef struct {
    const Rule *rules; /* the first that fires wins */
    int rule_count;
    int max_rounds; /* it stops sooner once nothing fires */
    bool shares_equal_values;
    const void *context; /* for the rules */
} RuleSet;

bool rewrite_graph(IrGraph *graph, const RuleSet *set, Error *error);
/* The same in one round, and without sharing. */
bool rewrite_once(IrGraph *graph, const Rule *rules, int rule_count, const void *context,
                  Error *error);

/* For a rule that guards others: what the first of them to fire gives, or IR_NONE. */
IrValue rewrite_try_rules(IrBuilder *b, const IrNode *node, const Rewriter *rewriter,
                          const Rule *rules, int rule_count);

/* Rules may change it, unless what the pass gave is const. */
void *rewrite_context(const Rewriter *rewriter);

/* The number that the node being rewritten had when this round began. */
IrValue rewrite_old_value(const Rewriter *rewriter);

/* How often the old graph used a value. One that a rule made on the way counts none. */
int rewrite_use_count(const Rewriter *rewriter, IrValue value);
/* Whether a value has any user but the node being rewritten. */
bool rewrite_is_shared(const Rewriter *rewriter, IrValue value);

/* A list of the node's inputs that may be changed. NULL, with an error, when memory runs out. */
IrValue *rewrite_copy_inputs(IrBuilder *b, const IrNode *node);
/* Emits a node like `node` on other inputs. */
IrValue rewrite_with_inputs(IrBuilder *b, const IrNode *node, const IrValue *inputs);

/* As ir_transpose, but a transpose of a transpose becomes one, or none. */
IrValue rewrite_transpose(IrBuilder *b, IrValue x, const int64_t *order);
/* The rule that does so. */
RuleFunction rewrite_merge_transposes;

/* 1 / x */
IrValue rewrite_reciprocal(IrBuilder *b, IrValue x);

/* The first `kept` dimensions of a shape, and then those of `tail`. */
Shape rewrite_with_tail(Shape shape, int kept, Shape tail);

IrWindow rewrite_conv_window(const IrBuilder *b, const IrNode *conv);

/* Moves the outputs and the taps to the new numbers of their values. */
bool rewrite_renumber_outputs(IrGraph *graph, const IrValue *numbers, Error *error);
/* Drops what no output needs, and the inputs too unless `keep_inputs` is set. */
bool rewrite_drop_dead(IrGraph *graph, bool keep_inputs, Error *error);

#endif
