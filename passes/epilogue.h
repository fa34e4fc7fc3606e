/* Epilogues: the elementwise work on a product's result that needs nothing else but a constant for
 * each column. It does not mind how many rows or columns there are, so a pass that widens a product
 * can move it in front of the slices, where it still fuses. */
#ifndef KILN_PASSES_EPILOGUE_H
#define KILN_PASSES_EPILOGUE_H

#include "passes/rebuild.h"
#include "passes/users.h"

enum { EPILOGUE_MAX_MEMBERS = 40, EPILOGUE_MAX_MERGED = 16 };

/* It falls into stages, each of which reads only the last value of the one before. */
typedef struct {
    int count;
    IrValue members[EPILOGUE_MAX_MEMBERS]; /* the first is the product */
    uint64_t stage_ends;                   /* a bit for each member */
    int reached;                           /* the last member that merging has covered */
} Epilogue;

void epilogue_find(Epilogue *epilogue, const Users *users, IrValue product);

static inline IrValue epilogue_reached(const Epilogue *epilogue)
{
    return epilogue->members[epilogue->reached];
}

/* Finds how far the epilogues of a group can be done as one. An op with a constant that only some
 * of them have is given a neutral one for the others, which changes no bit. */
void epilogues_align(Epilogue *group, int count, const Users *users);
/* Does that work on `x`, which has the products' columns side by side and perhaps further rows, and
 * gives each old value its slice of the result, which it returns. */
IrValue epilogues_merge(Epilogue *group, int count, const Users *users, Rebuild *r, IrValue x);

#endif
