/* NumPy's .npy format, versions 1 to 3. A bf16 is the two-byte void type, as ml_dtypes saves it. */
#ifndef KILN_SUPPORT_NPY_H
#define KILN_SUPPORT_NPY_H

#include "support/arena.h"
#include "support/error.h"
#include "support/shape.h"

bool npy_has_magic(const void *bytes, size_t size);

/* Copies the elements into `arena`: row-major, little-endian, and with bools 0 or 1. The
 * one-byte void type could be any storage type: it gives u8, and sets `is_untyped`. */
bool npy_decode(const void *bytes, size_t size, Arena *arena, Tensor *tensor, bool *is_untyped,
                Error *error);

/* Appends a file up to the start of the elements, which follow it as they lie in memory. */
void npy_put_header(Text *out, const Tensor *tensor);

#endif
