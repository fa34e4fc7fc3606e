#include "compiler/system.h"

#include <stdlib.h>

#include "compiler/emitter.h"
#include "ir/collective.h"
#include "ir/ports.h"

/* So that a process maps only the images of its own chips. */
enum { IMAGE_ALIGNMENT = 4096 };

/* What one side of a move reads or writes. */
typedef struct {
    int tensor;
    int64_t start, pitch, shift;
    int64_t rows;    /* that the tensor is */
    LengthId length; /* of those that move, or 0 for all */
} End;

static void emit_transfer(Emitter *e, int opcode, ChipGroup group, End end, IrMove move)
{
    int rank = end.rows > 1 || end.length ? 2 : 1;
    int64_t strides[] = {shape_elements(&e->tiles->tensors.items[end.tensor].shape) / end.rows, 1};
    IsaValue sizes[] = {end.length ? emitter_turn(e->program, tile_length(end.length - 1, 1).region)
                                   : emitter_number(end.rows),
                        emitter_number(move.count)};
    TileRef ref = {REF_TENSOR, end.tensor, .offset = {end.start},
                   .strides = {rank, &strides[2 - rank]}};
    IsaOperand operands[] = {[LINK_TENSOR] = emitter_ref(e, &ref),
                             [LINK_SHAPE] = emitter_items(e, &sizes[2 - rank], rank),
                             [LINK_STRIDE] = {{group.stride}},
                             [LINK_SIZE] = {{group.size}},
                             [LINK_HOP] = {{move.hop}},
                             [LINK_PITCH] = {{end.pitch}},
                             [LINK_SHIFT] = {{end.shift}}};
    emitter_add(e, opcode, operands, COUNT_OF(operands));
}

static void emit_exchange(Emitter *e, TileMark mark)
{
    ChipGroup group = ir_group(mark.lists);
    const int64_t *pitches = mark.lists[IR_EXCHANGE_PITCHES].items;
    int64_t rows = ir_exchange_rows(mark.lists);
    for (int i = 0; i < ir_move_count(mark.lists); i++) {
        IrMove move = ir_move_at(mark.lists, i);
        if (i && move.round != ir_move_at(mark.lists, i - 1).round)
            EMIT(e, ISA_LINK_WAIT, emitter_number(0));
        End from = {move.round ? mark.result : mark.source,
                    move.from,
                    pitches[move.round > 0],
                    move.from_shift,
                    rows,
                    mark.rows};
        End to = {mark.result, move.to, pitches[1], move.to_shift, rows, mark.rows};
        emit_transfer(e, ISA_LINK_SEND, group, from, move);
        emit_transfer(e, ISA_LINK_RECEIVE, group, to, move);
    }
}

bool system_emit_link(const Linking *linking, const TileKernel *mark, Error *error)
{
    Emitter e;
    if (!emitter_start(&e, linking->program, NULL, linking->tiles, mark, error))
        return false;
    if (mark->mark.kind == MARK_AWAIT)
        EMIT(&e, ISA_LINK_WAIT, emitter_number(mark->mark.limit));
    else
        emit_exchange(&e, mark->mark);
    return !error_failed(error);
}

static bool is_passed(const IrModule *module, const TileTensor *tensor, TileTensorKind kind)
{
    return module->graph->system.stages.size && tensor->kind == kind &&
           ir_port(module->graph, tensor->name, kind == TILE_OUTPUT)->is_passed;
}

bool system_passes(const IrModule *module, TileTensorKind kind)
{
    bool passes = false;
    for (int t = 0; t < module->tiles->tensors.count; t++)
        passes |= is_passed(module, &module->tiles->tensors.items[t], kind);
    return passes;
}

