/* Evaluates the nodes that some values need, in order, freeing each result after its last use.
 * The work follows the size of what is needed, not of the graph, so folding stays linear. A value
 * that a region reads from outside is kept until the end of the run. */
#include "ir/interpreter.h"

#include <stdlib.h>

#include "ir/regions.h"
#include "support/table.h"

typedef struct {
    IrValue value;
    int uses, uses_left;
    const void *data;
    void *owned;
    int64_t turn; /* of a loop; and of an if, whether its first branch ran */
} Slot;

typedef struct {
    const IrGraph *graph;
    Arena arena;
    Table positions; /* of each value in `slots`, until they are sorted */
    ARRAY(Slot) slots;
    ARRAY(const void *) operands; /* of the node in hand */
    const IrHooks *hooks;
    Error *error;
} Run;

static bool add_use(Run *run, IrValue value)
{
    int64_t at = table_get(&run->positions, &value, sizeof value);
    if (at != TABLE_MISSING) {
        run->slots.items[at].uses++;
        return true;
    }
    return (table_put(&run->positions, &run->arena, &value, sizeof value, run->slots.count) &&
            ARRAY_PUSH(&run->arena, &run->slots, (Slot){value, 1})) ||
           error_no_memory(run->error);
}

static int compare_slots(const void *a, const void *b)
{
    return ((const Slot *)a)->value - ((const Slot *)b)->value;
}

static Slot *find_slot(const Run *run, IrValue value)
{
    return bsearch(&(Slot){value}, run->slots.items, (size_t)run->slots.count, sizeof(Slot),
                   compare_slots);
}

/* Adds all that the values so far depend on, and puts them in order. */
static bool add_ancestors(Run *run)
{
    for (int s = 0; s < run->slots.count; s++) {
        const IrNode *node = ir_graph_node(run->graph, run->slots.items[s].value);
        for (int i = 0; i < node->input_count; i++) {
            if (!add_use(run, node->inputs[i]))
                return false;
        }
    }
    if (run->slots.count)
        qsort(run->slots.items, (size_t)run->slots.count, sizeof(Slot), compare_slots);
    return true;
}

static const IrNode *node_of(const Run *run, const Slot *slot)
{
    return ir_graph_node(run->graph, slot->value);
}

static Slot *operand_of(const Run *run, const Slot *slot, int index)
{
    return find_slot(run, node_of(run, slot)->inputs[index]);
}

/* Gives a slot memory of its own, which it may have from an earlier turn. */
static bool own(Run *run, Slot *slot)
{
    if (!slot->owned)
        slot->owned = malloc((size_t)ir_type_bytes(&node_of(run, slot)->type) + 1);
    slot->data = slot->owned;
    slot->uses_left = slot->uses;
    return slot->owned || error_no_memory(run->error);
}

static bool own_copy(Run *run, Slot *slot, const void *data)
{
    return own(run, slot) &&
           memcpy(slot->owned, data, (size_t)ir_type_bytes(&node_of(run, slot)->type));
}

static void release_operands(const Run *run, const Slot *slot)
{
    const IrNode *node = node_of(run, slot);
    for (int i = 0; i < node->input_count; i++) {
        Slot *operand = operand_of(run, slot, i);
        if (node_of(run, operand)->depth == node->depth && --operand->uses_left == 0) {
            free(operand->owned);
            operand->owned = NULL;
        }
    }
}

/* Computes a slot's value into `result`, or into memory of its own if that is NULL. */
static bool evaluate_slot(Run *run, Slot *slot, void *result)
{
    const IrNode *node = node_of(run, slot);
    if (!result && node->op == IR_CONSTANT)
        slot->data = node->data;
    if (slot->data && !node->depth)
        return true;
    run->operands.count = 0;
    for (int i = 0; i < node->input_count; i++) {
        if (!ARRAY_PUSH(&run->arena, &run->operands, operand_of(run, slot, i)->data))
            return error_no_memory(run->error);
    }
    if (!result && !own(run, slot))
        return false;
    if (!ir_evaluate_node(run->graph, node, run->operands.items, result ? result : slot->owned,
                          run->hooks && run->hooks->kernels ? run->hooks : NULL, run->error))
        return ir_blame_node(node, run->error);
    release_operands(run, slot);
    return true;
}

