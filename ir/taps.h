/* Taps: the model's named values, followed through the passes without holding anything alive.
 *
 * No pass sees a tap or counts it as a use, so a graph is rewritten alike with and without them. A
 * value that dies loses its tap, unless it only rearranges, converts or dequantizes values that
 * live: those steps are then kept aside, and emitted again when the taps become outputs. */
#ifndef KILN_IR_TAPS_H
#define KILN_IR_TAPS_H

#include "ir/quantized_range.h"

/* A value of the graph, or else a node that has left it, with a term for each of its inputs. */
typedef struct IrTerm {
    IrValue value;
    const IrNode *node;
    struct IrTerm *inputs;
} IrTerm;

struct IrTap {
    const char *name, *node, *op; /* in the model: of the value, and of the node that gives it */
    int read_count;
    const int *reads; /* the earlier taps that this node reads */
    IrTerm term;
    const char *why_lost; /* NULL while the value exists */
    int output;           /* the output that it has become, or -1 */
    IrRanges ranges;      /* of that output, if it is quantized */
    bool is_input;        /* of the model, and so is its own node */
};

#define IR_TAP_IS_CONSTANT "it is a constant, which the compiler works out"

/* Before the values without `uses` are dropped. False when memory runs out. */
bool ir_taps_release(IrGraph *graph, const int *uses);
/* After the values have got new numbers, which are IR_NONE for any that have gone. */
bool ir_taps_renumber(IrGraph *graph, const IrValue *numbers);
/* Adds an output for each value that still exists, after the graph's own. */
bool ir_taps_to_outputs(IrGraph *graph, Error *error);

#endif
