/* What is known of the sample's registers: for each, its term, or that it holds data. */
#ifndef KILN_RUNTIME_SIMT_TIMING_VALUES_H
#define KILN_RUNTIME_SIMT_TIMING_VALUES_H

#include "runtime/simt/block.h"
#include "runtime/simt/timing/terms.h"

/* Lane registers and predicates are numbered together. */
enum { CELL_COUNT = ISA_LANE_REGISTER_COUNT + ISA_PREDICATE_COUNT };

static inline int first_cell(IsaLanes lanes)
{
    return lanes.first + (lanes.is_predicate ? ISA_LANE_REGISTER_COUNT : 0);
}

typedef struct {
    Term term, rest; /* in the lanes that were written last, and in the others */
    bool is_whole;   /* there are no others */
    int64_t written_at;
} Cell;

typedef struct {
    SimtBlock *block;
    Terms *terms;
    Term uniform[ISA_REGISTER_COUNT];
    Cell cells[CELL_COUNT];
    LaneMask *written; /* [cell][warp] */
    LaneMask *taking;  /* [warp]: the lanes that take part in this instruction */
    bool all_take_part;
    int64_t writes; /* ever, so that `written_at` tells one value from another */
} Values;

/* For the blocks of one launch. */
bool values_create(Values *values, SimtBlock *block, Arena *arena);
void values_start(Values *values, Terms *terms);

/* Sets the lanes to which the functions below refer: the active ones in which `guard` holds. If
 * that is unknown they are all the active ones, and the result is false. */
bool values_choose_lanes(Values *values, IsaLanes guard);

/* These never give TERM_UNWRITTEN. */
Term values_of_lanes(Values *values, IsaLanes lanes);
/* Of value `index` of an OPERAND_LANES, or of its only value. */
Term values_of_operand(Values *values, const IsaOperand *operand, int index);
Term values_of_address(Values *values, const IsaOperand *operand);

static inline Term values_of_uniform(const Values *values, IsaValue value)
{
    return value.is_register ? values->uniform[value.number] : TERM_SAME;
}

void values_assign(Values *values, const IsaOperand *result, int index, Term term);
/* Makes unknown what has been written since `writes` had that value. */
void values_forget_since(Values *values, int64_t writes);

/* Keeps every item of a list, or every stride of a tensor, as it is. */
void values_keep_items(Values *values, const IsaOperand *operand);

#endif
