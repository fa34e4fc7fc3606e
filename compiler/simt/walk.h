/* A thread's walk over its own elements of a statement, in a kernel that is spread over lanes. The
 * code for it is unrolled. An element is named by its index among the thread's, in each dimension.
 */
#ifndef KILN_COMPILER_SIMT_WALK_H
#define KILN_COMPILER_SIMT_WALK_H

#include "compiler/simt/lowering.h"

/* The predicates that walks leave alone. */
enum { WALK_FREE_PREDICATE = 3 };

typedef struct {
    IsaValue size;
    int64_t least, multiple; /* what is known of a size that is in a register */
    int loop;                /* whose tile that is the size of, or -1 */
    const TileExpr *length;  /* the size, if a run-time length gives it outright */
} Extent;

typedef struct {
    uint32_t dims;    /* that it walks */
    uint32_t bounded; /* along which some thread has an element past the edge */
    Extent extents[MAX_RANK];
    Shape counts; /* of the thread's elements */
    /* Its predicate, 0 or 1, and the offsets that this now holds the test of. */
    int predicate;
    bool has_guard;
    int64_t guarded[MAX_RANK];
} Walk;

/* Refuses sizes other than 1, the spread's own and a loop's, and operands in registers that have a
 * dimension of size 1 in the statement. */
bool walk_start(Walk *walk, Lowering *l, const TileStatement *statement);
/* Where a thread has a long row to itself that is only sometimes cut short, opens an `if.lt` for
 * that case and gives the walk for the other, which needs no guards along the row. */
bool walk_branch_on_edge(const Walk *walk, Lowering *l, Walk *whole);
/* The same walk without its other dimensions. */
Walk walk_part(const Walk *walk, uint32_t dims);
/* Of the threads that repeat an element, only the first will take part. */
void walk_without_repeats(Walk *walk, const Lowering *l);
/* Holds in the threads whose element lies within the edges. Empty if all do. */
IsaLanes walk_guard(Walk *walk, Lowering *l, const int64_t *element);

/* A thread's values of a tile, in registers or one for all. */
typedef struct {
    IsaOperand operand;
    uint32_t dims;
    int64_t steps[MAX_RANK]; /* in values */
} Values;

uint32_t walk_ref_dims(const TileRef *ref);
Values walk_values(const Lowering *l, IsaOperand operand, uint32_t dims);
/* Of an immediate, or of a buffer in registers. */
Values walk_values_of(Lowering *l, const TileRef *ref);
IsaOperand walk_value(const Values *values, const Walk *walk, const int64_t *element,
                      int64_t count);

/* An instruction for each element, or for each range of them. The result is the first operand. */
void walk_compute(Walk *walk, Lowering *l, int opcode, const Values *operands, int count);

/* Where a thread's elements of a tensor or of shared memory lie. */
typedef struct {
    Space space;
    DType dtype;
    IsaValue base;
    int64_t offset;   /* in bytes, besides the base */
    IsaOperand lanes; /* the thread's own offset, if it has one */
    const int64_t *strides;
    int64_t alignment; /* in elements, of all but the walk's own steps */
} Address;

/* `reach` is how many bytes will be added to the thread's offset. */
Address walk_address(const Walk *walk, Lowering *l, const TileRef *ref, int64_t reach);
/* The sum of the thread's places times `factors`, wrapping. It is an immediate if that is zero. */
IsaOperand walk_sum_places(const Walk *walk, Lowering *l, DType dtype, const int64_t *factors,
                           int64_t scale);
/* The same sum for how far an element lies past the thread's first. */
int64_t walk_sum_offsets(const Walk *walk, const Lowering *l, const int64_t *element,
                         const int64_t *factors);

/* How many adjacent elements one access can move, along the dimension `*dim`. */
int64_t walk_width(const Walk *walk, const Lowering *l, const Values *values,
                   const Address *address, int *dim);
IsaOperand walk_address_of(const Walk *walk, Lowering *l, const Address *address,
                           const int64_t *element);
/* SIMT_LOAD or SIMT_STORE of all the elements. */
void walk_move(Walk *walk, Lowering *l, int opcode, const Values *values, const Address *address);

/* sums.c: the statements that add up. */
void simt_lower_reduce(Lowering *l, Walk *walk, const TileStatement *statement);
void simt_lower_dot(Lowering *l, const Walk *walk, const TileStatement *statement);
/* padding.c: adds to the launch's padding the multiply-adds of a dot that are of no use. */
void simt_count_padding(Lowering *l, const Walk *walk, uint32_t depth_dims);

/* fragments.c and columns.c: the matrix unit. */
/* `sizes` and `places` are by MatrixSide. */
IsaOperand simt_fragment(Lowering *l, IsaOperand registers, const int64_t *sizes,
                         const IsaOperand *places);
/* The statement's operands have the rows and then the columns, unless they are swapped. */
void simt_emit_mma(Lowering *l, const Walk *walk, const TileStatement *statement,
                   IsaOperand fragment, MatrixDims dims, bool is_swapped);
void simt_lower_in_columns(Lowering *l, const Walk *walk, const TileStatement *statement);

#endif
