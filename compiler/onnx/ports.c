#include "compiler/onnx/ports.h"

#include "compiler/onnx/compose.h"
#include "compiler/onnx/sized.h"
#include "ir/ports.h"

static IrPort *declare(IrBuilder *b, const char *name, bool is_output)
{
    IrPort *port = ir_declare_port(b->graph, name, is_output);
    if (!port)
        error_no_memory(b->error);
    return port;
}

/* Inputs. */

static Size size_of_symbol(IrBuilder *b, const OnnxSymbol *symbol)
{
    if (!symbol->addends[0])
        return size_given(b, symbol->name, (SizeRange){symbol->size - symbol->slack, symbol->size});
    Size first = size_of_symbol(b, symbol->addends[0]);
    return size_apply(b, IR_ADD, first, size_of_symbol(b, symbol->addends[1]));
}

IrValue onnx_emit_varying_input(OnnxImporter *importer, const OnnxInput *input, Shape shape)
{
    IrBuilder *b = &importer->builder;
    if (input->constant)
        return ir_fail(b, "it is a constant, so it can neither have a range nor be state");
    IrPort *port = declare(b, input->port.name, false);
    if (!port || !sized_start(b, &importer->model.arena))
        return IR_NONE;
    SizedDims dims = {0};
    for (int d = 0; d < shape.rank; d++) {
        if (!(input->port.varying_axes >> d & 1))
            continue;
        Size size = size_of_symbol(b, onnx_find_symbol(&importer->inputs, input->port.symbols[d]));
        shape.dims[d] = sized_room(b, size);
        port->lengths[d] = (LengthId)(1 + size_length(b, size));
        dims.at[d] = port->lengths[d] ? sized_compact_dim(b, size, shape.dims[d]) : NULL;
    }
    return sized_label(b, onnx_emit_input(b, input, shape), dims);
}

/* Outputs. */

typedef struct {
    OnnxMainGraph *top;
    IrBuilder *b;
    Size found[LENGTHS_MAX]; /* by length */
} Finisher;

static LengthId find_length(Finisher *f, const char *output, int axis, Size size, int64_t room)
{
    IrBuilder *b = f->b;
    Lengths *lengths = &b->graph->lengths;
    size_require(b, size, (SizeRange){0, room});
    if (size_is_derived(b, size))
        return (LengthId)(1 + size_length(b, size));
    for (int i = 0; i < lengths->count; i++) {
        if (lengths->items[i].kind == LENGTH_FOUND && size_equal(f->found[i], size) &&
            lengths->items[i].most <= room)
            return (LengthId)(1 + i);
    }
    if (lengths->count == LENGTHS_MAX) {
        onnx_unsupported(b, "it needs more than %d run-time lengths", LENGTHS_MAX);
        return 0;
    }
    const char *name = onnx_format(&f->top->importer.model, "size %d of %s", axis, output);
    IrPort *port = declare(b, name, true);
    f->found[lengths->count] = size;
    ir_output(b, name, size_value(b, size));
    if (!port ||
        !ARRAY_PUSH(&b->graph->arena, lengths, (Length){port->name, LENGTH_FOUND, 0, room}))
        return error_no_memory(b->error);
    return port->finds = (LengthId)lengths->count;
}

static void size_output(Finisher *f, int index)
{
    IrBuilder *b = f->b;
    IrOutput output = b->graph->outputs.items[index];
    b->origins = ir_node(b, output.value)->origins;
    for (int d = 0; d < ir_rank(b, output.value) && !onnx_failed(b); d++) {
        if (!(sized_axes(b, output.value) >> d & 1))
            continue;
        output.value = sized_compact(b, output.value, d);
        LengthId id = find_length(f, output.name, d, sized_size(b, output.value, d),
                                  ir_dim(b, output.value, d));
        IrPort *port = declare(b, output.name, true);
        if (port)
            port->lengths[d] = id;
    }
    if (!onnx_failed(b))
        b->graph->outputs.items[index] = output;
}

/* State. */

static IrOutput *find_output(const IrGraph *graph, const char *name)
{
    for (int i = 0; i < graph->outputs.count; i++) {
        if (strcmp(graph->outputs.items[i].name, name) == 0)
            return &graph->outputs.items[i];
    }
    return NULL;
}

static const Shape *find_earlier_room(const TileProgram *const *stages, const char *name)
{
    for (; stages && *stages; stages++) {
        for (int i = 0; i < (*stages)->tensors.count; i++) {
            const TileTensor *tensor = &(*stages)->tensors.items[i];
            if (tensor->kind == TILE_INPUT && strcmp(tensor->name, name) == 0)
                return &tensor->shape;
        }
    }
    return NULL;
}

