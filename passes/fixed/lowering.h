/* A graph while its floats become fixed point. pass.c walks it, ops.c and functions.c lower what
 * computes, and ports.c the inputs, the outputs and the edges of regions. */
#ifndef KILN_PASSES_FIXED_LOWERING_H
#define KILN_PASSES_FIXED_LOWERING_H

#include "passes/exactness.h"
#include "passes/fixed/number.h"
#include "passes/match.h"
#include "passes/pass.h"
#include "passes/rebuild.h"
#include "passes/users.h"

/* What is known of an old float value. */
typedef struct {
    Fixed number;
    /* It is a function of this value alone, through so many elementwise ops. */
    IrValue source;
    int distance;
    bool is_transcendental; /* one of those ops is */
} FixedValue;

typedef struct {
    Rebuild r;
    FixedBuilder f;
    const PassContext *context;
    Users users;
    const Exactness *exactness;
    FixedValue *values;
} FixedLowering;

static inline bool fixed_is_real(const IrNode *node)
{
    return dtype_is_float(node->type.dtype);
}

static inline const IrNode *fixed_input_of(const FixedLowering *l, const IrNode *node, int index)
{
    return l->users.nodes[node->inputs[index]];
}

static inline bool fixed_is_slow(const IrNode *node)
{
    return ir_has_trait(node, IR_ELEMENTWISE) && scalar_op_info[node->op].traits & SCALAR_SLOW;
}

static inline bool fixed_is_number(FixedLowering *l, IrValue old, double *number)
{
    return l->r.old[old]->is_constant && match_number(&l->r.b, rebuild_value(&l->r, old), number);
}

/* That of an old value, which may be a constant. */
Fixed fixed_operand(FixedLowering *l, IrValue old);
/* What calibration has found for an old value, cut to `bound` if that has the smaller peak. */
Interval fixed_interval(const FixedLowering *l, IrValue old, Interval bound);
/* Fails, asking for calibration, if the number's interval is a guess. */
void fixed_require_interval(FixedLowering *l, IrValue old, Interval interval);
/* An operand as an i32 of its own shape. */
IrValue fixed_operand_at(FixedLowering *l, IrValue old, double step);

/* Why there is no fixed-point form of a node that has floats, or NULL. */
const char *fixed_find_obstacle(const FixedLowering *l, const IrNode *node);

/* Sets the node's source, once those of its inputs are set. */
void fixed_find_source(FixedLowering *l, IrValue old);
/* Makes a lowered value its own source, if it has an interval and that source has only a guess. */
void fixed_settle_source(FixedLowering *l, IrValue old);
/* A slow op, together with the ops between it and its source. */
Fixed fixed_lower_function(FixedLowering *l, IrValue old);
bool fixed_copies_tables(const FixedLowering *l);

/* These set the node's number if it is real, and otherwise its new value. */
void fixed_lower_op(FixedLowering *l, IrValue old);
void fixed_lower_input(FixedLowering *l, IrValue old);
void fixed_lower_control(FixedLowering *l, IrValue old);
void fixed_lower_outputs(FixedLowering *l);
/* Nothing may stand among a region's own nodes, so their numbers are made where they are read. */
Fixed fixed_control_number(FixedLowering *l, IrValue old);

#endif
