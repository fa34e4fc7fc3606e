/* Sizes that are known only as a model runs, as polynomials. An atom is a run-time length, a count
 * that the device finds, or arithmetic that no polynomial can express. Every size has bounds, so
 * there is always room that is sure to hold it. */
#ifndef KILN_COMPILER_ONNX_SIZE_H
#define KILN_COMPILER_ONNX_SIZE_H

#include "ir/builder.h"

enum { SIZE_MAX_TERMS = 6, SIZE_MAX_DEGREE = 4 };

typedef struct {
    int64_t factor;
    int atoms[SIZE_MAX_DEGREE]; /* 1 + their indices, descending, and then zeros */
} SizeTerm;

/* Its terms descend, so equal polynomials have the same bytes. */
typedef struct {
    int64_t count;
    SizeTerm terms[SIZE_MAX_TERMS];
} Size;

typedef struct {
    int64_t least, most;
} SizeRange;

typedef struct SizeAtom SizeAtom;
typedef struct SizeNote SizeNote;

/* What an import knows of sizes. A builder has it as its interceptor once any size varies. */
typedef struct {
    IrInterceptor interceptor;
    Arena *arena;
    ARRAY(SizeAtom *) atoms;
    Table atom_indices;
    ARRAY(SizeNote *) notes; /* by value; see sized.h */
} Sizes;

static inline Sizes *sizes_of(const IrBuilder *b)
{
    return (Sizes *)b->interceptor;
}

/* A builder that takes every tensor at its padded size. */
static inline IrBuilder sizes_ignored(const IrBuilder *b)
{
    return (IrBuilder){b->graph, b->error, b->origins};
}

Size size_number(int64_t number);
/* Declares it in the graph, if it is new. */
Size size_given(IrBuilder *b, const char *name, SizeRange range);
/* That of an i64 scalar. */
Size size_found(IrBuilder *b, IrValue count, SizeRange range);

bool size_equal(Size x, Size y);
SizeRange size_range(const IrBuilder *b, Size x);
bool size_is_number(Size x, int64_t *number);

/* `op` is add, sub, mul, div (which truncates), min, max, eq, lt or le. Whatever the bounds decide
 * is decided. Neither operand is beyond MAX_ELEMENTS. */
Size size_apply(IrBuilder *b, IrOp op, Size x, Size y);
Size size_with(IrBuilder *b, IrOp op, Size x, int64_t number);
/* Whether x is a multiple of y, whatever their atoms are. */
bool size_divide(Size x, Size y, Size *quotient);

/* Emits it as an i64 scalar. */
IrValue size_value(IrBuilder *b, Size x);
/* Whether it follows from the given lengths by sums and products. */
bool size_is_derived(const IrBuilder *b, Size x);
/* The index of a length of the graph that equals it, or -1 if it is not derived. */
int size_length(IrBuilder *b, Size x);
/* Makes a run fail before it starts unless a derived size is in range. Any other is trusted. */
void size_require(IrBuilder *b, Size x, SizeRange range);

#endif
