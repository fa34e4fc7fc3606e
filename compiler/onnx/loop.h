/* What Loop and Scan have in common: a loop that runs on the device, or is unrolled where its turns
 * differ in something that must be known at compile time. */
#ifndef KILN_COMPILER_ONNX_LOOP_H
#define KILN_COMPILER_ONNX_LOOP_H

#include "compiler/onnx/scope.h"

typedef struct OnnxLoop OnnxLoop;

/* Imports one turn. `operands` are the carried values and then a row of each scanned one; `results`
 * are the next carried values and then those to stack. Returns whether to go on, as a bool scalar,
 * or IR_NONE for always. Any of these results may be blocked. */
typedef IrValue OnnxTurn(IrBuilder *b, const OnnxLoop *loop, IrValue turn, const IrValue *operands,
                         IrValue *results);

struct OnnxLoop {
    const OnnxNode *node; /* which has an output for each result */
    int64_t limit;        /* or IR_NO_LIMIT */
    IrValue trips;        /* IR_NONE, or a limit that comes at run time: the node's first input */
    IrValue condition;    /* for the first turn: the node's second input, or IR_NONE */
    OnnxList initial;
    OnnxList scanned; /* along their first axes, which have `limit` rows */
    OnnxTurn *import_turn;
    const void *context;
    bool prefers_unrolling;
};

/* Gives the last carried values, and then the stacks of those outputs that are needed. */
bool onnx_import_loop(IrBuilder *b, const OnnxLoop *loop, IrValue *results);

/* Checks that the operands from `first` on are there, and an output for each of `count` carried. */
bool onnx_check_carried(IrBuilder *b, const OnnxNode *node, int first, int count);

OnnxLowering onnx_lower_scan;

/* Whether a bool scalar is constant, and if so which. IR_NONE is true. */
bool onnx_is_decided(IrBuilder *b, IrValue condition, bool *value);

#endif
