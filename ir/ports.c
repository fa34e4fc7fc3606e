#include "ir/ports.h"

#include "ir/types.h"

bool ir_list_ports(const IrModule *module, IrPorts *inputs, IrPorts *outputs, Arena *arena)
{
    const IrGraph *graph = module->graph;
    bool ok = true;
    for (int t = 0; module->tiles && t < module->tiles->tensors.count && ok; t++) {
        const TileTensor *tensor = &module->tiles->tensors.items[t];
        IrPorts *ports = tensor->kind == TILE_INPUT ? inputs : outputs;
        if (tensor->kind == TILE_INPUT || tensor->kind == TILE_OUTPUT)
            ok = ARRAY_PUSH(arena, ports,
                            (IrListedPort){tensor->name, tensor->dtype, tensor->shape});
    }
    for (IrValue v = 0; !module->tiles && v < graph->nodes.count && ok; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        ok = node->op != IR_INPUT ||
             ARRAY_PUSH(arena, inputs,
                        (IrListedPort){node->name, node->type.dtype, node->type.shape});
    }
    for (int i = 0; !module->tiles && i < graph->outputs.count && ok; i++) {
        const IrType *type = &ir_graph_node(graph, graph->outputs.items[i].value)->type;
        ok = ARRAY_PUSH(arena, outputs,
                        (IrListedPort){graph->outputs.items[i].name, type->dtype, type->shape});
    }
    return ok;
}

static const IrPort plain_port;

const IrPort *ir_port(const IrGraph *graph, const char *name, bool is_output)
{
    for (int i = 0; i < graph->ports.count; i++) {
        const IrPort *port = &graph->ports.items[i];
        if (port->is_output == is_output && strcmp(port->name, name) == 0)
            return port;
    }
    return &plain_port;
}

IrPort *ir_declare_port(IrGraph *graph, const char *name, bool is_output)
{
    const IrPort *known = ir_port(graph, name, is_output);
    if (known != &plain_port)
        return (IrPort *)known;
    IrPort port = {arena_string(&graph->arena, name), is_output};
    return port.name && ARRAY_PUSH(&graph->arena, &graph->ports, port)
               ? &graph->ports.items[graph->ports.count - 1]
               : NULL;
}

int ir_state_count(const IrGraph *graph)
{
    int count = 0;
    for (int i = 0; i < graph->ports.count; i++)
        count = (int)max_i64(count, graph->ports.items[i].state);
    return count;
}

IrValue ir_state_input(const IrGraph *graph, int state)
{
    const char *name = NULL;
    for (int i = 0; i < graph->ports.count; i++) {
        const IrPort *port = &graph->ports.items[i];
        name = port->state == state && !port->is_output ? port->name : name;
    }
    for (IrValue v = 0; name && v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        if (node->op == IR_INPUT && strcmp(node->name, name) == 0)
            return v;
    }
    return IR_NONE;
}

bool ir_updates_state(const IrGraph *graph, const IrOutput *output)
{
    const IrNode *node = ir_graph_node(graph, output->value);
    const IrNode *whole = node->op == IR_UPDATE ? ir_graph_node(graph, node->inputs[0]) : NULL;
    int state = whole && whole->op == IR_INPUT ? ir_port(graph, whole->name, false)->state : 0;
    return state && state == ir_port(graph, output->name, true)->state;
}

int64_t ir_length_value(const IrGraph *graph, int index)
{
    return graph->length_values ? graph->length_values[index] : graph->lengths.items[index].most;
}

static const char *find_fault(const IrGraph *graph, const IrPort *port, const IrType *type)
{
    for (int d = 0; d < MAX_RANK; d++) {
        const Length *length =
            port->lengths[d] ? &graph->lengths.items[port->lengths[d] - 1] : NULL;
        if (length && (d >= type->shape.rank || length->most > type->shape.dims[d]))
            return "an axis has no room for its length";
    }
    if (port->finds && (!ir_type_equal(type, &(IrType){DTYPE_I64}) ||
                        graph->lengths.items[port->finds - 1].kind != LENGTH_FOUND))
        return "only an i64 scalar finds a length, and only one that is declared as found";
    IrValue input = port->state && port->is_output ? ir_state_input(graph, port->state) : IR_NONE;
    if (input != IR_NONE && !ir_type_equal(type, &ir_graph_node(graph, input)->type))
        return "a state's output must have the type of its input";
    return NULL;
}

static bool verify_port(const IrGraph *graph, const char *name, bool is_output, IrValue value,
                        Error *error)
{
    const char *fault =
        find_fault(graph, ir_port(graph, name, is_output), &ir_graph_node(graph, value)->type);
    if (!fault)
        return true;
    error_set(error, ERROR_INPUT, "%s", fault);
    return error_blame(error, "port", name);
}

bool ir_verify_ports(const IrGraph *graph, Error *error)
{
    bool ok = true;
    for (IrValue v = 0; v < graph->nodes.count && graph->ports.count && ok; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        ok = node->op != IR_INPUT || verify_port(graph, node->name, false, v, error);
    }
    for (int i = 0; i < graph->outputs.count && ok; i++)
        ok = verify_port(graph, graph->outputs.items[i].name, true, graph->outputs.items[i].value,
                         error);
    return ok;
}
