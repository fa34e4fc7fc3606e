/* The rules of the wafer family's instructions that their fields do not express. */
#ifndef KILN_TARGETS_WAFER_RULES_H
#define KILN_TARGETS_WAFER_RULES_H

#include "targets/wafer_isa.h"

/* The table's `check_structure`. */
bool wafer_check_structure(const Target *target, const IsaCode *code, int *culprit, Error *error);

#endif
