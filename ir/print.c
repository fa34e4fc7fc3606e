/* Prints a module, a node to a line, in columns: value, type, op and where it came from. */
#include <inttypes.h>
#include <xxhash.h>

#include "ir/text.h"
#include "ir/types.h"

enum { INLINE_ELEMENTS = 8, SIDE_FILE_ALIGNMENT = 64, ORIGIN_WIDTH = 56 };

typedef struct {
    Text *text;
    const IrGraph *graph;
    IrSideFile *side;
    size_t type_column, op_column;
    Error *error;
} Printer;

uint32_t ir_hash_data(const void *data, const IrType *type)
{
    return (uint32_t)XXH3_64bits(data, (size_t)ir_type_bytes(type));
}

void ir_print_origins(Text *text, IrOrigins origins, size_t column)
{
    if (origins.count)
        text_pad_to(text, column);
    for (int i = 0; i < origins.count; i++) {
        text_add(text, i ? ", " : " from ");
        text_quote(text, origins.names[i]);
    }
}

void ir_print_ints(Text *text, const char *name, IrInts list)
{
    text_format(text, " %s=[", name);
    for (int i = 0; i < list.count; i++)
        text_format(text, "%s%" PRId64, i ? "," : "", list.items[i]);
    text_add(text, "]");
}

static int64_t side_file_offset(IrSideFile *side, const IrNode *node, Error *error)
{
    size_t bytes = (size_t)ir_type_bytes(&node->type);
    uintptr_t key[] = {(uintptr_t)node->data, bytes};
    int64_t offset = table_get(&side->offsets, key, sizeof key);
    if (offset != TABLE_MISSING || error_failed(error))
        return offset;
    offset = round_up(side->size_bytes, SIDE_FILE_ALIGNMENT);
    if (sink_write_zeros(&side->sink, (size_t)(offset - side->size_bytes), error) &&
        sink_write(&side->sink, node->data, bytes, error) &&
        !table_put(&side->offsets, &side->arena, key, sizeof key, offset))
        error_no_memory(error);
    side->size_bytes = offset + (int64_t)bytes;
    return offset;
}

/* The name of the side file that holds a constant, or NULL. */
static const char *find_home(Printer *p, const IrNode *node, int64_t *offset)
{
    if (p->side) {
        *offset = side_file_offset(p->side, node, p->error);
        return p->side->name;
    }
    for (int i = 0; i < p->graph->file_names.count; i++) {
        const MappedFile *file = &p->graph->files.items[i];
        uintptr_t distance = (uintptr_t)node->data - (uintptr_t)file->data;
        if (distance < file->size) {
            *offset = (int64_t)distance;
            return p->graph->file_names.items[i];
        }
    }
    return NULL;
}

static void print_constant(Printer *p, const IrNode *node)
{
    int64_t count = shape_elements(&node->type.shape);
    if (node->is_absent) {
        text_add(p->text, " absent");
        return;
    }
    int64_t offset = 0;
    const char *file = count > INLINE_ELEMENTS ? find_home(p, node, &offset) : NULL;
    if (file) {
        text_add(p->text, " ");
        text_quote(p->text, file);
        text_format(p->text, " at %" PRId64 " hash 0x%08" PRIx32, offset,
                    ir_hash_data(node->data, &node->type));
        return;
    }
    text_add(p->text, " [");
    for (int64_t i = 0; i < count; i++) {
        text_add(p->text, i ? ", " : "");
        scalar_print(p->text, scalar_load(node->type.dtype, node->data, i));
    }
    text_add(p->text, "]");
}

static void print_attributes(Text *text, const IrNode *node)
{
    const char *const *names = ir_op_info[node->op].attributes;
    for (int a = 0; a < IR_MAX_ATTRIBUTES && names[a]; a++) {
        IrInts list = node->attributes[a];
        if (list.count == 0)
            continue;
        if (ir_attribute_is_op(node->op, a))
            text_format(text, " %s=%s", names[a], scalar_op_info[list.items[0]].name);
        else
            ir_print_ints(text, names[a], list);
    }
}

