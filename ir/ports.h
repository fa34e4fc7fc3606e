/* What a graph says of its inputs and outputs beside their types: which dimensions have run-time
 * lengths, and which tensors are state. */
#ifndef KILN_IR_PORTS_H
#define KILN_IR_PORTS_H

#include "ir/tile.h"

typedef struct {
    const char *name;
    DType dtype;
    Shape shape;
} IrListedPort;

typedef ARRAY(IrListedPort) IrPorts;

/* Of a module at any stage, in order. False when memory runs out. */
bool ir_list_ports(const IrModule *module, IrPorts *inputs, IrPorts *outputs, Arena *arena);

/* Zeroed if the graph says nothing of it. */
const IrPort *ir_port(const IrGraph *graph, const char *name, bool is_output);
/* Adds one if need be. NULL when memory runs out. */
IrPort *ir_declare_port(IrGraph *graph, const char *name, bool is_output);
int ir_state_count(const IrGraph *graph);
/* The input of a state, or IR_NONE. */
IrValue ir_state_input(const IrGraph *graph, int state);
/* Whether an output is its state's input with a part replaced, so that only this need be stored. */
bool ir_updates_state(const IrGraph *graph, const IrOutput *output);

/* What the interpreters take a length for. */
int64_t ir_length_value(const IrGraph *graph, int index);

/* Checks each against the type of its tensor. */
bool ir_verify_ports(const IrGraph *graph, Error *error);

#endif
