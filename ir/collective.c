#include "ir/collective.h"

#include <stdlib.h>

#define AS_NAME(id, name) name,
const char *const algorithm_names[ALGORITHM_COUNT] = {ALGORITHMS(AS_NAME)};

IrMove ir_move_at(const IrInts *attributes, int index)
{
    IrMove move;
    memcpy(&move, attributes[IR_EXCHANGE_MOVES].items + (ptrdiff_t)index * IR_MOVE_FIELDS,
           sizeof move);
    return move;
}

static int64_t chip_count(const IrGraph *graph)
{
    return max_i64(graph->system.chips, 1);
}

static IrValue emit_across(IrBuilder *b, IrOp op, IrValue x, ChipGroup group, IrInts second)
{
    if (group.size == 1)
        return x;
    return ir_emit(b, &(IrNode){op, .input_count = 1, .inputs = &x,
                                .attributes = {IR_INTS(group.stride, group.size), second}});
}

IrValue ir_collective(IrBuilder *b, IrOp op, IrValue x, ChipGroup group, Algorithm algorithm)
{
    return emit_across(b, op, x, group, algorithm ? IR_INTS(algorithm) : (IrInts){0});
}

IrValue ir_shift_chips(IrBuilder *b, IrValue x, ChipGroup group, int64_t hop)
{
    return emit_across(b, IR_SHIFT, x, group, IR_INTS(hop));
}

IrValue ir_own_part(IrBuilder *b, IrValue x, ChipGroup group)
{
    return emit_across(b, ir_is_constant(b, x) ? IR_SHARD : IR_PART, x, group, (IrInts){0});
}

IrValue ir_chip_is_below(IrBuilder *b, int count)
{
    int64_t chips = chip_count(b->graph);
    bool *flags = ARENA_NEW(&b->graph->arena, bool, chips);
    if (!flags)
        return ir_no_memory(b);
    for (int chip = 0; chip < chips; chip++)
        flags[chip] = chip < count;
    IrValue all = ir_borrowed_constant(b, DTYPE_BOOL, SHAPE(chips), flags);
    return ir_reshape(b, ir_own_part(b, all, (ChipGroup){1, chips}), (Shape){0});
}

static IrValue skip_reshapes(const IrGraph *graph, IrValue value)
{
    while (ir_graph_node(graph, value)->op == IR_RESHAPE)
        value = ir_graph_node(graph, value)->inputs[0];
    return value;
}

int ir_chips_below(const IrGraph *graph, IrValue condition)
{
    const IrNode *shard = ir_graph_node(graph, skip_reshapes(graph, condition));
    if (shard->op != IR_SHARD)
        return -1;
    const uint8_t *flags = ir_graph_node(graph, shard->inputs[0])->data;
    ChipGroup group = ir_group(shard->attributes);
    if (!flags || group.stride * group.size != chip_count(graph))
        return -1;
    int count = 0;
    for (int rank = 0; rank < group.size; rank++) {
        if (flags[rank] && count++ != rank)
            return -1;
    }
    return count * (int)group.stride;
}

IrValue ir_exchange(IrBuilder *b, IrValue x, Shape shape, ChipGroup group, int64_t rows,
                    const int64_t pitches[2], const IrMove *moves, int move_count)
{
    return ir_emit(b, &(IrNode){IR_EXCHANGE,
                                {ir_dtype(b, x), shape},
                                1,
                                &x,
                                .attributes = {IR_INTS(group.stride, group.size),
                                               {2, pitches},
                                               {move_count * IR_MOVE_FIELDS,
                                                (const int64_t *)(const void *)moves},
                                               {rows > 1, &rows}}});
}

IrValue ir_exchange_source(const IrGraph *graph, const IrNode *exchange)
{
    return skip_reshapes(graph, exchange->inputs[0]);
}

void ir_split_port(IrBuilder *b, const char *name, bool is_output, ChipSplit split)
{
    Arena *arena = &b->graph->arena;
    IrPortSplit port = {arena_string(arena, name), is_output, split};
    if (split.group.size != 1 && !(port.name && ARRAY_PUSH(arena, &b->graph->system.splits, port)))
        error_no_memory(b->error);
}

