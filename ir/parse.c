/* Parses a module. Nodes go through the builder, so text is checked exactly as models are. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "ir/builder.h"
#include "ir/text.h"
#include "ir/types.h"

typedef struct {
    IrValue value;
    Token target;
} Fusion;

typedef struct {
    Lexer lexer;
    IrGraph *graph;
    Arena *arena;
    Table values, files;
    ARRAY(Fusion) fusions; /* these point forwards, so they are resolved last */
} Parser;

/* Reads %NAME, where the name is a word or a number. */
static Token parse_name(Lexer *lexer)
{
    lexer_expect(lexer, "%");
    return lexer->token.kind == TOKEN_NUMBER ? lexer_next(lexer) : lexer_word(lexer, "a name");
}

static IrValue look_up(Lexer *lexer, const Table *values, Token name)
{
    int64_t value = table_get(values, name.start, name.length);
    if (value == TABLE_MISSING)
        lexer_fail_at(lexer, name, "%%%.*s is not defined", (int)name.length, name.start);
    return (IrValue)value;
}

IrValue ir_parse_value(Lexer *lexer, const Table *values)
{
    return look_up(lexer, values, parse_name(lexer));
}

bool ir_accept_variable(Lexer *lexer, char letter, int number)
{
    char name[16];
    snprintf(name, sizeof name, "%c%d", letter, number);
    return lexer_accept(lexer, name);
}

bool ir_parse_is_output(Lexer *lexer)
{
    bool is_output = lexer_accept(lexer, "output");
    if (!is_output)
        lexer_expect(lexer, "input");
    return is_output;
}

IrOrigins ir_parse_origins(Lexer *lexer, Arena *arena)
{
    ARRAY(const char *) names = {0};
    for (bool more = lexer_accept(lexer, "from"); more; more = lexer_accept(lexer, ",")) {
        const char *name = lexer_string(lexer, arena);
        if (!ARRAY_PUSH(arena, &names, name))
            lexer_no_memory(lexer);
    }
    return (IrOrigins){names.count, names.items};
}

IrInts ir_parse_ints(Lexer *lexer, Arena *arena)
{
    ARRAY(int64_t) list = {0};
    while (lexer_more(lexer, "]", list.count)) {
        int64_t item = lexer_integer(lexer);
        if (!ARRAY_PUSH(arena, &list, item))
            lexer_no_memory(lexer);
    }
    return (IrInts){list.count, list.items};
}

/* One of the first `count` ops. */
static IrOp parse_op(Lexer *lexer, int count)
{
    Token token = lexer_word(lexer, "an op");
    char word[32] = {0};
    memcpy(word, token.start, token.length < sizeof word ? token.length : sizeof word - 1);
    Nearest nearest = {.word = word};
    for (int op = 0; op < count; op++) {
        if (token_is(token, ir_op_info[op].name))
            return (IrOp)op;
    }
    for (int op = 0; op < count; op++)
        nearest_offer(&nearest, ir_op_info[op].name);
    lexer_fail_at(lexer, token, "unknown op %s; did you mean %s?", word, nearest.best);
    return IR_COPY;
}

ScalarOp ir_parse_scalar_op(Lexer *lexer)
{
    return (ScalarOp)parse_op(lexer, SCALAR_OP_COUNT);
}

static const MappedFile *side_file(Parser *p, const char *name, Token token)
{
    int64_t index = table_get_name(&p->files, name);
    if (index != TABLE_MISSING)
        return &p->graph->files.items[index];
    if (strchr(name, '/')) {
        lexer_fail_at(&p->lexer, token, "a side file must lie beside the text");
        return NULL;
    }
    char *path = file_beside(p->lexer.name, name);
    MappedFile file;
    Error error = {0};
    if (!path || !table_put_name(&p->files, p->arena, name, p->graph->files.count) ||
        !ARRAY_PUSH(p->arena, &p->graph->file_names, name))
        lexer_no_memory(&p->lexer);
    else if (!ir_graph_map_file(p->graph, path, &file, &error))
        lexer_fail_at(&p->lexer, token, "%s", error_message(&error));
    error_clear(&error);
    free(path);
    return error_failed(p->lexer.error) ? NULL : &p->graph->files.items[p->graph->files.count - 1];
}

