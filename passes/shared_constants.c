#include "passes/shared_constants.h"

#include <stdlib.h>
#include <xxhash.h>

/* Elements are read only if they are few, or in none of the graph's files. */
static void add_source(Text *key, const IrGraph *graph, const IrNode *node)
{
    enum { SAMPLED_BYTES = 4096 };
    size_t bytes = (size_t)ir_type_bytes(&node->type);
    if (!node->data) {
        text_add(key, node->name ? node->name : ir_node_label(node));
        return;
    }
    for (int i = 0; i < graph->files.count && bytes > SAMPLED_BYTES; i++) {
        const MappedFile *file = &graph->files.items[i];
        size_t place[] = {(size_t)i, (uintptr_t)node->data - (uintptr_t)file->data, file->size};
        if (place[1] < file->size) {
            text_append(key, place, sizeof place);
            bytes = SAMPLED_BYTES;
        }
    }
    XXH128_hash_t hash = XXH3_128bits(node->data, bytes);
    text_append(key, &hash, sizeof hash);
}

/* For each value; the caller frees them. A reshape has its input's, since it has the same bytes. */
static XXH128_hash_t *hash_recipes(const IrGraph *graph, Error *error)
{
    XXH128_hash_t *hashes = calloc((size_t)graph->nodes.count + 1, sizeof *hashes);
    Text key = {0};
    for (IrValue v = 0; hashes && v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        key.length = 0;
        text_format(&key, "%d %d", node->op, node->type.dtype);
        shape_print(&key, &node->type.shape);
        for (int i = 0; i < node->input_count; i++) {
            text_append(&key, &hashes[node->inputs[i]], sizeof *hashes);
            shape_print(&key, &ir_graph_node(graph, node->inputs[i])->type.shape);
        }
        for (const IrInts *list = node->attributes; list < node->attributes + IR_MAX_ATTRIBUTES;
             list++) {
            text_append(&key, &list->count, sizeof list->count);
            text_append(&key, list->items, (size_t)list->count * sizeof(int64_t));
        }
        if (node->op == IR_CONSTANT)
            add_source(&key, graph, node);
        hashes[v] =
            node->op == IR_RESHAPE ? hashes[node->inputs[0]] : XXH3_128bits(key.data, key.length);
    }
    bool ok = hashes && !key.failed;
    text_free(&key);
    if (ok)
        return hashes;
    free(hashes);
    error_no_memory(error);
    return NULL;
}

bool shared_constants_offer(SharedConstants *shared, const IrModule *module, Error *error)
{
    XXH128_hash_t *hashes = hash_recipes(module->graph, error);
    bool ok = hashes != NULL;
    for (int i = 0; i < module->tiles->tensors.count && ok; i++) {
        const TileTensor *tensor = &module->tiles->tensors.items[i];
        if (tensor->kind != TILE_CONSTANT)
            continue;
        shared->size_bytes = max_i64(shared->size_bytes, tile_tensor_end(tensor));
        ok = table_put(&shared->addresses, &shared->arena, &hashes[tensor->value], sizeof *hashes,
                       tensor->address) ||
             error_no_memory(error);
    }
    free(hashes);
    return ok;
}

bool shared_constants_find(const SharedConstants *shared, IrModule *module, Error *error)
{
    XXH128_hash_t *hashes = hash_recipes(module->graph, error);
    for (int i = 0; i < module->tiles->tensors.count && hashes; i++) {
        TileTensor *tensor = &module->tiles->tensors.items[i];
        if (tensor->kind != TILE_CONSTANT)
            continue;
        int64_t address = table_get(&shared->addresses, &hashes[tensor->value], sizeof *hashes);
        tensor->address = address == TABLE_MISSING ? TILE_UNPLANNED : address;
    }
    module->tiles->shared_bytes = shared->size_bytes;
    free(hashes);
    return !error_failed(error);
}
