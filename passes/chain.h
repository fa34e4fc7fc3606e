/* A chain: the values that lead to one result, its exit, within the last few kernels. It is cut
 * into bands by asking for a band of the exit, and working back to what each value must give. */
#ifndef KILN_PASSES_CHAIN_H
#define KILN_PASSES_CHAIN_H

#include "passes/band.h"
#include "passes/kernel_list.h"
#include "passes/rebuild.h"

enum { CHAIN_MAX_KERNELS = 32, CHAIN_MAX_LINKS = 768 };

typedef struct {
    IrValue value;
    int uses;     /* by other links */
    Band band;    /* all that its users need */
    int64_t done; /* while bands are emitted: where the last one ended */
    IrValue emitted;
} Link;

typedef struct {
    const KernelList *list;
    /* For each value, the kernel after which it can be had, or -1 if it needs none. */
    int *makers;
    int *places; /* of each value among the links, if that link is indeed the value's */
    int first_kernel;
    int count;
    Link links[CHAIN_MAX_LINKS]; /* from the exit backwards */
} Chain;

/* False when memory runs out. */
bool chain_prepare(Chain *chain, const KernelList *list, Arena *arena);

/* Gathers what the kernels from `first_kernel` on make for `exit`, or fewer of them if others read
 * their results too, or a region opens or closes between. */
void chain_gather(Chain *chain, IrValue exit, int first_kernel);
/* NULL for a value that is not in the chain. */
Link *chain_link(Chain *chain, IrValue value);

/* Gives each link its band. Returns the first kernel from which on all can work in such bands. */
int chain_spread(Chain *chain, Band of_exit);

/* Emits the chain once for each band of `rows` along the exit's axis, and joins the results. */
IrValue chain_emit(Chain *chain, Rebuild *r, int axis, int64_t rows);

#endif