static const void *parse_stored_data(Parser *p, const IrType *type)
{
    Token token = p->lexer.token;
    const char *name = lexer_string(&p->lexer, p->arena);
    lexer_expect(&p->lexer, "at");
    int64_t offset = lexer_integer_in(&p->lexer, 0, INT64_MAX / 2, "the offset");
    int64_t hash = lexer_accept(&p->lexer, "hash")
                       ? lexer_integer_in(&p->lexer, 0, UINT32_MAX, "the hash")
                       : -1;
    const MappedFile *file = error_failed(p->lexer.error) ? NULL : side_file(p, name, token);
    if (!file || (size_t)(offset + ir_type_bytes(type)) > file->size)
        lexer_fail_at(&p->lexer, token, "the side file is too short for the constant");
    else if (hash >= 0 && hash != ir_hash_data(file->data + offset, type))
        lexer_fail_at(&p->lexer, token,
                      "the side file holds other values than when this was written; it may be "
                      "another model's");
    else
        return file->data + offset;
    return NULL;
}

static const void *parse_data(Parser *p, const IrType *type)
{
    Lexer *lexer = &p->lexer;
    Token start = lexer->token;
    if (lexer_accept(lexer, "absent"))
        return NULL;
    if (start.kind == TOKEN_STRING)
        return parse_stored_data(p, type);
    Text bytes = {0};
    int64_t count = 0;
    lexer_expect(lexer, "[");
    for (; lexer_more(lexer, "]", count > 0); count++) {
        Scalar value = lexer_scalar(lexer, type->dtype);
        text_append(&bytes, &value.bits, (size_t)dtype_size(type->dtype));
    }
    if (count != shape_elements(&type->shape))
        lexer_fail_at(lexer, start, "the constant has %" PRId64 " values, expected %" PRId64, count,
                      shape_elements(&type->shape));
    const void *data = bytes.failed ? NULL : arena_copy(p->arena, bytes.data, bytes.length, 1);
    if (!data)
        lexer_no_memory(lexer);
    text_free(&bytes);
    return data;
}

static void parse_inputs(Parser *p, IrNode *node)
{
    ARRAY(IrValue) inputs = {0};
    for (bool more = true; more; more = lexer_accept(&p->lexer, ",")) {
        IrValue input = ir_parse_value(&p->lexer, &p->values);
        if (!ARRAY_PUSH(p->arena, &inputs, input))
            lexer_no_memory(&p->lexer);
    }
    node->input_count = inputs.count;
    node->inputs = inputs.items;
}

static void parse_attributes(Parser *p, IrNode *node, int64_t *reduction)
{
    const char *const *names = ir_op_info[node->op].attributes;
    for (int a = 0; a < IR_MAX_ATTRIBUTES && names[a]; a++) {
        if (!lexer_accept(&p->lexer, names[a]))
            continue;
        lexer_expect(&p->lexer, "=");
        if (ir_attribute_is_op(node->op, a)) {
            *reduction = ir_parse_scalar_op(&p->lexer);
            node->attributes[a] = (IrInts){1, reduction};
        } else if (lexer_expect(&p->lexer, "[")) {
            node->attributes[a] = ir_parse_ints(&p->lexer, p->arena);
        }
    }
}

static void define(Parser *p, Token name, const IrNode *node)
{
    Error error = {0};
    IrBuilder builder = {p->graph, &error, node->origins};
    IrValue value = ir_emit(&builder, node);
    if (value == IR_NONE) {
        lexer_fail_at(&p->lexer, name, "%s", error_message(&error));
    } else if (!ir_type_equal(&ir_node(&builder, value)->type, &node->type)) {
        Text type = {0};
        ir_type_print(&type, &ir_node(&builder, value)->type);
        lexer_fail_at(&p->lexer, name, "the op gives the type %s", text_string(&type));
        text_free(&type);
    } else if (table_get(&p->values, name.start, name.length) != TABLE_MISSING) {
        lexer_fail_at(&p->lexer, name, "%%%.*s is defined twice", (int)name.length, name.start);
    } else if (!table_put(&p->values, p->arena, name.start, name.length, value)) {
        lexer_no_memory(&p->lexer);
    }
    error_clear(&error);
}

