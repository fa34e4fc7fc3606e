/* Marks to roll back to, the budget of nodes, and the lists of sequences and blocks. */
#include "compiler/onnx/importer.h"

#include "compiler/onnx/compose.h"
#include "ir/types.h"

OnnxMark onnx_mark(const OnnxImporter *importer)
{
    const IrGraph *graph = importer->builder.graph;
    return (OnnxMark){importer->builder,      graph->scope,           graph->nodes.count,
                      importer->loaded.count, importer->open_regions, importer->left_out.count,
                      importer->kept.count};
}

void onnx_roll_back(OnnxImporter *importer, const OnnxMark *mark)
{
    while (importer->loaded.count > mark->loaded_count)
        importer->loaded.items[--importer->loaded.count]->value = IR_NONE;
    importer->builder = mark->builder;
    importer->builder.graph->nodes.count = mark->node_count;
    importer->builder.graph->scope = mark->regions;
    importer->open_regions = mark->open_regions;
    importer->left_out.count = mark->left_out_count;
    importer->kept.count = mark->kept_count;
}

bool onnx_spend(OnnxImporter *importer, int64_t nodes)
{
    importer->budget -= nodes;
    if (importer->budget < 0)
        onnx_unsupported(&importer->builder,
                         "expanding functions, loops and sequences would add more than %d nodes",
                         ONNX_MAX_EXPANSION);
    return !onnx_failed(&importer->builder);
}

/* Sequences. */

static IrValue add_sequence(OnnxImporter *importer, OnnxSequence sequence)
{
    if (sequence.count > ONNX_MAX_SEQUENCE)
        return onnx_unsupported(&importer->builder, "a sequence holds at most %d tensors",
                                ONNX_MAX_SEQUENCE);
    if (!sequence.items || !ARRAY_PUSH(&importer->model.arena, &importer->sequences, sequence))
        return ir_no_memory(&importer->builder);
    return onnx_value_of(ONNX_SEQUENCE, importer->sequences.count - 1);
}

IrValue onnx_make_sequence(OnnxImporter *importer, OnnxList tensors)
{
    enum { ELEMENTS_PER_NODE = 64 }; /* roughly, by their memory */
    if (!onnx_spend(importer, tensors.count / ELEMENTS_PER_NODE))
        return IR_NONE;
    int capacity = 2 * tensors.count + 1;
    OnnxSequence sequence = {ARENA_NEW(&importer->model.arena, IrValue, capacity), tensors.count,
                             capacity};
    for (int i = 0; sequence.items && i < tensors.count; i++)
        sequence.items[i] = tensors.items[i];
    return add_sequence(importer, sequence);
}

IrValue onnx_append(OnnxImporter *importer, IrValue sequence, IrValue tensor)
{
    OnnxList old = onnx_parts(importer, &sequence);
    if (importer->sequences.items[onnx_index_of(sequence)].capacity == old.count)
        sequence = onnx_make_sequence(importer, old);
    if (onnx_failed(&importer->builder))
        return IR_NONE;
    OnnxSequence *shorter = &importer->sequences.items[onnx_index_of(sequence)];
    OnnxSequence longer = *shorter;
    shorter->capacity = shorter->count;
    longer.items[longer.count++] = tensor;
    return add_sequence(importer, longer);
}

OnnxList onnx_parts(const OnnxImporter *importer, const IrValue *x)
{
    if (onnx_kind(*x) != ONNX_SEQUENCE)
        return (OnnxList){x, *x > IR_NONE};
    const OnnxSequence *sequence = &importer->sequences.items[onnx_index_of(*x)];
    return (OnnxList){sequence->items, sequence->count};
}

bool onnx_same_form(const OnnxImporter *importer, IrValue x, IrValue y)
{
    OnnxList first = onnx_parts(importer, &x), second = onnx_parts(importer, &y);
    bool is_same = onnx_kind(x) == onnx_kind(y) && first.count == second.count;
    for (int i = 0; i < first.count && is_same; i++)
        is_same = ir_type_equal(&ir_node(&importer->builder, first.items[i])->type,
                                &ir_node(&importer->builder, second.items[i])->type);
    return is_same;
}

