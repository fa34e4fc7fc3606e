/* An instruction as it joins a unit's queue: its registers read, and its accesses in bounds. */
#ifndef KILN_RUNTIME_SYSTOLIC_COMMAND_H
#define KILN_RUNTIME_SYSTOLIC_COMMAND_H

#include "runtime/operand.h"
#include "targets/systolic_isa.h"

/* A command's tensors are in the order of its operands. */
enum {
    TENSOR_RESULT = 0,
    TENSOR_SOURCE = 1,
    TENSOR_A = 1,
    TENSOR_FILL = 2,
    TENSOR_INDICES = 2,
    MAX_TENSORS = 1 + FACTORS_MAX_INPUTS
};

/* What a signal or a wait does. */
typedef struct {
    int instruction, semaphore;
    int64_t count;
} Sync;

/* Its strides are tamed, so no arithmetic on its addresses can overflow. */
typedef struct {
    int instruction;
    SystolicOpcode opcode; /* of a map or a reduction, without its `op` */
    SystolicUnit unit;
    ScalarOp op;
    Shape shape;
    int tensor_count;
    Place places[MAX_TENSORS];
    View views[MAX_TENSORS]; /* without data */
    /* Of those in a memory; `highest` is -1 where nothing is touched. */
    Extent extents[MAX_TENSORS];
    union {
        Sync sync;
        Padding padding;
        struct {
            int64_t step, limit;
        } gather;
        struct {
            int64_t start, steps[MAX_RANK];
        } iota;
        struct {
            bool accumulate;
            Shape kept; /* the nest, with size 1 in the dimensions that are folded away */
            const IsaInstruction *product;
        } fold;
    };
} Command;

/* Each fills in the rest of a command whose `instruction` and `opcode` are set. */
bool command_resolve_sync(Command *command, const Program *program, const int64_t *registers,
                          Error *error);
bool command_resolve_tile(Command *command, const Program *program, const int64_t *registers,
                          Error *error);

/* Whether it is a product or a reduction, and so has `fold`. */
static inline bool command_folds(const Command *command)
{
    return command->opcode == SYSTOLIC_MATRIX_MULTIPLY || command->opcode == SYSTOLIC_VECTOR_DOT ||
           command->opcode == SYSTOLIC_VECTOR_REDUCE;
}

/* The end of a transfer that may be in DRAM. */
static inline int command_far_tensor(const Command *command)
{
    return command->opcode == SYSTOLIC_STORE ? TENSOR_RESULT : TENSOR_SOURCE;
}

/* Whether all that a tensor touches lies in the shared on-chip memory. */
static inline bool command_is_in_sram(const Command *command, const Program *program, int tensor)
{
    return command->places[tensor].space == SPACE_DRAM &&
           command->extents[tensor].highest <=
               program->sram_bytes - dtype_size(command->views[tensor].dtype);
}

/* The nest over which a tensor is touched. */
static inline const Shape *command_reach(const Command *command, int tensor)
{
    if (tensor == TENSOR_RESULT && command_folds(command))
        return &command->fold.kept;
    if (tensor == TENSOR_SOURCE && command->opcode == SYSTOLIC_LOAD_PADDED)
        return &command->padding.valid;
    return &command->shape;
}

/* Splits a gather's nest in two of the same rank: the points that each have an index of their own,
 * and the row that is read for one index. */
void command_split_gather(const Command *command, Shape *lookups, Shape *row);

/* The name of the operand that holds a tensor, for messages. */
const char *command_tensor_name(const Command *command, const Program *program, int tensor);

#endif
