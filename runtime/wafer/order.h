/* A tile instruction as a whole rectangle carries it out: its registers read, its cores sorted into
 * pieces that do alike, and every access in bounds. */
#ifndef KILN_RUNTIME_WAFER_ORDER_H
#define KILN_RUNTIME_WAFER_ORDER_H

#include "runtime/operand.h"
#include "runtime/wafer/cuts.h"
#include "runtime/wafer/floor_plan.h"

/* An order's tensors are in the order of its operands. */
enum {
    ORDER_RESULT = 0,
    ORDER_SOURCE = 1,
    ORDER_FILL = 2,
    ORDER_INDICES = 2,
    ORDER_MAX_TENSORS = 1 + FACTORS_MAX_INPUTS
};

typedef struct {
    int instruction; /* which declared it */
    Span span;       /* of its first copy, which is the one that addresses name */
    bool is_resident, is_loaded, is_state;
    void *contents; /* the engine's */
} CoreBuffer;

/* Cores whose nests have one shape, and whose addresses move in equal steps from core to core.
 * Cores that write nothing are in no piece. */
typedef struct {
    CoreBox box;
    Shape shape;
    /* In bytes, with steps in elements. That of a padded source is the address of index `low`. */
    Ramp addresses[ORDER_MAX_TENSORS];
    Ramp start; /* of an iota, or the first row of a pick */
    Padding padding;
} Piece;

/* Its strides are tamed, so no arithmetic on its addresses can overflow. */
typedef struct {
    Space space;
    DType dtype;
    uint64_t bits; /* of an immediate */
    int64_t strides[MAX_RANK];
    Shape most;    /* the largest size that any piece reaches in each dimension */
    Span span;     /* of the bytes that any core touches; empty if there are none */
    uint32_t dims; /* of the grid, along which its address differs */
    bool is_even;  /* and then `address` holds for the whole of the active box */
    Ramp address;
    CoreBuffer *buffer; /* unless it is empty, or outside the scratchpad */
} OrderTensor;

typedef struct {
    const FloorPlan *plan;
    const Rectangle *rectangle;
    int instruction;
    WaferOpcode opcode; /* without its `op` */
    ScalarOp op;
    CoreBox active;
    uint32_t dims; /* of the grid, along which any operand differs */
    int rank, tensor_count;
    OrderTensor tensors[ORDER_MAX_TENSORS];
    /* The values that follow the nest, where the instruction has them. */
    int64_t accumulate, limit, rounds, root, route, dimension, steps[MAX_RANK];
    int piece_count, piece_capacity;
    Piece *pieces; /* malloc'd, and used again by the next order */
} Order;

/* What a rectangle's program has when it comes to a tile instruction. */
typedef struct {
    CoreRegisters registers;
    bool *marks; /* as Cuts needs them */
    CoreBox active;
    ARRAY(CoreBuffer) buffers;
} CoreState;

/* Fills in the rest of an order whose `plan`, `rectangle` and `instruction` are set. */
bool order_resolve(Order *order, const CoreState *state, Error *error);
/* Its last step: finds each tensor's span and buffer. */
bool order_bound(Order *order, const CoreState *state, Error *error);

static inline const IsaInstruction *order_source(const Order *order)
{
    return &order->plan->program->code.items[order->instruction];
}

static inline bool order_is_padded(const Order *order)
{
    return order->opcode == WAFER_IN_PADDED || order->opcode == WAFER_RECEIVE_PADDED;
}

static inline bool order_multiplies(const Order *order)
{
    return order->opcode == WAFER_VECTOR_DOT || order->opcode == WAFER_MATRIX_MULTIPLY;
}

static inline bool order_folds(const Order *order)
{
    return order_multiplies(order) || order->opcode == WAFER_VECTOR_REDUCE ||
           order->opcode == WAFER_VECTOR_PICK;
}

/* The dimensions of the grid along which the cores of a transfer have a tile in common. */
uint32_t order_shared_dims(const Order *order);
/* The nest over which a piece touches a tensor. */
Shape piece_reach(const Order *order, const Piece *piece, int tensor);
/* Leaves an order to the cores with one coordinate in a dimension along which nothing differs; or,
 * from `low` to below `high`, gives it back to more. */
void order_narrow(Order *order, int dim, int low, int high);

/* One core's tile of an order, which the cores along dimensions outside `dims` have too. */
typedef struct {
    const Piece *piece;
    int coordinates[GRID_RANK];
} CoreTile;

/* Steps through the tiles. `tile->piece` starts as NULL. */
bool order_next_tile(const Order *order, uint32_t dims, CoreTile *tile);

/* The name of the operand that holds a tensor, for messages. */
const char *order_tensor_name(const Order *order, int tensor);
/* Ends a message with the cores and the instruction, and raises it. */
bool order_raise(const Order *order, const CoreBox *box, Text *message, Error *error);
bool order_fault(const Order *order, const CoreBox *box, Error *error, const char *format, ...)
    PRINTF_LIKE(4);

#endif
