/* The list of families, and how each starts an entry. */
#include "runtime/family.h"

#include "runtime/simt/engines.h"
#include "runtime/systolic/engines.h"
#include "runtime/wafer/engines.h"

static const RuntimeFamily families[] = {
    [FAMILY_SYSTOLIC] = {systolic_run, systolic_time},
    [FAMILY_SIMT] = {simt_run, simt_time, simt_prepare, simt_release},
    [FAMILY_WAFER] = {wafer_run, wafer_time, wafer_prepare, wafer_release},
};

const RuntimeFamily *family_of_target(const Target *target)
{
    return &families[target->family];
}

void launch_set_registers(const Launch *launch, int64_t *registers)
{
    registers[ISA_REGISTER_CHIP] = link_port_chip(launch->port);
    for (int i = 0; i < launch->entry->lengths.count; i++)
        registers[ISA_REGISTER_FIRST_LENGTH + i] = launch->lengths[i];
}
