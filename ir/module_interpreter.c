/* Interprets a module at any stage, as a machine would run its program. */
#include <stdlib.h>

#include "ir/ports.h"

static bool to_reals(const IrGraph *graph, const IrPorts *ports, Tensor *outputs, Arena *arena,
                     Error *error)
{
    Tensor *reals = arena_copy(arena, outputs, (size_t)ports->count, sizeof *outputs);
    bool ok = reals;
    for (int i = 0; i < ports->count && ok; i++)
        ok =
            real_scale_to_reals(ir_port_scale(graph, ports->items[i].name, true), &reals[i], arena);
    for (int i = 0; i < ports->count; i++) {
        void *data = outputs[i].data;
        ok = ok && ir_copy_output(outputs, i, reals[i], error);
        free(data);
    }
    return ok || error_no_memory(error);
}

bool ir_interpret_module(const IrModule *module, const Tensor *inputs, Tensor *outputs,
                         const IrHooks *hooks, Error *error)
{
    Arena arena = {0};
    IrPorts in = {0}, out = {0};
    Tensor *given = ir_list_ports(module, &in, &out, &arena)
                        ? arena_copy(&arena, inputs, (size_t)in.count, sizeof *inputs)
                        : NULL;
    bool ok = given;
    for (int i = 0; i < in.count && ok; i++)
        ok = real_scale_to_integers(ir_port_scale(module->graph, in.items[i].name, false),
                                    in.items[i].dtype, &given[i], &arena);
    ok = (ok || error_no_memory(error)) &&
         (module->tiles ? tile_interpret(module, given, outputs, error)
                        : ir_interpret_with(module->graph, given, outputs, hooks, error)) &&
         (!module->graph->scales.count || to_reals(module->graph, &out, outputs, &arena, error));
    arena_free(&arena);
    return ok;
}
