/* Exactly which elements of which cores' memories a tensor is, and whether one lies within another.
 */
#ifndef KILN_RUNTIME_WAFER_OUTLINE_H
#define KILN_RUNTIME_WAFER_OUTLINE_H

#include "runtime/wafer/order.h"

enum { OUTLINE_MAX_PATCHES = 64 };

/* Cores whose tiles have one shape. */
typedef struct {
    CoreBox box;
    Shape shape;
} Patch;

typedef struct {
    DType dtype;
    int64_t address, strides[MAX_RANK];
    Shape most; /* the largest size in each dimension */
    int patch_count;
    Patch patches[OUTLINE_MAX_PATCHES]; /* no two share a core */
} Outline;

/* False if the tensor's address differs between cores, or its shape does too much. */
bool outline_of_tensor(Outline *outline, const Order *order, int tensor);

/* The size of an outline without its unused patches. */
static inline size_t outline_bytes(const Outline *outline)
{
    return offsetof(Outline, patches) + (size_t)outline->patch_count * sizeof(Patch);
}

/* The index in an outer outline of an inner one's first element, and the change in it for a step
 * along each of the inner's dimensions. */
typedef struct {
    int64_t first[MAX_RANK], steps[MAX_RANK][MAX_RANK];
} Embedding;

/* True only if every element of `inner` is one of `outer`, whose strides are nested. */
bool outline_holds(const Outline *outer, const Outline *inner, Embedding *embedding);

#endif
