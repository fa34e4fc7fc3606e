/* Builds graphs, inferring and checking types as it goes.
 *
 * The builder keeps its first error. From then on every call returns IR_NONE, which is safe to
 * pass on and to query (it reads as an f32 scalar), so a caller checks `error` once, at the end.
 * C leaves the order of arguments open: put at most one emitting call in an argument list.
 *
 * A view that would change nothing returns its input, and a reshape of a reshape is one reshape.
 * Axes are never negative here. */
#ifndef KILN_IR_BUILDER_H
#define KILN_IR_BUILDER_H

#include "ir/graph.h"

typedef struct IrBuilder IrBuilder;

/* Takes the place of ir_emit, and gives a value that stands for the node. */
typedef struct IrInterceptor IrInterceptor;
struct IrInterceptor {
    IrValue (*emit)(IrBuilder *b, const IrNode *node);
};

struct IrBuilder {
    IrGraph *graph;
    Error *error;
    IrOrigins origins;          /* given to each new node */
    IrInterceptor *interceptor; /* or NULL */
};

/* New nodes come from the model's node `name`, which is copied. */
void ir_set_origin(IrBuilder *b, const char *name);
/* New nodes come from these too, as ir_merge_origins adds them. */
void ir_add_origins(IrBuilder *b, IrOrigins origins);
/* Records an ERROR_INPUT, unless there is an error already, and returns IR_NONE. */
IrValue ir_fail(IrBuilder *b, const char *format, ...) PRINTF_LIKE(2);
/* The same for a lack of memory. */
IrValue ir_no_memory(IrBuilder *b);
/* Adds to the graph's notes, unless they say so already. */
void ir_note(IrBuilder *b, const char *format, ...) PRINTF_LIKE(2);

/* Adds a node like `node`, whose lists are copied. Its type is read only where the op leaves the
 * type open. Everything below is a convenience over this. */
IrValue ir_emit(IrBuilder *b, const IrNode *node);
/* For a graph that is rebuilt: adds one of its old nodes itself, whose inputs have kept their
 * types.
 */
IrValue ir_emit_again(IrBuilder *b, IrNode *node);

const IrNode *ir_node(const IrBuilder *b, IrValue x);
DType ir_dtype(const IrBuilder *b, IrValue x);
Shape ir_shape(const IrBuilder *b, IrValue x);
int ir_rank(const IrBuilder *b, IrValue x);
int64_t ir_dim(const IrBuilder *b, IrValue x, int axis); /* 1 beyond the rank */
int64_t ir_elements(const IrBuilder *b, IrValue x);
/* The node of `x` if it is an `op`, otherwise NULL. */
const IrNode *ir_match(const IrBuilder *b, IrValue x, IrOp op);

/* Whether `x` depends on no input. */
bool ir_is_constant(const IrBuilder *b, IrValue x);
/* The dense elements of a constant, evaluated now if need be, for as long as the graph lives. NULL,
 * with an error, if `x` is not constant or cannot be evaluated. */
const void *ir_constant_data(IrBuilder *b, IrValue x);
/* Whether `x` is one constant value, however often repeated, and if so which. */
bool ir_is_uniform(const IrBuilder *b, IrValue x, Scalar *value);

IrValue ir_input(IrBuilder *b, const char *name, DType dtype, Shape shape);
void ir_output(IrBuilder *b, const char *name, IrValue x);

IrValue ir_constant(IrBuilder *b, DType dtype, Shape shape, const void *data); /* copies */
/* `data` lives as long as the graph: in its arena, or in one of its files. */
IrValue ir_borrowed_constant(IrBuilder *b, DType dtype, Shape shape, const void *data);
IrValue ir_absent_constant(IrBuilder *b, const char *name, DType dtype, Shape shape);
IrValue ir_scalar(IrBuilder *b, Scalar value);
IrValue ir_number(IrBuilder *b, DType dtype, double value);
IrValue ir_iota(IrBuilder *b, int64_t count);
/* The same along one axis of `rank`, ready to broadcast. */
IrValue ir_coordinate(IrBuilder *b, int64_t count, int axis, int rank);

/* Operands broadcast as in NumPy. Their types must agree: nothing is promoted. */
IrValue ir_elementwise(IrBuilder *b, IrOp op, const IrValue *operands);
IrValue ir_unary(IrBuilder *b, IrOp op, IrValue x);
IrValue ir_binary(IrBuilder *b, IrOp op, IrValue x, IrValue y);
/* x op `number`, with the number in the type of x. */
IrValue ir_binary_number(IrBuilder *b, IrOp op, IrValue x, double number);
IrValue ir_select(IrBuilder *b, IrValue condition, IrValue x, IrValue y);
IrValue ir_cast(IrBuilder *b, IrValue x, DType dtype);
IrValue ir_saturate(IrBuilder *b, IrValue x, DType dtype);
IrValue ir_bitcast(IrBuilder *b, IrValue x, DType dtype);
/* Narrow floats become f32; other types stay. For a formula that should round only at its end. */
IrValue ir_widen(IrBuilder *b, IrValue x);

/* Lists have an element for each dimension of `x`. */
IrValue ir_reshape(IrBuilder *b, IrValue x, Shape shape);
IrValue ir_raise_rank(IrBuilder *b, IrValue x, int rank); /* puts sizes of 1 in front */
IrValue ir_transpose(IrBuilder *b, IrValue x, const int64_t *order);
IrValue ir_move_axis(IrBuilder *b, IrValue x, int from, int to);
IrValue ir_slice(IrBuilder *b, IrValue x, const int64_t *starts, const int64_t *steps, Shape shape);
IrValue ir_slice_axis(IrBuilder *b, IrValue x, int axis, int64_t start, int64_t count,
                      int64_t step);
