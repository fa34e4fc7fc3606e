#include "compiler/onnx/census.h"

#include <stdlib.h>

typedef struct {
    OnnxModel *model;
    OnnxCensus *census;
    Table indices; /* of the entries, by name */
} Counter;

static const char *operator_name(OnnxModel *model, const Onnx__Node *node)
{
    if (onnx_is_default_domain(node->domain))
        return node->op_type;
    Text text = {0};
    text_format(&text, "%s.%s", node->domain, node->op_type);
    return onnx_keep_text(model, &text);
}

/* NULL when memory runs out. */
static OnnxCensusEntry *find_or_add(Counter *counter, const char *name)
{
    Arena *arena = &counter->model->arena;
    int64_t index = table_get_name(&counter->indices, name);
    if (index == TABLE_MISSING) {
        index = counter->census->entries.count;
        OnnxCensusEntry entry = {name, onnx_find_operator(name)};
        if (!table_put_name(&counter->indices, arena, name, index) ||
            !ARRAY_PUSH(arena, &counter->census->entries, entry))
            return NULL;
    }
    return &counter->census->entries.items[index];
}

/* The scan has bounded the depth of subgraphs. False when memory runs out. */
static bool count_graph(Counter *counter, const Onnx__Graph *graph)
{
    OnnxModel *model = counter->model;
    for (int i = 0; i < (int)graph->n_node; i++) {
        const Onnx__Node *node = graph->node[i];
        OnnxCensusEntry *entry = find_or_add(counter, operator_name(model, node));
        if (!entry || !ARRAY_PUSH(&model->arena, &entry->nodes, onnx_node_name(model, node, i)))
            return false;
        if (graph == model->graph)
            counter->census->ops[i] = entry->op;
        for (size_t a = 0; a < node->n_attribute; a++) {
            if (node->attribute[a]->g && !count_graph(counter, node->attribute[a]->g))
                return false;
        }
    }
    return true;
}

static int compare_entries(const void *a, const void *b)
{
    return strcmp(((const OnnxCensusEntry *)a)->name, ((const OnnxCensusEntry *)b)->name);
}

bool onnx_take_census(OnnxModel *model, OnnxCensus *census, Error *error)
{
    census->ops = ARENA_NEW(&model->arena, const OnnxOperator *, model->graph->n_node);
    if (!census->ops || !count_graph(&(Counter){model, census}, model->graph))
        return error_no_memory(error);
    if (census->entries.count)
        qsort(census->entries.items, (size_t)census->entries.count, sizeof(OnnxCensusEntry),
              compare_entries);
    return true;
}

static void print_entry(Text *text, const OnnxCensusEntry *entry)
{
    text_add(text, "\n  ");
    text_escape(text, entry->name);
    text_format(text, " (%d node%s): ", entry->nodes.count, entry->nodes.count == 1 ? "" : "s");
    for (int i = 0; i < entry->nodes.count; i++) {
        text_add(text, i ? ", " : "");
        text_quote(text, entry->nodes.items[i]);
    }
}

bool onnx_check_supported(const OnnxCensus *census, Error *error)
{
    Text list = {0};
    int count = 0;
    for (int i = 0; i < census->entries.count; i++) {
        if (!census->entries.items[i].op) {
            print_entry(&list, &census->entries.items[i]);
            count++;
        }
    }
    if (count)
        error_set(error, ERROR_UNSUPPORTED, "%d unsupported operator%s:%s", count,
                  count == 1 ? "" : "s", text_string(&list));
    text_free(&list);
    return count == 0;
}
