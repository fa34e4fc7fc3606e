/* Decides whether a result agrees with the interpreter's. */
#ifndef KILN_IR_COMPARE_H
#define KILN_IR_COMPARE_H

#include "ir/tile.h"

typedef struct {
    int64_t mismatches, first_mismatch;
    int64_t nonfinite_mismatches;        /* those of them that are NaN or infinite on either side */
    double largest_error, largest_value; /* among the finite elements */
} Comparison;

/* The relative size of two units in the last place of a float narrower than f32; otherwise 0. */
double compare_format_coarseness(DType dtype);
/* That of the narrowest float that a module computes in, or two steps of a byte if it quantizes. An
 * f32 output is no more exact than that. */
double compare_coarseness(const IrModule *module);

/* The tensors have one type and shape. Integers, infinities and NaNs must be equal. Sums round
 * differently in different orders, so other floats may differ by 1e-3 of their value, plus 1e-4 of
 * the tensor's largest, plus 1e-6. `coarseness` replaces each of the first two if it is larger. */
Comparison compare_tensors(const Tensor *got, const Tensor *expected, double coarseness);
/* The same, with `slack` added to what each float may differ by. */
Comparison compare_with_slack(const Tensor *got, const Tensor *expected, double coarseness,
                              double slack);

/* How like the expected one a tensor is, as a signal. Elements that agree in being NaN, infinite or
 * the fill of a mask count for nothing. */
typedef struct {
    double noise;  /* its power over the signal's: 0 if they are equal, and perhaps infinite */
    double cosine; /* NaN if an element is finite on one side only */
} Likeness;

Likeness compare_likeness(const Tensor *got, const Tensor *expected);
double compare_sqnr_db(double noise);

#endif
