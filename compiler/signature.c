#include "compiler/signature.h"

#include "ir/ports.h"

static ProgramTensor describe_port(const IrGraph *graph, const TileTensor *tensor)
{
    bool is_output = tensor->kind == TILE_OUTPUT;
    ProgramTensor port = {tensor->name,
                          tensor->dtype,
                          tensor->shape,
                          .address = tensor->state ? PROGRAM_IN_PLACE : tensor->address,
                          .allows = tensor->allows,
                          .by = ir_port_scale(graph, tensor->name, is_output)};
    memcpy(port.lengths, ir_port(graph, tensor->name, is_output)->lengths, sizeof port.lengths);
    if (!is_output && dtype_reads_as_f32(port.dtype))
        port.dtype = DTYPE_F32; /* the caller has rounded a tf32 */
    return port;
}

/* A state that the instructions do not reach follows the others. */
static void add_state(Program *program, ProgramState *state, const TileTensor *tensor,
                      const ProgramTensor *port)
{
    if (tensor->kind == TILE_OUTPUT) {
        state->after = *port;
        return;
    }
    state->before = *port;
    state->address = tensor->state ? tensor->address : program->state_bytes;
    program->state_bytes =
        max_i64(program->state_bytes, state->address + tile_tensor_bytes(tensor));
}

static bool add_ports(Program *program, ProgramEntry *entry, const IrModule *module)
{
    bool ok = true;
    for (int i = 0; i < module->tiles->tensors.count && ok; i++) {
        const TileTensor *tensor = &module->tiles->tensors.items[i];
        if (tensor->kind != TILE_INPUT && tensor->kind != TILE_OUTPUT)
            continue;
        const IrPort *role = ir_port(module->graph, tensor->name, tensor->kind == TILE_OUTPUT);
        ProgramTensor port = describe_port(module->graph, tensor);
        if (role->is_passed && module->graph->system.stages.size)
            continue;
        if (role->state)
            add_state(program, &entry->states.items[role->state - 1], tensor, &port);
        else if (role->finds)
            entry->lengths.items[role->finds - 1].address = port.address;
        else if (tensor->kind == TILE_INPUT)
            ok = ARRAY_PUSH(&program->arena, &entry->inputs, port);
        else
            ok = ARRAY_PUSH(&program->arena, &entry->outputs, port);
    }
    return ok;
}

bool signature_add_entry(Program *program, const IrModule *module, Error *error)
{
    const IrGraph *graph = module->graph;
    Arena *arena = &program->arena;
    ProgramEntry entry = {graph->name, .lengths = graph->lengths};
    entry.lengths.capacity = entry.lengths.count;
    entry.lengths.items =
        arena_copy(arena, graph->lengths.items, (size_t)graph->lengths.count, sizeof(Length));
    entry.states.capacity = entry.states.count = ir_state_count(graph);
    entry.states.items = ARENA_NEW(arena, ProgramState, entry.states.count);
    if (!entry.lengths.items || !entry.states.items || !add_ports(program, &entry, module))
        return error_no_memory(error);
    for (int i = 0; i < entry.states.count; i++) {
        if (!entry.states.items[i].before.name || !entry.states.items[i].after.name)
            return error_set(error, ERROR_INPUT, "state %d needs both an input and an output", i);
    }
    return ARRAY_PUSH(arena, &program->entries, entry) || error_no_memory(error);
}
