/* Draws a module for Graphviz, with the kernels that tiling would make of a graph. */
#ifndef KILN_COMPILER_PICTURE_H
#define KILN_COMPILER_PICTURE_H

#include "ir/tile.h"
#include "targets/target.h"

/* A graph shows its kernels if it has fused groups, or if it `is_final`. `target` may be NULL. */
bool picture_draw(Text *text, const IrModule *module, const Target *target, bool is_final,
                  Error *error);

#endif
