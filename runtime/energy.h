/* Prices a run's counts with the energies of its target. docs/energy.md gives the model. */
#ifndef KILN_RUNTIME_ENERGY_H
#define KILN_RUNTIME_ENERGY_H

#include "runtime/timing.h"

/* Those before ENERGY_DRAM are spent on the chip, and follow its voltage. */
typedef enum {
    ENERGY_MACS,
    ENERGY_OPERATIONS,
    ENERGY_INSTRUCTIONS,
    ENERGY_REGISTERS,
    ENERGY_ACCUMULATOR,
    ENERGY_SCRATCHPAD,
    ENERGY_SRAM,
    ENERGY_CACHE,
    ENERGY_MESH,
    ENERGY_DRAM,
    ENERGY_IO,
    ENERGY_INTERCONNECT,
    ENERGY_STATIC,
    ENERGY_PART_COUNT
} EnergyPart;

/* In joules. */
typedef struct {
    double parts[ENERGY_PART_COUNT];
    double on_chip, total;
} Energy;

Energy energy_of(const Target *target, const TimingCounts *counts);
const char *energy_part_name(EnergyPart part);

#endif
