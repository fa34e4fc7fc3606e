/* The two factors of a product, a and b, and how each is read. Both IRs and every instruction set
 * follow these rules.
 *
 * Beside its values a factor may have extras. All are strided over the product's nest, and k counts
 * the points of its summed dimensions in row-major order. The element at k is found in three steps:
 *
 * 1. Of a packed type with n elements in a byte, it is field k % n, from the low bits up.
 * 2. With positions, the factor has two values for each group of four from k = 4g on: those at 4g
 *    and 4g + 2. Field k / 2 % 4 of the positions at each of those points is that value's place in
 *    the group. The first wins a place that both name, and the other places hold zero bits.
 * 3. If the product has a read type, it becomes (element - zero) * scale in f32, rounded to that.
 *
 * So strides of zero in the last summed dimensions make bytes, groups and blocks. */
#ifndef KILN_SUPPORT_FACTORS_H
#define KILN_SUPPORT_FACTORS_H

#include "support/shape.h"

/* Program files store extras by these numbers. */
typedef enum {
    FACTOR_VALUES = 0,
    FACTOR_SCALE = 1,
    FACTOR_ZERO = 2,
    FACTOR_POSITIONS = 3,
    FACTOR_PARTS
} FactorPart;

/* A set of extras has a bit for each of a's and then of b's. A product's inputs are the values of a
 * and of b, and then the extras that it has, in the order of their bits. */
enum {
    FACTOR_EXTRAS = FACTOR_PARTS - 1,
    FACTORS_MAX_EXTRAS = 2 * FACTOR_EXTRAS,
    FACTORS_MAX_INPUTS = 2 * FACTOR_PARTS
};

#define FACTORS_EXTRA_NAMES(X) \
    X("a.scale") X("a.zero") X("a.positions") X("b.scale") X("b.zero") X("b.positions")
extern const char *const factors_extra_names[FACTORS_MAX_EXTRAS + 1]; /* NULL is the last */

/* A sparse factor keeps so many of each group, and a byte of positions serves a run of groups. */
enum { SPARSE_GROUP = 4, SPARSE_KEPT = 2, SPARSE_RUN = 8 };

static inline unsigned factors_extra(int side, FactorPart part)
{
    return part == FACTOR_VALUES ? 0 : 1u << (FACTOR_EXTRAS * side + (int)part - 1);
}

static inline int factors_input_count(unsigned extras)
{
    return extras ? 2 + __builtin_popcount(extras) : 2;
}

/* The input that is a part of a factor, or -1. */
static inline int factors_input(unsigned extras, int side, FactorPart part)
{
    unsigned bit = factors_extra(side, part);
    return !bit ? side : extras & bit ? factors_input_count(extras & (bit - 1)) : -1;
}

/* The factor that an input is part of. */
static inline int factors_side(unsigned extras, int input)
{
    return input < 2 ? input
                     : input >= factors_input_count(extras % factors_extra(1, FACTOR_SCALE));
}

/* The name of an input that is an extra. */
const char *factors_extra_name(unsigned extras, int input);

typedef struct {
    DType types[2][FACTOR_PARTS]; /* DTYPE_NONE for an extra that is missing */
    int64_t block; /* all scales are known to stay the same through each so many k; at least 1 */
} Factors;

/* From the type of each input. */
Factors factors_of(unsigned extras, const DType *inputs);
Factors factors_of_views(unsigned extras, const View *inputs);

static inline bool factors_are_scaled(const Factors *factors, int side)
{
    return factors->types[side][FACTOR_SCALE] || factors->types[side][FACTOR_ZERO];
}

static inline bool factors_are_sparse(const Factors *factors)
{
    return factors->types[0][FACTOR_POSITIONS] || factors->types[1][FACTOR_POSITIONS];
}

/* Whether they are numbers that the lanes multiply as they lie. */
static inline bool factors_are_plain(unsigned extras, DType a, DType b)
{
    return !extras && dtype_product(a, b) != DTYPE_NONE;
}

/* What a factor that is scaled, or narrow beside a wide one, is converted to: the type of a wide
 * factor that is not scaled, or else f32. DTYPE_NONE if there is no such factor. */
DType factors_read_type(const Factors *factors);
/* DTYPE_NONE if they cannot be multiplied. Two 8-bit floats can, as they are. */
DType factors_sum_type(const Factors *factors);
/* What keeps a machine from reading them, or NULL. */
const char *factors_problem(const Factors *factors);

/* The type with arithmetic that holds a factor's elements once they are read. */
DType factors_decoded_type(const Factors *factors, int side);
/* Whether reading a factor takes more than loading it. */
bool factors_need_decoding(const Factors *factors, int side);

/* The points of a nest by role. `strides` are the result's, and then those of each input. Starting
 * results afresh takes a pass over them, so K is then at least 1. */
void factors_measure(const Shape *shape, unsigned extras, const int64_t *const *strides,
                     bool accumulate, int64_t sizes[ROLE_COUNT]);

#endif
