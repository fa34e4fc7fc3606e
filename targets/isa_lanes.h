/* The validator's part for what has lanes: types after a mnemonic, guards, and operands of lanes.
 */
#ifndef KILN_TARGETS_ISA_LANES_H
#define KILN_TARGETS_ISA_LANES_H

#include "targets/isa.h"

/* The types and the guard. The functions below assume that it has passed. */
bool isa_check_mode(const IsaInstruction *instruction, Error *error);

/* Each checks one operand's registers and form, but not its `value`, `items` or `space` as such. */
bool isa_check_lanes(const IsaInstruction *instruction, int index, Error *error);
bool isa_check_address(const IsaOperand *address, Error *error);
bool isa_check_fragment(const IsaOperand *fragment, const Target *target, Error *error);

/* How operands that have each passed fit together: their counts of values, and overlap. */
bool isa_check_ranges(const IsaInstruction *instruction, Error *error);

#endif