ChipSplit ir_port_split(const IrGraph *graph, const char *name, bool is_output, int nth)
{
    for (int i = 0; i < graph->system.splits.count; i++) {
        const IrPortSplit *port = &graph->system.splits.items[i];
        if (port->is_output == is_output && strcmp(port->name, name) == 0 && !nth--)
            return port->split;
    }
    return (ChipSplit){0};
}

static const char *check_group(const IrGraph *graph, const IrInts *attributes)
{
    return attributes[IR_GROUP].count == 2 && graph->system.chips > 1 &&
                   group_divides(ir_group(attributes), graph->system.chips)
               ? NULL
               : "it needs several chips, and a group=[stride,size] whose product divides them";
}

static bool lies_within(int64_t start, int64_t count, int64_t pitch, int64_t ranks, int64_t limit)
{
    return start >= 0 && start <= limit && pitch >= 0 && pitch <= limit && count <= limit &&
           start + pitch * (ranks - 1) + count <= limit;
}

const char *ir_check_exchange(const IrGraph *graph, const IrInts *attributes, int64_t source,
                              int64_t result)
{
    const char *problem = check_group(graph, attributes);
    if (problem)
        return problem;
    if (attributes[IR_EXCHANGE_PITCHES].count != 2 || !ir_move_count(attributes) ||
        attributes[IR_EXCHANGE_MOVES].count % IR_MOVE_FIELDS)
        return "it needs two pitches, and moves of seven integers each";
    int64_t rows = ir_exchange_rows(attributes);
    if (attributes[IR_EXCHANGE_ROWS].count > 1 || rows < 1 || source % rows || result % rows)
        return "its number of rows must divide the elements of both tensors";
    source /= rows, result /= rows;
    const int64_t *pitches = attributes[IR_EXCHANGE_PITCHES].items;
    int64_t ranks = ir_group(attributes).size, round = 0;
    for (int i = 0; i < ir_move_count(attributes); i++) {
        IrMove move = ir_move_at(attributes, i);
        if (move.round != round && (!i || move.round != ++round))
            return "its rounds must count up from 0";
        if (move.count < 1 ||
            !lies_within(move.from, move.count, pitches[round > 0], ranks,
                         round ? result : source) ||
            !lies_within(move.to, move.count, pitches[1], ranks, result))
            return "a move is empty, or reaches outside its tensors";
    }
    return NULL;
}

static const char *check_second_list(const IrNode *node)
{
    IrInts list = node->attributes[1];
    if (node->op == IR_SHIFT)
        return list.count == 1 ? NULL : "it needs one hop";
    return !list.count || (list.count == 1 && list.items[0] >= 0 && list.items[0] < ALGORITHM_COUNT)
               ? NULL
               : "there is no such algorithm";
}

const char *ir_infer_across_chips(const IrGraph *graph, const IrNode *node, IrType *type)
{
    int64_t elements = shape_elements(&type->shape);
    if (node->op == IR_EXCHANGE) {
        type->shape = node->type.shape;
        return shape_is_valid(&type->shape) ? ir_check_exchange(graph, node->attributes, elements,
                                                                shape_elements(&type->shape))
                                            : NULL;
    }
    const char *problem = check_group(graph, node->attributes);
    if (problem || (problem = check_second_list(node)))
        return problem;
    if (!elements)
        return "the tensor is empty";
    if (node->op == IR_SHARD && !ir_graph_node(graph, node->inputs[0])->is_constant)
        return "it needs a constant; `part` takes any value";
    bool adds = node->op == IR_ALL_REDUCE || node->op == IR_REDUCE_SCATTER;
    if (adds && (type->dtype == DTYPE_BOOL || dtype_is_storage(type->dtype)))
        return "the type has no addition";
    if (node->op == IR_ALL_REDUCE || node->op == IR_SHIFT)
        return NULL;
    int64_t size = ir_group(node->attributes).size, *first = type->shape.dims;
    if (!type->shape.rank || (node->op != IR_ALL_GATHER && *first % size))
        return "it needs a first axis, which the group's size divides if it is to be cut";
    *first = node->op == IR_ALL_GATHER   ? *first * size
             : node->op == IR_ALL_TO_ALL ? *first
                                         : *first / size;
    return NULL;
}
