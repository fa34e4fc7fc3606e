/* The list of families. */
#include "runtime/family.h"

#include "runtime/systolic/engines.h"

static const RuntimeFamily families[] = {
    [FAMILY_SYSTOLIC] = {systolic_run, systolic_time},
};

const RuntimeFamily *family_of_target(const Target *target)
{
    return &families[target->family];
}
