#include "cli/padded.h"

#include <stdlib.h>

#include "ir/ports.h"

bool padded_prepare(Invocation *call, Tensor **inputs, Tensor **outputs)
{
    IrGraph *graph = call->module.graph;
    IrPorts ports[2] = {0};
    graph->length_values = machine_lengths(call->machine->machine);
    if (!ir_list_ports(&call->module, &ports[0], &ports[1], &call->arena))
        return error_no_memory(&call->error);
    const Tensor *given = *inputs;
    *inputs = ARENA_NEW(&call->arena, Tensor, ports[0].count);
    *outputs = ARENA_NEW(&call->arena, Tensor, ports[1].count);
    for (int i = 0; i < ports[0].count && *inputs; i++) {
        const IrListedPort *port = &ports[0].items[i];
        bool is_state = ir_port(graph, port->name, false)->state;
        Tensor *padded = &(*inputs)[i];
        *padded = (Tensor){is_state ? port->dtype : given->dtype, port->shape};
        if (!(padded->data = arena_alloc(&call->arena, (size_t)tensor_bytes(padded), 1)))
            return error_no_memory(&call->error);
        if (!is_state)
            lengths_spread(padded->data, &port->shape, given++);
    }
    return (*inputs && *outputs) || error_no_memory(&call->error);
}

void padded_collect(Invocation *call, Tensor *all, Tensor *outputs)
{
    const IrGraph *graph = call->module.graph;
    IrPorts ports[2] = {0};
    int64_t lengths[LENGTHS_MAX];
    memcpy(lengths, graph->length_values, sizeof lengths);
    if (!ir_list_ports(&call->module, &ports[0], &ports[1], &call->arena))
        error_no_memory(&call->error);
    for (int i = 0; i < ports[1].count; i++) {
        LengthId id = ir_port(graph, ports[1].items[i].name, true)->finds;
        if (id)
            lengths[id - 1] =
                min_i64(max_i64(scalar_to_int(scalar_load(DTYPE_I64, all[i].data, 0)), 0),
                        graph->lengths.items[id - 1].most);
    }
    for (int i = 0; i < ports[1].count; i++) {
        const IrPort *port = ir_port(graph, ports[1].items[i].name, true);
        if (port->state || port->finds) {
            free(all[i].data);
            continue;
        }
        *outputs = (Tensor){all[i].dtype, lengths_shape(&all[i].shape, port->lengths, lengths),
                            all[i].data};
        lengths_collect(outputs++, all[i].data, &all[i].shape);
    }
}