bool system_emit_passing(const Linking *linking, const IrModule *module, TileTensorKind kind,
                         Error *error)
{
    Program *program = linking->program;
    const IrSystem *system = &module->graph->system;
    if (!system_passes(module, kind))
        return true;
    Emitter e;
    TileKernel none = {0};
    Text name = {0};
    text_format(&name, "stage %d (%s)", system->stage, kind == TILE_INPUT ? "receive" : "send");
    ProgramKernel kernel = {text_keep(&name, &program->arena), program->code.count};
    if (!emitter_start(&e, program, NULL, linking->tiles, &none, error))
        return false;
    for (int t = 0; t < module->tiles->tensors.count; t++) {
        const TileTensor *tensor = &module->tiles->tensors.items[t];
        if (!is_passed(module, tensor, kind))
            continue;
        LengthId length = ir_port(module->graph, tensor->name, kind == TILE_OUTPUT)->lengths[0];
        End end = {t, .rows = length ? tensor->shape.dims[0] : 1, .length = length};
        emit_transfer(&e, kind == TILE_INPUT ? ISA_LINK_RECEIVE : ISA_LINK_SEND, system->stages,
                      end, (IrMove){.hop = -1, .count = shape_elements(&tensor->shape) / end.rows});
    }
    EMIT(&e, ISA_LINK_WAIT, emitter_number(0));
    kernel.end = program->code.count;
    if (!kernel.name || !ARRAY_PUSH(&program->arena, &program->kernels, kernel))
        error_no_memory(error);
    return !error_failed(error);
}

bool system_has_chip(const IrSystem *system, int chip)
{
    return !system->stages.size ||
           group_rank(system->stages, chip, 0) == system->stages.size - 1 - system->stage;
}

/* The least group within which a chip's rank decides its ranks in both. Either may be none. */
static ChipGroup join_groups(ChipGroup a, ChipGroup b)
{
    if (!a.size || !b.size)
        return a.size ? a : b;
    int64_t stride = gcd_i64(a.stride, b.stride);
    return (ChipGroup){stride, lcm_i64(a.stride * a.size, b.stride * b.size) / stride};
}

static ChipGroup find_images(const IrGraph *graph)
{
    ChipGroup images = graph->system.stages;
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        if (node->op == IR_SHARD)
            images = join_groups(images, ir_group(node->attributes));
    }
    return images;
}

static bool set_images(Program *program, ChipGroup images, int64_t image_bytes, Error *error)
{
    program->images = images;
    program->constants.size_bytes = image_bytes;
    return !images.size ||
           !__builtin_mul_overflow(round_up(image_bytes, IMAGE_ALIGNMENT), images.size,
                                   &program->constants.size_bytes) ||
           error_set(error, ERROR_UNSUPPORTED, "the chips' constants are too large together");
}

bool system_join_images(Program *program, const Program *later, Error *error)
{
    return set_images(
        program, join_groups(program->images, later->images),
        max_i64(program_chip_constant_bytes(program), program_chip_constant_bytes(later)), error);
}

static bool adopt_splits(ProgramTensor *ports, int count, bool is_output, const IrGraph *graph,
                         Error *error)
{
    for (ProgramTensor *port = ports; port < ports + count; port++) {
        ChipSplit split = ir_port_split(graph, port->name, is_output, 0);
        if (split.axis || ir_port_split(graph, port->name, is_output, 1).group.size)
            return error_set(
                error, ERROR_INPUT,
                "only a state can be split twice, or along another axis than the first");
        port->split = split.group;
    }
    return true;
}

bool system_adopt(Program *program, const IrModule *module, Error *error)
{
    program->chips = module->graph->system.chips;
    ProgramEntry *entry = &program->entries.items[program->entries.count - 1];
    for (int i = 0; i < entry->states.count; i++) {
        ProgramState *state = &entry->states.items[i];
        for (int s = 0; s < PROGRAM_STATE_SPLITS; s++)
            state->splits[s] = ir_port_split(module->graph, state->before.name, false, s);
    }
    return (!entry->inputs.count ||
            adopt_splits(entry->inputs.items, entry->inputs.count, false, module->graph, error)) &&
           (!entry->outputs.count ||
            adopt_splits(entry->outputs.items, entry->outputs.count, true, module->graph, error)) &&
           set_images(program, find_images(module->graph), program->constants.size_bytes, error);
}

bool system_produce(const Program *program, ImageWriter *produce, void *context, const Sink *sink,
                    Error *error)
{
    ChipGroup images = program->images;
    int64_t image_bytes = program_chip_constant_bytes(program);
    bool ok = true;
    for (int64_t rank = 0, written = 0; rank < max_i64(images.size, 1) && ok; rank++)
        ok = produce(context, (int)(rank * images.stride), sink, &written, error) &&
             sink_write_zeros(sink, (size_t)(image_bytes - written), error);
    return ok;
}