/* Goes from the opening of a region to the node that closes it. Constants belong to no region, so
 * those on the way may be needed. */
static Slot *skip_region(Run *run, Slot *opening)
{
    Slot *slot = opening + 1;
    for (; !ir_closes(node_of(run, slot), opening->value); slot++) {
        if (node_of(run, slot)->is_constant && !evaluate_slot(run, slot, NULL))
            break;
    }
    return slot;
}

static bool is_true(const Slot *condition)
{
    return *(const uint8_t *)condition->data;
}

/* Starts every carried value, even those that stand later in the loop. */
static Slot *open_loop(Run *run, Slot *loop)
{
    Slot *end = skip_region(run, loop);
    loop->turn = 0;
    for (int i = IR_END_PAIRS; !error_failed(run->error) && i < node_of(run, end)->input_count;
         i += 2)
        own_copy(run, operand_of(run, end, i), operand_of(run, operand_of(run, end, i), 1)->data);
    return is_true(operand_of(run, loop, 0)) && ir_loop_limit(node_of(run, loop)) ? loop : end;
}

/* All carried values change at once, so the next ones are set aside first. */
static Slot *close_loop(Run *run, Slot *end)
{
    Slot *loop = operand_of(run, end, IR_END_LOOP);
    bool goes_on = is_true(operand_of(run, end, IR_END_CONDITION));
    Text nexts = {0};
    for (int i = IR_END_PAIRS; i < node_of(run, end)->input_count; i += 2) {
        const Slot *next = operand_of(run, end, i + 1);
        text_append(&nexts, next->data, (size_t)ir_type_bytes(&node_of(run, next)->type));
    }
    const char *from = text_string(&nexts);
    for (int i = IR_END_PAIRS; i < node_of(run, end)->input_count && !nexts.failed; i += 2) {
        int64_t bytes = ir_type_bytes(&node_of(run, operand_of(run, end, i + 1))->type);
        int64_t row = ir_is_stacked(run->graph, node_of(run, end), i) ? loop->turn : 0;
        Slot *carried = operand_of(run, end, i);
        carried->uses_left = carried->uses;
        memcpy((char *)carried->owned + row * bytes, from, (size_t)bytes);
        from += bytes;
    }
    if (nexts.failed)
        error_no_memory(run->error);
    text_free(&nexts);
    return ++loop->turn != ir_loop_limit(node_of(run, loop)) && goes_on ? loop : end;
}

static const Slot *source_of_result(const Run *run, const Slot *result)
{
    const Slot *region = operand_of(run, operand_of(run, result, 0), 0);
    if (node_of(run, region)->op == IR_ELSE && operand_of(run, region, 0)->turn)
        return operand_of(run, region, 1 + (int)node_of(run, result)->attributes[0].items[0]);
    return find_slot(run, ir_result_source(run->graph, node_of(run, result)));
}

/* Returns the slot after which to go on. */
static Slot *follow_control(Run *run, Slot *slot)
{
    const IrNode *node = node_of(run, slot);
    const Slot *first = operand_of(run, slot, 0);
    switch (node->op) {
    case IR_IF: return (slot->turn = is_true(first)) ? slot : skip_region(run, slot);
    case IR_ELSE: return skip_region(run, slot);
    case IR_LOOP: return open_loop(run, slot);
    case IR_END: return node_of(run, first)->op == IR_LOOP ? close_loop(run, slot) : slot;
    case IR_TURN: own_copy(run, slot, &first->turn); break;
    case IR_ROW:
        own_copy(run, slot,
                 (const char *)operand_of(run, slot, 1)->data +
                     first->turn * ir_type_bytes(&node->type));
        break;
    case IR_RESULT: own_copy(run, slot, source_of_result(run, slot)->data); break;
    default: break;
    }
    return slot;
}

