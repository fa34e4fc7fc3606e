/* A census is tallies by topic and kind, and a hash of each facet. But for those of order, a hash
 * is a sum over values, so that renumbering them changes nothing else. */
#include "ir/census.h"

#include <inttypes.h>
#include <xxhash.h>

_Static_assert((int)DTYPE_LIMIT <= (int)IR_OP_COUNT && (int)TILE_OP_COUNT <= (int)IR_OP_COUNT,
               "a topic has too few tallies");

#define AS_INFO(id, ...) {__VA_ARGS__},
static const struct {
    const char *label;
    bool counts_bytes, has_total;
} topics[] = {CENSUS_TOPICS(AS_INFO)};

#define AS_FACET_INFO(id, words, topic) {words, TOPIC_##topic},
static const struct {
    const char *words;
    CensusTopic topic;
} facets[] = {CENSUS_FACETS(AS_FACET_INFO) CENSUS_LAST_RESORTS(AS_FACET_INFO)};

enum { FIRST_LAST_RESORT = FACET_OPERANDS, LABEL_WIDTH = 18, LINE_WIDTH = 100 };

static int64_t *tally(Census *census, CensusTopic topic, int index, const char *kind)
{
    census->tallies[topic][index].kind = kind;
    return &census->tallies[topic][index].count;
}

static uint64_t mix(uint64_t hash, uint64_t number)
{
    return XXH3_64bits_withSeed(&number, sizeof number, hash);
}

static uint64_t mix_ints(uint64_t hash, IrInts list)
{
    for (int i = 0; i < list.count; i++)
        hash = mix(hash, (uint64_t)list.items[i]);
    return mix(hash, (uint64_t)list.count);
}

static uint64_t mix_string(uint64_t hash, const char *string)
{
    return XXH3_64bits_withSeed(string, strlen(string), hash);
}

static uint64_t hash_type(DType dtype, const Shape *shape)
{
    return mix_ints(dtype, (IrInts){shape->rank, shape->dims});
}

static uint64_t hash_data(const IrNode *node, CensusMemory *memory)
{
    if (node->op != IR_CONSTANT || node->is_absent)
        return 0;
    uintptr_t key[] = {(uintptr_t)node->data, (uintptr_t)ir_type_bytes(&node->type)};
    int64_t hash = table_get(&memory->hashes, key, sizeof key);
    if (hash == TABLE_MISSING) {
        hash = ir_hash_data(node->data, &node->type);
        (void)table_put(&memory->hashes, &memory->arena, key, sizeof key, hash);
    }
    return (uint64_t)hash + 1;
}

/* Returns a hash of the value and of all that it is made from, given those of the earlier ones. */
static uint64_t count_node(Census *c, const IrNode *node, const uint64_t *earlier,
                           CensusMemory *memory)
{
    ++*tally(c, node->is_constant ? TOPIC_RECIPES : TOPIC_OPS, node->op, ir_op_info[node->op].name);
    if (!node->is_constant)
        ++*tally(c, TOPIC_TYPES, node->type.dtype, dtype_name(node->type.dtype));
    uint64_t type = hash_type(node->type.dtype, &node->type.shape), attributes = node->op;
    uint64_t data = hash_data(node, memory), origins = 0;
    for (int a = 0; a < IR_MAX_ATTRIBUTES; a++)
        attributes = mix_ints(attributes, node->attributes[a]);
    for (int i = 0; i < node->origins.count; i++)
        origins = mix_string(origins, node->origins.names[i]);
    uint64_t whole = mix(mix(type, attributes), data);
    if (node->is_constant) {
        c->hashes[FACET_VALUES] += mix(whole, origins);
    } else {
        c->hashes[FACET_TYPES] += type;
        c->hashes[FACET_ATTRIBUTES] += attributes;
        c->hashes[FACET_ORIGINS] += origins;
    }
    for (int i = 0; i < node->input_count; i++)
        whole = mix(whole, earlier[node->inputs[i]]);
    whole = node->op == IR_INPUT ? mix_string(whole, node->name) : whole;
    c->hashes[FACET_OPERANDS] += whole;
    c->hashes[FACET_ORDER] = mix(c->hashes[FACET_ORDER], mix(whole, origins));
    return whole;
}

