#include "compiler/system.h"

#include <stdlib.h>

#include "compiler/emitter.h"
#include "ir/collective.h"

/* So that a process maps only the images of its own chips. */
enum { IMAGE_ALIGNMENT = 4096 };

static void emit_transfer(Emitter *e, int opcode, int tensor, int64_t start, int64_t pitch,
                          int64_t shift, IrMove move)
{
    ChipGroup group = ir_group(e->kernel->mark.lists);
    IsaOperand operands[] = {[LINK_TENSOR] =
                                 emitter_ref(e, &(TileRef){REF_TENSOR, tensor, .offset = {start}}),
                             [LINK_COUNT] = {{move.count}},
                             [LINK_STRIDE] = {{group.stride}},
                             [LINK_SIZE] = {{group.size}},
                             [LINK_HOP] = {{move.hop}},
                             [LINK_PITCH] = {{pitch}},
                             [LINK_SHIFT] = {{shift}}};
    emitter_add(e, opcode, operands, COUNT_OF(operands));
}

static void emit_exchange(Emitter *e, TileMark mark)
{
    const int64_t *pitches = mark.lists[IR_EXCHANGE_PITCHES].items;
    for (int i = 0; i < ir_move_count(mark.lists); i++) {
        IrMove move = ir_move_at(mark.lists, i);
        if (i && move.round != ir_move_at(mark.lists, i - 1).round)
            EMIT(e, ISA_LINK_WAIT, emitter_number(0));
        emit_transfer(e, ISA_LINK_SEND, move.round ? mark.result : mark.source, move.from,
                      pitches[move.round > 0], move.from_shift, move);
        emit_transfer(e, ISA_LINK_RECEIVE, mark.result, move.to, pitches[1], move.to_shift, move);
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

/* The least group within which a chip's rank decides its rank in that of every shard. */
static ChipGroup find_images(const IrGraph *graph)
{
    int64_t stride = 0, span = 1;
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        if (node->op != IR_SHARD)
            continue;
        ChipGroup group = ir_group(node->attributes);
        stride = gcd_i64(stride, group.stride);
        span = lcm_i64(span, group.stride * group.size);
    }
    return stride ? (ChipGroup){stride, span / stride} : (ChipGroup){0};
}

bool system_adopt(Program *program, const IrModule *module, Error *error)
{
    int64_t *bytes = &program->constants.size_bytes;
    program->chips = module->graph->system.chips;
    ProgramEntry *entry = &program->entries.items[program->entries.count - 1];
    for (int i = 0; i < entry->inputs.count; i++)
        entry->inputs.items[i].split =
            ir_port_split(module->graph, entry->inputs.items[i].name, false);
    for (int i = 0; i < entry->outputs.count; i++)
        entry->outputs.items[i].split =
            ir_port_split(module->graph, entry->outputs.items[i].name, true);
    program->images = find_images(module->graph);
    return !program->images.size ||
           !__builtin_mul_overflow(round_up(*bytes, IMAGE_ALIGNMENT), program->images.size,
                                   bytes) ||
           error_set(error, ERROR_UNSUPPORTED, "the chips' constants are too large together");
}

bool system_produce(const Program *program, IrGraph *graph, ImageWriter *produce, void *context,
                    const Sink *sink, Error *error)
{
    ChipGroup images = program->images;
    int64_t image_bytes = program_chip_constant_bytes(program);
    bool ok = true;
    for (int64_t rank = 0, written = 0; rank < max_i64(images.size, 1) && ok; rank++) {
        graph->system.chip = 1 + (int)(rank * images.stride);
        ok = produce(context, sink, &written, error) &&
             sink_write_zeros(sink, (size_t)(image_bytes - written), error);
    }
    graph->system.chip = 0;
    return ok;
}
