/* Saturation is counted in one of two ways. Where the model quantizes a tensor itself, the
 * interpreter has the numbers that are about to be clipped. Where the compiler does, an element was
 * clipped if the program has it beyond an end of the range; or at the end, and the model beyond. */
#include <math.h>
#include <stdlib.h>

#include "cli/layers.h"
#include "compiler/backend.h"

/* A use that a layer has for one of the interpreter's values. */
typedef struct Need {
    Layer *layer;
    const IrUnclipped *unclipped; /* NULL for the layer's own value */
    const struct Need *next;
} Need;

typedef struct {
    IrBuilder b;
    const Need **needs;        /* of each value */
    const IrValue *quantizers; /* the model's own */
} Measurer;

static double share(int64_t part, int64_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}

/* A range that starts at zero does the work of a ReLU, which quantizers then leave out. */
static double share_out_of_range(const IrUnclipped *range, const Tensor *unclipped)
{
    int64_t count = shape_elements(&unclipped->shape), clipped = 0;
    for (int64_t i = 0; i < count; i++) {
        double x = scalar_load_double(unclipped->dtype, unclipped->data, i);
        clipped += x > range->high || (x < range->low && range->zero != range->low);
    }
    return share(clipped, count);
}

/* How far beyond one end of a range an element is, in the program and in the model. */
static bool is_clipped(double got, double expected, double step)
{
    return got > step / 2 || (got > -step / 2 && expected > step / 2);
}

static double share_clipped(const Layer *layer, const Tensor *expected)
{
    int64_t count = shape_elements(&expected->shape), clipped = 0;
    for (int64_t i = 0; i < count; i++) {
        const IrRange *range = &layer->ranges.items[i % layer->ranges.count];
        double x = scalar_load_double(layer->got.dtype, layer->got.data, i);
        double y = scalar_load_double(expected->dtype, expected->data, i);
        clipped += is_clipped(x - range->high, y - range->high, range->step) ||
                   is_clipped(range->low - x, range->low - y, range->step);
    }
    return share(clipped, count);
}

static void observe(void *observer, IrValue value, const void *data)
{
    const Measurer *m = observer;
    const Tensor tensor = {ir_dtype(&m->b, value), ir_shape(&m->b, value), (void *)data};
    for (const Need *need = m->needs[value]; need; need = need->next) {
        Layer *layer = need->layer;
        if (need->unclipped) {
            layer->saturation = share_out_of_range(need->unclipped, &tensor);
            continue;
        }
        layer->likeness = compare_likeness(&layer->got, &tensor);
        if (layer->ranges.count && isnan(layer->saturation))
            layer->saturation = share_clipped(layer, &tensor);
    }
}

static bool add_need(Measurer *m, Arena *arena, IrValue value, Need need)
{
    need.next = m->needs[value];
    return (m->needs[value] = arena_copy(arena, &need, 1, sizeof need)) != NULL;
}

static bool add_needs(Measurer *m, Arena *arena, Layer *layer)
{
    IrUnclipped *found = ARENA_NEW(arena, IrUnclipped, 1);
    IrValue value = layer->tap->term.value;
    bool has_copy = layer->ranges.count && m->quantizers[value] != IR_NONE;
    return found && add_need(m, arena, value, (Need){layer}) &&
           (!ir_find_unclipped(&m->b, has_copy ? m->quantizers[value] : value, found) ||
            add_need(m, arena, found->value, (Need){layer, found}));
}

static bool list_layers(Invocation *call, const Runner *runner, Measurer *m, Layers *layers)
{
    const Program *program = api_program(call->program);
    const IrGraph *graph = m->b.graph;
    const kiln_tensor *output = runner->outputs + runner->own_count;
    if (program->values.count != graph->taps.count)
        return error_set(&call->error, ERROR_INPUT, "%s changed while it was being verified",
                         call->operand);
    *layers = (Layers){ARENA_NEW(&call->arena, Layer, graph->taps.count), graph->taps.count};
    bool ok = layers->items && m->needs;
    for (int i = 0; i < layers->count && ok; i++) {
        Layer *layer = &layers->items[i];
        *layer = (Layer){&graph->taps.items[i], &program->values.items[i],
                         backend_taps(program)[i].ranges, .saturation = NAN};
        if (*layer->value->why_lost)
            continue;
        if (!layer->tap->is_input || layer->ranges.count)
            ok = api_private_tensor(output, &layer->got, &call->error) &&
                 add_needs(m, &call->arena, layer);
        output++;
    }
    return ok || error_no_memory(&call->error);
}

/* Each value is compared as it is made, so few are held at once. */
static bool interpret(Invocation *call, const Runner *runner, const CompileOptions *options,
                      Measurer *m)
{
    const IrGraph *graph = m->b.graph;
    Tensor *outputs = ARENA_NEW(&call->arena, Tensor, graph->outputs.count);
    if (!runner_interpret(call, runner, options, (IrHooks){.observe = observe, .observer = m},
                          outputs))
        return false;
    for (int i = 0; i < graph->outputs.count; i++)
        free(outputs[i].data);
    return true;
}

bool layers_measure(Invocation *call, Runner *runner, CompileOptions options, Layers *layers)
{
    options.bindings.taps_values = options.bindings.taps_inputs = true;
    options.dump = (DumpOptions){0};
    options.pin_count = 0; /* the kernels are others */
    kiln_program *program =
        api_adopt_program(compile_file(call->operand, &options, &call->error), &call->error);
    ir_graph_destroy(call->module.graph);
    call->module = (IrModule){0};
    if (!program || !runner_switch(call, runner, program) || !runner_run(call, runner) ||
        !compile_read(&call->module, call->operand, &options.bindings, &call->error))
        return false;
    IrGraph *graph = call->module.graph;
    Measurer m = {{graph, &call->error}, ARENA_NEW(&call->arena, const Need *, graph->nodes.count)};
    return (m.quantizers = ir_find_quantizers(&m.b)) && list_layers(call, runner, &m, layers) &&
           interpret(call, runner, &options, &m);
}
