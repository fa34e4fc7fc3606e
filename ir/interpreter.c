/* Evaluates the nodes that some values need, in order, freeing each result after its last use.
 * The work follows the size of what is needed, not of the graph, so folding stays linear. */
#include "ir/interpreter.h"

#include <stdlib.h>

#include "support/table.h"

typedef struct {
    IrValue value;
    int uses;
    const void *data;
    void *owned;
} Slot;

typedef struct {
    const IrGraph *graph;
    Arena arena;
    Table positions; /* of each value in `slots`, until they are sorted */
    ARRAY(Slot) slots;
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

/* Computes a slot's value into `result`, or into memory of its own if that is NULL. */
static bool evaluate_slot(Run *run, Slot *slot, void *result)
{
    const IrNode *node = ir_graph_node(run->graph, slot->value);
    if (!result && node->op == IR_CONSTANT)
        slot->data = node->data;
    if (slot->data)
        return true;
    const void **inputs = ARENA_NEW(&run->arena, const void *, node->input_count);
    if (!result)
        result = slot->owned = malloc((size_t)ir_type_bytes(&node->type) + 1);
    if (!inputs || !result)
        return error_no_memory(run->error);
    for (int i = 0; i < node->input_count; i++)
        inputs[i] = find_slot(run, node->inputs[i])->data;
    if (!ir_evaluate_node(run->graph, node, inputs, result, run->error))
        return ir_blame_node(node, run->error);
    slot->data = result;
    for (int i = 0; i < node->input_count; i++) {
        Slot *operand = find_slot(run, node->inputs[i]);
        if (--operand->uses == 0) {
            free(operand->owned);
            operand->owned = NULL;
        }
    }
    return true;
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
        return ir_evaluate_node(graph, node, NULL, result, error);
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

bool ir_interpret(const IrGraph *graph, const Tensor *inputs, Tensor *outputs, Error *error)
{
    Run run = {graph, .error = error};
    bool ok = true;
    for (int i = 0; i < graph->outputs.count && ok; i++)
        ok = add_use(&run, graph->outputs.items[i].value);
    ok = ok && add_ancestors(&run) && bind_inputs(&run, inputs);
    for (int s = 0; s < run.slots.count && ok; s++)
        ok = evaluate_slot(&run, &run.slots.items[s], NULL);
    for (int i = 0; i < graph->outputs.count && ok; i++) {
        const Slot *slot = find_slot(&run, graph->outputs.items[i].value);
        const IrType *type = &ir_graph_node(graph, slot->value)->type;
        ok = ir_copy_output(outputs, i, (Tensor){type->dtype, type->shape, (void *)slot->data},
                            error);
    }
    return finish(&run);
}