static void count_groups(Census *c, const IrGraph *graph, const uint64_t *hashes, bool *has_members)
{
    for (IrValue v = 0; v < graph->nodes.count; v++) {
        const IrNode *node = ir_graph_node(graph, v);
        if (node->fused_into) {
            has_members[node->fused_into] = true;
            c->hashes[FACET_GROUPS] += mix(hashes[v], hashes[node->fused_into]);
        }
        *tally(c, TOPIC_GROUPS, 0, NULL) += has_members[v] && !node->fused_into;
        *tally(c, TOPIC_FUSED, node->op, ir_op_info[node->op].name) +=
            has_members[v] || node->fused_into;
    }
}

static bool count_graph(Census *c, const IrGraph *graph, CensusMemory *memory)
{
    Arena arena = {0};
    uint64_t *hashes = ARENA_NEW(&arena, uint64_t, graph->nodes.count);
    bool *has_members = ARENA_NEW(&arena, bool, graph->nodes.count);
    Text scales = {0};
    if (hashes && has_members) {
        for (IrValue v = 0; v < graph->nodes.count; v++)
            hashes[v] = count_node(c, ir_graph_node(graph, v), hashes, memory);
        for (const IrOutput *o = graph->outputs.items;
             o < graph->outputs.items + graph->outputs.count; o++)
            c->hashes[FACET_OPERANDS] += mix_string(hashes[o->value], o->name);
        count_groups(c, graph, hashes, has_members);
    }
    for (int i = 0; i < graph->scales.count; i++)
        real_scale_print(&scales, graph->scales.items[i].by);
    c->hashes[FACET_SCALES] = mix_string(0, text_string(&scales));
    bool ok = hashes && has_members && !scales.failed;
    text_free(&scales);
    arena_free(&arena);
    return ok;
}

/* What the planner lays out. Buffers in registers have no address. */
enum { SPACE_CONSTANTS = TILE_MEMORY_COUNT, SPACE_TENSORS };

static void count_address(Census *c, bool is_tensor, int64_t address, int space, int64_t end)
{
    if (address == TILE_UNPLANNED)
        return;
    ++*tally(c, TOPIC_ADDRESSES, !is_tensor, is_tensor ? "tensors" : "buffers");
    c->hashes[FACET_ADDRESSES] = mix(c->hashes[FACET_ADDRESSES], (uint64_t)address);
    int64_t *top = tally(c, TOPIC_PLANNED, space,
                         space == SPACE_CONSTANTS ? "constants"
                         : space == SPACE_TENSORS ? "other tensors"
                                                  : tile_memory_names[space]);
    *top = max_i64(*top, end);
}

static void count_tensor(Census *c, const TileTensor *tensor)
{
    ++*tally(c, TOPIC_TENSORS, tensor->kind, tile_tensor_kind_names[tensor->kind]);
    c->hashes[FACET_SHAPES] += hash_type(tensor->dtype, &tensor->shape);
    /* Residents lie at the top of the scratchpad, so their ends say nothing of what is in use. */
    if (tensor->kind == TILE_RESIDENT)
        count_address(c, true, tensor->address, TILE_SCRATCHPAD, 0);
    else
        count_address(c, true, tensor->address,
                      tensor->kind == TILE_CONSTANT ? SPACE_CONSTANTS : SPACE_TENSORS,
                      tile_tensor_end(tensor));
}

static void count_kernel(Census *c, const TileKernel *kernel)
{
    if (kernel->mark.kind) {
        ++*tally(c, TOPIC_MARKS, kernel->mark.kind, tile_mark_names[kernel->mark.kind]);
        return;
    }
    ++*tally(c, TOPIC_KERNELS, 0, NULL);
    *tally(c, TOPIC_TRAITS, 0, "overlapped") += kernel->is_overlapped;
    *tally(c, TOPIC_TRAITS, 1, "chained") += kernel->is_chained;
    *tally(c, TOPIC_TRAITS, 2, "streamed") += kernel->place.is_streamed;
    for (int i = 0; i < kernel->buffers.count; i++) {
        const TileBuffer *buffer = &kernel->buffers.items[i];
        ++*tally(c, TOPIC_BUFFERS, buffer->memory, tile_memory_names[buffer->memory]);
        c->hashes[FACET_BUFFERS] +=
            mix(hash_type(buffer->dtype, &buffer->shape), (uint64_t)buffer->copies);
        count_address(c, false, buffer->address, buffer->memory, tile_buffer_end(buffer));
    }
    for (int i = 0; i < kernel->statements.count; i++) {
        const TileStatement *s = &kernel->statements.items[i];
        if (s->op == TILE_FOR)
            ++*tally(c, TOPIC_LOOPS, s->loop_kind, tile_loop_kind_names[s->loop_kind]);
        else if (s->op != TILE_END)
            ++*tally(c, TOPIC_STATEMENTS, s->op, tile_op_info[s->op].name);
    }
}

