/* What one instruction costs on a systolic machine. The timing engine charges these, and the tile
 * search estimates with them. Every function is pure and quick. */
#ifndef KILN_TARGETS_SYSTOLIC_COST_H
#define KILN_TARGETS_SYSTOLIC_COST_H

#include "targets/cost.h"

typedef struct {
    double occupied; /* until the unit can start its next instruction */
    double latency;  /* until the last result is written, from the start; at least `occupied` */
} UnitCycles;

/* A product of `sizes[ROLE_BATCH]` pairs of M x K and K x N matrices on one core, whose
 * matrix.count arrays share it. The ws dataflow holds the K x N operand, and is holds the other. */
UnitCycles systolic_matrix_cycles(const Target *target, const TargetFormat *format,
                                  const int64_t sizes[ROLE_COUNT]);

/* The on-chip side of a transfer, padding and repeats included. The port is as wide as the lanes,
 * or as DRAM if that is wider. */
double systolic_port_cycles(const Target *target, DType dtype, int64_t elements);

/* A transfer with both ends on the chip, through a port as wide as the lanes. It has no latency. */
double systolic_copy_cycles(const Target *target, int64_t elements);

#endif