const char *onnx_form_text(OnnxImporter *importer, IrValue x)
{
    enum { MOST_SHOWN = 4 };
    if (onnx_kind(x) == ONNX_EMPTY)
        return "an empty optional";
    OnnxList parts = onnx_parts(importer, &x);
    bool is_sequence = onnx_kind(x) == ONNX_SEQUENCE;
    Text text = {0};
    if (is_sequence)
        text_format(&text, "a sequence of %d (", parts.count);
    for (int i = 0; i < parts.count && i < MOST_SHOWN; i++) {
        text_add(&text, i ? ", " : "");
        ir_type_print(&text, &ir_node(&importer->builder, parts.items[i])->type);
    }
    if (is_sequence)
        text_add(&text, parts.count > MOST_SHOWN ? ", ...)" : parts.count ? ")" : "empty)");
    return onnx_keep_text(&importer->model, &text);
}

OnnxList onnx_flatten(OnnxImporter *importer, OnnxList values)
{
    ARRAY(IrValue) all = {0};
    for (int i = 0; i < values.count; i++) {
        OnnxList parts = onnx_parts(importer, &values.items[i]);
        for (int p = 0; p < parts.count; p++) {
            if (!ARRAY_PUSH(&importer->model.arena, &all, parts.items[p]))
                ir_no_memory(&importer->builder);
        }
    }
    return (OnnxList){all.items, all.count};
}

void onnx_unflatten(OnnxImporter *importer, OnnxList forms, const IrValue *parts, IrValue *values)
{
    for (int i = 0; i < forms.count && !onnx_failed(&importer->builder); i++) {
        IrValue form = forms.items[i];
        int count = onnx_parts(importer, &form).count;
        if (onnx_kind(form) == ONNX_SEQUENCE)
            values[i] = onnx_make_sequence(importer, (OnnxList){parts, count});
        else
            values[i] = count ? *parts : form;
        parts += count;
    }
}

IrValue onnx_stack(OnnxImporter *importer, OnnxList tensors, int axis)
{
    IrBuilder *b = &importer->builder;
    IrValue *layers = ARENA_NEW(&importer->model.arena, IrValue, tensors.count);
    if (!layers)
        return ir_no_memory(&importer->builder);
    for (int i = 0; i < tensors.count && onnx_spend(importer, 1); i++) {
        if (!onnx_same_form(importer, tensors.items[0], tensors.items[i]))
            return ir_fail(b, "%s and %s cannot be stacked",
                           onnx_form_text(importer, tensors.items[0]),
                           onnx_form_text(importer, tensors.items[i]));
        layers[i] = onnx_replace_axes(b, tensors.items[i], axis, 0, SHAPE(1));
    }
    return ir_concat(b, layers, tensors.count, axis);
}

/* Blocks. */

IrValue onnx_block(OnnxImporter *importer, const OnnxObstacle *obstacle, OnnxList causes)
{
    Arena *arena = &importer->model.arena;
    IrValue *kept = ARENA_NEW(arena, IrValue, causes.count);
    OnnxBlock block = {obstacle, obstacle, {kept}};
    for (int i = 0; kept && i < causes.count; i++) {
        if (onnx_kind(causes.items[i]) != ONNX_BLOCKED)
            continue;
        kept[block.causes.count++] = causes.items[i];
        if (!block.first)
            block.first = onnx_block_of(importer, causes.items[i])->first;
    }
    if (!kept || !ARRAY_PUSH(arena, &importer->blocks, block))
        return ir_no_memory(&importer->builder);
    return onnx_value_of(ONNX_BLOCKED, importer->blocks.count - 1);
}

IrValue onnx_blocked_by(OnnxImporter *importer, OnnxList values)
{
    IrValue found = IR_NONE;
    for (int i = 0; i < values.count; i++) {
        if (onnx_kind(values.items[i]) != ONNX_BLOCKED || values.items[i] == found)
            continue;
        if (found != IR_NONE)
            return onnx_block(importer, NULL, values);
        found = values.items[i];
    }
    return found;
}

IrValue onnx_block_by_error(OnnxImporter *importer, OnnxObstacle obstacle, OnnxList causes)
{
    Error *error = importer->builder.error;
    Arena *arena = &importer->model.arena;
    if (error->code == ERROR_MEMORY || importer->budget < 0)
        return IR_NONE;
    obstacle.code = error->code;
    obstacle.refusal.reason = arena_string(arena, error_message(error));
    error_clear(error);
    const OnnxObstacle *kept = arena_copy(arena, &obstacle, 1, sizeof obstacle);
    return kept && kept->refusal.reason ? onnx_block(importer, kept, causes)
                                        : ir_no_memory(&importer->builder);
}
