/* What costs the same on every family of machines. Every function is pure and quick. */
#ifndef KILN_TARGETS_COST_H
#define KILN_TARGETS_COST_H

#include "support/shape.h"
#include "targets/target.h"

/* The bytes that DRAM moves, in whole bursts, to reach a nest of elements whose first is at
 * `address`. Strides are in elements, and in any order. An element that the nest visits twice is
 * moved once. The result saturates far beyond any memory's size rather than overflow. */
int64_t cost_dram_bytes(const Target *target, int64_t address, DType dtype, const Shape *shape,
                        const int64_t *strides);
/* The sustained rate. */
double cost_dram_bytes_per_cycle(const Target *target);
double cost_dram_latency_cycles(const Target *target);
double cost_cycles_in(const Target *target, double seconds);

/* One operation, or one multiply-add, on each of `elements` elements. */
double cost_vector_cycles(const Target *target, int64_t elements, bool slow);
/* Folding `elements` elements into `results` results. */
double cost_reduce_cycles(const Target *target, int64_t elements, int64_t results);

/* The peak of the whole chip against which products of `dtype` are measured. For those on the lanes
 * it is the lanes' own only where they are the faster unit. */
double cost_peak_macs_per_cycle(const Target *target, DType dtype, bool on_matrix_unit);

#endif
