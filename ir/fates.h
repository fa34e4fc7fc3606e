/* Follows the model's nodes through the passes, by the origins of values and kernels. */
#ifndef KILN_IR_FATES_H
#define KILN_IR_FATES_H

#include "ir/tile.h"

/* Notes which nodes have left the module in the pass that has just run, whose name is borrowed.
 * False when memory runs out. */
bool fates_update(const IrModule *module, const char *pass);

#endif