/* The room for both, and for what the other entry keeps there. */
static bool find_room(Finisher *f, const IrNode *before, const IrOutput *after, Shape *room)
{
    IrBuilder *b = f->b;
    const LengthId *ids = ir_port(b->graph, before->name, false)->lengths;
    const LengthId *next_ids = ir_port(b->graph, after->name, true)->lengths;
    Shape next = ir_shape(b, after->value);
    *room = before->type.shape;
    const Shape *earlier = find_earlier_room(f->top->bindings.prefill, before->name);
    for (int d = 0; d < room->rank && earlier; d++) /* chips may have shared out the others */
        room->dims[d] = ids[d] ? earlier->dims[d] : room->dims[d];
    bool fits = ir_dtype(b, after->value) == before->type.dtype && next.rank == room->rank;
    for (int d = 0; d < room->rank && fits; d++) {
        fits = ids[d] || (!next_ids[d] && next.dims[d] == room->dims[d]);
        fits &= !ids[d] || next_ids[d] || next.dims[d] >= room->dims[d];
        room->dims[d] = max_i64(room->dims[d], next.dims[d]);
    }
    return fits;
}

static IrValue behind_labels(const IrBuilder *b, IrValue x)
{
    for (const IrNode *slice; (slice = ir_match(b, x, IR_SLICE)) &&
                              ir_elements(b, x) == ir_elements(b, slice->inputs[0]) &&
                              sized_note(b, x)->node;)
        x = slice->inputs[0];
    return x;
}

/* The update that appends to the input, if the output is that. All else reads both through labels,
 * which become true slices when they are given more room. */
static IrValue find_append(const IrBuilder *b, IrValue input, IrValue output)
{
    IrValue x = behind_labels(b, output);
    const IrNode *update = ir_match(b, x, IR_UPDATE);
    const IrNode *pad = update ? ir_match(b, update->inputs[0], IR_PAD) : NULL;
    return pad && behind_labels(b, pad->inputs[0]) == input ? x : IR_NONE;
}

static bool tie_state(Finisher *f, const OnnxInput *kept, int state)
{
    IrBuilder *b = f->b, plain = sizes_ignored(b);
    OnnxImporter *importer = &f->top->importer;
    IrOutput *output = find_output(b->graph, kept->next);
    IrPort *port = declare(b, kept->port.name, false);
    if (port)
        port->state = state;
    IrValue input = ir_state_input(b->graph, state);
    Shape room;
    if (!output || input == IR_NONE || !find_room(f, ir_node(b, input), output, &room))
        return error_set(b->error, ERROR_INPUT,
                         "%s cannot be kept as %s: they must be tensors of one type and shape, but "
                         "for an axis along which the input has a range, as by --dim NAME=0..1023",
                         onnx_quote(&importer->model, kept->next),
                         onnx_quote(&importer->model, kept->port.name));
    IrValue append = find_append(b, input, output->value);
    IrNode **nodes = b->graph->nodes.items;
    nodes[input]->type.shape = room;
    bool is_in_place = append != IR_NONE;
    for (int d = 0; d < room.rank && is_in_place; d++)
        is_in_place = d == nodes[append]->attributes[IR_UPDATE_AXIS].items[0] ||
                      ir_dim(b, append, d) == room.dims[d];
    if (is_in_place) {
        ((IrValue *)nodes[append]->inputs)[0] = input;
        nodes[append]->type.shape = room;
        output->value = append;
    }
    plain.origins = ir_node(b, output->value)->origins;
    for (int d = 0; d < room.rank; d++)
        output->value = onnx_fit_axis(&plain, output->value, d, room.dims[d], 0);
    if ((port = declare(b, kept->next, true)))
        port->state = state;
    return !onnx_failed(b);
}

bool onnx_finish_ports(OnnxMainGraph *top)
{
    IrBuilder *b = &top->importer.builder;
    IrGraph *graph = b->graph;
    graph->name = top->importer.inputs.entry ? top->importer.inputs.entry : graph->name;
    if (!b->interceptor)
        return true;
    Finisher *f = ARENA_NEW(&top->importer.model.arena, Finisher, 1);
    if (!f)
        return error_no_memory(b->error);
    f->top = top, f->b = b;
    for (int i = 0, count = graph->outputs.count; i < count; i++)
        size_output(f, i);
    for (int i = 0, states = 0; i < top->signature.count && !onnx_failed(b); i++) {
        if (top->signature.items[i]->next)
            tie_state(f, top->signature.items[i], ++states);
    }
    if (graph->ports.count && top->bindings.taps_values)
        onnx_unsupported(b, "the values within a model cannot be kept beside state, or beside an "
                            "input or output whose size varies");
    if (!onnx_failed(b))
        sized_drop_labels(graph);
    return !onnx_failed(b);
}
