/* The SIMT family's rules that its table's fields do not express. */
#ifndef KILN_TARGETS_SIMT_RULES_H
#define KILN_TARGETS_SIMT_RULES_H

#include "targets/simt_isa.h"

/* Each is the `check` of some rows. */
IsaCheck simt_check_launch, simt_check_for, simt_check_block_id, simt_check_wait;
IsaCheck simt_check_id, simt_check_map, simt_check_fma, simt_check_mad, simt_check_index;
IsaCheck simt_check_shuffle, simt_check_load, simt_check_store, simt_check_atomic;
IsaCheck simt_check_mma, simt_check_fragment_transfer, simt_check_fragment_places;

/* The table's `check_structure`. */
bool simt_check_structure(const Target *target, const IsaCode *code, int *culprit, Error *error);

#endif
