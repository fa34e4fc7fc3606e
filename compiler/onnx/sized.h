/* Tensors whose sizes vary from run to run.
 *
 * Such a value is an ordinary one of the greatest shape, and a note says how much of each dimension
 * counts. What lies beyond may be anything. So a lowering needs no change: the builder's
 * interceptor (sized_ops.c) carries the notes along, and masks the padding wherever an op would
 * read it.
 *
 * A small tensor of integers that comes of sizes has a note of each element instead
 * (size_arithmetic.c), so that it can give a shape. */
#ifndef KILN_COMPILER_ONNX_SIZED_H
#define KILN_COMPILER_ONNX_SIZED_H

#include "compiler/onnx/size.h"

enum { SIZED_MAX_PARTS = 3, SIZED_MAX_ELEMENTS = 2 * MAX_RANK };

/* Index i of a dimension counts only if i / step % room is below the size. */
typedef struct {
    int64_t step, room;
    Size size;
} SizedPart;

/* A dimension has several parts, and so padding amid its elements, where a reshape has merged them.
 * It is compact if its one part has a step of 1 and all of its room, which is at least 2. */
typedef struct {
    int count;
    SizedPart parts[SIZED_MAX_PARTS]; /* outermost first */
} SizedDim;

typedef struct {
    const SizedDim *at[MAX_RANK]; /* NULL for a fixed size */
} SizedDims;

struct SizeNote {
    const IrNode *node; /* another means that the value was rolled back */
    SizedDims dims;
    const Size *elements; /* or NULL */
};

/* Gives the builder its interceptor, if it has none. */
bool sized_start(IrBuilder *b, Arena *arena);

/* Zeroed if the value has none. */
const SizeNote *sized_note(const IrBuilder *b, IrValue x);
/* Gives a new node its note, and returns it. */
IrValue sized_remember(IrBuilder *b, IrValue x, SizeNote note);
/* A new value with the padded elements of `x` and these sizes. */
IrValue sized_label(IrBuilder *b, IrValue x, SizedDims dims);
/* Takes those values out again, once the import is done. */
void sized_drop_labels(IrGraph *graph);

uint32_t sized_axes(const IrBuilder *b, IrValue x); /* that vary */
bool sized_varies(const IrBuilder *b, IrValue x, int axis);
/* These fail if there are any `axes`, or if any of them varies. */
bool sized_refuse_axes(IrBuilder *b, uint32_t axes);
bool sized_check_fixed(IrBuilder *b, IrValue x, uint32_t axes);
/* False if `axis` of x and `other` of y have fixed sizes that differ. */
bool sized_may_agree(const IrBuilder *b, IrValue x, IrValue y, int axis, int other);
Size sized_size(IrBuilder *b, IrValue x, int axis);
Size sized_elements(IrBuilder *b, IrValue x, uint32_t axes);
/* The room that a size needs. */
int64_t sized_room(const IrBuilder *b, Size size);

const SizedDim *sized_compact_dim(IrBuilder *b, Size size, int64_t room);
IrValue sized_compact(IrBuilder *b, IrValue x, int axis);
/* These take the axis as it lies. They cut it or pad it, and say that its first `size` count. */
IrValue sized_refit(IrBuilder *b, IrValue x, int axis, Size size, int64_t room);
IrValue sized_resize(IrBuilder *b, IrValue x, int axis, Size size);

/* These serve fixed sizes too, and need no interceptor for them. */
/* Cuts the end off what counts of an axis, or pads it there. */
IrValue sized_fit(IrBuilder *b, IrValue x, int axis, Size size, double fill);
IrValue sized_iota(IrBuilder *b, Size count);
IrValue sized_range(IrBuilder *b, Size start, Size count, int64_t step);
IrValue sized_slice(IrBuilder *b, IrValue x, int axis, Size start, Size count, int64_t step);
/* The first `count` elements of an axis, which must have so many. */
IrValue sized_prefix(IrBuilder *b, IrValue x, int axis, Size count);

/* Fills the padding of a dimension like `dim` with the identity of a fold. The result has no note.
 */
IrValue sized_mask(IrBuilder *b, IrOp fold, IrValue x, int axis, const SizedDim *dim);

/* sized_ops.c: the interceptor. */
IrValue sized_emit(IrBuilder *b, const IrNode *node);
/* sized_reshape.c: a reshape of what counts, to sizes that may vary. */
IrValue sized_reshape(IrBuilder *b, IrValue x, const Size *sizes, int rank);
/* The sizes that a reshape of the padded value leaves. False if it would cut through one. */
bool sized_regroup(IrBuilder *b, IrValue x, const Shape *shape, SizedDims *dims);

/* size_arithmetic.c. Gives a new node the note of its elements, or a value to stand for it. */
IrValue sized_follow_arithmetic(IrBuilder *b, IrValue x);
IrValue sized_tensor_of(IrBuilder *b, DType dtype, Shape shape, const Size *elements);

#endif