static void parse_node(Parser *p)
{
    Lexer *lexer = &p->lexer;
    Token name = parse_name(lexer);
    lexer_expect(lexer, ":");
    IrNode node = {.type.dtype = lexer_dtype(lexer)};
    node.type.shape = lexer_shape(lexer);
    lexer_expect(lexer, "=");
    node.op = parse_op(lexer, IR_OP_COUNT);
    if (node.op == IR_INPUT)
        node.name = lexer_string(lexer, p->arena);
    else if (node.op == IR_CONSTANT)
        node.data = parse_data(p, &node.type);
    else if (ir_op_info[node.op].input_count != 0)
        parse_inputs(p, &node);
    int64_t reduction;
    parse_attributes(p, &node, &reduction);
    if (lexer_accept(lexer, "inside")) {
        Fusion fusion = {p->graph->nodes.count, parse_name(lexer)};
        if (!ARRAY_PUSH(p->arena, &p->fusions, fusion))
            lexer_no_memory(lexer);
    }
    node.origins = ir_parse_origins(lexer, p->arena);
    if (!error_failed(lexer->error))
        define(p, name, &node);
}

static void parse_graph(Parser *p)
{
    Lexer *lexer = &p->lexer;
    lexer_expect(lexer, "graph");
    p->graph->name = lexer_string(lexer, p->arena);
    if (lexer_accept(lexer, "chips") && lexer_expect(lexer, "="))
        p->graph->system.chips = (int)lexer_integer_in(lexer, 1, MAX_CHIPS, "the number of chips");
    lexer_expect(lexer, "{");
    ir_parse_lengths(lexer, p->graph);
    while (token_is(lexer->token, "%"))
        parse_node(p);
    while (lexer_accept(lexer, "output")) {
        const char *name = lexer_string(lexer, p->arena);
        lexer_expect(lexer, "=");
        ir_output(&(IrBuilder){p->graph, lexer->error}, name, ir_parse_value(lexer, &p->values));
    }
    ir_parse_ports(lexer, p->graph);
    while (lexer_accept(lexer, "scaled")) {
        IrPortScale port = {.is_output = ir_parse_is_output(lexer)};
        port.name = lexer_string(lexer, p->arena);
        port.by = real_scale_parse(lexer);
        if (!ARRAY_PUSH(p->arena, &p->graph->scales, port))
            lexer_no_memory(lexer);
    }
    ir_parse_splits(lexer, p->graph);
    lexer_expect(lexer, "}");
    for (int i = 0; i < p->fusions.count && !error_failed(lexer->error); i++) {
        const Fusion *fusion = &p->fusions.items[i];
        IrValue target = look_up(lexer, &p->values, fusion->target);
        if (target <= fusion->value)
            lexer_fail_at(lexer, fusion->target, "a value can only be inside a later one");
        p->graph->nodes.items[fusion->value]->fused_into = target;
    }
}

bool ir_verify_module(const IrModule *module, Error *error)
{
    return ir_verify(module->graph, error) && (!module->tiles || tile_verify(module, error));
}

bool ir_parse(IrModule *module, const char *path, const char *text, size_t size, Error *error)
{
    *module = (IrModule){ir_graph_create(error)};
    if (!module->graph)
        return false;
    Parser parser = {.graph = module->graph, .arena = &module->graph->arena};
    lexer_start(&parser.lexer, path, text, size, error);
    parse_graph(&parser);
    if (lexer_accept(&parser.lexer, "tiles"))
        module->tiles = tile_parse(&parser.lexer, module->graph, &parser.values);
    if (lexer_accept(&parser.lexer, "model"))
        provenance_parse(&parser.lexer, parser.arena, &module->graph->model);
    if (parser.lexer.token.kind != TOKEN_END)
        lexer_expected(&parser.lexer, "the end of the file");
    if (!error_failed(error) &&
        (ir_verify_module(module, error) || error_prefix(error, "%s", path)))
        return true;
    ir_graph_destroy(module->graph);
    *module = (IrModule){0};
    return false;
}

bool ir_parse_file(IrModule *module, const char *path, Error *error)
{
    MappedFile file;
    bool ok = file_map(&file, path, error) &&
              ir_parse(module, path, (const char *)file.data, file.size, error);
    file_unmap(&file);
    return ok;
}