static void print_node(Printer *p, IrValue value)
{
    const IrNode *node = ir_graph_node(p->graph, value);
    Text *text = p->text;
    text_format(text, "  %%%d", value);
    text_pad_to(text, p->type_column);
    text_add(text, " : ");
    ir_type_print(text, &node->type);
    text_pad_to(text, p->op_column);
    text_format(text, " = %*s%s", 2 * node->depth, "", ir_op_info[node->op].name);
    for (int i = 0; i < node->input_count; i++)
        text_format(text, "%s %%%d", i ? "," : "", node->inputs[i]);
    if (node->op == IR_INPUT) {
        text_add(text, " ");
        text_quote(text, node->name);
    }
    if (node->op == IR_CONSTANT)
        print_constant(p, node);
    print_attributes(text, node);
    if (node->fused_into)
        text_format(text, " inside %%%d", node->fused_into);
    ir_print_origins(text, node->origins, p->op_column + ORIGIN_WIDTH);
    text_add(text, "\n");
}

static void measure_columns(Printer *p)
{
    Text cell = {0};
    text_format(&cell, "  %%%d", (int)max_i64(p->graph->nodes.count - 1, 0));
    p->type_column = cell.length;
    for (IrValue v = 0; v < p->graph->nodes.count; v++) {
        cell.length = 0;
        ir_type_print(&cell, &ir_graph_node(p->graph, v)->type);
        if (p->type_column + 3 + cell.length > p->op_column)
            p->op_column = p->type_column + 3 + cell.length;
    }
    text_free(&cell);
}

bool ir_print(Text *text, const IrModule *module, IrSideFile *side, Error *error)
{
    const IrGraph *graph = module->graph;
    Printer printer = {text, graph, side, .error = error};
    measure_columns(&printer);
    text_add(text, "graph ");
    text_quote(text, graph->name);
    if (graph->system.chips > 1)
        text_format(text, " chips=%d", graph->system.chips);
    text_add(text, " {\n");
    ir_print_lengths(text, graph);
    for (IrValue v = 0; v < graph->nodes.count; v++)
        print_node(&printer, v);
    for (int i = 0; i < graph->outputs.count; i++) {
        text_add(text, "  output ");
        text_quote(text, graph->outputs.items[i].name);
        text_format(text, " = %%%d\n", graph->outputs.items[i].value);
    }
    ir_print_ports(text, graph);
    for (int i = 0; i < graph->scales.count; i++) {
        text_add(text, graph->scales.items[i].is_output ? "  scaled output " : "  scaled input ");
        text_quote(text, graph->scales.items[i].name);
        real_scale_print(text, graph->scales.items[i].by);
        text_add(text, "\n");
    }
    ir_print_splits(text, graph);
    text_add(text, "}\n");
    if (module->tiles)
        tile_print(text, module->tiles);
    if (!provenance_is_empty(&graph->model)) {
        text_add(text, "\nmodel ");
        provenance_print(text, &graph->model);
    }
    return text->failed ? error_no_memory(error) : !error_failed(error);
}

static void print_reference_row(Text *text, const char *name, const char *const *lists, int limit,
                                const char *meaning)
{
    text_format(text, "| `%s` |", name);
    for (int i = 0; i < limit && lists[i]; i++)
        text_format(text, "%s `%s`", i ? "," : "", lists[i] + (lists[i][0] == '*'));
    text_format(text, " | %s |\n", meaning);
}

void ir_print_reference(Text *text)
{
    const char *rule = "|---|---|---|\n";
    text_format(text,
                "# IR reference\n\nGenerated from the tables in `ir/graph.h`, `ir/tile.h` and "
                "`support/scalar.h`. [The IR](ir.md) explains the text.\n\n"
                "## Graph ops\n\nThe inputs of an elementwise op are a, b and c.\n\n"
                "| Op | Attributes | Result |\n%s",
                rule);
    for (const IrOpInfo *op = ir_op_info; op < ir_op_info + IR_OP_COUNT; op++)
        print_reference_row(text, op->name, op->attributes, IR_MAX_ATTRIBUTES, op->meaning);
    text_format(text, "\n## Tile statements\n\n| Statement | Lists | Effect |\n%s", rule);
    for (const TileOpInfo *op = tile_op_info; op < tile_op_info + TILE_OP_COUNT; op++)
        print_reference_row(text, op->name, op->lists, TILE_MAX_LISTS, op->meaning);
}
