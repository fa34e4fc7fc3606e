/* Real numbers as integers, for machines without floats.
 *
 * A number is q * scale + offset, clipped. Only q is computed on the device, so multiplying by a
 * constant, adding one and clipping cost nothing until the number is needed at some step. All of
 * that is then one bias, one `rescale` and one clamp, which is how such hardware requantizes. */
#ifndef KILN_PASSES_FIXED_NUMBER_H
#define KILN_PASSES_FIXED_NUMBER_H

#include "ir/builder.h"

typedef struct {
    double low, high;
    bool is_guess; /* so loose that only adding and comparing keep enough bits */
} Interval;

typedef struct {
    IrValue q;             /* any integer of up to 32 bits; IR_NONE for a constant, the offset */
    IrValue scale, offset; /* f64 constants that broadcast against q */
    double least, most;    /* the clip */
    Interval interval;     /* in which the number is expected */
} Fixed;

typedef struct {
    IrBuilder *b;
    Rounding rounding;
} FixedBuilder;

/* The expected peak of an intermediate value takes this many bits, which leaves it room to grow. */
enum { FIXED_BITS = 24 };

Fixed fixed_of(IrBuilder *b, IrValue q, double scale, double offset, Interval interval);
Fixed fixed_constant(IrBuilder *b, IrValue x);
Fixed fixed_number(IrBuilder *b, double number);

bool interval_is_masked(Interval x);
/* The largest magnitude, leaving out an end that only a mask would have. */
double interval_peak(Interval x);
Interval interval_union(Interval x, Interval y);
Interval interval_product(Interval x, Interval y);
/* The power of two at which the peak takes at most so many bits. */
double interval_step(Interval interval, int bits);

/* With a constant. */
Fixed fixed_times(FixedBuilder *f, Fixed x, Fixed factor);
Fixed fixed_plus(FixedBuilder *f, Fixed x, Fixed term);
Fixed fixed_clip(Fixed x, IrOp op, double bound); /* by max or min */

/* The i32 that counts the number in steps, clipped. */
IrValue fixed_at(FixedBuilder *f, Fixed x, double step);
/* Rounds to integers, as the machine requantizes. Clipping stays pending. */
Fixed fixed_round(FixedBuilder *f, Fixed x);
/* The same, and converts to an integer type. */
IrValue fixed_saturate(FixedBuilder *f, Fixed x, DType dtype);

/* Whether all elements have the same positive scale and the same offset, and nothing is clipped. */
bool fixed_is_uniform(const IrBuilder *b, Fixed x, double *scale, double *offset);
/* The number in such a form, with an offset that is a whole number of steps. */
Fixed fixed_make_uniform(FixedBuilder *f, Fixed x, double *scale, int64_t *zero);
/* The same without an offset, as an i32. */
IrValue fixed_centred(FixedBuilder *f, Fixed x, double *step);

IrValue fixed_rescale(FixedBuilder *f, IrValue x, IrValue factor, int shift);
IrValue fixed_clamp(IrBuilder *b, IrValue x, double least, double most);

#endif
