#include "runtime/energy.h"

const char *energy_part_name(EnergyPart part)
{
    static const char *const names[ENERGY_PART_COUNT] = {
        [ENERGY_MACS] = "macs",
        [ENERGY_OPERATIONS] = "operations",
        [ENERGY_INSTRUCTIONS] = "instructions",
        [ENERGY_REGISTERS] = "registers",
        [ENERGY_ACCUMULATOR] = "accumulator",
        [ENERGY_SCRATCHPAD] = "scratchpad",
        [ENERGY_SRAM] = "sram",
        [ENERGY_CACHE] = "cache",
        [ENERGY_MESH] = "mesh",
        [ENERGY_DRAM] = "dram",
        [ENERGY_IO] = "io",
        [ENERGY_INTERCONNECT] = "interconnect",
        [ENERGY_STATIC] = "static",
    };
    return names[part];
}

static double operation_joules(const Target *target, DType dtype)
{
    PricedType type = format_priced_as((int)dtype);
    if (type >= PRICED_LANE_COUNT)
        type = type == PRICED_TF32 ? PRICED_F32 : PRICED_BF16;
    return target->energy.operations[type];
}

static void price_arithmetic(const Target *target, const EventCounts *events, double *parts)
{
    for (int format = 0; format < FORMAT_LIMIT; format++)
        if (events->macs[format] > 0)
            parts[ENERGY_MACS] +=
                events->macs[format] * target->energy.macs[format_priced_as(format)];
    for (int dtype = 0; dtype < DTYPE_LIMIT; dtype++)
        if (events->operations[dtype] > 0)
            parts[ENERGY_OPERATIONS] +=
                events->operations[dtype] * operation_joules(target, (DType)dtype);
}

/* What a family lacks has no price. A wafer's DRAM is its tiers. */
static void price_traffic(const Target *target, const TimingCounts *counts, double *parts)
{
    const EventCounts *events = &counts->events;
    parts[ENERGY_REGISTERS] = events->register_bytes * target->energy.registers;
    parts[ENERGY_ACCUMULATOR] = events->accumulator_bytes * target->energy.accumulator;
    parts[ENERGY_SCRATCHPAD] = events->scratchpad_bytes * target->energy.scratchpad;
    parts[ENERGY_SRAM] = (double)counts->sram_bytes * target->energy.sram;
    parts[ENERGY_CACHE] = (double)counts->grid.l2_bytes * target->energy.cache;
    parts[ENERGY_MESH] = (double)counts->mesh.link_bytes * target->energy.mesh;
    parts[ENERGY_IO] = (double)counts->mesh.io_bytes * target->energy.io;
    parts[ENERGY_INTERCONNECT] = events->sent_joules;
    parts[ENERGY_DRAM] = (double)counts->dram_bytes * target->energy.dram;
    for (int i = 0; i < target->io.tier_count; i++)
        parts[ENERGY_DRAM] += events->tier_bytes[i] * target->io.tiers[i].joules_per_byte;
}

Energy energy_of(const Target *target, const TimingCounts *counts)
{
    Energy energy = {0};
    double instructions =
        target->family == FAMILY_WAFER ? counts->events.instructions : (double)counts->instructions;
    price_arithmetic(target, &counts->events, energy.parts);
    price_traffic(target, counts, energy.parts);
    energy.parts[ENERGY_INSTRUCTIONS] = instructions * target->energy.instruction;
    energy.parts[ENERGY_STATIC] =
        target->power.static_watts * (double)counts->cycles / target->clock.frequency_hz;
    for (int part = 0; part < ENERGY_DRAM; part++)
        energy.on_chip += energy.parts[part] *= target->energy.scale;
    for (int part = 0; part < ENERGY_PART_COUNT; part++)
        energy.total += energy.parts[part];
    return energy;
}