static bool count_tiles(Census *c, const TileProgram *program)
{
    for (int i = 0; i < program->tensors.count; i++)
        count_tensor(c, &program->tensors.items[i]);
    for (int i = 0; i < program->kernels.count; i++)
        count_kernel(c, &program->kernels.items[i]);
    Text text = {0};
    tile_print(&text, program);
    c->hashes[FACET_TILES] = mix_string(0, text_string(&text));
    bool ok = !text.failed;
    text_free(&text);
    return ok;
}

bool census_take(Census *census, const IrModule *module, CensusMemory *memory, Error *error)
{
    memset(census, 0, sizeof *census);
    census->is_tiled = module->tiles != NULL;
    return (count_graph(census, module->graph, memory) &&
            (!module->tiles || count_tiles(census, module->tiles))) ||
           error_no_memory(error);
}

/* Goes on with a line's list, on a further line if need be. It frees the item. */
static void add_item(Text *text, size_t *line, const char *separator, Text *item)
{
    text_add(text, separator);
    if (text->length - *line + item->length + 2 > LINE_WIDTH) {
        text_add(text, "\n");
        *line = text->length;
        text_pad_to(text, LABEL_WIDTH);
    }
    text_format(text, " %s", text_string(item));
    text->failed |= item->failed;
    text_free(item);
}

static int64_t count_of(const Census *census, CensusTopic topic, int index)
{
    return census ? census->tallies[topic][index].count : 0;
}

static size_t start_line(Text *text, const char *label)
{
    size_t line = text->length;
    text_format(text, "    %s", label);
    text_pad_to(text, LABEL_WIDTH);
    return line;
}

/* Says whether there was anything to tell. */
static bool print_topic(Text *text, CensusTopic topic, const Census *before, const Census *after)
{
    int64_t old_total = 0, new_total = 0;
    bool differs = false;
    int kinds = 0;
    for (int i = 0; i < IR_OP_COUNT; i++) {
        old_total += count_of(before, topic, i), new_total += count_of(after, topic, i);
        differs |= count_of(before, topic, i) != count_of(after, topic, i);
        kinds += count_of(before, topic, i) || count_of(after, topic, i);
    }
    if (!differs || (topic == TOPIC_TYPES && kinds == 1))
        return false;
    size_t line = start_line(text, topics[topic].label);
    if (topics[topic].has_total && before)
        text_format(text, " %" PRId64 " ->", old_total);
    if (topics[topic].has_total)
        text_format(text, " %" PRId64, new_total);
    const char *separator = topics[topic].has_total ? ":" : "";
    for (int i = 0; i < IR_OP_COUNT; i++) {
        int64_t count = count_of(after, topic, i), change = count - count_of(before, topic, i);
        const char *kind = (count || !before ? after : before)->tallies[topic][i].kind;
        if (!change || !kind)
            continue;
        Text item = {0};
        text_format(&item, "%s ", kind);
        if (topics[topic].counts_bytes)
            text_bytes(&item, count);
        else
            text_format(&item, before ? "%+" PRId64 : "%" PRId64, change);
        add_item(text, &line, separator, &item);
        separator = ",";
    }
    text_add(text, "\n");
    return true;
}

static void print_facets(Text *text, const Census *before, const Census *after, const bool *is_told)
{
    bool has_told = false;
    for (CensusTopic topic = 0; topic < TOPIC_COUNT; topic++)
        has_told |= is_told[topic];
    size_t line = 0;
    int count = 0;
    for (int f = 0; f < FACET_COUNT; f++) {
        if (before->hashes[f] == after->hashes[f] || is_told[facets[f].topic] ||
            (f >= FIRST_LAST_RESORT && (has_told || count)))
            continue;
        if (!count)
            line = start_line(text, has_told ? "also changed" : "changed");
        Text item = {0};
        text_add(&item, facets[f].words);
        add_item(text, &line, count++ ? ";" : "", &item);
    }
    text_add(text, count ? "\n" : "");
}

void census_print_changes(Text *text, const Census *before, const Census *after)
{
    if (before && before->is_tiled != after->is_tiled)
        before = NULL;
    bool is_told[TOPIC_COUNT + 1] = {0};
    for (CensusTopic topic = 0; topic < TOPIC_COUNT; topic++)
        is_told[topic] = print_topic(text, topic, before, after);
    if (before)
        print_facets(text, before, after, is_told);
}