IrValue ir_broadcast(IrBuilder *b, IrValue x, Shape shape); /* raises the rank if need be */
/* No amount is negative. */
IrValue ir_pad(IrBuilder *b, IrValue x, const int64_t *before, const int64_t *after, Scalar fill);
IrValue ir_pad_axis(IrBuilder *b, IrValue x, int axis, int64_t before, int64_t after, Scalar fill);
/* Moves the elements `distance` places up an axis that has at least so many. */
IrValue ir_shift(IrBuilder *b, IrValue x, int axis, int64_t distance, Scalar fill);
IrValue ir_concat(IrBuilder *b, const IrValue *parts, int count, int axis);

/* A window that slides along `rank` consecutive dimensions, padded at both ends. Only positions at
 * which it fits whole count. */
typedef struct {
    int rank;
    int64_t sizes[MAX_RANK], strides[MAX_RANK], dilations[MAX_RANK];
    int64_t before[MAX_RANK], after[MAX_RANK];
} IrWindow;

/* Pads with `fill` and slides along the dimensions from `first_axis` on, which become positions.
 * The places within the window are `window->rank` new last dimensions. */
IrValue ir_window(IrBuilder *b, IrValue x, int first_axis, const IrWindow *window, Scalar fill);

/* Products give the operands' dtype_accumulator, which the caller casts when it is done. */
/* Both have rank 2 or more; batch dimensions broadcast as in NumPy. */
IrValue ir_matmul(IrBuilder *b, IrValue x, IrValue y);
/* An operand that is read as (values - zero) * scale. Either may be IR_NONE, and has the shape of
 * the values but for one element for each `block` along K; its other sizes may also be 1. */
typedef struct {
    IrValue values, scale, zero;
    int64_t block;
} IrScaled;

static inline IrScaled ir_unscaled(IrValue values)
{
    return (IrScaled){values, IR_NONE, IR_NONE, 1};
}

IrValue ir_scaled_matmul(IrBuilder *b, IrScaled x, IrScaled y);
/* Channels are last: `x` is [N, space..., C] and `weights` is [taps..., C / groups, O]. The sizes
 * of `window` are not read. */
IrValue ir_conv(IrBuilder *b, IrValue x, IrValue weights, const IrWindow *window, int64_t groups);

/* `axes` has bit d set for dimension d. The result keeps the rank and type of `x`. */
IrValue ir_reduce(IrBuilder *b, IrOp op, IrValue x, uint32_t axes); /* add, mul, max or min */
IrValue ir_softmax(IrBuilder *b, IrValue x, uint32_t axes);
IrValue ir_norm(IrBuilder *b, IrValue x, uint32_t axes, double epsilon, bool centred);

/* `indices` (i32 or i64) has the rank of `x`, and gives each result's coordinate along `axis`. In
 * the other dimensions sizes are equal or 1, so a lookup of whole rows needs no broadcast. */
IrValue ir_gather(IrBuilder *b, IrValue x, IrValue indices, int axis);
/* `indices` are as for a gather whose result `updates` would be. `op` is IR_COPY, where the last
 * update of a place wins, or one of a reduction. */
IrValue ir_scatter(IrBuilder *b, IrOp op, IrValue x, IrValue indices, IrValue updates, int axis);
/* Each element folded with all before it, by the op of a reduction. */
IrValue ir_scan(IrBuilder *b, IrOp op, IrValue x, int axis);
/* The i64 coordinates of the first `count` elements in a stable order. */
IrValue ir_sort(IrBuilder *b, IrValue x, int axis, int64_t count, bool descending);

/* Run-time lengths, by their indices in the graph. */
IrValue ir_length(IrBuilder *b, int length);
IrValue ir_mask(IrBuilder *b, IrOp fold, IrValue x, int axis, int length);
/* A mask and an update in ordinary ops, for any i64 scalar. */
IrValue ir_fill_from(IrBuilder *b, IrValue x, int axis, IrValue count, Scalar fill);
IrValue ir_place_from(IrBuilder *b, IrValue x, IrValue part, int axis, IrValue start);

/* Regions. What is emitted between an opening and its closing lies inside, and is seen from outside
 * only through ir_result of the closing. Conditions are bool scalars. */
IrValue ir_open_if(IrBuilder *b, IrValue condition);
/* Ends the first branch with the values that it gives, and opens the second. */
IrValue ir_else(IrBuilder *b, IrValue region, const IrValue *values, int count);
IrValue ir_close_if(IrBuilder *b, IrValue region, const IrValue *values, int count);

/* A loop has at most `limit` turns, which may be IR_NO_LIMIT. Either condition may be IR_NONE. */
IrValue ir_open_loop(IrBuilder *b, int64_t limit, IrValue condition, const IrValue *initial,
                     int count);
IrValue ir_carried(IrBuilder *b, IrValue loop, int index);
IrValue ir_turn(IrBuilder *b, IrValue loop);
/* x[turn], without the first axis. `x` is from outside the loop, with a row for every turn. */
IrValue ir_at_turn(IrBuilder *b, IrValue loop, IrValue x);
/* `values` has the next of each carried value, and then any that are to be stacked: their results
 * have a new first axis of `limit`, with zeros for the turns that did not run. */
IrValue ir_close_loop(IrBuilder *b, IrValue loop, IrValue condition, const IrValue *values,
                      int count);
IrValue ir_result(IrBuilder *b, IrValue end, int index);

#endif
