/* What a graph or a program remembers of its model, so that a report can state its conditions and
 * account for every node. It changes nothing on the machine. IR text and assembly spell it alike.
 */
#ifndef KILN_SUPPORT_PROVENANCE_H
#define KILN_SUPPORT_PROVENANCE_H

#include "support/lexer.h"
#include "support/text.h"

/* Program files store these numbers. */
typedef enum {
    FATE_KEPT = 0,
    FATE_VIEW = 1,     /* it only rearranges a tensor, which its readers then read in place */
    FATE_FOLDED = 2,   /* it is computed as the program is compiled */
    FATE_REMOVED = 3,  /* it does nothing, or nothing that is still needed */
    FATE_EXPANDED = 4, /* the nodes of its function or subgraphs stand for it */
    FATE_UNUSED = 5,   /* no output depends on it */
    FATE_SKIPPED = 6,  /* it cannot be compiled, and was left out */
    FATE_COUNT
} Fate;

extern const char *const fate_names[FATE_COUNT];

typedef struct {
    const char *name, *op;
    Fate fate;
    const char *pass; /* in which it left the graph; empty if it has not */
} ModelNode;

typedef struct {
    const char *name;
    int64_t size;
} BoundDim;

/* Starts zeroed. */
typedef struct {
    const char *precision; /* what was asked for; NULL keeps the model's */
    const char *options;   /* those that steered the passes, as on a command line; or NULL */
    ARRAY(BoundDim) dims;
    ARRAY(ModelNode) nodes;
} Provenance;

static inline bool provenance_is_empty(const Provenance *provenance)
{
    return !provenance->precision && !provenance->options && !provenance->dims.count &&
           !provenance->nodes.count;
}

/* Between braces, and with a line for each item. */
void provenance_print(Text *text, const Provenance *provenance);
void provenance_parse(Lexer *lexer, Arena *arena, Provenance *provenance);

#endif