static void show(const Run *run, const Slot *slot)
{
    if (run->hooks && run->hooks->observe && slot->data && !node_of(run, slot)->is_constant &&
        !error_failed(run->error))
        run->hooks->observe(run->hooks->observer, slot->value, slot->data);
}

static bool evaluate_all(Run *run)
{
    for (int s = 0; s < run->slots.count && !error_failed(run->error); s++) {
        Slot *slot = &run->slots.items[s];
        if (ir_has_trait(node_of(run, slot), IR_CONTROL))
            s = (int)(follow_control(run, slot) - run->slots.items);
        else
            evaluate_slot(run, slot, NULL);
        show(run, slot);
    }
    return !error_failed(run->error);
}

static bool finish(Run *run)
{
    for (int s = 0; s < run->slots.count; s++)
        free(run->slots.items[s].owned);
    arena_free(&run->arena);
    return !error_failed(run->error);
}

bool ir_evaluate_constant(const IrGraph *graph, IrValue value, void *result, Error *error)
{
    const IrNode *node = ir_graph_node(graph, value);
    if (node->input_count == 0)
        return ir_evaluate_node(graph, node, NULL, result, NULL, error);
    Run run = {graph, .error = error};
    bool ok = add_use(&run, value) && add_ancestors(&run);
    for (int s = 0; s < run.slots.count && ok; s++)
        ok = evaluate_slot(&run, &run.slots.items[s], s == run.slots.count - 1 ? result : NULL);
    return finish(&run);
}

static bool bind_inputs(Run *run, const Tensor *inputs)
{
    for (IrValue v = 0; v < run->graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(run->graph, v);
        if (node->op != IR_INPUT)
            continue;
        const Tensor *given = inputs++;
        if (given->dtype != node->type.dtype || !shape_equal(&given->shape, &node->type.shape))
            return error_set(run->error, ERROR_INPUT, "an input has the wrong type or shape");
        Slot *slot = run->slots.count ? find_slot(run, v) : NULL;
        if (slot)
            slot->data = given->data ? given->data : "";
    }
    return true;
}

bool ir_copy_output(Tensor *outputs, int index, Tensor value, Error *error)
{
    outputs[index] = value;
    outputs[index].data = malloc((size_t)tensor_bytes(&value) + 1);
    if (outputs[index].data) {
        memcpy(outputs[index].data, value.data, (size_t)tensor_bytes(&value));
        return true;
    }
    while (index--)
        free(outputs[index].data);
    return error_no_memory(error);
}

bool ir_can_interpret(const IrGraph *graph, Error *error)
{
    return graph->system.chips < 2 ||
           error_set(error, ERROR_UNSUPPORTED,
                     "the interpreter has one chip, but this graph runs on %d; compare `kiln run` "
                     "with the graph that it was split from",
                     graph->system.chips);
}

bool ir_interpret(const IrGraph *graph, const Tensor *inputs, Tensor *outputs, Error *error)
{
    return ir_interpret_with(graph, inputs, outputs, NULL, error);
}

bool ir_interpret_with(const IrGraph *graph, const Tensor *inputs, Tensor *outputs,
                       const IrHooks *hooks, Error *error)
{
    Run run = {graph, .hooks = hooks, error};
    bool ok = ir_can_interpret(graph, error);
    for (int i = 0; i < graph->outputs.count && ok; i++)
        ok = add_use(&run, graph->outputs.items[i].value);
    ok = ok && add_ancestors(&run) && bind_inputs(&run, inputs) && evaluate_all(&run);
    for (int i = 0; i < graph->outputs.count && ok; i++) {
        const Slot *slot = find_slot(&run, graph->outputs.items[i].value);
        const IrType *type = &ir_graph_node(graph, slot->value)->type;
        ok = ir_copy_output(outputs, i, (Tensor){type->dtype, type->shape, (void *)slot->data},
                            error);
    }
    return finish(&run);
}
