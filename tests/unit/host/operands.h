/* Random views, each in an allocation that it fits exactly, so that ASan sees any overrun. */
#ifndef KILN_TESTS_HOST_OPERANDS_H
#define KILN_TESTS_HOST_OPERANDS_H

#include "support/shape.h"

typedef struct {
    View view;
    char *memory;
    int64_t bytes;
} Operand;

typedef enum {
    VALUES_ORDINARY,
    VALUES_SPECIAL, /* with NaNs, infinities, zeros, denormals and the ends of ranges */
    VALUES_TINY,    /* floats whose products are around the smallest normal f32 */
} Values;

/* From `low` to `high`, both included. */
int64_t random_between(uint64_t *seed, int64_t low, int64_t high);
bool random_chance(uint64_t *seed, int one_in);
DType random_dtype(uint64_t *seed);
/* About `elements` elements at the most. */
Shape random_shape(uint64_t *seed, int64_t last_size, int64_t elements);

/* Strides that are zero in the dimensions of the `still` mask, and otherwise do not overlap:
 * row-major, or perhaps permuted, spaced out and reversed. */
View random_layout(uint64_t *seed, DType dtype, const Shape *shape, unsigned still);

/* Gives a layout memory, perhaps unaligned, and fills that. */
Operand operand_create(uint64_t *seed, const Shape *shape, View layout, Values values);
Operand operand_clone(const Operand *operand);
void operand_destroy(Operand *operand);
void *operand_at(const Operand *operand, const Shape *shape, const int64_t *index);

/* Compares all the memory, gaps included, mixes it into `hash`, and destroys both. */
bool operands_match(Operand *actual, Operand *expected, uint64_t *hash);

#endif
